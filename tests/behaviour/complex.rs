//! Complex numbers, against num-complex and NumPy.

use dimprec::ndarray::{Array2, s};
use dimprec::num_complex::Complex64;
use dimprec::prelude::*;
use dimprec::{Value, convert::IntoExpr};
use dimprec_tests::{assert_error, is_same, on_each_instruction_set, values};

fn numbers(operand: impl IntoExpr) -> Vec<Complex64> {
    operand.into_expr().eval().unwrap().to_vec().unwrap()
}

#[track_caller]
fn assert_near(got: impl IntoExpr, want: impl IntoIterator<Item = Complex64>, tolerance: f64) {
    let (got, want) = (numbers(got), Vec::from_iter(want));
    assert_eq!(got.len(), want.len());
    got.iter()
        .zip(want)
        .for_each(|(got, want)| assert!((got - want).norm() <= tolerance * want.norm().max(1.0), "{got}, not {want}"));
}

fn matrix(rows: usize, columns: usize, random: &mut fastrand::Rng) -> Array2<Complex64> {
    let mut part = || f64::from(4.0 * random.f32() - 2.0);
    Array2::from_shape_simple_fn((rows, columns), || Complex::new(part(), part()))
}

#[test]
fn arithmetic_over_layouts_and_sizes() {
    let (mut random, c) = (fastrand::Rng::with_seed(5), Complex::new(2.0, -1.0));
    on_each_instruction_set(|_| {
        for (rows, columns) in [(0, 3), (1, 1), (3, 2), (17, 33), (130, 301)] {
            let (a, b) = (matrix(columns, rows, &mut random), matrix(rows, 2 * columns, &mut random));
            let (a, b, v) = (a.t(), b.slice(s![..;-1, ..;2]), matrix(1, columns, &mut random).row(0).to_owned());
            for (dtype, tolerance) in [(DType::C128, 1e-12), (DType::C64, 2e-4)] {
                let [x, y] = [a, b].map(|array| array.into_expr().to(dtype));
                let pairs = || a.iter().zip(&b);
                assert_near(
                    dims!((x * y + c * x.conj()) / (y + 3) - 2 / (x - 5)),
                    pairs().map(|(x, y)| (x * y + c * x.conj()) / (y + 3.0) - 2.0 / (x - 5.0)),
                    tolerance,
                );
                assert_near(
                    dims!(c * x.re() - (2 - y).norm_sqr()),
                    pairs().map(|(x, y)| c * x.re - (2.0 - y).norm_sqr()),
                    tolerance,
                );
                assert_near(x.matmul(&v), a.dot(&v), tolerance);
                assert_near(
                    dims!(|i, j, k| (x[i, k].conj() * y[j, k]).sum(k).order(i, j)),
                    a.mapv(|z| z.conj()).dot(&b.t()),
                    tolerance,
                );
                assert_near(
                    (&x / 90 + 1).prod(1),
                    a.rows().into_iter().map(|row| row.iter().map(|z| z / 90.0 + 1.0).product()),
                    tolerance,
                );
            }
        }
    });
}

#[test]
fn functions_that_numpy_computes_loosely() {
    let z = matrix(20, 20, &mut fastrand::Rng::with_seed(6));
    let (x, w) = (z.view().into_expr(), Complex::new(0.5, -1.5));
    let each = |function: fn(Complex64) -> Complex64| z.iter().map(move |&z| function(z));
    assert_near(x.exp2(), each(Complex::exp2), 1e-14);
    assert_near(x.expm1(), each(|z| z.exp() - 1.0), 1e-14);
    assert_near((&x * 1e-20).expm1() * 1e20, each(|z| z), 1e-14);
    assert_near(x.ln_1p(), each(|z| (z + 1.0).ln()), 1e-14);
    assert_near((&x * 1e-20).ln_1p() * 1e20, each(|z| z), 1e-14);
    assert_near(x.sigmoid(), each(|z| 1.0 / (1.0 + (-z).exp())), 1e-13);
    assert_near(x.rsqrt() + x.sign() + x.pow(-3), each(|z| 1.0 / z.sqrt() + z / z.norm() + z.powi(-3)), 1e-13);
    assert_near(x.pow(w), z.iter().map(|z| z.powc(w)), 1e-13);
    assert_near(polar(x.abs(), x.arg()), each(|z| z), 1e-14);
    let mean = z.sum() / 400.0;
    assert_near(x.var(.., 0), [z.iter().map(|z| (z - mean).norm_sqr() / 400.0).sum::<f64>().into()], 1e-14);
    assert_near(x.norm(..), [z.iter().map(Complex::norm_sqr).sum::<f64>().sqrt().into()], 1e-14);
}

#[test]
fn branch_cuts_signed_zeros_and_extremes_are_numpys() {
    let numpy = Tensor::load_all(crate::file("complex_functions.npz")).unwrap();
    let z = numpy["grid"].expr();
    macro_rules! named {
        ($($name:ident)*) => { [$((stringify!($name), z.$name())),*] };
    }
    let agrees = |got: f64, want: f64, size: f64| {
        let is_near = (got - want).abs() <= 1e-14 * size + 1e-320 && got.is_sign_negative() == want.is_sign_negative();
        is_same(got, want) || is_near
    };
    on_each_instruction_set(|set| {
        let mut wrong = Vec::new();
        for (name, result) in
            named!(abs arg sqrt exp ln log2 log10 sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh)
        {
            for ((got, want), z) in numbers(result).into_iter().zip(numbers(&numpy[name])).zip(numbers(&z)) {
                let size =
                    [want.re, want.im].into_iter().map(f64::abs).filter(|part| part.is_finite()).fold(0.0, f64::max);
                wrong.extend(
                    (!agrees(got.re, want.re, size) || !agrees(got.im, want.im, size))
                        .then(|| format!("{name}({z:e}) = {got:e}, not {want:e}")),
                );
            }
        }
        assert!(wrong.is_empty(), "on {set}:\n{}", wrong.join("\n"));
    });
}

#[test]
fn division_and_abs_reach_the_ends_of_the_range() -> Result<()> {
    for (dtype, sizes) in [(DType::C128, [1e300, 1.7e308, 1e-300, 5e-324]), (DType::C64, [1e30, 3e38, 1e-30, 2e-45])] {
        for size in sizes {
            let z = dtype.full(40, Complex::new(size, size))?;
            assert_eq!(numbers(&z / &z), [Complex::ONE; 40]);
            assert_eq!(numbers(&z / z.conj()), [Complex::I; 40]);
        }
        assert_near(dtype.scalar(Complex::new(0.3 * sizes[0], 0.4 * sizes[0]))?.abs() / sizes[0], [0.5.into()], 1e-6);
    }
    Ok(())
}

#[test]
fn there_is_no_order() {
    let z = tensor![Complex::new(1.0, 2.0), Complex::new(1.0, f64::NAN)];
    for unordered in [z.lt(1), z.max(0), z.argmin(0), z.sort(0), z.maximum(1), z.floor(), z.softmax(0), &z % 2] {
        assert_error!(unordered.eval(), DType, "complex");
    }
    assert_eq!([z.eq(&z), z.ne(1), z.is_nan()].map(values), [[1.0, 0.0], [1.0, 1.0], [0.0, 1.0]]);
}

#[test]
fn a_chop_rounds_each_part_once() -> Result<()> {
    let (mut random, chop) = (fastrand::Rng::with_seed(7), Chop::new(Format::BF16));
    let round = |z: Complex64| Complex::new(chop.apply(z.re), chop.apply(z.im));
    let (a, b) = (matrix(9, 9, &mut random), matrix(9, 9, &mut random));
    let [x, y] = [&a, &b].map(|array| array.into_expr().to(DType::C64));
    let (a, b) = (a.mapv(round), b.mapv(round));
    assert_near(prec!(chop = bf16 => dims!(x * y + x)), a.iter().zip(&b).map(|(a, b)| round(round(a * b) + a)), 0.0);
    assert_near(prec!(chop = bf16 => x.matmul(&y)), a.dot(&b).mapv(round), 0.0);
    let running =
        |row: usize| a.row(row).iter().zip(b.row(row)).fold(Complex::ZERO, |total, (a, b)| round(total + a * b));
    assert_near(prec!(chop = bf16, accumulate = bf16 => (&x * &y).sum(1)), (0..9).map(running), 0.0);
    let carried = (x.chopped(chop) / 3).eval()?;
    assert_eq!((carried.chop(), carried.dtype()), (Some(chop), DType::C64));
    assert_near(carried, a.iter().map(|a| round(a / 3.0)), 0.0);
    Ok(())
}
