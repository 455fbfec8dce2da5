//! A loss that carries a dim gives a gradient for each entry of it.

use dimprec::prelude::*;
use dimprec_tests::uniform;

use super::{Failures, Loss, slope, unit};

const EXAMPLES: usize = 4;
const WEIGHTS: usize = 3;

/// From the weights, the examples and the dim that runs over those.
type BatchLoss = fn(&Expr, &Tensor, &Dim) -> Expr;

fn score(w: &Expr, data: &Tensor, n: &Dim) -> Expr {
    (data.at(n) * w).sum(0).tanh()
}

const LOSSES: [(&str, BatchLoss); 14] = [
    ("bound from the data", score),
    ("bound from a computed value", |w, data, n| data.matmul(w).tanh().at(n)),
    ("bound twice", |w, data, n| data.matmul(w).sin().at(n) * score(w, data, n)),
    ("bound from the variable", |w, _, n| cat((w, w.at(..1)), 0).at(n).exp()),
    ("gathered", |w, _, n| w.exp().at(tensor![2, 0, 2, 1].at(n))),
    ("only repeated", |w, _, n| w.norm(0).expand(n)),
    ("with a term that all share", |w, data, n| score(w, data, n) + w.square().sum(0)),
    ("less the mean", |w, data, n| (score(w, data, n) - score(w, data, n).mean(n)).square()),
    ("a softmax over the dim", |w, data, n| score(w, data, n).softmax(n)),
    ("a running sum over the dim", |w, data, n| score(w, data, n).cumsum(n).square()),
    ("flipped", |w, data, n| score(w, data, n).flip(n) * score(w, data, n)),
    ("sorted", |w, data, n| score(w, data, n).sort(n)),
    ("mixed before it is bound", |w, data, n| data.matmul(w).log_softmax(0).at(n)),
    ("ordered and bound again", |w, data, n| score(w, data, n).order(n).cumprod(0).at(n)),
];

fn inputs() -> (Tensor, Tensor, Dim) {
    (Tensor::from(uniform(WEIGHTS, 1)), Tensor::from(uniform([EXAMPLES, WEIGHTS], 2)), Dim::sized("n", EXAMPLES))
}

/// Compares `gradient`, for each loss, with the differences of each of its entries.
fn check(gradient: impl Fn(Loss, &Tensor) -> Expr) {
    let (mut failures, (w, data, n)) = (Failures::default(), inputs());
    for (name, loss) in LOSSES {
        let column = |at: usize| slope(|shift| loss(&(&w + unit(&w, at) * shift), &data, &n).order(&n));
        let want = stack((0..WEIGHTS).map(column).collect::<Vec<_>>(), 1);
        failures.compare(name, gradient(&|w| loss(w, &data, &n), &w).order(&n), want);
    }
    failures.assert_none();
}

#[test]
fn by_grad() {
    check(|loss, w| grad(|x| loss(&x[0]), &[w]).map(|(_, mut gradients)| gradients.remove(0)).into_expr());
}

#[test]
fn by_gradient() {
    check(|loss, w| {
        let w = w.variable();
        loss(&w).gradient(&w)
    });
}

#[test]
fn by_tangent() {
    check(|loss, point| {
        let w = point.variable();
        stack((0..WEIGHTS).map(|at| loss(&w).tangent(&w, unit(point, at).expr())).collect::<Vec<_>>(), 0)
    });
}

#[test]
fn two_dims_give_a_gradient_for_each_pair() {
    let (mut failures, (point, data, n), m) = (Failures::default(), inputs(), Dim::new("m"));
    let loss = |w: &Expr| score(w, &data, &n) * w.exp().at(&m);
    let column = |at: usize| slope(|shift| loss(&(&point + unit(&point, at) * shift)).order((&n, &m)));
    let w = point.variable();
    failures.compare("the gradient", loss(&w).gradient(&w).order((&n, &m)), stack([0, 1, 2].map(column), 2));
    failures.assert_none();
}

#[test]
fn the_gradients_of_the_entries_can_be_differentiated() {
    let (mut failures, (point, data, n)) = (Failures::default(), inputs());
    for (name, loss) in LOSSES {
        let penalty = |w: &Expr| loss(w, &data, &n).gradient(w).square().sum(0).sum(&n);
        let entry = |at: usize| slope(|shift| penalty(&(&point + unit(&point, at) * shift).eval().unwrap().variable()));
        let w = point.variable();
        failures.compare(name, penalty(&w).gradient(&w), stack([0, 1, 2].map(entry), 0));
    }
    failures.assert_none();
}

#[test]
fn a_variable_that_carries_the_dim_keeps_it() -> Result<()> {
    let (mut failures, (w, data, n)) = (Failures::default(), inputs());
    let x = data.at(&n).eval()?.variable();
    let loss = (x.sin() * &w).sum(0);
    failures.compare("each entry's own", loss.gradient(&x).order(&n), data.cos() * &w);
    failures.compare("that of their sum", loss.sum(&n).gradient(&x).order(&n), data.cos() * &w);
    let mixed = loss.logsumexp(&n).gradient(&x).order(&n);
    failures.compare("that of a mixture", mixed, (loss.softmax(&n) * x.cos() * &w).order(&n));
    failures.assert_none();
    Ok(())
}
