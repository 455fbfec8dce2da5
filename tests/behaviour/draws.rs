//! The quality of the draws of stochastic rounding: no bias, no dependence, and the same bits however they are run.

use dimprec::InstructionSet;
use dimprec::prelude::*;
use dimprec_tests::{uniform, values};

use crate::on_threads;

const FLOATS: [DType; 2] = [DType::F32, DType::F64];
/// How far a statistic may stray, in standard deviations.
const DEVIATIONS: f64 = 5.0;
/// The gap above 1 in bf16.
const STEP: f64 = 1.0 / 128.0;
/// Draws are told apart to one part in this many.
const LEVELS: usize = 16;
const COUNT: usize = 1 << 16;

fn stochastic<T>(format: Format, seed: u64, job: impl FnOnce() -> T) -> T {
    prec!(chop = (format), round = stochastic, seed = (seed) => job())
}

fn full(dtype: DType, shape: impl dimprec::convert::IntoShape, value: f64) -> Tensor {
    prec!(chop = off, round = nearest_even => dtype.full(shape, value).unwrap())
}

#[track_caller]
fn assert_binomial(hits: f64, trials: usize, probability: f64, case: &str) {
    let mean = trials as f64 * probability;
    let deviation = (mean * (1.0 - probability)).sqrt();
    assert!((hits - mean).abs() <= DEVIATIONS * deviation, "{case}: {hits} of {trials} moved, and not about {mean}");
}

/// Asserts that each value is `from` or `to`, the latter with this probability.
#[track_caller]
fn assert_odds(rounded: Expr, [from, to]: [f64; 2], probability: f64, case: &str) {
    let rounded = rounded.eval().unwrap();
    let count = |value: f64| values(rounded.eq(value).sum(..))[0];
    assert_eq!(count(from) + count(to), rounded.len() as f64, "{case}: a value is no neighbour");
    assert_binomial(count(to), rounded.len(), probability, case);
}

#[test]
fn each_operation_is_unbiased_at_every_fraction() {
    for dtype in FLOATS {
        for format in [Format::E4M3, Format::BF16, Format::FP16, Format::FP32, Format::fixed(8, 8).unwrap()] {
            let (step, ones) = (2.0 * format.unit_roundoff(), full(dtype, 4 * COUNT, 1.0));
            let (minus_ones, fine) = (full(dtype, 4 * COUNT, -1.0), full(DType::F64, 4 * COUNT, 1.0));
            for (seed, fraction) in (0..).zip([1.0 / 1024.0, 1.0 / 16.0, 0.3125, 0.5, 0.875, 1023.0 / 1024.0]) {
                let (case, extra) = (format!("{format} in {dtype} at {fraction}"), fraction * step);
                let sums = stochastic(format, seed, || [&ones + extra, &minus_ones - extra]);
                assert_odds(sums[0].clone(), [1.0, 1.0 + step], fraction, &case);
                assert_odds(sums[1].clone(), [-1.0, -1.0 - step], fraction, &case);
                // The operand is exact only where its type has the bits.
                let holder = if format == Format::FP32 { &fine } else { &ones };
                let operand = (holder + extra).eval().unwrap();
                assert_odds(stochastic(format, seed, || &operand * 1), [1.0, 1.0 + step], fraction, &case);
            }
        }
    }
}

#[test]
fn products_quotients_and_roots_are_unbiased() {
    for dtype in FLOATS {
        for format in [Format::BF16, Format::FP16, Format::FP32] {
            let step = 2.0 * format.unit_roundoff();
            let [x, y, two, three] = [1.0 + step, 1.25, 2.0, 3.0].map(|value| full(dtype, 4 * COUNT, value));
            let results = stochastic(format, 1, || [&x * &y, &three / &y, two.sqrt()]);
            for (result, exact) in results.into_iter().zip([1.25 * (1.0 + step), 2.4, 2f64.sqrt()]) {
                let [low, high] =
                    [Rounding::Down, Rounding::Up].map(|mode| Chop::new(format).rounding(mode).apply(exact));
                assert_odds(
                    result,
                    [low, high],
                    (exact - low) / (high - low),
                    &format!("{exact} in {format}, {dtype}"),
                );
            }
        }
    }
}

#[test]
fn subnormals_are_unbiased() {
    for dtype in FLOATS {
        for format in [Format::E4M3, Format::FP16, Format::BF16] {
            for (whole, fraction) in [(0.0, 1.0 / 1024.0), (0.0, 0.75), (2.0, 0.125)] {
                let step = format.min_subnormal();
                let x = full(dtype, 4 * COUNT, (whole + fraction) * step);
                let rounded = prec!(round = stochastic, seed = 2 => x.round_to(format));
                assert_odds(rounded, [whole * step, (whole + 1.0) * step], fraction, &format!("{format} in {dtype}"));
            }
        }
    }
}

/// A format, an addend to 1, and enough trials to see it move the sum about a hundred times.
fn tiny_addends() -> [(Format, f64, usize); 3] {
    [
        (Format::BF16, 2f64.powi(-20), 1 << 20),
        (Format::BF16, 2f64.powi(-24), 1 << 23),
        (Format::FP32, 2f64.powi(-36), 1 << 20),
    ]
}

#[test]
fn tiny_addends_count_in_elementwise_sums() {
    for dtype in FLOATS {
        for (format, addend, trials) in tiny_addends() {
            let (step, case) = (2.0 * format.unit_roundoff(), format!("1 and {addend:e} in {format}, {dtype}"));
            let (ones, addends) = (full(dtype, trials, 1.0), full(dtype, trials, addend));
            let [above, below] = stochastic(format, 3, || [&ones + &addends, &ones - &addends]);
            assert_odds(above, [1.0, 1.0 + step], addend / step, &case);
            assert_odds(below, [1.0, 1.0 - step / 2.0], 2.0 * addend / step, &case);
        }
    }
}

#[test]
fn tiny_addends_count_in_rounded_sums() -> Result<()> {
    const TERMS: usize = 256;
    const COLUMNS: usize = 64;
    for dtype in FLOATS {
        for (format, addend, trials) in tiny_addends() {
            let (step, rows) = (2.0 * format.unit_roundoff(), trials / TERMS);
            let x = cat((full(dtype, [rows, 1], 1.0), full(dtype, [rows, TERMS], addend)), 1).eval()?;
            let (left, right) = (x.at(..rows / COLUMNS).eval()?, full(dtype, [TERMS + 1, COLUMNS], 1.0));
            let (mut scattered, targets) = (full(dtype, rows, 0.0), Tensor::arange(0, rows as i64, 1)?);
            let ids = dims!(|i, k = TERMS + 1| (targets[i] + 0 * k).order(i, k))?;
            let totals = prec!(chop = (format), accumulate = (format), round = stochastic, seed = 4 => {
                dims!(|i, k| scattered[ids[i, k]] += x[i, k])?;
                [x.sum(1), x.cumsum(1).at((.., -1)), left.matmul(&right), scattered.expr()]
            });
            for (name, totals) in ["sum", "cumsum", "product", "scatter"].into_iter().zip(totals) {
                let moves = values(totals).iter().map(|total| (total - 1.0) / step).sum();
                assert_binomial(moves, trials, addend / step, &format!("a {name} of {addend:e} in {format}, {dtype}"));
            }
        }
    }
    Ok(())
}

/// The draws of some roundings, each as a level. `ups` says which elements of each rounding go up, when all lie at
/// a given fraction of their step. One seed gives the same draws at every fraction, so counting them finds the level.
fn levels(ups: impl Fn(f64) -> Vec<Vec<f64>>) -> Vec<Vec<u8>> {
    let mut levels: Vec<Vec<u8>> = Vec::new();
    for level in 1..LEVELS {
        let roundings = ups(level as f64 / LEVELS as f64);
        levels.resize(roundings.len(), vec![0; roundings[0].len()]);
        for (count, up) in levels.iter_mut().flatten().zip(roundings.into_iter().flatten()) {
            assert!(up == 0.0 || up == 1.0, "{up} is neither down nor up");
            *count += up as u8;
        }
    }
    levels
}

/// How many steps of bf16 each value lies above 1.
fn steps_up(rounded: impl dimprec::convert::IntoExpr) -> Vec<f64> {
    values(rounded).into_iter().map(|value| (value - 1.0) / STEP).collect()
}

fn differences(later: &[f64], earlier: &[f64]) -> Vec<f64> {
    later.iter().zip(earlier).map(|(later, earlier)| later - earlier).collect()
}

/// Asserts that pairs of levels have no correlation, and pass a chi-squared test of independence. That fails a table
/// which is too even as well.
#[track_caller]
fn assert_independent(first: &[u8], second: &[u8], case: &str) {
    let mut table = [[0.0; LEVELS]; LEVELS];
    for (&a, &b) in first.iter().zip(second) {
        table[usize::from(a)][usize::from(b)] += 1.0;
    }
    let pairs = first.len().min(second.len()) as f64;
    let rows = table.map(|row| row.iter().sum::<f64>());
    let columns: [f64; LEVELS] = std::array::from_fn(|b| table.iter().map(|row| row[b]).sum());
    let (middle, variance) = ((LEVELS - 1) as f64 / 2.0, (LEVELS * LEVELS - 1) as f64 / 12.0);
    let (mut covariance, mut chi_squared) = (0.0, 0.0);
    for a in 0..LEVELS {
        for b in 0..LEVELS {
            let expected = rows[a] * columns[b] / pairs;
            covariance += table[a][b] * (a as f64 - middle) * (b as f64 - middle) / pairs;
            chi_squared += (table[a][b] - expected).powi(2) / expected;
        }
    }
    let correlation = covariance / variance;
    assert!(correlation.abs() * pairs.sqrt() < DEVIATIONS, "{case}: the correlation is {correlation}");
    // The cube root of a chi-squared variable is close to normal (Wilson and Hilferty).
    let freedom = ((LEVELS - 1) * (LEVELS - 1)) as f64;
    let spread = 2.0 / (9.0 * freedom);
    let score = ((chi_squared / freedom).cbrt() - (1.0 - spread)) / spread.sqrt();
    assert!(score.abs() < DEVIATIONS, "{case}: chi-squared is {chi_squared}, with {freedom} degrees of freedom");
}

/// Tests each two of the roundings, at the same element and at near ones.
#[track_caller]
fn assert_all_independent(roundings: &[Vec<u8>], case: &str) {
    for (later, second) in roundings.iter().enumerate() {
        for (earlier, first) in roundings[..later].iter().enumerate() {
            for (a, b) in [(0, 0), (0, 1), (1, 0), (0, 2), (2, 0)] {
                assert_independent(
                    &first[a..],
                    &second[b..],
                    &format!("{case} {earlier} from {a}, and {later} from {b}"),
                );
            }
        }
    }
}

#[test]
fn elements_are_independent_at_every_lag() {
    const SHAPE: [usize; 2] = [768, 341];
    let powers = (7..=17).map(|power| 1 << power);
    let row_strides = [SHAPE[1] - 1, SHAPE[1], SHAPE[1] + 1, 2 * SHAPE[1], 100, 768, 1000, 10_000];
    let lags: Vec<usize> = (1..=64).chain(powers).chain(row_strides).collect();
    for dtype in FLOATS {
        let ones = full(dtype, SHAPE, 1.0);
        let draws =
            levels(|fraction| vec![steps_up(stochastic(Format::BF16, 5, || &ones + fraction * STEP))]).remove(0);
        for level in 0..LEVELS as u8 {
            let hits = draws.iter().filter(|&&draw| draw == level).count();
            assert_binomial(hits as f64, draws.len(), 1.0 / LEVELS as f64, &format!("level {level} in {dtype}"));
        }
        for &lag in &lags {
            assert_independent(&draws, &draws[lag..], &format!("lag {lag} in {dtype}"));
        }
    }
}

#[test]
fn the_operations_of_one_expression_are_independent() {
    const OPERATIONS: usize = 6;
    for dtype in FLOATS {
        let ones = full(dtype, COUNT, 1.0);
        let draws = levels(|fraction| {
            let mut sums = vec![ones.expr()];
            stochastic(Format::BF16, 6, || (0..OPERATIONS).for_each(|k| sums.push(&sums[k] + fraction * STEP)));
            let sums: Vec<Vec<f64>> = sums.into_iter().map(steps_up).collect();
            sums.windows(2).map(|pair| differences(&pair[1], &pair[0])).collect()
        });
        assert_all_independent(&draws, &format!("in {dtype}, operation"));
    }
}

#[test]
fn the_operands_and_the_result_of_one_operation_are_independent() {
    for dtype in FLOATS {
        // Each rounding moves the result by a step of its own size, so each is one binary digit of it.
        let digits = |numbers: Vec<f64>| {
            let digit = |place: f64| numbers.iter().map(|number| (number / place).floor() % 2.0).collect();
            vec![digit(1.0), digit(2.0)]
        };
        let operands = levels(|fraction| {
            let [x, y] = [1.0, 2.0].map(|scale| full(dtype, COUNT, scale * (1.0 + fraction * STEP)));
            let steps = steps_up(stochastic(Format::BF16, 7, || &y - &x));
            digits(steps.into_iter().map(|steps| steps + 1.0).collect())
        });
        assert_all_independent(&operands, &format!("in {dtype}, operand"));
        let with_result = levels(|fraction| {
            let x = full(dtype, COUNT, 1.0 + fraction * STEP);
            let sums = values(stochastic(Format::BF16, 8, || &x + (fraction * STEP / 2.0 - 0.5)));
            digits(sums.into_iter().map(|sum| (sum - 0.5) / (STEP / 2.0)).collect())
        });
        assert_all_independent(&with_result, &format!("in {dtype}, result or operand"));
    }
}

#[test]
fn successive_calls_and_neighbouring_seeds_are_independent() {
    let ones = full(DType::F32, COUNT, 1.0);
    let call = |fraction: f64| (&ones + fraction * STEP).eval().unwrap();
    let calls = levels(|fraction| Vec::from(stochastic(Format::BF16, 9, || [fraction; 5].map(call)).map(steps_up)));
    assert_all_independent(&calls, "call");
    let seeds = [0, 1, 2, 3, 1 << 32, (1 << 32) + 1, 1 << 63];
    let seeded =
        levels(|fraction| Vec::from(seeds.map(|seed| steps_up(stochastic(Format::BF16, seed, || call(fraction))))));
    assert_all_independent(&seeded, "seed number");
}

#[test]
fn one_element_is_independent_from_call_to_call_and_from_seed_to_seed() {
    const CALLS: u64 = 4096;
    let ones = full(DType::F32, 2, 1.0);
    let call = |fraction: f64| (&ones + fraction * STEP).eval().unwrap();
    let first_of_each = |results: Vec<Tensor>| results.iter().map(|result| steps_up(result)[0]).collect();
    let draws = levels(|fraction| {
        let calls = stochastic(Format::BF16, 10, || (0..CALLS).map(|_| call(fraction)).collect());
        let seeds = (0..CALLS).map(|seed| stochastic(Format::BF16, seed, || call(fraction))).collect();
        vec![first_of_each(calls), first_of_each(seeds)]
    });
    for (draws, name) in draws.iter().zip(["calls", "seeds"]) {
        for lag in 1..=4 {
            assert_independent(draws, &draws[lag..], &format!("{name} {lag} apart"));
        }
    }
}

#[test]
fn the_steps_of_a_running_sum_are_independent() {
    const TERMS: usize = 64;
    for dtype in FLOATS {
        let draws = levels(|fraction| {
            let (first, rest) =
                (full(dtype, [COUNT / TERMS, 1], 1.0), full(dtype, [COUNT / TERMS, TERMS], fraction * STEP));
            let x = cat((first, rest), 1).eval().unwrap();
            let sums = steps_up(prec!(accumulate = bf16, round = stochastic, seed = 11 => x.cumsum(1)));
            vec![sums.chunks(TERMS + 1).flat_map(|row| differences(&row[1..], row)).collect()]
        });
        for lag in (1..=8).chain([16, 32, TERMS - 1, TERMS, TERMS + 1, 2 * TERMS]) {
            assert_independent(&draws[0], &draws[0][lag..], &format!("lag {lag} in {dtype}"));
        }
    }
}

/// The steps inside a product cannot be seen, but any dependence among them changes the variance of the totals.
#[test]
fn the_totals_of_a_product_are_binomial_and_independent() -> Result<()> {
    const SIDE: usize = 192;
    const TERMS: usize = 64;
    for dtype in FLOATS {
        let left = cat((full(dtype, [SIDE, 1], 1.0), full(dtype, [SIDE, TERMS], STEP / 2.0)), 1).eval()?;
        let right = full(dtype, [TERMS + 1, SIDE], 1.0);
        let ups = steps_up(prec!(accumulate = bf16, round = stochastic, seed = 12 => left.matmul(&right)));
        let scores: Vec<f64> = ups.iter().map(|ups| (2.0 * ups - TERMS as f64) / (TERMS as f64).sqrt()).collect();
        let moment =
            |lag: usize| scores.iter().zip(&scores[lag..]).map(|(a, b)| a * b).sum::<f64>() / scores.len() as f64;
        let error = DEVIATIONS / (scores.len() as f64).sqrt();
        assert!((moment(0) - 1.0).abs() < error * 2f64.sqrt(), "the variance in {dtype} is {}", moment(0));
        for lag in (1..=64).chain([SIDE - 1, SIDE, SIDE + 1, 2 * SIDE, 4 * SIDE]) {
            assert!(moment(lag).abs() < error, "the correlation at lag {lag} in {dtype} is {}", moment(lag));
        }
    }
    Ok(())
}

/// The same values in row-major order, in column-major order, and with gaps.
fn layouts(dtype: DType, shape: [usize; 2], seed: u64) -> Result<[Tensor; 3]> {
    let dense = Tensor::from(uniform(shape, seed)).to(dtype).eval()?;
    let by_columns = dense.transpose(0, 1).eval()?.contiguous()?.transpose(0, 1).eval()?;
    let spaced = stack((&dense, &dense), 2).eval()?.at((.., .., 1)).eval()?;
    Ok([dense, by_columns, spaced])
}

fn bits_of_programs(format: Format, x: &Tensor, w: &Tensor, ids: &Tensor) -> Result<Vec<Vec<u64>>> {
    let (mut rows, mut entries) = (x.dtype().zeros([16, x.shape()[1]])?, x.dtype().zeros(16)?);
    let results = prec!(chop = (format), accumulate = (format), round = stochastic, seed = 13 => {
        dims!(|n, f| rows[ids[n], f] += x[n, f])?;
        dims!(|n| entries[ids[n]] += x[n, 3])?;
        let chain = dims!(((x * x + 0.5) * x - x.abs().sqrt()) / (x + 1.5))?;
        let stencil = dims!(|i, j| (x[i + 1, j + 0] + x[i + 0, j + 1] - 2 * x[i + 1, j + 1]).order(i, j))?;
        let [product, along, down, sums] = [x.matmul(w), x.cumsum(1), x.cumsum(0), x.sum(0)].map(|result| result.eval());
        [chain, stencil, product?, along?, down?, sums?, rows, entries]
    });
    Ok(results.iter().map(|result| values(result).into_iter().map(f64::to_bits).collect()).collect())
}

#[test]
fn every_instruction_set_thread_count_and_layout_gives_the_same_bits() -> Result<()> {
    const NAMES: [&str; 8] =
        ["chain", "stencil", "product", "cumsum along", "cumsum down", "sum", "scatter of rows", "scatter of entries"];
    let ids = prec!(seed = 14 => Tensor::randint(0, 16, 301))?;
    for (dtype, format) in [(DType::F32, Format::BF16), (DType::F32, Format::FP32), (DType::F64, Format::FP16)] {
        let (xs, ws) = (layouts(dtype, [301, 131], 15)?, layouts(dtype, [131, 37], 16)?);
        let want = on_threads(1, || bits_of_programs(format, &xs[0], &ws[0], &ids))?;
        for set in InstructionSet::available() {
            for (layout, threads) in [2, 7, 1].into_iter().enumerate() {
                let got =
                    on_threads(threads, || set.scope(|| bits_of_programs(format, &xs[layout], &ws[layout], &ids)))?;
                for (name, (got, want)) in NAMES.iter().zip(got.iter().zip(&want)) {
                    assert!(
                        got == want,
                        "the {name} in {format}, {dtype}, on {set:?}, {threads} threads, layout {layout}"
                    );
                }
            }
        }
    }
    Ok(())
}
