//! One long rounded sum, which no vector can speed up, against the loop that a user would write.

use dimprec::prelude::*;
use dimprec_tests::uniform;

use crate::definition::{Scalar, is_equal};
use crate::programs::Input;
use crate::report::Row;
use crate::{DTYPES, Filter, REPEATS, least_seconds};

pub const NAME: &str = "long_sum";
const TERMS: usize = 1_000_000;
const FORMATS: [&str; 5] = ["fp32", "tf32", "fp16", "bf16", "e5m2"];
const MODES: [&str; 4] = ["nearest_even", "up", "toward_zero", "stochastic"];
const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;

/// Rounds each term and each partial sum. `increment` takes a value's bits and the mask of those to drop, and gives
/// what to add before they are dropped.
fn sum_by_bits(terms: &[f64], format: Format, mut increment: impl FnMut(u64, u64) -> u64) -> f64 {
    let kept_bits = (-format.unit_roundoff().log2()) as u32 - 1;
    let mask = (1u64 << (FRACTION_BITS - kept_bits)) - 1;
    let (min_normal, max) = (format.min_normal(), format.max());
    let mut cut = |value: f64| f64::from_bits((value.to_bits() + increment(value.to_bits(), mask)) & !mask);
    let mut round = |value: f64| {
        if value.abs() < min_normal {
            // Subnormals have the step of the first binade.
            let offset = min_normal.copysign(value);
            return cut(value + offset) - offset;
        }
        let rounded = cut(value);
        if rounded.abs() > max { f64::INFINITY.copysign(value) } else { rounded }
    };
    let mut total = 0.0;
    for &term in terms {
        let term = round(term);
        total = round(total + term);
    }
    total
}

fn scalar_sum(terms: &[f64], format: Format, mode: Rounding) -> f64 {
    let mut random = fastrand::Rng::with_seed(0);
    match mode {
        Rounding::Up => sum_by_bits(terms, format, |bits, mask| if (bits as i64) < 0 { 0 } else { mask }),
        Rounding::TowardZero => sum_by_bits(terms, format, |_, _| 0),
        Rounding::Stochastic => sum_by_bits(terms, format, |_, mask| random.u64(..) & mask),
        _ => sum_by_bits(terms, format, |bits, mask| mask / 2 + u64::from(bits & (mask + 1) != 0)),
    }
}

fn time_case(input: &Input, format: Format, mode: Rounding) -> Result<Row> {
    let (x, terms) = (&input.tensor, Vec::from_iter(input.values.iter().copied()));
    let chop = Chop::new(format).rounding(mode);
    let (baseline, _) = least_seconds(REPEATS, || scalar_sum(std::hint::black_box(&terms), format, mode));
    let (seconds, total) = least_seconds(REPEATS, || prec!(chop = (chop), accumulate = (format) => dims!(x.sum(0))));
    let total = total?.item()?;
    let is_right =
        Scalar::defines(chop).then(|| is_equal(total, Scalar(chop).sum(terms.iter().map(|&term| chop.apply(term)))));
    Ok(Row { program: NAME, dtype: x.dtype(), chop, seconds, baseline, is_right })
}

pub fn time(filter: &Filter) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (_, dtype) in DTYPES.into_iter().filter(|(name, _)| filter.admits(name)) {
        let input = Input::new(dtype, uniform(TERMS, 1))?;
        for format in FORMATS.into_iter().filter(|name| filter.admits(name)) {
            for mode in MODES.into_iter().filter(|name| filter.admits(name)) {
                rows.push(time_case(&input, format.parse()?, mode.parse()?)?);
            }
        }
    }
    Ok(rows)
}
