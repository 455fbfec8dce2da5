//! The factorisations, against the manual's algorithms as scalar loops, and against NumPy.

use dimprec::linalg::{Triangle, cholesky, eigh, lu, qr, solve, solve_triangular, svd};
use dimprec::num_traits::{Float, Zero};
use dimprec::prelude::*;
use dimprec_tests::{assert_error, uniform, values};

use crate::file;

type Matrix = Vec<Vec<Real>>;

fn scalars(matrix: &Tensor) -> Matrix {
    values(matrix).chunks(matrix.shape()[1]).map(|row| row.iter().map(|&x| x.into()).collect()).collect()
}

fn flat(matrix: &[Vec<Real>], keeps: fn(usize, usize) -> bool) -> Vec<f64> {
    let row = |(i, row): (usize, &Vec<Real>)| {
        Vec::from_iter(row.iter().enumerate().map(|(j, x)| if keeps(i, j) { x.get() } else { 0.0 }))
    };
    matrix.iter().enumerate().flat_map(row).collect()
}

/// Row `i` less `factor` times `other`, from column `first` on.
fn take_away(a: &mut Matrix, i: usize, first: usize, factor: Real, other: &[Real]) {
    a[i].iter_mut().zip(other).skip(first).for_each(|(entry, other)| *entry -= factor * other);
}

fn scalar_lu(mut a: Matrix) -> Matrix {
    for k in 0..a.len() {
        let pivot = (k..a.len()).fold(k, |best, i| if a[i][k].abs() > a[best][k].abs() { i } else { best });
        a.swap(k, pivot);
        let row = a[k].clone();
        for i in k + 1..a.len() {
            a[i][k] /= row[k];
            let multiplier = a[i][k];
            take_away(&mut a, i, k + 1, multiplier, &row);
        }
    }
    a
}

fn scalar_cholesky(mut a: Matrix) -> Matrix {
    for k in 0..a.len() {
        let root = a[k][k].sqrt();
        a.iter_mut()
            .skip(k)
            .enumerate()
            .for_each(|(below, row)| row[k] = if below == 0 { root } else { row[k] / root });
        let column = Vec::from_iter(a.iter().map(|row| row[k]));
        (k + 1..a.len()).for_each(|i| take_away(&mut a, i, k + 1, column[i], &column));
    }
    a
}

fn scalar_forward(l: &Matrix, mut b: Matrix) -> Matrix {
    for k in 0..b.len() {
        b[k].iter_mut().for_each(|x| *x /= l[k][k]);
        let row = b[k].clone();
        (k + 1..b.len()).for_each(|i| take_away(&mut b, i, 0, l[i][k], &row));
    }
    b
}

fn scalar_qr(mut a: Matrix) -> [Matrix; 2] {
    let reflect = |a: &mut Matrix, (k, v, tau): &(usize, Vec<Real>, Real)| {
        let dot = |j: usize| v.iter().zip(&a[*k..]).fold(Real::zero(), |total, (v, row)| total + v * row[j]);
        let weights = Vec::from_iter((0..a[0].len()).map(|j| tau * dot(j)));
        v.iter().enumerate().for_each(|(i, &v)| take_away(a, k + i, *k, v, &weights));
    };
    let (columns, mut reflections) = (a[0].len(), Vec::new());
    for k in 0..columns {
        let x = Vec::from_iter(a[k..].iter().map(|row| row[k]));
        let largest = x.iter().fold(Real::zero(), |largest, x| largest.max(x.abs()));
        let length = largest * x.iter().map(|x| x / largest).fold(Real::zero(), |total, y| total + y * y).sqrt();
        let beta = if x[0] < Real::zero() { length } else { -length };
        let v = Vec::from_iter([Real::from(1)].into_iter().chain(x[1..].iter().map(|entry| entry / (x[0] - beta))));
        reflections.push((k, v, (beta - x[0]) / beta));
        reflect(&mut a, &reflections[k]);
        a[k][k] = beta;
    }
    let mut q: Matrix = (0..a.len()).map(|i| (0..columns).map(|j| Real::from(i32::from(i == j))).collect()).collect();
    reflections.iter().rev().for_each(|reflection| reflect(&mut q, reflection));
    a.truncate(columns);
    [q, a]
}

fn random(shape: &[usize], seed: u64) -> Tensor {
    Tensor::from(uniform(shape, seed))
}

fn definite(size: usize) -> Result<Tensor> {
    let a = random(&[size, size], 2);
    (&a + a.transpose(0, 1) + DType::F64.eye(size)? * 20).eval()
}

#[test]
fn each_equals_its_scalar_loop_bit_for_bit() -> Result<()> {
    // This size takes two runs of steps.
    let (a, tall, gram, b) = (random(&[53, 53], 1), random(&[57, 51], 3), definite(53)?, random(&[53, 2], 4));
    for (format, mode) in ["fp16", "bf16", "float(7, 30)"]
        .iter()
        .flat_map(|format| ["nearest_even", "up", "toward_zero", "odd"].map(|mode| (format, mode)))
    {
        let chop: Chop = format!("{format} {mode}").parse()?;
        let a = if mode == "odd" { a.to(DType::F32).eval()? } else { a.clone() };
        prec!(chop = (chop) => {
            let ((_, l, u), want) = (lu(&a)?, scalar_lu(scalars(&a)));
            assert_eq!(values(u), flat(&want, |i, j| i <= j), "U in {chop}");
            assert_eq!(values(expr!(|i, j| if i > j { l[i, j] } else { 0 }.order(i, j))), flat(&want, |i, j| i > j), "L in {chop}");
            assert_eq!(values(cholesky(&gram)?), flat(&scalar_cholesky(scalars(&gram)), |i, j| i >= j), "Cholesky in {chop}");
            let want = scalar_forward(&scalars(&gram), scalars(&b));
            assert_eq!(values(solve_triangular(&gram, &b, Triangle::Lower)?), flat(&want, |_, _| true), "substitution in {chop}");
            let ((q, r), [want_q, want_r]) = (qr(&tall)?, scalar_qr(scalars(&tall)));
            assert_eq!((values(q), values(r)), (flat(&want_q, |_, _| true), flat(&want_r, |i, j| i <= j)), "QR in {chop}");
        });
        let carried = cholesky(&gram.chopped(chop)?)?;
        assert_eq!((carried.chop(), values(&carried)), (Some(chop), values(prec!(chop = (chop) => cholesky(&gram))?)));
    }
    Ok(())
}

#[test]
fn accumulate_holds_the_partial_sums() -> Result<()> {
    let (l, b) = (definite(30)?.round_to(Format::E4M3).eval()?, random(&[30], 5).round_to(Format::E4M3).eval()?);
    let (entries, mut x, narrow, wide) = (values(&l), Vec::new(), Chop::new(Format::E4M3), Chop::new(Format::FP16));
    for (row, start) in entries.chunks(30).zip(values(&b)) {
        let total =
            row.iter().zip(&x).fold(start, |total, (entry, &known): (&f64, &f64)| wide.mul_add(-entry, known, total));
        x.push(narrow.div(narrow.apply(total), row[x.len()]));
    }
    assert_eq!(values(prec!(chop = e4m3, accumulate = fp16 => solve_triangular(&l, &b, Triangle::Lower))?), x);
    Ok(())
}

fn distance(got: impl dimprec::convert::IntoExpr, want: impl dimprec::convert::IntoExpr) -> f64 {
    let want = want.into_expr();
    values((got.into_expr() - &want).abs().max(..) / want.abs().max(..))[0]
}

fn adjoint(matrix: &Tensor) -> Expr {
    matrix.transpose(-2, -1).conj()
}

/// How far each factorisation is from giving back its matrix, and from being orthogonal.
fn residuals(a: &Tensor, gram: &Tensor, chop: Option<Chop>) -> Result<[f64; 9]> {
    let ((rows, l, u), (q, r), factor) = prec!(chop = (chop) => (lu(a)?, qr(a)?, cholesky(gram)?));
    let ((values, vectors), (left, singular, right)) = prec!(chop = (chop) => (eigh(gram)?, svd(a)?));
    let skew = |columns: Expr| {
        Ok::<_, Error>(distance(columns.transpose(0, 1).conj().matmul(&columns), DType::F64.eye(columns.shape()?[1])?))
    };
    Ok([
        distance(l.matmul(&u), a.at(&rows)),
        distance(q.matmul(&r), a),
        distance(factor.matmul(adjoint(&factor)), gram),
        distance((&vectors * &values).matmul(adjoint(&vectors)), gram),
        distance((&left * &singular).matmul(&right), a),
        skew(q.expr())?,
        skew(vectors.expr())?,
        skew(left.expr())?,
        skew(adjoint(&right))?,
    ])
}

#[test]
fn they_agree_with_numpy() -> Result<()> {
    let archive = Archive::open(file("linalg.npz"))?;
    for (name, condition) in [("well", 10.0), ("ill", 1e6), ("tall", 1e3), ("wide", 1e3), ("complex", 30.0)] {
        let get = |key: &str| archive.get(&format!("{name}.{key}"));
        let (a, gram) = (get("a")?, get("gram")?);
        let ((q, r), side) = (qr(&a)?, a.at(0).eval()?);
        let results = [
            ("q", Ok(q), condition),
            ("r", Ok(r), 1.0),
            ("u", lu(&a).map(|parts| parts.2), 1.0),
            ("cholesky", cholesky(&gram), condition),
            ("eigh", eigh(&gram).map(|parts| parts.0), 1.0),
            ("svd", svd(&a).map(|parts| parts.1), 1.0),
            ("solve", solve(&a, &side), condition),
            ("upper", solve_triangular(&get("r")?, &side, Triangle::Upper), 1.0),
        ];
        for (key, got, growth) in results.into_iter().filter(|result| archive.contains(&format!("{name}.{}", result.0)))
        {
            let error = distance(got?, get(key)?);
            assert!(error < 2e-14 * growth, "{key} of {name} is off by {error:e}");
        }
        assert!(residuals(&a, &gram, None)?.iter().all(|&error| error < 2e-14), "{name}");
    }
    Ok(())
}

#[test]
fn errors_scale_with_the_unit_roundoff() -> Result<()> {
    for chop in ["fp32", "fp16", "bf16", "fp16 toward_zero", "fp16 stochastic", "posit(24, 2)"] {
        let chop: Chop = chop.parse()?;
        let errors = prec!(seed = 1 => residuals(&random(&[15, 12], 6), &definite(11)?, Some(chop)))?
            .map(|error| error / chop.format().unit_roundoff());
        assert!(errors.iter().all(|error| (0.1..400.0).contains(error)), "{errors:?} roundoffs in {chop}");
    }
    Ok(())
}

#[test]
fn a_batch_gives_what_each_matrix_does() -> Result<()> {
    dims!(let n);
    let (all, sides) = (random(&[2, 3, 6, 6], 7), random(&[1, 6, 2], 8));
    let (batched, alone) = (all.at(&n).eval()?, all.at((1, 2)).eval()?);
    let each = |a: &Tensor, b: &Tensor| -> Result<Vec<Tensor>> {
        let ((rows, l, u), (q, r), (values, vectors), (left, singular, right)) = (lu(a)?, qr(a)?, eigh(a)?, svd(a)?);
        let factor = cholesky(&(a + 9 * DType::F64.eye(6)?).eval()?)?;
        Ok(vec![rows, l, u, q, r, values, vectors, left, singular, right, factor, solve(a, b)?])
    };
    let (got, want) = prec!(chop = fp16 => (each(&batched, &sides)?, each(&alone, &sides.at(0).eval()?)?));
    for (number, (got, want)) in got.iter().zip(want).enumerate() {
        assert_eq!(values(got.index(&n, 1).at(2)), values(want), "result {number}");
    }
    Ok(())
}

#[test]
fn empty_and_deficient_matrices_have_factors() -> Result<()> {
    for shape in [[0, 0], [0, 3], [3, 0]] {
        let (a, count) = (Tensor::zeros(shape)?, 0);
        assert_eq!(
            (lu(&a)?.1.shape(), qr(&a)?.1.shape(), svd(&a)?.2.shape()),
            (&[shape[0], count][..], &[count, shape[1]][..], &[count, shape[1]][..])
        );
    }
    let empty = Tensor::zeros([0, 0])?;
    assert!(
        cholesky(&empty)?.is_empty() && eigh(&empty)?.0.is_empty() && solve(&empty, &Tensor::zeros(0)?)?.is_empty()
    );
    assert_eq!(svd(&Tensor::zeros([0, 4, 4])?)?.1.shape(), [0, 4]);
    let ones = DType::F64.ones([5, 4])?;
    let (u, s, vh) = svd(&ones)?;
    assert!(distance(s, Tensor::from(vec![20f64.sqrt(), 0.0, 0.0, 0.0])) < 1e-15);
    assert!(distance(adjoint(&u).matmul(&u), vh.matmul(adjoint(&vh))) < 1e-14);
    assert_eq!(values(qr(&Tensor::zeros([2, 2])?)?.0), [1.0, 0.0, 0.0, 1.0]);
    assert_eq!(values(solve(&tensor![[2, 0], [0, 4]], &tensor![1, 1])?), [0.5, 0.25]);
    assert_eq!(cholesky(&tensor![[4.0]].to(DType::BF16).eval()?)?.dtype(), DType::BF16);
    Ok(())
}

#[test]
fn a_failure_names_its_step() {
    let nearly = tensor![[1.0, 1.0], [1.0, 1.01]];
    assert!(lu(&nearly).is_ok());
    assert_error!(prec!(chop = e4m3 => lu(&nearly)), Arithmetic, "step 1", "singular", "e4m3");
    assert_error!(cholesky(&tensor![[1.0, 0.0], [2.0, 1.0]]), Arithmetic, "step 1", "not positive definite");
    assert_error!(prec!(chop = fp16 => lu(&tensor![[1.0, 6e4], [-1.0, 6e4]])), Arithmetic, "step 1", "not finite");
    assert_error!(solve_triangular(&tensor![[0.0]], &tensor![1.0], Triangle::Upper), Arithmetic, "step 0", "singular");
    assert_error!(eigh(&tensor![[f32::NAN]]), Arithmetic, "not finite");
    assert_error!(qr(&tensor![1.0]), ShapeMismatch, "last two");
    assert_error!(eigh(&tensor![[1.0, 2.0]]), ShapeMismatch, "square");
    assert_error!(solve(&nearly, &tensor![1.0]), ShapeMismatch, "1 rows");
}
