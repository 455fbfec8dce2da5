//! Rounding on request: `round_to`, scaled formats and chopped tensors.

use super::codes;
use super::scaled::{self, Scales};
use crate::error::{Result, Site, ensure};
use crate::expr::axes::{Axes, Named};
use crate::expr::nodes::settle;
use crate::expr::operands::{Expr, Value};
use crate::format::{Chop, Format, Scaled};
use crate::graph::{Context, Kind, Node, Operation, only, written};
use crate::precision::ToChop;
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

    /// Rounds, and gives the code of each value as an `I64`. A NaN is an error in a format that has no code for it.
    ///
    /// ```
    /// # use dimprec::prelude::*;
    /// let codes = tensor![1.0, -0.3].encode(Format::E4M3).eval()?;
    /// assert_eq!(codes.to_vec::<i64>()?, [0x38, 0xaa]);
    /// assert_eq!(codes.decode(Format::E4M3).eval()?.to_vec::<f32>()?, [1.0, -0.3125]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    fn encode(&self, chop: impl ToChop) -> Expr {
        codes::encode(self.expr(), chop.to_chop())
    }

    /// The values that these integers are the codes of. One that is no code is an error.
    #[track_caller]
    fn decode(&self, format: Format) -> Expr {
        codes::decode(self.expr(), format)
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

pub(crate) fn rounded(values: Node, chop: Chop, site: Site) -> Node {
    let (format, levels) = (chop.format(), values.levels.clone());
    let (dtype, weak) = (format.held_by(values.dtype), values.weak.map(|default| format.held_by(default)));
    let mut data =
        written(Operation::new(Kind::RoundTo(chop), dtype, Context::here(site)), only(values), levels, dtype);
    data.weak = weak;
    data.into()
}

#[track_caller]
fn round_to(values: Expr, chop: Chop) -> Expr {
    values.then(|values, site| if values.dtype.is_discrete() { Ok(values) } else { Ok(rounded(values, chop, site)) })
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
            let values = settle(rounded(values, chop, site));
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
