//! Constructors for signal processing, with NumPy's values.

use std::f64::consts::PI;

use super::construct::{constructors, make, tabulate};
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::expr::methods::Math;
use crate::expr::operands::Expr;
use crate::tensor::{Tensor, vec_with_capacity};

constructors! {
    /// The triangular window, symmetric as in NumPy.
    fn bartlett(dtype, len: usize) { window(dtype, len, |x| 1 - x.abs()) }
    /// Blackman's window, symmetric as in NumPy.
    fn blackman(dtype, len: usize) { window(dtype, len, |x| 0.42 + 0.5 * (&x * PI).cos() + 0.08 * (x * (2.0 * PI)).cos()) }
    /// Hamming's window, symmetric as in NumPy.
    fn hamming(dtype, len: usize) { window(dtype, len, |x| 0.54 + 0.46 * (x * PI).cos()) }
    /// Hann's window, symmetric as in NumPy.
    fn hann(dtype, len: usize) { window(dtype, len, |x| 0.5 + 0.5 * (x * PI).cos()) }
    /// Kaiser's window of shape `beta`, symmetric as in NumPy.
    fn kaiser(dtype, len: usize, beta: impl Into<f64>) { kaiser(dtype, len, beta.into().abs()) }
    /// The frequencies of a discrete Fourier transform of `len` samples that are `spacing` apart.
    fn fftfreq(dtype, len: usize, spacing: impl Into<f64>) {
        tabulate(dtype, len, |k| (k.lt(len.div_ceil(2)).select(&k, &k - len)) * (1.0 / (len as f64 * spacing.into())))
    }
    /// The frequencies that a transform of real samples keeps.
    fn rfftfreq(dtype, len: usize, spacing: impl Into<f64>) {
        tabulate(dtype, len / 2 + len.min(1), |k| k * (1.0 / (len as f64 * spacing.into())))
    }
}

/// `shape` at `len` points from -1 to 1, or at 0 alone.
#[track_caller]
fn window(dtype: DType, len: usize, shape: fn(Expr) -> Expr) -> Result<Tensor> {
    let last = len.saturating_sub(1);
    tabulate(dtype, len, |index| shape((index * 2 - last) / last.max(1)))
}

#[track_caller]
fn kaiser(dtype: DType, len: usize, beta: f64) -> Result<Tensor> {
    make(dtype, &[len], || {
        ensure!(beta <= 700.0, Invalid, "the window's beta must be at most 700, not {beta}");
        let (last, peak) = (len.saturating_sub(1) as f64, bessel_i0(beta));
        let mut values = vec_with_capacity(len)?;
        values.extend((0..len).map(|index| {
            bessel_i0(beta * (1.0 - ((2.0 * index as f64 - last) / last.max(1.0)).powi(2)).sqrt()) / peak
        }));
        Ok(Tensor::from(values).into())
    })
}

/// The modified Bessel function of order 0, by its series, whose terms are all positive.
fn bessel_i0(x: f64) -> f64 {
    let (mut sum, mut term, mut k) = (1.0, 1.0, 1.0);
    while term > sum * f64::EPSILON / 4.0 {
        term *= (x / 2.0 / k).powi(2);
        (sum, k) = (sum + term, k + 1.0);
    }
    sum
}
