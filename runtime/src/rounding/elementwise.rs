//! Elementwise arithmetic: the exact result rounded once where that can be had, and else the working type's.

use super::bounds::{self, Enclosure};
use super::exactness::{lies_on, quickest_type};
use super::step::Step;
use crate::dtype::DType;
use crate::format::{Chop, ExactOp, Rounding};
use crate::formula::statistics::{norm_sqr, repeated, whole_power};
use crate::formula::{Formula, complex};
use crate::graph::Elementwise::{self, *};

pub(super) fn map(step: &Step, op: Elementwise, operands: Vec<Formula>) -> Formula {
    if step.operation.working.is_complex() && !matches!(op, Add | Sub | Neg) {
        return complex_map(step, op, operands);
    }
    let exact = match op {
        Add => ExactOp::Add,
        Sub => ExactOp::Sub,
        Mul => ExactOp::Mul,
        Div => ExactOp::Div,
        Sqrt => ExactOp::Sqrt,
        MulAdd => ExactOp::MulAdd,
        Neg | Abs | Relu | Maximum | Minimum => return picked(step, Formula::map(op, &operands), &operands),
        Sign | Floor | Ceil | Round | Trunc | CopySign => return step.finish(Formula::map(op, &operands)),
        _ => return function(step, op, &operands),
    };
    let working = step.operation.working;
    let dtype = step.chop.map_or(working, |chop| quickest_type(working, chop, operands.iter()));
    let operands = in_type(&operands, dtype);
    step.finish_exactly(Formula::map(op, &operands), exact, &operands)
}

/// A square stays the product of one node.
fn in_type(operands: &[Formula], dtype: DType) -> Vec<Formula> {
    let first = operands[0].to(dtype);
    operands
        .iter()
        .map(|operand| if operand.id() == operands[0].id() { first.clone() } else { operand.to(dtype) })
        .collect()
}

/// Ends an operation whose result is one of its operands but for the sign, and so may be in the format already.
pub(super) fn picked(step: &Step, result: Formula, operands: &[Formula]) -> Formula {
    let stays_on =
        |chop: &Chop| chop.format().has_negative_zero() && operands.iter().all(|operand| lies_on(operand, *chop));
    step.finish(result.known_as(step.chop.filter(stays_on)))
}

pub(super) fn function(step: &Step, op: Elementwise, operands: &[Formula]) -> Formula {
    step.finish(match step.direction() {
        Some(direction) => bounds::function(op, operands, direction),
        None => Formula::map(op, &in_computing_type(step, operands)),
    })
}

/// The products of rounded parts are exact in `C128`, so there each part of a complex result is rounded once.
fn in_computing_type(step: &Step, operands: &[Formula]) -> Vec<Formula> {
    let dtype = step.computing_type();
    let dtype = if dtype.is_complex() && step.chop.is_some() { dtype.wide() } else { dtype };
    operands.iter().map(|operand| operand.to(if operand.dtype.is_complex() { dtype } else { dtype.real() })).collect()
}

fn complex_map(step: &Step, op: Elementwise, mut operands: Vec<Formula>) -> Formula {
    // A real factor or divisor acts on each part by itself.
    let is_real = |position: &usize| !step.node.inputs.get(*position).is_none_or(|input| input.dtype.is_complex());
    let real = [0, 1].into_iter().filter(is_real).find(|&position| op == Mul || (op == Div && position == 1));
    if let Some(position) = real {
        operands[position] = operands[position].re();
    }
    let wide = in_computing_type(step, &operands);
    let enclosed = |position: usize| Enclosure::exactly(&operands[position]);
    let bound = match (op, step.direction()) {
        (Abs, _) => return function(step, Hypot, &[operands[0].re(), operands[0].im()]),
        (Mul, None) if real.is_none() => return step.finish_exactly(Formula::map(op, &wide), ExactOp::Mul, &wide),
        (_, None) | (Round, _) => complex::function(op, &wide),
        (Mul, Some(direction)) => enclosed(0).times(&enclosed(1)).end(direction),
        (MulAdd, Some(direction)) => enclosed(0).times(&enclosed(1)).plus(&enclosed(2)).end(direction),
        (Div, Some(direction)) => bounds::quotient(&operands[0], &operands[1], direction),
        (_, Some(direction)) => bounds::complex_function(&complex::function(op, &wide), &wide, direction),
    };
    step.finish(bound)
}

pub(super) fn power(step: &Step, exponent: i8) -> Formula {
    let base = [step.operand(0)];
    if exponent == 2 {
        return map(step, Mul, vec![base[0].clone(); 2]);
    }
    let plain = || whole_power(&in_computing_type(step, &base)[0], exponent.into());
    step.finish(match step.direction() {
        Some(direction) if exponent > 0 => {
            repeated(&Enclosure::exactly(&base[0]), exponent.unsigned_abs().into(), Enclosure::times).end(direction)
        }
        Some(direction) => bounds::complex_function(&plain(), &base, direction),
        None => plain(),
    })
}

pub(super) fn squared_magnitude(step: &Step) -> Formula {
    let z = [step.operand(0)];
    step.finish(match step.direction() {
        Some(direction) => Enclosure::exactly(&z[0]).norm_sqr().end(direction),
        None => norm_sqr(&in_computing_type(step, &z)[0]),
    })
}

pub(super) fn polar(step: &Step) -> Formula {
    let operands = step.operands();
    let of = |x: &[Formula]| (&x[0] * x[1].cos()).with_imaginary(&x[0] * x[1].sin());
    let bound = |direction: Rounding| {
        let [r, theta] = [0, 1].map(|position| operands[position].wide());
        let result = of(&[r.clone(), theta.clone()]);
        let is_exact = r.eq(0) | theta.eq(0);
        is_exact.select(&result, bounds::complex_function(&result, &[r.with_imaginary(theta)], direction))
    };
    step.finish(step.direction().map_or_else(|| of(&in_computing_type(step, &operands)), bound))
}
