//! The cheapest choice for each region that keeps a loss within a limit, from few measurements of it.
//!
//! Each region is measured alone under each option. A model of how those harms add up ranks whole choices, a bisection
//! finds the cheapest in that ranking that passes, and single changes and trades then use up what room is left.

use rustc_hash::FxHashMap;

use crate::error::Result;

/// Harms add up as a norm of one of these powers: 1 if they pull the same way, and 2 if they are independent.
const POWERS: [f64; 4] = [1.0, 0.5, 1.5, 2.0];
/// The most choices that the ranking holds.
const MOST_RANKED: usize = 1024;
/// The most runs after the bisection, and the most of those in a row that may fail.
const MOST_REFINEMENTS: usize = 64;
const PATIENCE: usize = 10;
/// The most changes in each direction that are paired into trades.
const MOST_PAIRED: usize = 64;
/// How far past the limit the model may put a change that is still worth a run.
const OPTIMISM: f64 = 1.1;

/// An option for each region. The last option leaves a region as it is.
pub(super) type Choice = Vec<usize>;

pub(super) struct Search<'a> {
    /// By region and option.
    costs: Vec<Vec<f64>>,
    limit: f64,
    /// The loss with every region as it is.
    base: f64,
    measure: &'a mut dyn FnMut(&Choice) -> Result<f64>,
    losses: FxHashMap<Choice, f64>,
    /// The cheapest choice that has passed.
    best: Choice,
}

pub(super) struct Found {
    pub choice: Choice,
    pub loss: f64,
    /// By region and option: what the loss rises by with that one change.
    pub rises: Vec<Vec<f64>>,
}

/// One region's move to another option.
#[derive(Clone, Copy)]
struct Move {
    region: usize,
    option: usize,
    saving: f64,
    harm: f64,
}

/// A choice for the first few regions.
#[derive(Clone, Copy)]
struct Partial {
    cost: f64,
    harm: f64,
    option: usize,
    /// Its position among those for one region fewer.
    parent: usize,
}

/// The most measurements for this many regions, and candidates for each.
pub(super) fn most_runs(regions: usize, candidates: usize) -> usize {
    (regions + 1) * candidates + MOST_RANKED.ilog2() as usize + 1 + refinements(regions, candidates)
}

fn refinements(regions: usize, candidates: usize) -> usize {
    (regions * candidates + 4).min(MOST_REFINEMENTS)
}

impl<'a> Search<'a> {
    /// There is at least one region, and `base` is within the limit.
    pub fn new(
        costs: Vec<Vec<f64>>,
        base: f64,
        limit: f64,
        measure: &'a mut dyn FnMut(&Choice) -> Result<f64>,
    ) -> Self {
        let best = vec![costs[0].len() - 1; costs.len()];
        Self { losses: FxHashMap::from_iter([(best.clone(), base)]), costs, limit, base, measure, best }
    }

    pub fn run(mut self) -> Result<Found> {
        let (untouched, options) = (self.best.clone(), self.costs[0].len());
        let mut rises = vec![vec![0.0; options]; untouched.len()];
        for (region, rises) in rises.iter_mut().enumerate() {
            for (option, rise) in rises.iter_mut().enumerate() {
                let mut choice = untouched.clone();
                choice[region] = option;
                *rise = self.loss(choice)? - self.base;
            }
        }
        let power = self.fitted_power(&rises)?;
        let harms: Vec<Vec<f64>> =
            rises.iter().map(|own| own.iter().map(|&rise| harm(rise, power)).collect()).collect();
        self.bisect(&ranking(&self.costs, &harms))?;
        self.refine(&harms, power)?;
        Ok(Found { loss: self.losses[&self.best], choice: self.best, rises })
    }

    fn cost(&self, choice: &Choice) -> f64 {
        self.costs.iter().zip(choice).map(|(costs, &option)| costs[option]).sum()
    }

    /// Infinite if it is NaN.
    fn loss(&mut self, choice: Choice) -> Result<f64> {
        if let Some(&loss) = self.losses.get(&choice) {
            return Ok(loss);
        }
        let loss = Some((self.measure)(&choice)?).filter(|loss| !loss.is_nan()).unwrap_or(f64::INFINITY);
        if loss <= self.limit && self.cost(&choice) < self.cost(&self.best) {
            self.best.clone_from(&choice);
        }
        self.losses.insert(choice, loss);
        Ok(loss)
    }

    /// The power that best explains the loss with every region under one option.
    fn fitted_power(&mut self, rises: &[Vec<f64>]) -> Result<f64> {
        let mut misfits = POWERS.map(|power| (0.0, power));
        for option in 0..rises[0].len() - 1 {
            let measured = self.loss(vec![option; rises.len()])? - self.base;
            for (misfit, power) in &mut misfits {
                let predicted = rises.iter().map(|own| harm(own[option], *power)).sum::<f64>().powf(power.recip());
                *misfit += Some((predicted / measured).ln().abs()).filter(|gap| gap.is_finite()).unwrap_or(0.0);
            }
        }
        Ok(misfits.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).map_or(1.0, |best| best.1))
    }

    fn bisect(&mut self, mut ranked: &[Choice]) -> Result<()> {
        while !ranked.is_empty() {
            let (cheaper, rest) = ranked.split_at(ranked.len() / 2);
            let is_beaten = self.cost(&rest[0]) >= self.cost(&self.best);
            ranked = if is_beaten || self.loss(rest[0].clone())? <= self.limit { cheaper } else { &rest[1..] };
        }
        Ok(())
    }

    fn refine(&mut self, harms: &[Vec<f64>], power: f64) -> Result<()> {
        let mut failures = 0;
        for _ in 0..refinements(harms.len(), harms[0].len() - 1) {
            let used = harm((self.losses[&self.best] - self.base).max(0.0), power);
            let Some(choice) = self.next_try(harms, harm(OPTIMISM * (self.limit - self.base), power) - used) else {
                break;
            };
            failures = if self.loss(choice)? <= self.limit { 0 } else { failures + 1 };
            if failures == PATIENCE {
                break;
            }
        }
        Ok(())
    }

    /// An untried choice that is cheaper than the best: the cheapest that adds at most `room`, or the least harmful.
    fn next_try(&self, harms: &[Vec<f64>], room: f64) -> Option<Choice> {
        let moves = self.best.iter().enumerate().flat_map(|(region, &now)| {
            let (costs, harms) = (&self.costs[region], &harms[region]);
            (0..costs.len()).filter(move |&option| option != now).map(move |option| Move {
                region,
                option,
                saving: costs[now] - costs[option],
                harm: harms[option] - harms[now],
            })
        });
        let (mut down, mut up): (Vec<Move>, Vec<Move>) = moves.partition(|own| own.saving > 0.0);
        down.sort_by(|a, b| (a.harm / a.saving).total_cmp(&(b.harm / b.saving)));
        up.sort_by(|a, b| (b.harm / b.saving).total_cmp(&(a.harm / a.saving)));
        let mut tries: Vec<Vec<Move>> = down.iter().map(|&own| vec![own]).collect();
        for &first in down.iter().take(MOST_PAIRED) {
            let trades =
                up.iter().take(MOST_PAIRED).filter(|own| own.region != first.region && own.saving > -first.saving);
            tries.extend(trades.map(|&second| vec![first, second]));
        }
        let rank = |moves: &[Move]| {
            let (saving, harm) = moves.iter().fold((0.0, 0.0), |sum, own| (sum.0 + own.saving, sum.1 + own.harm));
            if harm <= room { (false, -saving) } else { (true, harm) }
        };
        tries.sort_by(|a, b| rank(a).0.cmp(&rank(b).0).then(rank(a).1.total_cmp(&rank(b).1)));
        let applied = |moves: Vec<Move>| {
            let mut choice = self.best.clone();
            moves.iter().for_each(|own| choice[own.region] = own.option);
            choice
        };
        tries.into_iter().map(applied).find(|choice| !self.losses.contains_key(choice))
    }
}

/// A change that happens to lower the loss disturbs it no less. A harm stays finite, so that it can be taken away.
fn harm(rise: f64, power: f64) -> f64 {
    rise.abs().powf(power).min(f64::MAX.sqrt())
}

/// The choices that no other beats in both cost and harm, cheapest first. If there are too many, they are thinned.
fn ranking(costs: &[Vec<f64>], harms: &[Vec<f64>]) -> Vec<Choice> {
    let mut layers = vec![vec![Partial { cost: 0.0, harm: 0.0, option: 0, parent: 0 }]];
    for (costs, harms) in costs.iter().zip(harms) {
        let mut layer = Vec::new();
        for (parent, earlier) in layers[layers.len() - 1].iter().enumerate() {
            let longer = |option: usize| Partial {
                cost: earlier.cost + costs[option],
                harm: earlier.harm + harms[option],
                option,
                parent,
            };
            layer.extend((0..costs.len()).map(longer));
        }
        layer.sort_by(|a, b| a.cost.total_cmp(&b.cost).then(a.harm.total_cmp(&b.harm)));
        layer.dedup_by(|dearer, kept| dearer.harm >= kept.harm);
        let (count, last) = (layer.len().min(MOST_RANKED), layer.len() - 1);
        layers.push((0..count).map(|k| layer[k * last / (count - 1).max(1)]).collect());
    }
    let choice = |mut position: usize| {
        let mut choice = vec![0; costs.len()];
        for (option, layer) in choice.iter_mut().zip(&layers[1..]).rev() {
            (*option, position) = (layer[position].option, layer[position].parent);
        }
        choice
    };
    (0..layers[costs.len()].len()).map(choice).collect()
}
