//! Walks a kernel's loops, a tile at a time.

use std::ops::Range;

use smallvec::SmallVec;

use super::context::{Context, Position};
use super::parallel::{THREADED_FROM, for_each_range};
use super::scratch::Scratch;
use crate::cpu::kernels::{Span, Stage, Tile, add_wide_sums, combine_totals, fence, fill_identity, fill_with_nothing};
use crate::cpu::schedule::{Loop, Nest, Sums, Task, TileSide, Totals};
use crate::error::Result;
use crate::graph::Combine;

/// With fewer cells than this, a long reduction is also cut along its folded axes.
const MANY_PIECES: usize = 32;

fn count(loops: &[Loop]) -> usize {
    loops.iter().map(|own| own.count).product()
}

/// # Safety
/// The task's operands must be live at `position`.
#[inline]
pub(super) unsafe fn run(context: &Context, task: &Task, nest: &Nest, position: Position, cycles: f64) -> Result<()> {
    let (cells, turns) = (count(&nest.cells), count(&nest.turns));
    // The cut depends on sizes alone, so a sum has the same bits on any number of threads.
    let is_long = turns > 1 && cells < MANY_PIECES && task.cost >= THREADED_FROM;
    let Some(totals) = nest.totals.filter(|totals| is_long && totals.chain.is_some()) else {
        let is_cut = is_long && cells == 1;
        if let Some(sums) = nest.sums.filter(|sums| is_cut || sums.is_wide) {
            let parts = if is_cut { 1 << sums.most_parts.min(turns).min(MANY_PIECES).ilog2() } else { 1 };
            // SAFETY: the caller's contract is passed on.
            return unsafe { run_in_parts(context, task, nest, position, cycles, sums, parts) };
        }
        return for_each_range(cells, cycles, |range| {
            let mut walker = Walker::new(context, task, nest, position, turns)?;
            let mut cell = range.start;
            while cell < range.end {
                walker.enter(cell);
                if let Some(fastest) = nest.cells.last().filter(|_| nest.takes_runs) {
                    walker.tile.cells = (fastest.count - cell % fastest.count).min(range.end - cell);
                }
                // SAFETY: the caller's contract is passed on, and cells write apart from each other.
                unsafe {
                    walker.fold(0..turns, 0);
                    walker.finish();
                }
                cell += walker.tile.cells;
            }
            if nest.bypasses_cache {
                fence();
            }
            Ok(())
        });
    };

    let parts = turns.min(MANY_PIECES / cells).min((4.0 * task.cost / THREADED_FROM) as usize).max(2);
    let partials = Scratch::new(cells * parts * bytes_of(totals))?;
    let partial = |piece: usize| partials.address() + (piece * bytes_of(totals)) as isize;
    for_each_range(cells * parts, cycles, |pieces| {
        let mut walker = Walker::new(context, task, nest, position, turns)?;
        for piece in pieces {
            let part = piece % parts;
            // SAFETY: as above, and each piece has a partial of its own.
            unsafe {
                walker.enter(piece / parts);
                walker.fold(part * turns / parts..(part + 1) * turns / parts, 0);
                copy_totals(totals, walker.scratch.address(), partial(piece));
            }
        }
        Ok(())
    })?;
    let mut walker = Walker::new(context, task, nest, position, 1)?;
    for cell in 0..cells {
        // SAFETY: as above, and every partial has been written.
        unsafe {
            walker.enter(cell);
            let (own, len) = (|part: usize| partial(cell * parts + part), totals.parts * totals.len);
            in_pairs(parts, |a, b| combine_totals(context.isa, totals.combine, totals.dtype, own(a), own(b), len));
            copy_totals(totals, own(0), walker.scratch.address());
            walker.finish();
        }
    }
    Ok(())
}

/// Combines `count` parts into the first as a balanced tree. `combine` takes the earlier of two, and then the later.
fn in_pairs(count: usize, mut combine: impl FnMut(usize, usize)) {
    let mut distance = 1;
    while distance < count {
        for earlier in (0..count - distance).step_by(2 * distance) {
            combine(earlier, earlier + distance);
        }
        distance *= 2;
    }
}

/// Runs a scatter-add in parts, each into sums of its own, and then adds those to the target. Unless the sums are wide,
/// the target serves as the first of them. With several cells there is one part.
unsafe fn run_in_parts(
    context: &Context,
    task: &Task,
    nest: &Nest,
    position: Position,
    cycles: f64,
    Sums { slot, dtype, len, is_wide, .. }: Sums,
    parts: usize,
) -> Result<()> {
    let (cells, turns) = (count(&nest.cells), count(&nest.turns));
    let (bytes, first_copy) = ((len * dtype.size()).next_multiple_of(128), usize::from(!is_wide));
    let (copies, target) =
        (Scratch::new((parts - first_copy) * bytes)?, context.address(&task.operands[slot], position));
    let sums =
        |part: usize| part.checked_sub(first_copy).map_or(target, |copy| copies.address() + (copy * bytes) as isize);
    // SAFETY: each copy has room for `len` sums.
    let clear = |part: usize| unsafe { fill_with_nothing(context.isa, dtype, sums(part), len) };
    if cells > 1 {
        (first_copy..parts).for_each(clear);
    }
    for_each_range(cells * parts, cycles, |pieces| {
        for piece in pieces {
            let (mut walker, part) = (Walker::new(context, task, nest, position, 1)?, piece % parts);
            if cells == 1 && part >= first_copy {
                clear(part);
            }
            walker.spans[slot].start = sums(part);
            walker.enter(piece / parts);
            // SAFETY: the caller's contract is passed on, and the planner laid the slot out as these sums are.
            unsafe { walker.fold(part * turns / parts..(part + 1) * turns / parts, 0) };
        }
        Ok(())
    })?;
    // SAFETY: as above, and every copy has been written.
    unsafe {
        in_pairs(parts, |a, b| combine_totals(context.isa, Combine::Sum, dtype, sums(a), sums(b), len));
        if is_wide {
            add_wide_sums(context.isa, target, sums(0), len);
        }
    }
    Ok(())
}

fn bytes_of(totals: Totals) -> usize {
    totals.parts * totals.len * totals.dtype.size()
}

unsafe fn copy_totals(totals: Totals, from: isize, to: isize) {
    // SAFETY: the caller vouches for both.
    unsafe { (to as *mut u8).copy_from_nonoverlapping(from as *const u8, bytes_of(totals)) }
}

/// Where a set of loops stands.
#[derive(Default)]
struct Odometer {
    number: usize,
    indices: SmallVec<[usize; 4]>,
}

impl Odometer {
    /// Moves the spans and sizes the tile for turn `number`.
    #[inline]
    fn seek(&mut self, number: usize, loops: &[Loop], spans: &mut [Span], tile: &mut Tile, full: &Tile) {
        if number != self.number {
            self.turn_to(number, loops, spans, tile, full);
        }
    }

    fn turn_to(&mut self, number: usize, loops: &[Loop], spans: &mut [Span], tile: &mut Tile, full: &Tile) {
        if self.indices.is_empty() {
            self.indices.resize(loops.len(), 0);
        }
        let is_next = number == self.number + 1;
        let mut rest = number;
        for (own, index) in loops.iter().zip(&mut self.indices).rev() {
            // Stepping on by one is the common case, and needs no division.
            let new = match is_next {
                true if *index + 1 < own.count => *index + 1,
                true => 0,
                false => (rest % own.count, rest /= own.count).0,
            };
            let turns = new as isize - std::mem::replace(index, new) as isize;
            for &(slot, stride) in &own.strides {
                let span = &mut spans[slot as usize];
                span.start = span.start.wrapping_add(stride.wrapping_mul(turns));
            }
            match own.side {
                Some((TileSide::Rows, last)) => tile.end = if new + 1 == own.count { last } else { full.end },
                Some((TileSide::Lanes, last)) => tile.len = if new + 1 == own.count { last } else { full.len },
                None => {}
            }
            if is_next && new > 0 {
                break;
            }
        }
        self.number = number;
    }
}

/// One thread's state in a kernel.
struct Walker<'a> {
    context: &'a Context<'a>,
    nest: &'a Nest,
    spans: SmallVec<[Span; 8]>,
    /// The totals, the slots, and then totals that are set aside.
    scratch: Scratch,
    tile: Tile,
    cell: Odometer,
    turn: Odometer,
}

impl<'a> Walker<'a> {
    #[inline(always)]
    fn new(context: &'a Context, task: &Task, nest: &'a Nest, position: Position, turns: usize) -> Result<Self> {
        let set_aside = |totals: Totals| {
            Some((turns / totals.chain?).checked_ilog2()? as usize * bytes_of(totals) + bytes_of(totals))
        };
        let scratch =
            Scratch::new(nest.scratch_bytes + nest.totals.filter(|_| turns > 1).and_then(set_aside).unwrap_or(0))?;
        let mut spans = SmallVec::<[Span; 8]>::from_slice(&nest.spans);
        for (span, operand) in spans.iter_mut().zip(&task.operands) {
            span.start = span.start.wrapping_add(context.address(operand, position));
        }
        nest.in_scratch.iter().for_each(|&slot| spans[slot as usize].start += scratch.address());
        Ok(Self {
            context,
            nest,
            spans,
            scratch,
            tile: nest.tile,
            cell: Odometer::default(),
            turn: Odometer::default(),
        })
    }

    #[inline]
    fn enter(&mut self, cell: usize) {
        self.cell.seek(cell, &self.nest.cells, &mut self.spans, &mut self.tile, &self.nest.tile);
    }

    /// Runs some turns into fresh totals, halving a long range so that a sum's error grows as its logarithm.
    unsafe fn fold(&mut self, turns: Range<usize>, depth: usize) {
        let start = self.scratch.address();
        // SAFETY: the caller's contract is passed on. The scratch has room for each depth.
        unsafe {
            match self.nest.totals {
                Some(totals) if totals.chain.is_some_and(|chain| turns.len() > chain) => {
                    let (middle, aside) = (
                        turns.start + turns.len() / 2,
                        start + (self.nest.scratch_bytes + depth * bytes_of(totals)) as isize,
                    );
                    self.fold(turns.start..middle, depth + 1);
                    copy_totals(totals, start, aside);
                    self.fold(middle..turns.end, depth + 1);
                    return self.absorb(totals, aside);
                }
                Some(Totals { combine, dtype, len, parts, .. }) => {
                    for part in 0..parts {
                        // A complex product starts at 1 + 0i.
                        let combine = if part == 0 { combine } else { Combine::Sum };
                        fill_identity(
                            self.context.isa,
                            combine,
                            dtype,
                            start + (part * len * dtype.size()) as isize,
                            len,
                        );
                    }
                }
                None => {}
            }
            let (whole, by_row) = self.nest.stages.split_at(self.nest.recurrence);
            for turn in turns {
                self.turn.seek(turn, &self.nest.turns, &mut self.spans, &mut self.tile, &self.nest.tile);
                self.run(whole, self.tile);
                if !by_row.is_empty() {
                    (0..self.tile.end).for_each(|row| self.run(by_row, Tile { first: row, end: row + 1, ..self.tile }));
                }
            }
        }
    }

    unsafe fn absorb(&self, totals: Totals, others: isize) {
        // SAFETY: the caller vouches for the others.
        unsafe {
            combine_totals(
                self.context.isa,
                totals.combine,
                totals.dtype,
                self.scratch.address(),
                others,
                totals.parts * totals.len,
            )
        }
    }

    #[inline]
    unsafe fn finish(&self) {
        if let Some(Totals { per_row, per_lane, .. }) = self.nest.totals {
            let tile = Tile::new(if per_row { self.tile.end } else { 1 }, if per_lane { self.tile.len } else { 1 });
            // SAFETY: the caller's contract is passed on.
            unsafe { self.run(&self.nest.finish, tile) }
        }
    }

    #[inline]
    unsafe fn run(&self, stages: &[Stage], tile: Tile) {
        // SAFETY: the planner sized the slots for the tile, and the loops keep the operands' spans inside them.
        stages.iter().for_each(|stage| unsafe { stage.run(self.context.isa, &self.spans, tile, &self.context.faults) });
    }
}
