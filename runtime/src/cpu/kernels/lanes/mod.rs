//! What every kernel stands on: instruction sets, vectors and tiles.

pub(super) mod isa;
pub(super) mod streaming;
mod tile;
pub(super) mod vector;

pub use isa::InstructionSet;
pub(crate) use isa::Isa;
pub(super) use isa::dispatch;
pub(super) use tile::Spans;
pub(crate) use tile::{Slot, Span, Tile};
