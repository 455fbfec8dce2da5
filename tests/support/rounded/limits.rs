//! The steps that a program leaves out: errors, and those whose fused form may rightly differ from step by step.

use dimprec::prelude::*;

use super::formats::Top;
use super::program::{MASK_FROM, Program, Value};
use super::step::{Along, Basic, Op, Step};

impl Program {
    /// The steps that `step` reads, directly or not.
    fn ancestors(&self, step: &Step) -> Vec<usize> {
        let mut found = step.inputs.clone();
        for number in (0..self.steps.len()).rev() {
            if found.contains(&number) {
                found.extend(&self.steps[number].inputs);
            }
        }
        found
    }

    /// The value whose elements those of step `number` may be.
    fn origin(&self, number: usize) -> usize {
        match &self.steps[number] {
            Step { op, inputs, .. } if inputs.len() == 1 && !op.is_arithmetic() => self.origin(inputs[0]),
            _ => number,
        }
    }

    fn is_product(&self, number: usize) -> bool {
        matches!(self.steps[number].op, Op::Basic(Basic::Mul))
    }

    /// The earlier products that the sum `step` could absorb. Those under another chop it must not.
    pub fn exposed_products(&self, step: &Step) -> Vec<usize> {
        let is_exposed = |&input: &usize| {
            let (value, own) = (&self.values[input], self.settings(&step.keys));
            let narrowing = matches!(value.dtype, DType::F16 | DType::BF16).then(|| own.conversion(value.dtype));
            self.is_product(input) && value.rounded_by == self.chop_of(step).or(narrowing)
        };
        step.inputs.iter().copied().filter(is_exposed).collect()
    }

    pub fn is_clear(&self, step: &Step) -> bool {
        let operands: Vec<&Value> = step.inputs.iter().map(|&input| &self.values[input]).collect();
        let carries = operands.iter().any(|operand| operand.carried.is_some());
        let scope = self.settings(&step.keys).chop;
        if step.op.is_arithmetic() && carries && scope.is_some_and(|rule| rule != self.carried) {
            return false;
        }
        if scope.is_some_and(|rule| rule.is_random()) && self.may_share_draws(step) {
            return false;
        }
        let is_complex = operands.iter().any(|operand| operand.dtype.is_complex());
        let has_loose_zeros = operands.iter().any(|operand| operand.has_loose_zeros);
        match step.op {
            // Poles and branch cuts tell the two zeros apart.
            Op::Basic(Basic::Div) => !self.values[step.inputs[1]].has_loose_zeros,
            Op::Basic(Basic::Sqrt) | Op::Function(_) => !(is_complex && has_loose_zeros),
            // It is no operation, so a sum may or may not see the product behind it.
            Op::Unchopped => !self.is_product(step.inputs[0]),
            // With mixed operands, the inner product has another chop or type than the outer one.
            Op::Total { .. } if operands.len() > 2 => {
                let kind = |operand: &Value| (operand.dtype, operand.carried);
                !is_complex && operands.iter().all(|operand| kind(operand) == kind(operands[0]))
            }
            // An assignment evaluates its right side, with no other output to read a shared product.
            Op::Scatter { .. } => !carries && !self.ancestors(step).iter().any(|number| self.shared.contains(number)),
            Op::Along(Along::Var | Along::Norm, _) => true,
            Op::Along(..) => !self.may_hold_a_mask(step),
            _ => true,
        }
    }

    /// Whether two operands may be the same elements of one value when they are fused, and two copies when not.
    fn may_share_draws(&self, step: &Step) -> bool {
        let inputs = &step.inputs;
        inputs.iter().any(|&a| inputs.iter().any(|&b| a != b && self.origin(a) == self.origin(b)))
    }

    /// Whether an entry may pass unrounded through the step before `step`, which it does only if the two are fused.
    fn may_hold_a_mask(&self, step: &Step) -> bool {
        let ancestors = self.ancestors(step);
        let rules = ancestors.iter().map(|&number| self.chop_of(&self.steps[number])).chain([self.chop_of(step)]);
        let lacks_infinity = rules
            .flatten()
            .any(|rule| !matches!(rule.grid.top, Top::Infinity | Top::InfinityWithOneZero) || rule.saturate);
        // Two entries of half the size can add up to a mask.
        let is_large =
            |&number: &usize| self.values[number].table.values.iter().any(|z| z.re.abs() >= MASK_FROM / -2.0);
        lacks_infinity && ancestors.iter().any(is_large)
    }
}
