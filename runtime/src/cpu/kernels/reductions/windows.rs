//! Folds over a small sliding window, as in a filter or in pooling. The totals stay in registers throughout.

use fearless_simd::prelude::*;

use super::rows::{identity, of_vectors};
use crate::cpu::kernels::lanes::vector::{Lane, fetch, load_masked, store, with_lane};
use crate::cpu::kernels::lanes::{Isa, Slot, Span, Tile, dispatch};
use crate::dtype::DType;
use crate::graph::Combine;

/// The vectors of totals that are held at once.
const HELD: usize = 8;

/// A fold of values, or a sum of values times weights, over the same offsets from each element of a tile.
///
/// The step of the values is one element or two. The weights are the same for each row, and their step is one element
/// or 0.
#[derive(Clone, Debug)]
pub(crate) struct Window {
    pub combine: Combine,
    pub dtype: DType,
    pub is_weighted: bool,
    /// The values, the weights and the results. With no weights, the values stand in for them.
    pub slots: [Slot; 3],
    /// For each term, the bytes to its value and to its weight.
    pub taps: Vec<[isize; 2]>,
}

/// Places for [`HELD`] vectors that share their weights.
struct Block {
    values: [isize; HELD],
    weights: Span,
    /// The lanes in use.
    count: usize,
    /// Whether every second value is wanted.
    skips: bool,
}

impl Window {
    pub const HELD: usize = HELD;

    pub unsafe fn run(&self, isa: Isa, tile: Tile, spans: [Span; 3]) {
        // SAFETY: the caller's contract is passed on.
        with_lane!(self.dtype, T => dispatch!(isa, simd => unsafe { self.each_block::<S, T>(simd, tile, spans) }))
    }

    /// A block lies along a row where that is long and has one weight throughout, and otherwise down the rows.
    #[inline(always)]
    unsafe fn each_block<S: Simd, T: Lane>(&self, simd: S, tile: Tile, [values, weights, results]: [Span; 3]) {
        let lanes = T::Vector::<S>::LEN;
        let goes_along = (!self.is_weighted || weights.step == 0) && tile.len / lanes > tile.end.min(HELD - 1);
        for top in tile.rows().step_by(if goes_along { 1 } else { HELD }) {
            let mut column = 0;
            while column < tile.len {
                let (held, [down, along]) = match goes_along {
                    true => (((tile.len - column) / lanes).clamp(1, HELD), [0, lanes]),
                    false => ((tile.end - top).min(HELD), [1, 0]),
                };
                let place = |span: Span, k: usize| span.at(top + k * down, column + k * along);
                let mut block = Block {
                    values: [0; HELD],
                    weights: Span { start: weights.at(0, column), ..weights },
                    count: (tile.len - column).min(lanes),
                    skips: values.step != size_of::<T>() as isize,
                };
                // Past the last vector, that one is computed again and dropped.
                for (k, start) in block.values.iter_mut().enumerate() {
                    *start = place(values, k.min(held - 1));
                }
                // SAFETY: each place is inside the tile.
                unsafe {
                    for (k, total) in self.totals::<S, T>(simd, &block).into_iter().enumerate() {
                        if k < held {
                            store(place(results, k), block.count, total);
                        }
                    }
                }
                column += lanes + (held - 1) * along;
            }
        }
    }

    #[inline(always)]
    unsafe fn totals<S: Simd, T: Lane>(&self, simd: S, block: &Block) -> [T::Vector<S>; HELD] {
        let (lanes, width) = (T::Vector::<S>::LEN, size_of::<T::Vector<S>>() as isize);
        let mut totals = [T::Vector::<S>::splat(simd, identity(self.combine)); HELD];
        let spanned = 2 * block.count - 1;
        // SAFETY: the caller vouches for the block at each tap. Values that are skipped belong to other taps.
        unsafe {
            macro_rules! get {
                ($at:expr, $count:expr) => {
                    load_masked::<S, T::Vector<S>>(simd, $at, $count)
                };
            }
            for &[value, weight] in &self.taps {
                let mut x = totals;
                if block.skips {
                    for (x, start) in x.iter_mut().zip(block.values) {
                        let high = get!(start + value + width, spanned.saturating_sub(lanes));
                        *x = get!(start + value, spanned.min(lanes)).unzip_low(high);
                    }
                } else {
                    for (x, start) in x.iter_mut().zip(block.values) {
                        *x = get!(start + value, block.count);
                    }
                }
                macro_rules! take {
                    (|$x:ident, $total:ident| $next:expr) => {
                        for (total, $x) in totals.iter_mut().zip(x) {
                            let $total = *total;
                            *total = $next;
                        }
                    };
                }
                match self.combine {
                    _ if self.is_weighted => {
                        let weight: T::Vector<S> =
                            fetch(simd, block.weights.start + weight, block.weights.step, block.count);
                        take!(|x, total| x * weight + total)
                    }
                    Combine::Sum => take!(|x, total| x + total),
                    Combine::Prod => take!(|x, total| x * total),
                    Combine::Max => take!(|x, total| of_vectors(Combine::Max, x, total)),
                    Combine::Min => take!(|x, total| of_vectors(Combine::Min, x, total)),
                }
            }
        }
        totals
    }
}
