//! Reductions, and softmax.

use super::math::{Math, map};
use super::structure::{along, size};
use crate::dim::Dim;
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::expr::axes::{Axes, Named};
use crate::expr::nodes::types::cast;
use crate::expr::nodes::{Arithmetic, sum};
use crate::expr::operands::{Expr, IntoExpr, Value, plainly};
use crate::graph::{AxisList, Combine, Context, Elementwise, Inputs, Kind, Node, NodeData, Op, Rule, Statistic, only};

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
        summed([self.expr()], &Named::of(&axes))
    }

    /// The sum, with an accumulator that begins at `start`. That shows under `accumulate` and `unit`.
    ///
    /// ```
    /// # use dimprec::prelude::*;
    /// let ones = Tensor::ones(4)?;
    /// assert_eq!(ones.sum_from(2048, 0).eval()?.item::<f32>()?, 2052.0);
    /// assert_eq!(prec!(accumulate = fp16 => ones.sum_from(2048, 0)).eval()?.item::<f32>()?, 2048.0);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    fn sum_from(&self, start: impl IntoExpr, axes: impl Axes) -> Expr {
        summed([self.expr(), start.into_expr()], &Named::of(&axes))
    }

    /// The product.
    #[track_caller]
    fn prod(&self, axes: impl Axes) -> Expr {
        reduced(Kind::Reduce(Combine::Prod), self.expr(), &Named::of(&axes))
    }

    /// The greatest value; NaN if any is.
    #[track_caller]
    fn max(&self, axes: impl Axes) -> Expr {
        reduced(Kind::Reduce(Combine::Max), self.expr(), &Named::of(&axes))
    }

    /// The least value; NaN if any is.
    #[track_caller]
    fn min(&self, axes: impl Axes) -> Expr {
        reduced(Kind::Reduce(Combine::Min), self.expr(), &Named::of(&axes))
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
        reduced(Kind::Mean, self.expr(), &Named::of(&axes))
    }

    /// The variance: the sum of squared deviations over `count - ddof`.
    #[track_caller]
    fn var(&self, axes: impl Axes, ddof: impl IntoExpr) -> Expr {
        statistic(Statistic::Var, [self.expr(), ddof.into_expr()], &Named::of(&axes))
    }

    /// The square root of [`var`](Self::var).
    #[track_caller]
    fn std(&self, axes: impl Axes, ddof: impl IntoExpr) -> Expr {
        statistic(Statistic::Std, [self.expr(), ddof.into_expr()], &Named::of(&axes))
    }

    /// The Euclidean length, with no overflow or underflow on the way.
    #[track_caller]
    fn norm(&self, axes: impl Axes) -> Expr {
        statistic(Statistic::Norm, [self.expr()], &Named::of(&axes))
    }

    /// The logarithm of the sum of the exponentials, with no overflow on the way.
    #[track_caller]
    fn logsumexp(&self, axes: impl Axes) -> Expr {
        statistic(Statistic::LogSumExp, [self.expr()], &Named::of(&axes))
    }

    /// The exponentials over their sum. The axes stay.
    #[track_caller]
    fn softmax(&self, axes: impl Axes) -> Expr {
        statistic(Statistic::Softmax, [self.expr()], &Named::of(&axes))
    }

    /// The logarithm of [`softmax`](Self::softmax), which keeps what that would round to zero.
    #[track_caller]
    fn log_softmax(&self, axes: impl Axes) -> Expr {
        statistic(Statistic::LogSoftmax, [self.expr()], &Named::of(&axes))
    }
}

impl<T: Value> Reductions for T {}

/// The operands are the values, and any start.
#[track_caller]
fn summed<const N: usize>(operands: [Expr; N], axes: &Named) -> Expr {
    Expr::build(operands, |operands, site| {
        let axes = axes.resolve(&operands[0].levels)?;
        sum(operands, axes, Context::here(site))
    })
}

#[track_caller]
fn reduced(kind: Kind, values: Expr, axes: &Named) -> Expr {
    values.then(|values, site| {
        let advised = |error: crate::Error| match kind {
            Kind::Reduce(Combine::Max | Combine::Min) if values.levels.shape.is_empty() => {
                error.with_advice("to compare with a value, use `maximum` or `minimum`")
            }
            _ => error,
        };
        let (axes, rule) = (
            axes.resolve(&values.levels).map_err(advised)?,
            if kind == Kind::Mean { Rule::Float } else { Rule::Number },
        );
        let mut arithmetic = Arithmetic::new(rule, std::slice::from_ref(&values), Context::here(site))?;
        match kind {
            Kind::Reduce(Combine::Max | Combine::Min) => {
                require_real(&values, kind.name())?;
                // The result is one of the operand's values, so it fits the operand's type.
                if values.dtype.is_discrete() {
                    arithmetic.dtype = values.dtype;
                }
            }
            Kind::Reduce(Combine::Prod) => {}
            _ => arithmetic = arithmetic.summing(),
        }
        let levels = values.levels.without(&axes);
        Ok(arithmetic.node(kind, axes, only(values), levels))
    })
}

/// A reduction on the way to a result that is no float, and so has nothing to round.
fn unrounded(combine: Combine, values: Node, axes: AxisList) -> Expr {
    let (levels, dtype) = (values.levels.without(&axes), values.dtype);
    Node::from(NodeData::new(Op::reduce(combine, axes), only(values), levels, dtype)).into()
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
fn any(truths: Expr, axes: &Named) -> Expr {
    truths.then(|truths, site| {
        let ones = cast(&truths, DType::F32, Context::here(site));
        unrounded(Combine::Sum, ones, axes.resolve(&truths.levels)?).gt(0).into_node()
    })
}

#[track_caller]
fn first_extreme(combine: Combine, values: Expr, axes: &Named) -> Expr {
    values.then(|values, site| {
        require_real(&values, "argmax")?;
        let values = cast(&values, values.dtype.working(), Context::here(site));
        plainly(|| along(values, axes, site, |values, dims| place_of_extreme(combine, values.unchopped(), dims)))
    })
}

fn place_of_extreme(combine: Combine, values: Expr, dims: &[Dim]) -> Result<Expr> {
    let node = values.node()?;
    let (own_type, axes) = (node.dtype, Named::of(dims).resolve(&node.levels)?);
    let is_extreme = map(Elementwise::Matches, [values, unrounded(combine, node, axes)]);
    let count = dims.iter().try_fold(1.0, |count, dim| dim.resolve().map(|size| count * size as f64))?;
    let flat = dims.iter().map(Dim::expr).zip(dims).reduce(|(flat, _), (index, dim)| (flat * size(dim) + index, dim));
    // The index takes the lanes of the values, if those hold it exactly.
    let dtype = if count > f64::from(1 << f32::MANTISSA_DIGITS) { own_type.promote(DType::F64) } else { own_type };
    let index = flat.map_or(0.into(), |flat| flat.0).to(dtype);
    Ok(is_extreme.select(index, i64::MAX).min(dims).to(DType::I64))
}

/// The operands are the values, and for `var` and `std` also `ddof`.
#[track_caller]
fn statistic<const N: usize>(statistic: Statistic, operands: [Expr; N], axes: &Named) -> Expr {
    Expr::build(operands, |mut operands: Inputs, site| {
        let kind = Kind::Statistic(statistic);
        if matches!(statistic, Statistic::LogSumExp | Statistic::Softmax | Statistic::LogSoftmax) {
            require_real(&operands[0], kind.name())?;
        }
        let arithmetic = Arithmetic::new(Rule::Float, &operands[..1], Context::here(site))?.summing().real();
        along(operands[0].clone(), axes, site, |values, dims| {
            operands[0] = values.into_node()?;
            let (own, axes) = (&operands[0].levels, Named::of(dims).resolve(&operands[0].levels)?);
            let keeps_axes = matches!(statistic, Statistic::Softmax | Statistic::LogSoftmax);
            let mut levels = if keeps_axes { own.clone() } else { own.without(&axes) };
            for ddof in &operands[1..] {
                require_real(ddof, "ddof")?;
                levels.join(&ddof.levels.dims, &ddof.levels.shape)?;
            }
            Ok(arithmetic.node(kind, axes, operands, levels).into())
        })
    })
}
