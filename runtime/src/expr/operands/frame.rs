//! Borrowing arrays for the length of one evaluation.

use std::cell::OnceCell;
use std::marker::PhantomData;

use crate::dtype::DType;
use crate::error::Result;
use crate::expr::nodes::materialize;
use crate::graph::{FrameId, Node, NodeData};
use crate::tensor::{Levels, Strides};

/// Lets expressions read borrowed arrays in place. `dims!` makes one for its body.
///
/// An [`Expr`](crate::Expr) over a borrowed array can be evaluated only through the frame that borrowed it.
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

    pub(crate) fn id(&self) -> FrameId {
        *self.id.get_or_init(FrameId::fresh)
    }

    pub(crate) fn ids(&self) -> &[FrameId] {
        self.id.get().map_or(&[], std::slice::from_ref)
    }

    /// A leaf over memory that the caller has borrowed for `'a`.
    pub(crate) fn leaf(&self, address: isize, levels: Levels, strides: Strides, dtype: DType) -> Result<Node> {
        crate::limits::check_rank(levels.rank())?;
        let node: Node = NodeData::borrowed(self.id(), address, strides, levels, dtype).into();
        if self.copies { Ok(NodeData::leaf(&materialize(node, self.ids())?).into()) } else { Ok(node) }
    }
}
