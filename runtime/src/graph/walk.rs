//! Visiting and rebuilding graphs, with no recursion and each shared node met once.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::node::{Inputs, Node};
use crate::error::Result;

/// Data about nodes, by [`Node::id`].
pub(crate) type NodeMap<T> = FxHashMap<usize, T>;

/// Gives each node to `meet` after its inputs, with what `meet` gave for them. Gives what it gave for the roots.
#[inline]
pub(crate) fn visit<'a, T: Clone>(
    roots: &'a [Node],
    mut meet: impl FnMut(&'a Node, &[T]) -> Result<T>,
) -> Result<SmallVec<[T; 8]>> {
    let mut shared = Seen::default();
    let mut results = SmallVec::<[T; 8]>::new();
    // Each entry is a node, and how many of its inputs have been started.
    let mut stack = SmallVec::<[(&Node, usize); 16]>::new();
    for root in roots {
        let mut next = Some(root);
        loop {
            if let Some(node) = next.take() {
                match node.is_shared().then(|| shared.get(node.id())).flatten() {
                    Some(result) => results.push(T::clone(result)),
                    None => stack.push((node, 0)),
                }
            }
            let Some((node, started)) = stack.last_mut() else { break };
            let node = *node;
            next = node.inputs.get(*started);
            *started += 1;
            if next.is_none() {
                let first_input = results.len() - node.inputs.len();
                let result = meet(node, &results[first_input..])?;
                if node.is_shared() {
                    shared.insert(node.id(), result.clone());
                }
                results.truncate(first_input);
                results.push(result);
                stack.pop();
            }
        }
    }
    Ok(results)
}

/// Every node of a graph, in the order that they were made.
pub(crate) fn in_order(roots: &[Node]) -> Result<Vec<&Node>> {
    let mut nodes = Vec::new();
    visit(roots, |node, _| {
        nodes.push(node);
        Ok(())
    })?;
    nodes.sort_by_key(|node| node.serial);
    Ok(nodes)
}

/// Rebuilds a graph. `replace` gets each old node, and that node over its new inputs.
pub(crate) fn rewrite(roots: &[Node], mut replace: impl FnMut(&Node, Node) -> Result<Node>) -> Result<Vec<Node>> {
    let rebuilt = visit(roots, |node, inputs: &[Node]| {
        let unchanged = inputs.iter().zip(&node.inputs).all(|(new, old)| new.id() == old.id());
        let relink = || node.clone().with(|data| data.inputs = Inputs::from(inputs));
        let new = replace(node, if unchanged { node.clone() } else { relink() })?;
        // A new input may have been made later than the node that now reads it.
        let least = new.inputs.iter().map(|input| input.serial + 1).max().unwrap_or(0);
        Ok(if new.serial < least { new.with(|data| data.serial = least) } else { new })
    });
    Ok(rebuilt?.into_vec())
}

/// A map that does not allocate for the few shared nodes of a small expression.
struct Seen<T> {
    few: SmallVec<[(usize, T); 8]>,
    many: NodeMap<T>,
}

impl<T> Default for Seen<T> {
    fn default() -> Self {
        Self { few: SmallVec::new(), many: NodeMap::default() }
    }
}

impl<T> Seen<T> {
    fn get(&self, id: usize) -> Option<&T> {
        self.few.iter().find(|entry| entry.0 == id).map(|entry| &entry.1).or_else(|| self.many.get(&id))
    }

    fn insert(&mut self, id: usize, value: T) {
        if self.few.len() < self.few.inline_size() {
            self.few.push((id, value));
        } else {
            self.many.insert(id, value);
        }
    }
}
