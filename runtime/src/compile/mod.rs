//! Functions that are traced once and run often.

mod batch;
mod compiled;
mod function;
mod trace;

pub(crate) use batch::rebatch;
pub use compiled::{Compiled, compile};
pub(crate) use function::Function;
pub(crate) use trace::Trace;
