//! NumPy's `einsum`, as dims.

use std::collections::BTreeMap;

use super::join::Parts;
use super::reduce::Reductions;
use super::structure::Structure;
use crate::dim::Dim;
use crate::error::{Result, blaming, ensure, error};
use crate::expr::axes::Named;
use crate::expr::nodes::item::Item;
use crate::expr::operands::{Ellipsis, Expr};

/// Stands for `...` among the labels.
const DOTS: char = '…';

/// A contraction written as in NumPy, with implicit outputs, diagonals, `...` and stretching of size 1.
///
/// ```
/// # use dimprec::prelude::*;
/// let a = tensor![[1, 2], [3, 4]];
/// assert_eq!(einsum("ij,jk->ik", (&a, &a)).eval()?.to_vec::<i64>()?, [7, 10, 15, 22]);
/// assert_eq!(einsum("ii", [&a]).eval()?.item::<i64>()?, 5);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn einsum(spec: &str, operands: impl Parts) -> Expr {
    contract(spec, operands.to_parts().into_iter().map(|part| part.0).collect())
}

#[track_caller]
fn contract(spec: &str, operands: Vec<Expr>) -> Expr {
    let bound = match blaming(|| bind(spec, &operands)) {
        Ok(bound) => bound,
        Err(error) => return Expr::of(Err(error)),
    };
    let mut factors = bound.factors.into_iter();
    let mut product = factors.next().unwrap_or_else(|| 1.into());
    for factor in factors {
        product = product * factor;
    }
    let total = if bound.summed.is_empty() { product } else { product.sum(bound.summed) };
    total.order(bound.output)
}

struct Bound {
    factors: Vec<Expr>,
    summed: Vec<Dim>,
    output: Vec<Named>,
}

fn labels(term: &str, spec: &str) -> Result<Vec<char>> {
    let stray = term.replace("...", "").chars().find(|label| !label.is_ascii_alphabetic());
    stray.map_or(Ok(()), |stray| {
        Err(error!(Invalid, "einsum {spec:?}: {stray:?} is not a letter, `...`, `,` or `->`"))
    })?;
    ensure!(term.matches("...").count() <= 1, MultipleEllipsis, "einsum {spec:?}: `{term}` has more than one `...`");
    Ok(term.replace("...", &DOTS.to_string()).chars().collect())
}

fn bind(spec: &str, operands: &[Expr]) -> Result<Bound> {
    let text = spec.replace(' ', "");
    let (inputs, output) = text.split_once("->").map_or((&text[..], None), |(inputs, output)| (inputs, Some(output)));
    let terms = inputs.split(',').map(|term| labels(term, spec)).collect::<Result<Vec<_>>>()?;
    ensure!(
        terms.len() == operands.len(),
        Invalid,
        "einsum {spec:?} names {} operands, but {} were given",
        terms.len(),
        operands.len()
    );

    // Per label, its size and how often it appears. Per operand, the size at each of its labels.
    let mut seen = BTreeMap::<char, (usize, usize)>::new();
    let (mut met, mut has_spare_axes) = (Vec::new(), false);
    for (term, operand) in terms.iter().zip(operands) {
        let (shape, dots) = (operand.shape()?, term.iter().position(|&label| label == DOTS));
        let fits = if dots.is_some() { shape.len() + 1 >= term.len() } else { shape.len() == term.len() };
        ensure!(fits, ShapeMismatch, "einsum {spec:?}: `{}` does not fit the shape {shape:?}", String::from_iter(term));
        has_spare_axes |= dots.is_some() && shape.len() >= term.len();
        let size = |at: usize| match dots {
            Some(dots) if at == dots => 1,
            Some(dots) if at > dots => shape[shape.len() + at - term.len()],
            _ => shape[at],
        };
        for (at, &label) in term.iter().enumerate().filter(|(_, label)| **label != DOTS) {
            let ((known, count), own) = (seen.entry(label).or_insert((1, 0)), size(at));
            let is_diagonal_even =
                term[..at].iter().position(|&other| other == label).is_none_or(|other| size(other) == own);
            ensure!(
                is_diagonal_even && (*known == own || *known == 1 || own == 1),
                SizeMismatch,
                "einsum {spec:?}: `{label}` has sizes {known} and {own}"
            );
            (*known, *count) = (if own == 1 { *known } else { own }, *count + 1);
        }
        met.push((0..term.len()).map(size).collect::<Vec<_>>());
    }

    let lone =
        || [DOTS].into_iter().chain(seen.iter().filter(|(_, seen)| seen.1 == 1).map(|(&label, _)| label)).collect();
    let output: Vec<char> = output.map_or_else(|| Ok(lone()), |output| labels(output, spec))?;
    ensure!(
        !has_spare_axes || output.contains(&DOTS),
        ShapeMismatch,
        "einsum {spec:?}: the output needs `...` for the axes that `...` takes"
    );
    let dims: BTreeMap<char, Dim> =
        seen.iter().map(|(&label, seen)| (label, Dim::sized(label.to_string(), seen.0))).collect();
    let item = |(label, &size): (&char, &usize)| match dims.get(label) {
        Some(dim) if dim.size() == Some(size) => Item::of(dim),
        Some(_) => Item::of(0),
        None => Item::of(Ellipsis),
    };
    let factors = operands
        .iter()
        .zip(&terms)
        .zip(&met)
        .map(|((operand, term), sizes)| operand.at(term.iter().zip(sizes).map(item).collect::<Vec<_>>()));
    let axis = |label: &char| match dims.get(label) {
        Some(dim) => Ok(Named::of(dim)),
        None if *label == DOTS => Ok(Named::of(&..)),
        None => Err(error!(BadAxis, "einsum {spec:?}: no operand has the output's `{label}`")),
    };
    let summed = dims.iter().filter(|(label, _)| !output.contains(label)).map(|(_, dim)| dim.clone()).collect();
    Ok(Bound { factors: factors.collect(), summed, output: output.iter().map(axis).collect::<Result<_>>()? })
}
