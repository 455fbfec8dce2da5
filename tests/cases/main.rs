//! The exact cases. They are read from the folder `DIMPREC_CASES`, or from the project's own copy.

mod derivatives;
mod formats;
mod indexing;
mod precision;
mod units;

use std::path::PathBuf;

use dimprec_tests::on_each_instruction_set;
use serde_json::Value;

/// A file that the other folder lacks is read from the project's.
fn path(file: &str) -> PathBuf {
    let other = std::env::var_os("DIMPREC_CASES").map(|folder| PathBuf::from(folder).join(file));
    other
        .filter(|path| path.exists())
        .unwrap_or_else(|| PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("data/cases").join(file))
}

fn read(file: &str) -> String {
    std::fs::read_to_string(path(file)).unwrap_or_else(|error| panic!("{file}: {error}"))
}

/// Checks each line of a file, on each instruction set, and names every one that fails.
fn each_case(file: &str, check: fn(&Value)) {
    let cases: Vec<Value> = read(file).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(!cases.is_empty(), "{file} has no cases");
    on_each_instruction_set(|set| {
        let failed: Vec<usize> =
            (0..cases.len()).filter(|&line| std::panic::catch_unwind(|| check(&cases[line])).is_err()).collect();
        assert!(failed.is_empty(), "on {set}, these lines of {file} fail, counting from 0: {failed:?}");
    });
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn integer(value: &Value) -> i64 {
    value.as_i64().unwrap()
}

fn sizes(value: &Value) -> Vec<usize> {
    list(value).iter().map(|size| integer(size) as usize).collect()
}

#[test]
fn cases_dims() {
    each_case("dims.jsonl", indexing::check);
}

#[test]
fn cases_rounding() {
    each_case("rounding.jsonl", precision::check);
}

#[test]
fn cases_arithmetic() {
    each_case("arithmetic.jsonl", precision::check);
}

#[test]
fn cases_quantize() {
    each_case("quantize.jsonl", precision::check);
}

#[test]
fn cases_sparse() {
    each_case("sparse.jsonl", derivatives::check_sparse);
}

#[test]
fn cases_jacobians() {
    derivatives::check_jacobians(&serde_json::from_str(&read("jacobians.json")).unwrap());
}

#[test]
fn cases_units() {
    units::check(&dimprec::Tensor::load_all(path("units.npz")).unwrap());
}
