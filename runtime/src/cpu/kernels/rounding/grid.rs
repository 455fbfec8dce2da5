//! Rounding a value that is exact, or is rounded to odd: count its steps, make that a whole number, and scale back.

use fearless_simd::prelude::*;

use super::directed::{DOWN, UP, directed, has_directed_arithmetic};
use super::operands::{DRAWS, Operands};
use crate::cpu::kernels::lanes::vector::{Real, each, splat};
use crate::dtype::DType;
use crate::format::{Chop, ExactOp, Format, Rounding, pow2};

/// A chop's constants, in lanes.
pub(super) struct Grid<V> {
    pub chop: Chop,
    pub flushes: bool,
    pub has_negative_zero: bool,
    pub has_one_digit: bool,
    pub lowest_binade: V,
    /// The bits of a value that choose its binade, of which fixed point has none.
    exponent_mask: V,
    /// Half the steps in one binade, and the step of the binade of 1.
    pub half_steps: V,
    pub step: V,
    /// For positive values, then for negative ones.
    pub limit: [V; 2],
    overflow: [V; 2],
    infinity: [V; 2],
    /// Times a binade, this is a number whose last bit is the step there.
    shift: V,
    /// Magnitudes below this are inside the range, and may have that number added to them.
    shift_limit: V,
}

/// The numbers of a [`Grid`], which are worked out when the plan is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Constants([u64; 12]);

impl Constants {
    pub fn of(chop: Chop, lane: DType) -> Self {
        let (format, host) = (chop.format(), Format::of_dtype(lane));
        let (lowest, exponent_mask) =
            (pow2(format.min_exponent()), if format.is_fixed() { 0.0 } else { f64::INFINITY });
        let dropped = host.fraction_bits() - format.fraction_bits();
        let has_room = format.precision() + 2 <= host.precision();
        let shift_limit =
            if has_room && format.is_signed() { format.max().min(pow2(host.max_exponent() - dropped)) } else { 0.0 };
        let [half_steps, step] = [format.fraction_bits() - 1, -format.fraction_bits()].map(pow2);
        let [[a, b], [c, d], [e, f]] =
            [Chop::limit, Chop::overflow, Chop::infinity].map(|of| [of(chop, false), of(chop, true)]);
        Self(
            [lowest, exponent_mask, half_steps, step, a, b, c, d, e, f, 1.5 * pow2(dropped), shift_limit]
                .map(f64::to_bits),
        )
    }
}

#[inline(always)]
pub(super) fn by_sign<S: Simd, V: SimdBase<S>>(negative: V::Mask, [if_positive, if_negative]: [V; 2]) -> V {
    negative.select(if_negative, if_positive)
}

/// The bits of the least positive number.
#[inline(always)]
pub(super) fn last_bit<S: Simd, V: SimdFloat<S, Element: Real>>(simd: S) -> V::Bits {
    splat::<S, V>(simd, 1.0).to_bits() >> (V::Element::BITS as u32 - 3)
}

/// The neighbour whose last bit is 1, or the second if they are equal.
#[inline(always)]
pub(super) fn odd<S: Simd, V: SimdFloat<S, Element: Real>>(first: V, second: V) -> V {
    let (last, zero) = (last_bit::<S, V>(first.token()), splat::<S, V>(first.token(), 0.0).to_bits());
    let is_even = (first.to_bits() & last).simd_eq(zero);
    is_even.select(second, first)
}

/// Whether every magnitude is below `limit`. As integers, they keep a NaN above the others.
#[inline(always)]
fn is_all_below<S: Simd, V: SimdFloat<S>, const N: usize>(x: [V; N], limit: V) -> bool {
    let mut highest = x[0].abs().to_bits();
    for x in &x[1..] {
        highest = highest.max(x.abs().to_bits());
    }
    V::from_bits(highest).simd_lt(limit).all_true()
}

impl<V: Copy> Grid<V> {
    #[inline(always)]
    pub fn new<S: Simd>(simd: S, chop: Chop, Constants(numbers): &Constants) -> Self
    where
        V: SimdFloat<S, Element: Real>,
    {
        macro_rules! number {
            ($position:literal) => {
                splat(simd, f64::from_bits(numbers[$position]))
            };
        }
        Self {
            chop,
            flushes: chop.flushes(),
            has_negative_zero: chop.format().has_negative_zero(),
            has_one_digit: chop.format().is_float() && chop.format().precision() == 1,
            lowest_binade: number!(0),
            exponent_mask: number!(1),
            half_steps: number!(2),
            step: number!(3),
            limit: [number!(4), number!(5)],
            overflow: [number!(6), number!(7)],
            infinity: [number!(8), number!(9)],
            shift: number!(10),
            shift_limit: number!(11),
        }
    }

    /// The binade that a magnitude is rounded in.
    #[inline(always)]
    pub fn binade_of<S: Simd>(&self, x: V) -> V
    where
        V: SimdFloat<S, Element: Real>,
    {
        V::from_bits(x.to_bits() & self.exponent_mask.to_bits()).max(self.lowest_binade)
    }

    /// `x` in steps of `binade`. Twice the reciprocal of that is always a normal number.
    #[inline(always)]
    pub fn in_steps<S: Simd>(&self, x: V, binade: V) -> V
    where
        V: SimdFloat<S, Element: Real>,
    {
        x * V::from_bits(splat::<S, V>(x.token(), f64::INFINITY).to_bits() - binade.to_bits()) * self.half_steps
    }

    /// What becomes of `x`, whose magnitude is rounded past the range.
    #[inline(always)]
    pub fn past_range<S: Simd>(&self, x: V) -> V
    where
        V: SimdFloat<S, Element: Real>,
    {
        let negative = x.is_sign_negative();
        x.is_infinite().select(by_sign(negative, self.infinity), by_sign(negative, self.overflow))
    }

    /// `mode` is the chop's, which the caller may know as a constant.
    #[inline(always)]
    pub fn round<S: Simd, const N: usize>(&self, mode: Rounding, x: [V; N], draws: impl Operands<V, N>) -> [V; N]
    where
        V: SimdFloat<S, Element: Real>,
    {
        if const { has_directed_arithmetic::<S>() } && is_all_below(x, self.shift_limit) {
            return self.signed(self.by_shifting(mode, x, draws), x, x);
        }
        let simd = x[0].token();
        let (zero, half, one): (V, V, V) = (splat(simd, 0.0), splat(simd, 0.5), splat(simd, 1.0));
        let binades = each!(|x| self.binade_of(x));
        let steps = each!(|x, binades| self.in_steps(x, binades));
        macro_rules! away_if {
            (|$rest:ident, $draw:ident| $holds:expr) => {{
                let draws = draws.get(DRAWS);
                each!(|steps, draws| {
                    let whole = steps.abs().floor();
                    let ($rest, $draw) = (steps.abs() - whole, draws);
                    $holds.select(whole + one, whole)
                })
            }};
        }
        let wholes = match mode {
            Rounding::NearestEven => each!(|steps| steps.round_ties_even()),
            Rounding::Up => each!(|steps| steps.ceil()),
            Rounding::Down => each!(|steps| steps.floor()),
            Rounding::TowardZero => each!(|steps| steps.trunc()),
            Rounding::Away => each!(|steps| steps.abs().ceil()),
            Rounding::NearestAway => away_if!(|rest, _draw| rest.simd_ge(half)),
            Rounding::NearestZero => away_if!(|rest, _draw| rest.simd_gt(half)),
            Rounding::Stochastic => away_if!(|rest, draw| draw.simd_lt(rest)),
            Rounding::StochasticEven => away_if!(|rest, draw| (rest.simd_gt(zero) & draw.simd_lt(half))),
            Rounding::Odd => each!(|steps| {
                let pairs = (steps.abs() * half).floor();
                steps.simd_eq(steps.trunc()).select(steps, pairs + pairs + one)
            }),
        };
        self.finish(each!(|wholes, binades| wholes * self.step * binades), x, x)
    }

    /// The same magnitudes in half the time: adding a number whose last bit is the step has the hardware round.
    #[inline(always)]
    fn by_shifting<S: Simd, const N: usize>(&self, mode: Rounding, x: [V; N], draws: impl Operands<V, N>) -> [V; N]
    where
        V: SimdFloat<S, Element: Real>,
    {
        let (simd, shifts) = (x[0].token(), [self.shift; N]);
        let (zero, half, last): (V, V, _) = (splat(simd, 0.0), splat(simd, 0.5), last_bit::<S, V>(simd));
        let (binades, magnitudes) = (each!(|x| self.binade_of(x)), each!(|x| x.abs()));
        macro_rules! shifted {
            ($mode:ident, $values:expr) => {
                directed::<$mode, S, V, N>(ExactOp::MulAdd, [binades, shifts, $values, x])
            };
            (|$magnitude:ident| $nudged:expr) => {
                each!(|binades, magnitudes| {
                    let $magnitude = magnitudes.to_bits();
                    binades.mul_add(self.shift, V::from_bits($nudged))
                })
            };
        }
        let sums = match mode {
            Rounding::Up => shifted!(UP, x),
            Rounding::Down => shifted!(DOWN, x),
            Rounding::TowardZero => shifted!(DOWN, magnitudes),
            Rounding::Away => shifted!(UP, magnitudes),
            Rounding::NearestEven => shifted!(|bits| bits),
            // A tie ends in 0, so setting the last bit moves only ties across the middle.
            Rounding::NearestAway => shifted!(|bits| bits | last),
            Rounding::NearestZero => shifted!(|bits| (bits.max(last) - last) | last),
            Rounding::Odd => {
                let (down, up) = (shifted!(DOWN, x), shifted!(UP, x));
                each!(|down, up| odd(down, up))
            }
            Rounding::Stochastic => {
                // A zero takes no draw, which could make a subnormal of it, and those are slow on some CPUs.
                let draws = draws.get(DRAWS);
                let cuts = each!(|draws, x| x.simd_eq(zero).select(zero, draws * -self.step));
                shifted!(UP, directed::<UP, S, V, N>(ExactOp::MulAdd, [cuts, binades, magnitudes, x]))
            }
            Rounding::StochasticEven => {
                let (draws, inner, outer) = (draws.get(DRAWS), shifted!(DOWN, magnitudes), shifted!(UP, magnitudes));
                each!(|draws, inner, outer| draws.simd_lt(half).select(outer, inner))
            }
        };
        each!(|sums, binades| binades.mul_add(-self.shift, sums))
    }

    /// Rounds `x + lost` stochastically. It is as likely to step down from `x` as that is likely to be needed.
    #[inline(always)]
    pub fn round_lossy<S: Simd, const N: usize>(&self, x: [V; N], lost: [V; N], draws: [V; N]) -> [V; N]
    where
        V: SimdFloat<S, Element: Real>,
    {
        let simd = x[0].token();
        let (zero, one, sign): (V, V, V) = (splat(simd, 0.0), splat(simd, 1.0), splat(simd, -0.0));
        // Away from zero is positive. An operand that is not finite leaves a loss of NaN, and an exact result.
        let lost = each!(|lost, x| {
            lost.simd_eq(lost).select(V::from_bits(lost.to_bits() ^ (x.to_bits() & sign.to_bits())), zero)
        });
        // The exact magnitude may be in the binade below.
        let truncated =
            each!(|x, lost| lost.simd_lt(zero).select(V::from_bits(x.to_bits() - last_bit::<S, V>(simd)), x));
        let rounded = each!(|x, lost, truncated, draws| {
            let binade = self.binade_of(truncated);
            let steps = self.in_steps(x.abs(), binade);
            let whole = steps.floor();
            let rest = steps - whole + self.in_steps(lost, binade);
            // With nothing lost, this is the choice that `round` makes.
            let whole = draws.simd_lt(rest).select(whole + one, draws.simd_ge(rest + one).select(whole - one, whole));
            whole * self.step * binade
        });
        self.finish(rounded, x, truncated)
    }

    /// Gives `rounded` the sign of `x`, and deals with both ends of the range.
    #[inline(always)]
    pub fn finish<S: Simd, const N: usize>(&self, rounded: [V; N], x: [V; N], truncated: [V; N]) -> [V; N]
    where
        V: SimdFloat<S, Element: Real>,
    {
        let mut rounded = rounded;
        if !self.chop.format().is_signed() || !is_all_below(x, self.limit[0]) {
            rounded = each!(|rounded, x| {
                let is_past = rounded.abs().simd_gt(by_sign(x.is_sign_negative(), self.limit)) | x.is_infinite();
                is_past.select(self.past_range(x), rounded)
            });
        }
        self.signed(rounded, x, truncated)
    }

    /// As `finish`, for values inside the range.
    #[inline(always)]
    fn signed<S: Simd, const N: usize>(&self, mut rounded: [V; N], x: [V; N], truncated: [V; N]) -> [V; N]
    where
        V: SimdFloat<S, Element: Real>,
    {
        let zero: V = splat(x[0].token(), 0.0);
        if self.flushes {
            rounded = each!(|rounded, truncated| truncated.abs().simd_lt(self.lowest_binade).select(zero, rounded));
        }
        rounded = each!(|rounded, x| rounded.copysign(x));
        if self.has_negative_zero { rounded } else { each!(|rounded| rounded + zero) }
    }
}
