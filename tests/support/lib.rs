//! What the tests, the benchmarks and the fuzzers share.

#[cfg(doctest)]
mod manual;
mod model;
mod programs;
#[path = "../../examples/shared/propane.rs"]
mod propane;
mod rounded;
pub mod tasks;

use dimprec::InstructionSet;
use dimprec::prelude::*;
pub use programs::check_random_program;
pub use rounded::{Tally, check_rounded_gradients, check_rounded_program};

/// Runs `check` once on each instruction set of this CPU.
pub fn on_each_instruction_set(mut check: impl FnMut(InstructionSet)) {
    InstructionSet::available().into_iter().for_each(|set| set.scope(|| check(set)));
}

/// The values of an operand, in row-major order.
#[track_caller]
pub fn values(operand: impl dimprec::convert::IntoExpr) -> Vec<f64> {
    operand.into_expr().eval().and_then(|tensor| tensor.to_vec()).unwrap()
}

/// Seeded values from -1 to 1.
pub fn uniform(shape: impl dimprec::convert::IntoShape, seed: u64) -> dimprec::ndarray::ArrayD<f64> {
    let mut random = fastrand::Rng::with_seed(seed);
    dimprec::ndarray::ArrayD::from_shape_simple_fn(shape.into_shape(), || 2.0 * random.f64() - 1.0)
}

/// Whether two floats have the same bits, or are both NaN.
pub fn is_same(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())
}

#[track_caller]
pub fn assert_close(got: impl dimprec::convert::IntoExpr, want: impl IntoIterator<Item = f64>, tolerance: f64) {
    let (got, want) = (values(got), Vec::from_iter(want));
    assert_eq!(got.len(), want.len(), "the number of values");
    for (position, (got, want)) in got.into_iter().zip(want).enumerate() {
        assert!(
            is_same(got, want) || (got - want).abs() <= tolerance * want.abs().max(1.0),
            "value {position} is {got}, not {want}"
        );
    }
}

/// Asserts that a result is an error of the given kind, whose message has each of the given texts.
#[macro_export]
macro_rules! assert_error {
    ($result:expr, $kind:ident $(, $text:expr)*) => {
        match $result {
            Err(_error @ dimprec::Error::$kind(_)) => { $(assert!(_error.to_string().contains($text), "{:?} lacks {:?}", _error, $text);)* }
            Err(error) => panic!("not {}: {error}", stringify!($kind)),
            Ok(_) => panic!("no error, where {} was expected", stringify!($kind)),
        }
    };
}

/// An `F64` tensor of one axis.
pub fn vector(values: impl IntoIterator<Item = f64>) -> Tensor {
    Tensor::from(Vec::from_iter(values))
}
