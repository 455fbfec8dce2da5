//! Derivatives, by eliminating the vertices of the expression graph.

mod batch;
mod edge;
mod eliminate;
mod jacobian;
mod order;
mod partials;
mod position;
mod search;
mod term;
mod trace;

pub use jacobian::{Blocks, Jacobian};

use crate::error::{Result, blaming, ensure};
use crate::expr::{Expr, IntoExpr, Math, Positional, Structure, evaluate_all, plainly};
use crate::tensor::Tensor;
use trace::Trace;

/// The order in which to eliminate vertices. They are numbered from 1 as the traced function makes them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Elimination {
    /// Rising order, which is forward mode.
    Forward,
    /// Falling order, which is reverse mode.
    Reverse,
    /// Always the vertex that is cheapest now; in a tie, the highest.
    Markowitz,
    /// The cheapest order that a seeded search of bounded length finds. It is never dearer than the three above.
    Search,
    /// These vertices, which must be all but the outputs.
    Order(Vec<usize>),
}

/// The arithmetic of an elimination, for one entry of a batch. Computing the partial derivatives is not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// Multiplications. Those by +1 and -1 count, though they are not executed.
    pub muls: usize,
    /// Additions of edges that meet.
    pub adds: usize,
}

/// The value of a loss, and its gradient with respect to each input.
///
/// A loss that carries a dim gives a gradient for each entry of it. What `loss` captures is constant.
///
/// ```
/// # use dimprec::prelude::*;
/// let w = tensor![1.0, 2.0];
/// let (loss, gradients) = grad(|x: &[Expr]| expr!(|i| (x[0][i] * x[0][i]).sum(i)), &[&w])?;
/// assert_eq!(loss.item::<f32>()?, 5.0);
/// assert_eq!(gradients[0].to_vec::<f32>()?, [2.0, 4.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If the loss fails or has more than one value, or an input is not a real float tensor.
#[track_caller]
pub fn grad<T: IntoExpr>(loss: impl FnOnce(&[Expr]) -> T, inputs: &[&Tensor]) -> Result<(Tensor, Vec<Tensor>)> {
    blaming(|| gradients(&Trace::new(|inputs| vec![loss(inputs).into_expr()], inputs)?))
}

fn gradients(trace: &Trace) -> Result<(Tensor, Vec<Tensor>)> {
    let (loss, shape) = (&trace.outputs[0], &trace.outputs[0].levels.shape);
    ensure!(
        shape.iter().all(|&size| size == 1),
        ShapeMismatch,
        "a loss is one value, not the shape {shape:?}; sum it, or use `Jacobian`"
    );
    let mut blocks = eliminate::differentiate(&trace.inputs, &trace.outputs, &Elimination::Reverse)?.blocks;
    let mut results = vec![Expr::from(loss.clone())];
    for (number, input) in trace.inputs.iter().enumerate() {
        let dense = blocks
            .remove(&(0, number))
            .map_or_else(|| plainly(|| Expr::from(0.0)), |block| block.dense().reshape(&input.levels.shape[..]));
        let dims: Vec<_> = input.levels.dims.iter().chain(&loss.levels.dims).cloned().collect();
        let mut levels = dense.expand(dims).into_node()?.levels.clone();
        levels.shape = input.levels.shape.clone();
        let typed = dense.to(trace::derivative_type(input.dtype));
        results.push(crate::expr::broadcast(typed.into_node()?, levels, std::panic::Location::caller())?.into());
    }
    let mut tensors = evaluate_all(results, &[trace.frame])?;
    Ok((tensors.remove(0), tensors))
}
