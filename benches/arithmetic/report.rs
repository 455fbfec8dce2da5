//! Rows of timings, and their summaries.

use std::fmt;

use dimprec::prelude::*;

use crate::DTYPES;
use crate::programs::Program;

const WORST_LISTED: usize = 10;

#[derive(Clone)]
pub struct Row {
    pub program: &'static str,
    pub dtype: DType,
    pub chop: Chop,
    pub seconds: f64,
    /// The seconds of what it is compared with.
    pub baseline: f64,
    /// `None` if it was not checked.
    pub is_right: Option<bool>,
}

impl Row {
    fn ratio(&self) -> f64 {
        self.seconds / self.baseline
    }
}

impl fmt::Display for Row {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (chop, milliseconds, baseline) = (self.chop.to_string(), self.seconds * 1e3, self.baseline * 1e3);
        write!(
            out,
            "{:16}{} {chop:54}{milliseconds:8.2} ms /{baseline:6.2} ms ={:7.1}",
            self.program,
            self.dtype,
            self.ratio()
        )
    }
}

fn print_summary<'a>(title: &str, rows: impl Iterator<Item = &'a Row>) {
    let rows = Vec::from_iter(rows);
    if let Some(worst) = rows.iter().max_by(|a, b| a.ratio().total_cmp(&b.ratio())) {
        let mean = (rows.iter().map(|row| row.ratio().ln()).sum::<f64>() / rows.len() as f64).exp();
        println!("{title:22}geometric mean {mean:6.1}, worst {:6.1} ({})", worst.ratio(), worst.chop);
    }
}

/// Sums up the rows of one program.
pub fn print_program(rows: &[Row]) {
    for (_, dtype) in DTYPES {
        if let Some(first) = rows.first() {
            print_summary(&format!("{} {dtype}", first.program), rows.iter().filter(|row| row.dtype == dtype));
        }
    }
}

pub fn print_overall(rows: &[Row]) {
    let is_of = |row: &Row, program: Program| row.program == program.name();
    println!();
    print_summary("Elementwise", rows.iter().filter(|row| is_of(row, Program::Chain) || is_of(row, Program::Stencil)));
    print_summary("Rounded products", rows.iter().filter(|row| is_of(row, Program::Product)));
    let mut worst = rows.to_vec();
    worst.sort_by(|a, b| b.ratio().total_cmp(&a.ratio()));
    worst.truncate(WORST_LISTED);
    print_rows("The worst, over plain f32", &worst);
}

pub fn print_rows(title: &str, rows: &[Row]) {
    if !rows.is_empty() {
        println!("\n{title}:");
    }
    for row in rows {
        println!("{row}");
    }
}
