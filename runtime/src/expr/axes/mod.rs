//! The ways to name axes.

mod integer;
mod names;
mod tuples;

pub use integer::Integer;
pub(crate) use integer::for_integers;
pub use names::Axes;
pub(crate) use names::{Name, Named, dims_named};
pub(crate) use tuples::for_tuples;
