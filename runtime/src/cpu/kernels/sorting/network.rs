//! A bitonic sort of a few vectors, in registers.
//!
//! While it runs, the place of a word counts vectors fastest and lanes slowest. Most comparisons are then between
//! whole vectors, and need no shuffle.

use fearless_simd::prelude::*;

use super::keys::Word;
use crate::cpu::kernels::lanes::vector::{first_lanes, has_many_registers, load_masked, store};

/// The most words that [`sort`] takes.
pub(super) const fn capacity<S: Simd, W: Word>() -> usize {
    <W::Vector<S>>::LEN * if has_many_registers::<S>() { 16 } else { 8 }
}

/// Sorts `len` words at `from` into `to`, which may be the same.
#[inline(always)]
pub(super) unsafe fn sort<S: Simd, W: Word>(simd: S, from: isize, to: isize, len: usize) {
    // SAFETY: the caller's contract is passed on.
    unsafe {
        match len.div_ceil(<W::Vector<S>>::LEN) {
            ..=1 => sort_vectors::<S, W, 1>(simd, from, to, len),
            2 => sort_vectors::<S, W, 2>(simd, from, to, len),
            3..=4 => sort_vectors::<S, W, 4>(simd, from, to, len),
            9.. if const { has_many_registers::<S>() } => sort_vectors::<S, W, 16>(simd, from, to, len),
            _ => sort_vectors::<S, W, 8>(simd, from, to, len),
        }
    }
}

#[inline(always)]
unsafe fn sort_vectors<S: Simd, W: Word, const N: usize>(simd: S, from: isize, to: isize, len: usize) {
    let (lanes, width) = (<W::Vector<S>>::LEN, size_of::<W::Vector<S>>());
    // The first half of the vectors is full, or a smaller network would have been chosen.
    let count = |k: usize| if k < N / 2 { lanes } else { len.saturating_sub(k * lanes).min(lanes) };
    let mut x = [<W::Vector<S>>::splat(simd, W::GREATEST); N];
    for (k, vector) in x.iter_mut().enumerate() {
        // SAFETY: the caller vouches for `len` words.
        let words: W::Vector<S> = unsafe { load_masked(simd, from + (k * width) as isize, count(k)) };
        *vector = first_lanes::<S, W::Vector<S>>(simd, count(k)).select(words, *vector);
    }
    sort_each_lane(&mut x);
    for level in 0..lanes.ilog2() {
        merge_lanes::<S, W, N>(simd, &mut x, level);
    }
    for _ in 0..N.ilog2() {
        let before = x;
        for k in 0..N / 2 {
            (x[2 * k], x[2 * k + 1]) = before[k].interleave(before[k + N / 2]);
        }
    }
    for (k, &vector) in x.iter().enumerate() {
        // SAFETY: as above.
        unsafe { store(to + (k * width) as isize, count(k), vector) };
    }
}

/// Orders each pair of vectors whose numbers differ in `bits`, if there are that many.
#[inline(always)]
fn exchange<S: Simd, V: SimdBase<S>, const N: usize>(x: &mut [V; N], bits: usize) {
    for low in 0..N {
        let high = low ^ bits;
        if low < high && high < N {
            (x[low], x[high]) = (x[low].min(x[high]), x[low].max(x[high]));
        }
    }
}

/// Finishes the merge of runs of `run` vectors, whose halves hold the right words.
#[inline(always)]
fn settle<S: Simd, V: SimdBase<S>, const N: usize>(x: &mut [V; N], run: usize) {
    macro_rules! at_distances {
        ($($distance:literal)*) => {$(
            if $distance < run {
                exchange(x, $distance);
            }
        )*};
    }
    at_distances!(8 4 2 1);
}

#[inline(always)]
fn sort_each_lane<S: Simd, V: SimdBase<S>, const N: usize>(x: &mut [V; N]) {
    macro_rules! merge_runs {
        ($($run:literal)*) => {$(
            if const { $run < N } {
                exchange(x, 2 * $run - 1);
                settle(x, $run);
            }
        )*};
    }
    merge_runs!(1 2 4 8);
}

/// Merges each two sorted runs of `2^level` lanes.
#[inline(always)]
fn merge_lanes<S: Simd, W: Word, const N: usize>(simd: S, x: &mut [W::Vector<S>; N], level: u32) {
    let (mirrored, is_upper) = partners::<S, W>(simd, (2 << level) - 1, 1 << level);
    for k in 0..N.div_ceil(2) {
        let other = x[N - 1 - k].swizzle_dyn(mirrored);
        let (low, high) = (x[k].min(other), x[k].max(other));
        x[N - 1 - k] = is_upper.select(low, high).swizzle_dyn(mirrored);
        x[k] = is_upper.select(high, low);
    }
    for bit in (0..level).rev() {
        let (swapped, is_upper) = partners::<S, W>(simd, 1 << bit, 1 << bit);
        for vector in x.iter_mut() {
            let other = vector.swizzle_dyn(swapped);
            *vector = is_upper.select(vector.max(other), vector.min(other));
        }
    }
    settle(x, N);
}

/// The shuffle that swaps lanes whose numbers differ in `bits`, and the lanes whose numbers have the bit `upper`.
#[inline(always)]
fn partners<S: Simd, W: Word>(simd: S, bits: u64, upper: u64) -> Exchange<S, W::Vector<S>> {
    const EACH_BYTE: u64 = u64::MAX / 0xff;
    let bytes = <W::Vector<S>>::from_bytes(SimdBase::from_fn(simd, |byte| byte as u8));
    let lanes = <W::Vector<S>>::from_fn(simd, |lane| W::of(lane as u64));
    ((bytes ^ W::of(bits * size_of::<W>() as u64 * EACH_BYTE)).to_bytes(), (lanes & W::of(upper)).simd_ne(W::of(0)))
}

/// The shuffle that brings each lane its partner, and a mask of one of each pair.
type Exchange<S, V> = (<V as SimdBase<S>>::ByteVector, <V as SimdBase<S>>::Mask);
