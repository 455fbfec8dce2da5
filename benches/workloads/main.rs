//! Checks each workload against a naive loop, then times it. The rows are those of `peers.py`.

mod complex;
mod derivatives;
mod index;
mod precision;
mod products;

use std::process::ExitCode;
use std::time::Duration;

use dimprec::ndarray::ArrayD;
use dimprec::num_complex::Complex64;
use dimprec::prelude::*;
use dimprec_benches::{Counting, median_seconds, peak_bytes};

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// A call to time, and how to tell whether its result is right.
struct Workload {
    run: Box<dyn Fn() -> Result<Vec<Tensor>>>,
    check: Box<Check>,
}

type Check = dyn Fn(&[Tensor]) -> Result<(), String>;

type Table = &'static [(&'static str, fn() -> Result<Workload>)];

/// Lists functions under their own names.
macro_rules! table {
    ($($name:ident),* $(,)?) => {
        pub const WORKLOADS: $crate::Table = &[$((stringify!($name), $name)),*];
    };
}

use table;

impl Workload {
    /// `naive` gives one entry of the result from its indices, and is compared with a sample of the entries.
    fn new<T: Into<Complex64>>(
        tolerance: f64,
        naive: impl Fn(&[usize]) -> T + 'static,
        run: impl Fn() -> Result<Tensor> + 'static,
    ) -> Self {
        let check = move |results: &[Tensor]| compare(&results[0], tolerance, |at| naive(at).into());
        Self { run: Box::new(move || run().map(|result| vec![result])), check: Box::new(check) }
    }
}

fn compare(result: &Tensor, tolerance: f64, naive: impl Fn(&[usize]) -> Complex64) -> Result<(), String> {
    if !result.is_contiguous() {
        return Err("the result is not contiguous".to_owned());
    }
    let mut random = fastrand::Rng::with_seed(1);
    for sample in 0..40 {
        let index = |&size: &usize| [0, size - 1].get(sample).copied().unwrap_or_else(|| random.usize(..size));
        let at: Vec<usize> = result.shape().iter().map(index).collect();
        let got = result
            .at(at.iter().map(dimprec::Item::of).collect::<Vec<_>>())
            .eval()
            .and_then(|entry| entry.item::<Complex64>());
        let (got, want) = (got.map_err(|error| error.to_string())?, naive(&at));
        let is_close = (got - want).norm() <= tolerance * want.norm().max(1.0);
        if !is_close {
            return Err(format!("the entry at {at:?} is {got}, not {want}"));
        }
    }
    Ok(())
}

/// A tensor of normal draws, and a copy of its values for the naive loop.
fn normal(dtype: DType, shape: impl dimprec::convert::IntoShape) -> Result<(Tensor, ArrayD<f64>)> {
    with_values(dtype.randn(shape)?)
}

fn with_values(tensor: Tensor) -> Result<(Tensor, ArrayD<f64>)> {
    let values = ArrayD::from_shape_vec(tensor.shape(), tensor.to_vec()?).expect("a tensor fills its own shape");
    Ok((tensor, values))
}

fn sum(len: usize, term: impl FnMut(usize) -> f64) -> f64 {
    (0..len).map(term).sum()
}

fn run(name: &str, workload: fn() -> Result<Workload>, counts_memory: bool) -> Result<(), String> {
    let workload = prec!(seed = 0 => workload()).map_err(|error| error.to_string())?;
    if counts_memory {
        let mut results = Ok(Vec::new());
        let peak = peak_bytes(|| results = (workload.run)());
        let output: usize = results.iter().flatten().map(|result| result.len() * result.dtype().size()).sum();
        println!("{name}\tpeak {peak} bytes\toutput {output} bytes");
        return Ok(());
    }
    (workload.check)(&(workload.run)().map_err(|error| error.to_string())?)?;
    println!("{name}\tdimprec\tours\t{:.3e}", median_seconds(Duration::from_millis(500), &workload.run));
    Ok(())
}

fn main() -> ExitCode {
    let all = [index::WORKLOADS, products::WORKLOADS, precision::WORKLOADS, complex::WORKLOADS, derivatives::WORKLOADS]
        .concat();
    let (flags, mut names): (Vec<String>, Vec<String>) =
        std::env::args().skip(1).partition(|argument| argument == "--memory");
    if names.is_empty() {
        names.extend(all.iter().map(|entry| entry.0.to_owned()));
    }
    for name in names {
        let unknown = || {
            format!(
                "no such workload; usage: [--memory] [WORKLOAD ...] from {}",
                all.iter().map(|entry| entry.0).collect::<Vec<_>>().join(" ")
            )
        };
        let outcome = all
            .iter()
            .find(|entry| entry.0 == name)
            .ok_or_else(unknown)
            .and_then(|entry| run(&name, entry.1, !flags.is_empty()));
        if let Err(message) = outcome {
            eprintln!("{name}: {message}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}
