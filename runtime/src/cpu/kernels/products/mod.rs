//! Sums over pairs of a row and a column.

pub(super) mod gemm;
pub(super) mod pairwise;
