//! Every pair of dtypes, against conversions written out one number at a time.

use DType::*;
use dimprec::num_complex::Complex64;
use dimprec::prelude::*;
use dimprec_tests::{assert_error, is_same, on_each_instruction_set};

#[derive(Clone, Copy, Debug)]
enum Number {
    Whole(i64),
    Parts(f64, f64),
}

fn format_of(dtype: DType) -> Format {
    match dtype {
        F16 => Format::FP16,
        BF16 => Format::BF16,
        F32 | C64 => Format::FP32,
        _ => Format::FP64,
    }
}

/// Rounds an integer to the nearest even in integer arithmetic, so that nothing is rounded twice.
fn nearest(whole: i64, format: Format) -> f64 {
    let digits = -format.unit_roundoff().log2() as u32;
    let (magnitude, step) =
        (whole.unsigned_abs(), 1u64 << (64 - whole.unsigned_abs().leading_zeros()).saturating_sub(digits));
    let (steps, rest) = (magnitude / step, magnitude % step);
    let rounded = (steps + u64::from(2 * rest > step || (2 * rest == step && steps % 2 == 1))) as f64 * step as f64;
    if rounded > format.max() { f64::INFINITY } else { rounded }.copysign(whole as f64)
}

fn convert(number: Number, to: DType) -> Number {
    let wrapped = |whole: i64| match to {
        U8 => (whole as u8).into(),
        I8 => (whole as i8).into(),
        I16 => (whole as i16).into(),
        I32 => (whole as i32).into(),
        _ => whole,
    };
    let round = |part: f64| Chop::new(format_of(to)).apply(part);
    match number {
        Number::Whole(whole) if to == Bool => Number::Whole((whole != 0).into()),
        Number::Parts(re, im) if to == Bool => Number::Whole((re != 0.0 || im != 0.0).into()),
        Number::Whole(whole) if to.is_integer() => Number::Whole(wrapped(whole)),
        Number::Parts(re, _) if to.is_integer() => Number::Whole(wrapped(re as i64)),
        Number::Whole(whole) => Number::Parts(nearest(whole, format_of(to)), 0.0),
        Number::Parts(re, im) => Number::Parts(round(re), if to.is_complex() { round(im) } else { 0.0 }),
    }
}

fn numbers(tensor: &Tensor) -> Vec<Number> {
    match tensor.dtype().is_integer() || tensor.dtype() == Bool {
        true => tensor.to_vec().unwrap().into_iter().map(Number::Whole).collect(),
        false => tensor.to_vec::<Complex64>().unwrap().into_iter().map(|z| Number::Parts(z.re, z.im)).collect(),
    }
}

#[test]
fn every_pair_rounds_once() {
    // Each of the last few is just past a tie, and would land on it if it were rounded twice.
    let wholes = [
        0,
        1,
        127,
        128,
        255,
        256,
        2049,
        32768,
        65520,
        i64::from(i32::MAX),
        i64::MAX,
        (1 << 60) + (1 << 52) + 1,
        (1 << 60) + (1 << 36) + 1,
    ];
    let floats = [
        0.0,
        0.1,
        0.9,
        2.5,
        300.7,
        3e-8,
        1e-40,
        65519.9,
        3e9,
        1e19,
        1e300,
        f64::INFINITY,
        f64::NAN,
        1.00048828125001,
        1.00390625000001,
    ];
    let wholes = Tensor::from(wholes.iter().flat_map(|&whole| [whole, -whole]).cycle().take(300).collect::<Vec<_>>());
    let parts = floats.iter().flat_map(|&x| [x, -x]).map(|x| Complex64::new(x, 3.3 * x)).chain([Complex64::I]);
    let floats = Tensor::from(parts.cycle().take(300).collect::<Vec<_>>());
    on_each_instruction_set(|set| {
        for (from, to) in DType::ALL.into_iter().flat_map(|from| DType::ALL.map(|to| (from, to))) {
            let source = if from.is_integer() { &wholes } else { &floats }.to(from).eval().unwrap();
            let result = source.to(to).eval().unwrap();
            assert_eq!(result.dtype(), to);
            for (before, got) in numbers(&source).into_iter().zip(numbers(&result)) {
                let is_right = match (got, convert(before, to)) {
                    (Number::Whole(got), Number::Whole(want)) => got == want,
                    (Number::Parts(re, im), Number::Parts(want_re, want_im)) => {
                        is_same(re, want_re) && is_same(im, want_im)
                    }
                    _ => false,
                };
                assert!(is_right, "{before:?} of {from} gives {got:?} in {to} on {set}");
            }
        }
    });
}

#[test]
fn reading_out_keeps_an_imaginary_part_or_fails() -> Result<()> {
    let z = tensor![Complex::new(1.0, 2.0)];
    assert_error!(z.to_vec::<f64>(), DType, "imaginary");
    assert_error!(z.item::<f32>(), DType);
    assert_error!(z.view::<Complex64>(), DType, "C64");
    assert_eq!(z.item::<Complex64>()?, Complex::new(1.0, 2.0));
    Ok(())
}

#[test]
fn half_precision_storage_rounds_each_operation() -> Result<()> {
    let (x, y) = (BF16.full(100, 256)?, F16.full(100, 1)?);
    assert_eq!(dims!((x + 1 + 1)[0])?.item::<f32>()?, 256.0);
    assert_eq!(prec!(round = up => dims!((x + 1e-30)[0]))?.item::<f32>()?, 258.0);
    assert_eq!(prec!(round = down => dims!((y.to(F32) / 3).to(F16)[0]))?.item::<f32>()?, 1365.0 / 4096.0);
    // The sum is kept in `f32`, where it neither stalls nor overflows.
    assert_eq!(F16.full(100_000, 3)?.mean(0).eval()?.item::<f32>()?, 3.0);
    Ok(())
}
