//! Plans whose work and memory must grow as the job does. They are checked against the same maths in separate steps.

use dimprec::Item;
use dimprec::prelude::*;
use dimprec_tests::{assert_close, uniform, values};

use crate::on_threads;

fn random(shape: impl dimprec::convert::IntoShape, seed: u64) -> Tensor {
    Tensor::from(uniform(shape, seed))
}

fn causal_weights(q: &Expr, k: &Expr) -> Expr {
    expr!(|h, s, t, f| {
        let scores = (q[h, s, f] * k[h, t, f]).sum(f);
        (if t <= s { scores } else { f64::NEG_INFINITY }).softmax(t).order(h, s, t)
    })
}

/// The gradients of a loss that mixes the rows of attention's result, so that its backward pass must wait for them all.
fn attention_gradients(inputs: &[Tensor; 3]) -> [Expr; 3] {
    let [q, k, v] = inputs.each_ref().map(|input| input.variable());
    let weights = causal_weights(&q, &k);
    let loss = expr!(|h, s, t, f| (weights[h, s, t] * v[h, t, f]).sum(t).sum(s).square().sum((h, f)));
    loss.gradients([&q, &k, &v])
}

#[test]
fn attention_and_its_gradient_never_hold_the_scores() -> Result<()> {
    let (heads, tokens) = (2, 901);
    let inputs = [1, 2, 3].map(|seed| random([heads, tokens, 12], seed));
    let [q, k, v] = &inputs;
    let p = causal_weights(&q.expr(), &k.expr()).eval()?;
    let totals = dims!(|h, s, t, f| (p[h, s, t] * v[h, t, f]).sum((s, t)).order(h, f))?;
    let dp = dims!(|h, t, f| (2 * totals[h, f] * v[h, t, f]).sum(f).order(h, t))?;
    let ds = dims!(|h, s, t| (p[h, s, t] * (dp[h, t] - (p[h, s, t] * dp[h, t]).sum(t))).order(h, s, t))?;
    let want = [
        dims!(|h, s, t, f| (ds[h, s, t] * k[h, t, f]).sum(t).order(h, s, f))?,
        dims!(|h, s, t, f| (ds[h, s, t] * q[h, s, f]).sum(s).order(h, t, f))?,
        dims!(|h, s, t, f| (p[h, s, t].sum(s) * 2 * totals[h, f]).order(h, t, f))?,
    ];
    let [dq, dk, dv] = attention_gradients(&inputs);
    let all = stack((&dq, &dk, &dv), 0);
    let got = on_threads(1, || values(&all));
    assert_eq!(on_threads(3, || values(&all)), got);
    assert_close(all, want.iter().flat_map(values), 1e-10);

    let held = |tokens: usize| {
        let [dq, dk, dv] = attention_gradients(&[1, 2, 3].map(|seed| random([heads, tokens, 12], seed)));
        stack((&dq, &dk, &dv), 0).explain().temporary_bytes
    };
    assert!(held(16_000) < 15 * held(1600), "{} bytes, after {}", held(16_000), held(1600));
    Ok(())
}

#[test]
fn a_masked_attention_is_matrix_products() {
    let [q, k, v] = [1, 2, 3].map(|seed| random([3, 1100, 48], seed).expr());
    let weights = causal_weights(&q, &k);
    let plan = expr!(|h, s, t, f| (weights[h, s, t] * v[h, t, f]).sum(t).order(h, s, f)).explain();
    let in_products: f64 = plan.steps.iter().filter(|step| step.kind == "matrix product").map(|step| step.flops).sum();
    assert!(in_products > 2.0 * 3.0 * 1100.0 * 1100.0 * 48.0 && in_products > 0.9 * plan.flops(), "{plan}");
    assert!(plan.temporary_bytes < 1100 * 1100 * 8 / 2, "{plan}");
}

#[test]
fn a_sum_across_blocks_is_the_whole_sum() -> Result<()> {
    let (x, g) = (random([7, 9, 61, 67], 1), random([7, 11, 61, 67], 2));
    let weights = expr!(|n, c, o, i, j, k = 3, l = 3| {
        (g[n, o, i, j] * x[n, c, pad(i + k - 1), pad(j + l - 1)]).sum((n, i, j)).order(o, c, k, l)
    });
    let (own, other) = (x.view::<f64>()?, g.view::<f64>()?);
    for (o, c, k, l) in [(0, 0, 0, 0), (10, 8, 2, 1), (4, 3, 1, 2)] {
        let mut want = 0.0;
        for (n, i, j) in (0..7 * 61 * 67).map(|place| (place / (61 * 67), place / 67 % 61, place % 67)) {
            let read = (i + k > 0 && j + l > 0).then(|| own.get([n, c, i + k - 1, j + l - 1])).flatten();
            want += read.map_or(0.0, |read| read * other[[n, o, i, j]]);
        }
        assert_close(weights.eval()?.at([o, c, k, l].map(Item::of).to_vec()), [want], 1e-11);
    }

    let wide = random([3001, 257], 3);
    let softmax = wide.softmax(1).eval()?;
    assert_close(wide.softmax(1).sum(0), values(softmax.sum(0)), 1e-12);
    Ok(())
}

#[test]
fn the_gradient_of_slices_is_as_large_as_the_slices() -> Result<()> {
    let flops = |steps: usize| {
        let xs = random([steps, 16], 1).variable();
        let last = (0..steps).fold(xs.at(0) * 0.0, |state, t| (state * 0.5 + xs.at(t)).tanh());
        let plan = last.sum(0).gradient(&xs).explain();
        plan.steps.iter().map(|step| step.loops.iter().product::<usize>()).sum::<usize>()
    };
    assert!(flops(600) < 15 * flops(60));

    let mut random = fastrand::Rng::with_seed(0);
    for _ in 0..40 {
        let (x, mut want) = (Tensor::from(uniform([9, 7], 1)).variable(), vec![0.0; 63]);
        let mut loss = x.at((0, 0)) * 0.0;
        for weight in 1..random.i32(2..12) {
            let (top, left) = (random.usize(..9), random.usize(..7));
            let (rows, columns) = (top..random.usize(top + 1..=9), left..random.usize(left + 1..=7));
            for row in rows.clone() {
                columns.clone().for_each(|column| want[row * 7 + column] += f64::from(weight));
            }
            loss = loss + x.at((rows, columns)).sum(..) * weight;
        }
        assert_close(loss.gradient(&x), want, 0.0);
    }
    Ok(())
}

#[test]
fn the_gradient_of_a_running_product_holds_at_every_length() -> Result<()> {
    for len in (1..20).chain([64, 101]) {
        let mut own = values(random(len, 1) * 0.5 + 1);
        own[len / 2] *= (len % 2) as f64;
        let (x, weights) = (Tensor::from(own.clone()).variable(), random(len, 2));
        let others = |skipped: usize, end: usize| (0..=end).filter(|&k| k != skipped).map(|k| own[k]).product::<f64>();
        let each = values(&weights);
        let want = (0..len).map(|k| (k..len).map(|end| each[end] * others(k, end)).sum::<f64>());
        assert_close((x.cumprod(0) * &weights).sum(0).gradient(&x), want, 1e-12);
    }
    let flops = |len: usize| {
        let x = random(len, 1).variable();
        x.cumprod(0).square().sum(0).gradient(&x).explain().flops()
    };
    assert!(flops(100_000) < 101.0 * flops(1000));
    Ok(())
}
