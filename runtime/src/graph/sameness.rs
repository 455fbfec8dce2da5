//! Whether two operands are the same elements of one value, whatever their dims are called.

use super::node::{Node, Op};
use crate::tensor::{AffineMap, Levels};

/// The most pairs of nodes that are compared. Operands that take longer count as different.
const MOST_PAIRS: usize = 64;

pub(crate) fn is_same(a: &Node, b: &Node) -> bool {
    within(a, b, &mut { MOST_PAIRS })
}

fn within(a: &Node, b: &Node, budget: &mut usize) -> bool {
    let (a, b) = (unmoved(a), unmoved(b));
    if a.id() == b.id() {
        return true;
    }
    if *budget == 0 || a.dtype != b.dtype || a.inputs.len() != b.inputs.len() || !have_same_sizes(&a.levels, &b.levels)
    {
        return false;
    }
    *budget -= 1;
    let is_alike = match (&a.op, &b.op) {
        (Op::Leaf(a), Op::Leaf(b)) => (a.address, &a.strides) == (b.address, &b.strides),
        (Op::Number(a), Op::Number(b)) => a == b,
        (Op::View { map: a, .. }, Op::View { map: b, .. }) => a == b,
        (Op::Bordered { map: a, borders: own, .. }, Op::Bordered { map: b, borders: other, .. }) => {
            (a, own) == (b, other)
        }
        (Op::Recode(a), Op::Recode(b)) => a == b,
        (Op::Index, Op::Index) | (Op::Reshape, Op::Reshape) | (Op::Cast, Op::Cast) => true,
        (Op::Check { .. }, Op::Check { .. }) => true,
        (Op::Gather, Op::Gather) => match_alike(a, b),
        // Arithmetic on indices.
        (Op::Map(own), Op::Map(other)) => own == other && match_alike(a, b),
        _ => false,
    };
    is_alike && a.inputs.iter().zip(&b.inputs).all(|(a, b)| within(a, b, budget))
}

/// What is behind a view that only gives the axes other names.
fn unmoved(node: &Node) -> &Node {
    match &node.op {
        Op::View { map, .. }
            if *map == AffineMap::from_axes(0..node.levels.rank())
                && have_same_sizes(&node.levels, &node.inputs[0].levels) =>
        {
            &node.inputs[0]
        }
        _ => node,
    }
}

/// A dim with no size yet is like itself alone.
fn have_same_sizes(a: &Levels, b: &Levels) -> bool {
    let size = |levels: &Levels, axis: usize| match levels.dims.get(axis) {
        Some(dim) => dim.size(),
        None => Some(levels.shape[axis - levels.dims.len()]),
    };
    let agree = |axis: usize| {
        size(a, axis) == size(b, axis) && (size(a, axis).is_some() || a.dims.get(axis) == b.dims.get(axis))
    };
    a.rank() == b.rank() && (0..a.rank()).all(agree)
}

/// Whether the dims of each input land on the same axes of both nodes.
fn match_alike(a: &Node, b: &Node) -> bool {
    a.inputs.iter().zip(&b.inputs).all(|(own, other)| {
        let own = own.levels.dims.iter().map(|dim| a.levels.position(dim));
        own.eq(other.levels.dims.iter().map(|dim| b.levels.position(dim)))
    })
}
