//! Computing the values of one node.

use std::panic::Location;

use super::types::{cast, settled_type};
use crate::cpu;
use crate::error::{Result, error};
use crate::graph::{Context, FrameId, Node, Op};
use crate::tensor::Tensor;

/// Gives weak values the type that they take when they meet no tensor.
#[inline]
pub(crate) fn settle(node: Node) -> Node {
    if node.weak.is_none() {
        return node;
    }
    cast(&node, settled_type(&node), Context::here(Location::caller()).plain())
}

/// The values of `node`; a view costs nothing.
#[inline]
pub(crate) fn evaluate(node: Node, frames: &[FrameId]) -> Result<Tensor> {
    let node = settle(node);
    if matches!(node.op, Op::Leaf(_))
        && let Some(view) = node.as_tensor()
    {
        Ok(view)
    } else {
        materialize(node, frames)
    }
}

/// The values of `node`, in its own dtype and in new row-major memory.
#[inline]
pub(crate) fn materialize(node: Node, frames: &[FrameId]) -> Result<Tensor> {
    let mut output = None;
    cpu::evaluate(std::slice::from_ref(&node), frames, |tensor| output = Some(tensor))?;
    output.ok_or_else(|| error!(Invalid, "an evaluation gave no result"))
}
