//! The passes from a sketch to tasks, in order.

use super::tasks::{self, Plan};
use super::{groups, steps};
use crate::error::Result;
use crate::plan::values::Program;
use crate::plan::{Sketch, choose_stored, import};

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
        let mut program = import(sketch, frugal)?;
        let roots = choose_stored(&mut program);
        let steps = steps::make(&mut program, &roots)?;
        let groups = groups::form(&mut program, steps);
        Ok((program, groups))
    }
}
