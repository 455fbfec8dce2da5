//! A quicksort that splits a vector at a time, back and forth between two buffers.

use std::ops::Range;
use std::sync::OnceLock;

use fearless_simd::prelude::*;

use super::keys::Word;
use super::network;
use crate::cpu::kernels::lanes::vector::{first_lanes, has_fma, load, read, store};
use crate::cpu::kernels::lanes::{Isa, dispatch};

/// Calls a job on ranges that cover `0..count`, perhaps on several threads.
pub(crate) type Spread<'a> = &'a dyn Fn(usize, &(dyn Fn(Range<usize>) + Sync));

/// A run is split for threads until no part has more words than this, or there are [`MOST_PARTS`].
const SHARED_FROM: usize = 1 << 14;
const MOST_PARTS: usize = 64;

/// Words that belong together in the sorted order, at the same place in each of two buffers.
#[derive(Clone, Copy)]
pub(super) struct Run {
    words: isize,
    spare: isize,
    /// Whichever of the two is to hold them in the end.
    home: isize,
    len: usize,
    /// How many more times it may be split. Only unlucky pivots use these up.
    splits: u32,
}

impl Run {
    /// `len` words, which are to be sorted into `home`.
    pub fn new(words: isize, home: isize, len: usize) -> Self {
        Self { words, spare: home, home, len, splits: 2 * (len + 1).ilog2() }
    }

    fn after<W>(self, skipped: usize) -> Self {
        let bytes = (skipped * size_of::<W>()) as isize;
        let [words, spare, home] = [self.words, self.spare, self.home].map(|start| start + bytes);
        Self { words, spare, home, len: self.len - skipped, ..self }
    }

    unsafe fn move_home<W>(self) {
        // SAFETY: the caller vouches for the run.
        unsafe { (self.home as *mut W).copy_from(self.words as *const W, self.len) }
    }

    /// Sorts this run, and as many more of its length that follow it as make `count`.
    pub unsafe fn sort_each<W: Word>(self, isa: Isa, count: usize) {
        let all = Self { len: self.len * count, ..self };
        dispatch!(isa, simd => for number in 0..count {
            // SAFETY: the caller vouches for the runs.
            unsafe { Self { len: self.len, ..all.after::<W>(number * self.len) }.sort::<S, W>(simd, isa) }
        })
    }

    /// Splits a long run, all parts of one generation at once, and then sorts the parts.
    pub unsafe fn sort_shared<W: Word>(self, isa: Isa, spread: Spread) {
        let mut parts = vec![self];
        while parts.len() < MOST_PARTS && parts.iter().any(|part| part.len > SHARED_FROM && part.splits > 0) {
            let halves = vec![OnceLock::new(); parts.len()];
            spread(parts.len(), &|numbers| {
                for number in numbers {
                    let part = parts[number];
                    halves[number].get_or_init(|| match part.len > SHARED_FROM && part.splits > 0 {
                        // SAFETY: the parts lie apart, inside the caller's run.
                        true => unsafe { part.split::<W>(isa) },
                        false => [part, Self { len: 0, ..part }],
                    });
                }
            });
            parts = halves.into_iter().filter_map(OnceLock::into_inner).flatten().filter(|part| part.len > 0).collect();
        }
        // SAFETY: as above.
        spread(parts.len(), &|numbers| parts[numbers].iter().for_each(|part| unsafe { part.sort_each::<W>(isa, 1) }));
    }

    #[inline(always)]
    unsafe fn sort<S: Simd, W: Word>(mut self, simd: S, isa: Isa) {
        // SAFETY: every part is inside the caller's run.
        unsafe {
            // The oldest vectors have no shuffle by indices, and with no optimiser a network would overflow the stack.
            if const { has_fma::<S>() && !cfg!(unoptimised) } {
                while self.len > network::capacity::<S, W>() && self.splits > 0 {
                    let [low, high] = self.split::<W>(isa);
                    low.sort_each::<W>(isa, 1);
                    self = high;
                }
                if self.len <= network::capacity::<S, W>() {
                    return network::sort::<S, W>(simd, self.words, self.home, self.len);
                }
            }
            self.move_home::<W>();
            std::slice::from_raw_parts_mut(self.home as *mut W, self.len).sort_unstable();
        }
    }

    /// The lesser words and the greater ones. Those that equal the least may be sent home, and left out.
    unsafe fn split<W: Word>(self, isa: Isa) -> [Self; 2] {
        let moved = Self { words: self.spare, spare: self.words, splits: self.splits - 1, ..self };
        // SAFETY: the caller vouches for the run.
        unsafe {
            let pivot = self.pivot::<W>();
            let below = self.partition(isa, pivot);
            if below > 0 {
                return [Self { len: below, ..moved }, moved.after::<W>(below)];
            }
            let equal = if pivot == W::GREATEST { self.len } else { self.partition(isa, W::of(pivot.into() + 1)) };
            Self { len: equal, ..moved }.move_home::<W>();
            [Self { len: 0, ..moved }, moved.after::<W>(equal)]
        }
    }

    /// The median of three medians of three words.
    unsafe fn pivot<W: Word>(self) -> W {
        let median = |[a, b, c]: [W; 3]| Ord::max(Ord::min(a, b), Ord::min(Ord::max(a, b), c));
        // SAFETY: each of the nine places is inside the run.
        let word =
            |k: usize| unsafe { read::<W>(self.words + ((2 * k + 1) * self.len / 18 * size_of::<W>()) as isize) };
        median([0, 1, 2].map(|k| median([word(k), word(k + 3), word(k + 6)])))
    }

    /// Fills the spare buffer with the words below `pivot` and then the others, and counts the first. The run has at
    /// least two vectors of words.
    unsafe fn partition<W: Word>(self, isa: Isa, pivot: W) -> usize {
        dispatch!(isa, simd => {
            let (lanes, size) = (<W::Vector<S>>::LEN, size_of::<W>());
            let (mut low, mut high) = (0, self.len);
            let at = |start: isize, place: usize| start + (place * size) as isize;
            // One vector with the lesser words first and the others last is written to both ends of the gap. The odd
            // words go first, so the gap is a whole number of vectors, and neither store spoils the other.
            macro_rules! take {
                ($first:expr, $count:expr) => {
                    // SAFETY: the words are inside the run, and both stores inside the gap.
                    unsafe {
                        let words: W::Vector<S> = load(simd, at(self.words, $first), $count);
                        let (is_below, is_inside) = (words.simd_lt(pivot), first_lanes::<S, W::Vector<S>>(simd, $count));
                        // A compress that clears its other lanes waits, on AMD, for what its register held before.
                        let others = words.compress_merge(!is_below & is_inside, words).reverse();
                        let both = words.compress_merge(is_below & is_inside, others);
                        store(at(self.spare, low), lanes, both);
                        store(at(self.spare, high - lanes), lanes, both);
                        let below = (is_below & is_inside).to_bitmask().count_ones() as usize;
                        (low, high) = (low + below, high + below - $count);
                    }
                };
            }
            let odd = self.len % lanes;
            take!(0, odd);
            for vector in 0..self.len / lanes {
                take!(odd + vector * lanes, lanes);
            }
            low
        })
    }
}
