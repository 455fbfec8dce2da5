//! The back end for CPUs. Nothing above it knows a loop, an instruction or a thread.

// Each module uses only those above it.
mod kernels;

mod schedule;

mod executor;

pub(crate) use executor::{Original, Routine, evaluate, evaluate_derived, evaluate_into, plan_of};
pub use kernels::InstructionSet;
