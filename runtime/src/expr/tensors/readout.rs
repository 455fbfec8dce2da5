//! Reading values out of a tensor.

use std::sync::Arc;

use ndarray::ArrayD;

use crate::cpu;
use crate::dtype::{DType, Element};
use crate::error::{Result, Site, blaming, ensure, error};
use crate::expr::methods::Structure;
use crate::expr::nodes::materialize;
use crate::expr::nodes::types::cast;
use crate::expr::operands::{Items, Value};
use crate::graph::{Context, NodeData};
use crate::tensor::{Storage, Tensor, row_major, vec_with_capacity};

impl Tensor {
    /// The values in row-major order, converted as by [`to`](crate::Math::to).
    ///
    /// # Errors
    /// If the tensor still carries a dim, or is complex and `T` is not.
    #[track_caller]
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        blaming(|| {
            self.levels.require_ordered()?;
            let mut values = vec_with_capacity::<T>(self.len())?;
            // SAFETY: the vector has room for every element, and they are all written unless this fails.
            unsafe {
                self.convert_into(T::DTYPE, values.as_mut_ptr() as isize)?;
                values.set_len(self.len());
            }
            Ok(values)
        })
    }

    /// # Safety
    /// `address` must be valid for writing all the elements as `dtype`.
    unsafe fn convert_into(&self, dtype: DType, address: isize) -> Result<()> {
        let own = self.dtype;
        ensure!(
            dtype.is_complex() || !own.is_complex(),
            DType,
            "reading {own} as {dtype} would drop the imaginary part; use `re()` or `abs()`"
        );
        if own == dtype && self.len() < 1 << 16 && self.is_contiguous() && !self.is_empty() {
            // SAFETY: both are that many elements in a row.
            unsafe {
                (address as *mut u8).copy_from_nonoverlapping(self.address as *const u8, self.len() * own.size())
            };
            return Ok(());
        }
        let converted = cast(&self.expr().into_node()?, dtype, Context::here(Site::caller()).plain());
        // SAFETY: the caller vouches for the address, which is apart from the tensor.
        unsafe { cpu::evaluate_into(&converted, address, &row_major(self.shape()), &[]) }
    }

    /// The only value, converted as by [`to`](crate::Math::to).
    ///
    /// # Errors
    /// If there is not exactly one, or as [`to_vec`](Self::to_vec).
    #[track_caller]
    pub fn item<T: Element>(&self) -> Result<T> {
        blaming(|| {
            self.levels.require_ordered()?;
            ensure!(
                self.len() == 1,
                ShapeMismatch,
                "`item` needs exactly one value, but the shape is {:?}",
                self.shape()
            );
            let mut value = T::default();
            // SAFETY: there is one element.
            unsafe { self.convert_into(T::DTYPE, &raw mut value as isize)? };
            Ok(value)
        })
    }

    /// One entry, converted to `T`.
    ///
    /// ```
    /// # use dimprec::prelude::*;
    /// assert_eq!(tensor![[1, 2], [3, 4]].get::<i64>((1, -1))?, 4);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the index is out of bounds, or does not pick exactly one value.
    #[track_caller]
    pub fn get<T: Element>(&self, index: impl Items) -> Result<T> {
        self.at(index).eval()?.item()
    }

    /// The values as an ndarray array. Memory that came from a `Vec` or an array is handed back with no copy.
    ///
    /// # Errors
    /// As [`view`](Self::view).
    #[track_caller]
    pub fn into_array<T: Element>(mut self) -> Result<ArrayD<T>> {
        self.view::<T>()?;
        let (len, is_whole) = (self.len(), self.is_contiguous() && self.address == self.storage.address());
        let own = match Arc::get_mut(&mut self.storage) {
            Some(Storage::Vec(values, _)) if is_whole => {
                values.downcast_mut::<Vec<T>>().filter(|values| values.len() == len).map(std::mem::take)
            }
            _ => None,
        };
        let values = match own {
            Some(values) => values,
            None => self.to_vec()?,
        };
        blaming(|| {
            ArrayD::from_shape_vec(self.shape(), values)
                .map_err(|cause| error!(TooLarge, "ndarray refuses the shape: {cause}"))
        })
    }

    /// The same values in row-major order with no gaps; a copy only if they are not that already.
    ///
    /// # Errors
    /// If there is no memory for the copy.
    #[track_caller]
    pub fn contiguous(&self) -> Result<Self> {
        if self.is_contiguous() { Ok(self.clone()) } else { blaming(|| self.copied()) }
    }

    /// The same values in new row-major memory.
    pub(crate) fn copied(&self) -> Result<Self> {
        crate::limits::check_rank(self.levels.rank())?;
        materialize(NodeData::leaf(self).into(), &[])
    }
}
