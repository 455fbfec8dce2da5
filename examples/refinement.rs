//! Iterative refinement: factorise in 16 bits, then correct the solution in 64 until it is as good as 64 allow.
//! Where the factors are too rough to correct with, GMRES in 32 bits takes them as its preconditioner.

use std::f64::consts::PI;
use std::process::ExitCode;

use dimprec::linalg::Triangle;
use dimprec::prelude::*;
use dimprec_examples::{Horizontal, Outcome, Plot};

const SIZE: usize = 500;
const MOST_STEPS: usize = 40;
const MOST_VECTORS: usize = 60;
const GMRES_TOLERANCE: f64 = 1e-4;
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

/// The factors of a matrix in a narrow format, which solve in the arithmetic of the scope.
struct Factors(Tensor, Tensor, Tensor);

impl Factors {
    fn solve(&self, b: &Tensor) -> Result<Tensor> {
        let halfway = linalg::solve_triangular(&self.1, &dims!(b[self.0])?, Triangle::UnitLower)?;
        linalg::solve_triangular(&self.2, &halfway, Triangle::Upper)
    }

    /// GMRES in `f32`, with these as its preconditioner. That product, as the residual, is taken in `f64`.
    fn solve_by_gmres(&self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        let preconditioned = |v: Expr| self.solve(&v.eval()?)?.to(DType::F32).eval();
        let first = preconditioned(b.expr())?;
        let (mut basis, mut h) =
            (Tensor::zeros([MOST_VECTORS + 1, SIZE])?, Tensor::zeros([MOST_VECTORS + 1, MOST_VECTORS])?);
        dims!(basis[0] = first / first.norm(0))?;
        for k in 0.. {
            let (known, mut w) = (dims!(basis[..=k])?, preconditioned(a.matmul(basis.at(k)))?);
            // One pass of Gram and Schmidt leaves too much behind.
            for _ in 0..2 {
                let parts = known.matmul(&w).eval()?;
                dims!(w -= parts.matmul(known))?;
                dims!(h[..=k, k] += parts)?;
            }
            dims!(h[k + 1, k] = w.norm(0))?;
            dims!(basis[k + 1] = w / w.norm(0))?;
            let (q, r) = linalg::qr(&dims!(h[..k + 2, ..=k])?)?;
            let left = dims!((q.matmul(q[0]) - Tensor::eye(k + 2)[0]).norm(0))?.item::<f64>()?;
            if left < GMRES_TOLERANCE || k + 1 == MOST_VECTORS {
                let y = linalg::solve_triangular(&r, &dims!(q[0] * first.norm(0))?, Triangle::Upper)?;
                return y.matmul(&known).to(DType::F64).eval();
            }
        }
        unreachable!("the last vector ends the loop")
    }
}

/// The backward error after each step.
fn refine(a: &Tensor, format: Format, uses_gmres: bool) -> Result<Vec<f64>> {
    let b = prec!(dtype = f64, seed = 2 => Tensor::randn(SIZE))?;
    let (rows, l, u) = prec!(chop = (format) => linalg::lu(a))?;
    let factors = Factors(rows, l, u);
    let (mut x, mut errors) = (factors.solve(&b)?, Vec::new());
    let most_steps = if uses_gmres { MOST_STEPS / 5 } else { MOST_STEPS };
    while errors.len() <= most_steps && errors.last().is_none_or(|&error| error >= TARGET / 10.0) {
        let (residual, error) = dims!(|i, j| {
            let residual = b[i] - (a[i, j] * x[j]).sum(j);
            let scale = a[i, j].abs().sum(j).max(i) * x[j].abs().max(j) + b[i].abs().max(i);
            (residual.order(i), residual.abs().max(i) / scale)
        })?;
        errors.push(error.item()?);
        let correction = if uses_gmres { factors.solve_by_gmres(a, &residual)? } else { factors.solve(&residual)? };
        dims!(x += correction)?;
    }
    Ok(errors)
}

fn run() -> Outcome {
    let mut lines = Vec::new();
    println!("{:8}{:8}{:>10}{:>8}{:>16}", "format", "solver", "condition", "steps", "backward error");
    for (format, condition) in [(Format::FP16, 1e2), (Format::FP16, 1e4), (Format::BF16, 1e2)] {
        let a = matrix(condition)?;
        for solver in ["LU", "GMRES"] {
            let errors = refine(&a, format, solver == "GMRES")?;
            let (steps, last) = (errors.len() - 1, errors[errors.len() - 1]);
            let remark = if last < TARGET { "" } else { "  not converged" };
            println!("{format:8}{solver:8}{condition:>10}{steps:>8}{last:>16.1e}{remark}");
            lines.push((
                format!("{format} {solver}, condition {condition}"),
                (0..).map(f64::from).zip(errors).collect(),
            ));
        }
    }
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
    let errors = refine(&matrix(100.0)?, Format::FP16, false)?;
    assert!(errors[0] > 1e-5 && errors[errors.len() - 1] < TARGET, "{errors:?}");
    Ok(())
}

#[test]
fn gmres_refines_from_bf16() -> Result<()> {
    let errors = refine(&matrix(100.0)?, Format::BF16, true)?;
    assert!(errors[0] > 1e-4 && errors[errors.len() - 1] < TARGET, "{errors:?}");
    Ok(())
}
