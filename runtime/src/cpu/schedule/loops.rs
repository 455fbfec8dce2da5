//! Loop order: which axis fills the lanes, which the rows of a tile, and which merge.

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::step::Step;
use super::walks::{NO_RUN, Run};
pub(super) use super::walks::{Walk, walks};
use super::windows::Sliding;
use crate::cpu::kernels::SHUFFLED_ROW;
use crate::plan::order::volume_of;
use crate::plan::values::volume;

/// Rows shorter than this are better joined into one, even at the price of a copy.
pub(super) const SHORT_ROW: usize = 64;

pub(super) struct Arrangement {
    pub lanes: Run,
    pub rows: Run,
    /// The others, slowest first.
    pub outer: SmallVec<[Run; 4]>,
    /// Some operand is dense down the rows and not along them.
    pub transposes: bool,
    /// The window, if one stage takes all the folded axes. They are then in no loop.
    pub window: Option<Sliding>,
}

pub(super) fn arrange(step: &Step, domain: &[usize], walks: &[Walk]) -> Arrangement {
    let runs = merged_runs(step, domain, walks);
    let last =
        |folded: bool, other_than: Run| runs.iter().copied().rfind(|&run| run.folded == folded && run != other_than);
    let may_fill_lanes = |run: &Run| {
        !run.folded || step.kernel.along.is_some() && (!step.kernel.ordered || last(true, NO_RUN) == Some(*run))
    };
    let mut best = (f64::INFINITY, NO_RUN, last(true, NO_RUN).unwrap_or(NO_RUN));
    for &lanes in runs.iter().rev().filter(|run| may_fill_lanes(run)) {
        let may_be_rows =
            |run: &Run| *run != lanes && (!run.folded || !step.kernel.ordered || last(true, lanes) == Some(*run));
        let candidates = runs.iter().copied().rev().filter(may_be_rows);
        for rows in candidates.chain((runs.len() == 1).then_some(NO_RUN)) {
            let cost = cost(step, walks, lanes, rows);
            if cost < 0.98 * best.0 {
                best = (cost, lanes, rows);
            }
        }
    }
    let mut window = Sliding::of(step, domain, walks);
    let mut slides = false;
    for (&lanes, window) in runs.iter().rev().filter_map(|lanes| Some((lanes, window.as_ref()?))) {
        let candidates = runs.iter().copied().rev().filter(|&rows| rows != lanes).chain([NO_RUN]);
        for rows in candidates.filter(|&rows| window.suits(lanes, rows)) {
            let cost = window.cost(lanes, rows);
            if cost < 0.98 * best.0 {
                (best, slides) = ((cost, lanes, rows), true);
            }
        }
    }
    window.take_if(|_| !slides);
    let (_, lanes, rows) = best;
    let transposes = walks.iter().any(|walk| {
        let step = walk.stride(lanes).unsigned_abs();
        walk.is_memory && walk.stride(rows) == 1 && (step > 4 || (step > 1 && step == rows.size))
    });
    Arrangement {
        lanes,
        rows,
        outer: runs.into_iter().filter(|&run| run != lanes && run != rows && !(slides && run.folded)).collect(),
        transposes: transposes && !slides,
        window,
    }
}

/// The kept axes in the order of the output, then the folded ones, with neighbours merged where every walk allows.
fn merged_runs(step: &Step, domain: &[usize], walks: &[Walk]) -> SmallVec<[Run; 4]> {
    let is_folded = |axis: usize| step.folded >> axis & 1 == 1;
    let output = walks.iter().find(|walk| walk.writes);
    let largest = walks.iter().filter(|walk| walk.is_memory && !walk.writes).min_by(|a, b| a.reuse.total_cmp(&b.reuse));
    let mut axes: SmallVec<[usize; 8]> = (0..domain.len()).filter(|&axis| domain[axis] > 1).collect();
    axes.sort_by_key(|&axis| {
        let leader = if is_folded(axis) { largest.filter(|_| !step.kernel.ordered) } else { output };
        (is_folded(axis), Reverse(leader.map_or(0, |walk| walk.strides[axis].unsigned_abs().wrapping_sub(1))))
    });
    let mut runs = SmallVec::<[Run; 4]>::new();
    for axis in axes {
        let run = Run { axis: Some(axis), size: domain[axis], folded: is_folded(axis) };
        let continues = |outer: Run| {
            walks.iter().all(|walk| walk.stride(outer) == walk.strides[axis].wrapping_mul(run.size as isize))
        };
        match runs.last_mut() {
            Some(outer) if outer.folded == run.folded && continues(*outer) => {
                *outer = Run { size: outer.size * run.size, ..run }
            }
            _ => runs.push(run),
        }
    }
    runs
}

/// Roughly the cycles per element.
fn cost(step: &Step, walks: &[Walk], lanes: Run, rows: Run) -> f64 {
    let (len, terms) = (lanes.size as f64, step.kernel.terms.list.len() as f64);
    let (mut per_element, mut per_row) = (0.0, 0.0);
    let joins_rows = lanes.size < SHORT_ROW && rows.size > 1;
    // A reduction writes each result once, after all of its values.
    let is_reduction = !step.kernel.finish.is_empty();
    for walk in walks.iter().filter(|walk| walk.is_memory) {
        let share = if is_reduction && walk.writes { 1.0 / volume_of(step.folded, &step.domain) } else { 1.0 };
        let (step_stride, row_stride) = (walk.stride(lanes), walk.stride(rows));
        let is_packed = lanes.axis.is_some_and(|axis| walk.is_worth_packing(axis));
        per_element += share
            * match step_stride {
                0 => 0.0,
                _ if is_packed => 0.02 + 0.5 / walk.reuse,
                // A row that is read again at once is still in the nearest cache.
                1 if row_stride == 0 && rows.size >= 4 => 0.02,
                1 => 0.06,
                _ if row_stride == 1 && step_stride == rows.size as isize && rows.size <= SHUFFLED_ROW => 0.2,
                // A transpose takes whole squares.
                _ if row_stride == 1 && rows.size > 4 => {
                    0.35 * rows.size.next_multiple_of(16) as f64 / rows.size as f64
                }
                -1 | 2..=4 if !walk.writes => 0.4,
                stride => 1.0 + (stride.unsigned_abs() as f64 / 16.0).min(2.0),
            };
        per_element += if walk.is_index && step_stride != 0 { 1.5 } else { 0.0 };
        if joins_rows && row_stride != step_stride * lanes.size as isize {
            per_row += share
                * match (row_stride, step_stride) {
                    // One shuffle fills a vector of rows.
                    (0, 1) | (1, 0) => (len / 10.0).min(3.0),
                    _ if row_stride.unsigned_abs() > 64 => 5.0,
                    _ => 3.0,
                };
        }
    }
    if !joins_rows {
        per_row += 4.0 + terms;
    }
    if lanes.folded || (joins_rows && rows.folded) {
        per_row += if step.kernel.ordered { 10.0 } else { 4.0 };
    }
    if lanes.folded {
        per_element += if step.kernel.ordered { 2.0 } else { 0.03 };
    }
    let tile = volume(&[lanes.size, rows.size]).min(2048.0);
    per_element + per_row / len + (100.0 + 10.0 * terms) / tile
}
