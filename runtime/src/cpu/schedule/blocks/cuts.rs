//! The axes along which a group of steps can be cut in blocks.

use smallvec::SmallVec;

use super::flow::{Flow, values_read};
use crate::cpu::schedule::step::Step;
use crate::graph::{Combine, Fold};
use crate::plan::values::{Adding, Op, Program};
use crate::tensor::{AffineMap, Shape};

/// One axis of a group.
#[derive(Clone)]
pub(super) struct Cut {
    pub size: usize,
    /// Which axis of each member it is.
    pub axes: SmallVec<[usize; 8]>,
    /// Whether some member sums over it, so that the blocks along it add to the same totals.
    pub is_summed: bool,
}

/// One member reads what another has written. Both are counted among the members.
struct Link<'a> {
    writer: usize,
    reader: usize,
    map: &'a AffineMap,
}

/// Whether the result of `step` is the sum of its results on parts of the folded `axis`.
fn sums_freely(program: &Program, step: &Step, axis: usize) -> bool {
    let value = &program.values[step.value];
    let is_sum = match value.op {
        Op::Reduce { fold, .. } => fold == Fold::Free(Combine::Sum),
        // Its summed axes must still run together as one.
        Op::Product(pairing, adding) => {
            let is_slowest = step.domain[value.shape.len()..axis].iter().all(|&size| size == 1);
            pairing.combine == Combine::Sum && adding == Adding::Free && is_slowest
        }
        _ => false,
    };
    is_sum && value.dtype == value.dtype.working()
}

fn links<'a>(flow: &Flow<'a>, members: &[usize]) -> Option<Vec<Link<'a>>> {
    let mut links = Vec::new();
    for (reader, &step) in members.iter().enumerate() {
        let first = links.len();
        for (value, access) in values_read(&flow.steps[step]) {
            if let Some(writer) = members.iter().position(|&other| flow.writer[value] == Some(other)) {
                // The loops of a scatter are not the axes of its result.
                if matches!(flow.program.values[value].op, Op::Scatter { .. }) {
                    return None;
                }
                links.push(Link { writer, reader, map: &access.map });
            }
            // A part of some memory must be whole, even if it is also read as it was written.
            let read = &flow.program.values[value];
            let is_member = |part: usize| flow.writer[part].is_some_and(|writer| members.contains(&writer));
            if read.op == Op::Memory && read.inputs.iter().any(|part| is_member(part.value)) {
                return None;
            }
        }
        let is_linked = |other: &usize| links[first..].iter().any(|link| members[link.writer] == *other);
        if flow.earlier[step].iter().any(|other| members.contains(other) && !is_linked(other)) {
            return None;
        }
    }
    Some(links)
}

/// Those of `candidates`, which are axes of the member `seed`, that every member follows. The summed ones come last.
pub(super) fn cuts(flow: &Flow, members: &[usize], seed: usize, candidates: &Shape) -> Vec<Cut> {
    let (Some(links), Some(seed)) = (links(flow, members), members.iter().position(|&step| step == seed)) else {
        return Vec::new();
    };
    let mut cuts: Vec<Cut> =
        candidates.iter().filter_map(|&axis| followed(flow, members, &links, (seed, axis))).collect();
    cuts.sort_by_key(|cut| cut.is_summed);
    cuts
}

fn followed(flow: &Flow, members: &[usize], links: &[Link], (seed, axis): (usize, usize)) -> Option<Cut> {
    let step = |member: usize| &flow.steps[members[member]];
    let (mut axes, mut has_grown) = (vec![None; members.len()], true);
    axes[seed] = Some(axis);
    while std::mem::take(&mut has_grown) {
        for &Link { writer, reader, map } in links {
            match (axes[writer], axes[reader]) {
                (None, Some(read)) => axes[writer] = Some(map.plain_source(read)?),
                (Some(written), None) => {
                    axes[reader] =
                        Some((0..step(reader).domain.len()).find(|&read| map.plain_source(read) == Some(written))?)
                }
                _ => continue,
            }
            has_grown = true;
        }
    }
    let (axes, size) = (axes.into_iter().collect::<Option<SmallVec<[usize; 8]>>>()?, step(seed).domain[axis]);
    let is_folded = |member: usize| step(member).folded >> axes[member] & 1 == 1;
    let holds =
        |link: &Link| link.map.plain_source(axes[link.reader]) == Some(axes[link.writer]) && !is_folded(link.writer);
    let suits = |member: usize| {
        step(member).domain[axes[member]] == size
            && (!is_folded(member) || sums_freely(flow.program, step(member), axes[member]))
    };
    let is_summed = (0..members.len()).any(is_folded);
    (links.iter().all(holds) && (0..members.len()).all(suits)).then_some(Cut { size, axes, is_summed })
}
