//! A graph as text: a line for each node, after those of its inputs.

use std::fmt;

use super::node::{Node, Op};
use super::operation::{Kind, Operation};
use super::walk::visit;

/// The graph under some roots.
pub(crate) struct Listing<'a>(pub &'a [Node]);

impl fmt::Display for Listing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = Vec::new();
        let roots = visit(self.0, |node, inputs: &[usize]| {
            lines.push((node, inputs.to_vec()));
            Ok(lines.len() - 1)
        });
        for (number, (node, inputs)) in lines.into_iter().enumerate() {
            write!(f, "%{number}: {} {:?}{:?} = ", node.dtype, node.levels.dims, node.levels.shape)?;
            write_op(f, &node.op)?;
            write_numbers(f, &inputs)?;
        }
        f.write_str("roots")?;
        write_numbers(f, &roots.map_err(|_| fmt::Error)?)
    }
}

fn write_numbers(f: &mut fmt::Formatter<'_>, numbers: &[usize]) -> fmt::Result {
    for number in numbers {
        write!(f, " %{number}")?;
    }
    writeln!(f)
}

fn write_op(f: &mut fmt::Formatter<'_>, op: &Op) -> fmt::Result {
    match op {
        Op::Written(operation) => write_operation(f, operation),
        Op::Leaf(leaf) => write!(f, "leaf strides {:?}", leaf.strides),
        Op::Number(bits) => write!(f, "number {bits:#x}"),
        Op::Size(dim) => write!(f, "size of {dim}"),
        Op::Source { slot, offset, strides } => {
            write!(f, "source {slot} at {} strides {strides:?}", offset.unwrap_or(0))
        }
        Op::Parameter(slot) => write!(f, "parameter {slot}"),
        Op::Index => f.write_str("index"),
        Op::Random(_) => f.write_str("random"),
        Op::View { map, .. } => write!(f, "view {map}"),
        Op::Bordered { map, borders, .. } => write!(f, "view {map} with borders {borders:?}"),
        Op::Reshape => f.write_str("reshape"),
        Op::Alias(_) => f.write_str("alias"),
        Op::Gather => f.write_str("gather"),
        Op::Check { check, .. } => write!(f, "check {check:?}"),
        Op::Map(op) => f.write_str(op.name()),
        Op::Recode(format) => write!(f, "recode {format}"),
        Op::Cast => f.write_str("cast"),
        Op::Round(round) => write!(f, "round {:?} to ({})", round.exact, round.chop),
        Op::Reduce { fold, axes, .. } => write!(f, "reduce {fold:?} along {axes:?}"),
        Op::UnitSum(sum) => write!(f, "{sum:?}"),
        Op::Scan { fold, axis, .. } => write!(f, "scan {fold:?} along {axis}"),
        Op::Argsort { axis, descending } => write!(f, "argsort along {axis}, descending: {descending}"),
        Op::Concat { axis } => write!(f, "concat along {axis}"),
        Op::Scatter { update, .. } => write!(f, "scatter {update:?}"),
    }
}

fn write_operation(f: &mut fmt::Formatter<'_>, operation: &Operation) -> fmt::Result {
    write!(f, "written {}", operation.kind.name())?;
    if !operation.axes.is_empty() {
        write!(f, " along {:?}", operation.axes)?;
    }
    let settings = operation.context.settings;
    let target = if let Kind::RoundTo(chop) = operation.kind { Some(chop) } else { None };
    let chops = [
        ("to", target),
        ("chop", settings.chop()),
        ("accumulate", settings.accumulate()),
        ("products", settings.products()),
    ];
    for (key, chop) in chops {
        if let Some(chop) = chop {
            write!(f, " {key} ({chop})")?;
        }
    }
    if matches!(operation.kind, Kind::Factors { .. }) {
        write!(f, " {:?}", settings.mixed())?;
    }
    write!(f, " at {}", operation.context.site)
}
