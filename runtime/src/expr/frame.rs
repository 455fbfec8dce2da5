//! Borrowing arrays for the length of one evaluation.

use std::cell::OnceCell;
use std::marker::PhantomData;

use super::item::{Item, ToItem};
use super::operand::Operand;
use super::{Expr, cast};
use crate::dtype::DType;
use crate::error::{Result, blaming};
use crate::exec;
use crate::graph::{FrameId, Node, NodeData, Op};
use crate::tensor::{Block, Levels, Strides, Tensor};

/// Lets expressions read borrowed arrays in place. `dims!` makes one for its body.
///
/// An [`Expr`] over a borrowed array can be evaluated only through the frame that borrowed it.
///
/// ```
/// # use dimprec::{Frame, ndarray::array, prelude::*};
/// let a = array![[1.0, 2.0], [3.0, 4.0]];
/// let frame = Frame::new();
/// let sums = frame.eval(frame.operand(a.t()).sum(1))?;
/// assert_eq!(sums.to_vec::<f64>()?, [4.0, 6.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug, Default)]
pub struct Frame<'a> {
    /// Given out when the first array is borrowed.
    id: OnceCell<FrameId>,
    copies: bool,
    /// Invariant, so that each borrow lasts for every later use of the frame.
    borrows: PhantomData<fn(&'a ()) -> &'a ()>,
}

impl<'a> Frame<'a> {
    /// A frame that has borrowed nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// A frame that copies each array, so that its expressions stand alone.
    pub fn copying() -> Self {
        Self { copies: true, ..Self::default() }
    }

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

    pub(crate) fn id(&self) -> FrameId {
        *self.id.get_or_init(FrameId::fresh)
    }

    pub(crate) fn ids(&self) -> &[FrameId] {
        self.id.get().map_or(&[], std::slice::from_ref)
    }

    /// A leaf over memory that the caller has borrowed for `'a`.
    pub(super) fn leaf(&self, address: isize, levels: Levels, strides: Strides, dtype: DType) -> Result<Node> {
        crate::limits::check_rank(levels.rank())?;
        let node: Node = NodeData::borrowed(self.id(), address, strides, levels, dtype).into();
        if self.copies { Ok(NodeData::leaf(&materialize(node, self.ids())?).into()) } else { Ok(node) }
    }
}

/// Gives weak values the type that they take when they meet no tensor.
#[inline]
pub(crate) fn settle(node: Node) -> Result<Node> {
    if node.weak.is_none() {
        return Ok(node);
    }
    super::plainly(|| cast(&node, cast::settled_type(&node), std::panic::Location::caller()))
}

/// The values of `node`; a view costs nothing.
#[inline]
pub(crate) fn evaluate(node: Node, frames: &[FrameId]) -> Result<Tensor> {
    let node = settle(node)?;
    if matches!(node.op, Op::Leaf(_))
        && let Some(view) = node.as_tensor()
    {
        Ok(view)
    } else {
        materialize(node, frames)
    }
}

/// The values of `node`, in its own dtype and in new row-major memory.
#[inline]
pub(crate) fn materialize(node: Node, frames: &[FrameId]) -> Result<Tensor> {
    let mut output = Block::default();
    exec::evaluate(std::slice::from_ref(&node), frames, |block| output = block)?;
    exec::tensor_of(output, &node)
}

pub(crate) fn evaluate_all(exprs: impl IntoIterator<Item = Expr>, frames: &[FrameId]) -> Result<Vec<Tensor>> {
    let nodes = exprs.into_iter().map(|expr| settle(expr.into_node()?)).collect::<Result<Vec<_>>>()?;
    let pending: Vec<Node> = nodes.iter().filter(|node| node.as_tensor().is_none()).cloned().collect();
    let mut computed = std::collections::VecDeque::new();
    exec::evaluate(&pending, frames, |block| computed.push_back(block))?;
    nodes
        .iter()
        .map(|node| {
            node.as_tensor().map_or_else(|| exec::tensor_of(computed.pop_front().unwrap_or_default(), node), Ok)
        })
        .collect()
}

/// What a frame evaluates: an [`Expr`], or a tuple or `Vec` of them.
#[diagnostic::on_unimplemented(message = "the result of `dims!` must be an expression, or a tuple of up to 12")]
pub trait Outputs {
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

/// Calls `$callback` for tuples of 1 to 12, with a type name and an index for each member.
macro_rules! for_tuples {
    ($callback:ident) => {
        $crate::expr::for_tuples!(@grow $callback [A 0] B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11);
    };
    (@grow $callback:ident [$($name:ident $index:tt),+] $($next:ident $next_index:tt $($rest:tt)*)?) => {
        $callback!($($name $index),+);
        $crate::expr::for_tuples!(@next $callback [$($name $index),+] $($next $next_index $($rest)*)?);
    };
    (@next $callback:ident [$($done:tt)+]) => {};
    (@next $callback:ident [$($done:tt)+] $next:ident $next_index:tt $($rest:tt)*) => {
        $crate::expr::for_tuples!(@grow $callback [$($done)+, $next $next_index] $($rest)*);
    };
}

pub(crate) use for_tuples;

for_tuples!(tuple_outputs);
