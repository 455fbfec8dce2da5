//! Reductions and scans.

pub(super) mod rows;
pub(super) mod scans;
pub(super) mod windows;
