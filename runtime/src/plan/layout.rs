//! The order in memory of the arrays whose layout is fixed before anything reads them.

use std::cmp::Reverse;

use super::sketch::Sketch;
use super::values::{Edge, Op, Program};
use crate::tensor::{Shape, Strides, row_major};

/// How far down a chain of elementwise values to look for the order of their axes in memory.
const MOST_DEPTH: usize = 32;

/// For each entry that only passes through views on its way to a result or a reshape: the strides that it would have
/// there. Written in that order, it needs no copy.
pub(super) fn wanted_strides(sketch: &Sketch) -> Vec<Option<Strides>> {
    let mut wanted = vec![None; sketch.entries.len()];
    if !sketch.entries.iter().any(|entry| matches!(entry.op, Op::Concat { .. })) {
        return wanted;
    }
    for &root in &sketch.roots {
        wanted[root] = Some(row_major(&sketch.entries[root].shape));
    }
    for (number, entry) in sketch.entries.iter().enumerate().rev() {
        let own = match entry.op {
            Op::Reshape => Some(row_major(&entry.domain)),
            Op::View | Op::Concat { .. } => wanted[number].clone(),
            _ => None,
        };
        let Some(own) = own else { continue };
        for (input, map) in &entry.inputs {
            let mut strides = Strides::from_elem(0, map.offsets.len());
            for link in &map.links {
                let stride = &mut strides[usize::from(link.source)];
                *stride = own[usize::from(link.target)].max(*stride);
            }
            wanted[*input].get_or_insert(strides);
        }
    }
    wanted
}

/// The axes from slowest to fastest. One with no stride goes outside.
pub(super) fn order_of(strides: &[isize]) -> Shape {
    let mut order = Shape::from_iter(0..strides.len());
    order.sort_by_key(|&axis| Reverse(strides[axis].unsigned_abs().wrapping_sub(1)));
    order
}

/// The axes of `edge` from slowest to fastest, as they lie in the memory that it is computed from.
pub(super) fn order_in_memory(program: &Program, edge: &Edge, rank: usize) -> Shape {
    let (mut edge, axes) = (edge.clone(), edge.map.target_axes());
    for _ in 0..MOST_DEPTH {
        let value = &program.values[edge.value];
        if value.op == Op::Memory {
            return order_of(&edge.map.restride(&[1], rank).1);
        }
        if !value.op.is_elementwise() || value.op == Op::Gather {
            break;
        }
        let operands = program.operands_of(edge, true);
        let Some(full) = operands.into_iter().find(|operand| operand.map.target_axes() == axes) else { break };
        edge = full;
    }
    Shape::from_iter(0..rank)
}
