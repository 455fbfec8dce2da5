//! Times `Real`, the factorisations and the Fourier transform. Each row is a name, and then seconds.

use std::hint::black_box;
use std::time::{Duration, Instant};

use dimprec::prelude::*;
use dimprec_benches::median_seconds;

const SIZE: usize = 500;
const SIGNAL: usize = 1 << 16;
const STEPS: usize = 100_000;
const BUDGET: Duration = Duration::from_millis(300);

/// To the nearest fp16, as someone would write it for that format alone.
fn to_half(x: f64) -> f64 {
    if x.abs() < 2f64.powi(-14) {
        return (x * 2f64.powi(24)).round_ties_even() * 2f64.powi(-24);
    }
    let bits = x.to_bits();
    let rounded = f64::from_bits((bits + (1 << 41) - 1 + (bits >> 42 & 1)) >> 42 << 42);
    if rounded.abs() > 65504.0 { f64::INFINITY.copysign(x) } else { rounded }
}

fn scalars() {
    // Each step has three operations, each of which waits for the last.
    let by_hand = || (0..STEPS).fold(black_box(0.5), |x, _| to_half(to_half(3.75 * x) * to_half(1.0 - x)));
    let real = || {
        let (rate, one) = (Real::from(3.75), Real::from(1.0));
        (0..STEPS).fold(Real::from(black_box(0.5)), |x, _| rate * x * (one - x)).get()
    };
    assert_eq!(prec!(chop = fp16 => real()), by_hand());
    println!("operation by_hand {:e}", median_seconds(BUDGET, by_hand) / (3 * STEPS) as f64);
    for chop in ["fp16", "fp32 up", "bf16 stochastic", "posit(16,2)"] {
        let seconds = prec!(chop = (chop.parse::<Chop>().ok()) => median_seconds(BUDGET, real));
        println!("operation {} {:e}", chop.replace(' ', "_"), seconds / (3 * STEPS) as f64);
    }
}

fn main() -> Result<()> {
    let (a, signal) = (Tensor::randn([SIZE, SIZE])?, dims!(complex(Tensor::randn(SIGNAL), Tensor::randn(SIGNAL)))?);
    let definite = dims!(a + a.transpose(0, 1) + 100 * Tensor::eye(SIZE))?;
    let [wide, wide_definite, wide_signal] =
        [&a, &definite, &signal].map(|x| x.to(if x.dtype().is_complex() { DType::C128 } else { DType::F64 }).eval());
    let run = |name: &str, [a, definite, signal]: &[Tensor; 3]| match name {
        "lu" => linalg::lu(a).map(drop),
        "cholesky" => linalg::cholesky(definite).map(drop),
        "qr" => linalg::qr(a).map(drop),
        _ => signal.fft(0).eval().map(drop),
    };
    let (narrow, wide) = ([a, definite, signal], [wide?, wide_definite?, wide_signal?]);
    for name in ["lu", "cholesky", "qr", "fft"] {
        let start = Instant::now();
        prec!(chop = fp16 => run(name, &narrow))?;
        println!("{name} first_fp16 {:e}", start.elapsed().as_secs_f64());
        println!("{name} fp16 {:e}", prec!(chop = fp16 => median_seconds(BUDGET, || run(name, &narrow))));
        println!("{name} f64 {:e}", median_seconds(BUDGET, || run(name, &wide)));
    }
    scalars();
    Ok(())
}
