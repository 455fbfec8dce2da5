//! Builds the graph of partial derivatives, and eliminates its vertices.

use std::collections::{BTreeMap, BTreeSet};

use super::choices::{Cost, Elimination};
use super::edge::{Derivative, Vertex};
use super::order;
use super::outline::Outline;
use super::partials::{Softmax, partial};
use super::position::Position;
use super::term::Term;
use crate::diff::slopes::{Forward, is_flat, kind_of};
use crate::dim::Dim;
use crate::error::{Result, Site, ensure};
use crate::expr::{Expr, Math, Value, plainly};
use crate::graph::{Context, Identity, Kind, Node, NodeMap, Op, in_order, rename};
use crate::rounding::Absorbed;
use crate::sparse::{Linear, Listed, volume};

/// By output and input, over their positional axes. A block that is 0 is left out.
type Blocks = BTreeMap<(usize, usize), Block>;

pub(super) enum Block {
    Linear(Linear),
    Listed(Listed),
}

pub(super) struct Derivatives {
    pub blocks: Blocks,
    pub cost: Cost,
    pub order: Vec<usize>,
}

/// The inputs come first, then the vertices in their order, then one for each output that is read again.
#[derive(Clone, Default)]
struct Graph {
    vertices: Vec<Vertex>,
    /// Per vertex, by source.
    incoming: Vec<BTreeMap<usize, Derivative>>,
    outgoing: Vec<BTreeSet<usize>>,
    cost: Cost,
}

pub(super) fn differentiate(
    inputs: &[Node],
    outputs: &[Node],
    elimination: &Elimination,
    context: Context,
) -> Result<Derivatives> {
    let mut graph = Graph::default();
    let ends = graph.build(inputs, outputs, context)?;
    let numbered = graph.vertices.len();
    let sinks = graph.sinks(&ends, outputs, inputs.len())?;
    let is_sink: BTreeSet<usize> = sinks.iter().flatten().copied().collect();
    let inner: Vec<usize> = (inputs.len()..numbered).filter(|vertex| !is_sink.contains(vertex)).collect();
    let orders = order::candidates(elimination, &inner, inputs.len()..numbered, || graph.outline())?;
    let run = |(mut graph, order): (Graph, &Vec<usize>)| {
        order.iter().try_for_each(|&vertex| graph.eliminate(vertex))?;
        let blocks = graph.blocks(&sinks, inputs, outputs)?;
        let order = order.iter().map(|vertex| vertex + 1 - inputs.len()).collect();
        Ok(Derivatives { blocks, cost: graph.cost, order })
    };
    let results = std::iter::repeat_n(graph, orders.len()).zip(&orders).map(run);
    let muls = |result: &Result<Derivatives>| result.as_ref().map_or(usize::MAX, |derivatives| derivatives.cost.muls);
    results.min_by_key(muls).expect("every elimination has an order")
}

/// Turns the leading axes, which are the dims of the output and of the input, into a batch.
fn per_entry(linear: Linear, out_dims: &[Dim], primal_dims: &[Dim]) -> Result<Linear> {
    let ((out_batch, out), (primal_batch, primal)) =
        (linear.out.split_at(out_dims.len()), linear.primal.split_at(primal_dims.len()));
    let batch: Vec<(&Dim, &Dim)> = out_batch.iter().zip(out_dims).chain(primal_batch.iter().zip(primal_dims)).collect();
    for &(axis, dim) in &batch {
        let is_apart = dim.size() == Some(1) || batch.iter().all(|other| other.1 != dim || other.0 == axis);
        ensure!(
            is_apart,
            BadAxis,
            "the function mixes the entries along `{dim}`, so they have no Jacobian each; `order` the input first"
        );
    }
    let new = |own: &Dim| batch.iter().find(|entry| entry.0 == own).map_or(own, |entry| entry.1).clone();
    let values =
        linear.values.map(|values| rename(values.into_node()?, new, Site::caller()).map(Expr::from)).transpose()?;
    // An axis that is paired with another dim of the batch, or with a positional axis, is 0 off that diagonal.
    let mut diagonals = Vec::new();
    let mut unpaired = |axis: &Dim, dim: Option<&Dim>| {
        let Some(&(_, first)) = batch.iter().find(|entry| entry.0 == axis) else { return axis.clone() };
        let own = dim.cloned().unwrap_or_else(|| Dim::sized("axis", volume([axis])));
        diagonals.extend((own != *first).then(|| own.expr().eq(first)));
        own
    };
    batch.iter().for_each(|&(axis, dim)| drop(unpaired(axis, Some(dim))));
    let [out, primal] = [out, primal].map(|axes| axes.iter().map(|axis| unpaired(axis, None)).collect());
    let values = diagonals
        .iter()
        .fold(values, |values, on_diagonal| Some(on_diagonal.select(values.unwrap_or_else(|| 1.0.into()), 0)));
    Ok(Linear { out, primal, values })
}

impl Graph {
    fn add_vertex(&mut self, vertex: Vertex) -> usize {
        self.vertices.push(vertex);
        self.incoming.push(BTreeMap::new());
        self.outgoing.push(BTreeSet::new());
        self.vertices.len() - 1
    }

    fn connect(&mut self, source: usize, target: usize) -> &mut Derivative {
        self.outgoing[source].insert(target);
        self.incoming[target].entry(source).or_default()
    }

    /// Makes a vertex of each operation on the way from an input to an output, and gives each output's.
    fn build(&mut self, inputs: &[Node], outputs: &[Node], context: Context) -> Result<Vec<Option<usize>>> {
        let nodes = in_order(outputs)?;
        let absorbed = Absorbed::among(&nodes, outputs);
        // What an output depends on only through a comparison, say, is no vertex.
        let mut matters: NodeMap<()> = outputs.iter().map(|output| (output.id(), ())).collect();
        for node in nodes.iter().rev() {
            if matters.contains_key(&node.id()) {
                matters.extend(
                    node.inputs
                        .iter()
                        .enumerate()
                        .filter(|(position, _)| !is_flat(node, *position))
                        .map(|(_, input)| (input.id(), ())),
                );
            }
        }
        let mut numbers = NodeMap::default();
        for input in inputs {
            numbers.insert(input.id(), self.add_vertex(Vertex::of(input)?));
        }
        for node in nodes.into_iter().filter(|node| matters.contains_key(&node.id())) {
            let sources = node.inputs.iter().enumerate().filter(|(position, _)| !is_flat(node, *position));
            let mut sources: Vec<(usize, usize)> =
                sources.filter_map(|(position, input)| Some((position, *numbers.get(&input.id())?))).collect();
            // Nothing flows through a value with no elements.
            sources.retain(|&(_, source)| volume(&self.vertices[source].dims) > 0);
            let Some(&(_, first)) = sources.first() else { continue };
            ensure!(
                !node.dtype.is_complex(),
                DType,
                "the function goes through complex numbers, and a `Jacobian` is of real ones; use `gradient` or `tangent`"
            );
            ensure!(
                !matches!(node.op, Op::Alias(Identity::Hook(_))),
                Invalid,
                "`on_backward` changes a gradient, and a `Jacobian` has none; use `gradient`"
            );
            let number = if is_identity(node) {
                first
            } else {
                self.add_operation(&Forward::new(node, &absorbed, context), Vertex::of(node)?, &sources)?
            };
            numbers.insert(node.id(), number);
        }
        Ok(outputs.iter().map(|output| numbers.get(&output.id()).copied()).collect())
    }

    /// Adds a vertex with its edges from `sources`, each of which is the position of an input and its vertex.
    fn add_operation(&mut self, forward: &Forward, vertex: Vertex, sources: &[(usize, usize)]) -> Result<usize> {
        if volume(&vertex.dims) == 0 {
            return Ok(self.add_vertex(vertex));
        }
        if let Some(Softmax { row, to_row, from_row, direct, identity }) = Softmax::of(forward, &vertex)? {
            // The two paths part and meet inside the operation, where nothing is rounded.
            let inside = Vertex { is_inner: true, ..vertex.clone() };
            let [entry, row, exit, result] =
                [inside.clone(), row, inside, vertex].map(|vertex| self.add_vertex(vertex));
            let edges = [
                (sources[0].1, entry, identity.clone()),
                (entry, row, to_row),
                (row, exit, from_row),
                (entry, exit, direct),
                (exit, result, identity),
            ];
            for (source, target, term) in edges {
                self.connect(source, target).0.push(term);
            }
            return Ok(result);
        }
        let target = self.add_vertex(vertex);
        for &(position, source) in sources {
            let term = partial(forward, &self.vertices[target], position)?;
            self.connect(source, target).add(term, &mut Cost::default())?;
        }
        Ok(target)
    }

    /// The vertex that is left for each output: its own, or a copy if that one is needed for something else.
    fn sinks(&mut self, ends: &[Option<usize>], outputs: &[Node], inputs: usize) -> Result<Vec<Option<usize>>> {
        let mut counts = vec![0; self.vertices.len()];
        ends.iter().flatten().for_each(|&end| counts[end] += 1);
        let mut sink = |end: usize, output: &Node| {
            if end >= inputs && counts[end] == 1 && self.outgoing[end].is_empty() {
                return Ok(end);
            }
            let copy = self.add_vertex(Vertex::of(output)?);
            let primal = self.vertices[copy].dims.iter().map(Position::dim).collect();
            self.connect(end, copy).0.push(Term { primal, ..Term::default() });
            Ok(copy)
        };
        ends.iter().zip(outputs).map(|(end, output)| end.map(|end| sink(end, output)).transpose()).collect()
    }

    /// Takes the edges that are left, from the inputs to the sinks.
    fn blocks(&mut self, sinks: &[Option<usize>], inputs: &[Node], outputs: &[Node]) -> Result<Blocks> {
        let mut blocks = Blocks::new();
        for (output, sink) in sinks.iter().enumerate().filter_map(|(output, sink)| Some((output, (*sink)?))) {
            for (input, edge) in std::mem::take(&mut self.incoming[sink]) {
                let (target, source) = (&self.vertices[sink], &self.vertices[input]);
                if let Some(list) = edge.as_list(target, source) {
                    blocks.insert((output, input), Block::Listed(list));
                } else if let Some(linear) = edge.into_linear(target, source, &mut self.cost)? {
                    let block = per_entry(linear, &outputs[output].levels.dims, &inputs[input].levels.dims)?;
                    blocks.insert((output, input), Block::Linear(block));
                }
            }
        }
        Ok(blocks)
    }

    fn outline(&self) -> Outline {
        let edges = self.incoming.iter().enumerate().flat_map(|(target, edges)| {
            edges.iter().map(move |(&source, edge)| (source, target, edge.entries(&self.vertices[target]).max(1.0)))
        });
        Outline {
            sizes: self.vertices.iter().map(|vertex| volume(&vertex.dims).max(1) as f64).collect(),
            edges: edges.collect(),
        }
    }

    /// Joins each source of `vertex` to each of its targets by the product of the two edges.
    fn eliminate(&mut self, vertex: usize) -> Result<()> {
        let (sources, targets) =
            (std::mem::take(&mut self.incoming[vertex]), std::mem::take(&mut self.outgoing[vertex]));
        for &source in sources.keys() {
            self.outgoing[source].remove(&vertex);
        }
        for target in targets {
            let later = self.incoming[target].remove(&vertex).unwrap_or_default();
            let later = self.stored(later, vertex, self.outgoing[target].is_empty());
            for (&source, earlier) in &sources {
                let earlier = self.stored(earlier.clone(), vertex, self.incoming[source].is_empty());
                if self.vertices[source].is_inner || self.vertices[target].is_inner {
                    plainly(|| self.join([source, vertex, target], &earlier, &later))?;
                    let edge = self.connect(source, target);
                    edge.0 = std::mem::take(&mut edge.0).into_iter().map(|term| term.map_value(as_inner)).collect();
                } else {
                    self.join([source, vertex, target], &earlier, &later)?;
                }
            }
        }
        Ok(())
    }

    /// An edge that reaches an output or an input is the gradient or the tangent of `vertex`, and so has its dtype.
    fn stored(&self, edge: Derivative, vertex: usize, is_whole: bool) -> Derivative {
        let Vertex { dtype, is_inner, .. } = self.vertices[vertex];
        if !is_whole || !dtype.is_half() || is_inner {
            return edge;
        }
        Derivative(edge.0.into_iter().map(|term| term.map_value(|value| value.to(dtype).to(dtype.working()))).collect())
    }

    /// Adds the product of two edges that meet at a vertex to the edge around it.
    fn join(&mut self, [source, vertex, target]: [usize; 3], earlier: &Derivative, later: &Derivative) -> Result<()> {
        let mut sum = std::mem::take(self.connect(source, target));
        for later in &later.0 {
            for earlier in &earlier.0 {
                let (term, muls) = later.after(earlier, &self.vertices[vertex].dims)?;
                self.cost.muls = self.cost.muls.saturating_add(muls);
                sum.add(term, &mut self.cost)?;
            }
        }
        sum.tidy(&self.vertices[source], &mut self.cost)?;
        *self.connect(source, target) = sum;
        Ok(())
    }
}

/// Whether an operation has slope 1 and needs no vertex. A value that is narrowed has one, for its derivatives are too.
fn is_identity(node: &Node) -> bool {
    let is_narrowed = node.dtype.is_half() && node.dtype != node.inputs[0].dtype;
    let passes = |kind: Kind| {
        matches!(kind, Kind::Convert | Kind::RoundTo(_) | Kind::Quantize { .. } | Kind::Operand(_) | Kind::Result)
    };
    !is_narrowed && kind_of(node).is_some_and(|(kind, _)| passes(kind))
}

fn as_inner(value: Expr) -> Expr {
    Expr::of(value.into_node().map(|node| if node.is_inner { node } else { node.relabel(|data| data.is_inner = true) }))
}
