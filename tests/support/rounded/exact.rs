//! Exact arithmetic on big integers, with IEEE 754's zeros, infinities and NaNs.

use num_bigint::{BigInt, Sign};

/// The bits that a quotient or root gains, which is far more than any format tells apart.
const GUARD_BITS: i32 = 256;
/// The leading bits that a rounding looks at.
const KEPT_BITS: u64 = 100;

#[derive(Clone, Debug)]
pub enum Exact {
    /// `digits × 2^exponent`, with odd digits.
    Finite { digits: BigInt, exponent: i32 },
    /// A zero, an infinity or a NaN.
    Special(f64),
}

/// The odd digits and the exponent of the magnitude of a finite number other than 0.
pub fn digits_of(x: f64) -> (u64, i32) {
    let (field, fraction) = ((x.abs().to_bits() >> 52) as i32, x.to_bits() & ((1 << 52) - 1));
    let (digits, exponent) = if field == 0 { (fraction, -1074) } else { (fraction | 1 << 52, field - 1075) };
    (digits >> digits.trailing_zeros(), exponent + digits.trailing_zeros() as i32)
}

impl From<f64> for Exact {
    fn from(x: f64) -> Self {
        if x == 0.0 || !x.is_finite() {
            return Self::Special(x);
        }
        let (digits, exponent) = digits_of(x);
        Self::Finite { digits: BigInt::from(digits as i64 * x.signum() as i64), exponent }
    }
}

impl Exact {
    fn reduced(digits: BigInt, exponent: i32) -> Option<Self> {
        let zeros = digits.trailing_zeros()?;
        Some(Self::Finite { digits: digits >> zeros, exponent: exponent + zeros as i32 })
    }

    /// A value that was cut toward zero. If anything was lost, half a unit stands for it.
    fn truncated(digits: BigInt, exponent: i32, is_whole: bool) -> Self {
        let sign = if digits.sign() == Sign::Minus { -1 } else { 1 };
        Self::reduced(digits * 2 + if is_whole { 0 } else { sign }, exponent - 1).unwrap()
    }

    /// A number that acts as this one does beside a special one.
    pub fn stand_in(&self) -> f64 {
        match self {
            Self::Finite { digits, .. } if digits.sign() == Sign::Minus => -1.0,
            Self::Finite { .. } => 1.0,
            Self::Special(x) => *x,
        }
    }

    pub fn neg(&self) -> Self {
        match self {
            Self::Finite { digits, exponent } => Self::Finite { digits: -digits, exponent: *exponent },
            Self::Special(x) => Self::Special(-x),
        }
    }

    pub fn abs(&self) -> Self {
        if self.stand_in().is_sign_negative() { self.neg() } else { self.clone() }
    }

    /// The sum, in which opposite values give +0.
    pub fn add(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Finite { digits: a, exponent: p }, Self::Finite { digits: b, exponent: q }) => {
                let digits = if p < q { (b << (q - p)) + a } else { (a << (p - q)) + b };
                Self::reduced(digits, *p.min(q)).unwrap_or(Self::Special(0.0))
            }
            (finite @ Self::Finite { .. }, Self::Special(0.0)) | (Self::Special(0.0), finite @ Self::Finite { .. }) => {
                finite.clone()
            }
            _ => Self::Special(self.stand_in() + other.stand_in()),
        }
    }

    pub fn mul(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Finite { digits: a, exponent: p }, Self::Finite { digits: b, exponent: q }) => {
                Self::Finite { digits: a * b, exponent: p + q }
            }
            _ => Self::Special(self.stand_in() * other.stand_in()),
        }
    }

    /// A value that rounds as the quotient does.
    pub fn div(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Finite { digits: a, exponent: p }, Self::Finite { digits: b, exponent: q }) => {
                let dividend = a << GUARD_BITS;
                let quotient = &dividend / b;
                let is_whole = &quotient * b == dividend;
                Self::truncated(quotient, p - q - GUARD_BITS, is_whole)
            }
            _ => Self::Special(self.stand_in() / other.stand_in()),
        }
    }

    /// A value that rounds as the square root does.
    pub fn sqrt(&self) -> Self {
        match self {
            Self::Finite { digits, exponent } if digits.sign() == Sign::Plus => {
                let shift = GUARD_BITS + exponent.rem_euclid(2);
                let square = digits << shift;
                let root = square.sqrt();
                let is_whole = &root * &root == square;
                Self::truncated(root, (exponent - shift) / 2, is_whole)
            }
            _ => Self::Special(self.stand_in().sqrt()),
        }
    }

    /// The exponents of the lowest and the highest bit that is set.
    pub fn bit_range(&self) -> Option<(i32, i32)> {
        match self {
            Self::Finite { digits, exponent } => Some((*exponent, exponent + digits.bits() as i32 - 1)),
            Self::Special(_) => None,
        }
    }

    /// The leading digits of the magnitude, and their exponent. They stay odd, which stands for all that is cut.
    pub fn leading_digits(&self) -> Option<(u128, i32)> {
        let Self::Finite { digits, exponent } = self else { return None };
        let cut = digits.bits().saturating_sub(KEPT_BITS);
        Some((u128::try_from(digits.magnitude() >> cut).unwrap() | 1, exponent + cut as i32))
    }
}
