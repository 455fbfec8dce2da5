//! Reading and writing a small part of a large tensor touches only that part.

use dimprec::ndarray::Array2;
use dimprec::{Assign, InstructionSet, prelude::*};

fn address(tensor: &Tensor) -> Result<*const f32> {
    Ok(tensor.view::<f32>()?.as_ptr())
}

fn counting(shape: [usize; 2]) -> Result<Tensor> {
    Tensor::from_vec((0..shape[0] * shape[1]).map(|value| value as f32).collect(), shape)
}

#[test]
fn live_views_make_a_loop_copy_its_tensor_once() -> Result<()> {
    const N: usize = 41;
    type Pass = fn(&mut Tensor, usize, &mut Vec<Tensor>) -> Result<()>;
    let passes: [Pass; 5] = [
        |a, k, _| {
            let above = dims!(a[k - 1])?;
            dims!(a[k] = above * 0.5)
        },
        |a, k, _| {
            let (above, again) = dims!((a[k - 1], a[k - 1, ..]))?;
            dims!(a[k] = (above + again) * 0.25)
        },
        |a, k, kept| {
            kept.extend([dims!(a[.., k])?, dims!(a[k - 1])?]);
            dims!(a[k] = kept[kept.len() - 1] * 0.5)
        },
        |a, k, _| {
            let above = expr!(a[k - 1] * 0.5);
            dims!(a[k] = above)
        },
        |a, k, _| {
            let above = a.at(k - 1);
            a.assign(k, Assign::Set, &above * 0.5)
        },
    ];
    for pass in passes {
        let (mut a, mut kept) = (counting([N, N])?, Vec::new());
        pass(&mut a, 1, &mut kept)?;
        let first = address(&a)?;
        for k in 2..N {
            pass(&mut a, k, &mut kept)?;
            assert_eq!(address(&a)?, first);
        }
        let halved = |row: usize, column: usize| column as f32 * 0.5f32.powi(row as i32);
        assert_eq!(a.to_vec::<f32>()?, (0..N * N).map(|at| halved(at / N, at % N)).collect::<Vec<_>>());
        for (k, column) in (1..).zip(kept.iter().step_by(2)) {
            let then = |row: usize| if row < k { halved(row, k) } else { (row * N + k) as f32 };
            assert_eq!(column.to_vec::<f32>()?, (0..N).map(then).collect::<Vec<_>>());
        }
    }
    Ok(())
}

#[test]
fn other_views_share_their_tensor() -> Result<()> {
    let mut a = counting([64, 64])?;
    assert_eq!(address(&dims!(a[0])?)?, address(&a)?);
    let before = a.clone();
    dims!(a[0, 0] = -1.0)?;
    let half = dims!(a[..32])?;
    assert_eq!(address(&half)?, address(&a)?);
    dims!(a[0, 0] = -2.0)?;
    let corner = |tensor: &Tensor| dims!(tensor[0, 0])?.item::<f32>();
    assert_eq!([corner(&before)?, corner(&half)?, corner(&a)?], [0.0, -1.0, -2.0]);

    let mut chopped = counting([64, 64])?.chopped(Format::BF16)?;
    let before = chopped.clone();
    dims!(chopped[0, 0] = 1.0)?;
    assert_eq!(dims!(chopped[1])?.chop(), before.chop());
    Ok(())
}

#[test]
fn an_expression_copies_the_part_of_an_array_that_it_views() -> Result<()> {
    let mut array = Array2::from_shape_fn([50, 4], |(row, column)| (4 * row + column) as f32);
    let (row, window) = (expr!(array[7]), expr!(|i = 2, j = 2| array[i + j + 1, -1].order(i, j)));
    let outside = expr!(array[50]);
    array.fill(0.0);
    assert_eq!(row.eval()?.to_vec::<f32>()?, [28.0, 29.0, 30.0, 31.0]);
    assert_eq!(window.eval()?.to_vec::<f32>()?, [7.0, 11.0, 11.0, 15.0]);
    assert!(matches!(outside.eval(), Err(Error::OutOfBounds(_))));
    Ok(())
}

const ROWS: usize = 3001;
const IDS: [usize; 8] = [3, 2999, 3, 0, 17, 3, 2999, 1500];

#[test]
fn a_few_updates_of_a_large_target_are_rounded_once() -> Result<()> {
    // Each 1 alone would be lost on 256 in `BF16`.
    for set in InstructionSet::available() {
        for (dtype, chop) in [(DType::BF16, None), (DType::I32, None), (DType::F32, Some(Format::BF16))] {
            let start = dtype.full([ROWS, 7], 256)?;
            let (mut rows, mut columns) = (start.clone(), start.transpose(0, 1).eval()?.contiguous()?);
            let (ones, ids) = (dtype.ones([8, 7])?, Tensor::from(IDS.map(|id| id as i64).to_vec()));
            let mut update = || {
                dims!(|n, k| rows[IDS[n], k] += ones[n, k])?;
                dims!(columns[.., ids] += ones.transpose(0, 1))
            };
            set.scope(|| match chop {
                Some(format) => prec!(chop = (format) => update()),
                None => update(),
            })?;
            let total = |row: usize| match IDS.iter().filter(|&&id| id == row).count() {
                count if dtype == DType::I32 => 256.0 + count as f32,
                count => [256.0, 256.0, 258.0, 260.0][count],
            };
            let expected: Vec<f32> = (0..ROWS * 7).map(|at| total(at / 7)).collect();
            assert_eq!(rows.to_vec::<f32>()?, expected);
            assert_eq!(columns.transpose(0, 1).eval()?.to_vec::<f32>()?, expected);
        }
    }
    Ok(())
}

#[test]
fn a_few_updates_follow_a_naive_loop() -> Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut draw = |count: usize, len: i64| (0..count).map(|_| random.i64(0..len)).collect::<Vec<_>>();
    let (first, second, values) = (draw(3 * 20, 4), draw(20, 3), draw(3 * 20, 9));
    let (rows, updates) = (Tensor::from_vec(first.clone(), [3, 20])?, Tensor::from_vec(values.clone(), [3, 20])?);
    let (mut a, mut expected) = (DType::I32.ones([3, 101, 103])?, vec![1; 3 * 101 * 103]);
    // The indices vary along a dim of the target, and pick along two axes.
    dims!(|b, n| a[b, rows[b, n] * 30, second[n]] -= updates[b, n])?;
    dims!(|b, n| a[b, rows[b, n] * 30, second[n] + 1] *= 2)?;
    dims!(|i = 3, j = 2| a[1, i + j, 0] += 5)?;
    let place = |at: usize| (at / 20 * 101 + first[at] as usize * 30) * 103 + second[at % 20] as usize;
    (0..60).for_each(|at| expected[place(at)] -= values[at]);
    (0..60).for_each(|at| expected[place(at) + 1] *= 2);
    (0..6).for_each(|at| expected[(101 + at / 2 + at % 2) * 103] += 5);
    assert_eq!(a.to_vec::<i64>()?, expected);
    Ok(())
}

#[test]
fn a_few_updates_that_fail_write_nothing() -> Result<()> {
    let mut a = DType::I8.full([ROWS, 7], 125)?;
    assert!(matches!(dims!(|n, k| a[IDS[n], k] += 1), Err(Error::Arithmetic(_))));
    assert!(matches!(dims!(|n, k| a[IDS[n] + 2, k] -= 1), Err(Error::OutOfBounds(_))));
    assert_eq!(a.to_vec::<i8>()?, vec![125; ROWS * 7]);
    Ok(())
}

#[test]
fn a_few_stochastic_updates_are_unbiased_and_apart() -> Result<()> {
    let mut a = DType::BF16.full([ROWS, 2000], 256)?;
    prec!(round = stochastic, seed = 1 => dims!(|n, k| a[IDS[n], k] += 0.5))?;
    let row = |id: usize| dims!(a[id])?.to_vec::<f32>();
    for (id, count) in [(3, 3.0), (2999, 2.0), (0, 1.0), (17, 1.0), (1, 0.0)] {
        let values = row(id)?;
        assert!(values.iter().all(|&value| value == 256.0 || value == 258.0));
        assert!((values.iter().map(|value| value - 256.0).sum::<f32>() / 2000.0 - 0.5 * count).abs() < 0.08);
    }
    assert_ne!(row(0)?, row(17)?);
    Ok(())
}
