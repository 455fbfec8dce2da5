//! An operand that is read at several offsets, as in a stencil, is rounded once.

use rustc_hash::FxHashMap;

use crate::formula::Formula;
use crate::graph::{Inputs, Node, Op};
use crate::tensor::{AffineMap, Levels, Strides, reach};

/// With fewer offsets than this, rounding each costs less than storing the rounded values.
const FEWEST_OFFSETS: usize = 3;

/// For each source that is read at several offsets, the one run of memory that holds all those reads.
pub(super) struct Overlaps(FxHashMap<u32, Run>);

struct Run {
    values: Formula,
    start: isize,
}

impl Overlaps {
    pub fn among(nodes: &[&Node]) -> Self {
        let mut reads = FxHashMap::<u32, Vec<(isize, &Node)>>::default();
        for &node in nodes {
            if let Op::Source { slot, offset: Some(offset), .. } = node.op {
                reads.entry(slot).or_default().push((offset, node));
            }
        }
        Self(reads.into_iter().filter_map(|(slot, reads)| Some((slot, Run::of(slot, reads)?))).collect())
    }

    /// `change` of each element of `source`, if that is better done once on the whole of its run.
    pub fn shared(&self, source: &Formula, change: impl FnOnce(&Formula) -> Formula) -> Option<Formula> {
        let Op::Source { slot, offset: Some(offset), strides } = &source.op else { return None };
        let run =
            self.0.get(slot).filter(|run| run.values.marks == source.marks && run.values.dtype == source.dtype)?;
        let mut map = AffineMap::origin(1);
        map.offsets[0] = (offset - run.start) as i64;
        for (axis, &stride) in strides.iter().enumerate() {
            map.link(0, axis, stride as i64);
        }
        Some(change(&run.values).viewed(map, source.levels.clone()))
    }
}

impl Run {
    fn of(slot: u32, mut reads: Vec<(isize, &Node)>) -> Option<Self> {
        let (mut start, mut end) = (isize::MAX, isize::MIN);
        for (offset, node) in &reads {
            let Op::Source { strides, .. } = &node.op else { return None };
            let (low, high) = reach(&node.levels.sizes().ok()?, strides);
            (start, end) = (start.min(offset + low as isize), end.max(offset + high as isize + 1));
        }
        reads.sort_by_key(|read| read.0);
        reads.dedup_by_key(|read| read.0);
        let first = reads.first().filter(|_| reads.len() >= FEWEST_OFFSETS)?.1;
        let op = Op::Source { slot, offset: Some(start), strides: Strides::from_slice(&[1]) };
        let values = Formula::primitive(op, Inputs::new(), Levels::positional(&[(end - start) as usize]), first.dtype);
        Some(Self { values: values.into_node().with(|data| data.marks = first.marks).into(), start })
    }
}
