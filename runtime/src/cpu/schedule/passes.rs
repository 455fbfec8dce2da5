//! The passes from a sketch to tasks, in order.

use super::placement::largest_temporary;
use super::tasks::{self, Plan};
use super::{groups, steps, streaming};
use crate::error::Result;
use crate::plan::values::Program;
use crate::plan::{Sketch, choose_stored, import};

impl Plan {
    pub fn new(sketch: &Sketch) -> Result<Self> {
        // Storing a large intermediate pays if row blocks then keep it small. If not, plan again without.
        let (mut program, mut blocks) = Self::arrange(sketch, false)?;
        let largest = largest_temporary(&program, &blocks);
        if program.is_oversized(largest)
            && let Ok(frugal) = Self::arrange(sketch, true)
            && largest_temporary(&frugal.0, &frugal.1) < largest
        {
            (program, blocks) = frugal;
        }
        let mut plan = tasks::compile(&program, &blocks)?;
        streaming::mark(&mut plan);
        Ok(plan)
    }

    fn arrange(sketch: &Sketch, frugal: bool) -> Result<(Program, Vec<groups::Block>)> {
        let mut program = import(sketch, frugal)?;
        let roots = choose_stored(&mut program);
        let steps = steps::make(&mut program, &roots)?;
        let groups = groups::form(&mut program, steps);
        Ok((program, groups))
    }
}
