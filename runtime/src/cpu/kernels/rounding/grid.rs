//! Rounding a value that is exact, or is rounded to odd: count its steps, make that a whole number, and scale back.

use fearless_simd::prelude::*;

use super::nearest::binade;
use super::operands::{DRAWS, Operands};
use crate::cpu::kernels::lanes::vector::{Real, each, splat};
use crate::format::{Chop, Rounding, pow2};

/// A chop's constants, in lanes.
pub(super) struct Grid<V> {
    pub chop: Chop,
    pub flushes: bool,
    pub has_negative_zero: bool,
    pub lowest_binade: V,
    highest_binade: V,
    /// Half the steps in one binade, and the step of the binade of 1.
    pub half_steps: V,
    pub step: V,
    /// For positive values, then for negative ones.
    pub limit: [V; 2],
    overflow: [V; 2],
    infinity: [V; 2],
}

/// The numbers of a [`Grid`], which are worked out when the plan is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Constants([u64; 10]);

impl Constants {
    pub fn of(chop: Chop) -> Self {
        let format = chop.format();
        let [lowest, highest] = [format.min_exponent(), format.max_exponent()].map(pow2);
        let [half_steps, step] = [format.fraction_bits() - 1, -format.fraction_bits()].map(pow2);
        let [[a, b], [c, d], [e, f]] =
            [Chop::limit, Chop::overflow, Chop::infinity].map(|of| [of(chop, false), of(chop, true)]);
        Self([lowest, highest, half_steps, step, a, b, c, d, e, f].map(f64::to_bits))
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
            lowest_binade: number!(0),
            highest_binade: number!(1),
            half_steps: number!(2),
            step: number!(3),
            limit: [number!(4), number!(5)],
            overflow: [number!(6), number!(7)],
            infinity: [number!(8), number!(9)],
        }
    }

    /// The binade that a magnitude is rounded in.
    #[inline(always)]
    pub fn binade_of<S: Simd>(&self, x: V) -> V
    where
        V: SimdFloat<S, Element: Real>,
    {
        binade(x).max(self.lowest_binade).min(self.highest_binade)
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
        let (half, one): (V, V) = (splat(x[0].token(), 0.5), splat(x[0].token(), 1.0));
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
            Rounding::StochasticEven => away_if!(|rest, draw| (rest.simd_gt(half - half) & draw.simd_lt(half))),
            Rounding::Odd => each!(|steps| {
                let pairs = (steps.abs() * half).floor();
                steps.simd_eq(steps.trunc()).select(steps, pairs + pairs + one)
            }),
        };
        self.finish(each!(|wholes, binades| wholes * self.step * binades), x, x)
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
        let (zero, mut rounded): (V, _) = (splat(x[0].token(), 0.0), rounded);
        // What is inside the range stays inside it. As integers, the magnitudes keep a NaN above the others.
        let mut highest = x[0].abs().to_bits();
        for x in &x[1..] {
            highest = highest.max(x.abs().to_bits());
        }
        if !V::from_bits(highest).simd_lt(self.limit[0]).all_true() {
            rounded = each!(|rounded, x| {
                let is_past = rounded.abs().simd_gt(by_sign(x.is_sign_negative(), self.limit)) | x.is_infinite();
                is_past.select(self.past_range(x), rounded)
            });
        }
        if self.flushes {
            rounded = each!(|rounded, truncated| truncated.abs().simd_lt(self.lowest_binade).select(zero, rounded));
        }
        rounded = each!(|rounded, x| rounded.copysign(x));
        if self.has_negative_zero { rounded } else { each!(|rounded| rounded + zero) }
    }
}
