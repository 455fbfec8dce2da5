//! Working memory for one thread, kept between calls.

use std::cell::RefCell;

use crate::error::Result;
use crate::tensor::Block;

const STANDARD_BYTES: usize = 64 << 10;
const MOST_KEPT: usize = 4;

thread_local! {
    static SPARE: RefCell<Vec<Block>> = const { RefCell::new(Vec::new()) };
}

/// Uninitialised memory, aligned to a cache line.
pub(super) struct Scratch {
    block: Option<Block>,
    is_standard: bool,
}

impl Scratch {
    #[inline]
    pub fn new(bytes: usize) -> Result<Self> {
        let is_standard = bytes <= STANDARD_BYTES;
        let spare = || SPARE.try_with(|spare| spare.borrow_mut().pop()).ok().flatten();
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
        if let Some(block) = self.block.take().filter(|_| self.is_standard) {
            // A thread that is ending just frees it.
            let _ = SPARE.try_with(|spare| {
                let mut spare = spare.borrow_mut();
                if spare.len() < MOST_KEPT {
                    spare.push(block);
                }
            });
        }
    }
}
