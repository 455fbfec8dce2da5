//! What the statistics and their derivatives share: shifts and scales that keep every step in range.

use super::value::Formula;
use crate::dim::Dim;
use crate::format::{Chop, ExactOp, Format, Rounding};

/// The number of entries along `dims`.
pub(crate) fn count(dims: &[Dim]) -> f64 {
    dims.iter().map(|dim| dim.len() as f64).product()
}

/// What the squared deviations of `count` values are divided by.
pub(crate) fn degrees_of_freedom(dims: &[Dim], ddof: &Formula) -> Formula {
    (count(dims) - ddof.re()).maximum(0)
}

/// The power of two at or below each magnitude, or 0 below the normal range.
pub(crate) fn binade(magnitudes: &Formula) -> Formula {
    magnitudes.snapped(Chop::new(Format::binades(magnitudes.dtype)).rounding(Rounding::TowardZero), ExactOp::Keep)
}

/// The larger magnitude of the two parts, which cannot overflow as their length can.
pub(crate) fn larger_part(x: &Formula) -> Formula {
    if x.dtype.is_complex() { x.re().abs().maximum(x.im().abs()) } else { x.abs() }
}

/// A power of two near the largest magnitude. It cancels in the result, so it has no part in the derivative.
pub(crate) fn scale(x: &Formula, dims: &[Dim]) -> Formula {
    let scale = binade(&larger_part(x).greatest(dims)).maximum(Format::of_dtype(x.dtype).min_normal());
    scale.is_finite().select(&scale, 1).frozen()
}

pub(crate) fn norm_sqr(x: &Formula) -> Formula {
    if x.dtype.is_complex() { x.re().square() + x.im().square() } else { x.square() }
}

/// The greatest value, which cancels in a softmax.
pub(crate) fn shift(x: &Formula, dims: &[Dim]) -> Formula {
    x.greatest(dims).frozen()
}

/// As `shift`, but 0 where that is not finite.
pub(crate) fn finite_shift(x: &Formula, dims: &[Dim]) -> Formula {
    let largest = shift(x, dims);
    largest.is_finite().select(&largest, 0)
}

/// A whole power as a run of products, which is quicker and, for complex numbers, more accurate than `pow`.
pub(crate) fn repeated<T: Clone>(base: &T, count: u32, times: impl Fn(&T, &T) -> T) -> T {
    let mut power = base.clone();
    for bit in (0..count.ilog2()).rev() {
        power = times(&power, &power);
        if count >> bit & 1 == 1 {
            power = times(&power, base);
        }
    }
    power
}

/// `x` to a whole power. The reciprocal comes first, since the opposite power may not fit.
pub(crate) fn whole_power(x: &Formula, exponent: i32) -> Formula {
    match exponent {
        0 => Formula::number(1.0, x.dtype),
        1.. => repeated(x, exponent.unsigned_abs(), |a, b| a * b),
        _ => whole_power(&x.wide().recip(), -exponent),
    }
}
