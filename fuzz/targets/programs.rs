//! Random programs agree with the naive and the scalar evaluator, on each instruction set.

#![no_main]

use dimprec::InstructionSet;
use dimprec_tests::{check_random_program, check_rounded_gradients, check_rounded_program};

libfuzzer_sys::fuzz_target!(|input: (u64, u8, u8, u8)| {
    let ((seed, set, size, kind), sets) = (input, InstructionSet::available());
    // Large programs reach the blocks and the threads, but the naive side is slow on them.
    let most_elements = if size == 0 { 50_000 } else { 3_000 };
    sets[usize::from(set) % sets.len()].scope(|| match kind % 4 {
        0 => check_random_program(seed, most_elements),
        1 => _ = check_rounded_gradients(seed, most_elements),
        _ => _ = check_rounded_program(seed, most_elements),
    });
});
