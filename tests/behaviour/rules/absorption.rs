//! A value has one value: a sum absorbs the rounding of a product that only it reads, and of nothing else.

use dimprec::prelude::*;
use dimprec_tests::{uniform, values};

use super::{Named, assert_same, parts, singles};

const TOTALS: [Named; 3] = [("sum", |x| x.sum(0)), ("mean", |x| x.mean(0) * 2), ("cumsum", |x| x.cumsum(0).at(-1))];

/// The products of [`factors`] add up to this if they are exact. In e4m3 they cancel.
const ABSORBED: f64 = 1.0 / 64.0;

fn factors() -> (Tensor, Tensor) {
    (tensor![1.125, -1.25], tensor![1.125, 1.0])
}

#[test]
fn attention_rounds_its_weights() -> Result<()> {
    let (s, v) = (Tensor::zeros(2048)?, Tensor::ones(2048)?);
    let attention = prec!(chop = e4m3 => expr!(|t| (s[t].softmax(t) * v[t]).sum(t)));
    assert_eq!(values(&attention), [0.0]);
    let audit = attention.audit()?;
    let softmax = audit.rows.iter().find(|row| row.operation == "softmax" && !row.is_operand);
    assert_eq!(softmax.map(|row| row.underflows), Some(2048), "{audit}");
    Ok(())
}

#[test]
fn a_product_and_its_error_add_up() {
    let (a, b) = (singles([-1.0, 1.000_976_562_5]), singles([1.001_953_125, 1.000_976_562_5]));
    let total = prec!(chop = fp16 => dims!({
        let p = a * b;
        p.sum(0) + a.mul_add(b, -p).sum(0)
    }));
    assert_eq!(values(total), [2f64.powi(-20)]);
}

#[test]
fn a_product_that_only_the_sum_reads_is_absorbed() -> Result<()> {
    let ((a, b), ones) = (factors(), Tensor::ones(2)?);
    for (name, total) in TOTALS {
        prec!(chop = e4m3 => {
            for product in [&a * &b, &a * &b * &ones, &ones * (&a * &b), &a * &b * 1] {
                assert_eq!(values(total(&product)), [ABSORBED], "{name}");
            }
            // Neither a Rust `let` nor an earlier evaluation is part of the expression.
            let product = &a * &b;
            assert_eq!((values(&product), values(total(&product))), (vec![1.25, -1.25], vec![ABSORBED]), "{name}");
        });
        assert_eq!(values(total(&(a.chopped(Format::E4M3)? * &b))), [ABSORBED], "{name}");
    }
    let contractions = prec!(chop = e4m3 => [a.matmul(&b), einsum("i,i->", (&a, &b)), expr!(|i| (a[i] * b[i]).sum(i))]);
    assert_eq!(contractions.map(values), [[ABSORBED]; 3]);
    Ok(())
}

#[test]
fn a_product_behind_anything_is_rounded() {
    let between: [Named; 8] = [
        ("let", |p| {
            expr!({
                let named = p;
                named
            })
        }),
        ("flip", |p| p.flip(0)),
        ("slice", |p| p.at(..2)),
        ("gather", |p| p.at(tensor![1, 0])),
        ("cast", |p| p.to(DType::F64)),
        ("round_to", |p| p.round_to(Format::E4M3)),
        ("neg", |p| -p),
        ("if", |p| p.is_finite().select(p, 0)),
    ];
    // The third product is there so that the slice is not the whole.
    let (a, b) = (tensor![1.125, -1.25, 0.0], tensor![1.125, 1.0, 0.0]);
    for (name, total) in TOTALS {
        for (barrier, hide) in between {
            let [direct, as_factor] =
                prec!(chop = e4m3 => [total(&hide(&(&a * &b))), total(&(hide(&(&a * &b)) * tensor![1.0]))]);
            assert_eq!([values(direct), values(as_factor)], [[0.0]; 2], "{name} after {barrier}");
        }
    }
}

#[test]
fn a_product_under_another_chop_is_rounded() {
    let (a, b) = factors();
    for (name, total) in TOTALS {
        let product = prec!(chop = e4m3 => &a * &b);
        let totals = [
            total(&product),
            prec!(chop = fp16 => total(&product)),
            prec!(chop = e4m3, round = odd => total(&product)),
            prec!(chop = e4m3 => total(&(&a * &b).eval().into_expr())),
        ];
        assert_eq!(totals.map(values), [[0.0]; 4], "{name}");
    }
}

#[test]
fn a_product_with_another_reader_is_rounded() -> Result<()> {
    let ((a, b), ones) = (factors(), Tensor::ones(2)?);
    for (name, total) in TOTALS {
        prec!(chop = e4m3 => {
            let p = &a * &b;
            assert_eq!(values(total(&p) + p.max(0) * 0.0), [0.0], "{name} beside max");
            assert_eq!(values(total(&p) + p.sum(0)), [0.0], "{name} beside a sum");
            assert_eq!(values(total(&(&p * &ones)) + p.max(0) * 0.0), [0.0], "{name} of a shared factor");
            let sum = total(&p);
            let (sum, products) = dims!((sum, p))?;
            assert_eq!((values(sum), values(products)), (vec![0.0], vec![1.25, -1.25]), "{name} beside an output");
        });
    }
    Ok(())
}

#[test]
fn a_scatter_absorbs_nothing() -> Result<()> {
    let ((a, b), ids, mut total) = (factors(), tensor![0, 0], Tensor::zeros(1)?);
    prec!(chop = e4m3 => dims!(|i| total[ids[i]] += a[i] * b[i]))?;
    assert_eq!(values(total), [0.0]);
    Ok(())
}

#[test]
fn only_an_absorbed_product_enters_an_accumulator_exactly() {
    let (near_one, lost) = (1.0 + 2f64.powi(-12), 2f64.powi(-24));
    let (a, b) = (singles([-1.0, near_one]), singles([near_one * near_one - lost, near_one]));
    let named = || {
        expr!({
            let p = a * b;
            p
        })
    };
    for (name, total) in TOTALS {
        for accumulator in [Format::FP32, Format::FP64] {
            let totals = prec!(accumulate = (accumulator) => [total(&(&a * &b)), total(&named())]);
            assert_eq!(totals.map(values), [[lost], [0.0]], "{name} in {accumulator}");
        }
    }
}

/// Operations that multiply inside, or last of all, but are not written with `*`.
const NOT_PRODUCTS: [Named; 17] = [
    ("softmax", |x| x.softmax(1)),
    ("log_softmax", |x| x.log_softmax(1)),
    ("square", |x| x.square()),
    ("pow(2)", |x| x.pow(2)),
    ("pow(3)", |x| x.pow(3)),
    ("norm_sqr", |x| x.norm_sqr()),
    ("complex square", |x| complex(x, x.flip(0)).square()),
    ("complex pow(3)", |x| complex(x, x.flip(0)).pow(3)),
    ("complex norm_sqr", |x| complex(x, x.flip(0)).norm_sqr()),
    ("polar", |x| polar(x, x.flip(0))),
    ("division", |x| x / 3),
    ("mul_add", |x| x.mul_add(x, 0)),
    ("norm", |x| x.norm(1)),
    ("var", |x| x.var(1, 0)),
    ("mean", |x| x.mean(1)),
    ("prod", |x| x.prod(1)),
    ("quantize", |x| x.quantize(Scaled::absmax(Format::E4M3), 1)),
];

/// Compares totals of each such operation, fused and in two steps. The arithmetic must fix the sums' bits.
fn assert_nothing_is_absorbed(x: &Expr) {
    for (operation, apply) in NOT_PRODUCTS {
        for (name, total) in TOTALS {
            let (fused, stored) = (apply(x), apply(x).eval().into_expr());
            assert_same(&parts(total(&fused)), &parts(total(&stored)), &format!("{name} of {operation}"));
            assert_same(&parts(total(&(fused * 3))), &parts(total(&(stored * 3))), &format!("{name} of 3 {operation}"));
        }
    }
}

/// Rows of two, whose own sums have no order to choose, and many of them, so that some total shows a difference.
fn rows(dtype: DType) -> Expr {
    Tensor::from(uniform([4, 2, 200], 1) * 0.5 + 1.0).to(dtype).eval().into_expr()
}

#[test]
fn no_other_operation_is_absorbed_under_a_chop() {
    prec!(chop = e4m3 => assert_nothing_is_absorbed(&rows(DType::F32)));
    prec!(chop = bf16, accumulate = fp16 => assert_nothing_is_absorbed(&rows(DType::F64)));
    assert_nothing_is_absorbed(&rows(DType::F32).chopped(Format::E4M3));
}

#[test]
fn no_other_operation_is_absorbed_by_an_accumulator() {
    prec!(accumulate = fp64 => assert_nothing_is_absorbed(&rows(DType::F32)));
    prec!(accumulate = fp32, products = e4m3 => assert_nothing_is_absorbed(&rows(DType::F32)));
    prec!(accumulate = fp32 => assert_nothing_is_absorbed(&rows(DType::BF16)));
}

#[test]
fn products_rounds_the_four_parts_of_a_complex_product() {
    let cases = [
        // `ac` is 1.265625, which becomes 1.25, and `bc` is 1.40625, which becomes 1.375.
        ([1.125, 1.25], [1.125, 1.0], [ABSORBED, 2.53125], [0.0, 2.5]),
        // The difference of two rounded products is not rounded again.
        ([1.125, 0.125], [1.125, 0.125], [1.25, 0.28125], [1.234_375, 0.28125]),
    ];
    for ([a, b], [c, d], exact, rounded) in cases {
        for dtype in [DType::C64, DType::C128] {
            let [z, w] = [(a, b), (c, d)].map(|(re, im)| complex(singles([re, 0.0]), singles([im, 0.0])).to(dtype));
            for (name, total) in TOTALS {
                assert_eq!(parts(prec!(accumulate = fp32 => total(&(&z * &w)))), exact, "{name} of {dtype}");
                assert_eq!(parts(prec!(products = e4m3 => total(&(&z * &w)))), rounded, "{name} of {dtype}");
            }
            assert_eq!(parts(prec!(products = e4m3, accumulate = fp16 => z.matmul(&w))), rounded, "{dtype}");
        }
    }
}
