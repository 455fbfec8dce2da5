//! Between values and their codes.

use super::reduce::require_real;
use crate::dtype::DType;
use crate::error::{Site, ensure};
use crate::expr::nodes::types::{cast, checked};
use crate::expr::operands::Expr;
use crate::format::{Chop, Format};
use crate::graph::{Check, Context, Kind, Node, NodeData, Op, Operation, only, written};

fn recoded(source: Node, format: Format, dtype: DType) -> Node {
    let levels = source.levels.clone();
    NodeData::new(Op::Recode(format), only(source), levels, dtype).into()
}

/// Every `I64` is a code of a format of 64 bits.
fn checked_codes(codes: &Node, format: Format, check: Check, site: Site) -> Node {
    if format.bits() == 64 { cast(codes, DType::I64, Context::here(site)) } else { checked(codes, check, site) }
}

#[track_caller]
pub(super) fn encode(values: Expr, chop: Chop) -> Expr {
    values.then(|values, site| {
        require_real(&values, "encode")?;
        let (format, levels) = (chop.format(), values.levels.clone());
        let rounding = Operation::new(Kind::RoundTo(chop), DType::F64, Context::here(site));
        let values = written(rounding, only(values), levels, DType::F64).into();
        Ok(checked_codes(&recoded(values, format, DType::I64), format, Check::Encoded(format), site))
    })
}

#[track_caller]
pub(super) fn decode(codes: Expr, format: Format) -> Expr {
    codes.then(|codes, site| {
        ensure!(codes.dtype.is_discrete(), DType, "`decode` takes integer codes, not {} values", codes.dtype);
        let values = recoded(checked_codes(&codes, format, Check::Code(format), site), format, DType::F64);
        Ok(cast(&values, format.held_by(DType::current()), Context::here(site)))
    })
}
