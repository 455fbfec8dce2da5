//! The outer product, with a block of totals held in registers.
//!
//! It works on a *panel*: a few vectors of columns, which are dense in the right operand and in the output.

use fearless_simd::prelude::*;

use super::inner::{InnerStep, MulAdd, Position};
use super::matrices::{Matrices, Repeat};
use super::stored::{Native, Stored, with_stored};
use crate::cpu::kernels::lanes::vector::{Lane, Real, has_many_registers, load, prefetch, store, with_real};
use crate::cpu::kernels::lanes::{Isa, dispatch};
use crate::dtype::DType;
use crate::plan::Pairing;

/// The rows of totals in a block that is a whole panel wide, and in one that is narrower.
pub(super) const WIDE_ROWS: usize = 6;
pub(super) const NARROW_ROWS: usize = 8;
/// An interpreted step keeps its terms in registers too, which leaves room for half the totals.
const INTERPRETED_ROWS: usize = WIDE_ROWS / 2;
/// From this depth, a block takes long enough for its outputs to be fetched meanwhile.
const FETCHES_OUTPUT_FROM: usize = 32;

/// The vectors of a whole panel.
const fn panel_vectors<S: Simd>() -> usize {
    if has_many_registers::<S>() { 4 } else { 2 }
}

pub(super) fn panel_bytes(isa: Isa) -> usize {
    isa.vector_bytes() * dispatch!(isa, _ => panel_vectors::<S>())
}

/// Panels of one shape.
#[derive(Clone, Copy)]
pub(super) struct Panels {
    pub first: Matrices,
    pub repeat: Repeat,
    /// Whether the output holds the totals of earlier terms.
    pub continues: bool,
}

/// Runs panels of any width up to a whole one, whose operands are of the real type `lane`.
pub(super) unsafe fn run(isa: Isa, pairing: Pairing, lane: DType, panels: &Panels) {
    let (columns, lanes) = (panels.first.columns, isa.vector_bytes() / lane.size());
    let mut done = 0;
    while done < columns {
        // Only the kernels for one vector can mask lanes, and the interpreter has no width between.
        let left_over = (columns - done) / lanes;
        let is_whole = left_over * isa.vector_bytes() == panel_bytes(isa);
        let vectors = if is_whole || pairing.is_product() { left_over.max(1) } else { 1 };
        let part = &Panels { first: panels.first.columns_from(done, vectors * lanes), ..*panels };
        // SAFETY: the part is inside the caller's matrices.
        unsafe {
            if is_whole && pairing.is_product() {
                return run_whole(isa, lane, part);
            }
            with_real!(lane, T => dispatch!(isa, simd => by_width::<S, <T as Lane>::Vector<S>>(simd, pairing, vectors, part)));
        }
        done += vectors * lanes;
    }
}

/// Runs whole panels of a sum of products, and widens the right operand from `stored` as it is read.
pub(super) unsafe fn run_whole(isa: Isa, stored: DType, panels: &Panels) {
    // SAFETY: the caller's contract is passed on.
    with_stored!(stored, T, B => dispatch!(isa, simd => unsafe {
        by_height::<S, <T as Lane>::Vector<S>, B, { panel_vectors::<S>() }>(simd, panels)
    }))
}

#[inline(always)]
unsafe fn by_height<S: Simd, V: SimdFloat<S, Element: Real>, B: Stored, const N: usize>(simd: S, panels: &Panels) {
    // SAFETY: the caller's contract is passed on.
    unsafe {
        match panels.first.rows {
            1 => kernel::<S, V, B, 1, N>(simd, MulAdd, panels),
            2..=4 => kernel::<S, V, B, 4, N>(simd, MulAdd, panels),
            _ => kernel::<S, V, B, WIDE_ROWS, N>(simd, MulAdd, panels),
        }
    }
}

#[inline(always)]
unsafe fn by_width<S: Simd, V: SimdFloat<S, Element: Real>>(simd: S, step: Pairing, vectors: usize, panels: &Panels) {
    // SAFETY: the caller's contract is passed on.
    unsafe {
        if vectors == 1 && step.is_product() {
            kernel::<S, V, Native, NARROW_ROWS, 1>(simd, MulAdd, panels)
        } else if vectors == 1 {
            kernel::<S, V, Native, WIDE_ROWS, 1>(simd, step, panels)
        } else if const { !has_many_registers::<S>() } {
            kernel::<S, V, Native, INTERPRETED_ROWS, 2>(simd, step, panels)
        } else {
            match vectors {
                2 => kernel::<S, V, Native, NARROW_ROWS, 2>(simd, MulAdd, panels),
                3 => kernel::<S, V, Native, NARROW_ROWS, 3>(simd, MulAdd, panels),
                _ => kernel::<S, V, Native, INTERPRETED_ROWS, 4>(simd, step, panels),
            }
        }
    }
}

/// Each shape is a function of its own, so that it has all the registers to itself.
#[inline(never)]
pub(super) unsafe fn kernel<S: Simd, V: SimdFloat<S, Element: Real>, B: Stored, const R: usize, const N: usize>(
    simd: S,
    step: impl InnerStep<S, V>,
    panels: &Panels,
) {
    simd.vectorize(
        #[inline(always)]
        // SAFETY: the caller's contract is passed on.
        move || unsafe { each_block::<S, V, B, R, N>(simd, step, panels) },
    )
}

/// Runs panels of `N` vectors, `R` rows at a time. If `N` is 1, the vector may be partly used.
#[inline(always)]
unsafe fn each_block<S: Simd, V: SimdFloat<S, Element: Real>, B: Stored, const R: usize, const N: usize>(
    simd: S,
    step: impl InnerStep<S, V>,
    &Panels { first, repeat, continues }: &Panels,
) {
    let resumes = continues && step.is_ordered();
    let count = if N == 1 { first.columns } else { V::LEN };
    let (identity, stored_bytes) = (step.identity(simd), V::LEN * B::size(size_of::<V::Element>()));
    for index in 0..repeat.count {
        let Matrices { rows, depth, left, right, output, .. } = first.shifted(repeat.shifts, index);
        let mut top = 0;
        while top < rows {
            // Past the last row, that row is computed again and dropped.
            let mut starts = [0; R];
            for (row, start) in starts.iter_mut().enumerate() {
                *start = left.at((top + row).min(rows - 1), 0);
            }
            if depth >= FETCHES_OUTPUT_FROM {
                for row in 0..R {
                    prefetch(output.at(top + row, 0), N * size_of::<V>());
                }
            }
            let mut totals = [[identity; N]; R];
            // SAFETY: every position is inside the caller's matrices.
            unsafe {
                if resumes {
                    for (row, totals) in totals.iter_mut().enumerate() {
                        for (n, total) in totals.iter_mut().enumerate() {
                            *total = load(simd, output.at((top + row).min(rows - 1), n * V::LEN), count);
                        }
                    }
                }
                for k in 0..depth {
                    let (mut addresses, mut vectors, at) = (starts, [identity; N], right.at(k, 0));
                    for address in &mut addresses {
                        *address += left.step * k as isize;
                    }
                    for (n, vector) in vectors.iter_mut().enumerate() {
                        *vector = B::load(simd, at + (n * stored_bytes) as isize, count);
                    }
                    if N > 1 {
                        right.look_ahead(at, N * stored_bytes);
                    }
                    step.advance(simd, &mut totals, addresses, vectors, Position { row: top, term: k });
                }
                for (row, totals) in totals.iter().enumerate() {
                    if top + row < rows {
                        put(simd, step, output.at(top + row, 0), count, *totals, continues && !resumes);
                    }
                }
            }
            top += R;
        }
    }
}

#[inline(always)]
unsafe fn put<S: Simd, V: SimdFloat<S, Element: Real>, const N: usize>(
    simd: S,
    step: impl InnerStep<S, V>,
    at: isize,
    count: usize,
    mut totals: [V; N],
    continues: bool,
) {
    // SAFETY: the caller vouches for `N` runs of `count` outputs.
    unsafe {
        if continues {
            for (n, total) in totals.iter_mut().enumerate() {
                *total = step.merge(load(simd, at + (n * size_of::<V>()) as isize, count), *total);
            }
        }
        for (n, total) in totals.iter().enumerate() {
            store(at + (n * size_of::<V>()) as isize, count, *total);
        }
    }
}
