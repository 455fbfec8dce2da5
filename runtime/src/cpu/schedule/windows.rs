//! Which reductions slide a small window over memory, so that one stage can run all of their terms.

use super::partials::CHAIN;
use super::step::Step;
use super::terms::{Place, TermKind};
use super::walks::{Run, Walk};
use crate::cpu::kernels::{Opcode, Slot, Window};
use crate::graph::Combine;
use crate::plan::order::{members, volume_of};
use crate::tensor::Strides;

/// The lanes of a wide vector, and the vectors in a block.
const LANES: f64 = 16.0;
const HELD: f64 = Window::HELD as f64;

/// A fold of one operand, or a sum of the product of two, in which neighbouring results share values.
pub(super) struct Sliding {
    values: Walk,
    weights: Option<Walk>,
    /// Whether the window has neighbours in memory, so that nothing between two of its values belongs to another.
    is_gapless: bool,
}

impl Sliding {
    pub fn of(step: &Step, domain: &[usize], walks: &[Walk]) -> Option<Self> {
        let (kernel, terms) = (&step.kernel, &step.kernel.terms.list);
        let (Some((combine, dtype, 1)), false, &[root]) = (kernel.totals, kernel.ordered, &kernel.across[..]) else {
            return None;
        };
        let walk = |term: usize| match terms[term].kind {
            TermKind::Load(access) if terms[term].dtype == dtype => walks.iter().find(|walk| walk.access == access),
            _ => None,
        };
        let addend = terms[terms[root].args[0]].args[0];
        let operands = match (terms[addend].kind, &terms[addend].args[..]) {
            (TermKind::Machine(Opcode::Mul), &[a, b]) if combine == Combine::Sum => [Some(walk(a)?), Some(walk(b)?)],
            _ => [walk(addend), None],
        };
        let folded = || members(step.folded).filter(|&axis| axis < domain.len() && domain[axis] > 1);
        let slides = |walk: &Walk| {
            let kept = (0..domain.len()).filter(|&axis| step.folded >> axis & 1 == 0 && walk.strides[axis] != 0);
            let overlaps = |kept: usize, tap: usize| {
                let [shift, spacing] = [kept, tap].map(|axis| walk.strides[axis].unsigned_abs());
                let taps_are_shared = shift.is_multiple_of(spacing) && shift / spacing < domain[tap];
                taps_are_shared || (spacing != 0 && spacing.is_multiple_of(shift) && spacing / shift < domain[kept])
            };
            kept.into_iter().any(|kept| folded().any(|tap| overlaps(kept, tap)))
        };
        let position = operands.iter().position(|operand| operand.is_some_and(slides))?;
        let (values, weights) = (operands[position]?.clone(), operands[1 - position].cloned());
        let is_gapless = folded().any(|axis| values.strides[axis].unsigned_abs() == 1);
        (volume_of(step.folded, domain) <= CHAIN as f64).then_some(Self { values, weights, is_gapless })
    }

    /// Whether the stage can run on tiles with these sides, with the weights packed if they may be.
    pub fn suits(&self, lanes: Run, rows: Run) -> bool {
        let suits_weights = |weights: &Walk| {
            let is_packed = lanes.axis.is_some_and(|axis| weights.is_worth_packing(axis));
            weights.stride(rows) == 0 && (matches!(weights.stride(lanes), 0 | 1) || is_packed)
        };
        let step = self.values.stride(lanes);
        let suits_values = step == 1 || (step == 2 && self.is_gapless);
        !lanes.folded && !rows.folded && suits_values && self.weights.as_ref().is_none_or(suits_weights)
    }

    /// Roughly the cycles for each term of each element, on tiles with these sides.
    pub fn cost(&self, lanes: Run, rows: Run) -> f64 {
        let [len, count] = [lanes.size, rows.size].map(|size| size as f64);
        let has_one_weight = self.weights.as_ref().is_none_or(|weights| weights.stride(lanes) == 0);
        let vectors = (len / LANES).ceil();
        let down = (count / HELD).ceil() * vectors;
        let blocks = if has_one_weight { down.min(count * (vectors / HELD).ceil()) } else { down };
        // Of two ways to fill the blocks, that with the nearer rows shares more of its values.
        let distance = (self.values.stride(rows).unsigned_abs() as f64).ln_1p() / 100.0;
        blocks * HELD / (len * count) * (self.values.stride(lanes) as f64 + distance)
    }

    /// The stage, which writes the totals. `strides` are each access's, in bytes.
    pub fn stage(&self, step: &Step, domain: &[usize], strides: &[Strides]) -> Option<Window> {
        let (combine, dtype, _) = step.kernel.totals?;
        let totals = step.accesses().iter().position(|access| access.place == Place::Total(0))?;
        let slots = [self.values.access, self.weights.as_ref().unwrap_or(&self.values).access, totals];
        let mut taps = vec![[0, 0]];
        for axis in members(step.folded).filter(|&axis| axis < domain.len()) {
            let along = |tap: [isize; 2]| {
                (0..domain[axis] as isize).map(move |index| [0, 1].map(|k| tap[k] + index * strides[slots[k]][axis]))
            };
            taps = taps.into_iter().flat_map(along).collect();
        }
        Some(Window {
            combine,
            dtype,
            is_weighted: self.weights.is_some(),
            slots: slots.map(|slot| slot as Slot),
            taps,
        })
    }
}
