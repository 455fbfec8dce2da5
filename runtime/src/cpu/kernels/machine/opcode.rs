//! The instructions of the accumulator machine.

use crate::cpu::kernels::lanes::Slot;
use crate::cpu::kernels::rounding::nearest::Nearest;

/// The most bytes that the accumulator holds.
pub(crate) const ACCUMULATOR_BYTES: usize = 16 * 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Opcode {
    Load,
    /// Loads from the type of half the lane's width: `F16`, `F32` or `I32`.
    Widen,
    WidenBf16,
    /// These two load one part of complex numbers.
    LoadRe,
    LoadIm,
    /// Starts to fetch later values of a stream.
    Prefetch,
    Store,
    /// Stores whole vectors, even past the end of a row. A load would have to wait for a store of part of one.
    Spill,
    /// These two round a float to the nearest, and wrap an integer.
    Narrow,
    NarrowBf16,
    /// Stores complex numbers: the second operand is their real part, and the accumulator their imaginary one.
    Join,
    Add,
    Sub,
    /// The operand minus the accumulator.
    SubFrom,
    Mul,
    Div,
    /// The operand over the accumulator.
    DivInto,
    Max,
    Min,
    /// These two give the accumulator, and not the operand, in a tie of 0 with -0.
    MaxReversed,
    MinReversed,
    /// These three take the product of two operands, which is rounded before it is used.
    AddProduct,
    SubProduct,
    MulProduct,
    Neg,
    Abs,
    Square,
    Sqrt,
    /// These two are for `F32` only.
    Exp,
    Tanh,
    /// The operand is the constants of [`Nearest::InRange`].
    RoundInRange,
    /// The operand is the constants of [`Nearest::FullRange`].
    RoundFullRange,
}

impl Opcode {
    /// The same operation with the accumulator as its right operand.
    pub fn reversed(self) -> Option<Self> {
        match self {
            Self::Sub => Some(Self::SubFrom),
            Self::Div => Some(Self::DivInto),
            Self::Max => Some(Self::MaxReversed),
            Self::Min => Some(Self::MinReversed),
            Self::Add | Self::Mul => Some(self),
            _ => None,
        }
    }

    pub fn is_load(self) -> bool {
        matches!(self, Self::Load | Self::Widen | Self::WidenBf16 | Self::LoadRe | Self::LoadIm)
    }
}

/// An operation, and where its other operands are.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Instruction {
    pub opcode: Opcode,
    /// Whether the first operand that it reads has one value for a whole row.
    pub is_scalar: bool,
    /// Any slot stands for an operand that it lacks.
    pub slots: [Slot; 2],
}

impl Nearest {
    /// The machine's instruction, and the words of its operand.
    pub fn instruction(self) -> (Opcode, Vec<u64>) {
        match self {
            Self::InRange(constants) => (Opcode::RoundInRange, constants.map(f64::to_bits).to_vec()),
            Self::FullRange(dropped) => (Opcode::RoundFullRange, vec![dropped]),
        }
    }
}
