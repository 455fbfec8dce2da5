//! The keys of `prec!`, as a builder over the settings in force.

use std::borrow::Borrow;
use std::sync::Arc;

use dimprec_names::{Setting, with_dtypes};

use super::policy::{Constants, Mixed, Policy};
use super::recipe::Recipe;
use super::regions::Surroundings;
use super::settings::{Literal, Settings};
use super::survey::Survey;
use super::values::{ChopValue, FactorsValue, QuantizerValue};
use super::{Scope, Stream};
use crate::dtype::FloatType;
use crate::format::{Chop, Format, MODES, Probability, Quantizer, Rounding, Unit};

macro_rules! dtypes {
    ($($constant:ident $name:literal),*) => { &[$(FloatType::$constant),*] };
}

const DTYPES: &[FloatType] = with_dtypes!(dtypes);

/// The settings in force, with some keys changed. `prec!` calls `chop` first, so other keys win over it.
#[derive(Debug)]
#[must_use]
pub struct Change {
    pub(super) settings: Policy,
    seed: Option<u64>,
    name: Option<String>,
    recipe: Option<Recipe>,
    survey: Option<Arc<Survey>>,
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

/// The same for the keys of mixed precision.
macro_rules! mixed_keys {
    ($($key:ident($value:ident: $type:ty) = $new:expr;)*) => {$(
        #[doc = concat!("Sets `", stringify!($key), "`.")]
        pub fn $key(self, $value: $type) -> Self {
            self.mixing(|mixed| mixed.$key = $new)
        }
    )*};
}

impl Change {
    /// Starts from the settings in force.
    pub fn current() -> Self {
        Self::of(Policy::current())
    }

    pub(crate) fn of(settings: Policy) -> Self {
        Self { settings, seed: None, name: None, recipe: None, survey: None }
    }

    /// Sets `chop`. Turning it off also clears `accumulate` and `products`.
    pub fn chop(mut self, chop: impl ChopValue) -> Self {
        let settings = &mut self.settings;
        match chop.or_off() {
            Some(chop) => (settings.format, settings.modes) = (Some(chop.format), chop),
            None => (settings.format, settings.accumulate, settings.products) = (None, None, None),
        }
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
        name(name: impl AsRef<str>) name = Some(name.as_ref().to_owned());
        recipe(recipe: impl Borrow<Recipe>) recipe = Some(recipe.borrow().clone());
    }

    mixed_keys! {
        factors(factors: impl FactorsValue) = factors.sides();
        gradients(gradients: impl QuantizerValue) = gradients.quantizer();
        unit(unit: impl Into<Option<Unit>>) = unit.into();
        promote(terms: impl Into<Option<usize>>) = terms.into();
    }

    /// Sets `random_bits`. A count also makes the mode stochastic.
    pub fn random_bits(mut self, count: impl Into<Option<u32>>) -> Self {
        let modes = self.settings.modes;
        self.settings.modes = count.into().map_or(Chop { random_bits: 0, ..modes }, |count| modes.random_bits(count));
        self
    }

    /// Sets one side of `factors`.
    pub fn factor(self, side: usize, factor: impl QuantizerValue) -> Self {
        self.mixing(|mixed| mixed.factors[side] = factor.quantizer())
    }

    fn mixing(self, change: impl FnOnce(&mut Mixed)) -> Self {
        let mut mixed = self.settings.mixed();
        change(&mut mixed);
        Self { settings: self.settings.with_mixed(mixed), ..self }
    }

    /// Has the regions of the scope, and their work, noted in `survey`.
    pub(crate) fn surveyed(self, survey: Arc<Survey>) -> Self {
        Self { survey: Some(survey), ..self }
    }

    /// Sets a key to a value that is written out.
    pub fn literal(self, literal: &Literal) -> Self {
        literal.setting().into_iter().fold(self, Self::set)
    }

    pub(super) fn all_of(self, settings: &Settings) -> Self {
        settings.in_order().fold(self, Self::set)
    }

    fn set(self, setting: &Setting) -> Self {
        let quantizer = |named: &Option<dimprec_names::Quantizer>| named.as_ref().map(Quantizer::from);
        match setting {
            Setting::Chop(chop) => {
                let chop = match chop.as_ref().map(Quantizer::from) {
                    Some(Quantizer::Format(format)) => Some(self.settings.chop_to(format)),
                    Some(Quantizer::Chop(chop)) => Some(chop),
                    _ => None::<Chop>,
                };
                self.chop(chop)
            }
            &Setting::Dtype(position) => self.dtype(DTYPES[position]),
            &Setting::RandomBits(count) => self.random_bits(count),
            &Setting::Round(position) => self.round(MODES[position].1),
            &Setting::Subnormals(on) => self.subnormals(on),
            &Setting::Saturate(on) => self.saturate(on),
            Setting::Accumulate(format) => self.accumulate(format.as_ref().map(Format::named)),
            Setting::Products(format) => self.products(format.as_ref().map(Format::named)),
            &Setting::RoundsConstants(on) => self.constants(if on { Constants::Rounded } else { Constants::Exact }),
            &Setting::Flip(probability) => self.flip(Probability::clamped(probability)),
            &Setting::Seed(seed) => self.seed(seed),
            Setting::Factors(sides) => self.mixing(|mixed| mixed.factors = sides.each_ref().map(quantizer)),
            Setting::Gradients(gradients) => self.mixing(|mixed| mixed.gradients = quantizer(gradients)),
            Setting::Unit(unit) => self.unit(unit.as_ref().map(Unit::named)),
            &Setting::Promote(terms) => self.promote(terms),
            Setting::Name(name) => self.name(name),
        }
    }

    /// Puts the settings in force until the scope is dropped. A recipe has the last word on a region that it names.
    pub fn enter(mut self) -> Scope {
        let (name, recipe) = (self.name.take().filter(|name| !name.is_empty()), self.recipe.take());
        let mut surroundings = None;
        if name.is_some() || recipe.is_some() || self.survey.is_some() {
            let mut inner = Surroundings::current().with(recipe.clone(), self.survey.take());
            for name in name.iter().flat_map(|name| name.split('/')).filter(|name| !name.is_empty()) {
                inner = inner.entered(name);
                self = inner.settings().fold(self, Self::all_of);
            }
            surroundings = Some(inner);
        }
        let mut scope = self.settings.enter_with(self.seed.map(Stream::seeded), surroundings);
        scope.recipe = recipe;
        scope
    }
}
