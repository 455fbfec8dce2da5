//! The stages of a kernel, and the function that runs each.

use smallvec::SmallVec;

use super::functions::checks::{self, Faults};
use super::functions::elementary::{self, Comparison};
use super::functions::{complex, convert};
use super::lanes::{Isa, Slot, Span, Spans, Tile};
use super::machine::{self, Instruction};
use super::memory::indexed::{self, PickedAxes};
use super::memory::moves::{self, ONE_PLANE, Planes};
use super::reductions::windows::Window;
use super::reductions::{rows, scans};
use super::rounding::recipe::Recipe;
use super::rounding::{random, running, tiles};
use crate::dtype::DType;
use crate::format::{Chop, Format};
use crate::graph::{Check, Combine, Elementwise, Update};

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
    },
    Window(Window),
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
    /// The type of the indices that pick along them: `I32` or `I64`.
    pub index_type: DType,
}

/// A stage with a loop of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Function {
    Convert {
        from: DType,
    },
    /// `I64` to an `F64` that rounds to any narrower format as the integer would.
    ConvertToOdd,
    /// From `F64` values to their `I64` codes, or back.
    Recode(Format),
    /// The addresses of its input, as values.
    Count,
    /// From the addresses of its first input, and the key in its second.
    Random,
    /// The same, for a rounding.
    Draw,
    /// `if a ? b { c } else { d }`.
    Select(Comparison),
    Math(Elementwise),
    /// One of `+ - * /`, on whole complex numbers.
    Complex(Elementwise),
    /// The operands, then a draw.
    Round(Recipe),
    /// Adds each row into its rounded total, in order.
    RoundedRows(Recipe),
    /// The value, then an `F64` draw.
    Flip(Chop),
    /// Reports a fault in its input under this number. It has no output: its value is its input.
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
    /// The same where the tile has all the rows, so that it writes results in place of totals.
    ReduceWholeColumns(Combine),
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
                Self::Move { size, slots } => {
                    moves::copy(isa, *size, tile, ONE_PLANE, Spans { table: spans, slots }.first())
                }
                Self::Window(window) => window.run(isa, tile, Spans { table: spans, slots: &window.slots }.first()),
                Self::Call(call) => call.run(isa, spans, tile, faults),
            }
        }
    }

    /// The slots that planes move, if this stage can walk planes.
    pub fn slots_in_planes(&self) -> Option<&[Slot]> {
        match self {
            Self::Move { slots, .. } => Some(slots),
            Self::Window(window) => Some(&window.slots),
            Self::Call(Call { function: Function::ReduceWholeColumns(_), slots, .. }) => Some(slots),
            _ => None,
        }
    }

    /// Runs the tile of each plane. The stage must have [`slots_in_planes`](Self::slots_in_planes).
    #[inline]
    pub unsafe fn run_planes(&self, isa: Isa, table: &[Span], tile: Tile, planes: Planes) {
        // SAFETY: the caller's contract is passed on, for each plane.
        unsafe {
            match *self {
                Self::Move { size, ref slots } => moves::copy(isa, size, tile, planes, Spans { table, slots }.first()),
                Self::Window(ref window) => {
                    let (first, [outer, inner]) = (Spans { table, slots: &window.slots }.first::<3>(), planes);
                    for i in 0..outer.count as isize {
                        for j in 0..inner.count as isize {
                            let start = |k: usize| first[k].start + i * outer.stride(k) + j * inner.stride(k);
                            window.run(isa, tile, std::array::from_fn(|k| Span { start: start(k), ..first[k] }));
                        }
                    }
                }
                Self::Call(ref call @ Call { function: Function::ReduceWholeColumns(combine), .. }) => {
                    let spans = Spans { table, slots: &call.slots };
                    indexed::reduce_columns(isa, (combine, false), call.dtype, call.axes(), tile, planes, spans)
                }
                _ => unreachable!("this stage walks no planes"),
            }
        }
    }
}

impl Call {
    fn axes(&self) -> PickedAxes<'_> {
        PickedAxes { axes: &self.picked, index_type: self.index_type }
    }

    unsafe fn run(&self, isa: Isa, spans: &[Span], tile: Tile, faults: &Faults) {
        let (dtype, picked) = (self.dtype, self.axes());
        let spans = Spans { table: spans, slots: &self.slots };
        // SAFETY: the caller's contract is passed on.
        unsafe {
            match self.function {
                Function::Convert { from } => convert::convert(isa, from, dtype, tile, spans.first()),
                Function::ConvertToOdd => convert::to_odd(tile, spans.first()),
                Function::Recode(format) => convert::recode(format, dtype, tile, spans.first()),
                Function::Count => random::count(isa, dtype, tile, spans.first()),
                Function::Draw => random::draw(isa, dtype, tile, spans.first()),
                Function::Random => random::uniform(isa, dtype, tile, spans.first()),
                Function::Select(comparison) => elementary::select(isa, comparison, dtype, tile, spans.first()),
                Function::Math(op) => elementary::apply(isa, op, dtype, tile, spans),
                Function::Complex(op) => complex::compute(isa, op, dtype, tile, spans.first()),
                Function::Round(ref recipe) => tiles::round(isa, recipe, dtype, tile, spans),
                Function::RoundedRows(ref recipe) => running::add_rows(isa, recipe, dtype, tile, spans),
                Function::Flip(chop) => tiles::flip(chop, dtype, tile, spans.first()),
                Function::Check(Check::Finite, number) => {
                    checks::check_finite(isa, dtype, number, faults, tile, spans.get(0))
                }
                Function::Check(check, number) => checks::check(isa, check, dtype, number, faults, tile, spans.get(0)),
                Function::Gather => indexed::gather(isa, dtype.size(), picked, tile, spans),
                Function::Scatter(update) => indexed::scatter(isa, update, dtype, picked, tile, spans),
                Function::ScatterWide => indexed::scatter_wide(isa, dtype, picked, tile, spans),
                Function::ReduceRows(combine) => rows::reduce(isa, combine, dtype, tile, spans.first()),
                Function::ReduceColumns(combine) => {
                    indexed::reduce_columns(isa, (combine, true), dtype, picked, tile, ONE_PLANE, spans)
                }
                Function::ReduceWholeColumns(combine) => {
                    indexed::reduce_columns(isa, (combine, false), dtype, picked, tile, ONE_PLANE, spans)
                }
                Function::ScanRows(combine) => scans::along_rows(combine, dtype, tile, spans.first()),
                Function::CumsumAlong => scans::sum_along_rows(dtype, tile, spans.first()),
                Function::CumsumDown => scans::sum_down_columns(isa, dtype, tile, spans.first()),
                Function::Carry => scans::carry(isa, dtype, tile, spans.first()),
            }
        }
    }
}
