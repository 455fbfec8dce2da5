//! The passes from a graph as written to tasks, in order, with a check after each.

use std::fmt::Display;
use std::sync::LazyLock;

use super::groups::{self, Block};
use super::placement::largest_temporary;
use super::tasks::{self, Plan};
use super::{steps, streaming, verify};
use crate::error::Result;
use crate::format::Chop;
use crate::graph::{self, Draws, Listing, Node};
use crate::plan::values::Program;
use crate::plan::{self, Extents, Sketch, choose_stored, import};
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

    let primitives = rounding::apply(written, caution)?;
    check("rounding", &Listing(&primitives), || graph::verify_rounded(&primitives));

    let sketch = Sketch::new(&primitives, destination, parameters)?;
    let check_program = |pass, program: &Program| check(pass, program, || plan::verify(program, &Extents::of(&sketch)));
    let arrange = |frugal: bool| -> Result<(Program, Vec<Block>)> {
        let mut program = import(&sketch, frugal)?;
        check_program(if frugal { "frugal import" } else { "import" }, &program);

        let stored = choose_stored(&mut program);
        check_program("fusion", &program);

        let steps = steps::make(&mut program, &stored)?;
        let blocks = groups::form(&mut program, steps);
        check_program("layout", &program);
        Ok((program, blocks))
    };
    // Storing a large intermediate pays if row blocks then keep it small. If not, plan again without.
    let (mut program, mut blocks) = arrange(false)?;
    let largest = largest_temporary(&program, &blocks);
    if program.is_oversized(largest)
        && let Ok((frugal, its_blocks)) = arrange(true)
        && largest_temporary(&frugal, &its_blocks) < largest
    {
        (program, blocks) = (frugal, its_blocks);
    }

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
