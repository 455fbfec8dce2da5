//! Formats whose values share a scale: how the scale is chosen, and how the elements are rounded under it.

use super::step::Step;
use crate::dim::Dim;
use crate::dtype::DType;
use crate::format::{Chop, ExactOp, Format, ScaleRule, Scaled, Scheme, pow2};
use crate::formula::Formula;
use crate::formula::statistics::binade;
use crate::graph::{Role, Round, ScalePart};

/// `value × boost = (code - zero_point) × scale × tensor_scale`. What is missing changes nothing.
pub(super) struct Scales {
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

    fn whole(&self) -> Formula {
        self.tensor_scale.as_ref().map_or(self.scale.clone(), |whole| &self.scale * whole)
    }
}

/// One use of a scaled format.
pub(super) struct Quantizing {
    format: Scaled,
    /// The type of the values, and of the result.
    working: DType,
    /// What rounds the codes.
    round: Round,
}

pub(super) fn quantize(step: &Step, format: Scaled, spanned: usize) -> Formula {
    let quantizing = Quantizing::of_result(step, format);
    let (x, scales) = chosen_scales(step, &quantizing, spanned);
    quantizing.values(&x, &scales)
}

pub(super) fn quantize_with(step: &Step, format: Scaled) -> Formula {
    let quantizing = Quantizing::of_result(step, format);
    let [x, scale, zero_point, tensor_scale] = [0, 1, 2, 3].map(|position| quantizing.entered(&step.input(position)));
    quantizing
        .values(&x, &Scales { zero_point: Some(zero_point), tensor_scale: Some(tensor_scale), ..Scales::new(scale) })
}

/// The operand, and its scales over the first `spanned` of the operation's axes.
fn chosen_scales(step: &Step, quantizing: &Quantizing, spanned: usize) -> (Formula, Scales) {
    let x = quantizing.entered(&step.input(0));
    let all: Vec<Dim> = step.operation.axes.iter().map(|&axis| x.levels.dims[axis].clone()).collect();
    let scales = quantizing.calibrate(&x, &all[..spanned], &all[spanned..]);
    (x, scales)
}

pub(super) fn scales(step: &Step, format: Scaled, spanned: usize, part: ScalePart) -> Formula {
    let (_, Scales { scale, zero_point, tensor_scale, boost }) =
        chosen_scales(step, &Quantizing::of_result(step, format), spanned);
    let chosen = match part {
        ScalePart::Scale => boost.map_or(scale.clone(), |boost| scale / boost),
        ScalePart::ZeroPoint => zero_point.unwrap_or_else(|| 0.into()),
        ScalePart::TensorScale => tensor_scale.unwrap_or_else(|| 1.into()),
    };
    chosen.to(step.node.dtype)
}

impl Quantizing {
    fn new(step: &Step, format: Scaled, is_operand: bool) -> Self {
        let elements = format.elements();
        let chop = step.operation.context.settings.chop_to(elements).mode_for(elements).saturate(true);
        let chop = format.rounding.map_or(chop, |mode| chop.rounding(mode));
        let exact =
            if matches!(format.scheme, Scheme::Mx(_) | Scheme::Absmax(_)) { ExactOp::Keep } else { ExactOp::Div };
        let draws = if is_operand { step.fresh_draws(chop) } else { step.draws(chop, 0) };
        let role = Role::Code { origin: step.operation.origin(), is_operand };
        Self { format, working: step.operation.working, round: Round { chop, exact, draws, role } }
    }

    fn of_result(step: &Step, format: Scaled) -> Self {
        Self::new(step, format, false)
    }

    pub fn of_factor(step: &Step, format: Scaled) -> Self {
        Self::new(step, format, true)
    }

    /// Values in the type that the scheme computes in.
    pub fn entered(&self, values: &Formula) -> Formula {
        values.to(self.format.scale_type(self.working))
    }

    /// One scale spans `dims`, and a tensor scale the `others` too.
    pub fn calibrate(&self, x: &Formula, dims: &[Dim], others: &[Dim]) -> Scales {
        let format = self.format;
        let (largest, or_one) = (x.abs().greatest(dims), |scale: Formula| scale.eq(0).select(1, &scale));
        // Only values that are no wider than the type that the scheme computes in can reach the ends of its range.
        let boost_for = |top: f64| (self.working == x.dtype).then(|| boost(&largest, top));
        let boosted =
            |value: Formula, boost: &Option<Formula>| boost.as_ref().map_or(value.clone(), |boost| value * boost);
        let to_reach = |top: f64| {
            let boost = boost_for(top);
            Scales { boost: boost.clone(), ..Scales::new(or_one(boosted(largest.clone(), &boost) / top)) }
        };
        match format.scheme {
            Scheme::Mx(elements) => {
                let (binade, top_binade) = (binade(&largest), libm::scalbn(1.0, libm::ilogb(elements.max())));
                let mut scale = &binade * (1.0 / top_binade);
                if format.scale_rule == ScaleRule::Up {
                    scale = largest.gt(binade * (elements.max() / top_binade)).select(&scale * 2.0, &scale);
                }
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
                let least = if format.subnormal_scales { 0.0 } else { Format::E4M3.min_normal() };
                Scales { tensor_scale, ..Scales::new(scale.maximum(least)) }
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

    /// The codes of `x`, less any zero point.
    pub fn codes(&self, x: &Formula, scales: &Scales) -> Formula {
        let x = scales.boost.as_ref().map_or(x.clone(), |boost| x * boost);
        // Under a scale of 0 every code stands for 0, and none may be NaN.
        let (whole, may_be_zero) = (scales.whole(), self.format.subnormal_scales);
        let divisor = if may_be_zero { whole.eq(0).select(1, &whole) } else { whole };
        let codes = (&x / divisor).rounded(self.round, x.dtype);
        if !matches!(self.format.scheme, Scheme::Symmetric(_) | Scheme::Affine(_)) {
            return codes;
        }
        let (zero, (least, greatest)) = (scales.zero_point.clone().unwrap_or_else(|| 0.into()), self.format.codes());
        (codes + &zero).clamp(least, greatest) - zero
    }

    /// What a code is multiplied by, in `F64`.
    pub fn scale(&self, scales: &Scales) -> Formula {
        scales.boost.as_ref().map_or(scales.whole().wide(), |boost| scales.whole().wide() / boost)
    }

    /// The values that the codes of `x` stand for.
    pub fn values(&self, x: &Formula, scales: &Scales) -> Formula {
        let values = self.codes(x, scales) * scales.whole();
        // The scale is rounded, so the top code of the greatest float may stand for a little more.
        let greatest = Format::of_dtype(x.dtype).max();
        let values = scales.boost.as_ref().map_or(values.clone(), |boost| (values / boost).clamp(-greatest, greatest));
        values.to(self.working)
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
