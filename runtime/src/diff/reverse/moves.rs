//! Gradients back through what only moves values: views, reshapes, gathers and scatters.

use super::arithmetic::Arithmetic;
use super::gradient::{Gradient, placed};
use crate::diff::slopes::{Slope, bound};
use crate::dim::Dim;
use crate::dtype::DType;
use crate::error::Result;
use crate::formula::Formula;
use crate::graph::{self, Node};
use crate::tensor::{AffineMap, Levels};

/// How a view reads one axis of its source.
struct Read {
    len: usize,
    offset: i64,
    /// Each step with the axis of the view that takes it, the shortest first.
    steps: Vec<(i64, usize)>,
    /// Whether those axes move no other axis of the source.
    is_alone: bool,
}

impl Read {
    fn all(map: &AffineMap, source: &Levels, names: &[Dim]) -> Result<Vec<Self>> {
        let moving = || map.links.iter().filter(|link| link.step != 0 && names[usize::from(link.target)].len() > 1);
        let read = |(axis, len): (usize, usize)| {
            let own = moving().filter(|link| usize::from(link.source) == axis);
            let mut steps: Vec<(i64, usize)> = own.map(|link| (link.step, link.target.into())).collect();
            steps.sort_by_key(|(step, _)| step.unsigned_abs());
            let uses = |target: usize| moving().filter(|link| usize::from(link.target) == target).count();
            let is_alone = steps.iter().all(|&(_, target)| uses(target) == 1);
            Self { len, offset: map.offsets[axis], steps, is_alone }
        };
        Ok(source.sizes()?.into_iter().enumerate().map(read).collect())
    }

    /// The length of the run that it reads with no gap, and whether it reads each place of that once.
    fn run(&self, names: &[Dim]) -> Option<(usize, bool)> {
        let (mut len, mut is_once) = (1, true);
        for &(step, target) in &self.steps {
            let step = step.unsigned_abs() as usize;
            if step > len || !self.is_alone {
                return None;
            }
            (is_once, len) = (is_once && step == len, len + step * (names[target].len() - 1));
        }
        Some((len, is_once))
    }

    fn first(&self, names: &[Dim]) -> usize {
        let below = self.steps.iter().map(|&(step, target)| step.min(0) * (names[target].len() as i64 - 1));
        (self.offset + below.sum::<i64>()) as usize
    }

    fn index(&self, names: &[Dim]) -> Formula {
        let number = |value: i64| Formula::number(value as f64, DType::I64);
        let term = |&(step, target): &(i64, usize)| Formula::index(&names[target]) * number(step);
        self.steps.iter().map(term).fold(number(self.offset), |sum, term| sum + term)
    }
}

/// Back through a view of `source`. An axis that is read once at each place of a run needs no scatter.
pub(super) fn view(
    mut gradient: Gradient,
    map: &AffineMap,
    source: &Levels,
    arithmetic: Arithmetic,
    batch: &[Dim],
) -> Result<Gradient> {
    let reads = Read::all(map, source, &gradient.axes)?;
    let is_read = |target: usize| reads.iter().any(|read| read.steps.iter().any(|step| step.1 == target));
    let repeated = gradient.axes.iter().enumerate().filter(|&(target, dim)| !is_read(target) && !batch.contains(dim));
    let repeated: Vec<Dim> = repeated.map(|(_, dim)| dim.clone()).collect();
    let names = gradient.axes.clone();
    gradient = summed(gradient, &repeated, names, arithmetic);

    let (mut axes, mut scattered, mut is_covered) = (Vec::new(), Vec::new(), true);
    for read in &reads {
        let run = read.run(&gradient.axes);
        axes.push(match (run, &read.steps[..]) {
            (Some((len, true)), &[(1, target)]) if len == read.len => gradient.axes[target].clone(),
            (Some((len, true)), _) => {
                let into = Dim::fresh(read.len);
                gradient = laid_along(gradient, read, len, &into, batch);
                into
            }
            _ => {
                is_covered &= run.is_some_and(|(len, _)| len == read.len);
                scattered.push((Dim::fresh(read.len), read.index(&gradient.axes)));
                scattered[scattered.len() - 1].0.clone()
            }
        });
    }
    Ok(if scattered.is_empty() {
        Gradient { axes, ..gradient }
    } else {
        scatter(gradient, &scattered, axes, is_covered, arithmetic, batch)
    })
}

/// The sum over dims that a value was repeated along.
fn summed(gradient: Gradient, dims: &[Dim], axes: Vec<Dim>, arithmetic: Arithmetic) -> Gradient {
    let dims: Vec<Dim> = dims.iter().filter(|dim| dim.len() > 1 || gradient.has(dim)).cloned().collect();
    gradient.through(Slope::default(), &dims, axes, arithmetic)
}

/// Puts the `len` entries that `read` takes at their places along `into`.
fn laid_along(mut gradient: Gradient, read: &Read, len: usize, into: &Dim, batch: &[Dim]) -> Gradient {
    let (first, mut parts) = (read.first(&gradient.axes), Vec::new());
    for &(step, target) in read.steps.iter().rev() {
        gradient = gradient.untied(target, batch);
        let part = gradient.axes[target].clone();
        if step < 0 {
            gradient = gradient.moved(|values| values.flip(&part));
        }
        parts.push(part);
    }
    let run = if len == read.len { into.clone() } else { Dim::fresh(len) };
    gradient = gradient.moved(|values| regrouped(values, &parts, std::slice::from_ref(&run)));
    if len < read.len {
        let mask = gradient.mask.take().unwrap_or_else(|| Formula::number(1.0, DType::Bool));
        gradient = Gradient { mask: Some(mask), ..gradient }.moved(|values| values.padded(&run, into, first, 0.0));
    }
    gradient
}

/// `values`, with the entries along `old` laid along `new` in row-major order.
fn regrouped(values: &Formula, old: &[Dim], new: &[Dim]) -> Formula {
    if !old.iter().any(|dim| values.has(dim)) {
        return values.clone();
    }
    if let ([old], [new]) = (old, new) {
        return values.reindexed(old, new, 0, 1);
    }
    let trailing = with_trailing(values, old);
    let levels = Levels { dims: trailing.levels.dims.clone(), shape: new.iter().map(Dim::len).collect() };
    let reshaped = graph::NodeData::moving(graph::Op::Reshape, &trailing, levels);
    with_named(&Node::from(reshaped).into(), new)
}

/// `values`, with `dims` as their positional axes.
fn with_trailing(values: &Formula, dims: &[Dim]) -> Formula {
    let others: Vec<Dim> = values.levels.dims.iter().filter(|dim| !dims.contains(dim)).cloned().collect();
    let levels = Levels::new(&others, &dims.iter().map(Dim::len).collect::<Vec<_>>());
    placed(values, levels, |dim| others.iter().chain(dims).position(|own| own == dim))
}

/// `values`, with their positional axes bound to `dims`.
fn with_named(values: &Formula, dims: &[Dim]) -> Formula {
    let levels = Levels { dims: values.levels.dims.iter().chain(dims).cloned().collect(), ..Levels::default() };
    values.viewed(AffineMap::from_axes(0..levels.rank()), levels)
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
fn scatter(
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
