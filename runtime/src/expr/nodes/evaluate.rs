//! Computing the values of one node.

use super::types::{cast, settled_type};
use crate::cpu;
use crate::error::{Result, Site, error};
use crate::graph::{Context, FrameId, Leaf, Node, Op, Owner};
use crate::tensor::Tensor;

/// Gives weak values the type that they take when they meet no tensor.
#[inline]
pub(crate) fn settle(node: Node) -> Node {
    if node.weak.is_none() {
        return node;
    }
    cast(&node, settled_type(&node), Context::here(Site::caller()).plain())
}

/// Whether `node` is a small view of a tensor that is being written, which would copy the whole if they shared it.
#[inline]
pub(crate) fn would_hinder_writes(node: &Node) -> bool {
    let Op::Leaf(Leaf { owner: Owner::Storage(storage), .. }) = &node.op else { return false };
    let bytes = || Some(node.levels.sizes().ok()?.into_iter().fold(node.dtype.size(), usize::saturating_mul));
    storage.largest_copied_view().is_some_and(|most| bytes().is_some_and(|bytes| bytes <= most))
}

/// The tensor that `node` is, if it is a view that needs no memory of its own.
#[inline]
pub(crate) fn as_view(node: &Node) -> Option<Tensor> {
    if matches!(node.op, Op::Leaf(_)) && !would_hinder_writes(node) { node.as_tensor() } else { None }
}

/// The values of `node`; a view costs nothing.
#[inline]
pub(crate) fn evaluate(node: Node, frames: &[FrameId]) -> Result<Tensor> {
    let node = settle(node);
    as_view(&node).map_or_else(|| materialize(node, frames), Ok)
}

/// The values of `node`, in its own dtype and in new row-major memory.
#[inline]
pub(crate) fn materialize(node: Node, frames: &[FrameId]) -> Result<Tensor> {
    let mut output = None;
    cpu::evaluate(std::slice::from_ref(&node), frames, |tensor| output = Some(tensor))?;
    output.ok_or_else(|| error!(Invalid, "an evaluation gave no result"))
}
