//! Seeing what happened: the plan, the error of each operation, and the error of each format.

mod audit;
mod explain;
mod measure;
mod sweep;
mod table;

pub use audit::{Audit, AuditRow};
pub use explain::{Explanation, PlanStep};
pub use sweep::{Sweep, SweepRow, sweep};
