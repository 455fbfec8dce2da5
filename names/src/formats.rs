//! Formats, scaled formats, and the words that may follow them.

use crate::Result;
use crate::tables::{FORMATS, MODES, SCALED_FORMATS};
use crate::words::{Word, require, unknown, words};

const FAMILIES: &[&str] = &["float(e, s)", "fixed(i, f)"];
const SCALED_FAMILIES: &[&str] = &["mx(format)", "absmax(format)", "symmetric(bits)", "affine(bits)"];
const CHOP_WORDS: &[&str] = &["no_subnormals", "saturate", "wrap", "flip=p"];
const SCALED_WORDS: &[&str] = &["block(n)"];

#[derive(Clone, Debug, PartialEq)]
pub enum Format {
    Named(usize),
    Float { exp_bits: u32, sig_bits: u32 },
    Fixed { int_bits: u32, frac_bits: u32 },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Scaled {
    Named(usize),
    Mx(Format),
    Absmax(Format),
    Symmetric(u32),
    Affine(u32),
}

/// A word after a format or a scaled format.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Modifier {
    Mode(usize),
    NoSubnormals,
    Saturate,
    Wrap,
    Flip(f64),
    Block(usize),
}

/// A format, and any modes of its own.
#[derive(Clone, Debug, PartialEq)]
pub struct Chop(pub Format, pub Vec<Modifier>);

/// What rounds a factor of a matrix product.
#[derive(Clone, Debug, PartialEq)]
pub enum Quantizer {
    Chop(Chop),
    Scaled(Scaled, Vec<Modifier>),
}

impl Format {
    pub fn parse(text: &str) -> Result<Self> {
        match &words(text)?[..] {
            [word] => Self::of(word, &[]),
            _ => Err(format!("`{}` is more than a format, and no modes go here", text.trim())),
        }
    }

    /// `others` are further names that could have stood here.
    fn of(word: &Word, others: &[&str]) -> Result<Self> {
        let format = match &*word.name {
            "float" => word.numbers("float(e, s)").map(|[exp_bits, sig_bits]| Self::Float { exp_bits, sig_bits })?,
            "fixed" => word.numbers("fixed(i, f)").map(|[int_bits, frac_bits]| Self::Fixed { int_bits, frac_bits })?,
            name => {
                let unknown = || unknown("format", name, &[FORMATS, FAMILIES, others].concat());
                Self::Named(word.among(FORMATS).ok_or_else(unknown)?)
            }
        };
        format.check().map(|()| format)
    }

    /// Whether there is such a format.
    pub fn check(&self) -> Result<()> {
        match *self {
            Self::Named(_) => Ok(()),
            Self::Float { exp_bits, sig_bits } => {
                require((2..=11).contains(&exp_bits), "a float has 2 to 11 exponent bits")?;
                require(
                    (1..=52).contains(&sig_bits),
                    "a float has 1 to 52 significand bits, not counting the hidden one",
                )
            }
            Self::Fixed { int_bits, frac_bits } => {
                require(int_bits >= 1, "fixed point needs an integer bit for its sign")?;
                require((2..=53).contains(&int_bits.saturating_add(frac_bits)), "fixed point has 2 to 53 bits in all")
            }
        }
    }
}

impl Chop {
    pub fn parse(text: &str) -> Result<Self> {
        Self::of(&words(text)?, &[])
    }

    pub(crate) fn of(words: &[Word], others: &[&str]) -> Result<Self> {
        let modifier = |word: &Word| match (&*word.name, word.arguments.len()) {
            ("no_subnormals", 0) => Ok(Modifier::NoSubnormals),
            ("saturate", 0) => Ok(Modifier::Saturate),
            ("wrap", 0) => Ok(Modifier::Wrap),
            ("flip", _) => word.numbers("flip=p").and_then(|[p]| probability(p)).map(Modifier::Flip),
            _ => mode_or(word, CHOP_WORDS),
        };
        Ok(Self(Format::of(&words[0], others)?, words[1..].iter().map(modifier).collect::<Result<_>>()?))
    }
}

pub(crate) fn probability(value: f64) -> Result<f64> {
    require((0.0..=1.0).contains(&value), "`flip` takes a number from 0 to 1, or a `Probability` in parentheses")?;
    Ok(value)
}

fn mode_or(word: &Word, others: &[&str]) -> Result<Modifier> {
    let unknown = || unknown("rounding mode", &word.name, &[MODES, others].concat());
    word.among(MODES).map(Modifier::Mode).ok_or_else(unknown)
}

impl Scaled {
    /// `None` if the word names no scaled format.
    fn of(word: &Word) -> Result<Option<Self>> {
        let elements = || match word.arguments[..] {
            [format] => Format::parse(format),
            _ => Err(format!("write `{}(format)`", word.name)),
        };
        let bits = || word.numbers(&format!("{}(bits)", word.name)).and_then(|[bits]| Self::integer_bits(bits));
        Ok(match &*word.name {
            "mx" => Some(Self::Mx(elements()?)),
            "absmax" => Some(Self::Absmax(elements()?)),
            "symmetric" => Some(Self::Symmetric(bits()?)),
            "affine" => Some(Self::Affine(bits()?)),
            _ => word.among(SCALED_FORMATS).map(Self::Named),
        })
    }

    /// Checks the width of an integer format.
    pub fn integer_bits(bits: u32) -> Result<u32> {
        require((2..=32).contains(&bits), &format!("an integer format needs 2 to 32 bits, not {bits}")).map(|()| bits)
    }

    /// Checks the length of a block.
    pub fn block_len(len: usize) -> Result<usize> {
        require(len > 0, "a block needs at least one value").map(|()| len)
    }
}

impl Quantizer {
    pub fn parse(text: &str) -> Result<Self> {
        let words = words(text)?;
        let Some(scaled) = Scaled::of(&words[0])? else {
            return Chop::of(&words, &[SCALED_FORMATS, SCALED_FAMILIES, &["off"]].concat()).map(Self::Chop);
        };
        let modifier = |word: &Word| match &*word.name {
            "block" => word.numbers("block(n)").and_then(|[len]| Scaled::block_len(len)).map(Modifier::Block),
            _ => mode_or(word, SCALED_WORDS),
        };
        Ok(Self::Scaled(scaled, words[1..].iter().map(modifier).collect::<Result<_>>()?))
    }
}
