//! The error of each vector function, in units in the last place, over the whole range of its type.
//!
//! `f32` is measured against `f64`. `f64` is measured against values that mpmath computed in 200 bits, kept as two
//! floats each. Run with `--nocapture` to see the figures.

use dimprec::prelude::*;
use dimprec_tests::{is_same, on_each_instruction_set, values};

struct Function {
    name: &'static str,
    apply: fn(&Expr, &Expr) -> Expr,
    wider: fn(f64, f64) -> f64,
    /// In `F32` and in `F64`, as the reference states them.
    bounds: [f64; 2],
}

macro_rules! functions {
    ($($name:ident($($second:ident)?) $bounds:tt $wider:expr;)*) => {
        [$(Function { name: stringify!($name), apply: |x, _y| x.$name($(functions!(@as $second _y))?), wider: $wider, bounds: $bounds }),*]
    };
    (@as $written:ident $operand:ident) => { $operand };
}

const FUNCTIONS: [Function; 26] = functions! {
    sqrt() [0.5, 0.5] |x, _| x.sqrt();
    rsqrt() [1.5, 1.2] |x, _| 1.0 / x.sqrt();
    exp() [1.1, 0.8] |x, _| x.exp();
    ln() [0.9, 0.7] |x, _| x.ln();
    exp2() [0.9, 0.7] |x, _| x.exp2();
    expm1() [1.1, 0.7] |x, _| x.exp_m1();
    log2() [3.1, 1.6] |x, _| x.log2();
    log10() [0.8, 0.7] |x, _| x.log10();
    ln_1p() [0.9, 0.7] |x, _| x.ln_1p();
    sin() [2.5, 1.1] |x, _| x.sin();
    cos() [2.5, 1.5] |x, _| x.cos();
    tan() [3.5, 1.8] |x, _| x.tan();
    asin() [2.5, 1.9] |x, _| x.asin();
    acos() [1.3, 1.0] |x, _| x.acos();
    atan() [2.7, 1.6] |x, _| x.atan();
    sinh() [3.5, 2.5] |x, _| x.sinh();
    cosh() [1.5, 1.1] |x, _| x.cosh();
    tanh() [2.5, 1.5] |x, _| x.tanh();
    asinh() [1.1, 1.1] |x, _| libm::asinh(x);
    acosh() [0.6, 1.0] |x, _| if x < 1.0 { f64::NAN } else { libm::acosh(x) };
    atanh() [1.1, 1.0] |x, _| libm::atanh(x);
    erf() [1.2, 0.7] |x, _| libm::erf(x);
    sigmoid() [2.5, 1.4] |x, _| 1.0 / (1.0 + (-x).exp());
    pow(y) [0.6, 0.8] f64::powf;
    atan2(y) [2.3, 1.0] f64::atan2;
    hypot(y) [0.6, 0.8] f64::hypot;
};

/// The error of `got`, where the exact value is `want + rest` units.
fn ulps(got: f64, want: f64, rest: f64, format: Format) -> f64 {
    let rounded = Chop::new(format).apply(want);
    if !rounded.is_finite() || !got.is_finite() {
        return if is_same(got, rounded) { 0.0 } else { f64::INFINITY };
    }
    let binade = f64::from_bits(want.to_bits() & f64::INFINITY.to_bits()).max(format.min_normal());
    ((got - want) / (2.0 * format.unit_roundoff() * binade) - rest).abs()
}

fn assert_bound(function: &Function, dtype: DType, errors: impl Iterator<Item = (f64, [f64; 2])>) {
    let (worst, at) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
    println!("{} {dtype} {worst:.2}", function.name);
    assert!(
        worst <= function.bounds[usize::from(dtype == DType::F64)],
        "{} of {dtype} is off by {worst} ulp at {at:?} on {}",
        function.name,
        dimprec::InstructionSet::current()
    );
}

#[test]
fn in_f32() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut operand = || -> Vec<f32> {
        let draw = |k: usize| {
            if k.is_multiple_of(2) {
                f32::from_bits(random.u32(..))
            } else {
                (random.f32() - 0.5) * [2.0, 8.0, 210.0][k % 3]
            }
        };
        (0..60_000).map(draw).collect()
    };
    let (x, y) = (operand(), operand());
    on_each_instruction_set(|_| {
        for function in &FUNCTIONS {
            let got = values((function.apply)(&x.as_slice().into_expr(), &y.as_slice().into_expr()));
            let operands = x.iter().zip(&y).map(|(&x, &y)| [x, y].map(f64::from));
            assert_bound(
                function,
                DType::F32,
                got.iter()
                    .zip(operands)
                    .map(|(&got, at)| (ulps(got, (function.wider)(at[0], at[1]), 0.0, Format::FP32), at)),
            );
        }
    });
}

#[test]
fn in_f64() {
    let references = Tensor::load_all(crate::file("real_functions.npz")).unwrap();
    on_each_instruction_set(|_| {
        for function in &FUNCTIONS {
            let column = |number: usize| references[function.name].at(number);
            let [x, y, want, rest, got] =
                [column(0), column(1), column(2), column(3), (function.apply)(&column(0), &column(1))].map(values);
            assert_bound(
                function,
                DType::F64,
                (0..x.len()).map(|k| (ulps(got[k], want[k], rest[k], Format::FP64), [x[k], y[k]])),
            );
        }
    });
}

#[test]
fn at_special_values() {
    on_each_instruction_set(|set| {
        for (dtype, format) in [(DType::F32, Format::FP32), (DType::F64, Format::FP64)] {
            let magnitudes = [
                0.0,
                1.0,
                2.0,
                0.5,
                format.min_subnormal(),
                format.min_normal(),
                format.max(),
                f64::INFINITY,
                f64::NAN,
            ];
            let special: Vec<f64> = magnitudes.iter().flat_map(|&x| [x, -x]).collect();
            let operand = special.as_slice().into_expr().to(dtype);
            for function in &FUNCTIONS {
                let got =
                    values((function.apply)(&(operand.at((.., NewAxis)) * operand.is_nan().select(1, 1)), &operand));
                for (got, (&x, &y)) in
                    got.into_iter().zip(special.iter().flat_map(|x| special.iter().map(move |y| (x, y))))
                {
                    let want = (function.wider)(x, y);
                    // The standard library's `f64` is itself up to a unit off.
                    let bound = if dtype == DType::F32 { function.bounds[0] } else { function.bounds[1] + 1.0 };
                    let is_right = ulps(got, want, 0.0, format) <= bound && (want != 0.0 || is_same(got, want));
                    assert!(is_right, "{}({x:e}, {y:e}) is {got:e}, not {want:e}, in {dtype} on {set}", function.name);
                }
            }
        }
    });
}
