//! Rounding to nearest even in a few instructions, for the formats and modes where that is exact.

use fearless_simd::prelude::*;

use super::Opcode;
use super::vector::{Real, splat};
use crate::dtype::DType;
use crate::format::{Chop, Format, Rounding, pow2};

/// A quick way to round, with its constants.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Nearest {
    /// The format's range lies well inside the lane's.
    InRange([f64; 5]),
    /// The format has the lane's exponents, so it just drops the bits of this mask.
    FullRange(u64),
}

impl Nearest {
    pub fn new(chop: Chop, lane: DType) -> Option<Self> {
        let (format, host) = (chop.format(), Format::of_dtype(lane));
        let dropped = host.fraction_bits() - format.fraction_bits();
        let is_ordinary = chop.rounding == Rounding::NearestEven && !chop.spares_infinity;
        if !is_ordinary || chop.flushes() || !format.has_negative_zero() || dropped < 1 {
            return None;
        }
        let above_range = format.max_exponent() + 1;
        if above_range + dropped < host.max_exponent() {
            Some(Self::InRange([
                format.min_normal(),
                pow2(above_range),
                pow2(dropped),
                format.max(),
                chop.overflow(false),
            ]))
        } else {
            let has_same_range = format.range_bits() == host.range_bits() && !chop.saturate;
            has_same_range.then(|| Self::FullRange((1 << dropped) - 1))
        }
    }

    /// The machine's instruction, and the words of its operand.
    pub fn instruction(self) -> (Opcode, Vec<u64>) {
        match self {
            Self::InRange(constants) => (Opcode::RoundInRange, constants.map(f64::to_bits).to_vec()),
            Self::FullRange(dropped) => (Opcode::RoundFullRange, vec![dropped]),
        }
    }

    /// Adds and takes away a power of two whose last bit is the format's step, so that the hardware rounds.
    #[inline(always)]
    pub(super) fn in_range<S: Simd, V: SimdFloat<S, Element: Real>>(x: V, constants: [V; 5]) -> V {
        let [min_normal, above_range, shift, max, overflow] = constants;
        let magnitude = x.abs();
        let binade = binade(x).max(min_normal).min(above_range);
        let rounded = binade.mul_add(-shift, binade.mul_add(shift, magnitude));
        rounded.simd_gt(max).select(overflow, rounded).copysign(x)
    }

    /// Adds just under half a step, or just half if the kept part is odd, and clears the dropped bits.
    #[inline(always)]
    pub(super) fn full_range<S: Simd, V: SimdFloat<S, Element: Real>>(x: V, dropped: V::Bits) -> V {
        let (bits, under_half) = (x.to_bits(), dropped >> 1u32);
        let (step, one) = ((dropped - under_half) << 1u32, dropped - (under_half << 1u32));
        let rounded = (bits + under_half + (bits & step).min(one)) & !dropped;
        x.is_nan().select(x, V::from_bits(rounded))
    }
}

/// The power of two at or below `|x|`: 0 for a subnormal, and infinity for a NaN.
#[inline(always)]
pub(super) fn binade<S: Simd, V: SimdFloat<S, Element: Real>>(x: V) -> V {
    V::from_bits(x.to_bits() & splat::<S, V>(x.token(), f64::INFINITY).to_bits())
}
