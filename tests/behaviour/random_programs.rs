//! Seeded random programs agree with a naive evaluator.

use dimprec_tests::{
    Tally, check_random_program, check_rounded_gradients, check_rounded_program, on_each_instruction_set,
};

use crate::on_threads;

#[test]
fn small_ones_with_empty_and_unit_axes() {
    on_each_instruction_set(|_| (0..3000).for_each(|seed| check_random_program(seed, 2000)));
}

#[test]
fn ones_past_the_sizes_for_threads_and_blocks() {
    on_each_instruction_set(|_| (0..120).for_each(|seed| check_random_program(seed, 300_000)));
}

/// Runs `count` programs on each instruction set, with other seeds on each.
fn tally_of(count: u64, check: impl Fn(u64) -> Tally) -> Tally {
    let (mut tally, mut first) = (Tally::default(), 0);
    on_each_instruction_set(|_| {
        for seed in first..first + count {
            tally += check(seed);
        }
        first += count;
    });
    // An evaluator that left most elements open would agree with anything.
    assert!(3 * tally.pinned > 2 * tally.elements, "{tally:?}");
    tally
}

#[test]
fn small_rounded_ones_have_the_bits_that_the_manual_fixes() {
    tally_of(2500, |seed| check_rounded_program(seed, 600));
}

#[test]
fn rounded_ones_past_the_sizes_for_threads_and_blocks() {
    on_threads(3, || tally_of(120, |seed| check_rounded_program(seed, 150_000)));
}

#[test]
fn a_gradient_is_in_the_format_and_leaves_the_loss_as_it_is() {
    const COUNT: u64 = 600;
    let tally = tally_of(COUNT, |seed| check_rounded_gradients(seed, 600));
    assert!(2 * tally.losses as u64 > COUNT, "{tally:?}");
}
