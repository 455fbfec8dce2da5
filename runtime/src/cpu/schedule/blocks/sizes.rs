//! How large the blocks of a group are.

use super::cuts::Cut;
use super::flow::{Flow, values_read};
use crate::cpu::schedule::step::Step;
use crate::cpu::schedule::terms::{Access, Place};
use crate::plan::order::{AxisSet, first_axes, volume_of};
use crate::plan::values::{Op, volume};

/// The bytes that one block should touch: a share of the L2 cache, and more if it must amortise packing.
const BLOCK_BYTES: f64 = 256e3;
const PRODUCT_BLOCK_BYTES: f64 = 640e3;
/// The fewest rows of a matrix product, terms of a sum, and elements of a dense run, that a block may have.
const MIN_PRODUCT_ROWS: usize = 64;
const MIN_TERMS: usize = 16;
const MIN_DENSE_RUN: usize = 256;
/// Long work is cut in this many blocks at least, or threads would be left idle at the end.
const BLOCKS_FOR_BALANCE: f64 = 32.0;

/// Steps that might run together.
pub(super) struct Candidate<'a> {
    pub flow: &'a Flow<'a>,
    pub members: Vec<usize>,
    pub cuts: Vec<Cut>,
}

/// The elements that an access visits.
fn visited(step: &Step, access: &Access) -> f64 {
    volume_of(access.map.target_axes() & first_axes(step.domain.len()), &step.domain)
}

impl Candidate<'_> {
    fn steps(&self) -> impl Iterator<Item = (usize, &Step)> {
        self.members.iter().map(|&step| &self.flow.steps[step]).enumerate()
    }

    fn is_product(&self, step: &Step) -> bool {
        matches!(self.flow.program.values[step.value].op, Op::Product(..))
    }

    fn cut_axes(&self, member: usize) -> AxisSet {
        self.cuts.iter().fold(0, |set, cut| set | 1 << cut.axes[member])
    }

    /// The values that pass from one member to another.
    pub fn passed(&self) -> impl Iterator<Item = usize> {
        let is_read =
            |value: &usize| self.members.iter().any(|step| self.flow.readers[*value].binary_search(step).is_ok());
        self.steps().map(|(_, step)| step.value).filter(is_read)
    }

    /// Whether each block would have a product pack a large operand again, or add up a large result.
    pub fn repeats_much(&self) -> bool {
        self.steps().filter(|(_, step)| self.is_product(step)).any(|(member, step)| {
            let size = self.flow.program.values[step.value].dtype.size() as f64;
            let is_shared = |access: &&Access| access.map.target_axes() & self.cut_axes(member) == 0;
            step.accesses()
                .iter()
                .filter(is_shared)
                .any(|access| visited(step, access) * size > PRODUCT_BLOCK_BYTES / 2.0)
        })
    }

    /// The bytes of the temporaries, and of the largest operand that several steps may read.
    fn footprint(&self) -> f64 {
        let mut largest_operand = 0f64;
        for (member, step) in self.steps() {
            for (value, access) in values_read(step) {
                let is_own = self.flow.writer[value].is_some_and(|writer| self.members.contains(&writer));
                if !is_own && self.cut_axes(member) & !access.map.target_axes() == 0 {
                    let size = self.flow.program.values[value].dtype.size() as f64;
                    largest_operand = largest_operand.max(visited(step, access) * size);
                }
            }
        }
        self.passed().map(|value| self.flow.bytes(value)).sum::<f64>() + largest_operand
    }

    pub fn can_stay_in_cache(&self) -> bool {
        let share = |number: usize| (self.min_extent(number) as f64 / self.cuts[number].size as f64).min(1.0);
        self.footprint() * (0..self.cuts.len()).map(share).product::<f64>() < PRODUCT_BLOCK_BYTES
    }

    fn min_extent(&self, number: usize) -> usize {
        let needs = self.steps().map(|(member, step)| {
            let own = self.cuts[number].axes[member];
            let largest = step.accesses().iter().map(|access| visited(step, access)).fold(0.0, f64::max);
            let is_dense_along = |access: &Access| {
                access.place != Place::Counter
                    && visited(step, access) == largest
                    && largest > step.domain[own] as f64 * 4.0
                    && self.flow.program.locate(access, step.domain.len()).1[own].abs() == 1
            };
            if step.accesses().iter().any(is_dense_along) {
                return MIN_DENSE_RUN;
            }
            let is_batch = || step.accesses()[..3].iter().all(|access| access.map.target_axes() >> own & 1 == 1);
            let wanted = match self.is_product(step) {
                true if !is_batch() => MIN_PRODUCT_ROWS,
                false if step.folded >> own & 1 == 1 => MIN_TERMS,
                _ => 1,
            };
            // The axes after this one stay whole or are cut by themselves, and give rows too.
            let is_alike = |later: &&Cut| step.folded >> later.axes[member] & 1 == step.folded >> own & 1;
            let later: f64 = self.cuts[number + 1..].iter().filter(is_alike).map(|later| later.size as f64).product();
            (wanted as f64 / later).ceil() as usize
        });
        needs.max().unwrap_or(1)
    }

    /// The cuts to make, each with its extent. Only the last extent may be above 1.
    pub fn extents(&self) -> Vec<(Cut, usize)> {
        let has_product = self.steps().any(|(_, step)| self.is_product(step));
        let mut excess = self.footprint() / if has_product { PRODUCT_BLOCK_BYTES } else { BLOCK_BYTES };
        if !has_product && excess > 1.0 {
            let work = self.steps().map(|(_, step)| volume(&step.domain)).fold(0.0, f64::max);
            excess = excess.max((work / BLOCK_BYTES).min(BLOCKS_FOR_BALANCE));
        }
        let mut extents = Vec::new();
        for (number, cut) in self.cuts.iter().enumerate() {
            let wanted = ((cut.size as f64 / excess) as usize).max(self.min_extent(number)).min(cut.size);
            let extent = if wanted >= 16 { wanted / 16 * 16 } else { wanted };
            if 3 * extent <= 2 * cut.size {
                extents.push((cut.clone(), extent));
                excess /= cut.size as f64;
                if extent > 1 {
                    break;
                }
            }
        }
        extents
    }
}
