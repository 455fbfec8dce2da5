//! Long sums stay accurate, in every layout and on every instruction set.
//!
//! Equal terms are the hard case, for their rounding errors all have one sign.

use dimprec::prelude::*;
use dimprec_tests::{assert_close, is_same, on_each_instruction_set, uniform, values, vector};

const MILLION: usize = 1_000_000;
const TENTH: f64 = 0.1f32 as f64;

fn tenths(shape: impl dimprec::convert::IntoShape) -> Tensor {
    Tensor::full(shape, 0.1).unwrap()
}

/// Asserts that each value is the sum of `count` tenths.
#[track_caller]
fn assert_sums(sums: impl dimprec::convert::IntoExpr, count: usize, tolerance: f64) {
    for sum in values(sums) {
        let error = (sum / (TENTH * count as f64) - 1.0).abs();
        assert!(error <= tolerance, "{sum} is off by {error:e} on {}", dimprec::InstructionSet::current());
    }
}

#[test]
fn long_sums_stay_accurate() {
    let x = tenths([1 << 22, 3]);
    on_each_instruction_set(|_| {
        assert_sums(x.sum(..), 3 << 22, 1e-6);
        assert_sums(x.reshape([-1, 96]).sum(0), 1 << 17, 1e-5);
    });
}

#[test]
fn sums_along_rows() {
    let x = tenths([1 << 20, 3]);
    on_each_instruction_set(|_| {
        assert_sums(x.sum(..), 3 << 20, 1e-6);
        assert_sums(x.reshape([6, -1]).sum(1), 1 << 19, 1e-6);
        assert_sums(x.reshape([-1, 8192]).sum(1), 8192, 1e-6);
        assert_sums(x.at((.., 0)).sum(0), 1 << 20, 1e-6);
        assert_sums(x.flip(0).at((.., 1..)).sum(..), 2 << 20, 1e-6);
        assert_sums(x.reshape([-1, 32]).at((.., ..30)).sum(..), 90 << 15, 1e-6);
        assert_sums(x.reshape([-1, 4, 256]).sum((0, 2)), 3 << 18, 1e-6);
        assert_sums(dims!(|i = MILLION| x[0, 0].expand(i).sum(i)), MILLION, 1e-6);
        assert_sums(complex(&x, &x).eval().unwrap().sum(..).im(), 3 << 20, 1e-6);
    });
}

#[test]
fn sums_down_columns() {
    let x = tenths(3 << 20);
    on_each_instruction_set(|_| {
        for columns in [3, 16, 96, 1024] {
            assert_sums(x.reshape([-1, columns]).sum(0), x.len() / columns as usize, 1e-5);
            assert_sums(x.reshape([-1, columns]).abs().sum(0), x.len() / columns as usize, 1e-5);
        }
    });
}

#[test]
fn dot_products_and_products_with_a_vector() -> Result<()> {
    let (x, ones) = (tenths([4, MILLION]), Tensor::ones(MILLION)?);
    on_each_instruction_set(|_| {
        assert_sums(x.at(0).matmul(&ones), MILLION, 1e-6);
        assert_sums(x.matmul(&ones), MILLION, 1e-6);
        assert_sums(ones.matmul(x.reshape([-1, 4])), MILLION, 1e-5);
        assert_sums(ones.at(..MILLION / 25).matmul(x.reshape([-1, 100])), MILLION / 25, 1e-5);
    });
    Ok(())
}

#[test]
fn scatter_adds() {
    let check = |count: usize, bins: usize, columns: usize| -> Result<()> {
        let (ids, x) = (DType::I64.full(count, bins - 1)?, tenths([count, columns]));
        let (mut sums, mut parts) = (Tensor::zeros([bins, columns])?, DType::C64.zeros([columns, bins])?);
        dims!(|n, f| sums[ids[n], f] += x[n, f])?;
        dims!(|n, f| parts[f, ids[n]] += complex(0, x[n, f]))?;
        assert_sums(sums.at(-1), count, 1e-6);
        assert_sums(parts.at((.., -1)).im(), count, 1e-6);
        assert!(values(sums.at(..-1)).into_iter().chain(values(parts.re())).all(|sum| sum == 0.0));
        Ok(())
    };
    on_each_instruction_set(|_| {
        for (count, bins, columns) in [(MILLION, 100, 1), (5000, 1, 1), (40_000, 4, 20), (4200, 1, 2100)] {
            check(count, bins, columns).unwrap();
        }
    });
}

#[test]
fn a_long_scatter_add_keeps_what_its_target_held() -> Result<()> {
    let (ids, x) = (Tensor::arange(0, 3000, 1)? % 3, Tensor::ones([3000, 2])?);
    let mut sums = tensor![[1.0, 2.0], [3.0, 4.0], [5.0, 6.0], [-0.0, 7.0]];
    dims!(|n, f| sums[ids[n], f] += x[n, f])?;
    let want = [1001.0, 1002.0, 1003.0, 1004.0, 1005.0, 1006.0, -0.0, 7.0];
    assert!(values(sums).into_iter().zip(want).all(|(got, want)| is_same(got, want)));
    Ok(())
}

/// Asserts that the values, in rows of `columns`, are the running sums of `term` down each column.
#[track_caller]
fn assert_running(sums: Expr, columns: usize, term: f64, tolerance: f64) {
    for (position, sum) in values(sums).into_iter().enumerate() {
        let want = term * (position / columns + 1) as f64;
        assert!((sum - want).abs() <= tolerance * want, "value {position} is {sum}, not {want}");
    }
}

#[test]
fn running_sums() {
    let x = tenths(MILLION);
    on_each_instruction_set(|_| {
        assert_running(x.cumsum(0), 1, TENTH, 1e-5);
        assert_running(x.reshape([4, -1]).cumsum(1).transpose(0, 1), 4, TENTH, 1e-5);
        assert_running(x.reshape([-1, 20]).cumsum(0), 20, TENTH, 1e-5);
        assert_running(x.reshape([-1, 200]).cumsum(0), 200, TENTH, 1e-5);
        assert_running(complex(0, &x).reshape([-1, 200]).cumsum(0).im(), 200, TENTH, 1e-5);
        assert_running(complex(0, &x).cumsum(0).im(), 1, TENTH, 1e-5);
        assert_running(complex(&x, 0).reshape([-1, 20]).cumsum(0).re(), 20, TENTH, 1e-5);
    });
    assert_running(DType::F64.full(MILLION, 0.1).unwrap().cumsum(0), 1, 0.1, 1e-14);
    for (dtype, format) in [(DType::F16, Format::FP16), (DType::BF16, Format::BF16)] {
        let term = Chop::new(format).apply(0.01);
        assert_running(dtype.full(MILLION, term).unwrap().cumsum(0), 1, term, format.unit_roundoff() + 1e-5);
    }
}

#[test]
fn a_running_sum_has_the_same_bits_in_every_layout() -> Result<()> {
    for (len, others) in [(257, [1, 3]), (9000, [2, 3]), (600, [5, 37]), (520, [1, 150]), (300, [1, 2500])] {
        let x = Tensor::from(uniform([others[0], others[1], len], 1)).to(DType::F32).eval()?;
        let want = values(x.cumsum(2));
        on_each_instruction_set(|set| {
            for order in [[0, 1, 2], [0, 2, 1], [2, 0, 1], [2, 1, 0]] {
                let place = |axis: usize| order.iter().position(|&own| own == axis).unwrap();
                let moved = (x.permute(order.to_vec()) * 1).eval().unwrap();
                // The gaps keep the other two axes from running as one.
                let spaced = cat((&moved, &moved), 2).eval().unwrap().at((.., .., ..moved.shape()[2]));
                for x in [moved.expr(), spaced.clone(), -(-spaced)] {
                    let sums = x.cumsum(place(2)).eval().unwrap().permute((place(0), place(1), place(2)));
                    assert!(values(sums) == want, "{len} by {others:?} as {order:?} on {set}");
                }
            }
        });
        assert!(crate::on_threads(3, || values(x.cumsum(2))) == want);
    }
    Ok(())
}

#[test]
fn a_running_sum_of_weights_never_falls_and_skips_zeros() {
    let mut random = fastrand::Rng::with_seed(1);
    let weights: Vec<f32> = (0..50_000).map(|_| if random.bool() { random.f32().powi(20) } else { 0.0 }).collect();
    let sums = values(Tensor::from(weights.clone()).cumsum(0));
    for (pair, &weight) in sums.windows(2).zip(&weights[1..]) {
        assert!(if weight == 0.0 { pair[1] == pair[0] } else { pair[1] >= pair[0] }, "{pair:?} after {weight}");
    }
}

#[test]
fn a_running_sum_stays_infinite() {
    let term = |k: usize| match k {
        200 => f64::INFINITY,
        700 => f64::NEG_INFINITY,
        _ => 1.0,
    };
    let x = vector((0..1000).map(term));
    let want = |k: usize| (0..=k).map(term).sum::<f64>();
    let is_right = |sums: Expr| values(sums).into_iter().enumerate().all(|(k, sum)| is_same(sum, want(k)));
    assert!(is_right(x.cumsum(0)));
    let columns = (x.at((.., NewAxis)) * Tensor::ones(16).unwrap()).eval().unwrap();
    assert!(is_right(columns.cumsum(0).eval().unwrap().at((.., 5))));
    assert_close(x.at(..200).cumsum(0), (1..=200).map(f64::from), 0.0);
}
