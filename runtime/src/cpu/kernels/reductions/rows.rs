//! Reductions along the rows of a tile, and the totals that they run into.

use fearless_simd::prelude::*;

use crate::cpu::kernels::lanes::vector::{
    Lane, fetch, first_lanes, load, load_masked, map_vectors, maximum, minimum, read, store, with_lane, write,
};
use crate::cpu::kernels::lanes::{Isa, Span, Tile, dispatch};
use crate::dtype::DType;
use crate::graph::Combine;

/// The most values that a total along a row takes before it is added to a larger one. The error of a sum is then much
/// the same for vectors of any width.
pub(crate) const ROW_CHAIN: usize = 16;
/// Independent chains hide the latency of each step.
const CHAINS: usize = 8;
/// Rows of up to this many vectors are taken side by side.
const SHORT: usize = 4;
/// The vectors of a row that fill every chain.
const PIECE: usize = ROW_CHAIN * CHAINS;

/// Runs `$body` with `$name` a constant, so that the `match`es on it fold away.
macro_rules! with_constant {
    ($combine:expr, $name:ident => $body:expr) => {
        with_constant!(@each $combine, $name, $body, Sum Prod Max Min)
    };
    (@each $combine:expr, $name:ident, $body:expr, $($variant:ident)*) => {
        match $combine { $(Combine::$variant => { const $name: Combine = Combine::$variant; $body })* }
    };
}

pub(crate) use with_constant;

#[inline(always)]
pub(crate) fn identity<T: Lane>(combine: Combine) -> T {
    match combine {
        Combine::Sum => false.into(),
        Combine::Prod => true.into(),
        Combine::Max => T::LOWEST,
        Combine::Min => T::HIGHEST,
    }
}

#[inline(always)]
pub(crate) fn of_scalars<T: Lane>(combine: Combine, a: T, b: T) -> T {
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
pub(crate) fn of_vectors<S: Simd, V: SimdBase<S>>(combine: Combine, a: V, b: V) -> V {
    match combine {
        Combine::Sum => a + b,
        Combine::Prod => a * b,
        Combine::Max => maximum(a, b),
        Combine::Min => minimum(a, b),
    }
}

pub(crate) unsafe fn reduce(isa: Isa, combine: Combine, dtype: DType, tile: Tile, [values, totals]: [Span; 2]) {
    let is_long = tile.len * dtype.size() > PIECE * isa.vector_bytes();
    // SAFETY: the caller's contract is passed on.
    unsafe {
        if combine == Combine::Sum && (values.step == 0 || is_long) {
            with_lane!(dtype, T => dispatch!(isa, simd => sum_long_rows::<_, T>(simd, tile, values, totals)));
        } else {
            with_lane!(dtype, T => with_constant!(combine, COMBINE => dispatch!(isa, simd => {
                reduce_rows::<_, T>(simd, COMBINE, tile, values, totals)
            })));
        }
    }
}

/// Adds up each row in pieces, so that no chain grows long. A row of one repeated value takes a multiplication.
#[inline(always)]
unsafe fn sum_long_rows<S: Simd, T: Lane>(simd: S, tile: Tile, values: Span, totals: Span) {
    let (zero, piece) = (T::Vector::<S>::splat(simd, identity(Combine::Sum)), PIECE * T::Vector::<S>::LEN);
    for row in tile.rows() {
        // SAFETY: the row and its total are inside the tile.
        unsafe {
            let sum = if values.step == 0 {
                read::<T>(values.at(row, 0)).times(T::of_count(tile.len))
            } else {
                let mut sums = zero;
                for column in (0..tile.len).step_by(piece) {
                    let rest = Span { start: values.at(row, column), ..values };
                    sums += reduce_row::<S, T>(zero, Combine::Sum, rest, piece.min(tile.len - column));
                }
                sums.reduce_sum()
            };
            write(totals.at(row, 0), read::<T>(totals.at(row, 0)).plus(sum));
        }
    }
}

/// Each row becomes one vector, and a vector's worth of those is then folded together, which costs less than each alone.
#[inline(always)]
unsafe fn reduce_rows<S: Simd, T: Lane>(simd: S, combine: Combine, tile: Tile, values: Span, totals: Span) {
    let (lanes, neutral) = (T::Vector::<S>::LEN, T::Vector::<S>::splat(simd, identity(combine)));
    let mut partials = [neutral; ROW_CHAIN];
    const { assert!(T::Vector::<S>::LEN <= ROW_CHAIN) };
    let rows_at_once = if totals.row == 0 { ROW_CHAIN } else { lanes };
    for first in tile.rows().step_by(rows_at_once) {
        let (count, total) = (rows_at_once.min(tile.end - first), totals.at(first, 0));
        // SAFETY: the rows and their totals are inside the tile. Totals are dense, or one for all rows.
        unsafe {
            if count == lanes && totals.row != 0 && values.step != 0 && tile.len <= SHORT * lanes {
                let rows = Span { start: values.at(first, 0), ..values };
                let folded = fold_together(combine, reduce_short_rows::<S, T>(neutral, combine, rows, tile.len));
                store(total, lanes, of_vectors(combine, load(simd, total, lanes), folded));
                continue;
            }
            for (k, partial) in partials[..count].iter_mut().enumerate() {
                *partial =
                    reduce_row::<S, T>(neutral, combine, Span { start: values.at(first + k, 0), ..values }, tile.len);
            }
            if totals.row == 0 || count == 1 {
                let mut all = partials[0];
                for &partial in &partials[1..count] {
                    all = of_vectors(combine, all, partial);
                }
                write(total, of_scalars(combine, read(total), of_lanes(combine, all)));
                continue;
            }
            store(total, count, of_vectors(combine, load(simd, total, count), fold_together(combine, partials)));
        }
    }
}

/// The vector whose lane `k` combines the lanes of vector `k`.
#[inline(always)]
fn fold_together<S: Simd, V: SimdBase<S>>(combine: Combine, mut vectors: [V; ROW_CHAIN]) -> V {
    macro_rules! into {
        ($($count:literal)*) => {$(
            for k in 0..if $count < V::LEN { $count } else { 0 } {
                let (even, odd) = vectors[2 * k].deinterleave(vectors[2 * k + 1]);
                vectors[k] = of_vectors(combine, even, odd);
            }
        )*};
    }
    into!(8 4 2 1);
    vectors[0]
}

/// As [`reduce_row`], for a vector's worth of rows at once, which share their branches and their mask.
#[inline(always)]
unsafe fn reduce_short_rows<S: Simd, T: Lane>(
    neutral: T::Vector<S>,
    combine: Combine,
    rows: Span,
    len: usize,
) -> [T::Vector<S>; ROW_CHAIN] {
    let (simd, lanes, mut partials) = (neutral.token(), T::Vector::<S>::LEN, [neutral; ROW_CHAIN]);
    for column in (0..len).step_by(lanes) {
        let count = (len - column).min(lanes);
        let is_inside = first_lanes::<S, T::Vector<S>>(simd, count);
        for (row, partial) in partials.iter_mut().enumerate().take(lanes) {
            // SAFETY: the caller vouches for `len` elements of each row.
            let vector: T::Vector<S> = unsafe { load_masked(simd, rows.at(row, column), count) };
            *partial = of_vectors(combine, *partial, is_inside.select(vector, neutral));
        }
    }
    partials
}

#[inline(always)]
unsafe fn reduce_row<S: Simd, T: Lane>(
    neutral: T::Vector<S>,
    combine: Combine,
    values: Span,
    len: usize,
) -> T::Vector<S> {
    let (simd, lanes, width) = (neutral.token(), T::Vector::<S>::LEN, size_of::<T::Vector<S>>() as isize);
    let (mut total, mut column) = (neutral, 0);
    // SAFETY: the caller vouches for `len` elements, and no read passes them.
    unsafe {
        if len >= CHAINS * lanes && values.step != 0 {
            let (mut chains, mut is_ordered) = ([neutral; CHAINS], neutral.simd_eq(neutral));
            while column + CHAINS * lanes <= len {
                values.look_ahead(values.at(0, column), CHAINS * width as usize);
                for (k, chain) in chains.iter_mut().enumerate() {
                    let vector: T::Vector<S> = load(simd, values.at(0, column) + k as isize * width, lanes);
                    is_ordered &= vector.simd_eq(vector);
                    *chain = match combine {
                        Combine::Max => chain.max(vector),
                        Combine::Min => chain.min(vector),
                        _ => of_vectors(combine, *chain, vector),
                    };
                }
                column += CHAINS * lanes;
            }
            for width in [CHAINS / 2, CHAINS / 4, CHAINS / 8] {
                for k in 0..width {
                    chains[k] = of_vectors(combine, chains[k], chains[k + width]);
                }
            }
            // The CPU's own maximum may drop a NaN, so a row with one starts again.
            let is_right = matches!(combine, Combine::Sum | Combine::Prod) || is_ordered.all_true();
            (total, column) = if is_right { (chains[0], column) } else { (neutral, 0) };
        }
        while column + lanes <= len {
            total = of_vectors(combine, total, fetch(simd, values.at(0, column), values.step, lanes));
            column += lanes;
        }
        if !len.is_multiple_of(lanes) {
            let is_inside = first_lanes::<S, T::Vector<S>>(simd, len % lanes);
            total = of_vectors(
                combine,
                total,
                is_inside.select(fetch(simd, values.at(0, column), values.step, len % lanes), neutral),
            );
        }
    }
    total
}

#[inline(always)]
fn of_lanes<S: Simd, V: SimdBase<S>>(combine: Combine, vector: V) -> V::Element {
    match combine {
        // Summing the lanes also gives a NaN if one of them is.
        Combine::Max | Combine::Min if !vector.simd_eq(vector).all_true() => vector.reduce_sum(),
        Combine::Sum => vector.reduce_sum(),
        Combine::Prod => vector.reduce_product(),
        Combine::Max => vector.reduce_max(),
        Combine::Min => vector.reduce_min(),
    }
}

/// Starts `len` totals.
pub(crate) unsafe fn fill_identity(isa: Isa, combine: Combine, dtype: DType, totals: isize, len: usize) {
    // SAFETY: the caller vouches for the totals.
    with_lane!(dtype, T => unsafe { fill::<T>(isa, identity(combine), totals, len) });
}

/// In whole vectors, since a load must wait if it spans several recent stores.
unsafe fn fill<T: Lane>(isa: Isa, value: T, start: isize, len: usize) {
    dispatch!(isa, simd => for k in (0..len).step_by(T::Vector::<S>::LEN) {
        // SAFETY: the caller vouches for `len` elements.
        unsafe { store(start + (k * size_of::<T>()) as isize, len - k, T::Vector::<S>::splat(simd, value)) };
    });
}

/// Starts `len` sums at -0, which unlike 0 changes no number that it is added to.
pub(crate) unsafe fn fill_with_nothing(isa: Isa, dtype: DType, sums: isize, len: usize) {
    // SAFETY: the caller vouches for the sums.
    with_lane!(dtype, T => unsafe { fill(isa, -T::default(), sums, len) });
}

/// Adds `len` sums in `f64` to as many values in `f32`, rounding once.
pub(crate) unsafe fn add_wide_sums(isa: Isa, values: isize, sums: isize, len: usize) {
    let (values, sums) = (values as *mut f32, sums as *const f64);
    dispatch!(isa, _ => for k in 0..len {
        // SAFETY: the caller vouches for both.
        unsafe { values.add(k).write((f64::from(values.add(k).read()) + sums.add(k).read()) as f32) };
    });
}

/// Combines `len` later totals into earlier ones.
pub(crate) unsafe fn combine_totals(
    isa: Isa,
    combine: Combine,
    dtype: DType,
    earlier: isize,
    later: isize,
    len: usize,
) {
    let spans = [earlier, later].map(|start| Span::new(start, 0, dtype.size() as isize));
    with_lane!(dtype, T => dispatch!(isa, simd => {
        // SAFETY: the caller vouches for the totals.
        unsafe {
            map_vectors(simd, Tile::new(1, len), spans, [spans[0]], #[inline(always)] |[a, b]: [<T as Lane>::Vector<S>; 2]| [of_vectors(combine, a, b)]);
        }
    }));
}
