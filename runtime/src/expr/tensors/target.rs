//! What can be assigned to: tensors, ndarray arrays and views, and slices.

use std::sync::Arc;

use ndarray::{ArrayRef, ArrayViewMut1, Dimension};

use super::assign::{Assign, Assignment, Chain, follow};
use crate::dtype::{DType, Element};
use crate::error::{Result, Site};
use crate::expr::nodes::item::Item;
use crate::expr::operands::{Frame, IntoExpr, Items};
use crate::tensor::{Levels, Strides, Tensor, is_one_to_one};

/// The left side of an assignment in `dims!`.
pub trait Target {
    /// Sizes the dims of the index, so that the right side can infer from them. Any error is met again later.
    fn size_assigned_dims(&self, chain: &Chain);

    /// Writes, or fails and writes nothing.
    fn run_assignment(&mut self, assignment: Assignment, frame: &Frame) -> Result<()>;
}

fn size_dims(shape: &[usize], chain: &[Vec<Item>]) {
    let leaf = Frame::new().leaf(0, Levels::positional(shape), Strides::from_elem(0, shape.len()), DType::Bool);
    let _ = leaf.and_then(|leaf| follow(leaf, chain, Site::caller()));
}

impl Target for Tensor {
    fn size_assigned_dims(&self, chain: &Chain) {
        size_dims(self.shape(), chain);
    }

    fn run_assignment(&mut self, mut assignment: Assignment, frame: &Frame) -> Result<()> {
        // The right side may be all that shares the memory.
        if Arc::get_mut(&mut self.storage).is_none() {
            assignment = assignment.detached(frame);
        }
        let is_shared = Arc::get_mut(&mut self.storage).is_none();
        if is_shared || !is_one_to_one(&self.sizes(), &self.strides) {
            *self = self.copied().map_err(|error| error.at(assignment.site))?;
            let bytes = self.len() * self.dtype.size();
            if is_shared && let Some(storage) = Arc::get_mut(&mut self.storage) {
                storage.contest(bytes);
            }
        }
        let own = Frame::new();
        let target = own
            .leaf(self.address, self.levels.clone(), self.strides.clone(), self.dtype)?
            .with(|leaf| leaf.marks = self.marks);
        self.marks.rounded = self.marks.rounded.filter(|_| self.marks.rounded == self.marks.carried);
        // SAFETY: nothing else holds the storage, and the layout is one to one.
        unsafe { assignment.write(target, own.id(), frame) }
    }
}

impl<T: Element, D: Dimension> Target for ArrayRef<T, D> {
    fn size_assigned_dims(&self, chain: &Chain) {
        size_dims(self.shape(), chain);
    }

    fn run_assignment(&mut self, assignment: Assignment, frame: &Frame) -> Result<()> {
        let (own, address) = (Frame::new(), self.as_mut_ptr() as isize);
        let target =
            own.leaf(address, Levels::positional(self.shape()), Strides::from_slice(self.strides()), T::DTYPE)?;
        // SAFETY: a mutable array is one to one, and `frame` cannot have borrowed what is borrowed mutably here.
        unsafe { assignment.write(target, own.id(), frame) }
    }
}

impl<T: Element> Target for [T] {
    fn size_assigned_dims(&self, chain: &Chain) {
        size_dims(&[self.len()], chain);
    }

    fn run_assignment(&mut self, assignment: Assignment, frame: &Frame) -> Result<()> {
        ArrayViewMut1::from(self).run_assignment(assignment, frame)
    }
}

/// The first item picks the tensor.
impl Target for [Tensor] {
    fn size_assigned_dims(&self, chain: &Chain) {
        let mut chain = chain.clone();
        if let Ok(position) = take_pick(&mut chain, self.len(), &Frame::new()) {
            self[position].size_assigned_dims(&chain);
        }
    }

    fn run_assignment(&mut self, mut assignment: Assignment, frame: &Frame) -> Result<()> {
        let position =
            take_pick(&mut assignment.chain, self.len(), frame).map_err(|error| error.at(assignment.site))?;
        self[position].run_assignment(assignment, frame)
    }
}

fn take_pick(chain: &mut Chain, len: usize, frame: &Frame) -> Result<usize> {
    let position = Item::pick(chain.first().map_or(&[], Vec::as_slice), len, frame)?;
    chain[0].remove(0);
    Ok(position)
}

impl Tensor {
    /// `self[items] = value`, or a compound form of it. The value sees the old contents.
    ///
    /// ```
    /// # use dimprec::{Assign, prelude::*};
    /// let mut counts = DType::I64.zeros(3)?;
    /// counts.assign(tensor![2, 0, 2], Assign::Add, 1)?;
    /// assert_eq!(counts.to_vec::<i64>()?, [1, 0, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the index is bad, or the value does not fit the target's axes or dtype. Nothing is written then.
    #[track_caller]
    pub fn assign(&mut self, items: impl Items, operator: Assign, value: impl IntoExpr) -> Result<()> {
        self.assign_through(&[items], operator, value)
    }

    /// As [`assign`](Self::assign), through a chain of indices such as `self[first][second]`.
    ///
    /// # Errors
    /// As there.
    #[track_caller]
    pub fn assign_through(&mut self, chain: &[impl Items], operator: Assign, value: impl IntoExpr) -> Result<()> {
        let chain = chain.iter().map(|items| items.to_items().into_vec()).collect();
        self.run_assignment(Assignment::new(chain, operator, value.into_expr()), &Frame::new())
    }

    /// Sets every element to `value`.
    ///
    /// # Errors
    /// As [`assign`](Self::assign).
    #[track_caller]
    pub fn fill(&mut self, value: impl IntoExpr) -> Result<()> {
        self.assign((), Assign::Set, value)
    }

    /// Sets the elements to those of `source`, which is broadcast.
    ///
    /// # Errors
    /// As [`assign`](Self::assign).
    #[track_caller]
    pub fn copy_from(&mut self, source: impl IntoExpr) -> Result<()> {
        self.fill(source)
    }
}
