//! Formats, scaled formats, and the words that may follow them.

use crate::Result;
use crate::tables::{FORMATS, MODES, SCALED_FORMATS};
use crate::words::{Word, number, require, unknown, words};

const FAMILIES: &[&str] = &["float(e, s)", "fixed(i, f)", "posit(n, es)", "binary8p4se", "codebook(values)"];
const SCALED_FAMILIES: &[&str] = &["mx(format)", "absmax(format)", "symmetric(bits)", "affine(bits)"];
const CHOP_WORDS: &[&str] = &["no_subnormals", "saturate", "wrap", "flip=p", "random_bits=n"];
const SCALED_WORDS: &[&str] = &["block(n)", "tile(rows, columns)", "scales_up", "subnormal_scales"];

#[derive(Clone, Debug, PartialEq)]
pub enum Format {
    Named(usize),
    Float { exp_bits: u32, sig_bits: u32, bias: Option<i32> },
    Fixed { int_bits: u32, frac_bits: u32 },
    P3109 { bits: u32, precision: u32, is_signed: bool, is_extended: bool },
    Posit { bits: u32, exp_bits: u32 },
    Codebook(Vec<f64>),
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
    RandomBits(u32),
    Block(usize),
    Tile([usize; 2]),
    ScalesUp,
    SubnormalScales,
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
            "float" if word.arguments.len() == 3 => {
                let [exp_bits, sig_bits, bias]: [i32; 3] = word.numbers("float(e, s, bias)")?;
                Self::Float { exp_bits: exp_bits as u32, sig_bits: sig_bits as u32, bias: Some(bias) }
            }
            "float" => word.numbers("float(e, s)").map(|[exp_bits, sig_bits]| Self::Float { exp_bits, sig_bits, bias: None })?,
            "posit" => word.numbers("posit(n, es)").map(|[bits, exp_bits]| Self::Posit { bits, exp_bits })?,
            "codebook" => {
                let values = word.arguments.iter().map(|text| number(text)).collect::<Option<_>>();
                Self::Codebook(values.ok_or("write `codebook(values)`, with literal numbers")?)
            }
            name if name.starts_with("binary") && word.arguments.is_empty() => Self::p3109(name).ok_or_else(|| {
                format!("unknown format `{name}`; a P3109 name is its bits, its precision, `s` or `u`, and `e` or `f`, as in `binary8p4se`")
            })?,
            "fixed" => word.numbers("fixed(i, f)").map(|[int_bits, frac_bits]| Self::Fixed { int_bits, frac_bits })?,
            name => {
                let unknown = || unknown("format", name, &[FORMATS, FAMILIES, others].concat());
                Self::Named(word.among(FORMATS).ok_or_else(unknown)?)
            }
        };
        format.check().map(|()| format)
    }

    fn p3109(name: &str) -> Option<Self> {
        let (bits, rest) = name.strip_prefix("binary")?.split_once('p')?;
        let (rest, is_extended) = (rest.strip_suffix(['e', 'f'])?, rest.ends_with('e'));
        let (precision, is_signed) = (rest.strip_suffix(['s', 'u'])?, rest.ends_with('s'));
        Some(Self::P3109 { bits: bits.parse().ok()?, precision: precision.parse().ok()?, is_signed, is_extended })
    }

    /// Whether there is such a format.
    pub fn check(&self) -> Result<()> {
        match *self {
            Self::Named(_) => Ok(()),
            Self::Float { exp_bits, sig_bits, bias } => {
                require((2..=11).contains(&exp_bits), "a float has 2 to 11 exponent bits")?;
                require(
                    (1..=52).contains(&sig_bits),
                    "a float has 1 to 52 significand bits, not counting the hidden one",
                )?;
                let least = (1 << exp_bits) - 2 - 1023;
                let message = format!(
                    "with {exp_bits} exponent bits the bias is from {least} to 1023, for `f64` to hold the range"
                );
                require(bias.is_none_or(|bias| (least..=1023).contains(&bias)), &message)
            }
            Self::P3109 { bits, precision, is_signed, .. } => {
                require((3..=32).contains(&bits), "a P3109 format has 3 to 32 bits")?;
                let most = bits - u32::from(is_signed);
                let least = most.saturating_sub(9).max(1);
                let message = format!(
                    "this P3109 format has a precision from {least} to {most}, which leaves 1 to 10 exponent bits"
                );
                require((least..=most).contains(&precision), &message)
            }
            Self::Posit { bits, exp_bits } => {
                require((3..=32).contains(&bits), "a posit has 3 to 32 bits")?;
                require(exp_bits <= 5, "a posit has 0 to 5 exponent bits")
            }
            Self::Codebook(ref values) => {
                require((2..=256).contains(&values.len()), "a codebook has 2 to 256 values")?;
                require(values.iter().all(|value| value.is_finite()), "the values of a codebook must be finite")?;
                require(values.iter().any(|&value| value != values[0]), "a codebook needs two different values")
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
            ("random_bits", _) => {
                word.numbers("random_bits=n").and_then(|[n]| random_bits(n)).map(Modifier::RandomBits)
            }
            _ => mode_or(word, CHOP_WORDS),
        };
        Ok(Self(Format::of(&words[0], others)?, words[1..].iter().map(modifier).collect::<Result<_>>()?))
    }
}

pub(crate) fn probability(value: f64) -> Result<f64> {
    require((0.0..=1.0).contains(&value), "`flip` takes a number from 0 to 1, or a `Probability` in parentheses")?;
    Ok(value)
}

pub(crate) fn random_bits(count: u32) -> Result<u32> {
    require((1..=32).contains(&count), "`random_bits` takes a count from 1 to 32, or `off`").map(|()| count)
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
            "tile" => {
                let [rows, columns] = word.numbers("tile(rows, columns)")?;
                Ok(Modifier::Tile([Scaled::block_len(rows)?, Scaled::block_len(columns)?]))
            }
            "scales_up" if word.arguments.is_empty() => Ok(Modifier::ScalesUp),
            "subnormal_scales" if word.arguments.is_empty() => Ok(Modifier::SubnormalScales),
            _ => mode_or(word, SCALED_WORDS),
        };
        Ok(Self::Scaled(scaled, words[1..].iter().map(modifier).collect::<Result<_>>()?))
    }
}
