//! Derivatives as expressions: `variable`, `gradient`, `tangent` and `on_backward`, beside `grad` and `Jacobian`.

/// A table of functions of the named operands, each with its own text as its name.
macro_rules! cases {
    (|$x:ident, $y:ident| $($body:expr;)*) => {
        &[$(Case { name: stringify!($body), function: |$x, $y| { let _ = ($x, $y); $body } }),*]
    };
}

mod batches;
mod differences;
mod formats;
mod interface;
mod operations;
mod singular;

use dimprec::num_complex::Complex64;
use dimprec::prelude::*;
use dimprec_tests::values;

type Loss<'a> = &'a dyn Fn(&Expr) -> Expr;

struct Case {
    name: &'static str,
    function: fn(&Expr, &Expr) -> Expr,
}

/// A way to take a derivative.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Grad,
    Jacobian,
    Gradient,
    Tangent,
}

/// Makes a test of `$check` for each way.
macro_rules! in_each_way {
    ($check:ident) => {
        mod $check {
            use crate::gradients::Way;

            #[test]
            fn by_grad() {
                super::$check(Way::Grad);
            }

            #[test]
            fn by_jacobian() {
                super::$check(Way::Jacobian);
            }

            #[test]
            fn by_gradient() {
                super::$check(Way::Gradient);
            }

            #[test]
            fn by_tangent() {
                super::$check(Way::Tangent);
            }
        }
    };
}

use in_each_way;

impl Way {
    /// The gradient of `loss` at the real tensor `x`, in row-major order.
    fn gradient(self, loss: Loss, x: &Tensor) -> Vec<f64> {
        self.entries(loss, x, &Vec::from_iter(0..x.len()))
    }

    /// Some entries of that gradient. Forward mode takes a pass for each.
    fn entries(self, loss: Loss, x: &Tensor, positions: &[usize]) -> Vec<f64> {
        let all = match self {
            Self::Grad => values(&grad(|x| loss(&x[0]), &[x]).unwrap().1[0]),
            Self::Jacobian => {
                let jacobian = Jacobian::trace(|x| vec![loss(&x[0])], &[x], Elimination::Reverse).unwrap();
                values(jacobian.eval(&[x]).unwrap().get(0, 0).dense())
            }
            Self::Gradient => {
                let x = x.variable();
                values(loss(&x).gradient(&x))
            }
            Self::Tangent => {
                let variable = x.variable();
                let loss = loss(&variable);
                return positions.iter().map(|&at| values(loss.tangent(&variable, unit(x, at).expr()))[0]).collect();
            }
        };
        assert_eq!(all.len(), x.len(), "the entries of the gradient");
        positions.iter().map(|&position| all[position]).collect()
    }
}

/// A tensor like `x` that is 1 at one row-major position, and 0 elsewhere.
fn unit(x: &Tensor, position: usize) -> Tensor {
    let entries: Vec<bool> = (0..x.len()).map(|own| own == position).collect();
    Tensor::from_vec(entries, x.shape()).unwrap().to(x.dtype()).eval().unwrap()
}

/// The slope at 0 of a function of one real number, by central differences.
fn slope(function: impl Fn(f64) -> Expr) -> Tensor {
    const STEP: f64 = 1e-6;
    let [above, below] = [STEP, -STEP].map(|shift| function(shift).eval().unwrap());
    ((above - below) / (2.0 * STEP)).eval().unwrap()
}

/// What went wrong in a table, so that one run shows every row that fails.
#[derive(Default)]
struct Failures(Vec<String>);

impl Failures {
    /// Compares a derivative, real or complex, with its finite differences.
    fn compare(&mut self, what: &str, got: impl dimprec::convert::IntoExpr, want: impl dimprec::convert::IntoExpr) {
        const TOLERANCE: f64 = 1e-6;
        let want = want.into_expr().eval().unwrap();
        let got = match got.into_expr().eval() {
            Ok(got) if (got.dtype(), got.shape()) == (want.dtype(), want.shape()) => got,
            Ok(got) => return self.0.push(format!("{what} is {} of shape {:?}", got.dtype(), got.shape())),
            Err(error) => return self.0.push(format!("{what}: {error}")),
        };
        let [got, want] = [got, want].map(|tensor| tensor.to_vec::<Complex64>().unwrap());
        let scale = want.iter().map(|value| value.norm()).fold(1.0, f64::max);
        let is_close = |at: usize| (got[at] - want[at]).norm() <= TOLERANCE * scale;
        if let Some(at) = (0..want.len()).find(|&at| !is_close(at)) {
            self.0.push(format!("{what}: value {at} is {}, not {}", got[at], want[at]));
        }
    }

    #[track_caller]
    fn assert_none(self) {
        const SHOWN: usize = 100;
        assert!(self.0.is_empty(), "{} failed:\n{}", self.0.len(), self.0[..self.0.len().min(SHOWN)].join("\n"));
    }
}
