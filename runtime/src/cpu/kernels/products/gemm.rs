//! Matrix products: the library's for large ones, and ours for small ones and for distances.

use super::pairwise;
use crate::cpu::kernels::lanes::{Isa, Span};
use crate::dtype::{DType, Element};
use crate::plan::Pairing;

/// `output[rows, columns]` from `left[rows, depth]` and `right[depth, columns]`. No size is 0.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Matrices {
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
    pub left: Span,
    pub right: Span,
    pub output: Span,
}

/// Runs `count` products, each `batch` bytes on from the last in the left, right and output.
pub(crate) unsafe fn multiply(
    isa: Isa,
    pairing: Pairing,
    dtype: DType,
    matrices: Matrices,
    count: usize,
    batch: [isize; 3],
) {
    // Below this, the library spends longer choosing and packing than multiplying.
    const SMALL: usize = 24 * 24 * 24;
    let is_small = matrices.rows * matrices.columns * matrices.depth <= SMALL && !dtype.is_complex();
    // SAFETY: the caller's contract is passed on.
    unsafe {
        let (Pairing::Product { conjugate }, false) = (pairing, is_small) else {
            return pairwise::run(isa, pairing, dtype, matrices, count, batch);
        };
        for index in 0..count {
            let matrices = matrices.shifted(batch, index);
            match dtype {
                DType::F32 => by_library(matrices, conjugate, 1f32),
                DType::F64 => by_library(matrices, conjugate, 1f64),
                DType::C64 => by_library(matrices, conjugate, gemm::c32::ONE),
                _ => by_library(matrices, conjugate, gemm::c64::ONE),
            }
        }
    }
}

impl Matrices {
    #[inline(always)]
    pub fn shifted(mut self, [left, right, output]: [isize; 3], times: usize) -> Self {
        self.left.start += left * times as isize;
        self.right.start += right * times as isize;
        self.output.start += output * times as isize;
        self
    }
}

unsafe fn by_library<T: Element>(matrices: Matrices, [conjugate_left, conjugate_right]: [bool; 2], one: T) {
    let Matrices { rows, columns, depth, left, right, output } = matrices;
    let unit = size_of::<T>() as isize;
    // SAFETY: the caller vouches for the three matrices. The output is not read, and gets `one × product`.
    unsafe {
        gemm::gemm(
            rows,
            columns,
            depth,
            output.start as *mut T,
            output.step / unit,
            output.row / unit,
            false,
            left.start as *const T,
            left.step / unit,
            left.row / unit,
            right.start as *const T,
            right.step / unit,
            right.row / unit,
            T::default(),
            one,
            false,
            conjugate_left,
            conjugate_right,
            gemm::Parallelism::None,
        );
    }
}
