//! The matrix units of GPUs, as data.

use std::fmt;
use std::str::FromStr;

use dimprec_names::{self as named, Feature, with_units};

use super::Format;
use super::names::name_of;
use crate::dtype::DType;
use crate::error::{Error, Result, ensure, error, invalid};

const MOST_FORMATS: usize = named::Unit::MOST_FORMATS;
/// Two factors may be of different formats if neither is wider than this.
const MOST_MIXED_BITS: u32 = 8;

macro_rules! units {
    ($($constant:ident $name:literal),*) => { &[$(($name, Unit::$constant)),*] };
}

const UNITS: &[(&str, Unit)] = with_units!(units);

/// How a GPU's matrix unit adds products: the value of `unit` in `prec!`.
///
/// It takes them a block at a time. The block and the running total are lined up at their largest exponent, cut toward
/// zero some fraction bits below that, and added exactly.
///
/// ```
/// # use dimprec::prelude::*;
/// // A unit that nobody has built: it adds 64 products of e2m1 at once, and keeps 4 fraction bits.
/// let unit = Unit::EMPTY.taking(Format::E2M1, 64, 4)?;
/// let (a, b) = (tensor![4.0, 0.5], tensor![4.0, 1.5]);
/// assert_eq!(prec!(factors = e2m1, unit = (unit) => dims!((a * b).sum(0)))?.item::<f32>()?, 16.0);
/// assert_eq!(unit.to_string().parse::<Unit>()?, unit);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Unit {
    adders: [Option<Adder>; MOST_FORMATS],
    /// The least exponent that a block is lined up at, for an fp32 total and for an fp16 one.
    floors: [i16; 2],
}

/// What a unit does with one format.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Adder {
    format: Format,
    terms: u8,
    fraction_bits: u8,
}

/// One sum on a unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct UnitSum {
    pub factors: [Format; 2],
    pub total: Format,
    /// The products in a block.
    pub terms: u8,
    pub fraction_bits: u8,
    pub floor: i16,
}

impl Unit {
    /// Takes no format, and has no floor: the start of a unit of your own.
    pub const EMPTY: Self = Self { adders: [None; MOST_FORMATS], floors: [-300; 2] };
    /// NVIDIA's V100.
    pub const V100: Self = Self { floors: [-131, -19], ..Self::EMPTY }.with(0, Format::FP16, 4, 23);
    /// NVIDIA's A100 and A2.
    pub const A100: Self = Self::tensor_core(8, 24, [-132, -20]);
    /// NVIDIA's Ada, such as the L40S.
    pub const ADA: Self = Self::A100.with_fp8(16, 13);
    /// NVIDIA's H100 and H200.
    pub const H100: Self = Self::tensor_core(16, 25, [-133, -21]).with_fp8(32, 13);
    /// NVIDIA's B200.
    pub const B200: Self = Self::H100.with_fp8(32, 25);

    const fn with(mut self, slot: usize, format: Format, terms: u8, fraction_bits: u8) -> Self {
        self.adders[slot] = Some(Adder { format, terms, fraction_bits });
        self
    }

    const fn tensor_core(terms: u8, bits: u8, floors: [i16; 2]) -> Self {
        let unit = Self { floors, ..Self::EMPTY }.with(0, Format::FP16, terms, bits);
        unit.with(1, Format::BF16, terms, bits).with(2, Format::TF32, terms / 2, bits)
    }

    const fn with_fp8(self, terms: u8, bits: u8) -> Self {
        self.with(3, Format::E4M3, terms, bits).with(4, Format::E5M2, terms, bits)
    }

    /// The same unit, but that it adds `terms` products of `format` at once, and keeps `fraction_bits` of each.
    ///
    /// # Errors
    /// Unless there are 1 to 128 terms, 1 to 42 fraction bits, and at most 12 formats in all.
    pub fn taking(self, format: Format, terms: usize, fraction_bits: u32) -> Result<Self> {
        Feature::check_adder(terms, fraction_bits).map_err(invalid)?;
        let slot = self.adders.iter().position(|adder| adder.is_none_or(|adder| adder.format == format));
        let slot = slot.ok_or_else(|| error!(Invalid, "a unit takes at most {MOST_FORMATS} formats"))?;
        Ok(self.with(slot, format, terms as u8, fraction_bits as u8))
    }

    /// The same unit, with the least exponent that a block is lined up at: for an fp32 total, and for an fp16 one.
    ///
    /// # Errors
    /// Unless both are from -300 to 0.
    pub fn floors(self, fp32: i32, fp16: i32) -> Result<Self> {
        Feature::check_floors([fp32, fp16]).map_err(invalid)?;
        Ok(Self { floors: [fp32 as i16, fp16 as i16], ..self })
    }

    /// The unit has been checked, so each change succeeds.
    pub(crate) fn named(named::Unit(base, features): &named::Unit) -> Self {
        let changed = |unit: Self, feature: &Feature| match *feature {
            Feature::Taking { ref format, terms, fraction_bits } => {
                unit.taking(Format::named(format), terms, fraction_bits).unwrap_or(unit)
            }
            Feature::Floors([fp32, fp16]) => unit.floors(fp32, fp16).unwrap_or(unit),
        };
        features.iter().fold(UNITS[*base].1, changed)
    }

    /// How it adds products of these formats into a total of the format `accumulate`.
    pub(crate) fn sum_of(self, factors: [Format; 2], accumulate: Option<Format>) -> Result<UnitSum> {
        let adder = |format: Format| {
            let adder = self.adders.into_iter().flatten().find(|adder| adder.format == format);
            let adder = adder.ok_or_else(|| self.refusal(&format!("not {format}")))?;
            ensure!(format.fits(DType::F32), Invalid, "a unit takes only formats that `F32` holds, not {format}");
            Ok((adder.terms, adder.fraction_bits))
        };
        let ([left, right], total) = (factors, accumulate.unwrap_or(Format::FP32));
        let ((terms, fraction_bits), other) = (adder(left)?, adder(right)?);
        if left != right && ((terms, fraction_bits) != other || left.bits().max(right.bits()) > MOST_MIXED_BITS) {
            return Err(self.refusal(&format!("but not {left} with {right}: only formats of up to 8 bits mix")));
        }
        if total != Format::FP32 && (total != Format::FP16 || left.max().max(right.max()) > total.max()) {
            let limit = "and adds in fp32, or in fp16 if the factors have no more range";
            return Err(self.refusal(&format!("{limit}; so not {left} under `accumulate = {total}`")));
        }
        Ok(UnitSum { factors, total, terms, fraction_bits, floor: self.floors[usize::from(total == Format::FP16)] })
    }

    /// An error that says what this takes, and goes on with `reason`.
    pub(crate) fn refusal(self, reason: &str) -> Error {
        let formats: Vec<String> = self.adders.iter().flatten().map(|adder| adder.format.to_string()).collect();
        let formats = if formats.is_empty() { "no format".to_owned() } else { formats.join(", ") };
        error!(Invalid, "the unit `{self}` takes {formats}, {reason}")
    }
}

/// Its name, or how to make it: `empty taking(e2m1, 64, 25) floors(-133, -21)`.
impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(name) = name_of(UNITS, self) {
            return f.pad(name);
        }
        let mut words = vec![Self::EMPTY.to_string()];
        for Adder { format, terms, fraction_bits } in self.adders.iter().flatten() {
            words.push(format!("taking({format}, {terms}, {fraction_bits})"));
        }
        if self.floors != Self::EMPTY.floors {
            words.push(format!("floors({}, {})", self.floors[0], self.floors[1]));
        }
        f.pad(&words.join(" "))
    }
}

impl fmt::Debug for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Unit {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(Self::named(&named::Unit::parse(text).map_err(invalid)?))
    }
}
