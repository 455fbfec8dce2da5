//! Building nodes: the rules of types and levels, and the checks. What is rounded is not decided here.

mod affine;
mod arithmetic;
pub(super) mod elementwise;
mod evaluate;
pub(super) mod index;
pub(super) mod item;
mod order;
mod sum;
pub(super) mod types;

pub(crate) use affine::Affine;
pub(super) use arithmetic::Arithmetic;
pub(crate) use evaluate::{as_view, evaluate, materialize, settle, would_hinder_writes};
pub(super) use order::order;
pub(super) use sum::sum;
