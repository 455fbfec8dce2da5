//! Spreads independent pieces of work over rayon's current pool.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use crate::error::Result;
use crate::precision;

/// The cycles of work below which waking another thread costs more than it gains.
pub(super) const THREADED_FROM: f64 = 150e3;
/// The cycles in the smallest share that a thread takes.
const SMALLEST_SHARE: f64 = 20e3;

/// Calls `job` on ranges that cover `0..count`, whose work costs `cycles` in all. Each piece must give
/// the same result whichever range it falls in.
#[inline]
pub(super) fn for_each_range(count: usize, cycles: f64, job: impl Fn(Range<usize>) -> Result<()> + Sync) -> Result<()> {
    if count < 2 || cycles < THREADED_FROM { job(0..count) } else { on_threads(count, cycles, &job) }
}

fn on_threads(count: usize, cycles: f64, job: &(dyn Fn(Range<usize>) -> Result<()> + Sync)) -> Result<()> {
    let threads = rayon::current_num_threads().min(count).min((2.0 * cycles / THREADED_FROM) as usize);
    if threads < 2 {
        return job(0..count);
    }
    // Each thread starts on its own part, so that the same data meets the same cache from call to call,
    // and then helps with what is left of the others.
    let parts: Vec<_> =
        (0..threads).map(|k| (AtomicUsize::new(k * count / threads), (k + 1) * count / threads)).collect();
    let share = (count / (16 * threads)).max((SMALLEST_SHARE * count as f64 / cycles) as usize).max(1);
    let (failure, helping) = (Mutex::new(Ok(())), AtomicUsize::new(threads - 1));
    let work = |first: usize| {
        for (next, end) in parts.iter().cycle().skip(first).take(threads) {
            let claim = || Some(next.fetch_add(share, Ordering::Relaxed)).filter(|start| start < end);
            while let Some(start) = claim() {
                if let Err(error) = job(start..(start + share).min(*end)) {
                    *failure.lock().unwrap_or_else(PoisonError::into_inner) = Err(error);
                }
            }
        }
    };
    let _hidden = precision::suspend();
    // The caller works too, rather than sleep while the pool wakes.
    rayon::in_place_scope(|scope| {
        for helper in 1..threads {
            let (work, helping) = (&work, &helping);
            scope.spawn(move |_| {
                work(helper);
                helping.fetch_sub(1, Ordering::Release);
            });
        }
        work(0);
        // The helpers are on their last shares, and sleeping would take longer than those do.
        let spins = if rayon::current_thread_index().is_none() { 4000 } else { 0 };
        (0..spins).take_while(|_| helping.load(Ordering::Acquire) > 0).for_each(|_| std::hint::spin_loop());
    });
    failure.into_inner().unwrap_or_else(PoisonError::into_inner)
}
