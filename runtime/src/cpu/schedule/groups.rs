//! Row blocks: steps that feed one another run a block at a time, so that their temporaries stay in cache.

use std::collections::BTreeSet;

use smallvec::SmallVec;

use super::step::Step;
use super::steps::strides_in_order;
use super::terms::{Access, Place};
use crate::plan::values::{Op, Program, volume};
use crate::tensor::Shape;

/// The bytes that one block should touch: a share of the L2 cache, and more if it must amortise packing.
const BLOCK_BYTES: f64 = 256e3;
const PRODUCT_BLOCK_BYTES: f64 = 640e3;
/// The fewest rows of a matrix product, and of a dense run, that a block may have.
const MIN_PRODUCT_ROWS: usize = 64;
const MIN_DENSE_RUN: usize = 256;
const MAX_MEMBERS: usize = 64;

/// Steps that run together, block by block.
pub(super) struct Block {
    /// In the order that they run, each with its own axis for each of `axes`.
    pub members: Vec<(Step, Shape)>,
    /// The size of each axis that is cut, and its extent in one block. Only the last extent may be above 1.
    pub axes: Vec<(usize, usize)>,
    /// The bytes of one block's temporaries.
    pub local_bytes: usize,
    /// The values that are those temporaries, each with its offset in bytes.
    pub locals: Vec<(usize, usize)>,
}

/// A step of a block that is being formed, and its axis for each axis of the last step that may still be cut.
type Member = (usize, SmallVec<[Option<usize>; 4]>);

pub(super) fn form(program: &mut Program, steps: Vec<Step>) -> Vec<Block> {
    let alone = |step: Step| Block {
        members: vec![(step, Shape::new())],
        axes: Vec::new(),
        local_bytes: 0,
        locals: Vec::new(),
    };
    if steps.len() == 1 || steps.iter().all(|step| volume(&step.domain) < 32768.0) {
        return steps.into_iter().map(alone).collect();
    }
    let mut former = Former::new(program, &steps);
    let mut formed = Vec::new();
    for last in (0..steps.len()).rev() {
        if !former.is_taken[last] {
            let mut members = former.gather(last);
            let extents = former.extents(&members);
            // A block that is the whole gains nothing, and its steps may do better in others.
            if extents.is_empty() {
                members.drain(1..).for_each(|(step, _)| former.is_taken[step] = false);
            }
            formed.push((members, extents));
        }
    }
    let readers = former.readers;
    let mut steps: Vec<Option<Step>> = steps.into_iter().map(Some).collect();
    let finish = |(mut members, extents): (Vec<Member>, Vec<(usize, usize)>)| {
        members.sort_by_key(|member| member.0);
        let last = members[members.len() - 1].0;
        let own_axes = |axes: &[Option<usize>]| extents.iter().filter_map(|&(axis, _)| axes[axis]).collect();
        let members: Vec<(Step, Shape)> =
            members.iter().filter_map(|(step, axes)| Some((steps[*step].take()?, own_axes(axes)))).collect();
        let axes = extents.iter().map(|&(axis, extent)| (members[members.len() - 1].0.domain[axis], extent)).collect();
        let is_local = |step: &Step| readers[step.value].iter().all(|&reader| reader <= last);
        localise(program, Block { members, axes, local_bytes: 0, locals: Vec::new() }, is_local)
    };
    formed.into_iter().rev().map(finish).collect()
}

/// Shrinks the temporaries that only this block reads to one block's worth.
fn localise(program: &mut Program, mut block: Block, is_local: impl Fn(&Step) -> bool) -> Block {
    for (step, axes) in block.members[..block.members.len() - 1].iter().filter(|member| is_local(&member.0)) {
        let value = &mut program.values[step.value];
        let mut shape = value.shape.clone();
        axes.iter().zip(&block.axes).for_each(|(&axis, &(_, extent))| shape[axis] = extent);
        if let Some(home) = &mut value.home {
            let mut order: Shape = (0..shape.len()).collect();
            order.sort_by_key(|&axis| std::cmp::Reverse(home.strides[axis]));
            home.strides = strides_in_order(&shape, &order);
            block.locals.push((step.value, block.local_bytes));
        }
        let bytes = (volume(&shape) * value.dtype.size() as f64).min(1e17) as usize;
        block.local_bytes += bytes.next_multiple_of(64);
    }
    block
}

struct Former<'a> {
    program: &'a Program,
    steps: &'a [Step],
    /// Per value: the step that stores it, if it is a temporary, and the steps that read it.
    producer: Vec<Option<usize>>,
    readers: Vec<SmallVec<[usize; 2]>>,
    is_taken: Vec<bool>,
}

fn values_read(step: &Step) -> impl Iterator<Item = (usize, &Access)> {
    step.accesses().iter().filter_map(|access| match access.place {
        Place::Value(value) if !access.writes => Some((value, access)),
        _ => None,
    })
}

impl<'a> Former<'a> {
    fn new(program: &'a Program, steps: &'a [Step]) -> Self {
        let (mut producer, mut readers) =
            (vec![None; program.values.len()], vec![SmallVec::new(); program.values.len()]);
        for (number, step) in steps.iter().enumerate() {
            producer[step.value] = program.values[step.value].home.as_ref().filter(|home| !home.fixed).map(|_| number);
            values_read(step).for_each(|(value, _)| readers[value].push(number));
        }
        Self { program, steps, producer, readers, is_taken: vec![false; steps.len()] }
    }

    /// The step `last`, then the steps before it that can join its blocks.
    fn gather(&mut self, last: usize) -> Vec<Member> {
        let step = &self.steps[last];
        let may_cut = |axis: usize| (step.folded >> axis & 1 == 0 && step.domain[axis] > 1).then_some(axis);
        let mut members = vec![(last, (0..step.domain.len()).map(may_cut).collect())];
        let mut refused = BTreeSet::new();
        while members.len() < MAX_MEMBERS {
            let is_member = |step: &usize| members.iter().any(|member| member.0 == *step);
            let inputs = members.iter().flat_map(|member| values_read(&self.steps[member.0]));
            let ready = inputs
                .filter(|(value, _)| {
                    // A small value, such as each row's maximum, may also be kept whole for steps after the blocks.
                    let is_small = 16.0 * volume(&self.program.values[*value].shape) <= volume(&step.domain);
                    self.readers[*value].iter().all(|reader| is_member(reader) || (is_small && *reader > last))
                })
                .filter_map(|(value, _)| self.producer[value]);
            // The largest temporary has the first say in which axes are cut.
            let candidates = ready.filter(|step| !self.is_taken[*step] && !refused.contains(step));
            let Some(next) = candidates.max_by_key(|&step| self.bytes(step) as u64) else { break };
            match self.joined(&members, next) {
                Some(joined) => (members, self.is_taken[next]) = (joined, true),
                None => drop(refused.insert(next)),
            }
        }
        members
    }

    fn bytes(&self, step: usize) -> f64 {
        let value = &self.program.values[self.steps[step].value];
        volume(&value.shape) * value.dtype.size() as f64
    }

    /// The members with `next` among them, if that leaves the blocks no worse.
    fn joined(&self, members: &[Member], next: usize) -> Option<Vec<Member>> {
        let step = &self.steps[next];
        let shared_axis = |axis: usize| {
            let reads = members.iter().flat_map(|(reader, axes)| {
                let own = values_read(&self.steps[*reader]).filter(|(value, _)| *value == step.value);
                own.map(|(_, access)| access.map.plain_source(axes[axis]?))
            });
            let found = reads.reduce(|a, b| a.filter(|_| a == b))??;
            (step.folded >> found & 1 == 0 && step.domain[found] == self.steps[members[0].0].domain[axis])
                .then_some(found)
        };
        let axes: SmallVec<[Option<usize>; 4]> = (0..members[0].1.len()).map(shared_axis).collect();
        let narrows = axes.iter().zip(&members[0].1).any(|(new, old)| new.is_none() && old.is_some());
        let mut joined = members.to_vec();
        for (_, own) in &mut joined {
            own.iter_mut().zip(&axes).for_each(|(own, shared)| *own = shared.and(*own));
        }
        joined.push((next, axes));
        let largest = joined[1..].iter().map(|member| self.bytes(member.0)).fold(0.0, f64::max);
        let temporaries = joined
            .iter()
            .flat_map(|member| values_read(&self.steps[member.0]))
            .filter(|(value, _)| self.producer[*value].is_some());
        let is_needed = temporaries
            .into_iter()
            .any(|(value, _)| self.program.is_oversized(volume(&self.program.values[value].shape)));
        let stays_small = !narrows
            || members.len() == 1
            || self.bytes(next) >= largest
            || self.smallest_block(&joined) < PRODUCT_BLOCK_BYTES;
        let can_cut = joined[0].1.iter().any(Option::is_some);
        (can_cut && stays_small && (is_needed || !joined.iter().any(|member| self.repacks_much(member))))
            .then_some(joined)
    }

    /// Whether each block would pack a large operand again.
    fn repacks_much(&self, (step, axes): &Member) -> bool {
        let step = &self.steps[*step];
        let dtype = self.program.values[step.value].dtype;
        let cut = axes.iter().flatten().fold(0, |set, &axis| set | 1u128 << axis);
        let is_large_and_shared = |(_, access): (usize, &Access)| {
            let own = access.map.target_axes();
            own & cut == 0
                && crate::plan::order::volume_of(own, &step.domain) * dtype.size() as f64 > PRODUCT_BLOCK_BYTES / 2.0
        };
        self.is_product(step) && values_read(step).any(is_large_and_shared)
    }

    fn is_product(&self, step: &Step) -> bool {
        matches!(self.program.values[step.value].op, Op::Product(..))
    }

    /// The bytes of the temporaries, and of the largest operand that several steps may read.
    fn footprint(&self, members: &[Member]) -> f64 {
        let operands =
            members.iter().flat_map(|member| values_read(&self.steps[member.0]).map(move |read| (member, read)));
        let cut_operands = operands.filter(|((_, axes), (value, access))| {
            self.producer[*value].is_none()
                && axes.iter().flatten().all(|&axis| access.map.target_axes() >> axis & 1 == 1)
        });
        let bytes = cut_operands.map(|((step, _), (value, access))| {
            let domain = &self.steps[*step].domain;
            let axes = access.map.target_axes() & crate::plan::order::first_axes(domain.len());
            crate::plan::order::volume_of(axes, domain) * self.program.values[value].dtype.size() as f64
        });
        members[1..].iter().map(|member| self.bytes(member.0)).sum::<f64>() + bytes.fold(0.0, f64::max)
    }

    fn smallest_block(&self, members: &[Member]) -> f64 {
        let domain = &self.steps[members[0].0].domain;
        let share = |&axis: &usize| (self.min_extent(members, axis) as f64 / domain[axis] as f64).min(1.0);
        self.footprint(members) * members[0].1.iter().flatten().map(share).product::<f64>()
    }

    fn min_extent(&self, members: &[Member], axis: usize) -> usize {
        let needs = members.iter().filter_map(|(step, axes)| {
            let (step, own) = (&self.steps[*step], axes[axis]?);
            let size = |access: &Access| {
                crate::plan::order::volume_of(
                    access.map.target_axes() & crate::plan::order::first_axes(step.domain.len()),
                    &step.domain,
                )
            };
            let largest = step.accesses().iter().map(size).fold(0.0, f64::max);
            let is_dense_along = |access: &Access| {
                access.place != Place::Counter
                    && size(access) == largest
                    && size(access) > step.domain[own] as f64 * 4.0
                    && self.program.locate(access, step.domain.len()).1[own].abs() == 1
            };
            if step.accesses().iter().any(is_dense_along) {
                return Some(MIN_DENSE_RUN);
            }
            let is_free =
                self.is_product(step) && values_read(step).any(|(_, access)| access.map.target_axes() >> own & 1 == 0);
            // The axes after this one stay whole or are cut by themselves, and give rows too.
            let later_rows: f64 = axes[axis + 1..].iter().flatten().map(|&later| step.domain[later] as f64).product();
            is_free.then(|| (MIN_PRODUCT_ROWS as f64 / later_rows).ceil() as usize)
        });
        needs.max().unwrap_or(1)
    }

    /// The axes of the last step to cut, each with its extent.
    fn extents(&self, members: &[Member]) -> Vec<(usize, usize)> {
        let domain = &self.steps[members[0].0].domain;
        let has_product = members.iter().any(|member| self.is_product(&self.steps[member.0]));
        let mut excess = self.footprint(members) / if has_product { PRODUCT_BLOCK_BYTES } else { BLOCK_BYTES };
        if !has_product && excess > 1.0 {
            // A few long blocks would leave threads idle at the end.
            let work = members.iter().map(|member| volume(&self.steps[member.0].domain)).fold(0.0, f64::max);
            excess = excess.max((work / BLOCK_BYTES).min(32.0));
        }
        let mut extents = Vec::new();
        for &axis in members[0].1.iter().flatten().filter(|_| members.len() > 1) {
            let wanted = ((domain[axis] as f64 / excess) as usize).max(self.min_extent(members, axis));
            let extent = if wanted >= 16 { wanted / 16 * 16 } else { wanted };
            if 3 * extent <= 2 * domain[axis] {
                extents.push((axis, extent));
                excess /= domain[axis] as f64;
                if extent > 1 {
                    break;
                }
            }
        }
        extents
    }
}
