//! The keys, and the value that each takes.

use crate::Result;
use crate::formats::{Chop, Format, Quantizer, probability, random_bits};
use crate::tables::{DTYPES, mode};
use crate::units::Unit;
use crate::words::{list, number, position, words};

macro_rules! keys {
    ($($key:ident $name:literal),*) => {
        /// A key of `prec!`. They are applied in this order, so that the others win over the modes of a `chop`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Key {
            $($key),*
        }

        impl Key {
            const ALL: &[Self] = &[$(Self::$key),*];
            const NAMES: &[&str] = &[$($name),*];
        }
    };
}

keys! {
    Chop "chop", Dtype "dtype", RandomBits "random_bits", Round "round", Subnormals "subnormals", Saturate "saturate", Accumulate "accumulate",
    Products "products", Constants "constants", Flip "flip", Seed "seed", Factors "factors", Gradients "gradients",
    Unit "unit", Promote "promote", Name "name", Recipe "recipe"
}

/// A key with its value. `None` is `off`.
#[derive(Clone, Debug, PartialEq)]
pub enum Setting {
    Chop(Option<Chop>),
    Dtype(usize),
    RandomBits(Option<u32>),
    Round(usize),
    Subnormals(bool),
    Saturate(bool),
    Accumulate(Option<Format>),
    Products(Option<Format>),
    RoundsConstants(bool),
    Flip(f64),
    Seed(u64),
    Factors([Option<Quantizer>; 2]),
    Gradients(Option<Quantizer>),
    Unit(Option<Unit>),
    Promote(Option<usize>),
    Name(String),
}

impl Key {
    pub fn parse(text: &str) -> Result<Self> {
        position("key", Self::NAMES, text).map(|at| Self::ALL[at])
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// Whether its value in `prec!` is Rust even without parentheses.
    pub fn takes_rust(self) -> bool {
        matches!(self, Self::Seed | Self::Name | Self::Recipe)
    }

    /// The setting of this key to `text`.
    pub fn set_to(self, text: &str) -> Result<Setting> {
        let (text, key) = (text.trim(), self.name());
        let truth = || position("value", &["false", "true"], text).map(|at| at == 1);
        Ok(match self {
            Self::Chop => Setting::Chop(or_off(text, |text| Chop::of(&words(text)?, &["off"]))?),
            Self::Dtype => Setting::Dtype(position("dtype", DTYPES, text)?),
            Self::RandomBits => Setting::RandomBits(or_off(text, |text| random_bits(number(text).unwrap_or(0)))?),
            Self::Round => Setting::Round(mode(text)?),
            Self::Subnormals => Setting::Subnormals(truth()?),
            Self::Saturate => Setting::Saturate(truth()?),
            Self::Accumulate => Setting::Accumulate(or_off(text, Format::parse)?),
            Self::Products => Setting::Products(or_off(text, Format::parse)?),
            Self::Constants => Setting::RoundsConstants(position("value", &["exact", "rounded"], text)? == 1),
            Self::Flip => Setting::Flip(probability(number(text).unwrap_or(f64::NAN))?),
            Self::Seed => Setting::Seed(number(text).ok_or_else(|| format!("`{key}` takes a whole number from 0"))?),
            Self::Factors => Setting::Factors(factors(text)?),
            Self::Gradients => Setting::Gradients(or_off(text, Quantizer::parse)?),
            Self::Unit => Setting::Unit(or_off(text, Unit::parse)?),
            Self::Promote => Setting::Promote(or_off(text, |text| {
                number(text).filter(|&count| count > 0).ok_or_else(|| format!("`{key}` takes a count from 1, or `off`"))
            })?),
            Self::Name => {
                let name = text.strip_prefix('"').and_then(|text| text.strip_suffix('"'));
                let name = name.filter(|name| !name.contains(['"', '\\']));
                Setting::Name(
                    name.ok_or_else(|| format!("`{key}` takes a string in quotes, with no escapes"))?.to_owned(),
                )
            }
            Self::Recipe => return Err(format!("`{key}` takes a Rust value, so it works only in `prec!`")),
        })
    }
}

fn or_off<T>(text: &str, parse: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
    if text.eq_ignore_ascii_case("off") { Ok(None) } else { parse(text).map(Some) }
}

fn factors(text: &str) -> Result<[Option<Quantizer>; 2]> {
    let sides = match text.strip_prefix('[').map(|inside| inside.strip_suffix(']').map(list)) {
        Some(sides) => sides.and_then(|sides| sides.try_into().ok()),
        None => Some([text; 2]),
    };
    let [left, right] = sides.ok_or("`factors` takes one format, or `[left, right]`")?;
    Ok([or_off(left, Quantizer::parse)?, or_off(right, Quantizer::parse)?])
}

/// Each `key = value` of a list as it is written: the key, the text of the value, and what that means.
pub fn settings(text: &str) -> Result<Vec<(Key, &str, Setting)>> {
    let mut settings: Vec<(Key, &str, Setting)> = Vec::new();
    for part in list(text) {
        let (key, value) = part.split_once('=').ok_or_else(|| format!("expected `key = value`, not `{part}`"))?;
        let key = Key::parse(key)?;
        if settings.iter().any(|earlier| earlier.0 == key) {
            return Err(format!("`{}` is given twice; remove one", key.name()));
        }
        settings.push((key, value.trim(), key.set_to(value)?));
    }
    Ok(settings)
}
