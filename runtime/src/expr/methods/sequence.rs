//! Operations that follow the order of an axis: scans, sorts, flips and rolls.

use super::reduce::require_real;
use super::structure::{Structure, along, along_one};
use crate::dim::Dim;
use crate::dtype::DType;
use crate::error::{Result, Site, ensure};
use crate::expr::axes::{Axes, Named};
use crate::expr::nodes::Arithmetic;
use crate::expr::operands::{Expr, IntoExpr, Value, wrap};
use crate::graph::{
    AxisList, Combine, Context, Kind, Node, NodeData, Op, Rule, broadcast, gather, only, rearrange, reshape, view,
};
use crate::tensor::AffineMap;

/// Operations along an axis that keep it. Several axes run as one, the first slowest, except in `flip` and `roll`.
///
/// ```
/// # use dimprec::prelude::*;
/// let x = tensor![3, 1, 2];
/// assert_eq!(x.sort(0).cumsum(0).eval()?.to_vec::<i64>()?, [1, 3, 6]);
/// let (best, places) = dims!(|i, rank = 2| {
///     let (values, indices) = x[i].topk(i, rank);
///     (values.order(rank), indices.order(rank))
/// })?;
/// assert_eq!((best.to_vec::<i64>()?, places.to_vec::<i64>()?), (vec![3, 2], vec![0, 2]));
/// # Ok::<(), Error>(())
/// ```
pub trait Sequences: Value {
    /// The running sum.
    #[track_caller]
    fn cumsum(&self, axis: impl Axes) -> Expr {
        scan(Combine::Sum, self.expr(), &Named::of(&axis))
    }

    /// The running product.
    #[track_caller]
    fn cumprod(&self, axis: impl Axes) -> Expr {
        scan(Combine::Prod, self.expr(), &Named::of(&axis))
    }

    /// The values in ascending order, with NaNs last.
    #[track_caller]
    fn sort(&self, axis: impl Axes) -> Expr {
        sorted(self.expr(), &Named::of(&axis), None).0
    }

    /// The indices that sort the values. Equal values stay in order.
    #[track_caller]
    fn argsort(&self, axis: impl Axes) -> Expr {
        sorted(self.expr(), &Named::of(&axis), None).1
    }

    /// The greatest values in descending order, and their indices, along the sized dim `into` in place of `axis`.
    #[track_caller]
    fn topk(&self, axis: impl Axes, into: impl Axes) -> (Expr, Expr) {
        sorted(self.expr(), &Named::of(&axis), Some(&Named::of(&into)))
    }

    /// The discrete Fourier transform along each of `axes`, of any length, with NumPy's scaling.
    ///
    /// ```
    /// # use dimprec::prelude::*;
    /// let spectrum = tensor![1.0, 2.0, 3.0, 4.0].fft(0).eval()?;
    /// assert_eq!(spectrum.at(1).eval()?.item::<Complex<f32>>()?, Complex::new(-2.0, 2.0));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    fn fft(&self, axes: impl Axes) -> Expr {
        super::fourier::transform(self.expr(), &Named::of(&axes), false)
    }

    /// The inverse of [`fft`](Self::fft).
    #[track_caller]
    fn ifft(&self, axes: impl Axes) -> Expr {
        super::fourier::transform(self.expr(), &Named::of(&axes), true)
    }

    /// The values in reverse order along each axis.
    #[track_caller]
    fn flip(&self, axes: impl Axes) -> Expr {
        flip(self.expr(), &Named::of(&axes))
    }

    /// The values moved `shift` places up each axis, wrapping around.
    #[track_caller]
    fn roll(&self, axes: impl Axes, shift: impl IntoExpr) -> Expr {
        roll(self.expr(), &Named::of(&axes), shift.into_expr())
    }
}

impl<T: Value> Sequences for T {}

#[track_caller]
fn scan(combine: Combine, values: Expr, axis: &Named) -> Expr {
    values.then(|values, site| {
        let arithmetic = Arithmetic::new(Rule::Number, std::slice::from_ref(&values), Context::here(site))?;
        let arithmetic = if combine == Combine::Sum { arithmetic.summing() } else { arithmetic };
        let scanned = |values: Node, axes: AxisList| {
            let levels = values.levels.clone();
            arithmetic.node(Kind::Scan(combine), axes, only(values), levels)
        };
        match axis.resolve(&values.levels)? {
            axes if axes.len() == 1 => Ok(scanned(values, axes)),
            _ => along_one(values, axis, site, |values, dim| {
                let values = values.into_node()?;
                let axes = Named::of(dim).resolve(&values.levels)?;
                Ok(scanned(values, axes).into())
            }),
        }
    })
}

/// The sorted values and their indices: all of them ascending, or the first few descending, along `into`.
#[track_caller]
fn sorted(values: Expr, axis: &Named, into: Option<&Named>) -> (Expr, Expr) {
    let indices = values.clone().then(|values, site| {
        require_real(&values, "sort")?;
        along_one(values, axis, site, |values, dim| argsort(values.into_node()?, dim, into).map(Expr::from))
    });
    let sorted = Expr::build([values, indices.clone()], |nodes, site| {
        pick_sorted(&nodes[0], &nodes[1], axis, into.is_some(), site)
    });
    (sorted, indices)
}

fn argsort(values: Node, dim: &Dim, into: Option<&Named>) -> Result<Node> {
    let (axis, mut levels) = (values.levels.axis_of(dim)?, values.levels.clone());
    if let Some(into) = into {
        let dims = into.dims()?;
        ensure!(
            dims.len() == 1 && !levels.dims.contains(&dims[0]),
            BadAxis,
            "`topk` puts its results along one new dim, not {dims:?}"
        );
        let (kept, len) = (dims[0].resolve()?, dim.resolve()?);
        ensure!(
            kept <= len,
            SizeMismatch,
            "`topk` cannot fill `{}` of size {kept} from an axis of size {len}",
            dims[0]
        );
        levels.dims[axis] = dims[0].clone();
    }
    Ok(NodeData::new(Op::Argsort { axis, descending: into.is_some() }, only(values), levels, DType::I64).into())
}

/// `values` at `indices` along the axes that were sorted, which are gone from the indices if they were `dropped`.
fn pick_sorted(values: &Node, indices: &Node, axes: &Named, dropped: bool, site: Site) -> Result<Node> {
    let (named, dims) = (axes.resolve(&values.levels)?, values.levels.dims.len());
    let other_dims = (0..dims).filter(|axis| !named.contains(axis));
    let positional = (dims..values.levels.rank()).filter_map(|axis| match named.contains(&axis) {
        true => (!dropped).then_some(None),
        false => Some(Some(axis)),
    });
    let all = other_dims.clone().map(Some).chain(positional).chain(named.iter().copied().map(Some));
    let source = rearrange(values.clone(), other_dims.count(), all, site)?;
    let mut shape = source.levels.shape.clone();
    let joint = shape.drain(shape.len() - named.len()..).product();
    shape.push(joint);
    let source = if named.len() == 1 { source } else { reshape(source, shape)? };
    broadcast(gather(source, std::slice::from_ref(indices))?, indices.levels.clone(), site)
}

#[track_caller]
fn flip(values: Expr, axes: &Named) -> Expr {
    values.then(|values, site| {
        let (levels, mut map) = (values.levels.clone(), AffineMap::from_axes(0..values.levels.rank()));
        for axis in axes.resolve(&levels)? {
            (map.offsets[axis], map.links[axis].step) = (levels.size(axis)? as i64 - 1, -1);
        }
        view(values, map, levels, site)
    })
}

#[track_caller]
fn roll(values: Expr, axes: &Named, shift: Expr) -> Expr {
    Expr::build([values, shift.clone()], |nodes, site| {
        ensure!(nodes[1].dtype.is_integer(), DType, "a shift must be an integer, not {}", nodes[1].dtype);
        along(nodes[0].clone(), axes, site, |values, dims| {
            let mut levels = values.node()?.levels.clone();
            let mut rolled = values;
            for dim in dims {
                // Taking an extreme shift from an index would overflow.
                let len = dim.resolve()?.max(1) as i64;
                let shift = match nodes[1].op {
                    Op::Number(bits) => Expr::from(bits as i64 % len),
                    _ => &shift % len,
                };
                rolled = rolled.index(dim, wrap(dim - shift));
            }
            let rolled = rolled.into_node()?;
            levels.join(&rolled.levels.dims, &rolled.levels.shape)?;
            broadcast(rolled, levels, site).map(Expr::from)
        })
    })
}
