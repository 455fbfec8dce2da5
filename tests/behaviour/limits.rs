//! Extreme input works, or gets a quick error.

use dimprec::prelude::*;
use dimprec::{Item, limits};
use dimprec_tests::{assert_close, assert_error, values};

#[test]
fn shapes_past_the_limits() {
    let (x, huge) = (tensor![1.0], 1usize << 40);
    assert_error!(Tensor::zeros([huge, huge]), TooLarge);
    assert_error!(Tensor::zeros([0, huge, huge]), TooLarge);
    assert_error!(Tensor::from_vec(vec![1.0], [usize::MAX, 2]), TooLarge);
    assert_error!(Tensor::zeros(vec![1; limits::MAX_RANK + 1]), TooLarge);
    assert_error!(x.reshape([i64::MIN, 2]).eval(), TooLarge);
    assert_error!(dims!(|i = -1| x.expand(i).sum(i)), TooLarge, "negative");
    assert_error!(dims!(|i = huge, j = huge| (i * j).sin().sum((i, j))), TooLarge);
    assert_error!(dims!(|i = huge, j = huge| x.expand((i, j)).order((i, j))), TooLarge);
    for result in [
        Tensor::eye(huge),
        Tensor::arange(i64::MIN, i64::MAX, 1),
        Tensor::randperm(usize::MAX),
        Tensor::tril_indices(huge, huge, 0),
    ] {
        assert_error!(result, TooLarge);
    }
}

#[test]
fn results_larger_than_memory() -> Result<()> {
    dims!(let i = 1 << 21, j = 1 << 21);
    let repeated = dims!(tensor![1.0].expand((i, j)).order(i, j))?;
    assert_eq!(repeated.len(), 1 << 42);
    assert!(repeated.to_string().len() < 10_000);
    assert_error!(repeated.to_vec::<f32>(), TooLarge, "allocate");
    assert_error!(dims!((i * j).order(i, j)), TooLarge, "allocate");
    assert_error!(SparseTensor::new(&i, &i, None)?.dense(), TooLarge);
    assert_error!(repeated.clone().fill(0), TooLarge);
    Ok(())
}

#[test]
fn extreme_steps_strides_and_indices() {
    let x = tensor![1.0, 2.0, 3.0];
    for extreme in [i64::MIN, i64::MAX] {
        assert_eq!(values(x.at(Item::stepped(.., extreme))), [if extreme < 0 { 3.0 } else { 1.0 }]);
        assert_eq!(values(dims!(x[extreme..=i64::MAX])).len(), if extreme < 0 { 3 } else { 0 });
        assert_eq!(values(x.as_strided([1], [extreme], 1) + 0), [2.0]);
        assert_eq!(values(x.roll(0, extreme)), [3.0, 1.0, 2.0]);
        assert_eq!(values(dims!(x[wrap(tensor![extreme])])), [2.0]);
        assert_eq!(values(dims!(|i| x[i * extreme].sum(i))), [1.0]);
        assert_error!(dims!(x[extreme]), OutOfBounds);
        assert_error!(dims!(x[tensor![extreme]]), OutOfBounds);
        assert_error!(dims!(|i = 2| x[i * extreme + extreme].sum(i)), OutOfBounds);
        assert_error!(x.as_strided([3], [extreme], 0).eval(), OutOfBounds);
        assert_error!(x.sum(extreme).eval(), BadAxis);
    }
    assert_error!(dims!(x[usize::MAX]), OutOfBounds);
}

#[test]
fn rank_64() -> Result<()> {
    let shape: Vec<usize> = (0..64).map(|axis| if axis % 6 == 0 { 2 } else { 1 }).collect();
    let x = Tensor::arange(0, 2048, 1)?.reshape(&shape).eval()?;
    let reversed = x.permute((0..64).rev().collect::<Vec<_>>()).reshape(&shape);
    assert_eq!(values((reversed + &x).softmax(6).sum(..)), [1024.0]);
    Ok(())
}

#[test]
fn a_chain_of_a_million_operations_on_a_small_stack() {
    let chain = || values((0..1_000_000).fold(tensor![0, 1].expr(), |e, _| e + 1));
    assert_eq!(on_a_small_stack(chain), [1e6, 1e6 + 1.0]);
}

/// A pass that recursed over a long chain would overflow this stack.
fn on_a_small_stack(job: impl FnOnce() -> Vec<f64> + Send + 'static) -> Vec<f64> {
    std::thread::Builder::new().stack_size(2 << 20).spawn(job).unwrap().join().unwrap()
}

/// Runs `link` on its own result many times, and adds 1.
fn long_chain(links: usize, start: Tensor, link: fn(Expr) -> Expr) -> Vec<f64> {
    on_a_small_stack(move || values((0..links).fold(start.expr(), |e, _| link(e)) + 1))
}

#[test]
fn a_chain_of_gathers() {
    assert_eq!(long_chain(300_000, tensor![0, 1, 2], |e| e.at(tensor![1, 2, 0])), [1.0, 2.0, 3.0]);
}

#[test]
fn chains_of_every_kind_of_step() {
    let links: [fn(Expr) -> Expr; 8] = [
        |e| tensor![1, 2, 3, 4, 5, 0].at(e),
        |e| e.flip(0),
        |e| cat((e.at(1..), e.at(..1)), 0),
        |e| e.reshape([2, 3]).transpose(0, 1).reshape([6]),
        |e| expr!(|i = 6, j| if i == j { e[j] } else { 0 }.sum(j).order(i)),
        |e| stack((&e, &e), 0).max(0),
        |e| e.cumsum(0).minimum(&e),
        |e| e.sort(0),
    ];
    for link in links {
        assert_eq!(long_chain(12_000, tensor![0, 1, 2, 3, 4, 5], link), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    }
}

#[test]
fn a_chain_of_scatters() {
    let gradient = || {
        let loss = |x: &[Expr]| (0..12_000).fold(x[0].clone(), |e, _| e.at(tensor![1, 2, 0]).relu()).square().sum(0);
        values(&grad(loss, &[&tensor![1.0, 2.0, 3.0]]).unwrap().1[0])
    };
    assert_eq!(on_a_small_stack(gradient), [2.0, 4.0, 6.0]);
}

#[test]
fn shared_work_is_done_once() {
    let x = tensor![1.0, -1.0, 0.5, 1.0, 1.0];
    let squared = || (0..60).fold(x.expr(), |e, _| &e * &e).sum(0);
    for total in [
        squared(),
        prec!(chop = fp16 => squared()),
        prec!(accumulate = fp16 => squared()),
        prec!(products = bf16 => squared()),
    ] {
        assert_eq!(values(total), [4.0]);
    }
    assert_eq!(
        values(&grad(|x| (0..60).fold(x[0].clone(), |e, _| &e * &e).sum(0), &[&x]).unwrap().1[0])[0],
        2f64.powi(60)
    );
    let smoothed = (0..200).fold(Tensor::ones(500).into_expr(), |e, _| (e.at(1..) + e.at(..-1)) / 2);
    assert_eq!(values(smoothed), [1.0; 300]);
}

#[test]
fn a_contraction_of_50_factors() {
    let (step, dims) = (DType::F64.full([5, 5], 0.2).unwrap(), Vec::from_iter((0..50).map(|_| Dim::new("link"))));
    let ring = (0..50).map(|k| step.at((&dims[k], &dims[(k + 1) % 50]))).reduce(|a, b| a * b).unwrap();
    assert_close(ring.sum(&dims), [1.0], 1e-12);
    // Every pair is joined here, so no order is small.
    let pairs = (0..11).flat_map(|a| (0..a).map(move |b| (a, b))).take(50);
    let (wide, dims) = (Tensor::ones([100, 100]).unwrap(), Vec::from_iter((0..11).map(|_| Dim::new("node"))));
    assert_error!(
        pairs.map(|(a, b)| wide.at((&dims[a], &dims[b]))).reduce(|a, b| a * b).unwrap().sum(&dims).eval(),
        TooLarge
    );
}
