//! Matrix units, against their definition in integers.

use dimprec::prelude::*;
use dimprec_tests::{assert_error, on_each_instruction_set, values};

use super::{assert_same, spread};
use crate::on_threads;

/// One sum of finite values into an fp32 total that stays normal.
fn definition(pairs: &[(f64, f64)], start: f64, format: Format, terms: usize, bits: i32) -> f64 {
    let exponent = |x: f64, least: f64| x.abs().max(least).log2().floor() as i32;
    pairs.chunks(terms).fold(start, |total, block| {
        let product =
            |&(a, b): &(f64, f64)| (a * b, exponent(a, format.min_normal()) + exponent(b, format.min_normal()));
        let all = block.iter().map(product).chain([(total, exponent(total, f32::MIN_POSITIVE.into()))]);
        let step = 2f64.powi(all.clone().filter(|term| term.0 != 0.0).map(|term| term.1).max().unwrap_or(0) - bits);
        let sum: i64 = all.map(|term| (term.0 / step) as i64).sum();
        let dropped = (sum.unsigned_abs().checked_ilog2().unwrap_or(0) as i32 - bits.min(23)).max(0);
        (sum / (1 << dropped) * (1 << dropped)) as f64 * step
    })
}

fn dots(a: &Tensor, b: &Tensor, dot: impl Fn(&[(f64, f64)], usize) -> f64) -> Tensor {
    let (depth, a, b) = (a.shape()[1], values(a), values(b));
    let pairs = a
        .chunks(depth)
        .flat_map(|row| b.chunks(depth).map(|column| Vec::from_iter(row.iter().copied().zip(column.iter().copied()))));
    Tensor::from(Vec::from_iter(pairs.enumerate().map(|(at, pairs)| dot(&pairs, at))))
}

#[test]
fn a_matrix_product_is_its_separate_dot_products() -> Result<()> {
    let custom = Unit::EMPTY.taking(Format::E3M2, 7, 9)?;
    let units = [
        (Unit::V100, Format::FP16, 4, 23),
        (Unit::H100, Format::BF16, 16, 25),
        (Unit::ADA, Format::E4M3, 16, 13),
        (custom, Format::E3M2, 7, 9),
    ];
    for (unit, format, terms, bits) in units {
        for [rows, columns, depth] in [[1, 1, 1], [1, 37, 300], [37, 1, 33], [5, 19, 130], [110, 70, 270]] {
            let (a, b, c) = (spread(&[rows, depth], 1), spread(&[depth, columns], 2), spread(&[columns], 3));
            let (own_a, own_b, starts) =
                (a.round_to(format).eval()?, b.transpose(0, 1).round_to(format).eval()?, values(&c));
            let want = dots(&own_a, &own_b, |pairs, at| definition(pairs, starts[at % columns], format, terms, bits));
            let product = || prec!(factors = (format), unit = (unit) => expr!(|i, j, k| (a[i, k] * b[k, j]).sum_from(c[j], k).order(j, i)));
            on_each_instruction_set(|set| assert_same(product().transpose(0, 1), &want, format!("{unit} on {set}")));
            assert_same(on_threads(3, || product().eval())?.transpose(0, 1), &want, "on three threads");
        }
    }
    Ok(())
}

#[test]
fn scaled_blocks_are_added_apart() -> Result<()> {
    let (a, b) = (spread(&[5, 80], 1), spread(&[3, 80], 2));
    let parts = |x: &Tensor| {
        let scales = x.scales(Scaled::MXFP8_E4M3, 1).scale;
        let scales = dims!(|n, k = 80| scales[k.div_floor(32), n].order(n, k))?;
        Ok::<_, Error>((dims!(x.quantize(Scaled::MXFP8_E4M3, 1) / scales)?, values(scales)))
    };
    let ((left, left_scales), (right, right_scales)) = (parts(&a)?, parts(&b)?);
    let want = dots(&left, &right, |pairs, at| {
        let scale = |block: usize| left_scales[at / 3 * 80 + 32 * block] * right_scales[at % 3 * 80 + 32 * block];
        let part = |(block, pairs)| (definition(pairs, 0.0, Format::E4M3, 32, 13) * scale(block)) as f32;
        pairs.chunks(32).enumerate().map(part).sum::<f32>().into()
    });
    assert_same(prec!(factors = mxfp8_e4m3, unit = h100 => a.matmul(b.transpose(0, 1))), want, "MXFP8");
    Ok(())
}

#[test]
fn the_format_comes_from_factors_a_chop_or_a_dtype() -> Result<()> {
    let (a, b) = (spread(&[6, 40], 1), spread(&[40, 7], 2));
    let want = prec!(factors = bf16, unit = a100 => a.matmul(&b)).round_to(Format::BF16);
    assert_same(prec!(chop = bf16, unit = a100 => a.matmul(&b)), &want, "a chop");
    assert_same(prec!(unit = a100 => a.to(DType::BF16).matmul(b.to(DType::BF16))), &want, "a dtype");
    // Axes that one factor, or both, only repeat along.
    let repeated = prec!(factors = bf16, unit = a100 => dims!(|i, k, r = 2| (a[i, k] * b[0, 0].expand((k, r))).sum(k).order(r, i)))?;
    let column = dims!(|k = 40| (b[0, 0] + 0 * k).order(k))?;
    assert_same(repeated.at(1), prec!(factors = bf16, unit = a100 => a.matmul(&column)), "a repeated factor");
    let empty = prec!(factors = bf16, unit = a100 => dims!((a[.., ..0] * b[..0, 0]).sum_from(2, 1)))?;
    assert_eq!(values(empty), [2.0; 6]);

    let refused = |settings: &str| settings.parse::<Settings>()?.scope(|| a.matmul(&b).eval());
    assert_error!(refused("unit = h100"), Invalid, "takes fp16, bf16, tf32, e4m3, e5m2", "F32");
    assert_error!(refused("unit = a100, factors = e4m3, name = \"mlp\""), Invalid, "not e4m3", "region mlp");
    assert_error!(refused("unit = h100, factors = [fp16, bf16]"), Invalid, "fp16 with bf16");
    assert_error!(refused("unit = h100, factors = bf16, accumulate = fp16"), Invalid, "accumulate");
    assert_error!(refused("unit = h100, factors = e4m3, products = fp16"), Invalid, "products");
    assert_error!(refused("unit = b200, factors = mxfp4"), Invalid, "not e2m1");
    assert!(refused("unit = h100, factors = [e4m3, e5m2], accumulate = fp16").is_ok());
    assert_error!(Unit::H100.taking(Format::FP16, 0, 20), Invalid, "1 to 128");
    Ok(())
}

#[test]
fn backward_products_run_on_the_unit() -> Result<()> {
    let (x, w, incoming) = (spread(&[70, 9], 1), spread(&[9, 5], 2).variable(), spread(&[70, 5], 3));
    let y = prec!(factors = e4m3, gradients = e5m2, unit = h100, promote = 32 => x.matmul(&w));
    let want = prec!(factors = [e4m3, e5m2], unit = h100, promote = 32 => x.transpose(0, 1).matmul(&incoming));
    assert_same((&y * &incoming).sum(..).gradient(&w), want, "the gradient of the weights");
    let added = y.audit()?.rows.iter().filter(|row| !row.is_operand).map(|row| row.added).fold(0.0, f64::max);
    assert!((1e-6..1e-3).contains(&added), "the unit adds an error of {added}");
    let y = prec!(factors = e4m3, unit = h100 => x.matmul(&w));
    assert_error!((y * incoming).sum(..).gradient(&w).eval(), Invalid, "`gradients`");
    Ok(())
}
