//! The bits that stand for each value.

use super::{Format, FormatKind, Irregular, pow2};

impl Format {
    /// A float's sign bit, which lies past the end of one that has none.
    fn sign_bit(self) -> u64 {
        1 << (self.range_bits + self.fraction_bits)
    }

    /// The code of a float's largest finite value.
    pub(super) fn top_code(self) -> u64 {
        let reserved = match self.kind {
            FormatKind::Ieee => 1 << self.fraction_bits,
            FormatKind::OneNan => 1,
            FormatKind::P3109 { is_signed, is_extended } => u64::from(!is_signed) + u64::from(is_extended),
            _ => 0,
        };
        self.sign_bit() - 1 - reserved
    }

    /// The value of a float's code that is no more than the top one.
    pub(super) fn magnitude_of(self, code: u64) -> f64 {
        let (field, fraction) = (code >> self.fraction_bits, code & ((1 << self.fraction_bits) - 1));
        let significand = fraction as i64 as f64 * pow2(-i32::from(self.fraction_bits)) + f64::from(field > 0);
        significand * pow2(field.max(1) as i32 - self.bias)
    }

    fn nan_code(self) -> Option<u64> {
        match self.kind {
            FormatKind::Ieee => Some((self.top_code() + 1) | 1 << (self.fraction_bits - 1)),
            FormatKind::OneNan | FormatKind::P3109 { is_signed: false, .. } => Some(self.sign_bit() - 1),
            FormatKind::UnsignedZero | FormatKind::P3109 { .. } => Some(self.sign_bit()),
            FormatKind::Posit => Some(1 << (self.bits() - 1)),
            _ => (self == Self::E8M0).then_some(255),
        }
    }

    /// The greatest code.
    pub(crate) fn last_code(self) -> u64 {
        match self.irregular() {
            Some(Irregular::Codebook(codebook)) if self != Self::E8M0 => codebook.values.len() as u64 - 1,
            _ => u64::MAX >> (64 - self.bits()),
        }
    }

    /// The value of a code. Bits past the format's are ignored.
    pub(crate) fn decode(self, code: u64) -> f64 {
        let unused = 64 - self.bits();
        let code = code << unused >> unused;
        match self.irregular() {
            _ if Some(code) == self.nan_code() => f64::NAN,
            Some(Irregular::Posit(posit)) => posit.decode(code),
            Some(Irregular::Codebook(codebook)) => codebook.values.get(code as usize).copied().unwrap_or(f64::NAN),
            None if self.is_fixed() => ((code << unused) as i64 >> unused) as f64 * self.min_subnormal(),
            None => {
                let magnitude = match code & !self.sign_bit() {
                    finite if finite <= self.top_code() => self.magnitude_of(finite),
                    next if next == self.top_code() + 1 && self.kind != FormatKind::OneNan => f64::INFINITY,
                    _ => f64::NAN,
                };
                if code & self.sign_bit() == 0 { magnitude } else { -magnitude }
            }
        }
    }

    /// The code of one of the format's values. Only a NaN, or a value that a codebook lacks, may have none.
    pub(crate) fn encode(self, value: f64) -> Option<u64> {
        Some(match self.irregular() {
            _ if value.is_nan() => return self.nan_code(),
            Some(Irregular::Posit(posit)) => posit.encode(value),
            Some(Irregular::Codebook(codebook)) => return codebook.code_of(value).map(u64::from),
            None if self.is_fixed() => (value / self.min_subnormal()) as i64 as u64 & self.last_code(),
            None => {
                let sign = if value.is_sign_negative() { self.sign_bit() } else { 0 };
                let binade = ((value.abs().to_bits() >> 52) as i32 - 1023).max(self.min_exponent());
                if value.is_infinite() {
                    return Some(sign | (self.top_code() + 1));
                }
                // The hidden bit adds 1 to the exponent's field.
                let steps = (value.abs() / pow2(binade) * pow2(self.fraction_bits())) as i64 as u64;
                sign | ((((binade - self.min_exponent()) as u64) << self.fraction_bits) + steps)
            }
        })
    }
}
