//! The backward pass: from the graph of a value to the graph of its gradients.

mod arithmetic;
mod gradient;
mod moves;
mod pieces;
mod rules;
mod sweep;
mod views;
mod windows;

pub(super) use arithmetic::{Arithmetic, gradient_type};
pub(super) use sweep::{gradients, tangent};
