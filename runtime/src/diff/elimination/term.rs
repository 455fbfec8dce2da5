//! One summand of an edge: a sparse tensor whose primal axes may be index maps.

use std::rc::Rc;

use super::position::{Position, Substitution};
use crate::diff::reverse::Arithmetic;
use crate::dim::Dim;
use crate::dtype::DType;
use crate::error::{Result, Site};
use crate::expr::{Expr, Math, Reductions, Structure, plainly};
use crate::formula::Formula;
use crate::graph::Context;
use crate::sparse::{product, summed, volume};

/// A quicker way to multiply a term by an elementary one, where it has the form for that.
pub(super) type Shortcut = Rc<dyn Fn(&Term) -> Option<Term>>;

/// For each index of the edge's target and each of `inner`, adds the value to the entry at `primal`.
#[derive(Clone, Default)]
pub(super) struct Term {
    pub primal: Vec<Position>,
    pub inner: Vec<Dim>,
    /// `None` is 1, which no product executes.
    pub value: Option<Expr>,
    pub is_negated: bool,
    /// Where this is false the entry is exactly 0, and stays 0 whatever multiplies it.
    pub mask: Option<Expr>,
    /// A mask that holds only until it has met a value.
    pub gate: Option<Expr>,
    pub shortcut: Option<Shortcut>,
}

fn dims_of(values: Option<&Expr>) -> Vec<Dim> {
    values.and_then(|values| values.dims().ok()).unwrap_or_default()
}

fn both(a: Option<Expr>, b: Option<Expr>) -> Option<Expr> {
    a.into_iter().chain(b).reduce(|a, b| a & b)
}

fn only_where(condition: Option<&Expr>, value: Option<Expr>) -> Option<Expr> {
    condition.map_or(value.clone(), |condition| Some(condition.select(value.unwrap_or_else(|| 1.0.into()), 0)))
}

fn covers(dims: &[Dim], others: &[Dim]) -> bool {
    others.iter().all(|dim| dims.contains(dim))
}

impl Term {
    /// The value as it counts: with its sign, and 0 where it is masked.
    pub fn resolved(&self) -> Option<Expr> {
        let value = self.masked();
        if self.is_negated { Some(-value.unwrap_or_else(|| 1.0.into())) } else { value }
    }

    pub fn masked(&self) -> Option<Expr> {
        only_where(both(self.mask.clone(), self.gate.clone()).as_ref(), self.value.clone())
    }

    pub fn map_value(self, change: impl FnOnce(Expr) -> Expr) -> Self {
        Self { value: self.value.map(change), ..self }
    }

    /// The dims that an entry or its place varies along.
    pub fn varying_dims(&self) -> Vec<Dim> {
        let stored = [&self.value, &self.mask, &self.gate].into_iter().flat_map(|values| dims_of(values.as_ref()));
        stored.chain(self.primal.iter().flat_map(Position::dims)).collect()
    }

    pub fn substituted(&self, substitution: &Substitution) -> Result<Self> {
        Ok(Self {
            primal: self.primal.iter().map(|position| substitution.of_position(position)).collect::<Result<_>>()?,
            inner: self.inner.clone(),
            value: substitution.of_option(self.value.as_ref())?,
            is_negated: self.is_negated,
            mask: substitution.of_option(self.mask.as_ref())?,
            gate: substitution.of_option(self.gate.as_ref())?,
            shortcut: None,
        })
    }

    /// This term after `earlier`, whose target has the dims `middle`; and the multiplications that takes.
    pub fn after(&self, earlier: &Self, middle: &[Dim]) -> Result<(Self, usize)> {
        if let Some(term) = earlier.shortcut.as_ref().and_then(|shortcut| shortcut(self)) {
            return Ok((term, volume(&dims_of(self.value.as_ref()))));
        }
        let earlier = earlier.substituted(&Substitution::new(middle, &self.primal))?;
        let kept: Vec<Dim> = earlier.primal.iter().flat_map(Position::dims).collect();
        let (inner, gone): (Vec<Dim>, Vec<Dim>) =
            self.inner.iter().chain(&earlier.inner).cloned().partition(|dim| kept.contains(dim));
        let factors = [self, &earlier].map(|term| dims_of(term.value.as_ref()));
        let muls = volume(factors.iter().flatten().chain(&self.inner));

        let (mut mask, mut gate) = (both(self.mask.clone(), earlier.mask), both(self.gate.clone(), earlier.gate));
        let mut value = product(self.value.clone(), earlier.value.clone());
        if value.is_some() || !gone.is_empty() {
            value = only_where(gate.as_ref(), value);
        }
        if let Some(whole) = mask.as_ref().filter(|_| !gone.is_empty()) {
            let is_contraction =
                gate.is_none() && !covers(&factors[0], &factors[1]) && !covers(&factors[1], &factors[0]);
            value = match (&self.value, &earlier.value) {
                (Some(a), Some(b)) if is_contraction => masked_contraction(whole, [a, b], &gone)?,
                _ => summed(only_where(Some(whole), value), &gone)?,
            };
            let own = whole.dims()?;
            mask = Some(whole.any(gone.iter().filter(|dim| own.contains(dim)).collect::<Vec<_>>()));
        } else {
            value = summed(value, &gone)?;
        }
        gate = gate.filter(|_| value.is_none());
        Ok((
            Self {
                primal: earlier.primal,
                inner,
                value,
                is_negated: self.is_negated != earlier.is_negated,
                mask,
                gate,
                shortcut: None,
            },
            muls,
        ))
    }

    /// The sum with `other`, if they land in the same places.
    pub fn merged(&self, other: &Self) -> Result<Option<Self>> {
        let dims = self
            .primal
            .iter()
            .zip(&other.primal)
            .filter_map(|(own, others)| Some((own, own.as_dim()?, others.as_dim()?)));
        let pairs = dims.filter(|(_, own, others)| {
            own != others && self.inner.contains(own) && other.inner.contains(others) && own.size() == others.size()
        });
        let renaming = Substitution(pairs.map(|(position, _, others)| (others, position)).collect());
        let is_aligned = |(own, others): (&Position, &Position)| {
            renaming.of_position(others).is_ok_and(|others| own.is_same(&others))
        };
        if self.inner.len() != other.inner.len() || !self.primal.iter().zip(&other.primal).all(is_aligned) {
            return Ok(None);
        }
        let other = other.substituted(&renaming)?;
        let [a, b] = [self, &other].map(|term| term.masked().unwrap_or_else(|| 1.0.into()));
        let value = Some(if self.is_negated == other.is_negated { a + b } else { a - b });
        let mask = self.mask.as_ref().zip(other.mask).map(|(a, b)| a | b);
        Ok(Some(Self { value, mask, gate: None, shortcut: None, ..self.clone() }))
    }

    /// The primal axes that are neither a whole dim nor a repeat of one, and so need a scatter to become one.
    pub fn mapped_axes(&self, source: &[Dim]) -> Vec<usize> {
        let is_plain = |axis: usize| {
            let dim = self.primal[axis].as_dim().filter(|dim| dim.size() == source[axis].size());
            dim.is_some() && self.primal[..axis].iter().all(|earlier| earlier.as_dim() != dim)
        };
        (0..source.len()).filter(|&axis| !is_plain(axis)).collect()
    }

    /// The same map with a dim for every primal axis. `source` has the dims of the edge's source.
    pub fn without_maps(&self, source: &[Dim], dtype: DType) -> Result<Self> {
        let mapped = self.mapped_axes(source);
        if mapped.is_empty() {
            return Ok(self.clone());
        }
        let fresh: Vec<Dim> = mapped
            .iter()
            .map(|&axis| Dim::sized(source[axis].name(), source[axis].size().unwrap_or_default()))
            .collect();
        let mut primal = self.primal.clone();
        mapped.iter().zip(&fresh).for_each(|(&axis, dim)| primal[axis] = Position::dim(dim));
        let (mut inner, gone): (Vec<Dim>, Vec<Dim>) =
            self.inner.iter().cloned().partition(|dim| primal.iter().any(|position| position.as_dim() == Some(dim)));
        inner.extend_from_slice(&fresh);
        if volume(&fresh) == 1 && gone.is_empty() {
            return Ok(Self { primal, inner, shortcut: None, ..self.clone() });
        }
        let indices = mapped
            .iter()
            .map(|&axis| self.primal[axis].expr().to(DType::I64).expand(&gone).into_node().map(Formula::from))
            .collect::<Result<Vec<_>>>()?;
        let spread = |values: Expr| {
            let values = plainly(|| values.to(dtype.working().promote(values.dtype().unwrap_or(dtype)))).into_node()?;
            let index_dims = indices.iter().flat_map(|index| &index.levels.dims);
            let kept: Vec<&Dim> = index_dims.chain(&values.levels.dims).filter(|dim| !gone.contains(dim)).collect();
            let zeros = Expr::from(0).to(values.dtype).expand(kept).expand(&fresh).order(&fresh).into_node()?;
            let arithmetic = Arithmetic::new(Context::here(Site::caller()), values.dtype, false);
            let added = arithmetic.scatter(zeros.levels.clone(), &(&values).into(), &indices);
            Ok::<_, crate::Error>(Expr::from(added.into_node()).at(&fresh))
        };
        let value = Some(spread(self.masked().unwrap_or_else(|| 1.0.into()))?);
        let mask = plainly(|| self.mask.clone().map(spread).transpose())?.map(|count| count.gt(0));
        Ok(Self { primal, inner, value, is_negated: self.is_negated, mask, ..Self::default() })
    }
}

/// The sum of `a × b` where `mask` holds. A select around the product would keep it from being a matrix product.
fn masked_contraction(mask: &Expr, [a, b]: [&Expr; 2], gone: &[Dim]) -> Result<Option<Expr>> {
    let (masked, other) = if covers(&a.dims()?, &mask.dims()?) { (a, b) } else { (b, a) };
    let is_finite = other.is_finite();
    let total = summed(Some(mask.select(masked, 0) * is_finite.select(other, 0)), gone)?;
    // The entries that meet an infinity or a NaN where it counts.
    let spoilt = plainly(|| summed(Some(mask.to(DType::F32) * (!is_finite).to(DType::F32)), gone))?;
    Ok(spoilt.zip(total).map(|(spoilt, total)| spoilt.gt(0).select(f64::NAN, total)))
}
