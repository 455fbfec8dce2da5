//! Which dims of its inputs are a batch to a function.

use crate::dim::Dim;
use crate::error::Result;
use crate::graph::{Node, NodeMap, Op, in_order};

/// The dims of `inputs` that the graph only passes along, so that it does the same for each entry of them.
pub(super) fn passed_along(inputs: &[Node], outputs: &[Node]) -> Result<Vec<Dim>> {
    let mut dims: Vec<Dim> = Vec::new();
    inputs
        .iter()
        .flat_map(|input| &input.levels.dims)
        .for_each(|dim| dims.extend((!dims.contains(dim)).then(|| dim.clone())));
    let leaves: NodeMap<()> = inputs.iter().map(|input| (input.inputs[0].id(), ())).collect();
    for node in in_order(outputs)?.into_iter().filter(|node| !leaves.contains_key(&node.id())) {
        dims.retain(|dim| {
            let (own, inherited) =
                (node.levels.position(dim), node.inputs.iter().any(|input| input.levels.position(dim).is_some()));
            match (&node.op, own) {
                (Op::Size(sized), _) => sized != dim,
                (_, None) => !inherited,
                (Op::View { map, .. }, Some(own)) => {
                    inherited && map.plain_source(own) == node.inputs[0].levels.position(dim)
                }
                (Op::Scan { axis, .. } | Op::Argsort { axis, .. } | Op::Concat { axis }, Some(own)) => {
                    inherited && *axis != own
                }
                (Op::Written(operation), Some(_)) => {
                    let axis = node.inputs[0].levels.position(dim);
                    inherited && !axis.is_some_and(|axis| operation.axes.contains(&axis))
                }
                _ => inherited,
            }
        });
    }
    Ok(dims)
}
