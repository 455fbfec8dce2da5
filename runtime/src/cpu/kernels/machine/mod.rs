//! The accumulator machine, which runs cheap arithmetic in registers.

mod opcode;
mod packing;
mod run;

pub(crate) use opcode::{ACCUMULATOR_BYTES, Instruction, Opcode};
pub(super) use run::run;
