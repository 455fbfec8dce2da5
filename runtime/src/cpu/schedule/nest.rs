//! A kernel's loops, tile and scratch.

use smallvec::SmallVec;

use super::code::{self, Code, Layout};
use super::loops::{self, Arrangement, SHORT_ROW};
use super::operand::Operand;
use super::partials::{Accumulator, CHAIN, Partials};
use super::slots::{Room, Slots};
use super::step::Step;
use super::terms::{Place, TermId, TermKind};
use super::walks::Run;
use crate::cpu::kernels::{
    ACCUMULATOR_BYTES, Function, ONE_PLANE, ROW_CHAIN, SCAN_BLOCK, SHUFFLED_ROW, Slot, Span, Stage, Tile, Window,
};
use crate::dtype::DType;
use crate::graph::Combine;
use crate::plan::values::Program;
use crate::tensor::Strides;

/// The bytes of scratch that one tile should use, to stay in the L1 cache beside its operands.
const TILE_BYTES: usize = 24 << 10;
/// As [`CHAIN`], for the total of a whole row. Each of its values is a sum already, so setting it aside costs little.
const CHAIN_OF_SUMS: usize = 32;
/// A long running sum goes down rows of up to this many elements, a vector at a time.
const SHORT_SCAN_ROW: usize = 128;
/// The most loops that a stage walks by itself.
const MOST_PLANES: usize = ONE_PLANE.len();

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
    pub partials: Option<Partials>,
    /// Whether it writes a stream, which needs a fence.
    pub bypasses_cache: bool,
    /// The fastest loops over cells, if its one stage walks them by itself: the bytes that each slot of that stage
    /// advances in each, the fastest loop first.
    pub planes: Vec<SmallVec<[isize; 3]>>,
}

pub(crate) struct Loop {
    pub count: usize,
    /// The bytes that each moving span advances.
    pub strides: SmallVec<[(Slot, isize); 4]>,
    /// The side of the tile that it steps along, and that side's extent in the last turn.
    pub side: Option<(TileSide, usize)>,
}

impl Loop {
    pub(super) fn stride_of(&self, slot: Slot) -> isize {
        self.strides.iter().find(|entry| entry.0 == slot).map_or(0, |entry| entry.1)
    }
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

/// `strides` are each access's, in bytes.
pub(super) fn compile(
    program: &Program,
    step: &Step,
    domain: &[usize],
    operands: &[Operand],
    mut strides: Vec<Strides>,
) -> Nest {
    let walks = loops::walks(program, step, domain);
    let arrangement = loops::arrange(step, domain, &walks);
    let of_target = Partials::of_target(step, domain, &strides, arrangement.lanes);
    let wide_target =
        of_target.as_ref().filter(|partials| partials.of == Accumulator::WideTarget).map(|wide| wide.slots[0]);
    if let Some(slot) = wide_target {
        strides[slot as usize].iter_mut().for_each(|stride| *stride *= 2);
    }
    let strides = &strides[..];
    let (Arrangement { lanes, rows, .. }, kernel) = (&arrangement, &step.kernel);
    let (mut spans, mut layouts) = lay_out(operands, step, &arrangement, strides, domain.len());
    // A row that one index picks is better copied whole.
    for walk in walks.iter().filter(|walk| walk.is_index && lanes.size >= 4) {
        layouts[walk.access].is_direct |= layouts[walk.access].is_scalar;
    }
    let mut slots = Slots::new(spans.len());
    let window = arrangement.window.as_ref().and_then(|window| window.stage(step, domain, strides));
    let mut code = match window {
        Some(window) => Code { stages: vec![Stage::Window(window)], recurrence: 1 },
        None => code::generate(&kernel.terms, roots(step, &arrangement, &layouts), &layouts, &mut slots),
    };
    let finish = code::generate(&kernel.terms, &kernel.finish, &layouts, &mut slots).stages;

    let total_bytes =
        kernel.totals.filter(|_| !lanes.folded && !rows.folded).map_or(0, |(_, dtype, parts)| parts * dtype.size());
    let tile = tile(&arrangement, slots.bytes_per_element() + total_bytes, step);
    let totals = kernel.totals.map(|(combine, dtype, parts)| {
        let (per_row, per_lane) = (!rows.folded, !lanes.folded);
        let len = if per_row { tile.end } else { 1 } * if per_lane { tile.len } else { 1 };
        // One row of totals has room for a whole short block of the machine, and each part starts on a cache line.
        let len = len.next_multiple_of(if per_lane && !per_row {
            64
        } else if parts > 1 {
            16
        } else {
            1
        });
        let turns = match (per_lane, per_row) {
            (true, true) => CHAIN,
            (true, false) => CHAIN / tile.end,
            (false, true) => CHAIN_OF_SUMS,
            (false, false) => CHAIN_OF_SUMS / tile.end.div_ceil(ROW_CHAIN),
        };
        let chain = (!kernel.ordered).then_some(turns.max(1));
        Totals { combine, dtype, len, parts, per_row, per_lane, chain }
    });
    let (in_scratch, scratch_bytes) = place_in_scratch(step, totals, &slots, tile, &mut spans);
    let [cells, turns] = loops_of(&arrangement, tile, strides);
    if let (Some(_), Some(Stage::Call(scatter))) = (wide_target, code.stages.last_mut()) {
        scatter.function = Function::ScatterWide;
    }
    let recurrence = if rows.folded { code.recurrence } else { code.stages.len() };
    let mut nest = Nest {
        stages: code.stages,
        recurrence,
        finish,
        spans,
        in_scratch,
        scratch_bytes,
        cells,
        turns,
        tile,
        totals,
        partials: of_target,
        bypasses_cache: false,
        planes: Vec::new(),
    };
    nest.fold_into_output();
    nest.take_planes();
    if let Some(Totals { combine, dtype, len, parts, chain: Some(_), .. }) = nest.totals {
        nest.partials = Some(Partials::of_totals(step, combine, dtype, parts * len));
    }
    nest
}

impl Nest {
    /// Has a kernel that only combines one tile of rows for each cell write its results itself.
    fn fold_into_output(&mut self) {
        let ([stage], &[Stage::Move { size, slots: [totals, output] }]) = (&mut self.stages[..], &self.finish[..])
        else {
            return;
        };
        if self.spans[output as usize].step != size as isize || !self.turns.is_empty() {
            return;
        }
        match stage {
            Stage::Window(Window { slots: [.., results], .. }) => *results = output,
            Stage::Call(call) if call.slots.last() == Some(&totals) => {
                let Function::ReduceColumns(combine) = call.function else { return };
                call.slots.pop();
                call.slots.push(output);
                call.function = Function::ReduceWholeColumns(combine);
            }
            _ => return,
        }
        (self.finish, self.totals) = (Vec::new(), None);
    }

    /// Hands the fastest loops to the kernel's one stage, as far as they leave the tile whole.
    fn take_planes(&mut self) {
        if let ([stage], [], None) = (&self.stages[..], &self.turns[..], self.totals)
            && let Some(slots) = stage.slots_in_planes()
        {
            let loops = self.cells.iter().rev().take(MOST_PLANES).take_while(|own| own.side.is_none());
            self.planes = loops.map(|own| slots.iter().map(|&slot| own.stride_of(slot)).collect()).collect();
        }
    }
}

fn stride(strides: &Strides, run: Run) -> isize {
    run.axis.map_or(0, |axis| strides[axis])
}

/// Each access's span, and whether stages can use it as it lies.
fn lay_out(
    operands: &[Operand],
    step: &Step,
    &Arrangement { lanes, rows, .. }: &Arrangement,
    strides: &[Strides],
    rank: usize,
) -> (Vec<Span>, Vec<Layout>) {
    let operations = step.kernel.terms.list.iter().filter(|term| {
        matches!(term.kind, TermKind::Machine(_) | TermKind::Call(Function::Select(_) | Function::Complex(_)))
    });
    let computes_before_folding = !step.kernel.ordered && operations.count() > 1;
    let scatters_each = step.kernel.totals.is_none() && lanes.folded;
    let is_one_run = computes_before_folding || scatters_each || (!rows.folded && !lanes.folded);
    let joins_rows = lanes.size < SHORT_ROW && rows.size > 4 && is_one_run;
    let one = |((access, strides), operand): ((&super::terms::Access, &Strides), &Operand)| {
        let size = operand.size as isize;
        // With one lane, any step will do, and a write needs one that is not 0.
        let step_bytes = if lanes.size == 1 && access.writes { size } else { stride(strides, lanes) };
        let span = Span::new(0, stride(strides, rows), step_bytes);
        let (is_scalar, is_dense) =
            (span.step == 0 && !matches!(access.place, Place::Total(_)), span.row == span.step * lanes.size as isize);
        let is_direct = (span.step == size || (span.step == 0 && !access.writes)) && (is_dense || !joins_rows);
        (
            span,
            Layout {
                is_direct,
                is_scalar,
                is_padded: matches!(access.place, Place::Total(_)) && rows.folded && !lanes.folded,
                picked: strides[rank..].iter().copied().zip(access.picked.iter().copied()).collect(),
            },
        )
    };
    step.accesses().iter().zip(strides).zip(operands).map(one).unzip()
}

/// The form of the kernel that suits the arrangement.
fn roots<'a>(step: &'a Step, Arrangement { lanes, rows, .. }: &Arrangement, layouts: &[Layout]) -> &'a [TermId] {
    let (kernel, terms) = (&step.kernel, &step.kernel.terms.list);
    let reads_whole_rows = |&sink: &TermId| {
        let args = &terms[sink].args;
        args[..args.len() - 1].iter().enumerate().all(|(position, &arg)| {
            match (terms[arg].kind, kernel.terms.loaded(arg)) {
                (TermKind::Address(source), _) => layouts[source].is_direct && !layouts[source].is_scalar,
                // Indices must stay still along a row, and values must not.
                (_, Some(access)) => layouts[access].is_scalar == (position > 0),
                // On short rows, adding to totals in memory would wait on the last row's store each time.
                _ => position == 0 && lanes.size < 256,
            }
        })
    };
    // Long rows are better taken one after another, as they lie.
    let may_go_down = rows.folded && lanes.size <= 512;
    match (&kernel.along, &kernel.down) {
        (Some(along), _) if lanes.folded => along,
        (_, Some(down)) if kernel.carries && rows.folded && lanes.size <= SHORT_SCAN_ROW => down,
        (_, Some(down)) if !kernel.carries && may_go_down && down.iter().all(reads_whole_rows) => down,
        _ => &kernel.across,
    }
}

/// The largest tile whose scratch, at `bytes` per element, stays in cache.
fn tile(Arrangement { lanes, rows, transposes, window, .. }: &Arrangement, bytes: usize, step: &Step) -> Tile {
    let elements = (TILE_BYTES / bytes.max(1)).clamp(256, 8192) / 256 * 256;
    let most_lanes = match () {
        () if *transposes && rows.size <= SHUFFLED_ROW => (elements / rows.size / 16 * 16).max(16),
        () if *transposes => (elements / rows.size.min(16) / 16 * 16).clamp(16, 256),
        // A window's blocks run down the rows.
        () if window.is_some() => elements / rows.size.min(Window::HELD) / 16 * 16,
        // The totals of a row must stay in cache too.
        () if rows.folded && !lanes.folded => elements.min(2048),
        () => elements,
    };
    // Even pieces, in whole blocks of the machine where they are that long.
    let even = lanes.size.div_ceil(lanes.size.div_ceil(most_lanes));
    let len = even.next_multiple_of(most_lanes.min(256)).min(most_lanes).min(lanes.size);
    let most_rows = match step.kernel.ordered {
        true if rows.folded && lanes.folded && len < lanes.size => 1,
        false if rows.folded => CHAIN,
        _ => usize::MAX,
    };
    // A transpose moves squares of vectors.
    let fitting = if *transposes && elements / len >= 16 { elements / len / 16 * 16 } else { elements / len };
    let fitting = if window.is_some() { fitting / Window::HELD * Window::HELD } else { fitting };
    let count = fitting.clamp(1, most_rows).min(rows.size);
    if step.kernel.carries && rows.folded {
        const { assert!(SCAN_BLOCK.is_power_of_two()) };
        return Tile::new(SCAN_BLOCK.min(1 << count.ilog2()), len);
    }
    Tile::new(count, len)
}

/// Gives the totals and the slots their spans, and says which those are and how many bytes they take.
fn place_in_scratch(
    step: &Step,
    totals: Option<Totals>,
    slots: &Slots,
    tile: Tile,
    spans: &mut Vec<Span>,
) -> (Vec<Slot>, usize) {
    let (mut placed, mut bytes) = (Vec::new(), 0);
    if let Some(Totals { dtype, len, parts, per_row, per_lane, .. }) = totals {
        let (size, row_len) = (dtype.size() as isize, if per_lane { tile.len as isize } else { 1 });
        for (slot, access) in step.accesses().iter().enumerate() {
            if let Place::Total(part) = access.place {
                spans[slot] = Span::new((part * len) as isize * size, if per_row { row_len * size } else { 0 }, size);
                placed.push(slot as Slot);
            }
        }
        bytes = (parts * len * dtype.size()).next_multiple_of(64);
    }
    for &room in &slots.rooms {
        placed.push(spans.len() as Slot);
        let Room::Tile(size) = room else {
            spans.push(Span::new(bytes as isize, 0, 0));
            bytes += ACCUMULATOR_BYTES;
            continue;
        };
        spans.push(Span::new(bytes as isize, (tile.len * size) as isize, size as isize));
        // One line more keeps slots from lying a multiple of 4 KB apart, where they would share cache sets.
        bytes += (tile.end * tile.len * size).next_multiple_of(64) + 64;
    }
    (placed, bytes)
}

/// The loops over cells, and those over turns.
fn loops_of(arrangement: &Arrangement, tile: Tile, strides: &[Strides]) -> [Vec<Loop>; 2] {
    let mut loops = [Vec::new(), Vec::new()];
    let sides =
        [(arrangement.rows, tile.end, Some(TileSide::Rows)), (arrangement.lanes, tile.len, Some(TileSide::Lanes))];
    for (run, extent, side) in
        arrangement.outer.iter().map(|&run| (run, 1, None)).chain(sides).filter(|(run, extent, _)| run.size > *extent)
    {
        let moving =
            (0..).zip(strides).map(|(slot, strides)| (slot, stride(strides, run).wrapping_mul(extent as isize)));
        let (count, side) = (run.size.div_ceil(extent), side.map(|side| (side, (run.size - 1) % extent + 1)));
        loops[usize::from(run.folded)].push(Loop {
            count,
            strides: moving.filter(|entry| entry.1 != 0).collect(),
            side,
        });
    }
    loops
}
