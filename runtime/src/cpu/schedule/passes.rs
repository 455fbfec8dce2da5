//! The passes from a graph as written to tasks, in order, with a check after each.

use std::fmt::Display;
use std::sync::LazyLock;

use super::blocks::{self, Block};
use super::tasks::{self, Plan};
use super::thrift::{Thrift, within_memory};
use super::{steps, streaming, verify};
use crate::error::Result;
use crate::format::Chop;
use crate::graph::{self, Draws, Listing, Node};
use crate::plan::values::Program;
use crate::plan::{self, Extents, Sketch, choose_stored, import, recompute_late_reads, skip_masked};
use crate::rounding::{self, Caution};

/// Whether each form is printed to stderr.
static DUMPS: LazyLock<bool> = LazyLock::new(|| std::env::var_os("DIMPREC_DUMP").is_some_and(|value| value == "1"));

/// A plan, and what else is known of its graph once that is rounded.
pub(crate) struct Scheduled {
    pub plan: Plan,
    /// For each root, a chop that its values are results of.
    pub rounded: Vec<Option<Chop>>,
    /// The streams whose keys follow the graph's own parameters.
    pub streams: Vec<Draws>,
}

/// Plans a graph whose leaves are sources, and that has this many parameters.
pub(crate) fn compile(
    written: &[Node],
    caution: Caution,
    destination: Option<&[isize]>,
    parameters: usize,
) -> Result<Scheduled> {
    check("writing", &Listing(written), || graph::verify_written(written));

    let (primitives, regions) = rounding::apply(written, caution)?;
    check("rounding", &Listing(&primitives), || graph::verify_rounded(&primitives));

    let sketch = Sketch::new(&primitives, &regions, destination, parameters)?;
    let check_program = |pass, program: &Program| check(pass, program, || plan::verify(program, &Extents::of(&sketch)));
    let arrange = |thrift: &Thrift| -> Result<(Program, Vec<Block>)> {
        let mut program = import(&sketch)?;
        check_program("import", &program);

        if caution == Caution::Quick {
            skip_masked(&mut program)?;
            check_program("masking", &program);
        }
        if thrift.recomputes {
            recompute_late_reads(&mut program);
            check_program("recomputing", &program);
        }
        let stored = choose_stored(&mut program, &thrift.unstored);
        check_program("fusion", &program);

        let steps = steps::make(&mut program, &stored)?;
        let blocks = blocks::form(&mut program, steps);
        check_program("layout", &program);
        Ok((program, blocks))
    };
    let (program, blocks) = within_memory(arrange)?;

    let mut plan = tasks::compile(&program, &blocks)?;
    streaming::mark(&mut plan);
    check("scheduling", &plan, || verify::verify(&plan, &Extents::of(&sketch)));

    let rounded = primitives.iter().map(|root| root.marks.rounded).collect();
    Ok(Scheduled { plan, rounded, streams: sketch.streams })
}

/// Prints the form that a pass has left if that is asked for, and verifies it in a debug build.
fn check(pass: &str, form: &dyn Display, verify: impl FnOnce() -> Result<()>) {
    if *DUMPS {
        eprintln!("== after {pass} ==\n{form}");
    }
    if cfg!(debug_assertions)
        && let Err(flaw) = verify()
    {
        panic!("dimprec has a fault, after {pass}: {flaw}; DIMPREC_DUMP=1 prints each form");
    }
}
