//! From primitives to values: views, contraction order and fusion. It knows no opcode, address or cache size.
//!
//! A plan is made from a [`Sketch`] and nothing else, so equal sketches may share one.

mod contraction;
mod extents;
mod fusion;
mod import;
pub(crate) mod order;
mod print;
mod reduction;
mod sketch;
pub(crate) mod values;
mod verify;

pub(crate) use extents::{Extent, Extents, is_inside};
pub(crate) use fusion::choose_stored;
pub(crate) use import::import;
pub(crate) use sketch::{Sketch, word_of};
pub(crate) use values::{Binary, Buffer, Pairing, RoundedSum, Unary};
pub(crate) use verify::verify;
