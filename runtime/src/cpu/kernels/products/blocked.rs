//! A product in blocks that fit the caches.
//!
//! A block of the right operand is packed into panels, which stay in the second cache. A few rows of the left
//! operand stay in the first while they meet each panel, so they are read where they lie if they are dense.

#[cfg(target_arch = "x86_64")]
use super::bf16::PairDot;
use super::matrices::{Arithmetic, Matrices, Repeat};
use super::outer::{self, NARROW_ROWS, Panels, WIDE_ROWS};
use super::pack;
use crate::cpu::kernels::lanes::{Isa, Span};

/// The bytes of a row of the left operand in one block.
const DEPTH_BYTES: usize = 2048;
/// A deep sum has longer blocks, up to a limit, so that no more than this many totals are added in a chain.
const CHAIN: usize = 512;
const MOST_DEPTH: usize = 1024;
/// The bytes of the panels of one block.
const BLOCK_BYTES: usize = 512 << 10;
/// A multiple of the columns of every panel.
pub(crate) const PANEL_COLUMNS: usize = 64;
const MOST_COLUMNS: usize = 1024;
/// The rows of the left operand that are packed at once.
const STRIP_ROWS: usize = WIDE_ROWS * NARROW_ROWS;
/// An operand that spans no more than this stays in the first cache however it lies.
const NEAR_BYTES: usize = 32 << 10;
/// How far ahead the panels are fetched.
const PANEL_LEAD: isize = 1024;

/// The depth and the columns of one block.
fn block_size(arithmetic: Arithmetic, whole: &Matrices) -> [usize; 2] {
    let most = (DEPTH_BYTES / arithmetic.dtype.size()).max((whole.depth / CHAIN).min(MOST_DEPTH));
    if whole.depth <= most && whole.columns <= PANEL_COLUMNS {
        return [whole.depth, PANEL_COLUMNS];
    }
    let depth = whole.depth.div_ceil(whole.depth.div_ceil(most)).next_multiple_of(2);
    let columns = (BLOCK_BYTES / (depth * packed_size(arithmetic))).clamp(PANEL_COLUMNS, MOST_COLUMNS);
    [depth, (columns / PANEL_COLUMNS * PANEL_COLUMNS).min(whole.columns.next_multiple_of(PANEL_COLUMNS))]
}

/// The bytes that an element of the right operand takes in a panel.
fn packed_size(arithmetic: Arithmetic) -> usize {
    arithmetic.dtype.size() * if arithmetic.dtype.is_complex() { 2 } else { 1 }
}

/// Enough for any product that is no larger than `whole`, and as deep.
pub(super) fn scratch_bytes(arithmetic: Arithmetic, whole: &Matrices) -> usize {
    let [depth, columns] = block_size(arithmetic, whole);
    (depth + 1) * (columns * packed_size(arithmetic) + STRIP_ROWS * arithmetic.dtype.size())
}

fn reads_left_in_place(arithmetic: Arithmetic, block: &Matrices) -> bool {
    let is_dense = block.left.step == arithmetic.dtype.size() as isize;
    let is_near = block.depth * block.left.step.unsigned_abs() <= NEAR_BYTES;
    arithmetic.left == arithmetic.dtype && (is_dense || (is_near && !arithmetic.dtype.is_complex()))
}

fn reads_right_in_place(arithmetic: Arithmetic, block: &Matrices, panel_bytes: usize) -> bool {
    let is_dense = block.right.step == arithmetic.dtype.size() as isize;
    let row = block.right.row.unsigned_abs();
    let is_near = row <= panel_bytes || block.depth * row <= NEAR_BYTES;
    let is_plain = arithmetic.right == arithmetic.dtype && !arithmetic.dtype.is_complex();
    is_plain && is_dense && (is_near || block.rows <= WIDE_ROWS)
}

/// The output's rows are dense.
pub(super) unsafe fn run(isa: Isa, arithmetic: Arithmetic, whole: Matrices, repeat: Repeat, scratch: isize) {
    let ([depth, columns], panel_bytes) = (block_size(arithmetic, &whole), outer::panel_bytes(isa));
    let is_small = whole.depth <= depth && whole.columns * arithmetic.dtype.size() <= panel_bytes;
    // SAFETY: each block is inside the caller's matrices, and `scratch_bytes` has room for its copies.
    unsafe {
        if is_small && reads_left_in_place(arithmetic, &whole) && reads_right_in_place(arithmetic, &whole, panel_bytes)
        {
            let panels = Panels { first: whole, repeat, continues: false };
            return outer::run(isa, arithmetic.pairing, arithmetic.dtype, &panels);
        }
        let strip = scratch + (depth * columns * packed_size(arithmetic)) as isize;
        let blocks = Blocks { isa, arithmetic, panel_bytes, panels: scratch, strip };
        for index in 0..repeat.count {
            let entry = whole.shifted(repeat.shifts, index);
            for column in (0..whole.columns).step_by(columns) {
                for first in (0..whole.depth).step_by(depth) {
                    blocks.run(entry.columns_from(column, columns).depth_from(first, depth), first > 0);
                }
            }
        }
    }
}

struct Blocks {
    isa: Isa,
    arithmetic: Arithmetic,
    /// The bytes of a row of a whole panel.
    panel_bytes: usize,
    /// The addresses for copies of the right operand and of the left.
    panels: isize,
    strip: isize,
}

impl Blocks {
    unsafe fn run(&self, mut block: Matrices, continues: bool) {
        let Arithmetic { pairing, dtype, .. } = self.arithmetic;
        // SAFETY: the caller's contract is passed on.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            if let Some(pairs) = PairDot::for_block(self.isa, self.arithmetic, &block) {
                let next = self.pack_right(&mut block, 1, &|part, panel| pairs.pack(part, panel));
                (block.depth, block.left.step) = (block.depth / 2, 2 * block.left.step);
                return self.each_panel(block, next, continues, &|panels| pairs.run(panels));
            }
            let next = if reads_right_in_place(self.arithmetic, &block, self.panel_bytes) {
                self.panel_bytes as isize
            } else {
                let parts = if dtype.is_complex() { 2 } else { 1 };
                self.pack_right(&mut block, parts, &|part, panel| self.pack_panel(part, panel))
            };
            for row in (0..block.rows).step_by(STRIP_ROWS) {
                let mut strip = block.rows_from(row, STRIP_ROWS);
                if !reads_left_in_place(self.arithmetic, &strip) {
                    strip.left = self.pack_left(&strip);
                }
                if dtype.is_complex() {
                    (strip.depth, strip.columns) = (2 * strip.depth, 2 * strip.columns);
                    let part = dtype.real().size() as isize;
                    (strip.left.step, strip.right.step, strip.output.step) = (part, part, part);
                }
                self.each_panel(strip, next, continues, &|panels| outer::run(self.isa, pairing, dtype.real(), panels));
            }
        }
    }

    /// Has `pack` fill each panel, with room for `spacing` rows for each of the operand's. Points the block at the
    /// first panel, and gives the bytes to the next.
    fn pack_right(&self, block: &mut Matrices, spacing: usize, pack: &dyn Fn(&Matrices, Span)) -> isize {
        let size = self.arithmetic.dtype.size();
        let row = self.panel_bytes.min((block.columns * size).next_multiple_of(self.isa.vector_bytes()));
        let (width, next) = (self.panel_bytes / size, (block.depth * spacing * row) as isize);
        for (number, column) in (0..block.columns).step_by(width).enumerate() {
            let panel = Span::new(self.panels + number as isize * next, (spacing * row) as isize, size as isize);
            pack(&block.columns_from(column, width), panel);
        }
        block.right = Span { start: self.panels, row: row as isize, step: size as isize, ahead: PANEL_LEAD };
        next
    }

    unsafe fn pack_panel(&self, part: &Matrices, panel: Span) {
        let (Arithmetic { pairing, dtype, right, .. }, size) = (self.arithmetic, [part.depth, part.columns]);
        // SAFETY: the caller's contract is passed on.
        unsafe {
            pack::copy(self.isa, right, size, part.right, panel);
            if dtype.is_complex() {
                pack::make_real(self.isa, dtype, size, panel, pairing.conjugate);
            }
        }
    }

    /// The outer product reads a real left operand at any strides, so the copy need not transpose it.
    unsafe fn pack_left(&self, &Matrices { rows, depth, left, .. }: &Matrices) -> Span {
        let Arithmetic { dtype, left: stored, .. } = self.arithmetic;
        let dense = |len: usize| Span::new(self.strip, (len * dtype.size()) as isize, dtype.size() as isize);
        // SAFETY: the caller's contract is passed on.
        unsafe {
            if left.row == stored.size() as isize && !dtype.is_complex() {
                pack::copy(self.isa, stored, [depth, rows], left.transposed(), dense(rows));
                return dense(rows).transposed();
            }
            pack::copy(self.isa, stored, [rows, depth], left, dense(depth));
        }
        dense(depth)
    }

    /// Gives `run` the whole panels, which are `next` bytes apart, a few rows at a time. Then gives it what is left.
    fn each_panel(&self, block: Matrices, next: isize, continues: bool, run: &dyn Fn(&Panels)) {
        let width = self.panel_bytes / self.arithmetic.dtype.real().size();
        let repeat = Repeat { count: block.columns / width, shifts: [0, next, self.panel_bytes as isize] };
        if repeat.count > 0 {
            let rows = if repeat.count == 1 { block.rows } else { WIDE_ROWS };
            for row in (0..block.rows).step_by(rows) {
                run(&Panels { first: Matrices { columns: width, ..block.rows_from(row, rows) }, repeat, continues });
            }
        }
        let columns = block.columns % width;
        if columns > 0 {
            let first = Matrices { columns, ..block.shifted(repeat.shifts, repeat.count) };
            run(&Panels { first, repeat: Repeat::ONCE, continues });
        }
    }
}
