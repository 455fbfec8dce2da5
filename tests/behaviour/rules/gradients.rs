//! The derivative of an operation is one operation, and the sums that it adds are sums like any other.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_10, SQRT_2};

use dimprec::prelude::*;
use dimprec_tests::values;

use super::{Named, gradient, singles};

#[test]
fn nothing_inside_the_derivative_of_a_wide_row_is_rounded() -> Result<()> {
    const WIDTH: usize = 512;
    let (zeros, ones, share) = (Tensor::zeros(WIDTH)?, Tensor::ones(4 * WIDTH)?, 1.0 / WIDTH as f64);
    let row = |first: f64, rest: f64| [vec![first], vec![rest; WIDTH - 1]].concat();
    let signs = singles((0..WIDTH).map(|k| if k % 2 == 0 { 32.0 } else { -32.0 }));
    prec!(chop = e4m3 => {
        assert_eq!(gradient(&zeros, |x| -x.log_softmax(0).at(0)), row(-1.0, share));
        assert_eq!(gradient(&zeros, |x| x.softmax(0).at(0) * 448), row(0.875, -share));
        assert_eq!(gradient(&zeros, |x| x.logsumexp(0)), row(share, share));
        assert_eq!(gradient(&zeros, |x| x.mean(0)), row(share, share));
        assert_eq!(gradient(&ones, |x| x.at(..2 * WIDTH).norm(0))[0], 1.0 / 32.0);
        assert_eq!(gradient(&signs, |x| x.var(0, 0))[..2], [0.125, -0.125]);
        assert_eq!(gradient(&signs, |x| x.std(0, 0))[..2], [share, -share]);
    });
    Ok(())
}

#[test]
fn gelu_has_slope_one_far_from_zero() {
    let gelu = |x: &Expr| (0.5 * x * (1 + (x / SQRT_2).erf())).sum(0);
    assert_eq!(prec!(chop = e4m3 => gradient(&tensor![40.0, -40.0], gelu)), [1.0, 0.0]);
}

#[test]
fn the_derivative_of_a_function_times_the_incoming_gradient_is_rounded_once() {
    /// What the working type may lose, relative to the result and to the incoming gradient.
    const ERROR: f64 = 1e-6;
    type Derivative = fn(f64) -> f64;
    let functions: [(Named, Derivative); 24] = [
        (("erf", |x| x.erf()), |x| FRAC_2_SQRT_PI * (-x * x).exp()),
        (("exp", |x| x.exp()), f64::exp),
        (("expm1", |x| x.expm1()), f64::exp),
        (("ln", |x| x.ln()), f64::recip),
        (("log10", |x| x.log10()), |x| 1.0 / (x * LN_10)),
        (("ln_1p", |x| x.ln_1p()), |x| 1.0 / (1.0 + x)),
        (("sqrt", |x| x.sqrt()), |x| 0.5 / x.sqrt()),
        (("rsqrt", |x| x.rsqrt()), |x| -0.5 * x.powf(-1.5)),
        (("recip", |x| x.recip()), |x| -1.0 / (x * x)),
        (("3 / x", |x| 3 / x), |x| -3.0 / (x * x)),
        (("square", |x| x.square()), |x| 2.0 * x),
        (("pow(3)", |x| x.pow(3)), |x| 3.0 * x * x),
        (("pow(2.5)", |x| x.pow(2.5)), |x| 2.5 * x.powf(1.5)),
        (("sin", |x| x.sin()), f64::cos),
        (("tan", |x| x.tan()), |x| x.cos().powi(-2)),
        (("asin", |x| x.asin()), |x| 1.0 / (1.0 - x * x).sqrt()),
        (("atan", |x| x.atan()), |x| 1.0 / (1.0 + x * x)),
        (("tanh", |x| x.tanh()), |x| x.cosh().powi(-2)),
        (("sigmoid", |x| x.sigmoid()), |x| 0.25 * (0.5 * x).cosh().powi(-2)),
        (("asinh", |x| x.asinh()), |x| 1.0 / x.hypot(1.0)),
        (("acosh", |x| x.acosh()), |x| 1.0 / (x * x - 1.0).sqrt()),
        (("atanh", |x| x.atanh()), |x| 1.0 / (1.0 - x * x)),
        (("hypot", |x| x.hypot(40)), |x| x / x.hypot(40.0)),
        (("atan2", |x| x.atan2(40)), |x| 40.0 / (x * x + 1600.0)),
    ];
    let chop = Chop::new(Format::E4M3);
    // Every positive value of the format, and some of them twice.
    let x: Vec<f64> = (-72..=70).map(|eighths| chop.apply((f64::from(eighths) / 8.0).exp2())).collect();
    let operand = singles(x.clone());
    for ((name, function), derivative) in functions {
        let is_defined = values(function(&operand.to(DType::F64)).is_finite());
        for incoming in [1.0, 1.0 / 64.0, 96.0] {
            let got = prec!(chop = e4m3 => gradient(&operand, |x| (function(x) * incoming).sum(0)));
            for ((&x, got), _) in x.iter().zip(got).zip(&is_defined).filter(|(_, is_defined)| **is_defined == 1.0) {
                let want = incoming * derivative(x);
                let error = ERROR * (want.abs() + incoming);
                let is_right = chop.apply(want - error) <= got && got <= chop.apply(want + error);
                assert!(is_right || want.abs() > Format::E4M3.max(), "{incoming} {name}'({x}) is {got}, not {want}");
            }
        }
    }
}

/// Losses that read the one entry of `x` once for each weight, so that its gradient is the sum of the weights.
fn fan_outs(weights: &Tensor, x: &Expr) -> [(&'static str, Expr); 6] {
    let (ids, w) = (DType::I64.zeros(weights.shape()).unwrap(), weights);
    let rest = Tensor::zeros(weights.shape()[0] - 1).unwrap();
    [
        ("gather", expr!(|t| (x[ids[t]] * w[t]).sum(t))),
        ("wrap", expr!(|t| (w[t] * x[wrap(t)]).sum(t))),
        ("broadcast", (x * w).sum(0)),
        ("expand", expr!(|t| (w[t] * x[0].expand(t)).sum(t))),
        ("matmul", w.at((.., NewAxis)).matmul(x).sum(0)),
        ("cumsum", (cat((x, &rest), 0).cumsum(0) * w).sum(0)),
    ]
}

fn assert_fan_outs_give(count: usize, want: f64) {
    let weights = Tensor::ones(count).unwrap();
    for (number, (name, _)) in fan_outs(&weights, &tensor![1.0].expr()).into_iter().enumerate() {
        assert_eq!(gradient(&tensor![1.0], |x| fan_outs(&weights, x)[number].1.clone()), [want], "{name}");
    }
}

#[test]
fn the_sums_of_a_backward_pass_obey_accumulate() {
    prec!(accumulate = fp16 => assert_fan_outs_give(5000, 2048.0));
}

#[test]
fn the_sums_of_a_backward_pass_obey_the_chop() {
    prec!(chop = e4m3 => assert_fan_outs_give(100, 96.0));
    prec!(chop = e4m3, round = up => assert_fan_outs_give(100, 104.0));
}

#[test]
fn the_gradient_of_a_16_bit_value_has_16_bits() -> Result<()> {
    let through = |dtype: DType, incoming: f64| {
        gradient(&tensor![1.0], |x| ((x * 1024).to(dtype).to(DType::F32) * incoming).sum(0))[0] / 1024.0
    };
    assert_eq!([through(DType::F16, 1e-9), through(DType::F16, 1e6)], [0.0, f64::INFINITY]);
    assert_eq!([through(DType::F16, 1.0001), through(DType::BF16, 1.001)], [1.0, 1.0]);
    // The gradient of `x * 4096` is 2^-28, and only that is out of range.
    let (half, small) = (DType::F16.ones(1)?, 2f64.powi(-14));
    assert_eq!(gradient(&half, |x| (x * 4096 * small * small).sum(0)), [0.0]);
    for dtype in [DType::F16, DType::BF16] {
        let (_, gradients) = grad(|x: &[Expr]| (x[0].to(DType::F32) * 1.0001).sum(0), &[&dtype.ones(1)?])?;
        assert_eq!((gradients[0].dtype(), values(&gradients[0])), (dtype, vec![1.0]));
    }
    Ok(())
}

#[test]
fn a_singular_point_has_the_least_subgradient() -> Result<()> {
    let losses: [Named; 9] = [
        ("norm", |x| x.norm(0)),
        ("norm, squared", |x| x.norm(0).square()),
        ("std", |x| x.std(0, 0)),
        ("std of equal values", |x| (x + 3).std(0, 1)),
        ("hypot", |x| x.at(0).hypot(x.at(1))),
        ("atan2", |x| x.at(0).atan2(x.at(1))),
        ("0 to a power", |x| Expr::from(0.0).pow(x).sum(0)),
        ("0 to a positive power", |x| Expr::from(0.0).pow(x + 2).sum(0)),
        ("the power 0", |x| x.pow(tensor![0.0, 0.0]).sum(0)),
    ];
    for (name, loss) in losses {
        for dtype in [DType::F32, DType::F64] {
            for chop in [None, Some(Format::E4M3)] {
                let zeros = dtype.zeros(2)?;
                assert_eq!(prec!(chop = (chop) => gradient(&zeros, loss)), [0.0; 2], "{name} of {dtype} in {chop:?}");
            }
        }
    }
    Ok(())
}

#[test]
fn a_row_of_minus_infinity_adds_nothing_to_a_finite_loss() {
    let x = tensor![[f64::NEG_INFINITY, f64::NEG_INFINITY], [0.0, 0.0]];
    assert_eq!(gradient(&x, |x| x.logsumexp(1).at(0).exp()), [0.0; 4]);
    assert_eq!(gradient(&x, |x| x.logsumexp(1).max(0)), [0.0, 0.0, 0.5, 0.5]);
    assert_eq!(gradient(&x, |x| x.logsumexp(1).logsumexp(0)), [0.0, 0.0, 0.5, 0.5]);
    assert_eq!(gradient(&x, |x| x.logsumexp(1).at(1)), [0.0, 0.0, 0.5, 0.5]);
}

#[test]
fn quantize_passes_the_gradient_at_its_end_codes() {
    let schemes = [
        Scaled::affine(4),
        Scaled::affine(8).block(2),
        Scaled::symmetric(4),
        Scaled::absmax(Format::E4M3),
        Scaled::MXFP4,
        Scaled::MXINT8,
        Scaled::NVFP4,
        Scaled::NVFP4_ONE_LEVEL,
    ];
    for scheme in schemes {
        for x in [tensor![0.0, 0.01, 0.5, 0.98, 1.0], tensor![-1.0, -0.98, 0.0, 0.3, 0.7], tensor![0.0, 0.0]] {
            let got = gradient(&x, |x| x.quantize(scheme, 0).sum(0));
            assert_eq!(got, vec![1.0; got.len()], "{scheme} of {x}");
        }
    }
}
