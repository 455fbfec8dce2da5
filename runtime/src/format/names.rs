//! Formats and modes as text. Their names, and the parser, are in `dimprec-names`.

use std::fmt;
use std::str::FromStr;

use dimprec_names::{self as named, Modifier, with_formats, with_modes, with_scaled_formats};

use super::{Chop, Codebook, Format, FormatKind, Probability, Quantizer, Rounding, ScaleRule, Scaled, Scheme};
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
            named::Format::Float { exp_bits, sig_bits, bias } => {
                let usual = Self::of(FormatKind::Ieee, exp_bits as u8, sig_bits as u8);
                Self { bias: bias.unwrap_or(usual.bias), ..usual }
            }
            named::Format::P3109 { bits, precision, is_signed, is_extended } => {
                let exp_bits = bits - precision + u32::from(!is_signed);
                let format =
                    Self::of(FormatKind::P3109 { is_signed, is_extended }, exp_bits as u8, precision as u8 - 1);
                Self { bias: format.bias + 1, ..format }
            }
            named::Format::Posit { bits, exp_bits } => Self::of(FormatKind::Posit, exp_bits as u8, bits as u8),
            named::Format::Codebook(ref values) => Self::numbered(Codebook::number_of(values)),
            named::Format::Fixed { int_bits, frac_bits } => {
                Self::of(FormatKind::Fixed, int_bits as u8, frac_bits as u8)
            }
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
        Modifier::RandomBits(count) => chop.random_bits(count),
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
        Modifier::Tile(sides) => scaled.tile(sides),
        Modifier::ScalesUp => scaled.scale_rule(ScaleRule::Up),
        Modifier::SubnormalScales => scaled.subnormal_scales(true),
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
        if let Some(name) = name_of(FORMATS, self) {
            return f.pad(name);
        }
        let Self { kind, range_bits, fraction_bits, bias } = *self;
        f.pad(&match kind {
            FormatKind::Fixed => format!("fixed({range_bits}, {fraction_bits})"),
            FormatKind::Posit => format!("posit({fraction_bits}, {range_bits})"),
            FormatKind::P3109 { is_signed, is_extended } => {
                let (sign, domain) = (if is_signed { 's' } else { 'u' }, if is_extended { 'e' } else { 'f' });
                format!("binary{}p{}{sign}{domain}", self.bits(), self.precision())
            }
            FormatKind::Codebook => {
                let values: Vec<String> =
                    Codebook::numbered(bias).values.iter().map(|value| format!("{value:?}")).collect();
                format!("codebook({})", values.join(", "))
            }
            _ if *self == Self::of(kind, range_bits, fraction_bits) => format!("float({range_bits}, {fraction_bits})"),
            _ => format!("float({range_bits}, {fraction_bits}, {bias})"),
        })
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
        let implied = if self.random_bits > 0 { Rounding::Stochastic } else { Rounding::default() };
        let words = [
            Some(self.format.to_string()),
            (self.random_bits > 0).then(|| format!("random_bits={}", self.random_bits)),
            (self.rounding != implied).then(|| self.rounding.to_string()),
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
        let block = match (self.rows, self.block) {
            (Some(rows), Some(len)) => Some(format!("tile({rows}, {len})")),
            (_, block) => block.filter(|_| block != usual.block).map(|len| format!("block({len})")),
        };
        let rule = (self.scale_rule == ScaleRule::Up).then(|| "scales_up".to_owned());
        let subnormals = self.subnormal_scales.then(|| "subnormal_scales".to_owned());
        write_words(f, [Some(name), block, rule, subnormals, self.rounding.map(|mode| mode.to_string())])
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
