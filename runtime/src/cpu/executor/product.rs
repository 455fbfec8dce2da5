//! Runs the pieces of a product in parallel.

use super::batch::offsets;
use super::parallel::for_each_range;
use super::scratch::Scratch;
use crate::cpu::kernels::{Isa, Repeat};
use crate::cpu::schedule::Product;
use crate::error::Result;

/// The kernel may pass over a batch once for each part of its columns, so the batch should stay in cache.
const MOST_AT_ONCE: usize = 64;

/// # Safety
/// `starts` are the addresses of the task's two operands and its output, laid out as `product` says.
pub(super) unsafe fn run(isa: Isa, product: &Product, mut starts: [isize; 3], cycles: f64) -> Result<()> {
    let &Product { arithmetic, method, matrices, piece: [rows, columns], ref batch, .. } = product;
    if product.swapped {
        starts.swap(0, 1);
    }
    let whole = matrices.shifted(starts, 1);
    let across = whole.columns.div_ceil(columns);
    let pieces = whole.rows.div_ceil(rows) * across;
    let (fastest, shifts) = batch.last().copied().unwrap_or((1, [0; 3]));
    for_each_range(pieces * batch.iter().map(|axis| axis.0).product::<usize>(), cycles, |range| {
        let scratch = Scratch::new(product.scratch_bytes)?;
        let mut next = range.start;
        while next < range.end {
            let (entry, row, column) = (next / pieces, next % pieces / across * rows, next % across * columns);
            let piece = whole.rows_from(row, rows).columns_from(column, columns).shifted(offsets(entry, batch), 1);
            // Whole small matrices go to the kernel many at a time.
            let count =
                if pieces == 1 { (fastest - entry % fastest).min(range.end - next).min(MOST_AT_ONCE) } else { 1 };
            // SAFETY: the pieces lie inside the caller's matrices, and no two share an output.
            unsafe { method.multiply(isa, arithmetic, piece, Repeat { count, shifts }, scratch.address()) };
            next += count;
        }
        Ok(())
    })
}
