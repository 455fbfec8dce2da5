//! Complex numbers.

use dimprec::num_complex::Complex64;
use dimprec::prelude::*;

use crate::{Workload, table};

table!(complex_chain, complex_matmul);

fn complex_normal(shape: impl dimprec::convert::IntoShape) -> Result<(Tensor, Vec<Complex64>)> {
    let tensor = DType::C64.randn(shape)?;
    tensor.to_vec().map(|values| (tensor, values))
}

fn complex_chain() -> Result<Workload> {
    let ((x, x_), (y, y_), (z, z_)) = (complex_normal(1 << 20)?, complex_normal(1 << 20)?, complex_normal(1 << 20)?);
    let c = Complex::new(2.0, -1.0);
    let naive = move |at: &[usize]| (x_[at[0]] * y_[at[0]] + c * z_[at[0]]) / (y_[at[0]] + 3.0);
    Ok(Workload::new(1e-5, naive, move || dims!((x * y + c * z) / (y + 3))))
}

fn complex_matmul() -> Result<Workload> {
    let ((a, a_), (b, b_)) = (complex_normal([512, 512])?, complex_normal([512, 512])?);
    let naive = move |at: &[usize]| (0..512).map(|k| a_[at[0] * 512 + k] * b_[k * 512 + at[1]]).sum::<Complex64>();
    Ok(Workload::new(1e-4, naive, move || dims!(|i, j, k| (a[i, k] * b[k, j]).sum(k).order(i, j))))
}
