//! The walk over the graph, and the formula that each kind of operation goes to.

use super::absorption::Absorbed;
use super::overlaps::Overlaps;
use super::step::{Caution, Lowered, Step};
use super::sums::{Along, Summand};
use super::{elementwise, masks, matrix, moves, parts, scaled, statistics, sums};
use crate::error::{Result, ensure};
use crate::formula::borders::{gathered, is_better_gathered};
use crate::formula::{Formula, complex};
use crate::graph::{Combine, Elementwise, Inputs, Kind, Node, NodeMap, Op, Rule, in_order, next_serial};
use crate::site::Region;

/// The region that each primitive was made for, as runs of their serials.
#[derive(Default)]
pub(crate) struct Regions(Vec<(u64, Region)>);

impl Regions {
    pub fn of(&self, primitive: &Node) -> Region {
        let runs = &self.0[..self.0.partition_point(|run| run.0 <= primitive.serial)];
        runs.last().map(|run| run.1).unwrap_or_default()
    }

    fn begin(&mut self, region: Region) {
        if self.0.last().map(|run| run.1).unwrap_or_default() != region {
            self.0.push((next_serial(), region));
        }
    }
}

/// `roots` in primitives alone. They are made in the order that the operations were written.
pub(crate) fn apply(roots: &[Node], caution: Caution) -> Result<(Vec<Node>, Regions)> {
    let (nodes, mut regions) = (in_order(roots)?, Regions::default());
    let absorbed = Absorbed::among(&nodes, roots);
    let mut lowered = Lowered {
        nodes: NodeMap::default(),
        absorbed,
        overlaps: Overlaps::among(&nodes),
        caution,
        operands: Default::default(),
    };
    for node in nodes {
        node.levels.sizes()?;
        let formula = match node.written() {
            Some(_) if lowered.absorbed.contains(node) => continue,
            Some(operation) => {
                let site = operation.context.site;
                regions.begin(site.region);
                open(&lowered.step(node, operation)).map_err(|error| error.at(site))?.spread(&node.levels)
            }
            None => {
                let primitive = relinked(node, node.inputs.iter().map(|input| lowered.of(input)).collect());
                if is_better_gathered(node)? { gathered(primitive.into_node())?.into() } else { primitive }
            }
        };
        debug_assert_eq!(formula.dtype, node.dtype, "the type of an opened operation");
        lowered.nodes.insert(node.id(), formula);
    }
    Ok((roots.iter().map(|root| lowered.of(root).node()).collect(), regions))
}

/// A primitive over its new inputs.
fn relinked(node: &Node, inputs: Vec<Formula>) -> Formula {
    use Elementwise::{Conj, Im, Re};
    let Some(first) = inputs.first() else { return node.into() };
    let rounded = match node.op {
        Op::Alias(_) => return first.clone(),
        Op::Cast => return first.to(node.dtype),
        Op::Map(op) if first.dtype.is_complex() && complex::is_function(op) => {
            return complex::function(op, &inputs).spread(&node.levels);
        }
        Op::Bordered { .. } => first.marks.rounded.filter(|chop| chop.format().has_zero()),
        Op::View { .. } | Op::Reshape | Op::Gather | Op::Map(Re | Im) => first.marks.rounded,
        Op::Map(Conj) => first.marks.rounded.filter(|chop| chop.format().has_negative_zero()),
        _ => node.marks.rounded,
    };
    let mut data = node.over(inputs.iter().map(Formula::node).collect::<Inputs>());
    data.marks.rounded = rounded;
    Node::from(data).into()
}

fn open(step: &Step) -> Result<Formula> {
    let is_promoted_at_once = step.operation.context.settings.promote() == Some(0);
    ensure!(!is_promoted_at_once, Invalid, "`promote` takes a count from 1, or `off`");
    Ok(match step.operation.kind {
        Kind::Map(Elementwise::Select) => moves::select(step),
        Kind::Map(Elementwise::Complex) => moves::from_parts(step),
        Kind::Map(op) if op.rule() == Rule::Test => moves::test(step, op),
        Kind::Concat => moves::concat(step),
        Kind::Convert => moves::convert(step, step.input(0), step.node.dtype),
        Kind::RoundTo(chop) => moves::round_to(step, chop),
        Kind::Operand(_) => masks::operand(step).0,
        Kind::Result => step.finish(step.input(0).to(step.operation.working)),

        Kind::Map(op) => elementwise::map(step, op, step.operands()),
        Kind::Square => elementwise::power(step, 2),
        Kind::Power(exponent) => elementwise::power(step, exponent),
        Kind::Clamp => {
            let operands = step.operands();
            elementwise::picked(step, operands[0].clamp(&operands[1], &operands[2]), &operands)
        }
        Kind::Arg => {
            let z = step.operand(0);
            elementwise::function(step, Elementwise::Atan2, &[z.im(), z.re()])
        }
        Kind::NormSqr => elementwise::squared_magnitude(step),
        Kind::Polar => elementwise::polar(step),

        Kind::Factors { .. } => unreachable!("the factors of a matrix product are a part of its sum"),
        Kind::Reduce(Combine::Sum) if step.node.inputs[0].is_factors() => step.finish(matrix::product(step)?),
        Kind::Reduce(Combine::Sum) | Kind::Scan(Combine::Sum) => {
            step.finish(parts::total_from(step, &Summand::of(step, 0), step.start(), step.direction()))
        }
        Kind::Scatter(op) => sums::scatter(step, op),
        Kind::Reduce(combine @ Combine::Prod) | Kind::Scan(combine) => {
            step.finish(Along::of(step).combined(combine, &step.operand(0).to(step.computing_type())))
        }
        // The result is one of the operand's values, so it needs no rounding.
        Kind::Reduce(combine) => {
            let (values, _) = masks::operand(step);
            Along::of(step).combined(combine, &values).known_as(values.marks.rounded).to(step.node.dtype)
        }
        Kind::Mean => statistics::mean(step),
        Kind::Statistic(statistic) => statistics::statistic(step, statistic),

        Kind::Quantize { format, spanned } => scaled::quantize(step, format, spanned),
        Kind::QuantizeWith(format) => scaled::quantize_with(step, format),
        Kind::Scales { format, spanned, part } => scaled::scales(step, format, spanned, part),
    })
}
