//! Sums over pairs of a row and a column: one outer product in registers, and the ways to feed it.

// Each module uses only those above it.
pub(super) mod matrices;
mod stored;

mod inner;
mod outer;
mod pack;

#[cfg(target_arch = "x86_64")]
mod bf16;
mod blocked;
pub(super) mod rounded;
mod skinny;
pub(crate) mod unit;

pub(super) mod multiply;
