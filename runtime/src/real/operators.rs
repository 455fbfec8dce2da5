//! Rust's operators on [`Real`], by value, by reference and with an `f64` on either side.

use std::iter::{Product, Sum};
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Rem, RemAssign, Sub, SubAssign};

use super::Real;
use crate::format::ExactOp;

macro_rules! operator {
    ($trait:ident $method:ident, $assign_trait:ident $assign:ident, |$a:ident, $b:ident, $constants:pat_param| $result:expr) => {
        operator!(@one $trait $method, Real, Real, |a, b| (a.0, b.0, [false; 3]), |$a, $b, $constants| $result);
        operator!(@one $trait $method, Real, &Real, |a, b| (a.0, b.0, [false; 3]), |$a, $b, $constants| $result);
        operator!(@one $trait $method, &Real, Real, |a, b| (a.0, b.0, [false; 3]), |$a, $b, $constants| $result);
        operator!(@one $trait $method, &Real, &Real, |a, b| (a.0, b.0, [false; 3]), |$a, $b, $constants| $result);
        operator!(@one $trait $method, Real, f64, |a, b| (a.0, b, [false, true, false]), |$a, $b, $constants| $result);
        operator!(@one $trait $method, f64, Real, |a, b| (a, b.0, [true, false, false]), |$a, $b, $constants| $result);
        operator!(@assign $assign_trait $assign $method, Real, &Real, f64);
    };
    (@one $trait:ident $method:ident, $left:ty, $right:ty, |$x:ident, $y:ident| $parts:expr, |$a:ident, $b:ident, $constants:pat_param| $result:expr) => {
        impl $trait<$right> for $left {
            type Output = Real;

            #[inline]
            fn $method(self, $y: $right) -> Real {
                let $x = self;
                let ($a, $b, $constants) = $parts;
                $result
            }
        }
    };
    (@assign $trait:ident $assign:ident $method:ident, $($right:ty),*) => {$(
        impl $trait<$right> for Real {
            #[inline]
            fn $assign(&mut self, other: $right) {
                *self = (*self).$method(other);
            }
        }
    )*};
}

operator!(Add add, AddAssign add_assign, |a, b, constants| Real::exactly(ExactOp::Add, [a, b, 0.0], constants));
operator!(Sub sub, SubAssign sub_assign, |a, b, constants| Real::exactly(ExactOp::Sub, [a, b, 0.0], constants));
operator!(Mul mul, MulAssign mul_assign, |a, b, constants| Real::exactly(ExactOp::Mul, [a, b, 0.0], constants));
operator!(Div div, DivAssign div_assign, |a, b, constants| Real::exactly(ExactOp::Div, [a, b, 0.0], constants));
// Generic code expects Rust's remainder, which has the dividend's sign.
operator!(Rem rem, RemAssign rem_assign, |a, b, constants| match constants {
    [true, ..] => Real::plain([Real(b)], |[b]| a % b),
    [_, true, _] => Real::plain([Real(a)], |[a]| a % b),
    _ => Real::plain([Real(a), Real(b)], |[a, b]| a % b),
});

impl Neg for Real {
    type Output = Self;

    #[inline]
    fn neg(self) -> Self {
        Self::plain([self], |[x]| -x)
    }
}

impl Neg for &Real {
    type Output = Real;

    #[inline]
    fn neg(self) -> Real {
        -*self
    }
}

macro_rules! folds {
    ($($trait:ident $method:ident $start:literal $step:ident),*) => {$(
        /// Each step is rounded.
        impl $trait for Real {
            fn $method<I: Iterator<Item = Self>>(values: I) -> Self {
                values.reduce(Self::$step).unwrap_or(Self($start))
            }
        }

        impl<'a> $trait<&'a Self> for Real {
            fn $method<I: Iterator<Item = &'a Self>>(values: I) -> Self {
                values.copied().$method()
            }
        }
    )*};
}

folds!(Sum sum 0.0 add, Product product 1.0 mul);
