//! Random programs agree with the naive evaluator, on each instruction set.

#![no_main]

use dimprec::InstructionSet;

libfuzzer_sys::fuzz_target!(|input: (u64, u8, u8)| {
    let ((seed, set, size), sets) = (input, InstructionSet::available());
    // Large programs reach the blocks and the threads, but the naive side is slow on them.
    let most_elements = if size == 0 { 50_000 } else { 3_000 };
    sets[usize::from(set) % sets.len()].scope(|| dimprec_tests::check_random_program(seed, most_elements));
});
