//! Enters an operation in the graph.

use super::node::{Inputs, Node, NodeData, Op};
use super::operation::{Context, Kind, Operation};
use super::sameness::is_same;
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::format::{Chop, Quantizer};
use crate::precision::{count_work, next_key};
use crate::tensor::Levels;

/// The node of `operation`, which takes the next place in the random stream if it may draw.
#[inline]
pub(crate) fn written(mut operation: Operation, inputs: Inputs, levels: Levels, dtype: DType) -> NodeData {
    let Context { settings, site, .. } = &operation.context;
    if site.region.is_named() {
        let looped = if matches!(operation.kind, Kind::Reduce(_)) { &inputs[0].levels } else { &levels };
        count_work(site.region, &looped.dims, &looped.shape);
    }
    let draws = match operation.kind {
        Kind::RoundTo(chop) => chop.draws(),
        Kind::Factors { .. } if settings.mixed().factors.into_iter().flatten().any(Quantizer::draws) => true,
        Kind::Quantize { format, .. } | Kind::QuantizeWith(format) if format.draws() => true,
        _ => settings.draws() || inputs.iter().any(|input| input.marks.carried.is_some_and(Chop::draws)),
    };
    if draws {
        operation.key = next_key();
        for (position, input) in inputs.iter().enumerate().take(operation.twins.len()) {
            let twin = inputs[..position].iter().position(|earlier| is_same(earlier, input));
            operation.twins[position] = twin.unwrap_or(position) as u8;
        }
    }
    NodeData::new(Op::Written(operation), inputs, levels, dtype)
}

/// The chop that `operands` carry, of which there may be only one.
#[inline]
pub(crate) fn carried_chop(operands: &[Node], mut found: Option<Chop>) -> Result<Option<Chop>> {
    for chop in operands.iter().filter_map(|operand| operand.marks.carried) {
        let earlier = *found.get_or_insert(chop);
        ensure!(
            earlier == chop,
            ChopMismatch,
            "the chops `{earlier}` and `{chop}` meet in one operation; use `unchopped()` on one side"
        );
    }
    Ok(found)
}
