//! Reading operands through a frame, and evaluating its results together.

use super::expression::Expr;
use super::frame::Frame;
use super::items::ToItem;
use super::source::Operand;
use crate::cpu;
use crate::error::{Result, blaming};
use crate::expr::axes::for_tuples;
use crate::expr::nodes::item::Item;
use crate::expr::nodes::{as_view, evaluate, settle};
use crate::graph::{FrameId, Node};
use crate::sealed::Sealed;
use crate::tensor::Tensor;

impl<'a> Frame<'a> {
    /// An operand as an expression.
    #[track_caller]
    #[inline]
    pub fn operand(&self, operand: impl Operand<'a>) -> Expr {
        operand.read_in(self)
    }

    /// An index item.
    #[track_caller]
    #[inline]
    pub fn item(&self, item: &'a (impl ToItem + ?Sized)) -> Item {
        item.to_item_in(self)
    }

    /// `source[items]`.
    #[track_caller]
    #[inline]
    pub fn index(&self, source: impl Operand<'a>, items: &[Item]) -> Expr {
        source.read_indexed_in(self, items)
    }

    /// Computes an expression, or a tuple of them with their shared work done once.
    ///
    /// # Errors
    /// As [`Expr::eval`].
    #[track_caller]
    #[inline]
    pub fn eval<T: Outputs>(&self, outputs: T) -> Result<T::Tensors> {
        outputs.evaluate_in(self)
    }
}

pub(crate) fn evaluate_all(exprs: impl IntoIterator<Item = Expr>, frames: &[FrameId]) -> Result<Vec<Tensor>> {
    let nodes = exprs.into_iter().map(|expr| expr.into_node().map(settle)).collect::<Result<Vec<_>>>()?;
    let pending: Vec<Node> = nodes.iter().filter(|node| as_view(node).is_none()).cloned().collect();
    let mut computed = std::collections::VecDeque::new();
    cpu::evaluate(&pending, frames, |tensor| computed.push_back(tensor))?;
    Ok(nodes.iter().filter_map(|node| as_view(node).or_else(|| computed.pop_front())).collect())
}

/// What a frame evaluates: an [`Expr`], or a tuple or `Vec` of them.
#[diagnostic::on_unimplemented(message = "the result of `dims!` must be an expression, or a tuple of up to 12")]
pub trait Outputs: Sealed {
    /// The same arrangement of tensors.
    type Tensors;

    #[doc(hidden)]
    #[track_caller]
    fn evaluate_in(self, frame: &Frame) -> Result<Self::Tensors>;
}

impl Outputs for Expr {
    type Tensors = Tensor;

    fn evaluate_in(self, frame: &Frame) -> Result<Tensor> {
        blaming(|| evaluate(self.into_node()?, frame.ids()))
    }
}

impl Outputs for Vec<Expr> {
    type Tensors = Vec<Tensor>;

    fn evaluate_in(self, frame: &Frame) -> Result<Vec<Tensor>> {
        blaming(|| evaluate_all(self, frame.ids()))
    }
}

macro_rules! tuple_outputs {
    ($($name:ident $index:tt),+) => {
        impl<$($name: Into<Expr>),+> Outputs for ($($name,)+) {
            type Tensors = ($(tuple_outputs!(@tensor $name),)+);

            fn evaluate_in(self, frame: &Frame) -> Result<Self::Tensors> {
                let tensors = vec![$(self.$index.into()),+].evaluate_in(frame)?;
                Ok(($(tensors[$index].clone(),)+))
            }
        }
    };
    (@tensor $name:ident) => { Tensor };
}

for_tuples!(tuple_outputs);
