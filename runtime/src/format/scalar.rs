//! The definition of rounding, one number at a time. The vector kernels must give the same bits.

use super::exact::{Exact, ExactOp};
use super::{Chop, Rounding};

/// Half a step, in units of 2^-128.
pub(super) const HALF: u128 = 1 << 127;

impl Chop {
    /// Rounds `x`. The random modes compare with `draw`, which is uniform in `0..1`.
    pub(crate) fn round(self, x: f64, draw: f64) -> f64 {
        self.compute(ExactOp::Keep, [x, 0.0, 0.0], draw)
    }

    /// The exact result of `op`, rounded once. Operands that `op` does not take must be finite.
    pub(crate) fn compute(self, op: ExactOp, [a, b, c]: [f64; 3], draw: f64) -> f64 {
        let is_ordinary = [a, b, c].iter().all(|x| x.is_finite())
            && !(op == ExactOp::Div && b == 0.0)
            && !(op == ExactOp::Sqrt && a < 0.0);
        if !is_ordinary {
            return self.round_special(op, [a, b, c], draw);
        }
        let down = self.rounding == Rounding::Down;
        let [x, y, z] = [a, b, c].map(Exact::new);
        let exact = match op {
            ExactOp::Keep => x,
            ExactOp::Add => x.add(y, down),
            ExactOp::Sub => x.add(Exact::new(-b), down),
            ExactOp::Mul => x.mul(y),
            ExactOp::Div => x.div(y),
            ExactOp::Sqrt => x.sqrt(),
            ExactOp::MulAdd => x.mul(y).add(z, down),
        };
        match self.format.irregular() {
            Some(format) => self.round_irregular(format, exact, draw),
            None => self.signed(self.round_magnitude(exact, draw), exact.negative),
        }
    }

    /// Here the hardware's result is exact: a NaN, an infinity or a zero.
    fn round_special(self, op: ExactOp, [a, b, c]: [f64; 3], draw: f64) -> f64 {
        let result = op.nearest([a, b, c]);
        match self.format.irregular() {
            Some(format) if result.is_infinite() => return self.irregular_infinity(format, result),
            Some(_) if result == 0.0 => return self.round(result, draw),
            _ => {}
        }
        let negative = result.is_sign_negative();
        self.signed(if result.is_infinite() { self.infinity(negative) } else { result.abs() }, negative)
    }

    fn signed(self, magnitude: f64, negative: bool) -> f64 {
        let value = if negative { -magnitude } else { magnitude };
        if value == 0.0 && !self.format.has_negative_zero() { 0.0 } else { value }
    }

    /// The exponent of the gap between neighbours around a value whose leading bit is at `magnitude`.
    fn step_exponent(self, magnitude: i32) -> i32 {
        let binade = if self.format.is_fixed() { 0 } else { magnitude.max(self.format.min_exponent()) };
        binade - self.format.fraction_bits()
    }

    /// The rounded `|x|`; negative if wrapping changed the sign.
    pub(super) fn round_magnitude(self, x: Exact, draw: f64) -> f64 {
        if x.digits == 0 || (self.flushes() && x.magnitude() < self.format.min_exponent()) {
            return 0.0;
        }
        let step = self.step_exponent(x.magnitude());
        let (whole, rest) = split(x, step);
        // With no fraction bits, the last bit of a code is its exponent's.
        let binades = if self.format.precision() == 1 { step - self.format.min_exponent() } else { 0 };
        let steps =
            whole.wrapping_add(self.rounds_away(whole.wrapping_add(binades as u128), rest, x.negative, draw).into());
        if self.wraps() {
            let unused_bits = 128 - self.format.precision();
            let signed = if x.negative { steps.wrapping_neg() } else { steps };
            let wrapped = libm::scalbn(((signed as i128) << unused_bits >> unused_bits) as f64, step);
            return if x.negative { -wrapped } else { wrapped };
        }
        let magnitude = libm::scalbn(steps as f64, step);
        let steps_overflowed = x.magnitude() - step >= 127;
        if steps_overflowed || magnitude > self.limit(x.negative) { self.overflow(x.negative) } else { magnitude }
    }

    /// Whether a value that is `rest / 2^128` steps past a neighbour goes on to the next. Only the last bit of that
    /// neighbour's `code` counts.
    pub(super) fn rounds_away(self, code: u128, rest: u128, negative: bool, draw: f64) -> bool {
        let (is_odd, unseen) = (code & 1 == 1, self.draw_bits().map_or(0, |bits| 128 - bits));
        rest != 0
            && match self.rounding {
                Rounding::NearestEven => rest > HALF || (rest == HALF && is_odd),
                Rounding::NearestAway => rest >= HALF,
                Rounding::NearestZero => rest > HALF,
                Rounding::Up => !negative,
                Rounding::Down => negative,
                Rounding::TowardZero => false,
                Rounding::Away => true,
                Rounding::Odd => !is_odd,
                Rounding::Stochastic => (libm::scalbn(draw, 128) as u128) < rest >> unseen << unseen,
                Rounding::StochasticEven => draw < 0.5,
            }
    }

    /// With the chop's probability, flips one stored significand bit of the rounded value `x`.
    pub(crate) fn flip_bit(self, x: f64, draw: f64) -> f64 {
        if draw >= self.flip.get() || !x.is_finite() {
            return x;
        }
        // Given that it is below the probability, the draw is still uniform, and picks the bit.
        let (format, pick) = (self.format, |count: i32| (draw / self.flip.get() * f64::from(count)) as u32);
        if format.is_irregular() || format.precision() == 1 {
            // It has no significand to speak of, so any bit of its code but the first may flip.
            let flipped = format.encode(x).map(|code| format.decode(code ^ 1 << pick(format.bits() as i32 - 1)));
            return flipped.filter(|flipped| flipped.is_finite()).unwrap_or(x);
        }
        let bit = pick(format.precision() - 1);
        let step = self.step_exponent(Exact::new(x).magnitude());
        let steps = libm::scalbn(x.abs(), -step) as u64;
        self.round(libm::scalbn((steps ^ 1 << bit) as f64, step).copysign(x), 0.0)
    }
}

/// `|x| / 2^step` as a whole number modulo 2^128, and a rest in units of 2^-128 that is 0 only if exact.
fn split(x: Exact, step: i32) -> (u128, u128) {
    match step - x.exponent {
        shift @ ..=0 => (x.digits.unbounded_shl(shift.unsigned_abs()), 0),
        shift @ 1..128 => (x.digits >> shift, x.digits << (128 - shift)),
        shift => (0, x.digits.unbounded_shr(shift as u32 - 128) | 1),
    }
}
