//! What a plan finally is: tasks over buffers, with every stride and tile size settled.

use smallvec::SmallVec;

use super::code::{self, Layout, Slots};
use super::groups::Block;
use super::loops::{self, Arrangement, Run, SHORT_ROW};
use super::steps::Step;
use super::terms::{Access, Kind, Place};
use super::values::{Op, Program, volume};
use super::{Plan, product};
use crate::dtype::DType;
use crate::error::Result;
use crate::graph::Combine;
use crate::kernel::{Matrices, Pairing, Slot, Span, Stage, Tile};
use crate::tensor::{Shape, Strides};

/// The bytes of scratch that one tile should use, to stay in the L1 cache beside its operands.
const TILE_BYTES: usize = 16 << 10;
/// Temporaries up to this size share one allocation, up to sixteen times that in all.
const ARENA_ENTRY: usize = 2048;
/// The most values that one total takes in a row before it is set aside, which bounds the error of a sum.
const CHAIN: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Buffer {
    Source(usize),
    Parameters,
    Literals,
    /// Address 0, for counters.
    Nothing,
    /// The memory that an assignment writes.
    Destination,
    Heap(usize),
    /// This offset in the evaluation's small temporaries.
    Arena(usize),
    /// This offset in the temporaries of one block.
    Local(usize),
    /// A temporary that the planner has yet to place.
    Unplaced,
}

#[derive(Clone, Debug)]
pub(crate) struct Operand {
    pub buffer: Buffer,
    pub offset: isize,
    /// The bytes from one block to the next, per axis of the group.
    pub shifts: Strides,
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

/// A kernel and its loops.
pub(crate) struct Nest {
    pub stages: Vec<Stage>,
    /// The stages from here on take one row at a time.
    pub recurrence: usize,
    pub finish: Vec<Stage>,
    /// The operands' spans, then the slots'. Totals and slots start at their offset in the scratch.
    pub spans: Vec<Span>,
    pub in_scratch: Vec<Slot>,
    pub scratch_bytes: usize,
    /// The loops whose turns write apart from each other, slowest first.
    pub cells: Vec<Loop>,
    /// The loops whose turns meet in the same results.
    pub turns: Vec<Loop>,
    pub tile: Tile,
    pub totals: Option<Totals>,
}

pub(crate) struct Loop {
    pub count: usize,
    /// The bytes that each moving span advances.
    pub strides: SmallVec<[(Slot, isize); 4]>,
    /// The side of the tile that it steps along, and that side's extent in the last turn.
    pub side: Option<(TileSide, usize)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TileSide {
    Rows,
    Lanes,
}

/// The running totals of one cell, at the start of the scratch.
#[derive(Clone, Copy)]
pub(crate) struct Totals {
    pub combine: Combine,
    pub dtype: DType,
    /// How many there are of each part, and how many parts.
    pub len: usize,
    pub parts: usize,
    pub per_row: bool,
    pub per_lane: bool,
    /// The most turns to take before setting the totals aside; `None` if their order is fixed.
    pub chain: Option<usize>,
}

pub(crate) struct Product {
    pub pairing: Pairing,
    pub dtype: DType,
    pub matrices: Matrices,
    /// Whether the task's second operand is the left matrix.
    pub swapped: bool,
    pub piece: [usize; 2],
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
    let tasks = |last_extent: Option<usize>| {
        let task = |(step, axes): &(Step, Shape)| {
            let cuts: Vec<(usize, usize)> =
                axes.iter().zip(&block.axes).map(|(&axis, &(_, extent))| (axis, extent)).collect();
            let mut domain = step.domain.clone();
            cuts.iter().for_each(|&(axis, extent)| domain[axis] = extent);
            axes.last().zip(last_extent).into_iter().for_each(|(&axis, extent)| domain[axis] = extent);
            task(program, step, domain, &cuts)
        };
        block.members.iter().map(task).collect()
    };
    let short_extent = block.axes.last().map(|(size, extent)| size % extent).filter(|&rest| rest > 0);
    Group {
        blocks: block.axes.iter().map(|(size, extent)| size.div_ceil(*extent)).collect(),
        tasks: tasks(None),
        short_tasks: short_extent.map(|extent| tasks(Some(extent))),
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
        operands.push(Operand { buffer, offset, shifts: cuts.iter().map(shift).collect() });
        strides.push(own);
    }
    let value = &program.values[step.value];
    let is_operation = |kind: Kind| matches!(kind, Kind::Machine(_) | Kind::Call(_));
    let terms = step.kernel.terms.list.iter().filter(|term| is_operation(term.kind)).count();
    let calls = step.kernel.terms.list.iter().filter(|term| matches!(term.kind, Kind::Call(_))).count();
    let (name, operations, cycles, work) = match value.op {
        Op::Product(pairing) => {
            let sides = [0, 1, 2].map(|k| step.accesses()[k].map.target_axes());
            let name = if matches!(pairing, Pairing::Product { .. }) { "matrix product" } else { "distances" };
            let operations = if value.dtype.is_complex() { 8 } else { 2 };
            let product = product::compile(pairing, value.dtype, &domain, &strides, sides);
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
            (name, terms, cycles, Work::Nest(nest(program, step, &domain, &strides)))
        }
    };
    Task { work, operands, cost: volume(&domain) * cycles, domain, dtype: value.dtype, name, operations }
}

/// `strides` are each access's, in bytes.
fn nest(program: &Program, step: &Step, domain: &[usize], strides: &[Strides]) -> Nest {
    let kernel = &step.kernel;
    let arrangement = loops::arrange(step, domain, &loops::streams(program, step, domain));
    let Arrangement { lanes, rows, .. } = arrangement;
    let stride = |access: usize, run: Run| run.axis.map_or(0, |axis| strides[access][axis]);
    let mut spans: Vec<Span> = (0..strides.len())
        .map(|access| Span { start: 0, row: stride(access, rows), step: stride(access, lanes) })
        .collect();

    let joins_rows = lanes.size < SHORT_ROW && rows.size > 4 && !(rows.folded && !lanes.folded);
    let layout = |(number, access): (usize, &Access)| {
        let (span, size) = (&mut spans[number], buffer_of(program, access).1 as isize);
        // With one lane, any step will do, and a write needs one that is not 0.
        if lanes.size == 1 && access.writes {
            span.step = size;
        }
        let is_dense = span.row == span.step * lanes.size as isize;
        let is_direct =
            (span.step == size || (span.step == 0 && !access.writes)) && (is_dense || !joins_rows || lanes.folded);
        Layout {
            is_direct,
            picked: strides[number][domain.len()..].iter().copied().zip(access.picked.iter().copied()).collect(),
        }
    };
    let layouts: Vec<Layout> = step.accesses().iter().enumerate().map(layout).collect();
    let mut slots = Slots::new(spans.len());
    let roots = kernel.along.as_ref().filter(|_| lanes.folded).unwrap_or(&kernel.across);
    let code = code::generate(&kernel.terms, roots, &layouts, &mut slots);
    let finish = code::generate(&kernel.terms, &kernel.finish, &layouts, &mut slots).stages;

    let total_bytes =
        kernel.totals.filter(|_| !lanes.folded && !rows.folded).map_or(0, |(_, dtype, parts)| parts * dtype.size());
    let tile = tile(&arrangement, slots.sizes.iter().sum::<usize>() + total_bytes, step);
    let totals = kernel.totals.map(|(combine, dtype, parts)| {
        let (per_row, per_lane) = (!rows.folded, !lanes.folded);
        let len = if per_row { tile.end } else { 1 } * if per_lane { tile.len } else { 1 };
        let chain = (!kernel.ordered).then(|| if per_row { CHAIN } else { CHAIN / tile.end }.max(1));
        Totals { combine, dtype, len, parts, per_row, per_lane, chain }
    });
    let (mut in_scratch, mut scratch_bytes) = (Vec::new(), 0);
    if let Some(Totals { dtype, len, parts, per_row, per_lane, .. }) = totals {
        let (size, row_len) = (dtype.size() as isize, if per_lane { tile.len as isize } else { 1 });
        for (number, access) in step.accesses().iter().enumerate() {
            if let Place::Total(part) = access.place {
                spans[number] = Span {
                    start: (part * len) as isize * size,
                    row: if per_row { row_len * size } else { 0 },
                    step: size,
                };
                in_scratch.push(number as Slot);
            }
        }
        scratch_bytes = (parts * len * dtype.size()).next_multiple_of(64);
    }
    for &size in &slots.sizes {
        in_scratch.push(spans.len() as Slot);
        spans.push(Span { start: scratch_bytes as isize, row: (tile.len * size) as isize, step: size as isize });
        // One line more keeps slots from lying a multiple of 4 KB apart, where they would share cache sets.
        scratch_bytes += (tile.end * tile.len * size).next_multiple_of(64) + 64;
    }

    let (mut cells, mut turns) = (Vec::new(), Vec::new());
    let sides = [(rows, tile.end, Some(TileSide::Rows)), (lanes, tile.len, Some(TileSide::Lanes))];
    for (run, extent, side) in
        arrangement.outer.iter().map(|&run| (run, 1, None)).chain(sides).filter(|(run, extent, _)| run.size > *extent)
    {
        let moving =
            (0..strides.len()).map(|access| (access as Slot, stride(access, run).wrapping_mul(extent as isize)));
        let (count, side) = (run.size.div_ceil(extent), side.map(|side| (side, (run.size - 1) % extent + 1)));
        (if run.folded { &mut turns } else { &mut cells }).push(Loop {
            count,
            strides: moving.filter(|entry| entry.1 != 0).collect(),
            side,
        });
    }
    let recurrence = if rows.folded { code.recurrence } else { code.stages.len() };
    Nest { stages: code.stages, recurrence, finish, spans, in_scratch, scratch_bytes, cells, turns, tile, totals }
}

/// The largest tile whose scratch, at `bytes` per element, stays in cache.
fn tile(Arrangement { lanes, rows, transposes, .. }: &Arrangement, bytes: usize, step: &Step) -> Tile {
    let elements = (TILE_BYTES / bytes.max(1)).clamp(256, 8192) / 256 * 256;
    let most_lanes = match () {
        () if *transposes && rows.size > 4 => (elements / rows.size.min(32) / 16 * 16).clamp(16, 256),
        // The totals of a row must stay in cache too.
        () if rows.folded && !lanes.folded => elements.min(2048),
        () => elements,
    };
    // Even pieces, in whole blocks of the machine where they are that long.
    let even = lanes.size.div_ceil(lanes.size.div_ceil(most_lanes));
    let len = even.next_multiple_of(most_lanes.min(256)).min(lanes.size);
    let in_index_order = step.kernel.ordered && rows.folded && lanes.folded && len < lanes.size;
    let most_rows = if in_index_order {
        1
    } else if rows.folded && !step.kernel.ordered {
        CHAIN
    } else {
        usize::MAX
    };
    Tile::new((elements / len).clamp(1, most_rows).min(rows.size), len)
}
