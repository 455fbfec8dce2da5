//! Vector arithmetic. A kernel is a list of stages, each of which runs over one small tile of its loops.
//!
//! Every `unsafe fn` here has the same contract: each span is valid for the tile at the stage's element
//! type, and no other thread writes what it reads or touches what it writes. The planner keeps it.

mod checks;
mod complex;
mod convert;
mod exact;
mod exponential;
mod functions;
mod gemm;
mod indexed;
mod isa;
mod machine;
mod moves;
mod nearest;
mod opcode;
mod packing;
mod pairwise;
mod random;
mod rows;
mod scans;
mod sort;
mod streaming;
mod vector;

pub(crate) use checks::Faults;
pub(crate) use functions::Comparison;
pub(crate) use gemm::{Matrices, Pairing, multiply};
pub use isa::InstructionSet;
pub(crate) use isa::Isa;
use isa::dispatch;
pub(crate) use moves::{ONE_PLANE, Planes};
pub(crate) use nearest::Nearest;
pub(crate) use opcode::{ACCUMULATOR_BYTES, Instruction, Opcode};
pub(crate) use rows::{ROW_CHAIN, add_wide_sums, combine_totals, fill_identity, fill_with_nothing};
pub(crate) use scans::SCAN_BLOCK;
use smallvec::SmallVec;
pub(crate) use sort::Sorter;
pub(crate) use streaming::fence;

use crate::dtype::DType;
use crate::format::{Chop, ExactOp};
use crate::graph::{Check, Combine, Elementwise, Update};

/// Where the elements of a tile lie: an address, and the bytes to the next row and to the next element.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Span {
    pub start: isize,
    pub row: isize,
    pub step: isize,
    /// For a [stream](streaming), how many bytes ahead to fetch, and otherwise 0.
    pub ahead: isize,
}

impl Span {
    #[inline(always)]
    pub fn new(start: isize, row: isize, step: isize) -> Self {
        Self { start, row, step, ahead: 0 }
    }

    #[inline(always)]
    pub fn at(self, row: usize, column: usize) -> isize {
        let offset = self.row.wrapping_mul(row as isize).wrapping_add(self.step.wrapping_mul(column as isize));
        self.start.wrapping_add(offset)
    }

    #[inline(always)]
    pub fn transposed(self) -> Self {
        Self { row: self.step, step: self.row, ..self }
    }
}

/// The rows `first..end`, each of `len` elements.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tile {
    pub first: usize,
    pub end: usize,
    pub len: usize,
    /// How many cells in a row to run, which is 1 except for a call with `cell_strides`.
    pub cells: usize,
}

impl Tile {
    #[inline(always)]
    pub fn new(rows: usize, len: usize) -> Self {
        Self { first: 0, end: rows, len, cells: 1 }
    }

    #[inline(always)]
    fn rows(self) -> std::ops::Range<usize> {
        self.first..self.end
    }

    /// One long row, if in every span each row starts where the last one ended.
    #[inline(always)]
    fn flattened<'a>(self, mut spans: impl Iterator<Item = &'a Span>) -> Self {
        let joins = self.first == 0 && self.end > 1 && spans.all(|span| span.row == span.step * self.len as isize);
        if joins { Self::new(1, self.end * self.len) } else { self }
    }
}

/// The place of a span in a kernel's table.
pub(crate) type Slot = u32;

#[derive(Clone, Debug)]
pub(crate) enum Stage {
    /// Cheap arithmetic, fused in registers.
    Machine {
        dtype: DType,
        code: Vec<Instruction>,
    },
    /// Copies elements of `size` bytes between any two layouts.
    Move {
        size: usize,
        slots: [Slot; 2],
        planes: Planes,
    },
    Call(Call),
}

#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub function: Function,
    /// The type of the outputs.
    pub dtype: DType,
    /// The inputs, then the outputs.
    pub slots: SmallVec<[Slot; 6]>,
    /// The stride in bytes, and the length, of each axis that a gather or scatter picks along.
    pub picked: SmallVec<[(isize, usize); 2]>,
    /// If it is a whole kernel, and takes several cells at once: the bytes to the next cell in each slot.
    pub cell_strides: SmallVec<[isize; 3]>,
}

/// A stage with a loop of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Function {
    Convert {
        from: DType,
    },
    /// `I64` to an `F64` that rounds to any narrower format as the integer would.
    ConvertToOdd,
    /// The addresses of its input, as values.
    Count,
    /// From the addresses of its first input, and the key in its second.
    Random,
    /// `if a ? b { c } else { d }`.
    Select(Comparison),
    Math(Elementwise),
    /// One of `+ - * /`, on whole complex numbers.
    Complex(Elementwise),
    /// The operands, then a draw.
    Exact(ExactOp, Chop),
    /// The value, then an `F64` draw.
    Flip(Chop),
    /// Copies its input, and reports a fault under this number.
    Check(Check, u32),
    /// The source, then the indices.
    Gather,
    /// The values, a draw, the indices, then the target.
    Scatter(Update),
    /// As a scatter-add of `F32` or `C64`, into a target of twice the width.
    ScatterWide,
    /// Combines each row into its total.
    ReduceRows(Combine),
    /// A source, any indices of its rows, and one row of totals.
    ReduceColumns(Combine),
    /// The values and each row's total; writes every partial result.
    ScanRows(Combine),
    /// A long running sum along each row: the values, their positions as addresses, the bases and the recent parts.
    CumsumAlong,
    /// Starts a block of a long running sum in each lane: the positions, the bases and the recent parts.
    Carry,
    /// The steps of such a sum, one in each row: the values, the bases and the recent parts.
    CumsumDown,
}

impl Stage {
    #[inline]
    pub unsafe fn run(&self, isa: Isa, spans: &[Span], tile: Tile, faults: &Faults) {
        // SAFETY: the caller's contract is passed on.
        unsafe {
            match self {
                Self::Machine { dtype, code } => machine::run(isa, *dtype, code, spans, tile),
                Self::Move { size, slots, planes } => {
                    moves::copy(isa, *size, tile, *planes, Spans { table: spans, slots }.first())
                }
                Self::Call(call) => call.run(isa, spans, tile, faults),
            }
        }
    }
}

impl Call {
    unsafe fn run(&self, isa: Isa, spans: &[Span], tile: Tile, faults: &Faults) {
        let (dtype, picked) = (self.dtype, &self.picked[..]);
        let spans = Spans { table: spans, slots: &self.slots };
        // SAFETY: the caller's contract is passed on.
        unsafe {
            match self.function {
                Function::Convert { from } => convert::convert(isa, from, dtype, tile, spans.first()),
                Function::ConvertToOdd => convert::to_odd(tile, spans.first()),
                Function::Count => random::count(isa, dtype, tile, spans.first()),
                Function::Random => random::draw(isa, dtype, tile, spans.first()),
                Function::Select(comparison) => functions::select(isa, comparison, dtype, tile, spans.first()),
                Function::Math(op) => functions::apply(isa, op, dtype, tile, spans),
                Function::Complex(op) => complex::compute(isa, op, dtype, tile, spans.first()),
                Function::Exact(op, chop) => exact::compute(isa, op, chop, dtype, tile, spans),
                Function::Flip(chop) => exact::flip(chop, dtype, tile, spans.first()),
                Function::Check(Check::Finite, number) => {
                    checks::check_finite(isa, dtype, number, faults, tile, spans.first())
                }
                Function::Check(check, number) => checks::check(isa, check, number, faults, tile, spans.first()),
                Function::Gather => indexed::gather(isa, dtype.size(), picked, tile, spans),
                Function::Scatter(update) => indexed::scatter(isa, update, dtype, picked, tile, spans),
                Function::ScatterWide => indexed::scatter_wide(isa, dtype, picked, tile, spans),
                Function::ReduceRows(combine) => rows::reduce(isa, combine, dtype, tile, spans.first()),
                Function::ReduceColumns(combine) => indexed::reduce_columns(isa, combine, self, tile, spans),
                Function::ScanRows(combine) => scans::along_rows(combine, dtype, tile, spans.first()),
                Function::CumsumAlong => scans::sum_along_rows(dtype, tile, spans.first()),
                Function::CumsumDown => scans::sum_down_columns(isa, dtype, tile, spans.first()),
                Function::Carry => scans::carry(isa, dtype, tile, spans.first()),
            }
        }
    }
}

/// The spans of one call.
#[derive(Clone, Copy)]
struct Spans<'a> {
    table: &'a [Span],
    slots: &'a [Slot],
}

impl Spans<'_> {
    #[inline(always)]
    fn get(self, position: usize) -> Span {
        let span = &self.table[self.slots[position] as usize];
        // The start has just been written, and a wider load of it would wait for every earlier store to finish.
        // SAFETY: it is a reference.
        Span { start: unsafe { std::ptr::read_volatile(&span.start) }, ..*span }
    }

    #[inline(always)]
    fn first<const N: usize>(self) -> [Span; N] {
        std::array::from_fn(|position| self.get(position))
    }

    #[inline(always)]
    fn last(self) -> Span {
        self.get(self.slots.len() - 1)
    }
}
