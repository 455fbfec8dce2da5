//! A format together with the modes that say how to round to it.

use super::{Format, FormatKind};
use crate::error::{Result, ensure};

/// Which neighbour a value between two numbers of a format becomes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Rounding {
    /// The nearer one; in a tie, the one whose last bit is 0.
    #[default]
    NearestEven,
    /// The nearer one; in a tie, the one farther from zero.
    NearestAway,
    /// The nearer one; in a tie, the one nearer to zero.
    NearestZero,
    /// The greater one.
    Up,
    /// The lesser one.
    Down,
    /// The one nearer to zero.
    TowardZero,
    /// The one farther from zero.
    Away,
    /// The one whose last bit is 1.
    Odd,
    /// A random one, the nearer the likelier, so that the mean is the exact value.
    Stochastic,
    /// A random one, each with probability 1/2.
    StochasticEven,
}

impl Rounding {
    #[inline]
    pub(crate) fn is_random(self) -> bool {
        matches!(self, Self::Stochastic | Self::StochasticEven)
    }

    pub(crate) fn is_nearest(self) -> bool {
        matches!(self, Self::NearestEven | Self::NearestAway | Self::NearestZero)
    }

    /// Whether a finite value past the range stops at the largest number.
    pub(crate) fn stops_at_max(self, negative: bool) -> bool {
        match self {
            Self::TowardZero | Self::Odd => true,
            Self::Up => negative,
            Self::Down => !negative,
            _ => false,
        }
    }
}

/// A number from 0 to 1: the type of `prec!`'s `flip = (value)`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Probability(u64);

impl Probability {
    /// Checks a probability.
    ///
    /// # Errors
    /// If `value` is not in `0.0..=1.0`.
    pub fn new(value: f64) -> Result<Self> {
        ensure!((0.0..=1.0).contains(&value), Invalid, "a probability is from 0 to 1, not {value}");
        Ok(Self::clamped(value))
    }

    pub(crate) fn clamped(value: f64) -> Self {
        Self(if value > 0.0 { value.min(1.0) } else { 0.0 }.to_bits())
    }

    /// The number.
    pub fn get(self) -> f64 {
        f64::from_bits(self.0)
    }
}

/// A format, and how to round to it.
///
/// ```
/// # use dimprec::prelude::*;
/// let chop = Chop::new(Format::E4M3).rounding(Rounding::Up).saturate(true);
/// assert_eq!(chop.apply(1.01), 1.125);
/// assert_eq!(chop.apply(1e6), 448.0);
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Chop {
    pub(crate) format: Format,
    pub(crate) rounding: Rounding,
    pub(crate) subnormals: bool,
    pub(crate) saturate: bool,
    pub(crate) wrap: bool,
    pub(crate) flip: Probability,
    /// 0 for as many as a draw has.
    pub(crate) random_bits: u8,
    /// An infinite input passes as it is.
    pub(crate) spares_infinity: bool,
}

impl Chop {
    /// Rounds to nearest even, with subnormals and without saturation.
    pub const fn new(format: Format) -> Self {
        let rounding = Rounding::NearestEven;
        Self {
            format,
            rounding,
            subnormals: true,
            saturate: false,
            wrap: false,
            flip: Probability(0),
            random_bits: 0,
            spares_infinity: false,
        }
    }

    /// Sets the rounding mode.
    #[must_use]
    pub const fn rounding(self, rounding: Rounding) -> Self {
        Self { rounding, ..self }
    }

    /// With `false`, an exact value below the smallest normal becomes zero. Fixed point has none.
    #[must_use]
    pub const fn subnormals(self, subnormals: bool) -> Self {
        Self { subnormals, ..self }
    }

    /// With `true`, whatever would be infinite becomes the largest value of its sign.
    #[must_use]
    pub const fn saturate(self, saturate: bool) -> Self {
        Self { saturate, ..self }
    }

    /// With `true`, a fixed-point value past the range wraps around and does not clamp.
    #[must_use]
    pub const fn wrap(self, wrap: bool) -> Self {
        Self { wrap, ..self }
    }

    /// Sets the probability that a result has one bit of its significand flipped.
    #[must_use]
    pub const fn flip(self, flip: Probability) -> Self {
        Self { flip, ..self }
    }

    /// Rounds stochastically with this many random bits, as P3109's StochasticA does: only that many bits of the
    /// fraction of a step count. More than 32 count as 32, and 0 as all that a draw has.
    #[must_use]
    pub const fn random_bits(self, count: u32) -> Self {
        Self { rounding: Rounding::Stochastic, random_bits: if count < 32 { count as u8 } else { 32 }, ..self }
    }

    /// The format that this rounds to.
    pub const fn format(self) -> Format {
        self.format
    }

    /// The same modes, for another format.
    pub(crate) const fn with_format(self, format: Format) -> Self {
        Self { format, ..self }
    }

    /// To `format` in the same mode, with the other switches as they are by default.
    pub(crate) const fn mode_for(self, format: Format) -> Self {
        Self { rounding: self.rounding, random_bits: self.random_bits, ..Self::new(format) }
    }

    /// The bits of a stochastic rounding's draw, if they are limited.
    pub(crate) fn draw_bits(self) -> Option<u32> {
        (self.rounding == Rounding::Stochastic && self.random_bits > 0).then_some(self.random_bits.into())
    }

    /// Whether counting steps and rounding the count is all that there is to it, as the quick recipes assume.
    pub(crate) fn is_ordinary(self) -> bool {
        let format = self.format;
        let reads_last_bit = matches!(self.rounding, Rounding::NearestEven | Rounding::Odd);
        // Where the least binade is above 1, a count of its steps may underflow.
        let has_plain_steps = !format.is_irregular() && format.min_exponent() <= 0;
        has_plain_steps && !self.wraps() && self.draw_bits().is_none() && !(reads_last_bit && format.precision() == 1)
    }

    pub(crate) const fn without_flips(self) -> Self {
        self.flip(Probability(0))
    }

    /// The same, but an infinite input passes as it is.
    pub(crate) fn sparing_infinity(self) -> Self {
        Self { spares_infinity: !self.beyond_range(true).is_infinite(), ..self }
    }

    /// How an operand is rounded: with no flip, and no change to an infinity that is a value of the format.
    pub(crate) fn for_operands(self) -> Self {
        if self.format.has_infinity() { self.sparing_infinity() } else { self }.without_flips()
    }

    #[inline]
    pub(crate) fn flips(self) -> bool {
        self.flip.0 != 0
    }

    /// Whether it takes random draws.
    #[inline]
    pub(crate) fn draws(self) -> bool {
        self.rounding.is_random() || self.flips()
    }

    pub(crate) fn flushes(self) -> bool {
        !self.subnormals && self.format.is_float()
    }

    pub(crate) fn wraps(self) -> bool {
        self.wrap && self.format.is_fixed()
    }

    /// Whether rounding by `self` leaves every result of `earlier` as it is.
    pub(crate) fn keeps_results_of(self, earlier: Self) -> bool {
        self.format == earlier.format
            && (self.subnormals || !earlier.subnormals)
            && [false, true]
                .into_iter()
                .all(|sign| self.infinity(sign).is_infinite() || !earlier.infinity(sign).is_infinite())
    }

    /// The largest magnitude of the given sign.
    pub(crate) fn limit(self, negative: bool) -> f64 {
        match self.format {
            format if negative && format.is_fixed() => format.max() + format.min_subnormal(),
            format if negative && !format.is_signed() => 0.0,
            format => format.max(),
        }
    }

    /// The magnitude that an infinity becomes.
    pub(crate) fn infinity(self, negative: bool) -> f64 {
        if self.spares_infinity { f64::INFINITY } else { self.beyond_range(negative) }
    }

    /// The magnitude of a result that should be infinite.
    fn beyond_range(self, negative: bool) -> f64 {
        match self.format.kind {
            FormatKind::Fixed if self.wrap => f64::NAN,
            _ if self.saturate => self.limit(negative),
            FormatKind::P3109 { is_signed: false, .. } if negative => f64::NAN,
            FormatKind::Ieee | FormatKind::P3109 { is_extended: true, .. } => f64::INFINITY,
            FormatKind::OneNan | FormatKind::UnsignedZero => f64::NAN,
            _ => self.limit(negative),
        }
    }

    /// The magnitude of a finite result past the limit.
    pub(crate) fn overflow(self, negative: bool) -> f64 {
        if self.rounding.stops_at_max(negative) { self.limit(negative) } else { self.beyond_range(negative) }
    }
}

impl From<Format> for Chop {
    fn from(format: Format) -> Self {
        Self::new(format)
    }
}
