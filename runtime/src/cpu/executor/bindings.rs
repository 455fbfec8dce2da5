//! What differs between two runs of one plan: addresses, numbers and random keys.

use std::sync::Arc;

use crate::dim::Dim;
use crate::error::{Result, Site, ensure};
use crate::graph::{Check, FrameId, Leaf, Node, Op, Owner, rewrite};
use crate::plan::word_of;
use crate::tensor::reach;

#[derive(Clone, Debug, Default)]
pub(super) struct Bindings {
    /// The address of each distinct leaf.
    pub sources: Vec<isize>,
    /// Numbers, in their own dtype, and random keys.
    pub parameters: Vec<u64>,
    /// Which parameters are random keys.
    pub keys: Vec<usize>,
    /// By their number, which counts from 1.
    pub checks: Vec<(Check, Site)>,
    extents: Vec<Extent>,
}

/// Where a node is bound.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub number: u32,
    /// As in [`Op::Source`].
    pub offset: Option<isize>,
}

/// A large dense leaf, and the memory that it reaches.
#[derive(Clone, Debug)]
struct Extent {
    slot: u32,
    storage: usize,
    start: isize,
    bytes: isize,
}

/// Mentions of one tensor are near each other, so only this many of the latest leaves are compared.
const RECENT: usize = 16;

/// A plan depends on the offsets between leaves that share a slot. For smaller leaves, a new plan would cost more
/// than sharing gains.
const SHARED_FROM: usize = 1 << 15;

impl Bindings {
    pub fn clear(&mut self) {
        self.sources.clear();
        self.parameters.clear();
        self.keys.clear();
        self.checks.clear();
        self.extents.clear();
    }

    /// Takes what `node` binds, if anything, and gives its slot. A borrowed leaf must belong to one of `frames`.
    #[inline]
    pub fn bind(&mut self, node: &Node, frames: &[FrameId]) -> Result<Option<Slot>> {
        let number = match &node.op {
            Op::Leaf(leaf) => {
                if let Owner::Frame(frame) = leaf.owner {
                    ensure!(
                        frames.contains(&frame),
                        Invalid,
                        "this cannot be evaluated here: it reads an array that another `dims!` borrowed (make that a \
                         tensor with `Tensor::from`), or an input that is being differentiated or compiled (use `expr!`, \
                         and `if` for a mask)"
                    );
                }
                if let Some(slot) = self.overlapping(node) {
                    return Ok(Some(slot));
                }
                Some(self.source(leaf.address))
            }
            Op::Number(_) if node.is_literal => None,
            Op::Number(bits) => Some(self.parameter(word_of(*bits, node.dtype))),
            Op::Size(dim) => Some(self.parameter(dim.resolve()? as u64)),
            Op::Check { check, site, .. } => {
                self.checks.push((*check, *site));
                Some(self.checks.len() as u32)
            }
            op => op.key().map(|key| {
                self.keys.push(self.parameters.len());
                self.parameter(key)
            }),
        };
        Ok(number.map(|number| Slot { number, offset: None }))
    }

    /// The slot of a large dense leaf, which it shares with any that covers nearly the same part of the same tensor.
    /// All that lies between such leaves is the tensor's too, and so may be read.
    #[inline]
    fn overlapping(&mut self, node: &Node) -> Option<Slot> {
        let Op::Leaf(Leaf { owner: Owner::Storage(storage), address, strides }) = &node.op else { return None };
        let sizes = node.levels.dims.iter().map(Dim::len).chain(node.levels.shape.iter().copied());
        let elements = sizes.fold(1, usize::saturating_mul);
        if elements < SHARED_FROM {
            return None;
        }
        let ((low, high), size) = (reach(&node.levels.sizes().ok()?, strides), node.dtype.size() as isize);
        if high - low > elements as i128 * 5 / 4 {
            return None;
        }
        let (storage, start, bytes) =
            (Arc::as_ptr(storage) as usize, address + low as isize * size, (high - low) as isize * size);
        let is_near = |other: &&Extent| {
            other.storage == storage && other.bytes == bytes && (other.start - start).abs() < bytes / 8
        };
        let slot = self.extents.iter().rev().take(RECENT).find(is_near).map(|other| other.slot).unwrap_or_else(|| {
            self.sources.push(*address);
            self.extents.push(Extent { slot: self.sources.len() as u32 - 1, storage, start, bytes });
            self.sources.len() as u32 - 1
        });
        Some(Slot { number: slot, offset: Some((address - self.sources[slot as usize]) / size) })
    }

    /// Binds a whole graph, and gives it with slots in place of what was bound. So no plan can depend on a value.
    pub fn abstracted(&mut self, roots: &[Node], frames: &[FrameId]) -> Result<Vec<Node>> {
        rewrite(roots, |old, new| {
            let Some(Slot { number: slot, offset }) = self.bind(old, frames)? else { return Ok(new) };
            Ok(new.with(|data| match &mut data.op {
                Op::Leaf(leaf) => data.op = Op::Source { slot, offset, strides: leaf.strides.clone() },
                Op::Number(_) | Op::Size(_) => data.op = Op::Parameter(slot),
                Op::Check { number, .. } => *number = slot,
                op => op.set_key(u64::from(slot) + 1),
            }))
        })
    }

    /// Sharing a slot lets a kernel load it once.
    fn source(&mut self, address: isize) -> u32 {
        let recent = self.sources.len().saturating_sub(RECENT)..self.sources.len();
        let slot = recent.clone().find(|&slot| self.sources[slot] == address).unwrap_or_else(|| {
            self.sources.push(address);
            recent.end
        });
        slot as u32
    }

    fn parameter(&mut self, word: u64) -> u32 {
        self.parameters.push(word);
        self.parameters.len() as u32 - 1
    }
}
