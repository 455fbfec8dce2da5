//! From a graph to steps: views, contraction order, fusion, row blocks and loop order.
//!
//! A plan is made from a [`Sketch`] and nothing else, so equal sketches may share one.

mod code;
mod contraction;
mod fusion;
mod groups;
mod import;
mod loops;
mod lower;
mod lower_map;
mod nest;
mod order;
mod product;
mod sketch;
mod slots;
mod steps;
mod streaming;
mod tasks;
mod terms;
mod values;

pub(crate) use nest::{Loop, Nest, Sums, TileSide, Totals};
pub(crate) use sketch::{Sketch, word_of};
pub(crate) use tasks::{Buffer, Group, Operand, Product, Sort, Task, Work};

use crate::error::Result;
use values::Program;

pub(crate) struct Plan {
    /// In the order that they run.
    pub groups: Vec<Group>,
    /// The bytes of each [`Buffer::Heap`].
    pub heap: Vec<usize>,
    /// The bytes of [`Buffer::Arena`].
    pub arena: usize,
    /// Where each root is left, in row-major order.
    pub outputs: Vec<Buffer>,
    /// The words of [`Buffer::Literals`].
    pub literals: Vec<u64>,
}

impl Plan {
    pub fn new(sketch: &Sketch) -> Result<Self> {
        // Storing a large intermediate pays if row blocks then keep it small. If not, plan again without.
        let (program, groups) = Self::arrange(sketch, false)?;
        if program.is_oversized(program.largest_temporary())
            && let Ok((frugal, groups)) = Self::arrange(sketch, true)
            && frugal.largest_temporary() < program.largest_temporary()
        {
            return tasks::compile(frugal, &groups);
        }
        tasks::compile(program, &groups)
    }

    fn arrange(sketch: &Sketch, frugal: bool) -> Result<(Program, Vec<groups::Block>)> {
        let mut program = import::import(sketch, frugal)?;
        let roots = fusion::choose_stored(&mut program);
        let steps = steps::make(&mut program, &roots)?;
        let groups = groups::form(&mut program, steps);
        Ok((program, groups))
    }
}
