//! What a plan finally is: tasks over buffers, with every stride and tile size settled.

use smallvec::SmallVec;

use super::groups::Block;
use super::nest::{self, Nest};
use super::steps::Step;
use super::terms::{Access, Kind, Place};
use super::{product, streaming};
use crate::cpu::kernels::{Arithmetic, Matrices, Method, Opcode};
use crate::dtype::DType;
use crate::error::Result;
use crate::plan::Buffer;
use crate::plan::values::{Op, Program, volume};
use crate::tensor::{Shape, Strides, reach};

/// Temporaries up to this size share one allocation, up to sixteen times that in all.
const ARENA_ENTRY: usize = 2048;

pub(crate) struct Plan {
    /// In the order that they run.
    pub groups: Vec<Group>,
    /// The bytes of each [`Buffer::Heap`].
    pub heap: Vec<usize>,
    /// The bytes of [`Buffer::Arena`].
    pub arena: usize,
    /// Where each root is left, in row-major order.
    pub outputs: Vec<Buffer>,
    /// The words of [`Buffer::Literals`].
    pub literals: Vec<u64>,
}

#[derive(Clone, Debug)]
pub(crate) struct Operand {
    pub buffer: Buffer,
    pub offset: isize,
    /// The bytes from one block to the next, per axis of the group.
    pub shifts: Strides,
    /// The bytes of one element.
    pub(super) size: usize,
    /// Roughly how many different elements the task touches, in one block.
    pub(super) elements: f64,
    pub(super) writes: bool,
}

/// Tasks that run in turn on each block.
pub(crate) struct Group {
    /// The number of blocks along each axis.
    pub blocks: Shape,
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

pub(crate) struct Product {
    pub arithmetic: Arithmetic,
    pub method: Method,
    pub matrices: Matrices,
    /// Whether the task's second operand is the left matrix.
    pub swapped: bool,
    pub piece: [usize; 2],
    /// The working memory that one piece needs.
    pub scratch_bytes: usize,
    /// Sizes, and bytes per index in the left, right and output.
    pub batch: Vec<(usize, [isize; 3])>,
}

pub(crate) struct Sort {
    pub keys: DType,
    pub descending: bool,
    /// The length of a row and its step in bytes, for the input and for the output.
    pub rows: [(usize, isize); 2],
    pub batch: Vec<(usize, [isize; 2])>,
}

pub(super) fn compile(mut program: Program, blocks: &[Block]) -> Result<Plan> {
    let mut arena = 0;
    for id in 0..program.values.len() {
        let value = &program.values[id];
        if value.home.as_ref().is_some_and(|home| home.buffer == Buffer::Unplaced) {
            let (dtype, shape) = (value.dtype, value.shape.clone());
            let bytes = volume(&shape) * dtype.size() as f64;
            let is_small = bytes <= ARENA_ENTRY as f64 && arena < 16 * ARENA_ENTRY;
            let buffer = if is_small { Buffer::Arena(arena) } else { program.add_heap(dtype, &shape)? };
            arena += if is_small { (bytes as usize).next_multiple_of(64) } else { 0 };
            program.values[id].home.iter_mut().for_each(|home| home.buffer = buffer);
        }
    }
    let mut groups: Vec<Group> = blocks.iter().map(|block| group(&program, block)).collect();
    let mut lifetimes = vec![None; program.heap.len()];
    for (number, group) in groups.iter().enumerate() {
        for operand in group.tasks.iter().flat_map(|task| &task.operands) {
            if let Buffer::Heap(buffer) = operand.buffer {
                lifetimes[buffer].get_or_insert((number, number)).1 = number;
            }
        }
    }
    for (buffer, (first, last)) in lifetimes.into_iter().enumerate().filter_map(|(buffer, life)| Some((buffer, life?)))
    {
        groups[first].allocated.push(buffer);
        groups[last].freed.extend((!program.outputs.contains(&Buffer::Heap(buffer))).then_some(buffer));
    }
    Ok(Plan { groups, heap: program.heap, arena, outputs: program.outputs, literals: program.literals })
}

fn group(program: &Program, block: &Block) -> Group {
    let blocks: Shape = block.axes.iter().map(|(size, extent)| size.div_ceil(*extent)).collect();
    let tasks = |last_extent: Option<usize>| {
        let task = |(step, axes): &(Step, Shape)| {
            let cuts: Vec<(usize, usize)> =
                axes.iter().zip(&block.axes).map(|(&axis, &(_, extent))| (axis, extent)).collect();
            let mut domain = step.domain.clone();
            cuts.iter().for_each(|&(axis, extent)| domain[axis] = extent);
            axes.last().zip(last_extent).into_iter().for_each(|(&axis, extent)| domain[axis] = extent);
            task(program, step, domain, &cuts)
        };
        let mut tasks: Vec<Task> = block.members.iter().map(task).collect();
        streaming::mark(&mut tasks, blocks.iter().product());
        tasks
    };
    let short_extent = block.axes.last().map(|(size, extent)| size % extent).filter(|&rest| rest > 0);
    Group {
        tasks: tasks(None),
        short_tasks: short_extent.map(|extent| tasks(Some(extent))),
        blocks,
        local_bytes: block.local_bytes,
        allocated: SmallVec::new(),
        freed: SmallVec::new(),
    }
}

/// The buffer of an access, and the bytes of the elements that its offsets count.
fn buffer_of(program: &Program, access: &Access) -> (Buffer, usize) {
    match access.place {
        Place::Value(id) => (
            program.values[id].home.as_ref().map_or(Buffer::Unplaced, |home| home.buffer),
            program.values[id].dtype.size(),
        ),
        Place::Literal(_) => (Buffer::Literals, 8),
        Place::Key(_) => (Buffer::Parameters, 8),
        Place::Counter | Place::Total(_) => (Buffer::Nothing, 1),
    }
}

fn task(program: &Program, step: &Step, domain: Shape, cuts: &[(usize, usize)]) -> Task {
    let (mut operands, mut strides) = (Vec::new(), Vec::new());
    for access in step.accesses() {
        let ((buffer, size), (offset, own)) = (buffer_of(program, access), program.locate(access, domain.len()));
        let word = match access.place {
            Place::Literal(word) => word,
            Place::Key(word) => word as usize,
            _ => 0,
        };
        let offset = offset.wrapping_mul(size as isize) + (8 * word + access.part.unwrap_or(0) * size / 2) as isize;
        let own: Strides = own.iter().map(|stride| stride.wrapping_mul(size as isize)).collect();
        let shift = |&(axis, extent): &(usize, usize)| {
            if matches!(buffer, Buffer::Local(_)) { 0 } else { own[axis].wrapping_mul(extent as isize) }
        };
        let visited = domain.iter().zip(&own).filter(|(_, stride)| **stride != 0).map(|(&size, _)| size as f64);
        let (low, high) = reach(&domain, &own);
        let elements = visited.product::<f64>().min((high - low) as f64 / size as f64 + 1.0);
        let shifts = cuts.iter().map(shift).collect();
        operands.push(Operand { buffer, offset, shifts, size, elements, writes: access.writes });
        strides.push(own);
    }
    let value = &program.values[step.value];
    let is_operation = |kind: Kind| matches!(kind, Kind::Machine(_) | Kind::Call(_));
    let terms = step.kernel.terms.list.iter().filter(|term| is_operation(term.kind)).count();
    let calls = step
        .kernel
        .terms
        .list
        .iter()
        .filter(|term| matches!(term.kind, Kind::Call(_) | Kind::Machine(Opcode::Exp | Opcode::Tanh)))
        .count();
    let (name, operations, cycles, work) = match value.op {
        Op::Product(pairing) => {
            let sides = [0, 1, 2].map(|k| step.accesses()[k].map.target_axes());
            let name = if pairing.is_product() { "matrix product" } else { "pairwise reduce" };
            let operations = if value.dtype.is_complex() { 8 } else { 2 };
            let [left, right] = [0, 1].map(|k| program.values[value.inputs[k].value].dtype);
            let arithmetic = Arithmetic { pairing, dtype: value.dtype, left, right };
            let product = product::compile(arithmetic, &domain, &strides, sides);
            let moved = 0.3 / product.matrices.rows.min(product.matrices.columns).min(product.matrices.depth) as f64;
            (name, operations, moved + (operations * value.dtype.real().size()) as f64 / 256.0, Work::Product(product))
        }
        Op::Argsort { axis, descending } => {
            let others = (0..domain.len()).filter(|&other| other != axis);
            let batch = others.map(|other| (domain[other], [strides[0][other], strides[1][other]])).collect();
            let rows = [(domain[axis], strides[0][axis]), (value.shape[axis], strides[1][axis])];
            (
                "sort",
                1,
                20.0,
                Work::Sort(Sort { keys: program.values[value.inputs[0].value].dtype, descending, rows, batch }),
            )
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
    Task { work, operands, cost: volume(&domain) * cycles, domain, dtype: value.dtype, name, operations }
}
