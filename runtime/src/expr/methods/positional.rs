//! Operations on positional axes, as in NumPy. They are batched over any dims.

use super::reduce::Reductions;
use super::structure::Structure;
use crate::dim::Dim;
use crate::error::{Result, Site, ensure};
use crate::expr::axes::{Axes, Integer, Named};
use crate::expr::nodes::order;
use crate::expr::operands::{Ellipsis, Expr, IntoExpr, Value};
use crate::graph::{AxisList, Node, rearrange, reshape, view};
use crate::limits::element_count;
use crate::tensor::{AffineMap, Levels, Shape};

/// Operations on positional axes.
///
/// ```
/// # use dimprec::prelude::*;
/// let a = Tensor::arange(0.0, 6.0, 1.0)?.reshape([2, -1]);
/// assert_eq!(a.matmul(a.transpose(0, 1)).eval()?.to_vec::<f32>()?, [5.0, 14.0, 14.0, 50.0]);
/// # Ok::<(), Error>(())
/// ```
pub trait Positional: Value {
    /// The matrix product, with NumPy's rules for vectors and for leading batch axes.
    #[track_caller]
    fn matmul(&self, other: impl IntoExpr) -> Expr {
        matmul(self.expr(), other.into_expr())
    }

    /// Exchanges two positional axes.
    #[track_caller]
    fn transpose(&self, a: impl Integer, b: impl Integer) -> Expr {
        transpose(self.expr(), a.saturated(), b.saturated())
    }

    /// Puts all the positional axes in the order named.
    #[track_caller]
    fn permute(&self, axes: impl Axes) -> Expr {
        permute(self.expr(), &Named::of(&axes))
    }

    /// The same values in row-major order, in another shape. One size may be -1, and is then inferred.
    #[track_caller]
    fn reshape<I: Integer>(&self, shape: impl AsRef<[I]>) -> Expr {
        reshape_to(self.expr(), &integers(shape))
    }

    /// Reads the row-major values at `offset + Σ index × stride`. Reading outside them is an error.
    #[track_caller]
    fn as_strided<I: Integer, J: Integer>(
        &self,
        shape: impl AsRef<[I]>,
        strides: impl AsRef<[J]>,
        offset: impl Integer,
    ) -> Expr {
        as_strided(self.expr(), &integers(shape), &integers(strides), offset.saturated())
    }
}

impl<T: Value> Positional for T {}

fn integers<I: Integer>(values: impl AsRef<[I]>) -> Vec<i64> {
    values.as_ref().iter().map(|value| value.saturated()).collect()
}

#[track_caller]
fn matmul(a: Expr, b: Expr) -> Expr {
    let [i, j, k] = ["row", "column", "inner"].map(|name| Dim::make(name.into(), None, false));
    let (mut kept, mut right_is_vector) = (Vec::new(), false);
    let left = Expr::build([a, b.clone()], |operands, _| {
        let [left, right] = [0, 1].map(|side| &operands[side].levels.shape);
        let inner = right.get(right.len().saturating_sub(2));
        ensure!(
            inner.is_some() && left.last() == inner,
            ShapeMismatch,
            "shapes {left:?} and {right:?} do not make a matrix product"
        );
        right_is_vector = right.len() == 1;
        kept.extend([(left.len() > 1).then(|| i.clone()), (!right_is_vector).then(|| j.clone())].into_iter().flatten());
        let a = Expr::from(operands[0].clone());
        if left.len() == 1 { a.at(&k) } else { a.at((Ellipsis, &i, &k)) }.into_node()
    });
    let right = if right_is_vector { b.at(&k) } else { b.at((Ellipsis, &k, &j)) };
    (left * right).sum(&k).order((.., Named::of(&kept)))
}

#[track_caller]
fn transpose(values: Expr, a: i64, b: i64) -> Expr {
    values.then(|values, site| {
        let (mut axes, dims): (AxisList, _) = ((0..values.levels.rank()).collect(), values.levels.dims.len());
        axes.swap(values.levels.axis_at(a)?, values.levels.axis_at(b)?);
        rearrange(values, dims, axes.into_iter().map(Some), site)
    })
}

#[track_caller]
fn permute(values: Expr, axes: &Named) -> Expr {
    values.then(|values, site| {
        let (named, rank) = (axes.resolve(&values.levels)?, values.levels.shape.len());
        let positional = named.iter().filter(|&&axis| axis >= values.levels.dims.len()).count();
        ensure!(positional == rank, BadAxis, "`permute` must name all {rank} positional axes, not {positional}");
        order(values, axes, site)
    })
}

#[track_caller]
fn reshape_to(values: Expr, sizes: &[i64]) -> Expr {
    values.then(|values, _| {
        let (old, open) = (&values.levels.shape, sizes.iter().filter(|&&size| size == -1).count());
        let (count, mut shape) =
            (element_count(old)?, sizes.iter().map(|&size| size.unsigned_abs() as usize).collect::<Shape>());
        let known = element_count(&shape)?;
        let fits = if open == 0 { known == count } else { open == 1 && known > 0 && count.is_multiple_of(known) };
        ensure!(
            fits && sizes.iter().all(|&size| size >= -1),
            ShapeMismatch,
            "the shape {old:?} cannot be reshaped to {sizes:?}"
        );
        shape.iter_mut().zip(sizes).filter(|(_, size)| **size == -1).for_each(|(size, _)| *size = count / known);
        reshape(values, shape)
    })
}

#[track_caller]
fn as_strided(values: Expr, sizes: &[i64], strides: &[i64], offset: i64) -> Expr {
    values.then(|values, site| strided(values, sizes, strides, offset, site))
}

fn strided(values: Node, sizes: &[i64], strides: &[i64], offset: i64, site: Site) -> Result<Node> {
    let is_valid = sizes.len() == strides.len() && sizes.iter().all(|&size| size >= 0);
    ensure!(
        is_valid,
        ShapeMismatch,
        "the sizes {sizes:?} need one stride each, not {strides:?}, and cannot be negative"
    );
    let (len, dims) = (element_count(&values.levels.shape)?, values.levels.dims.len());
    let levels = Levels { dims: values.levels.dims.clone(), shape: sizes.iter().map(|&size| size as usize).collect() };
    crate::limits::check_rank(levels.rank())?;
    element_count(&levels.shape)?;
    let mut map = AffineMap::from_axes(0..dims);
    map.offsets.push(offset);
    strides.iter().enumerate().for_each(|(axis, &stride)| map.link(dims, dims + axis, stride));
    let (low, high) = map.range(dims, &levels.sizes()?);
    ensure!(
        sizes.contains(&0) || (low >= 0 && high < len as i128),
        OutOfBounds,
        "these strides reach {low} to {high}, outside 0..{len}"
    );
    view(reshape(values, Shape::from_slice(&[len]))?, map, levels, site)
}
