//! Choosing an order of elimination, on an outline of the graph that holds only sizes.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::choices::Elimination;
use super::outline::Outline;
use super::search;
use crate::error::{Result, ensure, error};

/// Orders of `inner`, which are those of the `numbered` vertices that are no output. The cheapest is the one to use.
pub(super) fn candidates(
    elimination: &Elimination,
    inner: &[usize],
    numbered: Range<usize>,
    outline: impl FnOnce() -> Outline,
) -> Result<Vec<Vec<usize>>> {
    let reversed = || inner.iter().rev().copied().collect::<Vec<_>>();
    Ok(vec![match elimination {
        Elimination::Forward => inner.to_vec(),
        Elimination::Reverse => reversed(),
        Elimination::Markowitz => markowitz(&outline(), inner),
        Elimination::Search => {
            let outline = outline();
            let mut starts = vec![markowitz(&outline, inner), reversed(), inner.to_vec()];
            starts.sort_by_cached_key(|order| Simulation::new(&outline).cost(order).to_bits());
            let found = search::improve(&outline, &starts);
            if !outline.is_scalar() {
                // The outline of a graph of tensors only estimates its costs.
                return Ok([vec![found], starts].concat());
            }
            found
        }
        Elimination::Order(numbers) => {
            let (mut left, mut order): (BTreeSet<usize>, _) = (inner.iter().copied().collect(), Vec::new());
            for &number in numbers {
                ensure!(
                    (1..=numbered.len()).contains(&number),
                    Invalid,
                    "there is no vertex {number}; they are 1 to {}",
                    numbered.len()
                );
                let vertex = numbered.start + number - 1;
                // An output is never eliminated, so it may be listed or not.
                if inner.binary_search(&vertex).is_ok() {
                    ensure!(left.remove(&vertex), Invalid, "the order names vertex {number} twice");
                    order.push(vertex);
                }
            }
            let missing = |vertex: &usize| {
                error!(
                    Invalid,
                    "the order leaves out vertex {}; it needs all but the outputs",
                    vertex + 1 - numbered.start
                )
            };
            left.first().map_or(Ok(order), |vertex| Err(missing(vertex)))?
        }
    }])
}

fn markowitz(outline: &Outline, inner: &[usize]) -> Vec<usize> {
    let (mut simulation, mut order) = (Simulation::new(outline), Vec::new());
    let mut is_pending = vec![false; outline.sizes.len()];
    inner.iter().for_each(|&vertex| is_pending[vertex] = true);
    // The bits of a float that is not negative order as it does. An entry whose cost has changed since is skipped.
    let entry = |simulation: &Simulation, vertex: usize| (Reverse(simulation.cost_of(vertex).to_bits()), vertex);
    let mut queue: BinaryHeap<_> = inner.iter().map(|&vertex| entry(&simulation, vertex)).collect();
    while let Some(cheapest @ (_, vertex)) = queue.pop() {
        if is_pending[vertex] && cheapest == entry(&simulation, vertex) {
            is_pending[vertex] = false;
            order.push(vertex);
            let neighbours = simulation.eliminate(vertex);
            queue.extend(
                neighbours.into_iter().filter(|&other| is_pending[other]).map(|other| entry(&simulation, other)),
            );
        }
    }
    order
}

/// An outline whose vertices are being eliminated.
struct Simulation<'a> {
    outline: &'a Outline,
    /// Per vertex, its incoming and then its outgoing edges, and the entries of each kind in all.
    edges: Vec<[FxHashMap<usize, f64>; 2]>,
    totals: Vec<[f64; 2]>,
}

impl<'a> Simulation<'a> {
    fn new(outline: &'a Outline) -> Self {
        let count = outline.sizes.len();
        let mut simulation = Self { outline, edges: vec![Default::default(); count], totals: vec![[0.0; 2]; count] };
        outline.edges.iter().for_each(|&(source, target, entries)| simulation.set(source, target, entries));
        simulation
    }

    /// No entries removes the edge.
    fn set(&mut self, source: usize, target: usize, entries: f64) {
        for (side, (own, other)) in [(target, source), (source, target)].into_iter().enumerate() {
            let edges = &mut self.edges[own][side];
            let before = if entries > 0.0 { edges.insert(other, entries) } else { edges.remove(&other) };
            self.totals[own][side] += entries - before.unwrap_or(0.0);
        }
    }

    fn cost_of(&self, vertex: usize) -> f64 {
        (self.totals[vertex][0] * self.totals[vertex][1] / self.outline.sizes[vertex]).abs()
    }

    /// Gives the vertices that it was joined to.
    fn eliminate(&mut self, vertex: usize) -> Vec<usize> {
        let [sources, targets] = std::mem::take(&mut self.edges[vertex]);
        for (&source, earlier) in &sources {
            self.set(source, vertex, 0.0);
            for (&target, later) in &targets {
                let before = self.edges[target][0].get(&source).copied().unwrap_or(0.0);
                self.set(
                    source,
                    target,
                    self.outline.joined(source, target, before, earlier * later / self.outline.sizes[vertex]),
                );
            }
        }
        targets.keys().for_each(|&target| self.set(vertex, target, 0.0));
        sources.into_keys().chain(targets.into_keys()).collect()
    }

    fn cost(mut self, order: &[usize]) -> f64 {
        order.iter().map(|&vertex| (self.cost_of(vertex), self.eliminate(vertex)).0).sum()
    }
}
