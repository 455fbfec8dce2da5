//! A Jacobian that is traced once and evaluated for many inputs.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::batch::passed_along;
use super::choices::{Cost, Elimination};
use super::eliminate::{Block, differentiate};
use crate::compile::{Function, Trace, rebatch};
use crate::diff::reverse::{Arithmetic, gradient_type};
use crate::dim::Dim;
use crate::dtype::DType;
use crate::error::{Result, Site, blaming, ensure, error};
use crate::expr::{Expr, Math, Structure, settle};
use crate::formula::borders::with_gathers;
use crate::graph::{Context, FrameId, Identity, Node, NodeData};
use crate::precision::Mixed;
use crate::sparse::{Linear, Listed, SparseTensor};
use crate::tensor::{Shape, Strides, Tensor};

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
    /// From inputs with only the dims that the function itself works on, to the values of each block that is not 0.
    values: Function,
    layout: Arc<Layout>,
    cost: Cost,
    order: Vec<usize>,
}

#[derive(Debug)]
struct Layout {
    /// The positional shapes of the outputs, and of the inputs.
    shapes: [Vec<Shape>; 2],
    /// By output and input.
    blocks: BTreeMap<(usize, usize), BlockLayout>,
    zero: Tensor,
}

#[derive(Debug)]
enum BlockLayout {
    /// The number of its values, and its out and primal axes.
    Linear(usize, Vec<Dim>, Vec<Dim>),
    /// The number of its rows, which its columns and its values follow.
    Listed(usize),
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
        let context = Context::here(Site::caller());
        blaming(|| {
            let mut trace = Trace::of_variables(function, inputs)?;
            trace.outputs = with_gathers(&trace.outputs)?;
            Self::of(&trace, &elimination, context)
        })
    }

    fn of(trace: &Trace, elimination: &Elimination, context: Context) -> Result<Self> {
        // The products of slopes are not the user's matrix products.
        let _scope =
            context.settings.with_mixed(Mixed { promote: context.settings.promote(), ..Mixed::default() }).enter();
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
            let (layout, block) = match block {
                Block::Linear(Linear { out, primal, values: own }) => {
                    (BlockLayout::Linear(values.len(), out, primal), own)
                }
                Block::Listed(Listed { rows, columns, values: own }) => {
                    values.extend([rows.into_node()?, columns.into_node()?]);
                    (BlockLayout::Listed(values.len() - 2), Some(own))
                }
            };
            blocks.insert((output, input), layout);
            let dims = [&outputs[output], &inputs[input]].map(|node| &node.levels.dims[..]);
            // A slope that nothing has multiplied is not rounded yet.
            let dtype = dtype.promote(outputs[output].dtype);
            let block = block.unwrap_or_else(|| 1.0.into());
            let block = settle(block.to(block.dtype()?.promote(dtype)).into_node()?);
            let rounded = Arithmetic::new(context, dtype, false).result(&block.into());
            values.push(Expr::from(rounded.into_node()).expand(dims).into_node()?);
        }
        let shapes = [&outputs, &inputs].map(|nodes| nodes.iter().map(|node| node.levels.shape.clone()).collect());
        let layout = Arc::new(Layout { shapes, blocks, zero: dtype.scalar(0)? });
        Ok(Self { values: Function::new(inputs, values), layout, cost: derivatives.cost, order: derivatives.order })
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
        blaming(|| {
            let call = self.values.prepare(inputs)?;
            Ok(Blocks { layout: self.layout.clone(), values: call.run()?, batch: call.batch.dims.to_vec() })
        })
    }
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
        self.try_get(output, input).unwrap_or_else(SparseTensor::missing)
    }

    /// As [`get`](Self::get), with the error at once.
    ///
    /// # Errors
    /// If there is no such output or input.
    #[track_caller]
    pub fn try_get(&self, output: usize, input: usize) -> Result<SparseTensor> {
        blaming(|| self.block(output, input))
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
            Some(BlockLayout::Linear(number, out, primal)) => (&self.values[*number], out.clone(), primal.clone()),
            Some(&BlockLayout::Listed(first)) => {
                let [rows, columns, values] = [0, 1, 2].map(|part| self.values[first + part].clone());
                return Ok(SparseTensor::from_list(
                    axes(out),
                    axes(primal),
                    (rows, columns, values.expand(&self.batch).eval()?),
                ));
            }
            None => (zero, axes(out), axes(primal)),
        };
        Ok(SparseTensor::from_parts(out, primal, Some(values.expand(&self.batch).eval()?)))
    }
}
