//! The transpose of a read with overlaps, gaps or borders: each place sums the entries that have read it.
//!
//! Where a value is read at `i + k`, its gradient at `a` is the sum over `k` of the incoming one at `i = a - k`, with 0
//! outside. With a stride, at `s × i + k`, the same holds for each remainder of `a` and of `k`.

use std::ops::Range;

use super::arithmetic::Arithmetic;
use super::gradient::Gradient;
use crate::dim::Dim;
use crate::dtype::DType;
use crate::formula::Formula;
use crate::formula::borders::Substitution;
use crate::formula::naming::regrouped;
use crate::graph::{Border, Combine, Elementwise, Identity, Kind, Node, Op};
use crate::rounding::is_plain;

/// The most stretches that are folded back onto an axis, each in a pass of its own.
const MOST_FOLDS: usize = 4;

/// The transpose along one axis of the source.
pub(super) struct Window {
    substitutions: Vec<Substitution>,
    summed: Vec<Dim>,
    has_gaps: bool,
    /// The dims that those leave, slowest first. Together they run over the indices from `first` on.
    parts: Vec<Dim>,
    first: i64,
    /// The indices that count, and the dim that the result has for their places.
    indices: Range<i64>,
    reached: Dim,
    /// How indices outside the axis are added to those inside; `Fail` if there are none.
    fold: Border,
}

impl Window {
    /// The window of a read at these terms, which span `indices`, of an axis with this border and length.
    pub fn of(
        mut terms: Vec<(i64, Dim)>,
        indices: Range<i64>,
        (border, len): (Border, usize),
        has_gaps: bool,
        arithmetic: Arithmetic,
    ) -> Option<Self> {
        let settings = &arithmetic.context.settings;
        let is_unit = |term: &(i64, Dim)| term.0.abs() == 1;
        // The longest dim is solved for, since the others are summed over.
        let longest = (0..terms.len()).max_by_key(|&k| (terms[k].1.len(), is_unit(&terms[k])))?;
        let (step, lead) = terms.swap_remove(longest);
        let stride = step.abs();
        // A scatter adds in the order that `accumulate` promises.
        if settings.accumulate().is_some() || (stride > 1 && (terms.len() > 1 || !terms.iter().all(is_unit))) {
            return None;
        }
        let turns_whole = border == Border::Wrap && stride == 1 && lead.len() == len;
        let (fold, counted) = match border {
            Border::Wrap if turns_whole => (Border::Fail, 0..len as i64),
            Border::Wrap | Border::Clamp => (border, indices.clone()),
            Border::Fail | Border::Pad => (Border::Fail, indices.start.max(0)..indices.end.min(len as i64)),
        };
        // A fold is a second sum, which must not be a second rounding.
        let folds_well = || {
            settings.is_plain()
                && !arithmetic.dtype.is_half()
                && fold.stretches(indices.clone(), len).nth(MOST_FOLDS).is_none()
        };
        if counted.is_empty() || (fold != Border::Fail && !folds_well()) {
            return None;
        }
        let count = |range: &Range<i64>| (range.end - range.start) as usize;
        let reached = Dim::fresh(if fold == Border::Fail { count(&counted) } else { len });

        // Each dim is taken in the direction in which the index rises.
        let rising = |(step, dim): &(i64, Dim), offset: i64, terms: Vec<(i64, Dim)>, border: Border| {
            let (sign, start) = if *step > 0 { (1, 0) } else { (-1, dim.len() as i64 - 1) };
            let terms = terms.into_iter().map(|(step, dim)| (sign * step, dim)).collect();
            Substitution { dim: dim.clone(), offset: start + sign * offset, terms, border }
        };
        let (substitutions, summed, parts, first);
        if stride == 1 {
            let place = Dim::fresh(count(&counted));
            let below: i64 = terms.iter().map(|(step, dim)| step.min(&0) * (dim.len() as i64 - 1)).sum();
            let solved =
                terms.iter().map(|(step, dim)| (-step, dim.clone())).chain([(1, place.clone())]).rev().collect();
            let border = if turns_whole { Border::Wrap } else { Border::Pad };
            substitutions = vec![rising(&(step, lead), counted.start - indices.start + below, solved, border)];
            (summed, parts, first) = (terms.into_iter().map(|(_, dim)| dim).collect(), vec![place], counted.start);
        } else {
            let inner = terms.pop().unwrap_or_else(|| (1, Dim::fresh(1)));
            let steps = Dim::fresh(inner.1.len().div_ceil(stride as usize));
            let (whole, rest) = (Dim::fresh(lead.len() + steps.len() - 1), Dim::fresh(stride as usize));
            substitutions = vec![
                rising(&(step, lead), 0, vec![(1, whole.clone()), (-1, steps.clone())], Border::Pad),
                rising(&inner, 0, vec![(stride, steps.clone()), (1, rest.clone())], Border::Pad),
            ];
            (summed, parts, first) = (vec![steps], vec![whole, rest], indices.start);
        }
        Some(Self { substitutions, summed, has_gaps, parts, first, indices: counted, reached, fold })
    }

    pub fn reached(&self) -> &Dim {
        &self.reached
    }

    /// The place in the source at which `reached` starts.
    pub fn start(&self) -> usize {
        if self.fold == Border::Fail { self.indices.start as usize } else { 0 }
    }

    /// `values` along `reached`. `plus` adds two of them, and `total` adds them up along a dim.
    fn placed(
        &self,
        values: &Formula,
        plus: impl Fn(Formula, Formula) -> Formula,
        total: impl Fn(Formula, &Dim) -> Formula,
    ) -> Formula {
        let run = Dim::fresh(self.parts.iter().map(Dim::len).product());
        let values = regrouped(values, &self.parts, std::slice::from_ref(&run));
        let from = |index: i64, dim: &Dim| values.reindexed(&run, dim, (index - self.first) as usize, 1);
        if self.fold == Border::Fail {
            return from(self.indices.start, &self.reached);
        }
        let stretches = self.fold.stretches(self.indices.clone(), self.reached.len());
        let parts = stretches.filter_map(|stretch| {
            let ((place, step), own) = (stretch.place?, Dim::fresh(stretch.indices.clone().count()));
            let part = from(stretch.indices.start, &own);
            let (part, own) = if step == 0 { (total(part, &own), Dim::fresh(1)) } else { (part, own) };
            Some(part.padded(&own, &self.reached, place as usize, 0.0))
        });
        parts.reduce(plus).unwrap_or(values)
    }
}

/// The values and the mask along each window's `reached`.
pub(super) fn transposed(gradient: Gradient, windows: &[Window], arithmetic: Arithmetic) -> Gradient {
    if windows.is_empty() {
        return gradient;
    }
    let substitutions: Vec<Substitution> = windows.iter().flat_map(|own| own.substitutions.iter().cloned()).collect();
    let summed: Vec<Dim> = windows.iter().flat_map(|own| &own.summed).cloned().collect();
    let (terms, inner) = match Contraction::of(&gradient.values).filter(|_| arithmetic.context.settings.is_plain()) {
        Some(contraction) => (contraction.substituted(&substitutions, arithmetic), contraction.summed),
        None => (gradient.values.substituted(&substitutions), Vec::new()),
    };
    let mut values = arithmetic.finish(arithmetic.sum(terms, &[inner, summed.clone()].concat()));

    let is_covered = windows.iter().all(|own| !own.has_gaps && own.fold == Border::Fail);
    let reached = gradient.mask.or_else(|| (!is_covered).then(|| Formula::number(1.0, DType::Bool)));
    let mut mask = reached.map(|mask| mask.substituted(&substitutions).any(&summed));
    for window in windows {
        let plus = |a: Formula, b: Formula| arithmetic.map(Elementwise::Add, &[&a, &b]);
        values = window.placed(&values, plus, |part, dim| arithmetic.sum(part, std::slice::from_ref(dim)));
        mask = mask.map(|mask| window.placed(&mask, |a, b| a | b, |part, dim| part.any(std::slice::from_ref(dim))));
    }
    Gradient { values, mask, axes: gradient.axes }
}

/// A sum of a product that nothing has rounded. Its factors are moved in place of its result, which is larger than they
/// are, and it then joins the window's sum. So the gradient of a convolution is a convolution.
struct Contraction {
    factors: [Formula; 2],
    summed: Vec<Dim>,
}

impl Contraction {
    fn of(values: &Node) -> Option<Self> {
        let (mut node, mut summed) = (values, Vec::new());
        loop {
            match &node.op {
                Op::Alias(Identity::Label) => {}
                Op::Written(operation) if is_plain(node) => match operation.kind {
                    Kind::Map(Elementwise::Mul) if node.levels.shape.is_empty() => {
                        return Some(Self { factors: [0, 1].map(|k| (&node.inputs[k]).into()), summed });
                    }
                    Kind::Reduce(Combine::Sum) if summed.is_empty() => {
                        let dims = &node.inputs[0].levels.dims;
                        summed = operation.axes.iter().map(|&axis| dims.get(axis).cloned()).collect::<Option<_>>()?;
                    }
                    _ => return None,
                },
                _ => return None,
            }
            node = &node.inputs[0];
        }
    }

    fn substituted(&self, substitutions: &[Substitution], arithmetic: Arithmetic) -> Formula {
        let [a, b] = [0, 1].map(|k| {
            // A dim that neither has still needs its zeros outside.
            let is_own =
                |own: &&Substitution| self.factors[k].has(&own.dim) || (k == 0 && !self.factors[1].has(&own.dim));
            self.factors[k].substituted(&substitutions.iter().filter(is_own).cloned().collect::<Vec<_>>())
        });
        arithmetic.map(Elementwise::Mul, &[&a, &b])
    }
}
