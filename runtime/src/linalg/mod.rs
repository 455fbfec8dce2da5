//! Factorisations in which every step is rounded.
//!
//! Each takes tensors whose last two positional axes are the matrix, and is batched over their other axes and dims. It
//! runs in the arithmetic of the scope, or else of an operand's chop or 16-bit dtype. The manual gives the order of
//! the operations.
//!
//! ```
//! use dimprec::prelude::*;
//!
//! let (a, b) = (tensor![[4.0, 1.0], [1.0, 3.0]], tensor![1.0, 2.0]);
//! assert_eq!(prec!(chop = e4m3 => linalg::solve(&a, &b))?.to_vec::<f32>()?, [0.09375, 0.625]);
//! # Ok::<(), Error>(())
//! ```

mod elimination;
mod householder;
mod jacobi;
mod setting;
mod windows;

use setting::Setting;

use crate::error::{Result, blaming, ensure};
use crate::expr::{Ellipsis, Structure};
use crate::tensor::Tensor;

/// The part of a matrix that [`solve_triangular`] reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Triangle {
    /// The diagonal and what is below it.
    Lower,
    /// What is below the diagonal, which is taken to be all ones.
    UnitLower,
    /// The diagonal and what is above it.
    Upper,
}

/// `(rows, l, u)`, where `a[rows] = l u` and `l` has ones on its diagonal. Each pivot is the largest of its column.
///
/// # Errors
/// If a pivot is 0, or a step gives a value that is not finite. The message names the step.
#[track_caller]
pub fn lu(a: &Tensor) -> Result<(Tensor, Tensor, Tensor)> {
    run("lu", [a], |setting, [a]| elimination::lu(setting, &a)).map(|[rows, l, u]| (rows, l, u))
}

/// The lower factor of a Hermitian matrix, of which only the lower triangle is read.
///
/// # Errors
/// If the matrix is not square, or is not positive definite in this arithmetic. The message names the step.
#[track_caller]
pub fn cholesky(a: &Tensor) -> Result<Tensor> {
    run("cholesky", [a], |setting, [a]| Ok([elimination::cholesky(setting, &setting.square(a)?)?])).map(|[l]| l)
}

/// The thin `(q, r)`, with the signs that LAPACK gives.
///
/// # Errors
/// If a step gives a value that is not finite. The message names the step.
#[track_caller]
pub fn qr(a: &Tensor) -> Result<(Tensor, Tensor)> {
    run("qr", [a], |setting, [a]| householder::qr(setting, &a)).map(Into::into)
}

/// The `x` of `a x = b`, by [`lu`]. A `b` with one positional axis is a vector, and any other a matrix.
///
/// # Errors
/// As [`lu`], or if the shapes do not fit.
#[track_caller]
pub fn solve(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    solving("solve", a, b, |setting, a, b| {
        let [rows, l, u] = elimination::lu(setting, a)?;
        let halfway = elimination::substituted(setting, &l, &b.at(rows).eval()?, Triangle::UnitLower)?;
        elimination::substituted(setting, &u, &halfway, Triangle::Upper)
    })
}

/// As [`solve`], for one triangle of `a`. The rest of it is not read.
///
/// # Errors
/// If the shapes do not fit, the diagonal has a 0, or a step gives a value that is not finite.
#[track_caller]
pub fn solve_triangular(a: &Tensor, b: &Tensor, triangle: Triangle) -> Result<Tensor> {
    solving("solve_triangular", a, b, |setting, a, b| elimination::substituted(setting, a, b, triangle))
}

/// `(values, vectors)` of a Hermitian matrix, of which only the lower triangle is read. The values ascend, and the
/// vectors are columns.
///
/// # Errors
/// If the matrix is not square, a value is not finite, or the sweeps do not converge in this arithmetic.
#[track_caller]
pub fn eigh(a: &Tensor) -> Result<(Tensor, Tensor)> {
    run("eigh", [a], |setting, [a]| jacobi::eigh(setting, &setting.square(a)?)).map(Into::into)
}

/// The thin `(u, s, vh)`, where `a = u diag(s) vh` and `s` descends.
///
/// # Errors
/// If a value is not finite, or the sweeps do not converge in this arithmetic.
#[track_caller]
pub fn svd(a: &Tensor) -> Result<(Tensor, Tensor, Tensor)> {
    run("svd", [a], |setting, [a]| jacobi::svd(setting, &a)).map(Into::into)
}

/// Gives `job` each operand as one matrix, rounded, with dims for the batch.
#[track_caller]
fn run<const N: usize, const M: usize>(
    name: &'static str,
    operands: [&Tensor; N],
    job: impl FnOnce(&Setting, [Tensor; N]) -> Result<[Tensor; M]>,
) -> Result<[Tensor; M]> {
    let site = crate::error::Site::caller();
    let outcome = Setting::of(name, &operands).and_then(|setting| {
        let _scope = setting.enter();
        let matrices = all(operands.map(|operand| setting.matrix(operand)))?;
        all(job(&setting, matrices)?.map(|result| setting.result(&result)))
    });
    outcome.map_err(|error| error.at(site))
}

fn all<T, const N: usize>(results: [Result<T>; N]) -> Result<[T; N]> {
    match results.iter().find_map(|result| result.as_ref().err()) {
        Some(error) => Err(error.clone()),
        None => Ok(results.map(|result| result.unwrap_or_else(|_| unreachable!("none is an error")))),
    }
}

#[track_caller]
fn solving(
    name: &'static str,
    a: &Tensor,
    b: &Tensor,
    job: impl FnOnce(&Setting, &Tensor, &Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    let is_vector = b.shape().len() == 1;
    let columns = if is_vector { blaming(|| b.at((.., crate::NewAxis)).eval())? } else { b.clone() };
    let [x] = run(name, [a, &columns], |setting, [a, b]| {
        let (a, rows) = (setting.square(a)?, b.shape()[0]);
        ensure!(
            a.shape()[0] == rows,
            ShapeMismatch,
            "`{name}`: the matrix is {:?}, but the right side has {rows} rows",
            a.shape()
        );
        Ok([job(setting, &a, &b)?])
    })?;
    if is_vector { x.at((Ellipsis, 0)).eval() } else { Ok(x) }
}
