//! The definition of rounding to posits and codebooks: find the two neighbours, and let the mode choose.

use std::cmp::Ordering;

use super::exact::Exact;
use super::scalar::HALF;
use super::{Chop, Codebook, Format, Posit, Rounding, pow2};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Irregular {
    Posit(Posit),
    Codebook(&'static Codebook),
}

/// The `f64`s on both sides of `|x|`, which are equal if it is one.
fn magnitudes_around(x: Exact) -> [f64; 2] {
    [Rounding::TowardZero, Rounding::Away].map(|mode| Chop::new(Format::FP64).rounding(mode).round_magnitude(x, 0.0))
}

impl Chop {
    pub(super) fn round_irregular(self, format: Irregular, x: Exact, draw: f64) -> f64 {
        match format {
            Irregular::Posit(_) if x.digits == 0 => 0.0,
            Irregular::Posit(posit) => self.to_posit(posit, x, draw).copysign(if x.negative { -1.0 } else { 1.0 }),
            Irregular::Codebook(codebook) => self.to_codebook(codebook, x, draw),
        }
    }

    /// What an infinity becomes.
    pub(super) fn irregular_infinity(self, format: Irregular, infinity: f64) -> f64 {
        match format {
            _ if self.spares_infinity => infinity,
            Irregular::Codebook(codebook) if self.saturate || self.format != Format::E8M0 => {
                codebook.sorted[codebook.place_of(infinity)]
            }
            Irregular::Posit(_) if self.saturate => self.format.max().copysign(infinity),
            _ => f64::NAN,
        }
    }

    fn to_posit(self, posit: Posit, x: Exact, draw: f64) -> f64 {
        let ([below, above], exponent) = (magnitudes_around(x), posit.max_exponent());
        if !(pow2(-exponent)..pow2(exponent)).contains(&below) {
            return below.clamp(pow2(-exponent), pow2(exponent));
        }
        let [inner, tie, outer] = posit.around(below);
        if above == inner {
            return inner;
        }
        let to_tie = below.total_cmp(&tie).then(above.total_cmp(&below));
        self.choose([inner, outer], posit.encode(inner), (below, to_tie), x.negative, draw)
    }

    fn to_codebook(self, codebook: &Codebook, x: Exact, draw: f64) -> f64 {
        let [toward_zero, away] = magnitudes_around(x);
        let [below, above] = if x.negative { [-away, -toward_zero] } else { [toward_zero, away] };
        let (place, is_open) = (codebook.place_of(below), self.format == Format::E8M0 && !self.saturate);
        let (low, negative) = (codebook.sorted[place], below < 0.0);
        let high = match codebook.sorted.get(place + 1) {
            _ if is_open && negative => return f64::NAN,
            _ if above <= low => return low,
            Some(&next) => next,
            None if is_open && !self.rounding.stops_at_max(false) => 2.0 * low,
            None => return low,
        };
        let twice = Exact { exponent: x.exponent + 1, ..x };
        let past_middle = twice.add(Exact::new(-low).add(Exact::new(-high), false), false);
        let to_tie = match past_middle.digits {
            0 => Ordering::Equal,
            _ if past_middle.negative == negative => Ordering::Greater,
            _ => Ordering::Less,
        };
        let (neighbours, inner) = if negative { ([high, low], place + 1) } else { ([low, high], place) };
        let chosen = self.choose(neighbours, codebook.codes[inner].into(), (below, to_tie), negative, draw);
        if chosen > codebook.largest || (is_open && below >= high) { f64::NAN } else { chosen }
    }

    /// One of the neighbours of a value that is near `x`, and this much beyond their tie. The first has `code`.
    fn choose(
        self,
        [inner, outer]: [f64; 2],
        code: u64,
        (x, to_tie): (f64, Ordering),
        negative: bool,
        draw: f64,
    ) -> f64 {
        let rest = match self.rounding {
            Rounding::Stochastic => {
                (libm::scalbn((x / 2.0 - inner / 2.0) / (outer / 2.0 - inner / 2.0), 128) as u128).max(1)
            }
            _ => HALF.wrapping_add_signed(to_tie as i128),
        };
        if self.rounds_away(code.into(), rest, negative, draw) { outer } else { inner }
    }
}
