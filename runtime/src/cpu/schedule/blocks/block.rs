//! A group of steps with its blocks settled: its temporaries shrunk to one block, and its sums made of parts.

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::cuts::Cut;
use crate::cpu::schedule::step::Step;
use crate::cpu::schedule::terms::Place;
use crate::graph::{Combine, Elementwise, Fold};
use crate::plan::Buffer;
use crate::plan::values::{Edge, Edges, Home, Op, Program, identity, volume};
use crate::tensor::{Shape, strides_in_order};

/// Blocks that add to the same totals run in turn. They are split in parts with totals of their own, until there are
/// this many runs of them for threads to take.
const WANTED_RUNS: usize = 16;
/// A part has at least this many blocks, since its totals must be cleared and added up.
const BLOCKS_PER_PART: usize = 4;

/// A step's own axis for each axis that is cut, if it has that one.
pub(in crate::cpu::schedule) type OwnAxes = SmallVec<[Option<usize>; 4]>;

/// Steps that run together, block by block.
pub(in crate::cpu::schedule) struct Block {
    /// In the order that they run.
    pub members: Vec<(Step, OwnAxes)>,
    /// The size of each axis that is cut, and its extent in one block. Only the last extent may be above 1.
    pub axes: Vec<(usize, usize)>,
    /// How many blocks in a row add to the same results, and in how many parts they do.
    pub turns: usize,
    pub parts: usize,
    /// The values that hold the totals of those parts, one after another.
    pub totals: Vec<usize>,
    /// The bytes of one block's temporaries.
    pub local_bytes: usize,
    /// The values that are those temporaries, each with its offset in bytes.
    pub locals: Vec<(usize, usize)>,
}

/// How a group is cut, and the values that only its members read.
pub(super) struct Grouping {
    pub extents: Vec<(Cut, usize)>,
    pub locals: Vec<usize>,
}

impl Grouping {
    /// The group of `steps`, between those that clear its totals and those that add them up.
    pub fn blocks(self, program: &mut Program, steps: Vec<Step>) -> Vec<Block> {
        let count = |is_summed: bool| -> usize {
            let own = self.extents.iter().filter(|(cut, _)| cut.is_summed == is_summed);
            own.map(|(cut, extent)| cut.size.div_ceil(*extent)).product()
        };
        let turns = count(true);
        let parts = WANTED_RUNS.div_ceil(count(false)).min(turns / BLOCKS_PER_PART).max(1);
        let axes = self.extents.iter().map(|(cut, extent)| (cut.size, *extent)).collect();
        let mut block = Block { axes, turns, parts, ..Block::empty() };
        let (mut before, mut after) = (Vec::new(), Vec::new());
        for (member, step) in steps.into_iter().enumerate() {
            let axes: OwnAxes = self.extents.iter().map(|(cut, _)| Some(cut.axes[member])).collect();
            if axes.iter().flatten().any(|axis| step.folded >> axis & 1 == 1) {
                let [clear, finish] = block.push_sum(program, step, axes);
                before.push(Block::alone(clear));
                after.push(Block::alone(finish));
                continue;
            }
            if self.locals.contains(&step.value) {
                block.localise(program, step.value, &axes);
            }
            block.members.push((step, axes));
        }
        before.into_iter().chain([block]).chain(after).collect()
    }
}

/// The axes of a stored value from slowest to fastest.
fn axis_order(program: &Program, value: usize) -> Shape {
    let value = &program.values[value];
    let mut order: Shape = (0..value.shape.len()).collect();
    if let Some(home) = &value.home {
        order.sort_by_key(|&axis| Reverse(home.strides[axis].unsigned_abs()));
    }
    order
}

/// `step`, writing through `edge` in place of its own value.
fn redirected(mut step: Step, edge: &Edge) -> Step {
    for access in step.kernel.terms.accesses.iter_mut().filter(|access| access.writes) {
        (access.place, access.map) = (Place::Value(edge.value), edge.map.through(&access.map));
    }
    step
}

fn elementwise_step(program: &Program, id: usize) -> Step {
    program.kernel_step(id, &program.values[id].shape, 0, |kernel| kernel.store_value(id))
}

impl Block {
    fn empty() -> Self {
        let (members, axes, totals, locals) = Default::default();
        Self { members, axes, turns: 1, parts: 1, totals, local_bytes: 0, locals }
    }

    pub(super) fn alone(step: Step) -> Self {
        Self { members: vec![(step, OwnAxes::new())], ..Self::empty() }
    }

    /// Shrinks a temporary to one block's worth.
    fn localise(&mut self, program: &mut Program, id: usize, axes: &OwnAxes) {
        let (order, value) = (axis_order(program, id), &mut program.values[id]);
        let mut shape = value.shape.clone();
        for (axis, &(_, extent)) in axes.iter().zip(&self.axes) {
            if let Some(axis) = axis {
                shape[*axis] = extent;
            }
        }
        if let Some(home) = &mut value.home {
            home.strides = strides_in_order(&shape, &order);
        }
        self.locals.push((id, self.local_bytes));
        let bytes = (volume(&shape) * value.dtype.size() as f64).min(1e17) as usize;
        self.local_bytes += bytes.next_multiple_of(64);
    }

    /// Takes a step that sums across blocks. Gives the steps that clear its totals, and that add up their parts.
    fn push_sum(&mut self, program: &mut Program, step: Step, axes: OwnAxes) -> [Step; 2] {
        let (id, order) = (step.value, axis_order(program, step.value));
        let (dtype, shape) = (program.values[id].dtype, program.values[id].shape.clone());
        let (rank, result, zero) = (shape.len(), Edge { value: id, map: identity(&shape) }, program.literal(0, dtype));
        let mut temporary = |source: Edge, shape: &[usize], order: &[usize]| {
            let edge = program.add(Op::Copy, dtype, shape, shape, Edges::from_iter([source]));
            let home =
                Home { buffer: Buffer::Temporary, offset: 0, strides: strides_in_order(shape, order), fixed: false };
            (program.values[edge.value].home, program.values[edge.value].stored) = (Some(home), true);
            edge
        };
        let partial = temporary(result.clone(), &shape, &order);
        let with_parts: Shape = shape.iter().copied().chain([self.parts]).collect();
        let totals = temporary(zero, &with_parts, &[&[rank], &order[..]].concat());
        let clear = elementwise_step(program, totals.value);

        // The block's own part is chosen as it runs.
        let mut first_part = Edge { value: totals.value, map: identity(&shape) };
        first_part.map.offsets.push(0);
        let addends = Edges::from_buf([first_part.clone(), partial.clone()]);
        let sum = program.add(Op::Map(Elementwise::Add), dtype, &shape, &shape, addends).value;
        let kept: OwnAxes = axes.iter().map(|axis| axis.filter(|&axis| axis < rank)).collect();
        self.localise(program, partial.value, &kept);
        self.members.push((redirected(step, &partial), axes));
        self.members.push((redirected(elementwise_step(program, sum), &first_part), kept));
        self.totals.push(totals.value);

        let finish = if self.parts == 1 {
            let copy = program.add(Op::Copy, dtype, &shape, &shape, Edges::from_iter([first_part])).value;
            elementwise_step(program, copy)
        } else {
            let fold = Fold::Free(Combine::Sum);
            let total =
                program.add(Op::Reduce { fold, key: 0 }, dtype, &shape, &with_parts, Edges::from_iter([totals])).value;
            program.kernel_step(total, &with_parts, 1 << rank, |kernel| kernel.fold(total, fold, false))
        };
        [clear, redirected(finish, &result)]
    }
}
