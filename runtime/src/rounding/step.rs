//! One written operation on its way to primitives: reading its operands, and rounding its result.

use std::cell::{Cell, RefCell};

use rustc_hash::FxHashMap;

use super::absorption::Absorbed;
use super::exactness::{SPARE_BITS, exactness, is_rounded_by, lies_on};
use super::overlaps::Overlaps;
use super::rules::{FIRST_OPERAND_STREAM, RESULT_STREAM, reading, result_chop};
use crate::dtype::DType;
use crate::format::{Chop, ExactOp, Format, Rounding};
use crate::formula::Formula;
use crate::graph::{Draws, Node, NodeMap, Operation, Reading, Role, Round};

/// How formulas deal with a sum that overflows on the way to a result that fits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Caution {
    /// They only check for it, since it is rare and a second sum is dear.
    Quick,
    /// They also take the sum at another scale, and use that where they must.
    Careful,
}

/// What the pass has made so far.
pub(super) struct Lowered {
    pub nodes: NodeMap<Formula>,
    pub absorbed: Absorbed,
    pub overlaps: Overlaps,
    pub caution: Caution,
    /// So that several readers of one value share its rounding.
    pub operands: RefCell<FxHashMap<(usize, DType, Chop, Draws), Formula>>,
}

pub(super) struct Step<'a> {
    pub lowered: &'a Lowered,
    pub node: &'a Node,
    pub operation: &'a Operation,
    /// What rounds the result.
    pub chop: Option<Chop>,
    /// The next stream that no rounding of this operation has taken.
    unused_stream: Cell<u32>,
}

impl Lowered {
    pub fn of(&self, node: &Node) -> Formula {
        self.nodes[&node.id()].clone()
    }

    pub fn step<'a>(&'a self, node: &'a Node, operation: &'a Operation) -> Step<'a> {
        let unused_stream = Cell::new(FIRST_OPERAND_STREAM + node.inputs.len() as u32);
        Step { lowered: self, node, operation, chop: result_chop(node, operation), unused_stream }
    }
}

impl Step<'_> {
    pub fn input(&self, position: usize) -> Formula {
        self.lowered.of(&self.node.inputs[position])
    }

    pub fn reading(&self, position: usize) -> Reading {
        reading(self.node, self.operation, position)
    }

    /// The operand at `position`, rounded if the rules say so, in the working type.
    pub fn operand(&self, position: usize) -> Formula {
        self.read(position, self.input(position))
    }

    pub fn operands(&self) -> Vec<Formula> {
        (0..self.node.inputs.len()).map(|position| self.operand(position)).collect()
    }

    /// What the accumulator of a sum begins at, if that is given.
    pub fn start(&self) -> Option<Formula> {
        (self.node.inputs.len() > 1).then(|| self.operand(1))
    }

    /// `value` in the place of the operand at `position`.
    pub fn read(&self, position: usize, value: Formula) -> Formula {
        let (Reading { chop, stream, .. }, working) = (self.reading(position), self.operation.working.working());
        let Some(chop) = chop else { return value.to(working) };
        // A Rust number is rounded once, from all of its digits.
        let dtype = if self.node.inputs[position].constant { working.wide() } else { working };
        let draws = self.draws(chop, stream);
        if lies_on(&value.to(dtype), chop) || (dtype.promote(value.dtype) == dtype && lies_on(&value, chop)) {
            return value.to(working);
        }
        let round = |value: &Formula| {
            let role = Role::Operand(self.operation.origin());
            // The format's values take half the room in `F32`, should they be stored.
            let held = if working == DType::F64 { chop.format().held_by(DType::F32) } else { working };
            drawn_from(value.to(dtype), chop).rounded(Round { chop, exact: ExactOp::Keep, draws, role }, held)
        };
        // Only an input outlives the pass, and so keeps its id to itself.
        if value.id() != self.input(position).id() {
            return round(&value).to(working);
        }
        let once = |value: &Formula| {
            let mut known = self.lowered.operands.borrow_mut();
            known.entry((value.id(), working, chop, draws)).or_insert_with(|| round(value)).clone()
        };
        let shared = if chop.draws() { None } else { self.lowered.overlaps.shared(&value, once) };
        shared.unwrap_or_else(|| once(&value)).to(working)
    }

    pub fn draws(&self, chop: Chop, stream: u32) -> Draws {
        if chop.draws() { Draws { key: self.operation.key, stream } } else { Draws::default() }
    }

    /// Draws that no other rounding of this operation has.
    pub fn fresh_draws(&self, chop: Chop) -> Draws {
        self.draws(chop, self.unused_stream.replace(self.unused_stream.get() + 1))
    }

    /// `Up` or `Down`, if the result must be a bound.
    pub fn direction(&self) -> Option<Rounding> {
        self.chop.map(|chop| chop.rounding).filter(|mode| matches!(mode, Rounding::Up | Rounding::Down))
    }

    /// The type that a function or a sum is computed in. A draw needs bits below the format's last to compare with.
    pub fn computing_type(&self) -> DType {
        let working = self.operation.working;
        let is_short = |chop: Chop| {
            chop.rounding.is_random() && chop.format().precision() + SPARE_BITS > f32::MANTISSA_DIGITS as i32
        };
        if self.chop.is_some_and(is_short) { working.wide() } else { working }
    }

    /// Rounds `result`, which is `op` of `operands`, as if it were exact.
    pub fn finish_exactly(&self, result: Formula, op: ExactOp, operands: &[Formula]) -> Formula {
        let exact = match self.chop {
            // Storage in 16 bits promises the working type's result, to the nearest.
            Some(chop)
                if self.node.dtype.is_half() && chop.rounding == Rounding::NearestEven && op != ExactOp::MulAdd =>
            {
                ExactOp::Keep
            }
            Some(chop) => exactness(op, chop, result.dtype, operands),
            None => ExactOp::Keep,
        };
        self.round_result(result, self.chop, exact)
    }

    /// Rounds `result`, and gives it the operation's type.
    pub fn finish(&self, result: Formula) -> Formula {
        self.round_result(result, self.chop, ExactOp::Keep)
    }

    pub fn round_result(&self, result: Formula, chop: Option<Chop>, exact: ExactOp) -> Formula {
        match chop.filter(|&chop| chop.flips() || exact != ExactOp::Keep || !is_rounded_by(&result, chop)) {
            Some(chop) => {
                let (draws, role) = (self.draws(chop, RESULT_STREAM), Role::Result(self.operation.origin()));
                result.rounded(Round { chop, exact, draws, role }, self.node.dtype)
            }
            None => result.to(self.node.dtype),
        }
    }
}

/// An operand as a stochastic rounding draws on it. Each operation draws afresh, so `F64` values are first narrowed,
/// once for all of them, if that leaves the format its spare bits. Rounding to odd keeps every inexact value inexact.
fn drawn_from(value: Formula, chop: Chop) -> Formula {
    let format = chop.format();
    let has_room = format.fits(DType::F32) && format.precision() + SPARE_BITS <= f32::MANTISSA_DIGITS as i32;
    if value.dtype != DType::F64 || chop.rounding != Rounding::Stochastic || !has_room || !chop.is_ordinary() {
        return value;
    }
    value.snapped(Chop::new(Format::FP32).rounding(Rounding::Odd), ExactOp::Keep).to(DType::F32)
}
