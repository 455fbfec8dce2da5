//! From primitives to values: views, contraction order and fusion. It knows no opcode, address or cache size.
//!
//! A plan is made from a [`Sketch`] and nothing else, so equal sketches may share one.

mod bands;
mod contraction;
mod extents;
mod fusion;
mod import;
mod layout;
mod masks;
pub(crate) mod order;
mod padding;
mod print;
mod recompute;
mod reduction;
mod sketch;
mod sorted;
pub(crate) mod values;
mod verify;

pub(crate) use bands::skip_masked;
pub(crate) use extents::{Extent, Extents, is_inside};
pub(crate) use fusion::choose_stored;
pub(crate) use import::import;
pub(crate) use recompute::recompute_late_reads;
pub(crate) use sketch::Sketch;
pub(crate) use values::{Adding, Binary, Buffer, Pairing, RoundedSum, Unary, word_of};
pub(crate) use verify::verify;
