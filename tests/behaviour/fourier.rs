//! `fft` and `ifft`, against NumPy, the sum that defines them, and a scalar loop that rounds.

use std::f64::consts::TAU;

use dimprec::prelude::*;
use dimprec_tests::{assert_close, uniform, values};

use crate::file;

fn signal(shape: &[usize], seed: u64) -> Result<Tensor> {
    complex(Tensor::from(uniform(shape, seed)), Tensor::from(uniform(shape, seed + 1))).eval()
}

fn distance(got: Expr, want: Expr) -> f64 {
    values((got - &want).abs().max(..) / want.abs().max(..))[0]
}

fn by_definition(x: &Tensor) -> Expr {
    let len = x.shape()[0];
    prec!(dtype = f64 => expr!(|n, k = len| (x[n] * polar(1, -TAU * (n * k % len) / len)).sum(n).order(k)))
}

#[test]
fn any_length_agrees_with_numpy_and_with_the_definition() -> Result<()> {
    for (name, rows) in Tensor::load_all(file("linalg.npz"))?.into_iter().filter(|entry| entry.0.starts_with("fft")) {
        assert!(
            distance(rows.at(0).fft(0), rows.at(1)) < 3e-15 && distance(rows.at(0).ifft(0), rows.at(2)) < 3e-15,
            "{name}"
        );
    }
    for len in (1..20).chain([61, 64, 127, 134, 243, 512]) {
        let x = signal(&[len], len as u64)?;
        assert!(distance(x.fft(0), by_definition(&x)) < 1e-14, "{len}");
        assert!(distance(x.to(DType::C64).fft(0).ifft(0), x.expr()) < 3e-6, "{len}");
    }
    assert_eq!(Tensor::zeros([0, 3])?.fft(0).eval()?.shape(), [0, 3]);
    assert_eq!(values(tensor![1, 1].fft(0).re()), [2.0, 0.0]);
    Ok(())
}

#[test]
fn it_runs_along_any_axes() -> Result<()> {
    let x = signal(&[6, 5, 8], 1)?;
    let one_row = by_definition(&x.at((2, .., 3)).eval()?);
    assert!(distance(x.fft(1).at((2, .., 3)), one_row.clone()) < 1e-14);
    assert!(distance(expr!(|a, b, c| x[a, b, c].fft(b).order(a, c, b)[2, 3]), one_row) < 1e-14);
    assert!(distance(x.fft((0, 2)), x.fft(2).fft(0)) < 1e-14);
    Ok(())
}

#[test]
fn each_butterfly_and_twiddle_is_rounded() -> Result<()> {
    fn transform(x: &[Complex<f64>], chop: Chop) -> Vec<Complex<f64>> {
        let rounded = |z: Complex<f64>| Complex::new(chop.apply(z.re), chop.apply(z.im));
        if x.len() == 1 {
            return vec![rounded(x[0])];
        }
        let [even, odd] = [0, 1].map(|first| transform(&Vec::from_iter(x[first..].iter().copied().step_by(2)), chop));
        let twiddle = |k: usize| {
            if 4 * k == x.len() { -Complex::I } else { rounded(Complex::cis(-TAU * k as f64 / x.len() as f64)) }
        };
        let half = |sign: f64| {
            Vec::from_iter((0..x.len() / 2).map(|k| rounded(even[k] + sign * rounded(twiddle(k) * odd[k]))))
        };
        [half(1.0), half(-1.0)].concat()
    }
    let x = signal(&[128], 3)?;
    for chop in ["fp16", "bf16 toward_zero", "e5m2 nearest_away"] {
        let chop: Chop = chop.parse()?;
        let want = transform(&x.to_vec()?, chop);
        assert_eq!(prec!(chop = (chop) => x.fft(0)).eval()?.to_vec::<Complex<f64>>()?, want, "{chop}");
        assert_eq!(x.chopped(chop)?.fft(0).eval()?.to_vec::<Complex<f64>>()?, want, "{chop}, carried");
    }
    for (format, len) in
        [Format::FP16, Format::BF16, Format::FP32].into_iter().flat_map(|format| [60, 67, 256].map(|len| (format, len)))
    {
        let x = signal(&[len], 5)?;
        let error = distance(prec!(chop = (format) => x.fft(0)), x.fft(0)) / format.unit_roundoff();
        assert!((0.3..12.0).contains(&error), "{error} roundoffs for {len} in {format}");
    }
    // The sum of these would overflow.
    assert_eq!(values(prec!(chop = fp16 => Tensor::full(64, 4096.0)?.ifft(0)).re())[0], 4096.0);
    Ok(())
}

#[test]
fn its_derivatives_are_transforms() -> Result<()> {
    for len in [8, 15, 67] {
        let (x, weights) = (signal(&[len], 7)?.variable(), signal(&[len], 9)?);
        let gradient = (x.fft(0) * weights.conj()).re().sum(0).gradient(&x);
        assert!(distance(gradient, weights.ifft(0) * len) < 1e-13, "{len}");
        assert!(distance(x.ifft(0).tangent(&x, &weights), weights.ifft(0)) < 1e-13, "{len}");
    }
    let x = Tensor::from(uniform([12], 1)).variable();
    assert_close(x.fft(0).norm_sqr().sum(0).gradient(&x), values(24 * &x), 1e-13);
    Ok(())
}
