//! What every graph must satisfy. A failure is a fault of the library, and never of its caller.

use super::borders::without_borders;
use super::node::{Node, Op, gathered_levels};
use super::operation::Kind;
use super::table::{Elementwise, Rule};
use super::walk::visit;
use crate::dim::Dim;
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::limits::check_rank;
use crate::tensor::{Levels, Shape};

/// Checks the shapes of a graph as written.
pub(crate) fn verify_written(roots: &[Node]) -> Result<()> {
    each_node(roots, shapes)
}

/// Checks a graph that is ready to be planned: its shapes, its types, and that it has only primitives.
pub(crate) fn verify_rounded(roots: &[Node]) -> Result<()> {
    each_node(roots, |node| {
        ensure!(node.written().is_none(), Invalid, "it is not a primitive");
        ensure!(!matches!(node.op, Op::Leaf(_) | Op::Size(_)), Invalid, "it is not bound");
        shapes(node)?;
        types(node)
    })
}

/// Names a node at fault by its number in the graph's listing.
fn each_node(roots: &[Node], check: fn(&Node) -> Result<()>) -> Result<()> {
    let mut count = 0;
    let checked = visit(roots, |node, _: &[()]| {
        count += 1;
        check(node).map_err(|flaw| error!(Invalid, "%{}: {flaw}", count - 1))
    });
    checked.map(drop)
}

fn has_right_arity(node: &Node) -> bool {
    let count = node.inputs.len();
    match node.op {
        Op::Leaf(_)
        | Op::Number(_)
        | Op::Size(_)
        | Op::Source { .. }
        | Op::Parameter(_)
        | Op::Index
        | Op::Random(_) => count == 0,
        Op::Written(_) | Op::Map(_) | Op::Concat { .. } | Op::Gather => count >= 1,
        Op::Scatter { .. } => count >= 2,
        Op::UnitSum(_) => count == 3,
        _ => count == 1,
    }
}

fn broadcasts_to(input: &Levels, whole: &Levels) -> bool {
    let mut sizes = input.shape.iter().rev().zip(whole.shape.iter().rev());
    input.dims.iter().all(|dim| whole.position(dim).is_some())
        && input.shape.len() <= whole.shape.len()
        && sizes.all(|(&own, &size)| own == size || own == 1)
}

/// The sizes, if all are known. To infer one here would make a debug build differ from a release one.
fn known_sizes(levels: &Levels) -> Option<Shape> {
    levels.dims.iter().map(Dim::size).chain(levels.shape.iter().copied().map(Some)).collect()
}

fn shapes(node: &Node) -> Result<()> {
    ensure!(has_right_arity(node), Invalid, "it has {} inputs", node.inputs.len());
    let Some(first) = node.inputs.first().map(|input| &input.levels) else { return Ok(()) };
    let levels = &node.levels;
    // A dim with no size or too many axes is the caller's error, which a later pass reports.
    let (Some(sizes), Some(first_sizes), Ok(())) = (known_sizes(levels), known_sizes(first), check_rank(levels.rank()))
    else {
        return Ok(());
    };
    let all_broadcast =
        |inputs: &[Node], whole: &Levels| inputs.iter().all(|input| broadcasts_to(&input.levels, whole));
    let are_axes = |axes: &[usize]| axes.iter().all(|&axis| axis < first.rank());
    let fits = match &node.op {
        Op::Written(operation) => match operation.kind {
            Kind::Reduce(_) if node.inputs.len() == 2 => {
                are_axes(&operation.axes)
                    && broadcasts_to(&first.without(&operation.axes), levels)
                    && all_broadcast(&node.inputs[1..], levels)
            }
            Kind::Reduce(_) | Kind::Mean => are_axes(&operation.axes) && first.without(&operation.axes) == *levels,
            kind if kind.is_elementwise() => all_broadcast(&node.inputs, levels),
            _ => are_axes(&operation.axes),
        },
        Op::View { map, .. } => {
            map.joins(first.rank(), levels.rank())
                && (sizes.contains(&0) || map.first_outside(&first_sizes, &sizes).is_none())
        }
        Op::Bordered { map, borders, .. } => {
            map.joins(first.rank(), levels.rank())
                && borders.len() == first.rank()
                && (sizes.contains(&0) || without_borders(map, borders).first_outside(&first_sizes, &sizes).is_none())
        }
        Op::Reshape => {
            let count = |sizes: &[usize]| sizes.iter().fold(1usize, |count, &size| count.saturating_mul(size));
            count(&sizes) == count(&first_sizes)
        }
        Op::Reduce { axes, .. } => are_axes(axes) && first.without(axes) == *levels,
        Op::UnitSum(_) => node.summed_dim().is_some_and(|dim| {
            let mut whole = levels.clone();
            whole.include(dim);
            all_broadcast(&node.inputs[..2], &whole) && all_broadcast(&node.inputs[2..], levels)
        }),
        &Op::Scan { axis, .. } => are_axes(&[axis]) && first == levels,
        &Op::Argsort { axis, .. } => {
            are_axes(&[axis]) && sizes.len() == first.rank() && sizes[axis] <= first_sizes[axis]
        }
        &Op::Concat { axis } => {
            let has_rank = node.inputs.iter().all(|input| input.levels.rank() == sizes.len());
            let len = || node.inputs.iter().map(|input| Some(known_sizes(&input.levels)?[axis])).sum::<Option<usize>>();
            are_axes(&[axis]) && has_rank && len().is_none_or(|len| len == sizes[axis])
        }
        Op::Gather => {
            let indices = &node.inputs[1..];
            indices.len() <= first.shape.len()
                && gathered_levels(first, indices).is_ok_and(|picked| broadcasts_to(&picked, levels))
        }
        Op::Scatter { .. } => {
            let are_picked = node.inputs.len() - 2 <= first.shape.len();
            first == levels
                && are_picked
                && node.scatter_domain().is_ok_and(|domain| all_broadcast(&node.inputs[1..], &domain))
        }
        _ => all_broadcast(&node.inputs, levels),
    };
    ensure!(fits, Invalid, "it has {levels}, which its inputs do not fit; the first has {first}");
    Ok(())
}

/// A kernel widens each value to its working type as it reads it, so types agree if those do.
fn types(node: &Node) -> Result<()> {
    let types: Vec<DType> = node.inputs.iter().map(|input| input.dtype.working()).collect();
    let own = node.dtype.working();
    let are_all = |types: &[DType], wanted: DType| types.iter().all(|&dtype| dtype == wanted);
    let agree = match node.op {
        Op::Map(Elementwise::Select) => {
            types.len() == 3 && node.inputs[0].dtype == DType::Bool && are_all(&types[1..], own)
        }
        Op::Map(op) if op.rule() == Rule::Test => node.dtype == DType::Bool && are_all(&types, types[0]),
        Op::Map(Elementwise::Complex) => own.is_complex() && are_all(&types, own.real()),
        Op::Map(Elementwise::Re | Elementwise::Im) => are_all(&types, own.complex()),
        Op::Gather => types[0] == own && are_all(&types[1..], DType::I64),
        Op::Scatter { .. } => are_all(&types[..2], own) && are_all(&types[2..], DType::I64),
        Op::Argsort { .. } => own == DType::I64,
        Op::Round(_) => own.is_complex() == types[0].is_complex(),
        Op::Cast => true,
        Op::Recode(_) => matches!([types[0], own], [DType::F64, DType::I64] | [DType::I64, DType::F64]),
        _ => are_all(&types, own),
    };
    ensure!(agree, Invalid, "it is {}, but its inputs work in {types:?}", node.dtype);
    Ok(())
}
