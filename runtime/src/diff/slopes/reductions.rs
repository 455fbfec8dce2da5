//! The slopes of operations along dims. Nothing in them overflows or underflows on the way.

use super::elementwise::Slope;
use super::forward::Forward;
use crate::dim::Dim;
use crate::formula::Formula;
use crate::formula::naming::bound;
use crate::formula::statistics::{count, degrees_of_freedom, finite_shift, norm_sqr, scale};
use crate::graph::{Combine, Kind, Statistic};

/// The slope of a reduction in each entry of the input at `position`. `names` stand for the axes of the result, `all`
/// for those of the first input, and `dims` for those that are reduced.
pub(crate) fn reduction(forward: &Forward, kind: Kind, position: usize, [names, all, dims]: [&[Dim]; 3]) -> Slope {
    let node = forward.node;
    let x = || bound(&forward.operand(0), &node.inputs[0].levels, all);
    let freedom = || degrees_of_freedom(dims, &bound(&forward.operand(1), &node.levels, names));
    match kind {
        Kind::Mean => Slope::over(Formula::number(count(dims), node.dtype.real().working())),
        // A tie is shared.
        Kind::Reduce(combine @ (Combine::Max | Combine::Min)) => {
            let x = x();
            let extreme =
                forward.unrounded().map_or_else(|| x.reduce(combine, dims), |y| bound(&y, &node.levels, names));
            let is_extreme = x.eq(extreme);
            let ties = is_extreme.to(x.dtype).sum(dims).maximum(1);
            Slope { mask: Some(is_extreme), ..Slope::over(ties) }
        }
        Kind::Reduce(Combine::Prod) => Slope::times(product_of_others(&x().wide(), dims)),
        Kind::Statistic(Statistic::Norm) => {
            let x = x();
            Slope::times(direction(&(&x / scale(&x, dims)), dims))
        }
        Kind::Statistic(statistic @ (Statistic::Var | Statistic::Std)) => {
            let (deviations, scale) = deviations(&x(), dims);
            let variance = || norm_sqr(&deviations).sum(dims) / freedom();
            Slope::times(match (statistic, position) {
                (Statistic::Var, 0) => (deviations.conj() / (freedom() * 0.5)) * &scale,
                (_, 0) => direction(&deviations, dims) / freedom().sqrt(),
                (Statistic::Var, _) => variance() / freedom() * &scale * &scale,
                _ => variance().sqrt() / (freedom() * 2) * &scale,
            })
        }
        Kind::Statistic(_) => Slope::times(probabilities(&x(), dims)),
        _ => Slope::default(),
    }
}

/// The softmax, or 0 in a row that is all minus infinity.
pub(crate) fn probabilities(x: &Formula, dims: &[Dim]) -> Formula {
    let weights = (x - finite_shift(x, dims)).exp();
    let total = weights.sum(dims);
    weights * total.eq(0).select(1, &total).recip()
}

/// The conjugate of `x` over its length, or 0 at 0.
fn direction(x: &Formula, dims: &[Dim]) -> Formula {
    let square = norm_sqr(x).sum(dims);
    x.conj() / square.eq(0).select(1, &square).sqrt()
}

/// The deviations from the mean over a scale, and that scale.
fn deviations(x: &Formula, dims: &[Dim]) -> (Formula, Formula) {
    let scale = scale(x, dims);
    // Measured from one of themselves, equal values deviate by exactly 0, which from their mean they may not.
    let shifted = (x / &scale).by_parts(|part| &part - part.greatest(dims).frozen());
    (&shifted - (shifted.sum(dims) / count(dims)), scale)
}

/// The product of the entries before each one along `dim`.
pub(crate) fn earlier_product(x: &Formula, dim: &Dim) -> Formula {
    x.delayed(dim, 1, 1.0).scan(Combine::Prod, dim)
}

/// Dividing the whole product by each entry would fail at 0, and where the whole leaves the range.
fn product_of_others(x: &Formula, dims: &[Dim]) -> Formula {
    let (mut rest, mut product) = (x.clone(), Formula::number(1.0, x.dtype));
    for dim in dims {
        product = product * earlier_product(&rest, dim) * earlier_product(&rest.flip(dim), dim).flip(dim);
        rest = rest.reduce(Combine::Prod, std::slice::from_ref(dim));
    }
    product
}
