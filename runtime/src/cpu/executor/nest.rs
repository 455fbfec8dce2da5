//! Shares a kernel's cells between threads, and cuts a long fold in parts.

use super::context::{Context, Position};
use super::parallel::{THREADED_FROM, for_each_range};
use super::scratch::Scratch;
use super::walker::{Walker, scratch_for};
use crate::cpu::kernels::{add_wide_sums, combine_totals, fence, fill_with_nothing};
use crate::cpu::schedule::{Accumulator, Loop, Nest, Partials, Task};
use crate::error::Result;

/// With fewer cells than this, a long fold is also cut along its folded axes.
const MANY_PIECES: usize = 32;
/// Partial results lie this many bytes apart at least, so that no two threads write one pair of cache lines.
const PARTIAL_ALIGNMENT: usize = 128;

pub(super) fn count(loops: &[Loop]) -> usize {
    loops.iter().map(|own| own.count).product()
}

/// # Safety
/// The task's operands must be live at `position`.
#[inline]
pub(super) unsafe fn run(context: &Context, task: &Task, nest: &Nest, position: Position, cycles: f64) -> Result<()> {
    let (cells, turns) = (count(&nest.cells), count(&nest.turns));
    if let Some(partials) = &nest.partials {
        let parts = parts_of(partials, cells, turns, task.cost);
        if parts > 1 || partials.of == Accumulator::WideTarget {
            // SAFETY: the caller's contract is passed on.
            return unsafe { fold_in_parts(context, task, nest, position, cycles, partials, parts) };
        }
    }
    for_each_range(cells, cycles, |range| {
        let scratch = scratch_for(nest, turns)?;
        let mut walker = Walker::new(context, task, nest, position, scratch.address());
        let mut cell = range.start;
        while cell < range.end {
            walker.enter(cell);
            // SAFETY: the caller's contract is passed on, and cells write apart from each other.
            unsafe {
                if nest.planes.is_empty() {
                    walker.fold(0..turns, 0);
                    walker.finish();
                    cell += 1;
                } else {
                    cell += walker.run_planes(cell..range.end);
                }
            }
        }
        if nest.bypasses_cache {
            fence();
        }
        Ok(())
    })
}

/// How many parts to cut the turns in. It depends on sizes alone, so a sum has the same bits on any number of threads.
#[inline]
fn parts_of(partials: &Partials, cells: usize, turns: usize, cost: f64) -> usize {
    if turns < 2 || cells >= MANY_PIECES || cost < THREADED_FROM {
        return 1;
    }
    let most = partials.most_parts.min(turns).min(MANY_PIECES / cells);
    match partials.of {
        Accumulator::Totals => most.min((4.0 * cost / THREADED_FROM) as usize).max(2),
        // Copies of a target are costly, so only a kernel with no other way to share its work makes them.
        _ if cells == 1 => 1 << most.ilog2(),
        _ => 1,
    }
}

/// Runs each part of the turns into a partial result of its own, combines those, and puts the outcome in its place.
unsafe fn fold_in_parts(
    context: &Context,
    task: &Task,
    nest: &Nest,
    position: Position,
    cycles: f64,
    partials: &Partials,
    parts: usize,
) -> Result<()> {
    let &Partials { of, ref slots, combine, dtype, len, .. } = partials;
    let (cells, turns) = (count(&nest.cells), count(&nest.turns));
    let target = || context.address(&task.operands[slots[0] as usize], position);
    // Each cell has totals of its own, but all share a target.
    let accumulators = if of == Accumulator::Totals { cells } else { 1 };
    let (bytes, in_place) =
        (partials.bytes().next_multiple_of(PARTIAL_ALIGNMENT), usize::from(of == Accumulator::Target));
    let room = Scratch::new((accumulators * parts - in_place) * bytes)?;
    let partial = |cell: usize, part: usize| match (cell % accumulators * parts + part).checked_sub(in_place) {
        Some(number) => room.address() + (number * bytes) as isize,
        None => target(),
    };
    // SAFETY: each partial result has room for `len` numbers.
    let clear = |part: usize| unsafe { fill_with_nothing(context.isa, dtype, partial(0, part), len) };
    // A fold starts totals itself. A copy of a target is best cleared by the thread that fills it, if there is just one.
    let is_shared = cells > accumulators;
    if is_shared {
        (in_place..parts).for_each(clear);
    }
    for_each_range(cells * parts, cycles, |pieces| {
        let scratch = scratch_for(nest, turns)?;
        let mut walker = Walker::new(context, task, nest, position, scratch.address());
        for piece in pieces {
            let (cell, part) = (piece / parts, piece % parts);
            if of != Accumulator::Totals && !is_shared && part >= in_place {
                clear(part);
            }
            walker.enter(cell);
            walker.aim(slots, partial(cell, part));
            // SAFETY: the caller's contract is passed on. The slots are laid out as a partial result is, and no two
            // pieces write the same numbers of one.
            unsafe { walker.fold(part * turns / parts..(part + 1) * turns / parts, 0) };
        }
        Ok(())
    })?;
    let scratch = scratch_for(nest, 1)?;
    let mut walker = Walker::new(context, task, nest, position, scratch.address());
    for cell in 0..accumulators {
        walker.enter(cell);
        walker.aim(slots, partial(cell, 0));
        // SAFETY: as above, and every partial result has been written.
        unsafe {
            in_pairs(parts, |a, b| {
                combine_totals(context.isa, combine, dtype, partial(cell, a), partial(cell, b), len)
            });
            match of {
                Accumulator::Totals => walker.finish(),
                Accumulator::WideTarget => add_wide_sums(context.isa, target(), partial(cell, 0), len),
                Accumulator::Target => {}
            }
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
