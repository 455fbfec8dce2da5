//! Builds elementwise operations: types, constants, rounding and checks.

use super::cast::{cast, common_type};
use super::index::checked;
use super::operation::{Operation, carried_chop, exactly, holding, is_plain, lies_on, round_node};
use super::{Expr, Math, complex};
use crate::dtype::DType;
use crate::error::{Result, Site, ensure};
use crate::format::{Chop, ExactOp};
use crate::graph::Elementwise::{self, *};
use crate::graph::{Check, Inputs, Node, NodeData, Op, Role, Rule, only};
use crate::precision::Settings;

pub(super) fn apply(op: Elementwise, operands: Inputs, site: Site) -> Result<Node> {
    if op.rule() == Rule::Test {
        return test(op, &operands, site);
    }
    if is_plain(&operands) {
        let dtype = operands[0].dtype;
        return Ok(NodeData::joining(Op::Map(op), operands, dtype)?.into());
    }
    if let Some(number) = folded(op, &operands) {
        return Ok(number);
    }
    let mut operation = Operation::new(op.name(), op.rule(), &operands, site)?;
    let is_complex = operation.dtype.is_complex();
    if is_complex && operation.chop.is_some() && !matches!(op, Add | Sub | Neg) {
        // The products of rounded parts are exact there, so each part of the result is rounded once.
        operation.working = DType::C128;
    }
    let mut operands = operation.operands(operands)?;
    if is_complex && !matches!(op, Add | Sub | Mul | Div | Neg) {
        return operation.compose(operands, |operands| complex::function(op, operands));
    }
    if operation.dtype.is_discrete()
        && matches!(op, Rem | DivFloor | Pow)
        && operands[1].as_number().is_none_or(|number| number <= 0.0)
    {
        operands[1] = checked(&operands[1], if op == Pow { Check::Exponent } else { Check::Divisor }, site)?;
    }
    let exact = match op {
        Add => ExactOp::Add,
        Sub => ExactOp::Sub,
        Mul => ExactOp::Mul,
        Div if !is_complex => ExactOp::Div,
        Sqrt => ExactOp::Sqrt,
        MulAdd => ExactOp::MulAdd,
        _ => ExactOp::Keep,
    };
    let exact = operation.exactness(exact, &operands);
    let stays_on = |chop: &Chop| {
        matches!(op, Neg | Abs | Relu | Maximum | Minimum)
            && chop.format().has_negative_zero()
            && operands.iter().all(|operand| lies_on(operand, *chop))
    };
    let rounded = operation.chop.filter(stays_on);
    let mut result = NodeData::joining(Op::Map(op), operands, operation.working)?;
    result.marks.rounded = rounded;
    Ok(operation.finish(result.into(), exact))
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
    Some(Expr::weak_leaf(Op::Number(bits), Default::default(), dtype))
}

fn labelled(mut data: NodeData, is_weak: bool) -> Node {
    data.weak = is_weak.then(DType::current);
    data.into()
}

/// Comparisons and predicates, which round nothing.
fn test(op: Elementwise, operands: &[Node], site: Site) -> Result<Node> {
    carried_chop(operands, None)?;
    let (common, is_weak) = common_type(operands, &Settings::current());
    let has_float_tensor = operands.iter().any(|operand| operand.weak.is_none() && !operand.dtype.is_discrete());
    // An integer meets a Rust float in 64 bits, where few of them lose digits.
    let common = if common.is_float() && !has_float_tensor { DType::F64 } else { common };
    let convert = |operand: &Node| {
        let to = if operand.dtype.is_discrete() && common != DType::Bool { common.working() } else { common };
        if operand.dtype == to { Ok(operand.clone()) } else { super::plainly(|| cast(operand, to, site)) }
    };
    let operands = operands.iter().map(convert).collect::<Result<Inputs>>()?;
    if !common.is_complex() {
        return Ok(labelled(NodeData::joining(Op::Map(op), operands, DType::Bool)?, is_weak));
    }
    ensure!(
        !matches!(op, Lt | Le | Gt | Ge),
        DType,
        "complex numbers have no order, so `{}` has no meaning; compare `re()` or `abs()`",
        op.name()
    );
    let on_part = |part: Elementwise| test(op, &operands.iter().map(|z| self::part(part, z)).collect::<Inputs>(), site);
    logic(if matches!(op, Eq | IsFinite) { Minimum } else { Maximum }, &[on_part(Re)?, on_part(Im)?])
}

/// `&&` as `Minimum`, and `||` as `Maximum`.
pub(super) fn logic(op: Elementwise, operands: &[Node]) -> Result<Node> {
    operands.iter().try_for_each(require_bool)?;
    let is_weak = operands.iter().all(|operand| operand.weak.is_some());
    Ok(labelled(NodeData::joining(Op::Map(op), operands.into(), DType::Bool)?, is_weak))
}

pub(super) fn require_bool(operand: &Node) -> Result<()> {
    ensure!(
        operand.dtype == DType::Bool,
        DType,
        "a condition must be Bool, not {}; compare it, as in `x != 0`",
        operand.dtype
    );
    Ok(())
}

/// `Re`, `Im` or `Conj` of a complex node, which only move values.
pub(super) fn part(op: Elementwise, z: &Node) -> Node {
    let mut data = NodeData::moving(Op::Map(op), z, z.levels.clone());
    data.dtype = if op == Conj { z.dtype } else { z.dtype.real() };
    data.marks.rounded = data.marks.rounded.filter(|chop| op != Conj || chop.format().has_negative_zero());
    data.into()
}

/// Operands that are only moved, in one type. A chop that one of them carries rounds the others.
pub(super) fn unified(
    operands: &[Node],
    name: &'static str,
    site: Site,
) -> Result<(Inputs, impl Fn(NodeData) -> Node + use<>)> {
    let (mut dtype, is_weak) = common_type(operands, &Settings::current());
    let carried = carried_chop(operands, None)?;
    dtype = carried.map_or(dtype, |chop| holding(dtype, chop.format()));
    let convert = |operand: &Node| {
        let value = if operand.dtype == dtype { operand.clone() } else { cast(operand, dtype, site)? };
        match carried.filter(|&chop| operand.marks.carried.is_none() && !lies_on(&value, chop)) {
            Some(chop) => Ok(round_node(
                value,
                chop.without_flips().sparing_infinity(),
                ExactOp::Keep,
                (Role::Operand, name, site),
                None,
            )),
            None => Ok(value),
        }
    };
    let inputs = operands.iter().map(convert).collect::<Result<Inputs>>()?;
    let rounded = inputs
        .iter()
        .find_map(|input| input.marks.rounded)
        .filter(|&chop| inputs.iter().all(|input| lies_on(input, chop)));
    let finish = move |mut data: NodeData| {
        (data.marks.carried, data.marks.rounded) = (carried, rounded);
        labelled(data, is_weak)
    };
    Ok((inputs, finish))
}

/// The operands are the condition and the two branches.
pub(super) fn select(operands: Inputs, site: Site) -> Result<Node> {
    require_bool(&operands[0])?;
    let (mut inputs, finish) = unified(&operands[1..], "if", site)?;
    let dtype = inputs[0].dtype;
    inputs.insert(0, operands[0].clone());
    Ok(finish(NodeData::joining(Op::Map(Select), inputs, dtype)?))
}

/// A complex number from its parts.
pub(super) fn from_parts(parts: Inputs, site: Site) -> Result<Node> {
    ensure!(parts.iter().all(|part| !part.dtype.is_complex()), DType, "the parts of a complex number must be real");
    let float = |part: &Node| {
        if part.dtype.is_discrete() && parts.iter().all(|part| part.dtype.is_discrete()) {
            (Expr::from(part.clone()) * 1.0).into_node()
        } else {
            Ok(part.clone())
        }
    };
    let (inputs, finish) =
        unified(&super::plainly(|| parts.iter().map(float).collect::<Result<Inputs>>())?, "complex", site)?;
    let dtype = inputs[0].dtype.complex();
    Ok(finish(NodeData::joining(
        Op::Map(Complex),
        inputs.iter().map(|part| exactly(part, dtype.real())).collect(),
        dtype,
    )?))
}

/// Small whole powers are products, which are quicker and, for complex numbers, more accurate.
pub(super) fn power(operands: Inputs, site: Site) -> Result<Node> {
    let is_complex = operands[0].dtype.is_complex();
    let range = if is_complex { -100.0..=100.0 } else { 2.0..=3.0 };
    let Some(exponent) = operands[1].as_number().filter(|n| n.fract() == 0.0 && range.contains(n) && *n != 0.0) else {
        return apply(Pow, operands, site);
    };
    let operation = Operation::new("pow", Rule::Number, &operands, site)?;
    let base = operation.operands(only(operands[0].clone()))?;
    operation.compose(base, |base| {
        let (base, count) = (&base[0], exponent.abs() as u32);
        let bits = (0..count.ilog2()).rev().map(|bit| count >> bit & 1 == 1);
        let product =
            bits.fold(base.clone(), |power, is_set| if is_set { power.square() * base } else { power.square() });
        Ok(if exponent < 0.0 { product.recip() } else { product })
    })
}
