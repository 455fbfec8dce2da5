//! A plan with its bindings, that runs on other tensors in place of some leaves.

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::bindings::Bindings;
use super::cache::with_plan;
use super::evaluate::run_fresh;
use super::request::Request;
use super::run::Outcome;
use crate::cpu::schedule::Scheduled;
use crate::error::Result;
use crate::graph::{FrameId, Identity, Node, NodeData};
use crate::precision::{bits_at, next_key};
use crate::rounding::Caution;
use crate::tensor::{Levels, Tensor};

/// A graph that is planned once, for inputs that come later and are laid out in one way.
pub(crate) struct Routine {
    quick: Arc<Scheduled>,
    /// Planned when a quick formula first overflows.
    careful: OnceLock<Arc<Scheduled>>,
    /// Each random key is its number among the distinct ones.
    bindings: Bindings,
    /// They keep the other leaves alive.
    roots: Vec<Node>,
    frame: FrameId,
    /// Each slot of the sources that an input fills, and the number of that input.
    input_slots: Vec<(usize, usize)>,
}

impl Routine {
    /// `build` gets a placeholder for each of `like`, with these levels and its layout, and gives the roots.
    pub fn new(like: &[(&Tensor, Levels)], build: impl FnOnce(&[Node]) -> Result<Vec<Node>>) -> Result<Self> {
        // A placeholder's address is only its number, and an alias keeps views from moving it.
        let frame = FrameId::fresh();
        let placeholder = |(number, (tensor, levels)): (usize, &(&Tensor, Levels))| {
            let (address, strides) = (!(number as isize), tensor.strides.clone());
            Node::from(NodeData::borrowed(frame, address, strides, levels.clone(), tensor.dtype)).alias(Identity::Label)
        };
        let roots = build(&like.iter().enumerate().map(placeholder).collect::<Vec<_>>())?;
        let request = Request { roots: &roots, destination: None, frames: &[frame], caution: Caution::Quick };
        let (quick, mut bindings) = with_plan(&request, |quick, bindings| Ok((quick.clone(), bindings.clone())))?;

        // Keys that were equal stay equal, so an operand is still rounded once for all its uses.
        let mut numbers = FxHashMap::default();
        for &key in &bindings.keys {
            let next = numbers.len() as u64;
            bindings.parameters[key] = *numbers.entry(bindings.parameters[key]).or_insert(next);
        }
        let numbered = bindings.sources.iter().map(|address| !address as usize).enumerate();
        let input_slots = numbered.filter(|&(_, number)| number < like.len()).collect();
        Ok(Self { quick, careful: OnceLock::new(), bindings, roots, frame, input_slots })
    }

    /// Runs once, with new draws.
    ///
    /// # Safety
    /// Each input must have the dtype, the sizes and the strides of its placeholder.
    pub unsafe fn call(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let mut bindings = self.bound_to(inputs);
        self.draw(&mut bindings);
        let mut outputs = Vec::with_capacity(self.roots.len());
        let mut take = |tensor| outputs.push(tensor);
        // SAFETY: each source is a leaf of `roots`, or a live tensor with its placeholder's layout.
        unsafe {
            if run_fresh(&self.quick, &mut bindings, &self.roots, &mut take)? == Outcome::Overflowed {
                bindings.parameters.truncate(self.bindings.parameters.len());
                run_fresh(self.careful()?, &mut bindings, &self.roots, &mut take)?;
            }
        }
        Ok(outputs)
    }

    fn bound_to(&self, inputs: &[&Tensor]) -> Bindings {
        let mut bindings = self.bindings.clone();
        for &(slot, input) in &self.input_slots {
            bindings.sources[slot] = inputs[input].address;
        }
        bindings
    }

    /// Gives `bindings` the keys of one pass, which takes one place in this thread's random stream.
    fn draw(&self, bindings: &mut Bindings) {
        if self.bindings.keys.is_empty() {
            return;
        }
        let salt = next_key();
        for &key in &self.bindings.keys {
            bindings.parameters[key] = bits_at(salt, self.bindings.parameters[key]);
        }
    }

    fn careful(&self) -> Result<&Scheduled> {
        if let Some(careful) = self.careful.get() {
            return Ok(careful);
        }
        let request =
            Request { roots: &self.roots, destination: None, frames: &[self.frame], caution: Caution::Careful };
        let careful = with_plan(&request, |careful, _| Ok(careful.clone()))?;
        Ok(self.careful.get_or_init(|| careful))
    }
}
