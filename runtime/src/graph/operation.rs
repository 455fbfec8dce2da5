//! An operation as it was written: whole, with its settings, its line and its place in the random stream.

use super::primitive::{AxisList, Combine, Origin};
use super::table::Elementwise;
use crate::dtype::DType;
use crate::error::Site;
use crate::format::{Chop, Scaled};
use crate::precision::Policy;
use crate::tensor::Levels;

#[derive(Clone)]
pub(crate) struct Operation {
    pub kind: Kind,
    /// The axes of the first input that it works along.
    pub axes: AxisList,
    /// The type in which its operands meet.
    pub working: DType,
    pub context: Context,
    /// Its place in the random stream; 0 if it draws nothing.
    pub key: u64,
    /// For each operand of an operation that draws, the first one that is the same elements.
    pub twins: [u8; 3],
}

/// Where an operation is written.
#[derive(Clone, Copy)]
pub(crate) struct Context {
    pub settings: Policy,
    pub site: Site,
    /// The name of the operation whose derivative it is a part of.
    pub derivative_of: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Map(Elementwise),
    Square,
    /// A small whole power, which is a run of products.
    Power(i8),
    Clamp,
    Arg,
    NormSqr,
    Polar,
    /// `to`.
    Convert,
    RoundTo(Chop),
    Concat,
    /// The two factors of a matrix product that `factors`, `gradients` or `unit` bear on. Only its sum reads it.
    /// `ranks` are the factors' as they were written, to tell their own axes from a batch that is added later.
    Factors {
        ranks: [u8; 2],
    },
    /// A sum may take its start as a second input.
    Reduce(Combine),
    Mean,
    /// It works along dims only. `Var` and `Std` take `ddof` as a second input.
    Statistic(Statistic),
    Scan(Combine),
    /// As the primitive, with one of `+ - * /`.
    Scatter(Elementwise),
    /// One scale spans the first `spanned` of the axes, and a tensor scale all of them. They are dims.
    Quantize {
        format: Scaled,
        spanned: usize,
    },
    /// The inputs are the values, the scale, the zero point and the tensor scale.
    QuantizeWith(Scaled),
    /// A part of what `Quantize` chooses.
    Scales {
        format: Scaled,
        spanned: usize,
        part: ScalePart,
    },
    /// Its input as an operation read it. This is where a derivative's inner values begin.
    Operand(Reading),
    /// Its input as the result of an operation. This is where they end.
    Result,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Statistic {
    Var,
    Std,
    Norm,
    LogSumExp,
    Softmax,
    LogSoftmax,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ScalePart {
    Scale,
    ZeroPoint,
    TensorScale,
}

/// How an operation reads one operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Reading {
    pub chop: Option<Chop>,
    pub spared: Spared,
    pub stream: u32,
}

/// The entries of an operand that stay as they are in a format with no infinity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Spared {
    Nothing,
    Infinities,
    /// Infinities, and entries that are negative enough to be a mask.
    Masks,
}

impl Context {
    /// Under the settings in force.
    #[inline]
    pub fn here(site: Site) -> Self {
        Self { settings: Policy::current(), site, derivative_of: None }
    }

    /// With no chop and no accumulation format, and rounding to nearest.
    pub fn plain(self) -> Self {
        Self { settings: self.settings.plain(), ..self }
    }
}

impl Operation {
    #[inline]
    pub fn new(kind: Kind, working: DType, context: Context) -> Self {
        Self { kind, axes: AxisList::new(), working, context, key: 0, twins: [0, 1, 2] }
    }

    #[inline]
    pub fn along(self, axes: AxisList) -> Self {
        Self { axes, ..self }
    }

    pub fn origin(&self) -> Origin {
        let Context { site, derivative_of, .. } = self.context;
        Origin { name: derivative_of.unwrap_or(self.kind.name()), site, is_derivative: derivative_of.is_some() }
    }
}

impl Kind {
    pub fn factors(left: &Levels, right: &Levels) -> Self {
        Self::Factors { ranks: [left, right].map(|levels| levels.rank() as u8) }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Map(op) | Self::Scatter(op) => op.name(),
            Self::Square => "square",
            Self::Power(_) => "pow",
            Self::Clamp => "clamp",
            Self::Arg => "arg",
            Self::NormSqr => "norm_sqr",
            Self::Polar => "polar",
            Self::Convert => "to",
            Self::RoundTo(_) => "round_to",
            Self::Concat => "cat",
            Self::Factors { .. } => "matrix product",
            Self::Reduce(Combine::Sum) => "sum",
            Self::Reduce(Combine::Prod) => "prod",
            Self::Reduce(Combine::Max) => "max",
            Self::Reduce(Combine::Min) => "min",
            Self::Mean => "mean",
            Self::Statistic(Statistic::Var) => "var",
            Self::Statistic(Statistic::Std) => "std",
            Self::Statistic(Statistic::Norm) => "norm",
            Self::Statistic(Statistic::LogSumExp) => "logsumexp",
            Self::Statistic(Statistic::Softmax) => "softmax",
            Self::Statistic(Statistic::LogSoftmax) => "log_softmax",
            Self::Scan(Combine::Sum) => "cumsum",
            Self::Scan(_) => "cumprod",
            Self::Quantize { .. } | Self::QuantizeWith(_) => "quantize",
            Self::Scales { .. } => "scales",
            Self::Operand(_) | Self::Result => "derivative",
        }
    }

    /// Whether each element of the result comes from the matching elements of the inputs.
    pub fn is_elementwise(self) -> bool {
        !matches!(
            self,
            Self::Concat
                | Self::Reduce(_)
                | Self::Mean
                | Self::Statistic(_)
                | Self::Scan(_)
                | Self::Scatter(_)
                | Self::Quantize { .. }
                | Self::Scales { .. }
        )
    }
}
