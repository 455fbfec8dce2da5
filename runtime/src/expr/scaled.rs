//! Formats whose values share a scale: MX, NVFP4, absmax and integer.

use std::fmt;

use super::axes::Named;
use super::operation::{holding, round_node};
use super::structure::{along, along_one};
use super::{Expr, IntoExpr, Math, Reductions, Structure, cast, cat, plainly};
use crate::dim::Dim;
use crate::dtype::DType;
use crate::error::{Result, Site, ensure};
use crate::format::{Chop, ExactOp, Format, Rounding, pow2};
use crate::graph::{Node, Role};
use crate::precision::Settings;

/// A format whose values share a scale: in blocks along an axis, or over whole axes.
///
/// The elements round by the scope's `round`, and saturate.
///
/// ```
/// # use dimprec::prelude::*;
/// let w = tensor![[0.1, 0.26, -0.6], [10.0, 26.0, -60.0]];
/// let q = dims!(|o, k| w[o, k].quantize(Scaled::MXFP4, k).order(o, k))?;
/// assert_eq!(q.to_vec::<f32>()?, [0.125, 0.25, -0.5, 8.0, 24.0, -48.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scaled {
    scheme: Scheme,
    block: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Scheme {
    /// A power of two that puts the largest value in the format's top binade.
    Mx(Format),
    /// An e4m3 scale for e2m1 elements, under one fp32 scale for the tensor if `two_level`.
    Nvfp4 {
        two_level: bool,
    },
    Absmax(Format),
    Symmetric(u32),
    Affine(u32),
}

/// The scales of a quantized value. `value = (code - zero_point) × scale × tensor_scale`.
///
/// They lack the axes that were quantized. In a format with blocks, `scale` and `zero_point` have the blocks as
/// their leading positional axis.
#[derive(Clone, Debug)]
pub struct Scales {
    /// One for each block, or for all of the quantized axes.
    pub scale: Expr,
    /// The code of zero, which is 0 except in `affine`.
    pub zero_point: Expr,
    /// One for the whole operand, which is 1 except in `NVFP4`.
    pub tensor_scale: Expr,
}

impl Scales {
    /// These scales, with zero point 0 and tensor scale 1.
    pub fn new(scale: impl IntoExpr) -> Self {
        Self { scale: scale.into_expr(), zero_point: 0.into(), tensor_scale: 1.into() }
    }
}

impl Scaled {
    /// OCP's MXFP8 with e4m3 elements.
    pub const MXFP8_E4M3: Self = Self::mx(Format::E4M3);
    /// OCP's MXFP8 with e5m2 elements.
    pub const MXFP8_E5M2: Self = Self::mx(Format::E5M2);
    /// OCP's MXFP6 with e3m2 elements.
    pub const MXFP6_E3M2: Self = Self::mx(Format::E3M2);
    /// OCP's MXFP6 with e2m3 elements.
    pub const MXFP6_E2M3: Self = Self::mx(Format::E2M3);
    /// OCP's MXFP4.
    pub const MXFP4: Self = Self::mx(Format::E2M1);
    /// OCP's MXINT8.
    pub const MXINT8: Self = Self::mx(Format::SIXTY_FOURTHS);
    /// Blocks of 16 e2m1 values with an e4m3 scale, under one fp32 scale that spans every axis of the operand.
    pub const NVFP4: Self = Self { scheme: Scheme::Nvfp4 { two_level: true }, block: Some(16) };
    /// [`NVFP4`](Self::NVFP4) with a tensor scale of 1.
    pub const NVFP4_ONE_LEVEL: Self = Self { scheme: Scheme::Nvfp4 { two_level: false }, block: Some(16) };

    /// Blocks of 32 elements of `format`, each with a power of two for its scale.
    pub const fn mx(format: Format) -> Self {
        Self { scheme: Scheme::Mx(format), block: Some(32) }
    }

    /// One scale that takes the largest magnitude to the largest value of `format`.
    pub const fn absmax(format: Format) -> Self {
        Self { scheme: Scheme::Absmax(format), block: None }
    }

    /// Integers from `-(2^(bits-1) - 1)` to `2^(bits-1) - 1`, for 2 to 32 bits.
    pub const fn symmetric(bits: u32) -> Self {
        Self { scheme: Scheme::Symmetric(bits), block: None }
    }

    /// Integers from 0 to `2^bits - 1` with a zero point, for 2 to 32 bits.
    pub const fn affine(bits: u32) -> Self {
        Self { scheme: Scheme::Affine(bits), block: None }
    }

    /// The same scheme with a scale for every `len` values. The last block may be short.
    #[must_use]
    pub const fn block(self, len: usize) -> Self {
        Self { block: Some(len), ..self }
    }

    /// The least and greatest code of an integer scheme.
    fn codes(self) -> (f64, f64) {
        match self.scheme {
            Scheme::Symmetric(bits) => (1.0 - pow2(bits as i32 - 1), pow2(bits as i32 - 1) - 1.0),
            Scheme::Affine(bits) => (0.0, pow2(bits as i32) - 1.0),
            _ => (0.0, 0.0),
        }
    }

    /// `values` in the type that the scheme computes in.
    fn prepare(self, values: &Node, site: Site) -> Result<Node> {
        super::reduce::require_real(values, "quantize")?;
        ensure!(self.block != Some(0), Invalid, "a block needs at least one value");
        let dtype = match self.scheme {
            Scheme::Mx(format) | Scheme::Absmax(format) => holding(result_type(values), format),
            Scheme::Symmetric(bits) | Scheme::Affine(bits) if !(2..=32).contains(&bits) => {
                return Err(crate::error::error!(Invalid, "an integer format needs 2 to 32 bits, not {bits}"));
            }
            _ => DType::F64,
        };
        Expr::from(cast(values, dtype, site)?).unchopped().into_node()
    }

    fn calibrate(self, x: &Expr, dims: &[Dim]) -> Result<Scales> {
        let x = &x.frozen();
        let greatest = |x: Expr, dims: &[Dim]| {
            if dims.iter().any(|dim| dim.size() == Some(0)) { x.sum(dims) } else { x.max(dims) }
        };
        let (largest, or_one) = (greatest(x.abs(), dims), |scale: Expr| scale.eq(0).select(1, &scale));
        Ok(match self.scheme {
            Scheme::Mx(format) => {
                let scale = binade(&largest)? * pow2(-format.max().log2().floor() as i32);
                // The product is NaN for a block that is not finite.
                Scales::new(scale.clamp(pow2(-127), pow2(127)) + largest * 0.0)
            }
            Scheme::Nvfp4 { two_level } => {
                let (top, ceiling) = (Format::E2M1.max(), Format::E4M3.max());
                let whole =
                    || quotient(greatest(largest.clone(), &largest.dims()?), top * ceiling, Chop::new(Format::FP32));
                let tensor_scale = if two_level { or_one(whole()?) } else { 1.into() };
                let scale = quotient(largest.clone(), &tensor_scale * top, Chop::new(Format::E4M3).saturate(true))?;
                Scales { tensor_scale, ..Scales::new(scale.maximum(Format::E4M3.min_normal())) }
            }
            Scheme::Absmax(format) => Scales::new(or_one(largest / format.max())),
            Scheme::Symmetric(_) => Scales::new(or_one(largest / self.codes().1)),
            Scheme::Affine(_) => {
                let (below, above) = (greatest(-x, dims).maximum(0), greatest(x.clone(), dims).maximum(0));
                let scale = or_one(sum_over(&below, &above, self.codes().1));
                Scales { zero_point: quotient(below, &scale, Chop::new(Format::INTEGERS))?, ..Scales::new(scale) }
            }
        })
    }

    fn apply(self, x: &Expr, scales: &Scales, rounding: Rounding, site: Site) -> Result<Expr> {
        let (scale, zero) = ((&scales.scale * &scales.tensor_scale).to(x.dtype()?), &scales.zero_point);
        let code = |format: Format, exact: ExactOp| {
            let chop = Chop::new(format).rounding(rounding).saturate(true);
            (x / &scale)
                .into_node()
                .map(|ratio| Expr::from(round_node(ratio, chop, exact, (Role::Explicit, "quantize", site), None)))
        };
        let codes = match self.scheme {
            Scheme::Mx(format) | Scheme::Absmax(format) => code(format, ExactOp::Keep)?,
            Scheme::Nvfp4 { .. } => code(Format::E2M1, ExactOp::Div)?,
            _ => (code(Format::INTEGERS, ExactOp::Div)? + zero).clamp(self.codes().0, self.codes().1) - zero,
        };
        Ok(codes * scale)
    }
}

impl fmt::Display for Scaled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self.scheme {
            Scheme::Mx(format) => format!("mx {format}"),
            Scheme::Nvfp4 { two_level } => format!("nvfp4{}", if two_level { "" } else { " one-level" }),
            Scheme::Absmax(format) => format!("absmax {format}"),
            Scheme::Symmetric(bits) => format!("symmetric int{bits}"),
            Scheme::Affine(bits) => format!("affine int{bits}"),
        };
        f.pad(&self.block.map_or(name.clone(), |block| format!("{name} in blocks of {block}")))
    }
}

fn result_type(values: &Node) -> DType {
    if values.dtype.is_discrete() { DType::current() } else { cast::settled_type(values) }.working()
}

/// The power of two at or below each magnitude, or 0 below the normal range.
pub(super) fn binade(magnitudes: &Expr) -> Result<Expr> {
    let chop = Chop::new(Format::binades(magnitudes.dtype()?)).rounding(Rounding::TowardZero);
    Ok(rounded(magnitudes.node()?, chop, ExactOp::Keep))
}

/// The exact quotient, rounded once.
fn quotient(dividend: Expr, divisor: impl IntoExpr, chop: Chop) -> Result<Expr> {
    Ok(rounded((dividend / divisor).into_node()?, chop, ExactOp::Div))
}

fn rounded(value: Node, chop: Chop, exact: ExactOp) -> Expr {
    round_node(value, chop, exact, (Role::Internal, "scale", std::panic::Location::caller()), None).into()
}

/// `(a + b) / divisor` for `a, b ≥ 0`, corrected for what the sum and the quotient lose.
fn sum_over(a: &Expr, b: &Expr, divisor: f64) -> Expr {
    let sum = a + b;
    let (lost, rough) = (a.minimum(b) - (&sum - a.maximum(b)), &sum / divisor);
    &rough + (rough.mul_add(-divisor, sum) + lost) / divisor
}

/// Runs `job` on `values` and the dims that one scale spans, with the dim that counts the blocks if there are any.
fn in_blocks(
    values: Node,
    format: Scaled,
    axes: &Named,
    site: Site,
    job: impl FnOnce(&Expr, &[Dim], Option<&Dim>) -> Result<Expr>,
) -> Result<Node> {
    let values = format.prepare(&values, site)?;
    let Some(block) = format.block else { return along(values, axes, site, |x, dims| job(&x, dims, None)) };
    along_one(values, axes, site, |x, dim| {
        let len = dim.resolve()?;
        let (blocks, within) = (Dim::new("block"), Dim::sized("within", block.min(len).max(1)));
        let (padding, padded) =
            (Dim::sized("padding", len.next_multiple_of(within.resolve()?) - len), Dim::new("padded"));
        let split = match padding.size() {
            Some(0) => x.split(dim, (&blocks, &within)),
            _ => {
                cat(((x, dim), (Expr::from(0).expand(&padding), &padding)), &padded).split(&padded, (&blocks, &within))
            }
        };
        let result = job(&split, std::slice::from_ref(&within), Some(&blocks))?;
        Ok(if result.dims()?.contains(&within) { result.index((&blocks, &within), ..len).at(dim) } else { result })
    })
}

#[track_caller]
pub(super) fn quantize(values: Expr, format: Scaled, axes: &Named, given: Option<&Scales>) -> Expr {
    let rounding = Settings::current().chop_to(Format::FP64).rounding;
    values.then(|values, site| {
        let (dtype, spanned) = (result_type(&values), axes.resolve(&values.levels)?);
        let other_axes = values.levels.without(&spanned).shape.len();
        plainly(|| {
            in_blocks(values, format, axes, site, |x, dims, blocks| {
                let Some(given) = given else {
                    return Ok(format.apply(x, &format.calibrate(x, dims)?, rounding, site)?.to(dtype));
                };
                // The operand's other positional axes are bound to its last dims by now.
                let others: Vec<Dim> =
                    x.dims()?.into_iter().filter(|dim| !dims.contains(dim) && Some(dim) != blocks).collect();
                let axes: Vec<Dim> = blocks.into_iter().chain(&others[others.len() - other_axes..]).cloned().collect();
                let bound = |part: &Expr| {
                    if part.shape().is_ok_and(|shape| shape.is_empty()) { part.clone() } else { part.at(&axes) }
                };
                let scales =
                    Scales { scale: bound(&given.scale), zero_point: bound(&given.zero_point), ..given.clone() };
                Ok(format.apply(x, &scales, rounding, site)?.to(dtype))
            })
        })
    })
}

#[track_caller]
pub(super) fn scales(values: Expr, format: Scaled, axes: &Named) -> Scales {
    let part = |pick: fn(Scales) -> Expr, site: Site| {
        let mut counter = None;
        let scales = in_blocks(values.node()?, format, axes, site, |x, dims, blocks| {
            counter = blocks.cloned();
            format.calibrate(x, dims).map(pick)
        })?;
        let counter = counter.filter(|blocks| scales.levels.dims.contains(blocks));
        Expr::from(scales).order(Vec::from_iter(counter)).into_node()
    };
    let built = |pick| Expr::build([], |_, site| plainly(|| part(pick, site)));
    Scales {
        scale: built(|all| all.scale),
        zero_point: built(|all| all.zero_point),
        tensor_scale: built(|all| all.tensor_scale),
    }
}
