//! Copies between layouts: packing, transposing and interleaving.

use fearless_simd::prelude::*;

use super::short_rows::ShortRows;
use crate::cpu::kernels::lanes::vector::{Lane, fetch, load, map_scalars, store};
use crate::cpu::kernels::lanes::{Isa, Span, Tile, dispatch};

/// Runs `$body` with `$T` naming a plain type of `$size` bytes.
macro_rules! with_size {
    ($size:expr, $T:ident => $body:expr) => {
        $crate::cpu::kernels::memory::moves::with_size!(@each $size, $T, $body, 1 u8, 2 u16, 4 u32, 8 [u32; 2], _ [u64; 2])
    };
    (@each $size:expr, $T:ident, $body:expr, $($bytes:tt $type:ty),*) => {
        match $size { $($bytes => { type $T = $type; $body })* }
    };
}

pub(crate) use with_size;

/// A loop around a tile that a stage walks by itself, so that a small tile does not pay for a call of its own.
#[derive(Clone, Copy)]
pub(crate) struct Plane<'a> {
    pub count: usize,
    /// The bytes that each of the stage's slots advances in a turn. It may be empty if there is one turn.
    pub strides: &'a [isize],
}

impl Plane<'_> {
    #[inline(always)]
    pub fn stride(self, position: usize) -> isize {
        self.strides.get(position).copied().unwrap_or(0)
    }
}

/// The slower one first.
pub(crate) type Planes<'a> = [Plane<'a>; 2];

pub(crate) const ONE_PLANE: Planes = [Plane { count: 1, strides: &[] }; 2];

pub(crate) unsafe fn copy(isa: Isa, size: usize, tile: Tile, [outer, inner]: Planes, [from, to]: [Span; 2]) {
    let [from_strides, to_strides] = [0, 1].map(|position| [outer.stride(position), inner.stride(position)]);
    let [mut from, mut to] = [from, to].map(|span| Span { start: span.at(tile.first, 0), ..span });
    let mut tile = Tile::new(tile.end - tile.first, tile.len).flattened([from, to].iter());
    let unit = size as isize;
    // Rows of the target should be dense, or failing that long.
    if tile.end > 1 && (tile.len == 1 || (to.step != unit && to.row == unit)) {
        (from, to, tile) = (from.transposed(), to.transposed(), Tile::new(tile.len, tile.end));
    }
    macro_rules! each_plane {
        (|$from:ident, $to:ident| $copy:expr) => {
            for i in 0..outer.count as isize {
                for j in 0..inner.count as isize {
                    let $from = Span { start: from.start + i * from_strides[0] + j * from_strides[1], ..from };
                    let $to = Span { start: to.start + i * to_strides[0] + j * to_strides[1], ..to };
                    $copy;
                }
            }
        };
    }
    let fills_lanes = to.step == unit && (size == 4 || (size == 8 && (to.start | from.start) % 8 == 0));
    #[cfg(target_arch = "x86_64")]
    if fills_lanes && matches!(isa, Isa::Avx2(_)) && super::strips::suits(size, tile, from) {
        // SAFETY: the caller's contract is passed on, and `isa` proves the instructions.
        return unsafe { each_plane!(|from, to| super::strips::transpose(size, tile, from, to)) };
    }
    // SAFETY: the caller's contract is passed on. The lane types only carry bits.
    unsafe {
        if !fills_lanes {
            with_size!(size, T => each_plane!(|from, to| map_scalars(tile, [from], to, |[x]: [T; 1]| x)))
        } else if let Some(rows) = ShortRows::of(isa, size, tile, from, to) {
            each_plane!(|from, to| rows.copy(isa, from, to))
        } else if size == 4 {
            dispatch!(isa, simd => each_plane!(|from, to| copy_lanes::<_, f32>(simd, tile, from, to)))
        } else {
            dispatch!(isa, simd => each_plane!(|from, to| copy_lanes::<_, f64>(simd, tile, from, to)))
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
                    from.look_ahead(from.at(row, column), 1);
                    to.put(to.at(row, column), tile.len - column, vector);
                }
            }
        } else if from.row == unit && tile.end > 4 && (tile.len > 4 || tile.len >= lanes / 2) {
            for column in (0..tile.len).step_by(lanes) {
                for row in tile.rows().step_by(lanes) {
                    let [from, to] = [from, to].map(|span| Span { start: span.at(row, column), ..span });
                    match (tile.end - row, tile.len - column) {
                        // Constant sizes spare a whole square its masks.
                        (rows, len) if rows.min(len) >= lanes => {
                            transpose::<S, T::Vector<S>>(simd, lanes, lanes, from, to)
                        }
                        (rows, len) => transpose::<S, T::Vector<S>>(simd, rows, len, from, to),
                    }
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
