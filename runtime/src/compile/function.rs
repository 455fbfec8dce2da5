//! A traced graph, with a routine for each way that its inputs have been laid out.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, PoisonError};

use smallvec::SmallVec;

use super::batch::rebatch;
use crate::cpu::Routine;
use crate::dim::Dim;
use crate::error::{Result, Site, ensure};
use crate::expr::Expr;
use crate::graph::{Node, NodeData, broadcast, rename};
use crate::tensor::{Levels, Tensor};

/// How many layouts of the inputs keep their routine.
const MOST_VARIANTS: usize = 8;

/// A graph over stand-ins. Any further dims that the inputs of a call carry are its *batch*.
pub(crate) struct Function {
    pub inputs: Vec<Node>,
    pub outputs: Vec<Node>,
    /// The latest first.
    variants: Mutex<Vec<Arc<Variant>>>,
}

/// The function for one layout of its inputs.
struct Variant {
    layout: Layout,
    /// Stands for the batch of each call.
    batch: Vec<Dim>,
    routine: Routine,
}

/// For each input: its count of batch dims, the place in the batch and the size of each, and all its strides.
type Layout = SmallVec<[isize; 16]>;

/// The inputs of one call, checked, and each with its batch dims first.
pub(crate) struct Call<'a> {
    inputs: SmallVec<[Cow<'a, Tensor>; 4]>,
    pub batch: Levels,
    variant: Arc<Variant>,
}

impl Function {
    pub fn new(inputs: Vec<Node>, outputs: Vec<Node>) -> Self {
        Self { inputs, outputs, variants: Mutex::default() }
    }

    /// Checks `inputs`, and plans for their layout if that is new.
    pub fn prepare<'a>(&self, inputs: &[&'a Tensor]) -> Result<Call<'a>> {
        let (traced, given) = (self.inputs.len(), inputs.len());
        ensure!(given == traced, ShapeMismatch, "the function was traced with {traced} inputs, not {given}");
        let (mut arranged, mut batch, mut layout) = (SmallVec::new(), Levels::default(), Layout::new());
        for (number, (input, traced)) in inputs.iter().zip(&self.inputs).enumerate() {
            let input = arrange(input, traced, number)?;
            let batched = &input.dims()[..input.dims().len() - traced.levels.dims.len()];
            layout.push(batched.len() as isize);
            for dim in batched {
                layout.extend([batch.include(dim) as isize, dim.len() as isize]);
            }
            layout.extend_from_slice(&input.strides);
            arranged.push(input);
        }
        let variants = || self.variants.lock().unwrap_or_else(PoisonError::into_inner);
        let known = variants().iter().find(|variant| variant.layout == layout).cloned();
        let variant = match known {
            Some(variant) => variant,
            None => {
                let variant = Arc::new(self.plan(&arranged, &batch, layout)?);
                let mut variants = variants();
                variants.truncate(MOST_VARIANTS - 1);
                variants.insert(0, variant.clone());
                variant
            }
        };
        Ok(Call { inputs: arranged, batch, variant })
    }

    /// The outputs of the last of `passes` calls, at least one, in each of which output `k` of the one before is
    /// input `k`.
    pub fn repeat(&self, passes: usize, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        let first = self.prepare(inputs)?;
        let mut outputs = first.run()?;
        let (mut variant, mut batch) = (first.variant, first.batch);
        for done in 1..passes {
            let kept = inputs.iter().copied().skip(outputs.len());
            let next: SmallVec<[&Tensor; 8]> = outputs.iter().chain(kept).take(inputs.len()).collect();
            let call = self.prepare(&next)?;
            if Arc::ptr_eq(&call.variant, &variant) && call.batch == batch && variant.routine.is_small() {
                // SAFETY: as in `run`. This routine's outputs have just been found to fit it, so its next ones do too.
                return call.over_own_batch(unsafe { variant.routine.repeat(passes - done, &call.inputs())? });
            }
            let newer = call.run()?;
            (variant, batch) = (call.variant.clone(), call.batch.clone());
            drop((call, next));
            outputs = newer;
        }
        Ok(outputs)
    }

    fn plan(&self, inputs: &[Cow<Tensor>], actual: &Levels, layout: Layout) -> Result<Variant> {
        let batch: Vec<Dim> = actual.sizes()?.iter().map(|&size| Dim::sized("batch", size)).collect();
        let mut like = Vec::new();
        for (input, traced) in inputs.iter().zip(&self.inputs) {
            let mut levels = input.levels.clone();
            for dim in levels.dims.iter_mut().filter(|dim| !traced.levels.dims.contains(dim)) {
                *dim = batch[actual.axis_of(dim)?].clone();
            }
            like.push((&**input, levels));
        }
        let routine = Routine::new(&like, |placeholders| {
            let marked = |(traced, placeholder): (&Node, &Node)| {
                (traced.id(), placeholder.clone().with(|data| data.marks = traced.marks))
            };
            rebatch(&self.outputs, &self.inputs.iter().zip(placeholders).map(marked).collect(), &[], &batch)
        })?;
        Ok(Variant { layout, batch, routine })
    }
}

impl Call<'_> {
    /// The outputs of one pass.
    pub fn run(&self) -> Result<Vec<Tensor>> {
        // SAFETY: `arrange` has checked the dtypes and the traced sizes, and the layout holds the rest.
        self.over_own_batch(unsafe { self.variant.routine.call(&self.inputs())? })
    }

    fn inputs(&self) -> SmallVec<[&Tensor; 8]> {
        self.inputs.iter().map(|input| &**input).collect()
    }

    fn over_own_batch(&self, outputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let (planned, own) = (&self.variant.batch, &self.batch.dims);
        if own.is_empty() {
            return Ok(outputs);
        }
        let actual = |dim: &Dim| planned.iter().position(|other| other == dim).map_or(dim, |at| &own[at]).clone();
        let renamed = |mut output: Tensor| {
            // A constant of the function may carry a dim of the batch too, and then only the diagonal counts.
            if output.dims().iter().any(|dim| own.contains(dim)) {
                return Expr::from(rename(NodeData::leaf(&output).into(), actual, Site::caller())?).eval();
            }
            output.levels.dims.iter_mut().for_each(|dim| *dim = actual(dim));
            Ok(output)
        };
        outputs.into_iter().map(renamed).collect()
    }
}

/// `input` as the graph expects it: with the traced dims last.
fn arrange<'a>(input: &'a Tensor, traced: &Node, number: usize) -> Result<Cow<'a, Tensor>> {
    let (own, expected) = (&input.levels, &traced.levels);
    let fits = own.shape == expected.shape && expected.dims.iter().all(|dim| own.dims.contains(dim));
    ensure!(fits, ShapeMismatch, "input {number} has {own}, but the function was traced with {expected}");
    ensure!(
        input.dtype == traced.dtype,
        DType,
        "input {number} is {}, but the function was traced with {}",
        input.dtype,
        traced.dtype
    );
    ensure!(
        input.chop() == traced.marks.carried,
        ChopMismatch,
        "input {number} does not carry the chop that the function was traced with"
    );
    if own.dims.ends_with(&expected.dims) {
        return Ok(Cow::Borrowed(input));
    }
    let dims = own.dims.iter().filter(|dim| !expected.dims.contains(dim)).chain(&expected.dims).cloned().collect();
    let view = broadcast(NodeData::leaf(input).into(), Levels { dims, shape: own.shape.clone() }, Site::caller())?;
    Expr::from(view).eval().map(Cow::Owned)
}
