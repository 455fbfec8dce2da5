//! A scatter into only the places that it picks, so that it costs what its updates do however large its target is.

use rustc_hash::FxHashMap;

use crate::dim::Dim;
use crate::dtype::DType;
use crate::error::{Result, Site};
use crate::expr::nodes::materialize;
use crate::expr::nodes::types::cast;
use crate::graph::{Context, FrameId, Node, NodeData, broadcast, gather, rearrange};
use crate::limits::element_count;
use crate::tensor::{Levels, Tensor, joined, row_major, vec_with_capacity};

/// Copying this many elements of a target takes about as long as compacting it does for no index, and for each one.
const FIXED_COST: f64 = 8192.0;
const COST_OF_INDEX: f64 = 32.0;

/// What stands for a target and its indices.
pub(super) struct Compact {
    /// The target's values at each index in turn, along its last axis.
    pub base: Node,
    /// For each index, the first that picks the same place.
    pub index: Node,
}

/// The compact form of a scatter of `updates` elements into `base` at `indices`, if that is the quicker one.
pub(super) fn compacted(
    base: &Node,
    indices: &[Node],
    updates: f64,
    frames: &[FrameId],
    site: Site,
) -> Result<Option<Compact>> {
    // Along a dim that the target has too, each entry picks from a part of its own.
    let mut levels = joined(indices.iter().map(|index| &index.levels))?;
    levels.dims.sort_by_key(|dim| !base.levels.dims.contains(dim));
    let shared = levels.dims.iter().filter(|dim| base.levels.dims.contains(dim)).count();
    let sizes = levels.sizes()?;
    let (count, per_part) = (element_count(&sizes)?, element_count(&sizes[shared..])?);
    let (kept, lens) = base.levels.shape.split_at(base.levels.shape.len() - indices.len());
    let meets_kept_axis = kept.iter().rev().zip(levels.shape.iter().rev()).any(|(&a, &b)| a > 1 && b > 1);
    let cost = FIXED_COST + COST_OF_INDEX * count as f64 + updates;
    if count == 0 || meets_kept_axis || element_count(&base.levels.sizes()?)? as f64 <= cost {
        return Ok(None);
    }

    let slot = Dim::fresh(per_part);
    let mut listed = Levels::new(&levels.dims[..shared], &[]);
    listed.dims.push(slot);
    let (mut places, mut lists) = (vec_with_capacity::<i64>(count)?, Vec::new());
    places.resize(count, 0);
    for (index, &len) in indices.iter().zip(lens) {
        let index = broadcast(cast(index, DType::I64, Context::here(site)), levels.clone(), site)?;
        let index = materialize(index, frames)?;
        for (place, &along) in places.iter_mut().zip(&index.view_all_levels::<i64>()?) {
            *place = *place * len as i64 + along;
        }
        lists.push(leaf_over(index, &listed)?);
    }
    let mut firsts = FxHashMap::default();
    for part in places.chunks_mut(per_part) {
        firsts.clear();
        for (number, place) in (0..).zip(part) {
            *place = *firsts.entry(*place).or_insert(number);
        }
    }

    // The gather has the slots as its last dim.
    let (picked, dims) = (gather(base.clone(), &lists)?, base.levels.dims.len());
    let axes = (0..picked.levels.rank()).filter(|&axis| axis != dims).chain([dims]);
    let base = rearrange(picked, dims, axes.map(Some), site)?;
    Ok(Some(Compact { base, index: leaf_over(Tensor::from(places), &levels)? }))
}

/// The elements of a row-major tensor, under other levels with as many.
fn leaf_over(mut tensor: Tensor, levels: &Levels) -> Result<Node> {
    (tensor.strides, tensor.levels) = (row_major(&levels.sizes()?), levels.clone());
    Ok(NodeData::leaf(&tensor).into())
}
