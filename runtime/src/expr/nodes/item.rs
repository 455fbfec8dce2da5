//! The items of an index.

use crate::dim::{Dim, DimList};
use crate::error::{Error, Result, ensure};
pub(crate) use crate::graph::Border;
use crate::graph::Node;
use crate::tensor::Shape;

/// One item of an index. Dims, packs, integers, ranges and tensors become one by [`Item::of`].
///
/// ```
/// # use dimprec::{Item, prelude::*};
/// let x = tensor![[1, 2, 3], [4, 5, 6]];
/// let items = vec![Item::of(-1), Item::stepped(.., -1)];
/// assert_eq!(x.at(items).eval()?.to_vec::<i64>()?, [6, 5, 4]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Item(pub(crate) ItemKind);

#[derive(Clone)]
pub(crate) enum ItemKind {
    Dim(Dim),
    Pack(Vec<Dim>),
    List(DimList),
    Pick(i64),
    Slice(Slice),
    Ellipsis,
    NewAxis,
    Computed(Node, Border),
    /// The shape of a mask, and the indices of its true entries along each axis.
    Mask(Box<(Shape, Vec<Node>)>),
    Failed(Error),
}

#[derive(Clone, Copy)]
pub(crate) struct Slice {
    pub start: Option<i64>,
    pub end: Option<i64>,
    pub is_inclusive: bool,
    pub step: i64,
}

impl Slice {
    /// The first index, the step and the count on an axis of length `len`, by NumPy's rules.
    pub fn on(self, len: usize) -> Result<(i64, i64, usize)> {
        ensure!(self.step != 0, ZeroStep, "a slice cannot have step 0");
        let (len, step) = (len as i128, i128::from(self.step));
        let (first, last) = if step > 0 { (0, len) } else { (len - 1, -1) };
        let place = |bound: i64, past: i128| {
            (i128::from(bound) + if bound < 0 { len } else { 0 } + past).clamp(first.min(last), first.max(last))
        };
        let start = self.start.map_or(first, |start| place(start, 0));
        let end = self.end.map_or(last, |end| place(end, if self.is_inclusive { step.signum() } else { 0 }));
        let count = ((end - start + step - step.signum()) / step).max(0) as usize;
        Ok(if count == 0 { (0, 1, 0) } else { (start as i64, self.step, count) })
    }
}
