//! Runs plans: threads, buffers and the plan cache.

mod cache;
mod copy;
mod nest;
mod parallel;
mod run;
mod scratch;

use std::sync::Arc;

use self::copy::SmallCopy;
use crate::error::{Error, Result, error};
use crate::graph::{Check, FrameId, Node, NodeData, Op};
use crate::plan::{Bindings, Plan, Sketch};
use crate::precision::{bits_at, next_key};
use crate::tensor::{Block, Levels, Storage, Tensor, row_major};

/// Computes `roots`, and gives `take` the row-major memory of each in turn.
#[inline]
pub(crate) fn evaluate(roots: &[Node], frames: &[FrameId], mut take: impl FnMut(Block)) -> Result<()> {
    if let [root] = roots
        && let Some(copy) = SmallCopy::of(root, frames)
    {
        let block = Block::new(copy.len() * root.dtype.size())?;
        // SAFETY: the block is new, and holds the root's elements.
        unsafe { copy.run(block.address(), &row_major(&root.levels.sizes()?)) };
        take(block);
        return Ok(());
    }
    cache::with_plan(roots, None, frames, |plan, bindings| {
        // SAFETY: `roots` keeps its own leaves alive, and the sketch has checked the frame of each borrowed one.
        unsafe { run::run(plan, bindings, 0, take) }
    })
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
    cache::with_plan(std::slice::from_ref(root), Some(strides), frames, |plan, bindings| {
        // SAFETY: as in `evaluate`, and the caller vouches for the destination.
        unsafe { run::run(plan, bindings, address, drop) }
    })
}

/// The plan that evaluating `roots` would run.
pub(crate) fn plan_of(roots: &[Node]) -> Result<Arc<Plan>> {
    cache::with_plan(roots, None, &[], |plan, _| Ok(plan.clone()))
}

/// The tensor of a root that has been computed into `block`.
#[inline]
pub(crate) fn tensor_of(block: Block, root: &Node) -> Result<Tensor> {
    let mut tensor =
        Tensor::new(Storage::Block(block), row_major(&root.levels.sizes()?), root.levels.clone(), root.dtype);
    tensor.marks = root.marks;
    Ok(tensor)
}

/// A graph that is planned once, and run on tensors in place of its placeholders.
pub(crate) struct Prepared {
    plan: Plan,
    bindings: Bindings,
    /// They keep the other leaves alive.
    roots: Vec<Node>,
    placeholders: Vec<Node>,
}

impl Prepared {
    /// `build` gets a placeholder for each of `like`, with these levels and its layout, and gives the roots.
    pub fn new(like: &[(&Tensor, Levels)], build: impl FnOnce(&[Node]) -> Result<Vec<Node>>) -> Result<Self> {
        // A placeholder's address is only its number, and an alias keeps views from moving it.
        let frame = FrameId::fresh();
        let placeholder = |(number, (tensor, levels)): (usize, &(&Tensor, Levels))| {
            Node::from(NodeData::borrowed(
                frame,
                !(number as isize),
                tensor.strides.clone(),
                levels.clone(),
                tensor.dtype,
            ))
        };
        let placeholders: Vec<Node> = like.iter().enumerate().map(placeholder).collect();
        let alias = |leaf: &Node| Node::from(NodeData::moving(Op::Alias { frozen: false }, leaf, leaf.levels.clone()));
        let roots = build(&placeholders.iter().map(alias).collect::<Vec<_>>())?;
        let (mut sketch, mut bindings) = (Sketch::default(), Bindings::default());
        sketch.describe(&mut bindings, &roots, None, &[frame])?;
        Ok(Self { plan: Plan::new(&sketch)?, bindings, roots, placeholders })
    }

    fn accepts(&self, inputs: &[&Tensor]) -> bool {
        let is_alike = |(planned, input): (&Node, &&Tensor)| {
            let has_strides = matches!(&planned.op, Op::Leaf(leaf) if leaf.strides == input.strides);
            has_strides
                && planned.dtype == input.dtype
                && planned.levels.sizes().is_ok_and(|sizes| sizes == input.sizes())
        };
        inputs.len() == self.placeholders.len() && self.placeholders.iter().zip(inputs).all(is_alike)
    }

    /// Runs with new random keys, unless it does not accept the inputs.
    pub fn run(&self, inputs: &[&Tensor]) -> Option<Result<Vec<Tensor>>> {
        if !self.accepts(inputs) {
            return None;
        }
        let mut bindings = self.bindings.clone();
        for source in &mut bindings.sources {
            *source = inputs.get(!*source as usize).map_or(*source, |input| input.address);
        }
        // Keys that were equal stay equal, so an operand is still rounded once for all its uses.
        let salt = if bindings.keys.is_empty() { 0 } else { next_key() };
        self.bindings.keys.iter().for_each(|&key| bindings.parameters[key] = bits_at(salt, bindings.parameters[key]));
        let mut blocks = Vec::with_capacity(self.roots.len());
        // SAFETY: each source is a leaf of `roots`, or a live tensor with its placeholder's layout.
        let ran = unsafe { run::run(&self.plan, &bindings, 0, |block| blocks.push(block)) };
        Some(
            ran.and_then(|()| {
                blocks.into_iter().zip(&self.roots).map(|(block, root)| tensor_of(block, root)).collect()
            }),
        )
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
