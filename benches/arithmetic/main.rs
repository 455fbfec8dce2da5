//! Times every arithmetic: each format and mode, with each program, in `F32` and `F64`, over the same program in
//! plain `f32`. `arithmetic [--all] [WORD]...` runs the cases that have all the words, such as `chain fp16 up f32`.
//! Words of one kind are alternatives. `--all` prints every row. Only a release build has fair baselines.

mod definition;
mod long_sum;
mod programs;
mod report;

use std::hint::black_box;
use std::time::Instant;

use dimprec::prelude::*;
use programs::{Inputs, Program};
use report::Row;

const FORMATS: [&str; 24] = [
    "fp64",
    "fp32",
    "tf32",
    "fp16",
    "bf16",
    "e5m2",
    "e4m3",
    "e5m2fnuz",
    "e4m3fnuz",
    "e3m2",
    "e2m3",
    "e2m1",
    "q43",
    "float(7,16)",
    "float(6,13)",
    "float(11,30)",
    "fixed(8,8)",
    "fixed(4,20)",
    "binary8p4se",
    "binary8p3ue",
    "posit(8,2)",
    "posit(16,2)",
    "e8m0",
    "codebook(-1,-0.5,-0.25,0,0.125,0.375,0.625,1,1.5,2,3,5,8,12,20,40)",
];
const MODES: [&str; 10] = [
    "nearest_even",
    "nearest_away",
    "nearest_zero",
    "up",
    "down",
    "toward_zero",
    "away",
    "odd",
    "stochastic",
    "stochastic_even",
];
const DTYPES: [(&str, DType); 2] = [("f32", DType::F32), ("f64", DType::F64)];
/// The cases take turns at these, so that each format and each mode meets all of them.
const FLAGS: [&str; 6] = ["", "flush", "", "saturate", "", "flush saturate"];

/// The machine's speed drifts, so the plain program is timed again after this many cases.
const CASES_PER_BASELINE: usize = 10;
const BASELINE_REPEATS: usize = 8;
const REPEATS: usize = 3;
/// A case that has taken this long is not repeated.
const ENOUGH_SECONDS: f64 = 0.05;

/// The least time of a few runs, and the last result.
fn least_seconds<T>(repeats: usize, mut run: impl FnMut() -> T) -> (f64, T) {
    let (mut least, mut runs, first_start) = (f64::INFINITY, 0, Instant::now());
    loop {
        let start = Instant::now();
        let result = black_box(run());
        least = least.min(start.elapsed().as_secs_f64());
        runs += 1;
        if runs == repeats || first_start.elapsed().as_secs_f64() > ENOUGH_SECONDS {
            return (least, result);
        }
    }
}

/// The words of the command line.
struct Filter {
    words: Vec<String>,
    prints_all: bool,
}

impl Filter {
    fn from_arguments() -> Result<Self, String> {
        let mut words: Vec<String> =
            std::env::args().skip(1).map(|word| word.replace(' ', "").to_lowercase()).collect();
        let prints_all = words.iter().any(|word| word == "--all");
        words.retain(|word| word != "--all");
        let known = Self::kinds().concat();
        match words.iter().find(|word| !known.contains(&word.as_str())) {
            Some(word) => Err(format!("`{word}` is none of: --all {}", known.join(" "))),
            None => Ok(Self { words, prints_all }),
        }
    }

    fn kinds() -> [Vec<&'static str>; 4] {
        let programs = Program::ALL.iter().map(|program| program.name()).chain([long_sum::NAME]).collect();
        [programs, FORMATS.to_vec(), MODES.to_vec(), DTYPES.map(|(name, _)| name).to_vec()]
    }

    /// Whether `name` was asked for, or nothing of its kind was.
    fn admits(&self, name: &str) -> bool {
        let is_asked = |name: &str| self.words.iter().any(|word| word == name);
        is_asked(name)
            || Self::kinds().iter().any(|kind| kind.contains(&name) && !kind.iter().any(|name| is_asked(name)))
    }
}

/// The chops that the filter admits. The flags of a case do not depend on the filter.
fn chops(filter: &Filter, first_turn: usize) -> Result<Vec<Chop>> {
    let mut chops = Vec::new();
    for (format_number, format) in FORMATS.into_iter().enumerate() {
        for (mode_number, mode) in MODES.into_iter().enumerate() {
            if filter.admits(format) && filter.admits(mode) {
                let flags = FLAGS[(first_turn + format_number + mode_number) % FLAGS.len()];
                let chop = Chop::new(format.parse()?).rounding(mode.parse()?);
                chops.push(chop.subnormals(!flags.contains("flush")).saturate(flags.contains("saturate")));
            }
        }
    }
    Ok(chops)
}

fn time_program(program: Program, filter: &Filter) -> Result<Vec<Row>> {
    let (plain, mut rows) = (Inputs::new(program, DType::F32)?, Vec::new());
    for (turn, (dtype_name, dtype)) in DTYPES.into_iter().enumerate() {
        if !filter.admits(dtype_name) {
            continue;
        }
        let inputs = Inputs::new(program, dtype)?;
        for batch in chops(filter, turn)?.chunks(CASES_PER_BASELINE) {
            let (baseline, _) = least_seconds(BASELINE_REPEATS, || program.run(&plain));
            for &chop in batch {
                let (seconds, result) = least_seconds(REPEATS, || program.run_rounded(&inputs, chop));
                let is_right = definition::agrees(program, &inputs, chop, &result?)?;
                let row = Row { program: program.name(), dtype, chop, seconds, baseline, is_right };
                if filter.prints_all {
                    println!("{row}");
                }
                rows.push(row);
            }
        }
    }
    Ok(rows)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (filter, mut rows) = (Filter::from_arguments()?, Vec::new());
    for program in Program::ALL {
        if filter.admits(program.name()) {
            let timed = time_program(program, &filter)?;
            report::print_program(&timed);
            rows.extend(timed);
        }
    }
    report::print_overall(&rows);
    if filter.admits(long_sum::NAME) {
        let timed = long_sum::time(&filter)?;
        report::print_rows("One long sum, over a scalar loop that rounds", &timed);
        rows.extend(timed);
    }
    let checked = rows.iter().filter(|row| row.is_right.is_some()).count();
    println!("\n{checked} of {} cases were checked against the scalar definition.", rows.len());
    rows.retain(|row| row.is_right == Some(false));
    report::print_rows("Wrong", &rows);
    if rows.is_empty() { Ok(()) } else { Err("some results are wrong".into()) }
}
