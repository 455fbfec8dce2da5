//! Rounding, and the draws that it takes.

pub(super) mod directed;
mod grid;
mod irregular;
pub(super) mod nearest;
pub(super) mod operands;
pub(super) mod random;
pub(super) mod recipe;
mod residual;
pub(super) mod running;
#[cfg(test)]
mod tests;
pub(super) mod tiles;
