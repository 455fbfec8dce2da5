//! The operations of the language, as methods, operators and functions.

mod codes;
mod einsum;
mod fourier;
mod join;
mod math;
mod operators;
mod other_names;
mod positional;
mod reduce;
mod rounding;
mod scaled;
mod sequence;
mod structure;
mod twiddles;

pub use einsum::einsum;
pub use join::{Part, Parts, cat, stack};
pub use math::{Math, complex, polar};
pub use other_names::OtherNames;
pub use positional::Positional;
pub use reduce::Reductions;
pub use rounding::Roundings;
pub(super) use rounding::rounded;
pub use scaled::Scales;
pub use sequence::Sequences;
pub use structure::{Structure, size};
