//! Which operands are streams: read or written once, and too large to stay in cache.

use smallvec::SmallVec;

use super::nest::Nest;
use super::operand::{Allocation, Operand};
use super::tasks::{Plan, Task, Work};
use crate::cpu::kernels::{Function, Instruction, Opcode, Slot, Span, Stage, Tile};

/// From this many bytes in all, a group's inputs are fetched ahead. Below it they are likely to be in cache.
const FETCHED_FROM: f64 = 12e6;
/// From this many bytes in all, the first results would leave the cache before the last were written.
const BYPASSED_FROM: f64 = 24e6;
/// How far ahead a stream is fetched. Less does not cover the wait, and more crowds the nearest cache.
const LEAD: isize = 4096;
/// A result with shorter runs than this would leave too many cache lines partly written.
const SHORTEST_RUN: usize = 512;

struct Streamed {
    task: usize,
    slot: usize,
    /// The bytes to the next tile or block.
    next: isize,
    bytes: f64,
}

pub(super) fn mark(plan: &mut Plan) {
    for group in &mut plan.groups {
        let blocks = group.blocks.iter().product();
        mark_tasks(&mut group.tasks, blocks);
        if let Some(tasks) = &mut group.short_tasks {
            mark_tasks(tasks, blocks);
        }
    }
}

/// Marks the streams of tasks that run together on each of `blocks` blocks.
fn mark_tasks(tasks: &mut [Task], blocks: usize) {
    // The costliest task that reads a stream has the most work to hide its fetching behind.
    let mut order: SmallVec<[usize; 4]> = (0..tasks.len()).collect();
    order.sort_by(|&a, &b| tasks[b].cost.total_cmp(&tasks[a].cost));
    let mut streams = SmallVec::<[Streamed; 4]>::new();
    for stream in order.into_iter().flat_map(|task| candidates(&tasks[task], task, blocks)) {
        let operand = |stream: &Streamed| &tasks[stream.task].operands[stream.slot];
        let distance = |other: &Streamed| operand(&stream).offset.wrapping_sub(operand(other).offset);
        let overlaps = |other: &&mut Streamed| {
            operand(other).buffer == operand(&stream).buffer
                && distance(other).unsigned_abs() <= 4 * stream.next.unsigned_abs()
        };
        // Of several shifted reads, as in a stencil, only the foremost meets new memory.
        match streams.iter_mut().find(overlaps) {
            Some(other) if other.task == stream.task && distance(other).signum() == stream.next.signum() => {
                *other = stream
            }
            Some(_) => {}
            None => streams.push(stream),
        }
    }
    let total: f64 = streams.iter().map(|stream| stream.bytes).sum();
    for Streamed { task, slot, next, .. } in streams {
        let Task { work: Work::Nest(nest), operands, .. } = &mut tasks[task] else { continue };
        match operands[slot].writes {
            true if total >= BYPASSED_FROM => nest.bypasses_cache = true,
            false if total >= FETCHED_FROM => add_prefetch(nest, slot as Slot),
            _ => continue,
        }
        let is_blocked = !operands[slot].shifts.is_empty();
        nest.spans[slot].ahead = if is_blocked { next } else { lead(nest.spans[slot], nest.tile, next) };
    }
}

fn candidates(task: &Task, number: usize, blocks: usize) -> impl Iterator<Item = Streamed> {
    task.operands.iter().enumerate().filter_map(move |(slot, operand)| {
        let Work::Nest(nest) = &task.work else { return None };
        let (span, size) = (nest.spans[slot], operand.size as isize);
        let next = match operand.shifts.last() {
            Some(&shift) => shift,
            None => nest.turns.last().or(nest.cells.last())?.stride_of(slot as Slot),
        };
        let suits = match operand.buffer {
            // An assignment's target may have just been read, and so be in cache.
            Allocation::Heap(_) if operand.writes => {
                let is_written_once = nest.turns.is_empty() && nest.totals.is_none();
                is_written_once
                    && !is_read_back(task, nest, slot)
                    && dense_run(span, nest.tile, size) * operand.size >= SHORTEST_RUN
            }
            Allocation::Source(_) | Allocation::Heap(_) => span.step == size,
            _ => false,
        };
        let bytes = operand.elements * blocks as f64 * size as f64;
        (suits && next != 0 && bytes >= FETCHED_FROM / 8.0).then_some(Streamed { task: number, slot, next, bytes })
    })
}

/// Whether a task may read what it writes through `slot`, which it would do before its fence.
fn is_read_back(task: &Task, nest: &Nest, slot: usize) -> bool {
    let is_shared = |operand: &Operand| !operand.writes && operand.buffer == task.operands[slot].buffer;
    // A scatter updates its target, and may meet an element twice.
    let rereads = |stage: &Stage| {
        matches!(stage, Stage::Call(call) if matches!(call.function, Function::Scatter(_))
            && call.slots.contains(&(slot as Slot)))
    };
    task.operands.iter().any(is_shared) || nest.stages.iter().any(rereads)
}

/// The bytes from an element to the one that is read about [`LEAD`] bytes later.
fn lead(span: Span, tile: Tile, next: isize) -> isize {
    let row_bytes = span.step * tile.len as isize;
    let to_next_row = if tile.end > 1 { span.row } else { next };
    let runs_on = to_next_row == row_bytes || row_bytes >= 3 * LEAD;
    if runs_on { LEAD } else { to_next_row.wrapping_mul((LEAD + row_bytes - 1) / row_bytes) }
}

/// The elements of the tile that lie end to end.
fn dense_run(span: Span, tile: Tile, size: isize) -> usize {
    let run = |(step, len): (isize, usize), (row, rows): (isize, usize)| match step == size {
        true if row == size * len as isize => len * rows,
        true => len,
        false => 1,
    };
    let (along, down) = ((span.step, tile.len), (span.row, tile.end));
    run(along, down).max(run(down, along))
}

/// Calls look ahead by themselves. The machine takes an instruction, before the first that reads the stream.
fn add_prefetch(nest: &mut Nest, slot: Slot) {
    for stage in &mut nest.stages {
        if let Stage::Machine { code, .. } = stage
            && let Some(first) = code.iter().position(|instruction| instruction.slots.contains(&slot))
        {
            return code.insert(first, Instruction { opcode: Opcode::Prefetch, is_scalar: false, slots: [slot; 2] });
        }
    }
}
