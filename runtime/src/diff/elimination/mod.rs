//! Whole Jacobians, by eliminating the vertices of the graph.

mod batch;
mod choices;
mod edge;
mod eliminate;
mod jacobian;
mod order;
mod outline;
mod partials;
mod position;
mod search;
mod term;

pub use choices::{Cost, Elimination};
pub use jacobian::{Blocks, Jacobian};
