//! Errors and counts over all the elements of a value. They are built with no chop in force.

use crate::dtype::DType;
use crate::error::Result;
use crate::expr::{Expr, Math, Reductions};

pub(super) fn widened(values: &Expr) -> Result<Expr> {
    Ok(values.unchopped().to(values.dtype()?.promote(DType::F64)))
}

pub(super) fn count(truths: &Expr) -> Result<Expr> {
    Ok(truths.sum((truths.dims()?, ..)))
}

/// The magnitudes of `got - want` and of `want`, which are 0 where either is not finite.
pub(super) fn differences(got: &Expr, want: &Expr) -> [Expr; 2] {
    let counts = got.is_finite() & want.is_finite();
    [got - want, want.clone()].map(|values| counts.select(values.abs(), 0))
}

/// `‖got - want‖ / ‖want‖` over the entries that are finite in both; 0 if they agree there.
pub(super) fn relative_error(got: &Expr, want: &Expr) -> Result<Expr> {
    let [difference, size] = differences(got, want);
    let axes = (difference.dims()?, ..);
    let difference = difference.norm(&axes);
    unless_nothing_is_finite(difference.eq(0).select(0, &difference / size.norm(&axes)), got, want)
}

/// `error`, or infinity if there is no entry to measure it on and some entry is wrong.
pub(super) fn unless_nothing_is_finite(error: Expr, got: &Expr, want: &Expr) -> Result<Expr> {
    let is_lost = count(&(got.is_finite() & want.is_finite()))?.eq(0) & count(&got.ne(want))?.gt(0);
    Ok(is_lost.select(f64::INFINITY, error))
}
