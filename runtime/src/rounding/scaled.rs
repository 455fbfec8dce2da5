//! Formats whose values share a scale: how the scale is chosen, and how the elements are rounded under it.

use super::step::Step;
use crate::dim::Dim;
use crate::format::{Chop, ExactOp, Format, Scaled, Scheme, pow2};
use crate::formula::Formula;
use crate::formula::statistics::binade;
use crate::graph::{Role, Round, ScalePart};

/// `value × boost = (code - zero_point) × scale × tensor_scale`. What is missing changes nothing.
struct Scales {
    scale: Formula,
    zero_point: Option<Formula>,
    tensor_scale: Option<Formula>,
    /// A power of two that takes values at either end of the range to where their scale is a normal number.
    boost: Option<Formula>,
}

impl Scales {
    fn new(scale: Formula) -> Self {
        Self { scale, zero_point: None, tensor_scale: None, boost: None }
    }
}

/// The operand, in the type that the scheme computes in.
fn values(step: &Step, format: Scaled) -> Formula {
    step.input(0).to(format.scale_type(step.operation.working))
}

pub(super) fn quantize(step: &Step, format: Scaled, spanned: usize) -> Formula {
    let x = values(step, format);
    apply(step, format, &x, &calibrate(step, format, &x, spanned))
}

pub(super) fn quantize_with(step: &Step, format: Scaled) -> Formula {
    let x = values(step, format);
    let [scale, zero_point, tensor_scale] = [1, 2, 3].map(|position| step.input(position).to(x.dtype));
    apply(
        step,
        format,
        &x,
        &Scales { zero_point: Some(zero_point), tensor_scale: Some(tensor_scale), ..Scales::new(scale) },
    )
}

pub(super) fn scales(step: &Step, format: Scaled, spanned: usize, part: ScalePart) -> Formula {
    let Scales { scale, zero_point, tensor_scale, boost } = calibrate(step, format, &values(step, format), spanned);
    let chosen = match part {
        ScalePart::Scale => boost.map_or(scale.clone(), |boost| scale / boost),
        ScalePart::ZeroPoint => zero_point.unwrap_or_else(|| 0.into()),
        ScalePart::TensorScale => tensor_scale.unwrap_or_else(|| 1.into()),
    };
    chosen.to(step.node.dtype)
}

fn calibrate(step: &Step, format: Scaled, x: &Formula, spanned: usize) -> Scales {
    let all: Vec<Dim> = step.operation.axes.iter().map(|&axis| x.levels.dims[axis].clone()).collect();
    let (dims, others) = all.split_at(spanned);
    let (largest, or_one) = (x.abs().greatest(dims), |scale: Formula| scale.eq(0).select(1, &scale));
    // Only values that are no wider than the type that the scheme computes in can reach the ends of its range.
    let boost_for = |top: f64| (step.operation.working == x.dtype).then(|| boost(&largest, top));
    let boosted = |value: Formula, boost: &Option<Formula>| boost.as_ref().map_or(value.clone(), |boost| value * boost);
    let to_reach = |top: f64| {
        let boost = boost_for(top);
        Scales { boost: boost.clone(), ..Scales::new(or_one(boosted(largest.clone(), &boost) / top)) }
    };
    match format.scheme {
        Scheme::Mx(format) => {
            let scale = binade(&largest) * pow2(-format.max().log2().floor() as i32);
            // The product is NaN for a block that is not finite.
            Scales::new(scale.clamp(pow2(-127), pow2(127)) + &largest * 0.0)
        }
        Scheme::Nvfp4 { two_level } => {
            let (top, ceiling) = (Format::E2M1.max(), Format::E4M3.max());
            let whole = || {
                let largest = largest.greatest(others);
                let scale = quotient(&largest, top * ceiling, Chop::new(Format::FP32).saturate(true));
                // The least fp32 scale still reaches values that are too small for their own.
                largest.eq(0).select(1, scale.maximum(Format::FP32.min_subnormal()))
            };
            let tensor_scale = two_level.then(whole);
            let reach = tensor_scale.as_ref().map_or(top.into(), |scale| scale * top);
            let scale = quotient(&largest, reach, Chop::new(Format::E4M3).saturate(true));
            Scales { tensor_scale, ..Scales::new(scale.maximum(Format::E4M3.min_normal())) }
        }
        Scheme::Absmax(format) => to_reach(format.max()),
        Scheme::Symmetric(_) => to_reach(format.codes().1),
        Scheme::Affine(_) => {
            let boost = boost_for(format.codes().1);
            let [below, above] = [-x, x.clone()].map(|side| boosted(side.greatest(dims).maximum(0), &boost));
            let scale = or_one(sum_over(&below, &above, format.codes().1));
            let zero_point = Some(quotient(&below, &scale, Chop::new(Format::INTEGERS)));
            Scales { zero_point, boost, ..Scales::new(scale) }
        }
    }
}

/// The boost for values up to `largest` whose codes reach `top`.
fn boost(largest: &Formula, top: f64) -> Formula {
    let host = Format::of_dtype(largest.dtype);
    let lift = pow2(host.max_exponent() - host.precision());
    let is_tiny = (largest / top).lt(host.min_normal()) & largest.gt(0);
    let drop = 0.25 * top.min(1.0).log2().floor().exp2();
    is_tiny.select(lift, largest.gt(host.max() * drop).select(drop, 1)).to(largest.dtype)
}

fn apply(step: &Step, format: Scaled, x: &Formula, scales: &Scales) -> Formula {
    let x = scales.boost.as_ref().map_or(x.clone(), |boost| x * boost);
    let scale = scales.tensor_scale.as_ref().map_or(scales.scale.clone(), |whole| &scales.scale * whole);
    let code = |format: Format, exact: ExactOp| {
        let chop = Chop::new(format).rounding(step.operation.context.settings.rounding()).saturate(true);
        let role = Role::Result(step.operation.origin());
        (&x / &scale).rounded(Round { chop, exact, draws: step.draws(chop, 0), role }, x.dtype)
    };
    let codes = match format.scheme {
        Scheme::Mx(format) | Scheme::Absmax(format) => code(format, ExactOp::Keep),
        Scheme::Nvfp4 { .. } => code(Format::E2M1, ExactOp::Div),
        Scheme::Symmetric(_) | Scheme::Affine(_) => {
            let (zero, (least, greatest)) = (scales.zero_point.clone().unwrap_or_else(|| 0.into()), format.codes());
            (code(Format::INTEGERS, ExactOp::Div) + &zero).clamp(least, greatest) - zero
        }
    };
    let values = codes * scale;
    // The scale is rounded, so the top code of the greatest float may stand for a little more.
    let greatest = Format::of_dtype(x.dtype).max();
    let values = scales.boost.as_ref().map_or(values.clone(), |boost| (values / boost).clamp(-greatest, greatest));
    values.to(step.node.dtype)
}

/// The exact quotient, rounded once.
fn quotient(dividend: &Formula, divisor: impl Into<Formula>, chop: Chop) -> Formula {
    (dividend / divisor).snapped(chop, ExactOp::Div)
}

/// `(a + b) / divisor` for `a, b ≥ 0`, corrected for what the sum and the quotient lose.
fn sum_over(a: &Formula, b: &Formula, divisor: f64) -> Formula {
    let sum = a + b;
    let (lost, rough) = (a.minimum(b) - (&sum - a.maximum(b)), &sum / divisor);
    &rough + (rough.mul_add(-divisor, sum) + lost) / divisor
}
