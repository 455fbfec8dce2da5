//! A plan whose buffers stay where they are, resolved once to a flat list of calls.

use std::ops::Range;

use super::context::{Context, Position};
use super::nest::count;
use super::parallel::THREADED_FROM;
use super::run::Outcome;
use super::walker::{Walker, start_totals};
use crate::cpu::kernels::{Function, Span, Stage, Tile};
use crate::cpu::schedule::{Accumulator, Group, Nest, Plan, Task, Totals, Work};
use crate::error::Result;

/// With more tiles than this, setting a task up is a small part of running it.
const MOST_TILES: usize = 8;

#[derive(Default)]
pub(super) struct Tape<'a> {
    entries: Vec<Entry<'a>>,
    /// The table of each tile, end to end.
    spans: Vec<Span>,
}

enum Entry<'a> {
    Stage {
        stage: &'a Stage,
        table: Range<usize>,
        tile: Tile,
    },
    /// A move of one dense run.
    Copy {
        from: isize,
        to: isize,
        bytes: usize,
    },
    StartTotals(Totals, isize),
    /// One that is too large to list, and runs as it would anywhere.
    Group(&'a Group),
    /// Ends the pass if a check has failed.
    Faults,
}

/// The nest of `task`, if that is a few tiles that are each run once.
fn short_nest(task: &Task) -> Option<&Nest> {
    let Work::Nest(nest) = &task.work else { return None };
    let is_direct = nest.partials.as_ref().is_none_or(|partials| partials.of != Accumulator::WideTarget);
    let is_flat = nest.planes.is_empty() && nest.recurrence == nest.stages.len() && !nest.bypasses_cache;
    let is_short = count(&nest.turns) == 1 && count(&nest.cells) <= MOST_TILES && task.cost < THREADED_FROM;
    (is_direct && is_flat && is_short).then_some(nest)
}

fn is_check(stage: &Stage) -> bool {
    matches!(stage, Stage::Call(call) if matches!(call.function, Function::Check(..)))
}

impl<'a> Tape<'a> {
    /// The bytes of scratch that a tape of `plan` needs.
    pub fn scratch_bytes(plan: &Plan) -> usize {
        let nests = plan.groups.iter().flat_map(|group| &group.tasks).filter_map(short_nest);
        nests.map(|nest| nest.scratch_bytes).max().unwrap_or(0)
    }

    /// Lists `plan`, all of whose buffers have their addresses in `context`.
    pub fn new(plan: &'a Plan, context: &Context, scratch: isize) -> Self {
        let mut tape = Self::default();
        for group in &plan.groups {
            let nests: Option<Vec<&Nest>> = group.tasks.iter().map(short_nest).collect();
            let Some(nests) = nests.filter(|_| group.blocks.is_empty()) else {
                tape.entries.extend([Entry::Group(group), Entry::Faults]);
                continue;
            };
            for (task, nest) in group.tasks.iter().zip(&nests) {
                tape.add_nest(nest, Walker::new(context, task, nest, Position::WHOLE, scratch), scratch);
            }
            if nests.iter().flat_map(|nest| nest.stages.iter().chain(&nest.finish)).any(is_check) {
                tape.entries.push(Entry::Faults);
            }
        }
        tape
    }

    fn add_nest(&mut self, nest: &'a Nest, mut walker: Walker, scratch: isize) {
        for cell in 0..count(&nest.cells) {
            walker.enter(cell);
            let (spans, tile) = walker.place();
            let table = self.spans.len()..self.spans.len() + spans.len();
            self.spans.extend_from_slice(spans);
            self.entries.extend(nest.totals.map(|totals| Entry::StartTotals(totals, scratch)));
            self.add_stages(&nest.stages, &table, tile);
            if let Some(tile) = walker.finishing_tile() {
                self.add_stages(&nest.finish, &table, tile);
            }
        }
    }

    fn add_stages(&mut self, stages: &'a [Stage], table: &Range<usize>, tile: Tile) {
        for stage in stages {
            let copy = dense_copy(stage, &self.spans[table.clone()], tile);
            self.entries.push(copy.unwrap_or(Entry::Stage { stage, table: table.clone(), tile }));
        }
    }

    /// Runs one pass.
    ///
    /// # Safety
    /// `context` must have the addresses that the tape was made from, and those and the scratch must be live.
    pub unsafe fn run(&self, context: &mut Context) -> Result<Outcome> {
        for entry in &self.entries {
            // SAFETY: these are the calls that a walker would make, and the caller vouches for their memory.
            unsafe {
                match *entry {
                    Entry::Stage { stage, ref table, tile } => {
                        stage.run(context.isa, &self.spans[table.clone()], tile, &context.faults)
                    }
                    Entry::Copy { from, to, bytes } => (to as *mut u8).copy_from(from as *const u8, bytes),
                    Entry::StartTotals(totals, address) => start_totals(context.isa, totals, address),
                    Entry::Group(group) => context.run_group(group)?,
                    Entry::Faults => {
                        if context.outcome()? == Outcome::Overflowed {
                            return Ok(Outcome::Overflowed);
                        }
                    }
                }
            }
        }
        Ok(Outcome::Done)
    }
}

fn dense_copy<'a>(stage: &Stage, spans: &[Span], tile: Tile) -> Option<Entry<'a>> {
    let &Stage::Move { size, slots } = stage else { return None };
    let [from, to] = slots.map(|slot| spans[slot as usize]);
    let is_dense = |span: Span| {
        let has_dense_rows = tile.len == 1 || span.step == size as isize;
        has_dense_rows && (tile.end == 1 || span.row == (size * tile.len) as isize)
    };
    let copy = Entry::Copy { from: from.start, to: to.start, bytes: size * tile.len * tile.end };
    (is_dense(from) && is_dense(to)).then_some(copy)
}
