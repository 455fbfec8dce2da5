//! Every kind of 8-bit format on one computation: the length of a vector, whose entries are of each magnitude in turn.

use std::process::ExitCode;

use dimprec::prelude::*;
use dimprec_examples::{Horizontal, Outcome, Plot};

const IEEE_LIKE: [&str; 5] = ["e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz", "q43"];
const POSITS: [&str; 3] = ["posit(8, 0)", "posit(8, 1)", "posit(8, 2)"];
/// More lines than these could not be told apart.
const PLOTTED: [&str; 7] = ["e4m3", "e5m2", "binary8p2se", "binary8p4se", "binary8p5se", "posit(8, 0)", "posit(8, 2)"];
const DECADES: i32 = 4;
const STEPS_PER_DECADE: i32 = 4;
const SAMPLES: usize = 2000;

fn length(x: &Tensor) -> Expr {
    expr!(|size, sample, k| x[size, sample, k].square().sum(k).sqrt().order(size, sample))
}

/// The mean relative error for each of `sizes`. A result that is wholly wrong counts as 1.
fn errors(format: Format, sizes: &Tensor) -> Result<Vec<f64>> {
    let x = prec!(dtype = f64, seed = 1 => dims!(Tensor::randn([SAMPLES, 4]) * sizes[.., NewAxis, NewAxis]))?;
    let (exact, rounded) = (length(&x), prec!(chop = (format) => length(&x)));
    dims!({
        let error = (rounded / exact - 1).abs();
        if error < 1 { error } else { 1 }.mean(1)
    })?
    .to_vec()
}

fn run() -> Outcome {
    let places = Vec::from_iter(
        (-DECADES * STEPS_PER_DECADE..=DECADES * STEPS_PER_DECADE)
            .map(|step| f64::from(step) / f64::from(STEPS_PER_DECADE)),
    );
    let sizes = Tensor::from(Vec::from_iter(places.iter().map(|&place| 10f64.powf(place))));
    let p3109 = (1..8).map(|precision| format!("binary8p{precision}se"));
    let (mut lines, each_decade) = (Vec::new(), STEPS_PER_DECADE as usize);
    println!(
        "{:14}{}",
        "error at",
        String::from_iter((-DECADES..=DECADES).map(|decade| format!("{:>7}", format!("1e{decade}"))))
    );
    for name in IEEE_LIKE.map(String::from).into_iter().chain(p3109).chain(POSITS.map(String::from)) {
        let errors = errors(name.parse()?, &sizes)?;
        println!(
            "{name:14}{}",
            String::from_iter(errors.iter().step_by(each_decade).map(|error| format!("{error:7.3}")))
        );
        if PLOTTED.contains(&&*name) {
            lines.push((name, places.iter().copied().zip(errors).collect()));
        }
    }
    let horizontal = Horizontal::Decades;
    Plot {
        title: "The length of a vector in 8 bits",
        x_label: "magnitude",
        y_label: "mean relative error",
        horizontal,
        lines,
    }
    .save("eight_bits.svg")
}

fn main() -> ExitCode {
    dimprec_examples::exit(run())
}

#[test]
fn a_posit_trades_its_ends_for_its_middle() -> Result<()> {
    let sizes = Tensor::from(vec![1.0, 300.0]);
    let (posit, float) = (errors(Format::posit(8, 2)?, &sizes)?, errors("binary8p2se".parse()?, &sizes)?);
    assert!(posit[0] < float[0] / 2.0 && posit[1] > 2.0 * posit[0], "{posit:?} and {float:?}");
    Ok(())
}
