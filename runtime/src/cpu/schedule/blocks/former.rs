//! Grows a group around each temporary, the largest first.

use rustc_hash::{FxHashMap, FxHashSet};

use super::block::{Block, Grouping};
use super::cuts::cuts;
use super::flow::{Flow, values_read};
use super::sizes::Candidate;
use crate::cpu::schedule::step::Step;
use crate::plan::values::{Op, Program, volume};
use crate::tensor::Shape;

const MAX_MEMBERS: usize = 64;
/// A step that visits fewer elements is in cache anyway.
const LEAST_BLOCKED: f64 = 32768.0;
/// Adding up the results of blocks pays only for a temporary of this share of the group's largest.
const SUMMED_FROM: f64 = 0.25;

pub(in crate::cpu::schedule) fn form(program: &mut Program, steps: Vec<Step>) -> Vec<Block> {
    if steps.len() == 1 || steps.iter().all(|step| volume(&step.domain) < LEAST_BLOCKED) {
        return steps.into_iter().map(Block::alone).collect();
    }
    let mut flow = Flow::new(program, &steps);
    let (mut groupings, mut is_tried) = (FxHashMap::default(), vec![false; steps.len()]);
    for seed in seeds(&flow) {
        if is_tried[seed] {
            continue;
        }
        let candidate = grown(&flow, seed);
        let extents = candidate.extents();
        let is_local = |value: &usize| {
            let is_free = program.values[*value].home.as_ref().is_some_and(|home| !home.fixed);
            is_free && flow.readers[*value].iter().all(|reader| candidate.members.contains(reader))
        };
        let (locals, members) = (candidate.passed().filter(is_local).collect(), candidate.members.clone());
        members.iter().for_each(|&step| is_tried[step] = true);
        // A block that is the whole gains nothing.
        if members.len() > 1 && !extents.is_empty() {
            groupings.insert(members[0], Grouping { extents, locals });
            flow.group(&members);
        }
    }
    let order = flow.order;
    let mut steps: Vec<Option<Step>> = steps.into_iter().map(Some).collect();
    let mut blocks = Vec::new();
    for members in order.iter().filter(|members| !members.is_empty()) {
        let own = members.iter().filter_map(|&step| steps[step].take());
        match groupings.remove(&members[0]) {
            Some(grouping) => blocks.extend(grouping.blocks(program, own.collect())),
            None => blocks.extend(own.map(Block::alone)),
        }
    }
    blocks
}

/// The steps whose results pass to another, where either is large. The largest result comes first.
fn seeds(flow: &Flow) -> Vec<usize> {
    let is_large = |step: &usize| volume(&flow.steps[*step].domain) >= LEAST_BLOCKED;
    let suits = |step: &usize| {
        let (value, readers) = (flow.steps[*step].value, &flow.readers[flow.steps[*step].value]);
        let is_scatter = matches!(flow.program.values[value].op, Op::Scatter { .. });
        !is_scatter && !readers.is_empty() && (is_large(step) || readers.iter().any(is_large))
    };
    let mut seeds: Vec<usize> = (0..flow.steps.len()).filter(suits).collect();
    seeds.sort_by(|&a, &b| flow.bytes(flow.steps[b].value).total_cmp(&flow.bytes(flow.steps[a].value)));
    seeds
}

/// `seed`, and the steps around it that leave its blocks no worse.
fn grown<'a>(flow: &'a Flow, seed: usize) -> Candidate<'a> {
    let value = &flow.program.values[flow.steps[seed].value];
    let mut axes: Shape = (0..value.shape.len()).filter(|&axis| value.shape[axis] > 1).collect();
    if let Some(home) = &value.home {
        axes.sort_by_key(|&axis| std::cmp::Reverse(home.strides[axis].unsigned_abs()));
    }
    let of = |members: Vec<usize>| Candidate { flow, cuts: cuts(flow, &members, seed, &axes), members };
    let (mut group, mut refused) = (of(vec![seed]), FxHashSet::default());
    while refused.len() < MAX_MEMBERS && group.members.len() < MAX_MEMBERS {
        let untried = neighbours(&group).filter(|(_, step)| !refused.contains(step));
        let untried = untried.filter(|&(bytes, step)| !belongs_elsewhere(flow, step, bytes as f64));
        let Some((bytes, next)) = untried.max_by_key(|own| own.0) else { break };
        let members =
            flow.closed(&[&group.members[..], &[next]].concat()).filter(|members| members.len() <= MAX_MEMBERS);
        match members.map(of).filter(|joined| is_better(joined, &group, bytes as f64)) {
            Some(joined) => group = joined,
            None => drop(refused.insert(next)),
        }
    }
    group
}

/// The steps that a value passes to or from, each with the bytes of that value.
fn neighbours(group: &Candidate) -> impl Iterator<Item = (u64, usize)> {
    let flow = group.flow;
    let own = group.members.iter().map(|&step| &flow.steps[step]);
    let before = own.clone().flat_map(values_read).filter_map(|(value, _)| Some((value, flow.writer[value]?)));
    let after =
        own.flat_map(|step| flow.readers[step.value].iter().take(MAX_MEMBERS).map(|&reader| (step.value, reader)));
    let is_free = |(_, step): &(usize, usize)| !group.members.contains(step) && !flow.is_grouped(*step);
    before.chain(after).filter(is_free).map(|(value, step)| (flow.bytes(value) as u64, step))
}

/// Whether `step`, which a value of `bytes` links to a group, has a far larger temporary that needs blocks of its own.
fn belongs_elsewhere(flow: &Flow, step: usize, bytes: f64) -> bool {
    let step = &flow.steps[step];
    let temporaries = values_read(step).map(|(value, _)| value).filter(|&value| flow.writer[value].is_some());
    temporaries.chain([step.value]).any(|value| {
        flow.program.is_oversized(volume(&flow.program.values[value].shape)) && bytes < SUMMED_FROM * flow.bytes(value)
    })
}

/// Whether to have a value of `bytes` pass inside the group.
fn is_better(joined: &Candidate, group: &Candidate, bytes: f64) -> bool {
    let flow = joined.flow;
    let largest = group.passed().map(|value| flow.bytes(value)).fold(0.0, f64::max);
    let summed_cuts = |own: &Candidate| own.cuts.iter().filter(|cut| cut.is_summed).count();
    let narrows = joined.cuts.len() < group.cuts.len();
    let is_needed = joined.passed().any(|value| flow.program.is_oversized(volume(&flow.program.values[value].shape)));
    !joined.cuts.is_empty()
        && (!narrows || bytes >= largest || joined.can_stay_in_cache())
        && (summed_cuts(joined) <= summed_cuts(group) || bytes >= SUMMED_FROM * largest)
        && (is_needed || !joined.repeats_much())
}
