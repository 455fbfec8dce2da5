//! Derivatives, against finite differences.

use dimprec::prelude::*;
use dimprec_tests::{assert_close, assert_error, tasks, uniform, values, vector};

const ORDERS: [Elimination; 3] = [Elimination::Forward, Elimination::Reverse, Elimination::Markowitz];

/// Each takes and gives values of shape `[3, 4]`, and is smooth almost everywhere.
const STEPS: &[fn(&Expr, &Expr) -> Expr] = &[
    |x, y| expr!(x * y - x / (y.square() + 1)),
    |x, y| expr!(x.sin() * y.cos() + (x.tanh() * 0.9).tan() - y.atan()),
    |x, y| expr!((x.tanh() * 0.9).asin() + (y.tanh() * 0.9).acos() * (x.sigmoid() - 0.5).atanh()),
    |x, y| expr!(x.tanh().exp() + y.tanh().exp2() * x.sin().expm1() + x.cos().sinh() * y.sin().cosh()),
    |x, y| expr!((x.abs() + 1).ln() + (y.square() + 2).log2() * (x.square() + 3).log10() + y.square().ln_1p()),
    |x, y| expr!((x.square() + 1).sqrt() * (y.square() + 2).rsqrt() + x.asinh() + (y.square() + 2).acosh() + y.erf()),
    |x, y| expr!((x.square() + 0.5).pow(y.tanh()) + x.sin().pow(3) + x.hypot(y + 0.1) + x.atan2(y.square() + 1)),
    |x, y| {
        expr!(
            x.maximum(y * 0.7 + 0.01) - x.minimum(0.123) + (y + 0.017).relu() * x.clamp(-0.41, 0.53) + x.mul_add(y, x)
        )
    },
    |x, y| expr!(if x > y + 0.013 { x * x } else { y - x } + (x + 100.37) % (y.tanh() * 0.001 + 7)),
    |x, y| expr!(|i, j, k| ((x[i, k] * y[j, k]).sum(k) * x[j]).sum(j).order(i) / 4),
    |x, y| expr!(|i, j| (x[i, j].softmax(j) + y[i, j].log_softmax(i) * x[i, j].logsumexp((i, j))).order(i, j)),
    |x, y| expr!(x * y.mean(0) + x.max(0) + y.var(1, 1)[.., NewAxis] * (x + 0.1).norm(..) + (y + 0.3).tanh().prod(0)),
    |x, y| expr!(x.cumsum(1) / 4 + y.tanh().cumprod(0)),
    |x, y| expr!(x.sort(1) + y.flip((0, 1)) * x.roll(1, 1)),
    |x, y| expr!(cat((x[.., ..;2], y[.., 1..3]), 1) * stack((x[0], y[1], x[2] * y[0]), 0)),
    |x, y| expr!(|i, a = 2, b| (x[i, (a, b)] * y[i, (b, a)]).order((a, i), b).reshape([3, 4])),
    |x, y| expr!(|i, j| (x[i, j] * y[.., 1..][i, i] + x[tensor![2, 0, 2][i], j] * y[.., tensor![1, 1, 3, 0]][i, j]).order(i, j)),
    |x, y| expr!(|i, j = 4, k = 3| (x[i, pad(j + k - 1)] * y[k, 0] + y[wrap(i + k), j]).sum(k).order(i, j) / 3),
    |x, y| expr!(|i, j, k = 2| x[i + k, 2 * j + k].sum((i, k)).order(j)[.., NewAxis].mean(0) + y.transpose(0, 1).reshape([3, 4])),
    |x, y| expr!(|i, j, k = 2| (x[i, j].topk(j, k).0.sum(k) * y[i, j].round_to(Format::FP64)).order(i, j)),
];

/// The Jacobian of `function` with respect to one input, by central differences, in row-major order.
fn differences(function: &dyn Fn(&[Expr]) -> Expr, inputs: &[Tensor], varied: usize) -> Vec<f64> {
    let column = |entry: usize| {
        let at = |shift: f64| {
            let mut moved: Vec<Expr> = inputs.iter().map(Expr::from).collect();
            moved[varied] =
                &moved[varied] + vector((0..12).map(|own| if own == entry { shift } else { 0.0 })).reshape([3, 4]);
            function(&moved).reshape([-1])
        };
        ((at(1e-6) - at(-1e-6)) / 2e-6).eval().unwrap()
    };
    values(stack((0..12).map(column).collect::<Vec<_>>(), 1))
}

fn assert_derivatives(function: &dyn Fn(&[Expr]) -> Expr, seed: u64) {
    let inputs = [0, 1].map(|number| Tensor::from(uniform([3, 4], 2 * seed + number)));
    let (borrowed, want) = (inputs.each_ref(), [0, 1].map(|varied| differences(function, &inputs, varied)));
    let trace = |order: Elimination| Jacobian::trace(|x| vec![function(x)], &borrowed, order).unwrap();
    let mut shuffled = trace(Elimination::Forward).order().to_vec();
    fastrand::Rng::with_seed(seed).shuffle(&mut shuffled);
    for order in ORDERS.into_iter().chain([Elimination::Order(shuffled)]) {
        println!("seed {seed}, {order:?}");
        let blocks = trace(order).eval(&borrowed).unwrap();
        (0..2).for_each(|input| assert_close(blocks.get(0, input).dense(), want[input].clone(), 1e-5));
    }
    let (_, gradients) = grad(|x| function(x).sum(..), &borrowed).unwrap();
    (0..2).for_each(|input| {
        assert_close(&gradients[input], (0..12).map(|entry| want[input][entry..].iter().step_by(12).sum()), 1e-5)
    });

    // A batch that the trace never saw gives each entry's own Jacobian.
    let n = Dim::new("n");
    let batched = stack((&inputs[1], &inputs[0]), &n).eval().unwrap();
    let blocks = trace(Elimination::Markowitz).eval(&[&batched, &inputs[1]]).unwrap();
    (0..2)
        .for_each(|input| assert_close(blocks.get(0, input).dense().unwrap().index(&n, 1), want[input].clone(), 1e-5));
}

#[test]
fn each_operation() {
    STEPS.iter().zip(0..).for_each(|(step, seed)| assert_derivatives(&|x| step(&x[0], &x[1]), seed));
}

#[test]
fn random_expressions() {
    for seed in 100..160 {
        let program = |inputs: &[Expr]| {
            let (mut random, mut pool) = (fastrand::Rng::with_seed(seed), inputs.to_vec());
            for _ in 0..3 {
                pool.push(STEPS[random.usize(..STEPS.len())](&pool[pool.len() - 1], &pool[random.usize(..pool.len())]));
            }
            pool.swap_remove(4)
        };
        assert_derivatives(&program, seed);
    }
}

#[test]
fn fixed_cases() {
    let x = tensor![-4.0, 0.0, 4.0];
    type Function = fn(&Expr) -> Expr;
    let cases: [(Function, [f64; 3]); 7] = [
        (|x| x * x, [-8.0, 0.0, 8.0]),
        (|x| x + x, [2.0; 3]),
        (|x| x.abs(), [-1.0, 0.0, 1.0]),
        (|x| expr!(if x > 0 { x.sqrt() } else { 0 }), [0.0, 0.0, 0.25]),
        (|x| expr!(if x > 0 { x.ln().exp() * 2 } else { -x }), [-1.0, -1.0, 2.0]),
        (|x| x.round_to(Format::E2M1) + x.floor() * x.frozen(), [1.0; 3]),
        (Expr::clone, [1.0; 3]),
    ];
    for (function, want) in cases {
        assert_close(&grad(|x| function(&x[0]).sum(0), &[&x]).unwrap().1[0], want, 1e-6);
        for order in ORDERS {
            let blocks = Jacobian::trace(|x| vec![function(&x[0])], &[&x], order).unwrap().eval(&[&x]).unwrap();
            assert_close(blocks.get(0, 0).dense(), (0..9).map(|at| if at % 4 == 0 { want[at / 4] } else { 0.0 }), 1e-6);
        }
    }
}

#[test]
fn a_masked_row_adds_nothing_even_through_a_matrix_product() -> Result<()> {
    let (w, rows, valid) = (Tensor::ones([2, 2])?, tensor![[1.0, 2.0], [f64::NAN, 1.0]], [true, false]);
    let loss =
        |x: &[Expr]| expr!(|n, i, o| if valid[n] { (rows[n, i] * x[0][i, o]).sum(i).square() } else { 0 }.sum((n, o)));
    assert_eq!(values(&grad(loss, &[&w])?.1[0]), [6.0, 6.0, 12.0, 12.0]);
    Ok(())
}

#[test]
fn an_elementwise_jacobian_stores_its_diagonal() -> Result<()> {
    let x = Tensor::linspace(0, 1, 1_000_000)?;
    for order in ORDERS {
        let jacobian = Jacobian::trace(|x| vec![expr!(|i| (x[0][i].sin() * x[0][i]).order(i))], &[&x], order)?;
        assert_eq!(jacobian.eval(&[&x])?.get(0, 0).stored_len(), 1_000_000);
    }
    Ok(())
}

#[test]
fn index_maps_stay_maps_in_a_long_stencil() -> Result<()> {
    let smoothed =
        |u: &[Expr]| (0..12).fold(u[0].clone(), |u, _| expr!(|i| (u[i + 0] + u[i + 1] + u[i + 2]).order(i) / 3)).sum(0);
    let (_, gradients) = grad(smoothed, &[&DType::F64.ones(100_000)?])?;
    assert_close(stack((gradients[0].at(0), gradients[0].at(50_000)), 0), [3f64.powi(-12), 1.0], 1e-12);
    Ok(())
}

#[test]
fn inputs_that_carry_a_dim_give_one_jacobian_per_entry() -> Result<()> {
    let joints = |len: usize| {
        let (n, all) = (Dim::new("n"), Tensor::from(uniform([6, len], 9)));
        ((0..6).map(|joint| all.at((joint, &n)).eval().unwrap()).collect::<Vec<_>>(), n, all)
    };
    let ((traced, ..), (inputs, n, all)) = (joints(5), joints(300));
    let jacobian = Jacobian::trace(tasks::robot_arm, &traced.iter().collect::<Vec<_>>(), Elimination::Reverse)?;
    let single: Vec<Tensor> = (0..6).map(|joint| all.at((joint, 299)).eval()).collect::<Result<_>>()?;
    let (batched, single) =
        (jacobian.eval(&inputs.iter().collect::<Vec<_>>())?, jacobian.eval(&single.iter().collect::<Vec<_>>())?);
    for (output, input) in (0..36).map(|block| (block / 6, block % 6)) {
        assert_close(batched.get(output, input).dense()?.index(&n, -1), values(single.get(output, input).dense()), 0.0);
    }
    assert_eq!(jacobian.cost().muls, 301);

    let (w, labels) = (tensor![2.0], all.at((0, &n)));
    let (_, per_example) = grad(|x| (&x[0] * &labels).sum(0), &[&w])?;
    assert_close(per_example[0].order(&n), values(labels.order(&n)), 1e-7);
    assert_close(grad(|x| x[0].square().sum(&n), &[&inputs[0]])?.1[0].order(&n), values(labels.order(&n) * 2), 0.0);
    assert_error!(
        Jacobian::trace(|x| vec![&x[0] - x[0].mean(&n)], &[&inputs[0]], Elimination::Reverse),
        BadAxis,
        "mixes"
    );
    Ok(())
}

#[test]
fn the_derivative_runs_under_the_scope_around_it() -> Result<()> {
    let x = Tensor::full(200, 1.1)?;
    assert_eq!(values(&prec!(chop = e4m3 => grad(|x| x[0].ln().sum(0), &[&x]))?.1[0])[0], 0.875);
    let jacobian =
        prec!(chop = e4m3, round = stochastic => Jacobian::trace(|x| vec![x[0].exp()], &[&x], Elimination::Forward))?;
    let draw = || values(jacobian.eval(&[&x]).unwrap().get(0, 0).dense());
    assert!(draw() != draw() && prec!(seed = 1 => draw()) == prec!(seed = 1 => draw()));
    assert_eq!(grad(|x| x[0].exp().sum(0), &[&DType::BF16.ones(2)?])?.1[0].dtype(), DType::BF16);
    Ok(())
}

#[test]
fn errors() -> Result<()> {
    let (x, twice) = (tensor![1.0, 2.0], |x: &[Expr]| vec![x[0].exp().sin().cos()]);
    assert_error!(Jacobian::trace(twice, &[&DType::C64.ones(2)?], Elimination::Reverse), DType, "complex");
    assert_error!(grad(|x| x[0].sum(0), &[&tensor![1]]), DType, "I64");
    assert_error!(grad(|x| x[0].exp(), &[&x]), ShapeMismatch, "one value");
    assert_error!(grad(|x| dims!(x[0].sum(0)), &[&x]), Invalid, "expr!");
    assert_error!(Jacobian::trace(twice, &[&x], Elimination::Order(vec![2])), Invalid, "vertex 1");
    let jacobian = Jacobian::trace(twice, &[&x], Elimination::Order(vec![2, 1]))?;
    assert_error!(jacobian.eval(&[&tensor![1.0]]), ShapeMismatch, "[1]", "[2]");
    assert_error!(jacobian.eval(&[&x])?.get(1, 0).dense(), OutOfBounds, "(1, 0)");
    Ok(())
}
