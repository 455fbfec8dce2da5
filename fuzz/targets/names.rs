//! A name that parses prints as one that parses to the same thing, and its chop can round.

#![no_main]

use std::fmt::{Debug, Display};
use std::str::FromStr;

use dimprec::prelude::*;

fn round_trip<T: FromStr + Display + Debug + PartialEq>(text: &str) -> Option<T> {
    let parsed: T = text.parse().ok()?;
    assert_eq!(parsed.to_string().parse::<T>().ok().as_ref(), Some(&parsed));
    Some(parsed)
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    round_trip::<Rounding>(text);
    if let Some(format) = round_trip::<Format>(text) {
        // The largest magnitude of a codebook may be that of a negative value.
        assert!([format.max(), -format.max()].into_iter().any(|end| Chop::new(format).apply(end) == end));
    }
    if let Some(chop) = round_trip::<Chop>(text) {
        Tensor::from(vec![0.0, -1.3, 1e-320, 1e300, f64::NAN]).round_to(chop).eval().unwrap();
    }
});
