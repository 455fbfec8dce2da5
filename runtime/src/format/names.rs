//! Formats and modes as text. Their names, and the parser, are in `dimprec-names`.

use std::fmt;
use std::str::FromStr;

use dimprec_names::{self as named, Modifier, with_formats, with_modes, with_scaled_formats};

use super::{Chop, Format, Kind, Probability, Quantizer, Rounding, Scaled, Scheme};
use crate::error::{Error, Result, error, invalid};

macro_rules! formats {
    ($($constant:ident $name:literal),*) => { &[$(($name, Format::$constant)),*] };
}
macro_rules! scaled_formats {
    ($($constant:ident $name:literal),*) => { &[$(($name, Scaled::$constant)),*] };
}
macro_rules! modes {
    ($($constant:ident $name:literal),*) => { &[$(($name, Rounding::$constant)),*] };
}

const FORMATS: &[(&str, Format)] = with_formats!(formats);
const SCALED_FORMATS: &[(&str, Scaled)] = with_scaled_formats!(scaled_formats);
pub(crate) const MODES: &[(&str, Rounding)] = with_modes!(modes);

pub(super) fn name_of<T: PartialEq>(table: &[(&'static str, T)], value: &T) -> Option<&'static str> {
    table.iter().find(|(_, entry)| entry == value).map(|entry| entry.0)
}

impl Format {
    /// The format has been checked.
    pub(crate) fn named(format: &named::Format) -> Self {
        match *format {
            named::Format::Named(position) => FORMATS[position].1,
            named::Format::Float { exp_bits, sig_bits } => Self::of(Kind::Ieee, exp_bits as u8, sig_bits as u8),
            named::Format::Fixed { int_bits, frac_bits } => Self::of(Kind::Fixed, int_bits as u8, frac_bits as u8),
        }
    }
}

fn chop_of(named::Chop(format, modifiers): &named::Chop) -> Chop {
    modifiers.iter().fold(Chop::new(Format::named(format)), |chop, &modifier| match modifier {
        Modifier::Mode(position) => chop.rounding(MODES[position].1),
        Modifier::NoSubnormals => chop.subnormals(false),
        Modifier::Saturate => chop.saturate(true),
        Modifier::Wrap => chop.wrap(true),
        Modifier::Flip(probability) => chop.flip(Probability::clamped(probability)),
        _ => chop,
    })
}

fn scaled_of(scaled: &named::Scaled, modifiers: &[Modifier]) -> Scaled {
    let scaled = match scaled {
        &named::Scaled::Named(position) => SCALED_FORMATS[position].1,
        named::Scaled::Mx(format) => Scaled::mx(Format::named(format)),
        named::Scaled::Absmax(format) => Scaled::absmax(Format::named(format)),
        &named::Scaled::Symmetric(bits) => Scaled::symmetric(bits),
        &named::Scaled::Affine(bits) => Scaled::affine(bits),
    };
    modifiers.iter().fold(scaled, |scaled, &modifier| match modifier {
        Modifier::Mode(position) => scaled.rounding(MODES[position].1),
        Modifier::Block(len) => scaled.block(len),
        _ => scaled,
    })
}

impl From<&named::Chop> for Quantizer {
    fn from(chop: &named::Chop) -> Self {
        if chop.1.is_empty() { Self::Format(Format::named(&chop.0)) } else { Self::Chop(chop_of(chop)) }
    }
}

impl From<&named::Quantizer> for Quantizer {
    fn from(quantizer: &named::Quantizer) -> Self {
        match quantizer {
            named::Quantizer::Chop(chop) => chop.into(),
            named::Quantizer::Scaled(scaled, modifiers) => Self::Scaled(scaled_of(scaled, modifiers)),
        }
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(Self::named(&named::Format::parse(text).map_err(invalid)?))
    }
}

impl FromStr for Rounding {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(MODES[named::mode(text).map_err(invalid)?].1)
    }
}

/// Reads what `Display` writes.
impl FromStr for Chop {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(chop_of(&named::Chop::parse(text).map_err(invalid)?))
    }
}

/// Reads what `Display` writes.
impl FromStr for Scaled {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match named::Quantizer::parse(text).map_err(invalid)? {
            named::Quantizer::Scaled(scaled, modifiers) => Ok(scaled_of(&scaled, &modifiers)),
            named::Quantizer::Chop(_) => {
                Err(error!(Invalid, "`{text}` has no scale; write `mx({text})` or `absmax({text})`"))
            }
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let family = if self.is_fixed() { "fixed" } else { "float" };
        match name_of(FORMATS, self) {
            Some(name) => f.pad(name),
            None => f.pad(&format!("{family}({}, {})", self.range_bits, self.fraction_bits)),
        }
    }
}

impl fmt::Display for Rounding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(name_of(MODES, self).unwrap_or_default())
    }
}

fn write_words<const N: usize>(f: &mut fmt::Formatter<'_>, words: [Option<String>; N]) -> fmt::Result {
    f.pad(&words.into_iter().flatten().collect::<Vec<_>>().join(" "))
}

/// The format, then each mode that is not the default: `e4m3 up saturate`.
impl fmt::Display for Chop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = [
            Some(self.format.to_string()),
            (self.rounding != Rounding::default()).then(|| self.rounding.to_string()),
            (!self.subnormals).then(|| "no_subnormals".to_owned()),
            self.saturate.then(|| "saturate".to_owned()),
            self.wrap.then(|| "wrap".to_owned()),
            self.flips().then(|| format!("flip={}", self.flip.get())),
        ];
        write_words(f, words)
    }
}

/// The scheme, then what is changed in it: `absmax(e4m3) block(128) stochastic`.
impl fmt::Display for Scaled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let known = SCALED_FORMATS.iter().find(|(_, known)| known.scheme == self.scheme);
        let (name, usual) = match (known, self.scheme) {
            (Some(&(name, known)), _) => (name.to_owned(), known),
            (None, Scheme::Mx(format)) => (format!("mx({format})"), Self::mx(format)),
            (None, Scheme::Absmax(format)) => (format!("absmax({format})"), Self::absmax(format)),
            (None, Scheme::Symmetric(bits)) => (format!("symmetric({bits})"), Self::symmetric(bits)),
            (None, Scheme::Affine(bits)) => (format!("affine({bits})"), Self::affine(bits)),
            (None, Scheme::Nvfp4 { .. }) => unreachable!("both kinds have a name"),
        };
        let block = self.block.filter(|_| self.block != usual.block).map(|len| format!("block({len})"));
        write_words(f, [Some(name), block, self.rounding.map(|mode| mode.to_string())])
    }
}

impl fmt::Debug for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Debug for Chop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
