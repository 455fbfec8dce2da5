//! Sums over pairs of a row and a column, with a block of totals held in registers.

use std::mem::MaybeUninit;

use fearless_simd::prelude::*;

use super::gemm::Matrices;
use crate::cpu::kernels::lanes::vector::{Lane, Real, has_many_registers, load, read, splat, store, with_real, write};
use crate::cpu::kernels::lanes::{Isa, Span, Tile, dispatch};
use crate::cpu::kernels::memory::moves;
use crate::dtype::DType;
use crate::plan::Pairing;

/// The rows of totals in one block.
const ROWS: usize = 4;
/// The right operand is packed this many rows at a time, each of up to four vectors.
const DEPTH: usize = 128;

#[repr(align(64))]
struct Panel(#[expect(dead_code, reason = "reached by address")] MaybeUninit<[u8; DEPTH * 256]>);

pub(crate) unsafe fn run(
    isa: Isa,
    pairing: Pairing,
    dtype: DType,
    matrices: Matrices,
    count: usize,
    batch: [isize; 3],
) {
    macro_rules! summing {
        (|$total:ident, $a:ident, $b:ident| $next:expr) => {
            with_real!(dtype, T => dispatch!(isa, simd => {
                let mut panel = Panel(MaybeUninit::uninit());
                for index in 0..count {
                    let matrices = matrices.shifted(batch, index);
                    // SAFETY: the caller's contract is passed on.
                    unsafe { sum_pairs(isa, simd, matrices, &raw mut panel as isize, #[inline(always)] |$total, $a: <T as Lane>::Vector<S>, $b| $next) };
                }
            }))
        };
    }
    match pairing {
        Pairing::Product { .. } => summing!(|total, a, b| a.mul_add(b, total)),
        Pairing::Distance => summing!(|total, a, b| (a - b).abs() + total),
        Pairing::SquaredDistance => summing!(|total, a, b| (a - b).mul_add(a - b, total)),
    }
}

#[inline(always)]
unsafe fn sum_pairs<S: Simd, V: SimdFloat<S, Element: Real>>(
    isa: Isa,
    simd: S,
    whole: Matrices,
    panel: isize,
    next: impl Fn(V, V, V) -> V + Copy,
) {
    let (unit, wide) = (size_of::<V::Element>(), if has_many_registers::<S>() { 4 } else { 2 } * V::LEN);
    let mut column = 0;
    while column < whole.columns {
        let columns = if whole.columns - column >= wide { wide } else { V::LEN.min(whole.columns - column) };
        for first in (0..whole.depth).step_by(DEPTH) {
            let mut part = Matrices { columns, depth: DEPTH.min(whole.depth - first), ..whole };
            part.left.start = whole.left.at(0, first);
            part.right.start = whole.right.at(first, column);
            part.output.start = whole.output.at(0, column);
            // SAFETY: the part is inside the caller's matrices, and its right operand fits the panel.
            unsafe {
                if part.right.step != unit as isize || whole.rows > 32 {
                    let packed = Span::new(panel, (columns * unit) as isize, unit as isize);
                    moves::copy(isa, unit, Tile::new(part.depth, columns), moves::ONE_PLANE, [part.right, packed]);
                    part.right = packed;
                }
                if columns <= V::LEN {
                    sum_columns::<S, V, 1>(simd, part, columns, first > 0, next);
                } else if const { has_many_registers::<S>() } {
                    sum_columns::<S, V, 4>(simd, part, V::LEN, first > 0, next);
                } else {
                    sum_columns::<S, V, 2>(simd, part, V::LEN, first > 0, next);
                }
            }
        }
        column += columns;
    }
}

/// Every row, for `N` vectors of `count` columns. The right operand's rows are dense.
#[inline(always)]
unsafe fn sum_columns<S: Simd, V: SimdFloat<S, Element: Real>, const N: usize>(
    simd: S,
    Matrices { rows, depth, left, right, output, .. }: Matrices,
    count: usize,
    adds_to_output: bool,
    next: impl Fn(V, V, V) -> V,
) {
    let zero: V = splat(simd, 0.0);
    for first in (0..rows).step_by(ROWS) {
        let mut totals = [[zero; N]; ROWS];
        // Past the last row, that row is computed again and dropped.
        let starts: [isize; ROWS] = std::array::from_fn(|row| left.at((first + row).min(rows - 1), 0));
        // SAFETY: every position is inside the caller's matrices.
        unsafe {
            for k in 0..depth {
                let mut b = [zero; N];
                for (n, b) in b.iter_mut().enumerate() {
                    *b = load(simd, right.at(k, 0) + (n * size_of::<V>()) as isize, count);
                }
                for row in 0..ROWS {
                    let a = V::splat(simd, read(starts[row] + left.step * k as isize));
                    for n in 0..N {
                        totals[row][n] = next(totals[row][n], a, b[n]);
                    }
                }
            }
            for (row, totals) in totals.into_iter().enumerate() {
                for (n, total) in totals.into_iter().enumerate() {
                    if first + row < rows {
                        put(
                            simd,
                            Span { start: output.at(first + row, n * V::LEN), ..output },
                            count,
                            total,
                            adds_to_output,
                        );
                    }
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn put<S: Simd, V: SimdFloat<S, Element: Real>>(simd: S, output: Span, count: usize, total: V, adds: bool) {
    #[inline(never)]
    unsafe fn put_strided<T: Real>(output: Span, totals: &[T], adds: bool) {
        for (k, &total) in totals.iter().enumerate() {
            // SAFETY: the caller vouches for these outputs.
            unsafe { write(output.at(0, k), if adds { total + read::<T>(output.at(0, k)) } else { total }) };
        }
    }
    // SAFETY: the caller vouches for `count` outputs.
    unsafe {
        if output.step != size_of::<V::Element>() as isize {
            return put_strided(output, &total.to_array().as_ref()[..count], adds);
        }
        store(output.start, count, if adds { total + load::<S, V>(simd, output.start, count) } else { total });
    }
}
