//! One step per stored value, and a layout for each temporary.

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::loops::{self, Walk};
use super::lower::{Kernel, Lowering};
use super::step::Step;
use super::terms::{Access, Place};
use crate::error::Result;
use crate::limits::element_count;
use crate::plan::Buffer;
use crate::plan::order::{AxisSet, first_axes, members, volume_of};
use crate::plan::values::{Edge, Edges, Home, Op, Program, flat_map, identity, volume, without_unit_axes};
use crate::tensor::{AffineMap, Shape, Strides, reshaped, row_major, strides_in_order};

pub(super) fn make(program: &mut Program, stored: &[SmallVec<[usize; 1]>]) -> Result<Vec<Step>> {
    let (mut steps, wanted) = (Vec::with_capacity(stored.len()), wanted_strides(program));
    for ids in stored {
        let id = ids[0];
        program.region = program.values[id].region;
        let value = &program.values[id];
        let (op, shape, domain) = (value.op, value.shape.clone(), value.domain.clone());
        let reduced = first_axes(domain.len()) & !first_axes(shape.len());
        let mut step = match op {
            Op::Pack { free, shared } if program.lies_well(id, free, shared) => {
                program.values[id].stored = false;
                continue;
            }
            Op::Product(..) => program.direct_step(id, reduced),
            Op::Argsort { axis, .. } => program.direct_step(id, 1 << axis),
            Op::Reduce { fold, .. } => program.kernel_step(id, &domain, reduced, |kernel| kernel.fold(id, fold, false)),
            Op::Scan { fold, axis, .. } => {
                program.kernel_step(id, &domain, 1 << axis, |kernel| kernel.scan(id, fold, axis))
            }
            Op::Scatter { update, .. } => {
                let looped = &domain[..value.looped().len()];
                // A destination holds the old values already.
                if value.home.as_ref().is_none_or(|home| home.buffer != Buffer::Destination) {
                    steps.push(program.kernel_step(id, &shape, 0, |kernel| kernel.store_base(id)));
                }
                // The targets are listed in the order of their values.
                let found = program.scatter_targets.binary_search_by_key(&id, |target| target.0);
                let target = found.map(|position| program.scatter_targets[position].1.clone()).unwrap_or_default();
                if program.values[id].home.is_none() {
                    let buffer = program.add_array(program.values[id].dtype, &shape)?;
                    let strides = strides_in_order(&shape, &picked_first(&target, looped.len()));
                    program.values[id].home = Some(Home::fixed(buffer, 0, strides));
                }
                let colliding = first_axes(looped.len()) & !target.target_axes();
                program.kernel_step(id, looped, colliding, |kernel| kernel.scatter(id, update, target))
            }
            _ => program.kernel_step(id, &shape, 0, |kernel| ids.iter().for_each(|&id| kernel.store_value(id))),
        };
        if program.values[id].home.is_none() {
            let order = program.axis_order(&step, wanted[id].as_deref());
            program.give_home(id, &order);
        }
        if step.is_kernel {
            program.pack_operands(&mut step, &mut steps);
        }
        // A product visits many entries per instruction, so the limit on its loops would be too tight.
        element_count(if step.is_kernel { &step.domain } else { &shape })?;
        steps.push(step);
    }
    Ok(steps)
}

/// For each value, the strides of a result that it flows into element by element.
fn wanted_strides(program: &Program) -> Vec<Option<Strides>> {
    let mut wanted = vec![None::<Strides>; program.values.len()];
    for (id, value) in program.values.iter().enumerate().rev().filter(|(_, value)| value.op.is_elementwise()) {
        let Some(strides) = value.home.as_ref().map(|home| home.strides.clone()).or(wanted[id].clone()) else {
            continue;
        };
        for input in &value.inputs {
            let mut own = Strides::from_elem(0, program.values[input.value].shape.len());
            if own.len() > 1 && wanted[input.value].is_none() {
                for link in &input.map.links {
                    own[usize::from(link.source)] = strides.get(usize::from(link.target)).copied().unwrap_or(0);
                }
                wanted[input.value] = Some(own);
            }
        }
    }
    wanted
}

/// The axes of a scatter's target, with those that indices pick along first, so that an update moves whole rows.
fn picked_first(target: &AffineMap, looped: usize) -> Shape {
    let is_picked = |axis: usize| {
        target.links.iter().any(|link| usize::from(link.source) == axis && usize::from(link.target) >= looped)
    };
    let mut order = Shape::from_iter(0..target.offsets.len());
    order.sort_by_key(|&axis| !is_picked(axis));
    order
}

impl Program {
    pub(super) fn kernel_step(
        &self,
        value: usize,
        domain: &[usize],
        folded: AxisSet,
        lower: impl FnOnce(&mut Lowering),
    ) -> Step {
        let mut lowering = Lowering::new(self, domain);
        lower(&mut lowering);
        Step { value, domain: domain.into(), folded, kernel: lowering.kernel, is_kernel: true }
    }

    fn direct_step(&self, id: usize, folded: AxisSet) -> Step {
        let (value, mut kernel) = (&self.values[id], Kernel::default());
        let accesses = &mut kernel.terms.accesses;
        for pack in &value.inputs {
            let packed = &self.values[pack.value];
            if let Op::Draw { key } = packed.op {
                let positions = flat_map(0, &row_major(&packed.shape), &packed.shape).through(&pack.map);
                accesses.push(Access::reading(Place::Counter, positions));
                accesses.push(Access::reading(Place::Key(key), AffineMap::origin(1)));
                continue;
            }
            let edge = if packed.stored { pack.clone() } else { packed.inputs[0].through(&pack.map) };
            accesses.push(Access::reading(Place::Value(edge.value), edge.map));
        }
        // The result follows the operands, and comes before a product's draws or start.
        let result = Access { writes: true, ..Access::reading(Place::Value(id), identity(&value.shape)) };
        accesses.insert(value.inputs.len().min(2), result);
        Step { value: id, domain: value.domain.clone(), folded, kernel, is_kernel: false }
    }

    /// The offset and strides of an access over `rank` axes and then its picked ones, in elements.
    pub(super) fn locate(&self, access: &Access, rank: usize) -> (isize, Strides) {
        let home = if let Place::Value(id) = access.place { self.values[id].home.as_ref() } else { None };
        let (base, strides) = home.map_or((0, &[1][..]), |home| (home.offset, &home.strides[..]));
        let (offset, strides) = access.map.restride(strides, rank + access.picked.len());
        (base.wrapping_add(offset), strides)
    }

    fn lies_well(&self, pack: usize, free: usize, shared: usize) -> bool {
        let (value, input) = (&self.values[pack], &self.values[pack].inputs[0]);
        if !self.values[input.value].stored || self.values[input.value].dtype != value.dtype {
            return false;
        }
        let (shape, rank) = (&value.shape, value.shape.len());
        let strides = self.locate(&Access::reading(Place::Value(input.value), input.map.clone()), rank).1;
        let runs_together = |axes: std::ops::Range<usize>| {
            reshaped(&shape[axes.clone()], &strides[axes.clone()], &[shape[axes].iter().product()]).is_some()
        };
        let free = rank - shared - free..rank - shared;
        let has_long_axis = shape[free.clone()].iter().any(|&size| size >= 16);
        runs_together(rank - shared..rank) && (has_long_axis || runs_together(free))
    }

    /// The axes of a step's result from slowest to fastest: as its largest operand has them.
    fn axis_order(&self, step: &Step, wanted: Option<&[isize]>) -> Shape {
        let value = &self.values[step.value];
        let (rank, mut order) = (value.shape.len(), Shape::from_iter(0..value.shape.len()));
        let reads = step.accesses().iter().filter(|access| !access.writes && matches!(access.place, Place::Value(_)));
        let size = |access: &&Access| volume_of(access.map.target_axes() & first_axes(rank), &step.domain) as u64;
        let Some(leader) = reads.rev().max_by_key(size) else { return order };
        let strides = self.locate(leader, step.domain.len()).1;
        // A broadcast axis goes outside, unless its length makes it the better one for lanes.
        let has_long_run = (0..rank).any(|axis| strides[axis] != 0 && value.shape[axis] >= 16);
        let key = |&axis: &usize| match strides[axis].unsigned_abs() {
            0 if has_long_run => (0, Reverse(0), 0),
            stride => (1, Reverse(stride), value.shape[axis]),
        };
        match value.op {
            Op::Pack { free, shared } => {
                let fastest = (0..rank).max_by_key(key).unwrap_or(0);
                if (rank - shared - free..rank - shared).contains(&fastest) {
                    order[rank - shared - free..].rotate_left(free);
                }
            }
            // A small matrix that transforms one axis of a large tensor leaves its new axis where the old one was.
            Op::Product(..) => {
                let own = leader.map.target_axes();
                let [left, right] = [0, 1].map(|k| step.accesses()[k].map.target_axes());
                let replaced = (rank..step.domain.len()).map(|axis| strides[axis].unsigned_abs()).min().unwrap_or(0);
                let has_batch = left & right & first_axes(rank) != 0;
                if !has_batch
                    && volume_of(own, &step.domain)
                        >= volume(&value.shape).max(16.0 * volume_of(left ^ right ^ own, &step.domain))
                {
                    order.sort_by_key(|&axis| {
                        Reverse(if own >> axis & 1 == 1 { strides[axis].unsigned_abs() } else { replaced })
                    });
                }
            }
            // With no one operand to follow, it follows its reader, or else the order that the axes were written in.
            _ if size(&leader) < volume(&value.shape) as u64 => {
                if let Some(wanted) = wanted {
                    order.sort_by_key(|&axis| Reverse(wanted[axis].unsigned_abs()));
                }
                order.sort_by_key(|&axis| value.shape[axis] >= 16);
            }
            _ => order.sort_by_key(key),
        }
        order
    }

    /// Lays a temporary out. Which buffer it gets is settled once blocks are formed.
    fn give_home(&mut self, id: usize, order: &[usize]) {
        let strides = strides_in_order(&self.values[id].shape, order);
        self.values[id].home = Some(Home { buffer: Buffer::Temporary, offset: 0, strides, fixed: false });
    }

    /// Copies, once, each operand that the best loop order would read many times at a bad stride.
    fn pack_operands(&mut self, step: &mut Step, steps: &mut Vec<Step>) {
        if volume(&step.domain) < 16384.0 {
            return;
        }
        let mut walks: Vec<Walk> = loops::walks(self, step, &step.domain);
        walks.iter_mut().for_each(|walk| walk.may_pack = true);
        let Some(lanes) = loops::arrange(step, &step.domain, &walks).lanes.axis else { return };
        for walk in walks.iter().filter(|walk| walk.is_worth_packing(lanes)) {
            let access = &mut step.kernel.terms.accesses[walk.access];
            let Place::Value(source) = access.place else { continue };
            let mut axes: Shape = members(access.map.target_axes()).collect();
            axes.sort_by_key(|&axis| (axis == lanes, Reverse(walk.strides[axis].unsigned_abs())));
            let sizes: Shape = axes.iter().map(|&axis| step.domain[axis]).collect();
            let mut embedding = AffineMap::origin(step.domain.len());
            axes.iter().enumerate().for_each(|(own, &axis)| embedding.link(axis, own, 1));
            let input = Edge { value: source, map: access.map.through(&embedding) };
            let id = self.add(Op::Copy, self.values[source].dtype, &sizes, &sizes, Edges::from_iter([input])).value;
            self.values[id].stored = true;
            self.give_home(id, &Shape::from_iter(0..axes.len()));
            steps.push(self.kernel_step(id, &sizes, 0, |kernel| kernel.store_value(id)));
            *access = Access::reading(Place::Value(id), without_unit_axes(AffineMap::from_axes(axes), &step.domain));
        }
    }
}
