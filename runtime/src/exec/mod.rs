//! Runs plans: threads, buffers and the plan cache.

mod cache;
mod nest;
mod parallel;
mod run;
mod scratch;

use std::sync::Arc;

use crate::dtype::DType;
use crate::error::{Error, Result, error};
use crate::graph::{Check, FrameId, Node};
use crate::plan::{Bindings, Plan, Sketch};
use crate::tensor::{Block, Levels, Marks, Storage, Tensor, row_major};

/// Computes `roots` into new row-major tensors, and gives each to `take`.
#[inline]
pub(crate) fn evaluate(roots: &[Node], frames: &[FrameId], mut take: impl FnMut(Tensor)) -> Result<()> {
    cache::with_plan(roots, None, frames, |plan, bindings| {
        let mut roots = roots.iter();
        // SAFETY: `roots` keeps its own leaves alive, and the sketch has checked the frame of each borrowed one.
        unsafe {
            run::run(plan, bindings, 0, |block| {
                roots
                    .next()
                    .into_iter()
                    .zip([block])
                    .for_each(|(root, block)| take(tensor_of(block, &root.levels, root.dtype, root.marks)));
            })
        }
    })
}

/// Computes `root` into memory that is already there. A scatter takes that memory for its first input.
///
/// # Safety
/// `address` and `strides` must be valid for writes over the root's levels, and meet no element twice. Any leaf
/// that overlaps them must be read only at the element that is written.
pub(crate) unsafe fn evaluate_into(root: &Node, address: isize, strides: &[isize], frames: &[FrameId]) -> Result<()> {
    cache::with_plan(std::slice::from_ref(root), Some(strides), frames, |plan, bindings| {
        // SAFETY: as in `evaluate`, and the caller vouches for the destination.
        unsafe { run::run(plan, bindings, address, drop) }
    })
}

/// The plan that evaluating `roots` would run.
pub(crate) fn plan_of(roots: &[Node]) -> Result<Arc<Plan>> {
    cache::with_plan(roots, None, &[], |plan, _| Ok(plan.clone()))
}

#[inline]
fn tensor_of(block: Block, levels: &Levels, dtype: DType, marks: Marks) -> Tensor {
    let mut tensor = Tensor::new(Storage::Block(block), Default::default(), levels.clone(), dtype);
    (tensor.strides, tensor.marks) = (row_major(&tensor.sizes()), marks);
    tensor
}

/// A graph that is planned once, and run with other tensors in place of some of its leaves.
pub(crate) struct Prepared {
    plan: Plan,
    bindings: Bindings,
    /// They keep the leaves alive.
    roots: Vec<Node>,
    replaceable: Vec<Tensor>,
}

impl Prepared {
    /// `replaceable` must each have storage of their own.
    pub fn new(roots: Vec<Node>, replaceable: Vec<Tensor>) -> Result<Self> {
        let (mut sketch, mut bindings) = (Sketch::default(), Bindings::default());
        sketch.describe(&mut bindings, &roots, None, &[])?;
        Ok(Self { plan: Plan::new(&sketch)?, bindings, roots, replaceable })
    }

    /// Runs with new random keys. Each input must have the dtype, sizes and strides of the tensor it replaces.
    pub fn run(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let mut bindings = self.bindings.clone();
        for (old, new) in self.replaceable.iter().zip(inputs) {
            let is_alike = old.dtype == new.dtype && old.strides == new.strides && old.sizes() == new.sizes();
            crate::error::ensure!(is_alike, ShapeMismatch, "an input is not laid out as the one that was planned for");
            let replaced =
                bindings.sources.iter_mut().zip(&self.bindings.sources).filter(|(_, source)| **source == old.address);
            replaced.for_each(|(source, _)| *source = new.address);
        }
        // Keys that were equal stay equal, so an operand is still rounded once for all its uses.
        if !bindings.keys.is_empty() {
            let salt = crate::precision::next_key();
            self.bindings
                .keys
                .iter()
                .for_each(|&key| bindings.parameters[key] = crate::precision::bits_at(salt, bindings.parameters[key]));
        }
        let mut blocks = Vec::with_capacity(self.roots.len());
        // SAFETY: each source is a leaf of `roots`, or a live tensor with the same layout as one.
        unsafe { run::run(&self.plan, &bindings, 0, |block| blocks.push(block))? };
        Ok(blocks
            .into_iter()
            .zip(&self.roots)
            .map(|(block, root)| tensor_of(block, &root.levels, root.dtype, root.marks))
            .collect())
    }
}

#[cold]
fn fault(check: Check, value: i64) -> Error {
    match check {
        Check::Index { len } => {
            error!(OutOfBounds, "the index {value} is outside 0..{len}; use `wrap`, `clamp` or `pad`")
        }
        Check::Fits(dtype) => error!(Arithmetic, "{value} does not fit in {dtype}; use `to` if it should wrap"),
        Check::Divisor => error!(Arithmetic, "integer division by zero"),
        Check::Exponent => error!(Arithmetic, "an integer has no power {value}; convert it to a float with `to`"),
    }
}
