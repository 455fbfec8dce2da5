//! The accesses that move with a kernel's loops, and the runs of axes that they move along.

use smallvec::SmallVec;

use super::step::Step;
use super::terms::{Place, TermKind};
use crate::cpu::kernels::Function;
use crate::plan::values::Program;
use crate::tensor::Strides;

/// An access that moves with the loops, and what reading it badly would cost.
#[derive(Clone)]
pub(super) struct Walk {
    pub access: usize,
    /// In elements, per axis of the domain.
    pub strides: Strides,
    pub writes: bool,
    /// How often each of its elements is read; 1 if it cannot be copied.
    pub reuse: f64,
    pub may_pack: bool,
    /// A counter's stride costs nothing, but it can stop axes from merging.
    pub is_memory: bool,
    /// It says where a gather or scatter goes, so whole rows move only if it stays still along them.
    pub is_index: bool,
}

impl Walk {
    pub fn is_worth_packing(&self, lanes: usize) -> bool {
        self.may_pack && self.reuse >= 4.0 && !matches!(self.strides[lanes], 0 | 1)
    }

    pub fn stride(&self, run: Run) -> isize {
        run.axis.map_or(0, |axis| self.strides[axis])
    }
}

pub(super) fn walks(program: &Program, step: &Step, domain: &[usize]) -> Vec<Walk> {
    let terms = &step.kernel.terms;
    let mut indices = SmallVec::<[usize; 4]>::new();
    for term in &terms.list {
        let skipped = match term.kind {
            TermKind::Call(Function::Gather) => 1,
            TermKind::Sink(Function::Scatter(_)) => 2,
            TermKind::Call(Function::Check(..)) => 0,
            _ => continue,
        };
        indices.extend(
            term.args[skipped..]
                .iter()
                .filter_map(|&arg| if let TermKind::Load(access) = terms.list[arg].kind { Some(access) } else { None }),
        );
    }
    let moving = terms.accesses.iter().enumerate().filter(|(_, access)| !access.map.links.is_empty());
    let walk = |(number, access): (usize, &super::terms::Access)| {
        let strides = program.locate(access, domain.len()).1;
        let is_memory = access.place != Place::Counter;
        let repeats = domain.iter().zip(&strides).filter(|(_, stride)| **stride == 0).map(|(&size, _)| size as f64);
        let reuse = if is_memory && !access.writes && access.picked.is_empty() { repeats.product() } else { 1.0 };
        Walk {
            access: number,
            strides,
            writes: access.writes,
            reuse,
            may_pack: false,
            is_memory,
            is_index: indices.contains(&number),
        }
    };
    moving.map(walk).collect()
}

/// Axes that run together as one. Its strides are those of `axis`, the fastest of them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Run {
    pub axis: Option<usize>,
    pub size: usize,
    pub folded: bool,
}

pub(super) const NO_RUN: Run = Run { axis: None, size: 1, folded: false };
