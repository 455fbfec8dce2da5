//! The memory of one evaluation, and where an operand lies in it.

use super::bindings::Bindings;
use crate::cpu::kernels::{Faults, Isa};
use crate::cpu::schedule::{Allocation, Operand, Plan};

/// What the tasks of one evaluation share.
pub(super) struct Context<'a> {
    pub isa: Isa,
    pub faults: Faults,
    pub plan: &'a Plan,
    pub bindings: &'a Bindings,
    pub destination: isize,
    pub arena: isize,
    /// The address of each heap buffer that is live.
    pub heap: &'a [isize],
}

/// One block of a group, and the address of its temporaries.
#[derive(Clone, Copy)]
pub(super) struct Position<'a> {
    pub indices: &'a [usize],
    pub local: isize,
    /// Whether there are blocks enough to keep the threads busy.
    pub is_one_of_many: bool,
}

impl Position<'_> {
    /// That of a group with no blocks.
    pub const WHOLE: Self = Self { indices: &[], local: 0, is_one_of_many: false };
}

impl<'a> Context<'a> {
    #[inline]
    pub fn new(isa: Isa, plan: &'a Plan, bindings: &'a Bindings, arena: isize, heap: &'a [isize]) -> Self {
        Self { isa, faults: Faults::default(), plan, bindings, destination: 0, arena, heap }
    }

    #[inline]
    pub fn address(&self, operand: &Operand, position: Position) -> isize {
        let base = match operand.buffer {
            Allocation::Source(slot) => self.bindings.sources[slot],
            Allocation::Parameters => self.bindings.parameters.as_ptr() as isize,
            Allocation::Literals => self.plan.literals.as_ptr() as isize,
            Allocation::Destination => self.destination,
            Allocation::Heap(buffer) => self.heap[buffer],
            Allocation::Arena(offset) => self.arena + offset as isize,
            Allocation::Local(offset) => position.local + offset as isize,
            Allocation::Nothing => 0,
        };
        let shifts =
            position.indices.iter().zip(&operand.shifts).map(|(&index, shift)| shift.wrapping_mul(index as isize));
        shifts.fold(base.wrapping_add(operand.offset), isize::wrapping_add)
    }
}
