//! Builds elementwise operations: types, constants and checks.

use std::ops::RangeInclusive;

use super::arithmetic::{Arithmetic, meeting};
use super::types::{cast, checked, common_type, number};
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::formula::complex;
use crate::graph::Elementwise::{self, *};
use crate::graph::{Check, Context, Inputs, Kind, Node, NodeData, Op, Operation, Rule, carried_chop, only, written};
use crate::tensor::{Levels, joined};

/// The whole powers that are taken as products.
const REAL_POWERS: RangeInclusive<f64> = 2.0..=3.0;
const COMPLEX_POWERS: RangeInclusive<f64> = -100.0..=100.0;

pub(crate) fn apply(op: Elementwise, mut operands: Inputs, context: Context) -> Result<Node> {
    if op.rule() == Rule::Test {
        return test(op, operands, context);
    }
    if let Some(number) = folded(op, &operands) {
        return Ok(number);
    }
    let arithmetic = Arithmetic::new(op.rule(), &operands, context)?;
    if !arithmetic.dtype.is_discrete() {
        ensure!(
            !arithmetic.dtype.is_complex() || complex::is_defined(op),
            DType,
            "`{}` has no meaning for complex numbers; apply it to `re()`, `im()` or `abs()`",
            op.name()
        );
        return if op == Abs { arithmetic.real() } else { arithmetic }.elementwise(Kind::Map(op), operands);
    }
    // No setting bears on integers, so their arithmetic is primitive from the start.
    let is_weak = operands.iter().all(|operand| operand.weak.is_some());
    if matches!(op, Rem | DivFloor | Pow) && operands[1].as_number().is_none_or(|number| number <= 0.0) {
        operands[1] = checked(&operands[1], if op == Pow { Check::Exponent } else { Check::Divisor }, context.site);
    }
    for operand in operands.iter_mut().filter(|operand| operand.dtype != DType::I64) {
        *operand = cast(operand, DType::I64, context);
    }
    Ok(labelled(NodeData::joining(Op::Map(op), operands, DType::I64)?, is_weak))
}

/// Arithmetic on Rust numbers alone is done at once, which keeps an index affine and a plan short.
fn folded(op: Elementwise, operands: &[Node]) -> Option<Node> {
    let (first, last) = (&operands[0], &operands[operands.len() - 1]);
    let (&Op::Number(a), &Op::Number(b), Some(_), Some(_)) = (&first.op, &last.op, first.weak, last.weak) else {
        return None;
    };
    let (bits, dtype) = if first.dtype.is_discrete() && last.dtype.is_discrete() && op.rule() == Rule::Number {
        let bits = match op {
            Add => a.wrapping_add(b),
            Sub => a.wrapping_sub(b),
            Mul => a.wrapping_mul(b),
            Neg => a.wrapping_neg(),
            DivFloor if b as i64 > 0 => (a as i64).div_euclid(b as i64) as u64,
            _ => return None,
        };
        (bits, DType::I64)
    } else {
        let (a, b) = (first.as_number()?, last.as_number()?);
        let value = match op {
            Add => a + b,
            Sub => a - b,
            Mul => a * b,
            Div => a / b,
            Neg => -a,
            Sqrt => a.sqrt(),
            _ => return None,
        };
        (value.to_bits(), DType::F64)
    };
    Some(number(bits, dtype))
}

fn labelled(mut data: NodeData, is_weak: bool) -> Node {
    data.weak = is_weak.then(DType::current);
    data.into()
}

/// Comparisons and predicates.
fn test(op: Elementwise, mut operands: Inputs, context: Context) -> Result<Node> {
    let chop = carried_chop(&operands, None)?.or(context.settings.chop());
    let (common, is_weak) = common_type(&operands, &context.settings);
    let has_float_tensor = operands.iter().any(|operand| operand.weak.is_none() && !operand.dtype.is_discrete());
    // An integer meets a Rust float in 64 bits, where few of them lose digits.
    let common = if common.is_float() && !has_float_tensor { DType::F64 } else { common };
    ensure!(
        !common.is_complex() || !matches!(op, Lt | Le | Gt | Ge),
        DType,
        "complex numbers have no order, so `{}` has no meaning; compare `re()` or `abs()`",
        op.name()
    );
    if !common.is_discrete() && !common.is_half() {
        for operand in operands.iter_mut().filter(|operand| operand.constant) {
            *operand = meeting(operand, common, chop, context);
        }
    }
    let levels = joined(operands.iter().map(|operand| &operand.levels))?;
    Ok(labelled(written(Operation::new(Kind::Map(op), common, context), operands, levels, DType::Bool), is_weak))
}

/// `&&` as `Minimum`, and `||` as `Maximum`.
pub(crate) fn logic(op: Elementwise, operands: &[Node]) -> Result<Node> {
    operands.iter().try_for_each(require_bool)?;
    let is_weak = operands.iter().all(|operand| operand.weak.is_some());
    Ok(labelled(NodeData::joining(Op::Map(op), operands.into(), DType::Bool)?, is_weak))
}

pub(crate) fn require_bool(operand: &Node) -> Result<()> {
    ensure!(
        operand.dtype == DType::Bool,
        DType,
        "a condition must be Bool, not {}; compare it, as in `x != 0`",
        operand.dtype
    );
    Ok(())
}

/// `Re`, `Im` or `Conj` of a complex node, which only move values.
pub(crate) fn part(op: Elementwise, z: &Node) -> Node {
    let mut data = NodeData::moving(Op::Map(op), z, z.levels.clone());
    (data.dtype, data.marks.rounded) = (if op == Conj { z.dtype } else { z.dtype.real() }, None);
    data.into()
}

/// An operation that only moves `inputs[first..]`, which meet in one type. It carries any chop that they carry.
pub(crate) fn moving(mut operation: Operation, mut inputs: Inputs, first: usize, levels: Levels) -> Result<Node> {
    let (context, operands) = (operation.context, &mut inputs[first..]);
    let (mut common, is_weak) = common_type(operands, &context.settings);
    let is_pair = operation.kind == Kind::Map(Complex);
    if is_pair && common.is_discrete() {
        common = if is_weak { DType::F64 } else { context.settings.dtype() };
    }
    let carried = carried_chop(operands, None)?;
    operation.working = carried.map_or(common, |chop| chop.format().held_by(common));
    if !common.is_half() {
        for operand in operands.iter_mut().filter(|operand| operand.constant) {
            *operand = meeting(operand, operation.working, carried.or(context.settings.chop()), context);
        }
    }
    // The planner can skip what a mask rules out only if it knows what stands there.
    if operation.kind == Kind::Map(Select) {
        let fills_mask = |branch: &&mut Node| branch.as_number().is_some_and(|x| x == 0.0 || x == f64::NEG_INFINITY);
        for branch in operands.iter_mut().filter(fills_mask) {
            *branch = branch.clone().with(|data| data.is_literal = true);
        }
    }
    let dtype = if is_pair { operation.working.complex() } else { operation.working };
    let tensors = || operands.iter().filter(|operand| !operand.constant);
    let is_inner = operands.iter().any(|operand| operand.is_inner) && tensors().all(|operand| operand.is_inner);
    let mut data = written(operation, inputs, levels, dtype);
    (data.marks.carried, data.is_inner) = (carried, is_inner);
    Ok(labelled(data, is_weak))
}

fn moving_elementwise(op: Elementwise, inputs: Inputs, first: usize, context: Context) -> Result<Node> {
    let levels = joined(inputs.iter().map(|input| &input.levels))?;
    moving(Operation::new(Kind::Map(op), inputs[first].dtype, context), inputs, first, levels)
}

/// The operands are the condition and the two branches.
pub(crate) fn select(operands: Inputs, context: Context) -> Result<Node> {
    require_bool(&operands[0])?;
    moving_elementwise(Select, operands, 1, context)
}

/// A complex number from its parts.
pub(crate) fn from_parts(parts: Inputs, context: Context) -> Result<Node> {
    ensure!(parts.iter().all(|part| !part.dtype.is_complex()), DType, "the parts of a complex number must be real");
    moving_elementwise(Complex, parts, 0, context)
}

pub(crate) fn square(base: Node, context: Context) -> Result<Node> {
    if base.dtype.is_discrete() || base.constant {
        return apply(Mul, Inputs::from_iter([base.clone(), base]), context);
    }
    let operands = only(base);
    Arithmetic::new(Rule::Number, &operands, context)?.elementwise(Kind::Square, operands)
}

pub(crate) fn power(operands: Inputs, context: Context) -> Result<Node> {
    let range = if operands[0].dtype.is_complex() { COMPLEX_POWERS } else { REAL_POWERS };
    let Some(exponent) = operands[1].as_number().filter(|n| n.fract() == 0.0 && range.contains(n) && *n != 0.0) else {
        return apply(Pow, operands, context);
    };
    Arithmetic::new(Rule::Number, &operands, context)?
        .elementwise(Kind::Power(exponent as i8), only(operands[0].clone()))
}

/// `clamp`, `arg`, `norm_sqr` or `polar`.
pub(crate) fn whole(kind: Kind, operands: Inputs, context: Context) -> Result<Node> {
    let rule = if matches!(kind, Kind::Arg | Kind::Polar) { Rule::Float } else { Rule::Number };
    let mut arithmetic = Arithmetic::new(rule, &operands, context)?;
    ensure!(
        !arithmetic.dtype.is_complex() || matches!(kind, Kind::Arg | Kind::NormSqr),
        DType,
        "`{}` has no meaning for complex numbers; apply it to `re()`, `im()` or `abs()`",
        kind.name()
    );
    arithmetic.dtype = if kind == Kind::Polar { arithmetic.dtype.complex() } else { arithmetic.dtype.real() };
    arithmetic.elementwise(kind, operands)
}
