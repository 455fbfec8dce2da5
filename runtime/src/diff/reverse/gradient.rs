//! The gradient of one value, on its way back through the graph.

use super::arithmetic::{Arithmetic, entered, only_where};
use crate::diff::slopes::{Factor, Slope};
use crate::dim::Dim;
use crate::dtype::DType;
use crate::formula::Formula;
use crate::graph::Elementwise;
use crate::tensor::{AffineMap, Levels};

/// Its formulas have dims alone, and lack those that they do not vary along.
#[derive(Clone)]
pub(super) struct Gradient {
    pub values: Formula,
    /// A dim for each axis of the value.
    ///
    /// A loss with dims has a gradient for each entry of them, and those dims are the *batch*. An axis that is named
    /// by one of them is *tied* to it: each entry of the loss has a gradient at its own place along that axis alone.
    pub axes: Vec<Dim>,
    /// Where this is false nothing has flowed back. The values are 0 there, and stay so whatever multiplies them.
    pub mask: Option<Formula>,
}

/// The two truths together; `None` holds everywhere.
pub(super) fn both(a: Option<Formula>, b: Option<Formula>) -> Option<Formula> {
    a.into_iter().chain(b).reduce(|a, b| a & b)
}

fn covers(own: &Formula, other: &Formula) -> bool {
    other.levels.dims.iter().all(|dim| own.has(dim))
}

impl Gradient {
    /// With the values and the mask both moved by `change`.
    pub fn moved(self, change: impl Fn(&Formula) -> Formula) -> Self {
        Self { values: change(&self.values), mask: self.mask.as_ref().map(change), axes: self.axes }
    }

    pub fn masked(self, mask: Formula) -> Self {
        Self { values: only_where(&mask, &self.values), mask: both(self.mask, Some(mask)), axes: self.axes }
    }

    /// With a dim of its own for `axis`, as it needs before entries along that axis mix.
    pub fn untied(mut self, axis: usize, batch: &[Dim]) -> Self {
        if !batch.contains(&self.axes[axis]) {
            return self;
        }
        let own = Dim::fresh(self.axes[axis].len());
        let entry = std::mem::replace(&mut self.axes[axis], own.clone());
        self.masked(Formula::index(&entry).eq(Formula::index(&own)))
    }

    /// The sum of two gradients of one value.
    pub fn plus(mut self, mut other: Self, arithmetic: Arithmetic, batch: &[Dim]) -> Self {
        for axis in 0..self.axes.len() {
            if self.axes[axis] != other.axes[axis] {
                (self, other) = (self.untied(axis, batch), other.untied(axis, batch));
            }
        }
        let other = other.renamed(&self.axes);
        let values = arithmetic.finish(arithmetic.map(Elementwise::Add, &[&self.values, &other.values]));
        let mask = self.mask.zip(other.mask).map(|(own, other)| own | other);
        Self { values, mask, axes: self.axes }
    }

    /// With other names for its axes.
    pub fn renamed(self, axes: &[Dim]) -> Self {
        let old = self.axes.clone();
        let name = |dim: &Dim| old.iter().position(|own| own == dim).map_or(dim, |axis| &axes[axis]).clone();
        let renamed = |values: &Formula| {
            let levels = Levels { dims: values.levels.dims.iter().map(name).collect(), ..Levels::default() };
            if levels == values.levels {
                values.clone()
            } else {
                values.viewed(AffineMap::from_axes(0..levels.rank()), levels)
            }
        };
        Self { axes: axes.to_vec(), ..self.moved(renamed) }
    }

    /// The gradient of an input whose axes have these names: this one times the slope, summed over `summed`.
    /// That is one operation, so it is rounded once.
    pub fn through(mut self, slope: Slope, summed: &[Dim], axes: Vec<Dim>, arithmetic: Arithmetic) -> Self {
        if let Some(mask) = slope.mask {
            self = self.masked(mask);
        }
        let Self { mut values, mask, .. } = self;
        if let Some(gate) = &slope.gate {
            values = only_where(gate, &values);
        }
        let factor = slope.factor.map(|factor| if slope.is_negated { -factor.conj() } else { factor.conj() });
        let total = match (factor.formula(), &mask) {
            (None, _) if slope.is_negated => {
                product(&arithmetic.map(Elementwise::Neg, &[&values]), &factor, summed, arithmetic)
            }
            (Some(formula), Some(mask)) => masked_product(&values, (&factor, formula), mask, summed, arithmetic),
            _ => product(&values, &factor, summed, arithmetic),
        };
        Self { values: total, mask: mask.map(|mask| mask.any(summed)), axes }
    }
}

fn product(values: &Formula, factor: &Factor, summed: &[Dim], arithmetic: Arithmetic) -> Formula {
    if let (Factor::Times(other), true) = (factor, arithmetic.is_factor) {
        return arithmetic.finish(arithmetic.matrix_product(values, other, summed));
    }
    let lacking = |dim: &&Dim| !factor.formula().is_some_and(|factor| factor.has(dim));
    let values = values.expand(&summed.iter().filter(lacking).cloned().collect::<Vec<_>>());
    let is_complex = values.dtype.is_complex() || factor.formula().is_some_and(|factor| factor.dtype.is_complex());
    let terms = match factor {
        // A real value takes the real part of its gradient, before that is rounded.
        Factor::Times(factor) if is_complex && !arithmetic.dtype.is_complex() => (entered(&values) * factor).re(),
        Factor::Over(divisor) if is_complex && !arithmetic.dtype.is_complex() => (entered(&values) / divisor).re(),
        Factor::One if is_complex && !arithmetic.dtype.is_complex() => entered(&values).re(),
        Factor::Over(divisor) if !summed.is_empty() => entered(&values) / divisor,
        Factor::Over(divisor) => arithmetic.map(Elementwise::Div, &[&values, divisor]),
        Factor::Times(factor) => arithmetic.map(Elementwise::Mul, &[&values, factor]),
        Factor::One => values,
    };
    arithmetic.finish(arithmetic.sum(terms, summed))
}

/// As `product`, where a slope that is not finite must not show outside the mask.
fn masked_product(
    values: &Formula,
    (factor, slope): (&Factor, &Formula),
    mask: &Formula,
    summed: &[Dim],
    arithmetic: Arithmetic,
) -> Formula {
    if !summed.iter().any(|dim| mask.has(dim)) {
        return only_where(mask, &product(values, factor, summed, arithmetic));
    }
    let is_contraction = matches!(factor, Factor::Times(_)) && !covers(values, slope) && !covers(slope, mask);
    // Zeros in the place of a factor's entries would change its scales.
    if !is_contraction && !arithmetic.is_factor {
        let neutral = if matches!(factor, Factor::Over(_)) { 1 } else { 0 };
        return product(values, &factor.clone().map(|slope| mask.select(slope, neutral)), summed, arithmetic);
    }
    // A select over the dims of both would keep this from being a matrix product.
    let is_finite = slope.is_finite();
    let total = product(values, &Factor::Times(is_finite.select(slope, 0)), summed, arithmetic);
    let spoilt = (mask.to(DType::F32) * (!is_finite).to(DType::F32)).sum(summed).gt(0);
    super::arithmetic::as_moved(spoilt.select(f64::NAN, &total), &total)
}
