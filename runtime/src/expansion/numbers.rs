//! The methods of the language that mean something else, or can be done at once, on a Rust number.

use half::{bf16, f16};

use crate::convert::{Axes, Integer, IntoExpr};
use crate::error::{blaming, error};
use crate::graph::Op;
use crate::{DType, Expr, Math, Reductions};

/// The argument of `max` or `min`, as it was written.
pub struct Given<T>(pub T);

/// What that argument can stand for. An integer can be either.
pub struct Bound<'a> {
    axes: Option<&'a dyn Axes>,
    number: Option<&'a dyn Number>,
}

pub trait Number {
    fn value(&self) -> Expr;

    fn as_axis(&self) -> Option<&dyn Axes> {
        None
    }
}

macro_rules! numbers {
    (integers $($integer:ty),*; floats $($float:ty),*) => {
        $(impl Number for $integer {
            fn value(&self) -> Expr {
                // So `usize::MAX` can stand for no limit.
                self.saturated().into_expr()
            }

            fn as_axis(&self) -> Option<&dyn Axes> {
                Some(self)
            }
        })*
        $(impl Number for $float {
            fn value(&self) -> Expr {
                self.into_expr()
            }
        })*
    };
}

numbers!(integers u8, u16, u32, u64, usize, i8, i16, i32, i64, isize; floats f16, bf16, f32, f64);

/// A `let` of the body holds its number as an `Expr`.
impl Number for Expr {
    fn value(&self) -> Expr {
        self.clone()
    }
}

impl<T: Number> Number for &T {
    fn value(&self) -> Expr {
        T::value(self)
    }

    fn as_axis(&self) -> Option<&dyn Axes> {
        T::as_axis(self)
    }
}

pub trait GivenNumber {
    fn dimprec_bound(&self) -> Bound<'_>;
}

impl<T: Number> GivenNumber for Given<T> {
    fn dimprec_bound(&self) -> Bound<'_> {
        Bound { axes: self.0.as_axis(), number: Some(&self.0) }
    }
}

/// Its method takes one more reference than [`GivenNumber`]'s, so Rust tries it second.
pub trait GivenAxes<T> {
    fn dimprec_bound(&self) -> Bound<'_>
    where
        T: Axes;
}

impl<T> GivenAxes<T> for &Given<T> {
    fn dimprec_bound(&self) -> Bound<'_>
    where
        T: Axes,
    {
        Bound { axes: Some(&self.0), number: None }
    }
}

/// On integers the result is a plain number again, which keeps an index such as `i + n.pow(2)` affine.
pub trait NumberMethods {
    #[track_caller]
    fn dimprec_max(self, bound: Bound, is_entry: bool) -> Expr;
    #[track_caller]
    fn dimprec_min(self, bound: Bound, is_entry: bool) -> Expr;
    #[track_caller]
    fn dimprec_abs(self) -> Expr;
    #[track_caller]
    fn dimprec_clamp(self, low: Expr, high: Expr) -> Expr;
    #[track_caller]
    fn dimprec_pow(self, exponent: Expr) -> Expr;
}

impl NumberMethods for Expr {
    fn dimprec_max(self, bound: Bound, is_entry: bool) -> Expr {
        extreme(&self, Extreme::Max, &bound, is_entry)
    }

    fn dimprec_min(self, bound: Bound, is_entry: bool) -> Expr {
        extreme(&self, Extreme::Min, &bound, is_entry)
    }

    fn dimprec_abs(self) -> Expr {
        match integer(&self) {
            Some(value) => value.wrapping_abs().into_expr(),
            None => self.abs(),
        }
    }

    fn dimprec_clamp(self, low: Expr, high: Expr) -> Expr {
        match (integer(&self), integer(&low), integer(&high)) {
            (Some(value), Some(low), Some(high)) => value.max(low).min(high).into_expr(),
            _ => self.clamp(low, high),
        }
    }

    fn dimprec_pow(self, exponent: Expr) -> Expr {
        match (integer(&self), integer(&exponent).map(u32::try_from)) {
            (Some(base), Some(Ok(exponent))) => base.wrapping_pow(exponent).into_expr(),
            _ => self.pow(exponent),
        }
    }
}

#[derive(Clone, Copy)]
enum Extreme {
    Max,
    Min,
}

/// Rust's `max` or `min` of two numbers, and otherwise the reduction. A number has no axis, so no call means both.
#[track_caller]
fn extreme(value: &Expr, which: Extreme, bound: &Bound, is_entry: bool) -> Expr {
    let node = match value.node() {
        Ok(node) => node,
        Err(error) => return Expr::of(Err(error)),
    };
    // Rust compares no float with an integer, so there the integer is an axis.
    let is_like_rust = bound.axes.is_none() || node.dtype.is_integer();
    let is_number = node.levels.shape.is_empty()
        && (node.weak.is_some() || (is_entry && is_like_rust && node.levels.dims.is_empty()));
    match (bound.number, bound.axes, which) {
        (Some(number), ..) if is_number => of_numbers(value, &number.value(), which),
        (_, Some(axes), Extreme::Max) => value.max(axes),
        (_, Some(axes), Extreme::Min) => value.min(axes),
        (_, None, _) => Expr::of(blaming(|| {
            Err(error!(
                BadAxis,
                "`max` and `min` of a tensor take an axis; to compare with a value, use `maximum` or `minimum`"
            ))
        })),
    }
}

#[track_caller]
fn of_numbers(a: &Expr, b: &Expr, which: Extreme) -> Expr {
    let extreme = match (integer(a).zip(integer(b)), which) {
        (Some((a, b)), Extreme::Max) => return a.max(b).into_expr(),
        (Some((a, b)), Extreme::Min) => return a.min(b).into_expr(),
        (None, Extreme::Max) => a.maximum(b),
        (None, Extreme::Min) => a.minimum(b),
    };
    if extreme.dtype().is_ok_and(DType::is_integer) {
        return extreme;
    }
    // Rust passes over a NaN.
    a.is_nan().select(b, b.is_nan().select(a, extreme))
}

/// The value, if it is a Rust integer.
fn integer(value: &Expr) -> Option<i64> {
    let node = value.node().ok()?;
    match node.op {
        Op::Number(bits) if node.weak.is_some() && node.dtype == DType::I64 => Some(bits as i64),
        _ => None,
    }
}
