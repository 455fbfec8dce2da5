//! A small transformer learns the digits with Adam, in four arithmetics. One compiled function is a whole step, and the
//! model's code is the same in all of them.

use std::process::ExitCode;

use dimprec::prelude::*;
use dimprec_examples::{Horizontal, Outcome, Plot};
use indicatif::ProgressBar;

/// An image is 8 tokens, one for each row of 8 pixels.
const ROWS: usize = 8;
const WIDTH: usize = 32;
const HEADS: usize = 2;
const CLASSES: usize = 10;
/// The embedding of pixels and of places; queries, keys, values and their mix; the perceptron; and the head.
const SHAPES: [[usize; 2]; 9] = [
    [WIDTH, ROWS],
    [ROWS, WIDTH],
    [WIDTH, WIDTH],
    [WIDTH, WIDTH],
    [WIDTH, WIDTH],
    [WIDTH, WIDTH],
    [2 * WIDTH, WIDTH],
    [WIDTH, 2 * WIDTH],
    [CLASSES, WIDTH],
];

const BATCH: usize = 256;
const STEPS: usize = 1000;
const RATE: f64 = 0.005;
/// How much of the mean gradient, and of the mean square, a step keeps.
const KEPT: [f64; 2] = [0.9, 0.99];
/// The loss is plotted as the mean of this many steps.
const SMOOTHED: usize = 20;

const RECIPES: [(&str, &str); 4] = [
    ("f32", ""),
    ("fp8", "block/*: factors = e4m3, gradients = e5m2"),
    ("fp8, scaled", "block/*: factors = absmax(e4m3), gradients = absmax(e5m2)"),
    ("NVFP4", "block/*: factors = nvfp4, gradients = nvfp4 stochastic"),
];

fn linear(name: &str, x: &Expr, weight: &Expr) -> Expr {
    prec!(name = name => expr!(|n, s, i, o| (x[n, s, i] * weight[o, i]).sum(i).order(n, s, o)))
}

fn normalised(x: &Expr) -> Expr {
    expr!(|n, s, c| (x[n, s, c] * (x[n, s, c].square().mean(c) + 1e-5).rsqrt()).order(n, s, c))
}

fn block(x: &Expr, weights: &[Expr]) -> Expr {
    let input = normalised(x);
    let [q, k, v] = [("q", 0), ("k", 1), ("v", 2)].map(|(name, number)| linear(name, &input, &weights[number]));
    let mixed = expr!(|n, s, t, h = HEADS, f| {
        let scores = (q[n, s, (h, f)] * k[n, t, (h, f)]).sum(f) / size(f).sqrt();
        (scores.softmax(t) * v[n, t, (h, f)]).sum(t).order(n, s, (h, f))
    });
    let x = x + linear("out", &mixed, &weights[3]);
    &x + linear("down", &linear("up", &normalised(&x), &weights[4]).relu(), &weights[5])
}

fn loss(weights: &[Expr], images: &Expr, labels: &Expr) -> Expr {
    let x = linear("embed", images, &weights[0]) + &weights[1];
    let x = prec!(name = "block" => block(&x, &weights[2..8]));
    let logits = linear("head", &normalised(&x), &weights[8]).mean(1);
    expr!(|n, class| -logits[n, class].log_softmax(class).index(class, labels[n]).mean(n))
}

/// From the weights, their two means, the number of the step and the batch, to the next three and the loss.
fn adam(state: &[Expr], images: &Tensor, labels: &Tensor) -> Vec<Expr> {
    let count = SHAPES.len();
    let (weights, step, batch) = (&state[..count], &state[3 * count], &state[3 * count + 1]);
    let loss = loss(weights, &expr!(|n| images[batch[n]].order(n)), &expr!(|n| labels[batch[n]].order(n)));
    let mut next = state[..3 * count].to_vec();
    for (k, gradient) in loss.gradients(weights).into_iter().enumerate() {
        let mean = KEPT[0] * &state[count + k] + (1.0 - KEPT[0]) * &gradient;
        let square = KEPT[1] * &state[2 * count + k] + (1.0 - KEPT[1]) * gradient.square();
        let [full_mean, full_square] =
            [(&mean, KEPT[0]), (&square, KEPT[1])].map(|(own, kept)| expr!(own / (1 - kept.pow(step))));
        next[k] = &weights[k] - RATE * full_mean / (full_square.sqrt() + 1e-8);
        (next[count + k], next[2 * count + k]) = (mean, square);
    }
    next.push(loss);
    next
}

/// The loss at each step.
fn train(recipe: &Recipe, steps: usize, progress: &ProgressBar) -> Result<Vec<f64>> {
    let [images, labels] = dimprec_examples::digits().map(Tensor::load);
    let (images, labels) = (dims!(images.reshape([-1, 8, 8]) / 16)?, labels?);
    let weights = SHAPES.iter().map(|&shape| dims!(Tensor::randn(shape) / (shape[1] as f64).sqrt()));
    let mut state =
        weights.chain([SHAPES, SHAPES].concat().into_iter().map(Tensor::zeros)).collect::<Result<Vec<_>>>()?;
    let given = |step: usize| Ok([Tensor::scalar(step as f64)?, Tensor::randint(0, labels.len() as i64, BATCH)?]);

    let first: [Tensor; 2] = given(1)?;
    let like: Vec<&Tensor> = state.iter().chain(&first).collect();
    let step = prec!(recipe = (recipe) => compile(|state| adam(state, &images, &labels), &like))?;
    let mut losses = Vec::new();
    for number in 1..=steps {
        state = step.call(&Vec::from_iter(state.iter().chain(&given(number)?)))?;
        losses.extend(state.pop().map(|loss| loss.item::<f64>()).transpose()?);
        progress.inc(1);
    }
    Ok(losses)
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn run() -> Outcome {
    let (progress, mut lines) = (ProgressBar::new((RECIPES.len() * STEPS) as u64), Vec::new());
    for (name, recipe) in RECIPES {
        let losses = prec!(seed = 1 => train(&recipe.parse()?, STEPS, &progress))?;
        progress.suspend(|| println!("{name:12} final loss {:.5}", mean(&losses[STEPS - SMOOTHED..])));
        let points = (1..).zip(losses.chunks(SMOOTHED)).map(|(k, losses)| ((k * SMOOTHED) as f64, mean(losses)));
        lines.push((name.to_owned(), points.collect()));
    }
    progress.finish_and_clear();
    let horizontal = Horizontal::Numbers;
    Plot { title: "A transformer on the digits", x_label: "step", y_label: "cross-entropy loss", horizontal, lines }
        .save("training.svg")
}

fn main() -> ExitCode {
    dimprec_examples::exit(run())
}

#[test]
fn each_arithmetic_learns_in_its_own_way() -> Result<()> {
    let mut lasts = Vec::new();
    for (name, recipe) in RECIPES {
        let losses = prec!(seed = 1 => train(&recipe.parse()?, 40, &ProgressBar::hidden()))?;
        assert!(losses[39] < 0.6 * losses[0], "{name}: {losses:?}");
        assert!(!lasts.contains(&losses[39]), "{name} rounds as another does");
        lasts.push(losses[39]);
    }
    Ok(())
}
