//! Numbers, conversions between dtypes, and the type that operands promote to.

use crate::dim::Dim;
use crate::dtype::DType;
use crate::error::Site;
use crate::format::{Chop, Format};
use crate::graph::{Check, Context, Elementwise, Inputs, Kind, Node, NodeData, Op, Operation, only, written};
use crate::precision::Policy;
use crate::tensor::Levels;

/// A weak node with no inputs.
pub(crate) fn weak_leaf(op: Op, levels: Levels, dtype: DType) -> Node {
    let mut data = NodeData::new(op, Inputs::new(), levels, dtype);
    (data.weak, data.constant) = (Some(DType::current()), data.levels.rank() == 0);
    data.into()
}

/// The index along `dim`.
pub(crate) fn index_of(dim: &Dim) -> Node {
    weak_leaf(Op::Index, Levels::new(std::slice::from_ref(dim), &[]), DType::I64)
}

pub(crate) fn number(bits: u64, dtype: DType) -> Node {
    weak_leaf(Op::Number(bits), Levels::default(), dtype)
}

pub(crate) fn integer(value: i64) -> Node {
    number(value as u64, DType::I64)
}

pub(crate) fn float_number(value: impl Into<f64>) -> Node {
    number(value.into().to_bits(), DType::F64)
}

pub(crate) fn complex_number(re: Node, im: Node) -> Node {
    let (dtype, weak) = (re.dtype.complex(), re.weak);
    Node::from(NodeData::new(Op::Map(Elementwise::Complex), Inputs::from_iter([re, im]), Levels::default(), dtype))
        .with(|data| data.weak = weak)
}

/// A zero of the type of `node`, which is weak if that is.
pub(crate) fn zero_like(node: &Node, context: Context) -> Node {
    cast(&integer(0), node.dtype, context).with(|zero| zero.weak = node.weak)
}

/// `integers` in `I64`, which must pass the check.
pub(crate) fn checked(integers: &Node, check: Check, site: Site) -> Node {
    let integers = cast(integers, DType::I64, Context::here(site));
    NodeData::moving(Op::Check { check, site, number: 0 }, &integers, integers.levels.clone()).into()
}

/// The type that the values have once they are evaluated.
pub(crate) fn settled_type(node: &Node) -> DType {
    match (node.weak, node.dtype) {
        (Some(default), DType::F64) => default,
        (Some(default), DType::C128) => default.complex(),
        (_, dtype) => dtype,
    }
}

/// The type that holds all of `operands`, and whether it is weak.
#[inline]
pub(crate) fn common_type(operands: &[Node], settings: &Policy) -> (DType, bool) {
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
pub(crate) fn cast(source: &Node, to: DType, context: Context) -> Node {
    if source.dtype == to && source.weak.is_none() { source.clone() } else { convert(source, to, context) }
}

fn convert(source: &Node, to: DType, context: Context) -> Node {
    let from = source.dtype;
    if from == to {
        return source.clone().relabel(|data| data.weak = None);
    }
    if let Some(number) = folded(source, to) {
        return number;
    }
    if to.is_complex() && source.constant && source.is_map(Elementwise::Complex) {
        let [re, im] = [0, 1].map(|part| cast(&source.inputs[part], to.real(), context));
        return complex_number(re, im);
    }
    if to.is_complex() && source.as_number().is_some() {
        let [re, im] = [source, &integer(0)].map(|part| cast(part, to.real(), context));
        return complex_number(re, im);
    }
    let (inputs, levels) = (only(source.clone()), source.levels.clone());
    if from.is_discrete() && to.is_integer() {
        return NodeData::new(Op::Cast, inputs, levels, to).into();
    }
    let mut data = written(Operation::new(Kind::Convert, from, context), inputs, levels, to);
    data.marks.carried = source.marks.carried.filter(|chop| !to.is_discrete() && chop.format().fits(to));
    data.into()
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
