//! A plan with its bindings, that runs on other tensors in place of some leaves.

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::bindings::Bindings;
use super::cache::with_plan;
use super::context::Context;
use super::evaluate::{run_fresh, tensor_of};
use super::request::Request;
use super::run::Outcome;
use super::scratch::Scratch;
use super::tape::Tape;
use crate::cpu::kernels::InstructionSet;
use crate::cpu::schedule::Scheduled;
use crate::error::Result;
use crate::graph::{FrameId, Identity, Node, NodeData};
use crate::precision::{bits_at, next_key};
use crate::rounding::Caution;
use crate::tensor::{Block, Levels, Tensor};

/// A pass with more bytes of large temporaries takes far longer than setting it up does.
const MOST_HELD_BYTES: usize = 1 << 20;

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
        // SAFETY: each source is a leaf of `roots`, or a live tensor with its placeholder's layout.
        unsafe {
            match run_fresh(&self.quick, &mut bindings, &self.roots, &mut |tensor| outputs.push(tensor))? {
                Outcome::Done => Ok(outputs),
                Outcome::Overflowed => self.run_carefully(bindings),
            }
        }
    }

    /// Whether `repeat` suits this plan, whose temporaries it holds all at once.
    pub fn is_small(&self) -> bool {
        let plan = &self.quick.plan;
        let outputs: usize = plan.outputs.iter().map(|&buffer| plan.heap[buffer]).sum();
        plan.heap.iter().sum::<usize>() - outputs <= MOST_HELD_BYTES
    }

    /// The outputs of the last of `passes` calls, at least one, in each of which output `k` of the one before is input
    /// `k`. No pass but the first allocates or sets up a small task.
    ///
    /// # Safety
    /// As `call`, and each output that becomes an input must hold all that its placeholder reaches.
    pub unsafe fn repeat(&self, passes: usize, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        // SAFETY: the caller's contract is passed on.
        let first = unsafe { self.call(inputs)? };
        if passes == 1 {
            return Ok(first);
        }
        let (plan, isa) = (&self.quick.plan, InstructionSet::current().0);
        let (arena, scratch) = (Scratch::new(plan.arena)?, Scratch::new(Tape::scratch_bytes(plan))?);
        let mut blocks = plan.heap.iter().map(|&bytes| Block::new(bytes)).collect::<Result<Vec<_>>>()?;
        let heap: Vec<isize> = blocks.iter().map(Block::address).collect();
        let second = |(&buffer, like): (&usize, &Tensor)| {
            tensor_of(std::mem::take(&mut blocks[buffer]), &like.levels, like.dtype, like.marks)
        };
        let second = plan.outputs.iter().zip(&first).map(second).collect::<Result<Vec<_>>>()?;

        // Each side reads one set of outputs, and writes the other.
        let mut sides = [[&first, &second], [&second, &first]].map(|[old, new]| {
            let inputs: Vec<&Tensor> = old.iter().chain(inputs.iter().copied().skip(old.len())).collect();
            let (mut bindings, mut heap) = (self.bound_to(&inputs), heap.clone());
            plan.outputs.iter().zip(new).for_each(|(&buffer, output)| heap[buffer] = output.address);
            // This makes room for the keys, so that the parameters stay where the tape finds them.
            self.quick.derive_keys(&mut bindings);
            (bindings, heap, new)
        });
        let tapes = sides.each_ref().map(|(bindings, heap, _)| {
            Tape::new(plan, &Context::new(isa, plan, bindings, arena.address(), heap), scratch.address())
        });
        for side in (0..2).cycle().take(passes - 1) {
            let (bindings, heap, new) = &mut sides[side];
            if !bindings.keys.is_empty() {
                bindings.parameters.truncate(self.bindings.parameters.len());
                self.draw(bindings);
                self.quick.derive_keys(bindings);
            }
            // SAFETY: all the buffers are live and apart, and nothing else holds the tensors that are written.
            unsafe {
                if tapes[side].run(&mut Context::new(isa, plan, bindings, arena.address(), heap))?
                    == Outcome::Overflowed
                {
                    for (careful, output) in self.run_carefully(bindings.clone())?.iter().zip(*new) {
                        let bytes = output.len() * output.dtype.size();
                        (output.address as *mut u8).copy_from_nonoverlapping(careful.address as *const u8, bytes);
                    }
                }
            }
        }
        Ok(if passes % 2 == 1 { first } else { second })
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

    /// Runs again, with the same draws, a pass whose quick plan has overflowed.
    ///
    /// # Safety
    /// The sources must be live.
    #[cold]
    unsafe fn run_carefully(&self, mut bindings: Bindings) -> Result<Vec<Tensor>> {
        let careful = match self.careful.get() {
            Some(careful) => careful,
            None => {
                let (roots, frames) = (&self.roots, &[self.frame]);
                let request = Request { roots, destination: None, frames, caution: Caution::Careful };
                let careful = with_plan(&request, |careful, _| Ok(careful.clone()))?;
                self.careful.get_or_init(|| careful)
            }
        };
        bindings.parameters.truncate(self.bindings.parameters.len());
        let mut outputs = Vec::new();
        // SAFETY: the caller's contract is passed on.
        unsafe { run_fresh(careful, &mut bindings, &self.roots, &mut |tensor| outputs.push(tensor))? };
        Ok(outputs)
    }
}
