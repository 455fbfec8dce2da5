//! `rounding.jsonl`, `arithmetic.jsonl` and `quantize.jsonl`, bit for bit.

use dimprec::prelude::*;
use dimprec::{Scales, convert::IntoExpr};
use dimprec_tests::{is_same, values, vector};
use serde_json::Value;

use crate::{integer, list, text};

fn float(bits: &Value) -> f64 {
    f64::from_bits(u64::from_str_radix(text(bits), 16).unwrap())
}

pub fn floats(all: &Value) -> Vec<f64> {
    list(all).iter().map(float).collect()
}

fn format(described: &Value) -> Format {
    let bits = |key: &str| integer(&described[key]) as u32;
    let format = match text(&described["specials"]) {
        "ieee" => Format::float(bits("exp_bits"), bits("sig_bits")),
        _ => text(&described["name"]).parse(),
    };
    assert_eq!(format.as_ref().map(|format| format.max()), Ok(float(&described["max"])));
    format.unwrap()
}

fn chop(format: Format, case: &Value, switches: &Value) -> Chop {
    let chop = Chop::new(format).rounding(text(&case["mode"]).parse().unwrap());
    chop.subnormals(switches["subnormals"] != false).saturate(switches["saturate"] == true)
}

fn fits_f32(value: f64) -> bool {
    is_same((value as f32).into(), value)
}

#[track_caller]
pub fn assert_bits(got: impl IntoExpr, want: &[f64], context: &str) {
    let got = values(got);
    assert_eq!(got.len(), want.len(), "{context}");
    for (at, (&got, &want)) in got.iter().zip(want).enumerate() {
        assert!(is_same(got, want), "{context}: value {at} is {got:e}, not {want:e}");
    }
}

/// Checks an elementwise function on `F64` operands, and on `F32` ones wherever they fit.
#[track_caller]
fn assert_elementwise(operands: &[Vec<f64>], want: &[f64], context: &str, function: impl Fn(&[Expr]) -> Expr) {
    for dtype in [DType::F64, DType::F32] {
        let fits = |&at: &usize| dtype == DType::F64 || operands.iter().all(|operand| fits_f32(operand[at]));
        // Repeating the values takes them through the whole blocks of the kernels too, and not only the tails.
        let kept: Vec<usize> = (0..want.len()).filter(fits).cycle().take(want.len() + 400).collect();
        let operand = |operand: &Vec<f64>| vector(kept.iter().map(|&at| operand[at])).to(dtype).eval().into_expr();
        let result = function(&operands.iter().map(operand).collect::<Vec<_>>());
        assert_bits(result, &kept.iter().map(|&at| want[at]).collect::<Vec<_>>(), &format!("{context} from {dtype}"));
    }
}

pub fn assert_rounding(chop: Chop, x: &Value, want: &Value) {
    let (x, want) = (floats(x), floats(want));
    assert_bits(vector(x.iter().map(|&x| chop.apply(x))), &want, &format!("{chop}, one at a time"));
    let mut in_place = x.clone();
    chop.apply_slice(&mut in_place);
    assert_bits(in_place, &want, &format!("{chop}, in place"));
    assert_elementwise(&[x], &want, &chop.to_string(), |x| x[0].round_to(chop));
}

fn operations(case: &Value) {
    let chop = chop(format(&case["format"]), case, case);
    for (name, op) in case["ops"].as_object().unwrap() {
        let operands: Vec<_> = ["a", "b", "c"].iter().filter_map(|key| op.get(key)).map(floats).collect();
        let apply = |x: &[Expr]| match name.as_str() {
            "add" => &x[0] + &x[1],
            "sub" => &x[0] - &x[1],
            "mul" => &x[0] * &x[1],
            "div" => &x[0] / &x[1],
            "sqrt" => x[0].sqrt(),
            _ => x[0].mul_add(&x[1], &x[2]),
        };
        let (want, context) = (floats(&op["want"]), format!("{name} in {chop}"));
        assert_elementwise(&operands, &want, &context, |x| prec!(chop = (chop) => apply(x)));
        // A plain operand beside a chopped one is not known to lie on the format, so this takes the general path.
        // Saturation would change an infinite operand as it is chopped, which is another operation than the case's.
        let is_unchanged = |&at: &usize| is_same(chop.apply(operands[0][at]), operands[0][at]);
        let kept = |all: &Vec<f64>| (0..all.len()).filter(is_unchanged).map(|at| all[at]).collect::<Vec<_>>();
        let (want, operands) = (kept(&want), operands.iter().map(kept).collect::<Vec<_>>());
        assert_elementwise(&operands, &want, &format!("{context}, carried"), |x| {
            apply(&[&[x[0].chopped(chop)], &x[1..]].concat())
        });
    }
}

fn dot_products(case: &Value) {
    let chop = chop(format(&case["format"]), case, &Value::Null);
    for result in list(&case["results"]) {
        let wide = format(&result["accumulator"]);
        for (pair, (a, b)) in list(&case["a"]).iter().map(floats).zip(list(&case["b"]).iter().map(floats)).enumerate() {
            let narrow = a.iter().chain(&b).all(|&value| fits_f32(value)).then_some(DType::F32);
            for dtype in [DType::F64].into_iter().chain(narrow) {
                let [a, b] = [&a, &b].map(|values| values.into_expr().to(dtype).eval().unwrap());
                let dot = |chop: Option<Chop>| {
                    let mode = text(&case["mode"]).parse().unwrap();
                    prec!(chop = (chop), round = (mode), accumulate = (wide), products = (wide) => dims!(|k, n = 70| (a[k].expand(n) * b[k]).sum(k).order(n)))
                };
                let context = format!("dot {pair} of {dtype} in {chop}, accumulating in {wide}");
                assert_bits(dot(Some(chop)), &[float(&result["want"][pair]); 70], &context);
                assert_bits(dot(None), &[float(&result["sum"][pair]); 70], &context);
            }
        }
    }
}

fn scaled(format: Scaled, cases: &Value) {
    for case in list(cases) {
        let (x, context) = (floats(&case["x"]), format!("{format} {}", case["name"]));
        let narrow = x.iter().chain(&floats(&case["want"])).all(|&value| fits_f32(value)).then_some(DType::F32);
        for dtype in [DType::F64].into_iter().chain(narrow) {
            let x = x.clone().into_expr().to(dtype);
            if case["calibrated"] == false {
                let scales =
                    Scales { zero_point: integer(&case["zero_point"]).into(), ..Scales::new(float(&case["scale"])) };
                assert_bits(x.quantize_with(format, 0, &scales), &floats(&case["want"]), &context);
                continue;
            }
            let scales = x.scales(format, 0);
            let want = case.get("scales").map_or_else(|| vec![float(&case["scale"])], floats);
            assert_bits(&scales.scale, &want, &format!("the scales of {context}"));
            assert_bits(scales.tensor_scale.to(DType::F64), &[case.get("tensor_scale").map_or(1.0, float)], &context);
            assert_eq!(values(&scales.zero_point), [case.get("zero_point").map_or(0, integer) as f64], "{context}");
            assert_bits(x.quantize(format, 0), &floats(&case["want"]), &context);
            assert_bits(x.quantize_with(format, 0, &scales), &floats(&case["want"]), &context);
        }
    }
}

pub fn check(case: &Value) {
    let bits = |key: &str| integer(&case[key]) as u32;
    match text(&case["kind"]) {
        "round" => list(&case["variants"]).iter().for_each(|variant| {
            assert_rounding(chop(format(&case["format"]), case, variant), &variant["x"], &variant["want"])
        }),
        "fixed" => {
            let chop = chop(Format::fixed(bits("int_bits"), bits("frac_bits")).unwrap(), case, &Value::Null);
            assert_rounding(chop, &case["x"], &case["want"]);
            assert_rounding(chop.wrap(true), &case["x"], &case["want_wrap"]);
        }
        "ops" => operations(case),
        "dot" => dot_products(case),
        "int" => scaled(
            if case["scheme"] == "affine" { Scaled::affine(bits("bits")) } else { Scaled::symmetric(bits("bits")) },
            &case["cases"],
        ),
        "nvfp4" => {
            scaled(if case["two_level"] == true { Scaled::NVFP4 } else { Scaled::NVFP4_ONE_LEVEL }, &case["cases"])
        }
        "mx" => {
            let named = [
                ("e4m3", Scaled::MXFP8_E4M3),
                ("e5m2", Scaled::MXFP8_E5M2),
                ("e3m2", Scaled::MXFP6_E3M2),
                ("e2m3", Scaled::MXFP6_E2M3),
                ("fp4", Scaled::MXFP4),
                ("int8", Scaled::MXINT8),
            ];
            scaled(named.iter().find(|(name, _)| text(&case["name"]).contains(name)).unwrap().1, &case["cases"]);
        }
        kind => panic!("unknown kind {kind}"),
    }
}
