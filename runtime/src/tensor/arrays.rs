//! ndarray in and out.

use ndarray::{Array, ArrayViewD, Dimension, IxDyn, ShapeBuilder};

use super::{Levels, Storage, Strides, Tensor, reach};
use crate::dtype::Element;
use crate::error::{Result, blaming, ensure, error};

/// Takes over the array's memory, with no copy.
impl<T: Element, D: Dimension> From<Array<T, D>> for Tensor {
    fn from(array: Array<T, D>) -> Self {
        let (levels, strides) = (Levels::positional(array.shape()), Strides::from_slice(array.strides()));
        let (values, first) = array.into_raw_vec_and_offset();
        let mut tensor = Self::new(Storage::from_vec(values), strides, levels, T::DTYPE);
        tensor.address += (first.unwrap_or(0) * size_of::<T>()) as isize;
        tensor
    }
}

/// Takes over the vector's memory as one positional axis, with no copy.
impl<T: Element> From<Vec<T>> for Tensor {
    fn from(values: Vec<T>) -> Self {
        ndarray::Array1::from(values).into()
    }
}

impl Tensor {
    /// Borrows the elements as an ndarray view, with no copy.
    ///
    /// # Errors
    /// If `T` is not the tensor's dtype, or it still carries a dim.
    #[track_caller]
    pub fn view<T: Element>(&self) -> Result<ArrayViewD<'_, T>> {
        blaming(|| {
            self.levels.require_ordered()?;
            self.view_all_levels()
        })
    }

    /// A view whose leading axes are the dims.
    pub(crate) fn view_all_levels<T: Element>(&self) -> Result<ArrayViewD<'_, T>> {
        let (own, asked) = (self.dtype, T::DTYPE);
        ensure!(own == asked, DType, "the tensor holds {own}, not {asked}; convert it with `to`, or use `to_vec`");
        let sizes = self.sizes();
        let view = if self.is_empty() {
            ArrayViewD::from_shape(IxDyn(&sizes), &[])
        } else {
            let (low, high) = reach(&sizes, &self.strides);
            let lowest = (self.address as *const T).wrapping_offset(low as isize);
            // SAFETY: the layout lies inside the storage, all of which is initialised `T`s, and a write
            // needs `&mut` to the only tensor that holds it.
            let values = unsafe { std::slice::from_raw_parts(lowest, (high - low + 1) as usize) };
            let stride = |(&stride, &size): (&isize, &usize)| if size == 1 { 0 } else { stride as usize };
            let strides: Vec<usize> = self.strides.iter().zip(&sizes).map(stride).collect();
            ArrayViewD::from_shape(IxDyn(&sizes).strides(IxDyn(&strides)), values)
        };
        view.map_err(|cause| error!(TooLarge, "ndarray cannot view the sizes {sizes:?}: {cause}"))
    }
}
