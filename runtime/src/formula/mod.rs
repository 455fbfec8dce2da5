//! Formulas over primitive nodes. They know no settings, and nothing in them is rounded unless it says so.
//!
//! Whole operations and their derivatives are written in these.

mod axes;
mod blocks;
pub(crate) mod borders;
pub(crate) mod complex;
pub(crate) mod naming;
pub(crate) mod statistics;
mod value;

pub(crate) use blocks::Cut;
pub(crate) use value::Formula;
