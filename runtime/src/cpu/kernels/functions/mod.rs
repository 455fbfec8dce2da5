//! Elementwise functions, conversions and checks that have loops of their own.

pub(super) mod checks;
pub(super) mod complex;
pub(super) mod convert;
pub(super) mod elementary;
pub(super) mod exponential;
