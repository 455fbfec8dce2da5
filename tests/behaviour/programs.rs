//! Programs that people write, each against a naive loop.

use dimprec::ndarray::{Array2, ArrayD, Dimension, indices};
use dimprec::prelude::*;
use dimprec_tests::{assert_close, uniform, values};

/// Asserts that `got` has this shape, and at each position what `naive` gives.
#[track_caller]
fn assert_table<const N: usize>(got: Result<Tensor>, shape: [usize; N], naive: impl Fn([usize; N]) -> f64) {
    assert_eq!(got.as_ref().unwrap().shape(), shape);
    assert_close(got, indices(&shape[..]).into_iter().map(|at| naive(at.slice().try_into().unwrap())), 1e-12);
}

fn sum(len: usize, term: impl Fn(usize) -> f64) -> f64 {
    (0..len).map(term).sum()
}

fn mm(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    dims!(|i, j, k| (a[i, k] * b[k, j]).sum(k).order(i, j))
}

#[test]
fn matmul_and_batched_matmul_by_calling_it() {
    let (a, b) = (uniform([3, 37, 50], 1), uniform([3, 50, 41], 2));
    assert_table(dims!(mm(&a[0], &b[0])), [37, 41], |[i, j]| sum(50, |k| a[[0, i, k]] * b[[0, k, j]]));
    assert_table(dims!(|n| mm(&a[n], &b[n]).order(n)), [3, 37, 41], |[n, i, j]| {
        sum(50, |k| a[[n, i, k]] * b[[n, k, j]])
    });
}

#[test]
fn gram_matrix() {
    let x = uniform([2, 5, 6, 7], 3);
    let gram = dims!(|b, c, d, h, w| (x[b, c, h, w] * x[b, d, h, w]).mean((h, w)).order(b, c, d));
    assert_table(gram, [2, 5, 5], |[b, c, d]| sum(42, |p| x[[b, c, p / 7, p % 7]] * x[[b, d, p / 7, p % 7]]) / 42.0);
}

fn naive_attention([q, k, v]: &[ArrayD<f64>; 3], [b, s, column]: [usize; 3], width: usize, keys: usize) -> f64 {
    let first = column / width * width;
    let weight = |t| (sum(width, |f| q[[b, s, first + f]] * k[[b, t, first + f]]) / (width as f64).sqrt()).exp();
    sum(keys, |t| weight(t) * v[[b, t, column]]) / sum(keys, weight)
}

#[test]
fn multi_head_attention() {
    fn attention(q: &Tensor, k: &Tensor, v: &Tensor, heads: usize) -> Result<Tensor> {
        dims!(|b, s, t, h = heads, f| {
            let scores = (q[b, s, (h, f)] * k[b, t, (h, f)]).sum(f) / size(f).sqrt();
            (scores.softmax(t) * v[b, t, (h, f)]).sum(t).order(b, s, (h, f))
        })
    }
    let qkv = [4, 5, 6].map(|seed| uniform([2, 19, 24], seed));
    let [q, k, v] = qkv.clone().map(Tensor::from);
    assert_table(attention(&q, &k, &v, 3), [2, 19, 24], |at| naive_attention(&qkv, at, 8, 19));
}

#[test]
fn causal_attention_long_enough_to_run_in_blocks() {
    let qkv = [4, 5, 6].map(|seed| uniform([1, 333, 10], seed));
    let [q, k, v] = &qkv;
    let attended = dims!(|b, s, t, h = 2, f| {
        let scores = (q[b, s, (h, f)] * k[b, t, (h, f)]).sum(f) / size(f).sqrt();
        let weights = if t <= s { scores } else { f64::NEG_INFINITY }.softmax(t);
        (weights * v[b, t, (h, f)]).sum(t).order(b, s, (h, f))
    });
    for [s, column] in [[0, 0], [1, 9], [100, 4], [255, 5], [256, 5], [332, 9]] {
        assert_close(dims!(attended[0, s, column]), [naive_attention(&qkv, [0, s, column], 5, s + 1)], 1e-12);
    }
}

#[test]
fn relative_position_embedding() {
    let (q, table) = (uniform([6, 4], 7), uniform([11, 4], 8));
    let scores = dims!(|s, t = 6, f| (q[s, f] * table[s - t + 5, f]).sum(f).order(s, t));
    assert_table(scores, [6, 6], |[s, t]| sum(4, |f| q[[s, f]] * table[[s + 5 - t, f]]));
}

#[test]
fn rotary_position_embedding() {
    let x = uniform([5, 8], 9);
    let rotated = dims!(|s, f, pair = 2| {
        let (pairs, angle) = (x[s, (f, pair)], s * 10000.pow(-f / size(f)));
        let (a, b) = (pairs.index(pair, 0), pairs.index(pair, 1));
        stack((a * angle.cos() - b * angle.sin(), a * angle.sin() + b * angle.cos()), pair).order(s, (f, pair))
    });
    assert_table(rotated, [5, 8], |[s, c]| {
        let (sin, cos) = (s as f64 * 10000f64.powf(-((c / 2) as f64) / 4.0)).sin_cos();
        x[[s, c]] * cos + x[[s, c ^ 1]] * if c % 2 == 0 { -sin } else { sin }
    });
}

#[test]
fn pixel_shuffle() {
    let x = uniform([2, 18, 4, 5], 10);
    let shuffled = dims!(|b, c, p = 3, q = 3, h, w| x[b, (c, p, q), h, w].order(b, c, (h, p), (w, q)));
    assert_table(shuffled, [2, 2, 12, 15], |[b, c, y, x_]| x[[b, c * 9 + y % 3 * 3 + x_ % 3, y / 3, x_ / 3]]);
}

#[test]
fn strided_and_padded_convolutions() {
    let (x, w) = (uniform([3, 12, 11], 11), uniform([5, 3, 3, 3], 12));
    let naive = |o: usize, top: usize, left: usize, padding: usize| {
        let pixel =
            |c, y: usize, x_: usize| x.get([c, y.wrapping_sub(padding), x_.wrapping_sub(padding)]).unwrap_or(&0.0);
        sum(27, |n| pixel(n / 9, top + n / 3 % 3, left + n % 3) * w[[o, n / 9, n / 3 % 3, n % 3]])
    };
    let strided = dims!(|o, c, i, j, p, q| (x[c, 2 * i + p, 2 * j + q] * w[o, c, p, q]).sum((c, p, q)).order(o, i, j));
    assert_table(strided, [5, 5, 5], |[o, i, j]| naive(o, 2 * i, 2 * j, 0));
    let padded = dims!(|o, c, i = 12, j = 11, p, q| (x[c, pad(i + p - 1), pad(j + q - 1)] * w[o, c, p, q]).sum((c, p, q)).order(o, i, j));
    assert_table(padded, [5, 12, 11], |[o, i, j]| naive(o, i, j, 1));
}

#[test]
fn a_padded_convolution_has_a_gradient_and_a_transpose() -> Result<()> {
    let (x, w) = (tensor![5.0, 6.0, 7.0, 8.0], tensor![1.0, 10.0, 100.0]);
    let (_, gradients) = grad(|x| expr!(|i = 4, k| (x[0][pad(i + k - 1)] * w[k]).sum((i, k))), &[&x])?;
    assert_eq!(values(&gradients[0]), [11.0, 111.0, 111.0, 110.0]);
    let mut spread = [0.0; 4];
    dims!(|i, k| spread[clamp(i + k - 1)] += x[i] * w[k])?;
    assert_eq!(spread, [61.0, 567.0, 678.0, 1580.0]);
    Ok(())
}

#[test]
fn cross_entropy_over_enough_rows_to_run_in_blocks() {
    let (x, labels) = (uniform([301, 700], 19), Vec::from_iter((0..301).map(|n| 2 * n)));
    let loss = dims!(|n, c| (x[n, c].logsumexp(c) - x[n, labels[n]]).mean(n));
    assert_table(loss, [], |[]| sum(301, |n| sum(700, |c| x[[n, c]].exp()).ln() - x[[n, 2 * n]]) / 301.0);
}

#[test]
fn the_best_few_of_long_rows_with_ties() {
    let x = uniform([3, 1000], 20).mapv(|x| (x * 100.0).round());
    let places = dims!(|row, k, rank = 7| {
        let (_, places) = x[row, k].topk(k, rank);
        places.order(row, rank)
    });
    assert_table(places, [3, 7], |[row, rank]| {
        let mut order = Vec::from_iter(0..1000);
        order.sort_by(|&a, &b| x[[row, b]].total_cmp(&x[[row, a]]));
        order[rank] as f64
    });
}

#[test]
fn max_pool() {
    let x = uniform([2, 6, 9], 13);
    let pooled = dims!(|c, i, j, p = 2, q = 3| x[c, (i, p), (j, q)].max((p, q)).order(c, i, j));
    assert_table(pooled, [2, 3, 3], |[c, i, j]| {
        (0..6).map(|n| x[[c, 2 * i + n / 3, 3 * j + n % 3]]).fold(-1.0, f64::max)
    });
}

#[test]
fn embedding_bag() {
    let (table, ids) = (uniform([9, 20], 14), Array2::from_shape_fn((4, 7), |(b, s)| (b * s + s) % 9));
    assert_table(dims!(|b, s, f| table[ids[b, s], f].sum(s).order(b, f)), [4, 20], |[b, f]| {
        sum(7, |s| table[[ids[[b, s]], f]])
    });
}

#[test]
fn histogram() -> Result<()> {
    let (x, mut counts) = (uniform(1000, 15), vec![0i32; 8]);
    dims!(|n| counts[clamp((x[n] * 5 + 4).floor().to(DType::I64))] += 1)?;
    let bin = |x: f64| (x * 5.0 + 4.0).floor().clamp(0.0, 7.0) as usize;
    assert_table(dims!(counts), [8], |[own]| x.iter().filter(|&&x| bin(x) == own).count() as f64);
    Ok(())
}

#[test]
fn k_means() -> Result<()> {
    let points = uniform([90, 2], 16) + ArrayD::from_shape_fn(vec![90, 2], |at| 10.0 * (at[0] % 3) as f64);
    let mut centres = dims!(points[..3] + 2)?;
    for _ in 0..5 {
        centres = dims!(|n, c, f| {
            let is_member = (points[n, f] - centres[c, f]).square().sum(f).argmin(c) == c;
            ((is_member * points[n, f]).sum(n) / is_member.sum(n)).order(c, f)
        })?;
    }
    assert_table(Ok(centres), [3, 2], |[c, f]| sum(30, |n| points[[3 * n + c, f]]) / 30.0);
    Ok(())
}

#[test]
fn heat_equation_on_an_existing_array() -> Result<()> {
    let mut u = uniform([9, 12], 17);
    let mut naive = u.clone();
    for _ in 0..4 {
        dims!(|i, j| u[i + 1, j + 1] += 0.1 * (u[i + 0, j + 1] + u[i + 2, j + 1] + u[i + 1, j + 0] + u[i + 1, j + 2] - 4 * u[i + 1, j + 1]))?;
        let old = naive.clone();
        for (i, j) in (1..8).flat_map(|i| (1..11).map(move |j| (i, j))) {
            naive[[i, j]] +=
                0.1 * (old[[i - 1, j]] + old[[i + 1, j]] + old[[i, j - 1]] + old[[i, j + 1]] - 4.0 * old[[i, j]]);
        }
    }
    assert_close(&u, naive, 0.0);
    Ok(())
}

#[test]
fn triu_roll_flip_diff_and_sequence_mask() {
    let (a, lengths) = (uniform([4, 5], 18), [2, 0, 3]);
    assert_table(dims!(|i, j| if i <= j { a[i, j] } else { 0 }.order(i, j)), [4, 5], |[i, j]| {
        if i <= j { a[[i, j]] } else { 0.0 }
    });
    assert_table(dims!(|i, j| a[i, j].roll(j, 2).order(i, j)), [4, 5], |[i, j]| a[[i, (j + 3) % 5]]);
    assert_table(dims!(|i, j = 5| a[i, wrap(j - 2)].order(i, j)), [4, 5], |[i, j]| a[[i, (j + 3) % 5]]);
    assert_table(dims!(|i, j| a[i, j].flip(i).order(i, j)), [4, 5], |[i, j]| a[[3 - i, j]]);
    assert_table(dims!(|i, j| (a[i, j + 1] - a[i, j + 0]).order(i, j)), [4, 4], |[i, j]| a[[i, j + 1]] - a[[i, j]]);
    assert_eq!(values(dims!(|b, t = 3| (t < lengths[b]).order(b, t))), [1.0, 1.0, 0.0, 0.0, 0.0, 0.0, 1.0, 1.0, 1.0]);
}
