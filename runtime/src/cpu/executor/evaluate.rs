//! Evaluating a graph into new tensors, or into memory that is already there.

use super::bindings::Bindings;
use super::cache::with_plan;
use super::copy::SmallCopy;
use super::fingerprint::Fingerprint;
use super::request::Request;
use super::run::{Outcome, run};
use crate::cpu::schedule::Scheduled;
use crate::dtype::DType;
use crate::error::Result;
use crate::graph::{FrameId, Node};
use crate::rounding::Caution;
use crate::tensor::{Block, Levels, Marks, Storage, Tensor, row_major};

/// Computes `roots`, and gives `take` the row-major tensor of each in turn.
#[inline]
pub(crate) fn evaluate(roots: &[Node], frames: &[FrameId], mut take: impl FnMut(Tensor)) -> Result<()> {
    if let [root] = roots
        && let Some(copy) = SmallCopy::of(root, frames)
    {
        let tensor = tensor_of(Block::new(copy.len() * root.dtype.size())?, &root.levels, root.dtype, root.marks)?;
        // SAFETY: the tensor is new, and holds the root's elements.
        unsafe { copy.run(tensor.address, &tensor.strides) };
        take(tensor);
        return Ok(());
    }
    for caution in [Caution::Quick, Caution::Careful] {
        let outcome = with_plan(&Request { roots, destination: None, frames, caution }, |scheduled, bindings| {
            // SAFETY: `roots` keeps its own leaves alive, and the frame of each borrowed one has been checked.
            unsafe { run_fresh(scheduled, bindings, roots, &mut take) }
        })?;
        if outcome == Outcome::Done {
            break;
        }
    }
    Ok(())
}

/// Computes `root` into memory that is already there. A scatter takes that memory for its first input.
///
/// # Safety
/// `address` and `strides` must be valid for writes over the root's levels, and meet no element twice. Any leaf
/// that overlaps them must be read only at the element that is written.
pub(crate) unsafe fn evaluate_into(root: &Node, address: isize, strides: &[isize], frames: &[FrameId]) -> Result<()> {
    if let Some(copy) = SmallCopy::of(root, frames) {
        // SAFETY: the caller vouches for the destination.
        unsafe { copy.run(address, strides) };
        return Ok(());
    }
    // What has been overwritten cannot be read again for a second try.
    let (roots, caution) = (std::slice::from_ref(root), Caution::Careful);
    with_plan(&Request { roots, destination: Some(strides), frames, caution }, |scheduled, bindings| {
        scheduled.derive_keys(bindings);
        // SAFETY: as in `evaluate`, and the caller vouches for the destination.
        unsafe { run(&scheduled.plan, bindings, address, |_| Ok(())) }.map(drop)
    })
}

/// The plan that evaluating `roots` would run. It is made afresh, so that it names their own regions.
pub(crate) fn plan_of(roots: &[Node]) -> Result<Scheduled> {
    let request = Request { roots, destination: None, frames: &[], caution: Caution::Quick };
    // Taking it checks the views.
    Fingerprint::default().take(&request, &mut Bindings::default())?;
    request.schedule()
}

/// Runs the plan of `roots` into new tensors.
///
/// # Safety
/// The sources must be live, and laid out as they were when the plan was made.
#[inline]
pub(super) unsafe fn run_fresh(
    scheduled: &Scheduled,
    bindings: &mut Bindings,
    roots: &[Node],
    take: &mut impl FnMut(Tensor),
) -> Result<Outcome> {
    scheduled.derive_keys(bindings);
    let mut roots = roots.iter().zip(&scheduled.rounded);
    let finish = |block: Block| match roots.next() {
        Some((root, &rounded)) => {
            tensor_of(block, &root.levels, root.dtype, Marks { rounded, ..root.marks }).map(&mut *take)
        }
        None => Ok(()),
    };
    // SAFETY: the caller's contract is passed on.
    unsafe { run(&scheduled.plan, bindings, 0, finish) }
}

#[inline]
pub(super) fn tensor_of(block: Block, levels: &Levels, dtype: DType, marks: Marks) -> Result<Tensor> {
    let mut tensor = Tensor::new(Storage::Block(block), row_major(&levels.sizes()?), levels.clone(), dtype);
    tensor.marks = marks;
    Ok(tensor)
}
