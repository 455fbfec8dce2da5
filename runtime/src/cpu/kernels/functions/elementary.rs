//! Elementwise functions that are too long, or take too many operands, for the machine.

use elem_simd_math::{f32x, f64x};
use fearless_simd::prelude::*;

use super::{division, exponential, logarithm};
use crate::cpu::kernels::lanes::vector::{
    Lane, Real, group_size, has_fma, map_groups, map_scalars, map_vectors, patch, with_lane,
};
use crate::cpu::kernels::lanes::{Isa, Span, Spans, Tile, dispatch};
use crate::dtype::DType;
use crate::graph::Elementwise;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Comparison {
    Less,
    AtMost,
    Equal,
    /// Equal, or the first is NaN.
    Matches,
}

pub(crate) unsafe fn select(isa: Isa, comparison: Comparison, dtype: DType, tile: Tile, spans: [Span; 5]) {
    let [inputs @ .., output] = spans;
    with_lane!(dtype, T => dispatch!(isa, simd => {
        // SAFETY: the caller's contract is passed on.
        unsafe {
            map_vectors(simd, tile, inputs, [output], #[inline(always)] |[a, b, yes, no]: [<T as Lane>::Vector<S>; 4]| {
                let holds = match comparison {
                    Comparison::Less => a.simd_lt(b),
                    Comparison::AtMost => a.simd_le(b),
                    Comparison::Equal => a.simd_eq(b),
                    Comparison::Matches => a.simd_eq(b) | !a.simd_eq(a),
                };
                [holds.select(yes, no)]
            });
        }
    }));
}

pub(crate) unsafe fn apply(isa: Isa, op: Elementwise, dtype: DType, tile: Tile, spans: Spans) {
    // SAFETY: the caller's contract is passed on.
    unsafe {
        match (dtype, op) {
            (DType::I64, Elementwise::Pow) => {
                map_scalars(tile, spans.first(), spans.last(), |[a, b]| integer_power(a, b))
            }
            (DType::I64, _) => dispatch!(isa, simd => {
                map_vectors(simd, tile, spans.first(), [spans.last()], #[inline(always)] |[a, b]| {
                    [division::of_integers(simd, a, b, op == Elementwise::Rem)]
                })
            }),
            (DType::F32, Elementwise::Erf) => dispatch!(isa, simd => {
                map_groups::<S, _, { group_size::<S>() }>(simd, tile, spans.first(), #[inline(always)] |x| exponential::erf(simd, x))
            }),
            (DType::F32, Elementwise::Pow) => dispatch!(isa, simd => {
                let scalar = |[a, b]: [f32; 2]| libm::pow(a.into(), b.into()) as f32;
                map_vectors(simd, tile, spans.first(), [spans.last()], #[inline(always)] |[a, b]| [logarithm::pow(simd, a, b, &scalar)])
            }),
            (DType::F32, _) => on_f32(isa, op, tile, spans),
            _ => on_f64(isa, op, tile, spans),
        }
    }
}

/// A negative exponent has been reported already, so it may give anything.
fn integer_power(base: i64, exponent: i64) -> i64 {
    let bits = (0..64 - exponent.leading_zeros()).rev().map(|bit| exponent >> bit & 1 == 1);
    bits.fold(1i64, |power, set| power.wrapping_mul(power).wrapping_mul(if set { base } else { 1 }))
}

/// `libm` gives a number for some operands below -1.
fn acosh(x: f64) -> f64 {
    if x < 1.0 { f64::NAN } else { libm::acosh(x) }
}

macro_rules! float_functions {
    ($name:ident, $T:ty, $math:ident, exp_limit: $exp_limit:literal, square_limit: $square_limit:literal, angle_limit: $angle_limit:literal) => {
        unsafe fn $name(isa: Isa, op: Elementwise, tile: Tile, spans: Spans) {
            use Elementwise::*;
            use libm::{acos, asin, asinh, atan, atanh, cos, cosh, erf, exp, exp2, expm1, log, log1p, log2, log10, sin, sinh, tan, tanh};
            use $math::{u05, u10, u35};

            #[inline(always)]
            unsafe fn library<S: Simd, const N: usize>(
                simd: S,
                (tile, spans): (Tile, Spans),
                limit: f64,
                vector: impl Fn([<$T as Lane>::Vector<S>; N]) -> <$T as Lane>::Vector<S>,
                scalar: fn([f64; N]) -> f64,
            ) {
                let scalar = |operands: [$T; N]| scalar(operands.map(Real::get)) as $T;
                // SAFETY: the caller's contract is passed on.
                unsafe {
                    // The vector forms stand on FMA, which is slower to emulate than `libm` is to call.
                    if const { !has_fma::<S>() } {
                        return map_scalars(tile, spans.first(), spans.last(), scalar);
                    }
                    map_vectors(simd, tile, spans.first(), [spans.last()], #[inline(always)] |x: [<$T as Lane>::Vector<S>; N]| {
                        let result = vector(x);
                        let tested = if N == 1 { x[0] } else { result };
                        [patch(tested.abs().simd_gt(limit as $T), result, x, &scalar)]
                    });
                }
            }

            macro_rules! inline {
                (|$operands:pat_param| $result:expr) => {
                    dispatch!(isa, simd => map_vectors(simd, tile, spans.first(), [spans.last()], #[inline(always)] |x: [<$T as Lane>::Vector<S>; _]| {
                        let $operands = x;
                        [$result]
                    }))
                };
            }
            // Where the one operand, or the result of two, is past the limit, the vector form overflows early or
            // loses digits, and the scalar one takes over.
            macro_rules! unary {
                ($vector:path, $scalar:path, $limit:expr) => {
                    dispatch!(isa, simd => library(simd, (tile, spans), $limit, #[inline(always)] |[x]| $vector(simd, x), |[x]| $scalar(x)))
                };
            }
            macro_rules! binary {
                ($vector:path, $scalar:ident) => {
                    dispatch!(isa, simd => library(simd, (tile, spans), <$T>::MAX as f64 / 2.0, #[inline(always)] |[a, b]| $vector(simd, a, b), |[a, b]| libm::$scalar(a, b)))
                };
            }
            macro_rules! own {
                ($vector:path, $scalar:path) => {
                    dispatch!(isa, simd => if const { has_fma::<S>() } {
                        map_groups::<S, <$T as Lane>::Vector<S>, { group_size::<S>() }>(simd, tile, spans.first(), #[inline(always)] |x| $vector(simd, x))
                    } else {
                        map_scalars(tile, spans.first(), spans.last(), |[x]: [$T; 1]| $scalar(x.get()) as $T)
                    })
                };
            }
            const ANY: f64 = f64::INFINITY;
            // SAFETY: the caller's contract is passed on.
            unsafe {
                match op {
                    Exp if const { size_of::<$T>() == 8 } => own!(exponential::exp, exp),
                    Tanh if const { size_of::<$T>() == 8 } => own!(exponential::tanh, tanh),
                    Exp2 => unary!(u10::exp2, exp2, ANY),
                    Expm1 => unary!(u10::expm1, expm1, $exp_limit),
                    Ln => own!(logarithm::ln, log),
                    Log2 => unary!(u35::log2, log2, ANY),
                    Log10 => unary!(u10::log10, log10, ANY),
                    Ln1p => own!(logarithm::ln_1p, log1p),
                    Sin => unary!(u35::sin_deterministic, sin, $angle_limit),
                    Cos => unary!(u35::cos_deterministic, cos, $angle_limit),
                    Tan => unary!(u35::tan_deterministic, tan, $angle_limit),
                    Asin => unary!(u35::asin, asin, ANY),
                    Acos => unary!(u35::acos, acos, ANY),
                    Atan => unary!(u35::atan, atan, ANY),
                    Sinh => unary!(u35::sinh, sinh, $exp_limit),
                    Cosh => unary!(u35::cosh, cosh, $exp_limit),
                    Asinh => unary!(u10::asinh, asinh, $square_limit),
                    Acosh => unary!(u10::acosh, acosh, $square_limit),
                    Atanh => unary!(u10::atanh, atanh, ANY),
                    Erf if const { size_of::<$T>() == 8 } => unary!(u10::erf, erf, ANY),
                    Atan2 => binary!(u35::atan2, atan2),
                    Hypot => binary!(u05::hypot, hypot),
                    Pow if const { size_of::<$T>() == 8 } => binary!(u10::pow, pow),
                    Floor => inline!(|[x]| x.floor()),
                    Ceil => inline!(|[x]| x.ceil()),
                    Round => inline!(|[x]| x.round_ties_even()),
                    Trunc => inline!(|[x]| x.trunc()),
                    CopySign => inline!(|[x, sign]| x.copysign(sign)),
                    MulAdd => inline!(|[a, b, c]| a.mul_add_precise(b, c)),
                    Rem | DivFloor => inline!(|[a, b]| division::of_floats(a, b, op == Rem)),
                    Add | Sub | Mul | Div | Neg | Abs | Sqrt | Rsqrt | Maximum | Minimum | Sign | Sigmoid | Relu
                    | IsNan | IsFinite | Lt | Le | Gt | Ge | Eq | Ne | Matches | Select | Complex | Re | Im | Conj | Exp | Tanh | Erf | Pow => {
                        unreachable!("`{}` is lowered to other stages", op.name())
                    }
                }
            }
        }
    };
}

float_functions!(on_f32, f32, f32x, exp_limit: 88.0, square_limit: 1e18, angle_limit: 3e4);
float_functions!(on_f64, f64, f64x, exp_limit: 709.0, square_limit: 1e150, angle_limit: 1e6);
