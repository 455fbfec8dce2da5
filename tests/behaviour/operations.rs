//! The table of operations, and the rules of promotion.

use DType::*;
use dimprec::prelude::*;
use dimprec_tests::{assert_close, assert_error, is_same, uniform, values};

#[test]
fn promotion_and_weak_numbers() -> Result<()> {
    let of = |dtype: DType| dtype.ones(1).unwrap();
    let pairs = [
        (U8, U8, I64),
        (Bool, Bool, I64),
        (I64, F16, F16),
        (F16, BF16, F32),
        (F32, F64, F64),
        (BF16, C64, C64),
        (F64, C64, C128),
    ];
    for (a, b, sum) in pairs {
        assert_eq!(((of(a) + of(b)).dtype()?, (of(b) * of(a)).dtype()?), (sum, sum));
    }
    assert_eq!(
        [(of(F16) * 0.1).dtype()?, (of(U8) * 0.1).dtype()?, (of(I32) / 2).dtype()?, of(U8).mean(0).dtype()?],
        [F16, F32, F32, F32]
    );
    assert_eq!(prec!(dtype = f64 => of(I8).exp()).dtype()?, F64);
    assert_eq!((of(F16) * Complex::new(0.0, 1.0)).dtype()?, C64);
    assert_eq!(values(U8.scalar(200)? + U8.scalar(200)?), [400.0]);
    // Made only of numbers and dims, so in 64 bits until it meets a tensor.
    let one = F64.scalar(1)?;
    assert_eq!(values(dims!(|i = 2| (one * (i + 0.1).sqrt()).order(i))), [0.1f64.sqrt(), 1.1f64.sqrt()]);
    assert_eq!(dims!(|i = 2| (i / 3).order(i))?.dtype(), F32);
    Ok(())
}

#[test]
fn division_and_remainders_follow_python() {
    let (a, b) = (tensor![7, -7, 7, -7], tensor![2, 2, -2, -2]);
    for dtype in [I64, F32, F64] {
        assert_eq!(values(a.to(dtype) % &b), [1.0, 1.0, -1.0, -1.0]);
        assert_eq!(values(a.to(dtype).div_floor(&b)), [3.0, -4.0, -4.0, 3.0]);
    }
    assert_eq!(values(&a / &b), [3.5, -3.5, -3.5, 3.5]);
    assert_eq!(dims!(a[0].pow(20) + tensor![i64::MAX] + 1).unwrap().item(), Ok(7i64.pow(20) + i64::MIN));
    assert_eq!(tensor![i64::MIN].div_floor(-1).eval().unwrap().item(), Ok(i64::MIN));
    assert_error!(dims!(a % (b - b)), Arithmetic, "zero");
    assert_error!(dims!(a.pow(b)), Arithmetic, "-2");
}

#[test]
fn small_functions() {
    let x = tensor![-2.5, -0.0, 0.5, 1.5, f64::INFINITY, f64::NAN];
    let (inf, nan) = (f64::INFINITY, f64::NAN);
    assert_close(dims!(x.sign()), [-1.0, 0.0, 1.0, 1.0, 1.0, nan], 0.0);
    assert_close(dims!(x.round()), [-2.0, 0.0, 0.0, 2.0, inf, nan], 0.0);
    assert_close(dims!(x.floor() + 10 * x.ceil() + 100 * x.trunc()), [-223.0, 0.0, 10.0, 121.0, inf, nan], 0.0);
    assert_close(dims!(x.relu()), [0.0, 0.0, 0.5, 1.5, inf, nan], 0.0);
    assert_close(dims!(x.clamp(-1, 1).mul_add(2, 1)), [-1.0, 1.0, 2.0, 3.0, 3.0, nan], 0.0);
    assert_close(
        dims!(x.minimum(1).pow(3) * x.square().recip().is_finite()),
        [-15.625, 0.0, 0.125, 1.0, 1.0, nan],
        0.0,
    );
    assert_close(dims!(!x.is_nan() && (x >= 1.5 || x != x.abs())), [1.0, 0.0, 0.0, 1.0, 1.0, 0.0], 0.0);
    assert_error!(dims!(if x { 1 } else { 0 }), DType, "Bool");
}

#[test]
fn reductions() -> Result<()> {
    let x = F64.scalar(1)? * tensor![[1.0, 4.0, 4.0], [3.0, 0.0, -3.0]];
    assert_eq!(values(x.prod(1)), [16.0, 0.0]);
    assert_eq!(
        (values(x.argmax(1)), values(x.argmin((0, 1))), values(x.argmin((1, 0)))),
        (vec![1.0, 0.0], vec![5.0], vec![5.0])
    );
    assert_eq!((values(x.all(1)), values(x.lt(0).any(0))), (vec![1.0, 0.0], vec![0.0, 0.0, 1.0]));
    assert_eq!((values(x.var(1, 0)), values(x.std(-1, 1))), (vec![2.0, 6.0], vec![3f64.sqrt(), 3.0]));
    assert_close((&x * 1e300).norm(1) / 1e300, [33f64.sqrt(), 18f64.sqrt()], 1e-15);
    assert_close(
        (&x + 1000).logsumexp(0) - 1000,
        [(1f64.exp() + 3f64.exp()).ln(), (4f64.exp() + 1.0).ln(), (4f64.exp() + (-3f64).exp()).ln()],
        1e-12,
    );
    assert_close(x.log_softmax(0), values(x.softmax(0).ln()), 1e-15);
    assert_close(x.softmax((0, 1)).sum(..), [1.0], 1e-15);
    assert_eq!(values(tensor![f64::NEG_INFINITY].logsumexp(0)), [f64::NEG_INFINITY]);
    Ok(())
}

#[test]
fn nans_pass_through_extremes_at_any_length() {
    for len in [3, 7, 40, 5000] {
        let mut x = uniform([2, len], 1);
        (x[[0, len - 2]], x[[0, len - 1]]) = (f64::NAN, f64::NAN);
        let transposed = x.t().as_standard_layout().into_owned();
        for (x, axis) in [(x.into_expr(), 1), (transposed.into_expr(), 0)] {
            assert_eq!([values(x.max(axis).is_nan()), values(x.min(axis).is_nan())], [[1.0, 0.0]; 2]);
            assert_eq!([values(x.argmax(axis))[0], values(x.argmin(axis))[0]], [len as f64 - 2.0; 2]);
        }
    }
}

#[test]
fn empty_reductions() -> Result<()> {
    let x = Tensor::zeros([2, 0])?;
    assert_eq!(
        [x.sum(1), x.prod(1), x.any(1), x.all(1), x.norm(1)].map(values),
        [[0.0; 2], [1.0; 2], [0.0; 2], [1.0; 2], [0.0; 2]]
    );
    assert!(values(x.mean(1))[0].is_nan());
    assert_eq!(x.softmax(1).eval()?.shape(), [2, 0]);
    assert_error!(x.max(1).eval(), Invalid, "size 0");
    Ok(())
}

#[test]
fn sequences() -> Result<()> {
    let x = tensor![[2.0, f64::NAN, -0.0, 0.0, 2.0], [5.0, 4.0, 3.0, 2.0, 1.0]];
    assert_eq!(values(x.argsort(1)), [2.0, 3.0, 0.0, 4.0, 1.0, 4.0, 3.0, 2.0, 1.0, 0.0]);
    assert!(values(x.sort(1)).into_iter().zip([-0.0, 0.0, 2.0, 2.0, f64::NAN]).all(|(got, want)| is_same(got, want)));
    assert_eq!(values(dims!(x[1].cumprod(0))), [5.0, 20.0, 60.0, 120.0, 120.0]);
    assert_eq!(values(tensor![[4, 1], [3, 2]].sort((1, 0))), [1.0, 3.0, 2.0, 4.0]);
    assert_eq!(values(tensor![[4, 1], [3, 2]].cumsum((0, 1))), [4.0, 5.0, 8.0, 10.0]);
    let (best, places) = dims!(|k = 3| {
        let (best, places) = x.topk(1, k);
        (best.order(0, k), places.order(0, k))
    })?;
    assert_close(best, [f64::NAN, 2.0, 2.0, 5.0, 4.0, 3.0], 0.0);
    assert_eq!(values(places), [1.0, 0.0, 4.0, 0.0, 1.0, 2.0]);
    assert_eq!(
        values(dims!(|n = 2, i| x[1, i].roll(i, n).order(n, i))),
        [5.0, 4.0, 3.0, 2.0, 1.0, 1.0, 5.0, 4.0, 3.0, 2.0]
    );
    assert_error!(dims!(|i, k = 9| x[0, i].topk(i, k).0.order(k)), SizeMismatch, "9", "5");
    Ok(())
}

#[test]
fn positional_operations() -> Result<()> {
    let (x, v) = (Tensor::arange(0, 12, 1)?.reshape([2, 2, 3]), tensor![1, 0, -1]);
    assert_eq!(values(x.matmul(&v)), [-2.0; 4]);
    assert_eq!(
        (values(v.matmul(&v)), values(tensor![1, 1].matmul(&x))),
        (vec![2.0], vec![3.0, 5.0, 7.0, 15.0, 17.0, 19.0])
    );
    assert_eq!(values(x.matmul(x.at(0).transpose(0, -1)).at(1)), [23.0, 86.0, 32.0, 122.0]);
    assert_eq!(values(x.permute((2, 0, 1)).reshape([-1]).at(..5)), [0.0, 3.0, 6.0, 9.0, 1.0]);
    assert_eq!(values(x.as_strided([2, 2], [-4, 1], 10)), [10.0, 11.0, 6.0, 7.0]);
    assert_eq!(values(cat((x.at(0), v.at(NewAxis)), 0).sum(0)), [4.0, 5.0, 6.0]);
    assert_eq!(values(stack((&v, &v * 2), -1)), [1.0, 2.0, 0.0, 0.0, -1.0, -2.0]);
    assert_error!(x.matmul(&x).eval(), ShapeMismatch, "[2, 2, 3]");
    assert_error!(x.reshape([5, -1]).eval(), ShapeMismatch);
    assert_error!(x.as_strided([2, 2], [4, 1], 8).eval(), OutOfBounds, "13");
    assert_error!(cat((&x, &v), 0).eval(), ShapeMismatch);
    Ok(())
}

#[test]
fn einsum_follows_numpy() {
    let (a, b) = (tensor![[1, 2], [3, 4]], tensor![[[1, 0]], [[0, 1]], [[1, 1]]]);
    assert_eq!(values(einsum("ji", [&a])), [1.0, 3.0, 2.0, 4.0]);
    assert_eq!(values(einsum("ii->i", [&a])), [1.0, 4.0]);
    assert_eq!(values(einsum("i j, ...j -> i...", (&a, &b))), [1.0, 2.0, 3.0, 3.0, 4.0, 7.0]);
    assert_eq!(values(einsum("ij,...j", (&a, &b))), [1.0, 3.0, 2.0, 4.0, 3.0, 7.0]);
    assert_eq!(values(einsum("ij,nij->n", (&a, &b))), [4.0, 6.0, 10.0]);
    assert_eq!(values(dims!(|n| einsum("i,i", a[n], a[n]).order(n))), [5.0, 25.0]);
    assert_error!(einsum("ij,jk", [&a]).eval(), Invalid, "2 operands");
    assert_error!(einsum("ij->k", [&a]).eval(), BadAxis, "`k`");
    assert_error!(einsum("i1", [&a]).eval(), Invalid, "'1'");
    assert_error!(einsum("...j->j", [&b]).eval(), ShapeMismatch);
    assert_error!(einsum("ij,ijk", (&a, &b)).eval(), SizeMismatch);
}

#[test]
fn a_contraction_of_many_factors_is_reordered() {
    let matrices: Vec<Tensor> = (0..12).map(|seed| Tensor::from(uniform([7, 7], seed))).collect();
    for count in [5, 12] {
        let dims: Vec<Dim> = (0..=count).map(|_| Dim::new("link")).collect();
        let product = (0..count).map(|k| matrices[k].at(&dims[k..k + 2])).reduce(|a, b| a * b).unwrap();
        let pairwise = matrices[1..count].iter().fold(matrices[0].clone(), |a, b| a.matmul(b).eval().unwrap());
        let chain = product.sum(&dims[1..count]).order((&dims[0], &dims[count]));
        assert!(chain.explain().flops() <= (2 * 343 * count) as f64);
        assert_close(chain, values(pairwise), 1e-11);
    }
}

#[test]
fn tensors_print_as_ndarray_does() -> Result<()> {
    assert_eq!(tensor![[1, 2], [3, 4]].to_string(), "[[1, 2],\n [3, 4]], dtype=I64");
    let bound = tensor![0.3, 1.0].chopped(Format::BF16)?.at(Dim::new("i")).eval()?;
    assert_eq!(format!("{bound:.2}"), "[0.30, 1.00], dims=[i=2], dtype=F32, chop=bf16");
    Ok(())
}
