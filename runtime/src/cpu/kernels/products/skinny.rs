//! A few rows times a large matrix. Its time is that of reading the matrix, so that is read once, where it lies.

use fearless_simd::prelude::*;

use super::matrices::{Arithmetic, Matrices, Repeat};
use super::outer::{self, Panels, WIDE_ROWS};
use super::pack;
use super::stored::{Stored, with_stored};
use crate::cpu::kernels::lanes::vector::{Lane, Real, has_many_registers, load, prefetch, read, splat, write};
use crate::cpu::kernels::lanes::{Isa, Span, dispatch};

/// The depth for which the left operand is packed at once.
const DEPTH: usize = 4096;
/// The rows of the right operand that are read side by side, if the hardware fetches them and if the kernel does.
const STREAMS: usize = 8;
const FETCHED_STREAMS: usize = 4;
/// The columns whose dot products are taken together, at most. The next as many are fetched meanwhile.
const DOT_COLUMNS: usize = 4;
/// A deep sum reads more rows than that, so that no more than this many totals are added in a chain.
const CHAIN: usize = 1024;

pub(super) fn scratch_bytes(arithmetic: Arithmetic, whole: &Matrices) -> usize {
    whole.rows * whole.depth.min(DEPTH) * arithmetic.dtype.size()
}

/// Gives `run` each part of the depth, with dense left rows of the working type, and says whether it continues.
unsafe fn each_part(isa: Isa, arithmetic: Arithmetic, whole: Matrices, scratch: isize, run: &dyn Fn(Matrices, bool)) {
    let size = arithmetic.dtype.size() as isize;
    for first in (0..whole.depth).step_by(DEPTH) {
        let mut part = whole.depth_from(first, DEPTH);
        if arithmetic.left != arithmetic.dtype || part.left.step != size {
            let packed = Span::new(scratch, part.depth as isize * size, size);
            // SAFETY: the caller vouches for the operand, and `scratch_bytes` has room for the copy.
            unsafe { pack::copy(isa, arithmetic.left, [part.rows, part.depth], part.left, packed) };
            part.left = packed;
        }
        run(part, first > 0);
    }
}

/// Adds multiples of the right operand's rows to the output's. Both are dense, and a whole number of panels long.
pub(super) unsafe fn by_rows(isa: Isa, arithmetic: Arithmetic, whole: Matrices, scratch: isize) {
    let width = outer::panel_bytes(isa) / arithmetic.dtype.size();
    let shifts = [0, width as isize * whole.right.step, width as isize * whole.output.step];
    let repeat = Repeat { count: whole.columns / width, shifts };
    // With one row, loads run far enough ahead of the arithmetic by themselves.
    let (streams, rows_ahead) = if whole.rows == 1 { (STREAMS, 0) } else { (FETCHED_STREAMS, FETCHED_STREAMS) };
    let (streams, ahead) = (streams.max(whole.depth / CHAIN), whole.right.row.wrapping_mul(rows_ahead as isize));
    let run = |part: Matrices, continues: bool| {
        for k in (0..part.depth).step_by(streams) {
            let mut first = Matrices { columns: width, ..part.depth_from(k, streams) };
            first.right.ahead = ahead;
            // SAFETY: the panels are inside the caller's matrices.
            unsafe {
                outer::run_whole(isa, arithmetic.right, &Panels { first, repeat, continues: continues || k > 0 })
            };
        }
    };
    // SAFETY: the caller's contract is passed on.
    unsafe { each_part(isa, arithmetic, whole, scratch, &run) }
}

/// Takes dot products with the right operand's columns, which are dense.
pub(super) unsafe fn by_columns(isa: Isa, arithmetic: Arithmetic, mut whole: Matrices, scratch: isize) {
    whole.right.ahead = whole.right.step.wrapping_mul(DOT_COLUMNS as isize);
    let run = |part: Matrices, continues: bool| {
        // SAFETY: the part is inside the caller's matrices.
        with_stored!(arithmetic.right, T, B => dispatch!(isa, simd => unsafe {
            const COLUMNS: usize = if has_many_registers::<S>() { DOT_COLUMNS } else { DOT_COLUMNS / 2 };
            match part.rows {
                1 => dots::<S, <T as Lane>::Vector<S>, B, 1, DOT_COLUMNS>(simd, &part, continues),
                _ => dots::<S, <T as Lane>::Vector<S>, B, WIDE_ROWS, COLUMNS>(simd, &part, continues),
            }
        }))
    };
    // SAFETY: the caller's contract is passed on.
    unsafe { each_part(isa, arithmetic, whole, scratch, &run) }
}

/// All the dot products, in blocks of `R` rows and `C` columns with the depth along the lanes.
#[inline(always)]
unsafe fn dots<S: Simd, V: SimdFloat<S, Element: Real>, B: Stored, const R: usize, const C: usize>(
    simd: S,
    whole: &Matrices,
    continues: bool,
) {
    let (zero, in_vectors): (V, _) = (splat(simd, 0.0), whole.depth / V::LEN * V::LEN);
    let (size, stored_size) = (size_of::<V::Element>(), B::size(size_of::<V::Element>()));
    for column in (0..whole.columns).step_by(C) {
        for row in (0..whole.rows).step_by(R) {
            let Matrices { rows, columns, depth, left, right, output } =
                whole.columns_from(column, C).rows_from(row, R);
            let mut totals = [[zero; C]; R];
            // SAFETY: every position is inside the caller's matrices. Past the last row or column, that is read again.
            unsafe {
                for k in (0..in_vectors).step_by(V::LEN) {
                    let mut vectors = [zero; C];
                    for (c, vector) in vectors.iter_mut().enumerate() {
                        let at = right.at(0, c.min(columns - 1)) + (k * stored_size) as isize;
                        prefetch(at.wrapping_add(right.ahead), 1);
                        *vector = B::load(simd, at, V::LEN);
                    }
                    for (r, totals) in totals.iter_mut().enumerate() {
                        let a: V = load(simd, left.at(r.min(rows - 1), 0) + (k * size) as isize, V::LEN);
                        for c in 0..C {
                            totals[c] = a.mul_add(vectors[c], totals[c]);
                        }
                    }
                }
                // Only this copy is indexed at run time, so the totals above stay in registers.
                let finished = std::hint::black_box(totals);
                for (r, finished) in finished.iter().enumerate().take(rows) {
                    for (c, &(mut total)) in finished.iter().enumerate().take(columns) {
                        if in_vectors < depth {
                            let a: V = load(simd, left.at(r, in_vectors), depth - in_vectors);
                            total =
                                a.mul_add(B::load::<S, V>(simd, right.at(in_vectors, c), depth - in_vectors), total);
                        }
                        let (sum, at) = (total.reduce_sum(), output.at(r, c));
                        write(at, if continues { sum.plus(read(at)) } else { sum });
                    }
                }
            }
        }
    }
}
