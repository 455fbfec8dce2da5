//! What the library does, through its public API.

mod accuracy;
mod archives;
mod assignment;
mod bands;
mod borders;
mod casts;
mod compiled;
mod complex;
mod constructors;
mod derivatives;
mod draws;
mod dumps;
mod files;
mod formats;
mod fourier;
mod gradients;
mod growth;
mod indexing;
mod inspection;
mod limits;
mod linalg;
mod llm;
mod long_sums;
mod macros;
mod mistakes;
mod mixed;
mod operations;
mod planes;
mod precision;
mod products;
mod programs;
mod random_programs;
mod randomness;
mod ranges;
mod repeated_gradients;
mod rounded_products;
mod rules;
mod scalars;
mod scopes;
mod small_parts;
mod sparse;
mod sparse_jacobians;
mod streams;
mod threads;

/// One of the files that `data/make_files.py` writes.
fn file(name: &str) -> std::path::PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "data/files", name].iter().collect()
}

/// Runs `job` in a pool of its own.
fn on_threads<T: Send>(threads: usize, job: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(job)
}
