//! Copies, gathers and scatters.

pub(super) mod indexed;
pub(super) mod moves;
pub(super) mod short_rows;
#[cfg(target_arch = "x86_64")]
mod strips;
