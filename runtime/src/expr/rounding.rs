//! Rounding on request: `round_to`, chopped tensors, and plain floats.

use super::axes::{Axes, Named};
use super::operation::{holding, lies_on, round_node};
use super::scaled::{self, Scaled, Scales};
use super::{Expr, Value, cast};
use crate::dtype::{DType, Element};
use crate::error::{Result, Site, ensure};
use crate::format::{Chop, ExactOp};
use crate::graph::{Node, Role};
use crate::precision::{ToChop, bits_at, next_key};
use crate::tensor::Tensor;

/// Rounding to a format, whatever scope is in force.
///
/// ```
/// # use dimprec::prelude::*;
/// let x = tensor![0.1, 300.0, 500.0];
/// let rounded = x.round_to(Chop::new(Format::E4M3).saturate(true)).eval()?;
/// assert_eq!(rounded.to_vec::<f32>()?, [0.1015625, 288.0, 448.0]);
/// # Ok::<(), Error>(())
/// ```
pub trait Roundings: Value {
    /// Rounds once. The result carries no chop, and integers pass as they are.
    #[track_caller]
    fn round_to(&self, chop: impl ToChop) -> Expr {
        round_to(self.expr(), chop.to_chop())
    }

    /// Rounds to a scaled format along `axes`, and gives the values that the codes stand for.
    #[track_caller]
    fn quantize(&self, format: Scaled, axes: impl Axes) -> Expr {
        scaled::quantize(self.expr(), format, &Named::of(&axes), None)
    }

    /// As [`quantize`](Self::quantize), with the scales given.
    #[track_caller]
    fn quantize_with(&self, format: Scaled, axes: impl Axes, scales: &Scales) -> Expr {
        scaled::quantize(self.expr(), format, &Named::of(&axes), Some(scales))
    }

    /// The scales that [`quantize`](Self::quantize) would choose.
    #[track_caller]
    fn scales(&self, format: Scaled, axes: impl Axes) -> Scales {
        scaled::scales(self.expr(), format, &Named::of(&axes))
    }
}

impl<T: Value> Roundings for T {}

fn rounded(values: Node, chop: Chop, name: &'static str, site: Site) -> Result<Node> {
    let weak = values.weak.map(|default| holding(default, chop.format()));
    let wide = cast(&values, holding(values.dtype, chop.format()), site)?;
    let result = if lies_on(&wide, chop) && !chop.flips() {
        wide
    } else {
        round_node(wide, chop, ExactOp::Keep, (Role::Explicit, name, site), None)
    };
    Ok(result.relabel(|data| (data.weak, data.marks.carried) = (weak, None)))
}

#[track_caller]
fn round_to(values: Expr, chop: Chop) -> Expr {
    values.then(
        |values, site| if values.dtype.is_discrete() { Ok(values) } else { rounded(values, chop, "round_to", site) },
    )
}

impl Expr {
    /// Rounds, and carries the chop: every result made from this is rounded by it too.
    #[track_caller]
    pub fn chopped(&self, chop: impl ToChop) -> Self {
        let chop = chop.to_chop();
        self.clone().then(|values, site| {
            ensure!(
                !values.dtype.is_discrete(),
                DType,
                "{} values are never rounded; convert them to a float with `to` first",
                values.dtype
            );
            let values = super::settle(rounded(values, chop, "chopped", site)?)?;
            Ok(values.relabel(|data| (data.marks.carried, data.constant) = (Some(chop), false)))
        })
    }

    /// The same values, carrying no chop.
    pub fn unchopped(&self) -> Self {
        Self::of(self.node().map(|node| {
            if node.marks.carried.is_some() { node.relabel(|data| data.marks.carried = None) } else { node }
        }))
    }
}

impl Tensor {
    /// Rounds the values, and gives a tensor that carries the chop: every result made from it is rounded too.
    ///
    /// ```
    /// # use dimprec::prelude::*;
    /// let x = tensor![16.0].chopped(Format::E4M3)?;
    /// assert_eq!((&x + 1).eval()?.to_string(), "[16], dtype=F32, chop=e4m3");
    /// assert_eq!((x.unchopped() + 1).eval()?.item::<f32>()?, 17.0);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the values are integers or `bool`s.
    #[track_caller]
    pub fn chopped(&self, chop: impl ToChop) -> Result<Self> {
        self.expr().chopped(chop).eval()
    }
}

/// `f32` or `f64`.
pub trait Float: Element + Into<f64> {
    #[doc(hidden)]
    fn nearest(value: f64) -> Self;
}

impl Float for f32 {
    fn nearest(value: f64) -> Self {
        value as f32
    }
}

impl Float for f64 {
    fn nearest(value: f64) -> Self {
        value
    }
}

impl Chop {
    /// Rounds one float. An `f32` gets the nearest value that it can hold, if the format has more.
    pub fn apply<T: Float>(self, x: T) -> T {
        let key = if self.rounding.is_random() || self.flips() { next_key() } else { 0 };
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
    let (frame, site) = (super::Frame::new(), std::panic::Location::caller());
    let old = frame.leaf(address, crate::tensor::Levels::positional(&[len]), [1].into_iter().collect(), dtype)?;
    let new = cast(&rounded(old, chop, "apply_slice", site)?, dtype, site)?;
    // SAFETY: the caller holds `&mut` to the slice, and each element is read only where it is written.
    unsafe { crate::exec::evaluate_into(&new, address, &[1], frame.ids()) }
}
