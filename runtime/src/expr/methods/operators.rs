//! Rust's operators on tensors, exprs and dims. `&`, `|` and `!` are the logic of `Bool` values.

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Rem, Sub};

use num_complex::Complex;

use super::math::map;
use crate::dim::Dim;
use crate::dtype::Float;
use crate::expr::nodes::elementwise::{apply, logic, require_bool};
use crate::expr::operands::{Expr, IntoExpr};
use crate::graph::{Context, Elementwise};
use crate::tensor::Tensor;

#[track_caller]
fn connective(op: Elementwise, operands: [Expr; 2]) -> Expr {
    Expr::build(operands, |operands, _| logic(op, &operands))
}

#[track_caller]
fn negation(truth: Expr) -> Expr {
    Expr::build([false.into(), truth], |operands, site| {
        require_bool(&operands[1]).and_then(|()| apply(Elementwise::Eq, operands, Context::here(site)))
    })
}

macro_rules! binary {
    ([$($generics:tt)*] $left:ty, $right:ty, $($trait:ident $method:ident $build:ident $op:ident),*) => {
        binary!(@each [$($generics)*] $left, $right, $([$trait $method $build $op])*);
    };
    (@each $generics:tt $left:ty, $right:ty, $($operator:tt)*) => { $(binary!(@one $generics $left, $right, $operator);)* };
    (@one [$($generics:tt)*] $left:ty, $right:ty, [$trait:ident $method:ident $build:ident $op:ident]) => {
        impl<$($generics)*> $trait<$right> for $left {
            type Output = Expr;

            #[track_caller]
            #[inline]
            fn $method(self, other: $right) -> Expr {
                $build(Elementwise::$op, [self.into_expr(), other.into_expr()])
            }
        }
    };
}

macro_rules! arithmetic {
    ($generics:tt $left:ty, $right:ty) => {
        binary!($generics $left, $right, Add add map Add, Sub sub map Sub, Mul mul map Mul, Div div map Div, Rem rem map Rem);
    };
}

macro_rules! operators {
    ($($type:ty),*) => {$(
        arithmetic!([R: IntoExpr] $type, R);
        binary!([R: IntoExpr] $type, R, BitAnd bitand connective Minimum, BitOr bitor connective Maximum);
        // One integer type and one float type, so that the type of a literal is never in doubt.
        arithmetic!([] i64, $type);
        arithmetic!([] f64, $type);
        arithmetic!([T: Float] Complex<T>, $type);

        impl Neg for $type {
            type Output = Expr;

            #[track_caller]
            fn neg(self) -> Expr {
                map(Elementwise::Neg, [self.into_expr()])
            }
        }

        impl Not for $type {
            type Output = Expr;

            #[track_caller]
            fn not(self) -> Expr {
                negation(self.into_expr())
            }
        }
    )*};
}

operators!(Expr, &Expr, Tensor, &Tensor, Dim, &Dim);
