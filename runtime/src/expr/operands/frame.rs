//! Borrowing arrays for the length of one evaluation.

use std::cell::OnceCell;
use std::marker::PhantomData;

use super::expression::Expr;
use crate::dtype::DType;
use crate::error::Result;
use crate::expr::nodes::item::{Border, Item, ItemKind};
use crate::expr::nodes::{Affine, materialize, would_hinder_writes};
use crate::graph::{FrameId, Node, NodeData, Op};
use crate::limits::{check_rank, element_count};
use crate::tensor::{Levels, Strides};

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

    pub(crate) fn id(&self) -> FrameId {
        *self.id.get_or_init(FrameId::fresh)
    }

    pub(crate) fn ids(&self) -> &[FrameId] {
        self.id.get().map_or(&[], std::slice::from_ref)
    }

    /// A leaf over memory that the caller has borrowed for `'a`.
    pub(crate) fn leaf(&self, address: isize, levels: Levels, strides: Strides, dtype: DType) -> Result<Node> {
        check_rank(levels.rank())?;
        let node: Node = NodeData::borrowed(self.id(), address, strides, levels, dtype).into();
        if self.copies { copied(node, self.ids()) } else { Ok(node) }
    }

    /// A part of a tensor. An expression that stands alone may be kept, so it must not get in the way of writes.
    #[track_caller]
    #[inline]
    pub(super) fn part_of_tensor(&self, part: Expr) -> Expr {
        if !self.copies {
            return part;
        }
        part.then(|node, _| if would_hinder_writes(&node) { copied(node, &[]) } else { Ok(node) })
    }

    /// `items` of the array that `borrow` reads. Where they are a view of a part, no more than that is copied.
    #[track_caller]
    pub(super) fn part_of_array(&self, items: &[Item], borrow: impl Fn(&Self) -> Expr) -> Expr {
        if self.copies && is_view_of_part(items) {
            let (lender, elements) = (Self::new(), |node: &Node| element_count(&node.levels.sizes()?));
            let whole = borrow(&lender);
            if let (Ok(whole), Ok(part)) = (whole.node(), whole.indexed(items).into_node())
                && matches!(part.op, Op::Leaf(_))
                && matches!((elements(&part), elements(&whole)), (Ok(part), Ok(whole)) if part < whole)
            {
                return Expr::from(part).then(|part, _| copied(part, lender.ids()));
            }
        }
        borrow(self).indexed(items)
    }
}

/// Whether `items` make a view, that may leave some entries out.
fn is_view_of_part(items: &[Item]) -> bool {
    let mut leaves_out = false;
    for item in items {
        match &item.0 {
            ItemKind::Pick(_) | ItemKind::Slice(_) => leaves_out = true,
            ItemKind::Computed(index, Border::Fail) if Affine::of(index).is_some() => leaves_out = true,
            ItemKind::Computed(..) | ItemKind::Mask(_) => return false,
            _ => {}
        }
    }
    leaves_out
}

fn copied(node: Node, frames: &[FrameId]) -> Result<Node> {
    Ok(NodeData::leaf(&materialize(node, frames)?).into())
}
