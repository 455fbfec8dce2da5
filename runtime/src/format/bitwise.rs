//! A quick way to round one ordinary value. What it declines is left to the definition.

use super::{Chop, ExactOp, Rounding, pow2};

const FRACTION_BITS: i32 = f64::MANTISSA_DIGITS as i32 - 1;

/// What is lost of a product above this does not underflow.
const TINY: f64 = pow2(-900);

/// The leading bits of the fraction of a step that every recipe has right.
const SURE_BITS: u32 = 20;

/// Rounding on the bits of an `f64`, whose chain of dependent steps is a third as long as that of the vector forms.
#[derive(Clone, Copy)]
pub(crate) struct Bitwise {
    dropped: u32,
    /// What is added to the bits of a positive value, and of a negative one, before the dropped ones are cleared.
    addends: [u64; 2],
    /// 1 if a tie goes to the even neighbour.
    tie_to_even: u64,
    mode: Rounding,
    /// Below this the step stops shrinking, so such a value is rounded with this added to it.
    base: f64,
    limit: f64,
    keeps_infinity: bool,
    /// A smaller sum is left to the general form, which knows about flushing and the sign of a zero.
    least: f64,
}

impl Bitwise {
    pub fn new(chop: Chop) -> Option<Self> {
        let format = chop.format();
        if !chop.wrap(false).is_ordinary() || !format.is_signed() {
            return None;
        }
        let (base, digits) = if format.is_fixed() {
            (pow2(format.range_bits()), format.precision())
        } else {
            (format.min_normal(), format.fraction_bits())
        };
        let dropped = u32::try_from(FRACTION_BITS - digits).ok().filter(|&dropped| dropped >= 2)?;
        let (all, half) = ((1 << dropped) - 1, 1 << (dropped - 1));
        let addends = match chop.rounding {
            Rounding::NearestEven | Rounding::NearestZero => [half - 1; 2],
            Rounding::NearestAway => [half; 2],
            Rounding::Up => [all, 0],
            Rounding::Down => [0, all],
            Rounding::TowardZero | Rounding::Odd | Rounding::StochasticEven => [0; 2],
            Rounding::Stochastic if dropped >= SURE_BITS + 2 => [0; 2],
            Rounding::Away => [all; 2],
            Rounding::Stochastic => return None,
        };
        let tie_to_even = (chop.rounding == Rounding::NearestEven).into();
        let least = if chop.flushes() { format.min_normal() } else { format.min_subnormal() };
        Some(Self {
            dropped,
            addends,
            tie_to_even,
            mode: chop.rounding,
            base,
            limit: format.max(),
            keeps_infinity: chop.infinity(false).is_infinite(),
            least,
        })
    }

    #[inline(always)]
    pub fn add(&self, total: f64, addend: f64, draw: f64) -> Option<f64> {
        let sum = sum_to_odd(total, addend);
        if !(self.least..=self.limit).contains(&sum.abs()) {
            // A total that has left the range stays out of it, and must not slow the rest of its row.
            let is_lost = total.is_nan() || (self.keeps_infinity && total.is_infinite() && addend.is_finite());
            return is_lost.then_some(total);
        }
        self.round_in_range(sum, draw)
    }

    /// Whether `x` is one of the format's normal values. It may say no of others.
    #[inline(always)]
    pub fn holds(&self, x: f64) -> bool {
        x.to_bits() << (64 - self.dropped) == 0 && (self.base..=self.limit).contains(&x.abs())
    }

    /// The exact result of `op`, rounded, unless that takes the definition.
    #[inline(always)]
    pub fn compute(&self, op: ExactOp, [a, b, c]: [f64; 3], draw: f64) -> Option<f64> {
        let result = op.nearest([a, b, c]);
        if !(self.least.max(TINY)..=self.limit).contains(&result.abs()) {
            return None;
        }
        // In a narrow format this nearly always holds, so its branch is the one to take first.
        let is_plainly_exact = match op {
            ExactOp::Keep => true,
            ExactOp::Add => result - a == b && result - b == a,
            ExactOp::Sub => a - result == b && result + b == a,
            ExactOp::Mul => (a.to_bits() | b.to_bits()).trailing_zeros() > 26,
            _ => false,
        };
        // What the hardware lost matters only on a neighbour or a tie.
        let is_safe = is_plainly_exact
            || result.to_bits() << (65 - self.dropped) != 0
            || match op {
                ExactOp::Keep | ExactOp::Add | ExactOp::Sub => false,
                ExactOp::Mul => a.mul_add(b, -result) == 0.0,
                ExactOp::Div => a.abs() > TINY && result.mul_add(b, -a) == 0.0,
                ExactOp::Sqrt => a > TINY && result.mul_add(result, -a) == 0.0,
                ExactOp::MulAdd => {
                    let product = a * b;
                    product.abs() > TINY
                        && a.mul_add(b, -product) == 0.0
                        && result - c == product
                        && result - product == c
                }
            };
        if is_safe { self.round_in_range(result, draw) } else { None }
    }

    #[inline(always)]
    fn round_in_range(&self, x: f64, draw: f64) -> Option<f64> {
        if x.abs() >= self.base {
            return self.round(x, draw);
        }
        let base = self.base.copysign(x);
        Some(self.round(sum_to_odd(x, base), draw)? - base)
    }

    #[inline(always)]
    fn round(&self, x: f64, draw: f64) -> Option<f64> {
        let (bits, all) = (x.to_bits(), (1u64 << self.dropped) - 1);
        let raised = match self.mode {
            Rounding::Odd => bits | ((bits & all) + all),
            Rounding::Up | Rounding::Down => bits + if x < 0.0 { self.addends[1] } else { self.addends[0] },
            Rounding::StochasticEven => bits + all * u64::from(draw < 0.5),
            Rounding::Stochastic => {
                let (draw, margin) = ((draw * (all + 1) as f64) as i64 as u64, all >> SURE_BITS);
                // The vector forms compare with a fraction that is rounded, so a near thing is left to them.
                if bits.wrapping_sub(draw).wrapping_add(margin) & all <= 2 * margin {
                    return None;
                }
                bits + (all - draw)
            }
            _ => bits + self.addends[0] + (bits >> self.dropped & self.tie_to_even),
        };
        Some(f64::from_bits(raised & !all))
    }
}

/// The sum, rounded to odd. It is nearly always exact, so the test costs the chain of additions nothing.
#[inline(always)]
fn sum_to_odd(a: f64, b: f64) -> f64 {
    #[cold]
    fn made_odd(sum: f64, lost: f64) -> f64 {
        match sum.to_bits() & 1 == 0 && lost.is_finite() {
            true if lost > 0.0 => sum.next_up(),
            true => sum.next_down(),
            false => sum,
        }
    }
    let sum = a + b;
    let from_b = sum - a;
    let lost = (a - (sum - from_b)) + (b - from_b);
    if lost == 0.0 { sum } else { made_odd(sum, lost) }
}
