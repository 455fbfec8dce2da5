//! Number formats as data, and the scalar arithmetic that defines rounding to them.

mod chop;
mod exact;
mod names;
mod quantizer;
mod scalar;
mod scaled;
mod unit;

pub use chop::{Chop, Probability, Rounding};
pub(crate) use exact::ExactOp;
pub(crate) use names::MODES;
pub use quantizer::Quantizer;
pub use scaled::Scaled;
pub(crate) use scaled::Scheme;
pub use unit::Unit;
pub(crate) use unit::UnitSum;

use dimprec_names as named;

use crate::dtype::DType;
use crate::error::{Result, invalid};

/// A set of numbers to round to: a binary float format, or two's complement fixed point.
///
/// ```
/// # use dimprec::prelude::*;
/// assert_eq!(Format::E4M3.max(), 448.0);
/// assert_eq!("float(5, 10)".parse::<Format>()?, Format::FP16);
/// assert_eq!(Format::fixed(4, 4)?.to_string(), "fixed(4, 4)");
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Format {
    kind: Kind,
    /// Exponent bits of a float; integer bits, sign included, of a fixed-point number.
    range_bits: u8,
    /// Bits after the binary point, so without a float's hidden bit.
    fraction_bits: u8,
}

/// What a format does with the top of its range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Kind {
    /// The top exponent holds infinities and NaNs.
    Ieee,
    /// Only the top code is NaN, and overflow gives it.
    OneNan,
    /// The code of -0 is NaN, and overflow gives it. The bias is one more.
    UnsignedZero,
    /// Every code is a number.
    Finite,
    Fixed,
}

impl Format {
    /// IEEE binary64.
    pub const FP64: Self = Self::of(Kind::Ieee, 11, 52);
    /// IEEE binary32.
    pub const FP32: Self = Self::of(Kind::Ieee, 8, 23);
    /// The range of fp32 with the precision of fp16.
    pub const TF32: Self = Self::of(Kind::Ieee, 8, 10);
    /// IEEE binary16.
    pub const FP16: Self = Self::of(Kind::Ieee, 5, 10);
    /// bfloat16.
    pub const BF16: Self = Self::of(Kind::Ieee, 8, 7);
    /// OCP's fp8 with infinities; largest value 57344.
    pub const E5M2: Self = Self::of(Kind::Ieee, 5, 2);
    /// OCP's fp8 without infinities; largest value 448.
    pub const E4M3: Self = Self::of(Kind::OneNan, 4, 3);
    /// fp8 with no infinities and no -0; largest value 57344.
    pub const E5M2FNUZ: Self = Self::of(Kind::UnsignedZero, 5, 2);
    /// fp8 with no infinities and no -0; largest value 240.
    pub const E4M3FNUZ: Self = Self::of(Kind::UnsignedZero, 4, 3);
    /// OCP's fp6; largest value 28.
    pub const E3M2: Self = Self::of(Kind::Finite, 3, 2);
    /// OCP's fp6; largest value 7.5.
    pub const E2M3: Self = Self::of(Kind::Finite, 2, 3);
    /// OCP's fp4; largest value 6.
    pub const E2M1: Self = Self::of(Kind::Finite, 2, 1);
    /// IEEE-style fp8; largest value 240.
    pub const Q43: Self = Self::of(Kind::Ieee, 4, 3);
    /// Another name for [`E5M2`](Self::E5M2).
    pub const Q52: Self = Self::E5M2;

    const fn of(kind: Kind, range_bits: u8, fraction_bits: u8) -> Self {
        Self { kind, range_bits, fraction_bits }
    }

    /// An IEEE-style format. `sig_bits` leaves out the hidden bit.
    ///
    /// # Errors
    /// Unless `exp_bits` is in `2..=11` and `sig_bits` in `1..=52`.
    pub fn float(exp_bits: u32, sig_bits: u32) -> Result<Self> {
        Self::checked(&named::Format::Float { exp_bits, sig_bits })
    }

    /// Two's complement fixed point. `int_bits` includes the sign.
    ///
    /// # Errors
    /// Unless `int_bits` is at least 1 and there are 2 to 53 bits in all.
    pub fn fixed(int_bits: u32, frac_bits: u32) -> Result<Self> {
        Self::checked(&named::Format::Fixed { int_bits, frac_bits })
    }

    fn checked(format: &named::Format) -> Result<Self> {
        format.check().map_err(invalid).map(|()| Self::named(format))
    }

    /// The bits of one code.
    pub fn bits(self) -> u32 {
        u32::from(self.range_bits + self.fraction_bits) + u32::from(!self.is_fixed())
    }

    /// The largest finite value.
    pub fn max(self) -> f64 {
        let step = pow2(-self.fraction_bits());
        match self.kind {
            Kind::Fixed => pow2(self.range_bits() - 1) - step,
            Kind::OneNan => (2.0 - 2.0 * step) * pow2(self.max_exponent()),
            _ => (2.0 - step) * pow2(self.max_exponent()),
        }
    }

    /// The smallest positive value with full precision; in fixed point, the step.
    pub fn min_normal(self) -> f64 {
        if self.is_fixed() { self.min_subnormal() } else { pow2(self.min_exponent()) }
    }

    /// The smallest positive value.
    pub fn min_subnormal(self) -> f64 {
        pow2(self.min_exponent()) * pow2(-self.fraction_bits())
    }

    /// Half the gap above 1: the bound on the relative error of rounding to nearest, or on the
    /// absolute error in fixed point.
    pub fn unit_roundoff(self) -> f64 {
        pow2(-self.fraction_bits() - 1)
    }

    /// The value of a float format's bit pattern.
    #[cfg(feature = "files")]
    pub(crate) fn decode(self, code: u64) -> f64 {
        let sign_bit = 1 << (self.range_bits + self.fraction_bits);
        let (field, fraction) = ((code & (sign_bit - 1)) >> self.fraction_bits, code & ((1 << self.fraction_bits) - 1));
        let significand = fraction as f64 * pow2(-self.fraction_bits()) + field.min(1) as f64;
        let magnitude = match significand * pow2(self.min_exponent() + field.saturating_sub(1) as i32) {
            _ if code == sign_bit && !self.has_negative_zero() => f64::NAN,
            finite if finite <= self.max() => finite,
            _ if fraction == 0 => f64::INFINITY,
            _ => f64::NAN,
        };
        if code & sign_bit == 0 { magnitude } else { -magnitude }
    }

    /// The format of a float dtype, or of each part of a complex one.
    pub(crate) fn of_dtype(dtype: DType) -> Self {
        match dtype.real() {
            DType::F16 => Self::FP16,
            DType::BF16 => Self::BF16,
            DType::F32 => Self::FP32,
            _ => Self::FP64,
        }
    }

    /// The powers of two that `dtype` has as normal numbers.
    pub(crate) fn binades(dtype: DType) -> Self {
        Self { fraction_bits: 0, ..Self::of_dtype(dtype) }
    }

    /// Whole numbers, as far as an `f64` holds them all.
    pub(crate) const INTEGERS: Self = Self::of(Kind::Fixed, 53, 0);
    /// The elements of MXINT8.
    pub(crate) const SIXTY_FOURTHS: Self = Self::of(Kind::Fixed, 2, 6);

    /// Whether `dtype` holds every value of this format.
    pub(crate) fn fits(self, dtype: DType) -> bool {
        let host = Self::of_dtype(dtype);
        self.precision() <= host.precision() && self.max() <= host.max() && self.min_subnormal() >= host.min_subnormal()
    }

    /// The working type of `dtype`, or its double-precision form if this format does not fit.
    pub(crate) fn held_by(self, dtype: DType) -> DType {
        if self.fits(DType::F32) { dtype.working() } else { dtype.working().wide() }
    }

    pub(crate) fn has_infinity(self) -> bool {
        self.kind == Kind::Ieee
    }

    pub(crate) fn is_fixed(self) -> bool {
        self.kind == Kind::Fixed
    }

    pub(crate) fn has_negative_zero(self) -> bool {
        !matches!(self.kind, Kind::UnsignedZero | Kind::Fixed)
    }

    pub(crate) fn range_bits(self) -> i32 {
        self.range_bits.into()
    }

    pub(crate) fn fraction_bits(self) -> i32 {
        self.fraction_bits.into()
    }

    /// The significant bits of a value, the hidden one included.
    pub(crate) fn precision(self) -> i32 {
        self.fraction_bits() + if self.is_fixed() { self.range_bits() } else { 1 }
    }

    /// The exponent below which the step stops shrinking. Fixed point is all one binade, of exponent 0.
    pub(crate) fn min_exponent(self) -> i32 {
        let half_range = || 1 << (self.range_bits - 1);
        match self.kind {
            Kind::Fixed => 0,
            Kind::UnsignedZero => 1 - half_range(),
            _ => 2 - half_range(),
        }
    }

    /// The exponent of a float format's largest value.
    pub(crate) fn max_exponent(self) -> i32 {
        let half_range = || 1 << (self.range_bits - 1);
        match self.kind {
            Kind::Fixed => 0,
            Kind::Ieee | Kind::UnsignedZero => half_range() - 1,
            Kind::OneNan | Kind::Finite => half_range(),
        }
    }
}

/// `2^exponent`, for the exponent of a normal `f64`.
pub(crate) const fn pow2(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}
