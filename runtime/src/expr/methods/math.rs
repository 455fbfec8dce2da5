//! The elementwise methods.

use crate::dtype::DType;
use crate::expr::nodes::elementwise::{self, apply};
use crate::expr::nodes::types::{cast, zero_like};
use crate::expr::operands::{Expr, IntoExpr, Value};
use crate::graph::{Context, Elementwise, Kind, broadcast, with_operations};

#[track_caller]
#[inline]
pub(super) fn map<const N: usize>(op: Elementwise, operands: [Expr; N]) -> Expr {
    Expr::build(operands, |operands, site| apply(op, operands, Context::here(site)))
}

#[track_caller]
fn whole<const N: usize>(kind: Kind, operands: [Expr; N]) -> Expr {
    Expr::build(operands, |operands, site| elementwise::whole(kind, operands, Context::here(site)))
}

#[track_caller]
fn part(op: Elementwise, z: Expr) -> Expr {
    z.then(|z, site| match op {
        _ if z.dtype.is_complex() => Ok(elementwise::part(op, &z)),
        Elementwise::Im => broadcast(zero_like(&z, Context::here(site)), z.levels.clone(), site),
        _ => Ok(z),
    })
}

/// The complex number `re + im·i`.
///
/// ```
/// # use dimprec::prelude::*;
/// let z = complex(tensor![3.0], 4.0);
/// assert_eq!(z.abs().eval()?.item::<f32>()?, 5.0);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn complex(re: impl IntoExpr, im: impl IntoExpr) -> Expr {
    Expr::build([re.into_expr(), im.into_expr()], |parts, site| elementwise::from_parts(parts, Context::here(site)))
}

/// The complex number of magnitude `r` at the angle `theta`.
#[track_caller]
pub fn polar(r: impl IntoExpr, theta: impl IntoExpr) -> Expr {
    whole(Kind::Polar, [r.into_expr(), theta.into_expr()])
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
        Expr::build([self.expr(), exponent.into_expr()], |operands, site| {
            elementwise::power(operands, Context::here(site))
        })
    }

    /// The square. Unlike `self * self`, it is rounded before a sum takes it.
    #[track_caller]
    fn square(&self) -> Expr {
        self.expr().then(|base, site| elementwise::square(base, Context::here(site)))
    }

    /// `1 / self`.
    #[track_caller]
    fn recip(&self) -> Expr {
        map(Elementwise::Div, [1.into(), self.expr()])
    }

    /// The nearest value from `low` to `high`.
    #[track_caller]
    fn clamp(&self, low: impl IntoExpr, high: impl IntoExpr) -> Expr {
        whole(Kind::Clamp, [self.expr(), low.into_expr(), high.into_expr()])
    }

    /// `if self { yes } else { no }`, per element.
    #[track_caller]
    fn select(&self, yes: impl IntoExpr, no: impl IntoExpr) -> Expr {
        Expr::build([self.expr(), yes.into_expr(), no.into_expr()], |operands, site| {
            elementwise::select(operands, Context::here(site))
        })
    }

    /// Converts, rounding once. Floats truncate to integers, integers wrap, and a complex number gives its real part.
    #[track_caller]
    fn to(&self, dtype: DType) -> Expr {
        self.expr().then(|node, site| Ok(cast(&node, dtype, Context::here(site))))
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
        whole(Kind::Arg, [self.expr()])
    }

    /// The squared magnitude.
    #[track_caller]
    fn norm_sqr(&self) -> Expr {
        match self.expr().dtype() {
            Ok(dtype) if dtype.is_complex() => whole(Kind::NormSqr, [self.expr()]),
            _ => self.square(),
        }
    }
}

impl<T: Value> Math for T {}
