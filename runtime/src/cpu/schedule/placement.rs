//! Which buffer each stored value gets.

use super::blocks::Block;
use super::operand::Allocation;
use super::terms::{Access, Place};
use crate::error::Result;
use crate::limits::element_count;
use crate::plan::Buffer;
use crate::plan::values::{Program, volume};

/// The bytes of a parameter or a literal.
pub(super) const WORD: usize = size_of::<u64>();

pub(super) struct Placement {
    /// By value; `None` for one with no home.
    allocations: Vec<Option<Allocation>>,
    /// The bytes of each heap buffer. The program's arrays come first, and keep their numbers.
    pub heap: Vec<usize>,
    /// Those of each task so far, end to end.
    pub literals: Vec<u64>,
}

/// By value, its allocation if it is a temporary of one block.
fn locals(program: &Program, blocks: &[Block]) -> Vec<Option<Allocation>> {
    let mut allocations = vec![None; program.values.len()];
    for &(value, offset) in blocks.iter().flat_map(|block| &block.locals) {
        allocations[value] = Some(Allocation::Local(offset));
    }
    allocations
}

/// Each temporary, with the elements of it that are held at once.
pub(super) fn held_temporaries(program: &Program, blocks: &[Block]) -> Vec<(usize, f64)> {
    let mut shares = vec![1.0; program.values.len()];
    for block in blocks {
        let share: f64 = block.axes.iter().map(|&(size, extent)| extent as f64 / size as f64).product();
        block.locals.iter().for_each(|&(value, _)| shares[value] = share);
    }
    let is_temporary =
        |&id: &usize| program.values[id].home.as_ref().is_some_and(|home| home.buffer == Buffer::Temporary);
    (0..program.values.len())
        .filter(is_temporary)
        .map(|id| (id, shares[id] * volume(&program.values[id].shape)))
        .collect()
}

impl Placement {
    pub fn new(program: &Program, blocks: &[Block]) -> Result<Self> {
        let heap = program.arrays.iter().map(|array| array.len * array.dtype.size()).collect();
        let mut placement = Self { allocations: locals(program, blocks), heap, literals: Vec::new() };
        for (id, value) in program.values.iter().enumerate() {
            let (Some(home), None) = (&value.home, placement.allocations[id]) else { continue };
            placement.allocations[id] = Some(match home.buffer {
                Buffer::Source(slot) => Allocation::Source(slot),
                Buffer::Parameters => Allocation::Parameters,
                Buffer::Destination => Allocation::Destination,
                Buffer::Array(number) => Allocation::Heap(number),
                Buffer::Temporary => placement.add_temporary(element_count(&value.shape)? * value.dtype.size()),
            });
        }
        Ok(placement)
    }

    fn add_temporary(&mut self, bytes: usize) -> Allocation {
        self.heap.push(bytes);
        Allocation::Heap(self.heap.len() - 1)
    }

    /// The allocation of an access, and the bytes of the elements that its offsets count.
    pub fn of(&self, program: &Program, access: &Access) -> (Allocation, usize) {
        match access.place {
            Place::Value(id) => {
                (self.allocations[id].expect("a value that a task touches has a home"), program.values[id].dtype.size())
            }
            Place::Literal(_) => (Allocation::Literals, WORD),
            Place::Key(_) => (Allocation::Parameters, WORD),
            Place::Counter | Place::Total(_) => (Allocation::Nothing, 1),
        }
    }
}
