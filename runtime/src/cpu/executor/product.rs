//! Runs the pieces of a product in parallel.

use super::batch::offsets;
use super::parallel::for_each_range;
use super::scratch::Scratch;
use crate::cpu::kernels::{Draws, Isa, Repeat, unit};
use crate::cpu::schedule::{Order, Product, START};
use crate::error::Result;

/// The kernel may pass over a batch once for each part of its columns, so the batch should stay in cache.
const MOST_AT_ONCE: usize = 64;

/// # Safety
/// `address` gives those of the task's operands, which are laid out as `product` says.
pub(super) unsafe fn run(isa: Isa, product: &Product, address: &dyn Fn(usize) -> isize, cycles: f64) -> Result<()> {
    let &Product { arithmetic, method, matrices, piece: [rows, columns], ref batch, .. } = product;
    let starts = if product.swapped { [1, 0, 2] } else { [0, 1, 2] }.map(address);
    let mut draws = [Draws::default(); 2];
    if let Order::Rounded(rounded) = &product.order {
        for ((draws, operand), strides) in draws.iter_mut().zip(rounded.draws).zip(rounded.strides) {
            let Some(operand) = operand else { continue };
            // SAFETY: the caller vouches for the key.
            let key = unsafe { (address(operand + 1) as *const u64).read() };
            *draws = Draws { key, first: address(operand), strides };
        }
    }
    let first_start = if let Order::Unit(..) = product.order { address(START) } else { 0 };
    let whole = matrices.shifted(starts, 1);
    let across = whole.columns.div_ceil(columns);
    let pieces = whole.rows.div_ceil(rows) * across;
    let (fastest, [left, right, output, ..]) = batch.last().copied().unwrap_or((1, [0; 5]));
    let shifts = [left, right, output];
    for_each_range(pieces * batch.iter().map(|axis| axis.0).product::<usize>(), cycles, |range| {
        let scratch = Scratch::new(product.scratch_bytes)?;
        let mut next = range.start;
        while next < range.end {
            let (entry, row, column) = (next / pieces, next % pieces / across * rows, next % across * columns);
            let [left, right, output, sums, products] = offsets(entry, batch);
            let piece = whole.rows_from(row, rows).columns_from(column, columns).shifted([left, right, output], 1);
            let mut count = 1;
            // SAFETY: the pieces lie inside the caller's matrices, and no two share an output.
            unsafe {
                match product.order {
                    Order::Free => {
                        // Whole small matrices go to the kernel many at a time.
                        if pieces == 1 {
                            count = (fastest - entry % fastest).min(range.end - next).min(MOST_AT_ONCE);
                        }
                        method.multiply(isa, arithmetic, piece, Repeat { count, shifts }, scratch.address());
                    }
                    Order::Rounded(ref rounded) => {
                        let draws = [draws[0].shifted(sums), draws[1].shifted(products)];
                        rounded.roundings.multiply(isa, piece, draws.map(|draws| draws.at([row, column, 0])));
                    }
                    Order::Unit(sum, mut start) => {
                        start.start = start.at(row, column) + first_start + sums;
                        unit::multiply(isa, sum, piece, start, scratch.address());
                    }
                }
            }
            next += count;
        }
        Ok(())
    })
}
