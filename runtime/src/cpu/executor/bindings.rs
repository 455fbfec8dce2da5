//! What differs between two runs of one plan: addresses, numbers and random keys.

use crate::error::{Result, Site, ensure};
use crate::graph::{Check, FrameId, Node, Op, Owner, rewrite};
use crate::plan::word_of;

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
}

impl Bindings {
    pub fn clear(&mut self) {
        self.sources.clear();
        self.parameters.clear();
        self.keys.clear();
        self.checks.clear();
    }

    /// Takes what `node` binds, if anything, and gives its slot. A borrowed leaf must belong to one of `frames`.
    #[inline]
    pub fn bind(&mut self, node: &Node, frames: &[FrameId]) -> Result<Option<u32>> {
        Ok(match &node.op {
            Op::Leaf(leaf) => {
                if let Owner::Frame(frame) = leaf.owner {
                    ensure!(
                        frames.contains(&frame),
                        Invalid,
                        "this cannot be evaluated here: it reads an array that another `dims!` borrowed (make that a \
                         tensor with `Tensor::from`), or an input that is being differentiated (use `expr!`, and `if` \
                         for a mask)"
                    );
                }
                Some(self.source(leaf.address))
            }
            Op::Number(bits) => Some(self.parameter(word_of(*bits, node.dtype))),
            Op::Size(dim) => Some(self.parameter(dim.resolve()? as u64)),
            Op::Check { check, site, .. } => {
                self.checks.push((*check, site));
                Some(self.checks.len() as u32)
            }
            op => op.key().map(|key| {
                self.keys.push(self.parameters.len());
                self.parameter(key)
            }),
        })
    }

    /// Binds a whole graph, and gives it with slots in place of what was bound. So no plan can depend on a value.
    pub fn abstracted(&mut self, roots: &[Node], frames: &[FrameId]) -> Result<Vec<Node>> {
        rewrite(roots, |old, new| {
            let Some(slot) = self.bind(old, frames)? else { return Ok(new) };
            Ok(new.with(|data| match &mut data.op {
                Op::Leaf(leaf) => data.op = Op::Source { slot, strides: leaf.strides.clone() },
                Op::Number(_) | Op::Size(_) => data.op = Op::Parameter(slot),
                Op::Check { number, .. } => *number = slot,
                op => op.set_key(u64::from(slot) + 1),
            }))
        })
    }

    /// Mentions of one tensor are near each other, and sharing their slot lets a kernel load it once.
    fn source(&mut self, address: isize) -> u32 {
        let recent = self.sources.len().saturating_sub(16)..self.sources.len();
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
