//! Shares the rows of a sort between threads, or each row if there are few.

use std::ops::Range;

use super::batch::offsets;
use super::parallel::for_each_range;
use super::scratch::Scratch;
use crate::cpu::kernels::{Isa, Span, Spread};
use crate::cpu::schedule::Sort;
use crate::error::Result;

/// Rows with fewer values are not worth sharing.
const SHARED_FROM: usize = 1 << 15;

/// # Safety
/// `starts` are the addresses of the task's operands, which are laid out as `sort` says.
pub(super) unsafe fn run(isa: Isa, sort: &Sort, starts: [isize; 2], cycles: f64) -> Result<()> {
    let (sorter, count) = (sort.sorter, sort.batch.iter().map(|axis| axis.0).product::<usize>());
    let (fastest, strides) = sort.batch.last().copied().unwrap_or((1, [0; 2]));
    let shares_rows = sorter.len >= SHARED_FROM && cycles > 0.0 && count < rayon::current_num_threads();
    let spread = |parts: usize, job: &(dyn Fn(Range<usize>) + Sync)| {
        // The job cannot fail.
        let _ = for_each_range(parts, cycles / count as f64, |range| {
            job(range);
            Ok(())
        });
    };
    for_each_range(count, if shares_rows { 0.0 } else { cycles }, |range| {
        let scratch = Scratch::new(sorter.scratch_bytes())?;
        let mut row = range.start;
        while row < range.end {
            let rows = sorter.rows_at_once().min(range.end - row).min(fastest - row % fastest);
            let offsets = offsets(row, &sort.batch);
            let spans = [0, 1].map(|k| Span::new(starts[k] + offsets[k], strides[k], sort.rows[k].1));
            // SAFETY: the rows lie inside the caller's operands, and no two share an output.
            unsafe { sorter.sort(isa, rows, spans, scratch.address(), shares_rows.then_some(&spread as Spread)) };
            row += rows;
        }
        Ok(())
    })
}
