//! The Rust values that the keys of `prec!` take.

use super::policy::Policy;
use crate::format::{Chop, Format, Quantizer, Scaled};
use crate::sealed::Sealed;

/// A [`Chop`], or a bare [`Format`], which takes the modes of the scope.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a `Format` or a `Chop`")]
pub trait ToChop: Sealed {
    /// The chop that this means here and now.
    fn to_chop(&self) -> Chop;
}

impl ToChop for Chop {
    fn to_chop(&self) -> Chop {
        *self
    }
}

impl ToChop for Format {
    fn to_chop(&self) -> Chop {
        Policy::current().chop_to(*self)
    }
}

impl<T: ToChop + ?Sized> ToChop for &T {
    fn to_chop(&self) -> Chop {
        T::to_chop(self)
    }
}

/// What `chop = (value)` accepts.
#[diagnostic::on_unimplemented(
    message = "`chop = (..)` takes a `Format`, a `Chop` or an `Option` of one, not `{Self}`"
)]
pub trait ChopValue {
    /// The chop; `None` is `off`.
    fn or_off(&self) -> Option<Chop>;
}

impl<T: ToChop> ChopValue for T {
    fn or_off(&self) -> Option<Chop> {
        Some(self.to_chop())
    }
}

impl<T: ToChop> ChopValue for Option<T> {
    fn or_off(&self) -> Option<Chop> {
        self.as_ref().map(T::to_chop)
    }
}

/// What `gradients = (value)` accepts, and each side of `factors`.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a `Format`, a `Chop`, a `Scaled` or an `Option` of one")]
pub trait QuantizerValue {
    /// `None` is `off`.
    fn quantizer(&self) -> Option<Quantizer>;
}

macro_rules! quantizers {
    ($($type:ident)*) => {$(
        impl QuantizerValue for $type {
            fn quantizer(&self) -> Option<Quantizer> {
                Some(Quantizer::$type(*self))
            }
        }
    )*};
}

quantizers!(Format Chop Scaled);

impl<T: QuantizerValue> QuantizerValue for Option<T> {
    fn quantizer(&self) -> Option<Quantizer> {
        self.as_ref()?.quantizer()
    }
}

impl<T: QuantizerValue> QuantizerValue for &T {
    fn quantizer(&self) -> Option<Quantizer> {
        T::quantizer(self)
    }
}

/// What `factors = (value)` accepts: one for both sides, or a pair.
#[diagnostic::on_unimplemented(
    message = "`factors = (..)` takes a `Format`, a `Chop`, a `Scaled` or a pair, not `{Self}`"
)]
pub trait FactorsValue {
    /// The left side's and the right side's.
    fn sides(&self) -> [Option<Quantizer>; 2];
}

impl<T: QuantizerValue> FactorsValue for T {
    fn sides(&self) -> [Option<Quantizer>; 2] {
        [self.quantizer(); 2]
    }
}

impl<T: QuantizerValue> FactorsValue for [T; 2] {
    fn sides(&self) -> [Option<Quantizer>; 2] {
        self.each_ref().map(T::quantizer)
    }
}

impl<L: QuantizerValue, R: QuantizerValue> FactorsValue for (L, R) {
    fn sides(&self) -> [Option<Quantizer>; 2] {
        [self.0.quantizer(), self.1.quantizer()]
    }
}

crate::sealed::seal!((Chop), (Format));
