//! Formats and rounding, from the tables of the manual. The library's types appear only as names to pass to it.

use dimprec::prelude::*;
use fastrand::Rng;

use super::exact::{Exact, digits_of};

/// What a format does past its range.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Top {
    Infinity,
    Nan,
    /// NaN takes the code of -0.
    NanWithOneZero,
    Largest,
    /// These two are P3109's, which have no -0.
    InfinityWithOneZero,
    LargestWithOneZero,
    /// Fixed point, which clamps, and has one more negative value.
    Fixed,
}

/// The values of a format.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grid {
    pub name: Format,
    pub fraction_bits: i32,
    pub min_exponent: i32,
    pub max: f64,
    pub top: Top,
}

/// `x × 2^exponent`, for an exponent that may be past those of `f64`.
pub fn scaled(x: f64, exponent: i32) -> f64 {
    let power = |exponent: i32| f64::from_bits(((exponent.clamp(-1022, 1023) + 1023) as u64) << 52);
    x * power(exponent / 2) * power(exponent - exponent / 2)
}

impl Grid {
    fn float(exponent_bits: u32, fraction_bits: u32) -> Self {
        let (name, bias) = (Format::float(exponent_bits, fraction_bits).unwrap(), (1 << (exponent_bits - 1)) - 1);
        let max = scaled(2.0 - scaled(1.0, -(fraction_bits as i32)), bias);
        Self { name, fraction_bits: fraction_bits as i32, min_exponent: 1 - bias, max, top: Top::Infinity }
    }

    fn fixed(integer_bits: u32, fraction_bits: u32) -> Self {
        let (name, fraction_bits) = (Format::fixed(integer_bits, fraction_bits).unwrap(), fraction_bits as i32);
        let max = scaled(1.0, integer_bits as i32 - 1) - scaled(1.0, -fraction_bits);
        Self { name, fraction_bits, min_exponent: 0, max, top: Top::Fixed }
    }

    /// The values of a float dtype, or of each part of a complex one.
    pub fn of(dtype: DType) -> Self {
        match dtype {
            DType::F16 => Self::float(5, 10),
            DType::BF16 => Self::float(8, 7),
            DType::F32 | DType::C64 => Self::float(8, 23),
            _ => Self::float(11, 52),
        }
    }

    /// Every such format holds 0, 1 and -1.
    pub fn random(random: &mut Rng) -> Self {
        let named = |name, fraction_bits, min_exponent, max, top| Self { name, fraction_bits, min_exponent, max, top };
        match random.usize(..26) {
            0 | 1 => named(Format::E4M3, 3, -6, 448.0, Top::Nan),
            2 => named(Format::E5M2FNUZ, 2, -15, 57344.0, Top::NanWithOneZero),
            3 => named(Format::E4M3FNUZ, 3, -7, 240.0, Top::NanWithOneZero),
            4 => named(Format::E3M2, 2, -2, 28.0, Top::Largest),
            5 => named(Format::E2M3, 3, 0, 7.5, Top::Largest),
            6 => named(Format::E2M1, 1, 0, 6.0, Top::Largest),
            7 => Self::float(4, 3),
            8 => Self::float(5, 2),
            9..=11 => Self::of(DType::F16),
            12 | 13 => Self::of(DType::BF16),
            14 => Self::float(8, 10),
            15 | 16 => Self::of(DType::F32),
            17 => Self::of(DType::F64),
            18 => Self::float(random.u32(2..=8), random.u32(1..=23)),
            19 => Self::float(random.u32(2..=11), random.u32(1..=52)),
            20 => Self::fixed(random.u32(2..=10), random.u32(0..=14)),
            21 => named("binary8p4se".parse().unwrap(), 3, -7, 224.0, Top::InfinityWithOneZero),
            22 => named("binary8p3sf".parse().unwrap(), 2, -15, 57344.0, Top::LargestWithOneZero),
            23 => named(Format::float_with_bias(4, 3, 11).unwrap(), 3, -10, 15.0, Top::Infinity),
            24 => named(Format::float_with_bias(6, 9, 4).unwrap(), 9, -3, scaled(1023.0, 49), Top::Infinity),
            _ => Self::fixed(random.u32(2..=20), random.u32(0..=33)),
        }
    }

    /// The exponent of the gap between the values whose leading bit has the exponent `leading`.
    fn step_at(self, leading: i32) -> i32 {
        let binade = if self.top == Top::Fixed { 0 } else { leading.max(self.min_exponent) };
        binade - self.fraction_bits
    }

    fn limit(self, is_negative: bool) -> f64 {
        if is_negative && self.top == Top::Fixed { self.max + scaled(1.0, -self.fraction_bits) } else { self.max }
    }

    pub fn smallest(self) -> f64 {
        scaled(1.0, self.min_exponent - self.fraction_bits)
    }

    /// Whether `host` has all of these values.
    pub fn fits(self, host: Self) -> bool {
        host.holds(self.max) && host.holds(self.smallest()) && self.fraction_bits <= host.fraction_bits
    }

    /// Whether a finite `x` is one of these values.
    pub fn holds(self, x: f64) -> bool {
        Rule::nearest(self).apply(x) == x
    }
}

/// A format, and how to round to it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rule {
    pub grid: Grid,
    pub mode: Rounding,
    pub subnormals: bool,
    pub saturate: bool,
}

pub fn random_mode(random: &mut Rng) -> Rounding {
    use Rounding::*;
    let others = [NearestAway, NearestZero, Up, Up, Down, Down, TowardZero, Away, Odd, Stochastic, StochasticEven];
    if random.usize(..4) == 0 { NearestEven } else { others[random.usize(..others.len())] }
}

impl Rule {
    pub fn nearest(grid: Grid) -> Self {
        Self { grid, mode: Rounding::NearestEven, subnormals: true, saturate: false }
    }

    pub fn random(random: &mut Rng) -> Self {
        let (subnormals, saturate) = (random.usize(..5) > 0, random.usize(..4) == 0);
        Self { grid: Grid::random(random), mode: random_mode(random), subnormals, saturate }
    }

    pub fn chop(self) -> Chop {
        Chop::new(self.grid.name).rounding(self.mode).subnormals(self.subnormals).saturate(self.saturate)
    }

    pub fn with_mode(self, mode: Rounding) -> Self {
        Self { mode, ..self }
    }

    pub fn is_random(self) -> bool {
        matches!(self.mode, Rounding::Stochastic | Rounding::StochasticEven)
    }

    pub fn is_bound(self) -> bool {
        matches!(self.mode, Rounding::Up | Rounding::Down)
    }

    /// The deterministic rules that give the least and the greatest result that this one can.
    pub fn extremes(self) -> [Self; 2] {
        if self.is_random() { [Rounding::Down, Rounding::Up].map(|mode| self.with_mode(mode)) } else { [self; 2] }
    }

    /// `a + b`, in which opposite values give -0 under `down`.
    pub fn sum(self, a: &Exact, b: &Exact) -> Exact {
        if self.mode == Rounding::Down { a.neg().add(&b.neg()).neg() } else { a.add(b) }
    }

    /// Rounds in a deterministic mode.
    pub fn round(self, x: &Exact) -> f64 {
        match x.leading_digits() {
            Some((digits, exponent)) => self.round_digits(x.stand_in() < 0.0, digits, exponent),
            None => self.apply(x.stand_in()),
        }
    }

    /// As [`round`](Self::round), with no big integer on the way.
    pub fn apply(self, x: f64) -> f64 {
        if x.is_infinite() {
            return self.signed(self.past_the_range(x < 0.0), x < 0.0);
        }
        if x == 0.0 || x.is_nan() {
            return self.signed(x.abs(), x.is_sign_negative());
        }
        let (digits, exponent) = digits_of(x);
        self.round_digits(x < 0.0, digits.into(), exponent)
    }

    fn signed(self, magnitude: f64, is_negative: bool) -> f64 {
        let loses_sign = magnitude == 0.0
            && matches!(
                self.grid.top,
                Top::NanWithOneZero | Top::InfinityWithOneZero | Top::LargestWithOneZero | Top::Fixed
            );
        if is_negative && !loses_sign { -magnitude } else { magnitude }
    }

    fn past_the_range(self, is_negative: bool) -> f64 {
        match self.grid.top {
            Top::Infinity | Top::InfinityWithOneZero if !self.saturate => f64::INFINITY,
            Top::Nan | Top::NanWithOneZero if !self.saturate => f64::NAN,
            _ => self.grid.limit(is_negative),
        }
    }

    /// Rounds `digits × 2^exponent`, whose digits are odd and leave the top of a `u128` free.
    fn round_digits(self, is_negative: bool, digits: u128, exponent: i32) -> f64 {
        use Rounding::*;
        let leading = exponent + digits.ilog2() as i32;
        if !self.subnormals && self.grid.top != Top::Fixed && leading < self.grid.min_exponent {
            return self.signed(0.0, is_negative);
        }
        let mode = match (self.mode, is_negative) {
            (Up, false) | (Down, true) => Away,
            (Up, true) | (Down, false) => TowardZero,
            (mode, _) => mode,
        };
        let step = self.grid.step_at(leading);
        let magnitude = if step <= exponent {
            scaled(digits as f64, exponent)
        } else {
            let shift = (step - exponent).min(127);
            let (steps, rest, half) = (digits >> shift, digits % (1 << shift), 1 << (shift - 1));
            let goes_away = match mode {
                NearestEven => rest > half || (rest == half && steps % 2 == 1),
                NearestAway => rest >= half,
                NearestZero => rest > half,
                Odd => steps % 2 == 0,
                Away => true,
                TowardZero => false,
                _ => panic!("{mode} has no one result"),
            };
            scaled((steps + u128::from(goes_away)) as f64, step)
        };
        let limit = self.grid.limit(is_negative);
        if magnitude <= limit {
            return self.signed(magnitude, is_negative);
        }
        let stops = matches!(mode, TowardZero | Odd);
        self.signed(if stops { limit } else { self.past_the_range(is_negative) }, is_negative)
    }
}
