//! Items, size inference, and the errors of an index.

use dimprec::ndarray::{Array2, array, s};
use dimprec::prelude::*;
use dimprec_tests::{assert_error, values};

fn counting<const N: usize>(shape: [usize; N]) -> Tensor {
    Tensor::from_vec((0..shape.iter().product::<usize>() as i64).collect(), shape).unwrap()
}

#[test]
fn slices_follow_numpy() {
    let (x, n, range) = (counting([6]), 4usize, 1..5);
    assert_eq!(values(dims!(x[1..-2])), [1.0, 2.0, 3.0]);
    assert_eq!(values(dims!(x[n..-1])), [4.0]);
    assert_eq!(values(dims!(x[-3..=-1])), [3.0, 4.0, 5.0]);
    assert_eq!(values(dims!(x[..;4])), [0.0, 4.0]);
    assert_eq!(values(dims!(x[4..1;-2])), [4.0, 2.0]);
    assert_eq!(values(dims!(x[2..=0;-1])), [2.0, 1.0, 0.0]);
    assert_eq!(values(dims!(x[range;3])), [1.0, 4.0]);
    assert_eq!(values(dims!(x[4..99])), [4.0, 5.0]);
    assert_eq!(values(dims!(x[n - 1] + x[-1])), [8.0]);
    assert!(values(dims!(x[4..2])).is_empty());
}

#[test]
fn lists_ellipses_and_new_axes() -> Result<()> {
    let x = counting([2, 3, 4]);
    assert_eq!(dims!(x[NewAxis, ..., NewAxis, 1])?.shape(), [1, 2, 3, 1]);
    assert_eq!(dims!(|i, ..rest| x[i, rest].order((rest,), i))?.shape(), [12, 2]);
    assert_eq!(values(dims!(|..rest, k| x[rest, k].sum(rest).order(k))), [60.0, 66.0, 72.0, 78.0]);
    assert_eq!(values(dims!(|i| x[[1, i, 0]].order(i))), [12.0, 16.0, 20.0]);
    Ok(())
}

#[test]
fn masks_keep_the_true_entries() {
    let (x, a, keep) = (counting([2, 3]), array![3.0, -1.0, 2.0], [true, false, true]);
    assert_eq!(values(dims!(x[.., keep])), [0.0, 2.0, 3.0, 5.0]);
    assert_eq!(values(dims!(x[x % 2 == 1 && x > 1])), [3.0, 5.0]);
    assert_eq!(values(dims!(a[a > 0])), [3.0, 2.0]);
    assert_error!(dims!(x[keep]), ShapeMismatch, "[3]", "[2]");
}

#[test]
fn computed_indices_never_wrap_silently() {
    let (x, ids, empty) = (counting([3]), vec![-1i8, 1, 3], counting([0]));
    assert_error!(dims!(x[ids]), OutOfBounds, "-1", "0..3", "`wrap`", "`clamp`", "`pad`");
    assert_eq!(values(dims!(x[wrap(ids)])), [2.0, 1.0, 0.0]);
    assert_eq!(values(dims!(x[clamp(ids)])), [0.0, 1.0, 2.0]);
    assert_eq!(values(dims!((x + 1)[pad(ids)])), [0.0, 2.0, 0.0]);
    assert_eq!(values(dims!(empty[pad(ids)])), [0.0; 3]);
    assert_error!(dims!(empty[wrap(ids)]), OutOfBounds, "0..0");
    assert_error!(dims!(|i = 3| x[i / 2].order(i)), DType, "div_floor");
}

#[test]
fn sizes_are_inferred_at_the_end_of_the_body() -> Result<()> {
    let (x, w) = (counting([6]), counting([3]));
    assert_eq!(values(dims!(|i, k| (x[i + k] * w[k]).sum(k).order(i))), [5.0, 8.0, 11.0, 14.0]);
    assert_eq!(values(dims!(|i| x[5 - 2 * i].order(i))), [5.0, 3.0, 1.0]);
    assert_eq!(values(dims!(|i| x[i + 1].mean(i) + size(i))), [8.0]);
    let (first, second) = dims!(|i| (x[i + 1].order(i), x[i + 4].order(i)))?;
    assert_eq!((values(first), values(second)), (vec![1.0, 2.0], vec![4.0, 5.0]));
    assert_error!(dims!(|i| (x[i + 1] - x[i]).order(i)), OutOfBounds, "i + 0");
    assert_error!(dims!(|i| x[i - 1].order(i)), OutOfBounds, "-1");
    assert_error!(dims!(|i, k| x[i + k].order(i, k)), UnboundDim, "`i`", "`k`");
    assert_error!(dims!(|i| x[wrap(i + 1)].order(i)), UnboundDim, "`i` has no size");
    Ok(())
}

#[test]
fn index_applies_any_item_to_a_bound_dim() {
    let (x, ids) = (counting([4]), [3, 0]);
    assert_eq!(values(dims!(|i| x[i].index(i, -1))), [3.0]);
    assert_eq!(values(dims!(|i| x[i].index(i, 1..3))), [1.0, 2.0]);
    assert_eq!(values(dims!(|i, n| x[i].index(i, ids[n]).order(n))), [3.0, 0.0]);
    assert_eq!(values(dims!(|i, a = 2, b| x[i].index(i, (a, b)).order(b, a))), [0.0, 2.0, 1.0, 3.0]);
    assert_eq!(values(dims!(|i, a = 2, b| x[i].split(i, (a, b)).sum(a).order(b))), [2.0, 4.0]);
}

#[test]
fn views_share_their_memory() -> Result<()> {
    let array = Array2::<f32>::zeros((4, 6));
    let (address, x) = (array.as_ptr(), Tensor::from(array));
    let view = dims!(|i, a = 2, b| x[i, (a, b)].order(a, i, b))?;
    assert_eq!((view.view::<f32>()?.as_ptr(), view.view::<f32>()?.strides()), (address, &[3, 6, 1][..]));
    drop(view);
    assert_eq!(x.into_array::<f32>()?.as_ptr(), address);
    Ok(())
}

#[test]
fn borrowed_arrays_of_any_layout() {
    let (a, row) = (array![[1.0, 2.0], [3.0, 4.0]], array![10.0, 20.0]);
    let (reversed, repeated) = (a.slice(s![..;-1, ..]), row.broadcast((2, 2)).unwrap());
    assert_eq!(
        values(dims!(|i, j| (a.t()[i, j] + reversed[i, j] + repeated[i, j]).order(i, j))),
        [14.0, 27.0, 13.0, 26.0]
    );
    assert_eq!(Tensor::from(reversed.to_owned()).view::<f64>().unwrap(), reversed.into_dyn());
}

#[test]
fn an_error_names_the_dim_both_sizes_and_the_line() {
    let (a, b) = (counting([2]), counting([3]));
    let line = line!() + 3;
    let result = dims!(|i| {
        let first = a[i];
        (first + b[i]).order(i)
    });
    assert_error!(result, SizeMismatch, "`i`", "size 2", "size 3", &format!("indexing.rs:{line}:"));
    assert_error!(a.at(Dim::new("k")).eval().unwrap().to_vec::<i64>(), ExtraDim, "`k`", "`order`");
    assert_error!(dims!(|i| (counting([1])[i] + a[i]).order(i)), SizeMismatch);
}
