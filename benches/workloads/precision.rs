//! Emulated precision. The naive loops round one number at a time.

use DType::{BF16, F32, F64};
use dimprec::ndarray::ArrayD;
use dimprec::prelude::*;

use crate::{Workload, normal, sum, table, with_values};

table!(
    round_e4m3,
    round_custom,
    round_stochastic,
    chopped_horner,
    chopped_matmul,
    rounded_accumulation,
    round_mxfp4,
    round_upward,
    round_p3109,
    round_posit,
    directed_horner,
    bf16_chain
);

const HALF: Chop = Chop::new(Format::FP16);
const COEFFICIENTS: [f64; 8] = [0.5, -0.25, 0.125, 0.75, -0.5, 0.25, -0.125, 1.0];

fn fp16_normal(shape: impl dimprec::convert::IntoShape) -> Result<(Tensor, ArrayD<f64>)> {
    // By way of a `Vec`, so that the library does not know that these are rounded already.
    let rounded = Tensor::randn(shape)?.round_to(HALF).eval()?;
    with_values(Tensor::from_vec(rounded.to_vec::<f32>()?, rounded.shape())?)
}

fn rounding(dtype: DType, chop: Chop) -> Result<Workload> {
    let (x, x_) = normal(dtype, 1 << 22)?;
    Ok(Workload::new(0.0, move |at| chop.apply(x_[at]), move || x.round_to(chop).eval()))
}

fn round_e4m3() -> Result<Workload> {
    rounding(F32, Format::E4M3.into())
}

fn round_custom() -> Result<Workload> {
    rounding(F64, Format::float(6, 13)?.into())
}

fn round_p3109() -> Result<Workload> {
    rounding(F32, "binary8p4se".parse()?)
}

fn round_posit() -> Result<Workload> {
    rounding(F32, "posit(8, 2)".parse()?)
}

fn round_upward() -> Result<Workload> {
    rounding(F32, Chop::new(Format::E4M3).rounding(Rounding::Up))
}

fn round_stochastic() -> Result<Workload> {
    let ((x, x_), e5m2) = (normal(F32, 1 << 22)?, Chop::new(Format::E5M2));
    let check = move |results: &[Tensor]| {
        let got = results[0].to_vec::<f64>().map_err(|error| error.to_string())?;
        let is_neighbour = |(got, &x): (&f64, &f64)| {
            [Rounding::Down, Rounding::Up].iter().any(|&mode| e5m2.rounding(mode).apply(x) == *got)
        };
        let bias = got.iter().zip(&x_).map(|(got, x)| got - x).sum::<f64>() / got.len() as f64;
        let is_right = got.iter().zip(&x_).all(is_neighbour) && bias.abs() < 3e-4;
        if is_right { Ok(()) } else { Err(format!("a value is no neighbour, or the bias {bias} is too large")) }
    };
    Ok(Workload {
        run: Box::new(move || Ok(vec![x.round_to(e5m2.rounding(Rounding::Stochastic)).eval()?])),
        check: Box::new(check),
    })
}

fn horner(chop: Chop) -> Result<Workload> {
    let (x, x_) = fp16_normal(1 << 20)?;
    let naive = move |at: &[usize]| COEFFICIENTS.iter().fold(x_[at], |y, c| chop.apply(chop.apply(y * x_[at]) + c));
    Ok(Workload::new(
        0.0,
        naive,
        move || prec!(chop = (chop) => COEFFICIENTS.iter().fold(x.expr(), |y, c| expr!(y * x + c)).eval()),
    ))
}

fn chopped_horner() -> Result<Workload> {
    horner(HALF)
}

fn directed_horner() -> Result<Workload> {
    horner(HALF.rounding(Rounding::TowardZero))
}

fn chopped_matmul() -> Result<Workload> {
    let ((a, a_), (b, b_)) = (normal(F32, [512, 512])?, normal(F32, [512, 512])?);
    let naive = move |at: &[usize]| HALF.apply(sum(512, |k| HALF.apply(a_[[at[0], k]]) * HALF.apply(b_[[k, at[1]]])));
    Ok(Workload::new(
        1e-3,
        naive,
        move || prec!(chop = fp16 => dims!(|i, j, k| (a[i, k] * b[k, j]).sum(k).order(i, j))),
    ))
}

fn rounded_accumulation() -> Result<Workload> {
    let ((a, a_), (b, b_)) = (fp16_normal([256, 256])?, fp16_normal([256, 256])?);
    let naive = move |at: &[usize]| {
        (0..256).fold(0.0, |total, k| HALF.apply(total + HALF.apply(a_[[at[0], k]] * b_[[k, at[1]]])))
    };
    Ok(Workload::new(
        0.0,
        naive,
        move || prec!(chop = fp16, products = fp16, accumulate = fp16 => dims!(|i, j, k| (a[i, k] * b[k, j]).sum(k).order(i, j))),
    ))
}

fn round_mxfp4() -> Result<Workload> {
    let (x, x_) = normal(F32, [1024, 1024])?;
    let naive = move |at: &[usize]| {
        let largest = (0..32).map(|k| x_[[at[0], at[1] / 32 * 32 + k]].abs()).fold(0.0, f64::max);
        let scale = (largest.log2().floor() - 2.0).exp2();
        Chop::new(Format::E2M1).apply(x_[at] / scale) * scale
    };
    Ok(Workload::new(0.0, naive, move || dims!(|i, k| x[i, k].quantize(Scaled::MXFP4, k).order(i, k))))
}

fn bf16_chain() -> Result<Workload> {
    let ((x, x_), (y, y_), (z, z_)) = (normal(BF16, 1 << 22)?, normal(BF16, 1 << 22)?, normal(BF16, 1 << 22)?);
    let round = |value: f64| Chop::new(Format::BF16).apply(value);
    let naive = move |at: &[usize]| round(round(round(x_[at] * y_[at]) + z_[at]).max(0.0) * 0.5);
    Ok(Workload::new(0.0, naive, move || dims!((x * y + z).relu() * 0.5)))
}
