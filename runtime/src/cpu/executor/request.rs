//! A graph to evaluate, and what is done with it on a miss of the plan cache.

use super::bindings::Bindings;
use crate::cpu::schedule::{self, Scheduled};
use crate::error::Result;
use crate::graph::{Draws, FrameId, Node};
use crate::precision::bits_at;
use crate::rounding::Caution;

/// A graph to evaluate.
pub(super) struct Request<'a> {
    pub roots: &'a [Node],
    /// The strides at which the one root is left; if `None`, the roots are left in new buffers.
    pub destination: Option<&'a [isize]>,
    /// Those whose borrowed leaves may be read.
    pub frames: &'a [FrameId],
    pub caution: Caution,
}

impl Request<'_> {
    pub fn schedule(&self) -> Result<Scheduled> {
        let mut bindings = Bindings::default();
        let written = bindings.abstracted(self.roots, self.frames)?;
        schedule::compile(&written, self.caution, self.destination, bindings.parameters.len())
    }
}

impl Scheduled {
    /// Adds the key of each stream that the plan draws from.
    #[inline]
    pub(super) fn derive_keys(&self, bindings: &mut Bindings) {
        for &Draws { key, stream } in &self.streams {
            bindings.parameters.push(bits_at(bindings.parameters[key as usize - 1], u64::from(stream) - 1));
        }
    }
}
