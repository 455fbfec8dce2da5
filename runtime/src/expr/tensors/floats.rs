//! Rounding plain floats.

use crate::dtype::{DType, Float};
use crate::error::{Result, Site};
use crate::expr::methods::rounded;
use crate::expr::nodes::types::cast;
use crate::expr::operands::Frame;
use crate::format::Chop;
use crate::graph::Context;

impl Chop {
    /// Rounds floats in place, with the vector kernels.
    pub fn apply_slice<T: Float>(self, values: &mut [T]) {
        if round_in_place(self, values.as_mut_ptr() as isize, values.len(), T::DTYPE).is_err() {
            // Only a lack of scratch memory fails, and the scalar form needs none. Rounding twice changes nothing.
            values.iter_mut().for_each(|value| *value = self.apply(*value));
        }
    }
}

fn round_in_place(chop: Chop, address: isize, len: usize, dtype: DType) -> Result<()> {
    let (frame, site) = (Frame::new(), Site::caller());
    let old = frame.leaf(address, crate::tensor::Levels::positional(&[len]), [1].into_iter().collect(), dtype)?;
    let new = cast(&rounded(old, chop, site), dtype, Context::here(site));
    // SAFETY: the caller holds `&mut` to the slice, and each element is read only where it is written.
    unsafe { crate::cpu::evaluate_into(&new, address, &[1], frame.ids()) }
}
