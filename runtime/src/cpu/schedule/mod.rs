//! How this CPU runs a plan: row blocks, loops, tiles and code.

mod blocks;
mod code;
mod lifetimes;
mod loops;
mod lower;
mod lower_map;
mod nest;
mod operand;
mod partials;
mod passes;
mod placement;
mod print;
mod product;
mod slots;
mod step;
mod steps;
mod streaming;
mod tasks;
mod terms;
#[cfg(test)]
mod tests;
mod thrift;
mod verify;
mod walks;
mod windows;

pub(crate) use nest::{Loop, Nest, TileSide, Totals};
pub(crate) use operand::{Allocation, Operand};
pub(crate) use partials::{Accumulator, Partials};
pub(crate) use passes::{Scheduled, compile};
pub(crate) use product::{Order, Product, START};
pub(crate) use tasks::{Group, Plan, Sort, Task, Work};
