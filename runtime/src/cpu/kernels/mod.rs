//! Vector arithmetic. A kernel is a list of stages, each of which runs over one small tile of its loops.
//!
//! Every `unsafe fn` here has the same contract: each span is valid for the tile at the stage's element
//! type, and no other thread writes what it reads or touches what it writes. The planner keeps it.

// Each module uses only those above it.
mod lanes;

mod functions;
mod reductions;
mod rounding;

mod machine;
mod memory;

mod products;
mod sorting;
mod stage;

pub(crate) use functions::checks::Faults;
pub(crate) use functions::elementary::Comparison;
pub use lanes::InstructionSet;
pub(crate) use lanes::streaming::fence;
pub(crate) use lanes::{Isa, Slot, Span, Tile};
pub(crate) use machine::{ACCUMULATOR_BYTES, Instruction, Opcode};
pub(crate) use memory::moves::{ONE_PLANE, Plane};
pub(crate) use memory::short_rows::SHUFFLED_ROW;
pub(crate) use products::matrices::{Arithmetic, Matrices, Repeat};
pub(crate) use products::multiply::{Method, PANEL_COLUMNS};
pub(crate) use products::rounded::{Draws, Roundings};
pub(crate) use products::unit;
pub(crate) use reductions::rows::{ROW_CHAIN, add_wide_sums, combine_totals, fill_identity, fill_with_nothing};
pub(crate) use reductions::scans::SCAN_BLOCK;
pub(crate) use reductions::windows::Window;
pub(crate) use rounding::nearest::Nearest;
pub(crate) use rounding::recipe::Recipe;
pub(crate) use sorting::{Sorter, Spread};
pub(crate) use stage::{Call, Function, Stage};
