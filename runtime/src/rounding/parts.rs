//! Sums that begin at a value of their own, and sums that start again from 0 after some terms.

use super::bounds::directed;
use super::exactness::exactness;
use super::rules::sum_chops;
use super::step::Step;
use super::sums::{Along, Summand, unbroken};
use crate::dim::Dim;
use crate::format::{Chop, ExactOp, Format, Rounding};
use crate::formula::naming::{named, regrouped, with_trailing};
use crate::formula::statistics::count;
use crate::formula::{Cut, Formula};
use crate::graph::{Draws, Fold};
use crate::tensor::Levels;

/// A dim for each axis of what a sum adds up.
pub(super) struct Names {
    /// Those that stand for positional axes: all of them, and those that are left in the result.
    positional: Vec<Dim>,
    kept: Vec<Dim>,
    pub summed: Vec<Dim>,
}

impl Names {
    pub fn of(step: &Step) -> Self {
        let levels = &step.node.inputs[0].levels;
        let positional: Vec<Dim> = levels.shape.iter().map(|&len| Dim::fresh(len)).collect();
        let all = [&levels.dims[..], &positional].concat();
        let summed: Vec<Dim> = step.operation.axes.iter().map(|&axis| all[axis].clone()).collect();
        Self { kept: positional.iter().filter(|dim| !summed.contains(dim)).cloned().collect(), positional, summed }
    }

    /// A part of the summand, over dims alone.
    pub fn term(&self, values: &Formula) -> Formula {
        named(values, &self.positional)
    }

    /// The start, over dims alone.
    pub fn start(&self, values: &Formula) -> Formula {
        named(values, &self.kept)
    }

    /// The total, with its positional axes back.
    pub fn result(&self, total: &Formula) -> Formula {
        with_trailing(total, &self.kept)
    }

    /// One dim for all the summed ones, the first slowest.
    pub fn depth(&self) -> Dim {
        Dim::fresh(count(&self.summed) as usize)
    }

    /// A term along `depth`.
    pub fn flattened(&self, term: &Formula, depth: &Dim) -> Formula {
        regrouped(term, &self.summed, std::slice::from_ref(depth)).expand(std::slice::from_ref(depth))
    }
}

/// The sum of `summand` along the operation's axes, not yet rounded as a result.
pub(super) fn total(step: &Step, summand: &Summand, direction: Option<Rounding>) -> Formula {
    total_from(step, summand, None, direction)
}

pub(super) fn total_from(
    step: &Step,
    summand: &Summand,
    start: Option<Formula>,
    direction: Option<Rounding>,
) -> Formula {
    let along = Along::of(step);
    if along.is_scan || (start.is_none() && promotion(step).is_none()) {
        return unbroken(step, summand, along, None, direction);
    }
    let names = Names::of(step);
    let summand = summand.map(&|value| names.term(value).expand(&names.summed));
    names.result(&along_names(step, &summand, &names, start.map(|start| names.start(&start)), direction))
}

/// After how many terms a sum under `accumulate` starts again.
fn promotion(step: &Step) -> Option<usize> {
    sum_chops(step.node, step.operation)[0].and(step.operation.context.settings.promote())
}

/// As `total_from`, where all is over dims alone.
pub(super) fn along_names(
    step: &Step,
    summand: &Summand,
    names: &Names,
    start: Option<Formula>,
    direction: Option<Rounding>,
) -> Formula {
    let over = |summand: &Summand, dims: &[Dim], start: Option<&Formula>| {
        let (levels, axes) = (&Levels::new(dims, &[]), &Vec::from_iter(0..dims.len()));
        unbroken(step, summand, Along { levels, axes, is_scan: false }, start, direction)
    };
    let (Some(len), depth) = (promotion(step), names.depth()) else {
        return over(summand, &names.summed, start.as_ref());
    };
    let summand = summand.map(&|value| names.flattened(value, &depth));
    let part = |cut: &Cut| over(&summand.map(&|value| cut.split(value)), std::slice::from_ref(&cut.within), None);
    in_parts(step, Cut::exactly(&depth, len), start, part)
}

/// `start` and then the sum of each block, added in order in the working type. `part` gives those sums for a cut.
pub(super) fn in_parts(
    step: &Step,
    cuts: impl Iterator<Item = Cut>,
    start: Option<Formula>,
    part: impl Fn(&Cut) -> Formula,
) -> Formula {
    let chop = step.direction().map_or(Chop::new(Format::of_dtype(step.operation.working)), directed);
    let dtype = chop.format().held_by(step.operation.working);
    let exact = |operands: &[Formula]| exactness(ExactOp::Add, chop, dtype, operands);
    let mut total = start.map(|start| start.to(dtype));
    for cut in cuts {
        let (blocks, mut parts) = (std::slice::from_ref(&cut.blocks), part(&cut).to(dtype));
        if let Some(earlier) = total {
            let operands = [earlier, parts.first_along(blocks)];
            let sum = (&operands[0] + &operands[1]).snapped(chop, exact(&operands));
            parts = if cut.blocks.len() == 1 { sum } else { Formula::index(&cut.blocks).eq(0).select(sum, parts) };
        }
        total = Some(if cut.blocks.len() == 1 {
            parts.first_along(blocks)
        } else {
            let (along, exact) =
                (Along { levels: &Levels::new(blocks, &[]), axes: &[0], is_scan: false }, exact(&[parts.clone()]));
            along.folded(&parts, Fold::Rounded { chop, exact }, Draws::default())
        });
    }
    total.unwrap_or_else(|| Formula::number(0.0, dtype))
}
