//! From a graph as written to a plan: the passes that run on a miss of the plan cache.

use super::bindings::Bindings;
use crate::cpu::schedule::Plan;
use crate::error::Result;
use crate::format::Chop;
use crate::graph::{Draws, FrameId, Node};
use crate::plan::Sketch;
use crate::precision::bits_at;
use crate::rounding::{self, Caution};

/// A graph to evaluate.
pub(super) struct Request<'a> {
    pub roots: &'a [Node],
    /// The strides at which the one root is left; if `None`, the roots are left in new buffers.
    pub destination: Option<&'a [isize]>,
    /// Those whose borrowed leaves may be read.
    pub frames: &'a [FrameId],
    pub caution: Caution,
}

/// A plan, and what else is known of its graph once that is rounded.
pub(crate) struct Compiled {
    pub plan: Plan,
    /// For each root, a chop that its values are results of.
    pub(super) rounded: Vec<Option<Chop>>,
    streams: Vec<Draws>,
}

impl Request<'_> {
    pub fn compile(&self) -> Result<(Compiled, Bindings)> {
        let mut bindings = Bindings::default();
        let written = bindings.abstracted(self.roots, self.frames)?;
        let primitives = rounding::apply(&written, self.caution)?;
        let sketch = Sketch::new(&primitives, self.destination, bindings.parameters.len())?;
        let rounded = primitives.iter().map(|root| root.marks.rounded).collect();
        Ok((Compiled { plan: Plan::new(&sketch)?, rounded, streams: sketch.streams }, bindings))
    }
}

impl Compiled {
    /// Adds the key of each stream that the plan draws from.
    #[inline]
    pub(super) fn derive_keys(&self, bindings: &mut Bindings) {
        for &Draws { key, stream } in &self.streams {
            bindings.parameters.push(bits_at(bindings.parameters[key as usize - 1], u64::from(stream) - 1));
        }
    }
}
