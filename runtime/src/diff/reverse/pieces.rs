//! The gradients of slices of one value are kept apart until all are known, and then laid end to end. Padding each
//! with zeros would make a loop over the rows of a value take the square of its length.

use std::collections::{BTreeMap, BTreeSet};

use super::arithmetic::Arithmetic;
use super::gradient::Gradient;
use crate::dim::Dim;
use crate::dtype::DType;
use crate::formula::Formula;

/// The gradient of a box inside a value, whose sizes are those of its axes.
pub(super) struct Piece {
    pub gradient: Gradient,
    /// Where it starts along each axis; empty for a whole value.
    pub starts: Vec<usize>,
}

impl From<Gradient> for Piece {
    fn from(gradient: Gradient) -> Self {
        Self { gradient, starts: Vec::new() }
    }
}

/// What has flowed back to one value.
pub(super) struct Pieces<'a> {
    pub sizes: &'a [usize],
    pub arithmetic: Arithmetic,
    pub batch: &'a [Dim],
}

impl Pieces<'_> {
    /// The sum of `pieces`, over the whole of each axis from `axis` on.
    pub fn total(&self, pieces: Vec<Piece>, axis: usize) -> Option<Gradient> {
        let plus = |a: Gradient, b: Gradient| a.plus(b, self.arithmetic, self.batch);
        let is_short = |axis: &usize| pieces.iter().any(|piece| piece.gradient.axes[*axis].len() < self.sizes[*axis]);
        let Some(axis) = (axis..self.sizes.len()).find(is_short) else {
            return pieces.into_iter().map(|piece| piece.gradient).reduce(plus);
        };
        let mut runs = BTreeMap::<(usize, usize), Vec<Piece>>::new();
        for piece in pieces {
            let start = piece.starts.get(axis).copied().unwrap_or(0);
            runs.entry((start, piece.gradient.axes[axis].len())).or_default().push(piece);
        }
        // Runs that overlap go in different layers. Each joins the layer that ends first, if that is not past it.
        let (mut layers, mut ends) = (Vec::<Vec<(usize, Gradient)>>::new(), BTreeSet::new());
        let mut covered = 0;
        for ((start, len), pieces) in runs {
            let layer = match ends.first().copied().filter(|&(end, _)| end <= start) {
                Some(first @ (_, layer)) => {
                    ends.remove(&first);
                    layer
                }
                None => {
                    layers.push(Vec::new());
                    layers.len() - 1
                }
            };
            ends.insert((start + len, layer));
            let run = self.total(pieces, axis + 1)?;
            if run.mask.is_none() && start <= covered && !run.axes.iter().any(|dim| self.batch.contains(dim)) {
                covered = covered.max(start + len);
            }
            layers[layer].push((start, run));
        }
        let total = layers.into_iter().map(|layer| self.end_to_end(layer, axis)).reduce(plus)?;
        Some(if covered == self.sizes[axis] { Gradient { mask: None, ..total } } else { total })
    }

    /// The runs at their starts along `axis`, with nothing in the gaps.
    fn end_to_end(&self, mut runs: Vec<(usize, Gradient)>, axis: usize) -> Gradient {
        let len = self.sizes[axis];
        if runs[0].1.axes[axis].len() == len {
            return runs.swap_remove(0).1;
        }
        for other in 0..self.sizes.len() {
            if other == axis || runs.iter().any(|run| run.1.axes[other] != runs[0].1.axes[other]) {
                runs = runs.into_iter().map(|(start, run)| (start, run.untied(other, self.batch))).collect();
            }
        }
        let (mut axes, mut end) = (runs[0].1.axes.clone(), 0);
        let dtype = runs.iter().map(|run| run.1.values.dtype).fold(runs[0].1.values.dtype, DType::promote);
        let (mut values, mut masks, mut is_masked) = (Vec::new(), Vec::new(), false);
        let is_inner = runs.iter().any(|run| run.1.values.is_inner);
        let mut push = |dim: &Dim, own: Formula, mask: Option<Formula>| {
            is_masked |= mask.is_some();
            values.push((own, dim.clone()));
            masks.push((mask.unwrap_or_else(|| Formula::number(1.0, DType::Bool)), dim.clone()));
        };
        let gap = |len: usize| (Dim::fresh(len), Formula::number(0.0, dtype), Some(Formula::number(0.0, DType::Bool)));
        for (start, run) in runs.into_iter().map(|(start, run)| (start, Some(run))).chain([(len, None)]) {
            if start > end {
                let (dim, zeros, mask) = gap(start - end);
                push(&dim, zeros, mask);
            }
            if let Some(run) = run {
                axes[axis] = run.axes[axis].clone();
                let run = run.renamed(&axes);
                push(&axes[axis], run.values.to(dtype), run.mask);
                end = start + axes[axis].len();
            }
        }
        axes[axis] = Dim::fresh(len);
        let values = Formula::joined(&values, &axes[axis]).into_node().with(|data| data.is_inner = is_inner).into();
        Gradient { values, mask: is_masked.then(|| Formula::joined(&masks, &axes[axis])), axes }
    }
}
