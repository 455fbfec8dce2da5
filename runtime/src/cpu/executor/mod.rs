//! Runs graphs: the plan cache, buffers and threads.

mod batch;
mod bindings;
mod cache;
mod context;
mod copy;
mod derived;
mod evaluate;
mod fingerprint;
mod nest;
mod parallel;
mod product;
mod request;
mod routine;
mod run;
mod scratch;
mod sort;
mod tape;
mod walker;

pub(crate) use derived::{Original, evaluate_derived};
pub(crate) use evaluate::{evaluate, evaluate_into, plan_of};
pub(crate) use routine::Routine;
