//! The memory that a task reads and writes.

use crate::tensor::Strides;

/// What an operand's offset counts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Allocation {
    Source(usize),
    Parameters,
    Literals,
    /// Address 0, for counters.
    Nothing,
    /// The memory that an assignment writes.
    Destination,
    Heap(usize),
    /// This offset in the evaluation's small temporaries.
    Arena(usize),
    /// This offset in the temporaries of one block.
    Local(usize),
}

#[derive(Clone, Debug)]
pub(crate) struct Operand {
    pub buffer: Allocation,
    pub offset: isize,
    /// The bytes from one block to the next, per axis of the group.
    pub shifts: Strides,
    /// The bytes of one element.
    pub(super) size: usize,
    /// Roughly how many different elements the task touches, in one block.
    pub(super) elements: f64,
    pub(super) writes: bool,
}
