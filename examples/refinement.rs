//! Iterative refinement: factorise in 16 bits, then correct the solution in 64 until it is as good as 64 allow.

use std::f64::consts::PI;
use std::hint::black_box;
use std::process::ExitCode;
use std::time::Instant;

use dimprec::prelude::*;
use dimprec_examples::{Horizontal, Lu, Outcome, Plot};

const SIZE: usize = 500;
const MOST_STEPS: usize = 40;
const TARGET: f64 = 1e-15;

/// A dense matrix whose singular values fall evenly, on a logarithmic scale, by the factor `condition`.
fn matrix(condition: f64) -> Result<Tensor> {
    prec!(dtype = f64, seed = 1 => {
        let sines = dims!(|i = SIZE, j = SIZE| ((PI * (i + 1) * (j + 1) / (SIZE + 1)).sin() * (2 / (SIZE + 1)).sqrt()).order(i, j))?;
        let orthogonal = || sines.matmul(Tensor::randn([SIZE, 1]).into_expr().sign() * &sines).eval();
        let (u, v, place) = (orthogonal()?, orthogonal()?, Tensor::randperm(SIZE)?);
        // The scale keeps the entries well inside fp16's range.
        dims!(|i, j, k| (u[i, k] * (1000 * condition.pow(-place[k] / (SIZE - 1))) * v[j, k]).sum(k).order(i, j))
    })
}

/// The backward error after each step.
fn refine(a: &Tensor, format: Format) -> Result<Vec<f64>> {
    let b = prec!(dtype = f64, seed = 2 => Tensor::randn(SIZE))?;
    let lu = Lu::new(a.to(DType::F32).eval()?.chopped(format)?)?;
    let (mut x, mut errors) = (lu.solve(&b)?, Vec::new());
    while errors.len() <= MOST_STEPS && errors.last().is_none_or(|&error| error >= TARGET / 10.0) {
        let (residual, error) = dims!(|i, j| {
            let residual = b[i] - (a[i, j] * x[j]).sum(j);
            let scale = a[i, j].abs().sum(j).max(i) * x[j].abs().max(j) + b[i].abs().max(i);
            (residual.order(i), residual.abs().max(i) / scale)
        })?;
        errors.push(error.item()?);
        dims!(x += lu.solve(&residual))?;
    }
    Ok(errors)
}

/// The same factorisation as a plain loop, to compare times with.
fn plain_lu(a: &mut [f32]) {
    for k in 0..SIZE {
        let pivot = (k..SIZE).max_by(|&i, &j| a[i * SIZE + k].abs().total_cmp(&a[j * SIZE + k].abs())).unwrap_or(k);
        (0..SIZE).for_each(|j| a.swap(k * SIZE + j, pivot * SIZE + j));
        let (above, below) = a.split_at_mut((k + 1) * SIZE);
        let pivot_row = &above[k * SIZE + k..];
        for row in below.chunks_exact_mut(SIZE) {
            row[k] /= pivot_row[0];
            let multiplier = row[k];
            row[k + 1..].iter_mut().zip(&pivot_row[1..]).for_each(|(entry, above)| *entry -= multiplier * above);
        }
    }
}

fn compare_times() -> Result<()> {
    let a = matrix(100.0)?.to(DType::F32).eval()?;
    let least_milliseconds = |run: &dyn Fn() -> Result<()>| {
        (0..7).try_fold(f64::INFINITY, |least, _| {
            let start = Instant::now();
            run().map(|()| least.min(start.elapsed().as_secs_f64() * 1e3))
        })
    };
    let emulated = least_milliseconds(&|| Lu::new(a.chopped(Format::FP16)?).map(drop))?;
    let plain = least_milliseconds(&|| a.to_vec().map(|mut a| plain_lu(black_box(&mut a))))?;
    println!("\nFactorising takes {emulated:.1} ms in emulated fp16, and {plain:.1} ms as a plain f32 loop.");
    Ok(())
}

fn run() -> Outcome {
    let mut lines = Vec::new();
    println!("{:8}{:>10}{:>8}{:>16}", "format", "condition", "steps", "backward error");
    for (format, conditions) in [(Format::FP16, &[1e1, 1e2, 1e3, 1e4][..]), (Format::BF16, &[1e1, 1e2, 1e3])] {
        for &condition in conditions {
            let errors = refine(&matrix(condition)?, format)?;
            let (steps, last) = (errors.len() - 1, errors[errors.len() - 1]);
            println!(
                "{format:8}{condition:>10}{steps:>8}{last:>16.1e}{}",
                if last < TARGET { "" } else { "  not converged" }
            );
            lines.push((format!("{format}, condition {condition}"), (0..).map(f64::from).zip(errors).collect()));
        }
    }
    compare_times()?;
    Plot {
        title: "Iterative refinement at n = 500",
        x_label: "step",
        y_label: "backward error",
        horizontal: Horizontal::Numbers,
        lines,
    }
    .save("refinement.svg")
}

fn main() -> ExitCode {
    dimprec_examples::exit(run())
}

#[test]
fn fp16_refines_to_double_precision() -> Result<()> {
    let errors = refine(&matrix(100.0)?, Format::FP16)?;
    assert!(errors[0] > 1e-5 && errors[errors.len() - 1] < TARGET, "{errors:?}");
    Ok(())
}
