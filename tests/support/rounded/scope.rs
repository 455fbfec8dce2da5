//! Nested `prec!` scopes, and the settings that they leave in force.

use std::fmt;

use dimprec::prelude::*;
use fastrand::Rng;

use super::formats::{Grid, Rule, random_mode};

/// A scope that sets one key. A list of them nests, with the first outermost.
#[derive(Clone, Copy, Debug)]
pub enum Key {
    Chop(Option<Grid>),
    Round(Rounding),
    Subnormals(bool),
    Saturate(bool),
    Accumulate(Option<Grid>),
    Products(Option<Grid>),
}

impl Key {
    pub fn random(random: &mut Rng) -> Self {
        let grid = (random.usize(..4) > 0).then(|| Grid::random(random));
        match random.usize(..10) {
            0..=3 => Self::Chop(grid),
            4 | 5 => Self::Round(random_mode(random)),
            6 => Self::Subnormals(random.bool()),
            7 => Self::Saturate(random.bool()),
            8 => Self::Accumulate(grid),
            _ => Self::Products(grid),
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |grid: &Option<Grid>| grid.map_or("off".to_string(), |grid| grid.name.to_string());
        match self {
            Self::Chop(grid) => write!(f, "chop = {}", name(grid)),
            Self::Round(mode) => write!(f, "round = {mode}"),
            Self::Subnormals(on) => write!(f, "subnormals = {on}"),
            Self::Saturate(on) => write!(f, "saturate = {on}"),
            Self::Accumulate(grid) => write!(f, "accumulate = {}", name(grid)),
            Self::Products(grid) => write!(f, "products = {}", name(grid)),
        }
    }
}

/// Runs `job` inside the scopes.
pub fn within<T>(keys: &[Key], job: &mut dyn FnMut() -> T) -> T {
    let Some((&key, inner)) = keys.split_first() else { return job() };
    let name = |grid: Option<Grid>| grid.map(|grid| grid.name);
    match key {
        Key::Chop(grid) => prec!(chop = (name(grid)) => within(inner, job)),
        Key::Round(mode) => prec!(round = (mode) => within(inner, job)),
        Key::Subnormals(on) => prec!(subnormals = (on) => within(inner, job)),
        Key::Saturate(on) => prec!(saturate = (on) => within(inner, job)),
        Key::Accumulate(grid) => prec!(accumulate = (name(grid)) => within(inner, job)),
        Key::Products(grid) => prec!(products = (name(grid)) => within(inner, job)),
    }
}

/// What is in force inside some scopes.
#[derive(Clone, Copy)]
pub struct Settings {
    pub chop: Option<Rule>,
    pub accumulate: Option<Rule>,
    pub products: Option<Rule>,
    pub mode: Rounding,
}

impl Settings {
    pub fn inside<'a>(keys: impl IntoIterator<Item = &'a Key>) -> Self {
        let (mut chop, mut accumulate, mut products) = (None, None, None);
        let (mut mode, mut subnormals, mut saturate) = (Rounding::NearestEven, true, false);
        for key in keys {
            match *key {
                Key::Chop(None) => (chop, accumulate, products) = (None, None, None),
                Key::Chop(grid) => chop = grid,
                Key::Round(new) => mode = new,
                Key::Subnormals(on) => subnormals = on,
                Key::Saturate(on) => saturate = on,
                Key::Accumulate(grid) => accumulate = grid,
                Key::Products(grid) => products = grid,
            }
        }
        let rule = |grid: Option<Grid>| grid.map(|grid| Rule { grid, mode, subnormals, saturate });
        Self { chop: rule(chop), accumulate: rule(accumulate), products: rule(products), mode }
    }

    /// How a value comes to have `dtype`.
    pub fn conversion(self, dtype: DType) -> Rule {
        let nearest = Rule::nearest(Grid::of(dtype));
        if matches!(dtype, DType::F16 | DType::BF16) { nearest.with_mode(self.mode) } else { nearest }
    }
}

/// Runs `job` without moving the random stream of the program.
pub fn aside<T>(job: impl FnOnce() -> T) -> T {
    prec!(seed = 0 => job())
}
