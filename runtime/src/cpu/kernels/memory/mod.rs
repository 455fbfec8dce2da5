//! Copies, gathers and scatters.

pub(super) mod indexed;
pub(super) mod moves;
