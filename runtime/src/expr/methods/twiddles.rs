//! The roots of unity that a Fourier transform multiplies by.

use std::f64::consts::FRAC_PI_2;
use std::sync::{Mutex, PoisonError};

use num_complex::Complex64;

use crate::error::Result;
use crate::limits::MAX_KEPT_TWIDDLE_BYTES;
use crate::tensor::{Tensor, vec_with_capacity};

/// `exp(-2πi turn / whole)`. It is exact on the axes, and has the same digits in every octant.
pub(super) fn root(turn: u128, whole: usize) -> Complex64 {
    let quarters = 4 * (turn % whole as u128) as usize;
    let (quadrant, rest) = (quarters / whole, quarters % whole);
    let (near, far) = (FRAC_PI_2 * (rest.min(whole - rest) as f64 / whole as f64)).sin_cos();
    let (sin, cos) = if 2 * rest <= whole { (near, far) } else { (far, near) };
    let (re, im) = [(cos, -sin), (-sin, -cos), (-cos, sin), (sin, cos)][quadrant];
    Complex64::new(re + 0.0, im + 0.0)
}

pub(super) fn tabulated(len: usize, value: impl Fn(usize) -> Complex64) -> Result<Tensor> {
    let mut values = vec_with_capacity(len)?;
    values.extend((0..len).map(value));
    Ok(Tensor::from(values))
}

/// Every `root` of `whole`, in order. The latest tables are kept.
pub(super) fn roots(whole: usize) -> Result<Tensor> {
    static KEPT: Mutex<Vec<Tensor>> = Mutex::new(Vec::new());
    const MOST_TABLES: usize = 32;
    let kept = || KEPT.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(table) = kept().iter().find(|table| table.len() == whole) {
        return Ok(table.clone());
    }
    let (table, mut kept) = (tabulated(whole, |turn| root(turn as u128, whole))?, kept());
    kept.push(table.clone());
    while kept.len() > MOST_TABLES
        || kept.iter().map(Tensor::len).sum::<usize>() * size_of::<Complex64>() > MAX_KEPT_TWIDDLE_BYTES
    {
        kept.remove(0);
    }
    Ok(table)
}
