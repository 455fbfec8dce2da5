//! An audit, summed up by region.

use std::fmt;

use rustc_hash::FxHashMap;

use super::audit::Audit;
use super::table::{scientific, write_table};

/// The rows of an [`Audit`], summed up by region. It prints as a table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RegionSummary {
    /// In the order that the regions first round something.
    pub rows: Vec<RegionRow>,
}

/// One region of a [`RegionSummary`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RegionRow {
    /// Its path, which is empty for what is outside every region.
    pub region: &'static str,
    /// How many rows of the audit it has.
    pub roundings: usize,
    /// The greatest error that one of them adds.
    pub added: f64,
    /// The greatest total error of one of them.
    pub total: f64,
    /// The overflows of them all.
    pub overflows: usize,
    /// The underflows of them all.
    pub underflows: usize,
    /// The NaNs of them all.
    pub nans: usize,
}

impl Audit {
    /// One row for each region. Those inside it have their own.
    ///
    /// ```
    /// # use dimprec::prelude::*;
    /// let x = tensor![10.0, 30.0];
    /// let squares = prec!(chop = e4m3, name = "squares" => expr!(x * x));
    /// let summary = prec!(chop = fp16, name = "roots" => squares.sqrt()).audit()?.by_region();
    /// assert_eq!((summary.rows[0].region, summary.rows[0].overflows), ("squares", 1));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn by_region(&self) -> RegionSummary {
        let (mut rows, mut positions) = (Vec::<RegionRow>::new(), FxHashMap::default());
        for row in &self.rows {
            let position = *positions.entry(row.region).or_insert_with(|| {
                rows.push(RegionRow { region: row.region, ..RegionRow::default() });
                rows.len() - 1
            });
            let sum = &mut rows[position];
            (sum.added, sum.total) = (sum.added.max(row.added), sum.total.max(row.total));
            sum.roundings += 1;
            sum.overflows += row.overflows;
            sum.underflows += row.underflows;
            sum.nans += row.nans;
        }
        RegionSummary { rows }
    }
}

impl fmt::Display for RegionSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |row: &RegionRow| {
            let [roundings, overflows, underflows, nans] =
                [row.roundings, row.overflows, row.underflows, row.nans].map(|count| count.to_string());
            [
                row.region.to_owned(),
                roundings,
                scientific(row.added),
                scientific(row.total),
                overflows,
                underflows,
                nans,
            ]
        };
        let headings = ["region", ">roundings", ">most added", ">most total", ">overflows", ">underflows", ">NaNs"];
        write_table(f, headings, self.rows.iter().map(row))
    }
}
