//! Valid programs that lie close to the checker's rules. They must compile, run, and raise no lint.

#![forbid(unsafe_code)]
#![deny(warnings, clippy::pedantic, unused_qualifications, unused_results)]

use dimprec::ndarray::array;
use dimprec::prelude::*;
use rayon::prelude::*;

fn values(tensor: Result<Tensor>) -> Vec<i64> {
    tensor.and_then(|tensor| tensor.to_vec()).unwrap()
}

fn matrix() -> Tensor {
    tensor![[1, 2], [3, 4]]
}

#[test]
fn a_function_may_remove_or_add_a_dim() {
    let (a, total, repeated) = (matrix(), |x: Expr, k: Dim| x.sum(k), |x: Expr, k: Dim| x.expand(k));
    assert_eq!(values(dims!(|i, k| total(a[i, k], k).order(i))), [3, 7]);
    assert_eq!(values(dims!(|i, k = 3| repeated(a[i, 0], k).sum(k).order(i))), [3, 9]);
}

#[test]
fn a_function_may_size_a_dim_of_a_pack() {
    let (flat, first_column) = (tensor![1, 2, 3, 4], |h: Dim| matrix().at((h, 0)));
    assert_eq!(values(dims!(|h, f| (first_column(h) * flat[(h, f)]).sum(h).order(f))), [10, 14]);
}

#[test]
fn an_earlier_index_sizes_a_pack() {
    let (a, flat) = (matrix(), tensor![1, 2, 3, 4]);
    assert_eq!(values(dims!(|h, f| (a[h, 0] * flat[(h, f)]).sum(f).order(h))), [3, 21]);
}

#[test]
fn a_long_lived_dim_may_stay_in_a_result() -> Result<()> {
    let a = matrix();
    dims!(let row);
    let sums = dims!(|k| a[row, k].sum(k))?;
    assert_eq!(values(dims!(sums.order(row))), [3, 7]);
    Ok(())
}

#[test]
fn a_dim_list_may_be_empty_or_already_bound() {
    let a = matrix();
    assert_eq!(values(dims!(|..rest, i, j| a[rest, i, j].sum((i, j)))), [10]);
    assert_eq!(values(dims!(|..rest| (a[rest, 0] * a[rest, ...]).order(rest))), [1, 2, 9, 12]);
}

#[test]
fn a_dim_may_be_used_only_for_its_size() {
    assert_eq!(values(dims!(|n = 5, _spare| size(n) * 2)), [10]);
}

#[test]
fn a_let_may_hide_another() {
    let a = matrix();
    let sums = dims!(|i, j| {
        let x = a[i, j];
        let x = x.sum(j);
        x.order(i)
    });
    assert_eq!(values(sums), [3, 7]);
}

#[test]
fn the_right_side_may_lack_a_dim_of_the_left() -> Result<()> {
    let (mut out, ids) = (array![[0, 0], [0, 0]], [1, 1, 0]);
    dims!(|i, j| out[i, j] = i)?;
    dims!(|n| out[ids[n], ..;-1] += n)?;
    assert_eq!(out, array![[2, 2], [2, 2]]);
    Ok(())
}

#[test]
fn a_borrowed_argument_is_evaluated() {
    let (a, doubled) = (matrix(), |x: &Tensor| (x * 2).eval());
    assert_eq!(values(dims!(|i| doubled(&a[i, 1]).order(i))), [4, 8]);
}

#[test]
fn settings_take_literals_and_rust() -> Result<()> {
    let (x, format) = (tensor![17.0], Format::E4M3);
    assert_eq!(values(prec!(chop = float(4, 3), round = up, flip = 0.0, seed = 1 + 1 => dims!(x + 0))), [18]);
    let (rounded, exact) = dims!((prec!(chop = (format), saturate = true => x * 100), if x > 1 { x } else { -x }))?;
    assert_eq!((rounded.item::<i64>()?, exact.item::<i64>()?), (448, 17));
    Ok(())
}

#[test]
fn an_async_block_may_await() {
    let x = tensor![17.0];
    let (_later, now) = prec!(chop = e4m3 => (async { std::future::ready(1).await }, dims!(x + 0)));
    assert_eq!(values(now), [16]);
}

#[test]
fn rayon_may_be_called_with_a_capture() {
    let x = tensor![17.0];
    let rounded = || values(dims!(x + 0))[0];
    let inside: Vec<i64> = prec!(chop = e4m3 => {
        let precision = Precision::current();
        (0..2).into_par_iter().map(|n| precision.fork(n).scope(rounded)).collect()
    });
    let precision = prec!(chop = e4m3 => Precision::current());
    let outside = prec!(dtype = f64 => rayon::join(|| precision.scope(rounded), || precision.scope(rounded)));
    assert_eq!((inside, outside), (vec![16, 16], (16, 16)));
}

#[test]
fn names_like_rayons_are_not_rayon_calls() {
    struct Bond(i64);
    impl Bond {
        fn par_value(&self) -> i64 {
            self.0
        }
    }
    let (mut order, join) = ([2, 1], |a: i64, b: i64| a + b);
    prec!(chop = e4m3 => {
        order.par_sort_unstable();
        assert!(rayon::current_num_threads() > 0);
        assert_eq!(["a", "b"].join("/"), "a/b");
        assert_eq!(par_map(order, |n| join(n, Bond(100).par_value())), [101, 102]);
    });
}

#[test]
fn a_let_may_bind_anything() {
    let (a, n) = (matrix(), 2_usize);
    let sums = dims!(|i| {
        let (_rows, (first, _)) = (a[i, 0], (a[0, i], 0));
        let _doubled = first * n.max(1);
        a[i, 1].order(i)
    });
    assert_eq!(values(sums), [2, 4]);
}

#[test]
fn a_users_macro_may_supply_any_part() {
    macro_rules! reduced {
        ($method:ident, $operand:expr, $factor:expr, $dim:ident, $format:tt) => {
            prec!(chop = $format => dims!(|i, $dim| ($operand[i, $dim] * $factor).$method($dim).order(i)))
        };
    }
    let a = matrix();
    assert_eq!(values(reduced!(sum, a, 1 + 1, k, fp16)), [6, 14]);
    assert_eq!(values(reduced!(max, matrix(), 1, k, off)), [2, 4]);
}
