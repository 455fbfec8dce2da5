//! `compile`, `call` and `repeat`.

use dimprec::{InstructionSet, prelude::*};

use crate::on_threads;

fn bits(tensors: &[Tensor]) -> Result<Vec<Vec<u64>>> {
    let of = |tensor: &Tensor| {
        let values = tensor.order(tensor.dims()).eval()?.to_vec::<f64>()?;
        Ok(values.into_iter().map(f64::to_bits).collect())
    };
    tensors.iter().map(of).collect()
}

fn by_calls(step: &Compiled, passes: usize, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
    let mut state: Vec<Tensor> = inputs.iter().map(|&input| input.clone()).collect();
    let mut outputs = Vec::new();
    for _ in 0..passes {
        outputs = step.call(&state.iter().collect::<Vec<_>>())?;
        state.iter_mut().zip(&outputs).for_each(|(old, new)| *old = new.clone());
    }
    Ok(outputs)
}

/// `repeat` gives the bits of as many calls, and a call those of the function evaluated as it stands.
fn check(function: impl Fn(&[Expr]) -> Vec<Expr>, inputs: &[&Tensor]) -> Result<()> {
    let before = bits(&inputs.iter().map(|&input| input.clone()).collect::<Vec<_>>())?;
    let step = compile(&function, inputs)?;
    for set in InstructionSet::available() {
        for passes in [1, 2, 3, 4, 9] {
            let repeated = set.scope(|| step.repeat(passes, inputs))?;
            assert_eq!(bits(&repeated)?, bits(&set.scope(|| by_calls(&step, passes, inputs))?)?, "{passes} on {set}");
        }
    }
    let variable = |input: &&Tensor| if input.variable().dtype().is_ok() { input.variable() } else { input.expr() };
    for (direct, called) in function(&inputs.iter().map(variable).collect::<Vec<_>>()).iter().zip(step.call(inputs)?) {
        let direct = direct.eval()?;
        assert_eq!((direct.shape(), direct.dtype()), (called.shape(), called.dtype()));
        let (direct, called) = (direct.to(DType::F64), called.to(DType::F64));
        let is_far = (&direct - called).abs().gt(1e-5 * (direct.abs() + 1));
        assert!(!is_far.order(&is_far.dims()?[..]).any(..).eval()?.item::<bool>()?);
    }
    assert_eq!(bits(&inputs.iter().map(|&input| input.clone()).collect::<Vec<_>>())?, before);
    Ok(())
}

fn normal(seed: u64, shape: &[usize]) -> Result<Tensor> {
    prec!(seed = seed => Tensor::randn(shape))
}

#[test]
fn an_ode_follows_a_naive_loop() -> Result<()> {
    const N: usize = 37;
    let start: Vec<f64> = (0..N).map(|k| 8.0 + (k as f64).sin()).collect();
    let mut expected = start.clone();
    for _ in 0..50 {
        let x = expected.clone();
        for (k, next) in expected.iter_mut().enumerate() {
            *next += 0.001 * ((x[(k + 1) % N] - x[(k + N - 2) % N]) * x[(k + N - 1) % N] - x[k] + 8.0);
        }
    }
    let start = Tensor::from(start);
    let euler = |x: &[Expr]| {
        let x = &x[0];
        vec![expr!(|i| (x[i] + 0.001 * ((x[wrap(i + 1)] - x[wrap(i - 2)]) * x[wrap(i - 1)] - x[i] + 8.0)).order(i))]
    };
    assert_eq!(compile(euler, &[&start])?.repeat(50, &[&start])?[0].to_vec::<f64>()?, expected);
    check(euler, &[&start])
}

#[test]
fn outputs_may_be_inputs_views_constants_or_twins() -> Result<()> {
    let (a, b, c) = (normal(1, &[5, 5])?, normal(2, &[5, 5])?, normal(3, &[5, 5])?);
    check(|x| vec![x[0].clone()], &[&a])?;
    check(|x| vec![x[1].clone(), x[0].clone()], &[&a, &b])?;
    check(|x| vec![x[0].transpose(0, 1), x[0].flip(0) + &x[1]], &[&a, &b])?;
    check(|x| vec![c.expr(), &x[0] + &x[1]], &[&a, &b])?;
    check(|x| vec![(&x[0] * 0.5 + &x[1]).sin(); 2], &[&a, &b])?;
    check(|x| vec![&x[0] * &x[2] + &x[1]], &[&a, &b, &c])?;
    check(|x| vec![&x[0] * &x[1], &x[1] - &x[0]], &[&a, &a])?;
    check(|x| vec![x[0].tanh(), x[0].sum(..), x[0].argmax(1)], &[&a])?;
    check(|_| vec![Expr::from(2.5)], &[&Tensor::scalar(1.0)?])?;
    check(|_| vec![], &[&a])?;
    check(|_| vec![c.sum(0)], &[])?;
    check(|x| vec![&x[0] + 1, &x[1] + x[0].sum(..)], &[&Tensor::zeros([0, 3])?, &a])
}

#[test]
fn every_kind_of_task_repeats() -> Result<()> {
    for (rows, columns) in [(1, 1), (3, 7), (33, 65), (301, 263)] {
        let (a, w) = (normal(4, &[rows, columns])?, normal(5, &[columns, columns])?);
        check(|x| vec![(x[0].matmul(&x[1]) / columns).tanh()], &[&a, &w])?;
        check(|x| vec![x[0].softmax(1) + x[0].mean(0) - x[0].var(.., 0).sqrt()], &[&a])?;
        check(|x| vec![(x[0].sort(1).cumsum(0) / rows).sin() * x[0].max(..)], &[&a])?;
        check(|x| vec![x[0].roll(1, 2).to(DType::BF16).to(DType::F32) + x[0].flip(0)], &[&a])?;
    }
    Ok(())
}

#[test]
fn inputs_may_have_any_layout() -> Result<()> {
    let (a, wide) = (normal(6, &[6, 6])?, normal(7, &[13, 20])?);
    let step = compile(|x: &[Expr]| vec![expr!(|i, j| (x[0][j, i] * 0.5 + x[1][i, j]).order(i, j))], &[&a, &a])?;
    let mut views = vec![a.transpose(0, 1).eval()?, dims!(|i = 6, j| a[0, j].expand(i).order(i, j))?];
    for k in 0..10 {
        views.push(dims!(wide[1..;2, k..k + 6][..;-1])?);
        views.push(wide.as_strided([6, 6], [k as isize + 1, 2], 0).eval()?);
    }
    for pair in views.windows(2) {
        let dense = [pair[0].contiguous()?, pair[1].contiguous()?];
        let expected = by_calls(&step, 5, &[&dense[0], &dense[1]])?;
        assert_eq!(bits(&step.repeat(5, &[&pair[0], &pair[1]])?)?, bits(&expected)?);
    }
    Ok(())
}

#[test]
fn inputs_may_carry_dims() -> Result<()> {
    let (n, k) = (Dim::new("n"), Dim::new("k"));
    let (start, rates) = (tensor![1.0, 2.0], tensor![[1.0, 2.0], [3.0, 0.5], [-1.0, 0.0]]);
    let step = compile(|x: &[Expr]| vec![&x[0] * &x[1]], &[&start, &start])?;
    let batched = step.repeat(4, &[&start, &rates.at(&n).eval()?])?;
    assert_eq!(batched[0].order(&n).eval()?.to_vec::<f32>()?, [1.0, 32.0, 81.0, 0.125, 1.0, 0.0]);

    let named = rates.at((&n, &k)).eval()?;
    let turned = |x: &[Expr]| vec![x[0].sum(&n) * 0.25 + &x[0]];
    check(turned, &[&named])?;
    let error = compile(turned, &[&named])?.call(&[&rates.at((&Dim::new("other"), &k)).eval()?]).unwrap_err();
    assert!(matches!(error, Error::ShapeMismatch(_)), "{error}");
    Ok(())
}

#[test]
fn a_training_step_compiles() -> Result<()> {
    let (w, data, labels) = (normal(8, &[5, 3])?, normal(9, &[11, 5])?, prec!(seed = 1 => Tensor::randint(0, 3, 11))?);
    let loss = |w: &Expr, labels: &Expr| expr!(|n, i, c| -(data[n, i] * w[i, c]).sum(i).log_softmax(c).index(c, labels[n]).mean(n));
    let descend = |x: &[Expr]| vec![&x[0] - 0.5 * loss(&x[0], &x[1]).gradient(&x[0])];
    check(descend, &[&w, &labels])?;
    let mut expected = w.clone();
    for _ in 0..20 {
        let (_, gradients) = grad(|x: &[Expr]| loss(&x[0], &labels.expr()), &[&expected])?;
        expected = (&expected - 0.5 * &gradients[0]).eval()?;
    }
    let through_variable = |x: &[Expr]| {
        let w = x[0].variable();
        vec![&w - 0.5 * loss(&w, &x[1]).gradient(&w)]
    };
    for step in [compile(descend, &[&w, &labels])?, compile(through_variable, &[&w, &labels])?] {
        let trained = step.repeat(20, &[&w, &labels])?;
        assert!((&trained[0] - &expected).abs().max(..).eval()?.item::<f32>()? < 1e-4);
    }
    Ok(())
}

#[test]
fn it_keeps_its_arithmetic() -> Result<()> {
    let one = tensor![1.0];
    let add = |x: &[Expr]| vec![&x[0] + 0.01];
    let (plain, chopped) = (compile(add, &[&one])?, prec!(chop = e4m3 => compile(add, &[&one]))?);
    assert_eq!(chopped.repeat(10, &[&one])?[0].to_vec::<f32>()?, [1.0]);
    assert_eq!(prec!(chop = e4m3 => plain.call(&[&one]))?[0].to_vec::<f32>()?, [1.01]);

    let carrying = one.chopped(Format::E4M3)?;
    let kept = compile(add, &[&carrying])?.repeat(10, &[&carrying])?;
    assert_eq!((kept[0].to_vec::<f32>()?, kept[0].chop()), (vec![1.0], carrying.chop()));
    assert!(matches!(plain.call(&[&carrying]), Err(Error::ChopMismatch(_))));
    Ok(())
}

#[test]
fn each_pass_has_new_draws() -> Result<()> {
    let start = Tensor::ones(1000)?;
    let make = || prec!(chop = bf16, round = stochastic => compile(|x: &[Expr]| vec![&x[0] + 0.001], &[&start]));
    let step = make()?;
    let repeated = prec!(seed = 5 => step.repeat(500, &[&start]))?;
    assert_eq!(bits(&repeated)?, bits(&prec!(seed = 5 => by_calls(&step, 500, &[&start]))?)?);
    let another = make()?;
    assert_eq!(bits(&repeated)?, bits(&on_threads(3, || prec!(seed = 5 => another.repeat(500, &[&start])))?)?);
    assert_ne!(bits(&repeated)?, bits(&prec!(seed = 6 => step.repeat(500, &[&start]))?)?);
    // With the same draws on each pass, an entry would rise on all of them or on none.
    let values = repeated[0].to_vec::<f32>()?;
    assert!(values.iter().all(|value| (value - 1.5).abs() < 0.4));
    assert!((values.iter().sum::<f32>() / 1000.0 - 1.5).abs() < 0.01);
    Ok(())
}

#[test]
fn a_sum_that_overflows_on_a_later_pass_is_taken_with_care() -> Result<()> {
    let start = Tensor::full(64, 1e35)?;
    let double = |x: &[Expr]| vec![&x[0] + x[0].mean(0)];
    let last = compile(double, &[&start])?.repeat(11, &[&start])?;
    assert!((last[0].to_vec::<f32>()?[0] / 2048e35 - 1.0).abs() < 1e-5);
    check(double, &[&start])
}

#[test]
fn repeat_refuses_outputs_that_do_not_fit() -> Result<()> {
    let a = tensor![1.0, 2.0];
    let repeat =
        |passes, output: fn(&Expr) -> Expr| compile(|x: &[Expr]| vec![output(&x[0])], &[&a])?.repeat(passes, &[&a]);
    for passes in [0, 1, 5] {
        assert!(matches!(repeat(passes, |x| x.sum(0)), Err(Error::ShapeMismatch(_))));
        assert!(matches!(repeat(passes, |x| x.to(DType::F64)), Err(Error::DType(_))));
        assert!(matches!(repeat(passes, |x| x * tensor![1.0].chopped(Format::BF16)), Err(Error::ChopMismatch(_))));
    }
    assert_eq!(repeat(0, |x| x + 1)?[0].to_vec::<f32>()?, [1.0, 2.0]);

    let logged = compile(|x: &[Expr]| vec![&x[0] * 2, x[0].sum(0)], &[&a])?;
    assert_eq!(logged.repeat(5, &[&a])?[1].item::<f32>()?, 48.0);
    assert!(matches!(logged.repeat(0, &[&a]), Err(Error::Invalid(_))));
    assert!(matches!(logged.call(&[]), Err(Error::ShapeMismatch(_))));
    assert!(matches!(logged.repeat(0, &[&tensor![1.0]]), Err(Error::ShapeMismatch(_))));
    assert!(matches!(logged.call(&[&tensor![1, 2]]), Err(Error::DType(_))));
    Ok(())
}

#[test]
fn an_index_is_checked_on_every_pass() -> Result<()> {
    let (at, total, table) = (DType::I64.scalar(0)?, Tensor::scalar(0.0)?, Tensor::ones(7)?);
    let walk = compile(|x: &[Expr]| vec![&x[0] + 1, &x[1] + table.at(&x[0])], &[&at, &total])?;
    assert_eq!(walk.repeat(7, &[&at, &total])?[1].item::<f32>()?, 7.0);
    let error = walk.repeat(100, &[&at, &total]).unwrap_err();
    assert!(matches!(error, Error::OutOfBounds(_)) && error.to_string().contains("index 7"), "{error}");
    assert_eq!(walk.repeat(7, &[&at, &total])?[0].item::<i64>()?, 7);

    let past_the_end = |x: &[Expr]| vec![expr!(|i| (x[0][i + 1] + x[0][i]).order(i))];
    assert!(matches!(compile(past_the_end, &[&table]), Err(Error::OutOfBounds(_))));
    Ok(())
}

#[test]
fn an_input_has_values_only_in_a_call() -> Result<()> {
    let (mut a, mut escaped) = (tensor![1.0, 2.0], None);
    let inside = compile(|x: &[Expr]| vec![x[0].sum(0).eval().into_expr()], &[&a]).unwrap_err();
    assert!(inside.to_string().contains("compiled"), "{inside}");

    let captured = |x: &[Expr]| vec![escaped.insert(&x[0] + &a).clone()];
    let step = compile(captured, &[&a])?;
    assert!(matches!(escaped.as_ref().unwrap().eval(), Err(Error::Invalid(_))));
    assert!(matches!(compile(|x: &[Expr]| vec![&x[0] + escaped.unwrap()], &[&a]), Err(Error::Invalid(_))));
    dims!(a[0] = 10.0)?;
    assert_eq!(step.call(&[&a])?[0].to_vec::<f32>()?, [11.0, 4.0]);
    Ok(())
}

#[test]
fn threads_share_one_function() -> Result<()> {
    let start = normal(10, &[400, 400])?;
    let step = compile(|x: &[Expr]| vec![(x[0].mean(0) + &x[0]).tanh()], &[&start])?;
    let alone = bits(&on_threads(1, || step.repeat(4, &[&start]))?)?;
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| assert_eq!(bits(&step.repeat(4, &[&start]).unwrap()).unwrap(), alone));
        }
    });
    Ok(())
}
