//! From "my result is wrong in fp8" to the line at fault. `docs/debugging.md` walks through it.

use std::process::ExitCode;

use dimprec::prelude::*;
use dimprec_examples::{Horizontal, Outcome, Plot};

const FORMATS: [Format; 5] = [Format::FP32, Format::FP16, Format::BF16, Format::E4M3, Format::E5M2];

fn standardised(x: &Tensor) -> Expr {
    expr!(|row, k| {
        let mean = x[row, k].mean(k);
        let mean_square = x[row, k].square().mean(k);
        let variance = mean_square - mean.square();
        ((x[row, k] - mean) / (variance.abs() + 0.01).sqrt()).order(row, k)
    })
}

fn standardised_in_two_passes(x: &Tensor) -> Expr {
    expr!(|row, k| {
        let centred = x[row, k] - x[row, k].mean(k);
        (centred / (centred.square().mean(k) + 0.01).sqrt()).order(row, k)
    })
}

fn data() -> Result<Tensor> {
    prec!(seed = 1 => dims!(Tensor::randn([64, 256]) + 5))
}

fn run() -> Outcome {
    let x = data()?;
    let before = sweep(FORMATS, || standardised(&x))?;
    println!("{before}\n{}", prec!(chop = e4m3 => standardised(&x)).audit()?);
    let after = sweep(FORMATS, || standardised_in_two_passes(&x))?;
    println!("{after}");

    let line = |name: &str, sweep: dimprec::Sweep| {
        (name.to_owned(), (0..).map(f64::from).zip(sweep.rows.iter().map(|row| row.relative_error)).collect())
    };
    let (horizontal, lines) = (
        Horizontal::Names(FORMATS.map(|format| format.to_string()).into()),
        vec![line("one pass", before), line("two passes", after)],
    );
    Plot {
        title: "Standardising rows: error by format",
        x_label: "format",
        y_label: "relative error",
        horizontal,
        lines,
    }
    .save("diagnose.svg")
}

fn main() -> ExitCode {
    dimprec_examples::exit(run())
}

#[test]
fn the_audit_blames_the_variance() -> Result<()> {
    let audit = prec!(chop = e4m3 => standardised(&data()?)).audit()?;
    let line = audit.worst().map(|row| include_str!("diagnose.rs").lines().nth(row.location.line() as usize - 1));
    assert!(line.flatten().is_some_and(|line| line.contains("let variance")), "{audit}");
    Ok(())
}
