//! Posits and codebooks: the two neighbours of the hardware's result, and the mode's choice between them.
//!
//! What the hardware lost matters only on a neighbour or a tie. Those lanes are left to the scalar definition.

use fearless_simd::prelude::*;

use super::grid::last_bit;
use super::operands::{DRAWS, Operands};
use super::residual::{Place, is_nonzero, is_tiny, losses, two_sum};
use crate::cpu::kernels::lanes::vector::{Float, Real, splat};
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
    macro_rules! put {
        ($k:ident, $own:ident, $always:ident, $if_inexact:ident) => {{
            let is_number = x[$k].simd_eq(x[$k]);
            doubtful[$k] |= is_number & ($always | x[$k].is_infinite() | ($if_inexact & is_nonzero(lost[$k])));
            rounded[$k] = is_number.select($own, x[$k]);
        }};
    }
    match format {
        Irregular::Posit(posit) => {
            for k in 0..N {
                let (own, always, if_inexact) = to_posit(posit, chop, x[k], draws[k]);
                put!(k, own, always, if_inexact);
            }
        }
        Irregular::Codebook(codebook) => {
            let is_e8m0 = chop.format() == Format::E8M0;
            for k in 0..N {
                let around = if is_e8m0 { powers_of_two(codebook, x[k]) } else { neighbours(codebook, x[k]) };
                let (own, always, if_inexact) = to_neighbour(chop, x[k], around, draws[k]);
                put!(k, own, always, if_inexact);
            }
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

/// The last value at or below each lane, and the next; past an end, both are that end.
struct Neighbours<V, Mask> {
    low: V,
    high: V,
    /// Whether the code of each is odd.
    are_odd: [Mask; 2],
}

#[inline(always)]
fn neighbours<S: Simd, V: SimdFloat<S, Element: Real>>(codebook: &Codebook, x: V) -> Neighbours<V, V::Mask> {
    let (simd, sorted) = (x.token(), &codebook.sorted[..]);
    let (first, last) = (splat::<S, V>(simd, sorted[0]), sorted.len() - 1);
    let (mut low, mut high, mut codes) = (first, splat::<S, V>(simd, sorted[1]), first);
    // One number holds the last bits of both codes.
    let parities = |place: usize| (codebook.codes[place] & 1) + 2 * (codebook.codes[(place + 1).min(last)] & 1);
    if sorted.len() <= MOST_SCANNED {
        codes = splat(simd, parities(0).into());
        for place in 1..=last {
            let is_reached = x.simd_ge(splat::<S, V>(simd, sorted[place]));
            low = is_reached.select(splat(simd, sorted[place]), low);
            high = is_reached.select(splat(simd, sorted[(place + 1).min(last)]), high);
            codes = is_reached.select(splat(simd, parities(place).into()), codes);
        }
    } else {
        let place_of = codebook.finder();
        for lane in 0..V::LEN {
            let place = place_of(x[lane].get());
            (low[lane], high[lane]) = (Real::of(sorted[place]), Real::of(sorted[(place + 1).min(last)]));
            codes[lane] = Real::of(parities(place).into());
        }
    }
    let [one, two, three]: [V; 3] = [splat(simd, 1.0), splat(simd, 2.0), splat(simd, 3.0)];
    let are_odd = [codes.simd_eq(one) | codes.simd_eq(three), codes.simd_ge(two)];
    Neighbours { low, high: x.simd_lt(first).select(first, high), are_odd }
}

/// As `neighbours`, for e8m0. The last bit of a code is that of the lane's exponent.
#[inline(always)]
fn powers_of_two<S: Simd, V: SimdFloat<S, Element: Real>>(codebook: &Codebook, x: V) -> Neighbours<V, V::Mask> {
    let (simd, sorted) = (x.token(), &codebook.sorted[..]);
    let (least, most): (V, V) = (splat(simd, sorted[0]), splat(simd, sorted[sorted.len() - 1]));
    let inside = x.max(least).min(most);
    let low = V::from_bits(inside.to_bits() & splat::<S, V>(simd, f64::INFINITY).to_bits()).max(least);
    let exponent_bit = splat::<S, V>(simd, V::MIN_NORMAL).to_bits();
    let is_odd = (low.to_bits() & exponent_bit).simd_eq(exponent_bit);
    let high = (x.simd_lt(least) | x.simd_ge(most)).select(low, low + low);
    Neighbours { low, high, are_odd: [is_odd, !is_odd] }
}

/// As `to_posit`, between the neighbours in a codebook.
#[inline(always)]
fn to_neighbour<S: Simd, V: SimdFloat<S, Element: Real>>(
    chop: Chop,
    x: V,
    Neighbours { low, high, are_odd }: Neighbours<V, V::Mask>,
    draw: V,
) -> (V, V::Mask, V::Mask) {
    let (simd, zero, half) = (x.token(), splat::<S, V>(x.token(), 0.0), splat::<S, V>(x.token(), 0.5));
    let negative = x.simd_lt(zero);
    let (inner, outer) = (negative.select(high, low), negative.select(low, high));
    let (inexact, (tie, lost_of_tie)) = (x.simd_gt(low) & !low.simd_eq(high), two_sum(low * half, high * half));
    let place = Place {
        negative,
        inexact,
        is_odd: (negative & are_odd[1]) | (!negative & are_odd[0]),
        past_half: negative.select(tie - x, x - tie),
        fraction: fraction_of(chop, x, inner, outer),
    };
    let (away, is_on_a_bit) = place.goes_away(chop, draw);
    let (mut rounded, mut doubtful) = (inexact.select(away.select(outer, inner), low), V::Mask::splat(simd, false));
    if chop.format() == Format::E8M0 && !chop.saturate {
        (rounded, doubtful) = (negative.select(splat(simd, f64::NAN), rounded), x.simd_gt(high));
    }
    if !chop.rounding.is_nearest() {
        return (rounded, doubtful, x.simd_eq(low) | is_on_a_bit);
    }
    // Rounding keeps order, so only a result that equals the rounded tie can be on either side of the true one.
    let is_on_the_tie = x.simd_eq(tie) & !low.simd_eq(high);
    let may_underflow = inexact & ((is_tiny(low) & is_nonzero(low)) | (is_tiny(high) & is_nonzero(high)));
    (rounded, doubtful | may_underflow | (is_on_the_tie & is_nonzero(lost_of_tie)), is_on_the_tie)
}
