//! Rounding, and the draws that it takes.

pub(super) mod exact;
pub(super) mod nearest;
pub(super) mod random;
