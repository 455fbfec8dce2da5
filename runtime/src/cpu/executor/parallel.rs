//! Spreads independent pieces of work over rayon's current pool.
//!
//! A thread that waits in rayon runs other tasks, which may want a lock that its caller holds. So a kernel never
//! waits in rayon, and never for a task that has not started.

use std::any::Any;
use std::cell::RefCell;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use crate::error::Result;

/// The cycles of work below which waking another thread costs more than it gains.
pub(super) const THREADED_FROM: f64 = 150e3;
/// The cycles in the smallest share that a thread takes.
const SMALLEST_SHARE: f64 = 20e3;
/// How long the caller spins for its helpers. They are on their last shares, which take less time than sleeping does.
const SPINS: usize = 4000;
/// The most tasks that wait in a busy pool, for each helper that a kernel wants.
const QUEUED_PER_HELPER: usize = 4;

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
    let failure = Mutex::new(Ok(()));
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
    with_helpers(threads - 1, &work);
    failure.into_inner().unwrap_or_else(PoisonError::into_inner)
}

/// One thread's part in a kernel, given that thread's number. It returns once no work is left to claim.
type Work<'a> = dyn Fn(usize) + Sync + 'a;

/// Runs `work(0)` here, and `work(k)` on each of up to `helpers` threads of the pool that come in time.
fn with_helpers(helpers: usize, work: &Work) {
    let crew = IDLE_CREWS.try_with(|crews| crews.borrow_mut().pop()).ok().flatten().unwrap_or_default();
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        // SAFETY: `close` is called below, even after a panic, and `work` outlives that call.
        unsafe { crew.open(helpers, work) };
        work(0);
    }));
    let helper_panic = crew.close();
    // A thread that is ending has no list to keep it in.
    let _ = IDLE_CREWS.try_with(|crews| crews.borrow_mut().push(crew));
    if let Some(panic) = outcome.err().or(helper_panic) {
        resume_unwind(panic);
    }
}

thread_local! {
    /// One for each level of nesting. They are reused so that each can count the tasks that it has left in the pool.
    static IDLE_CREWS: RefCell<Vec<Arc<Crew>>> = const { RefCell::new(Vec::new()) };
}

/// Where a kernel meets its helpers. They are detached tasks, so one that starts late is never waited for: it
/// helps with the crew's next kernel, or leaves.
#[derive(Default)]
struct Crew {
    state: Mutex<State>,
    /// The helpers that are inside the work. It changes only under the lock.
    working: AtomicUsize,
    all_left: Condvar,
}

#[derive(Default)]
struct State {
    /// The running kernel's work, with its lifetime erased.
    work: Option<&'static Work<'static>>,
    /// The numbers that helpers have yet to take.
    free_numbers: Range<usize>,
    /// The tasks that are spawned and have not started.
    queued: usize,
    is_caller_asleep: bool,
    panic: Option<Box<dyn Any + Send>>,
}

impl Crew {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Offers `work` to the pool.
    ///
    /// # Safety
    /// `work` must live until a call of [`close`](Self::close) returns.
    unsafe fn open(self: &Arc<Self>, helpers: usize, work: &Work) {
        let mut state = self.state();
        // SAFETY: helpers use it only while they count as working, and `close` withdraws it and waits for them.
        state.work = Some(unsafe { std::mem::transmute::<&Work, &'static Work<'static>>(work) });
        state.free_numbers = 1..helpers + 1;
        let tasks = helpers.min((QUEUED_PER_HELPER * helpers).saturating_sub(state.queued));
        state.queued += tasks;
        drop(state);
        for _ in 0..tasks {
            let crew = Arc::clone(self);
            rayon::spawn(move || crew.help());
        }
    }

    fn help(&self) {
        let mut state = self.state();
        state.queued -= 1;
        let (Some(work), Some(number)) = (state.work, state.free_numbers.next()) else { return };
        self.working.fetch_add(1, Ordering::Relaxed);
        drop(state);
        let outcome = catch_unwind(AssertUnwindSafe(|| work(number)));
        let mut state = self.state();
        if let Err(panic) = outcome {
            state.panic = Some(panic);
        }
        if self.working.fetch_sub(1, Ordering::Release) == 1 && state.is_caller_asleep {
            self.all_left.notify_one();
        }
    }

    /// Withdraws the work, waits for the helpers that are inside it, and gives the panic of one of them.
    fn close(&self) -> Option<Box<dyn Any + Send>> {
        self.state().work = None;
        let is_busy = || self.working.load(Ordering::Acquire) > 0;
        let mut spins = 0;
        while spins < SPINS && is_busy() {
            std::hint::spin_loop();
            spins += 1;
        }
        let mut state = self.state();
        state.is_caller_asleep = true;
        state = self.all_left.wait_while(state, |_| is_busy()).unwrap_or_else(PoisonError::into_inner);
        state.is_caller_asleep = false;
        state.panic.take()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::sync::atomic::AtomicBool;

    use super::*;

    fn in_pool(job: impl FnOnce() + Send) {
        rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap().install(job);
    }

    #[test]
    fn a_panic_on_either_side_reaches_the_caller_after_both_have_left() {
        in_pool(|| {
            for panicking in [0, 1, 0] {
                let (both_inside, other_has_left) = (Barrier::new(2), AtomicBool::new(false));
                let work = |number: usize| {
                    both_inside.wait();
                    assert!(number != panicking, "on purpose");
                    std::thread::sleep(std::time::Duration::from_millis(20));
                    other_has_left.store(true, Ordering::Relaxed);
                };
                assert!(catch_unwind(AssertUnwindSafe(|| with_helpers(1, &work))).is_err());
                assert!(other_has_left.load(Ordering::Relaxed));
            }
        });
    }

    #[test]
    fn tasks_do_not_pile_up_in_a_busy_pool() {
        rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap().install(|| {
            for _ in 0..1000 {
                with_helpers(1, &|_| {});
            }
            assert_eq!(IDLE_CREWS.with_borrow(|crews| crews[0].state().queued), QUEUED_PER_HELPER);
        });
    }
}
