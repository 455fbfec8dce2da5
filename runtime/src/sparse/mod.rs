//! Linear maps that store neither their Kronecker deltas nor their repeats.

mod algebra;

use std::fmt;

pub(crate) use algebra::{Linear, product, summed, volume};

use crate::dim::Dim;
use crate::dtype::DType;
use crate::error::{Error, Result, Site, blaming, ensure};
use crate::expr::{Axes, Expr, IntoExpr, Value, dims_named};
use crate::tensor::Tensor;

/// A linear map from `primal` axes to `out` axes, each named by a dim, with values over some of those dims.
///
/// A dim on both sides is a Kronecker delta, and one that the values lack is replicated, so neither takes memory.
/// No values means 1. Any other dims of the values batch the map. Axes match by position.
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
    /// An error stands for a block that a Jacobian does not have.
    values: Result<Option<Tensor>>,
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
        Self { out, primal, values: Ok(values) }
    }

    pub(crate) fn missing(error: Error) -> Self {
        Self { out: Vec::new(), primal: Vec::new(), values: Err(error) }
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
        ensure!(
            shape.is_empty(),
            ShapeMismatch,
            "the values have positional axes {shape:?}; bind each to one of {out:?} and {primal:?}"
        );
        self.values.and(Ok(Self::from_parts(self.out, self.primal, values)))
    }

    /// The axes of the result.
    pub fn out(&self) -> &[Dim] {
        &self.out
    }

    /// The axes of the argument.
    pub fn primal(&self) -> &[Dim] {
        &self.primal
    }

    /// The stored values; `None` is 1.
    pub fn values(&self) -> Option<&Tensor> {
        self.values.as_ref().ok()?.as_ref()
    }

    /// How many values are stored.
    pub fn stored_len(&self) -> usize {
        self.values().map_or(0, Tensor::len)
    }

    fn lazy(&self) -> Result<Linear> {
        let values = self.values.as_ref().map_err(Error::clone)?.as_ref().map(Tensor::expr);
        Ok(Linear { out: self.out.clone(), primal: self.primal.clone(), values })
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
        Self::computed(|| self.lazy()?.mul(&other.lazy()?))
    }

    /// The sum. A pair or a replicated axis survives if both have it. Also `&a + &b`.
    ///
    /// # Errors
    /// If the sizes of the axes differ.
    #[track_caller]
    pub fn add(&self, other: &Self) -> Result<Self> {
        Self::computed(|| self.lazy()?.add(&other.lazy()?))
    }

    /// The map times `factor`, which may carry its dims.
    ///
    /// # Errors
    /// If the factor has positional axes.
    #[track_caller]
    pub fn scale(&self, factor: impl IntoExpr) -> Result<Self> {
        let factor = factor.into_expr();
        let scaled =
            Self::computed(|| self.lazy().map(|own| Linear { values: product(own.values, Some(factor)), ..own }))?;
        self.with_values(scaled.values?)
    }

    /// The map with its sides exchanged.
    #[must_use]
    pub fn transpose(&self) -> Self {
        Self { out: self.primal.clone(), primal: self.out.clone(), values: self.values.clone() }
    }

    /// Every entry, with the out axes and then the primal axes as positional axes.
    ///
    /// # Errors
    /// If that is too large.
    #[track_caller]
    pub fn dense(&self) -> Result<Tensor> {
        let site = Site::caller();
        self.lazy().and_then(|own| own.dense().eval()?.contiguous()).map_err(|error| error.at(site))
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
        blaming(|| self.lazy()?.mul_cost(&other.lazy()?))
    }

    /// The additions of [`add`](Self::add) for one entry of the batch: one per value that the sum stores.
    ///
    /// # Errors
    /// As there.
    #[track_caller]
    pub fn add_cost(&self, other: &Self) -> Result<usize> {
        blaming(|| Ok(volume(self.lazy()?.add(&other.lazy()?)?.stored_dims())))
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
            let kinds = if self.out.contains(dim) && self.primal.contains(dim) {
                ["delta", "diagonal"]
            } else {
                ["replicated", "stored"]
            };
            format!("{dim:?} {}", kinds[usize::from(is_stored)])
        };
        let [out, primal] =
            [&self.out, &self.primal].map(|dims| dims.iter().map(describe).collect::<Vec<_>>().join(", "));
        write!(f, "out [{out}], primal [{primal}], ")?;
        match &self.values {
            Ok(Some(values)) => write!(f, "values {values}"),
            Ok(None) => f.write_str("no values"),
            Err(error) => write!(f, "{error}"),
        }
    }
}
