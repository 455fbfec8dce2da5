//! Any subscripts on any small shapes give a result or an error. On ones, every entry of a result is the same count.

#![no_main]

use dimprec::prelude::*;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((sizes, Ok(spec))) = data.split_first_chunk::<4>().map(|(sizes, spec)| (sizes, str::from_utf8(spec)))
    else {
        return;
    };
    // Each operand has about as many axes as its term asks for, or few would get past that check.
    let terms = spec.split("->").next().unwrap_or_default().split(',').take(5);
    let operand = |(number, term): (usize, &str)| {
        let spare = if term.contains("...") { usize::from(sizes[0] >> number & 3) } else { 0 };
        let letters =
            term.bytes().filter(u8::is_ascii_alphabetic).take(3).map(|letter| sizes[usize::from(letter % 3) + 1]);
        let stretches = sizes[0] >> 5 == number as u8;
        let shape = letters.map(|size| if stretches { 1 } else { usize::from(size % 3) });
        Tensor::ones(shape.chain(vec![2; spare]).collect::<Vec<_>>()).unwrap()
    };
    if let Ok(result) = einsum(spec, terms.enumerate().map(operand).collect::<Vec<_>>()).eval() {
        let values = result.to_vec::<f64>().unwrap();
        assert!(values.iter().all(|&value| value == values[0] && (value == 0.0 || value.log2().fract() == 0.0)));
    }
});
