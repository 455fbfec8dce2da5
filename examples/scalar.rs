//! One generic routine, unchanged, as `f64` and as `Real`: its bounds, and how many of its digits mean anything.

use dimprec::num_traits::Float;
use dimprec::prelude::*;

const TERMS: i32 = 60;
const ENSEMBLE: u64 = 30;

/// The exponential by its series. For `x >= 0` it only adds and multiplies positive numbers, so rounding each step up or
/// down bounds it. For `x < 0` its terms cancel.
fn exponential<T: Float>(x: T) -> T {
    let (mut term, mut total) = (T::one(), T::one());
    for k in (1..TERMS).filter_map(T::from) {
        term = term * x / k;
        total = total + term;
    }
    total
}

fn rounded(x: f64) -> f64 {
    exponential(Real::from(x)).get()
}

fn bounds(format: Format, x: f64) -> [f64; 2] {
    [Rounding::Down, Rounding::Up].map(|mode| prec!(chop = (format), round = (mode) => rounded(x)))
}

/// The decimal digits that runs with stochastic rounding have in common.
fn significant_digits(format: Format, x: f64) -> f64 {
    let runs =
        Vec::from_iter((0..ENSEMBLE).map(|seed| prec!(chop = (format), round = stochastic, seed = seed => rounded(x))));
    let mean = runs.iter().sum::<f64>() / runs.len() as f64;
    let variance = runs.iter().map(|run| (run - mean).powi(2)).sum::<f64>() / (runs.len() - 1) as f64;
    (mean.abs() / variance.sqrt()).log10().max(0.0)
}

fn main() {
    println!("{:>4}{:>16}  {:8}{:>16}{:>16}{:>16}{:>8}", "x", "f64", "format", "nearest", "from", "to", "digits");
    for x in [7.0, -7.0] {
        for format in [Format::FP32, Format::FP16, Format::BF16] {
            let (plain, nearest) = (exponential(x), prec!(chop = (format) => rounded(x)));
            // The exponential of a negative number is the reciprocal of a sum that can be bounded.
            let [low, high] = bounds(format, f64::abs(x));
            let wide = |mode: Rounding| Chop::new(Format::FP64).rounding(mode);
            let [low, high] = if x < 0.0 {
                [wide(Rounding::Down).div(1.0, high), wide(Rounding::Up).div(1.0, low)]
            } else {
                [low, high]
            };
            let digits = significant_digits(format, x);
            println!("{x:4}{plain:16.7e}  {format:8}{nearest:16.7e}{low:16.7e}{high:16.7e}{digits:8.1}");
        }
    }
}

#[test]
fn the_bounds_hold_and_cancellation_costs_digits() {
    let [low, high] = bounds(Format::FP16, 7.0);
    assert!(low < 7f64.exp() && 7f64.exp() < high && high < 1.1 * low);
    assert_eq!(rounded(7.0), exponential(7.0));
    assert!(significant_digits(Format::FP32, 7.0) > 6.0 && significant_digits(Format::FP32, -7.0) < 3.0);
}
