//! A matrix product's axes, merged into rows, columns, depth and batch, and cut into pieces by size.

use std::cmp::Reverse;

use crate::cpu::kernels::{Arithmetic, Matrices, Method, PANEL_COLUMNS, Roundings, Span, unit};
use crate::format::UnitSum;
use crate::plan::Adding;
use crate::tensor::Strides;

/// A size, and the bytes per index in the left operand, the right one and the output. Then the positions per index
/// in the draws of the sums, and in those of the products; or, on a unit, the bytes per index in the start.
type Axis = (usize, [isize; 5]);

const NO_AXIS: Axis = (1, [0; 5]);

/// Roughly the time of a term of a rounded sum, over that of a plain one.
pub(super) const ROUNDED_EFFORT: usize = 16;

/// The multiplications of a piece that runs at full speed, and of one that is still worth a thread.
const LARGE_PIECE: usize = 1 << 26;
const SMALL_PIECE: usize = 1 << 22;
/// A product is cut into this many pieces, if they are still worth a thread.
const FEWEST_PIECES: usize = 4;
/// A large piece has no more rows and columns than these. Each piece packs its own columns, so it has more rows.
const LARGE_SIDES: [usize; 2] = [512, 256];
/// The elements of a streamed operand that are worth a thread.
const STREAMED_PIECE: usize = 1 << 17;
/// The columns of a streamed piece: enough for long runs in memory, and few enough for its totals to stay in cache.
const STREAMED_COLUMNS: std::ops::RangeInclusive<usize> = 256..=2048;

pub(crate) struct Product {
    pub arithmetic: Arithmetic,
    pub method: Method,
    pub matrices: Matrices,
    /// Whether the task's second operand is the left matrix.
    pub swapped: bool,
    pub piece: [usize; 2],
    /// The working memory that one piece needs.
    pub scratch_bytes: usize,
    pub batch: Vec<Axis>,
    pub order: Order,
}

/// What holds the terms to their order.
pub(crate) enum Order {
    Free,
    Rounded(Box<Rounded>),
    /// The span is that of the start, which is the task's operand [`START`].
    Unit(UnitSum, Span),
}

pub(crate) const START: usize = 3;

pub(crate) struct Rounded {
    pub roundings: Roundings,
    /// For the sums and for the products: the task's operand that is their positions, which their key follows.
    pub draws: [Option<usize>; 2],
    /// For each of those, the positions from one row, one column and one term to the next.
    pub strides: [[isize; 3]; 2],
}

/// `sides` says which operands each axis moves, for their strides may be 0 on axes that they have.
pub(super) fn compile(
    mut arithmetic: Arithmetic,
    adding: Adding,
    domain: &[usize],
    strides: &[Strides],
    sides: [u128; 3],
) -> Product {
    let mut spare = (sides.len()..).step_by(2);
    let draws = match adding {
        Adding::Free => [None; 2],
        Adding::Rounded(sum) => sum.draws().map(|draws| if draws { spare.next() } else { None }),
        Adding::Unit(_) => [Some(START), None],
    };
    let operands = [Some(0), Some(1), Some(2), draws[0], draws[1]];
    let strides_of = |axis: usize| operands.map(|operand| operand.map_or(0, |operand| strides[operand][axis]));
    let merged = |has: [bool; 3]| {
        let axes = (0..domain.len()).filter(|&axis| domain[axis] > 1 && sides.map(|side| side >> axis & 1 == 1) == has);
        let mut axes: Vec<Axis> = axes.map(|axis| (domain[axis], strides_of(axis))).collect();
        // The summed axes have no stride in the output, and keep the order in which they were packed.
        axes.sort_by_key(|axis| Reverse(axis.1[2].unsigned_abs()));
        axes.dedup_by(|inner, outer| {
            let continues = inner.1.map(|stride| stride.wrapping_mul(inner.0 as isize)) == outer.1;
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
    let summed = merged([true, true, false]);
    assert!(summed.len() <= 1, "the summed axes of a product run together");
    let depth = summed.first().copied().unwrap_or(NO_AXIS);
    batch.sort_by_key(|axis| Reverse(axis.1[2].unsigned_abs()));

    let span = |k: usize, row: Axis, step: Axis| Span::new(0, row.1[k], step.1[k]);
    let (left, right, output) = (span(0, rows, depth), span(1, depth, columns), span(2, rows, columns));
    let mut matrices = Matrices { rows: rows.0, columns: columns.0, depth: depth.0, left, right, output };
    let swapped = is_better_transposed(arithmetic, matrices);
    if swapped {
        (arithmetic, matrices) = (arithmetic.transposed(), matrices.transposed());
        batch.iter_mut().for_each(|axis| axis.1.swap(0, 1));
        std::mem::swap(&mut rows, &mut columns);
    }
    let (method, count) = (Method::choose(arithmetic, &matrices), batch.iter().map(|axis| axis.0).product());
    let piece = match method {
        _ if adding != Adding::Free => blocked_piece(matrices, count, arithmetic.dtype.size() * ROUNDED_EFFORT),
        Method::Blocked => blocked_piece(matrices, count, arithmetic.dtype.size()),
        Method::ByRows | Method::ByColumns => [matrices.rows, streamed_columns(matrices, count, method)],
    };
    let largest = Matrices { rows: piece[0], columns: piece[1], ..matrices };
    let (order, scratch_bytes) = match adding {
        Adding::Free => (Order::Free, method.scratch_bytes(arithmetic, &largest)),
        Adding::Rounded(sum) => {
            let strides = [3, 4].map(|k| [rows, columns, depth].map(|axis| axis.1[k]));
            (Order::Rounded(Box::new(Rounded { roundings: Roundings::new(sum, arithmetic.dtype), draws, strides })), 0)
        }
        Adding::Unit(mut sum) => {
            sum.factors.rotate_left(swapped.into());
            (Order::Unit(sum, span(START, rows, columns)), unit::scratch_bytes(&largest))
        }
    };
    Product { arithmetic, method, matrices, swapped, piece, scratch_bytes, batch, order }
}

/// The operand that is streamed must be the right one. Failing that, the output's rows should be dense.
fn is_better_transposed(arithmetic: Arithmetic, matrices: Matrices) -> bool {
    let Matrices { rows, columns, output, .. } = matrices;
    let streams_right = Method::choose(arithmetic, &matrices) != Method::Blocked;
    let streams_left = Method::choose(arithmetic.transposed(), &matrices.transposed()) != Method::Blocked;
    if streams_left != streams_right {
        return streams_left;
    }
    rows > 1 && (output.row.unsigned_abs() < output.step.unsigned_abs() || columns == 1)
}

/// The rows and columns of one piece. It depends on sizes alone, so the bits do not depend on the threads.
fn blocked_piece(Matrices { rows, columns, depth, .. }: Matrices, batch: usize, size: usize) -> [usize; 2] {
    let mut piece = [rows, columns];
    loop {
        let pieces = batch.saturating_mul(rows.div_ceil(piece[0]) * columns.div_ceil(piece[1]));
        let work = (piece[0] * piece[1]).saturating_mul(depth * size / size_of::<f32>());
        let longer = usize::from(piece[1] * LARGE_SIDES[0] > piece[0] * LARGE_SIDES[1] && piece[1] > PANEL_COLUMNS);
        let is_large = work > LARGE_PIECE && piece[longer] > LARGE_SIDES[longer];
        let is_too_few = pieces < FEWEST_PIECES && work > SMALL_PIECE && piece[longer] >= PANEL_COLUMNS;
        if !is_large && !is_too_few {
            return piece;
        }
        piece[longer] = piece[longer].div_ceil(2).next_multiple_of([2, PANEL_COLUMNS][longer]);
    }
}

fn streamed_columns(Matrices { columns, depth, .. }: Matrices, batch: usize, method: Method) -> usize {
    let mut wanted = STREAMED_PIECE / depth;
    if method == Method::ByRows {
        let share = columns.div_ceil(FEWEST_PIECES.div_ceil(batch));
        wanted = wanted.max(share).clamp(*STREAMED_COLUMNS.start(), *STREAMED_COLUMNS.end());
    }
    wanted.max(1).next_multiple_of(PANEL_COLUMNS).min(columns)
}
