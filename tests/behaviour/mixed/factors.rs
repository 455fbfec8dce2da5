//! `factors`, `gradients`, `promote` and `sum_from`, against the same written by hand.

use dimprec::prelude::*;
use dimprec_tests::{assert_close, assert_error, on_each_instruction_set, values};
use fastrand::Rng;

use super::{assert_same, spread};
use crate::on_threads;

const QUANTIZERS: [&str; 10] = [
    "off",
    "e4m3",
    "bf16",
    "e5m2 up saturate",
    "mxfp4",
    "mxint8 block(5)",
    "nvfp4",
    "absmax(e4m3)",
    "affine(4) block(8)",
    "mxfp8_e4m3 down",
];

fn by_hand(x: Expr, quantizer: &str, along: &Dim) -> Expr {
    match (quantizer.parse::<Scaled>(), quantizer.parse::<Chop>()) {
        (Ok(scaled), _) => x.quantize(scaled, along),
        (_, Ok(chop)) => x.round_to(chop),
        _ => x,
    }
}

/// `a[i, k] × b[j, k]`, from factors that are rounded first.
fn product_by_hand([a, b]: [Expr; 2], quantizers: [&str; 2], sums: &Settings) -> Result<Tensor> {
    dims!(let i, j, k);
    let (a, b) =
        (by_hand(a.at((&i, &k)), quantizers[0], &k).eval()?, by_hand(b.at((&j, &k)), quantizers[1], &k).eval()?);
    sums.scope(|| dims!((a * b).sum(k).order(i, j)))
}

/// In any layout.
fn random_matrix(rows: usize, columns: usize, random: &mut Rng) -> Expr {
    match random.usize(..3) {
        0 => spread(&[rows, columns], random.u64(..99)).expr(),
        1 => spread(&[columns, rows], random.u64(..99)).transpose(0, 1),
        _ => {
            let wide = spread(&[rows, 2 * columns], random.u64(..99));
            expr!(wide[..;-1, ..;2])
        }
    }
}

#[test]
fn random_layers_and_their_gradients_equal_the_same_by_hand() -> Result<()> {
    for seed in 0..60 {
        let random = &mut Rng::with_seed(seed);
        let [n, i, o] = [(); 3].map(|()| [1, 3, 17, 40, 70][random.usize(..5)]);
        let [x, w, incoming] = [(n, i), (o, i), (n, o)].map(|(rows, columns)| random_matrix(rows, columns, random));
        let [left, right, gradients] = [(); 3].map(|()| QUANTIZERS[random.usize(..QUANTIZERS.len())]);
        // An ordered sum has the same bits however it is planned.
        let sums = ["accumulate = fp32", "accumulate = fp16, promote = 16", "accumulate = bf16, round = nearest_even"];
        let sums = sums[random.usize(..3)];
        let settings: Settings = format!("factors = [{left}, {right}], gradients = {gradients}, {sums}").parse()?;
        let (sums, x, w) = (&sums.parse::<Settings>()?, x.variable(), w.variable());

        let y = settings.scope(|| match random.usize(..3) {
            0 => expr!(|n, i, o| (x[n, i] * w[o, i]).sum(i).order(n, o)),
            1 => x.matmul(w.transpose(0, 1)),
            _ => expr!((x[.., NewAxis] * w).sum(-1)),
        });
        let [by_x, by_w] = sums.scope(|| (&y * &incoming).sum(..).gradients([&x, &w]));
        let (y, by_x, by_w) = on_threads(1 + seed as usize % 3, || dims!((y, by_x, by_w)))?;
        let context = format!("{settings}, for {n} x {i} x {o}");
        let turned = |matrix: &Expr| matrix.transpose(0, 1);
        assert_same(y, product_by_hand([x.clone(), w.clone()], [left, right], sums)?, &context);
        assert_same(by_x, product_by_hand([incoming.clone(), turned(&w)], [gradients, right], sums)?, &context);
        assert_same(by_w, product_by_hand([turned(&incoming), turned(&x)], [gradients, left], sums)?, &context);
    }
    Ok(())
}

#[test]
fn only_matrix_products_are_rounded() -> Result<()> {
    let (x, y, scale) = (tensor![1.1, 2.3], tensor![1.1, 0.9], tensor![1.1]);
    let others =
        || dims!(|k| ((x[k] * x[k]).sum(k), (x[k] * y[k]).mean(k), x[k].norm(k), (x[k] * scale[0]).sum(k), x * y));
    let (plain, mixed) = (others()?, prec!(factors = e2m1 => others())?);
    for (plain, mixed) in
        [(plain.0, mixed.0), (plain.1, mixed.1), (plain.2, mixed.2), (plain.3, mixed.3), (plain.4, mixed.4)]
    {
        assert_same(mixed, plain, "what is no matrix product");
    }
    prec!(factors = e2m1 => {
        assert_close(dims!({ let p = x * y; p.sum(0) })?, [3.28], 1e-6);
        assert_close(dims!(|k, j| (x[k] * x[j]).sum((k, j)))?, [3.4 * 3.4], 1e-6);
        assert_close(dims!((x * y).sum(0))?, [3.0], 0.0);
        assert_close(dims!((x * scale * y * 3).sum(0))?, [9.9], 1e-6);
        assert_close(dims!((x * 0.3 * y).sum_from(1, 0))?, [1.9], 1e-6);
        // The left factor is x × x = [1.21, 5.29], which becomes [1, 6].
        assert_close(dims!((x * x * y).sum(0))?, [7.0], 0.0);
        assert_close(einsum("k,k->", (&x, &y)), [3.0], 0.0);
    });
    let format = Format::E2M1;
    assert_close(prec!(factors = [(format), off] => dims!((x * y).sum(0)))?, [2.9], 1e-6);
    assert_close(prec!(factors = ([None, Some(format)]) => dims!((x * y).sum(0)))?, [3.4], 1e-6);
    // The chop rounds the scaled result once.
    assert_close(prec!(chop = e4m3, factors = e2m1 => dims!((x * y * 1.1).sum(0)))?, [3.25], 0.0);
    Ok(())
}

#[test]
fn blocks_run_along_several_summed_axes_as_one() -> Result<()> {
    let (x, w) = (spread(&[4, 30], 1), spread(&[5, 4, 3], 2));
    let got = prec!(factors = mxfp4, accumulate = fp32 => dims!(|o, c, p, k| (x[c, p + k] * w[o, c, k]).sum((c, k)).order(p, o)))?;
    let (patches, rows) = (expr!(|c, p = 28, k = 3| x[c, p + k].order(p, (c, k))), w.reshape([5, 12]));
    assert_same(got, product_by_hand([patches, rows], ["mxfp4"; 2], &"accumulate = fp32".parse()?)?, "a convolution");
    Ok(())
}

#[test]
fn complex_factors_are_rounded_part_by_part() -> Result<()> {
    let [a, b] = [1, 3].map(|seed| complex(spread(&[9], seed), spread(&[9], seed + 1)).variable());
    let [own_a, own_b] = [&a, &b].map(|factor| factor.round_to(Format::E4M3));
    let got = prec!(factors = e4m3 => (&a * &b).sum(0));
    assert_close((&got - (own_a * &own_b).sum(0)).abs(), [0.0], 1e-4);
    assert_close((got.re().gradient(&a) - own_b.conj()).abs(), [0.0; 9], 0.0);
    assert_error!(prec!(factors = mxfp4 => (&a * &b).sum(0)).eval(), DType, "complex");
    Ok(())
}

#[test]
fn gradients_follow_the_product_and_not_the_call() -> Result<()> {
    let (x, w, mask) = (tensor![[1.1, 2.3], [40.0, 1.0]], tensor![1.1, 0.9].variable(), tensor![true, false]);
    let layer = || expr!(|n, k| (x[n, k] * w[k]).sum(k).order(n));
    let loss = |y: Expr| expr!(if mask { y * 1.1 } else { 0 }.sum(0));
    let plain = loss(layer());
    assert_close(prec!(factors = e2m1, gradients = e2m1 => plain.gradient(&w)), [1.21, 2.53], 1e-6);
    assert_close(loss(prec!(gradients = e2m1 => layer())).gradient(&w), [1.1, 2.3], 1e-6);
    // A masked row still has its say in the scale of the other factor, whose 1.1 so becomes 0.
    assert_close(loss(prec!(factors = mxfp4 => layer())).gradient(&w), [0.0, 2.2], 1e-6);
    let tangent = prec!(factors = e2m1, gradients = e2m1 => layer()).tangent(&w, tensor![0.3, 0.0]);
    assert_close(tangent, [0.3, 1.8], 1e-6);
    Ok(())
}

#[test]
fn stochastic_gradients_are_right_on_average_and_new_on_each_pass() -> Result<()> {
    let (x, w) = (Tensor::ones([4096, 1])?, tensor![1.0]);
    let gradient = |w: &[Expr]| vec![expr!(|n, k| ((x[n, k] * w[0][k]).sum(k) * 1.1).sum(n)).gradient(&w[0])];
    let (chop, scaled) =
        (Chop::new(Format::E2M1).rounding(Rounding::Stochastic), Scaled::MXFP4.rounding(Rounding::Stochastic));
    for step in [
        prec!(gradients = (chop) => compile(gradient, &[&w]))?,
        prec!(gradients = (scaled) => compile(gradient, &[&w]))?,
    ] {
        let run = || step.call(&[&w]).map(|outputs| values(&outputs[0])[0] / 4096.0);
        let (first, second) = prec!(seed = 1 => (run()?, run()?));
        assert!(first != second && (first - 1.1).abs() < 0.015, "{first}, {second}");
        assert_eq!(on_threads(3, || prec!(seed = 1 => run()))?, first);
    }
    Ok(())
}

#[test]
fn a_batch_that_is_added_later_shares_no_scale() -> Result<()> {
    let (xs, w, starts) = (spread(&[3, 2, 20], 1), spread(&[20], 2), spread(&[3], 3));
    let layer = |x: &[Expr]| vec![prec!(factors = nvfp4, accumulate = fp32 => expr!((x[0] * w).sum_from(x[1], 1)))];
    let entry = |n: usize| dims!((xs[n], starts[n]));
    let (x, start) = entry(0)?;
    let compiled = compile(layer, &[&x, &start])?;
    dims!(let n);
    let (all_xs, all_starts) = dims!((xs[n], starts[n]))?;
    let (both, only_starts) = (compiled.call(&[&all_xs, &all_starts])?, compiled.call(&[&x, &all_starts])?);
    for k in 0..3 {
        let (own, own_start) = entry(k)?;
        assert_same(both[0].index(&n, k), &compiled.call(&[&own, &own_start])?[0], "both batched");
        assert_same(only_starts[0].index(&n, k), &compiled.call(&[&x, &own_start])?[0], "the start batched");
    }
    Ok(())
}

#[test]
fn starts_and_parts_match_a_scalar_loop() {
    let (a, b, c) = (spread(&[14, 50], 1), spread(&[13, 50], 2), spread(&[14, 13], 3));
    let [a, b] = [a, b].map(|factor| factor.round_to(Format::BF16).eval().unwrap());
    let [left, right, starts] = [&a, &b, &c].map(values);
    for (chop, promote) in ["fp16", "bf16 up", "e5m2 toward_zero"]
        .into_iter()
        .flat_map(|chop| [None, Some(16), Some(25), Some(64)].map(|own| (chop, own)))
    {
        let (mode, chop) =
            (chop.split(' ').nth(1).unwrap_or("nearest_even").parse().unwrap(), chop.parse::<Chop>().unwrap());
        let entry = |at: usize| {
            let add = |total: f64, k: &usize| chop.apply(total + left[at / 13 * 50 + k] * right[at % 13 * 50 + k]);
            let terms = Vec::from_iter(0..50);
            match promote {
                Some(len) => terms
                    .chunks(len)
                    .fold(starts[at] as f32, |total, part| total + part.iter().fold(0.0, add) as f32)
                    .into(),
                None => terms.iter().fold(starts[at], add),
            }
        };
        let want: Vec<f64> = (0..14 * 13).map(entry).collect();
        on_each_instruction_set(|_| {
            let sum = || expr!(|i, j, k| (a[i, k] * b[j, k]).sum_from(c[i, j], k).order(i, j));
            let got = prec!(accumulate = (chop.format()), round = (mode), promote = (promote) => sum());
            assert_same(got, Tensor::from(want.clone()), format!("{chop}, {promote:?}"));
        });
    }
}

#[test]
fn a_start_is_an_operand_like_any_other() -> Result<()> {
    let (x, start) = (tensor![[1.0, 2.0], [3.0, 4.0]].variable(), tensor![10.0, 20.0, 30.0].variable());
    let sums = expr!(|n| x.sum_from(start[n], 1).order(n));
    assert_close(&sums, [13.0, 17.0, 23.0, 27.0, 33.0, 37.0], 0.0);
    let [by_x, by_start] = sums.sum(..).gradients([&x, &start]);
    assert_close(by_x, [3.0; 4], 0.0);
    assert_close(by_start, [2.0; 3], 0.0);
    let inputs = [&x.eval()?, &start.eval()?];
    let jacobian =
        Jacobian::trace(|x| vec![expr!(|n| x[0].sum_from(x[1][n], 1).order(n))], &inputs, Elimination::Reverse)?;
    assert_close(jacobian.eval(&inputs)?.get(0, 0).dense()?.sum((0, 1)), [3.0; 4], 0.0);

    assert_eq!(tensor![1, 2].sum_from(4, 0).eval()?.item::<i64>()?, 7);
    assert_close(prec!(accumulate = fp16 => Tensor::zeros(0)?.sum_from(3, 0)), [3.0], 0.0);
    assert_close(prec!(accumulate = bf16, promote = 256 => Tensor::ones(3000)?.mean(0)), [1.0], 0.0);
    assert_error!(x.sum_from(&start, 1).eval(), ShapeMismatch);
    let k = Dim::new("k");
    assert_error!(x.at(&k).sum_from(&k, &k).eval(), BadAxis, "cannot vary");
    assert_error!(prec!(accumulate = fp16, promote = (0) => x.sum(0)).eval(), Invalid, "promote");
    Ok(())
}
