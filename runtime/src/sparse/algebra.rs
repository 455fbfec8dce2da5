//! The algebra of linear maps over dims: a product is a renaming and a sum.

use crate::dim::Dim;
use crate::error::{Result, Site, ensure};
use crate::expr::{Expr, Math, Reductions, Structure, Value};
use crate::graph::rename;

/// A [`SparseTensor`](super::SparseTensor) whose values are not computed yet.
#[derive(Clone)]
pub(crate) struct Linear {
    pub out: Vec<Dim>,
    pub primal: Vec<Dim>,
    /// `None` is 1.
    pub values: Option<Expr>,
}

pub(crate) fn fresh(like: &Dim) -> Dim {
    Dim::sized(like.name(), like.size().unwrap_or_default())
}

fn position(dims: &[Dim], dim: &Dim) -> Option<usize> {
    dims.iter().position(|own| own == dim)
}

/// The product of the sizes of some dims, each counted once.
pub(crate) fn volume<'a>(dims: impl IntoIterator<Item = &'a Dim>) -> usize {
    let mut seen = smallvec::SmallVec::<[&Dim; 8]>::new();
    seen.extend(dims);
    let distinct = seen.iter().enumerate().filter(|(at, dim)| !seen[..*at].contains(dim));
    distinct.fold(1, |volume, (_, dim)| volume.saturating_mul(dim.size().unwrap_or_default()))
}

pub(crate) fn require_same_sizes(left: &[Dim], right: &[Dim], what: &str) -> Result<()> {
    let agree = left.iter().map(Dim::size).eq(right.iter().map(Dim::size));
    ensure!(agree, ShapeMismatch, "{what} must have the same sizes in the same order, but are {left:?} and {right:?}");
    Ok(())
}

/// The sum of `values` over `dims`. A dim that they lack multiplies them by its size.
pub(crate) fn summed(values: Option<Expr>, dims: &[Dim]) -> Result<Option<Expr>> {
    if dims.is_empty() {
        return Ok(values);
    }
    let own = values.as_ref().map(Expr::dims).transpose()?.unwrap_or_default();
    let (stored, replicated): (Vec<Dim>, Vec<Dim>) = dims.iter().cloned().partition(|dim| own.contains(dim));
    let total = values.map(|values| if stored.is_empty() { values } else { values.sum(stored) });
    let count = replicated.iter().map(|dim| dim.size().unwrap_or_default() as f64).product::<f64>();
    // A whole number leaves integer values integers.
    let count = (count != 1.0).then(|| if count < 9e15 { Expr::from(count as i64) } else { Expr::from(count) });
    Ok(product(total, count))
}

pub(crate) fn product(a: Option<Expr>, b: Option<Expr>) -> Option<Expr> {
    match (a, b) {
        (Some(a), Some(b)) => Some(a * b),
        (a, b) => a.or(b),
    }
}

impl Linear {
    fn stores(&self, dim: &Dim) -> bool {
        self.values.as_ref().and_then(|values| values.dims().ok()).is_some_and(|dims| dims.contains(dim))
    }

    /// The values with each axis renamed at once. A pair takes the name of its out axis.
    fn values_over(&self, out: &[Dim], primal: &[Dim]) -> Option<Expr> {
        let new = |dim: &Dim| {
            position(&self.out, dim)
                .map(|at| &out[at])
                .or(position(&self.primal, dim).map(|at| &primal[at]))
                .unwrap_or(dim)
                .clone()
        };
        self.values.as_ref().map(|values| Expr::of(values.node().and_then(|node| rename(node, new, Site::caller()))))
    }

    /// As `values_over`, with a zero off the diagonal of each pair that the new names part.
    fn parted_values(&self, out: &[Dim], primal: &[Dim]) -> Expr {
        let values = self.values_over(out, primal).unwrap_or_else(|| 1.0.into());
        let pairs =
            self.out.iter().zip(out).filter_map(|(own, new)| Some((new, &primal[position(&self.primal, own)?])));
        let diagonals = pairs.filter(|(a, b)| a != b).map(|(a, b)| a.expr().eq(b));
        diagonals.reduce(|a, b| a & b).map_or(values.clone(), |on_diagonal| on_diagonal.select(values, false))
    }

    pub fn mul(&self, other: &Self) -> Result<Self> {
        require_same_sizes(&self.primal, &other.out, "the left primal axes and the right out axes of a product")?;
        let inner: Vec<Dim> = self.primal.iter().map(fresh).collect();
        // An axis that is paired with a contracted one becomes it.
        let outer = |dims: &[Dim], contracted: &[Dim]| -> Vec<Dim> {
            dims.iter()
                .map(|dim| position(contracted, dim).map_or_else(|| fresh(dim), |at| inner[at].clone()))
                .collect()
        };
        let (out, primal) = (outer(&self.out, &self.primal), outer(&other.primal, &other.out));
        let gone: Vec<Dim> = inner.iter().filter(|dim| !out.contains(dim) && !primal.contains(dim)).cloned().collect();
        let values = summed(product(self.values_over(&out, &inner), other.values_over(&inner, &primal)), &gone)?;
        Ok(Self { out, primal, values })
    }

    pub fn mul_cost(&self, other: &Self) -> Result<usize> {
        require_same_sizes(&self.primal, &other.out, "the left primal axes and the right out axes of a product")?;
        let is_delta = |map: &Self, dim: &Dim| map.out.contains(dim) && map.primal.contains(dim) && !map.stores(dim);
        let contracted = self.primal.iter().zip(&other.out).filter(|(a, b)| !(is_delta(self, a) && is_delta(other, b)));
        let left = self.out.iter().filter(|dim| self.stores(dim) && !self.primal.contains(dim));
        let right = other.primal.iter().filter(|dim| other.stores(dim) && !other.out.contains(dim));
        Ok(volume(left.chain(contracted.map(|pair| pair.0))).saturating_mul(volume(right)))
    }

    pub fn add(&self, other: &Self) -> Result<Self> {
        require_same_sizes(&self.out, &other.out, "the out axes of a sum")?;
        require_same_sizes(&self.primal, &other.primal, "the primal axes of a sum")?;
        let out: Vec<Dim> = self.out.iter().map(fresh).collect();
        let primal_axis = |(own, others): (&Dim, &Dim)| {
            let shared_pair = position(&self.out, own).filter(|&at| other.out[at] == *others);
            shared_pair.map_or_else(|| fresh(own), |at| out[at].clone())
        };
        let primal: Vec<Dim> = self.primal.iter().zip(&other.primal).map(primal_axis).collect();
        let values = Some(self.parted_values(&out, &primal) + other.parted_values(&out, &primal));
        Ok(Self { out, primal, values })
    }

    /// The dims of the values that are axes, and not a batch.
    pub fn stored_dims(&self) -> impl Iterator<Item = &Dim> {
        self.out.iter().chain(&self.primal).filter(|dim| self.stores(dim))
    }

    pub fn dense(&self) -> Expr {
        let axes: Vec<Dim> = self.out.iter().chain(&self.primal).map(fresh).collect();
        let (out, primal) = axes.split_at(self.out.len());
        self.parted_values(out, primal).expand(&axes).order(&axes)
    }
}
