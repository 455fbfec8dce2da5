//! In a format with no infinity, an entry of -10,000 or below masks.

use std::f64::consts::LN_2;

use dimprec::prelude::*;
use dimprec_tests::values;

use super::{gradient, singles};

const MASKS: [f64; 3] = [f64::NEG_INFINITY, -1e9, -10_000.0];

/// A way to mask the last of three scores.
type Masking = (&'static str, fn(&Expr, f64) -> Expr);

const MASKINGS: [Masking; 11] = [
    ("s + mask", |s, mask| s + added(mask)),
    ("mask + s", |s, mask| added(mask) + s),
    ("s - penalty", |s, mask| s - added(-mask)),
    ("if, with a number", |s, mask| kept().select(s, mask)),
    ("if, with a tensor", |s, mask| kept().select(s, singles([mask; 3]))),
    ("if, with s - number", |s, mask| kept().select(s, s - -mask)),
    ("s + if", |s, mask| s + kept().select(0.0, mask)),
    ("a view of the mask", |s, mask| s + singles([mask, 0.0, 0.0]).flip(0)),
    ("a view of the sum", |s, mask| (s.flip(0) + singles([mask, 0.0, 0.0])).flip(0)),
    ("a dim for the sum", |s, mask| {
        let mask = added(mask);
        expr!(|t| (s[t] + mask[t]).order(t))
    }),
    ("let", |s, mask| {
        let mask = added(mask);
        expr!({
            let masked = s + mask;
            masked
        })
    }),
];

fn added(mask: f64) -> Tensor {
    singles([0.0, 0.0, mask])
}

fn kept() -> Tensor {
    Tensor::from(vec![true, true, false])
}

fn formats() -> [Format; 7] {
    let fixed = Format::fixed(4, 4).unwrap();
    [Format::E4M3, Format::E4M3FNUZ, Format::E5M2FNUZ, Format::E3M2, Format::E2M3, Format::E2M1, fixed]
}

/// Calls `check` with a format, a function that masks, and a name for the case.
fn for_each_case(check: impl Fn(Format, &dyn Fn(&Expr) -> Expr, &str)) {
    for format in formats() {
        for mask in MASKS {
            for (name, masking) in MASKINGS {
                check(format, &|s| masking(s, mask), &format!("{name}, with {mask} in {format}"));
            }
        }
    }
}

/// The masked score is the highest, so it wins wherever the mask is clamped to the format.
fn scores() -> Tensor {
    tensor![-4.0, -4.0, 4.0]
}

#[track_caller]
fn assert_masked(masked: impl Fn() -> Expr, format: Format, case: &str) {
    let round = |x: f64| Chop::new(format).apply(x);
    assert_eq!(values(masked().softmax(0)), [0.5, 0.5, 0.0], "softmax of {case}");
    assert_eq!(values(masked().logsumexp(0)), [round(LN_2 - 4.0)], "logsumexp of {case}");
    assert_eq!(values(masked().max(0)), [-4.0], "max of {case}");
    let logs = values(masked().log_softmax(0));
    assert_eq!(logs[..2], [round(-LN_2); 2], "log_softmax of {case}");
    assert!(logs[2] <= -format.max().min(5000.0), "log_softmax of {case} is {logs:?}");
}

#[test]
fn a_mask_enters_directly() {
    for format in formats() {
        for mask in MASKS {
            let masked = || singles([-4.0, -4.0, mask]).expr();
            prec!(chop = (format) => assert_masked(masked, format, &format!("{mask} in {format}")));
        }
    }
}

#[test]
fn a_mask_enters_through_the_step_before() {
    for_each_case(
        |format, mask, case| prec!(chop = (format) => assert_masked(|| mask(&scores().expr()), format, case)),
    );
}

#[test]
fn a_mask_works_on_a_chopped_tensor() {
    for_each_case(|format, mask, case| {
        let chopped = scores().chopped(format).unwrap();
        assert_masked(|| mask(&chopped.expr()), format, case);
    });
}

#[test]
fn a_mask_works_under_saturate_and_accumulate() {
    for_each_case(|format, mask, case| {
        let masked = || mask(&scores().expr());
        prec!(chop = (format), saturate = true, accumulate = fp32 => assert_masked(masked, format, case));
    });
}

#[test]
fn a_masked_score_has_no_gradient() {
    for_each_case(|format, mask, case| {
        prec!(chop = (format) => {
            assert_eq!(gradient(&scores(), |s| mask(s).softmax(0).at(0) * 4), [1.0, -1.0, 0.0], "softmax of {case}");
            assert_eq!(gradient(&scores(), |s| mask(s).log_softmax(0).at(0)), [0.5, -0.5, 0.0], "log_softmax of {case}");
            assert_eq!(gradient(&scores(), |s| mask(s).logsumexp(0)), [0.5, 0.5, 0.0], "logsumexp of {case}");
            assert_eq!(gradient(&tensor![-4.0, -3.0, 4.0], |s| mask(s).max(0)), [0.0, 1.0, 0.0], "max of {case}");
        });
    });
}

#[test]
fn audit_takes_no_mask_for_an_overflow() {
    for_each_case(|format, mask, case| {
        let masked = || mask(&scores().expr());
        for result in prec!(chop = (format) => [masked().softmax(0), masked().logsumexp(0), masked().max(0)]) {
            let audit = result.audit().unwrap();
            assert!(audit.rows.iter().all(|row| row.overflows == 0 && row.nans == 0), "{case}\n{audit}");
        }
    });
}

#[test]
fn causal_attention_gives_later_tokens_no_weight() -> Result<()> {
    const TOKENS: usize = 70;
    let (q, v) = (Tensor::ones([TOKENS, 2])?, Tensor::eye(TOKENS)?);
    for format in [Format::E4M3, Format::E2M3] {
        for mask in MASKS {
            let got = prec!(chop = (format) => dims!(|s, t, f, g| {
                let scores = (q[s, f] * q[t, f]).sum(f) + if t <= s { 0.0 } else { mask };
                (scores.softmax(t) * v[t, g]).sum(t).order(s, g)
            }));
            let weight = |s: usize, t: usize| if t <= s { Chop::new(format).apply(1.0 / (s + 1) as f64) } else { 0.0 };
            let want: Vec<f64> = (0..TOKENS * TOKENS).map(|at| weight(at / TOKENS, at % TOKENS)).collect();
            assert!(values(got) == want, "{mask} in {format}");
        }
    }
    Ok(())
}

#[test]
fn nothing_else_is_spared() {
    let s = scores();
    prec!(chop = e2m1 => {
        // These become -6, the end of the range.
        assert_eq!(values(tensor![-6.0, -9999.0].softmax(0)), [0.5, 0.5]);
        assert_eq!(values(&s + added(-1e9)), [-4.0, -4.0, -2.0]);
        assert_eq!(values((&s + added(-1e9)).min(0)), [-4.0]);
        assert_eq!(values(((&s + added(-1e9)) * 1).max(0)), [-2.0]);
        // The other entries of the sum are rounded as always: 5 ties to 4.
        assert_eq!(values((tensor![4.0, 4.0, 4.0] + tensor![1.0, 0.0, -1e9]).softmax(0)), [0.5, 0.5, 0.0]);
    });
    assert_eq!(values(prec!(chop = bf16 => tensor![-10_000.0, -1e9].max(0))), [-9984.0]);
}
