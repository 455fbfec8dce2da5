//! Correct rounding in every mode: the hardware's result, and what it lost, decide between two neighbours.
//!
//! The few lanes where the loss itself may be inexact go to the scalar definition.

use fearless_simd::prelude::*;

use super::nearest::binade;
use crate::cpu::kernels::lanes::vector::{Real, map_vectors, patch, read, splat, with_real, write};
use crate::cpu::kernels::lanes::{Isa, Span, Spans, Tile, dispatch};
use crate::dtype::DType;
use crate::format::{Chop, ExactOp, Rounding, pow2};

pub(crate) unsafe fn compute(isa: Isa, op: ExactOp, chop: Chop, dtype: DType, tile: Tile, spans: Spans) {
    let operand = |position: usize| spans.get(position.min(op.arity() - 1));
    let inputs = [operand(0), operand(1), operand(2), spans.get(op.arity())];
    // SAFETY: the caller's contract is passed on.
    unsafe { compute_spans(isa, op, chop, dtype, tile, inputs, spans.last()) }
}

/// `inputs` are three operands, those that `op` does not take being any valid span, and the draws.
pub(crate) unsafe fn compute_spans(
    isa: Isa,
    op: ExactOp,
    chop: Chop,
    dtype: DType,
    tile: Tile,
    inputs: [Span; 4],
    output: Span,
) {
    macro_rules! with_operands {
        ($operands:literal) => {
            with_real!(dtype, T => dispatch!(isa, simd => {
                // SAFETY: the caller's contract is passed on.
                unsafe { run::<_, <T as SimdFloatElement>::Native<S>, $operands>(simd, op, chop, tile, inputs, output) }
            }))
        };
    }
    match op.arity() {
        1 if op == ExactOp::Keep => with_operands!(0),
        1 | 2 => with_operands!(2),
        _ => with_operands!(3),
    }
}

/// `OPERANDS` is 0 for plain rounding, which loses nothing, and otherwise how many spans are read.
#[inline(always)]
unsafe fn run<S: Simd, V: SimdFloat<S, Element: Real>, const OPERANDS: usize>(
    simd: S,
    op: ExactOp,
    chop: Chop,
    tile: Tile,
    inputs: [Span; 4],
    output: Span,
) {
    let grid = Grid::<V>::new(simd, chop);
    let redo = |[a, b, c, draw]: [V::Element; 4]| {
        let operand = |position: usize, x: V::Element| if position < op.arity() { x.get() } else { 0.0 };
        Real::of(chop.compute(op, [a.get(), operand(1, b), operand(2, c)], draw.get()))
    };
    // SAFETY: the caller's contract is passed on.
    unsafe {
        map_vectors(
            simd,
            tile,
            inputs,
            [output],
            #[inline(always)]
            |[a, b, c, draw]: [V; 4]| {
                if OPERANDS == 0
                    && let Some(rounded) = grid.round_inside(a, draw)
                {
                    return [rounded];
                }
                let (b, c) = (if OPERANDS >= 2 { b } else { a }, if OPERANDS == 3 { c } else { a });
                let (rounded, doubtful) = if OPERANDS == 0 {
                    grid.round::<S, false>(a, a, draw)
                } else {
                    let down = chop.rounding == Rounding::Down;
                    let (result, lost, tiny) =
                        if OPERANDS == 3 { mul_add(a, b, c, down) } else { arithmetic(op, a, b, down) };
                    // An infinite operand gives an exact result. From finite ones, a loss that is not finite is an overflow.
                    let (ordinary, known) = (a.is_finite() & b.is_finite() & c.is_finite(), lost.is_finite());
                    let (rounded, doubtful) = grid.round::<S, true>(result, known.select(lost, splat(simd, 0.0)), draw);
                    (rounded, doubtful | (ordinary & (tiny | !known)))
                };
                [patch(doubtful, rounded, [a, b, c, draw], &redo)]
            },
        );
    }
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

#[inline(always)]
fn by_sign<S: Simd, V: SimdBase<S>>(negative: V::Mask, [if_positive, if_negative]: [V; 2]) -> V {
    negative.select(if_negative, if_positive)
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

/// A chop's constants, in lanes.
struct Grid<V> {
    chop: Chop,
    /// Whether [`Self::round_inside`] knows the chop.
    is_ordinary: bool,
    lowest_binade: V,
    highest_binade: V,
    /// Half the steps in one binade, and the step of the binade of 1.
    half_steps: V,
    step: V,
    /// For positive values, then for negative ones.
    limit: [V; 2],
    overflow: [V; 2],
    infinity: [V; 2],
}

impl<V> Grid<V> {
    #[inline(always)]
    fn new<S: Simd>(simd: S, chop: Chop) -> Self
    where
        V: SimdFloat<S, Element: Real>,
    {
        let format = chop.format();
        let has_short_way =
            matches!(chop.rounding, Rounding::Stochastic | Rounding::Up | Rounding::Down | Rounding::TowardZero);
        Self {
            chop,
            is_ordinary: has_short_way && !chop.flushes() && format.has_negative_zero(),
            lowest_binade: splat(simd, pow2(format.min_exponent())),
            highest_binade: splat(simd, pow2(format.max_exponent())),
            half_steps: splat(simd, pow2(format.fraction_bits() - 1)),
            step: splat(simd, pow2(-format.fraction_bits())),
            limit: [splat(simd, chop.limit(false)), splat(simd, chop.limit(true))],
            overflow: [splat(simd, chop.overflow(false)), splat(simd, chop.overflow(true))],
            infinity: [splat(simd, chop.infinity(false)), splat(simd, chop.infinity(true))],
        }
    }

    /// The binade that a magnitude is rounded in, and twice its reciprocal, which is always a normal number.
    #[inline(always)]
    fn binade_of<S: Simd>(&self, x: V) -> (V, V)
    where
        V: SimdFloat<S, Element: Real>,
    {
        let binade = binade(x).max(self.lowest_binade).min(self.highest_binade);
        (binade, V::from_bits(splat::<S, V>(x.token(), f64::INFINITY).to_bits() - binade.to_bits()))
    }

    /// A shorter way for the commonest modes, if no lane is past the range.
    #[inline(always)]
    fn round_inside<S: Simd>(&self, x: V, draw: V) -> Option<V>
    where
        V: SimdFloat<S, Element: Real>,
    {
        if !self.is_ordinary || !x.abs().simd_le(self.limit[0]).all_true() {
            return None;
        }
        let (binade, scale) = self.binade_of(x);
        let steps = x * scale * self.half_steps;
        let whole = match self.chop.rounding {
            Rounding::Stochastic => {
                let whole = steps.abs().floor();
                draw.simd_lt(steps.abs() - whole).select(whole + splat::<S, V>(x.token(), 1.0), whole).copysign(x)
            }
            Rounding::Up => steps.ceil(),
            Rounding::Down => steps.floor(),
            _ => steps.trunc(),
        };
        Some(whole * self.step * binade)
    }

    /// Rounds `x + lost`, or `x` alone unless `LOSSY`. Also gives the lanes that it cannot decide.
    #[inline(always)]
    fn round<S: Simd, const LOSSY: bool>(&self, x: V, lost: V, draw: V) -> (V, V::Mask)
    where
        V: SimdFloat<S, Element: Real>,
    {
        let simd = x.token();
        let (zero, half, one): (V, V, V) = (splat(simd, 0.0), splat(simd, 0.5), splat(simd, 1.0));
        let infinite: V = splat(simd, f64::INFINITY);
        let (magnitude, negative) = (x.abs(), x.is_sign_negative());
        let mut doubtful = V::Mask::splat(simd, false);

        // The exact magnitude is just below ours where the loss points toward zero, perhaps in the binade below.
        let lost = negative.select(-lost, lost);
        let is_below = if LOSSY { lost.simd_lt(zero) } else { doubtful };
        let last_bit = one.to_bits() >> (V::Element::BITS as u32 - 3);
        let truncated = is_below.select(V::from_bits(magnitude.to_bits() - last_bit), magnitude);
        let (binade, scale) = self.binade_of(truncated);
        let steps = magnitude * scale * self.half_steps;

        let mut whole = steps.floor();
        whole = (is_below & whole.simd_eq(steps)).select(whole - one, whole);
        let mut rest = steps - whole;
        let (mut inexact, mut past_half) = (rest.simd_gt(zero), rest - half);
        if LOSSY {
            let (lossy, lost_steps) = (is_nonzero(lost), lost * scale * self.half_steps);
            (inexact, past_half, rest) = (inexact | lossy, past_half + lost_steps, rest + lost_steps);
            doubtful = lossy & past_half.simd_eq(zero);
        }
        let is_odd = !(whole * half).floor().simd_eq(whole * half);
        let away = match self.chop.rounding {
            Rounding::NearestEven => past_half.simd_gt(zero) | (past_half.simd_eq(zero) & is_odd),
            Rounding::NearestAway => past_half.simd_ge(zero),
            Rounding::NearestZero => past_half.simd_gt(zero),
            Rounding::Up => inexact & !negative,
            Rounding::Down => inexact & negative,
            Rounding::TowardZero => V::Mask::splat(simd, false),
            Rounding::Away => inexact,
            Rounding::Odd => inexact & !is_odd,
            Rounding::Stochastic => draw.simd_lt(rest),
            Rounding::StochasticEven => inexact & draw.simd_lt(half),
        };
        let mut rounded = away.select(whole + one, whole) * self.step * binade;

        let beyond = rounded.simd_gt(by_sign(negative, self.limit));
        if beyond.any_true() {
            let replacement =
                magnitude.simd_eq(infinite).select(by_sign(negative, self.infinity), by_sign(negative, self.overflow));
            rounded = beyond.select(replacement, rounded);
            doubtful |= beyond & V::Mask::splat(simd, self.chop.wraps());
        }
        if self.chop.flushes() {
            rounded = truncated.simd_lt(self.lowest_binade).select(zero, rounded);
        }
        rounded = rounded.copysign(x);
        (if self.chop.format().has_negative_zero() { rounded } else { rounded + zero }, doubtful)
    }
}

pub(crate) unsafe fn flip(chop: Chop, dtype: DType, tile: Tile, [values, draws, output]: [Span; 3]) {
    with_real!(dtype, T => for row in tile.rows() {
        for k in 0..tile.len {
            // SAFETY: the position is inside the tile.
            unsafe { write(output.at(row, k), T::of(chop.flip_bit(read::<T>(values.at(row, k)).get(), read(draws.at(row, k))))) };
        }
    });
}
