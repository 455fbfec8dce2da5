//! Moving axes: between dims and positions, and within a view.

use super::axes::{Axes, Name, Named};
use super::item::{Item, Items, ToItem};
use super::{Expr, Frame, IntoExpr, State, Value, index};
use crate::dim::Dim;
use crate::dtype::DType;
use crate::error::{Result, Site};
use crate::graph::{AxisList, Node, NodeData, Op};
use crate::limits::{check_rank, element_count};
use crate::tensor::{AffineMap, Dims, Levels, Shape, reshaped};

/// Binding axes to dims, and turning dims back into axes.
pub trait Structure: Value {
    /// `self[items]`. Items meet positional axes, left to right.
    ///
    /// ```
    /// # use dimprec::prelude::*;
    /// let (x, i) = (tensor![[1, 2], [3, 4]], Dim::new("i"));
    /// assert_eq!(x.at((&i, &i)).order(&i).eval()?.to_vec::<i64>()?, [1, 4]);
    /// assert_eq!(x.at((.., -1)).eval()?.to_vec::<i64>()?, [2, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    fn at(&self, items: impl Items) -> Expr {
        self.index_in(&Frame::new(), &items.to_items())
    }

    /// Makes `axes` the leading positional axes, and flattens each inner tuple into one.
    ///
    /// ```
    /// # use dimprec::prelude::*;
    /// let x = Tensor::zeros([2, 3, 4])?;
    /// assert_eq!(dims!(|i, j, k| x[i, j, k].order(k, (i, j)))?.shape(), [4, 6]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    fn order(&self, axes: impl Axes) -> Expr {
        order_when_sized(self.expr(), Named::of(&axes))
    }

    /// Applies any item to a bound dim: picks an entry, gathers, renames or splits it.
    #[track_caller]
    fn index(&self, axis: impl Axes, item: impl ToItem) -> Expr {
        index::at(self.order((axis,)), &[Item::of(item)])
    }

    /// Splits a bound dim into a pack of dims, the first slowest.
    #[track_caller]
    fn split(&self, axis: impl Axes, into: impl Axes) -> Expr {
        self.index(axis, super::item::pack(&into))
    }

    /// Repeats the values along further dims, with no copy.
    #[track_caller]
    fn expand(&self, dims: impl Axes) -> Expr {
        expand(self.expr(), &Named::of(&dims))
    }

    /// The same values, taken for constants by `grad` and `Jacobian`.
    #[track_caller]
    fn frozen(&self) -> Expr {
        self.expr().then(|node, _| Ok(NodeData::moving(Op::Alias { frozen: true }, &node, node.levels.clone()).into()))
    }
}

impl<T: Value> Structure for T {}

/// The size of a dim, as a constant. For several dims it is the product of their sizes.
#[track_caller]
pub fn size(dims: impl Axes) -> Expr {
    size_of_named(&Named::of(&dims))
}

#[track_caller]
fn size_of_named(dims: &Named) -> Expr {
    Expr::build([], |_, _| size_of(&dims.dims()?).into_node())
}

pub(super) fn size_of(dims: &[Dim]) -> Expr {
    let one = |dim: &Dim| match dim.size() {
        Some(_) => dim.resolve().into_expr(),
        None => Expr::weak_leaf(Op::Size(dim.clone()), Levels::default(), DType::I64).into(),
    };
    dims.iter().map(one).reduce(|a, b| a * b).unwrap_or_else(|| 1.into())
}

#[track_caller]
fn expand(source: Expr, dims: &Named) -> Expr {
    source.then(|node, site| {
        let mut levels = node.levels.clone();
        levels.join(&dims.dims()?, &[])?;
        broadcast(node, levels, site)
    })
}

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
fn relevelled(source: Node, levels: Levels) -> Node {
    match source.op {
        Op::Leaf(_) => source.with(|leaf| leaf.levels = levels),
        _ => NodeData::moving(Op::View { map: AffineMap::from_axes(0..levels.rank()), site: None }, &source, levels)
            .into(),
    }
}

fn relaid(leaf: Node, address: isize, strides: crate::tensor::Strides, levels: Levels) -> Node {
    leaf.with(|data| {
        if let Op::Leaf(leaf) = &mut data.op {
            (leaf.address, leaf.strides, data.levels) = (address, strides, levels);
        }
    })
}

/// The view whose axes are these of `source`, the first `dims` of them as dims. `None` is a new axis of size 1.
pub(super) fn rearrange(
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
        axis.into_iter().for_each(|axis| map.link(axis, target, 1));
    }
    let changes_nothing = levels == source.levels && map.links.iter().all(|link| link.source == link.target);
    if changes_nothing { Ok(source) } else { view(source, map, levels, site) }
}

/// `source` over exactly `levels`, which its own must broadcast to.
pub(crate) fn broadcast(source: Node, levels: Levels, site: Site) -> Result<Node> {
    if source.levels == levels {
        return Ok(source);
    }
    let (own, mut map) = (&source.levels, AffineMap::origin(source.levels.rank()));
    for (axis, dim) in own.dims.iter().enumerate() {
        map.link(axis, levels.axis_of(dim)?, 1);
    }
    for (from_end, _) in own.shape.iter().rev().enumerate().filter(|(_, size)| **size != 1) {
        map.link(own.rank() - 1 - from_end, levels.rank() - 1 - from_end, 1);
    }
    view(source, map, levels, site)
}

pub(super) fn reshape(source: Node, shape: Shape) -> Result<Node> {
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

#[track_caller]
fn order_when_sized(source: Expr, axes: Named) -> Expr {
    let is_unsized = |name: &Name| matches!(name, Name::Dim(dim) if dim.size().is_none());
    if !axes.0.iter().any(is_unsized) {
        return source.then(|node, site| order(node, &axes, site));
    }
    let site = std::panic::Location::caller();
    Expr(source.into_node().map_or_else(State::Failed, |node| State::Ordering((node, axes, site).into())))
}

pub(super) fn order(source: Node, axes: &Named, site: Site) -> Result<Node> {
    // The commonest order names every dim as it stands, and so moves nothing.
    let own = &source.levels.dims;
    if own.len() == axes.0.len()
        && own.iter().zip(&axes.0).all(|(own, name)| matches!(name, Name::Dim(dim) if dim == own))
    {
        let levels = Levels { dims: Dims::new(), shape: source.levels.sizes()? };
        return Ok(if source.levels == levels { source } else { relevelled(source, levels) });
    }
    let (named, groups) = axes.resolve_groups(&source.levels)?;
    let dims = source.levels.dims.len();
    let others = |axes: std::ops::Range<usize>| axes.filter(|axis| !named.contains(axis));
    let all: AxisList =
        others(0..dims).chain(named.iter().copied()).chain(others(dims..source.levels.rank())).collect();
    let ordered = rearrange(source, others(0..dims).count(), all.into_iter().map(Some), site)?;
    if groups.iter().all(|&members| members == 1) {
        return Ok(ordered);
    }
    let mut sizes = ordered.levels.shape.iter().copied();
    let mut shape: Shape =
        groups.iter().map(|&members| sizes.by_ref().take(members).fold(1, usize::saturating_mul)).collect();
    shape.extend(sizes);
    reshape(ordered, shape)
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
fn bind_axes(source: Node) -> (Node, Dims) {
    if source.levels.shape.is_empty() {
        return (source, Dims::new());
    }
    let fresh: Dims = source.levels.shape.iter().map(|&size| Dim::make("axis".into(), Some(size), false)).collect();
    let levels = Levels { dims: source.levels.dims.iter().chain(&fresh).cloned().collect(), shape: Shape::new() };
    (relevelled(source, levels), fresh)
}

/// Lets `job`, which knows only dims, work along any axes. Positional axes that it keeps return to their places.
pub(super) fn along(
    source: Node,
    axes: &Named,
    site: Site,
    job: impl FnOnce(Expr, &[Dim]) -> Result<Expr>,
) -> Result<Node> {
    let axes = axes.resolve(&source.levels)?;
    let (bound, mut fresh) = bind_axes(source);
    let dims: Dims = axes.iter().map(|&axis| bound.levels.dims[axis].clone()).collect();
    let result = job(bound.into(), &dims)?.into_node()?;
    fresh.retain(|dim| result.levels.dims.contains(dim));
    order(result, &Named::of(&fresh[..]), site)
}

/// As `along`, for a job that takes one dim: several run as one, the first slowest.
pub(super) fn along_one(
    source: Node,
    axes: &Named,
    site: Site,
    job: impl FnOnce(Expr, &Dim) -> Result<Expr>,
) -> Result<Node> {
    along(source, axes, site, |values, dims| {
        if let [dim] = dims {
            return job(values, dim);
        }
        let joint = Dim::new("axes");
        let result = job(values.index(dims, &joint), &joint)?;
        Ok(if result.dims()?.contains(&joint) { result.split(&joint, dims) } else { result })
    })
}
