//! A plan as text: its groups, their tasks, and each task's operands, loops and stages.

use std::fmt;

use super::nest::{Loop, Nest};
use super::tasks::{Plan, Task, Work};
use crate::cpu::kernels::{Span, Stage, Window};

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "heap bytes {:?}, arena bytes {}, outputs {:?}", self.heap, self.arena, self.outputs)?;
        for (number, group) in self.groups.iter().enumerate() {
            write!(f, "group {number}: allocates {:?}, frees {:?}", group.allocated, group.freed)?;
            if !group.blocks.is_empty() {
                write!(f, ", blocks {:?}, local bytes {}", group.blocks, group.local_bytes)?;
            }
            if group.turns > 1 {
                write!(f, ", {} turns in {} parts", group.turns, group.parts)?;
            }
            writeln!(f)?;
            for (kind, tasks) in
                [("task", &group.tasks[..]), ("short task", group.short_tasks.as_deref().unwrap_or(&[]))]
            {
                for (number, task) in tasks.iter().enumerate() {
                    writeln!(f, "  {kind} {number}: {} {} {:?}", task.name, task.dtype, task.domain)?;
                    write_task(f, task)?;
                }
            }
        }
        Ok(())
    }
}

fn write_task(f: &mut fmt::Formatter<'_>, task: &Task) -> fmt::Result {
    for (slot, operand) in task.operands.iter().enumerate() {
        let verb = if operand.writes { "writes" } else { "reads" };
        write!(f, "    s{slot} {verb} {:?} at {}", operand.buffer, operand.offset)?;
        if !operand.shifts.is_empty() {
            write!(f, ", shifts {:?}", operand.shifts)?;
        }
        if let Work::Nest(nest) = &task.work {
            write!(f, ", {}", nest.spans[slot])?;
        }
        writeln!(f)?;
    }
    match &task.work {
        Work::Nest(nest) => write_nest(f, nest),
        Work::Product(product) => {
            let (matrices, piece) = (product.matrices, product.piece);
            let sizes = [matrices.rows, matrices.depth, matrices.columns];
            writeln!(
                f,
                "    matrices {sizes:?} in pieces of {piece:?}, batch {:?}, swapped: {}",
                product.batch, product.swapped
            )?;
            writeln!(f, "    left {}; right {}; output {}", matrices.left, matrices.right, matrices.output)
        }
        Work::Sort(sort) => writeln!(f, "    rows {:?}, batch {:?}", sort.rows, sort.batch),
    }
}

fn write_nest(f: &mut fmt::Formatter<'_>, nest: &Nest) -> fmt::Result {
    for &slot in &nest.in_scratch {
        let span = nest.spans[slot as usize];
        writeln!(f, "    s{slot} is scratch at {}, {span}", span.start)?;
    }
    for (kind, loops) in [("cells", &nest.cells), ("turns", &nest.turns)] {
        for Loop { count, strides, .. } in loops {
            writeln!(f, "    {count} {kind}, moving {strides:?}")?;
        }
    }
    if let Some(partials) = &nest.partials {
        writeln!(f, "    may be cut in parts of {:?}, {} bytes each", partials.of, partials.bytes())?;
    }
    let (tile, planes) = (nest.tile, nest.planes.len());
    writeln!(f, "    tile {} x {}, scratch bytes {}, planes {planes}", tile.end, tile.len, nest.scratch_bytes)?;
    let (whole, by_row) = nest.stages.split_at(nest.recurrence);
    for (when, stages) in [("", whole), ("by row: ", by_row), ("at last: ", &nest.finish)] {
        for stage in stages {
            write!(f, "      {when}")?;
            write_stage(f, stage)?;
        }
    }
    Ok(())
}

fn write_stage(f: &mut fmt::Formatter<'_>, stage: &Stage) -> fmt::Result {
    match stage {
        Stage::Machine { dtype, code, .. } => {
            write!(f, "machine {dtype}:")?;
            for instruction in code {
                write!(f, " {:?} {:?};", instruction.opcode, instruction.slots)?;
            }
            writeln!(f)
        }
        Stage::Move { size, slots } => writeln!(f, "move of {size} bytes {slots:?}"),
        Stage::Window(Window { combine, dtype, slots, taps, .. }) => {
            writeln!(f, "window {combine:?} {dtype} {slots:?}, at {taps:?}")
        }
        Stage::Call(call) => writeln!(f, "call {:?} {} {:?}", call.function, call.dtype, call.slots),
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "row {} step {}", self.row, self.step)?;
        if self.ahead != 0 {
            write!(f, " ahead {}", self.ahead)?;
        }
        Ok(())
    }
}
