//! Seeing what happened: the plan, the error of each operation, and the error of each format.

mod audit;
mod explain;
mod measure;
mod sweep;

use std::fmt;

pub use audit::{Audit, AuditRow};
pub use explain::{Explanation, PlanStep};
pub use sweep::{Sweep, SweepRow, sweep};

/// Writes aligned columns. A heading that starts with `>` has its column aligned to the right.
fn write_table<const N: usize>(
    f: &mut fmt::Formatter<'_>,
    headings: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> fmt::Result {
    let rows: Vec<[String; N]> =
        [headings.map(|heading| heading.trim_start_matches('>').to_owned())].into_iter().chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    for row in rows {
        let cell = |(column, text): (usize, &String)| match widths[column] {
            width if headings[column].starts_with('>') => format!("{text:>width$}"),
            width => format!("{text:width$}"),
        };
        writeln!(f, "{}", row.iter().enumerate().map(cell).collect::<Vec<_>>().join("  ").trim_end())?;
    }
    Ok(())
}

fn scientific(value: f64) -> String {
    if value == 0.0 { "0".to_owned() } else { format!("{value:.1e}") }
}
