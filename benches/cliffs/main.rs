//! Hunts for cliffs: seeded expressions, shapes, layouts and dtypes, each timed on one thread through every interface
//! and beside a plain loop and idiomatic ndarray. `cliffs [SEED [CASES [MOST_ELEMENTS]]]` lists the ten worst.
//! With `CASE` in the environment, it runs the first case whose name has that text for two seconds, for a profiler.

mod families;
mod inputs;

use std::time::Duration;

use dimprec::num_complex::Complex32;
use dimprec::prelude::*;
use dimprec_benches::median_seconds;
use inputs::{Inputs, Number};

/// From this many elements up, a case counts toward the worst.
const COUNTED_FROM: usize = 10_000;

struct Timing {
    name: String,
    elements: usize,
    /// `dims!`, methods, and `dims!` on borrowed arrays.
    ours: [f64; 3],
    plain: f64,
    ndarray: f64,
}

impl Timing {
    fn slowdown(&self) -> f64 {
        self.ours[0] / self.plain
    }

    fn spread(&self) -> f64 {
        self.ours.into_iter().fold(0.0, f64::max) / self.ours.into_iter().fold(f64::INFINITY, f64::min)
    }

    fn print(&self) {
        let [dims, methods, borrowed, plain, ndarray] =
            [self.ours[0], self.ours[1], self.ours[2], self.plain, self.ndarray].map(|seconds| seconds * 1e6);
        println!(
            "{:62}{dims:>10.1}{methods:>10.1}{borrowed:>10.1}{plain:>10.1}{ndarray:>10.1}{:>8.2}{:>8.2}",
            self.name,
            self.slowdown(),
            self.spread()
        );
    }
}

fn time<T: Number>(random: &mut fastrand::Rng, most_elements: usize) -> Result<Option<Timing>> {
    let families = families::all::<T>();
    let (family, inputs) = (&families[random.usize(..families.len())], Inputs::<T>::random(random, most_elements));
    if family.needs_order && T::DTYPE.is_complex() {
        return Ok(None);
    }
    let name = format!("{} {} {}", family.name, T::DTYPE, inputs.description);
    if let Ok(text) = std::env::var("CASE") {
        if name.contains(&text) {
            println!("{name}: {:.1} µs", 1e6 * median_seconds(Duration::from_secs(2), || (family.ours[0])(&inputs)));
            std::process::exit(0);
        }
        return Ok(None);
    }
    let want = Tensor::from((family.plain)(&inputs));
    let idiomatic: Vec<T> = (family.ndarray)(&inputs).into_iter().collect();
    for got in family.ours.iter().map(|run| run(&inputs)).chain([Ok(Tensor::from(idiomatic))]) {
        // Sums of 16-bit floats stall in a loop, and not in dimprec.
        let agrees = dims!(((got.reshape([-1]) - want).abs() <= 1e-3 * (want.abs() + 1)).all(0))?.item::<bool>()?;
        assert!(agrees || T::DTYPE == DType::F16, "{name} is wrong");
    }
    let budget = Duration::from_millis(8);
    // The least of a few rounds, since the machine's speed drifts by more than the interfaces differ.
    let mut ours = [f64::INFINITY; 3];
    for turn in 0..9 {
        ours[turn % 3] = ours[turn % 3].min(median_seconds(budget / 2, || (family.ours[turn % 3])(&inputs)));
    }
    let (plain, ndarray) =
        (median_seconds(budget, || (family.plain)(&inputs)), median_seconds(budget, || (family.ndarray)(&inputs)));
    Ok(Some(Timing { name, elements: inputs.x().len(), ours, plain, ndarray }))
}

fn hunt(seed: usize, cases: usize, most_elements: usize) -> Result<()> {
    let (mut random, mut timings) = (fastrand::Rng::with_seed(seed as u64), Vec::new());
    println!(
        "{:62}{:>10}{:>10}{:>10}{:>10}{:>10}{:>8}{:>8}",
        "case (times in µs)", "dims!", "methods", "borrowed", "loop", "ndarray", "/ loop", "spread"
    );
    for _ in 0..cases {
        let kinds =
            [time::<f32>, time::<f32>, time::<f32>, time::<f64>, time::<i32>, time::<dimprec::f16>, time::<Complex32>];
        timings.extend(kinds[random.usize(..kinds.len())](&mut random, most_elements)?.inspect(Timing::print));
    }
    timings.retain(|timing| timing.elements >= COUNTED_FROM);
    timings.sort_by(|a, b| b.slowdown().total_cmp(&a.slowdown()));
    println!("\nThe ten worst of the {} with {COUNTED_FROM} elements or more:", timings.len());
    timings.iter().take(10).for_each(Timing::print);
    let mean = (timings.iter().map(|timing| timing.slowdown().ln()).sum::<f64>() / timings.len() as f64).exp();
    let (slow, uneven) = (
        timings.iter().filter(|timing| timing.slowdown() > 1.5).count(),
        timings.iter().filter(|timing| timing.spread() > 1.1).count(),
    );
    println!(
        "\nTime over the loop's: {mean:.2} in the geometric mean, and above 1.5 in {slow}. The interfaces differ by over 10% in {uneven}."
    );
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let numbers = std::env::args().skip(1).map(|argument| argument.parse()).collect::<Result<Vec<usize>, _>>();
    let numbers = numbers.map_err(|_| "usage: cliffs [SEED [CASES [MOST_ELEMENTS]]]")?;
    let [seed, cases, most_elements] = [(0, 1), (1, 300), (2, 10_000_000)]
        .map(|(position, default)| numbers.get(position).copied().unwrap_or(default));
    Ok(rayon::ThreadPoolBuilder::new().num_threads(1).build()?.install(|| hunt(seed, cases, most_elements))?)
}
