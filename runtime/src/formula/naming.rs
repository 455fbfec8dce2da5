//! Between positional axes and dims, and from some dims to others that hold the same entries.

use super::value::Formula;
use crate::dim::Dim;
use crate::graph::{Node, NodeData, Op};
use crate::tensor::{AffineMap, Levels};

/// `values`, which broadcast to `levels`, over the dims that name the axes of those.
pub(crate) fn bound(values: &Formula, levels: &Levels, names: &[Dim]) -> Formula {
    let (mut own, mut map) = (Levels::default(), AffineMap::origin(values.levels.rank()));
    for link in values.levels.matched_to(levels).links {
        map.link(link.source.into(), own.include(&names[usize::from(link.target)]), 1);
    }
    if own == values.levels { values.clone() } else { values.viewed(map, own) }
}

/// `values` over `levels`, where each of their dims is the axis that `place` gives.
pub(crate) fn placed(values: &Formula, levels: Levels, place: impl Fn(&Dim) -> Option<usize>) -> Formula {
    let mut map = AffineMap::origin(values.levels.rank());
    for (source, dim) in values.levels.dims.iter().enumerate() {
        if let Some(target) = place(dim) {
            map.link(source, target, 1);
        }
    }
    values.viewed(map, levels)
}

/// `values`, with the entries along `old` laid along `new` in row-major order.
pub(crate) fn regrouped(values: &Formula, old: &[Dim], new: &[Dim]) -> Formula {
    if !old.iter().any(|dim| values.has(dim)) {
        return values.clone();
    }
    if let ([old], [new]) = (old, new) {
        return values.reindexed(old, new, 0, 1);
    }
    let trailing = with_trailing(values, old);
    let levels = Levels { dims: trailing.levels.dims.clone(), shape: new.iter().map(Dim::len).collect() };
    let reshaped = NodeData::moving(Op::Reshape, &trailing, levels);
    with_named(&Node::from(reshaped).into(), new)
}

/// `values`, with `dims` as their positional axes.
pub(crate) fn with_trailing(values: &Formula, dims: &[Dim]) -> Formula {
    let others: Vec<Dim> = values.levels.dims.iter().filter(|dim| !dims.contains(dim)).cloned().collect();
    let levels = Levels::new(&others, &dims.iter().map(Dim::len).collect::<Vec<_>>());
    placed(values, levels, |dim| others.iter().chain(dims).position(|own| own == dim))
}

/// `values`, with their positional axes bound to `dims`.
pub(crate) fn with_named(values: &Formula, dims: &[Dim]) -> Formula {
    let levels = Levels { dims: values.levels.dims.iter().chain(dims).cloned().collect(), ..Levels::default() };
    values.viewed(AffineMap::from_axes(0..levels.rank()), levels)
}

/// `values`, whose positional axes broadcast to the sizes of `names`, over those dims.
pub(crate) fn named(values: &Formula, names: &[Dim]) -> Formula {
    let (dims, shape) = (&values.levels.dims, names.iter().map(Dim::len).collect::<Vec<_>>());
    bound(values, &Levels::new(dims, &shape), &[dims, names].concat())
}
