//! A Jacobian that is traced once and evaluated for many inputs.

use std::collections::BTreeMap;
use std::fmt;
use std::panic::Location;
use std::sync::{Arc, Mutex, PoisonError};

use super::batch::{passed_along, rebatch};
use super::choices::{Cost, Elimination};
use super::eliminate::differentiate;
use crate::cpu::Prepared;
use crate::diff::reverse::{Arithmetic, gradient_type};
use crate::diff::trace::Trace;
use crate::dim::Dim;
use crate::dtype::DType;
use crate::error::{Result, blaming, ensure, error};
use crate::expr::{Expr, Math, Structure, settle};
use crate::graph::{Context, FrameId, Identity, Node, NodeData, broadcast, rename};
use crate::sparse::SparseTensor;
use crate::tensor::{Levels, Shape, Strides, Tensor};

/// How many layouts of the inputs keep their plan.
const PLANS: usize = 8;

/// The derivatives of a function's outputs with respect to its inputs, planned once as fused kernels.
///
/// ```
/// # use dimprec::prelude::*;
/// let (w, v) = (tensor![[1.0, 2.0], [3.0, 4.0]], tensor![0.0, 0.0]);
/// let f = |x: &[Expr]| vec![expr!(|i, j| (x[0][i, j] * x[1][j]).sum(j).tanh().order(i))];
/// let jacobian = Jacobian::trace(f, &[&w, &v], Elimination::Markowitz)?;
/// let blocks = jacobian.eval(&[&w, &v])?;
/// assert_eq!(blocks.get(0, 1).dense()?.to_vec::<f32>()?, [1.0, 2.0, 3.0, 4.0]);
/// # Ok::<(), Error>(())
/// ```
pub struct Jacobian {
    /// Stand-ins, with only the dims that the function itself works on.
    inputs: Vec<Node>,
    /// The values of each block that is not 0.
    values: Vec<Node>,
    layout: Arc<Layout>,
    cost: Cost,
    order: Vec<usize>,
    /// The latest first.
    plans: Mutex<Vec<Arc<Planned>>>,
}

#[derive(Debug)]
struct Layout {
    /// The positional shapes of the outputs, and of the inputs.
    shapes: [Vec<Shape>; 2],
    /// By output and input.
    blocks: BTreeMap<(usize, usize), BlockLayout>,
    zero: Tensor,
}

/// The number of a block's values, and its out and primal axes.
type BlockLayout = (usize, Vec<Dim>, Vec<Dim>);

struct Planned {
    /// For each dim of each input, which of `batch` it is, if it is one.
    pattern: Vec<Option<usize>>,
    batch: Vec<Dim>,
    prepared: Prepared,
}

/// The blocks of an evaluated [`Jacobian`].
#[derive(Clone, Debug)]
pub struct Blocks {
    layout: Arc<Layout>,
    values: Vec<Tensor>,
    /// The inputs' batch dims, which every block carries.
    batch: Vec<Dim>,
}

impl Jacobian {
    /// Differentiates `function` at inputs like these. What it captures is constant, and the derivative's own
    /// arithmetic takes the settings in force here.
    ///
    /// # Errors
    /// If the function fails, an input is not a real float tensor, or an `Order` does not list the vertices.
    #[track_caller]
    pub fn trace(
        function: impl FnOnce(&[Expr]) -> Vec<Expr>,
        inputs: &[&Tensor],
        elimination: Elimination,
    ) -> Result<Self> {
        let context = Context::here(Location::caller());
        blaming(|| Self::of(&Trace::new(function, inputs)?, &elimination, context))
    }

    fn of(trace: &Trace, elimination: &Elimination, context: Context) -> Result<Self> {
        for (number, dtype) in trace.inputs.iter().map(|input| input.dtype).enumerate() {
            ensure!(
                !dtype.is_complex(),
                DType,
                "input {number} is {dtype}, and a `Jacobian` is of real values; use `gradient` or `tangent` for complex ones"
            );
        }
        // No frame that has this id is ever evaluated, so the stand-ins need no memory.
        let (batch, frame) = (passed_along(&trace.inputs, &trace.outputs)?, FrameId::fresh());
        let stand_in = |input: &Node| {
            let mut levels = input.levels.clone();
            levels.dims.retain(|dim| !batch.contains(dim));
            let mut leaf =
                NodeData::borrowed(frame, 0, Strides::from_elem(0, levels.rank()), levels.clone(), input.dtype);
            (leaf.marks, leaf.serial) = (input.marks, input.inputs[0].serial);
            Node::from(leaf).alias(Identity::Variable).with(|alias| alias.serial = input.serial)
        };
        let inputs: Vec<Node> = trace.inputs.iter().map(stand_in).collect();
        let outputs = rebatch(
            &trace.outputs,
            &trace.inputs.iter().map(Node::id).zip(inputs.iter().cloned()).collect(),
            &batch,
            &[],
        )?;
        let derivatives = differentiate(&inputs, &outputs, elimination, context)?;

        let dtype = inputs.iter().map(|input| input.dtype).reduce(DType::promote).unwrap_or(DType::F32);
        let dtype = gradient_type(dtype, &context.settings);
        let (mut values, mut blocks) = (Vec::new(), BTreeMap::new());
        for ((output, input), block) in derivatives.blocks {
            blocks.insert((output, input), (values.len(), block.out, block.primal));
            let dims = [&outputs[output], &inputs[input]].map(|node| &node.levels.dims[..]);
            // A slope that nothing has multiplied is not rounded yet.
            let dtype = dtype.promote(outputs[output].dtype);
            let block = block.values.unwrap_or_else(|| 1.0.into());
            let block = settle(block.to(block.dtype()?.promote(dtype)).into_node()?);
            let rounded = Arithmetic::new(context, dtype, false).result(&block.into());
            values.push(Expr::from(rounded.into_node()).expand(dims).into_node()?);
        }
        let shapes = [&outputs, &inputs].map(|nodes| nodes.iter().map(|node| node.levels.shape.clone()).collect());
        let layout = Arc::new(Layout { shapes, blocks, zero: dtype.scalar(0)? });
        Ok(Self { inputs, values, layout, cost: derivatives.cost, order: derivatives.order, plans: Mutex::default() })
    }

    /// The arithmetic that the elimination takes.
    pub fn cost(&self) -> Cost {
        self.cost
    }

    /// The vertices in the order that they were eliminated, as [`Elimination::Order`] takes them.
    pub fn order(&self) -> &[usize] {
        &self.order
    }

    /// Computes every block at `inputs`. Any dims that they carry give one Jacobian per entry.
    ///
    /// # Errors
    /// If the inputs differ from the traced ones in number, dtype, shape or chop.
    #[track_caller]
    pub fn eval(&self, inputs: &[&Tensor]) -> Result<Blocks> {
        blaming(|| self.blocks(inputs))
    }

    fn blocks(&self, inputs: &[&Tensor]) -> Result<Blocks> {
        ensure!(
            inputs.len() == self.inputs.len(),
            ShapeMismatch,
            "the function was traced with {} inputs, not {}",
            self.inputs.len(),
            inputs.len()
        );
        let (mut batch, mut pattern) = (Levels::default(), Vec::new());
        let arranged = inputs
            .iter()
            .zip(&self.inputs)
            .enumerate()
            .map(|(number, (input, traced))| arrange(input, traced, number))
            .collect::<Result<Vec<_>>>()?;
        for (input, traced) in arranged.iter().zip(&self.inputs) {
            pattern.extend(
                input
                    .dims()
                    .iter()
                    .map(|dim| (!traced.levels.dims.contains(dim)).then(|| batch.include(dim)))
                    .chain([None]),
            );
        }
        let arranged: Vec<&Tensor> = arranged.iter().map(|input| &**input).collect();
        let mut known = self.plans.lock().unwrap_or_else(PoisonError::into_inner).clone().into_iter();
        let (planned, values) = loop {
            let planned = known
                .find(|planned| planned.pattern == pattern)
                .map_or_else(|| self.plan(&arranged, &batch, &pattern), Ok)?;
            if let Some(values) = planned.prepared.run(&arranged) {
                break (planned, values?);
            }
        };
        let actual =
            |dim: &Dim| planned.batch.iter().position(|own| own == dim).map_or(dim, |at| &batch.dims[at]).clone();
        let renamed = |mut values: Tensor| {
            // A constant of the function may carry a dim of the batch too, and then only the diagonal counts.
            if values.dims().iter().any(|dim| batch.dims.contains(dim)) {
                return Expr::from(rename(NodeData::leaf(&values).into(), actual, Location::caller())?).eval();
            }
            values.levels.dims.iter_mut().for_each(|dim| *dim = actual(dim));
            Ok(values)
        };
        Ok(Blocks {
            layout: self.layout.clone(),
            values: values.into_iter().map(renamed).collect::<Result<_>>()?,
            batch: batch.dims.to_vec(),
        })
    }

    fn plan(&self, inputs: &[&Tensor], actual: &Levels, pattern: &[Option<usize>]) -> Result<Arc<Planned>> {
        let batch: Vec<Dim> = actual.sizes()?.iter().map(|&size| Dim::sized("batch", size)).collect();
        let own = |dim: &Dim| actual.position(dim).map_or(dim, |at| &batch[at]).clone();
        let levels = |input: &Tensor, traced: &Node| {
            let dims =
                input.dims().iter().map(|dim| if traced.levels.dims.contains(dim) { dim.clone() } else { own(dim) });
            Levels { dims: dims.collect(), shape: input.levels.shape.clone() }
        };
        let like: Vec<(&Tensor, Levels)> =
            inputs.iter().zip(&self.inputs).map(|(&input, traced)| (input, levels(input, traced))).collect();
        let prepared = Prepared::new(&like, |placeholders| {
            rebatch(
                &self.values,
                &self.inputs.iter().map(Node::id).zip(placeholders.iter().cloned()).collect(),
                &[],
                &batch,
            )
        })?;
        let planned = Arc::new(Planned { pattern: pattern.to_vec(), batch, prepared });
        let mut plans = self.plans.lock().unwrap_or_else(PoisonError::into_inner);
        plans.truncate(PLANS - 1);
        plans.insert(0, planned.clone());
        Ok(planned)
    }
}

/// `input` as the graph expects it: with the traced dims last.
fn arrange<'a>(input: &'a Tensor, traced: &Node, number: usize) -> Result<std::borrow::Cow<'a, Tensor>> {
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
        return Ok(std::borrow::Cow::Borrowed(input));
    }
    let dims = own.dims.iter().filter(|dim| !expected.dims.contains(dim)).chain(&expected.dims).cloned().collect();
    let view = broadcast(NodeData::leaf(input).into(), Levels { dims, shape: own.shape.clone() }, Location::caller())?;
    Expr::from(view).eval().map(std::borrow::Cow::Owned)
}

impl fmt::Debug for Jacobian {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Jacobian")
            .field("shapes", &self.layout.shapes)
            .field("cost", &self.cost)
            .finish_non_exhaustive()
    }
}

impl Blocks {
    /// The derivative of one output with respect to one input. If there is no such block, using it is an error.
    #[track_caller]
    pub fn get(&self, output: usize, input: usize) -> SparseTensor {
        blaming(|| self.block(output, input)).unwrap_or_else(SparseTensor::missing)
    }

    fn block(&self, output: usize, input: usize) -> Result<SparseTensor> {
        let Layout { shapes: [outputs, inputs], blocks, zero } = &*self.layout;
        let (Some(out), Some(primal)) = (outputs.get(output), inputs.get(input)) else {
            return Err(error!(
                OutOfBounds,
                "there is no block ({output}, {input}) among {} outputs and {} inputs",
                outputs.len(),
                inputs.len()
            ));
        };
        let axes = |shape: &Shape| shape.iter().map(|&size| Dim::sized("axis", size)).collect();
        let (values, out, primal) = match blocks.get(&(output, input)) {
            Some((number, out, primal)) => (&self.values[*number], out.clone(), primal.clone()),
            None => (zero, axes(out), axes(primal)),
        };
        Ok(SparseTensor::from_parts(out, primal, Some(values.expand(&self.batch).eval()?)))
    }
}
