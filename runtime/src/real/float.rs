//! The traits of `num_traits`, by which generic code reaches [`Real`].

use std::num::FpCategory;

use num_traits::{Float, FloatConst, FromPrimitive, Num, One, Signed, ToPrimitive, Zero};

use super::Real;
use crate::expr::Math;
use crate::format::{Chop, ExactOp, Format};
use crate::precision::Policy;

fn format() -> Format {
    Policy::current().chop().map_or(Format::FP64, Chop::format)
}

macro_rules! constants {
    ($($name:ident $value:expr),*) => {$(
        #[inline]
        fn $name() -> Self {
            Self($value)
        }
    )*};
}

macro_rules! as_f64 {
    ($($name:ident -> $type:ty),*) => {$(
        #[inline]
        fn $name(self) -> $type {
            Float::$name(self.0)
        }
    )*};
}

macro_rules! plain {
    ($($name:ident($($other:ident)?)),*) => {$(
        #[inline]
        fn $name(self $(, $other: Self)?) -> Self {
            Self::plain([self $(, $other)?], |[x $(, $other)?]| x.$name($($other)?))
        }
    )*};
}

/// Each name, and that of the tensors' method.
macro_rules! close {
    ($($name:ident($($other:ident)?) $method:ident),*) => {$(
        fn $name(self $(, $other: Self)?) -> Self {
            Self::close([self $(, $other)?], |[x $(, $other)?]| x.$name($($other)?), |[x $(, $other)?]| x.$method($($other)?))
        }
    )*};
}

/// The standard library's forms of these lose digits near 1 and -1, which a wide format would keep.
macro_rules! inverse_hyperbolic {
    ($($name:ident),*) => {$(
        fn $name(self) -> Self {
            if Policy::current().chop().is_none() {
                return Self(self.0.$name());
            }
            Self::close([self], |[x]| if x.$name().is_nan() { f64::NAN } else { libm::$name(x) }, |[x]| x.$name())
        }
    )*};
}

impl Float for Real {
    constants!(nan f64::NAN, infinity f64::INFINITY, neg_infinity f64::NEG_INFINITY, neg_zero -0.0);
    constants!(max_value format().max(), min_value -Chop::new(format()).limit(true));
    constants!(min_positive_value format().min_normal(), epsilon 2.0 * format().unit_roundoff());
    as_f64!(is_nan -> bool, is_infinite -> bool, is_finite -> bool, is_sign_positive -> bool, is_sign_negative -> bool);
    as_f64!(integer_decode -> (u64, i16, i8));
    plain!(floor(), ceil(), round(), trunc(), fract(), abs(), signum(), max(other), min(other), copysign(sign));
    close!(exp() exp, exp2() exp2, exp_m1() expm1, ln() ln, log2() log2, log10() log10, ln_1p() ln_1p);
    close!(sin() sin, cos() cos, tan() tan, asin() asin, acos() acos, atan() atan, atan2(other) atan2, hypot(other) hypot);
    close!(sinh() sinh, cosh() cosh, tanh() tanh, powf(exponent) pow);
    inverse_hyperbolic!(asinh, acosh, atanh);

    fn is_normal(self) -> bool {
        self.classify() == FpCategory::Normal
    }

    fn classify(self) -> FpCategory {
        match self.0.classify() {
            FpCategory::Normal if self.0.abs() < format().min_normal() => FpCategory::Subnormal,
            category => category,
        }
    }

    #[inline]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        Self::exactly(ExactOp::MulAdd, [self.0, factor.0, addend.0], [false; 3])
    }

    #[inline]
    fn sqrt(self) -> Self {
        Self::exactly(ExactOp::Sqrt, [self.0, 0.0, 0.0], [false; 3])
    }

    #[inline]
    fn recip(self) -> Self {
        1.0 / self
    }

    fn powi(self, exponent: i32) -> Self {
        match exponent {
            2 => self * self,
            _ if Policy::current().chop().is_none() => Self(self.0.powi(exponent)),
            _ => Self::close([self], |[x]| x.powf(exponent.into()), |[x]| x.pow(exponent)),
        }
    }

    fn cbrt(self) -> Self {
        // A tensor has no cube root, so this is the nearest `f64`, rounded.
        Self::plain([self], |[x]| x.cbrt())
    }

    fn log(self, base: Self) -> Self {
        self.ln() / base.ln()
    }

    fn abs_sub(self, other: Self) -> Self {
        if self <= other { Self::zero() } else { self - other }
    }

    fn sin_cos(self) -> (Self, Self) {
        (self.sin(), self.cos())
    }

    fn to_degrees(self) -> Self {
        self * 1f64.to_degrees()
    }

    fn to_radians(self) -> Self {
        self * 1f64.to_radians()
    }
}

macro_rules! rounded_constants {
    ($($name:ident)*) => {$(
        fn $name() -> Self {
            std::f64::consts::$name.into()
        }
    )*};
}

impl FloatConst for Real {
    rounded_constants!(E PI TAU SQRT_2 LN_2 LN_10 LOG2_E LOG10_E LOG2_10 LOG10_2 FRAC_1_PI FRAC_2_PI FRAC_1_SQRT_2);
    rounded_constants!(FRAC_2_SQRT_PI FRAC_PI_2 FRAC_PI_3 FRAC_PI_4 FRAC_PI_6 FRAC_PI_8);
}

impl Zero for Real {
    constants!(zero 0.0);

    fn is_zero(&self) -> bool {
        self.0 == 0.0
    }
}

impl One for Real {
    constants!(one 1.0);
}

impl Num for Real {
    type FromStrRadixErr = <f64 as Num>::FromStrRadixErr;

    fn from_str_radix(text: &str, radix: u32) -> Result<Self, Self::FromStrRadixErr> {
        f64::from_str_radix(text, radix).map(Into::into)
    }
}

impl Signed for Real {
    fn abs(&self) -> Self {
        Float::abs(*self)
    }

    fn abs_sub(&self, other: &Self) -> Self {
        Float::abs_sub(*self, *other)
    }

    fn signum(&self) -> Self {
        Float::signum(*self)
    }

    fn is_positive(&self) -> bool {
        self.is_sign_positive()
    }

    fn is_negative(&self) -> bool {
        self.is_sign_negative()
    }
}

impl ToPrimitive for Real {
    fn to_i64(&self) -> Option<i64> {
        self.0.to_i64()
    }

    fn to_u64(&self) -> Option<u64> {
        self.0.to_u64()
    }

    fn to_f64(&self) -> Option<f64> {
        Some(self.0)
    }
}

impl FromPrimitive for Real {
    fn from_i64(number: i64) -> Option<Self> {
        Self::from_f64(number as f64)
    }

    fn from_u64(number: u64) -> Option<Self> {
        Self::from_f64(number as f64)
    }

    fn from_f64(number: f64) -> Option<Self> {
        Some(number.into())
    }
}

impl num_traits::NumCast for Real {
    fn from<T: ToPrimitive>(number: T) -> Option<Self> {
        number.to_f64().map(Into::into)
    }
}
