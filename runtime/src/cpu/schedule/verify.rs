//! That every access of every task, over all its blocks, loops and tiles, lies inside its buffer.
//!
//! It reads the strides that the executor will use, and not those that they were made from. Addresses are affine in
//! the loops, so it is enough to look at the ends of each.

use std::ops::Add;

use super::nest::{Loop, Nest, TileSide};
use super::operand::{Allocation, Operand};
use super::partials::Accumulator;
use super::placement::WORD;
use super::product::{Order, START};
use super::tasks::{Group, Plan, Task, Work};
use crate::cpu::kernels::{ACCUMULATOR_BYTES, Function, Slot, Stage};
use crate::error::{Result, ensure, error};
use crate::plan::{Extent, Extents, is_inside};

/// The least and the greatest offset that some loops reach.
#[derive(Clone, Copy, Default)]
struct Reach {
    low: i128,
    high: i128,
}

impl Reach {
    fn at(offset: i128) -> Self {
        Self { low: offset, high: offset }
    }

    fn of_loop(count: usize, stride: isize) -> Self {
        let end = count.saturating_sub(1) as i128 * stride as i128;
        Self { low: end.min(0), high: end.max(0) }
    }

    fn of_loops(loops: impl IntoIterator<Item = (usize, isize)>) -> Self {
        loops.into_iter().fold(Self::default(), |reach, (count, stride)| reach + Self::of_loop(count, stride))
    }

    fn or(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    fn with_elements(self, size: usize) -> Extent {
        self.low..self.high + size as i128
    }
}

/// One set of loops inside another.
impl Add for Reach {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { low: self.low + other.low, high: self.high + other.high }
    }
}

pub(super) fn verify(plan: &Plan, extents: &Extents) -> Result<()> {
    let mut verifier = Verifier { plan, extents, is_live: vec![false; plan.heap.len()] };
    for (number, group) in plan.groups.iter().enumerate() {
        group.allocated.iter().for_each(|&buffer| verifier.is_live[buffer] = true);
        verifier.group(group).map_err(|flaw| error!(Invalid, "group {number}, {flaw}"))?;
        group.freed.iter().for_each(|&buffer| verifier.is_live[buffer] = false);
    }
    let is_left = |&buffer: &usize| verifier.is_live[buffer] || plan.heap[buffer] == 0;
    ensure!(plan.outputs.iter().all(is_left), Invalid, "an output is freed, or is never written");
    Ok(())
}

struct Verifier<'a> {
    plan: &'a Plan,
    extents: &'a Extents,
    /// By heap buffer.
    is_live: Vec<bool>,
}

impl Verifier<'_> {
    fn group(&self, group: &Group) -> Result<()> {
        // The first index and the number of blocks along each axis, for the full blocks and for the short ones.
        let mut full: Vec<(usize, usize)> = group.blocks.iter().map(|&count| (0, count)).collect();
        if group.turns > 1 {
            full.insert(0, (0, group.parts));
        }
        let mut short = full.clone();
        if let (Some(_), Some(full), Some(short)) = (&group.short_tasks, full.last_mut(), short.last_mut()) {
            full.1 -= 1;
            *short = (full.1, 1);
        }
        let short_tasks = group.short_tasks.as_deref().unwrap_or(&[]);
        for (kind, tasks, blocks) in [("task", &group.tasks[..], full), ("short task", short_tasks, short)] {
            for (number, task) in tasks.iter().enumerate() {
                self.task(group, task, &blocks).map_err(|flaw| error!(Invalid, "{kind} {number}: {flaw}"))?;
            }
        }
        Ok(())
    }

    fn task(&self, group: &Group, task: &Task, blocks: &[(usize, usize)]) -> Result<()> {
        let reaches = match &task.work {
            Work::Nest(nest) => nest_reaches(task, nest)?,
            Work::Product(product) => {
                let matrices = product.matrices;
                let sides = [
                    (matrices.left, matrices.rows, matrices.depth),
                    (matrices.right, matrices.depth, matrices.columns),
                    (matrices.output, matrices.rows, matrices.columns),
                ];
                let mut reaches = Vec::new();
                for (k, (span, rows, columns)) in sides.into_iter().enumerate() {
                    let batch = Reach::of_loops(product.batch.iter().map(|(count, strides)| (*count, strides[k])));
                    reaches.push(batch + Reach::of_loops([(rows, span.row), (columns, span.step)]));
                }
                if product.swapped {
                    reaches.swap(0, 1);
                }
                if let Order::Unit(_, start) = product.order {
                    let batch = Reach::of_loops(product.batch.iter().map(|(count, strides)| (*count, strides[START])));
                    reaches.push(batch + Reach::of_loops([(matrices.rows, start.row), (matrices.columns, start.step)]));
                }
                // The rest are keys, which are one word each, and positions, which are no memory.
                reaches.resize_with(task.operands.len(), || Reach::at(0));
                reaches
            }
            Work::Sort(sort) => {
                let batch = |k: usize| sort.batch.iter().map(move |(count, strides)| (*count, strides[k]));
                Vec::from([0, 1].map(|k| Reach::of_loops(batch(k).chain([sort.rows[k]]))))
            }
        };
        for (slot, (operand, reach)) in task.operands.iter().zip(reaches).enumerate() {
            ensure!(operand.shifts.len() == blocks.len(), Invalid, "s{slot} has shifts for other blocks");
            let mut reach = reach + Reach::at(operand.offset as i128);
            for (&(first, count), &shift) in blocks.iter().zip(&operand.shifts) {
                reach = reach + Reach::at(first as i128 * shift as i128) + Reach::of_loop(count, shift);
            }
            self.operand(group, operand, reach).map_err(|flaw| error!(Invalid, "s{slot} {flaw}"))?;
        }
        Ok(())
    }

    fn operand(&self, group: &Group, operand: &Operand, reach: Reach) -> Result<()> {
        let buffer = operand.buffer;
        let room = match buffer {
            Allocation::Nothing => return Ok(()),
            Allocation::Source(slot) => self.extents.source(slot),
            Allocation::Parameters => self.extents.parameters.clone(),
            Allocation::Destination => self.extents.destination.clone(),
            Allocation::Literals => 0..(self.plan.literals.len() * WORD) as i128,
            Allocation::Heap(number) if self.is_live[number] => 0..self.plan.heap[number] as i128,
            Allocation::Heap(_) => 0..0,
            Allocation::Arena(offset) => 0..self.plan.arena as i128 - offset as i128,
            Allocation::Local(offset) => 0..group.local_bytes as i128 - offset as i128,
        };
        let is_constant = matches!(buffer, Allocation::Source(_) | Allocation::Parameters | Allocation::Literals);
        ensure!(!(operand.writes && is_constant), Invalid, "writes {buffer:?}");
        // An imaginary part starts in the middle of its element, and ends with it.
        let touched = reach.with_elements(operand.size - operand.offset.rem_euclid(operand.size as isize) as usize);
        ensure!(is_inside(&touched, &room), Invalid, "touches bytes {touched:?} of {buffer:?}, which has {room:?}");
        Ok(())
    }
}

/// What each span of a nest reaches from its operand's address. Those in scratch are checked here.
fn nest_reaches(task: &Task, nest: &Nest) -> Result<Vec<Reach>> {
    let mut reaches = tile_reaches(nest);
    add_picks(nest, &mut reaches)?;
    verify_scratch(nest, task.operands.len())?;
    if let Some(partials) = nest.partials.as_ref().filter(|partials| partials.of != Accumulator::Totals) {
        let slot = partials.slots[0] as usize;
        let width = if partials.of == Accumulator::WideTarget { 2 } else { 1 };
        let touched = reaches[slot].with_elements(width * task.operands[slot].size);
        let room = 0..partials.bytes() as i128;
        ensure!(
            is_inside(&touched, &room),
            Invalid,
            "s{slot} touches bytes {touched:?} of a partial result of {room:?}"
        );
        // The partial results are added to the whole of the target.
        reaches[slot] = Reach::of_loop(2, (partials.bytes() / width - task.operands[slot].size) as isize);
    }
    Ok(reaches)
}

/// What each span reaches over all the tiles.
fn tile_reaches(nest: &Nest) -> Vec<Reach> {
    let mut reaches = vec![Reach::default(); nest.spans.len()];
    let loops = || nest.cells.iter().chain(&nest.turns);
    for Loop { count, strides, .. } in loops().filter(|own| own.side.is_none()) {
        for &(slot, stride) in strides {
            reaches[slot as usize] = reaches[slot as usize] + Reach::of_loop(*count, stride);
        }
    }
    for (side, full) in [(TileSide::Rows, nest.tile.end), (TileSide::Lanes, nest.tile.len)] {
        // With no loop along it, a side has one tile.
        let (mut count, mut last, mut strides) = (1, full, vec![0; nest.spans.len()]);
        for own in loops() {
            if let Some((_, extent)) = own.side.filter(|(along, _)| *along == side) {
                (count, last) = (own.count, extent);
                own.strides.iter().for_each(|&(slot, stride)| strides[slot as usize] = stride);
            }
        }
        for ((reach, span), stride) in reaches.iter_mut().zip(&nest.spans).zip(strides) {
            let step = if side == TileSide::Rows { span.row } else { span.step };
            let in_last = Reach::at((count - 1) as i128 * stride as i128) + Reach::of_loop(last, step);
            *reach = *reach + in_last.or(Reach::of_loops([(count - 1, stride), (full, step)]));
        }
    }
    reaches
}

/// Checks that the stages name only spans that there are, and adds the axes that indices pick along.
fn add_picks(nest: &Nest, reaches: &mut [Reach]) -> Result<()> {
    let mut picks = vec![Reach::default(); reaches.len()];
    let are_known = |slots: &[Slot]| slots.iter().all(|&slot| (slot as usize) < nest.spans.len());
    for stage in nest.stages.iter().chain(&nest.finish) {
        let is_sound = match stage {
            Stage::Machine { code, .. } => code.iter().all(|instruction| are_known(&instruction.slots)),
            Stage::Move { slots, .. } => are_known(slots),
            Stage::Window(window) => are_known(&window.slots),
            Stage::Call(call) => !call.slots.is_empty() && are_known(&call.slots),
        };
        ensure!(is_sound, Invalid, "a stage names a slot that has no span");
        if let Stage::Window(window) = stage {
            for (slot, offset) in window.taps.iter().flat_map(|&tap| window.slots.into_iter().zip(tap)) {
                picks[slot as usize] = picks[slot as usize].or(Reach::at(offset as i128));
            }
        }
        if let Stage::Call(call) = stage {
            let reads = matches!(
                call.function,
                Function::Gather | Function::ReduceColumns(_) | Function::ReduceWholeColumns(_)
            );
            let slot = call.slots[if reads { 0 } else { call.slots.len() - 1 }] as usize;
            ensure!(call.picked.iter().all(|&(_, len)| len > 0), Invalid, "indices pick along an empty axis");
            picks[slot] = picks[slot].or(Reach::of_loops(call.picked.iter().map(|&(stride, len)| (len, stride))));
        }
    }
    for (reach, picked) in reaches.iter_mut().zip(picks) {
        *reach = *reach + picked;
    }
    Ok(())
}

/// The totals and the slots must lie in the scratch, each apart from the others.
fn verify_scratch(nest: &Nest, operands: usize) -> Result<()> {
    let totals_end = nest.totals.map_or(0, |totals| (totals.parts * totals.len * totals.dtype.size()) as i128);
    let (mut end, scratch_end) = (totals_end, nest.scratch_bytes as i128);
    ensure!(totals_end <= scratch_end, Invalid, "the totals overrun the scratch");
    // Totals are among the operands. The other slots lie in the order that they are listed.
    for &slot in &nest.in_scratch {
        let span = nest.spans[slot as usize];
        let start = Reach::at(span.start as i128);
        let (touched, room) = match nest.totals {
            // A kernel that writes its results itself has no use for them.
            None if (slot as usize) < operands => continue,
            Some(totals) if (slot as usize) < operands => {
                let lanes = if totals.per_lane { nest.tile.len } else { 1 };
                let reach = start + Reach::of_loops([(nest.tile.end, span.row), (lanes, span.step)]);
                (reach.with_elements(totals.dtype.size()), 0..totals_end)
            }
            _ => {
                // A slot with no step holds the machine's registers.
                let size = if span.step == 0 { ACCUMULATOR_BYTES } else { span.step as usize };
                let reach = start + Reach::of_loops([(nest.tile.end, span.row), (nest.tile.len, span.step)]);
                let touched = reach.with_elements(size);
                let room = std::mem::replace(&mut end, touched.end)..scratch_end;
                (touched, room)
            }
        };
        ensure!(
            is_inside(&touched, &room),
            Invalid,
            "s{slot} touches bytes {touched:?} of the scratch, but has {room:?}"
        );
    }
    Ok(())
}
