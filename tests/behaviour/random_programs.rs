//! Seeded random programs agree with a naive evaluator.

use dimprec_tests::{check_random_program, on_each_instruction_set};

#[test]
fn small_ones_with_empty_and_unit_axes() {
    on_each_instruction_set(|_| (0..3000).for_each(|seed| check_random_program(seed, 2000)));
}

#[test]
fn ones_past_the_sizes_for_threads_and_blocks() {
    on_each_instruction_set(|_| (0..120).for_each(|seed| check_random_program(seed, 300_000)));
}
