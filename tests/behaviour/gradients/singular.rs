//! Kinks, singular points, and values that the loss never reads.

use dimprec::prelude::*;
use dimprec_tests::{values, vector};

use super::{Failures, Way, in_each_way};

const INFINITY: f64 = f64::INFINITY;

/// A loss, a point, and the gradient there.
struct Exact {
    name: &'static str,
    loss: fn(&Expr) -> Expr,
    at: &'static [f64],
    want: &'static [f64],
}

macro_rules! exact {
    (|$x:ident| $($loss:expr, $at:expr => $want:expr;)*) => {
        &[$(Exact { name: stringify!($loss), loss: |$x| $loss, at: &$at, want: &$want }),*]
    };
}

fn check(way: Way, table: &[Exact]) {
    let mut failures = Failures::default();
    for Exact { name, loss, at, want } in table {
        for dtype in [DType::F32, DType::F64] {
            let got = way.gradient(loss, &vector(at.iter().copied()).to(dtype).eval().unwrap());
            if got != *want {
                failures.0.push(format!("`{name}` at {at:?} in {dtype}: {got:?}, not {want:?}"));
            }
        }
    }
    failures.assert_none();
}

/// Each takes the subgradient of least norm.
const KINKS: &[Exact] = exact! { |x|
    x.abs().sum(0), [0.0, -0.0] => [0.0, 0.0];
    x.relu().sum(0), [0.0, -0.0] => [0.0, 0.0];
    x.norm(0), [0.0, 0.0] => [0.0, 0.0];
    x.norm(0).square(), [0.0, 0.0] => [0.0, 0.0];
    x.reshape([2, 2]).norm(1).sum(0), [0.0, 0.0, 0.0, -2.0] => [0.0, 0.0, 0.0, -1.0];
    x.std(0, 0), [0.0, 0.0] => [0.0, 0.0];
    x.std(0, 1), [3.0, 3.0, 3.0, 3.0] => [0.0, 0.0, 0.0, 0.0];
    x.at(0).hypot(x.at(1)), [0.0, 0.0] => [0.0, 0.0];
    x.at(0).atan2(x.at(1)), [0.0, 0.0] => [0.0, 0.0];
    x.max(0), [2.0, 1.0, 2.0] => [0.5, 0.0, 0.5];
    x.min(0), [1.0, 1.0] => [0.5, 0.5];
    x.at(0).maximum(x.at(1)), [1.0, 1.0] => [0.5, 0.5];
    0.0.into_expr().pow(x).sum(0), [0.0, 0.5, 2.0] => [0.0, 0.0, 0.0];
    x.pow(0).sum(0), [0.0, 2.0] => [0.0, 0.0];
    x.at(0).pow(x.at(1)), [0.0, 0.0] => [0.0, 0.0];
    x.at(0).pow(x.at(1)), [0.0, 1.0] => [1.0, 0.0];
    x.at(0).pow(x.at(1)), [0.0, 2.0] => [0.0, 0.0];
    x.logsumexp(0).exp(), [-INFINITY, -INFINITY] => [0.0, 0.0];
    x.logsumexp(0).maximum(-1), [-INFINITY, -INFINITY] => [0.0, 0.0];
    x.reshape([2, 2]).logsumexp(1).logsumexp(0), [-INFINITY, -INFINITY, 0.0, 0.0] => [0.0, 0.0, 0.5, 0.5];
    x.logsumexp(0), [0.0, -INFINITY, 0.0] => [0.5, 0.0, 0.5];
    x.softmax(0).at(0), [0.0, -INFINITY, 0.0] => [0.25, 0.0, -0.25];
    x.log_softmax(0).at(0), [0.0, -INFINITY, 0.0] => [0.5, 0.0, -0.5];
    x.quantize(Scaled::affine(4), 0).sum(0), [0.0, 0.01, 0.5, 0.98, 1.0] => [1.0; 5];
    x.quantize(Scaled::absmax(Format::E4M3), 0).sum(0), [0.0, 0.0] => [1.0, 1.0];
};

fn kinks(way: Way) {
    check(way, KINKS);
}

in_each_way!(kinks);

/// The root has a NaN derivative at -1, and an infinite one at 0.
const UNREAD: &[Exact] = exact! { |x|
    expr!(if x > 0 { x.sqrt() } else { 0 }).sum(0), [-1.0, 0.0, 4.0] => [0.0, 0.0, 0.25];
    expr!(if x <= 0 { -x } else { x.sqrt().square() * x }).sum(0), [-1.0, 0.0, 4.0] => [-1.0, -1.0, 8.0];
    expr!(if x.is_nan() { 0 } else { x * x }).sum(0), [f64::NAN, 3.0] => [0.0, 6.0];
    expr!(if x[0] > 0 { x.sqrt().sum(0) } else { x[2] }), [-1.0, 0.0, 4.0] => [0.0, 0.0, 1.0];
    x.sqrt().at(2), [-1.0, 0.0, 4.0] => [0.0, 0.0, 0.25];
    (x.sqrt() * x).at(2..).sum(0), [-1.0, 0.0, 4.0] => [0.0, 0.0, 3.0];
    expr!(x.sqrt()[..;2].sum(0)), [1.0, -1.0, 4.0, 0.0] => [0.5, 0.0, 0.25, 0.0];
    expr!(|i| x.sqrt().reshape([2, 2])[i, i].sum(i)), [1.0, -1.0, 0.0, 4.0] => [0.5, 0.0, 0.0, 0.25];
    x.sqrt().flip(0).at(0), [-1.0, 0.0, 4.0] => [0.0, 0.0, 0.25];
    x.sqrt().at(tensor![2, 2]).sum(0), [-1.0, 0.0, 4.0] => [0.0, 0.0, 0.5];
    (x.sqrt() * x).at(tensor![2]).sum(0), [-1.0, 0.0, 4.0] => [0.0, 0.0, 3.0];
    expr!(|i = 3| x.sqrt()[clamp(i + 2)].sum(i)), [-1.0, 0.0, 4.0] => [0.0, 0.0, 0.75];
    expr!(|i = 3| x.sqrt()[pad(i - 2)].sum(i)), [4.0, 0.0, -1.0] => [0.25, 0.0, 0.0];
    expr!(|i = 2| x.sqrt()[pad(i - 2)].sum(i)) + x.at(1), [-1.0, 0.0] => [0.0, 1.0];
    cat((x.sqrt(), x), 0).at(2..).sum(0), [-1.0, 0.0] => [1.0, 1.0];
    stack((x.sqrt(), x), 0).at(1).sum(0), [-1.0, 0.0] => [1.0, 1.0];
    x.sqrt().reshape([2, 2]).sum(1).at(1), [-1.0, 0.0, 1.0, 4.0] => [0.0, 0.0, 0.5, 0.25];
    x.reshape([2, 2]).softmax(1).at((1, 0)), [-INFINITY, -INFINITY, 0.0, 0.0] => [0.0, 0.0, 0.25, -0.25];
};

fn what_is_not_read_adds_nothing(way: Way) {
    check(way, UNREAD);
}

in_each_way!(what_is_not_read_adds_nothing);

/// Zeroing every NaN would pass the table above, and hide a real fault.
fn what_is_read_stays_nan(way: Way) {
    let got = way.entries(&|x| x.sqrt().at(..2).sum(0), &vector([-1.0, 4.0, 1.0]), &[0]);
    assert!(got[0].is_nan(), "{got:?}");
    assert_eq!(way.gradient(&|x| x.sqrt().sum(0), &vector([0.0])), [INFINITY]);
}

in_each_way!(what_is_read_stays_nan);

#[test]
fn an_untaken_branch_adds_nothing_to_a_second_derivative() {
    let (x, ones) = (vector([-1.0, 0.0, 4.0]).variable(), vector([1.0; 3]).expr());
    for loss in [expr!(if x > 0 { x.sqrt() } else { 0 }).sum(0), x.sqrt().at(2), x.sqrt().at(tensor![2]).sum(0)] {
        let gradient = loss.gradient(&x);
        assert_eq!(values(gradient.sum(0).gradient(&x)), [0.0, 0.0, -1.0 / 32.0]);
        assert_eq!(values(gradient.tangent(&x, &ones)), [0.0, 0.0, -1.0 / 32.0]);
    }
}

#[test]
fn complex_kinks() -> Result<()> {
    let z = DType::C128.zeros(2)?.variable();
    for loss in [z.abs().sum(0), z.arg().sum(0), z.norm(0), z.std(0, 0)] {
        assert_eq!(loss.gradient(&z).eval()?.to_vec::<Complex<f64>>()?, [Complex::ZERO; 2]);
    }
    Ok(())
}
