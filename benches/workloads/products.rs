//! Products that are not square, not `F32`, or not sums of products.

use DType::{BF16, F32};
use dimprec::prelude::*;

use crate::{Workload, normal, sum, table};

table!(bf16_linear, bf16_matvec, few_rows, few_rows_linear, vecmat, min_plus);

/// Half a unit in the last place of a `BF16`, and a little for the sum.
const BF16_TOLERANCE: f64 = 4.1e-3;

fn bf16_linear() -> Result<Workload> {
    let ((x, x_), (w, w_)) = (normal(BF16, [512, 2048])?, normal(BF16, [2048, 2048])?);
    let naive = move |at: &[usize]| sum(2048, |k| x_[[at[0], k]] * w_[[at[1], k]]);
    Ok(Workload::new(BF16_TOLERANCE, naive, move || dims!(|i, j, k| (x[i, k] * w[j, k]).sum(k).order(i, j))))
}

fn bf16_matvec() -> Result<Workload> {
    let ((w, w_), (x, x_)) = (normal(BF16, [4096, 4096])?, normal(BF16, 4096)?);
    let naive = move |at: &[usize]| sum(4096, |k| w_[[at[0], k]] * x_[k]);
    Ok(Workload::new(BF16_TOLERANCE, naive, move || dims!(|i, k| (w[i, k] * x[k]).sum(k).order(i))))
}

fn few_rows() -> Result<Workload> {
    let ((x, x_), (w, w_)) = (normal(F32, [6, 4096])?, normal(F32, [4096, 4096])?);
    let naive = move |at: &[usize]| sum(4096, |k| x_[[at[0], k]] * w_[[k, at[1]]]);
    Ok(Workload::new(1e-3, naive, move || dims!(|i, j, k| (x[i, k] * w[k, j]).sum(k).order(i, j))))
}

fn few_rows_linear() -> Result<Workload> {
    let ((x, x_), (w, w_)) = (normal(F32, [6, 4096])?, normal(F32, [4096, 4096])?);
    let naive = move |at: &[usize]| sum(4096, |k| x_[[at[0], k]] * w_[[at[1], k]]);
    Ok(Workload::new(1e-3, naive, move || dims!(|i, j, k| (x[i, k] * w[j, k]).sum(k).order(i, j))))
}

fn vecmat() -> Result<Workload> {
    let ((x, x_), (w, w_)) = (normal(F32, 4096)?, normal(F32, [4096, 4096])?);
    let naive = move |at: &[usize]| sum(4096, |k| x_[k] * w_[[k, at[0]]]);
    Ok(Workload::new(1e-3, naive, move || dims!(|j, k| (x[k] * w[k, j]).sum(k).order(j))))
}

fn min_plus() -> Result<Workload> {
    let ((a, a_), (b, b_)) = (normal(F32, [512, 512])?, normal(F32, [512, 512])?);
    let naive = move |at: &[usize]| (0..512).map(|k| a_[[at[0], k]] + b_[[k, at[1]]]).fold(f64::INFINITY, f64::min);
    Ok(Workload::new(1e-6, naive, move || dims!(|i, j, k| (a[i, k] + b[k, j]).min(k).order(i, j))))
}
