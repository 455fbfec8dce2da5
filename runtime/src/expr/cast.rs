//! Conversions between dtypes, and the type that operands promote to.

use super::operand::complex_number;
use super::operation::round_node;
use super::{Expr, Math};
use crate::dtype::DType;
use crate::error::{Result, Site};
use crate::format::{Chop, ExactOp, Format};
use crate::graph::{Elementwise, Node, NodeData, Op, Role};
use crate::precision::Settings;

/// The type that the values have once they are evaluated.
pub(super) fn settled_type(node: &Node) -> DType {
    match (node.weak, node.dtype) {
        (Some(default), DType::F64) => default,
        (Some(default), DType::C128) => default.complex(),
        (_, dtype) => dtype,
    }
}

/// The type that holds all of `operands`, and whether it is weak.
#[inline]
pub(super) fn common_type(operands: &[Node], settings: &Settings) -> (DType, bool) {
    let widest = |weak: bool| {
        operands.iter().filter(|node| node.weak.is_some() == weak).map(|node| node.dtype).reduce(DType::promote)
    };
    match (widest(false), widest(true)) {
        (None, weak) => (weak.unwrap_or(DType::Bool), true),
        (Some(strong), None | Some(DType::Bool)) => (strong, false),
        (Some(strong), Some(weak)) => {
            let float = if strong.is_discrete() { settings.dtype() } else { strong };
            match weak {
                DType::C128 => (float.complex(), false),
                DType::I64 if strong.is_discrete() => (DType::I64, false),
                _ => (float, false),
            }
        }
    }
}

/// `source` in another dtype, rounded once. The result is not weak, and carries a chop only if that fits.
#[inline]
pub(crate) fn cast(source: &Node, to: DType, site: Site) -> Result<Node> {
    if source.dtype == to && source.weak.is_none() { Ok(source.clone()) } else { convert(source, to, site) }
}

fn convert(source: &Node, to: DType, site: Site) -> Result<Node> {
    let from = source.dtype;
    if from == to {
        return Ok(source.clone().relabel(|data| data.weak = None));
    }
    if let Some(number) = folded(source, to) {
        return Ok(number);
    }
    if to.is_complex()
        && source.constant
        && source.levels.rank() == 0
        && (source.is_map(Elementwise::Complex) || !from.is_complex())
    {
        let parts =
            if from.is_complex() { source.inputs.to_vec() } else { vec![source.clone(), Expr::from(0).into_node()?] };
        return Ok(complex_number(cast(&parts[0], to.real(), site)?, cast(&parts[1], to.real(), site)?));
    }
    if to == DType::Bool {
        return cast(&Expr::from(source.clone()).ne(0).into_node()?, to, site);
    }
    if from.is_complex() && !to.is_complex() {
        return cast(&Expr::from(source.clone()).re().into_node()?, to, site);
    }
    let survives = |chop: &Chop| !to.is_discrete() && chop.format().fits(to);
    let (carried, rounded) = (source.marks.carried.filter(survives), source.marks.rounded.filter(survives));
    if matches!(to, DType::F16 | DType::BF16)
        && rounded.is_none()
        && !matches!(from, DType::Bool | DType::U8 | DType::I8)
    {
        let (wide, chop) = (cast(source, from.working(), site)?, Settings::current().narrowing(to));
        let narrowed = round_node(wide, chop, ExactOp::Keep, (Role::Explicit, "to", site), None);
        return Ok(narrowed.with(|data| (data.dtype, data.marks.carried, data.weak) = (to, carried, None)));
    }
    let mut data = NodeData::moving(Op::Cast, source, source.levels.clone());
    let own_format =
        matches!(from, DType::F16 | DType::BF16).then(|| Chop::new(Format::of_dtype(from))).filter(survives);
    (data.dtype, data.weak, data.marks.carried, data.marks.rounded) = (to, None, carried, rounded.or(own_format));
    Ok(data.into())
}

/// A number converted now, where that needs no random draw and no wrapping.
fn folded(source: &Node, to: DType) -> Option<Node> {
    let (Op::Number(bits), Some(value)) = (&source.op, source.as_number()) else { return None };
    let is_integer = source.dtype.is_discrete();
    let bits = match to {
        DType::F64 => value.to_bits(),
        DType::F32 => f64::from(if is_integer { *bits as i64 as f32 } else { value as f32 }).to_bits(),
        DType::F16 | DType::BF16
            if Chop::new(Format::of_dtype(to)).round(value, 0.0) == value && value.abs() < 1e15 =>
        {
            value.to_bits()
        }
        _ if is_integer && to.is_discrete() && (to.range().0..=to.range().1).contains(&(*bits as i64)) => *bits,
        _ => return None,
    };
    Some(source.clone().with(|data| (data.op, data.dtype, data.weak) = (Op::Number(bits), to, None)))
}
