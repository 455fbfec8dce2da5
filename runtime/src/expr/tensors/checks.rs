//! Checks that run ahead of an assignment, so that what they guard need not be stored before it is written.

use crate::expr::nodes::materialize;
use crate::graph::{AxisList, Check, Combine, FrameId, Inputs, Node, NodeData, Op, only, rewrite};

/// With fewer indices than this, a further evaluation costs more than storing values does.
const CHECKED_AHEAD_FROM: usize = 2048;

/// `node` without the checks of those indices that lie in memory and all pass. One that fails stays, since the
/// index at fault may never be used.
pub(super) fn without_passing_checks(node: Node, frames: &[FrameId]) -> Node {
    let strip = |_: &Node, node: Node| {
        if matches!(node.op, Op::Check { check: Check::Index { .. }, .. }) && passes(&node, frames) {
            return Ok(node.inputs[0].clone());
        }
        let fallible = matches!(node.op, Op::Check { .. }) || any_fallible(&node.inputs);
        Ok(if node.fallible == fallible { node } else { node.with(|data| data.fallible = fallible) })
    };
    rewrite(std::slice::from_ref(&node), strip).map_or(node, |mut stripped| stripped.remove(0))
}

fn any_fallible(inputs: &Inputs) -> bool {
    inputs.iter().any(|input| input.fallible)
}

fn passes(check: &Node, frames: &[FrameId]) -> bool {
    let mut indices = &check.inputs[0];
    while matches!(indices.op, Op::Cast) {
        indices = &indices.inputs[0];
    }
    let count = check.levels.sizes().map_or(0, |sizes| sizes.iter().fold(1, |count, &size| size.saturating_mul(count)));
    if !matches!(indices.op, Op::Leaf(_)) || count < CHECKED_AHEAD_FROM {
        return false;
    }
    let axes: AxisList = (0..check.levels.rank()).collect();
    let levels = check.levels.without(&axes);
    let greatest = NodeData::new(Op::reduce(Combine::Max, axes), only(check.clone()), levels, check.dtype);
    materialize(greatest.into(), frames).is_ok()
}
