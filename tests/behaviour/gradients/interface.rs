//! Variables, `on_backward`, and errors.

use dimprec::prelude::*;
use dimprec_tests::{assert_error, values, vector};

use super::{Loss, Way};

#[test]
fn a_variable_has_its_value_and_an_identity_of_its_own() {
    let point = vector([1.0, 2.0]);
    let (a, b) = (point.variable(), point.variable());
    assert_eq!(values(&a), [1.0, 2.0]);
    let loss = (a.square() * &b * &point).sum(0);
    assert_eq!(loss.gradients([&a, &b]).map(values), [[2.0, 16.0], [1.0, 8.0]]);
    assert_eq!(loss.gradients([&b, &b.clone()]).map(values), [[1.0, 8.0], [1.0, 8.0]]);
}

#[test]
fn a_computed_value_can_be_a_variable() {
    let x = vector([1.0, 2.0]).variable();
    let hidden = (&x * 3).variable();
    let loss = (hidden.square() + &x).sum(0);
    assert_eq!(loss.gradients([&hidden, &x]).map(values), [[6.0, 12.0], [19.0, 37.0]]);
}

#[test]
fn what_does_not_depend_on_a_variable_has_derivative_zero() -> Result<()> {
    let (x, other) = (Tensor::ones([2, 3])?.variable(), vector([1.0, 2.0]).variable());
    for loss in [other.sum(0), x.frozen().sum(..), x.floor().sum(..)] {
        let gradient = loss.gradient(&x).eval()?;
        assert_eq!((gradient.dtype(), gradient.shape(), values(&gradient)), (DType::F32, &[2, 3][..], vec![0.0; 6]));
    }
    assert_eq!(values(other.exp().tangent(&x, &x)), [0.0, 0.0]);
    Ok(())
}

#[test]
fn a_gradient_is_an_operand_like_any_other() -> Result<()> {
    let w = vector([1.0, -2.0]).variable();
    let gradient = w.square().sum(0).gradient(&w);
    assert_eq!(values(dims!(|i| (w[i] - 0.25 * gradient[i]).order(i))?), [0.5, -1.0]);
    Ok(())
}

#[test]
fn the_gradient_in_a_complex_value_is_that_of_its_parts() -> Result<()> {
    let z = Tensor::from(vec![Complex::new(3.0, -4.0)]).variable();
    let gradient = |loss: Expr| loss.sum(0).gradient(&z).eval()?.item::<Complex<f64>>();
    assert_eq!(gradient(z.re())?, Complex::new(1.0, 0.0));
    assert_eq!(gradient(z.im())?, Complex::new(0.0, 1.0));
    assert_eq!(gradient(z.norm_sqr())?, Complex::new(6.0, -8.0));
    assert_eq!(gradient(z.square().re())?, Complex::new(6.0, 8.0));
    Ok(())
}

#[test]
fn on_backward_changes_the_gradient_and_not_the_value() {
    let (x, weights) = (vector([1.0, 2.0]), vector([1.1, -0.3]));
    assert_eq!(values(x.on_backward(|g: Expr| -g)), [1.0, 2.0]);
    let cases: [(Loss, [f64; 2]); 7] = [
        (&|x| x.on_backward(|g: Expr| -g).square().sum(0), [-2.0, -4.0]),
        (&|x| (x.on_backward(|g: Expr| g.round_to(Format::E5M2)) * &weights).sum(0), [1.0, -0.3125]),
        // What comes before it sees the changed gradient, and other paths do not.
        (&|x| (x.square().on_backward(|g: Expr| g * 10) + x).sum(0), [21.0, 41.0]),
        // The later closure runs first.
        (&|x| x.on_backward(|g: Expr| g + 1).on_backward(|g: Expr| g * 10).sum(0), [11.0, 11.0]),
        // The gradient has the value's shape, even where it is the same for every entry or only one entry is read.
        (&|x| x.on_backward(|g: Expr| g.cumsum(0)).sum(0), [1.0, 2.0]),
        (&|x| x.on_backward(|g: Expr| g.flip(0)).at(0), [0.0, 1.0]),
        // The closure sees the sum over all readers.
        (
            &|x| {
                let clipped = x.on_backward(|g: Expr| g.minimum(4));
                (clipped.square() + &clipped).sum(0)
            },
            [3.0, 4.0],
        ),
    ];
    for (number, (loss, want)) in cases.into_iter().enumerate() {
        for way in [Way::Grad, Way::Gradient] {
            assert_eq!(way.gradient(loss, &x), want, "case {number} by {way:?}");
        }
    }
}

#[test]
fn on_backward_sees_the_dims_of_its_value() {
    let (x, i) = (vector([1.0, 3.0]).variable(), Dim::new("i"));
    let own = i.clone();
    let centred = x.at(&i).on_backward(move |g: Expr| &g - g.mean(&own));
    assert_eq!(values(centred.square().sum(&i).gradient(&x)), [-2.0, 2.0]);
}

#[test]
fn errors() {
    let (point, v) = (vector([1.0, 2.0]), vector([1.0, 1.0]).expr());
    let x = point.variable();
    let loss = x.square().sum(0);
    for plain in [point.expr(), &x * 2] {
        assert_error!(loss.gradient(&plain).eval(), Invalid, "variable");
        assert_error!(loss.gradients([&x, &plain])[1].eval(), Invalid, "variable");
        assert_error!(loss.tangent(&plain, &v).eval(), Invalid, "variable");
    }
    assert_error!(x.square().gradient(&x).eval(), ShapeMismatch, "one value", file!());
    assert_error!(x.square().tangent(&x, vector([1.0; 3]).expr()).eval(), ShapeMismatch);
    assert_error!(complex(&loss, &loss).gradient(&x).eval(), DType, "real");
    let integers = tensor![1, 2].variable();
    assert_error!((&integers * 0.5).sum(0).gradient(&integers).eval(), DType, "I64");
    // An error in the loss, or in a closure, is passed on.
    assert_error!(x.at(5).gradient(&x).eval(), OutOfBounds);
    assert_error!(x.on_backward(|g: Expr| g.at(5)).sum(0).gradient(&x).eval(), OutOfBounds);
    assert_error!(x.on_backward(|g: Expr| cat((&g, &g), 0)).sum(0).gradient(&x).eval(), ShapeMismatch);
}
