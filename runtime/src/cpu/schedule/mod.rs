//! How this CPU runs a plan: row blocks, loops, tiles and code.

mod code;
mod groups;
mod loops;
mod lower;
mod lower_map;
mod nest;
mod passes;
mod product;
mod slots;
mod steps;
mod streaming;
mod tasks;
mod terms;

pub(crate) use nest::{Loop, Nest, Sums, TileSide, Totals};
pub(crate) use tasks::{Group, Operand, Plan, Product, Sort, Task, Work};
