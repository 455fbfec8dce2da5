//! Taking batch dims off a graph, and putting others on.

use crate::dim::Dim;
use crate::error::{Result, Site};
use crate::graph::{Border, Kind, Node, NodeMap, Op, Operation, broadcast, rewrite};
use crate::tensor::{AffineMap, Levels};

/// The graph over other inputs, which lack the dims `removed` and may lead with some of `added`.
pub(crate) fn rebatch(
    roots: &[Node],
    replacements: &NodeMap<Node>,
    removed: &[Dim],
    added: &[Dim],
) -> Result<Vec<Node>> {
    rewrite(roots, |old, mut new| {
        if let Some(replacement) = replacements.get(&old.id()) {
            return Ok(replacement.clone());
        }
        if old.id() == new.id() {
            return Ok(new);
        }
        let batch: Vec<Dim> = added
            .iter()
            .filter(|dim| new.inputs.iter().any(|input| input.levels.dims.contains(dim)))
            .cloned()
            .collect();
        let batched = |levels: &Levels| {
            let kept = levels.dims.iter().filter(|dim| !removed.contains(dim) && !added.contains(dim));
            Levels { dims: batch.iter().chain(kept).cloned().collect(), shape: levels.shape.clone() }
        };
        // The number of an axis of `levels` among the batched ones, unless it is removed.
        let moved = |levels: &Levels, axis: usize| {
            let is_removed = |axis: &usize| levels.dims.get(*axis).is_some_and(|dim| removed.contains(dim));
            (!is_removed(&axis)).then(|| batch.len() + axis - (0..axis).filter(is_removed).count())
        };
        // A view would hide a product from its sum, so a sum with a start takes its values as they are.
        let has_start = old.inputs.len() > 1 && old.written().is_some_and(|own| matches!(own.kind, Kind::Reduce(_)));
        let lacking = batch.iter().filter(|dim| has_start && new.inputs[0].levels.position(dim).is_none()).count();
        let mut inputs = new.inputs.clone();
        // These take their inputs' axes by position, so each of those needs the whole batch, in order.
        let by_position = match &old.op {
            _ if has_start => 0,
            Op::Map(_) | Op::Gather => 0,
            Op::Written(operation) if operation.kind.is_elementwise() => 0,
            Op::Written(operation) if operation.kind == Kind::Concat => inputs.len(),
            Op::Concat { .. } => inputs.len(),
            _ => 1,
        };
        for input in &mut inputs[..by_position] {
            *input = broadcast(input.clone(), batched(&input.levels), Site::caller())?;
        }
        let source = &old.inputs[0].levels;
        new = new.with(|data| {
            (data.inputs, data.levels) = (inputs, batched(&old.levels));
            if let Op::Bordered { borders, .. } = &mut data.op {
                let kept = (0..source.rank()).filter(|&axis| moved(source, axis).is_some()).map(|axis| borders[axis]);
                *borders = std::iter::repeat_n(Border::Fail, batch.len()).chain(kept).collect();
            }
            match &mut data.op {
                Op::View { map, .. } | Op::Bordered { map, .. } => {
                    let mut new = AffineMap::from_axes(0..batch.len());
                    new.offsets.extend(
                        (0..source.rank()).filter(|&axis| moved(source, axis).is_some()).map(|axis| map.offsets[axis]),
                    );
                    for link in &map.links {
                        let ends = moved(source, link.source.into()).zip(moved(&old.levels, link.target.into()));
                        if let Some((source, target)) = ends {
                            new.link(source, target, link.step);
                        }
                    }
                    *map = new;
                }
                Op::Reduce { axes, .. } | Op::Written(Operation { axes, .. }) => {
                    *axes = axes.iter().filter_map(|&axis| Some(moved(source, axis)? - lacking)).collect()
                }
                Op::Scan { axis, .. } | Op::Argsort { axis, .. } | Op::Concat { axis } => {
                    *axis = moved(source, *axis).unwrap_or(*axis)
                }
                _ => {}
            }
        });
        crate::limits::check_rank(new.levels.rank()).map(|()| new)
    })
}
