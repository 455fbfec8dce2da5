//! Reductions, and softmax.

use super::axes::{Axes, Named};
use super::operation::{Operation, exactly, is_plain};
use super::structure::{along, size_of};
use super::{Expr, IntoExpr, Math, Structure, Value, cast, plainly};
use crate::dim::Dim;
use crate::dtype::DType;
use crate::error::{Result, Site, ensure};
use crate::format::ExactOp;
use crate::graph::{AxisList, Combine, Elementwise, Fold, Node, NodeData, Op, Rule, only};

/// Operations that combine the entries along axes. Each is one operation: under a chop it is rounded once.
///
/// ```
/// # use dimprec::prelude::*;
/// let x = tensor![[1.0, 5.0], [3.0, 2.0]];
/// assert_eq!(dims!(|i, j| x[i, j].argmax(j).order(i))?.to_vec::<i64>()?, [1, 0]);
/// assert_eq!(x.mean((0, 1)).eval()?.item::<f32>()?, 2.75);
/// # Ok::<(), Error>(())
/// ```
pub trait Reductions: Value {
    /// The sum. That of a product is one contraction, in the cheapest order.
    #[track_caller]
    fn sum(&self, axes: impl Axes) -> Expr {
        sum(self.expr(), &Named::of(&axes))
    }

    /// The product.
    #[track_caller]
    fn prod(&self, axes: impl Axes) -> Expr {
        combined("prod", Combine::Prod, self.expr(), &Named::of(&axes))
    }

    /// The greatest value; NaN if any is.
    #[track_caller]
    fn max(&self, axes: impl Axes) -> Expr {
        combined("max", Combine::Max, self.expr(), &Named::of(&axes))
    }

    /// The least value; NaN if any is.
    #[track_caller]
    fn min(&self, axes: impl Axes) -> Expr {
        combined("min", Combine::Min, self.expr(), &Named::of(&axes))
    }

    /// The index of the first greatest value, or of the first NaN. Several axes count as one, the first slowest.
    #[track_caller]
    fn argmax(&self, axes: impl Axes) -> Expr {
        first_extreme(Combine::Max, self.expr(), &Named::of(&axes))
    }

    /// The index of the first least value, or of the first NaN.
    #[track_caller]
    fn argmin(&self, axes: impl Axes) -> Expr {
        first_extreme(Combine::Min, self.expr(), &Named::of(&axes))
    }

    /// Whether any value is true, or not zero.
    #[track_caller]
    fn any(&self, axes: impl Axes) -> Expr {
        any(self.expr().ne(false), &Named::of(&axes))
    }

    /// Whether every value is true, or not zero.
    #[track_caller]
    fn all(&self, axes: impl Axes) -> Expr {
        !any(self.expr().eq(false), &Named::of(&axes))
    }

    /// The mean.
    #[track_caller]
    fn mean(&self, axes: impl Axes) -> Expr {
        composed(Composition::Mean, self.expr(), &Named::of(&axes))
    }

    /// The variance: the sum of squared deviations over `count - ddof`.
    #[track_caller]
    fn var(&self, axes: impl Axes, ddof: impl IntoExpr) -> Expr {
        composed(Composition::Var(ddof.into_expr()), self.expr(), &Named::of(&axes))
    }

    /// The square root of [`var`](Self::var).
    #[track_caller]
    fn std(&self, axes: impl Axes, ddof: impl IntoExpr) -> Expr {
        composed(Composition::Std(ddof.into_expr()), self.expr(), &Named::of(&axes))
    }

    /// The Euclidean length, with no overflow or underflow on the way.
    #[track_caller]
    fn norm(&self, axes: impl Axes) -> Expr {
        composed(Composition::Norm, self.expr(), &Named::of(&axes))
    }

    /// The logarithm of the sum of the exponentials, with no overflow on the way.
    #[track_caller]
    fn logsumexp(&self, axes: impl Axes) -> Expr {
        composed(Composition::LogSumExp, self.expr(), &Named::of(&axes))
    }

    /// The exponentials over their sum. The axes stay.
    #[track_caller]
    fn softmax(&self, axes: impl Axes) -> Expr {
        composed(Composition::Softmax, self.expr(), &Named::of(&axes))
    }

    /// The logarithm of [`softmax`](Self::softmax), which keeps what that would round to zero.
    #[track_caller]
    fn log_softmax(&self, axes: impl Axes) -> Expr {
        composed(Composition::LogSoftmax, self.expr(), &Named::of(&axes))
    }
}

impl<T: Value> Reductions for T {}

/// Folds values that are in their working type.
#[inline]
fn reduce(values: Node, fold: Fold, axes: AxisList, key: u64) -> Node {
    let (levels, dtype) = (values.levels.without(&axes), values.dtype);
    let rounded = values.marks.rounded.filter(|_| matches!(fold, Fold::Free(Combine::Max | Combine::Min)));
    let mut data = NodeData::new(Op::Reduce { fold, axes, key }, only(values), levels, dtype);
    data.marks.rounded = rounded;
    data.into()
}

#[track_caller]
fn sum(values: Expr, axes: &Named) -> Expr {
    values.then(|values, site| {
        let axes = axes.resolve(&values.levels)?;
        if is_plain(std::slice::from_ref(&values)) {
            return Ok(reduce(values, Fold::Free(Combine::Sum), axes, 0));
        }
        let operation = Operation::new("sum", Rule::Number, std::slice::from_ref(&values), site)?.summing();
        let (fold, addends, key) = operation.accumulation(operation.summand(values)?)?;
        Ok(operation.finish_sum(reduce(addends, fold, axes, key)))
    })
}

pub(super) fn require_real(values: &Node, name: &str) -> Result<()> {
    ensure!(
        !values.dtype.is_complex(),
        DType,
        "`{name}` has no meaning for complex numbers; apply it to `re()` or `abs()`"
    );
    Ok(())
}

#[track_caller]
fn combined(name: &'static str, combine: Combine, values: Expr, axes: &Named) -> Expr {
    values.then(|values, site| {
        let (axes, own_type) = (axes.resolve(&values.levels)?, values.dtype);
        let mut operation = Operation::new(name, Rule::Number, std::slice::from_ref(&values), site)?;
        operation.keeps_infinity = combine != Combine::Prod;
        if operation.keeps_infinity {
            require_real(&values, name)?;
        }
        let result = reduce(operation.operands(only(values))?.swap_remove(0), Fold::Free(combine), axes, 0);
        if combine == Combine::Prod {
            return Ok(operation.finish(result, ExactOp::Keep));
        }
        // The result is one of the operand's values, so it needs no rounding, and fits the operand's type.
        let dtype = if own_type.is_discrete() { own_type } else { operation.dtype };
        Ok(operation.labelled(if result.dtype == dtype { result } else { exactly(&result, dtype) }))
    })
}

#[track_caller]
fn any(truths: Expr, axes: &Named) -> Expr {
    truths.then(|truths, site| {
        let count =
            reduce(cast(&truths, DType::F32, site)?, Fold::Free(Combine::Sum), axes.resolve(&truths.levels)?, 0);
        Expr::from(count).gt(0).into_node()
    })
}

#[track_caller]
fn first_extreme(combine: Combine, values: Expr, axes: &Named) -> Expr {
    values.then(|values, site| {
        require_real(&values, "argmax")?;
        let values = cast(&values, values.dtype.working(), site)?;
        plainly(|| {
            along(values, axes, site, |values, dims| {
                let values = values.unchopped();
                let extreme = if combine == Combine::Max { values.max(dims) } else { values.min(dims) };
                let count = dims.iter().try_fold(1.0, |count, dim| dim.resolve().map(|size| count * size as f64))?;
                let flat = dims
                    .iter()
                    .map(Dim::expr)
                    .zip(dims)
                    .reduce(|(flat, _), (index, dim)| (flat * super::size(dim) + index, dim));
                // The index takes the lanes of the values, if those hold it exactly.
                let dtype =
                    if count > f64::from(1 << 24) { values.dtype()?.promote(DType::F64) } else { values.dtype()? };
                let index = flat.map_or(0.into(), |flat| flat.0).to(dtype);
                let is_extreme = super::math::map(Elementwise::Matches, [values, extreme]);
                Ok(is_extreme.select(index, i64::MAX).min(dims).to(DType::I64))
            })
        })
    })
}

enum Composition {
    Mean,
    Var(Expr),
    Std(Expr),
    Norm,
    LogSumExp,
    Softmax,
    LogSoftmax,
}

#[track_caller]
fn composed(composition: Composition, values: Expr, axes: &Named) -> Expr {
    use Composition::*;
    values.then(|values, site: Site| {
        let name = match composition {
            Mean => "mean",
            Var(_) => "var",
            Std(_) => "std",
            Norm => "norm",
            LogSumExp => "logsumexp",
            Softmax => "softmax",
            LogSoftmax => "log_softmax",
        };
        let mut operation = Operation::new(name, Rule::Float, std::slice::from_ref(&values), site)?.summing();
        operation.keeps_infinity = matches!(composition, LogSumExp | Softmax | LogSoftmax);
        if operation.keeps_infinity {
            require_real(&values, name)?;
        }
        let operand = match composition {
            Mean => only(operation.summand(values)?),
            _ => operation.operands(only(values))?,
        };
        operation.keeps_infinity &= !matches!(composition, Softmax);
        operation
            .compose(operand, |x| along(x[0].node()?, axes, site, |x, dims| composition.build(x, dims)).map(Expr::from))
    })
}

impl Composition {
    fn build(self, x: Expr, dims: &[Dim]) -> Result<Expr> {
        let variance = |ddof: Expr| (&x - x.mean(dims)).norm_sqr().sum(dims) / (size_of(dims) - ddof).maximum(0);
        let is_empty = dims.iter().any(|dim| dim.size() == Some(0));
        // The shift cancels in the result, so it has no part in the derivative.
        let largest = |x: &Expr| if is_empty { 0.into() } else { x.max(dims).frozen() };
        Ok(match self {
            Self::Mean => x.sum(dims) / size_of(dims),
            Self::Var(ddof) => variance(ddof),
            Self::Std(ddof) => variance(ddof).sqrt(),
            // Under `accumulate` the partial sums must be those of the plain formula.
            Self::Norm if crate::precision::Settings::current().accumulate().is_some() => x.norm_sqr().sum(dims).sqrt(),
            Self::Norm => {
                let size = if x.dtype()?.is_complex() { x.re().abs().maximum(x.im().abs()) } else { x.abs() };
                let scale = super::scaled::binade(&largest(&size).to(size.dtype()?))?;
                let scale = (scale.gt(0) & scale.is_finite()).select(&scale, 1);
                (&x / &scale).norm_sqr().sum(dims).sqrt() * scale
            }
            Self::LogSumExp => {
                let largest = largest(&x);
                let shift = largest.is_finite().select(&largest, 0);
                (&x - &shift).exp().sum(dims).ln() + shift
            }
            Self::Softmax => {
                let weights = (&x - largest(&x)).exp();
                &weights * weights.sum(dims).recip()
            }
            Self::LogSoftmax => {
                let shifted = &x - largest(&x);
                &shifted - shifted.exp().sum(dims).ln()
            }
        })
    }
}
