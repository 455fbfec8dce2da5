//! A small network learns the digits with bf16 weights. Rounding to nearest loses every update of less than half
//! a step; stochastic rounding keeps them on average.

use std::process::ExitCode;

use dimprec::prelude::*;
use dimprec_examples::{Horizontal, Outcome, Plot};
use indicatif::ProgressBar;

const HIDDEN: usize = 32;
const RATE: f64 = 0.02;
const STEPS: usize = 6000;

fn loss(weights: &[Expr], images: &Tensor, labels: &Tensor) -> Expr {
    let weights: Vec<Expr> = weights.iter().map(|weights| weights.to(DType::F32)).collect();
    expr!(|n, pixel, h, class| {
        let hidden = ((images[n, pixel] * weights[0][pixel, h]).sum(pixel) + weights[1][h]).tanh();
        let logits = (hidden * weights[2][h, class]).sum(h) + weights[3][class];
        -logits.log_softmax(class).index(class, labels[n]).mean(n)
    })
}

/// The loss at each step of gradient descent.
fn train(dtype: DType, mode: Rounding, steps: usize, progress: &ProgressBar) -> Result<Vec<f64>> {
    let [images, labels] = dimprec_examples::digits().map(Tensor::load);
    let (images, labels) = (dims!(images[..500].reshape([-1, 64]) / 16)?, dims!(labels[..500])?);
    let shapes: [&[usize]; 4] = [&[64, HIDDEN], &[HIDDEN], &[HIDDEN, 10], &[10]];
    let mut weights = prec!(seed = 1 => shapes.iter().map(|&shape| dims!((Tensor::randn(shape) / 5).to(dtype))).collect::<Result<Vec<_>>>())?;
    let step = |_| {
        let (loss, gradients) = grad(|weights| loss(weights, &images, &labels), &weights.iter().collect::<Vec<_>>())?;
        for (weights, gradient) in weights.iter_mut().zip(gradients) {
            prec!(round = (mode) => dims!(weights -= RATE * gradient))?;
        }
        progress.inc(1);
        loss.item()
    };
    prec!(seed = 2 => (0..steps).map(step).collect())
}

fn run() -> Outcome {
    let runs = [
        (DType::F32, Rounding::NearestEven),
        (DType::BF16, Rounding::NearestEven),
        (DType::BF16, Rounding::Stochastic),
    ];
    let (progress, mut lines) = (ProgressBar::new((runs.len() * STEPS) as u64), Vec::new());
    for (dtype, mode) in runs {
        let (name, losses) = (format!("{dtype}, {mode}"), train(dtype, mode, STEPS, &progress)?);
        progress.suspend(|| println!("{name:20} final loss {:.4}", losses[STEPS - 1]));
        lines.push((name, (0..).map(f64::from).zip(losses).step_by(50).collect()));
    }
    progress.finish_and_clear();
    Plot {
        title: "Training on the digits",
        x_label: "step",
        y_label: "cross-entropy loss",
        horizontal: Horizontal::Numbers,
        lines,
    }
    .save("training.svg")
}

fn main() -> ExitCode {
    dimprec_examples::exit(run())
}

#[test]
fn only_nearest_rounding_falls_behind() -> Result<()> {
    let last = |dtype, mode| train(dtype, mode, 1000, &ProgressBar::hidden()).map(|losses| losses[999]);
    let single = last(DType::F32, Rounding::NearestEven)?;
    assert!(last(DType::BF16, Rounding::NearestEven)? > 1.5 * single);
    assert!(last(DType::BF16, Rounding::Stochastic)? < 1.1 * single);
    Ok(())
}
