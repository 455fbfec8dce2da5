//! Index notation and emulated precision, on fused vector kernels.
//!
//! Write the maths once with [`dims!`], and choose the arithmetic around it with [`prec!`].
//!
//! ```
//! use dimprec::prelude::*;
//!
//! fn attention(q: &Tensor, k: &Tensor, v: &Tensor, heads: usize) -> Result<Tensor> {
//!     dims!(|b, s, t, h = heads, f| {
//!         let scores = (q[b, s, (h, f)] * k[b, t, (h, f)]).sum(f) / size(f).sqrt();
//!         (scores.softmax(t) * v[b, t, (h, f)]).sum(t).order(b, s, (h, f))
//!     })
//! }
//!
//! let x = Tensor::randn([2, 16, 64])?;
//! let exact = attention(&x, &x, &x, 8)?;
//! let fp8 = prec!(chop = e4m3, round = stochastic, accumulate = fp16 => attention(&x, &x, &x, 8))?;
//! assert_eq!(fp8.shape(), exact.shape());
//! # Ok::<(), Error>(())
//! ```
//!
//! A [`Tensor`] holds values, and an [`Expr`] describes values that are not computed yet. Their operations are the
//! methods of [`Math`], [`Reductions`], [`Sequences`], [`Structure`], [`Positional`], [`Roundings`] and
//! [`Derivatives`].

#![warn(missing_docs)]

// Addresses double as 64-bit counters in the kernels.
const _: () = assert!(usize::BITS == 64, "dimprec needs a 64-bit target");

// Each module uses only those above it.
mod intern;
mod sealed;

mod site;

mod error;

pub mod limits;

mod dim;
mod dtype;

mod format;

mod precision;

mod tensor;

mod graph;

mod formula;

mod rounding;

mod plan;

mod cpu;

mod expr;

#[doc(hidden)]
#[path = "expansion.rs"]
pub mod __private;
mod compile;
pub mod linalg;
mod real;
mod sparse;

mod diff;

mod inspect;
#[cfg(feature = "files")]
mod io;

mod threads;

mod macros;

pub use compile::{Compiled, compile};
pub use cpu::InstructionSet;
pub use diff::{Blocks, Cost, Derivatives, Elimination, Jacobian, grad};
pub use dim::{Dim, DimList};
pub use dtype::{DType, Element, Float, FloatType};
pub use error::{Error, Report, Result};
pub use expr::{
    Assign, Ellipsis, Expr, Frame, Item, Math, Positional, Reductions, Roundings, Scales, Sequences, Structure, Value,
    cat, clamp, complex, einsum, pad, polar, size, stack, wrap,
};
pub use format::{Chop, Format, Probability, Rounding, ScaleRule, Scaled, Unit};
pub use half::{bf16, f16};
pub use inspect::{
    Audit, AuditRow, Explanation, PlanStep, Progress, RegionRow, RegionSummary, Sweep, SweepRow, Tuning, TuningRow,
    sweep, tune, tune_with,
};
#[cfg(feature = "files")]
pub use io::{Archive, Checkpoint, Packing};
pub use ndarray::NewAxis;
pub use num_complex::Complex;
pub use precision::{Constants, Precision, Recipe, Settings, set_default_dtype};
pub use real::Real;
pub use sparse::SparseTensor;
pub use tensor::Tensor;
pub use threads::par_map;
pub use {half, ndarray, num_complex, num_traits};

/// What the library's arguments accept. These traits are sealed: name them in bounds, but do not implement them.
pub mod convert {
    pub use crate::diff::Variables;
    pub use crate::expr::{Axes, Datum, Integer, IntoExpr, Items, Operand, Outputs, Part, Parts, Source, ToItem};
    pub use crate::precision::ToChop;
    pub use crate::tensor::IntoShape;
}

/// What most programs need: `use dimprec::prelude::*;`.
pub mod prelude {
    #[cfg(feature = "files")]
    pub use crate::Archive;
    pub use crate::convert::IntoExpr as _;
    pub use crate::expr::OtherNames as _;
    pub use crate::{
        Chop, Compiled, Complex, DType, Derivatives as _, Dim, DimList, Elimination, Error, Expr, Format, Jacobian,
        Math as _, NewAxis, Positional as _, Precision, Real, Recipe, Reductions as _, Result, Rounding,
        Roundings as _, Scaled, Sequences as _, Settings, SparseTensor, Structure as _, Tensor, Unit, Value as _, cat,
        compile, complex, dims, einsum, expr, grad, linalg, par_map, polar, prec, set_default_dtype, size, stack,
        sweep, tensor, tune,
    };
}
