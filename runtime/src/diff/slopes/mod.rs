//! The slope of each operation: computed from its operands as it read them, with nothing inside rounded.

mod elementwise;
mod forward;
mod reductions;

pub(super) use elementwise::{Factor, Slope, elementwise, near_one, squared_length};
pub(super) use forward::{Forward, is_flat, kind_of};
pub(super) use reductions::{earlier_product, probabilities, reduction};
