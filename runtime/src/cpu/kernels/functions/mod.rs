//! Elementwise functions, conversions and checks that have loops of their own.

pub(super) mod checks;
pub(super) mod complex;
pub(super) mod convert;
mod division;
pub(super) mod elementary;
pub(super) mod exponential;
mod logarithm;
