//! Where the language ends and Rust begins.

use dimprec::ndarray::array;
use dimprec::prelude::*;
use dimprec_tests::{assert_error, values};

#[test]
fn operands_are_reached_by_name_reference_field_or_call() {
    struct Layer {
        weights: Vec<Tensor>,
        gain: f32,
    }
    impl Layer {
        fn first(&self) -> &Tensor {
            &self.weights[0]
        }
        fn scaled(&self, x: Expr) -> Expr {
            expr!(x * self.gain)
        }
    }
    let layers = [Layer { weights: vec![tensor![1.0, 2.0], tensor![3.0, 4.0]], gain: 10.0 }];
    let (layer, last, sizes) = (&layers[0], 1, vec![7, 9]);
    assert_eq!(values(dims!(|i| (layer.weights[last][i] + &layers[0].first()[i]).order(i))), [4.0, 6.0]);
    assert_eq!(values(dims!(|i| layers[0].scaled(layer.weights[-1][i]).order(i))), [30.0, 40.0]);
    assert_eq!(values(dims!({ sizes[0] / 2 } + sizes[0] / 2 + sizes.len() as f64 + f64::from(last))), [9.5]);
    assert_eq!(values(dims!(|i| (Tensor::ones(2)[i] + array![1, 2][i] + [true, false][i]).order(i))), [3.0, 3.0]);
    assert_eq!(values(dims!(3_000_000_000 % 7)), [4.0]);
}

#[test]
fn arguments_pass_as_exprs_dims_or_tensors() -> Result<()> {
    fn normalised(x: Expr, over: Dim, scale: f64) -> Expr {
        expr!(x / x.sum(over) * scale)
    }
    fn parts(x: &Tensor) -> Result<(Tensor, Tensor)> {
        dims!((x.floor(), x - x.floor()))
    }
    let x = tensor![1.5, 2.5];
    assert_eq!(values(dims!(|i| normalised(x[i], i, 2.0 * 4.0).order(i))), [3.0, 5.0]);
    let recombined = dims!(|i| {
        let (whole, fraction) = parts(&(x[i] * 3))?;
        (whole - fraction).order(i)
    });
    assert_eq!(values(recombined), [3.5, 6.5]);
    assert_error!(dims!(|i = 5| parts(&x[i]).unwrap().0.order(i)), SizeMismatch);
    assert_error!(expr!(|i = 5| parts(&x[i]).unwrap().0.order(i)).eval(), SizeMismatch);
    Ok(())
}

#[test]
fn a_let_takes_any_pattern() {
    struct Parts {
        low: Expr,
        high: Tensor,
    }
    let x = tensor![1.0, 2.0];
    let parts = |x: Expr| Parts { low: x, high: tensor![10.0, 20.0] };
    let three = |x: Expr| [x.clone(), x.clone(), x];
    let sums = dims!(|i| {
        let Parts { low, high: renamed } = parts(x[i] * 2);
        let [first, .., last] = three(x[i]);
        let (a, (b, _)) = prec!(chop = fp16 => (low * 2, (first * last, 0)));
        let pair = (a, b);
        let (mut list, count) = { (vec![1.0], 100) };
        list.push(1000.0);
        (pair.0 + pair.1 + renamed[i] + list[1] + count).order(i)
    });
    assert_eq!(values(sums), [1115.0, 1132.0]);
}

#[test]
fn max_and_min_of_rust_numbers_are_rusts() {
    let (x, n, none, h, nan) = (tensor![1.0, 2.0], 3usize, 0, 0.25f32, f64::NAN);
    let (shape, steps, limit) = (vec![0usize, 7], [0.5f64, 2.0], usize::MAX);
    assert_eq!(values(dims!(x * n.max(1) * none.max(2))), [6.0, 12.0]);
    assert_eq!(values(dims!(x * n.min(2) + h.max(0.5) + h.min(1.0))), [2.75, 4.75]);
    assert_eq!(values(dims!((n - 1).max(5).min(4) + n.pow(2).min(limit) + shape.len().max(n))), [16.0]);
    assert_eq!(values(dims!(nan.max(1.0) + 2.0.min(nan) + (-h).max(-1.0))), [2.75]);
    assert_eq!(values(dims!(shape[0].max(1) + (x.shape()[0] - 1).min(shape[1]) + steps[0].max(0.75))), [2.75]);
    assert_eq!(values(dims!(|i| (x[i] / size(i).max(4)).order(i))), [0.25, 0.5]);
    let named = dims!({
        let (low, high) = (n + 1, 9);
        low.max(2) + high.min(low)
    });
    assert_eq!(values(named), [8.0]);
    assert_eq!(dims!(DType::F16.ones(1) * h.max(0.5)).unwrap().dtype(), DType::F16);
}

#[test]
fn max_and_min_of_anything_else_are_reductions() {
    dims!(let row);
    let (t, a, v, axis) = (tensor![[1, 5], [4, 2]], array![[1, 5], [4, 2]], vec![3, 8], 1usize);
    let (e, bound, axes) = (t.expr(), t.at(&row), vec![0, 1]);
    for got in [dims!(t.max(1)), dims!(a.max(axis)), dims!(e.max(-1)), dims!((t + 0).max(&axis))] {
        assert_eq!(values(got), [5.0, 4.0]);
    }
    assert_eq!(values(dims!(v.min(0) + t[1].min(0) + t.max(..) + t.max(axes) + bound.min(row)[1])), [17.0]);
    assert_eq!(values(dims!(|i = 3| i.order(i).max(0) + 7.max(..))), [9.0]);
    let scalar = Tensor::scalar(1.0).unwrap();
    assert_error!(dims!(scalar.max(0)), BadAxis);
    assert_error!(dims!(|i| t[i, 0].max(0).order(i)), BadAxis);
    assert_error!(dims!(t.max(0.5)), BadAxis, "`maximum`");
}

#[test]
fn methods_of_rust_numbers_work_in_indices_and_sizes() {
    let (x, n, shape) = (tensor![0, 10, 20, 30, 40], -2i64, [1usize, 9]);
    assert_eq!(values(dims!(x[n.max(1)] + x[shape[1].min(4)] + x[..n.abs().min(1)])), [50.0]);
    assert_eq!(values(dims!(|i = n.max(2)| x[i + 0].order(i))), [0.0, 10.0]);
    // Each of these must be affine, or `i` would get no size.
    assert_eq!(values(dims!(|i| x[i + n.max(3)].order(i))), [30.0, 40.0]);
    assert_eq!(values(dims!(|i| x[i * n.abs()].order(i))), [0.0, 20.0, 40.0]);
    assert_eq!(values(dims!(|i| x[i + n.pow(2)].order(i))), [40.0]);
    assert_eq!(values(dims!(|i| x[i + n.clamp(3, 4)].order(i))), [30.0, 40.0]);
    assert_eq!(values(dims!(|i = 3| x[(i - 1).max(0)].order(i))), [0.0, 0.0, 10.0]);
    assert_eq!(values(dims!(x.roll(0, n.max(1)))), [40.0, 0.0, 10.0, 20.0, 30.0]);
    assert_error!(dims!(n.pow(-1)), Arithmetic);
}

#[test]
fn other_methods_of_rust_floats_give_rusts_values() {
    macro_rules! assert_as_in_rust {
        ($h:ident: $($method:ident($($argument:literal),*))*) => {$(
            let got = values(prec!(dtype = f64 => dims!($h.$method($($argument),*))))[0];
            let want = f64::from($h.$method($($argument),*));
            let is_close = (got - want).abs() <= 1e-15 * want.abs();
            assert!(got == want || is_close || (got.is_nan() && want.is_nan()), "{}.{}: {got}", $h, stringify!($method));
        )*};
    }
    for h in [-2.5, -0.5, 0.0, 0.499_999_999_999_999_94, 0.5, 1.5, 2.5, 2.6, f64::INFINITY, f64::NAN] {
        assert_as_in_rust!(h: abs() sqrt() recip() exp() exp2() ln() log2() log10() ln_1p() floor() ceil() trunc());
        assert_as_in_rust!(h: sin() cos() tan() asin() acos() atan() sinh() cosh() tanh() asinh() acosh() atanh());
        assert_as_in_rust!(h: max(1.0) min(1.0) clamp(0.0, 1.0) mul_add(2.0, 1.0) atan2(2.0) hypot(2.0) is_nan() is_finite());
    }
    let ties = tensor![0.5, 2.5];
    assert_eq!(values(dims!(|i = 2| (ties.round() + ties[1].round() + (i + 0.5).round().order(i)))), [2.0, 6.0]);
}

#[test]
fn long_lived_dims_outlive_a_body() -> Result<()> {
    dims!(let batch, head = 2, ..rest);
    let x = Tensor::ones([3, 4, 5])?;
    let bound = dims!(|f| x[batch, (head, f), rest].sum(f))?;
    assert_eq!((bound.dims().len(), batch.size(), rest.dims().map(<[Dim]>::len)), (3, Some(3), Some(1)));
    assert_eq!(dims!((bound * batch + x[0, head + 1, 0]).sum(rest).order(head, batch))?.shape(), [2, 3]);
    assert_error!(dims!(x.sum(batch)), BadAxis, "`batch`");
    Ok(())
}

#[test]
fn a_dim_that_the_checker_cannot_follow_is_an_error_at_run_time() {
    let x = tensor![1.0];
    assert_error!(dims!(|i| std::convert::identity(x[i])), ExtraDim, "sum over `i`");
    assert_error!(dims!(|..rest| x[rest]), ExtraDim, "rest0");
}

#[test]
fn only_its_own_dims_call_evaluates_a_borrowed_array() {
    let a = array![1.0, 2.0];
    let evaluated = |x: Expr| x.eval();
    assert_error!(dims!(|i| evaluated(a[i]).sum(i)), Invalid, "Tensor::from");
    let copied = expr!(a * 2);
    drop(a);
    assert_eq!(values(copied), [2.0, 4.0]);
}

#[test]
fn an_if_is_one_operand() {
    let x = tensor![-1.0, 0.0, 2.0];
    let result = dims!({
        let sign = if x < 0 { -1 } else if x > 0 { if true { 1 } else { 5 } + 0 } else { 0 };
        if sign == 0 { let half = 0.5; half } else { x } * 2.0
    });
    assert_eq!(values(result), [-2.0, 1.0, 4.0]);
}

#[test]
fn question_marks_leave_the_enclosing_function() {
    fn parsed(text: &str) -> Option<Tensor> {
        dims!(2 * text.parse::<f64>().ok()?).ok()
    }
    assert_eq!((parsed("4").map(values), parsed("four").map(values)), (Some(vec![8.0]), None));
}

#[test]
fn bodies_work_inside_other_macros() {
    macro_rules! total {
        ($format:ident, $dim:ident, $summand:expr) => {
            prec!(chop = $format => dims!(|$dim| ($summand * 2).sum($dim)))
        };
    }
    let (x, frame, result) = (tensor![1.0, 2.0], 1, 2);
    assert_eq!(values(total!(fp16, k, x[k] + frame + result)), [18.0]);
}

/// A method that the macros did not know would be taken for a Rust one, and lose its checks.
#[test]
fn the_macros_know_every_operation() {
    let known = include_str!("../../macros/src/operations.rs");
    let table = include_str!("../../runtime/src/graph/table.rs")
        .lines()
        .filter(|line| line.ends_with("\";"))
        .filter_map(|line| line.split_whitespace().nth(1));
    let traits = [
        include_str!("../../runtime/src/expr/methods/math.rs"),
        include_str!("../../runtime/src/expr/methods/reduce.rs"),
        include_str!("../../runtime/src/expr/methods/sequence.rs"),
        include_str!("../../runtime/src/expr/methods/structure.rs"),
        include_str!("../../runtime/src/expr/methods/positional.rs"),
        include_str!("../../runtime/src/diff/expressions.rs"),
    ];
    let methods = traits
        .iter()
        .flat_map(|text| text.lines())
        .filter_map(|line| line.strip_prefix("    fn "))
        .filter(|line| line.contains("&self"));
    let names: Vec<&str> =
        table.chain(methods).filter_map(|line| line.split(['(', '<']).next()).filter(|name| *name != "at").collect();
    assert!(names.len() > 80);
    names
        .iter()
        .for_each(|name| assert!(known.split(['"', ' ']).any(|word| word == *name), "the macros lack `{name}`"));
}
