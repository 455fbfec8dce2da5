//! Jacobians of shifted reads and gathers, which are lists of entries.

use dimprec::prelude::*;
use dimprec_tests::{assert_close, assert_error, uniform, values};

type Function = fn(&Expr) -> Expr;

/// Each with the most that it may store for an entry of its input.
const FUNCTIONS: [(Function, usize); 6] = [
    (
        |u| expr!(|i, j| (u[pad(i - 1), j] + u[pad(i + 1), j] + u[i, pad(j - 1)] * u[i, pad(j + 1)] - u[i, j].exp()).order(i, j)),
        5,
    ),
    (|u| expr!(u[2..] - 2 * u[1..-1].sin() + u[..-2]), 3),
    (|u| expr!(|i, j| (u[wrap(i + 1), j] * u[i, j] + u[i, clamp(j - 2)]).order(i, j)), 3),
    (|u| expr!(|i, j, p = 2, q = 3| (u[i + p, j + q] * (p + q + 1)).sum((p, q)).square().order(j, i)), 6),
    (|u| expr!(|n, k| u.reshape([-1])[tensor![[3, 3], [0, 7], [20, 1]][n, k]].prod(k).order(n)), 1),
    (|u| cat((u.at(..1).square(), u.at(1..) * u.at(..-1)), 0), 3),
];

fn block(function: Function, u: &Tensor, elimination: Elimination) -> Result<SparseTensor> {
    Jacobian::trace(|x| vec![function(&x[0])], &[u], elimination)?.eval(&[u])?.try_get(0, 0)
}

fn matrix(map: &SparseTensor) -> Result<Tensor> {
    let rows = map.out().iter().map(|dim| dim.size().unwrap() as i64).product::<i64>();
    map.dense()?.reshape([rows, -1]).eval()
}

#[test]
fn they_store_their_entries_and_match_finite_differences() -> Result<()> {
    let (u, direction) = (Tensor::from(uniform([19, 14], 1)), Tensor::from(uniform([19, 14], 2)));
    for (function, most) in FUNCTIONS {
        let want = (function(&(&u + 1e-6 * &direction)) - function(&(&u - 1e-6 * &direction))) / 2e-6;
        for elimination in [Elimination::Forward, Elimination::Reverse, Elimination::Markowitz] {
            let (map, along) = (block(function, &u, elimination)?, direction.reshape([-1]).eval()?);
            assert!(map.stored_len() <= most * u.len(), "{} values", map.stored_len());
            assert_close(matrix(&map)?.matmul(&along), values(&want), 1e-7);

            let ((rows, columns, entries), mut change) = (map.entries()?, DType::F64.zeros(values(&want).len())?);
            dims!(|n| change[rows[n]] += entries[n] * along[columns[n]])?;
            assert_close(change, values(&want), 1e-7);
            assert!(values(&rows * u.len() + &columns).is_sorted_by(|a, b| a < b));
        }
    }
    Ok(())
}

#[test]
fn lists_have_the_algebra_of_other_maps() -> Result<()> {
    let u = Tensor::from(uniform([9, 7], 3));
    let [a, b] = [0, 2].map(|number| block(FUNCTIONS[number].0, &u, Elimination::Markowitz).unwrap());
    let diagonal = block(|u| u.sin(), &u, Elimination::Forward)?;
    for (left, right) in [(&a, &b), (&a, &diagonal), (&diagonal, &b.transpose())] {
        assert_close(left.mul(right)?.dense()?, values(matrix(left)?.matmul(matrix(right)?)), 1e-13);
        assert_close(left.add(right)?.dense()?, values(matrix(left)? + matrix(right)?), 1e-13);
        assert!(left.mul(right)?.stored_len() <= 15 * u.len());
    }
    let factor = &a.out()[1] + 2 * &a.primal()[0];
    let weights = factor.expand((a.out(), a.primal())).order(a.out()).order(a.primal()).permute([2, 3, 0, 1]);
    assert_close(a.scale(factor)?.dense()?, values(a.dense()? * weights), 1e-13);
    assert!(values(a.zeros_like()?.dense()?).iter().all(|&value| value == 0.0));
    assert_eq!(values(diagonal.entries()?.1), values(Tensor::arange(0, 63, 1)?));
    Ok(())
}

#[test]
fn a_batch_shares_its_places() -> Result<()> {
    dims!(let n);
    let all = Tensor::from(uniform([3, 8, 5], 4));
    let (_, _, batched) = block(FUNCTIONS[0].0, &all.at(&n).eval()?, Elimination::Reverse)?.entries()?;
    let (_, _, alone) = block(FUNCTIONS[0].0, &all.at(2).eval()?, Elimination::Reverse)?.entries()?;
    assert_eq!(values(batched.index(&n, 2)), values(alone));
    Ok(())
}

#[test]
fn a_large_stencil_stores_five_values_a_point() -> Result<()> {
    let map = block(FUNCTIONS[0].0, &Tensor::ones([1000, 1000])?, Elimination::Markowitz)?;
    assert_eq!(map.stored_len(), 5_000_000);
    Ok(())
}

#[test]
fn a_block_that_is_not_there_has_no_values() -> Result<()> {
    let x = tensor![1.0];
    let blocks = Jacobian::trace(|x| vec![x[0].exp()], &[&x], Elimination::Forward)?.eval(&[&x])?;
    assert!(blocks.get(0, 1).values().is_some_and(Tensor::is_empty));
    assert_error!(blocks.try_get(1, 0), OutOfBounds, "no block");
    assert_error!(blocks.get(1, 0).entries(), OutOfBounds, "no block");
    Ok(())
}
