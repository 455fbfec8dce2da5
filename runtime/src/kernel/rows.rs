//! Reductions and scans along the rows of a tile, and the totals that they run into.

use fearless_simd::prelude::*;

use super::vector::{Lane, fetch, map_scalars, maximum, minimum, read, with_lane, write};
use super::{Isa, Span, Tile, dispatch};
use crate::dtype::DType;
use crate::graph::Combine;

/// Runs `$body` with `$name` a constant, so that the `match`es on it fold away.
macro_rules! with_constant {
    ($combine:expr, $name:ident => $body:expr) => {
        with_constant!(@each $combine, $name, $body, Sum Prod Max Min)
    };
    (@each $combine:expr, $name:ident, $body:expr, $($variant:ident)*) => {
        match $combine { $(Combine::$variant => { const $name: Combine = Combine::$variant; $body })* }
    };
}

#[inline(always)]
fn identity<T: Lane>(combine: Combine) -> T {
    match combine {
        Combine::Sum => false.into(),
        Combine::Prod => true.into(),
        Combine::Max => T::LOWEST,
        Combine::Min => T::HIGHEST,
    }
}

#[inline(always)]
fn of_scalars<T: Lane>(combine: Combine, a: T, b: T) -> T {
    let is_nan = a.partial_cmp(&a).is_none();
    match combine {
        Combine::Sum => a.plus(b),
        Combine::Prod => a.times(b),
        Combine::Max if a > b || is_nan => a,
        Combine::Min if a < b || is_nan => a,
        Combine::Max | Combine::Min => b,
    }
}

#[inline(always)]
pub(super) fn of_vectors<S: Simd, V: SimdBase<S>>(combine: Combine, a: V, b: V) -> V {
    match combine {
        Combine::Sum => a + b,
        Combine::Prod => a * b,
        Combine::Max => maximum(a, b),
        Combine::Min => minimum(a, b),
    }
}

pub(super) unsafe fn reduce(isa: Isa, combine: Combine, dtype: DType, tile: Tile, [values, totals]: [Span; 2]) {
    with_lane!(dtype, T => with_constant!(combine, COMBINE => dispatch!(isa, simd => {
        for row in tile.rows() {
            // SAFETY: the row is inside the tile.
            unsafe {
                let total = reduce_row::<_, T>(simd, COMBINE, Span { start: values.at(row, 0), ..values }, tile.len);
                write(totals.at(row, 0), of_scalars(COMBINE, read(totals.at(row, 0)), total));
            }
        }
    })));
}

#[inline(always)]
unsafe fn reduce_row<S: Simd, T: Lane>(simd: S, combine: Combine, values: Span, len: usize) -> T {
    let (lanes, neutral) = (T::Vector::<S>::LEN, T::Vector::<S>::splat(simd, identity(combine)));
    let (mut total, mut column) = (neutral, 0);
    // SAFETY: the caller vouches for `len` elements, and no read passes them.
    unsafe {
        if len >= 8 * lanes {
            // Independent chains hide the latency of each step.
            let mut chains = [neutral; 8];
            while column + 8 * lanes <= len {
                for (k, chain) in chains.iter_mut().enumerate() {
                    *chain =
                        of_vectors(combine, *chain, fetch(simd, values.at(0, column + k * lanes), values.step, lanes));
                }
                column += 8 * lanes;
            }
            for width in [4, 2, 1] {
                for k in 0..width {
                    chains[k] = of_vectors(combine, chains[k], chains[k + width]);
                }
            }
            total = chains[0];
        }
        while column < len {
            let count = lanes.min(len - column);
            let mut vector = fetch(simd, values.at(0, column), values.step, count);
            if count < lanes {
                vector =
                    <T::Vector<S> as SimdBase<S>>::Mask::from_bitmask(simd, (1 << count) - 1).select(vector, neutral);
            }
            (total, column) = (of_vectors(combine, total, vector), column + lanes);
        }
    }
    match combine {
        // Summing the lanes also gives a NaN if one of them is.
        Combine::Max | Combine::Min if !total.simd_eq(total).all_true() => total.reduce_sum(),
        Combine::Sum => total.reduce_sum(),
        Combine::Prod => total.reduce_product(),
        Combine::Max => total.reduce_max(),
        Combine::Min => total.reduce_min(),
    }
}

pub(super) unsafe fn scan(combine: Combine, dtype: DType, tile: Tile, [values, totals, output]: [Span; 3]) {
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

/// Starts `len` totals.
pub(crate) unsafe fn fill_identity(combine: Combine, dtype: DType, totals: isize, len: usize) {
    // SAFETY: the caller vouches for the totals.
    with_lane!(dtype, T => (0..len).for_each(|k| unsafe { (totals as *mut T).add(k).write(identity(combine)) }));
}

/// Combines `len` later totals into earlier ones.
pub(crate) unsafe fn combine_totals(combine: Combine, dtype: DType, earlier: isize, later: isize, len: usize) {
    let spans = [earlier, later].map(|start| Span { start, row: 0, step: dtype.size() as isize });
    with_lane!(dtype, T => with_constant!(combine, COMBINE => {
        // SAFETY: the caller vouches for the totals.
        unsafe { map_scalars(Tile::new(1, len), spans, spans[0], |[a, b]: [T; 2]| of_scalars(COMBINE, a, b)) }
    }));
}
