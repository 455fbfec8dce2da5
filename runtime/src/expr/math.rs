//! The elementwise methods.

use super::elementwise::{self, apply};
use super::operation::Operation;
use super::{Expr, IntoExpr, Value, cast};
use crate::dtype::DType;
use crate::graph::{Elementwise, Rule, with_operations};

#[track_caller]
#[inline]
pub(crate) fn map<const N: usize>(op: Elementwise, operands: [Expr; N]) -> Expr {
    Expr::build(operands, |operands, site| apply(op, operands, site))
}

/// Builds `body` as one operation: under a chop, only its operands and its result are rounded.
#[track_caller]
pub(super) fn composed<const N: usize>(
    name: &'static str,
    rule: Rule,
    operands: [Expr; N],
    body: fn(&[Expr]) -> Expr,
) -> Expr {
    Expr::build(operands, |operands, site| {
        let operation = Operation::new(name, rule, &operands, site)?;
        operation.compose(operation.operands(operands)?, |operands| Ok(body(operands)))
    })
}

#[track_caller]
fn part(op: Elementwise, z: Expr) -> Expr {
    z.then(|z, site| match op {
        _ if z.dtype.is_complex() => Ok(elementwise::part(op, &z)),
        Elementwise::Im => {
            let zero = cast(&Expr::from(0).into_node()?, z.dtype, site)?.with(|zero| zero.weak = z.weak);
            super::structure::broadcast(zero, z.levels.clone(), site)
        }
        _ => Ok(z),
    })
}

macro_rules! methods {
    (methods { $($op:ident $method:ident($($operand:ident),*) $rule:ident $doc:literal;)* } operators $operators:tt) => {$(
        #[doc = $doc]
        #[track_caller]
        fn $method(&self $(, $operand: impl IntoExpr)*) -> Expr {
            map(Elementwise::$op, [self.expr() $(, $operand.into_expr())*])
        }
    )*};
}

/// Functions of each element by itself. They run over the union of their operands' dims.
///
/// ```
/// # use dimprec::prelude::*;
/// let x = tensor![-4.0, 9.0];
/// let roots = x.gt(0).select(x.sqrt(), 0).eval()?;
/// assert_eq!(roots.to_vec::<f32>()?, [0.0, 3.0]);
/// # Ok::<(), Error>(())
/// ```
pub trait Math: Value {
    with_operations!(methods);

    /// `self` to the power `exponent`. A negative power of an integer is an error.
    #[track_caller]
    fn pow(&self, exponent: impl IntoExpr) -> Expr {
        Expr::build([self.expr(), exponent.into_expr()], elementwise::power)
    }

    /// `self * self`.
    #[track_caller]
    fn square(&self) -> Expr {
        let value = self.expr();
        map(Elementwise::Mul, [value.clone(), value])
    }

    /// `1 / self`.
    #[track_caller]
    fn recip(&self) -> Expr {
        map(Elementwise::Div, [1.into(), self.expr()])
    }

    /// The nearest value from `low` to `high`.
    #[track_caller]
    fn clamp(&self, low: impl IntoExpr, high: impl IntoExpr) -> Expr {
        composed("clamp", Rule::Number, [self.expr(), low.into_expr(), high.into_expr()], |x| {
            x[0].maximum(&x[1]).minimum(&x[2])
        })
    }

    /// `if self { yes } else { no }`, per element.
    #[track_caller]
    fn select(&self, yes: impl IntoExpr, no: impl IntoExpr) -> Expr {
        Expr::build([self.expr(), yes.into_expr(), no.into_expr()], elementwise::select)
    }

    /// Converts, rounding once. Floats truncate to integers, integers wrap, and a complex number gives its real part.
    #[track_caller]
    fn to(&self, dtype: DType) -> Expr {
        self.expr().then(|node, site| cast(&node, dtype, site))
    }

    /// The real part.
    #[track_caller]
    fn re(&self) -> Expr {
        part(Elementwise::Re, self.expr())
    }

    /// The imaginary part.
    #[track_caller]
    fn im(&self) -> Expr {
        part(Elementwise::Im, self.expr())
    }

    /// The complex conjugate.
    #[track_caller]
    fn conj(&self) -> Expr {
        part(Elementwise::Conj, self.expr())
    }

    /// The angle from the positive real axis, from -π to π.
    #[track_caller]
    fn arg(&self) -> Expr {
        composed("arg", Rule::Float, [self.expr()], |z| z[0].im().atan2(z[0].re()))
    }

    /// The squared magnitude.
    #[track_caller]
    fn norm_sqr(&self) -> Expr {
        match self.expr().dtype() {
            Ok(dtype) if dtype.is_complex() => {
                composed("norm_sqr", Rule::Number, [self.expr()], |z| z[0].re().square() + z[0].im().square())
            }
            _ => self.square(),
        }
    }
}

impl<T: Value> Math for T {}
