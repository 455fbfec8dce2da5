//! `constants = rounded` rounds a Rust number where it meets a tensor.

use dimprec::prelude::*;
use dimprec_tests::values;

use super::{assert_same, gradient, parts, singles};

type WithNumber = (&'static str, fn(&Expr, f64) -> Expr);

const OPERATIONS: [WithNumber; 16] = [
    ("x + c", |x, c| x + c),
    ("c - x", |x, c| c - x),
    ("x * c", |x, c| x * c),
    ("x / c", |x, c| x / c),
    ("c / x", |x, c| c / x),
    ("x % c", |x, c| x % c),
    ("mul_add", |x, c| x.mul_add(c, c)),
    ("maximum", |x, c| x.maximum(c) * x),
    ("clamp", |x, c| x.clamp(-c, c) * x),
    ("hypot", |x, c| x.hypot(c)),
    ("pow", |x, c| x.abs().pow(c)),
    ("an absorbed product", |x, c| (x.at((.., NewAxis)) * c).sum(1)),
    ("equality", |x, c| x.eq(c)),
    ("order", |x, c| x.gt(c)),
    ("if", |x, c| x.gt(0).select(x, c)),
    ("a complex number", |x, c| x * Complex::new(c, -c)),
];

/// Values of `format` from -8 to 8, and among them both neighbours of `number`.
fn operand(format: Format, number: f64) -> Tensor {
    let neighbours = [Rounding::Down, Rounding::Up].map(|mode| Chop::new(format).rounding(mode).apply(number));
    singles((-100..=100).map(|k| Chop::new(format).apply(0.079 * f64::from(k))).chain(neighbours))
}

#[test]
fn the_default_is_exact() {
    let x = tensor![3.0];
    assert_eq!(values(prec!(chop = e4m3 => &x * 1.07)), [3.25]);
    // 1.07 becomes 1.125, and 3.375 ties to 3.5.
    assert_eq!(values(prec!(chop = e4m3, constants = rounded => &x * 1.07)), [3.5]);
    assert_eq!(values(prec!(chop = e4m3, constants = rounded => prec!(constants = exact => &x * 1.07))), [3.25]);
}

#[test]
fn a_number_is_rounded_by_the_chop_of_the_operation() -> Result<()> {
    for mode in [Rounding::NearestEven, Rounding::TowardZero, Rounding::Away] {
        let chop = Chop::new(Format::E4M3).rounding(mode);
        for number in [1.07, 0.3, 2.7] {
            let x = operand(Format::E4M3, number).expr();
            let chopped = x.chopped(chop).eval()?.expr();
            for (name, apply) in OPERATIONS {
                let case = format!("{name} with {number} in {chop}");
                let want = parts(prec!(chop = (chop) => apply(&x, chop.apply(number))));
                assert_same(&parts(prec!(chop = (chop), constants = rounded => apply(&x, number))), &want, &case);
                assert_same(&parts(prec!(constants = rounded => apply(&chopped, number))), &want, &case);
            }
        }
    }
    Ok(())
}

#[test]
fn a_number_is_rounded_to_the_16_bit_type_that_it_meets() {
    for (dtype, format) in [(DType::F16, Format::FP16), (DType::BF16, Format::BF16)] {
        for number in [1.07, 0.3, 2.7] {
            let x = operand(format, number).to(dtype);
            // A complex result has 32 bits in each part.
            for (name, apply) in OPERATIONS.into_iter().filter(|(name, _)| !name.contains("complex")) {
                let want = values(apply(&x, Chop::new(format).apply(number)));
                let got = values(prec!(constants = rounded => apply(&x, number)));
                assert_same(&got, &want, &format!("{name} with {number} in {dtype}"));
            }
        }
    }
}

#[test]
fn a_number_is_rounded_once() -> Result<()> {
    // As an `f32` each would be a tie, and go down to 1.
    let (past_fp8_tie, past_fp16_tie) = (1.0625 + 2f64.powi(-40), 1.0 + 2f64.powi(-11) + 2f64.powi(-40));
    let (one, half) = (tensor![1.0], DType::F16.ones(1)?);
    prec!(constants = rounded => {
        assert_eq!(values(prec!(chop = e4m3 => &one * past_fp8_tie)), [1.125]);
        assert_eq!(values(prec!(chop = e4m3 => one.lt(0).select(&one, past_fp8_tie))), [1.125]);
        assert_eq!(values(&half * past_fp16_tie), [1.0 + 2f64.powi(-10)]);
    });
    Ok(())
}

#[test]
fn only_a_number_that_meets_a_float_tensor_is_rounded() -> Result<()> {
    let (x, counts, ones) = (tensor![16.0], tensor![1], Tensor::ones(1000)?);
    prec!(chop = e4m3, constants = rounded => {
        assert_eq!(values(dims!(17 - x)), [0.0]);
        // As values of the format, 1000 and 2000 would be NaN.
        assert_eq!(values(dims!(x * (1000.0 / 2000.0))), [8.0]);
        assert_eq!(values(ones.mean(0)), [1.0]);
        assert_eq!(values(dims!(counts + 17)), [18.0]);
    });
    assert_eq!(values(prec!(constants = rounded => &x * 1.07)), values(&x * 1.07));
    Ok(())
}

#[test]
fn a_mask_that_is_a_number_still_works() {
    let (s, kept) = (tensor![-4.0, -4.0, 4.0], Tensor::from(vec![true, true, false]));
    for format in [Format::E4M3, Format::E2M1] {
        for mask in [f64::NEG_INFINITY, -1e9, -10_000.0] {
            let weights = prec!(chop = (format), constants = rounded => [
                kept.select(&s, mask).softmax(0),
                (&s + kept.select(0.0, mask)).softmax(0),
            ]);
            assert_eq!(weights.map(values), [[0.5, 0.5, 0.0]; 2], "{mask} in {format}");
        }
    }
}

#[test]
fn a_derivative_sees_the_rounded_number() {
    let slope = || gradient(&tensor![1.0], |x| (x * 1.07 * 3).sum(0));
    assert_eq!(prec!(chop = e4m3 => slope()), [3.25]);
    assert_eq!(prec!(chop = e4m3, constants = rounded => slope()), [3.5]);
}
