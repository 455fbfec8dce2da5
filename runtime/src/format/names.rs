//! Formats and modes as text.

use std::fmt;
use std::str::FromStr;

use super::{Chop, Format, Rounding};
use crate::error::{Error, Result, error};

const FORMATS: [(&str, Format); 14] = [
    ("fp64", Format::FP64),
    ("fp32", Format::FP32),
    ("tf32", Format::TF32),
    ("fp16", Format::FP16),
    ("bf16", Format::BF16),
    ("e5m2", Format::E5M2),
    ("e4m3", Format::E4M3),
    ("e5m2fnuz", Format::E5M2FNUZ),
    ("e4m3fnuz", Format::E4M3FNUZ),
    ("e3m2", Format::E3M2),
    ("e2m3", Format::E2M3),
    ("e2m1", Format::E2M1),
    ("q43", Format::Q43),
    ("q52", Format::Q52),
];

const MODES: [(&str, Rounding); 10] = [
    ("nearest_even", Rounding::NearestEven),
    ("nearest_away", Rounding::NearestAway),
    ("nearest_zero", Rounding::NearestZero),
    ("up", Rounding::Up),
    ("down", Rounding::Down),
    ("toward_zero", Rounding::TowardZero),
    ("away", Rounding::Away),
    ("odd", Rounding::Odd),
    ("stochastic", Rounding::Stochastic),
    ("stochastic_even", Rounding::StochasticEven),
];

fn named<T: Copy>(table: &[(&str, T)], text: &str) -> Option<T> {
    table.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim())).map(|entry| entry.1)
}

fn name_of<T: PartialEq>(table: &[(&'static str, T)], value: &T) -> Option<&'static str> {
    table.iter().find(|(_, entry)| entry == value).map(|entry| entry.0)
}

fn names<T>(table: &[(&str, T)]) -> String {
    table.iter().map(|entry| entry.0).collect::<Vec<_>>().join(", ")
}

/// Splits `name(a, b)`.
fn call(text: &str) -> Option<(&str, u32, u32)> {
    let (name, arguments) = text.trim().strip_suffix(')')?.split_once('(')?;
    let (a, b) = arguments.split_once(',')?;
    Some((name.trim(), a.trim().parse().ok()?, b.trim().parse().ok()?))
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match call(text) {
            Some(("float", exp_bits, sig_bits)) => Self::float(exp_bits, sig_bits),
            Some(("fixed", int_bits, frac_bits)) => Self::fixed(int_bits, frac_bits),
            _ => named(&FORMATS, text).ok_or_else(|| {
                error!(Invalid, "unknown format {text:?}; use {}, float(e, s) or fixed(i, f)", names(&FORMATS))
            }),
        }
    }
}

impl FromStr for Rounding {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        named(&MODES, text).ok_or_else(|| error!(Invalid, "unknown rounding mode {text:?}; use {}", names(&MODES)))
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let family = if self.is_fixed() { "fixed" } else { "float" };
        match name_of(&FORMATS, self) {
            Some(name) => f.pad(name),
            None => f.pad(&format!("{family}({}, {})", self.range_bits, self.fraction_bits)),
        }
    }
}

impl fmt::Display for Rounding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(name_of(&MODES, self).unwrap_or_default())
    }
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
        f.pad(&words.into_iter().flatten().collect::<Vec<_>>().join(" "))
    }
}

/// Reads what `Display` writes.
impl FromStr for Chop {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        let end = text.find(')').map(|at| at + 1).or(text.find(' ')).unwrap_or(text.len());
        text[end..].split_whitespace().try_fold(Self::new(text[..end].parse()?), |chop, word| {
            Ok(match (word, word.strip_prefix("flip=").map(str::parse)) {
                (_, Some(Ok(probability))) => chop.flip(super::Probability::new(probability)?),
                ("no_subnormals", _) => chop.subnormals(false),
                ("saturate", _) => chop.saturate(true),
                ("wrap", _) => chop.wrap(true),
                (mode, _) => chop.rounding(mode.parse()?),
            })
        })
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
