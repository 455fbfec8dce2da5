//! Copies of a small vector or matrix, which take less time than a plan for them would.

use crate::cpu::kernels::{Faults, InstructionSet, Span, Stage, Tile};
use crate::graph::{FrameId, Node, Op, Owner};

/// Past this, the order of the loops begins to matter.
const MOST_ELEMENTS: usize = 4096;

pub(super) struct SmallCopy {
    source: Span,
    tile: Tile,
    size: usize,
}

fn span(start: isize, strides: &[isize], size: usize) -> Span {
    let mut bytes = strides.iter().rev().map(|stride| stride.wrapping_mul(size as isize));
    let step = bytes.next().unwrap_or(0);
    Span::new(start, bytes.next().unwrap_or(0), step)
}

impl SmallCopy {
    /// The copy of `root`, if that is a small leaf whose memory is its own or that of one of `frames`.
    #[inline]
    pub fn of(root: &Node, frames: &[FrameId]) -> Option<Self> {
        let Op::Leaf(leaf) = &root.op else { return None };
        let tile = match root.levels.sizes().ok()?[..] {
            [] => Tile::new(1, 1),
            [len] => Tile::new(1, len),
            [rows, len] => Tile::new(rows, len),
            _ => return None,
        };
        let copy = Self { source: span(leaf.address, &leaf.strides, root.dtype.size()), tile, size: root.dtype.size() };
        let is_live = !matches!(leaf.owner, Owner::Frame(frame) if !frames.contains(&frame));
        (is_live && (1..=MOST_ELEMENTS).contains(&copy.len())).then_some(copy)
    }

    pub fn len(&self) -> usize {
        self.tile.end.saturating_mul(self.tile.len)
    }

    /// # Safety
    /// The root must still be live, and `address` and `strides` valid for writes over its levels.
    pub unsafe fn run(&self, address: isize, strides: &[isize]) {
        let stage = Stage::Move { size: self.size, slots: [0, 1] };
        let spans = [self.source, span(address, strides, self.size)];
        // SAFETY: the caller's contract is passed on.
        unsafe { stage.run(InstructionSet::current().0, &spans, self.tile, &Faults::default()) }
    }
}
