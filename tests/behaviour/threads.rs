//! Kernels and scopes among other tasks of a rayon pool.

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use dimprec::InstructionSet;
use dimprec::prelude::*;
use dimprec_tests::values;
use rayon::prelude::*;

use crate::on_threads;

/// Enough elements for a kernel to ask for many helpers.
const LARGE: usize = 1 << 20;

fn chop() -> Option<Chop> {
    Precision::current().chop()
}

fn draw() -> Vec<f64> {
    values(Tensor::rand(4))
}

/// The limit only turns a deadlock into a failure.
fn receive<T>(receiver: &Receiver<T>) -> T {
    receiver.recv_timeout(Duration::from_secs(300)).expect("another task never ran")
}

/// Makes this worker of a pool of two wait in rayon, and run `task` twice meanwhile, as the other one is blocked.
fn run_while_waiting<T: Send + 'static>(task: fn() -> T) -> [T; 2] {
    let ((start, started), (finish, finished)) = (channel(), channel());
    let worker = rayon::current_thread_index();
    let stolen = move || {
        start.send(()).unwrap();
        rayon::spawn(move || {
            // A task that this one leaves behind lies in the waiting worker's own queue.
            let first = task();
            rayon::spawn(move || finish.send((first, task(), rayon::current_thread_index())).unwrap());
        });
        receive(&finished)
    };
    let ((), (first, second, ran_on)) = rayon::join(move || receive(&started), stolen);
    assert_eq!(ran_on, worker);
    [first, second]
}

#[test]
fn a_kernel_runs_no_other_task_while_it_waits() {
    thread_local!(static IS_IN_KERNEL: Cell<bool> = const { Cell::new(false) });
    let x = Tensor::ones(LARGE).unwrap();
    on_threads(16, || {
        (0..64).into_par_iter().with_max_len(1).for_each(|_| {
            assert!(!IS_IN_KERNEL.replace(true));
            assert_eq!(values(dims!((x * 2).sum(0))), [2.0 * LARGE as f64]);
            IS_IN_KERNEL.set(false);
        });
    });
}

#[test]
fn a_kernel_may_run_under_a_lock_that_other_tasks_want() {
    let (finish, finished) = channel();
    std::thread::spawn(move || {
        let total = Mutex::new(Tensor::zeros(LARGE).unwrap());
        on_threads(16, || {
            (0..64).into_par_iter().with_max_len(1).for_each(|_| {
                let mut total = total.lock().unwrap();
                *total = prec!(chop = fp16 => dims!(*total + 1)).unwrap();
            });
        });
        finish.send(values(total.into_inner().unwrap().min(0))).unwrap();
    });
    assert_eq!(receive(&finished), [64.0]);
}

#[test]
fn a_kernel_does_not_wait_for_a_helper_that_cannot_start() {
    let ((start, started), (finish, finished)) = (channel(), channel());
    let kernels = move || {
        receive(&started);
        for _ in 0..8 {
            assert_eq!(values(dims!((Tensor::ones(LARGE) * 2).sum(0))), [2.0 * LARGE as f64]);
        }
        finish.send(()).unwrap();
    };
    let blocked = move || {
        start.send(()).unwrap();
        receive(&finished);
    };
    on_threads(2, || rayon::join(kernels, blocked));
}

#[test]
fn a_waiting_worker_hides_its_scope_from_other_tasks() {
    let fp8 = Some(Chop::new(Format::E4M3));
    let wait_twice = || {
        for _ in 0..2 {
            assert_eq!((run_while_waiting(chop), chop()), ([None; 2], fp8));
        }
        assert_eq!(run_while_waiting(|| prec!(round = up => chop())), [None; 2]);
    };
    on_threads(2, || {
        prec!(chop = e4m3 => wait_twice());
        prec!(chop = e4m3 => Precision::current()).fork(0).scope(wait_twice);
        prec!(chop = e4m3 => par_map([()], |()| wait_twice()));
        prec!(chop = e4m3 => {
            par_map(0..8, |_| chop());
            prec!(chop = fp16 => run_while_waiting(chop));
            wait_twice();
        });
        assert_eq!(chop(), None);
    });
}

#[test]
fn other_tasks_take_no_draws_from_a_waiting_worker() {
    let (others, own) = on_threads(2, || prec!(seed = 1 => (run_while_waiting(draw), draw())));
    assert_eq!(own, prec!(seed = 1 => draw()));
    assert!(!others.contains(&own));
}

#[test]
fn a_plain_loop_beside_a_chopped_one_stays_plain() {
    let x = tensor![17.0];
    let add = || values(dims!(x + 0))[0];
    let plain = || (0..200).into_par_iter().with_max_len(1).all(|_| add() == 17.0);
    let forked = || {
        prec!(chop = e4m3 => {
            let precision = Precision::current();
            (0..20).into_par_iter().all(|n| precision.fork(n).scope(add) == 16.0) && add() == 16.0
        })
    };
    let mapped = || prec!(chop = e4m3 => par_map(0..4, |_| par_map(0..5, |_| add())).concat() == [16.0; 20]);
    on_threads(4, || {
        for _ in 0..50 {
            assert_eq!(rayon::join(forked, plain), (true, true));
            assert_eq!(rayon::join(mapped, plain), (true, true));
        }
    });
}

#[test]
fn a_parallel_map_gives_the_same_bits_on_any_threads() {
    let program = || {
        prec!(chop = bf16, round = stochastic, seed = 2 => {
            let nested = par_map(0..5, |_| [par_map(0..3, |_| draw()), vec![draw()]].concat()).concat();
            [nested, par_map(0..5, |_| draw()), vec![draw()]].concat()
        })
    };
    let want = program();
    assert!((0..want.len()).all(|k| !want[..k].contains(&want[k])));
    for threads in [1, 2, 7] {
        assert_eq!(on_threads(threads, program), want);
    }
}

#[test]
fn a_parallel_map_carries_every_setting_and_keeps_the_order() {
    let set = InstructionSet::available().pop().unwrap();
    let seen = |n: usize| (n, chop(), DType::current(), InstructionSet::current().to_string());
    let got = set.scope(|| prec!(chop = fp16, dtype = f64 => par_map(0..100, seen)));
    assert!(got.into_iter().eq((0..100).map(|n| (n, Some(Format::FP16.into()), DType::F64, set.to_string()))));

    let mut counts = [1, 2, 3];
    par_map(&mut counts, |count| *count *= 2);
    assert_eq!((counts, par_map(0..0, |n| n)), ([2, 4, 6], vec![]));
}

#[test]
fn a_panic_in_a_parallel_map_leaves_every_scope_as_it_was() {
    on_threads(3, || {
        prec!(chop = fp16 => {
            assert!(std::panic::catch_unwind(|| par_map(0..9, |n| assert!(n != 5, "on purpose"))).is_err());
            assert_eq!(chop(), Some(Format::FP16.into()));
        });
        assert_eq!(rayon::broadcast(|_| chop()), [None; 3]);
    });
}
