//! Element types, and how they promote.

use std::fmt;

use crate::sealed::Sealed;
use half::{bf16, f16};
use num_complex::{Complex32, Complex64};

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum DType {
    /// `bool`.
    Bool,
    /// `u8`.
    U8,
    /// `i8`.
    I8,
    /// `i16`.
    I16,
    /// `i32`.
    I32,
    /// `i64`.
    I64,
    /// [`half::f16`].
    F16,
    /// [`half::bf16`].
    BF16,
    /// `f32`.
    F32,
    /// `f64`.
    F64,
    /// `Complex<f32>`.
    C64,
    /// `Complex<f64>`.
    C128,
}

/// Runs `$body` with `$T` naming the Rust type of a dtype.
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::dtype::with_element!(@each $dtype, $T, $body, Bool bool, U8 u8, I8 i8, I16 i16, I32 i32, I64 i64,
            F16 half::f16, BF16 half::bf16, F32 f32, F64 f64, C64 num_complex::Complex32, C128 num_complex::Complex64)
    };
    (@each $dtype:expr, $T:ident, $body:expr, $($name:ident $type:ty),*) => {
        match $dtype { $($crate::dtype::DType::$name => { type $T = $type; $body })* }
    };
}

pub(crate) use with_element;

impl DType {
    /// Every dtype.
    pub const ALL: [Self; 12] = {
        use DType::*;
        [Bool, U8, I8, I16, I32, I64, F16, BF16, F32, F64, C64, C128]
    };

    /// The bytes that one element takes.
    pub const fn size(self) -> usize {
        with_element!(self, T => size_of::<T>())
    }

    /// Whether this is one of the five integer types.
    pub const fn is_integer(self) -> bool {
        matches!(self, Self::U8 | Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// Whether this is one of the four real float types.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// Whether this is `C64` or `C128`.
    pub const fn is_complex(self) -> bool {
        matches!(self, Self::C64 | Self::C128)
    }

    /// Integers and `bool`s, which are never rounded.
    pub(crate) const fn is_discrete(self) -> bool {
        !self.is_float() && !self.is_complex()
    }

    /// The type of each part of a complex number; any other type itself.
    pub(crate) const fn real(self) -> Self {
        match self {
            Self::C64 => Self::F32,
            Self::C128 => Self::F64,
            real => real,
        }
    }

    /// The complex type whose parts hold this float type.
    pub(crate) const fn complex(self) -> Self {
        if matches!(self.real(), Self::F64) { Self::C128 } else { Self::C64 }
    }

    /// The type that arithmetic on this one runs in.
    pub(crate) const fn working(self) -> Self {
        match self {
            Self::F16 | Self::BF16 => Self::F32,
            _ if self.is_discrete() => Self::I64,
            wide => wide,
        }
    }

    /// The double-precision form of a float or complex type; any other type itself.
    pub(crate) fn wide(self) -> Self {
        if self.is_discrete() { self } else { self.promote(Self::F64) }
    }

    /// Whether this is `F16` or `BF16`, which only store values.
    pub(crate) const fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::BF16)
    }

    /// The narrowest type that holds both, as in PyTorch.
    pub(crate) fn promote(self, other: Self) -> Self {
        match (self.min(other), self.max(other)) {
            (Self::U8, Self::I8) => Self::I16,
            (Self::F16, Self::BF16) => Self::F32,
            (Self::F64, Self::C64) => Self::C128,
            (_, wider) => wider,
        }
    }

    /// The least and greatest value of an integer type or `Bool`.
    pub(crate) fn range(self) -> (i64, i64) {
        match self {
            Self::Bool => (0, 1),
            Self::U8 => (0, 255),
            signed => {
                let unused_bits = 64 - 8 * signed.size();
                (i64::MIN >> unused_bits, i64::MAX >> unused_bits)
            }
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}"))
    }
}

/// A dtype that may be the default: the type of `prec!`'s `dtype = (value)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FloatType {
    /// [`DType::F16`].
    F16,
    /// [`DType::BF16`].
    BF16,
    /// [`DType::F32`].
    F32,
    /// [`DType::F64`].
    F64,
}

impl FloatType {
    pub(crate) const ALL: [Self; 4] = [Self::F16, Self::BF16, Self::F32, Self::F64];
}

impl From<FloatType> for DType {
    fn from(float: FloatType) -> Self {
        match float {
            FloatType::F16 => Self::F16,
            FloatType::BF16 => Self::BF16,
            FloatType::F32 => Self::F32,
            FloatType::F64 => Self::F64,
        }
    }
}

/// A Rust type that tensors store: there is one for each [`DType`].
#[diagnostic::on_unimplemented(
    message = "tensors do not store `{Self}`",
    note = "the element types are bool, u8, i8, i16, i32, i64, f16, bf16, f32, f64, Complex<f32> and Complex<f64>"
)]
pub trait Element: Sealed + Copy + Default + fmt::Display + Send + Sync + 'static {
    /// The dtype of this type.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($name:ident $type:ty),*) => {$(
        impl Element for $type {
            const DTYPE: DType = DType::$name;
        }
    )*};
}

elements!(Bool bool, U8 u8, I8 i8, I16 i16, I32 i32, I64 i64, F16 f16, BF16 bf16, F32 f32, F64 f64, C64 Complex32, C128 Complex64);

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
