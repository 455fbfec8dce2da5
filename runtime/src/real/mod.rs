//! A scalar that obeys the scope, so that plain Rust runs under `prec!`.

mod float;
mod operators;

use std::fmt;
use std::str::FromStr;

use crate::expr::{Expr, Value};
use crate::format::{ExactOp, Rounding, pow2};
use crate::precision::{Policy, Scalars};
use crate::tensor::Tensor;

/// An `f64` whose operations round as those of an `F64` tensor do: each rounds its operands, and then its result, by
/// the scope's `chop`. With none it is a plain `f64`.
///
/// It implements [`num_traits::Float`], whose `epsilon` and limits are those of the scope's format. An `f64` that
/// meets it is a constant, and enters as it is.
///
/// ```
/// # use dimprec::{num_traits::Float, prelude::*};
/// fn mean<T: Float>(a: T, b: T) -> T {
///     (a + b) / T::from(2).unwrap()
/// }
/// assert_eq!(prec!(chop = e4m3 => mean(Real::from(0.1), Real::from(3.0))).get(), 1.5);
/// ```
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub struct Real(f64);

/// The standard library's functions and the kernels' both lie closer than this to the exact ones.
const MARGIN: f64 = pow2(-46);

impl Real {
    /// The number.
    #[inline]
    pub const fn get(self) -> f64 {
        self.0
    }

    /// The exact result of `op`. Those of its operands that are not marked as constants are rounded first.
    #[inline(always)]
    fn exactly(op: ExactOp, mut operands: [f64; 3], is_constant: [bool; 3]) -> Self {
        Scalars::in_force(
            #[inline(always)]
            |scalars| {
                let Some(scalars) = scalars else { return Self(op.nearest(operands)) };
                for position in 0..op.arity() {
                    if !is_constant[position] || Policy::current().rounds_constants() {
                        operands[position] = scalars.operand(operands[position]);
                    }
                }
                Self(scalars.compute(op, operands))
            },
        )
    }

    /// A function that `f64` computes with no error.
    #[inline]
    fn plain<const N: usize>(operands: [Self; N], function: impl Fn([f64; N]) -> f64) -> Self {
        let Some(scalars) = Scalars::in_force(|scalars| scalars.copied()) else {
            return Self(function(operands.map(Self::get)));
        };
        Self(scalars.compute(ExactOp::Keep, [function(operands.map(|x| scalars.operand(x.0))), 0.0, 0.0]))
    }

    /// A function that `f64` only comes close to. Where that could round either way, the tensors' form of it decides.
    fn close<const N: usize>(
        operands: [Self; N],
        function: impl Fn([f64; N]) -> f64,
        on_tensors: impl Fn([Expr; N]) -> Expr,
    ) -> Self {
        let Some(scalars) = Scalars::in_force(|scalars| scalars.copied()) else {
            return Self(function(operands.map(Self::get)));
        };
        let operands = operands.map(|x| scalars.operand(x.0));
        let (result, chop) = (function(operands), scalars.chop);
        let rounded = |x: f64| scalars.compute(ExactOp::Keep, [x, 0.0, 0.0]);
        let is_bound = matches!(chop.rounding, Rounding::Up | Rounding::Down);
        let is_clear = || result.is_normal() && rounded(result * (1.0 - MARGIN)) == rounded(result * (1.0 + MARGIN));
        if result.is_nan() || (chop.draws() && !is_bound) || is_clear() {
            return Self(rounded(result));
        }
        let tensor = on_tensors(operands.map(|x| Tensor::from(vec![x]).expr())).eval().and_then(|own| own.item());
        // Only a lack of memory can fail.
        Self(tensor.unwrap_or_else(|_| rounded(result)))
    }
}

/// Rounds by the scope's `chop`.
impl From<f64> for Real {
    #[inline]
    fn from(value: f64) -> Self {
        Self::exactly(ExactOp::Keep, [value, 0.0, 0.0], [true; 3])
    }
}

macro_rules! from_numbers {
    ($($type:ty)*) => {$(
        impl From<$type> for Real {
            #[inline]
            fn from(value: $type) -> Self {
                f64::from(value).into()
            }
        }
    )*};
}

from_numbers!(f32 i32 u32);

impl From<Real> for f64 {
    #[inline]
    fn from(value: Real) -> Self {
        value.0
    }
}

impl FromStr for Real {
    type Err = std::num::ParseFloatError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse::<f64>().map(Self::from)
    }
}

macro_rules! printed_as_f64 {
    ($($trait:ident)*) => {$(
        impl fmt::$trait for Real {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::$trait::fmt(&self.0, f)
            }
        }
    )*};
}

printed_as_f64!(Debug Display LowerExp UpperExp);
