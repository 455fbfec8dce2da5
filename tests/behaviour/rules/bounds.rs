//! `up` and `down` bound the exact result of functions and sums.

use dimprec::prelude::*;
use dimprec::{bf16, f16};
use dimprec_tests::{on_each_instruction_set, values, vector};

use super::{Named, parts, singles};

/// The relative error of the references, which come from `libm` in `f64`.
const REFERENCE_ERROR: f64 = 4.0 * f64::EPSILON;

struct Function {
    name: &'static str,
    apply: fn(&Expr, &Expr) -> Expr,
    reference: fn(f64, f64) -> f64,
    /// Whether its value is irrational at every float but 0 and ±1, so that the two bounds must differ.
    is_transcendental: bool,
}

macro_rules! functions {
    ($is_transcendental:literal: $($name:ident $reference:expr,)*) => {
        [$(Function {
            name: stringify!($name),
            apply: |x, _| x.$name(),
            reference: |x, _| $reference(x),
            is_transcendental: $is_transcendental,
        }),*]
    };
}

fn functions() -> Vec<Function> {
    let transcendental = functions! { true:
        exp libm::exp, expm1 libm::expm1, ln libm::log, ln_1p libm::log1p, erf libm::erf,
        sin libm::sin, cos libm::cos, tan libm::tan, asin libm::asin, acos libm::acos, atan libm::atan,
        sinh libm::sinh, cosh libm::cosh, tanh libm::tanh, asinh libm::asinh, atanh libm::atanh,
        acosh |x: f64| if x < 1.0 { f64::NAN } else { libm::acosh(x) },
        sigmoid |x: f64| if x < 0.0 { x.exp() / (1.0 + x.exp()) } else { 1.0 / (1.0 + (-x).exp()) },
    };
    let others = functions! { false:
        exp2 libm::exp2, log2 libm::log2, log10 libm::log10, sqrt f64::sqrt, recip f64::recip,
        rsqrt |x: f64| x.sqrt().recip(), square |x: f64| x * x, norm_sqr |x: f64| x * x,
    };
    let with_operands = [
        Function { name: "pow(3)", apply: |x, _| x.pow(3), reference: |x, _| x.powf(3.0), is_transcendental: false },
        Function { name: "pow", apply: |x, y| x.pow(y), reference: libm::pow, is_transcendental: false },
        Function { name: "hypot", apply: |x, y| x.hypot(y), reference: libm::hypot, is_transcendental: false },
        Function { name: "atan2", apply: |x, y| x.atan2(y), reference: libm::atan2, is_transcendental: false },
    ];
    transcendental.into_iter().chain(others).chain(with_operands).collect()
}

fn down_and_up(format: Format) -> [Chop; 2] {
    [Rounding::Down, Rounding::Up].map(|mode| Chop::new(format).rounding(mode))
}

/// The lower and the upper bound of what `build` makes, with each part of a complex number by itself.
fn bounds(chop: Option<Format>, build: impl Fn() -> Expr) -> [Vec<f64>; 2] {
    [Rounding::Down, Rounding::Up].map(|mode| {
        let result = prec!(chop = (chop), round = (mode) => build());
        if result.dtype().unwrap().is_complex() { parts(result) } else { values(result) }
    })
}

/// Finite values of `format`: some from all its range, and some of middling size.
fn operands(format: Format, seed: u64) -> Vec<f64> {
    let (mut random, chop) = (fastrand::Rng::with_seed(seed), Chop::new(format).saturate(true));
    let (bottom, top) = (format.min_subnormal().log2(), format.max().log2());
    let draw = |k: usize| {
        let exponent =
            if k.is_multiple_of(2) { bottom + random.f64() * (top - bottom) } else { 9.0 * random.f64() - 5.0 };
        chop.apply(exponent.exp2() * if random.bool() { 1.0 } else { -1.0 })
    };
    (0..2000).map(draw).collect()
}

/// Tries each function on operands of `dtype`, which `chop` or else the dtype itself keeps in `format`.
fn assert_functions_are_bounded(format: Format, dtype: DType, chop: Option<Format>) {
    let ([down, up], x, y) = (down_and_up(format), operands(format, 1), operands(format, 2));
    let [a, b] = [&x, &y].map(|operand| vector(operand.clone()).to(dtype).eval().into_expr());
    on_each_instruction_set(|set| {
        for function in functions() {
            let [lows, highs] = bounds(chop, || (function.apply)(&a, &b));
            for (((&x, &y), low), high) in x.iter().zip(&y).zip(lows).zip(highs) {
                let value = (function.reference)(x, y).clamp(f64::MIN, f64::MAX);
                let error = (REFERENCE_ERROR * value.abs()).max(Format::FP64.min_subnormal());
                let (least, greatest) = (value - error, value + error);
                let is_bound = low <= greatest && least <= high;
                let is_tight =
                    low >= down.apply(down.apply(least).next_down()) && high <= up.apply(up.apply(greatest).next_up());
                let is_apart = low < high || !function.is_transcendental || x == 0.0 || x.abs() == 1.0;
                assert!(
                    if value.is_nan() { low.is_nan() && high.is_nan() } else { is_bound && is_tight && is_apart },
                    "{}({x:e}, {y:e}) is {value:e}, with the bounds {low:e} and {high:e} in {format} of {dtype} on {set}",
                    function.name
                );
            }
        }
    });
}

#[test]
fn functions_are_bounded_within_a_step_under_a_chop() -> Result<()> {
    for format in [Format::E5M2, Format::FP16, Format::BF16, Format::FP32] {
        assert_functions_are_bounded(format, DType::F32, Some(format));
    }
    for format in [Format::FP16, Format::FP32, Format::float(11, 47)?] {
        assert_functions_are_bounded(format, DType::F64, Some(format));
    }
    Ok(())
}

#[test]
fn functions_of_16_bit_tensors_are_bounded_within_a_step() {
    assert_functions_are_bounded(Format::FP16, DType::F16, None);
    assert_functions_are_bounded(Format::BF16, DType::BF16, None);
}

fn function_bounds(name: &str, x: f64, format: Format, dtype: DType) -> (f64, f64) {
    let (function, x) =
        (functions().into_iter().find(|function| function.name == name).unwrap(), vector([x]).to(dtype));
    let [low, high] = bounds(Some(format), || (function.apply)(&x, &x));
    (low[0], high[0])
}

#[test]
fn a_function_is_bounded_where_f64_cannot_tell_it_from_a_float() {
    const TINY: f64 = 1.0 / (1u64 << 60) as f64;
    const HUGE: f64 = 1024.0;
    // Each is a function, an operand, and a float that the value is just below, or just above.
    let below = [
        ("cos", TINY, 1.0),
        ("exp", -TINY, 1.0),
        ("exp2", -TINY, 1.0),
        ("sigmoid", -TINY, 0.5),
        ("sin", TINY, TINY),
        ("tanh", TINY, TINY),
        ("atan", TINY, TINY),
        ("asinh", TINY, TINY),
        ("ln_1p", TINY, TINY),
        ("tanh", HUGE, 1.0),
        ("erf", HUGE, 1.0),
        ("sigmoid", HUGE, 1.0),
    ];
    let above = [
        ("cosh", TINY, 1.0),
        ("exp", TINY, 1.0),
        ("exp2", TINY, 1.0),
        ("sigmoid", TINY, 0.5),
        ("tan", TINY, TINY),
        ("sinh", TINY, TINY),
        ("asin", TINY, TINY),
        ("atanh", TINY, TINY),
        ("expm1", TINY, TINY),
        ("expm1", -HUGE, -1.0),
        ("exp", -HUGE, 0.0),
        ("exp2", -2.0 * HUGE, 0.0),
        ("sigmoid", -HUGE, 0.0),
    ];
    for (format, dtype) in [(Format::BF16, DType::F32), (Format::FP32, DType::F32), (Format::FP64, DType::F64)] {
        for (name, x, float) in below {
            let (low, high) = function_bounds(name, x, format, dtype);
            assert!(low < float && float <= high, "{name}({x:e}) is from {low:e} to {high:e} in {format}");
        }
        for (name, x, float) in above {
            let (low, high) = function_bounds(name, x, format, dtype);
            assert!(low <= float && float < high, "{name}({x:e}) is from {low:e} to {high:e} in {format}");
        }
    }
    assert_eq!(function_bounds("cos", 2f64.powi(-13), Format::FP16, DType::F32), (1.0 - 2f64.powi(-11), 1.0));
}

#[test]
fn exact_points_stay_exact() {
    let points: [(&[&str], f64, f64); 4] = [
        (&["cos", "cosh", "exp", "exp2"], 0.0, 1.0),
        (&["sin", "tan", "asin", "atan", "sinh", "tanh", "asinh", "atanh", "erf", "expm1", "ln_1p"], 0.0, 0.0),
        (&["ln", "log2", "log10", "acos", "acosh"], 1.0, 0.0),
        (&["sqrt", "square", "recip"], 1.0, 1.0),
    ];
    for format in [Format::E4M3, Format::FP16, Format::FP32, Format::FP64] {
        for (names, x, value) in points {
            for name in names {
                assert_eq!(function_bounds(name, x, format, DType::F32), (value, value), "{name}({x}) in {format}");
            }
        }
    }
}

#[test]
fn bounded_functions_stay_in_their_ranges() {
    use std::f64::consts::{FRAC_PI_2, PI};
    for format in [Format::FP16, Format::BF16, Format::FP32, Format::FP64] {
        let x = vector(operands(format, 3).into_iter().chain([FRAC_PI_2, -FRAC_PI_2, PI, 2.0 * PI])).expr();
        for function in functions() {
            let range = match function.name {
                "cos" | "sin" | "tanh" | "erf" => -1.0..=1.0,
                "sigmoid" => 0.0..=1.0,
                _ => continue,
            };
            let stray =
                bounds(Some(format), || (function.apply)(&x, &x)).concat().into_iter().find(|y| !range.contains(y));
            assert_eq!(stray, None, "{} in {format}", function.name);
        }
    }
}

fn ones_like(x: &Expr) -> Tensor {
    x.dtype().unwrap().ones(x.shape().unwrap()).unwrap()
}

fn scattered(x: &Expr) -> Expr {
    let (mut total, ids) = (x.dtype().unwrap().zeros(1).unwrap(), DType::I64.zeros(x.shape().unwrap()).unwrap());
    dims!(|i| total[ids[i]] += x[i]).unwrap();
    total.expr()
}

/// Ways to add up a vector.
const SUMS: [Named; 7] = [
    ("sum", |x| x.sum(0)),
    ("cumsum", |x| x.cumsum(0).at(-1)),
    ("scatter", scattered),
    ("matmul", |x| x.matmul(ones_like(x))),
    ("three factors", |x| (x * ones_like(x) * ones_like(x)).sum(0)),
    ("complex sum", |x| complex(x, x).sum(0).im()),
    ("complex matmul", |x| complex(x, 0).matmul(complex(0, ones_like(x))).im()),
];

/// `first`, and `last` after enough zeros to make `len` values.
fn padded(first: f64, last: f64, len: usize) -> Vec<f64> {
    let mut values = vec![0.0; len];
    (values[0], values[len - 1]) = (first, last);
    values
}

#[test]
fn a_sum_keeps_an_addend_that_f32_loses() {
    assert_eq!(values(prec!(chop = bf16, round = up => tensor![1.0, 1e-9].sum(0))), [1.007_812_5]);
    let tiny = 2f64.powi(-24);
    let arithmetics = [
        (Format::BF16, DType::F32, Some(Format::BF16)),
        (Format::FP16, DType::F32, Some(Format::FP16)),
        (Format::FP32, DType::F32, Some(Format::FP32)),
        (Format::FP16, DType::F16, None),
        (Format::BF16, DType::BF16, None),
    ];
    on_each_instruction_set(|set| {
        for (format, dtype, chop) in arithmetics {
            for (len, first, last) in [(2, 2.0, tiny), (128, -2.0, -tiny), (8192, tiny, -4.0)] {
                let x = vector(padded(first, last, len)).to(dtype).eval().into_expr();
                let case = format!("of {len} in {format} of {dtype} on {set}");
                let tightest = |exact: f64| down_and_up(format).map(|chop| vec![chop.apply(exact)]);
                // With no chop, nothing rounds a complex sum.
                for (name, sum) in SUMS.iter().filter(|(name, _)| chop.is_some() || !name.starts_with("complex")) {
                    assert_eq!(bounds(chop, || sum(&x)), tightest(first + last), "{name} {case}");
                }
                assert_eq!(bounds(chop, || x.mean(0)), tightest((first + last) / len as f64), "mean {case}");
            }
        }
    });
}

#[test]
fn a_sum_keeps_an_addend_that_f64_loses() {
    let tiny = 2f64.powi(-100);
    for (format, dtype) in [(Format::BF16, DType::F32), (Format::FP32, DType::F32), (Format::FP64, DType::F64)] {
        for len in [2, 128, 8192] {
            let [more, less] = [tiny, -tiny].map(|last| vector(padded(1.0, last, len)).to(dtype));
            let mean: Named = ("mean", |x| x.mean(0) * x.shape().unwrap()[0] as f64);
            for (name, sum) in SUMS.into_iter().chain([mean]) {
                let ([low, high], case) = (bounds(Some(format), || sum(&more)), format!("{name} of {len} in {format}"));
                assert!(0.9 < low[0] && low[0] <= 1.0 && 1.0 < high[0] && high[0] < 1.1, "{case}: {low:?} {high:?}");
                let [low, high] = bounds(Some(format), || sum(&less));
                assert!(0.9 < low[0] && low[0] < 1.0 && 1.0 <= high[0] && high[0] < 1.1, "{case}: {low:?} {high:?}");
            }
        }
    }
}

#[test]
fn contractions_that_f64_holds_get_the_tightest_bounds() {
    let mut random = fastrand::Rng::with_seed(4);
    // Each value spans 14 bits, so a sum of 200 products of three spans 50.
    let mut matrix = |rows: usize, columns: usize| {
        let values =
            (0..rows * columns).map(|_| f64::from(random.i32(-255..=255)) / f64::from(256 << random.u32(0..=6)));
        singles(values).reshape([rows, columns]).eval().into_expr()
    };
    let operands = [matrix(40, 200), matrix(200, 70), matrix(40, 200)];
    type Contraction = fn(&[Expr; 3]) -> Expr;
    let contractions: [(&str, Contraction); 6] = [
        ("matmul", |[a, b, _]| a.matmul(b)),
        ("three factors", |[a, b, c]| expr!(|i, j, k| (a[i, k] * b[k, j] * c[i, k]).sum(k).order(i, j))),
        ("complex matmul", |[a, b, c]| complex(a, c).matmul(complex(b, b.flip(0)))),
        ("complex product", |[a, _, c]| complex(a, c) * complex(c.flip(0), a.flip(1))),
        ("mean", |[a, _, c]| (a * c).mean(1)),
        ("cumsum", |[a, _, c]| (a * c).cumsum(1)),
    ];
    on_each_instruction_set(|set| {
        for (name, contract) in contractions {
            let [exact, _] = bounds(None, || contract(&operands.each_ref().map(|operand| operand.to(DType::F64))));
            for format in [Format::BF16, Format::FP32] {
                let tightest = down_and_up(format).map(|chop| exact.iter().map(|&x| chop.apply(x)).collect::<Vec<_>>());
                assert!(bounds(Some(format), || contract(&operands)) == tightest, "{name} in {format} on {set}");
            }
        }
    });
}

#[test]
fn a_complex_product_is_bounded_where_f64_cannot_hold_its_terms() {
    // The real part is 1 + 2^-51 + 2^-104.
    let (z, nearest) = (complex(vector([1.0 + f64::EPSILON]), 0.0), 1.0 + 2.0 * f64::EPSILON);
    for [low, high] in [bounds(Some(Format::FP64), || &z * &z), bounds(Some(Format::FP64), || z.matmul(&z))] {
        assert!(low[0] <= nearest && nearest < high[0], "{low:?} {high:?}");
    }
}

#[test]
fn a_sum_is_bounded_at_both_ends_of_the_range() -> Result<()> {
    for (format, dtype) in
        [(Format::BF16, DType::F32), (Format::FP32, DType::F32), (Format::float(11, 20)?, DType::F64)]
    {
        let (max, smallest, chop) = (format.max(), format.min_subnormal(), Some(format));
        for (name, sum) in SUMS {
            let [above, below] = [max, -max].map(|x| vector([x, x]).to(dtype));
            assert_eq!(bounds(chop, || sum(&above)), [[max], [f64::INFINITY]], "{name} in {format}");
            assert_eq!(bounds(chop, || sum(&below)), [[f64::NEG_INFINITY], [-max]], "{name} in {format}");
            let [low, high] = bounds(chop, || sum(&vector([max, max, -max]).to(dtype)));
            assert!(low[0] <= max && max <= high[0], "{name} in {format}: {low:?} {high:?}");
        }
        // These products underflow in the working type. Each may count as one step.
        let x = vector([format.min_normal()]).to(dtype);
        let products: [Named; 4] = [
            ("matmul", |x| x.matmul(x)),
            ("three factors", |x| (x * x * x).sum(0)),
            ("cumsum", |x| (x * x).cumsum(0)),
            ("complex product", |x| (complex(x, 0) * complex(x, 0)).re()),
        ];
        for (name, product) in products {
            let [low, high] = bounds(chop, || product(&x));
            assert!((-smallest..=0.0).contains(&low[0]) && high == [smallest], "{name} in {format}: {low:?} {high:?}");
        }
    }
    Ok(())
}

#[test]
fn narrowing_to_16_bits_is_bounded() -> Result<()> {
    let just_above_one = 1.0 + 2f64.powi(-40);
    let narrow =
        [(DType::F16, Format::FP16, f16::EPSILON.to_f64()), (DType::BF16, Format::BF16, bf16::EPSILON.to_f64())];
    for (dtype, format, step) in narrow {
        let x = vector([just_above_one, 1e-300, -1e-300, 1e300, -1e300]);
        let want = [
            [1.0, 0.0, -format.min_subnormal(), format.max(), f64::NEG_INFINITY],
            [1.0 + step, format.min_subnormal(), 0.0, f64::INFINITY, -format.max()],
        ];
        assert_eq!(bounds(None, || x.to(dtype)), want, "to({dtype})");
        let assigned = || {
            let mut target = dtype.zeros(5).unwrap();
            dims!(target[..] = x).unwrap();
            target.expr()
        };
        assert_eq!(bounds(None, assigned), want, "assignment to {dtype}");
        let one = dtype.ones(1)?;
        assert_eq!(bounds(None, || &one + 1e-30), [[1.0], [1.0 + step]], "{dtype} plus a number");
    }
    // An `f64` cannot hold this integer.
    let (integer, power) = (Tensor::from(vec![(1i64 << 60) + 1]), 2f64.powi(60));
    assert_eq!(bounds(None, || integer.to(DType::BF16)), [[power], [power * (1.0 + bf16::EPSILON.to_f64())]]);
    Ok(())
}
