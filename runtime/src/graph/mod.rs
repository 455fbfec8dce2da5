//! The expression graph. As it is built, it holds the maths as written; `rounding` leaves only primitives.

mod borders;
mod node;
mod operation;
mod primitive;
mod print;
mod sameness;
mod table;
mod verify;
mod views;
mod walk;
mod written;

pub(crate) use borders::{Border, Borders, Bounds, Stretch, bounds_of, volume_within, without_borders};
pub(crate) use node::{FrameId, Hook, Identity, Inputs, Leaf, Node, NodeData, Op, Owner, next_serial, only};
pub(crate) use operation::{Context, Kind, Operation, Reading, ScalePart, Spared, Statistic};
pub(crate) use primitive::{AxisList, Check, Combine, Draws, Fold, Origin, Role, Round, Update};
pub(crate) use print::Listing;
pub(crate) use sameness::is_same;
pub(crate) use table::{Elementwise, Rule, with_operations};
pub(crate) use verify::{verify_rounded, verify_written};
pub(crate) use views::{bind_axes, broadcast, gather, rearrange, relevelled, rename, reshape, view};
pub(crate) use walk::{NodeMap, in_order, rewrite, visit};
pub(crate) use written::{carried_chop, written};
