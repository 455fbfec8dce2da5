//! The rules of rounding, each tried on every operation that it governs.

mod absorption;
mod bounds;
mod caching;
mod constants;
mod gradients;
mod masks;
mod stochastic;

use dimprec::prelude::*;
use dimprec_tests::{is_same, values, vector};

/// An operation on one value, and its name for messages.
pub type Named = (&'static str, fn(&Expr) -> Expr);

/// An `F32` tensor of one axis.
fn singles(values: impl IntoIterator<Item = f64>) -> Tensor {
    Tensor::from(values.into_iter().map(|value| value as f32).collect::<Vec<_>>())
}

/// The gradient of `loss` at `x`.
#[track_caller]
pub fn gradient(x: &Tensor, loss: impl Fn(&Expr) -> Expr) -> Vec<f64> {
    values(&grad(|inputs: &[Expr]| loss(&inputs[0]), &[x]).unwrap().1[0])
}

/// The real parts, and then the imaginary parts.
fn parts(z: impl dimprec::convert::IntoExpr) -> Vec<f64> {
    let z = z.into_expr().eval().unwrap().to_vec::<Complex<f64>>().unwrap();
    z.iter().map(|z| z.re).chain(z.iter().map(|z| z.im)).collect()
}

#[track_caller]
fn assert_same(got: &[f64], want: &[f64], case: &str) {
    assert_eq!(got.len(), want.len(), "{case}");
    for (at, (&got, &want)) in got.iter().zip(want).enumerate() {
        assert!(is_same(got, want), "{case}: value {at} is {got:e}, not {want:e}");
    }
}

#[test]
fn a_number_takes_the_working_type_of_the_tensor_that_it_meets() -> Result<()> {
    // In a comparison it takes the tensor's own dtype, as in PyTorch, so a tenth in 16 bits is 0.1.
    let (tenth, five) = (vector([0.1]).to(DType::F16).eval()?, tensor![5.0]);
    assert_eq!([values(tenth.lt(0.1)), values(tenth.eq(0.1))], [[0.0], [1.0]]);
    let number = 0.1 - 1e-12;
    for dtype in [DType::F32, DType::C64] {
        assert_eq!(parts(prec!(chop = e4m3, round = down => five.to(dtype) * number))[0], 0.5, "{dtype}");
    }
    Ok(())
}

#[test]
fn a_real_factor_of_a_complex_product_acts_the_same_computed_or_stored() -> Result<()> {
    let special = [0.0, -0.0, 1.5, -1.5, f64::INFINITY, f64::NAN];
    let x = singles(special);
    let reals: [Named; 3] = [("neg", |x| -x), ("neg to C64", |x| (-x).to(DType::C64)), ("sum", |x| x + x)];
    for dtype in [DType::C64, DType::C128] {
        let z = complex(x.at((.., NewAxis, NewAxis)), x.at((.., NewAxis))).to(dtype).eval()?;
        for (name, real) in reals {
            let real = real(&x.expr());
            assert_same(&parts(&z * &real), &parts(&z * real.eval()?), &format!("{dtype} times {name}"));
        }
    }
    Ok(())
}

#[test]
fn sweep_gives_no_finite_error_where_no_result_is_finite() -> Result<()> {
    let x = tensor![300.0, 400.0];
    for operand in [x.expr(), x.to(DType::C64)] {
        let rows = sweep([Format::FP32, Format::FP16, Format::E4M3], || &operand * &operand)?.rows;
        assert_eq!((rows[0].relative_error, rows[0].max_error, rows[0].non_finite), (0.0, 0.0, 0));
        for row in &rows[1..] {
            assert!(!row.relative_error.is_finite() && !row.max_error.is_finite() && row.non_finite == 2, "{row:?}");
        }
    }
    Ok(())
}

#[test]
fn audit_gives_no_finite_error_where_no_result_is_finite() -> Result<()> {
    let x = tensor![320.0, 384.0];
    for format in [Format::FP16, Format::E4M3] {
        let audit = prec!(chop = (format) => &x * &x + 1).audit()?;
        let row = |name: &str| audit.rows.iter().find(|row| row.operation == name && !row.is_operand).unwrap();
        assert!(!row("*").added.is_finite() && !row("*").total.is_finite() && !row("+").total.is_finite(), "{audit}");
        assert_eq!(audit.worst().map(|row| (row.operation, row.overflows)), Some(("*", 2)), "{audit}");
    }
    Ok(())
}
