//! A value that is far larger than the job, such as attention's scores, is computed again for its late readers.
//!
//! A product that takes such values back to the job's size ends a *phase*. Within one phase they can be made and used
//! a block at a time. A reader in a later phase, as in a backward pass, would have them kept whole.

use rustc_hash::FxHashMap;

use super::values::{Op, Program, Value, volume};

/// The longest chain that is copied for one reader.
const MOST_DEPTH: usize = 128;

#[derive(Default)]
struct Copier {
    values: Vec<Value>,
    phases: Vec<usize>,
    is_inflated: Vec<bool>,
    /// By value and phase.
    copies: FxHashMap<(usize, usize), usize>,
}

pub(crate) fn recompute_late_reads(program: &mut Program) {
    let (mut copier, mut new_ids) = (Copier::default(), Vec::new());
    for mut value in std::mem::take(&mut program.values) {
        value.inputs.iter_mut().for_each(|input| input.value = new_ids[input.value]);
        let phase = value.inputs.iter().map(|input| copier.phases[input.value]).max().unwrap_or(0);
        let is_inflated = program.is_inflated(volume(&value.shape));
        let reads_inflated = value.inputs.iter().any(|input| copier.is_inflated[input.value]);
        let ends_phase = matches!(value.op, Op::Product(..)) && reads_inflated && !is_inflated;
        if value.op != Op::Memory {
            value.inputs.iter_mut().for_each(|input| input.value = copier.in_phase(input.value, phase, 0));
        }
        new_ids.push(copier.push(value, phase + usize::from(ends_phase), is_inflated));
    }
    program.values = copier.values;
    program.roots.iter_mut().for_each(|root| *root = new_ids[*root]);
    program.scatter_targets.iter_mut().for_each(|(id, _)| *id = new_ids[*id]);
}

impl Copier {
    fn push(&mut self, value: Value, phase: usize, is_inflated: bool) -> usize {
        self.values.push(value);
        self.phases.push(phase);
        self.is_inflated.push(is_inflated);
        self.values.len() - 1
    }

    /// The value `id`, or its copy for a reader in `phase`.
    fn in_phase(&mut self, id: usize, phase: usize, depth: usize) -> usize {
        let value = &self.values[id];
        let has_its_place = value.home.is_some() || matches!(value.op, Op::Scatter { .. });
        if !self.is_inflated[id] || self.phases[id] == phase || has_its_place || depth == MOST_DEPTH {
            return id;
        }
        if let Some(&copy) = self.copies.get(&(id, phase)) {
            return copy;
        }
        let mut copy = value.clone();
        copy.inputs.iter_mut().for_each(|input| input.value = self.in_phase(input.value, phase, depth + 1));
        let copy = self.push(copy, phase, true);
        self.copies.insert((id, phase), copy);
        copy
    }
}
