//! An operand that is read at several offsets, as in a stencil, is rounded once.

use rustc_hash::FxHashMap;

use crate::formula::Formula;
use crate::graph::{Inputs, Node, Op};
use crate::tensor::{AffineMap, Levels, Strides, is_one_to_one, reach};

/// With fewer offsets than this, rounding each costs less than storing the rounded values.
const FEWEST_OFFSETS: usize = 3;

/// For each source that is read at several offsets, the one run of memory that holds all those reads.
pub(super) struct Overlaps(FxHashMap<u32, Run>);

struct Run {
    values: Formula,
    start: isize,
}

/// A source, or a view of one, all of whose gaps may be read too.
struct Read {
    slot: u32,
    offset: isize,
    strides: Strides,
    /// The first element that it reaches, and the one after its last.
    start: isize,
    end: isize,
}

impl Read {
    /// The read that `node` is, unless it skips much of what it spans.
    fn of(node: &Node) -> Option<Self> {
        let source = if let Op::View { .. } = node.op { &node.inputs[0] } else { node };
        let Op::Source { slot, offset, strides } = &source.op else { return None };
        let (whole, sizes) = (source.levels.sizes().ok()?, node.levels.sizes().ok()?);
        let count = |sizes: &[usize]| sizes.iter().map(|&size| size as f64).product::<f64>();
        let (low, high) = reach(&whole, strides);
        let is_dense = is_one_to_one(&whole, strides) && (high - low + 1) as f64 == count(&whole);
        let (shift, strides) = match &node.op {
            Op::View { map, .. } if offset.is_some() || is_dense => map.restride(strides, sizes.len()),
            Op::Source { .. } if offset.is_some() => (0, strides.clone()),
            _ => return None,
        };
        let (offset, (low, high)) = (offset.unwrap_or(0) + shift, reach(&sizes, &strides));
        let read = Self { slot: *slot, offset, strides, start: offset + low as isize, end: offset + high as isize + 1 };
        ((read.end - read.start) as f64 <= 2.0 * count(&sizes)).then_some(read)
    }
}

impl Overlaps {
    pub fn among(nodes: &[&Node]) -> Self {
        let mut reads = FxHashMap::<u32, Vec<(Read, &Node)>>::default();
        for &node in nodes {
            if let Some(read) = Read::of(node) {
                reads.entry(read.slot).or_default().push((read, node));
            }
        }
        Self(reads.into_iter().filter_map(|(slot, reads)| Some((slot, Run::of(slot, reads)?))).collect())
    }

    /// `change` of each element of `source`, if that is better done once on the whole of its run.
    pub fn shared(&self, source: &Formula, change: impl FnOnce(&Formula) -> Formula) -> Option<Formula> {
        let read = Read::of(source)?;
        let run = self.0.get(&read.slot)?;
        if run.values.marks != source.marks || run.values.dtype != source.dtype {
            return None;
        }
        let mut map = AffineMap::origin(1);
        map.offsets[0] = (read.offset - run.start) as i64;
        for (axis, &stride) in read.strides.iter().enumerate() {
            map.link(0, axis, stride as i64);
        }
        Some(change(&run.values).viewed(map, source.levels.clone()))
    }
}

impl Run {
    fn of(slot: u32, mut reads: Vec<(Read, &Node)>) -> Option<Self> {
        let start = reads.iter().map(|(read, _)| read.start).min()?;
        let end = reads.iter().map(|(read, _)| read.end).max()?;
        let first = reads[0].1;
        if reads.iter().any(|(_, node)| node.dtype != first.dtype) {
            return None;
        }
        reads.sort_by_key(|(read, _)| read.offset);
        reads.dedup_by_key(|(read, _)| read.offset);
        if reads.len() < FEWEST_OFFSETS {
            return None;
        }
        let op = Op::Source { slot, offset: Some(start), strides: Strides::from_slice(&[1]) };
        let values = Formula::primitive(op, Inputs::new(), Levels::positional(&[(end - start) as usize]), first.dtype);
        Some(Self { values: values.into_node().with(|data| data.marks = first.marks).into(), start })
    }
}
