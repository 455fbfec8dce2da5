//! How time and memory grow: with the input, with the number of evaluations, and with the graph.

use std::time::{Duration, Instant};

use dimprec::prelude::*;
use dimprec_benches::{Counting, median_seconds, peak_bytes};
use dimprec_tests::tasks;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

type Outcome = Result<(), Box<dyn std::error::Error>>;
type Job = fn(&Tensor) -> Result<Tensor>;

fn megabytes(bytes: usize) -> f64 {
    bytes as f64 / 1e6
}

fn seconds<T>(job: impl FnOnce() -> Result<T>) -> Result<f64> {
    let start = Instant::now();
    job().map(|_| start.elapsed().as_secs_f64())
}

/// Both sizes are past the caches and the pool, whose steps would hide the trend.
fn linear_jobs() -> Outcome {
    let jobs: [(&str, Job); 6] = [
        ("map", |x| dims!((x * 2 + 1).tanh())),
        ("softmax", |x| dims!(x.softmax(1))),
        ("column sums", |x| dims!(x.sum(0))),
        ("transpose", |x| dims!(x.transpose(0, 1) * 2)),
        ("scan", |x| dims!(x.cumsum(1))),
        ("argmax", |x| dims!(x.argmax(1))),
    ];
    let (small, large) = (Tensor::randn([70_000, 1000])?, Tensor::randn([700_000, 1000])?);
    for (name, job) in jobs {
        job(&small)?;
        let [short, long] = [&small, &large].map(|x| median_seconds(Duration::from_millis(200), || job(x)));
        println!("{name}: {:.2} ms, and {:.1} times that for ten times the input", short * 1e3, long / short);
    }
    Ok(())
}

fn changing_shapes() -> Outcome {
    let (x, mut random) = (Tensor::randn([1000, 200])?, fastrand::Rng::with_seed(1));
    let mut evaluate = |count: usize| {
        (0..count).try_for_each(|_| {
            let (rows, columns) = (random.usize(1..1000), random.usize(1..200));
            dims!(|i, j| (x[..rows, ..columns][i, j] * 2).sum(j).order(i)).map(drop)
        })
    };
    let mut result = Ok(());
    let first = peak_bytes(|| result = evaluate(100_000));
    let later = peak_bytes(|| result = result.clone().and(evaluate(900_000)));
    println!("changing shapes: 10^5 evaluations peak at {:.1} MB,", megabytes(first));
    println!("    and the rest of 10^6 at {:.1} MB more than those left", megabytes(later));
    Ok(result?)
}

fn loading() -> Outcome {
    let (folder, x) = (tempfile::tempdir()?, Tensor::rand(250_000_000)?);
    for name in ["x.npy", "x.npz", "x.safetensors"] {
        let (path, is_single) = (folder.path().join(name), name.ends_with("npy"));
        if is_single { x.save(&path) } else { Tensor::save_all(&path, [("x", &x)]) }?;
        let load = || if is_single { Tensor::load(&path).map(drop) } else { Tensor::load_all(&path).map(drop) };
        let mut time = Ok(0.0);
        let peak = peak_bytes(|| time = seconds(load));
        println!("loading 1000 MB of {name}: {:.2} s, and a peak of {:.0} MB", time?, megabytes(peak));
        std::fs::remove_file(path)?;
    }
    Ok(())
}

fn orders() -> Outcome {
    let x = Tensor::scalar(0.5)?;
    // Each vertex reads two of the eight before it.
    let sparse = |x: &[Expr]| {
        let (mut vertices, mut random) = (x.to_vec(), fastrand::Rng::with_seed(1));
        while vertices.len() < 10_008 {
            let (last, other) = (vertices.len() - 1, vertices.len() - random.usize(2..=8));
            vertices.push(&vertices[last] * &vertices[other]);
        }
        vertices.split_off(vertices.len() - 4)
    };
    let time = seconds(|| Jacobian::trace(sparse, &[&x; 8], Elimination::Markowitz))?;
    println!("tracing 10,000 vertices in Markowitz's order: {time:.2} s");
    type Task = fn(&[Expr]) -> Vec<Expr>;
    let tasks: [(&str, Task, usize); 4] = [
        ("Roe flux", tasks::roe_flux, 6),
        ("robot arm", tasks::robot_arm, 6),
        ("heart dipole", tasks::heart_dipole, 8),
        ("propane", tasks::propane_combustion, 11),
    ];
    for (name, task, inputs) in tasks {
        let time = seconds(|| Jacobian::trace(task, &vec![&x; inputs], Elimination::Search))?;
        println!("searching the {name}: {time:.2} s");
    }
    Ok(())
}

fn main() -> Outcome {
    [changing_shapes, linear_jobs, loading, orders].iter().try_for_each(|measure| measure())
}
