//! What the examples share.

mod plot;
pub mod propane;

use std::path::PathBuf;
use std::process::ExitCode;

pub use plot::{Horizontal, Plot};

/// The result of a program that reads and writes files as well as it computes.
pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// The files of the digits' images, and of their labels.
pub fn digits() -> [PathBuf; 2] {
    ["images", "labels"].map(|part| PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(format!("data/digits-{part}.npy")))
}

/// Ends a program: an error is one line, and a failing exit code.
pub fn exit(outcome: Outcome) -> ExitCode {
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
