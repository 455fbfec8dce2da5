//! Keeps a scope from the unrelated tasks that a rayon worker runs while it waits inside that scope.
//!
//! Rayon has no hook for a wait. But it promises that a worker runs its broadcast tasks when its own work is used up,
//! and before it steals any. So a worker that is inside a scope always has such a task, the guard, in its queue. The
//! guard does the stealing itself, with the scope hidden. It cannot see when the wait is over, so after a short turn it
//! queues the next guard and returns to rayon, which can.

use std::cell::Cell;
use std::time::{Duration, Instant};

use rayon::Yield;

/// A turn is the time waited so far over this, which bounds both the delay and the number of broadcasts.
const WAIT_PER_TURN: u32 = 16;
const SHORTEST_TURN: Duration = Duration::from_micros(10);
const LONGEST_TURN: Duration = Duration::from_millis(100);
/// A guard that starts this soon after the last one ended belongs to the same wait.
const SAME_WAIT: Duration = Duration::from_micros(5);
/// A sleep overruns by about this much, so a shorter one is not worth taking.
const SHORTEST_SLEEP: Duration = Duration::from_micros(60);
/// The longest that new work goes unnoticed.
const LONGEST_SLEEP: Duration = Duration::from_millis(1);

#[derive(Clone, Copy)]
struct Wait {
    began: Instant,
    last_turn_ended: Instant,
}

thread_local! {
    /// Whether a user's scope is in force.
    static IS_UP: Cell<bool> = const { Cell::new(false) };
    /// A guard stays queued until its worker runs out of work, so most scopes find one there.
    static HAS_GUARD: Cell<bool> = const { Cell::new(false) };
    static LAST_WAIT: Cell<Option<Wait>> = const { Cell::new(None) };
}

/// Raises or lowers this thread's shield, and says whether it was up.
pub(super) fn set(is_up: bool) -> bool {
    // A thread outside any pool sleeps while it waits.
    if is_up
        && !HAS_GUARD.get()
        && let Some(worker) = rayon::current_thread_index()
    {
        HAS_GUARD.set(true);
        rayon::spawn_broadcast(move |context| {
            if context.index() == worker {
                guard();
            }
        });
    }
    IS_UP.replace(is_up)
}

fn guard() {
    HAS_GUARD.set(false);
    if !IS_UP.get() {
        return;
    }
    let now = Instant::now();
    let began = match LAST_WAIT.get() {
        Some(wait) if now - wait.last_turn_ended < SAME_WAIT => wait.began,
        _ => now,
    };
    let hidden = super::suspend();
    run_tasks_until(now + ((now - began) / WAIT_PER_TURN).clamp(SHORTEST_TURN, LONGEST_TURN));
    // This raises the shield again, which queues the next guard.
    drop(hidden);
    LAST_WAIT.set(Some(Wait { began, last_turn_ended: Instant::now() }));
}

fn run_tasks_until(deadline: Instant) {
    loop {
        let is_idle = rayon::yield_now() != Some(Yield::Executed);
        let left = deadline.saturating_duration_since(Instant::now());
        if left.is_zero() {
            break;
        } else if is_idle && left < SHORTEST_SLEEP {
            std::thread::yield_now();
        } else if is_idle {
            std::thread::sleep(left.min(LONGEST_SLEEP));
        }
    }
    // What those tasks spawned would otherwise run ahead of the next guard.
    while rayon::yield_local() == Some(Yield::Executed) {}
}
