//! Copies of operands in the layout and the type that the outer product reads.

use fearless_simd::prelude::*;

use super::stored::{Bf16, F16, Stored};
use crate::cpu::kernels::lanes::vector::{Real, read, store, with_real};
use crate::cpu::kernels::lanes::{Isa, Span, Tile, dispatch};
use crate::cpu::kernels::memory::moves::{self, ONE_PLANE};
use crate::dtype::DType;

/// The side of the squares in which 16-bit floats are widened on their way to being transposed.
const SQUARE: usize = 64;
/// How many rows ahead a copy fetches. Its rows are too short for the hardware to notice them.
const ROWS_AHEAD: isize = 8;

/// Copies `rows` of `len` elements of type `stored` into dense rows of its working type.
pub(super) unsafe fn copy(isa: Isa, stored: DType, [rows, len]: [usize; 2], mut from: Span, to: Span) {
    let size = stored.size() as isize;
    from.ahead = ROWS_AHEAD.wrapping_mul(from.row);
    // SAFETY: the caller's contract is passed on.
    unsafe {
        if !stored.is_half() {
            moves::copy(isa, stored.size(), Tile::new(rows, len), ONE_PLANE, [from, to]);
        } else if from.step == size {
            widen(isa, stored, [rows, len], from, to);
        } else {
            widen_across(isa, stored, [rows, len], from, to);
        }
    }
}

/// The rows of both spans are dense.
unsafe fn widen(isa: Isa, stored: DType, [rows, len]: [usize; 2], from: Span, to: Span) {
    #[inline(always)]
    unsafe fn each<S: Simd, B: Stored>(simd: S, [rows, len]: [usize; 2], from: Span, to: Span) {
        for row in 0..rows {
            for column in (0..len).step_by(S::f32s::LEN) {
                let at = from.at(row, column);
                from.look_ahead(at, 1);
                // SAFETY: the caller vouches for the rest of the row.
                unsafe { store(to.at(row, column), len - column, B::load::<S, S::f32s>(simd, at, len - column)) };
            }
        }
    }
    // SAFETY: the caller's contract is passed on.
    dispatch!(isa, simd => unsafe {
        match stored {
            DType::BF16 => each::<S, Bf16>(simd, [rows, len], from, to),
            _ => each::<S, F16>(simd, [rows, len], from, to),
        }
    })
}

/// Widens down the columns, where an operand whose rows are not dense most often is, and then transposes.
#[inline(never)]
unsafe fn widen_across(isa: Isa, stored: DType, [rows, len]: [usize; 2], from: Span, to: Span) {
    let mut narrow = std::mem::MaybeUninit::<[u16; SQUARE * SQUARE]>::uninit();
    let mut wide = std::mem::MaybeUninit::<[f32; SQUARE * SQUARE]>::uninit();
    let square = |start: isize, size: usize| Span::new(start, (SQUARE * size) as isize, size as isize);
    let narrow = square(narrow.as_mut_ptr() as isize, size_of::<u16>());
    let wide = square(wide.as_mut_ptr() as isize, size_of::<f32>());
    for column in (0..len).step_by(SQUARE) {
        for row in (0..rows).step_by(SQUARE) {
            let (height, width) = (SQUARE.min(rows - row), SQUARE.min(len - column));
            let mut source = Span::new(from.at(row, column), from.step, from.row);
            source.ahead = narrow.row;
            let target = Span { start: to.at(row, column), ..to };
            // SAFETY: the square is inside the caller's spans, and fits both buffers.
            unsafe {
                if source.step != narrow.step {
                    moves::copy(isa, stored.size(), Tile::new(width, height), ONE_PLANE, [source, narrow]);
                    source = narrow;
                }
                widen(isa, stored, [width, height], source, wide);
                moves::copy(isa, size_of::<f32>(), Tile::new(height, width), ONE_PLANE, [wide.transposed(), target]);
            }
        }
    }
}

/// Turns a complex right operand into a real one of twice the depth and columns.
///
/// `panel` has each row `b` with a free row after it, which gets `i b`. The parts of a left element then multiply
/// the two rows, and the totals are complex numbers as they are stored.
pub(super) unsafe fn make_real(isa: Isa, dtype: DType, size: [usize; 2], panel: Span, conjugate: [bool; 2]) {
    #[inline(always)]
    unsafe fn each<T: Real>([depth, columns]: [usize; 2], panel: Span, conjugate: [bool; 2]) {
        let [left_sign, right_sign] = conjugate.map(|conjugate| T::of(if conjugate { -1.0 } else { 1.0 }));
        let opposite = left_sign.times(T::of(-1.0));
        for k in 0..depth {
            let (own, free) = (panel.at(k, 0) as *mut [T; 2], (panel.at(k, 0) + panel.row / 2) as *mut [T; 2]);
            for column in 0..columns {
                // SAFETY: the caller vouches for both rows.
                unsafe {
                    let [re, im] = read::<[T; 2]>(own.add(column) as isize);
                    let im = im.times(right_sign);
                    own.add(column).write([re, im]);
                    free.add(column).write([im.times(opposite), re.times(left_sign)]);
                }
            }
        }
    }
    // SAFETY: the caller's contract is passed on.
    with_real!(dtype, T => dispatch!(isa, _ => unsafe { each::<T>(size, panel, conjugate) }))
}
