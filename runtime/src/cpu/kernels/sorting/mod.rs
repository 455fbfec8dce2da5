//! Stable sorts, as sorts of integers that order as the values do.

// Each module uses only those above it.
mod keys;
mod network;
mod quick;
mod rows;

pub(crate) use quick::Spread;
pub(crate) use rows::Sorter;
