//! Matrix units: a known one, and what is changed in it, as in `b200 taking(e2m1, 64, 25) floors(-133, -21)`.

use crate::Result;
use crate::formats::Format;
use crate::tables::UNITS;
use crate::words::{Word, number, require, unknown, words};

#[derive(Clone, Debug, PartialEq)]
pub struct Unit(pub usize, pub Vec<Feature>);

#[derive(Clone, Debug, PartialEq)]
pub enum Feature {
    Taking { format: Format, terms: usize, fraction_bits: u32 },
    Floors([i32; 2]),
}

impl Unit {
    /// The most products that a unit adds at once.
    pub const MOST_TERMS: usize = 128;
    /// The most formats that it takes.
    pub const MOST_FORMATS: usize = 12;
    /// The most that are added to a known one in text.
    const MOST_ADDED: usize = Self::MOST_FORMATS - 5;

    pub fn parse(text: &str) -> Result<Self> {
        let words = words(text)?;
        let base = words[0].among(UNITS).ok_or_else(|| unknown("unit", &words[0].name, &[UNITS, &["off"]].concat()))?;
        let features = words[1..].iter().map(Feature::of).collect::<Result<Vec<_>>>()?;
        let room = if UNITS[base] == "empty" { Self::MOST_FORMATS } else { Self::MOST_ADDED };
        let added = features.iter().filter(|feature| matches!(feature, Feature::Taking { .. })).count();
        require(added <= room, &format!("at most {room} formats can be added to `{}`", UNITS[base]))?;
        Ok(Self(base, features))
    }
}

impl Feature {
    fn of(word: &Word) -> Result<Self> {
        let usage = || "write `taking(format, terms, fraction_bits)`".to_owned();
        let feature = match (&*word.name, &word.arguments[..]) {
            ("taking", [format, terms, bits]) => Self::Taking {
                format: Format::parse(format)?,
                terms: number(terms).ok_or_else(usage)?,
                fraction_bits: number(bits).ok_or_else(usage)?,
            },
            ("taking", _) => return Err(usage()),
            ("floors", _) => Self::Floors(word.numbers("floors(fp32, fp16)")?),
            (name, _) => return Err(unknown("part of a unit", name, &["taking", "floors"])),
        };
        match feature {
            Self::Taking { terms, fraction_bits, .. } => Self::check_adder(terms, fraction_bits)?,
            Self::Floors(floors) => Self::check_floors(floors)?,
        }
        Ok(feature)
    }

    /// With these, the sum of a block is exact in an `f64`.
    pub fn check_adder(terms: usize, fraction_bits: u32) -> Result<()> {
        require((1..=Unit::MOST_TERMS).contains(&terms), "a unit adds 1 to 128 products at once")?;
        require((1..=42).contains(&fraction_bits), "a unit keeps 1 to 42 fraction bits")
    }

    pub fn check_floors(floors: [i32; 2]) -> Result<()> {
        require(
            floors.iter().all(|floor| (-300..=0).contains(floor)),
            "the floor of a unit is an exponent from -300 to 0",
        )
    }
}
