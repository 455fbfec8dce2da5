//! Which products a sum takes unrounded. A value has one value, so it is only those that nothing else can see.

use rustc_hash::FxHashSet;

use super::rules::result_chop;
use crate::graph::{Combine, Kind, Node, NodeMap};
use crate::limits::MAX_FACTORS;

/// The products of a graph that are a part of the sum that reads them.
pub(crate) struct Absorbed(FxHashSet<usize>);

impl Absorbed {
    /// `nodes` are all those under `roots`.
    pub fn among(nodes: &[&Node], roots: &[Node]) -> Self {
        let mut readers = NodeMap::<usize>::default();
        for read in nodes.iter().flat_map(|node| &node.inputs).chain(roots).filter(|read| read.is_product()) {
            *readers.entry(read.id()).or_default() += 1;
        }
        let mut absorbed: FxHashSet<usize> =
            nodes.iter().filter(|node| node.is_factors()).map(|node| node.id()).collect();
        for sum in nodes {
            let Some(operation) = sum.written() else { continue };
            if !matches!(operation.kind, Kind::Reduce(Combine::Sum) | Kind::Scan(Combine::Sum) | Kind::Mean) {
                continue;
            }
            let chop = result_chop(sum, operation);
            let (mut pending, mut factors) = (vec![&sum.inputs[0]], 1);
            while let Some(node) = pending.pop() {
                // A `let` puts an alias in between, as a view or a cast does a node of its own.
                let is_unseen = readers.get(&node.id()) == Some(&1);
                let has_same_chop = node.written().is_some_and(|product| result_chop(node, product) == chop);
                if is_unseen && has_same_chop && factors < MAX_FACTORS {
                    absorbed.insert(node.id());
                    pending.extend(&node.inputs);
                    factors += 1;
                }
            }
        }
        Self(absorbed)
    }

    pub fn contains(&self, node: &Node) -> bool {
        self.0.contains(&node.id())
    }
}
