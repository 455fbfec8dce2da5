//! The counter-based stream, and stochastic rounding.

use dimprec::prelude::*;
use dimprec_tests::{assert_close, on_each_instruction_set, uniform, values};

use crate::on_threads;

const COUNT: usize = 200_000;

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// Asserts that each value is `low` or `low + step`, the latter with this probability to within five deviations.
#[track_caller]
fn assert_odds(rounded: Expr, low: f64, step: f64, probability: f64) {
    let ups: Vec<f64> = values(rounded).iter().map(|value| (value - low) / step).collect();
    assert!(ups.iter().all(|&up| up == 0.0 || up == 1.0));
    assert!(
        (mean(&ups) - probability).abs() < 5.0 * (probability * (1.0 - probability) / ups.len() as f64).sqrt(),
        "{}",
        mean(&ups)
    );
}

#[test]
fn stochastic_rounding_is_unbiased() {
    on_each_instruction_set(|_| {
        for dtype in [DType::F32, DType::F64] {
            let full = |value: f64| dtype.full(COUNT, value).unwrap();
            prec!(round = stochastic, seed = 1 => {
                assert_odds(full(-1.1).round_to(Format::E4M3), -1.0, -0.125, 0.8);
                assert_odds(full(0.3 / 512.0).round_to(Format::E4M3), 0.0, 1.0 / 512.0, 0.3);
                assert_odds(full(1.0 + 1.0 / 512.0).to(DType::BF16), 1.0, 1.0 / 128.0, 0.25);
                // The hardware's sum loses these addends entirely.
                let step = 2f64.powi(-23);
                assert_odds(prec!(chop = fp32 => full(1.0) + step / 100.0), 1.0, step, 0.01);
                assert_odds(prec!(chop = fp32 => full(1.0) - step / 100.0), 1.0, -step / 2.0, 0.02);
                assert_odds(prec!(round = stochastic_even => full(1.01).round_to(Format::E4M3)), 1.0, 0.125, 0.5);
            });
        }
    });
    let sums =
        values(prec!(accumulate = e4m3, round = stochastic, seed = 2 => Tensor::ones([4000, 100]).unwrap().sum(1)));
    assert!((mean(&sums) - 100.0).abs() < 1.5, "{}", mean(&sums));
}

#[test]
fn draws_are_uncorrelated() {
    let (x, y) = (Tensor::full(COUNT, 1.0625).unwrap(), Tensor::full(COUNT, 1.0625).unwrap());
    prec!(round = stochastic, seed = 3 => {
        let [first, second] = [0, 1].map(|_| x.round_to(Format::E4M3));
        assert_odds(first.eq(&second), 0.0, 1.0, 0.5);
        assert_odds(first.at(1..).eq(first.at(..-1)), 0.0, 1.0, 0.5);
        assert_odds(first.at(1..).eq(second.at(..-1)), 0.0, 1.0, 0.5);
        assert_odds(prec!(chop = e4m3 => &x - &y).eq(0), 0.0, 1.0, 0.5);
        assert_eq!(values(prec!(chop = e4m3 => dims!(|i| (x[i] - x[i]).abs().max(i)))), [0.0]);
    });
}

#[test]
fn a_seed_gives_the_same_bits_for_any_threads_layout_or_fusion() {
    let a = uniform([300, 700], 4).mapv(|x| x as f32);
    let (dense, strided) =
        (Tensor::from(a.clone()), Tensor::from(a.t().as_standard_layout().into_owned().reversed_axes()));
    let program = |x: &Tensor, stores: bool| {
        prec!(chop = bf16, round = stochastic, seed = 5 => {
            let y = (x * Tensor::randn([300, 700]).unwrap()).exp();
            let y = if stores { y.eval().into_expr() } else { y };
            [values(&y * 3), values(prec!(accumulate = bf16 => y.sum(1)))]
        })
    };
    let want = on_threads(1, || program(&dense, false));
    for (threads, x, stores) in [(2, &dense, false), (7, &dense, true), (2, &strided, false)] {
        assert!(on_threads(threads, || program(x, stores)) == want);
    }
    let reductions =
        || [dense.sum(..), dense.sum(0), dense.softmax(1), dense.matmul(dense.transpose(0, 1))].map(values);
    assert!(
        on_threads(1, reductions) == on_threads(2, reductions)
            && on_threads(2, reductions) == on_threads(7, reductions)
    );
}

#[test]
fn streams_restart_resume_and_fork() {
    let draw = || values(Tensor::rand(4));
    let [first, second] = prec!(seed = 6 => [draw(), draw()]);
    assert_ne!(first, second);
    assert_eq!(prec!(seed = 6 => [draw(), prec!(seed = 6 => draw()), draw()]), [first.clone(), first, second]);
    let precision = prec!(seed = 6 => Precision::current());
    assert_ne!(precision.scope(draw), precision.scope(draw));
    assert_eq!(precision.fork(1).scope(draw), precision.fork(1).scope(draw));
    assert_ne!(precision.fork(1).scope(draw), precision.fork(2).scope(draw));
    assert_ne!(std::thread::spawn(draw).join().unwrap(), std::thread::spawn(draw).join().unwrap());
}

#[test]
fn reading_the_settings_changes_no_draw() {
    let draw = || values(Tensor::rand(4));
    let program = |read: fn()| {
        prec!(chop = bf16, round = stochastic, seed = 8 => {
            let mut total = Tensor::ones(64).unwrap();
            read();
            let first = draw();
            read();
            dims!(total += 0.003).unwrap();
            read();
            let captured = Precision::current().fork(0).scope(draw);
            read();
            (first, values(total), captured, par_map(0..2, |_| draw()), draw())
        })
    };
    assert_eq!(program(|| assert!(Precision::current().chop().is_some())), program(|| {}));
    let after_a_capture = prec!(seed = 8 => (Precision::current().scope(draw), draw()));
    assert_eq!(after_a_capture.1, prec!(seed = 8 => draw()));
    assert_ne!(after_a_capture.0, after_a_capture.1);
}

#[test]
fn each_capture_has_its_own_draws() {
    let draw = || values(Tensor::rand(4));
    let program = || {
        prec!(seed = 9 => {
            let held = [Precision::current(), Precision::current()];
            let mut draws = vec![Precision::current().scope(draw), Precision::current().scope(draw)];
            let forks = [Precision::current().fork(0), Precision::current().fork(0)];
            let clones = [0, 1].map(|_| Precision::current().clone());
            draws.push(draw());
            draws.push(Precision::current().scope(draw));
            draws.extend(held.iter().chain(&forks).chain(&clones).map(|capture| capture.scope(draw)));
            draws
        })
    };
    let draws = program();
    assert_eq!(draws, program());
    assert!((0..draws.len()).all(|k| !draws[..k].contains(&draws[k])));
}

#[test]
fn distributions() -> Result<()> {
    prec!(seed = 7 => {
        let (normal, uniform, z) = (Tensor::randn(COUNT)?, DType::BF16.rand(COUNT)?.to(DType::F32), DType::C64.randn(COUNT)?);
        assert_close(stack((normal.mean(0), normal.var(0, 0), normal.pow(4).mean(0) / 3), 0), [0.0, 1.0, 1.0], 0.03);
        assert_close(stack((uniform.mean(0), uniform.lt(1).all(0), z.var(0, 0), z.re().var(0, 0)), 0), [0.5, 1.0, 1.0, 0.5], 0.015);
        assert_odds(Tensor::randint(-1, 2, COUNT)?.eq(-1), 0.0, 1.0, 1.0 / 3.0);
        assert_odds(Tensor::randint(0, 3 << 61, 20_000)?.lt(1i64 << 61), 0.0, 1.0, 1.0 / 3.0);
        let order = Tensor::randperm(50)?;
        assert!(values(order.sort(0)) == values(Tensor::arange(0, 50, 1)) && values(&order) != values(order.sort(0)));
    });
    Ok(())
}
