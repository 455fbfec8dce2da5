//! The part of a matrix that is left shrinks with each step, but a plan is for one size. So the steps are taken in runs,
//! each on all that was left when it began. Its finished rows and columns meet zeros, and are never read again.

use std::ops::Range;

use crate::dim::Dim;

/// A run takes this share of the steps that are left, which wastes a third of its work.
const SHARE: usize = 4;
/// Fewer steps than this would not pay for their plans.
const FEWEST_STEPS: usize = 48;

pub(super) struct Window {
    /// The first row and column.
    pub corner: usize,
    /// Counted from the corner.
    pub steps: Range<usize>,
    pub rows: Dim,
    pub columns: Dim,
}

/// The runs of `steps` steps, each of which finishes a row, and perhaps a column.
pub(super) fn windows(steps: usize, [rows, columns]: [usize; 2], loses_columns: bool) -> Vec<Window> {
    let (mut all, mut corner) = (Vec::new(), 0);
    while corner < steps {
        let count = ((steps - corner) / SHARE).max(FEWEST_STEPS).min(steps - corner);
        let columns = if loses_columns { columns - corner } else { columns };
        all.push(Window { corner, steps: 0..count, rows: Dim::fresh(rows - corner), columns: Dim::fresh(columns) });
        corner += count;
    }
    all
}
