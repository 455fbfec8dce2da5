//! The one pass that opens each written operation and puts in its roundings. Every rule of what is rounded is here.
//!
//! | File | Its rule |
//! |---|---|
//! | `rules` | Which chop rounds each operand and result |
//! | `absorption` | Which products a sum takes unrounded |
//! | `step`, `exactness` | How one rounding is made, and when it can be left out |
//! | `overlaps` | Which operands share one rounding |
//! | `masks` | Which entries a softmax takes unrounded |
//! | `bounds` | How `up` and `down` stay on their side of the exact result |
//! | `matrix` | How `factors` and `unit` bear on a matrix product |
//! | `parts` | How a sum starts again under `promote` |
//! | `elementwise`, `moves`, `sums`, `statistics`, `scaled` | The formula of each kind of operation |

mod absorption;
mod bounds;
mod elementwise;
mod exactness;
mod masks;
mod matrix;
mod moves;
mod overlaps;
mod parts;
mod pass;
mod rules;
mod scaled;
mod statistics;
mod step;
mod sums;

pub(crate) use absorption::Absorbed;
pub(crate) use pass::{Regions, apply};
pub(crate) use rules::{is_plain, operand_as_read, rounds_once_over};
pub(crate) use step::Caution;
