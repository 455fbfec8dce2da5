//! Posits, on the bits of an `f64`.
//!
//! After its regime, a posit's code goes on as a float's does: the low bits of the exponent, and then the fraction. So a
//! posit is a float with its last bits dropped, and the regime says how many.

use super::pow2;

/// Added to the bits of an `f64`, this makes its bias a power of two, so that the leading bits count regimes.
const LIFT: u64 = 1 << 52;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Posit {
    pub bits: u32,
    pub exp_bits: u32,
}

impl Posit {
    pub fn max_exponent(self) -> i32 {
        (self.bits as i32 - 2) << self.exp_bits
    }

    /// The bits of an `f64` after those that count regimes.
    fn tail_bits(self) -> u32 {
        52 + self.exp_bits
    }

    /// The regime of a magnitude in the range, and the bits of its code that follow that.
    fn regime(self, magnitude: f64) -> (i32, u32) {
        let regime = ((magnitude.to_bits() + LIFT) >> self.tail_bits()) as i32 - (1024 >> self.exp_bits);
        (regime, self.bits.saturating_sub(3 + regime.max(-1 - regime) as u32))
    }

    /// The posit at or below a magnitude in the range, the tie above that, and the next posit.
    pub(super) fn around(self, magnitude: f64) -> [f64; 3] {
        let step = 1 << (self.tail_bits() - self.regime(magnitude).1);
        let inner = ((magnitude.to_bits() + LIFT) & !(step - 1)) - LIFT;
        [inner, inner + step / 2, inner + step].map(f64::from_bits)
    }

    pub(super) fn encode(self, value: f64) -> u64 {
        if value == 0.0 {
            return 0;
        }
        let magnitude = value.abs().min(pow2(self.max_exponent()));
        let (regime, kept) = self.regime(magnitude);
        let run = if regime < 0 { 1 } else { (4 << regime) - 2 };
        let tail = (magnitude.to_bits() + LIFT) >> (self.tail_bits() - kept) & ((1 << kept) - 1);
        // The largest has no room for the bit that ends its run.
        let code = (run << kept | tail).min((1 << (self.bits - 1)) - 1);
        if value < 0.0 { (1 << self.bits) - code } else { code }
    }

    /// The code is not NaR's.
    pub(super) fn decode(self, code: u64) -> f64 {
        let signed = (code << (64 - self.bits)) as i64;
        if signed == 0 {
            return 0.0;
        }
        let body = signed.unsigned_abs() << 1;
        let run = body.leading_ones().max(body.leading_zeros());
        let regime = if body.leading_ones() > 0 { run as i32 - 1 } else { -(run as i32) };
        let head = ((regime + (1024 >> self.exp_bits)) as u64) << self.tail_bits();
        f64::from_bits((head | body << (run + 1) >> (64 - self.tail_bits())) - LIFT).copysign(signed as f64)
    }
}
