//! The harmonic series diverges, but rounded to nearest it stalls. Stochastic rounding keeps it going.

use std::process::ExitCode;

use dimprec::prelude::*;
use dimprec_examples::{Horizontal, Outcome, Plot};

const TERMS: usize = 10_000_000;

/// Every partial sum, with the terms and the sums rounded.
fn partial_sums(chop: Chop, terms: usize) -> Result<Tensor> {
    prec!(chop = (chop), accumulate = (chop.format()), seed = 1 => dims!(|n = terms| (1 / (n + 1)).cumsum(n).order(n)))
}

fn run() -> Outcome {
    let samples = dims!(Tensor::logspace(0, 7, 57).round().to(DType::I64))?;
    let mut lines = Vec::new();
    println!("{:18}{:>26}{:>16}", "rounding", "sum of 10^7 terms", "last grows at");
    let chops = [Format::BF16, Format::FP16, Format::FP32]
        .map(|format| [Chop::new(format), Chop::new(format).rounding(Rounding::Stochastic)]);
    for chop in chops.into_iter().flatten().chain([Chop::new(Format::FP64)]) {
        let sums = partial_sums(chop, TERMS)?;
        let (total, stall, sampled) = dims!((sums[-1], sums.argmax(0) + 1, sums[samples - 1]))?;
        println!("{chop:18}{:>26.21}{:>16}", total.item::<f64>()?, stall.item::<i64>()?);
        lines.push((chop.to_string(), samples.to_vec()?.into_iter().map(f64::log10).zip(sampled.to_vec()?).collect()));
    }
    Plot {
        title: "The harmonic series",
        x_label: "terms",
        y_label: "partial sum",
        horizontal: Horizontal::Decades,
        lines,
    }
    .save("harmonic.svg")
}

fn main() -> ExitCode {
    dimprec_examples::exit(run())
}

#[test]
fn stochastic_rounding_does_not_stall() -> Result<()> {
    let total =
        |mode: Rounding| partial_sums(Chop::new(Format::FP16).rounding(mode), 100_000)?.at(-1).eval()?.item::<f64>();
    assert_eq!(total(Rounding::NearestEven)?, 7.085_937_5);
    assert!((total(Rounding::Stochastic)? - 12.09).abs() < 0.8);
    Ok(())
}
