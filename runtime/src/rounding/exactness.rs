//! When a rounding changes nothing, and when the hardware's result may stand in for the exact one.

use crate::dtype::DType;
use crate::format::{Chop, ExactOp, Format, Irregular, Rounding};
use crate::formula::Formula;

/// The fewest bits beyond the format's that a stochastic rounding should have to draw on.
pub(super) const SPARE_BITS: i32 = 12;

/// The type in which an exact result is quickest to round. That is the same in any type that holds the format and all
/// of `operands`, and twice as many `F32`s fit in a vector.
pub(super) fn quickest_type<'a>(working: DType, chop: Chop, mut operands: impl Iterator<Item = &'a Formula>) -> DType {
    // With nearly all the digits of `F32`, a format has no room there for a result that is rounded to odd.
    let is_tight = chop.format() != Format::FP32 && chop.format().precision() + 2 > Format::FP32.precision();
    let is_tight = is_tight && !matches!(chop.format().irregular(), Some(Irregular::Codebook(_)));
    if is_tight && chop.rounding != Rounding::Stochastic && !working.is_complex() {
        return working.wide();
    }
    let is_held = |format: Format| format.fits(DType::F32);
    // What a draw does depends on the type, so that must not hang on what happens to be known of an operand.
    let suits =
        |own: Chop| if chop.rounding.is_random() { own.format() == chop.format() } else { is_held(own.format()) };
    let is_narrow = is_held(chop.format()) && operands.all(|operand| operand.marks.rounded.is_some_and(suits));
    if working == DType::F64 && is_narrow { DType::F32 } else { working }
}

/// Whether the values are results of a chop that `chop` leaves as they are.
pub(super) fn is_rounded_by(value: &Formula, chop: Chop) -> bool {
    value.marks.rounded.is_some_and(|earlier| chop.keeps_results_of(earlier))
}

/// Whether rounding by `chop` would leave every value as it is.
pub(super) fn lies_on(value: &Formula, chop: Chop) -> bool {
    let is_own_format = || Chop::new(Format::of_dtype(value.dtype)).rounding(chop.rounding) == chop.without_flips();
    is_rounded_by(value, chop)
        || (value.dtype.is_float() && keeps_all_of(chop, Format::of_dtype(value.dtype)))
        || value.as_number().is_some_and(|number| chop.round(number, 0.0) == number)
        || (!value.dtype.is_discrete() && is_own_format())
}

fn keeps_all_of(chop: Chop, narrower: Format) -> bool {
    let format = chop.format();
    let least = if chop.flushes() { format.min_normal() } else { format.min_subnormal() };
    let has_range = least <= narrower.min_subnormal() && format.max() >= narrower.max();
    // A subnormal of the format has fewer digits than its normal values.
    let has_digits = format.precision() >= narrower.precision() && format.lowest_bit() <= narrower.lowest_bit();
    has_range && has_digits && chop.infinity(false).is_infinite() && format.has_negative_zero()
}

/// `op`, unless the hardware's result, rounded again, is provably the exact one rounded once.
pub(super) fn exactness(op: ExactOp, chop: Chop, working: DType, operands: &[Formula]) -> ExactOp {
    let (format, host) = (chop.format(), Format::of_dtype(working));
    let is_hardware = Chop::new(host) == chop.without_flips();
    let (digits, spare_range) = (format.precision(), host.range_bits() - format.reach_bits());
    // The theorems are Figueroa's; with the host's own range, the subnormals need a third set of digits.
    let has_margin = format.is_float()
        && 2 * digits + 2 <= host.precision()
        && (spare_range > 0 || (3 * digits <= host.precision() && !chop.flushes()));
    let is_innocuous = match op {
        ExactOp::Mul if 2 * digits <= host.precision() && spare_range >= 2 => true,
        ExactOp::MulAdd => false,
        _ => chop.rounding.is_nearest() && has_margin,
    };
    // A draw hides an error this far below the step. A sum's must not be lost, since those add up.
    let is_hidden = chop.rounding == Rounding::Stochastic
        && matches!(op, ExactOp::Mul | ExactOp::Div | ExactOp::Sqrt)
        && digits + SPARE_BITS <= host.precision();
    // In fixed point, a sum has one more digit than its operands, and a product twice as many.
    let is_exact = match op {
        ExactOp::Add | ExactOp::Sub => digits < host.precision(),
        ExactOp::Mul => 2 * digits <= host.precision(),
        _ => false,
    };
    let is_plain = if format.is_fixed() { is_exact } else { is_innocuous }
        && operands.iter().all(|operand| lies_on(operand, chop.sparing_infinity()));
    if (is_plain || is_hardware || (is_hidden && chop.is_ordinary() && !chop.flushes())) && !working.is_complex() {
        ExactOp::Keep
    } else {
        op
    }
}
