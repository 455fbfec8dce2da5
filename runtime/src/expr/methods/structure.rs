//! Moving axes: between dims and positions, and within a view.

use crate::dim::Dim;
use crate::dtype::DType;
use crate::error::{Result, Site};
use crate::expr::axes::{Axes, Named};
use crate::expr::nodes::item::Item;
use crate::expr::nodes::order;
use crate::expr::nodes::types::weak_leaf;
use crate::expr::operands::{Expr, Frame, IntoExpr, Items, ToItem, Value, pack};
use crate::graph::{Identity, Node, Op, bind_axes, broadcast};
use crate::tensor::{Dims, Levels};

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
        self.index_in(&Frame::copying(), &items.to_items())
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
        self.expr().ordered(Named::of(&axes))
    }

    /// Applies any item to a bound dim: picks an entry, gathers, renames or splits it.
    #[track_caller]
    fn index(&self, axis: impl Axes, item: impl ToItem) -> Expr {
        self.order((axis,)).indexed(&[Item::of(item)])
    }

    /// Splits a bound dim into a pack of dims, the first slowest.
    #[track_caller]
    fn split(&self, axis: impl Axes, into: impl Axes) -> Expr {
        self.index(axis, pack(&into))
    }

    /// Repeats the values along further dims, with no copy.
    #[track_caller]
    fn expand(&self, dims: impl Axes) -> Expr {
        expand(self.expr(), &Named::of(&dims))
    }

    /// The same values, taken for constants by every derivative.
    #[track_caller]
    fn frozen(&self) -> Expr {
        self.expr().then(|node, _| Ok(node.alias(Identity::Frozen)))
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

fn size_of(dims: &[Dim]) -> Expr {
    let one = |dim: &Dim| match dim.size() {
        Some(_) => dim.resolve().into_expr(),
        None => weak_leaf(Op::Size(dim.clone()), Levels::default(), DType::I64).into(),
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
