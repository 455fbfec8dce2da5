//! One expression under many chops.

use std::fmt;

use super::measure::{count, differences, relative_error, unless_nothing_is_finite, widened};
use super::table::{scientific, write_table};
use crate::error::{Result, blaming, ensure};
use crate::expr::{Expr, IntoExpr, Math, Reductions, Structure, Value, evaluate_all, plainly};
use crate::format::{Chop, Format};
use crate::precision::{Change, Policy, ToChop, chopped_operations};

/// The errors of one expression under several chops. It prints as a table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Sweep {
    /// One for each chop, in order.
    pub rows: Vec<SweepRow>,
}

/// One chop of a [`Sweep`]. The errors are over the entries that are finite, and are infinite if none is.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SweepRow {
    /// The chop.
    pub chop: Chop,
    /// The length of the difference from the `f64` result, over that result's length.
    pub relative_error: f64,
    /// The greatest difference in one entry.
    pub max_error: f64,
    /// The entries that are infinite or NaN here, and finite in `f64`.
    pub non_finite: usize,
}

/// Builds and runs an expression under each chop, and compares it with the same in `f64`.
///
/// ```
/// # use dimprec::prelude::*;
/// let x = Tensor::linspace(0.0, 1.0, 100)?;
/// let table = sweep([Format::FP16, Format::E4M3], || expr!(|i| x[i].exp().sum(i)))?;
/// println!("{table}");
/// assert!(table.rows[0].relative_error < table.rows[1].relative_error);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If the expression fails, or `build` makes no operation that a chop rounds: one that was built earlier keeps the
/// settings that it was built under.
#[track_caller]
pub fn sweep<T: IntoExpr>(chops: impl IntoIterator<Item = impl ToChop>, mut build: impl FnMut() -> T) -> Result<Sweep> {
    let chops: Vec<Chop> = chops.into_iter().map(|chop| chop.to_chop()).collect();
    blaming(|| compare(&chops, &mut || build().into_expr()))
}

fn compare(chops: &[Chop], build: &mut dyn FnMut() -> Expr) -> Result<Sweep> {
    let mut run = |settings: Change| {
        let (scope, before) = (settings.enter(), chopped_operations());
        let result = build().eval()?;
        drop(scope);
        ensure!(
            chopped_operations() > before,
            Invalid,
            "the closure built nothing under the chop; write the expression inside it"
        );
        // Dims that the closure makes are new in each call, so the results are compared by position.
        plainly(|| widened(&result.expr().order(result.dims())))
    };
    let want = run(Change::of(Policy::current().plain()).chop(Chop::new(Format::FP64)))?;
    let mut row = |&chop: &Chop| {
        let got = run(Change::current().chop(chop))?;
        let measures = plainly(|| {
            let [difference, _] = differences(&got, &want);
            let max_error = if difference.shape()?.contains(&0) { 0.into() } else { difference.max(..) };
            let max_error = unless_nothing_is_finite(max_error, &got, &want)?;
            evaluate_all([relative_error(&got, &want)?, max_error, count(&(want.is_finite() & !got.is_finite()))?], &[])
        })?;
        Ok(SweepRow {
            chop,
            relative_error: measures[0].item()?,
            max_error: measures[1].item()?,
            non_finite: measures[2].item::<i64>()? as usize,
        })
    };
    Ok(Sweep { rows: chops.iter().map(&mut row).collect::<Result<_>>()? })
}

impl fmt::Display for Sweep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |row: &SweepRow| {
            [
                row.chop.to_string(),
                scientific(row.relative_error),
                scientific(row.max_error),
                row.non_finite.to_string(),
            ]
        };
        write_table(f, ["chop", ">relative error", ">max error", ">not finite"], self.rows.iter().map(row))
    }
}
