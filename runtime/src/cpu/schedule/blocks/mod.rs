//! Blocks: steps that feed one another run a block at a time, so that their temporaries stay in cache.

// Each module uses only those above it.
mod flow;

mod cuts;

mod sizes;

mod block;

mod former;

pub(super) use block::{Block, OwnAxes};
pub(super) use former::form;
