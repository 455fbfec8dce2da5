//! Runs graphs: the plan cache, buffers and threads.

mod batch;
mod bindings;
mod cache;
mod context;
mod copy;
mod evaluate;
mod fingerprint;
mod nest;
mod parallel;
mod product;
mod sort;
mod request;
mod routine;
mod run;
mod scratch;
mod walker;

pub(crate) use evaluate::{evaluate, evaluate_into, plan_of};
pub(crate) use routine::Routine;
