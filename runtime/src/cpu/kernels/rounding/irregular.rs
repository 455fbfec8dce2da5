//! Posits and codebooks: the two neighbours of the hardware's result, and the mode's choice between them.
//!
//! What the hardware lost matters only on a neighbour or a tie. Those lanes are left to the scalar definition.

use fearless_simd::prelude::*;

use super::grid::last_bit;
use super::operands::{DRAWS, Operands};
use super::residual::{Place, is_nonzero, losses};
use crate::cpu::kernels::lanes::vector::{Float, Real, each, splat};
use crate::format::{Chop, Codebook, ExactOp, Format, Irregular, Posit, Rounding, pow2};

/// Comparing with each value of a codebook is quicker than a table, up to this many.
const MOST_SCANNED: usize = 16;

/// The rounded results, and the lanes where they may be wrong.
#[inline(always)]
pub(super) fn round<S: Simd, V: SimdFloat<S, Element: Real>, const N: usize>(
    (format, chop, op): (Irregular, Chop, ExactOp),
    operands: impl Operands<V, N>,
) -> ([V; N], [V::Mask; N]) {
    let (([x, lost], mut doubtful), draws) = (losses(op, operands, true), operands.get(DRAWS));
    let mut rounded = x;
    macro_rules! each_vector {
        (|$k:ident| $rounding:expr) => {
            for $k in 0..N {
                let (own, always, if_inexact) = $rounding;
                let is_number = x[$k].simd_eq(x[$k]);
                doubtful[$k] |= is_number & (always | x[$k].is_infinite() | (if_inexact & is_nonzero(lost[$k])));
                rounded[$k] = is_number.select(own, x[$k]);
            }
        };
    }
    match format {
        Irregular::Posit(posit) => each_vector!(|k| to_posit(posit, chop, x[k], draws[k])),
        Irregular::Codebook(codebook) => {
            let [low, high, parities] = neighbours(codebook, chop.rounding == Rounding::Odd, x);
            each_vector!(|k| to_neighbour(chop, x[k], [low[k], high[k], parities[k]], draws[k]));
        }
    }
    (rounded, doubtful)
}

/// A small whole number in integer lanes.
#[inline(always)]
fn integer<S: Simd, V: SimdFloat<S, Element: Real>>(simd: S, number: u32) -> V::Bits {
    splat::<S, V>(simd, V::SHIFTER + f64::from(number)).to_bits() - splat::<S, V>(simd, V::SHIFTER).to_bits()
}

/// As `Posit::around`, on the lane's own bits. Gives the results, the lanes that are doubtful, and those that are if
/// the hardware lost anything.
#[inline(always)]
fn to_posit<S: Simd, V: SimdFloat<S, Element: Real>>(posit: Posit, chop: Chop, x: V, draw: V) -> (V, V::Mask, V::Mask) {
    let (simd, tail_bits) = (x.token(), V::FRACTION_BITS + posit.exp_bits);
    let (zero, one, lift) =
        (splat::<S, V>(simd, 0.0), last_bit::<S, V>(simd), splat::<S, V>(simd, V::MIN_NORMAL).to_bits());
    let (least, most): (V, V) = (splat(simd, pow2(-posit.max_exponent())), splat(simd, pow2(posit.max_exponent())));
    let magnitude = x.abs().max(least).min(most);
    let lifted = magnitude.to_bits() + lift;

    // Regimes are counted from the bottom of the lane's range, so that of 1 is in the middle.
    let (regime, middle) = (lifted >> tail_bits, (2 - V::Element::MIN_EXPONENT) as u32 >> posit.exp_bits);
    let mirrored = regime.max(integer::<S, V>(simd, 2 * middle - 1) - regime);
    let last = integer::<S, V>(simd, middle + posit.bits - 3);
    let step = one << (integer::<S, V>(simd, tail_bits) - (last - mirrored.min(last)));
    let kept = lifted & !(step - one);
    let (inner, tie, outer) = (kept - lift, kept - lift + (step >> 1u32), kept - lift + step);
    let (inner, tie, outer) = (V::from_bits(inner), V::from_bits(tie), V::from_bits(outer));

    // Where the regime fills the code, the last bit is the one that ends it.
    let is_full = mirrored.simd_ge(last);
    let is_odd = (is_full & magnitude.simd_lt(splat::<S, V>(simd, 1.0))) | (!is_full & (lifted & step).simd_eq(step));
    let (inexact, fraction) = (magnitude.simd_gt(inner), fraction_of(chop, magnitude, inner, outer));
    let place = Place { negative: x.is_sign_negative(), inexact, is_odd, past_half: magnitude - tie, fraction };
    let (away, is_on_a_bit) = place.goes_away(chop, draw);
    let rounded = x.simd_eq(zero).select(zero, (away & inexact).select(outer, inner).copysign(x));
    (rounded, V::Mask::splat(simd, false), x.abs().simd_eq(tie) | x.abs().simd_eq(inner) | is_on_a_bit)
}

/// Only a stochastic rounding needs it, and a division is slow.
#[inline(always)]
fn fraction_of<S: Simd, V: SimdFloat<S, Element: Real>>(chop: Chop, x: V, inner: V, outer: V) -> V {
    let half: V = splat(x.token(), 0.5);
    if chop.rounding == Rounding::Stochastic { (x * half - inner * half) / (outer * half - inner * half) } else { half }
}

/// The last value at or below each lane, and the next; past an end, both are that end. If `with_parity`, also whether
/// the code of the one nearer to zero is odd, as 1 or 0.
#[inline(always)]
fn neighbours<S: Simd, V: SimdFloat<S, Element: Real>, const N: usize>(
    codebook: &Codebook,
    with_parity: bool,
    x: [V; N],
) -> [[V; N]; 3] {
    let (simd, sorted) = (x[0].token(), &codebook.sorted[..]);
    let (first, next) = (splat::<S, V>(simd, sorted[0]), |place: usize| (place + 1).min(sorted.len() - 1));
    let (mut low, mut high, mut parities) = ([first; N], [splat::<S, V>(simd, sorted[1]); N], [first; N]);
    if sorted.len() <= MOST_SCANNED && !with_parity {
        for place in 1..sorted.len() {
            let (own, following): (V, V) = (splat(simd, sorted[place]), splat(simd, sorted[next(place)]));
            for k in 0..N {
                let is_reached = x[k].simd_ge(own);
                (low[k], high[k]) = (is_reached.select(own, low[k]), is_reached.select(following, high[k]));
            }
        }
    } else {
        let place_of = codebook.finder();
        for k in 0..N {
            for lane in 0..V::LEN {
                let (place, negative) = (place_of(x[k][lane].get()), x[k][lane].get() < 0.0);
                (low[k][lane], high[k][lane]) = (Real::of(sorted[place]), Real::of(sorted[next(place)]));
                if with_parity {
                    parities[k][lane] =
                        Real::of((codebook.codes[if negative { next(place) } else { place }] & 1).into());
                }
            }
        }
    }
    [low, each!(|high, x| x.simd_lt(first).select(first, high)), parities]
}

/// As `to_posit`, between the neighbours in a codebook.
#[inline(always)]
fn to_neighbour<S: Simd, V: SimdFloat<S, Element: Real>>(
    chop: Chop,
    x: V,
    [low, high, parity]: [V; 3],
    draw: V,
) -> (V, V::Mask, V::Mask) {
    let (simd, zero) = (x.token(), splat::<S, V>(x.token(), 0.0));
    let (negative, is_outside) = (x.simd_lt(zero), low.simd_eq(high));
    let (inner, outer) = (negative.select(high, low), negative.select(low, high));
    let (inexact, past_half) = (x.simd_gt(low) & !is_outside, (x - inner).abs() - (outer - x).abs());
    let place = Place {
        negative,
        inexact,
        is_odd: parity.simd_gt(zero),
        past_half,
        fraction: fraction_of(chop, x, inner, outer),
    };
    let (away, is_on_a_bit) = place.goes_away(chop, draw);
    let rounded = inexact.select(away.select(outer, inner), low);
    if chop.format() == Format::E8M0 && is_outside.any_true() {
        return (rounded, V::Mask::splat(simd, true), is_outside);
    }
    if !chop.rounding.is_nearest() {
        return (rounded, V::Mask::splat(simd, false), x.simd_eq(low) | is_on_a_bit);
    }
    // The tie itself may not be a number of the lanes, so all that is near it is doubtful.
    let margin = low.abs().max(high.abs()) * splat::<S, V>(simd, pow2(2 - V::FRACTION_BITS as i32));
    (rounded, inexact & !past_half.abs().simd_gt(margin), V::Mask::splat(simd, false))
}
