//! What moves, compares or converts values. These round only to reach a dtype or a format that is asked for.

use super::exactness::lies_on;
use super::step::Step;
use crate::dtype::DType;
use crate::format::{Chop, ExactOp, Format};
use crate::formula::Formula;
use crate::graph::{Elementwise, Op, Role, Round};

/// `value` as `dtype`, rounded once.
pub(super) fn convert(step: &Step, value: Formula, dtype: DType) -> Formula {
    narrowed(step, value, dtype, step.operation.context.settings.narrowing(dtype))
}

fn narrowed(step: &Step, value: Formula, dtype: DType, narrowing: Chop) -> Formula {
    if value.dtype == dtype {
        return value;
    }
    if dtype == DType::Bool {
        return value.to(value.dtype.working()).ne(0);
    }
    let value = if dtype.is_complex() { value } else { value.re() };
    let is_held = value.marks.rounded.is_some_and(|chop| chop.format().fits(dtype))
        || matches!(value.dtype, DType::Bool | DType::U8 | DType::I8);
    if !dtype.is_half() || is_held {
        return value.to(dtype);
    }
    let (draws, role) = (step.fresh_draws(narrowing), Role::Result(step.operation.origin()));
    value.to(value.dtype.working()).rounded(Round { chop: narrowing, exact: ExactOp::Keep, draws, role }, dtype)
}

pub(super) fn round_to(step: &Step, chop: Chop) -> Formula {
    let value = step.input(0).to(step.node.dtype);
    if lies_on(&value, chop) && !chop.flips() {
        return value;
    }
    let (draws, role) = (step.draws(chop, 0), Role::Result(step.operation.origin()));
    value.rounded(Round { chop, exact: ExactOp::Keep, draws, role }, step.node.dtype)
}

/// An operand that is not computed with, rounded only if the rules say so.
fn moved(step: &Step, position: usize) -> Formula {
    if step.reading(position).chop.is_some() { step.operand(position) } else { step.input(position) }
}

pub(super) fn test(step: &Step, op: Elementwise) -> Formula {
    let common = step.operation.working;
    let operand = |position: usize| {
        let value = moved(step, position);
        let dtype = if value.dtype.is_discrete() && common != DType::Bool { common.working() } else { common };
        narrowed(step, value, dtype, Chop::new(Format::of_dtype(dtype))).to(if common == DType::Bool {
            common
        } else {
            common.working()
        })
    };
    Formula::map(op, &(0..step.node.inputs.len()).map(operand).collect::<Vec<_>>())
}

/// The operands from `first` on in one type, and a chop that they are all results of.
fn unified(step: &Step, first: usize) -> (Vec<Formula>, Option<Chop>) {
    let operand = |position: usize| convert(step, moved(step, position), step.operation.working);
    let operands: Vec<Formula> = (first..step.node.inputs.len()).map(operand).collect();
    let mut chops = operands.iter().filter_map(|operand| operand.marks.rounded);
    let rounded = chops.find(|&chop| operands.iter().all(|operand| lies_on(operand, chop)));
    (operands, rounded)
}

pub(super) fn select(step: &Step) -> Formula {
    let (branches, rounded) = unified(step, 1);
    step.input(0).select(&branches[0], &branches[1]).known_as(rounded)
}

pub(super) fn from_parts(step: &Step) -> Formula {
    let ((parts, rounded), real) = (unified(step, 0), step.node.dtype.real());
    parts[0].to(real).with_imaginary(parts[1].to(real)).known_as(rounded)
}

pub(super) fn concat(step: &Step) -> Formula {
    let ((parts, rounded), op) = (unified(step, 0), Op::Concat { axis: step.operation.axes[0] });
    let inputs = parts.iter().map(Formula::node).collect();
    Formula::primitive(op, inputs, step.node.levels.clone(), step.node.dtype).known_as(rounded)
}
