//! Correct rounding in every mode: the hardware's result, and what it lost, decide between two neighbours.
//!
//! The few lanes where the loss itself may be inexact go to the scalar definition.

use fearless_simd::prelude::*;

use super::grid::{Grid, by_sign, last_bit};
use super::operands::Operands;
use crate::cpu::kernels::lanes::vector::{Real, patch, splat};
use crate::format::{ExactOp, Rounding, pow2};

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
        ExactOp::Keep | ExactOp::Add => for_each!(|k| arithmetic(ExactOp::Add, a[k], operands.get(1)[k], false)),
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
fn is_tiny<S: Simd, V: SimdFloat<S, Element: Real>>(x: V) -> V::Mask {
    x.abs().simd_lt(splat::<S, V>(x.token(), pow2(V::Element::MIN_EXPONENT + V::Element::FRACTION_BITS + 3)))
}

#[inline(always)]
fn is_nonzero<S: Simd, V: SimdFloat<S, Element: Real>>(x: V) -> V::Mask {
    !x.simd_eq(splat::<S, V>(x.token(), 0.0))
}

/// The sum, and exactly what it lost.
#[inline(always)]
fn two_sum<S: Simd, V: SimdFloat<S>>(a: V, b: V) -> (V, V) {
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

    let is_odd = !(whole * half).floor().simd_eq(whole * half);
    let away = match grid.chop.rounding {
        Rounding::NearestEven => past_half.simd_gt(zero) | (past_half.simd_eq(zero) & is_odd),
        Rounding::NearestAway => past_half.simd_ge(zero),
        Rounding::NearestZero => past_half.simd_gt(zero),
        Rounding::Up => inexact & !negative,
        Rounding::Down => inexact & negative,
        Rounding::TowardZero => V::Mask::splat(simd, false),
        Rounding::Away => inexact,
        Rounding::Odd => inexact & !is_odd,
        Rounding::Stochastic => draw.simd_lt(rest + lost_steps),
        Rounding::StochasticEven => inexact & draw.simd_lt(half),
    };
    let rounded = away.select(whole + one, whole) * grid.step * binade;
    let wraps = rounded.simd_gt(by_sign(negative, grid.limit)) & V::Mask::splat(simd, grid.chop.wraps());
    (grid.finish([rounded], [x], [truncated])[0], doubtful | wraps)
}
