//! One thread's way through a kernel's loops, a tile at a time.

use std::ops::Range;

use smallvec::SmallVec;

use super::context::{Context, Position};
use super::scratch::Scratch;
use crate::cpu::kernels::{Isa, ONE_PLANE, Plane, Slot, Span, Stage, Tile, combine_totals, fill_identity};
use crate::cpu::schedule::{Loop, Nest, Task, TileSide, Totals};
use crate::error::Result;
use crate::graph::Combine;

fn bytes_of(totals: Totals) -> usize {
    totals.parts * totals.len * totals.dtype.size()
}

unsafe fn copy_totals(totals: Totals, from: isize, to: isize) {
    // SAFETY: the caller vouches for both.
    unsafe { (to as *mut u8).copy_from_nonoverlapping(from as *const u8, bytes_of(totals)) }
}

/// Starts the totals at `address` with nothing in them.
///
/// # Safety
/// There must be room for them.
#[inline]
pub(super) unsafe fn start_totals(isa: Isa, Totals { combine, dtype, len, parts, .. }: Totals, address: isize) {
    for part in 0..parts {
        // A complex product starts at 1 + 0i.
        let combine = if part == 0 { combine } else { Combine::Sum };
        // SAFETY: the caller vouches for the room.
        unsafe { fill_identity(isa, combine, dtype, address + (part * len * dtype.size()) as isize, len) };
    }
}

/// The scratch of a walker that folds this many turns.
#[inline(always)]
pub(super) fn scratch_for(nest: &Nest, turns: usize) -> Result<Scratch> {
    let set_aside = |totals: Totals| Some(((turns / totals.chain?).checked_ilog2()? as usize + 1) * bytes_of(totals));
    Scratch::new(nest.scratch_bytes + nest.totals.filter(|_| turns > 1).and_then(set_aside).unwrap_or(0))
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
pub(super) struct Walker<'a> {
    context: &'a Context<'a>,
    nest: &'a Nest,
    spans: SmallVec<[Span; 8]>,
    /// The totals, the slots, and then totals that are set aside.
    scratch: isize,
    /// The address of what the turns run into: at first the totals in the scratch, or the target of a scatter.
    accumulator: isize,
    tile: Tile,
    cell: Odometer,
    turn: Odometer,
}

impl<'a> Walker<'a> {
    /// `scratch` must be as large as [`scratch_for`] makes it, and outlive the walker.
    #[inline(always)]
    pub fn new(context: &'a Context, task: &Task, nest: &'a Nest, position: Position, scratch: isize) -> Self {
        let mut spans = SmallVec::<[Span; 8]>::from_slice(&nest.spans);
        for (span, operand) in spans.iter_mut().zip(&task.operands) {
            span.start = span.start.wrapping_add(context.address(operand, position));
        }
        nest.in_scratch.iter().for_each(|&slot| spans[slot as usize].start += scratch);
        let target = nest.partials.as_ref().filter(|_| nest.totals.is_none());
        let accumulator = target.map_or(scratch, |target| spans[target.slots[0] as usize].start);
        Self {
            accumulator,
            context,
            nest,
            spans,
            scratch,
            tile: nest.tile,
            cell: Odometer::default(),
            turn: Odometer::default(),
        }
    }

    #[inline]
    pub fn enter(&mut self, cell: usize) {
        self.cell.seek(cell, &self.nest.cells, &mut self.spans, &mut self.tile, &self.nest.tile);
    }

    /// Has the turns run into other memory that is laid out the same way. `slots` are the spans that lie in it.
    pub fn aim(&mut self, slots: &[Slot], accumulator: isize) {
        let shift = accumulator.wrapping_sub(std::mem::replace(&mut self.accumulator, accumulator));
        for &slot in slots {
            let span = &mut self.spans[slot as usize];
            span.start = span.start.wrapping_add(shift);
        }
    }

    /// Runs the first of `cells`, which it has entered, and as many more as the nest's planes hold. Says how many.
    #[inline]
    pub unsafe fn run_planes(&self, cells: Range<usize>) -> usize {
        let (mut planes, mut taken) = (ONE_PLANE, 1);
        let loops = self.nest.cells.iter().rev().zip(&self.nest.planes);
        for (plane, (own, strides)) in planes.iter_mut().rev().zip(loops) {
            let count = (own.count - cells.start / taken % own.count).min(cells.len() / taken);
            (*plane, taken) = (Plane { count, strides }, taken * count);
            // The next loop repeats this one, so it may only be taken if this one is whole.
            if count < own.count {
                break;
            }
        }
        // SAFETY: the caller's contract is passed on, and the planes hold only cells of the range.
        unsafe { self.nest.stages[0].run_planes(self.context.isa, &self.spans, self.tile, planes) };
        taken
    }

    /// Runs some turns into fresh totals, halving a long range so that a sum's error grows as its logarithm.
    pub unsafe fn fold(&mut self, turns: Range<usize>, depth: usize) {
        let start = self.accumulator;
        // SAFETY: the caller's contract is passed on. The scratch has room for each depth.
        unsafe {
            match self.nest.totals {
                Some(totals) if totals.chain.is_some_and(|chain| turns.len() > chain) => {
                    let (middle, aside) = (
                        turns.start + turns.len() / 2,
                        self.scratch + (self.nest.scratch_bytes + depth * bytes_of(totals)) as isize,
                    );
                    self.fold(turns.start..middle, depth + 1);
                    copy_totals(totals, start, aside);
                    self.fold(middle..turns.end, depth + 1);
                    return self.absorb(totals, aside);
                }
                Some(totals) => start_totals(self.context.isa, totals, start),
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
                self.accumulator,
                others,
                totals.parts * totals.len,
            )
        }
    }

    /// The spans and the tile of the cell that it has entered.
    pub fn place(&self) -> (&[Span], Tile) {
        (&self.spans, self.tile)
    }

    /// The tile of that cell's totals, if it has any.
    #[inline]
    pub fn finishing_tile(&self) -> Option<Tile> {
        let Totals { per_row, per_lane, .. } = self.nest.totals?;
        Some(Tile::new(if per_row { self.tile.end } else { 1 }, if per_lane { self.tile.len } else { 1 }))
    }

    #[inline]
    pub unsafe fn finish(&self) {
        if let Some(tile) = self.finishing_tile() {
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
