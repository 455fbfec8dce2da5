//! How much memory the caller of a plan vouches for. The verifiers hold every access to it.

use std::ops::Range;

use super::sketch::Sketch;
use super::values::Op;
use crate::dtype::DType;
use crate::tensor::reach;

/// Bytes from the address of a buffer. A layout that runs backwards starts below 0.
pub(crate) type Extent = Range<i128>;

pub(crate) struct Extents {
    /// By slot.
    sources: Vec<Extent>,
    pub parameters: Extent,
    pub destination: Extent,
}

/// What a layout covers, with its strides in elements.
pub(super) fn extent_of(shape: &[usize], strides: &[isize], dtype: DType) -> Extent {
    let ((low, high), size) = (reach(shape, strides), dtype.size() as i128);
    if shape.contains(&0) { 0..0 } else { low * size..(high + 1) * size }
}

pub(crate) fn is_inside(inner: &Extent, outer: &Extent) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

impl Extents {
    pub fn of(sketch: &Sketch) -> Self {
        let mut sources: Vec<Extent> = Vec::new();
        for entry in &sketch.entries {
            if let Op::Source(slot) = entry.op {
                sources.resize(sources.len().max(slot as usize + 1), 0..0);
                // Views that share a slot lie in one allocation, so what is between them does too.
                let offset = entry.offset as i128 * entry.dtype.size() as i128;
                let (known, own) = (&mut sources[slot as usize], extent_of(&entry.shape, &entry.strides, entry.dtype));
                *known = known.start.min(offset + own.start)..known.end.max(offset + own.end);
            }
        }
        let destination = sketch.destination.as_ref().map_or(0..0, |strides| {
            let root = &sketch.entries[sketch.roots[0]];
            extent_of(&root.shape, strides, root.dtype)
        });
        let words = sketch.parameters + sketch.streams.len();
        Self { sources, parameters: 0..(words * size_of::<u64>()) as i128, destination }
    }

    pub fn source(&self, slot: usize) -> Extent {
        self.sources.get(slot).cloned().unwrap_or(0..0)
    }
}
