//! Copies between layouts: packing, transposing and interleaving.

use fearless_simd::prelude::*;

use super::vector::{Lane, Real, fetch, load, map_scalars, read, store, with_real, write};
use super::{Isa, Span, Tile, dispatch};
use crate::dtype::DType;

/// Runs `$body` with `$T` naming a plain type of `$size` bytes.
macro_rules! with_size {
    ($size:expr, $T:ident => $body:expr) => {
        $crate::kernel::moves::with_size!(@each $size, $T, $body, 1 u8, 2 u16, 4 u32, 8 [u32; 2], _ [u64; 2])
    };
    (@each $size:expr, $T:ident, $body:expr, $($bytes:tt $type:ty),*) => {
        match $size { $($bytes => { type $T = $type; $body })* }
    };
}

pub(super) use with_size;

pub(super) unsafe fn copy(isa: Isa, size: usize, tile: Tile, [from, to]: [Span; 2]) {
    let [mut from, mut to] = [from, to].map(|span| Span { start: span.at(tile.first, 0), ..span });
    let mut tile = Tile::new(tile.end - tile.first, tile.len).flattened([from, to].iter());
    let unit = size as isize;
    // Rows of the target should be dense, or failing that long.
    if tile.end > 1 && (tile.len == 1 || (to.step != unit && to.row == unit)) {
        (from, to, tile) = (from.transposed(), to.transposed(), Tile::new(tile.len, tile.end));
    }
    // SAFETY: the caller's contract is passed on. The lane types only carry bits.
    unsafe {
        match size {
            4 if to.step == unit => dispatch!(isa, simd => copy_lanes::<_, f32>(simd, tile, from, to)),
            8 if to.step == unit && to.start % 8 == 0 && from.start % 8 == 0 => {
                dispatch!(isa, simd => copy_lanes::<_, f64>(simd, tile, from, to));
            }
            _ => with_size!(size, T => map_scalars(tile, [from], to, |[x]: [T; 1]| x)),
        }
    }
}

/// Copies into dense rows.
#[inline(always)]
unsafe fn copy_lanes<S: Simd, T: Lane>(simd: S, tile: Tile, from: Span, to: Span) {
    let (unit, lanes) = (size_of::<T>() as isize, T::Vector::<S>::LEN);
    // SAFETY: each branch touches just the tile.
    unsafe {
        if from.step == unit || from.step == 0 {
            for row in tile.rows() {
                for column in (0..tile.len).step_by(lanes) {
                    let vector: T::Vector<S> = fetch(simd, from.at(row, column), from.step, tile.len - column);
                    store(to.at(row, column), tile.len - column, vector);
                }
            }
        } else if from.row == unit && tile.end > 4 && tile.len <= 4 && to.row == unit * tile.len as isize {
            match tile.len {
                2 => interleave::<T, 2>(tile.end, from, to),
                3 => interleave::<T, 3>(tile.end, from, to),
                _ => interleave::<T, 4>(tile.end, from, to),
            }
        } else if from.row == unit && tile.end > 4 && tile.len > 4 {
            for column in (0..tile.len).step_by(lanes) {
                for row in tile.rows().step_by(lanes) {
                    let [from, to] = [from, to].map(|span| Span { start: span.at(row, column), ..span });
                    transpose::<S, T::Vector<S>>(simd, tile.end - row, tile.len - column, from, to);
                }
            }
        } else {
            for row in tile.rows() {
                let (source, target) = (from.at(row, 0) as *const T, to.at(row, 0) as *mut T);
                // A step that the compiler knows turns into shuffles.
                match from.step / unit {
                    -1 => every(-1, tile.len, source, target),
                    2 => every(2, tile.len, source, target),
                    3 => every(3, tile.len, source, target),
                    4 => every(4, tile.len, source, target),
                    step => every(step, tile.len, source, target),
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn every<T>(step: isize, len: usize, source: *const T, target: *mut T) {
    for k in 0..len {
        // SAFETY: the caller vouches for `len` elements of each.
        unsafe { target.add(k).write(source.offset(k as isize * step).read()) };
    }
}

/// Weaves `K` dense runs of `len` into one.
#[inline(always)]
unsafe fn interleave<T, const K: usize>(len: usize, from: Span, to: Span) {
    for row in 0..len {
        for k in 0..K {
            // SAFETY: the caller vouches for the runs.
            unsafe { (to.start as *mut T).add(row * K + k).write((from.at(0, k) as *const T).add(row).read()) };
        }
    }
}

/// Transposes one square of vectors, or as much of it as is left.
#[inline(always)]
unsafe fn transpose<S: Simd, V: SimdBase<S>>(simd: S, rows: usize, len: usize, from: Span, to: Span) {
    let mut square = [V::splat(simd, Default::default()); 16];
    for (k, vector) in square.iter_mut().enumerate().take(V::LEN) {
        // SAFETY: the column is inside the tile.
        *vector = unsafe { load(simd, from.at(0, k.min(len - 1)), rows) };
    }
    for _ in 0..V::LEN.ilog2() {
        let before = square;
        for k in 0..V::LEN / 2 {
            (square[2 * k], square[2 * k + 1]) = before[k].interleave(before[k + V::LEN / 2]);
        }
    }
    for (k, &vector) in square.iter().enumerate().take(V::LEN) {
        if k < rows {
            // SAFETY: the row is inside the tile.
            unsafe { store(to.at(k, 0), len, vector) };
        }
    }
}

pub(super) unsafe fn split(isa: Isa, dtype: DType, tile: Tile, spans: [Span; 3]) {
    // SAFETY: the caller's contract is passed on.
    with_real!(dtype, T => dispatch!(isa, simd => unsafe { weave::<_, T, false>(simd, tile, spans) }));
}

pub(super) unsafe fn join(isa: Isa, dtype: DType, tile: Tile, [re, im, complex]: [Span; 3]) {
    // SAFETY: the caller's contract is passed on.
    with_real!(dtype, T => dispatch!(isa, simd => unsafe { weave::<_, T, true>(simd, tile, [complex, re, im]) }));
}

/// Splits complex numbers into their parts, or joins them.
#[inline(always)]
unsafe fn weave<S: Simd, T: Real, const JOIN: bool>(simd: S, tile: Tile, spans @ [complex, re, im]: [Span; 3]) {
    let (tile, unit, lanes) = (tile.flattened(spans.iter()), size_of::<T>() as isize, T::Vector::<S>::LEN);
    let is_dense = complex.step == 2 * unit && [re, im].iter().all(|part| part.step == unit || part.step == 0);
    for row in tile.rows() {
        for column in (0..tile.len).step_by(if is_dense { lanes } else { 1 }) {
            let ([at, re_at, im_at], count) = (spans.map(|span| span.at(row, column)), tile.len - column);
            let (second, second_count) = (at + lanes as isize * unit, (2 * count).saturating_sub(lanes));
            // SAFETY: only `count` numbers are touched, which are inside the tile.
            unsafe {
                if !is_dense && JOIN {
                    write(at, [read::<T>(re_at), read(im_at)]);
                } else if !is_dense {
                    write::<T>(re_at, read(at));
                    write::<T>(im_at, read(at + unit));
                } else if JOIN {
                    let reals: T::Vector<S> = fetch(simd, re_at, re.step, count);
                    let (low, high) = reals.interleave(fetch::<S, T::Vector<S>>(simd, im_at, im.step, count));
                    store(at, 2 * count, low);
                    store(second, second_count, high);
                } else {
                    let low: T::Vector<S> = load(simd, at, 2 * count);
                    let (reals, imaginaries) = low.deinterleave(load::<S, T::Vector<S>>(simd, second, second_count));
                    store(re_at, count, reals);
                    store(im_at, count, imaginaries);
                }
            }
        }
    }
}
