//! Keys: unsigned integers that order as the values do. -0 equals 0, and every NaN has the greatest key.

use std::cell::Cell;
use std::ops::{BitAnd, Not};

use fearless_simd::prelude::*;

use crate::cpu::kernels::lanes::vector::{map_vectors, read, write};
use crate::cpu::kernels::lanes::{Isa, Span, Tile, dispatch};

/// `u32` or `u64`.
pub(super) trait Word:
    SimdIntElement + Ord + Into<u64> + Not<Output = Self> + BitAnd<Output = Self> + Sync
{
    type Vector<S: Simd>: SimdInt<S, Element = Self>;
    const GREATEST: Self;
    const SIGN: Self;
    /// The bits of infinity, in the float of this width.
    const INFINITY: Self;

    /// The low bits of `number`.
    fn of(number: u64) -> Self;
}

macro_rules! word {
    ($type:ident, $vector:ident, $float:ident) => {
        impl Word for $type {
            type Vector<S: Simd> = S::$vector;
            const GREATEST: Self = Self::MAX;
            const SIGN: Self = 1 << (Self::BITS - 1);
            const INFINITY: Self = $float::INFINITY.to_bits();

            #[inline(always)]
            fn of(number: u64) -> Self {
                number as Self
            }
        }
    };
}

word!(u32, u32s, f32);
word!(u64, u64s, f64);

/// How the bits of a value become its key.
#[derive(Clone, Copy)]
pub(super) struct Order {
    pub is_float: bool,
    pub descending: bool,
}

impl Order {
    /// Writes the keys of a tile whose rows are dense. Says whether a value is NaN or -0, which its key does not tell.
    pub unsafe fn encode<W: Word>(self, isa: Isa, tile: Tile, values: Span, keys: Span) -> bool {
        dispatch!(isa, simd => {
            let splat = |word: W| <W::Vector<S>>::splat(simd, word);
            let (sign, flipped) = (splat(W::SIGN), splat(if self.descending { W::GREATEST } else { W::of(0) }));
            let is_lost = Cell::new(sign.simd_ne(sign));
            // SAFETY: the caller's contract is passed on.
            unsafe {
                map_vectors(simd, tile, [values], [keys], #[inline(always)] |[bits]: [W::Vector<S>; 1]| {
                    if !self.is_float {
                        return [bits ^ sign ^ flipped];
                    }
                    let magnitude = bits & !sign;
                    let is_nan = magnitude.simd_gt(W::INFINITY);
                    is_lost.set(is_lost.get() | is_nan | bits.simd_eq(sign));
                    let key = bits.simd_lt(sign).select(sign + magnitude, sign - magnitude);
                    [is_nan.select(sign | !sign, key) ^ flipped]
                });
            }
            is_lost.get().any_true()
        })
    }

    /// Writes the values of ascending keys, into dense rows.
    pub unsafe fn decode<W: Word>(self, isa: Isa, tile: Tile, keys: Span, values: Span) {
        dispatch!(isa, simd => {
            let sign = <W::Vector<S>>::splat(simd, W::SIGN);
            // SAFETY: the caller's contract is passed on.
            unsafe {
                map_vectors(simd, tile, [keys], [values], #[inline(always)] |[key]: [W::Vector<S>; 1]| {
                    [if self.is_float { key.simd_lt(sign).select((sign - key) | sign, key ^ sign) } else { key ^ sign }]
                });
            }
        })
    }
}

/// Puts the zeros and NaNs of a row of floats into `sorted` as they came. `keys` are those of `sorted`.
pub(super) unsafe fn restore_ties<W: Word>(values: Span, keys: &[W], sorted: Span) {
    let [mut next_zero, mut next_nan] = [W::SIGN, W::GREATEST].map(|own| keys.partition_point(|&key| key < own));
    for column in 0..keys.len() {
        // SAFETY: the caller vouches for both rows, and there is a key for each zero and each NaN.
        unsafe {
            let bits: W = read(values.at(0, column));
            let magnitude = bits & !W::SIGN;
            if magnitude == W::of(0) || magnitude > W::INFINITY {
                let next = if magnitude > W::INFINITY { &mut next_nan } else { &mut next_zero };
                write(sorted.at(0, *next), bits);
                *next += 1;
            }
        }
    }
}
