//! Gradients back through what only moves values: reshapes, gathers and scatters.

use super::arithmetic::Arithmetic;
use super::gradient::Gradient;
use crate::diff::slopes::Slope;
use crate::dim::Dim;
use crate::dtype::DType;
use crate::error::Result;
use crate::formula::Formula;
use crate::formula::naming::{bound, regrouped, with_named, with_trailing};
use crate::graph::{self, Node};
use crate::tensor::Levels;

/// The sum over dims that a value was repeated along.
pub(super) fn summed(gradient: Gradient, dims: &[Dim], axes: Vec<Dim>, arithmetic: Arithmetic) -> Gradient {
    // An axis of one entry repeats nothing, so it is no sum for `accumulate` to round.
    let (single, dims): (Vec<Dim>, Vec<Dim>) = dims.iter().cloned().partition(|dim| dim.len() == 1);
    let dims: Vec<Dim> = dims.into_iter().filter(|dim| dim.len() > 1 || gradient.has(dim)).collect();
    let taken = |values: &Formula| {
        let own: Vec<Dim> = single.iter().filter(|dim| values.has(dim)).cloned().collect();
        if own.is_empty() { values.clone() } else { values.first_along(&own) }
    };
    gradient.moved(taken).through(Slope::default(), &dims, axes, arithmetic)
}

pub(super) fn reshape(mut gradient: Gradient, source: &Levels, batch: &[Dim]) -> Gradient {
    let dims = source.dims.len();
    for axis in dims..gradient.axes.len() {
        gradient = gradient.untied(axis, batch);
    }
    let (old, new) =
        (gradient.axes.split_off(dims), source.shape.iter().map(|&len| Dim::fresh(len)).collect::<Vec<_>>());
    gradient.axes.extend_from_slice(&new);
    gradient.moved(|values| regrouped(values, &old, &new))
}

/// The names of the axes of `input`, which broadcasts to `levels`, and the names that it is repeated along.
pub(super) fn matched(input: &Levels, levels: &Levels, names: &[Dim], batch: &[Dim]) -> (Vec<Dim>, Vec<Dim>) {
    let mut axes: Vec<Option<Dim>> = vec![None; input.rank()];
    for link in input.matched_to(levels).links {
        axes[usize::from(link.source)] = Some(names[usize::from(link.target)].clone());
    }
    let axes: Vec<Dim> = axes.into_iter().map(|name| name.unwrap_or_else(|| Dim::fresh(1))).collect();
    let repeated = names.iter().filter(|name| !axes.contains(name) && !batch.contains(name)).cloned().collect();
    (axes, repeated)
}

pub(super) fn gather(gradient: Gradient, node: &Node, arithmetic: Arithmetic, batch: &[Dim]) -> Gradient {
    let (source, indices) = (&node.inputs[0].levels, &node.inputs[1..]);
    let (kept, picked) = source.shape.split_at(source.shape.len() - indices.len());
    let (mut axes, _) = matched(&Levels::new(&source.dims, kept), &node.levels, &gradient.axes, batch);
    let pick = |(&len, index): (&usize, &Node)| (Dim::fresh(len), bound(&index.into(), &node.levels, &gradient.axes));
    let scattered: Vec<(Dim, Formula)> = picked.iter().zip(indices).map(pick).collect();
    axes.extend(scattered.iter().map(|(dim, _)| dim.clone()));
    scatter(gradient, &scattered, axes, false, arithmetic, batch)
}

/// Adds each entry at its indices along the new dims. The input's axes are `axes`, and `is_covered` says that every
/// place gets an entry.
pub(super) fn scatter(
    gradient: Gradient,
    scattered: &[(Dim, Formula)],
    axes: Vec<Dim>,
    is_covered: bool,
    arithmetic: Arithmetic,
    batch: &[Dim],
) -> Gradient {
    let (new, mut indices): (Vec<Dim>, Vec<Formula>) = scattered.iter().cloned().unzip();
    let is_used = |dim: &Dim| gradient.has(dim) || indices.iter().any(|index| index.has(dim));
    let is_gone = |dim: &&Dim| !axes.contains(dim) && !batch.contains(dim) && is_used(dim);
    let gone: Vec<Dim> = gradient.axes.iter().filter(is_gone).cloned().collect();
    if gone.is_empty() {
        // Each place gets one entry at most, so it can look for that one.
        let is_own = |(dim, index): &(Dim, Formula)| {
            let lane = if dim.len() <= 1 << f32::MANTISSA_DIGITS { DType::F32 } else { DType::I64 };
            Formula::index(dim).to(lane).eq(index.to(lane))
        };
        let mask = scattered.iter().map(is_own).reduce(|a, b| a & b);
        return mask.into_iter().fold(Gradient { axes, ..gradient }, Gradient::masked);
    }
    // The entries are added in the order of the first index's dims, which must be that of the value's axes.
    let mut order = Levels::new(&gone, &[]);
    for dim in &indices[0].levels.dims {
        order.include(dim);
    }
    indices[0] = indices[0].to(DType::I64).spread(&order);
    let added = |values: &Formula, arithmetic: Arithmetic| {
        let varies = |dim: &&Dim| values.has(dim) || indices.iter().any(|index| index.has(dim));
        let mut levels = Levels::positional(&new.iter().map(Dim::len).collect::<Vec<_>>());
        for dim in batch.iter().chain(&axes).filter(varies) {
            levels.include(dim);
        }
        with_named(&arithmetic.scatter(levels, values, &indices), &new)
    };
    let counting = Arithmetic::new(arithmetic.context.plain(), DType::F32, true);
    let reached = gradient.mask.clone().or_else(|| (!is_covered).then(|| Formula::number(1.0, DType::Bool)));
    let mask = reached.map(|mask| added(&mask.to(DType::F32), counting).gt(0));
    Gradient { values: arithmetic.finish(added(&gradient.values, arithmetic)), mask, axes }
}

/// Back to the values of a scatter that a derivative made, whose positional axes are those that it picks along.
pub(super) fn scattered_values(
    mut gradient: Gradient,
    node: &Node,
    arithmetic: Arithmetic,
    batch: &[Dim],
) -> Result<Gradient> {
    let (domain, kept) = (node.scatter_domain()?, node.levels.dims.len());
    for axis in kept..gradient.axes.len() {
        gradient = gradient.untied(axis, batch);
    }
    let picked = gradient.axes.split_off(kept);
    gradient.axes.extend(domain.dims[kept..].iter().map(|dim| Dim::fresh(dim.len())));
    let indices: Vec<Node> =
        node.inputs[2..].iter().map(|index| bound(&index.into(), &domain, &gradient.axes).node()).collect();
    let gathered = |values: &Formula| graph::gather(with_trailing(values, &picked).node(), &indices).map(Formula::from);
    let (values, mask) = (gathered(&gradient.values)?, gradient.mask.as_ref().map(gathered).transpose()?);
    let (axes, repeated) = matched(&node.inputs[1].levels, &domain, &gradient.axes, batch);
    Ok(summed(Gradient { values, mask, ..gradient }, &repeated, axes, arithmetic))
}

impl Gradient {
    pub(super) fn has(&self, dim: &Dim) -> bool {
        self.values.has(dim) || self.mask.as_ref().is_some_and(|mask| mask.has(dim))
    }
}
