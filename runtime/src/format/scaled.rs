//! Formats whose values share a scale: MX, NVFP4, absmax and integer.

use dimprec_names as named;

use super::{Format, Rounding, pow2};
use crate::dtype::DType;
use crate::error::{Result, ensure, invalid};

/// A format that reaches past this would need scales that are too small for `F32`.
const WIDEST_IN_F32: f64 = pow2(64);

/// A format whose values share a scale: in blocks along an axis, or over whole axes.
///
/// The elements round by the scope's `round` unless it has a [mode of its own](Self::rounding), and saturate.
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
    pub(crate) scheme: Scheme,
    pub(crate) block: Option<usize>,
    /// The rows of a tile, whose columns are the block.
    pub(crate) rows: Option<usize>,
    pub(crate) rounding: Option<Rounding>,
    pub(crate) scale_rule: ScaleRule,
    pub(crate) subnormal_scales: bool,
}

/// How an MX format chooses a block's power of two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ScaleRule {
    /// OCP's: the largest value lands in the format's top binade, where it may saturate.
    #[default]
    Floor,
    /// NVIDIA's, as in TransformerEngine: the least scale under which nothing saturates.
    Up,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Scheme {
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
    pub const NVFP4: Self = Self::of(Scheme::Nvfp4 { two_level: true }).block(16);
    /// [`NVFP4`](Self::NVFP4) with a tensor scale of 1.
    pub const NVFP4_ONE_LEVEL: Self = Self::of(Scheme::Nvfp4 { two_level: false }).block(16);
    /// QLoRA's NormalFloat, with an absmax scale for each 64 values.
    pub const NF4: Self = Self::absmax(Format::NF4).block(64);

    const fn of(scheme: Scheme) -> Self {
        Self { scheme, block: None, rows: None, rounding: None, scale_rule: ScaleRule::Floor, subnormal_scales: false }
    }

    /// Blocks of 32 elements of `format`, each with a power of two for its scale.
    pub const fn mx(format: Format) -> Self {
        Self::of(Scheme::Mx(format)).block(32)
    }

    /// One scale that takes the largest magnitude to the largest value of `format`.
    pub const fn absmax(format: Format) -> Self {
        Self::of(Scheme::Absmax(format))
    }

    /// Integers from `-(2^(bits-1) - 1)` to `2^(bits-1) - 1`, for 2 to 32 bits.
    pub const fn symmetric(bits: u32) -> Self {
        Self::of(Scheme::Symmetric(bits))
    }

    /// Integers from 0 to `2^bits - 1` with a zero point, for 2 to 32 bits.
    pub const fn affine(bits: u32) -> Self {
        Self::of(Scheme::Affine(bits))
    }

    /// The same scheme with a scale for every `len` values. The last block may be short.
    #[must_use]
    pub const fn block(self, len: usize) -> Self {
        Self { block: Some(len), rows: None, ..self }
    }

    /// The same scheme with a scale for every tile of two axes. Those at the edges may be short.
    #[must_use]
    pub const fn tile(self, [rows, columns]: [usize; 2]) -> Self {
        Self { block: Some(columns), rows: Some(rows), ..self }
    }

    /// The same MX format, with another rule for its scales.
    #[must_use]
    pub const fn scale_rule(self, scale_rule: ScaleRule) -> Self {
        Self { scale_rule, ..self }
    }

    /// With `true`, the block scales of NVFP4 may be subnormal or 0, as in TransformerEngine. Otherwise they are at least
    /// e4m3's smallest normal value, as in torchao.
    #[must_use]
    pub const fn subnormal_scales(self, subnormal_scales: bool) -> Self {
        Self { subnormal_scales, ..self }
    }

    /// The length of a block along each axis that it spans. It is empty if one scale spans whole axes.
    pub(crate) fn sides(self) -> Vec<usize> {
        self.rows.into_iter().chain(self.block).collect()
    }

    /// The same, with elements that round in this mode whatever the scope's is.
    #[must_use]
    pub const fn rounding(self, rounding: Rounding) -> Self {
        Self { rounding: Some(rounding), ..self }
    }

    /// The bits that a value takes, with its share of its block's scale.
    pub fn bits(self) -> f64 {
        let (element, scale) = match self.scheme {
            Scheme::Mx(_) | Scheme::Nvfp4 { .. } => (self.elements().bits(), 8),
            Scheme::Absmax(format) => (format.bits(), 32),
            Scheme::Symmetric(bits) => (bits, 32),
            Scheme::Affine(bits) => (bits, bits.saturating_add(32)),
        };
        f64::from(element) + self.block.map_or(0.0, |len| f64::from(scale) / len as f64 / self.rows.unwrap_or(1) as f64)
    }

    /// Refuses what the constructors, which are `const`, have let through.
    pub(crate) fn check(self) -> Result<()> {
        self.sides().into_iter().try_for_each(|len| named::Scaled::block_len(len).map(drop)).map_err(invalid)?;
        let (is_mx, is_nvfp4) = (matches!(self.scheme, Scheme::Mx(_)), matches!(self.scheme, Scheme::Nvfp4 { .. }));
        ensure!(is_mx || self.scale_rule == ScaleRule::Floor, Invalid, "`{self}`: only an MX format has a scale rule");
        ensure!(is_nvfp4 || !self.subnormal_scales, Invalid, "`{self}`: only NVFP4 has subnormal scales");
        if let Scheme::Symmetric(bits) | Scheme::Affine(bits) = self.scheme {
            named::Scaled::integer_bits(bits).map_err(invalid)?;
        }
        Ok(())
    }

    /// The format of the codes.
    pub(crate) fn elements(self) -> Format {
        match self.scheme {
            Scheme::Mx(format) | Scheme::Absmax(format) => format,
            Scheme::Nvfp4 { .. } => Format::E2M1,
            Scheme::Symmetric(_) | Scheme::Affine(_) => Format::INTEGERS,
        }
    }

    /// Whether one further scale spans every axis of the operand.
    pub(crate) fn has_tensor_scale(self) -> bool {
        self.scheme == Scheme::Nvfp4 { two_level: true }
    }

    pub(crate) fn draws(self) -> bool {
        self.rounding.is_some_and(Rounding::is_random)
    }

    /// The type that the scheme computes in, for values of this working type.
    pub(crate) fn scale_type(self, working: DType) -> DType {
        match self.scheme {
            Scheme::Absmax(format) if format.max() > WIDEST_IN_F32 => DType::F64,
            Scheme::Mx(format) | Scheme::Absmax(format) => format.held_by(working),
            _ => DType::F64,
        }
    }

    /// The least and greatest code of an integer scheme.
    pub(crate) fn codes(self) -> (f64, f64) {
        match self.scheme {
            Scheme::Symmetric(bits) => (1.0 - pow2(bits as i32 - 1), pow2(bits as i32 - 1) - 1.0),
            Scheme::Affine(bits) => (0.0, pow2(bits as i32) - 1.0),
            _ => (0.0, 0.0),
        }
    }
}
