//! A long fold in parts: each part of its turns runs into a partial result of its own, and those are then combined.

use smallvec::{SmallVec, smallvec};

use super::step::Step;
use super::terms::{Place, TermKind};
use super::walks::Run;
use crate::cpu::kernels::{Function, Slot};
use crate::dtype::DType;
use crate::graph::{Combine, Update};
use crate::plan::order::volume_of;
use crate::plan::values::volume;
use crate::tensor::{Shape, Strides, reach};

/// The most values that the total of one lane takes in a row before it is set aside, which bounds the error of a sum.
pub(super) const CHAIN: usize = 256;
/// The mean number of rows that a scatter may add to one entry in `F32`. Wider sums slow its vectors, so they wait longer.
const CHAIN_OF_ROWS: usize = 4096;
/// A copy of a scatter's target pays for being cleared and added up if its updates are this many times its size.
const UPDATES_PER_COPY: f64 = 32.0;

/// What one partial result is.
pub(crate) struct Partials {
    pub of: Accumulator,
    /// The spans that are pointed at it.
    pub slots: SmallVec<[Slot; 2]>,
    pub combine: Combine,
    /// The type of its real numbers, and how many there are.
    pub dtype: DType,
    pub len: usize,
    /// More parts than this would cost too much to clear and combine.
    pub most_parts: usize,
}

/// What a fold runs into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Accumulator {
    /// The totals of one cell.
    Totals,
    /// The target of a scatter-add, which all cells share. It serves as the first partial result itself.
    Target,
    /// The same at twice the width, so that the target takes no update until the end.
    WideTarget,
}

impl Partials {
    pub fn bytes(&self) -> usize {
        self.len * self.dtype.size()
    }

    /// Those of a reduction in any order.
    pub(super) fn of_totals(step: &Step, combine: Combine, dtype: DType, len: usize) -> Self {
        let totals = (0..).zip(step.accesses()).filter(|(_, access)| matches!(access.place, Place::Total(_)));
        let slots = totals.map(|(slot, _)| slot).collect();
        Self { of: Accumulator::Totals, slots, combine, dtype, len, most_parts: usize::MAX }
    }

    /// Those of a scatter that adds many values to few, if its target is one dense run.
    pub(super) fn of_target(step: &Step, domain: &[usize], strides: &[Strides], lanes: Run) -> Option<Self> {
        let sink = &step.kernel.terms.list[*step.kernel.across.first()?];
        let slot = step.accesses().iter().position(|access| access.writes)?;
        let sizes: Shape = domain.iter().chain(&step.accesses()[slot].picked).copied().collect();
        let len = volume(&sizes) / volume_of(step.folded, domain);
        let is_dense = reach(&sizes, &strides[slot]) == (0, (len as i128 - 1) * sink.dtype.size() as i128);
        if sink.kind != TermKind::Sink(Function::Scatter(Update::Add)) || !is_dense {
            return None;
        }
        // Which updates meet depends on the indices, so a long sum cannot be cut in even parts. More digits serve as well.
        let updates_per_entry = volume(domain) / len;
        let longest_chain = if lanes.folded { CHAIN } else { CHAIN_OF_ROWS };
        let is_wide = sink.dtype.real() == DType::F32 && updates_per_entry > longest_chain as f64;
        let (of, dtype, width) = if is_wide {
            (Accumulator::WideTarget, DType::F64, 2.0)
        } else {
            (Accumulator::Target, sink.dtype.real(), 1.0)
        };
        let most_parts = (updates_per_entry / (width * UPDATES_PER_COPY)) as usize;
        let len = len as usize * if sink.dtype.is_complex() { 2 } else { 1 };
        (most_parts >= 2).then(|| Self {
            of,
            slots: smallvec![slot as Slot],
            combine: Combine::Sum,
            dtype,
            len,
            most_parts,
        })
    }
}
