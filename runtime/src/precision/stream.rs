//! Counter-based randomness: an operation takes a key, and an element's position picks its draw.

use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};

#[derive(Clone, Copy, Debug)]
pub(super) enum Stream {
    /// Takes fresh entropy when it is first used.
    Unseeded,
    Running(Place),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    key: u64,
    position: u64,
    /// The substreams that have branched off at this position.
    branches: u64,
}

thread_local! {
    static STREAM: Cell<Stream> = const { Cell::new(Stream::Unseeded) };
}

impl Stream {
    pub fn seeded(seed: u64) -> Self {
        Self::Running(Place { key: bits_at(seed, 0), position: 0, branches: 0 })
    }

    /// Makes this the thread's stream, and gives the one before.
    pub fn install(self) -> Self {
        STREAM.replace(self)
    }
}

impl Place {
    fn current() -> Self {
        match STREAM.get() {
            Stream::Running(place) => place,
            Stream::Unseeded => Self { key: RandomState::new().hash_one(0u8), position: 0, branches: 0 },
        }
    }

    /// The key of the substream that branched off last. The inverted key keeps it apart from every operation's.
    fn last_branch(self) -> u64 {
        bits_at(bits_at(!self.key, self.position), self.branches)
    }
}

/// The key of the next operation that draws.
pub(crate) fn next_key() -> u64 {
    let Place { key, position, .. } = Place::current();
    STREAM.set(Stream::Running(Place { key, position: position + 1, branches: 0 }));
    bits_at(key, position)
}

/// The key of a new substream. The stream's own draws stay as they were.
pub(super) fn branch() -> u64 {
    let mut place = Place::current();
    place.branches += 1;
    STREAM.set(Stream::Running(place));
    place.last_branch()
}

/// Undoes the last [`branch`] of this thread's stream, if that gave `key`.
pub(super) fn give_back(key: u64) {
    if let Stream::Running(mut place) = STREAM.get()
        && place.branches > 0
        && place.last_branch() == key
    {
        place.branches -= 1;
        STREAM.set(Stream::Running(place));
    }
}

/// Output number `position` of the SplitMix64 generator that starts at `key`.
#[inline(always)]
pub(crate) fn bits_at(key: u64, position: u64) -> u64 {
    let x = key.wrapping_add(position.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}
