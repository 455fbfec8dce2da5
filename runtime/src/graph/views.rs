//! Nodes that only move values: views, reshapes and gathers.

use super::node::{Inputs, Node, NodeData, Op, gathered_levels};
use super::primitive::AxisList;
use crate::dim::Dim;
use crate::error::{Result, Site};
use crate::limits::{check_rank, element_count};
use crate::tensor::{AffineMap, Dims, Levels, Shape, Strides, reshaped};

/// `source` through `map`. A leaf whose new sizes are known is restrided at once.
pub(crate) fn view(source: Node, map: AffineMap, levels: Levels, site: Site) -> Result<Node> {
    check_rank(levels.rank())?;
    if let Op::Leaf(leaf) = &source.op
        && levels.dims.iter().all(|dim| dim.size().is_some())
        && let sizes = levels.sizes()?
        && element_count(&sizes).is_ok()
        && map.first_outside(&source.levels.sizes()?, &sizes).is_none()
    {
        let (offset, mut strides) = map.restride(&leaf.strides, sizes.len());
        strides.iter_mut().zip(&sizes).filter(|(_, size)| **size <= 1).for_each(|(stride, _)| *stride = 0);
        let address = leaf.address.wrapping_add(offset.wrapping_mul(source.dtype.size() as isize));
        return Ok(relaid(source, address, strides, levels));
    }
    Ok(NodeData::moving(Op::View { map, site: Some(site) }, &source, levels).into())
}

/// `source` under other levels of the same sizes.
pub(crate) fn relevelled(source: Node, levels: Levels) -> Node {
    match source.op {
        Op::Leaf(_) => source.with(|leaf| leaf.levels = levels),
        _ => NodeData::moving(Op::View { map: AffineMap::from_axes(0..levels.rank()), site: None }, &source, levels)
            .into(),
    }
}

fn relaid(leaf: Node, address: isize, strides: Strides, levels: Levels) -> Node {
    leaf.with(|data| {
        if let Op::Leaf(leaf) = &mut data.op {
            (leaf.address, leaf.strides, data.levels) = (address, strides, levels);
        }
    })
}

/// The view whose axes are these of `source`, the first `dims` of them as dims. `None` is a new axis of size 1.
pub(crate) fn rearrange(
    source: Node,
    dims: usize,
    axes: impl IntoIterator<Item = Option<usize>>,
    site: Site,
) -> Result<Node> {
    let (mut levels, mut map) = (Levels::default(), AffineMap::origin(source.levels.rank()));
    for (target, axis) in axes.into_iter().enumerate() {
        match axis {
            Some(axis) if target < dims => levels.dims.push(source.levels.dims[axis].clone()),
            Some(axis) => levels.shape.push(source.levels.size(axis)?),
            None => levels.shape.push(1),
        }
        if let Some(axis) = axis {
            map.link(axis, target, 1);
        }
    }
    let changes_nothing = levels == source.levels && map.links.iter().all(|link| link.source == link.target);
    if changes_nothing { Ok(source) } else { view(source, map, levels, site) }
}

/// `source` over exactly `levels`, which its own must broadcast to.
pub(crate) fn broadcast(source: Node, levels: Levels, site: Site) -> Result<Node> {
    if source.levels == levels {
        return Ok(source);
    }
    for dim in &source.levels.dims {
        levels.axis_of(dim)?;
    }
    let map = source.levels.matched_to(&levels);
    view(source, map, levels, site)
}

pub(crate) fn reshape(source: Node, shape: Shape) -> Result<Node> {
    let levels = Levels { dims: source.levels.dims.clone(), shape };
    check_rank(levels.rank())?;
    element_count(&levels.shape)?;
    if let Op::Leaf(leaf) = &source.op
        && let (own, positional) = leaf.strides.split_at(levels.dims.len())
        && let Some(strides) = reshaped(&source.levels.shape, positional, &levels.shape)
    {
        let (address, strides) = (leaf.address, own.iter().copied().chain(strides).collect());
        return Ok(relaid(source, address, strides, levels));
    }
    let op = splitting(&source.levels, &levels).map_or(Op::Reshape, |map| Op::View { map, site: None });
    Ok(NodeData::moving(op, &source, levels).into())
}

/// The map of a reshape that merges no axes, and so needs no copy whatever the layout.
fn splitting(old: &Levels, new: &Levels) -> Option<AffineMap> {
    let (dims, mut sizes) = (old.dims.len(), new.shape.iter().enumerate().rev());
    let mut map = AffineMap::origin(old.rank());
    (0..dims).for_each(|axis| map.link(axis, axis, 1));
    for (source, &size) in old.shape.iter().enumerate().rev() {
        let mut step = 1;
        while step != size {
            let (target, &part) = sizes.next().filter(|&(_, &part)| part > 0 && step * part <= size)?;
            map.link(dims + source, dims + target, step as i64);
            step *= part;
        }
    }
    Some(map)
}

/// `source` with each dim replaced at once by `new` of it. Two that become one take a diagonal.
pub(crate) fn rename(source: Node, new: impl Fn(&Dim) -> Dim, site: Site) -> Result<Node> {
    let mut levels = Levels::positional(&source.levels.shape);
    let targets: AxisList = source.levels.dims.iter().map(|dim| levels.include(&new(dim))).collect();
    if levels == source.levels {
        return Ok(source);
    }
    let map = AffineMap::from_axes(targets.into_iter().chain(levels.dims.len()..levels.rank()));
    view(source, map, levels, site)
}

/// Binds every positional axis to a new dim, and gives those dims.
pub(crate) fn bind_axes(source: Node) -> (Node, Dims) {
    if source.levels.shape.is_empty() {
        return (source, Dims::new());
    }
    let fresh: Dims = source.levels.shape.iter().map(|&size| Dim::fresh(size)).collect();
    let levels = Levels { dims: source.levels.dims.iter().chain(&fresh).cloned().collect(), shape: Shape::new() };
    (relevelled(source, levels), fresh)
}

/// Picks along the trailing axes of `source`, by indices that are known to lie inside them.
pub(crate) fn gather(source: Node, indices: &[Node]) -> Result<Node> {
    let levels = gathered_levels(&source.levels, indices)?;
    let (dtype, marks, weak, is_inner) = (source.dtype, source.marks, source.weak, source.is_inner);
    let inputs: Inputs = [source].into_iter().chain(indices.iter().cloned()).collect();
    let mut data = NodeData::new(Op::Gather, inputs, levels, dtype);
    (data.marks, data.weak, data.is_inner) = (marks, weak, is_inner);
    Ok(data.into())
}
