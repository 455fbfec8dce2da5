//! The settings that an operation keeps.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use crate::dtype::{DType, FloatType};
use crate::error::{Result, error};
use crate::format::{Chop, Format, Quantizer, Rounding, Unit};
use crate::intern::{Interned, Pool};

/// What `prec!` sets, other than the seed and the region.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Policy {
    pub(super) dtype: Option<FloatType>,
    pub(super) format: Option<Format>,
    /// The rounding modes; its format is not used.
    pub(super) modes: Chop,
    pub(super) accumulate: Option<Format>,
    pub(super) products: Option<Format>,
    pub(super) constants: Constants,
    /// Apart from the rest, which every operation copies and compares.
    mixed: Option<Interned<Mixed>>,
}

/// Whether a chop rounds Rust numbers: the value of `constants` in `prec!`.
///
/// ```
/// # use dimprec::{Constants, prelude::*};
/// let constants = Constants::Rounded;
/// assert_eq!(prec!(constants = (constants) => Precision::current().constants()), constants);
/// assert_eq!(Precision::current().constants(), Constants::Exact);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Constants {
    /// A Rust number enters an operation as it is, as in PyTorch.
    #[default]
    Exact,
    /// A Rust number is rounded where it meets a tensor, as in NumPy.
    Rounded,
}

/// The keys of mixed precision.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Mixed {
    pub factors: [Option<Quantizer>; 2],
    pub gradients: Option<Quantizer>,
    pub unit: Option<Unit>,
    pub promote: Option<usize>,
}

static DEFAULT_DTYPE: AtomicU8 = AtomicU8::new(FloatType::F32 as u8);

impl Policy {
    pub const DEFAULT: Self = Self {
        dtype: None,
        format: None,
        modes: Chop::new(Format::FP64),
        accumulate: None,
        products: None,
        constants: Constants::Exact,
        mixed: None,
    };

    pub fn dtype(&self) -> DType {
        self.dtype.unwrap_or_else(|| FloatType::ALL[usize::from(DEFAULT_DTYPE.load(Relaxed))]).into()
    }

    /// `format`, with the modes in force.
    #[inline]
    pub fn chop_to(&self, format: Format) -> Chop {
        self.modes.with_format(format)
    }

    #[inline]
    pub fn chop(&self) -> Option<Chop> {
        self.format.map(|format| self.chop_to(format))
    }

    pub fn accumulate(&self) -> Option<Chop> {
        self.accumulate.map(|format| self.chop_to(format).without_flips())
    }

    pub fn products(&self) -> Option<Chop> {
        self.products.map(|format| self.chop_to(format).without_flips())
    }

    /// Whether a Rust number is rounded where it meets a tensor.
    pub fn rounds_constants(&self) -> bool {
        self.constants == Constants::Rounded
    }

    pub fn rounding(&self) -> Rounding {
        self.modes.rounding
    }

    /// Whether an operation may take random draws.
    pub fn draws(&self) -> bool {
        self.modes.draws()
    }

    /// How values narrow to `F16` or `BF16`.
    pub fn narrowing(&self, dtype: DType) -> Chop {
        self.modes.mode_for(Format::of_dtype(dtype))
    }

    /// Whether `F32` and `F64` arithmetic is the hardware's.
    pub fn is_plain(&self) -> bool {
        self.format.is_none() && self.accumulate.is_none() && self.products.is_none()
    }

    /// Plain arithmetic, with the same default dtype.
    pub fn plain(self) -> Self {
        Self { dtype: self.dtype, ..Self::DEFAULT }
    }

    pub fn mixed(&self) -> Mixed {
        self.mixed.as_deref().copied().unwrap_or_default()
    }

    pub fn with_mixed(self, mixed: Mixed) -> Self {
        static KNOWN: Pool<Mixed> = Pool::new();
        Self { mixed: if mixed == Mixed::default() { None } else { KNOWN.intern(mixed, usize::MAX) }, ..self }
    }

    pub fn promote(&self) -> Option<usize> {
        self.mixed?.promote
    }

    /// Whether a matrix product is more than a sum of products here.
    pub fn has_matrix_rules(&self) -> bool {
        self.mixed.is_some_and(|mixed| *mixed != Mixed { promote: mixed.promote, ..Mixed::default() })
    }

    /// What rounds the left or the right factor of a matrix product, with all its modes.
    pub fn factor(&self, side: usize) -> Option<Quantizer> {
        self.mixed?.factors[side].map(|quantizer| quantizer.under(self.modes))
    }

    /// The settings of a backward product of one that was written under `forward`. Its left factor is the gradient,
    /// and its right one was on the side `other`.
    pub fn for_backward_product(self, forward: &Self, other: usize) -> Self {
        let mixed = forward.mixed();
        let gradients = mixed.gradients.map(|quantizer| quantizer.under(forward.modes));
        // The format of the total is a part of what the unit does.
        let sums = if mixed.unit.is_some() { forward } else { &self };
        let policy = Self { accumulate: sums.accumulate, products: sums.products, ..self };
        policy.with_mixed(Mixed { factors: [gradients, forward.factor(other)], gradients, ..mixed })
    }

    /// The same for a tangent, which is no gradient: only the other factor is rounded.
    pub fn for_tangent_product(self, forward: &Self, other: usize) -> Self {
        self.with_mixed(Mixed { factors: [None, forward.factor(other)], ..Mixed::default() })
    }
}

/// Chooses the default dtype of the whole process. `prec!(dtype = ..)` overrides it.
///
/// # Errors
/// If `dtype` is not a real float type.
pub fn set_default_dtype(dtype: DType) -> Result<()> {
    let float = FloatType::ALL.into_iter().find(|&float| DType::from(float) == dtype);
    let float = float.ok_or_else(|| error!(DType, "the default dtype must be F16, BF16, F32 or F64, not {dtype}"))?;
    DEFAULT_DTYPE.store(float as u8, Relaxed);
    Ok(())
}

impl DType {
    /// The default dtype here and now.
    pub fn current() -> Self {
        Policy::current().dtype()
    }
}
