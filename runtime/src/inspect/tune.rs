//! Choosing the settings of each region, within a limit on a loss.

use std::fmt;
use std::sync::Arc;

use dimprec_names::Key;

use super::search::{Choice, Found, Search, most_runs};
use super::table::{scientific, write_table};
use crate::error::{Result, blaming, ensure};
use crate::format::{Chop, Quantizer};
use crate::precision::{Change, Policy, Recipe, Settings, Survey};

/// Of two candidates with as many bits, this makes the earlier one the cheaper.
const BITS_PER_PLACE: f64 = 1e-3;

/// What [`tune`] has found. It prints as a table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tuning {
    /// A line for each region that got a candidate.
    pub recipe: Recipe,
    /// The loss, as it was measured under the recipe.
    pub loss: f64,
    /// The loss with no recipe.
    pub base_loss: f64,
    /// How often the closure ran.
    pub runs: usize,
    /// The innermost regions, in the order that they were first entered.
    pub regions: Vec<TuningRow>,
}

/// One region of a [`Tuning`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TuningRow {
    /// Its path.
    pub region: &'static str,
    /// Its share of the flops of all the regions.
    pub share: f64,
    /// For each candidate, what the loss rises by when this region alone has it.
    pub sensitivities: Vec<f64>,
    /// The candidate that it got, if any.
    pub choice: Option<Settings>,
    /// The bits of a value under that.
    pub bits: f64,
}

/// How far [`tune_with`] has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The runs so far.
    pub runs: usize,
    /// The most that there will be. It often takes fewer.
    pub most_runs: usize,
    /// The loss of the latest.
    pub loss: f64,
}

/// Gives each innermost region of `loss` the cheapest of `candidates` that it can, or none, so that the loss stays
/// within `limit`.
///
/// The candidates come cheapest first. A region costs its flops times the bits of its factors, or else of its chop,
/// its accumulator or the default dtype. It takes one run for each region and candidate, and a few dozen more.
///
/// ```
/// # use dimprec::prelude::*;
/// let (x, rough, fine) = (tensor![1.0, 1.0], tensor![2.0, 4.1], tensor![1.2, 2.4]);
/// let part = |name: &str, w: &Tensor| prec!(name = name => dims!((x * w).sum(0)))?.item::<f64>();
/// let error = || Ok((part("rough", &rough)? - 6.1).abs() + (part("fine", &fine)? - 3.6).abs());
/// let tuning = tune(&["factors = e2m1".parse()?, "factors = fp16".parse()?], 0.2, error)?;
/// assert_eq!(tuning.recipe.to_string(), "rough: factors = e2m1\nfine: factors = fp16\n");
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If `loss` fails, enters no region, or is past the limit with no recipe.
#[track_caller]
pub fn tune(candidates: &[Settings], limit: f64, loss: impl FnMut() -> Result<f64>) -> Result<Tuning> {
    tune_with(candidates, limit, loss, |_| {})
}

/// As [`tune`], and tells `follow` of each run.
///
/// # Errors
/// As [`tune`].
#[track_caller]
pub fn tune_with(
    candidates: &[Settings],
    limit: f64,
    mut loss: impl FnMut() -> Result<f64>,
    mut follow: impl FnMut(Progress),
) -> Result<Tuning> {
    blaming(|| search(candidates, limit, &mut loss, &mut follow))
}

fn search(
    candidates: &[Settings],
    limit: f64,
    loss: &mut dyn FnMut() -> Result<f64>,
    follow: &mut dyn FnMut(Progress),
) -> Result<Tuning> {
    ensure!(
        !candidates.iter().any(|own| own.sets(Key::Name)),
        Invalid,
        "a candidate cannot rename a region; remove `name`"
    );
    let mut under = |change: Change| {
        let _scope = change.enter();
        loss()
    };
    let survey = Arc::<Survey>::default();
    let (base_loss, regions) = (under(Change::current().surveyed(survey.clone()))?, survey.innermost());
    ensure!(
        !regions.is_empty(),
        Invalid,
        "the loss enters no region; name some with `prec!(name = \"..\" => ..)` inside it"
    );
    ensure!(
        base_loss <= limit,
        Invalid,
        "the loss is {base_loss} with no recipe, which is not within the limit of {limit}"
    );

    let recipe = |choice: &Choice| {
        let chosen = regions.iter().zip(choice);
        Recipe::of_paths(chosen.filter_map(|((region, _), &option)| Some((region.path(), candidates.get(option)?))))
    };
    let mut progress = Progress { runs: 1, most_runs: 1 + most_runs(regions.len(), candidates.len()), loss: base_loss };
    follow(progress);
    let mut measure = |choice: &Choice| {
        (progress.loss, progress.runs) = (under(Change::current().recipe(recipe(choice)))?, progress.runs + 1);
        follow(progress);
        Ok(progress.loss)
    };
    let outer = Policy::current();
    let bits: Vec<f64> = candidates.iter().map(|own| own.over(outer)).chain([outer]).map(bits_of).collect();
    let costs_of = |flops: f64| {
        (0..).zip(&bits).map(|(place, bits)| flops.max(1.0) * (bits + f64::from(place) * BITS_PER_PLACE)).collect()
    };
    let costs = regions.iter().map(|region| costs_of(region.1)).collect();
    let Found { choice, loss, rises } = Search::new(costs, base_loss, limit, &mut measure).run()?;

    let all_flops = regions.iter().map(|region| region.1).sum::<f64>().max(1.0);
    let row = |number: usize| TuningRow {
        region: regions[number].0.path(),
        share: regions[number].1 / all_flops,
        sensitivities: rises[number][..candidates.len()].to_vec(),
        choice: candidates.get(choice[number]).cloned(),
        bits: bits[choice[number]],
    };
    Ok(Tuning {
        recipe: recipe(&choice),
        loss,
        base_loss,
        runs: progress.runs,
        regions: (0..regions.len()).map(row).collect(),
    })
}

/// The mean of the two factors of a product.
fn bits_of(policy: Policy) -> f64 {
    let format = policy.chop().or(policy.accumulate()).map(Chop::format);
    let otherwise = format.map_or(8 * policy.dtype().size() as u32, |format| format.bits());
    (0..2).map(|side| policy.factor(side).map_or(otherwise.into(), Quantizer::bits)).sum::<f64>() / 2.0
}

impl Tuning {
    /// The bits of a value under the recipe, as a mean that is weighted by flops.
    pub fn bits(&self) -> f64 {
        self.regions.iter().map(|row| row.share * row.bits).sum()
    }
}

impl fmt::Display for Tuning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |row: &TuningRow| {
            let sensitivities = row.sensitivities.iter().map(|&rise| format!("{:>8}", scientific(rise)));
            let choice = row.choice.as_ref().map_or("none".to_owned(), Settings::to_string);
            [
                row.region.to_owned(),
                format!("{:.1}%", 100.0 * row.share),
                Vec::from_iter(sensitivities).join(" "),
                choice,
            ]
        };
        write_table(f, ["region", ">share", ">sensitivity", "choice"], self.regions.iter().map(row))?;
        writeln!(
            f,
            "{:.2} bits a value; the loss is {}, from {}, after {} runs",
            self.bits(),
            self.loss,
            self.base_loss,
            self.runs
        )
    }
}
