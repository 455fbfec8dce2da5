//! What an affine mask rules out is skipped. The same mask, held in a tensor, skips nothing and must give the same.

use dimprec::prelude::*;
use dimprec_tests::{uniform, values};

type Condition = fn(&Dim, &Dim) -> Expr;

const CONDITIONS: [Condition; 5] =
    [|s, t| t.le(s), |s, t| s.lt(t), |s, t| (t + t).le(s), |s, t| (s - t).ge(t), |s, t| t.le(s) & (s - t).lt(100)];

fn random(shape: impl dimprec::convert::IntoShape, seed: u64) -> Tensor {
    Tensor::from(uniform(shape, seed))
}

fn attention([q, k, v]: &[Tensor; 3], [s, t]: [&Dim; 2], mask: &Expr, is_inverted: bool) -> Expr {
    let (h, f) = (Dim::new("h"), Dim::new("f"));
    let scores = (q.at((&h, s, &f)) * k.at((&h, t, &f))).sum(&f);
    let masked =
        if is_inverted { mask.select(f64::NEG_INFINITY, scores) } else { mask.select(scores, f64::NEG_INFINITY) };
    (masked.softmax(t) * v.at((&h, t, &f))).sum(t).order((&h, s, &f))
}

fn assert_alike(got: Expr, want: Expr, tolerance: f64) {
    for (place, (got, want)) in values(got).into_iter().zip(values(want)).enumerate() {
        assert!(
            got == want || (got - want).abs() <= tolerance || (got.is_nan() && want.is_nan()),
            "{got} for {want} at {place}"
        );
    }
}

#[test]
fn attention_is_the_same_under_each_mask_and_arithmetic() -> Result<()> {
    let (s, t) = (Dim::sized("s", 331), Dim::sized("t", 347));
    let mut inputs = [random([2, 331, 14], 1), random([2, 347, 14], 2), random([2, 347, 14], 3)];
    for is_spoilt in [false, true] {
        if is_spoilt {
            let v = &mut inputs[2];
            dims!(v[1, 340, 3] = f64::INFINITY)?;
        }
        for (condition, is_inverted) in CONDITIONS.into_iter().flat_map(|own| [(own, false), (own, true)]) {
            let (affine, held) = (condition(&s, &t), condition(&s, &t).eval()?.expr());
            let both = || [&affine, &held].map(|mask| attention(&inputs, [&s, &t], mask, is_inverted));
            let [got, want] = both();
            assert_alike(got, want, 1e-12);
            let [got, want] = prec!(chop = e4m3, accumulate = fp16 => both());
            assert_alike(got, want, 0.0);
        }
    }
    Ok(())
}

#[test]
fn a_triangle_takes_little_over_half_the_work() -> Result<()> {
    let (s, t) = (Dim::sized("s", 1100), Dim::sized("t", 1100));
    let inputs = [1, 2, 3].map(|seed| random([2, 1100, 48], seed));
    let (affine, held) = (t.le(&s), t.le(&s).eval()?.expr());
    let share = || {
        let [skipped, whole] = [&affine, &held].map(|mask| attention(&inputs, [&s, &t], mask, false).explain().flops());
        skipped / whole
    };
    for share in [share(), prec!(chop = fp16 => share()), prec!(chop = e4m3 => share())] {
        assert!(share < 0.65, "{share}");
    }

    let (a, x) = (random([1100, 1100], 4), random([1100], 5));
    let [got, want] = [&affine, &held].map(|mask| mask.select(a.at((&s, &t)) * x.at(&t), 0).sum(&t).order(&s));
    let visits = |expr: &Expr| -> usize {
        expr.explain().steps.iter().map(|step| step.blocks * step.loops.iter().product::<usize>()).sum()
    };
    assert!((visits(&got) as f64) < 0.65 * visits(&want) as f64);
    assert_alike(got, want, 1e-10);
    Ok(())
}
