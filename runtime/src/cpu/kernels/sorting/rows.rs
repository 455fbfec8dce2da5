//! Sorts rows into their values, or into the indices of their leading values.
//!
//! For indices, each key and its index are packed into one word, so ties stay in order. If the key loses its last bits
//! to that, the few words that then seem tied are put right afterwards.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use fearless_simd::prelude::*;

use super::keys::{Order, Word, restore_ties};
use super::quick::{Run, Spread};
use crate::cpu::kernels::lanes::vector::{first_lanes, load, map_scalars, store};
use crate::cpu::kernels::lanes::{Isa, Span, Tile, dispatch};
use crate::cpu::kernels::memory::moves::{self, ONE_PLANE};
use crate::dtype::DType;

/// Short rows are taken together, up to this many values.
const TILE: usize = 1024;
/// The leading values are sifted out first if a row has this many times as many, and is this long.
const SIFTED_RATIO: usize = 4;
const SIFTED_FROM: usize = 64;
/// Sifting takes the least key of this many groups for each value that is kept. More let fewer others through.
const GROUPS_PER_KEPT: usize = 2;
/// The scratch holds keys, words and sorted words.
const BUFFERS: usize = 3;

/// What is done to each row.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sorter {
    /// `F32`, `F64` or `I64`.
    pub dtype: DType,
    pub descending: bool,
    /// Whether the output is all the values in ascending order, and not indices.
    pub gives_values: bool,
    /// The length of a row, and of its output.
    pub len: usize,
    pub kept: usize,
}

/// A sorter with what it runs on.
struct Sorting<'a> {
    sorter: Sorter,
    isa: Isa,
    /// For a row that is to be shared between threads.
    spread: Option<Spread<'a>>,
    keys: isize,
    words: isize,
    sorted: isize,
}

impl Sorter {
    /// The most rows that [`sort`](Self::sort) takes.
    pub fn rows_at_once(self) -> usize {
        (TILE / self.len).max(1)
    }

    pub fn scratch_bytes(self) -> usize {
        BUFFERS * (self.rows_at_once() * self.len * size_of::<u64>()).next_multiple_of(64)
    }

    /// `scratch` is the address of [`scratch_bytes`](Self::scratch_bytes), aligned to a cache line.
    pub unsafe fn sort(self, isa: Isa, rows: usize, spans: [Span; 2], scratch: isize, spread: Option<Spread>) {
        let [keys, words, sorted] = [0, 1, 2].map(|k| scratch + (k * self.scratch_bytes() / BUFFERS) as isize);
        let sorting = Sorting { sorter: self, isa, spread, keys, words, sorted };
        // SAFETY: the caller's contract is passed on.
        unsafe {
            if self.dtype == DType::F32 { sorting.run::<u32>(rows, spans) } else { sorting.run::<u64>(rows, spans) }
        }
    }
}

/// How a key and an index share a word.
#[derive(Clone, Copy)]
struct Packing {
    least: u64,
    shift: u32,
    index_mask: u64,
}

impl Packing {
    /// For keys in `least..=most`, and indices below `len`.
    fn new(least: u64, most: u64, len: usize) -> Self {
        Self { least, shift: ((most - least) | 1).leading_zeros(), index_mask: len.next_power_of_two() as u64 - 1 }
    }

    #[inline(always)]
    fn pack(self, key: u64, index: usize) -> u64 {
        (key - self.least) << self.shift & !self.index_mask | index as u64
    }

    /// Orders by their whole keys those of the sorted `words` that share what was kept of them.
    fn settle_ties<W: Word>(self, words: &mut [u64], keys: &[W]) {
        let are_tied = |a: &u64, b: &u64| a ^ b <= self.index_mask;
        if self.index_mask >> self.shift != 0 {
            for tied in words.chunk_by_mut(are_tied).filter(|tied| tied.len() > 1) {
                tied.sort_unstable_by_key(|&word| (keys[(word & self.index_mask) as usize], word));
            }
        }
    }
}

impl Sorting<'_> {
    /// Rows of `W` that lie end to end.
    fn dense<W>(&self, start: isize) -> Span {
        Span::new(start, (self.sorter.len * size_of::<W>()) as isize, size_of::<W>() as isize)
    }

    /// `W` is as wide as a value.
    unsafe fn run<W: Word>(&self, rows: usize, [values, output]: [Span; 2]) {
        let Sorter { dtype, descending, gives_values, len, kept } = self.sorter;
        let (order, tile) = (Order { is_float: dtype != DType::I64, descending }, Tile::new(rows, len));
        let [keys, words, sorted] = [self.keys, self.words, self.sorted].map(|start| self.dense::<W>(start));
        let copy = |from: Span, to: Span| {
            // SAFETY: each span is the caller's or a buffer, which has room for the tile.
            unsafe { moves::copy(self.isa, size_of::<W>(), tile, ONE_PLANE, [from, to]) };
            to
        };
        // SAFETY: as above.
        unsafe {
            let source = if values.step == keys.step { values } else { copy(values, words) };
            let has_lost_bits = order.encode::<W>(self.isa, tile, source, keys);
            if gives_values {
                self.sort_runs::<W>(self.keys, rows, len);
                let target = if output.step == keys.step { output } else { keys };
                order.decode::<W>(self.isa, tile, sorted, target);
                for row in (0..rows).filter(|_| has_lost_bits) {
                    let [source, target] = [source, target].map(|span| Span { start: span.at(row, 0), ..span });
                    restore_ties(source, from_raw_parts(sorted.at(row, 0) as *const W, len), target);
                }
                if output.step != keys.step {
                    copy(target, output);
                }
            } else if len >= SIFTED_FROM.max(SIFTED_RATIO * kept) && len as u64 <= W::GREATEST.into() {
                for row in 0..rows {
                    let output = Span { start: output.at(row, 0), ..output };
                    self.rank_few(from_raw_parts(keys.at(row, 0) as *const W, len), output);
                }
            } else {
                self.rank_all(from_raw_parts(self.keys as *const W, rows * len), output);
            }
        }
    }

    /// Sorts `count` runs of `len` words into the buffer for that.
    unsafe fn sort_runs<W: Word>(&self, words: isize, count: usize, len: usize) {
        let run = Run::new(words, self.sorted, len);
        // SAFETY: the caller's contract is passed on.
        unsafe {
            match self.spread {
                Some(spread) if count == 1 => run.sort_shared::<W>(self.isa, spread),
                _ => run.sort_each::<W>(self.isa, count),
            }
        }
    }

    /// `keys` are those of whole rows.
    unsafe fn rank_all<W: Word>(&self, keys: &[W], output: Span) {
        let len = self.sorter.len;
        // SAFETY: the buffer has room for a word for each key.
        let words = unsafe { from_raw_parts_mut(self.words as *mut std::mem::MaybeUninit<u64>, keys.len()) };
        let packing = dispatch!(self.isa, _ => {
            let (mut least, mut most) = (W::GREATEST, W::of(0));
            for &key in keys {
                (least, most) = (Ord::min(least, key), Ord::max(most, key));
            }
            let packing = Packing::new(least.into(), most.into(), len);
            for (words, keys) in words.chunks_exact_mut(len).zip(keys.chunks_exact(len)) {
                for index in 0..len {
                    words[index].write(packing.pack(keys[index].into(), index));
                }
            }
            packing
        });
        // SAFETY: the caller's contract is passed on.
        unsafe { self.finish(packing, keys, len, output) }
    }

    /// Finds a key that few of a row's are below but enough, and sorts only those.
    unsafe fn rank_few<W: Word>(&self, keys: &[W], output: Span) {
        let (Sorter { len, kept, .. }, words, size) = (self.sorter, self.words, size_of::<W>());
        let at = move |start: isize, place: usize| start + (place * size) as isize;
        let first = keys.as_ptr() as isize;
        // SAFETY: there are no more groups than keys, nor more words, and each load stays inside the row.
        unsafe {
            let groups = (GROUPS_PER_KEPT * kept).next_multiple_of(self.isa.vector_bytes() / size);
            (words as *mut W).copy_from_nonoverlapping(keys.as_ptr(), groups);
            dispatch!(self.isa, simd => {
                let (lanes, mut group) = (<W::Vector<S>>::LEN, 0);
                for place in (groups..len + 1 - lanes).step_by(lanes) {
                    let least: W::Vector<S> = load(simd, at(words, group), lanes);
                    store(at(words, group), lanes, least.min(load::<S, W::Vector<S>>(simd, at(first, place), lanes)));
                    group = if group + lanes == groups { 0 } else { group + lanes };
                }
            });
            Run::new(words, self.sorted, groups).sort_each::<W>(self.isa, 1);
            let bound = (self.sorted as *const W).add(kept - 1).read();
            let (packing, count) = dispatch!(self.isa, simd => {
                let (lanes, mut count) = (<W::Vector<S>>::LEN, 0);
                let mut least = <W::Vector<S>>::splat(simd, bound);
                for place in (0..len).step_by(lanes) {
                    let rest = (len - place).min(lanes);
                    let own: W::Vector<S> = load(simd, at(first, place), rest);
                    // Once there are enough, a later key that only equals the bound is not wanted.
                    let passes = if count < kept { own.simd_le(bound) } else { own.simd_lt(bound) };
                    let passes = passes & first_lanes::<S, W::Vector<S>>(simd, rest);
                    least = passes.select(least.min(own), least);
                    let places = <W::Vector<S>>::from_fn(simd, |lane| W::of(lane as u64)) + W::of(place as u64);
                    store(at(self.sorted, count), rest, places.compress_merge(passes, places));
                    count += passes.to_bitmask().count_ones() as usize;
                }
                (Packing::new(least.reduce_min().into(), bound.into(), len), count)
            });
            for (k, &index) in from_raw_parts(self.sorted as *const W, count).iter().enumerate() {
                let index = index.into() as usize;
                (words as *mut u64).add(k).write(packing.pack(keys[index].into(), index));
            }
            self.finish(packing, keys, count, output);
        }
    }

    /// Sorts the `count` words of each row of `keys`, and writes the leading indices.
    unsafe fn finish<W: Word>(&self, packing: Packing, keys: &[W], count: usize, output: Span) {
        let Sorter { len, kept, .. } = self.sorter;
        let (rows, sorted) = (keys.len() / len, self.dense::<u64>(self.sorted));
        // SAFETY: the caller vouches for the words, and for `kept` outputs of each row.
        unsafe {
            self.sort_runs::<u64>(self.words, rows, count);
            for (row, keys) in keys.chunks_exact(len).enumerate() {
                packing.settle_ties(from_raw_parts_mut(sorted.at(row, 0) as *mut u64, count), keys);
            }
            dispatch!(self.isa, _ => {
                map_scalars(Tile::new(rows, kept), [sorted], output, #[inline(always)] |[word]: [u64; 1]| word & packing.index_mask)
            });
        }
    }
}
