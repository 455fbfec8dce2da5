//! What is multiplied, and where it lies.

use crate::cpu::kernels::lanes::Span;
use crate::dtype::DType;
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

/// `count` products, each `shifts` bytes on from the last in the left, the right and the output.
#[derive(Clone, Copy)]
pub(crate) struct Repeat {
    pub count: usize,
    pub shifts: [isize; 3],
}

impl Repeat {
    pub const ONCE: Self = Self { count: 1, shifts: [0; 3] };
}

/// The arithmetic of a product, and the types that it reads.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Arithmetic {
    pub pairing: Pairing,
    pub dtype: DType,
    /// Each of these is `dtype`, or a 16-bit float if that is `F32`.
    pub left: DType,
    pub right: DType,
}

impl Arithmetic {
    pub fn transposed(self) -> Self {
        Self { pairing: self.pairing.swapped(), left: self.right, right: self.left, ..self }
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

    pub fn transposed(self) -> Self {
        let (left, right, output) = (self.right.transposed(), self.left.transposed(), self.output.transposed());
        Self { rows: self.columns, columns: self.rows, depth: self.depth, left, right, output }
    }

    /// Up to `most` rows, from `first` on.
    #[inline(always)]
    pub fn rows_from(mut self, first: usize, most: usize) -> Self {
        self.rows = most.min(self.rows - first);
        self.shifted([self.left.row, 0, self.output.row], first)
    }

    #[inline(always)]
    pub fn columns_from(mut self, first: usize, most: usize) -> Self {
        self.columns = most.min(self.columns - first);
        self.shifted([0, self.right.step, self.output.step], first)
    }

    #[inline(always)]
    pub fn depth_from(mut self, first: usize, most: usize) -> Self {
        self.depth = most.min(self.depth - first);
        self.shifted([self.left.step, self.right.row, 0], first)
    }
}
