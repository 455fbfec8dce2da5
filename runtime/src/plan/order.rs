//! The order in which to multiply the factors of a contraction.

/// A bit per axis of a domain.
pub(crate) type AxisSet = u128;

/// Up to this many factors, every order is tried.
const EXHAUSTIVE: usize = 8;

pub(crate) fn members(mut set: AxisSet) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let axis = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(axis)
    })
}

pub(crate) fn first_axes(count: usize) -> AxisSet {
    !AxisSet::MAX.unbounded_shl(count as u32)
}

pub(crate) fn volume_of(set: AxisSet, domain: &[usize]) -> f64 {
    members(set).map(|axis| domain[axis] as f64).product()
}

/// Pairs to multiply, in order. Each product takes the next number after the factors.
pub(crate) fn cheapest(factors: &[AxisSet], kept: AxisSet, domain: &[usize]) -> Vec<(usize, usize)> {
    if factors.len() <= EXHAUSTIVE { exhaustive(factors, kept, domain) } else { greedy(factors, kept, domain) }
}

/// Finds the best way to form each subset of the factors, from the small ones up.
fn exhaustive(factors: &[AxisSet], kept: AxisSet, domain: &[usize]) -> Vec<(usize, usize)> {
    let all = (1usize << factors.len()) - 1;
    let union = |subset: usize| members(subset as AxisSet).fold(0, |axes, factor| axes | factors[factor]);
    let axes: Vec<AxisSet> = (0..=all).map(|subset| union(subset) & (kept | union(all & !subset))).collect();
    // For each subset, its cost and its first part.
    let mut best = vec![(0.0, 0); all + 1];
    for subset in (1..=all).filter(|subset| !subset.is_power_of_two()) {
        let parts = std::iter::successors(Some(subset), |&part| Some((part - 1) & subset).filter(|&next| next > 0));
        let splits = parts.filter(|&part| part < subset ^ part).map(|part| {
            (best[part].0 + best[subset ^ part].0 + volume_of(axes[part] | axes[subset ^ part], domain), part)
        });
        // In a tie, the order written wins.
        best[subset] = splits.min_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(&a.1))).unwrap_or_default();
    }
    fn list(subset: usize, best: &[(f64, usize)], factors: usize, pairs: &mut Vec<(usize, usize)>) -> usize {
        if subset.is_power_of_two() {
            return subset.ilog2() as usize;
        }
        let part = best[subset].1;
        let pair = (list(part, best, factors, pairs), list(subset ^ part, best, factors, pairs));
        pairs.push(pair);
        factors + pairs.len() - 1
    }
    let mut pairs = Vec::new();
    list(all, &best, factors.len(), &mut pairs);
    pairs
}

/// Takes the pair that shrinks the data most, preferring factors that share an axis.
fn greedy(factors: &[AxisSet], kept: AxisSet, domain: &[usize]) -> Vec<(usize, usize)> {
    let mut live: Vec<(usize, AxisSet)> = factors.iter().copied().enumerate().collect();
    let mut pairs = Vec::new();
    loop {
        let result = |a: usize, b: usize| {
            let others = live.iter().enumerate().filter(|&(other, _)| other != a && other != b);
            (live[a].1 | live[b].1) & others.fold(kept, |axes, (_, factor)| axes | factor.1)
        };
        let scored = (0..live.len()).flat_map(|b| (0..b).map(move |a| (a, b))).map(|(a, b)| {
            let growth = volume_of(result(a, b), domain) - volume_of(live[a].1, domain) - volume_of(live[b].1, domain);
            (live[a].1 & live[b].1 == 0, growth, a, b)
        });
        let Some((_, _, a, b)) = scored.min_by(|x, y| x.0.cmp(&y.0).then(x.1.total_cmp(&y.1))) else { return pairs };
        let product = (factors.len() + pairs.len(), result(a, b));
        pairs.push((live[a].0, live[b].0));
        live.remove(b);
        live[a] = product;
    }
}
