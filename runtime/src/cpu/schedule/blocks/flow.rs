//! Which steps must run before which, and an order in which each group of them runs together.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::cpu::schedule::step::Step;
use crate::cpu::schedule::terms::{Access, Place};
use crate::plan::values::{Op, Program, volume};

/// Steps that are further apart than this do not join, which keeps planning linear.
const MOST_DISTANCE: usize = 512;
/// Later readers of memory in more parts than this wait for its first reader, and not for each part.
const MOST_PARTS: usize = 32;

pub(super) type Steps = SmallVec<[usize; 2]>;

pub(super) struct Flow<'a> {
    pub program: &'a Program,
    pub steps: &'a [Step],
    /// By value: the last step that writes it, and the steps that read it.
    pub writer: Vec<Option<usize>>,
    pub readers: Vec<Steps>,
    /// By step: those that it waits for.
    pub earlier: Vec<Steps>,
    /// What runs at each position: a step, a group of them, or nothing.
    pub order: Vec<Steps>,
    position: Vec<usize>,
}

pub(super) fn values_read(step: &Step) -> impl Iterator<Item = (usize, &Access)> {
    step.accesses().iter().filter_map(|access| match access.place {
        Place::Value(value) if !access.writes => Some((value, access)),
        _ => None,
    })
}

impl<'a> Flow<'a> {
    pub fn new(program: &'a Program, steps: &'a [Step]) -> Self {
        let (mut writer, mut readers) = (vec![None; program.values.len()], vec![Steps::new(); program.values.len()]);
        let mut earlier = vec![Steps::new(); steps.len()];
        for (number, step) in steps.iter().enumerate() {
            for (value, _) in values_read(step) {
                if readers[value].last() == Some(&number) {
                    continue;
                }
                readers[value].push(number);
                earlier[number].extend(writer[value]);
                let (first, read) = (readers[value][0], &program.values[value]);
                let parts = if read.op == Op::Memory { &read.inputs[..] } else { &[] };
                if first == number || parts.len() <= MOST_PARTS {
                    earlier[number].extend(parts.iter().filter_map(|part| writer[part.value]));
                } else {
                    earlier[number].push(first);
                }
            }
            for access in step.accesses().iter().filter(|access| access.writes) {
                if let Place::Value(value) = access.place {
                    earlier[number].extend(writer[value].replace(number).filter(|&other| other != number));
                }
            }
        }
        let order = (0..steps.len()).map(|step| Steps::from_elem(step, 1)).collect();
        Self { program, steps, writer, readers, earlier, order, position: (0..steps.len()).collect() }
    }

    pub fn bytes(&self, value: usize) -> f64 {
        let value = &self.program.values[value];
        volume(&value.shape) * value.dtype.size() as f64
    }

    pub fn is_grouped(&self, step: usize) -> bool {
        self.order[self.position[step]].len() > 1
    }

    fn span(&self, members: &[usize]) -> std::ops::RangeInclusive<usize> {
        let positions = || members.iter().map(|&step| self.position[step]);
        positions().min().unwrap_or(0)..=positions().max().unwrap_or(0)
    }

    fn waited_for(&self, position: usize) -> impl Iterator<Item = usize> {
        self.order[position].iter().flat_map(|&step| &self.earlier[step]).map(|&step| self.position[step])
    }

    /// The positions of `members`, and of all among them that wait for one.
    fn following(&self, members: &[usize]) -> FxHashSet<usize> {
        let mut following: FxHashSet<usize> = members.iter().map(|&step| self.position[step]).collect();
        for position in self.span(members) {
            if self.waited_for(position).any(|other| following.contains(&other)) {
                following.insert(position);
            }
        }
        following
    }

    /// `members` and every step on a path between two of them, in order, unless one of those is in a group.
    pub fn closed(&self, members: &[usize]) -> Option<Vec<usize>> {
        let span = self.span(members);
        if span.end() - span.start() > MOST_DISTANCE {
            return None;
        }
        let (following, mut closed) = (self.following(members), Vec::new());
        let mut needed: FxHashSet<usize> = members.iter().map(|&step| self.position[step]).collect();
        for position in span.rev() {
            if needed.contains(&position) && following.contains(&position) {
                let [step] = self.order[position][..] else { return None };
                closed.push(step);
                needed.extend(self.waited_for(position));
            }
        }
        closed.reverse();
        Some(closed)
    }

    /// Makes one group of `members`, which are closed. What waits for them moves behind it.
    pub fn group(&mut self, members: &[usize]) {
        let (span, following) = (self.span(members), self.following(members));
        let (mut before, mut after) = (Vec::new(), Vec::new());
        for position in span.clone() {
            let steps = std::mem::take(&mut self.order[position]);
            if steps.first().is_some_and(|step| !members.contains(step)) {
                (if following.contains(&position) { &mut after } else { &mut before }).push(steps);
            }
        }
        before.push(members.into());
        for (position, steps) in span.zip(before.into_iter().chain(after)) {
            steps.iter().for_each(|&step| self.position[step] = position);
            self.order[position] = steps;
        }
    }
}
