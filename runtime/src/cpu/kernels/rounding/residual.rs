//! Correct rounding in every mode: the hardware's result, and what it lost, decide between two neighbours.
//!
//! The few lanes where the loss itself may be inexact go to the scalar definition.

use fearless_simd::prelude::*;

use super::grid::{Grid, by_sign, last_bit};
use super::operands::Operands;
use crate::cpu::kernels::lanes::vector::{Real, patch, splat};
use crate::format::{Chop, ExactOp, Rounding, pow2};

/// The exact result of `op` of the first three operands, rounded. The fourth is the draw.
#[inline(always)]
pub(super) fn round<S: Simd, V: SimdFloat<S, Element: Real>>(
    grid: &Grid<V>,
    op: ExactOp,
    operands: [V; 4],
    redo: &dyn Fn([V::Element; 4]) -> V::Element,
) -> V {
    // A function of its own, since it is long and most recipes never call it.
    #[inline(never)]
    fn outlined<S: Simd, V: SimdFloat<S, Element: Real>>(
        grid: &Grid<V>,
        op: ExactOp,
        operands: &[V; 4],
        redo: &dyn Fn([V::Element; 4]) -> V::Element,
    ) -> V {
        operands[0].token().vectorize(
            #[inline(always)]
            || {
                let ([a, b, c, draw], down) = (*operands, grid.chop.rounding == Rounding::Down);
                let (result, lost, tiny) =
                    if op == ExactOp::MulAdd { mul_add(a, b, c, down) } else { arithmetic(op, a, b, down) };
                // An infinite operand gives an exact result. From finite ones, a loss that is not finite is an overflow.
                let (ordinary, known) = (a.is_finite() & b.is_finite() & c.is_finite(), lost.is_finite());
                let is_loss_exact = matches!(op, ExactOp::Add | ExactOp::Sub | ExactOp::Mul);
                let (rounded, doubtful) =
                    decide(grid, result, known.select(lost, splat(a.token(), 0.0)), is_loss_exact, draw);
                patch(doubtful | (ordinary & (tiny | !known)), rounded, *operands, redo)
            },
        )
    }
    outlined(grid, op, &operands, redo)
}

/// The hardware's results and what they lost; and if `finds_tiny`, the lanes where that may have underflowed.
#[inline(always)]
pub(super) fn losses<S: Simd, V: SimdFloat<S, Element: Real>, const N: usize>(
    op: ExactOp,
    operands: impl Operands<V, N>,
    finds_tiny: bool,
) -> ([[V; N]; 2], [V::Mask; N]) {
    let a = operands.get(0);
    let (mut results, mut lost, mut tiny) = (a, a, [V::Mask::splat(a[0].token(), false); N]);
    macro_rules! for_each {
        (|$k:ident| $loss:expr) => {
            if finds_tiny {
                for $k in 0..N {
                    (results[$k], lost[$k], tiny[$k]) = $loss;
                }
            } else {
                for $k in 0..N {
                    (results[$k], lost[$k], _) = $loss;
                }
            }
        };
    }
    match op {
        ExactOp::Keep => for_each!(|k| arithmetic(ExactOp::Keep, a[k], a[k], false)),
        ExactOp::Add => for_each!(|k| arithmetic(ExactOp::Add, a[k], operands.get(1)[k], false)),
        ExactOp::Sub => for_each!(|k| arithmetic(ExactOp::Sub, a[k], operands.get(1)[k], false)),
        ExactOp::Mul => for_each!(|k| arithmetic(ExactOp::Mul, a[k], operands.get(1)[k], false)),
        ExactOp::Div => for_each!(|k| arithmetic(ExactOp::Div, a[k], operands.get(1)[k], false)),
        ExactOp::Sqrt => for_each!(|k| arithmetic(ExactOp::Sqrt, a[k], a[k], false)),
        ExactOp::MulAdd => for_each!(|k| mul_add(a[k], operands.get(1)[k], operands.get(2)[k], false)),
    }
    ([results, lost], tiny)
}

/// Whether a product or quotient near `x` may have lost bits that are below the lane's range.
#[inline(always)]
pub(super) fn is_tiny<S: Simd, V: SimdFloat<S, Element: Real>>(x: V) -> V::Mask {
    x.abs().simd_lt(splat::<S, V>(x.token(), pow2(V::Element::MIN_EXPONENT + V::Element::FRACTION_BITS + 3)))
}

#[inline(always)]
pub(super) fn is_nonzero<S: Simd, V: SimdFloat<S, Element: Real>>(x: V) -> V::Mask {
    !x.simd_eq(splat::<S, V>(x.token(), 0.0))
}

/// The sum, and exactly what it lost.
#[inline(always)]
pub(super) fn two_sum<S: Simd, V: SimdFloat<S>>(a: V, b: V) -> (V, V) {
    let sum = a + b;
    let from_b = sum - a;
    (sum, (a - (sum - from_b)) + (b - from_b))
}

/// The hardware's result, the exact one less that, and the lanes where that difference may have underflowed.
#[inline(always)]
fn arithmetic<S: Simd, V: SimdFloat<S, Element: Real>>(op: ExactOp, a: V, b: V, down: bool) -> (V, V, V::Mask) {
    match op {
        ExactOp::Keep => (a, splat(a.token(), 0.0), V::Mask::splat(a.token(), false)),
        ExactOp::Mul => {
            let product = a * b;
            (product, a.mul_add_precise(b, -product), is_tiny(product) & is_nonzero(a) & is_nonzero(b))
        }
        ExactOp::Div | ExactOp::Sqrt => {
            let result = if op == ExactOp::Div { a / b } else { a.sqrt() };
            let (other_factor, slope) = if op == ExactOp::Div { (b, b) } else { (result, result + result) };
            let remainder = (-result).mul_add_precise(other_factor, a);
            let lost = is_nonzero(remainder).select(remainder / slope, remainder);
            let vanished = is_nonzero(remainder) & !is_nonzero(lost);
            (result, lost, vanished | ((is_tiny(a) | is_tiny(result)) & is_nonzero(a)))
        }
        _ => {
            let b = if op == ExactOp::Sub { -b } else { b };
            let (sum, lost) = two_sum(a, b);
            // Mirrored, an exact zero gets the sign that rounding down asks for.
            (if down { -(-a + -b) } else { sum }, lost, V::Mask::splat(a.token(), false))
        }
    }
}

/// As `arithmetic`, by Boldo and Muller's error term for a fused multiply-add.
#[inline(always)]
fn mul_add<S: Simd, V: SimdFloat<S, Element: Real>>(a: V, b: V, c: V, down: bool) -> (V, V, V::Mask) {
    let result = if down { -(-a).mul_add_precise(b, -c) } else { a.mul_add_precise(b, c) };
    let (product, product_lost, tiny) = arithmetic(ExactOp::Mul, a, b, down);
    let (low, low_lost) = two_sum(c, product_lost);
    let (high, high_lost) = two_sum(product, low);
    (result, ((high - result) + high_lost) + low_lost, tiny)
}

/// Where values lie between their two neighbours, as seen from the one nearer to zero.
pub(super) struct Place<V, Mask> {
    pub negative: Mask,
    pub inexact: Mask,
    /// Whether the code of that neighbour is.
    pub is_odd: Mask,
    /// Only its sign counts: it is 0 in a tie.
    pub past_half: V,
    pub fraction: V,
}

impl<V, Mask> Place<V, Mask> {
    /// The lanes that take the other neighbour. Also those whose fraction is just what a limited draw can be, so that
    /// the least error in it would matter.
    #[inline(always)]
    pub fn goes_away<S: Simd>(self, chop: Chop, draw: V) -> (Mask, Mask)
    where
        V: SimdFloat<S, Element: Real, Mask = Mask>,
        Mask: SimdMask<S>,
    {
        let (Self { negative, inexact, is_odd, past_half, fraction }, simd) = (self, draw.token());
        let (zero, none): (V, _) = (splat(simd, 0.0), Mask::splat(simd, false));
        let away = match (chop.rounding, chop.draw_bits()) {
            (_, Some(bits)) => {
                let scale: V = splat(simd, pow2(bits as i32));
                let seen = (fraction * scale).floor();
                return ((draw * scale).simd_lt(seen), seen.simd_eq(fraction * scale));
            }
            (Rounding::NearestEven, _) => past_half.simd_gt(zero) | (past_half.simd_eq(zero) & is_odd),
            (Rounding::NearestAway, _) => past_half.simd_ge(zero),
            (Rounding::NearestZero, _) => past_half.simd_gt(zero),
            (Rounding::Up, _) => inexact & !negative,
            (Rounding::Down, _) => inexact & negative,
            (Rounding::TowardZero, _) => none,
            (Rounding::Away, _) => inexact,
            (Rounding::Odd, _) => inexact & !is_odd,
            (Rounding::Stochastic, _) => draw.simd_lt(fraction),
            (Rounding::StochasticEven, _) => inexact & draw.simd_lt(splat::<S, V>(simd, 0.5)),
        };
        (away, none)
    }
}

/// Rounds `x + lost`. Also gives the lanes that it cannot decide.
#[inline(always)]
fn decide<S: Simd, V: SimdFloat<S, Element: Real>>(
    grid: &Grid<V>,
    x: V,
    lost: V,
    is_loss_exact: bool,
    draw: V,
) -> (V, V::Mask) {
    let simd = x.token();
    let (zero, half, one): (V, V, V) = (splat(simd, 0.0), splat(simd, 0.5), splat(simd, 1.0));
    let (magnitude, negative) = (x.abs(), x.is_sign_negative());

    // The exact magnitude is just below ours where the loss points toward zero, perhaps in the binade below.
    let lost = negative.select(-lost, lost);
    let is_below = lost.simd_lt(zero);
    let truncated = is_below.select(V::from_bits(magnitude.to_bits() - last_bit::<S, V>(simd)), magnitude);
    let binade = grid.binade_of(truncated);
    let (steps, lost_steps) = (grid.in_steps(magnitude, binade), grid.in_steps(lost, binade));
    let whole = (is_below & steps.floor().simd_eq(steps)).select(steps - one, steps.floor());
    let rest = steps - whole;
    let (inexact, past_half) = (rest.simd_gt(zero) | is_nonzero(lost), rest - half + lost_steps);
    // A tie is a true one if the loss is exact and has not vanished on its way to steps.
    let may_be_false = if is_loss_exact { !is_nonzero(lost_steps) & is_nonzero(lost) } else { is_nonzero(lost) };
    let doubtful = may_be_false & past_half.simd_eq(zero);

    let mut is_odd = !(whole * half).floor().simd_eq(whole * half);
    if grid.has_one_digit {
        // The last bit of a code is then its exponent's.
        let exponent_bit = splat::<S, V>(simd, pow2(V::Element::MIN_EXPONENT)).to_bits();
        is_odd ^= ((binade.to_bits() ^ grid.lowest_binade.to_bits()) & exponent_bit).simd_eq(exponent_bit);
    }
    let place = Place { negative, inexact, is_odd, past_half, fraction: rest + lost_steps };
    let (away, is_on_a_bit) = place.goes_away(grid.chop, draw);
    let has_vanished = !is_nonzero(steps) & is_nonzero(magnitude);
    let doubtful = doubtful | has_vanished | (is_on_a_bit & is_nonzero(lost));
    let rounded = away.select(whole + one, whole) * grid.step * binade;
    let wraps = rounded.simd_gt(by_sign(negative, grid.limit)) & V::Mask::splat(simd, grid.chop.wraps());
    (grid.finish([rounded], [x], [truncated])[0], doubtful | wraps)
}
