//! The `f64` rows of the `analysis` benchmark, by faer and RustFFT.

use std::hint::black_box;
use std::time::Instant;

use faer::{Mat, Side};
use rustfft::FftPlanner;
use rustfft::num_complex::Complex;

const SIZE: usize = 500;
const SIGNAL: usize = 1 << 16;
const RUNS: usize = 21;

fn report<T>(name: &str, mut run: impl FnMut() -> T) {
    let mut seconds = [0.0; RUNS].map(|_| {
        let start = Instant::now();
        black_box(run());
        start.elapsed().as_secs_f64()
    });
    seconds.sort_by(f64::total_cmp);
    println!("{name} f64 {:e}", seconds[RUNS / 2]);
}

fn main() {
    let a = Mat::from_fn(SIZE, SIZE, |_, _| fastrand::f64() - 0.5);
    let definite = Mat::from_fn(SIZE, SIZE, |i, j| a[(i, j)] + a[(j, i)] + if i == j { 100.0 } else { 0.0 });
    report("lu", || a.partial_piv_lu());
    report("cholesky", || definite.llt(Side::Lower));
    report("qr", || a.qr().compute_thin_Q());
    let (plan, signal) = (FftPlanner::new().plan_fft_forward(SIGNAL), vec![Complex::new(0.3, 0.7); SIGNAL]);
    report("fft", || plan.process(&mut signal.clone()));
}
