//! Copies to and from short rows that lie end to end, such as the channels of pixels. Shuffles take several at once.
//!
//! A row is padded in registers to `P` elements, a power of two. Then `log P` rounds of shuffles turn `P` vectors of
//! rows into one vector for each column, or back.

use fearless_simd::prelude::*;

use crate::cpu::kernels::lanes::vector::{Lane, has_fma, load, store};
use crate::cpu::kernels::lanes::{Isa, Span, Tile, dispatch};

/// The longest row that is shuffled. For longer ones, a transpose of a whole square wastes little.
pub(crate) const SHUFFLED_ROW: usize = 8;

/// What is copied, as the short rows see it.
#[derive(Clone, Copy)]
enum Pattern {
    /// Each of their columns becomes a dense run.
    Split,
    /// Each of their columns comes from a dense run.
    Weave,
    /// Each is filled with one value of a dense run.
    Stretch,
    /// Each is a copy of the same row.
    Repeat,
}

/// A copy that shuffles can do.
pub(super) struct ShortRows {
    pattern: Pattern,
    size: usize,
    /// How many short rows there are, and their length.
    count: usize,
    len: usize,
}

impl ShortRows {
    /// The copy of a tile of elements of `size` bytes, if it is one. Its target has dense rows.
    pub fn of(isa: Isa, size: usize, tile: Tile, from: Span, to: Span) -> Option<Self> {
        let (unit, lanes) = (size as isize, isa.vector_bytes() / size);
        let (pattern, count, len) = match (from.row, from.step) {
            (row, step) if row == unit && step == unit * tile.end as isize => (Pattern::Split, tile.len, tile.end),
            _ if to.row != unit * tile.len as isize => return None,
            (row, 0) if row == unit => (Pattern::Stretch, tile.end, tile.len),
            (0, step) if step == unit => (Pattern::Repeat, tile.end, tile.len),
            (row, _) if row == unit => (Pattern::Weave, tile.end, tile.len),
            _ => return None,
        };
        let longest = if matches!(pattern, Pattern::Split | Pattern::Weave) { SHUFFLED_ROW.min(lanes) } else { lanes };
        // The vectors that have no FMA have no shuffle by indices either.
        let suits = (2..=longest).contains(&len) && count >= lanes && dispatch!(isa, _ => has_fma::<S>());
        suits.then_some(Self { pattern, size, count, len })
    }

    pub unsafe fn copy(&self, isa: Isa, from: Span, to: Span) {
        // SAFETY: the caller's contract is passed on. The lane types only carry bits.
        dispatch!(isa, simd => if const { has_fma::<S>() } { unsafe {
            if self.size == size_of::<f32>() { self.run::<S, f32>(simd, from, to) } else { self.run::<S, f64>(simd, from, to) }
        }})
    }

    #[inline(always)]
    unsafe fn run<S: Simd, T: Lane>(&self, simd: S, from: Span, to: Span) {
        // SAFETY: the caller's contract is passed on.
        unsafe {
            match (self.pattern, self.len) {
                (Pattern::Stretch | Pattern::Repeat, _) => self.spread::<S, T>(simd, from, to),
                (Pattern::Split, 2) => self.split::<S, T, 2>(simd, from, to),
                (Pattern::Split, 3..=4) => self.split::<S, T, 4>(simd, from, to),
                (Pattern::Split, _) => self.split::<S, T, SHUFFLED_ROW>(simd, from, to),
                (Pattern::Weave, 2) => self.weave::<S, T, 2>(simd, from, to),
                (Pattern::Weave, 3..=4) => self.weave::<S, T, 4>(simd, from, to),
                (Pattern::Weave, _) => self.weave::<S, T, SHUFFLED_ROW>(simd, from, to),
            }
        }
    }

    #[inline(always)]
    unsafe fn split<S: Simd, T: Lane, const P: usize>(&self, simd: S, from: Span, to: Span) {
        let (&Self { count, len, .. }, lanes) = (self, T::Vector::<S>::LEN);
        let per_vector = (lanes / P).max(1);
        // The first round takes the even and the odd places of two padded vectors, from two that are not padded.
        let source = |place: usize| place / lanes * lanes + place % lanes / P * len + place % P;
        let [even, odd] = [0, 1].map(
            #[inline(always)]
            |parity| shuffle::<S, T>(simd, |lane| source(2 * lane + parity)),
        );
        macro_rules! rows {
            ($first:expr, $is_inner:literal) => {{
                let mut x = [T::Vector::<S>::splat(simd, T::default()); P];
                for (k, vector) in x.iter_mut().enumerate() {
                    let row = $first + k * per_vector;
                    let left = if $is_inner { lanes } else { count.saturating_sub(row) * len };
                    // SAFETY: no more is read than is left of the rows.
                    *vector = unsafe { load(simd, from.at(0, row), left) };
                }
                for round in 0..P.ilog2() {
                    let before = x;
                    for k in 0..P / 2 {
                        let (a, b) = (before[2 * k], before[2 * k + 1]);
                        (x[k], x[k + P / 2]) = match round {
                            0 => (pick(a, b, even), pick(a, b, odd)),
                            _ => a.deinterleave(b),
                        };
                    }
                }
                for (column, &vector) in x.iter().enumerate() {
                    if column <= P / 2 || column < len {
                        // SAFETY: the run is inside the tile.
                        unsafe { store(to.at(column, $first), if $is_inner { lanes } else { count - $first }, vector) };
                    }
                }
            }};
        }
        let mut first = 0;
        while first + lanes + per_vector <= count {
            from.look_ahead(from.at(0, first), len * size_of::<T::Vector<S>>());
            rows!(first, true);
            first += lanes;
        }
        while first < count {
            rows!(first, false);
            first += lanes;
        }
    }

    #[inline(always)]
    unsafe fn weave<S: Simd, T: Lane, const P: usize>(&self, simd: S, from: Span, to: Span) {
        let (&Self { count, len, .. }, lanes) = (self, T::Vector::<S>::LEN);
        let per_vector = (lanes / P).max(1);
        // The last round interleaves two vectors, and leaves the padding out.
        let source = |place: usize| place % 2 * lanes + place / 2;
        let [low, high] = [0, lanes].map(
            #[inline(always)]
            |half| shuffle::<S, T>(simd, |lane| source(half + quotient(lane, len) * (P - len) + lane)),
        );
        macro_rules! rows {
            ($first:expr, $is_inner:literal) => {{
                let mut x = [T::Vector::<S>::splat(simd, T::default()); P];
                for (column, vector) in x.iter_mut().enumerate() {
                    if column <= P / 2 || column < len {
                        // SAFETY: the run is inside the tile.
                        *vector = unsafe {
                            load(simd, from.at($first, column), if $is_inner { lanes } else { count - $first })
                        };
                    }
                }
                for round in (0..P.ilog2()).rev() {
                    let before = x;
                    for k in 0..P / 2 {
                        let (a, b) = (before[k], before[k + P / 2]);
                        (x[2 * k], x[2 * k + 1]) = match round {
                            0 => (pick(a, b, low), pick(a, b, high)),
                            _ => a.interleave(b),
                        };
                    }
                }
                for (k, &vector) in x.iter().enumerate() {
                    let row = $first + k * per_vector;
                    let left = if $is_inner { lanes } else { count.saturating_sub(row) * len };
                    // SAFETY: no more is written than is left of the rows. The next store covers the spare lanes.
                    unsafe { store(to.at(row, 0), left, vector) };
                }
            }};
        }
        let mut first = 0;
        while first + lanes + per_vector <= count {
            rows!(first, true);
            first += lanes;
        }
        while first < count {
            rows!(first, false);
            first += lanes;
        }
    }

    /// Fills as many whole rows at a time as fit in a vector.
    #[inline(always)]
    unsafe fn spread<S: Simd, T: Lane>(&self, simd: S, from: Span, to: Span) {
        let (&Self { count, len, .. }, lanes) = (self, T::Vector::<S>::LEN);
        let repeats = matches!(self.pattern, Pattern::Repeat);
        let source = |lane: usize| if repeats { lane - quotient(lane, len) * len } else { quotient(lane, len) };
        let (sources, per_vector, mut row) = (shuffle::<S, T>(simd, source), quotient(lanes, len), 0);
        // SAFETY: no more is touched than is left of the rows. The next store covers the spare lanes.
        unsafe {
            let same = permute(load::<S, T::Vector<S>>(simd, from.start, len), sources);
            while row < count {
                let rows = match repeats {
                    true => same,
                    false => permute(load::<S, T::Vector<S>>(simd, from.at(row, 0), count - row), sources),
                };
                store(to.at(row, 0), (count - row) * len, rows);
                row += per_vector;
            }
        }
    }
}

/// `number / divisor` for numbers of lanes, by a multiplication.
#[inline(always)]
fn quotient(number: usize, divisor: usize) -> usize {
    ((number as u32 * (u32::from(u16::MAX) / divisor as u32 + 1)) >> u16::BITS) as usize
}

/// The shuffle that fills each lane from the lane that `source` gives.
#[inline(always)]
fn shuffle<S: Simd, T: Lane>(simd: S, source: impl Fn(usize) -> usize) -> <T::Vector<S> as SimdBase<S>>::ByteVector {
    const EACH_BYTE: u32 = 0x0101_0101;
    const IN_ORDER: u32 = 0x0302_0100;
    let words_per_lane = size_of::<T>() / size_of::<u32>();
    let mut bytes = [0; 64];
    for (word, bytes) in bytes.as_chunks_mut().0.iter_mut().enumerate().take(S::u32s::LEN) {
        let first = (source(word / words_per_lane) * words_per_lane + word % words_per_lane) * size_of::<u32>();
        *bytes = (u32::from(first as u8) * EACH_BYTE + IN_ORDER).to_le_bytes();
    }
    SimdBase::from_slice(simd, &bytes[..size_of::<T::Vector<S>>()])
}

/// Applies a [`shuffle`] to one vector.
#[inline(always)]
fn permute<S: Simd, V: SimdBase<S>>(a: V, sources: V::ByteVector) -> V {
    #[cfg(target_arch = "x86_64")]
    if size_of::<V>() == 32 {
        use std::arch::x86_64::{_mm256_permutevar8x32_ps, _mm256_srli_epi32};
        use std::mem::transmute_copy;
        // AVX2 takes several instructions to move bytes between halves, and one to move words.
        // SAFETY: the vector's width shows which instructions `S` proves, and each copy is of plain numbers.
        return unsafe {
            let words = _mm256_srli_epi32::<2>(transmute_copy(&sources));
            transmute_copy(&_mm256_permutevar8x32_ps(transmute_copy(&a), words))
        };
    }
    a.swizzle_dyn(sources)
}

/// Applies a [`shuffle`] to the lanes of two vectors.
#[inline(always)]
fn pick<S: Simd, V: SimdBase<S>>(a: V, b: V, sources: V::ByteVector) -> V {
    #[cfg(target_arch = "x86_64")]
    if size_of::<V>() == 32 {
        use std::arch::x86_64::{_mm256_blendv_ps, _mm256_castsi256_ps, _mm256_slli_epi32};
        use std::mem::transmute_copy;
        // SAFETY: as in `permute`.
        return unsafe {
            // The bit for 32 bytes becomes the sign.
            let is_second = _mm256_castsi256_ps(_mm256_slli_epi32::<26>(transmute_copy(&sources)));
            let (a, b) = (transmute_copy(&permute(a, sources)), transmute_copy(&permute(b, sources)));
            transmute_copy(&_mm256_blendv_ps(a, b, is_second))
        };
    }
    a.concat_swizzle_dyn(b, sources)
}
