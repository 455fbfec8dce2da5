//! Newton's method on the equilibrium of burning propane, with the cost of each order of elimination.

use std::process::ExitCode;

use dimprec::prelude::*;
use dimprec_examples::{Outcome, propane};

const START: [f64; 11] = [2.0, 3.0, 20.0, 1.0, 1.0, 0.5, 0.5, 1.0, 1.0, 1.0, 31.0];

fn unknowns(x: &Tensor) -> Result<Vec<Tensor>> {
    (0..x.len()).map(|k| x.at(k).eval()).collect()
}

fn trace(order: Elimination) -> Result<Jacobian> {
    Jacobian::trace(propane::residuals, &unknowns(&START.to_vec().into())?.iter().collect::<Vec<_>>(), order)
}

/// The solution, and the length of the residual before each step.
fn solve(jacobian: &Jacobian) -> Result<(Tensor, Vec<f64>)> {
    let (mut x, mut lengths) = (Tensor::from(START.to_vec()), Vec::new());
    while lengths.last().is_none_or(|&length| length > 1e-13) && lengths.len() < 50 {
        let unknowns = unknowns(&x)?;
        let residual = stack(propane::residuals(&unknowns.iter().map(Expr::from).collect::<Vec<_>>()), 0).eval()?;
        lengths.push(residual.norm(0).eval()?.item()?);
        let blocks = jacobian.eval(&unknowns.iter().collect::<Vec<_>>())?;
        let entries: Vec<_> = (0..121).map(|entry| blocks.get(entry / 11, entry % 11).dense()).collect();
        let step = linalg::solve(&stack(entries, 0).reshape([11, 11]).eval()?, &residual)?;
        // Amounts must stay positive, so none may shrink to less than a tenth in one step.
        dims!(x = (x - step).maximum(x / 10))?;
    }
    Ok((x, lengths))
}

fn run() -> Outcome {
    println!("{:12}{:>16}{:>11}", "order", "multiplications", "additions");
    for order in [Elimination::Forward, Elimination::Reverse, Elimination::Markowitz, Elimination::Search] {
        let cost = trace(order.clone())?.cost();
        println!("{:12}{:>16}{:>11}", format!("{order:?}"), cost.muls, cost.adds);
    }
    let (x, lengths) = solve(&trace(Elimination::Markowitz)?)?;
    println!("\nstep  residual");
    lengths.iter().enumerate().for_each(|(step, length)| println!("{step:>4}{length:>10.1e}"));
    println!("\nThe ten amounts and their total: {x:.6}");
    Ok(())
}

fn main() -> ExitCode {
    dimprec_examples::exit(run())
}

#[test]
fn it_converges_quadratically() -> Result<()> {
    let (_, lengths) = solve(&trace(Elimination::Reverse)?)?;
    assert!(lengths.len() < 15 && lengths[lengths.len() - 1] <= 1e-13, "{lengths:?}");
    Ok(())
}
