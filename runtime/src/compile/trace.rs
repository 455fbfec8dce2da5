//! Runs a user's function on stand-ins for its inputs.

use crate::error::{Result, ensure};
use crate::expr::{Expr, settle};
use crate::graph::{FrameId, Identity, Node, NodeData};
use crate::tensor::{Marks, Tensor};

pub(crate) struct Trace<'a> {
    /// Each that can be is a variable.
    pub inputs: Vec<Node>,
    pub outputs: Vec<Node>,
    /// Borrows the tensors. The function does not get it, so it cannot evaluate an input and cut the graph there.
    pub frame: FrameId,
    _borrowed: &'a [&'a Tensor],
}

impl<'a> Trace<'a> {
    pub fn new(function: impl FnOnce(&[Expr]) -> Vec<Expr>, tensors: &'a [&'a Tensor]) -> Result<Self> {
        let frame = FrameId::fresh();
        let input = |tensor: &&Tensor| {
            let dtype = tensor.dtype;
            crate::limits::check_rank(tensor.levels.rank())?;
            let mut leaf =
                NodeData::borrowed(frame, tensor.address, tensor.strides.clone(), tensor.levels.clone(), dtype);
            // A later input need not be rounded just because this one happens to be.
            leaf.marks = Marks { carried: tensor.marks.carried, rounded: None };
            Ok(Node::from(leaf).alias(if dtype.is_discrete() { Identity::Label } else { Identity::Variable }))
        };
        let inputs = tensors.iter().map(input).collect::<Result<Vec<Node>>>()?;
        let outputs = function(&inputs.iter().cloned().map(Expr::from).collect::<Vec<_>>());
        let outputs = outputs.into_iter().map(|output| output.into_node().map(settle)).collect::<Result<_>>()?;
        Ok(Self { inputs, outputs, frame, _borrowed: tensors })
    }

    /// As `new`, where every input must be a variable.
    pub fn of_variables(function: impl FnOnce(&[Expr]) -> Vec<Expr>, tensors: &'a [&'a Tensor]) -> Result<Self> {
        for (number, dtype) in tensors.iter().map(|tensor| tensor.dtype).enumerate() {
            ensure!(
                !dtype.is_discrete(),
                DType,
                "input {number} is {dtype}, which has no derivative; convert it to a float, or capture it"
            );
        }
        Self::new(function, tensors)
    }
}
