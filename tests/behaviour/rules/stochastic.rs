//! Stochastic rounding has bits to draw on, and only the same elements share their draws.

use dimprec::prelude::*;
use dimprec::{clamp, wrap};
use dimprec_tests::{on_each_instruction_set, values};

use super::{Named, singles};

const COUNT: usize = 40_000;
/// Halfway between two values of e4m3.
const TIE: f64 = 1.0625;

/// Asserts that the share of `true` is `probability`, to within five deviations.
#[track_caller]
fn assert_share(outcomes: &[bool], probability: f64, case: &str) {
    let count = outcomes.len() as f64;
    let share = outcomes.iter().filter(|&&outcome| outcome).count() as f64 / count;
    // The second term is what 12 spare bits leave open, for an error of a few units.
    let tolerance = 5.0 * (probability * (1.0 - probability) / count).sqrt() + 2f64.powi(-10);
    assert!((share - probability).abs() < tolerance, "{case}: {share}, not {probability}");
}

/// Runs each operation on many copies of `row`, in formats that leave `F32` few spare bits or none.
fn assert_unbiased(row: [f64; 2], operations: &[Named]) {
    let rows = singles(row.repeat(COUNT)).reshape([COUNT, 2]).eval().into_expr();
    on_each_instruction_set(|set| {
        for format in [Format::FP32, Format::float(8, 20).unwrap()] {
            for (name, apply) in operations {
                let (case, exact) = (format!("{name} in {format} on {set}"), values(apply(&rows.to(DType::F64)))[0]);
                let [low, high] =
                    [Rounding::Down, Rounding::Up].map(|mode| Chop::new(format).rounding(mode).apply(exact));
                let run = |seed: u64| values(prec!(chop = (format), round = stochastic, seed = (seed) => apply(&rows)));
                let results = run(1);
                assert!(results != run(2), "{case} is the same for two seeds");
                assert!(results.iter().all(|&result| result == low || result == high), "{case}");
                let went_up: Vec<bool> = results.iter().map(|&result| result == high).collect();
                assert_share(&went_up, (exact - low) / (high - low), &case);
            }
        }
    });
}

fn first(rows: &Expr) -> Expr {
    rows.at((.., 0))
}

fn second(rows: &Expr) -> Expr {
    rows.at((.., 1))
}

#[test]
fn functions_of_f32_vary_and_are_unbiased() {
    assert_unbiased(
        [1.25 + 2f64.powi(-12), 0.75],
        &[
            ("exp", |x| first(x).exp()),
            ("ln", |x| first(x).ln()),
            ("sin", |x| first(x).sin()),
            ("tanh", |x| first(x).tanh()),
            ("erf", |x| first(x).erf()),
            ("sigmoid", |x| first(x).sigmoid()),
            ("rsqrt", |x| first(x).rsqrt()),
            ("pow(3)", |x| first(x).pow(3)),
            ("pow", |x| first(x).pow(second(x))),
            ("hypot", |x| first(x).hypot(second(x))),
            ("atan2", |x| first(x).atan2(second(x))),
            ("complex exp", |x| complex(first(x), second(x)).exp().re()),
            ("complex abs", |x| complex(first(x), second(x)).abs()),
            ("softmax", |x| first(&x.softmax(1))),
            ("log_softmax", |x| first(&x.log_softmax(1))),
            ("logsumexp", |x| x.logsumexp(1)),
            ("norm", |x| x.norm(1)),
            ("std", |x| x.std(1, 1)),
        ],
    );
}

#[test]
fn sums_of_f32_vary_and_are_unbiased() {
    fn scattered(x: &Expr) -> Expr {
        let (mut totals, ids) = (x.dtype().unwrap().zeros([COUNT, 1]).unwrap(), tensor![0, 0]);
        dims!(|row, k| totals[row, ids[k]] += x[row, k]).unwrap();
        totals.expr()
    }
    assert_unbiased(
        [1.0, 2f64.powi(-25)],
        &[
            ("sum", |x| x.sum(1)),
            ("mean", |x| x.mean(1)),
            ("cumsum", |x| second(&x.cumsum(1))),
            ("scatter", scattered),
            ("matmul", |x| x.matmul(tensor![1.0, 1.0])),
            ("three factors", |x| (x * tensor![1.0, 1.0] * tensor![1.0, 1.0]).sum(1)),
            ("complex sum", |x| complex(x, x).sum(1).im()),
        ],
    );
}

/// Two lists of indices into `2 * COUNT` values, with none in common.
fn evens_and_odds() -> [Tensor; 2] {
    [0, 1].map(|start| Tensor::from((0..COUNT as i64).map(|k| 2 * k + start).collect::<Vec<_>>()))
}

#[test]
fn the_same_elements_share_their_draws() -> Result<()> {
    let (stored, [a, _]) = (Tensor::full(2 * COUNT, TIE)?, evens_and_odds());
    for x in [stored.expr(), stored.abs()] {
        let differences = prec!(chop = e4m3, round = stochastic, seed = 3 => [
            expr!(x - x),
            expr!(|i| (x[i] - x[i]).order(i)),
            expr!(x[1..;2] - x[1..;2]),
            expr!(|i| (x[a[i]] - x[a[i]]).order(i)),
        ]);
        for (number, difference) in differences.into_iter().enumerate() {
            assert!(values(difference).iter().all(|&value| value == 0.0), "difference {number}");
        }
    }
    Ok(())
}

#[test]
fn other_elements_get_other_draws() -> Result<()> {
    let (stored, [a, b]) = (Tensor::full(2 * COUNT, TIE)?, evens_and_odds());
    let outside = Tensor::arange(-(COUNT as i64), 0, 1)?;
    for x in [stored.expr(), stored.abs()] {
        let pairs = x.reshape([COUNT, 2]);
        let cases = [
            ("two gathers", x.at(&a), x.at(&b)),
            ("a gather and a slice", x.at(&b), x.at(..COUNT)),
            ("two edges", x.at(wrap(&outside)), x.at(clamp(&outside))),
            ("two gathers of rows", pairs.at((.., tensor![0])), pairs.at((.., tensor![1]))),
            ("one origin and two steps", x.at(..COUNT), x.at(dimprec::Item::stepped(.., 2))),
            ("one origin and two shapes", x.reshape([2, COUNT]).transpose(0, 1), pairs.clone()),
            ("two origins", x.at(1..), x.at(..-1)),
            ("a flip", x.clone(), x.flip(0)),
            ("a roll", x.clone(), x.roll(0, 1)),
        ];
        for (name, left, right) in cases {
            let differences = values(prec!(chop = e4m3, round = stochastic, seed = 4 => left - right));
            assert_share(&differences.iter().map(|&value| value != 0.0).collect::<Vec<_>>(), 0.5, name);
        }
    }
    Ok(())
}

#[test]
fn a_product_of_two_gathers_is_unbiased() -> Result<()> {
    let (x, [a, b]) = (Tensor::full(2 * COUNT, TIE)?, evens_and_odds());
    // A product is 1 only if both factors go down. With shared draws, that would be every other one.
    let products = values(prec!(chop = e4m3, round = stochastic, seed = 5 => dims!(|i| (x[a[i]] * x[b[i]]).order(i))));
    assert_share(&products.iter().map(|&product| product == 1.0).collect::<Vec<_>>(), 0.25, "products");
    Ok(())
}
