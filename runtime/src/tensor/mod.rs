//! Computed values: storage, levels and layout.

mod arrays;
mod layout;
mod levels;
mod print;
mod storage;

use std::sync::Arc;

pub(crate) use layout::{
    AffineMap, Strides, is_one_to_one, is_row_major, reach, reshaped, row_major, strides_in_order,
};
pub use levels::IntoShape;
pub(crate) use levels::{Dims, Levels, Shape, bind_pack, from_either_end, joined};
pub(crate) use storage::{Block, Storage, vec_with_capacity};

use crate::dim::Dim;
use crate::dtype::{DType, Element};
use crate::error::{Result, blaming, ensure};
use crate::format::Chop;
use crate::limits::{check_rank, element_count};

/// Computed values, with a dtype and levels: first-class dims, and positional axes.
///
/// Clones and views are O(1), and a write never shows in another tensor. Operators and methods build an
/// [`Expr`](crate::Expr), which `eval` runs.
///
/// ```
/// # use dimprec::prelude::*;
/// let a = Tensor::from_vec(vec![1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0], [2, 3])?;
/// let sums = (&a * 2).sum(1).eval()?;
/// assert_eq!(sums.to_vec::<f32>()?, [12.0, 30.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Tensor {
    pub(crate) storage: Arc<Storage>,
    /// The address of the element whose indices are all 0.
    pub(crate) address: isize,
    /// In elements, one per level.
    pub(crate) strides: Strides,
    pub(crate) levels: Levels,
    pub(crate) dtype: DType,
    pub(crate) marks: Marks,
}

/// What is known of how values were rounded.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Marks {
    /// The chop that rounds every result made from them.
    pub carried: Option<Chop>,
    /// A chop that they are results of, and so need not pass again.
    pub rounded: Option<Chop>,
}

impl Tensor {
    /// Takes `values` as the row-major elements of `shape`, with no copy.
    ///
    /// # Errors
    /// If the shape does not hold exactly that many values.
    #[track_caller]
    pub fn from_vec<T: Element>(values: Vec<T>, shape: impl IntoShape) -> Result<Self> {
        let shape = shape.into_shape();
        blaming(|| {
            check_rank(shape.len())?;
            let (count, given) = (element_count(&shape)?, values.len());
            ensure!(count == given, ShapeMismatch, "the shape {shape:?} holds {count} values, but {given} were given");
            Ok(Self::new(Storage::from_vec(values), row_major(&shape), Levels::positional(&shape), T::DTYPE))
        })
    }

    pub(crate) fn new(storage: Storage, strides: Strides, levels: Levels, dtype: DType) -> Self {
        Self { address: storage.address(), storage: Arc::new(storage), strides, levels, dtype, marks: Marks::default() }
    }

    /// The sizes of the positional axes.
    pub fn shape(&self) -> &[usize] {
        &self.levels.shape
    }

    /// The first-class dims that this carries.
    pub fn dims(&self) -> &[Dim] {
        &self.levels.dims
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The chop that this carries, if it is a chopped tensor.
    pub fn chop(&self) -> Option<Chop> {
        self.marks.carried
    }

    /// The same values, carrying no chop.
    #[must_use]
    pub fn unchopped(&self) -> Self {
        Self { marks: Marks { carried: None, ..self.marks }, ..self.clone() }
    }

    /// The number of elements, over dims and positional axes.
    pub fn len(&self) -> usize {
        self.sizes().iter().product()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether the elements lie in row-major order, with no gaps.
    pub fn is_contiguous(&self) -> bool {
        is_row_major(&self.sizes(), &self.strides)
    }

    /// The size of each level. A tensor's dims are always sized.
    pub(crate) fn sizes(&self) -> Shape {
        self.dims().iter().filter_map(Dim::size).chain(self.shape().iter().copied()).collect()
    }
}

crate::sealed::seal!((Tensor));
