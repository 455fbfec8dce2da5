//! What rounds a factor of a matrix product.

use std::fmt;

use super::{Chop, Format, Scaled};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Quantizer {
    /// With the modes of the place where the product is written.
    Format(Format),
    Chop(Chop),
    Scaled(Scaled),
}

impl Quantizer {
    /// The same, with `modes` for any that it lacks.
    pub(crate) fn under(self, modes: Chop) -> Self {
        match self {
            Self::Format(format) => Self::Chop(modes.with_format(format).without_flips()),
            Self::Chop(_) => self,
            Self::Scaled(scaled) => Self::Scaled(scaled.rounding(scaled.rounding.unwrap_or(modes.rounding))),
        }
    }

    /// Whether its own modes take random draws.
    pub(crate) fn draws(self) -> bool {
        match self {
            Self::Format(_) => false,
            Self::Chop(chop) => chop.draws(),
            Self::Scaled(scaled) => scaled.draws(),
        }
    }

    pub(crate) fn bits(self) -> f64 {
        match self {
            Self::Format(format) | Self::Chop(Chop { format, .. }) => format.bits().into(),
            Self::Scaled(scaled) => scaled.bits(),
        }
    }
}

impl fmt::Display for Quantizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Format(format) => format.fmt(f),
            Self::Chop(chop) => chop.fmt(f),
            Self::Scaled(scaled) => scaled.fmt(f),
        }
    }
}
