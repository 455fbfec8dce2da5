//! Chooses how a product is fed to the registers, and runs it.

pub(crate) use super::blocked::PANEL_COLUMNS;
use super::matrices::{Arithmetic, Matrices, Repeat};
use super::{blocked, skinny};
use crate::cpu::kernels::lanes::{Isa, Span, Tile};
use crate::cpu::kernels::memory::moves::{self, ONE_PLANE};

/// With no more rows than this, packing the right operand takes about as long as multiplying by it.
const SKINNY_ROWS: usize = 12;
/// A right operand with fewer elements is in cache, and is not worth streaming.
const STREAMED_FROM: usize = 1 << 14;
/// Shorter dot products spend too long adding up their lanes.
const DOTS_FROM: usize = 128;
/// The rows and columns of totals that are gathered for an output whose rows are not dense.
const GATHERED: [usize; 2] = [96, 512];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Method {
    /// In blocks that fit the caches.
    Blocked,
    /// A few rows, and one pass along the dense rows of the right operand.
    ByRows,
    /// A few rows, and one pass down its dense columns.
    ByColumns,
}

impl Method {
    pub fn choose(arithmetic: Arithmetic, &Matrices { rows, columns, depth, right, .. }: &Matrices) -> Self {
        let is_real_product = arithmetic.pairing.is_product() && !arithmetic.dtype.is_complex();
        let is_skinny = is_real_product && rows <= SKINNY_ROWS && columns.saturating_mul(depth) >= STREAMED_FROM;
        let size = arithmetic.right.size() as isize;
        if is_skinny && right.step == size && columns >= PANEL_COLUMNS {
            Self::ByRows
        } else if is_skinny && right.row == size && depth >= DOTS_FROM {
            Self::ByColumns
        } else {
            Self::Blocked
        }
    }

    /// The working memory for a product that is no larger than `matrices`, and as deep.
    pub fn scratch_bytes(self, arithmetic: Arithmetic, matrices: &Matrices) -> usize {
        let copies = match self {
            Self::Blocked => blocked::scratch_bytes(arithmetic, matrices),
            Self::ByColumns => skinny::scratch_bytes(arithmetic, matrices),
            Self::ByRows => {
                let last_columns = Matrices { columns: PANEL_COLUMNS, ..*matrices };
                skinny::scratch_bytes(arithmetic, matrices).max(blocked::scratch_bytes(arithmetic, &last_columns))
            }
        };
        self.gathered_bytes(arithmetic, matrices) + copies
    }

    fn gathered_bytes(self, arithmetic: Arithmetic, matrices: &Matrices) -> usize {
        let size = arithmetic.dtype.size();
        if self == Self::ByColumns || matrices.output.step == size as isize {
            return 0;
        }
        (matrices.rows.min(GATHERED[0]) * matrices.columns.min(GATHERED[1]) * size).next_multiple_of(64)
    }

    /// `scratch` is the address of [`scratch_bytes`](Self::scratch_bytes), aligned to a cache line.
    pub unsafe fn multiply(self, isa: Isa, arithmetic: Arithmetic, whole: Matrices, repeat: Repeat, scratch: isize) {
        let (gathered, size) = (self.gathered_bytes(arithmetic, &whole), arithmetic.dtype.size());
        if gathered == 0 {
            // SAFETY: the caller's contract is passed on.
            return unsafe { self.run(isa, arithmetic, whole, repeat, scratch) };
        }
        let [rows, columns] = GATHERED;
        for index in 0..repeat.count {
            for row in (0..whole.rows).step_by(rows) {
                for column in (0..whole.columns).step_by(columns) {
                    let part = whole.shifted(repeat.shifts, index).rows_from(row, rows).columns_from(column, columns);
                    let output = Span::new(scratch, (part.columns * size) as isize, size as isize);
                    // SAFETY: the part is inside the caller's matrices, and its totals fit before the other copies.
                    unsafe {
                        self.run(
                            isa,
                            arithmetic,
                            Matrices { output, ..part },
                            Repeat::ONCE,
                            scratch + gathered as isize,
                        );
                        moves::copy(isa, size, Tile::new(part.rows, part.columns), ONE_PLANE, [output, part.output]);
                    }
                }
            }
        }
    }

    unsafe fn run(self, isa: Isa, arithmetic: Arithmetic, whole: Matrices, repeat: Repeat, scratch: isize) {
        // SAFETY: the caller's contract is passed on.
        unsafe {
            if self == Self::Blocked {
                return blocked::run(isa, arithmetic, whole, repeat, scratch);
            }
            for index in 0..repeat.count {
                let entry = whole.shifted(repeat.shifts, index);
                if self == Self::ByColumns {
                    skinny::by_columns(isa, arithmetic, entry, scratch);
                    continue;
                }
                let in_panels = entry.columns / PANEL_COLUMNS * PANEL_COLUMNS;
                if in_panels > 0 {
                    skinny::by_rows(isa, arithmetic, entry.columns_from(0, in_panels), scratch);
                }
                if in_panels < entry.columns {
                    blocked::run(isa, arithmetic, entry.columns_from(in_panels, PANEL_COLUMNS), Repeat::ONCE, scratch);
                }
            }
        }
    }
}
