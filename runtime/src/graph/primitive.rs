//! What the primitive nodes are told: how to check, round, combine and update.

use smallvec::SmallVec;

use crate::dtype::DType;
use crate::error::Site;
use crate::format::{Chop, ExactOp, Format};

pub(crate) type AxisList = SmallVec<[usize; 4]>;

/// What values must satisfy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Check {
    Index {
        len: usize,
    },
    Fits(DType),
    /// It is a code of the format, which is about to be decoded.
    Code(Format),
    /// A value has been given a code.
    Encoded(Format),
    Divisor,
    Exponent,
    /// A float of a quick formula has not overflowed. If it has, the evaluation starts again with careful ones.
    Finite,
}

/// One of the streams of draws that an operation's key gives. Stream 0 is the key's own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Draws {
    /// 0 where nothing is drawn.
    pub key: u64,
    pub stream: u32,
}

/// The operation that the user wrote, and where.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub name: &'static str,
    pub site: Site,
    /// Whether this is a part of that operation's derivative.
    pub is_derivative: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Round {
    pub chop: Chop,
    /// Unless `Keep`, the input is this operation, and what is rounded is its exact result.
    pub exact: ExactOp,
    pub draws: Draws,
    pub role: Role,
}

/// What `audit` makes of a rounding.
#[derive(Clone, Copy)]
pub(crate) enum Role {
    Operand(Origin),
    Result(Origin),
    /// A code of a scaled format. Its error is that of the next product, which gives it its scale.
    Code {
        origin: Origin,
        is_operand: bool,
    },
    /// One of the roundings inside a sum, whose error is that sum's.
    Partial,
    /// A step of a formula, such as choosing a scale, and not an error in its result.
    Internal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Combine {
    Sum,
    Prod,
    Max,
    Min,
}

/// How a reduction or scan combines its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Fold {
    /// In any order, in the working type.
    Free(Combine),
    /// A sum in index order, with each partial sum rounded. `exact` says how: `MulAdd` takes the input's
    /// two factors unrounded, and `Keep` trusts the hardware's addition.
    Rounded { chop: Chop, exact: ExactOp },
}

/// What a scatter does to each target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Update {
    Set,
    Add,
    Mul,
    Div,
    RoundedAdd(Chop),
}
