//! Masks work in a format with no infinity: their entries pass unrounded into a softmax or a maximum.

use super::exactness::lies_on;
use super::step::{Lowered, Step};
use crate::format::{Chop, ExactOp};
use crate::formula::Formula;
use crate::graph::{Elementwise, Kind, Node, Op, Spared, only};

/// An entry at or below this is a mask.
const MASK_FROM: f64 = -10_000.0;

/// The most views and branches that are looked through for the `+` or `-` that adds a mask.
const MOST_NODES: usize = 32;

/// Values whose spared entries are set apart.
struct Split {
    is_spared: Formula,
    /// Right where an entry is spared.
    spared: Formula,
    /// Right elsewhere, and in range there too, so that rounding it reports no overflow.
    rest: Formula,
}

impl Split {
    fn new(value: Formula, is_spared: Formula) -> Self {
        Self { rest: is_spared.select(0, &value), spared: value, is_spared }
    }

    fn of_masks(value: Formula) -> Self {
        let is_spared = is_mask(&value);
        Self::new(value, is_spared)
    }

    fn map_rest(self, change: impl FnOnce(Formula) -> Formula) -> Self {
        Self { rest: change(self.rest), ..self }
    }

    fn joined(&self) -> Formula {
        self.is_spared.select(&self.spared, &self.rest)
    }
}

fn is_mask(value: &Formula) -> Formula {
    value.le(MASK_FROM) | value.eq(f64::INFINITY)
}

fn lacks_infinity(chop: Option<Chop>) -> Option<Chop> {
    chop.filter(|chop| !chop.format().has_infinity())
}

/// The first operand, and where it is spared if the rounding of the result must know.
pub(super) fn operand(step: &Step) -> (Formula, Option<Formula>) {
    let (reading, working) = (step.reading(0), step.operation.working.working());
    let behind = || split_behind(step.lowered, &step.node.inputs[0], &mut { MOST_NODES });
    let direct = || {
        let value = step.input(0).to(working);
        let chop = lacks_infinity(reading.chop.or(step.chop)).filter(|&chop| !lies_on(&value, chop));
        let is_spared = if reading.spared == Spared::Masks { is_mask(&value) } else { value.abs().eq(f64::INFINITY) };
        chop.map(|_| Split::new(value, is_spared))
    };
    let split = match reading.spared {
        Spared::Nothing => None,
        _ if working.is_discrete() => None,
        Spared::Infinities => direct(),
        Spared::Masks => behind().or_else(direct),
    };
    match split.map(|split| split.map_rest(|rest| step.read(0, rest))) {
        Some(split) => (split.joined().to(working).spread(&step.node.inputs[0].levels), Some(split.is_spared)),
        None => (step.operand(0), None),
    }
}

/// Rounds a result, but for the entries that come from masks.
pub(super) fn finish(step: &Step, result: Formula, is_spared: Option<Formula>) -> Formula {
    match is_spared.filter(|_| lacks_infinity(step.chop).is_some()) {
        Some(is_spared) => {
            Split::new(result, is_spared).map_rest(|rest| step.finish(rest)).joined().to(step.node.dtype)
        }
        None => step.round_result(result, step.chop.map(Chop::sparing_infinity), ExactOp::Keep),
    }
}

/// `node` computed afresh with its masks spared, if it or what it moves would have rounded them.
fn split_behind(lowered: &Lowered, node: &Node, budget: &mut usize) -> Option<Split> {
    *budget = budget.checked_sub(1)?;
    match &node.op {
        Op::Alias(_) => split_behind(lowered, &node.inputs[0], budget),
        Op::View { .. } | Op::Reshape => {
            let Split { is_spared, spared, rest } = split_behind(lowered, &node.inputs[0], budget)?;
            let [is_spared, spared, rest] = [is_spared, spared, rest].map(|part| {
                let input = only(part.spread(&node.inputs[0].levels).node());
                Formula::primitive(node.op.clone(), input, node.levels.clone(), part.dtype).known_as(part.marks.rounded)
            });
            Some(Split { is_spared, spared, rest })
        }
        Op::Written(operation) if operation.working.is_float() => match operation.kind {
            Kind::Map(op @ (Elementwise::Add | Elementwise::Sub)) => split_sum(&lowered.step(node, operation), op),
            Kind::Map(Elementwise::Select) => split_choice(&lowered.step(node, operation), budget),
            _ => None,
        },
        _ => None,
    }
}

fn split_sum(step: &Step, op: Elementwise) -> Option<Split> {
    lacks_infinity(step.chop)?;
    let [(a, a_rest, a_is_mask), (b, b_rest, b_is_mask)] = [0, 1].map(|position| {
        let value = step.input(position).to(step.operation.working);
        if step.chop.is_some_and(|chop| lies_on(&value, chop) && chop.format().max() < -MASK_FROM) {
            return (value.clone(), value, None);
        }
        // Taking a large number away masks as adding its negative does.
        let is_spared = if op == Elementwise::Sub && position == 1 { is_mask(&-&value) } else { is_mask(&value) };
        let split = Split::new(value, is_spared).map_rest(|rest| step.read(position, rest));
        (split.joined(), split.rest, Some(split.is_spared))
    });
    let spared = Formula::map(op, &[a, b]);
    let either = [a_is_mask, b_is_mask].into_iter().flatten().reduce(|a, b| a | b)?;
    let (exact, rests) = (if op == Elementwise::Add { ExactOp::Add } else { ExactOp::Sub }, [a_rest, b_rest]);
    let rest = step.finish_exactly(Formula::map(op, &rests), exact, &rests);
    Some(Split { is_spared: either | spared.le(MASK_FROM), spared, rest })
}

fn split_choice(step: &Step, budget: &mut usize) -> Option<Split> {
    let behind = [1, 2].map(|position| split_behind(step.lowered, &step.node.inputs[position], budget));
    let rounds = [1, 2].iter().any(|&position| lacks_infinity(step.reading(position).chop).is_some());
    if !rounds && behind.iter().all(Option::is_none) {
        return None;
    }
    let [yes, no] = behind;
    let [yes, no] = [(1, yes), (2, no)].map(|(position, split)| {
        let split = split.unwrap_or_else(|| Split::of_masks(step.input(position).to(step.node.dtype.working())));
        split.map_rest(|rest| step.read(position, rest))
    });
    let condition = step.input(0);
    Some(Split {
        is_spared: condition.select(yes.is_spared, no.is_spared),
        spared: condition.select(yes.spared, no.spared),
        rest: condition.select(yes.rest, no.rest),
    })
}
