//! Printing results as aligned tables.

use std::fmt;

/// Writes aligned columns. A heading that starts with `>` has its column aligned to the right. A column
/// with nothing in it is left out.
pub(super) fn write_table<const N: usize>(
    f: &mut fmt::Formatter<'_>,
    headings: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> fmt::Result {
    let rows: Vec<[String; N]> =
        [headings.map(|heading| heading.trim_start_matches('>').to_owned())].into_iter().chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let is_shown = |column: usize| rows.len() == 1 || rows[1..].iter().any(|row| !row[column].is_empty());
    let shown: [bool; N] = std::array::from_fn(is_shown);
    for row in &rows {
        let cell = |(column, text): (usize, &String)| match widths[column] {
            width if headings[column].starts_with('>') => format!("{text:>width$}"),
            width => format!("{text:width$}"),
        };
        writeln!(
            f,
            "{}",
            row.iter()
                .enumerate()
                .filter(|(column, _)| shown[*column])
                .map(cell)
                .collect::<Vec<_>>()
                .join("  ")
                .trim_end()
        )?;
    }
    Ok(())
}

pub(super) fn scientific(value: f64) -> String {
    if value == 0.0 { "0".to_owned() } else { format!("{value:.1e}") }
}
