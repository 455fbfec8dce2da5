//! Simulated annealing over orders of elimination. Its seed and its length are fixed, so its result is too.

use super::outline::Outline;

/// Larger graphs keep the best of their starting orders.
const MOST_VERTICES: usize = 512;
/// The steps of the whole search, each of which visits one edge. They take under a second.
const STEPS: u64 = 200_000_000;
const RESTARTS: u64 = 6;

/// The best order found from `starts`, the first of which is the cheapest.
pub(super) fn improve(outline: &Outline, starts: &[Vec<usize>]) -> Vec<usize> {
    match outline.sizes.len() {
        _ if starts[0].len() < 2 => starts[0].clone(),
        0..=128 => anneal::<2>(outline, starts),
        129..=MOST_VERTICES => anneal::<{ MOST_VERTICES / 64 }>(outline, starts),
        _ => starts[0].clone(),
    }
}

fn anneal<const WORDS: usize>(outline: &Outline, starts: &[Vec<usize>]) -> Vec<usize> {
    let (mut graph, mut random) = (BitGraph::<WORDS>::new(outline), fastrand::Rng::with_seed(0));
    let (mut best, mut least) = (starts[0].clone(), graph.cost(&starts[0]));
    let len = best.len();
    // A small graph has few orders.
    let budget = (STEPS / RESTARTS).min(20 * (len as u64).pow(4));
    for start in starts.iter().take(2).cycle().take(RESTARTS as usize) {
        let (mut order, first_step) = (start.clone(), graph.steps);
        let (mut cost, heat) = (graph.cost(&order), 0.4 * least / len as f64);
        while graph.steps - first_step < budget {
            let temperature = heat * (1.0 - (graph.steps - first_step) as f64 / budget as f64);
            let (from, to) = (random.usize(..len), random.usize(..len));
            relocate(&mut order, from, to);
            let new = graph.cost(&order);
            if new <= cost - temperature * random.f64().ln() {
                cost = new;
            } else {
                relocate(&mut order, to, from);
            }
            if cost < least {
                (best, least) = (order.clone(), cost);
            }
        }
    }
    best
}

fn relocate(order: &mut [usize], from: usize, to: usize) {
    if from < to { order[from..=to].rotate_left(1) } else { order[to..=from].rotate_right(1) }
}

/// An outline as sets of bits, which a whole order runs on in about a microsecond.
struct BitGraph<'a, const WORDS: usize> {
    outline: &'a Outline,
    /// Per vertex, its sources and its targets: at the start, and now.
    initial: Vec<[[u64; WORDS]; 2]>,
    neighbours: Vec<[[u64; WORDS]; 2]>,
    /// By source and target, valid where there is an edge; empty if every vertex is a scalar.
    entries: Vec<f64>,
    steps: u64,
}

fn for_each_member<const WORDS: usize>(set: [u64; WORDS], mut visit: impl FnMut(usize)) {
    for (word, mut bits) in set.into_iter().enumerate() {
        while bits != 0 {
            visit(64 * word + bits.trailing_zeros() as usize);
            bits &= bits - 1;
        }
    }
}

impl<'a, const WORDS: usize> BitGraph<'a, WORDS> {
    fn new(outline: &'a Outline) -> Self {
        let count = outline.sizes.len();
        let mut initial = vec![[[0; WORDS]; 2]; count];
        for &(source, target, _) in &outline.edges {
            initial[target][0][source / 64] |= 1 << (source % 64);
            initial[source][1][target / 64] |= 1 << (target % 64);
        }
        let entries = if outline.is_scalar() { Vec::new() } else { vec![0.0; count * count] };
        Self { outline, neighbours: initial.clone(), initial, entries, steps: 0 }
    }

    fn cost(&mut self, order: &[usize]) -> f64 {
        let (count, is_scalar) = (self.initial.len(), self.entries.is_empty());
        self.neighbours.copy_from_slice(&self.initial);
        self.outline
            .edges
            .iter()
            .filter(|_| !is_scalar)
            .for_each(|&(source, target, entries)| self.entries[source * count + target] = entries);
        let mut total = 0.0;
        for &vertex in order {
            let (own, mut degrees) = (self.neighbours[vertex], [0, 0]);
            total += if is_scalar { 0.0 } else { self.weigh(vertex) };
            for side in 0..2 {
                for_each_member(own[side], |other| {
                    let facing = &mut self.neighbours[other][1 - side];
                    facing.iter_mut().zip(own[1 - side]).for_each(|(word, more)| *word |= more);
                    facing[vertex / 64] &= !(1 << (vertex % 64));
                    degrees[side] += 1;
                });
            }
            total += if is_scalar { (degrees[0] * degrees[1]) as f64 } else { 0.0 };
            self.steps += (1 + degrees[0] + degrees[1]) * (WORDS as u64).div_ceil(4)
                + if is_scalar { 0 } else { 2 * degrees[0] * degrees[1] };
        }
        total
    }

    /// The cost of eliminating a vertex of a graph of tensors, whose entries it brings up to date.
    fn weigh(&mut self, vertex: usize) -> f64 {
        let (count, [sources, targets], mut total) = (self.initial.len(), self.neighbours[vertex], 0.0);
        for_each_member(sources, |source| {
            for_each_member(targets, |target| {
                let muls = self.entries[source * count + vertex] * self.entries[vertex * count + target]
                    / self.outline.sizes[vertex];
                let exists = self.neighbours[source][1][target / 64] >> (target % 64) & 1 == 1;
                let entries = &mut self.entries[source * count + target];
                *entries = self.outline.joined(source, target, if exists { *entries } else { 0.0 }, muls);
                total += muls;
            });
        });
        total
    }
}
