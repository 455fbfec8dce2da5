//! Reductions, scans and sorts.

pub(super) mod rows;
pub(super) mod scans;
pub(super) mod sort;
