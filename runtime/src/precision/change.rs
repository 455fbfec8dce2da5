//! The keys of `prec!`, as a builder over the settings in force.

use super::{Constants, Scope, Settings, Stream};
use crate::dtype::FloatType;
use crate::format::{Chop, Format, Probability, Rounding};

/// A [`Chop`], or a bare [`Format`], which takes the modes of the scope.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a `Format` or a `Chop`")]
pub trait ToChop {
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
        Settings::current().chop_to(*self)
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

/// The settings in force, with some keys changed. `prec!` calls `chop` first, so other keys win over it.
#[derive(Debug)]
#[must_use]
pub struct Change {
    settings: Settings,
    seed: Option<u64>,
}

/// One method per key of `prec!`.
macro_rules! keys {
    ($($key:ident($value:ident: $type:ty) $($field:ident).+ = $new:expr;)*) => {$(
        #[doc = concat!("Sets `", stringify!($key), "`.")]
        pub fn $key(mut self, $value: $type) -> Self {
            self.$($field).+ = $new;
            self
        }
    )*};
}

impl Change {
    /// Starts from the settings in force.
    pub fn current() -> Self {
        Self { settings: Settings::current(), seed: None }
    }

    /// Sets `chop`. Turning it off also clears `accumulate` and `products`.
    pub fn chop(mut self, chop: impl ChopValue) -> Self {
        let settings = self.settings;
        self.settings = match chop.or_off() {
            Some(chop) => Settings { format: Some(chop.format), modes: chop, ..settings },
            None => Settings { format: None, accumulate: None, products: None, ..settings },
        };
        self
    }

    keys! {
        dtype(dtype: FloatType) settings.dtype = Some(dtype);
        round(mode: Rounding) settings.modes.rounding = mode;
        subnormals(on: bool) settings.modes.subnormals = on;
        saturate(on: bool) settings.modes.saturate = on;
        flip(probability: Probability) settings.modes.flip = probability;
        accumulate(format: impl Into<Option<Format>>) settings.accumulate = format.into();
        products(format: impl Into<Option<Format>>) settings.products = format.into();
        constants(constants: Constants) settings.constants = constants;
        seed(seed: u64) seed = Some(seed);
    }

    /// Puts the settings in force until the scope is dropped.
    pub fn enter(self) -> Scope {
        self.settings.enter_with(self.seed.map(Stream::seeded))
    }
}
