//! Mixed precision: `factors`, `gradients`, units, regions, recipes and tuning.

mod factors;
mod recipes;
mod tuning;
mod units;

use dimprec::prelude::*;
use dimprec_tests::{is_same, uniform, values};

/// Seeded `F32` values of many magnitudes.
fn spread(shape: &[usize], seed: u64) -> Tensor {
    let (digits, exponents) = (uniform(shape, seed), uniform(shape, seed + 1000));
    dims!((digits * (exponents * 4).exp2()).to(DType::F32)).unwrap()
}

#[track_caller]
fn assert_same(
    got: impl dimprec::convert::IntoExpr,
    want: impl dimprec::convert::IntoExpr,
    context: impl std::fmt::Display,
) {
    let (got, want) = (values(got), values(want));
    assert_eq!(got.len(), want.len(), "{context}");
    let wrong = (0..got.len()).find(|&k| !is_same(got[k] + 0.0, want[k] + 0.0));
    assert!(
        wrong.is_none(),
        "{context}: value {wrong:?} is {:?}, not {:?}",
        wrong.map(|k| got[k]),
        wrong.map(|k| want[k])
    );
}
