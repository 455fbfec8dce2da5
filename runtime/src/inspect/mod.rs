//! Seeing what happened: the plan, the error of each operation, and the error of each format.
//! And choosing a format for each region.

mod audit;
mod explain;
mod measure;
mod search;
mod summary;
mod sweep;
mod table;
mod tune;

pub use audit::{Audit, AuditRow};
pub use explain::{Explanation, PlanStep};
pub use summary::{RegionRow, RegionSummary};
pub use sweep::{Sweep, SweepRow, sweep};
pub use tune::{Progress, Tuning, TuningRow, tune, tune_with};
