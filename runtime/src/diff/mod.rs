//! Derivatives, from graph to graph. They see whole operations as they were written, and no roundings.

// Each module uses only those above it.
mod slopes;

mod reverse;

mod elimination;
mod expressions;

pub use elimination::{Blocks, Cost, Elimination, Jacobian};
pub use expressions::{Derivatives, Variables, grad};
