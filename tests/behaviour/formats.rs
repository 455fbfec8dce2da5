//! Biased floats, P3109, posits and codebooks, against a search of their lists of values; and the scaled formats' options.

use dimprec::ScaleRule;
use dimprec::prelude::*;
use dimprec_tests::{assert_close, assert_error, is_same, on_each_instruction_set, uniform, values, vector};

use crate::{file, on_threads};

const NARROW: [&str; 12] = [
    "binary8p4se",
    "binary8p3sf",
    "binary7p2ue",
    "binary5p1se",
    "binary6p1uf",
    "binary4p4ue",
    "float(4, 3, 11)",
    "float(3, 2, -4)",
    "posit(8, 2)",
    "posit(8, 0)",
    "posit(6, 1)",
    "codebook(1.5, -2, 0, 0.25, 1, -0.75, 6)",
];

/// Each finite value with its code, in ascending order.
fn table(format: Format) -> Vec<(f64, i64)> {
    let decoded = |code: i64| Some((Tensor::from(vec![code]).decode(format).eval().ok()?.item::<f64>().ok()?, code));
    let mut all: Vec<(f64, i64)> =
        (0..1 << format.bits()).filter_map(decoded).filter(|entry| entry.0.is_finite()).collect();
    all.sort_by(|a, b| a.0.total_cmp(&b.0));
    all
}

/// Rounds `top / bottom` by a search, where `bottom` is positive. It is `None` outside the table. The products are exact.
fn searched(format: Format, table: &[(f64, i64)], mode: Rounding, [top, bottom]: [f64; 2]) -> Option<f64> {
    let place = table.partition_point(|entry| entry.0 * bottom <= top);
    let low = table[place.checked_sub(1)?];
    if low.0 * bottom == top {
        return Some(low.0);
    }
    let (high, mut tie) = (*table.get(place)?, (low.0 + table[place].0) / 2.0);
    if let Some(sizes) = format.to_string().strip_prefix("posit(") {
        if low.0 == 0.0 || high.0 == 0.0 {
            return Some(low.0 + high.0);
        }
        // The tie is the posit of one more bit between the two.
        thread_local!(static WIDER: std::cell::RefCell<(String, Vec<f64>)> = Default::default());
        tie = WIDER.with_borrow_mut(|(known, wider)| {
            if known != sizes {
                let longer = format!("posit({},{}", format.bits() + 1, &sizes[sizes.len() - 2..]).parse().unwrap();
                (*known, *wider) =
                    (sizes.to_owned(), values(Tensor::arange(0, 2 << format.bits(), 1).unwrap().decode(longer)));
            }
            wider[2 * low.1 as usize + 1]
        });
    }
    let is_inner_odd = if top < 0.0 { high.1 } else { low.1 } % 2 == 1;
    let goes_up = match mode {
        Rounding::Up => true,
        Rounding::TowardZero => top < 0.0,
        Rounding::Odd => is_inner_odd == (top < 0.0),
        _ if top != tie * bottom => top > tie * bottom,
        Rounding::NearestAway => top >= 0.0,
        _ => is_inner_odd != (top < 0.0),
    };
    Some(if goes_up { high.0 } else { low.0 })
}

#[test]
fn all_pairs_equal_exact_arithmetic_rounded_once() -> Result<()> {
    use Rounding::*;
    for name in NARROW {
        let format: Format = name.parse()?;
        let table = table(format);
        let x = vector(table.iter().map(|entry| entry.0)).to(DType::F32).eval()?;
        for mode in [NearestEven, NearestAway, Up, TowardZero, Odd] {
            let exact = |a: f64, b: f64| [[a + b, 1.0], [a - b, 1.0], [a * b, 1.0], [a * b.signum(), b.abs()]];
            // A sum of values that are far apart is not exact in `f64`.
            let is_known = |a: f64, b: f64| b != 0.0 && (a == 0.0 || (a / b).abs().log2().abs() < 40.0);
            let pairs = table.iter().flat_map(|a| table.iter().map(move |b| (a.0, b.0)));
            let want: Vec<_> = pairs
                .map(|(a, b)| {
                    (a, b, exact(a, b).map(|own| searched(format, &table, mode, own).filter(|_| is_known(a, b))))
                })
                .collect();
            on_each_instruction_set(|set| {
                let chop = Chop::new(format).rounding(mode);
                let all = prec!(chop = (chop) => expr!(|i, j| stack((x[i] + x[j], x[i] - x[j], x[i] * x[j], x[i] / x[j]), 0).order(i, j)));
                for (got, (a, b, want)) in values(all).chunks(4).zip(&want) {
                    let agree = got.iter().zip(want).all(|(&got, want)| want.is_none_or(|want| got == want));
                    assert!(agree, "{a} and {b} in {chop} on {set}: {got:?}, not {want:?}");
                }
            });
        }
    }
    Ok(())
}

#[test]
fn each_format_works_wherever_one_does() -> Result<()> {
    let (a, b) = (
        Tensor::from(uniform([37, 21], 1) + 1.0).to(DType::F32).eval()?,
        Tensor::from(uniform([21, 19], 2) + 1.0).to(DType::F32).eval()?,
    );
    for (number, name) in NARROW.into_iter().chain(["posit(16, 1)", "posit(32, 2)", "e8m0"]).enumerate() {
        let format: Format = name.parse()?;
        let chop = Chop::new(format)
            .rounding([Rounding::NearestEven, Rounding::Down, Rounding::Away][number % 3])
            .saturate(true);
        assert_eq!(chop.to_string().parse::<Chop>()?, chop);
        let (x, y) = (a.round_to(chop).eval()?, b.round_to(chop).eval()?);
        let assert_same = |got: Expr, want: Vec<f64>| {
            assert!(values(got).into_iter().zip(want).all(|(got, want)| is_same(got, want)), "{chop}");
        };
        assert_same(x.expr(), values(&a).into_iter().map(|value| chop.apply(value)).collect());
        assert_same(a.encode(chop).decode(format), values(&x));
        assert_close(prec!(factors = (chop) => a.matmul(&b)), values(x.matmul(&y)), 1e-6);

        // An ordered product is its fused multiply-adds, one at a time.
        let mut total = prec!(chop = (chop) => dims!(x[.., 0, NewAxis] * y[0]))?;
        for k in 1..21 {
            total = prec!(chop = (chop) => dims!(x[.., k, NewAxis].mul_add(y[k], total)))?;
        }
        let product = prec!(chop = (chop), accumulate = (format) => a.matmul(&b));
        assert_same(on_threads(2, || product.eval())?.expr(), values(&total));
        let dot = prec!(chop = (chop), accumulate = (format) => expr!((a[3] * b[.., 5]).sum(0)));
        assert_same(dot, values(total.at((3, 5))));

        let (z, w) = (complex(&a, a.flip(0)), a.variable());
        assert_same(z.round_to(chop).im(), values(x.flip(0)));
        assert_same(
            prec!(chop = (chop) => (&w * a.flip(1)).sum(..).gradient(&w)),
            values(prec!(chop = (chop) => x.flip(1) * chop.apply(1.0))),
        );
        let scale = values(a.scales(Scaled::absmax(format), ..).scale)[0];
        assert!((scale * format.max() / values(a.max(..))[0] - 1.0).abs() < 1e-6, "{format}");
    }
    Ok(())
}

#[test]
fn a_bias_moves_the_range() -> Result<()> {
    let format = Format::float_with_bias(4, 3, 11)?;
    assert_eq!((format.max(), format.min_normal(), format.bits()), (15.0, 1.0 / 1024.0, 8));
    assert_eq!(Format::float_with_bias(5, 10, 15)?, Format::FP16);
    assert_eq!(values(prec!(chop = float(4, 3, -3) => tensor![0.9, 1.1, 1e5] + 0)), [0.0, 2.0, 98304.0]);
    assert_error!(Format::float_with_bias(11, 3, 5), Invalid, "bias");
    assert_error!("binary8p8se".parse::<Format>(), Invalid, "precision from 1 to 7");
    assert_error!("binary8p4".parse::<Format>(), Invalid, "binary8p4se");
    assert_error!(Format::posit(33, 2), Invalid, "3 to 32");
    assert_error!(Format::codebook([1.0, f64::NAN]), Invalid, "finite");
    assert_error!(Format::codebook((0..).map(f64::from)), Invalid, "256");
    Ok(())
}

#[test]
fn wide_formats_have_codes_too() -> Result<()> {
    let x = vector([0.0, -0.0, 1.5, -1e-310, 3e-41, f64::NEG_INFINITY, 1e300]);
    assert_eq!(
        x.encode(Format::FP64).eval()?.to_vec::<i64>()?,
        Vec::from_iter(values(&x).iter().map(|x| x.to_bits() as i64))
    );
    assert_eq!(
        x.encode(Format::FP32).eval()?.to_vec::<i64>()?,
        Vec::from_iter(values(&x).iter().map(|&x| i64::from((x as f32).to_bits())))
    );
    assert_eq!(values(x.encode(Format::FP64).decode(Format::FP64)), values(&x));
    let fixed = Format::fixed(4, 4)?;
    assert_eq!(values(dims!(tensor![-0.5, 9.0].encode(fixed))?), [0xf8, 0x7f].map(f64::from));
    assert_eq!(values(tensor![0xf8].decode(fixed)), [-0.5]);
    assert!(values(tensor![f32::NAN].encode(Format::BF16).decode(Format::BF16))[0].is_nan());
    assert_error!(tensor![f32::NAN].encode(Format::E2M1).eval(), Arithmetic, "NaN has no code");
    assert_error!(tensor![16].decode(Format::E2M1).eval(), OutOfBounds, "16 is not a code of e2m1");
    assert_error!(tensor![1.0].decode(Format::E2M1).eval(), DType, "integer codes");
    assert_eq!(
        values(tensor![0.0, 2.9, 3.1, 1e-60].round_to(Format::E8M0)),
        [0.5f64.powi(127), 2.0, 4.0, 0.5f64.powi(127)]
    );
    assert!(values(vector([-1.0, 1e60]).round_to(Format::E8M0)).iter().all(|x| x.is_nan()));
    Ok(())
}

#[test]
fn few_random_bits_see_only_that_much_of_the_fraction() -> Result<()> {
    let share_above_one = |result: Expr| values(result.gt(1).to(DType::F64).mean(0))[0];
    // In e4m3 the step above 1 is 1/8, and this is 0.45 of one.
    let (x, ones) = (Tensor::full(40_000, 1.05625)?, Tensor::ones(40_000)?);
    for (bits, want) in [(1, 0.0), (2, 0.25), (3, 0.375), (12, 0.45)] {
        let rounded = prec!(random_bits = (bits), seed = 1 => x.round_to(Format::E4M3));
        assert!((share_above_one(rounded) - want).abs() < 0.01, "{bits} bits");
    }
    // However little is taken away, the fraction is below 1, so it counts as 3/4.
    let tiny = Tensor::full(40_000, 1e-30)?;
    let lowered = prec!(chop = bf16, random_bits = 2, seed = 1 => 2 * &ones - &tiny);
    assert!((values(lowered.lt(2).to(DType::F64).mean(0))[0] - 0.25).abs() < 0.01);
    let posit = prec!(chop = posit(8, 2), round = stochastic, seed = 1 => &x + 0);
    assert!((share_above_one(posit) - 0.45).abs() < 0.01);
    assert_eq!(Chop::new(Format::FP16).random_bits(3).to_string(), "fp16 random_bits=3");
    Ok(())
}

#[test]
fn tiles_scale_rules_and_nf4_match_other_libraries() -> Result<()> {
    let mut results = Tensor::load_all(file("scaled.safetensors"))?;
    let x = results.remove("x").unwrap();
    for (name, want) in results {
        let format: Scaled = name.parse()?;
        assert_eq!(format.to_string(), name);
        let got = if name.contains("tile") { x.quantize(format, (0, 1)) } else { x.quantize(format, 1) };
        assert_eq!(values(got), values(want), "{name}");
    }
    assert_eq!("mxfp4 scales_up".parse::<Scaled>()?, Scaled::MXFP4.scale_rule(ScaleRule::Up));
    Ok(())
}

#[test]
fn a_short_tile_has_a_scale_of_its_own() -> Result<()> {
    let (x, format) = (Tensor::from(uniform([7, 10], 3)).to(DType::F32).eval()?, Scaled::absmax(Format::E2M1));
    let tiled = format.tile([4, 3]);
    let (got, scales) = (x.quantize(tiled, (0, 1)), x.scales(tiled, (0, 1)));
    assert_eq!(scales.scale.eval()?.shape(), [2, 4]);
    for (row, column) in [(0, 0), (4, 3), (0, 9), (4, 9)] {
        let tile = (row..row + 4, column..column + 3);
        assert_eq!(values(got.at(tile.clone())), values(x.at(tile).quantize(format, ..)));
    }
    assert_eq!(values(x.quantize_with(tiled, (0, 1), &scales)), values(&got));
    let identity = Tensor::eye(10)?;
    assert_eq!(values(prec!(factors = [(tiled), off] => x.matmul(&identity))), values(&got));
    assert_error!(x.quantize(Scaled::MXFP4, (0, 1)).eval(), BadAxis, "tile");
    assert_error!(x.quantize(tiled, 0).eval(), BadAxis, "two axes");
    assert_error!(x.quantize(format.scale_rule(ScaleRule::Up), 0).eval(), Invalid, "MX");
    Ok(())
}

#[test]
fn subnormal_scales_reach_smaller_blocks() {
    let (x, format) = (tensor![[2688.0, 0.0], [0.01171875, 0.0009765625], [1e-9, 0.0]], Scaled::NVFP4);
    assert_eq!(values(x.quantize(format, 1))[2..], [0.015625, 0.0, 0.0, 0.0]);
    assert_eq!(values(x.quantize(format.subnormal_scales(true), 1))[2..], [0.01171875, 0.0009765625, 0.0, 0.0]);
}
