//! Working memory for one thread, kept between calls.

use std::cell::Cell;

use crate::error::Result;
use crate::tensor::Block;

const STANDARD_BYTES: usize = 64 << 10;

thread_local! {
    /// One for an evaluation's small temporaries, one for a block's, and one for a kernel's slots.
    static SPARE: [Cell<Option<Block>>; 3] = const { [const { Cell::new(None) }; 3] };
}

/// Uninitialised memory, aligned to a cache line.
pub(super) struct Scratch {
    block: Option<Block>,
    is_standard: bool,
}

impl Scratch {
    #[inline(always)]
    pub fn new(bytes: usize) -> Result<Self> {
        let is_standard = bytes <= STANDARD_BYTES;
        let spare = || SPARE.try_with(|spare| spare.iter().find_map(Cell::take)).ok().flatten();
        let block = match (bytes > 0 && is_standard).then(spare).flatten() {
            None if bytes > 0 => Some(Block::new(bytes.max(STANDARD_BYTES))?),
            block => block,
        };
        Ok(Self { block, is_standard })
    }

    #[inline]
    pub fn address(&self) -> isize {
        self.block.as_ref().map_or(0, Block::address)
    }
}

impl Drop for Scratch {
    #[inline]
    fn drop(&mut self) {
        if self.is_standard && self.block.is_some() {
            // Each slot passes on what it held. A block that is left over, or whose thread is ending, is freed.
            let _ = SPARE.try_with(|spare| {
                spare.iter().try_fold(self.block.take(), |block, slot| slot.replace(block).map(Some))
            });
        }
    }
}
