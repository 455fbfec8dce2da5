//! Scans, which write every partial result.
//!
//! A long running sum of floats is held as a base and a small recent part, which takes the values and so loses little
//! of them. Each [`SCAN_BLOCK`] steps it is carried into the base, and keeps what the base cannot hold. So the error
//! does not grow with the length. A carry leaves the exact sum of the two as it was, so values that are never negative
//! give sums that never fall. It comes at fixed positions, so the bits do not depend on the layout or the tile.

use std::ops::{Add, Sub};

use fearless_simd::prelude::*;

use super::rows::{of_scalars, with_constant};
use crate::cpu::kernels::lanes::vector::{
    Lane, Real, fetch, load, map_vectors, read, splat, store, with_lane, with_real, write,
};
use crate::cpu::kernels::lanes::{Isa, Span, Tile, dispatch};
use crate::dtype::DType;
use crate::graph::Combine;

/// The steps of a long running sum from one carry to the next.
pub(crate) const SCAN_BLOCK: usize = 256;

/// Each row in index order, with one total.
pub(crate) unsafe fn along_rows(combine: Combine, dtype: DType, tile: Tile, [values, totals, output]: [Span; 3]) {
    with_lane!(dtype, T => with_constant!(combine, COMBINE => for row in tile.rows() {
        // SAFETY: the row is inside the tile.
        unsafe {
            let mut total: T = read(totals.at(row, 0));
            for k in 0..tile.len {
                total = of_scalars(COMBINE, total, read(values.at(row, k)));
                write(output.at(row, k), total);
            }
            write(totals.at(row, 0), total);
        }
    }));
}

/// The rounded sum of two values, and exactly what the rounding lost. That is NaN if the sum is not finite.
#[inline(always)]
fn two_sum<T: Copy + Add<Output = T> + Sub<Output = T>>(base: T, recent: T) -> (T, T) {
    let sum = base + recent;
    let taken = sum - base;
    (sum, (base - (sum - taken)) + (recent - taken))
}

/// Zero. As a cold call it keeps its test a branch, for which the next addition need not wait.
#[cold]
#[inline(never)]
fn nothing<T: Real>() -> T {
    T::default()
}

/// A long running sum along each row.
pub(crate) unsafe fn sum_along_rows(dtype: DType, tile: Tile, spans: [Span; 5]) {
    // SAFETY: the caller's contract is passed on.
    with_real!(dtype, T => unsafe { sum_rows::<T>(tile, spans) });
}

unsafe fn sum_rows<T: Real>(tile: Tile, [values, positions, bases, recents, output]: [Span; 5]) {
    for row in tile.rows() {
        // SAFETY: the row is inside the tile.
        unsafe {
            let (mut base, mut recent): (T, T) = (read(bases.at(row, 0)), read(recents.at(row, 0)));
            let (mut start, mut block_end) = (0, SCAN_BLOCK - positions.at(row, 0) as usize % SCAN_BLOCK);
            while start < tile.len {
                let steps = start..block_end.min(tile.len);
                if output.step == size_of::<T>() as isize {
                    // Adding the base afterwards, in vectors, leaves the adder to the chain.
                    let sums = output.at(row, 0) as *mut T;
                    for k in steps.clone() {
                        recent += read::<T>(values.at(row, k));
                        sums.add(k).write(recent);
                    }
                    steps.for_each(|k| sums.add(k).write(base + sums.add(k).read()));
                } else {
                    for k in steps {
                        recent += read::<T>(values.at(row, k));
                        write(output.at(row, k), base + recent);
                    }
                }
                if block_end <= tile.len {
                    (base, recent) = two_sum(base, recent);
                    if recent.partial_cmp(&recent).is_none() {
                        recent = nothing();
                    }
                }
                (start, block_end) = (block_end, block_end + SCAN_BLOCK);
            }
            write(bases.at(row, 0), base);
            write(recents.at(row, 0), recent);
        }
    }
}

/// Carries the totals of each lane, if the tile starts a block.
pub(crate) unsafe fn carry(isa: Isa, dtype: DType, tile: Tile, [positions, bases, recents]: [Span; 3]) {
    if !(positions.start as usize).is_multiple_of(SCAN_BLOCK) {
        return;
    }
    let tile = if bases.row == 0 { Tile::new(1, tile.len) } else { tile };
    with_real!(dtype, T => dispatch!(isa, simd => {
        // SAFETY: the caller's contract is passed on.
        unsafe {
            map_vectors(simd, tile, [bases, recents], [bases, recents], #[inline(always)] |[base, recent]: [<T as Lane>::Vector<S>; 2]| {
                let (sum, lost) = two_sum(base, recent);
                [sum, lost.simd_eq(lost).select(lost, splat(simd, 0.0))]
            });
        }
    }));
}

/// Takes the rows as steps within one block, with the totals in registers. On short rows, totals in memory would wait
/// on the last row's store each time.
pub(crate) unsafe fn sum_down_columns(isa: Isa, dtype: DType, tile: Tile, [values, bases, recents, output]: [Span; 4]) {
    with_real!(dtype, T => dispatch!(isa, simd => {
        type Vector = <T as Lane>::Vector<S>;
        for column in (0..tile.len).step_by(Vector::LEN) {
            let count = tile.len - column;
            // SAFETY: every position is inside the tile, whose rows share their totals.
            unsafe {
                let base: Vector = load(simd, bases.at(0, column), count);
                let mut recent: Vector = load(simd, recents.at(0, column), count);
                for row in tile.rows() {
                    values.look_ahead(values.at(row, column), 1);
                    recent += fetch::<S, Vector>(simd, values.at(row, column), values.step, count);
                    store(output.at(row, column), count, base + recent);
                }
                store(recents.at(0, column), count, recent);
            }
        }
    }));
}
