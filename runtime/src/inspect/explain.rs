//! The plan of an expression.

use std::fmt;

use super::table::write_table;
use crate::cpu;
use crate::dtype::DType;
use crate::error::{Error, Result, blaming};
use crate::expr::{Expr, settle};

/// What evaluating an expression would run. It prints as a table.
#[derive(Clone, Debug, Default)]
#[must_use = "print it, or read its fields"]
#[non_exhaustive]
pub struct Explanation {
    /// The kernels in order, and so the order of any contraction. A view has none.
    pub steps: Vec<PlanStep>,
    /// The most bytes of temporaries that are held at once, with one thread's blocks.
    pub temporary_bytes: usize,
    /// Why there is no plan, if there is none.
    pub error: Option<Error>,
}

/// One kernel of an [`Explanation`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PlanStep {
    /// `map`, `copy`, `reduce`, `scan`, `sort`, `scatter`, `matrix product` or `pairwise reduce`.
    pub kind: &'static str,
    /// The path of the region that its result was written in, which is empty outside every region.
    pub region: &'static str,
    /// The type of its result.
    pub dtype: DType,
    /// The sizes of its loops in one block; reduced ones come last.
    pub loops: Vec<usize>,
    /// How many blocks it runs in. Neighbouring steps with more than one run together on each.
    pub blocks: usize,
    /// Its operations over all blocks. A function or a rounding counts as one.
    pub flops: f64,
}

impl Explanation {
    /// The operations of all the steps.
    pub fn flops(&self) -> f64 {
        self.steps.iter().fold(0.0, |total, step| total + step.flops)
    }
}

impl Expr {
    /// The plan: kernels, contraction order, flops and temporary bytes. Nothing is computed.
    ///
    /// ```
    /// # use dimprec::prelude::*;
    /// let (a, x) = (Tensor::ones([100, 100])?, Tensor::ones(100)?);
    /// let plan = expr!(|i, j, k| (a[i, j] * a[j, k] * x[k]).sum((j, k)).order(i)).explain();
    /// println!("{plan}");
    /// // Two products with a vector, and none of the matrices.
    /// assert_eq!(plan.flops(), 40_000.0);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn explain(&self) -> Explanation {
        blaming(|| explain(self)).unwrap_or_else(|error| Explanation { error: Some(error), ..Explanation::default() })
    }
}

fn explain(expr: &Expr) -> Result<Explanation> {
    let (root, mut explanation) = (settle(expr.node()?), Explanation::default());
    if root.as_tensor().is_some() {
        return Ok(explanation);
    }
    let plan = &cpu::plan_of(&[root])?.plan;
    let temporary = |buffers: &[usize]| {
        buffers.iter().filter(|buffer| !plan.outputs.contains(buffer)).map(|&buffer| plan.heap[buffer]).sum::<usize>()
    };
    let mut held = plan.arena;
    for group in &plan.groups {
        held += temporary(&group.allocated);
        explanation.temporary_bytes = explanation.temporary_bytes.max(held + group.local_bytes);
        held -= temporary(&group.freed);
        let blocks: usize = group.blocks.iter().product();
        let short_blocks = group.blocks.last().map_or(0, |along_last| blocks / along_last);
        for (task, short) in group.tasks.iter().zip(group.short_tasks.as_ref().unwrap_or(&group.tasks)) {
            let [full, short] = [task, short]
                .map(|task| task.domain.iter().map(|&size| size as f64).product::<f64>() * task.operations as f64);
            let flops = full * (blocks - short_blocks) as f64 + short * short_blocks as f64;
            explanation.steps.push(PlanStep {
                kind: task.name,
                region: task.region.path(),
                dtype: task.dtype,
                loops: task.domain.to_vec(),
                blocks,
                flops,
            });
        }
    }
    Ok(explanation)
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(error) = &self.error {
            return writeln!(f, "no plan: {error}");
        }
        let row = |step: &PlanStep| {
            let loops = step.loops.iter().map(usize::to_string).collect::<Vec<_>>().join(" x ");
            [
                step.region.to_owned(),
                step.kind.to_owned(),
                step.dtype.to_string(),
                loops,
                step.blocks.to_string(),
                step.flops.to_string(),
            ]
        };
        write_table(f, ["region", "kernel", "dtype", "loops", ">blocks", ">flops"], self.steps.iter().map(row))?;
        writeln!(f, "{} flops, {} temporary bytes", self.flops(), self.temporary_bytes)
    }
}
