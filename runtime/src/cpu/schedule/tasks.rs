//! What a plan finally is: tasks over buffers, with every stride and tile size settled.

use smallvec::SmallVec;

use super::blocks::{Block, OwnAxes};
use super::lifetimes;
use super::nest::{self, Nest};
use super::operand::{Allocation, Operand};
use super::placement::{Placement, WORD};
use super::product::{self, Product};
use super::step::Step;
use super::terms::{Place, TermKind};
use crate::cpu::kernels::{Arithmetic, Opcode, Sorter};
use crate::dtype::DType;
use crate::error::Result;
use crate::plan::Buffer;
use crate::plan::values::{Adding, Op, Program, volume};
use crate::site::Region;
use crate::tensor::{Shape, Strides, reach};

pub(crate) struct Plan {
    /// In the order that they run.
    pub groups: Vec<Group>,
    /// The bytes of each [`Allocation::Heap`].
    pub heap: Vec<usize>,
    /// The bytes of [`Allocation::Arena`].
    pub arena: usize,
    /// The heap buffer in which each root is left, in row-major order. An assignment has none.
    pub outputs: Vec<usize>,
    /// The words of [`Allocation::Literals`].
    pub literals: Vec<u64>,
}

/// Tasks that run in turn on each block.
pub(crate) struct Group {
    /// The number of blocks along each axis.
    pub blocks: Shape,
    /// How many blocks in a row add to the same results. If there are several, they run in this many parts, each on
    /// one thread, and an operand's first shift is that from one part to the next.
    pub turns: usize,
    pub parts: usize,
    pub tasks: Vec<Task>,
    /// The tasks for the short blocks at the end of the last axis, if there are any.
    pub short_tasks: Option<Vec<Task>>,
    pub local_bytes: usize,
    /// The heap buffers that are first written here, and those that are last read here.
    pub allocated: SmallVec<[usize; 2]>,
    pub freed: SmallVec<[usize; 2]>,
}

pub(crate) struct Task {
    pub work: Work,
    pub operands: Vec<Operand>,
    pub domain: Shape,
    pub dtype: DType,
    pub name: &'static str,
    /// Where its result was written. Graphs that differ only in their regions share a plan.
    pub region: Region,
    /// Operations per element of the domain.
    pub operations: usize,
    /// Roughly the cycles that it takes.
    pub cost: f64,
}

pub(crate) enum Work {
    Nest(Nest),
    Product(Product),
    Sort(Sort),
}

pub(crate) struct Sort {
    pub sorter: Sorter,
    /// The length of a row and its step in bytes, for the input and for the output.
    pub rows: [(usize, isize); 2],
    pub batch: Vec<(usize, [isize; 2])>,
}

pub(super) fn compile(program: &Program, blocks: &[Block]) -> Result<Plan> {
    let mut placement = Placement::new(program, blocks)?;
    let groups: Vec<Group> = blocks.iter().map(|block| group(program, &mut placement, block)).collect();
    let number_of = |buffer: &Buffer| if let Buffer::Array(number) = *buffer { Some(number) } else { None };
    let outputs: Vec<usize> = program.outputs.iter().filter_map(number_of).collect();
    let mut plan = Plan { groups, heap: placement.heap, arena: 0, outputs, literals: placement.literals };
    lifetimes::assign(&mut plan);
    Ok(plan)
}

fn group(program: &Program, placement: &mut Placement, block: &Block) -> Group {
    let blocks: Shape = block.axes.iter().map(|(size, extent)| size.div_ceil(*extent)).collect();
    let mut tasks = |last_extent: Option<usize>| {
        let task = |(step, axes): &(Step, OwnAxes)| {
            let mut domain = step.domain.clone();
            for (number, (axis, &(_, extent))) in axes.iter().zip(&block.axes).enumerate() {
                if let Some(axis) = axis {
                    domain[*axis] = last_extent.filter(|_| number + 1 == axes.len()).unwrap_or(extent);
                }
            }
            task(program, placement, step, domain, (block, axes))
        };
        block.members.iter().map(task).collect()
    };
    let short_extent = block.axes.last().map(|(size, extent)| size % extent).filter(|&rest| rest > 0);
    Group {
        tasks: tasks(None),
        short_tasks: short_extent.map(|extent| tasks(Some(extent))),
        blocks,
        turns: block.turns,
        parts: block.parts,
        local_bytes: block.local_bytes,
        allocated: SmallVec::new(),
        freed: SmallVec::new(),
    }
}

fn task(
    program: &Program,
    placement: &mut Placement,
    step: &Step,
    domain: Shape,
    (block, axes): (&Block, &OwnAxes),
) -> Task {
    let (mut operands, mut strides) = (Vec::new(), Vec::new());
    let first_literal = placement.literals.len();
    placement.literals.extend(&step.kernel.terms.literals);
    for access in step.accesses() {
        let ((buffer, size), (offset, own)) = (placement.of(program, access), program.locate(access, domain.len()));
        let word = match access.place {
            Place::Literal(word) => first_literal + word,
            Place::Key(word) => word as usize,
            _ => 0,
        };
        let offset = offset.wrapping_mul(size as isize) + (WORD * word + access.part.unwrap_or(0) * size / 2) as isize;
        let own: Strides = own.iter().map(|stride| stride.wrapping_mul(size as isize)).collect();
        let shift = |(axis, &(_, extent)): (&Option<usize>, &(usize, usize))| match (axis, buffer) {
            (None, _) | (_, Allocation::Local(_)) => 0,
            (&Some(axis), _) => own[axis].wrapping_mul(extent as isize),
        };
        let part_shift = match access.place {
            Place::Value(id) if block.totals.contains(&id) => (volume(&step.domain) * size as f64) as isize,
            _ => 0,
        };
        let visited = domain.iter().zip(&own).filter(|(_, stride)| **stride != 0).map(|(&size, _)| size as f64);
        let (low, high) = reach(&domain, &own);
        let elements = visited.product::<f64>().min((high - low) as f64 / size as f64 + 1.0);
        let shifts = (block.turns > 1)
            .then_some(part_shift)
            .into_iter()
            .chain(axes.iter().zip(&block.axes).map(shift))
            .collect();
        operands.push(Operand { buffer, offset, shifts, size, elements, writes: access.writes });
        strides.push(own);
    }
    let value = &program.values[step.value];
    let is_operation = |kind: TermKind| matches!(kind, TermKind::Machine(_) | TermKind::Call(_));
    let terms = step.kernel.terms.list.iter().filter(|term| is_operation(term.kind)).count();
    let calls = step
        .kernel
        .terms
        .list
        .iter()
        .filter(|term| matches!(term.kind, TermKind::Call(_) | TermKind::Machine(Opcode::Exp | Opcode::Tanh)))
        .count();
    let (name, operations, cycles, work) = match value.op {
        Op::Product(pairing, adding) => {
            let [left, right] = [0, 1].map(|k| value.inputs[k].map.target_axes());
            let sides = [left, right, step.accesses()[2].map.target_axes()];
            let name = if pairing.is_product() { "matrix product" } else { "pairwise reduce" };
            let operations = if value.dtype.is_complex() { 8 } else { 2 };
            let effort = operations * if adding == Adding::Free { 1 } else { product::ROUNDED_EFFORT };
            let [left, right] = [0, 1].map(|k| program.values[value.inputs[k].value].dtype);
            let arithmetic = Arithmetic { pairing, dtype: value.dtype, left, right };
            let product = product::compile(arithmetic, adding, &domain, &strides, sides);
            let moved = 0.3 / product.matrices.rows.min(product.matrices.columns).min(product.matrices.depth) as f64;
            (name, operations, moved + (effort * value.dtype.real().size()) as f64 / 256.0, Work::Product(product))
        }
        Op::Argsort { axis, descending, gives_values } => {
            let others = (0..domain.len()).filter(|&other| other != axis);
            let batch = others.map(|other| (domain[other], [strides[0][other], strides[1][other]])).collect();
            let rows = [(domain[axis], strides[0][axis]), (value.shape[axis], strides[1][axis])];
            let dtype = program.values[value.inputs[0].value].dtype;
            let sorter = Sorter { dtype, descending, gives_values, len: domain[axis], kept: value.shape[axis] };
            ("sort", 1, 8.0, Work::Sort(Sort { sorter, rows, batch }))
        }
        op => {
            let name = match op {
                Op::Reduce { .. } => "reduce",
                Op::Scan { .. } => "scan",
                Op::Scatter { .. } if step.kernel.ordered => "scatter",
                _ if terms == 0 => "copy",
                _ => "map",
            };
            let cycles = (2 * operands.len() + terms + 8 * calls) as f64 * value.dtype.working().size() as f64 / 100.0;
            (name, terms, cycles, Work::Nest(nest::compile(program, step, &domain, &operands, strides)))
        }
    };
    Task {
        work,
        operands,
        cost: volume(&domain) * cycles,
        domain,
        dtype: value.dtype,
        name,
        region: value.region,
        operations,
    }
}
