//! LU factorisation with partial pivoting, in whatever arithmetic the matrix carries.

use dimprec::prelude::*;

pub struct Lu {
    /// `U`, and below it `L` without its unit diagonal.
    factors: Tensor,
    /// The original row that each row now is.
    rows: Vec<i64>,
}

impl Lu {
    pub fn new(mut a: Tensor) -> Result<Self> {
        let mut rows: Vec<i64> = (0..a.shape()[0] as i64).collect();
        for k in 0..rows.len().saturating_sub(1) {
            let pivot = k + dims!(a[k.., k].abs().argmax(0))?.item::<i64>()? as usize;
            if pivot > k {
                dims!(a[k..=pivot;pivot - k] = a[pivot..=k;-((pivot - k) as i64)])?;
                rows.swap(k, pivot);
            }
            dims!(a[k + 1.., k] /= a[k, k])?;
            dims!(|i, j| a[k + 1.., k + 1..][i, j] -= a[k + 1.., k][i] * a[k, k + 1..][j])?;
        }
        Ok(Self { factors: a.unchopped(), rows })
    }

    /// Solves `A x = b`, in the arithmetic of `b`.
    pub fn solve(&self, b: &Tensor) -> Result<Tensor> {
        let (lu, mut x) = (&self.factors, dims!(b[self.rows])?);
        for k in 0..self.rows.len() {
            dims!(x[k + 1..] -= lu[k + 1.., k] * x[k])?;
        }
        for k in (0..self.rows.len()).rev() {
            dims!(x[k] /= lu[k, k])?;
            dims!(x[..k] -= lu[..k, k] * x[k])?;
        }
        Ok(x)
    }
}
