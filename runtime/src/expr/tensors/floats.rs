//! Rounding plain floats.

use crate::dtype::{DType, Float};
use crate::error::{Result, Site};
use crate::expr::methods::rounded;
use crate::expr::nodes::types::cast;
use crate::expr::operands::Frame;
use crate::format::Chop;
use crate::graph::Context;
use crate::precision::{bits_at, next_key};

impl Chop {
    /// Rounds one float. An `f32` gets the nearest value that it can hold, if the format has more.
    pub fn apply<T: Float>(self, x: T) -> T {
        let key = if self.draws() { next_key() } else { 0 };
        let draw = |position: u64| (bits_at(key, position) >> 11) as f64 * (f64::EPSILON / 2.0);
        T::nearest(self.flip_bit(self.round(x.into(), draw(0)), draw(1 << 60)))
    }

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
