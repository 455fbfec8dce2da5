//! Runs the rows of a sort in parallel.

use super::batch::offsets;
use super::parallel::for_each_range;
use crate::cpu::kernels::{Isa, Sorter, Span};
use crate::cpu::schedule::Sort;
use crate::error::Result;

/// # Safety
/// `starts` are the addresses of the task's operands, which are laid out as `sort` says.
pub(super) unsafe fn run(_: Isa, sort: &Sort, starts: [isize; 2], cycles: f64) -> Result<()> {
    for_each_range(sort.batch.iter().map(|axis| axis.0).product(), cycles, |rows| {
        let mut sorter = Sorter::new(sort.keys, sort.rows[0].0)?;
        let ((fastest, strides), mut offsets, mut left) =
            (sort.batch.last().copied().unwrap_or((1, [0; 2])), [0; 2], 0);
        for row in rows {
            // Short rows cannot afford a division each.
            (offsets, left) = match left {
                0 => (self::offsets(row, &sort.batch), fastest - 1 - row % fastest),
                _ => ([offsets[0] + strides[0], offsets[1] + strides[1]], left - 1),
            };
            let [values, output] = [0, 1].map(|k| Span::new(starts[k] + offsets[k], 0, sort.rows[k].1));
            // SAFETY: the row lies inside the caller's operands, and no two share an output.
            unsafe { sorter.sort(values, sort.rows[0].0, output, sort.rows[1].0, sort.descending) };
        }
        Ok(())
    })
}
