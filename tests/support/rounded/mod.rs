//! Random programs on real and complex floats, in random arithmetic.
//!
//! A program first runs step by step. A scalar evaluator, which shares no arithmetic with the library, works out each
//! step from the operands that it got: to the bit where the manual fixes the result, and otherwise as an interval.
//! The program then runs as one expression, and must give the same bits again.

mod exact;
mod expected;
mod formats;
mod generate;
mod leaves;
mod limits;
mod program;
mod scope;
mod step;
mod sums;

use std::panic::{AssertUnwindSafe, catch_unwind};

use dimprec::prelude::*;
use fastrand::Rng;

use generate::{Generator, outer_scopes};
pub use program::Tally;
use program::{Outcome, Program};

/// Runs the program of `seed`, whose values have at most `most_elements`.
///
/// # Panics
/// With the program's text, if a step is not as the manual says, or fusion changes a bit.
pub fn check_rounded_program(seed: u64, most_elements: usize) -> Tally {
    check(seed, most_elements, false)
}

/// Runs `grad` on the smooth program of `seed`, under a chop.
///
/// # Panics
/// With the program's text, if a gradient is not in the format, or the loss is not what it is alone.
pub fn check_rounded_gradients(seed: u64, most_elements: usize) -> Tally {
    check(seed, most_elements, true)
}

fn check(seed: u64, most_elements: usize, is_smooth: bool) -> Tally {
    let mut random = Rng::with_seed(seed);
    let (keys, carried) = outer_scopes(&mut random, is_smooth);
    let mut program = Program::new(seed, keys, carried);
    let run = || -> Outcome {
        prec!(seed = (seed) => Generator::new(&mut program, random, most_elements, is_smooth).run())?;
        if is_smooth { program.check_gradients() } else { prec!(seed = (seed) => program.check_fused()) }
    };
    match catch_unwind(AssertUnwindSafe(run)) {
        Ok(Ok(())) => program.tally,
        Ok(Err(fault)) => panic!("{fault}\n{program}"),
        Err(_) => panic!("the panic above is from the program of\n{program}"),
    }
}
