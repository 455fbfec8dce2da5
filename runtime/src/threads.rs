//! Parallel loops that keep the settings.

use rayon::prelude::*;

use crate::cpu::InstructionSet;
use crate::precision::{self, Precision};

/// Runs `job` on each item in rayon's current pool, under the settings in force, and gives the results in order.
///
/// Each item draws from a substream of its own, so a seed gives the same bits on any number of threads. Calls may
/// nest. No other task of the pool sees the settings, and no item sees another task's.
///
/// ```
/// # use dimprec::prelude::*;
/// let total = |len: usize| dims!(Tensor::rand(len).sum(0))?.item::<f32>();
/// let run = || prec!(chop = e4m3, round = stochastic, seed = 7 => par_map([10, 20, 30], total));
/// let totals = run().into_iter().collect::<Result<Vec<f32>>>()?;
/// assert!(totals.iter().all(|&total| Chop::new(Format::E4M3).apply(total) == total));
/// assert_eq!(run(), run());
/// # Ok::<(), Error>(())
/// ```
///
/// # Panics
/// If `job` does.
pub fn par_map<T: Send, R: Send>(items: impl IntoIterator<Item = T>, job: impl Fn(T) -> R + Sync) -> Vec<R> {
    let items: Vec<T> = items.into_iter().collect();
    let (precision, instructions) = (Precision::for_operation(), InstructionSet::current());
    let run = |(number, item): (usize, T)| precision.fork(number as u64).scope(|| instructions.scope(|| job(item)));
    let _hidden = precision::suspend();
    items.into_par_iter().enumerate().map(run).collect()
}
