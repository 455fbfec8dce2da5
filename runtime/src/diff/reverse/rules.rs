//! From the gradient of an operation to that of one of its inputs.

use super::arithmetic::{Arithmetic, as_moved, entered, only_where};
use super::gradient::Gradient;
use super::moves::{self, matched};
use super::pieces::Piece;
use super::views;
use crate::diff::slopes::{self, Forward, Slope, earlier_product, kind_of, near_one, probabilities, squared_length};
use crate::dim::Dim;
use crate::dtype::DType;
use crate::error::Result;
use crate::formula::Formula;
use crate::formula::naming::{bound, regrouped};
use crate::graph::{Combine, Elementwise, Kind, Op, Statistic};

/// One edge of the graph, which a gradient goes back along.
pub(super) struct Rule<'a> {
    pub forward: &'a Forward<'a>,
    pub position: usize,
    pub arithmetic: Arithmetic,
    pub batch: &'a [Dim],
}

impl Rule<'_> {
    pub fn apply(&self, gradient: Gradient) -> Result<Piece> {
        let (node, arithmetic, batch) = (self.forward.node, self.arithmetic, self.batch);
        let Some((kind, axes)) = kind_of(node) else {
            let source = &node.inputs[0].levels;
            return match &node.op {
                Op::View { map, .. } => views::view(gradient, (map, &[]), source, arithmetic, batch),
                Op::Bordered { map, borders, .. } => views::view(gradient, (map, borders), source, arithmetic, batch),
                Op::Reshape => Ok(moves::reshape(gradient, source, batch).into()),
                _ => Ok(moves::gather(gradient, node, arithmetic, batch).into()),
            };
        };
        let untied = |gradient: Gradient| axes.iter().fold(gradient, |gradient, &axis| gradient.untied(axis, batch));
        let gradient = match kind {
            Kind::Scatter(_) if self.position == 1 => moves::scattered_values(gradient, node, arithmetic, batch)?,
            Kind::Concat => self.part(untied(gradient), axes[0])?,
            Kind::Scan(Combine::Sum) => self.cumsum(untied(gradient), axes[0]),
            Kind::Scan(_) => self.cumprod(untied(gradient), axes[0]),
            Kind::Statistic(statistic @ (Statistic::Softmax | Statistic::LogSoftmax)) => {
                self.softmax(untied(gradient), statistic, &axes)
            }
            Kind::Reduce(_) | Kind::Mean | Kind::Statistic(_) => self.reduction(gradient, kind, &axes)?,
            _ => self.elementwise(gradient, kind),
        };
        Ok(Gradient { values: arithmetic.finish(gradient.values), ..gradient }.into())
    }

    /// `values` over the operation's own levels, by the names of the gradient.
    fn bound(&self, values: &Formula, gradient: &Gradient) -> Formula {
        bound(values, &self.forward.node.levels, &gradient.axes)
    }

    fn elementwise(&self, mut gradient: Gradient, kind: Kind) -> Gradient {
        let slope = slopes::elementwise(self.forward, kind, self.position).map(|part| self.bound(&part, &gradient));
        gradient.values = self.turned(&gradient, kind);
        self.broadcast(gradient, slope)
    }

    /// Times the slope, and summed over what the input was broadcast along.
    fn broadcast(&self, gradient: Gradient, slope: Slope) -> Gradient {
        let (node, factor) = (self.forward.node, slope.factor.formula());
        let (axes, mut repeated) =
            matched(&node.inputs[self.position].levels, &node.levels, &gradient.axes, self.batch);
        let varies = |dim: &Dim| {
            gradient.has(dim)
                || [factor, slope.mask.as_ref(), slope.gate.as_ref()].iter().flatten().any(|part| part.has(dim))
        };
        repeated.retain(|dim| dim.len() > 1 || varies(dim));
        gradient.through(slope, &repeated, axes, self.arithmetic)
    }

    /// The part of a derivative that is no product, for the operations that tell the parts of a complex number apart.
    fn turned(&self, gradient: &Gradient, kind: Kind) -> Formula {
        let values = &gradient.values;
        match kind {
            Kind::Map(Elementwise::Conj) => as_moved(values.conj(), values),
            Kind::Map(Elementwise::Im) => as_moved(Formula::from(0).with_imaginary(values), values),
            Kind::Map(Elementwise::Complex) if self.position == 1 => as_moved(values.im(), values),
            // The direction of `z` turns with the part of a change that is at right angles to it.
            Kind::Map(Elementwise::Sign) => {
                let z = self.bound(&self.forward.operand(0), gradient);
                let [re, im, scale] = near_one(&z.re(), &z.im());
                let length = squared_length(&re, &im).sqrt();
                let sign = re.with_imaginary(im) / &length;
                let across = Formula::from(0).with_imaginary((sign.conj() * entered(values)).im());
                let turned = sign * across / length * scale;
                gradient.mask.as_ref().map_or(turned.clone(), |mask| only_where(mask, &turned))
            }
            _ => values.clone(),
        }
    }

    fn reduction(&self, gradient: Gradient, kind: Kind, axes: &[usize]) -> Result<Gradient> {
        let (node, input) = (self.forward.node, &self.forward.node.inputs[0].levels);
        let (kept, _) = matched(&input.without(axes), &node.levels, &gradient.axes, self.batch);
        // A positional axis of size 1 broadcasts in `matched`, but here it is the result's own.
        let mut kept = if node.inputs.len() == 1 { gradient.axes.clone() } else { kept }.into_iter();
        let mut all = Vec::new();
        for axis in 0..input.rank() {
            all.extend(if axes.contains(&axis) { Some(Dim::fresh(input.size(axis)?)) } else { kept.next() });
        }
        let dims: Vec<Dim> = axes.iter().map(|&axis| all[axis].clone()).collect();
        let slope = slopes::reduction(self.forward, kind, self.position, [&gradient.axes, &all, &dims]);
        if self.position > 0 {
            return Ok(self.broadcast(gradient, slope));
        }
        let is_ddofs = |dim: &&Dim| !all.contains(dim) && !self.batch.contains(dim);
        let repeated: Vec<Dim> = gradient.axes.iter().filter(is_ddofs).cloned().collect();
        Ok(gradient.through(slope, &repeated, all, self.arithmetic))
    }

    fn softmax(&self, gradient: Gradient, statistic: Statistic, axes: &[usize]) -> Gradient {
        let dims: Vec<Dim> = axes.iter().map(|&axis| gradient.axes[axis].clone()).collect();
        let computed = || probabilities(&self.bound(&self.forward.operand(0), &gradient), &dims);
        let (own, incoming) = (self.forward.unrounded().map(|y| self.bound(&y, &gradient)), entered(&gradient.values));
        let values = if statistic == Statistic::Softmax {
            let p = own.unwrap_or_else(computed);
            &p * (&incoming - (&incoming * &p).sum(&dims))
        } else {
            &incoming - own.map_or_else(computed, |y| y.exp()) * incoming.sum(&dims)
        };
        let mask = gradient.mask.map(|mask| mask.any(&dims));
        Gradient { values: mask.as_ref().map_or(values.clone(), |mask| only_where(mask, &values)), mask, ..gradient }
    }

    /// Seen from its result, a part is a slice.
    fn part(&self, mut gradient: Gradient, axis: usize) -> Result<Gradient> {
        let start = self.forward.starts(axis)[self.position];
        let own = Dim::fresh(self.forward.node.inputs[self.position].levels.size(axis)?);
        let whole = std::mem::replace(&mut gradient.axes[axis], own.clone());
        Ok(gradient.moved(|values| values.reindexed(&whole, &own, start, 1)))
    }

    /// Seen from its result, a running sum is one in the other direction.
    fn cumsum(&self, gradient: Gradient, axis: usize) -> Gradient {
        let dim = &gradient.axes[axis];
        let values = self.arithmetic.cumsum(&gradient.values.flip(dim), dim).flip(dim);
        Gradient { values, mask: gradient.mask.as_ref().map(|mask| any_later(mask, dim)), axes: gradient.axes.clone() }
    }

    /// The product of the earlier entries times `later[i] = gradient[i] + x[i + 1] × later[i + 1]`. It takes no
    /// quotient, so it holds at zeros.
    fn cumprod(&self, gradient: Gradient, axis: usize) -> Gradient {
        let dim = &gradient.axes[axis];
        let mask = gradient.mask.as_ref().map(|mask| any_later(mask, dim));
        let x = self.bound(&self.forward.operand(0), &gradient).wide().conj();
        let x = mask.as_ref().map_or(x.clone(), |mask| mask.select(&x, 0));
        let later = recurrence(&x.flip(dim).delayed(dim, 1, 0.0), &entered(&gradient.values).wide().flip(dim), dim);
        let values = earlier_product(&x, dim) * later.flip(dim);
        let values = mask.as_ref().map_or(values.clone(), |mask| only_where(mask, &values));
        Gradient { values, mask, axes: gradient.axes.clone() }
    }
}

/// `y[i] = terms[i] + factors[i] × y[i - 1]` from 0. Each two steps are one step of a recurrence of half the length.
fn recurrence(factors: &Formula, terms: &Formula, dim: &Dim) -> Formula {
    if dim.len() == 1 {
        return terms.clone();
    }
    let (pairs, evens) = (Dim::fresh(dim.len() / 2), Dim::fresh(dim.len().div_ceil(2)));
    let [[first_factors, second_factors], [first_terms, second_terms]] =
        [factors, terms].map(|values| [0, 1].map(|start| values.reindexed(dim, &pairs, start, 2)));
    let odd = recurrence(&(&second_factors * first_factors), &(second_terms + &second_factors * first_terms), &pairs);

    let (earlier, side) = (Dim::fresh(evens.len() - 1), Dim::fresh(2));
    let before = odd.reindexed(&pairs, &earlier, 0, 1).padded(&earlier, &evens, 1, 0.0);
    let even = terms.reindexed(dim, &evens, 0, 2) + factors.reindexed(dim, &evens, 0, 2) * before;
    let odd = if pairs.len() == evens.len() {
        odd.reindexed(&pairs, &evens, 0, 1)
    } else {
        odd.padded(&pairs, &evens, 0, 0.0)
    };
    let [even, odd] = [even, odd].map(|values| {
        let own = Dim::fresh(1);
        (values.expand(std::slice::from_ref(&evens)).expand(std::slice::from_ref(&own)), own)
    });
    let woven = Dim::fresh(2 * evens.len());
    regrouped(&Formula::joined(&[even, odd], &side), &[evens, side], std::slice::from_ref(&woven))
        .reindexed(&woven, dim, 0, 1)
}

/// Whether the mask holds at this entry or at a later one.
fn any_later(mask: &Formula, dim: &Dim) -> Formula {
    if !mask.has(dim) {
        return mask.clone();
    }
    mask.to(DType::F32).flip(dim).scan(Combine::Sum, dim).flip(dim).gt(0)
}
