//! Number formats as data, and the scalar arithmetic that defines rounding to them.

mod bitwise;
mod chop;
mod codebook;
mod codes;
mod exact;
mod irregular;
mod names;
mod posit;
mod properties;
mod quantizer;
mod scalar;
mod scaled;
mod unit;

pub(crate) use bitwise::Bitwise;
pub use chop::{Chop, Probability, Rounding};
pub(crate) use codebook::Codebook;
pub(crate) use exact::ExactOp;
pub(crate) use irregular::Irregular;
pub(crate) use names::MODES;
pub(crate) use posit::Posit;
pub use quantizer::Quantizer;
pub(crate) use scaled::Scheme;
pub use scaled::{ScaleRule, Scaled};
pub use unit::Unit;
pub(crate) use unit::UnitSum;

use std::borrow::Borrow;

use dimprec_names as named;

use crate::error::{Result, invalid};

/// A set of numbers to round to: a binary float format, fixed point, a posit or a codebook.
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
    kind: FormatKind,
    /// Exponent bits of a float or a posit; integer bits, sign included, of a fixed-point number.
    range_bits: u8,
    /// Bits after the binary point, so without a float's hidden bit; all the bits of a posit.
    fraction_bits: u8,
    /// The bias of a float's exponent; the number of a codebook.
    bias: i32,
}

/// What a format does with the top of its range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum FormatKind {
    /// The top exponent holds infinities and NaNs.
    Ieee,
    /// Only the top code is NaN, and overflow gives it.
    OneNan,
    /// The code of -0 is NaN, and overflow gives it.
    UnsignedZero,
    /// Every code is a number.
    Finite,
    /// There is no -0. NaN has its code, or the top one if there is no sign. The code below the top is any infinity.
    P3109 {
        is_signed: bool,
        is_extended: bool,
    },
    Fixed,
    Posit,
    Codebook,
}

impl Format {
    /// IEEE binary64.
    pub const FP64: Self = Self::of(FormatKind::Ieee, 11, 52);
    /// IEEE binary32.
    pub const FP32: Self = Self::of(FormatKind::Ieee, 8, 23);
    /// The range of fp32 with the precision of fp16.
    pub const TF32: Self = Self::of(FormatKind::Ieee, 8, 10);
    /// IEEE binary16.
    pub const FP16: Self = Self::of(FormatKind::Ieee, 5, 10);
    /// bfloat16.
    pub const BF16: Self = Self::of(FormatKind::Ieee, 8, 7);
    /// OCP's fp8 with infinities; largest value 57344.
    pub const E5M2: Self = Self::of(FormatKind::Ieee, 5, 2);
    /// OCP's fp8 without infinities; largest value 448.
    pub const E4M3: Self = Self::of(FormatKind::OneNan, 4, 3);
    /// fp8 with no infinities and no -0; largest value 57344.
    pub const E5M2FNUZ: Self = Self { bias: 16, ..Self::of(FormatKind::UnsignedZero, 5, 2) };
    /// fp8 with no infinities and no -0; largest value 240.
    pub const E4M3FNUZ: Self = Self { bias: 8, ..Self::of(FormatKind::UnsignedZero, 4, 3) };
    /// OCP's fp6; largest value 28.
    pub const E3M2: Self = Self::of(FormatKind::Finite, 3, 2);
    /// OCP's fp6; largest value 7.5.
    pub const E2M3: Self = Self::of(FormatKind::Finite, 2, 3);
    /// OCP's fp4; largest value 6.
    pub const E2M1: Self = Self::of(FormatKind::Finite, 2, 1);
    /// IEEE-style fp8; largest value 240.
    pub const Q43: Self = Self::of(FormatKind::Ieee, 4, 3);
    /// Another name for [`E5M2`](Self::E5M2).
    pub const Q52: Self = Self::E5M2;
    /// The scale of the MX formats: the powers of two from 2^-127 to 2^127, with no sign and no zero.
    pub const E8M0: Self = Self::numbered(Codebook::POWERS_OF_TWO);
    /// The sixteen quantiles of QLoRA's NormalFloat, from -1 to 1.
    pub const NF4: Self = Self::numbered(Codebook::NORMAL_FLOAT);

    /// Whole numbers, as far as an `f64` holds them all.
    pub(crate) const INTEGERS: Self = Self::of(FormatKind::Fixed, 53, 0);
    /// The elements of MXINT8.
    pub(crate) const SIXTY_FOURTHS: Self = Self::of(FormatKind::Fixed, 2, 6);

    /// A float has the bias of IEEE 754.
    const fn of(kind: FormatKind, range_bits: u8, fraction_bits: u8) -> Self {
        let bias = if matches!(kind, FormatKind::Fixed | FormatKind::Posit) { 0 } else { (1 << (range_bits - 1)) - 1 };
        Self { kind, range_bits, fraction_bits, bias }
    }

    const fn numbered(codebook: i32) -> Self {
        Self { kind: FormatKind::Codebook, range_bits: 0, fraction_bits: 0, bias: codebook }
    }

    /// An IEEE-style format. `sig_bits` leaves out the hidden bit.
    ///
    /// # Errors
    /// Unless `exp_bits` is in `2..=11` and `sig_bits` in `1..=52`.
    pub fn float(exp_bits: u32, sig_bits: u32) -> Result<Self> {
        Self::checked(&named::Format::Float { exp_bits, sig_bits, bias: None })
    }

    /// As [`float`](Self::float), with this exponent bias: the smallest normal value is `2^(1 - bias)`.
    ///
    /// # Errors
    /// As `float`, or if the normal values are not all normal in `f64`.
    pub fn float_with_bias(exp_bits: u32, sig_bits: u32, bias: i32) -> Result<Self> {
        Self::checked(&named::Format::Float { exp_bits, sig_bits, bias: Some(bias) })
    }

    /// A posit. The 2022 standard has 2 exponent bits.
    ///
    /// # Errors
    /// Unless `bits` is in `3..=32` and `exp_bits` in `0..=5`.
    pub fn posit(bits: u32, exp_bits: u32) -> Result<Self> {
        Self::checked(&named::Format::Posit { bits, exp_bits })
    }

    /// These values, in any order. The code of each is its position. A distinct list is kept until the process ends.
    ///
    /// ```
    /// # use dimprec::prelude::*;
    /// let ternary = Format::codebook([0.0, 1.0, -1.0])?;
    /// assert_eq!(tensor![-0.7, 0.2, 9.0].encode(ternary).eval()?.to_vec::<i64>()?, [2, 0, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// Unless there are 2 to 256 finite values, of which at least two differ.
    pub fn codebook(values: impl IntoIterator<Item = impl Borrow<f64>>) -> Result<Self> {
        // One past the limit is enough to refuse the rest.
        let values = values.into_iter().take(257).map(|value| *value.borrow());
        Self::checked(&named::Format::Codebook(values.collect()))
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
}

/// `2^exponent`, for the exponent of a normal `f64`.
pub(crate) const fn pow2(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}
