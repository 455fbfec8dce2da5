//! A graph that is planned once, for inputs that come later.

use super::bindings::Bindings;
use super::evaluate::run_fresh;
use super::request::Request;
use crate::cpu::schedule::Compiled;
use crate::error::Result;
use crate::graph::{FrameId, Identity, Node, NodeData, Op};
use crate::precision::{bits_at, next_key};
use crate::rounding::Caution;
use crate::tensor::{Levels, Tensor};

/// A graph that is planned once, and run on tensors in place of its placeholders.
pub(crate) struct Prepared {
    compiled: Compiled,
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
        let alias = |leaf: &Node| leaf.alias(Identity::Label);
        let roots = build(&placeholders.iter().map(alias).collect::<Vec<_>>())?;
        let request = Request { roots: &roots, destination: None, frames: &[frame], caution: Caution::Careful };
        let (compiled, bindings) = request.compile()?;
        Ok(Self { compiled, bindings, roots, placeholders })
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
        let mut tensors = Vec::with_capacity(self.roots.len());
        // SAFETY: each source is a leaf of `roots`, or a live tensor with its placeholder's layout.
        let ran = unsafe { run_fresh(&self.compiled, &mut bindings, &self.roots, &mut |tensor| tensors.push(tensor)) };
        Some(ran.map(|_| tensors))
    }
}
