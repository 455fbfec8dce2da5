//! Rounding to nearest even in a few instructions, for the formats and modes where that is exact.

use fearless_simd::prelude::*;

use crate::cpu::kernels::lanes::vector::{Real, each, has_fma, splat};
use crate::dtype::DType;
use crate::format::{Chop, Format, Rounding, pow2};

/// A quick way to round, with its constants.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Nearest {
    /// The format's range lies well inside the lane's.
    InRange([f64; 6]),
    /// The format has the lane's exponents, so it just drops this many bits.
    FullRange(u64),
}

impl Nearest {
    pub fn new(chop: Chop, lane: DType) -> Option<Self> {
        let (format, host) = (chop.format(), Format::of_dtype(lane));
        let dropped = host.fraction_bits() - format.fraction_bits();
        let is_ordinary = chop.is_ordinary() && chop.rounding == Rounding::NearestEven && !chop.spares_infinity;
        if !is_ordinary || chop.flushes() || !format.is_float() || !format.is_signed() || dropped < 2 {
            return None;
        }
        let above_range = format.max_exponent() + 1;
        if above_range + dropped < host.max_exponent() {
            Some(Self::InRange([
                format.min_normal(),
                pow2(format.max_exponent()),
                1.5 * pow2(dropped),
                format.max(),
                chop.overflow(false),
                if format.has_negative_zero() { -0.0 } else { 0.0 },
            ]))
        } else {
            let has_same_range = format.has_negative_zero()
                && (format.min_exponent(), format.max_exponent()) == (host.min_exponent(), host.max_exponent())
                && !chop.saturate;
            has_same_range.then_some(Self::FullRange(dropped as u64))
        }
    }

    /// Adds and takes away a number whose last bit is the format's step, so that the hardware rounds.
    #[inline(always)]
    pub(crate) fn in_range<S: Simd, V: SimdFloat<S, Element: Real>, const N: usize>(
        x: [V; N],
        constants: [f64; 6],
    ) -> [V; N] {
        let (simd, [min_normal, top_binade, shift, max, overflow, signed_zero]) = (x[0].token(), constants);
        let signed_zero: V = splat(simd, signed_zero);
        let (min_normal, top_binade, shift): (V, V, V) =
            (splat(simd, min_normal), splat(simd, top_binade), splat(simd, shift));
        let binades = each!(|x| greater(binade(x), min_normal));
        let mut highest = binades[0];
        for &binade in &binades[1..] {
            highest = greater(highest, binade);
        }
        if highest.simd_lt(top_binade).all_true() {
            // Only a zero has lost its sign.
            let rounded = each!(|x, binades| binades.mul_add(-shift, binades.mul_add(shift, x)));
            return each!(|x, rounded| V::from_bits(rounded.to_bits() | (x.to_bits() & signed_zero.to_bits())));
        }
        let binades = each!(|binades| binades.min(top_binade + top_binade));
        let rounded = each!(|x, binades| binades.mul_add(-shift, binades.mul_add(shift, x.abs())));
        each!(|x, rounded| rounded.simd_gt(splat::<S, V>(simd, max)).select(splat(simd, overflow), rounded).copysign(x)
            + signed_zero)
    }

    /// Adds just under half a step, and clears the `dropped` bits. An odd kept part first breaks a tie upward.
    #[inline(always)]
    pub(crate) fn full_range<S: Simd, V: SimdFloat<S, Element: Real>>(x: V, dropped: u32) -> V {
        let (bits, one) = (x.to_bits(), splat::<S, V>(x.token(), 1.0).to_bits() >> (V::Element::BITS as u32 - 3));
        let mask = (one << dropped) - one;
        let rounded = ((bits | ((bits >> dropped) & one)) + (mask >> 1u32)) & !mask;
        x.simd_eq(x).select(V::from_bits(rounded), splat(x.token(), f64::NAN))
    }
}

/// The greater of two that are not negative. As integers they leave the multipliers free, where the CPU can compare them.
#[inline(always)]
fn greater<S: Simd, V: SimdFloat<S, Element: Real>>(a: V, b: V) -> V {
    if const { has_fma::<S>() && size_of::<V::Element>() == 4 } {
        V::from_bits(a.to_bits().max(b.to_bits()))
    } else {
        a.max(b)
    }
}

/// The power of two at or below `|x|`: 0 for a subnormal, and infinity for a NaN.
#[inline(always)]
fn binade<S: Simd, V: SimdFloat<S, Element: Real>>(x: V) -> V {
    V::from_bits(x.to_bits() & splat::<S, V>(x.token(), f64::INFINITY).to_bits())
}
