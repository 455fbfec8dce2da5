//! Linear maps that store neither their Kronecker deltas nor their repeats.

mod algebra;
mod listed;

use std::fmt;

pub(crate) use algebra::{Linear, fresh, product, require_same_sizes, summed, volume};
pub(crate) use listed::{Listed, flat};

use crate::dim::Dim;
use crate::dtype::DType;
use crate::error::{Error, Result, Site, blaming, ensure};
use crate::expr::{Axes, Expr, IntoExpr, Positional, Structure, Value, dims_named};
use crate::tensor::Tensor;

/// A linear map from `primal` axes to `out` axes, each named by a dim, with values over some of those dims.
///
/// A dim on both sides is a Kronecker delta, and one that the values lack is replicated, so neither takes memory.
/// No values means 1. Any other dims of the values batch the map. Axes match by position.
///
/// A Jacobian of shifted reads or gathers is a list of [`entries`](Self::entries) instead, where that stores less.
///
/// ```
/// # use dimprec::prelude::*;
/// let i = Dim::sized("i", 3);
/// let diagonal = SparseTensor::new(&i, &i, tensor![1.0, 2.0, 3.0].at(&i).eval()?)?;
/// let squared = diagonal.mul(&diagonal)?;
/// assert_eq!(squared.stored_len(), 3);
/// assert_eq!(squared.dense()?.to_vec::<f32>()?, [1.0, 0.0, 0.0, 0.0, 4.0, 0.0, 0.0, 0.0, 9.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct SparseTensor {
    out: Vec<Dim>,
    primal: Vec<Dim>,
    values: Option<Tensor>,
    /// For a list, the row and the column of each value.
    places: Option<[Tensor; 2]>,
    /// Stands for a block that a Jacobian does not have.
    fault: Option<Error>,
}

impl SparseTensor {
    /// Checks a map and makes it. `()` is no axes.
    ///
    /// # Errors
    /// If an axis has no size or is named twice on one side, or the values have positional axes.
    #[track_caller]
    pub fn new(out: impl Axes, primal: impl Axes, values: impl Into<Option<Tensor>>) -> Result<Self> {
        blaming(|| Self::from_parts(dims_named(&out)?, dims_named(&primal)?, None).checked(values.into()))
    }

    pub(crate) fn from_parts(out: Vec<Dim>, primal: Vec<Dim>, values: Option<Tensor>) -> Self {
        Self { out, primal, values, places: None, fault: None }
    }

    pub(crate) fn from_list(
        out: Vec<Dim>,
        primal: Vec<Dim>,
        (rows, columns, values): (Tensor, Tensor, Tensor),
    ) -> Self {
        Self { places: Some([rows, columns]), ..Self::from_parts(out, primal, Some(values)) }
    }

    /// Its values are none at all, and not the `None` that means 1.
    pub(crate) fn missing(error: Error) -> Self {
        Self { fault: Some(error), ..Self::from_parts(Vec::new(), Vec::new(), Some(Vec::<f32>::new().into())) }
    }

    fn checked(self, values: Option<Tensor>) -> Result<Self> {
        for (side, dims) in [("out", &self.out), ("primal", &self.primal)] {
            crate::limits::check_rank(dims.len())?;
            for (at, dim) in dims.iter().enumerate() {
                dim.resolve()?;
                ensure!(
                    !dims[..at].contains(dim),
                    BadAxis,
                    "the {side} axes {dims:?} name `{dim}` twice; a pair has one axis on each side"
                );
            }
        }
        let (shape, Self { out, primal, .. }) = (values.as_ref().map(Tensor::shape).unwrap_or_default(), &self);
        if let Some([rows, _]) = &self.places {
            let len = rows.shape()[0];
            ensure!(
                shape.is_empty() || shape == [len],
                ShapeMismatch,
                "the map lists {len} entries, but the values have the shape {shape:?}"
            );
            return Ok(Self { values, ..self });
        }
        ensure!(
            shape.is_empty(),
            ShapeMismatch,
            "the values have positional axes {shape:?}; bind each to one of {out:?} and {primal:?}"
        );
        self.fault.clone().map_or(Ok(Self { values, ..self }), Err)
    }

    /// The axes of the result.
    pub fn out(&self) -> &[Dim] {
        &self.out
    }

    /// The axes of the argument.
    pub fn primal(&self) -> &[Dim] {
        &self.primal
    }

    /// The stored values; `None` is 1. Those of a list lie along one positional axis.
    pub fn values(&self) -> Option<&Tensor> {
        self.values.as_ref()
    }

    /// How many values are stored.
    pub fn stored_len(&self) -> usize {
        self.values().map_or(0, Tensor::len)
    }

    /// The rows, the columns and the values of the stored entries, as a sparse solver takes them: in row-major order, with
    /// one entry for each place. A row counts through the out axes, and a column through the primal ones.
    ///
    /// ```
    /// # use dimprec::prelude::*;
    /// let x = Tensor::zeros(4)?;
    /// let differences = Jacobian::trace(|x| vec![expr!(x[0][1..] - x[0][..-1])], &[&x], Elimination::Reverse)?;
    /// let (rows, columns, values) = differences.eval(&[&x])?.get(0, 0).entries()?;
    /// assert_eq!((rows.to_vec::<i64>()?, columns.to_vec::<i64>()?), (vec![0, 0, 1, 1, 2, 2], vec![0, 1, 1, 2, 2, 3]));
    /// assert_eq!(values.to_vec::<f32>()?, [-1.0, 1.0, -1.0, 1.0, -1.0, 1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If there are too many, or their places vary along a dim of the batch.
    #[track_caller]
    pub fn entries(&self) -> Result<(Tensor, Tensor, Tensor)> {
        let site = Site::caller();
        self.listed().and_then(|list| list.merged()?.eval()).map_err(|error| error.at(site))
    }

    fn lazy(&self) -> Result<Linear> {
        let values = self.values.as_ref().map(Tensor::expr);
        self.fault.clone().map_or(Ok(Linear { out: self.out.clone(), primal: self.primal.clone(), values }), Err)
    }

    fn listed(&self) -> Result<Listed> {
        let Some([rows, columns]) = &self.places else { return self.lazy().map(Listed::of) };
        let values = self.values.as_ref().map_or_else(|| 1.0.into(), Tensor::expr);
        let entry = Dim::fresh(rows.shape()[0]);
        let values = if values.shape()?.is_empty() { values.expand(&entry).order(&entry) } else { values };
        Ok(Listed { rows: rows.expr(), columns: columns.expr(), values })
    }

    fn has_list_with(&self, other: &Self) -> bool {
        self.places.is_some() || other.places.is_some()
    }

    /// The entries of a product, before those in one place are added.
    fn listed_product(&self, other: &Self) -> Result<Listed> {
        require_same_sizes(&self.primal, &other.out, "the left primal axes and the right out axes of a product")?;
        self.listed()?.products(&other.listed()?)
    }

    fn listed_sum(&self, other: &Self) -> Result<Listed> {
        require_same_sizes(&self.out, &other.out, "the out axes of a sum")?;
        require_same_sizes(&self.primal, &other.primal, "the primal axes of a sum")?;
        Listed::joined(&[self.listed()?, other.listed()?]).merged()
    }

    #[track_caller]
    fn computed_list(sides: [&[Dim]; 2], build: impl FnOnce() -> Result<Listed>) -> Result<Self> {
        let (site, [out, primal]) = (Site::caller(), sides.map(|dims| dims.iter().map(fresh).collect()));
        build().and_then(|list| Ok(Self::from_list(out, primal, list.eval()?))).map_err(|error| error.at(site))
    }

    #[track_caller]
    fn computed(build: impl FnOnce() -> Result<Linear>) -> Result<Self> {
        let site = Site::caller();
        // A count is a float like the 1 that it multiplies, though it is written as an integer.
        let evaluate = |values: Expr| if values.node()?.weak.is_some() { values * 1.0 } else { values }.eval();
        let computed = build().and_then(|Linear { out, primal, values }| {
            Ok(Self::from_parts(out, primal, values.map(evaluate).transpose()?))
        });
        computed.map_err(|error| error.at(site))
    }

    /// The map that applies `other`, then `self`. Also `&a * &b`.
    ///
    /// # Errors
    /// If the sizes of this one's primal axes are not those of the other's out axes.
    #[track_caller]
    pub fn mul(&self, other: &Self) -> Result<Self> {
        if self.has_list_with(other) {
            return Self::computed_list([&self.out, &other.primal], || self.listed_product(other)?.merged());
        }
        Self::computed(|| self.lazy()?.mul(&other.lazy()?))
    }

    /// The sum. A pair or a replicated axis survives if both have it. Also `&a + &b`.
    ///
    /// # Errors
    /// If the sizes of the axes differ.
    #[track_caller]
    pub fn add(&self, other: &Self) -> Result<Self> {
        if self.has_list_with(other) {
            return Self::computed_list([&self.out, &self.primal], || self.listed_sum(other));
        }
        Self::computed(|| self.lazy()?.add(&other.lazy()?))
    }

    /// The map times `factor`, which may carry its dims.
    ///
    /// # Errors
    /// If the factor has positional axes.
    #[track_caller]
    pub fn scale(&self, factor: impl IntoExpr) -> Result<Self> {
        let factor = factor.into_expr();
        if self.places.is_some() {
            let list = self.listed()?;
            let shape = factor.shape()?;
            blaming(|| {
                ensure!(
                    shape.is_empty(),
                    ShapeMismatch,
                    "the factor has positional axes {shape:?}; bind each to a dim of the map"
                );
                Ok(())
            })?;
            return self.with_values((&list.values * list.sampled(factor, [&self.out, &self.primal])?).eval()?);
        }
        let scaled =
            Self::computed(|| self.lazy().map(|own| Linear { values: product(own.values, Some(factor)), ..own }))?;
        self.with_values(scaled.values)
    }

    /// The map with its sides exchanged.
    #[must_use]
    pub fn transpose(&self) -> Self {
        let places = self.places.clone().map(|[rows, columns]| [columns, rows]);
        Self { out: self.primal.clone(), primal: self.out.clone(), places, ..self.clone() }
    }

    /// Every entry, with the out axes and then the primal axes as positional axes.
    ///
    /// # Errors
    /// If that is too large.
    #[track_caller]
    pub fn dense(&self) -> Result<Tensor> {
        let site = Site::caller();
        let dense = match self.places {
            Some(_) => self.listed().and_then(|list| list.dense([volume(&self.out), volume(&self.primal)])).and_then(
                |matrix| matrix.reshape(Vec::from_iter(self.out.iter().chain(&self.primal).map(Dim::len))).eval(),
            ),
            None => self.lazy().and_then(|own| own.dense().eval()?.contiguous()),
        };
        dense.map_err(|error| error.at(site))
    }

    /// The zero map with the same axes and pairs, which stores one value.
    ///
    /// # Errors
    /// If there is no memory for that value.
    #[track_caller]
    pub fn zeros_like(&self) -> Result<Self> {
        self.with_values(self.values().map_or_else(DType::current, Tensor::dtype).scalar(0)?)
    }

    /// The same axes with other values.
    ///
    /// # Errors
    /// As [`new`](Self::new).
    #[track_caller]
    pub fn with_values(&self, values: impl Into<Option<Tensor>>) -> Result<Self> {
        blaming(|| self.clone().checked(values.into()))
    }

    /// The multiplications of [`mul`](Self::mul) for one entry of the batch, as graphax counts them.
    ///
    /// # Errors
    /// As there.
    #[track_caller]
    pub fn mul_cost(&self, other: &Self) -> Result<usize> {
        blaming(|| {
            if self.has_list_with(other) {
                self.listed_product(other)?.len()
            } else {
                self.lazy()?.mul_cost(&other.lazy()?)
            }
        })
    }

    /// The additions of [`add`](Self::add) for one entry of the batch: one per value that the sum stores.
    ///
    /// # Errors
    /// As there.
    #[track_caller]
    pub fn add_cost(&self, other: &Self) -> Result<usize> {
        blaming(|| match self.has_list_with(other) {
            true => self.listed_sum(other)?.len(),
            false => Ok(volume(self.lazy()?.add(&other.lazy()?)?.stored_dims())),
        })
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident),*) => {$(
        // On references only: an owned left side would hide the method of the same name.
        impl std::ops::$trait for &SparseTensor {
            type Output = Result<SparseTensor>;

            #[track_caller]
            fn $method(self, other: Self) -> Self::Output {
                SparseTensor::$method(self, other)
            }
        }
    )*};
}

operators!(Add add, Mul mul);

/// Each axis with its kind, then the values.
impl fmt::Display for SparseTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |dim: &Dim| {
            let is_stored = self.values().is_some_and(|values| values.dims().contains(dim));
            let kinds = if self.places.is_some() {
                ["listed"; 2]
            } else if self.out.contains(dim) && self.primal.contains(dim) {
                ["delta", "diagonal"]
            } else {
                ["replicated", "stored"]
            };
            format!("{dim:?} {}", kinds[usize::from(is_stored)])
        };
        let [out, primal] =
            [&self.out, &self.primal].map(|dims| dims.iter().map(describe).collect::<Vec<_>>().join(", "));
        write!(f, "out [{out}], primal [{primal}], ")?;
        match (&self.fault, &self.values) {
            (Some(error), _) => write!(f, "{error}"),
            (_, Some(values)) => write!(f, "values {values}"),
            _ => f.write_str("no values"),
        }
    }
}
