//! Counter-based randomness: an operation takes a key, and an element's position picks its draw.

use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};

#[derive(Clone, Copy, Debug)]
pub(super) enum Stream {
    /// Takes fresh entropy when it is first used.
    Unseeded,
    Running {
        key: u64,
        position: u64,
    },
}

thread_local! {
    static STREAM: Cell<Stream> = const { Cell::new(Stream::Unseeded) };
}

impl Stream {
    pub fn seeded(seed: u64) -> Self {
        Self::Running { key: bits_at(seed, 0), position: 0 }
    }

    /// Makes this the thread's stream, and gives the one before.
    pub fn install(self) -> Self {
        STREAM.replace(self)
    }
}

/// The key of the next operation that draws.
pub(crate) fn next_key() -> u64 {
    let (key, position) = match STREAM.get() {
        Stream::Running { key, position } => (key, position),
        Stream::Unseeded => (RandomState::new().hash_one(0u8), 0),
    };
    STREAM.set(Stream::Running { key, position: position + 1 });
    bits_at(key, position)
}

/// Output number `position` of the SplitMix64 generator that starts at `key`.
#[inline(always)]
pub(crate) fn bits_at(key: u64, position: u64) -> u64 {
    let x = key.wrapping_add(position.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}
