//! A matrix product's axes, merged into rows, columns, depth and batch, and cut into pieces by size.

use std::cmp::Reverse;

use crate::cpu::kernels::{Matrices, Span};
use crate::dtype::DType;
use crate::plan::Pairing;
use crate::tensor::Strides;

/// A size, and the bytes per index in the left operand, the right one and the output.
type Axis = (usize, [isize; 3]);

const NO_AXIS: Axis = (1, [0; 3]);

/// The multiplications of a piece that runs at full speed, and of one that is still worth a thread.
const LARGE_PIECE: usize = 1 << 26;
const SMALL_PIECE: usize = 1 << 22;

pub(crate) struct Product {
    pub pairing: Pairing,
    pub dtype: DType,
    pub matrices: Matrices,
    /// Whether the task's second operand is the left matrix.
    pub swapped: bool,
    pub piece: [usize; 2],
    /// Sizes, and bytes per index in the left, right and output.
    pub batch: Vec<(usize, [isize; 3])>,
}

/// `sides` says which operands each axis moves, for their strides may be 0 on axes that they have.
pub(super) fn compile(
    mut pairing: Pairing,
    dtype: DType,
    domain: &[usize],
    strides: &[Strides],
    sides: [u128; 3],
) -> Product {
    let merged = |has: [bool; 3]| {
        let axes = (0..domain.len()).filter(|&axis| domain[axis] > 1 && sides.map(|side| side >> axis & 1 == 1) == has);
        let mut axes: Vec<Axis> = axes.map(|axis| (domain[axis], [0, 1, 2].map(|k| strides[k][axis]))).collect();
        // The summed axes have no stride in the output, and keep the order in which they were packed.
        axes.sort_by_key(|axis| Reverse(axis.1[2].unsigned_abs()));
        axes.dedup_by(|inner, outer| {
            let continues = inner.1.map(|stride| stride * inner.0 as isize) == outer.1;
            *outer = if continues { (outer.0 * inner.0, inner.1) } else { *outer };
            continues
        });
        axes
    };
    let mut batch = merged([true; 3]);
    let mut longest = |mut axes: Vec<Axis>| {
        let best = (0..axes.len()).max_by_key(|&k| (axes[k].0.min(32), Reverse(axes[k].1[2].unsigned_abs())));
        let chosen = best.map_or(NO_AXIS, |k| axes.remove(k));
        batch.extend(axes);
        chosen
    };
    let (mut rows, mut columns) = (longest(merged([true, false, true])), longest(merged([false, true, true])));
    let mut depth = merged([true, true, false]).pop().unwrap_or(NO_AXIS);
    batch.sort_by_key(|axis| Reverse(axis.1[2].unsigned_abs()));

    // Columns should be dense in the output. Every pairing is symmetric, so the operands may change places.
    let swapped = rows.0 > 1 && (rows.1[2].unsigned_abs() < columns.1[2].unsigned_abs() || columns.0 == 1);
    if swapped {
        std::mem::swap(&mut rows, &mut columns);
        [&mut rows, &mut columns, &mut depth].into_iter().chain(&mut batch).for_each(|axis| axis.1.swap(0, 1));
        if let Pairing::Product { conjugate } = &mut pairing {
            conjugate.swap(0, 1);
        }
    }
    let span = |k: usize, row: Axis, step: Axis| Span::new(0, row.1[k], step.1[k]);
    let (left, right, output) = (span(0, rows, depth), span(1, depth, columns), span(2, rows, columns));
    let matrices = Matrices { rows: rows.0, columns: columns.0, depth: depth.0, left, right, output };
    let count: usize = batch.iter().map(|axis| axis.0).product();
    Product { pairing, dtype, matrices, swapped, piece: piece(matrices, count, dtype), batch }
}

/// The rows and columns of one piece. It depends on sizes alone, so the bits do not depend on the threads.
fn piece(Matrices { rows, columns, depth, .. }: Matrices, batch: usize, dtype: DType) -> [usize; 2] {
    let mut piece = [rows, columns];
    loop {
        let pieces = batch.saturating_mul(rows.div_ceil(piece[0]) * columns.div_ceil(piece[1]));
        let work = (piece[0] * piece[1]).saturating_mul(depth * dtype.size() / 4);
        let longer = usize::from(piece[1] > piece[0]);
        let is_large = work > LARGE_PIECE && piece[longer] > 256;
        if !(is_large || (pieces < 4 && work > SMALL_PIECE && piece[longer] >= 64)) {
            return piece;
        }
        piece[longer] = piece[longer].div_ceil(2).next_multiple_of(if piece[longer] >= 256 { 64 } else { 16 });
    }
}
