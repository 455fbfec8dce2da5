//! Arithmetic on finite floats with no rounding: integers, and one sticky bit.

/// An operation whose exact result is rounded once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ExactOp {
    /// The operand itself.
    Keep,
    Add,
    Sub,
    Mul,
    Div,
    Sqrt,
    MulAdd,
}

impl ExactOp {
    /// The hardware's result.
    #[inline(always)]
    pub(crate) fn nearest(self, [a, b, c]: [f64; 3]) -> f64 {
        match self {
            Self::Keep => a,
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a * b,
            Self::Div => a / b,
            Self::Sqrt => a.sqrt(),
            Self::MulAdd => a.mul_add(b, c),
        }
    }

    #[inline]
    pub(crate) fn arity(self) -> usize {
        match self {
            Self::Keep | Self::Sqrt => 1,
            Self::MulAdd => 3,
            _ => 2,
        }
    }
}

/// `±digits × 2^exponent`. Where digits were lost, far below any that an `f64` keeps, the last is 1.
#[derive(Clone, Copy)]
pub(super) struct Exact {
    pub negative: bool,
    pub digits: u128,
    pub exponent: i32,
}

impl Exact {
    pub fn new(x: f64) -> Self {
        let (field, fraction) = ((x.to_bits() >> 52 & 0x7ff) as i32, x.to_bits() & ((1 << 52) - 1));
        let digits = if field == 0 { fraction } else { fraction | 1 << 52 };
        Self { negative: x.is_sign_negative(), digits: digits.into(), exponent: field.max(1) - 1075 }
    }

    /// The exponent of the leading bit.
    pub fn magnitude(self) -> i32 {
        self.exponent + 127 - self.digits.leading_zeros() as i32
    }

    /// The same value with its leading bit at `bit`.
    fn led_by(self, bit: i32) -> Self {
        let shift = bit - (self.magnitude() - self.exponent);
        let digits = match shift {
            0.. => self.digits << shift,
            _ => self.digits >> -shift | u128::from(self.digits.trailing_zeros() < shift.unsigned_abs()),
        };
        Self { digits, exponent: self.exponent - shift, ..self }
    }

    pub fn mul(self, other: Self) -> Self {
        let (digits, exponent) = (self.digits * other.digits, self.exponent + other.exponent);
        Self { negative: self.negative != other.negative, digits, exponent }
    }

    /// The sum. Opposite values cancel to -0 if `rounding_down`, as in IEEE 754.
    pub fn add(self, other: Self, rounding_down: bool) -> Self {
        let (a, b) = (self.led_by(125), other.led_by(125));
        let size = |x: Self| (x.digits != 0, x.exponent, x.digits);
        let (large, small) = if size(a) >= size(b) { (a, b) } else { (b, a) };
        let gap = (large.exponent - small.exponent).clamp(0, 127);
        let aligned = small.digits >> gap | u128::from(small.digits & ((1 << gap) - 1) != 0);
        if large.negative == small.negative {
            return Self { digits: large.digits + aligned, ..large };
        }
        let digits = large.digits - aligned;
        Self { negative: if digits == 0 { rounding_down } else { large.negative }, digits, ..large }
    }

    /// The quotient by a value that is not zero.
    pub fn div(self, other: Self) -> Self {
        let (a, b) = (self.led_by(126), other.led_by(52));
        let digits = (a.digits / b.digits) | u128::from(a.digits % b.digits != 0);
        Self { negative: a.negative != b.negative, digits, exponent: a.exponent - b.exponent }
    }

    /// The square root of a value that is not below zero.
    pub fn sqrt(self) -> Self {
        let x = self.led_by(124 + (self.magnitude() & 1));
        let root = x.digits.isqrt();
        Self { digits: root | u128::from(root * root != x.digits), exponent: x.exponent / 2, ..x }
    }
}
