//! The range and the precision of each kind of format.

use super::{Codebook, Format, FormatKind, Irregular, Posit, pow2};
use crate::dtype::DType;

impl Format {
    /// The bits of one code.
    pub fn bits(self) -> u32 {
        match self.irregular() {
            Some(Irregular::Posit(posit)) => posit.bits,
            Some(Irregular::Codebook(codebook)) => codebook.bits(),
            None => u32::from(self.range_bits + self.fraction_bits) + u32::from(self.is_signed() && !self.is_fixed()),
        }
    }

    /// The largest finite value; in a codebook, the largest magnitude.
    pub fn max(self) -> f64 {
        match self.irregular() {
            Some(Irregular::Posit(posit)) => pow2(posit.max_exponent()),
            Some(Irregular::Codebook(codebook)) => codebook.largest,
            None if self.is_fixed() => pow2(self.range_bits() - 1) - self.min_subnormal(),
            None => self.magnitude_of(self.top_code()),
        }
    }

    /// The smallest positive value with full precision. A format with no subnormals gives its smallest value.
    pub fn min_normal(self) -> f64 {
        if self.is_float() { pow2(self.min_exponent()) } else { self.min_subnormal() }
    }

    /// The smallest magnitude above zero.
    pub fn min_subnormal(self) -> f64 {
        match self.irregular() {
            Some(Irregular::Posit(posit)) => pow2(-posit.max_exponent()),
            Some(Irregular::Codebook(codebook)) => codebook.smallest,
            None => pow2(self.min_exponent()) * pow2(-self.fraction_bits()),
        }
    }

    /// Half the gap above 1: the bound on the relative error of rounding to nearest, which a posit meets only near 1.
    /// In fixed point and in a codebook it bounds the absolute error inside the range.
    pub fn unit_roundoff(self) -> f64 {
        match self.irregular() {
            Some(Irregular::Codebook(codebook)) if self != Self::E8M0 => codebook.widest_gap() / 2.0,
            _ => pow2(-self.fraction_bits() - 1),
        }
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

    /// Whether `dtype` holds every value of this format, and the normal ones of a float as normal ones.
    pub(crate) fn fits(self, dtype: DType) -> bool {
        let host = Self::of_dtype(dtype);
        let reaches_down = match self.kind {
            FormatKind::Fixed | FormatKind::Codebook => self.lowest_bit() >= host.lowest_bit(),
            _ => self.min_exponent() >= host.min_exponent(),
        };
        self.precision() <= host.precision() && self.max() <= host.max() && reaches_down
    }

    /// The working type of `dtype`, or its double-precision form if this format does not fit.
    pub(crate) fn held_by(self, dtype: DType) -> DType {
        if self.fits(DType::F32) { dtype.working() } else { dtype.working().wide() }
    }

    /// The format, if its steps are not those of a float or of fixed point.
    #[inline]
    pub(crate) fn irregular(self) -> Option<Irregular> {
        match self.kind {
            FormatKind::Posit => {
                Some(Irregular::Posit(Posit { bits: self.fraction_bits.into(), exp_bits: self.range_bits.into() }))
            }
            FormatKind::Codebook => Some(Irregular::Codebook(Codebook::numbered(self.bias))),
            _ => None,
        }
    }

    pub(crate) fn is_irregular(self) -> bool {
        matches!(self.kind, FormatKind::Posit | FormatKind::Codebook)
    }

    pub(crate) fn is_fixed(self) -> bool {
        self.kind == FormatKind::Fixed
    }

    pub(crate) fn is_float(self) -> bool {
        !self.is_fixed() && !self.is_irregular()
    }

    pub(crate) fn is_signed(self) -> bool {
        !matches!(self.kind, FormatKind::P3109 { is_signed: false, .. })
    }

    /// Whether it has both infinities.
    pub(crate) fn has_infinity(self) -> bool {
        matches!(self.kind, FormatKind::Ieee | FormatKind::P3109 { is_signed: true, is_extended: true })
    }

    pub(crate) fn has_negative_zero(self) -> bool {
        matches!(self.kind, FormatKind::Ieee | FormatKind::OneNan | FormatKind::Finite)
    }

    pub(crate) fn has_zero(self) -> bool {
        self.kind != FormatKind::Codebook || self.encode(0.0).is_some()
    }

    pub(crate) fn range_bits(self) -> i32 {
        self.range_bits.into()
    }

    /// The exponent bits of the narrowest IEEE format with about this range, or a wider one.
    pub(crate) fn reach_bits(self) -> i32 {
        let reach = self.max_exponent().max(1 - self.min_exponent()).max(1);
        reach.unsigned_abs().next_power_of_two().ilog2() as i32 + 1
    }

    /// The most that a value has.
    pub(crate) fn fraction_bits(self) -> i32 {
        match self.irregular() {
            Some(Irregular::Posit(Posit { bits, exp_bits })) => bits.saturating_sub(3 + exp_bits) as i32,
            Some(Irregular::Codebook(codebook)) => codebook.precision - 1,
            None => self.fraction_bits.into(),
        }
    }

    /// The significant bits of a value, the hidden one included.
    pub(crate) fn precision(self) -> i32 {
        self.fraction_bits() + if self.is_fixed() { self.range_bits() } else { 1 }
    }

    /// Every value is a multiple of 2 to this power.
    pub(crate) fn lowest_bit(self) -> i32 {
        match self.irregular() {
            Some(Irregular::Posit(_)) => self.min_exponent(),
            Some(Irregular::Codebook(codebook)) => codebook.lowest_bit,
            None => self.min_exponent() - self.fraction_bits(),
        }
    }

    /// The exponent below which the step stops shrinking. Fixed point is all one binade, of exponent 0.
    pub(crate) fn min_exponent(self) -> i32 {
        match self.kind {
            FormatKind::Fixed => 0,
            FormatKind::Posit | FormatKind::Codebook => libm::ilogb(self.min_subnormal()).max(f64::MIN_EXP - 1),
            _ => 1 - self.bias,
        }
    }

    /// The exponent of the largest value, or 0 in fixed point.
    pub(crate) fn max_exponent(self) -> i32 {
        match self.kind {
            FormatKind::Fixed => 0,
            FormatKind::Posit | FormatKind::Codebook => libm::ilogb(self.max()),
            _ => (self.top_code() >> self.fraction_bits) as i32 - self.bias,
        }
    }
}
