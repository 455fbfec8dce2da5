//! Runs the groups of a plan in order, and the blocks of each group in parallel.

use smallvec::SmallVec;

use super::batch::unravel;
use super::bindings::Bindings;
use super::context::{Context, Position};
use super::parallel::for_each_range;
use super::scratch::Scratch;
use super::{nest, product, sort};
use crate::cpu::kernels::InstructionSet;
use crate::cpu::schedule::{Group, Plan, Task, Work};
use crate::error::{Error, Result, error};
use crate::graph::Check;
use crate::tensor::Block;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    Done,
    /// A quick formula has overflowed, and there are no outputs.
    Overflowed,
}

/// Runs `plan`, and gives `take` the block of each output.
///
/// # Safety
/// The sources and the destination must be live, and laid out as in the plan's sketch.
#[inline]
pub(super) unsafe fn run(
    plan: &Plan,
    bindings: &Bindings,
    destination: isize,
    mut take: impl FnMut(Block) -> Result<()>,
) -> Result<Outcome> {
    let arena = Scratch::new(plan.arena)?;
    let isa = InstructionSet::current().0;
    let (mut blocks, mut heap) = (SmallVec::<[Option<Block>; 2]>::new(), SmallVec::<[isize; 2]>::new());
    for _ in &plan.heap {
        blocks.push(None);
        heap.push(0);
    }
    for group in &plan.groups {
        for &buffer in &group.allocated {
            heap[buffer] = blocks[buffer].insert(Block::new(plan.heap[buffer])?).address();
        }
        let mut context = Context { destination, ..Context::new(isa, plan, bindings, arena.address(), &heap) };
        // SAFETY: the buffers that the group uses are allocated, and the caller vouches for the others.
        unsafe { context.run_group(group)? };
        if context.outcome()? == Outcome::Overflowed {
            return Ok(Outcome::Overflowed);
        }
        group.freed.iter().for_each(|&buffer| blocks[buffer] = None);
    }
    for &buffer in &plan.outputs {
        // No task writes an empty output.
        take(blocks[buffer].take().map_or_else(|| Block::new(0), Ok)?)?;
    }
    Ok(Outcome::Done)
}

#[cold]
fn fault(check: Check, value: i64) -> Error {
    match check {
        Check::Index { len } => {
            error!(OutOfBounds, "the index {value} is outside 0..{len}; use `wrap`, `clamp` or `pad`")
        }
        Check::Fits(dtype) => error!(Arithmetic, "{value} does not fit in {dtype}; use `to` if it should wrap"),
        Check::Code(format) => {
            error!(OutOfBounds, "{value} is not a code of {format}, which has 0 to {}", format.last_code())
        }
        Check::Encoded(format) => {
            error!(Arithmetic, "NaN has no code in {format}; replace it first, with `if` and `is_nan`")
        }
        Check::Finite => error!(Arithmetic, "a value is not finite"),
        Check::Divisor => error!(Arithmetic, "integer division by zero"),
        Check::Exponent => error!(Arithmetic, "an integer has no power {value}; convert it to a float with `to`"),
    }
}

impl Context<'_> {
    /// What the checks so far have come to.
    #[inline]
    pub fn outcome(&mut self) -> Result<Outcome> {
        let Some((number, value)) = self.faults.take() else { return Ok(Outcome::Done) };
        // The checks that `rounding` adds have no number.
        let Some(position) = number.checked_sub(1) else { return Ok(Outcome::Overflowed) };
        let (check, site) = self.bindings.checks[position as usize];
        Err(fault(check, value).at(site))
    }

    /// # Safety
    /// The buffers that the group uses must be live.
    #[inline]
    pub unsafe fn run_group(&self, group: &Group) -> Result<()> {
        let run_all = |tasks: &[Task], position: Position| {
            // SAFETY: the caller's contract is passed on. Blocks write apart from each other.
            tasks.iter().try_for_each(|task| unsafe { self.run_task(task, position) })
        };
        if group.blocks.is_empty() {
            return run_all(&group.tasks, Position::WHOLE);
        }
        let count: usize = group.blocks.iter().product();
        let cycles = group.tasks.iter().map(|task| task.cost).sum::<f64>() * count as f64;
        let (&Group { turns, parts, .. }, runs) = (group, count / group.turns * group.parts);
        let is_one_of_many = runs >= 2 * rayon::current_num_threads();
        for_each_range(runs, cycles, |runs| {
            let local = Scratch::new(group.local_bytes)?;
            for run in runs {
                let (first, part) = (run / parts * turns, run % parts);
                for number in first + part * turns / parts..first + (part + 1) * turns / parts {
                    let mut indices = unravel(number, group.blocks.iter().copied());
                    let is_short = indices.last().map(|index| index + 1) == group.blocks.last().copied();
                    let tasks = group.short_tasks.as_ref().filter(|_| is_short).unwrap_or(&group.tasks);
                    if turns > 1 {
                        indices.insert(0, part);
                    }
                    run_all(tasks, Position { indices: &indices, local: local.address(), is_one_of_many })?;
                }
            }
            Ok(())
        })
    }

    #[inline]
    unsafe fn run_task(&self, task: &Task, position: Position) -> Result<()> {
        let cycles = if position.is_one_of_many { 0.0 } else { task.cost };
        let address = |operand: usize| self.address(&task.operands[operand], position);
        // SAFETY: the caller's contract is passed on.
        unsafe {
            match &task.work {
                Work::Nest(nest) => nest::run(self, task, nest, position, cycles),
                Work::Product(work) => product::run(self.isa, work, &address, cycles),
                Work::Sort(work) => sort::run(self.isa, work, [0, 1].map(address), cycles),
            }
        }
    }
}
