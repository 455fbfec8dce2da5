//! The slopes of elementwise operations.
//!
//! At a kink or a singular point the slope is the subgradient of least norm, where there is one. For a complex value,
//! the gradient of an operand is the incoming one times the conjugate of the slope.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10};

use super::forward::Forward;
use crate::format::{Format, Scaled, Scheme};
use crate::formula::Formula;
use crate::formula::statistics::whole_power;
use crate::graph::{Elementwise, Kind};

#[derive(Clone, Default)]
pub(crate) struct Slope {
    pub factor: Factor,
    pub is_negated: bool,
    /// Where this is false the slope is exactly 0, and so is all that it multiplies, from here on.
    pub mask: Option<Formula>,
    /// Where this is false the slope is exactly 0.
    pub gate: Option<Formula>,
}

#[derive(Clone, Default)]
pub(crate) enum Factor {
    #[default]
    One,
    Times(Formula),
    /// Its reciprocal may overflow where the quotient does not.
    Over(Formula),
}

impl Factor {
    pub fn map(self, change: impl FnOnce(Formula) -> Formula) -> Self {
        match self {
            Self::One => Self::One,
            Self::Times(factor) => Self::Times(change(factor)),
            Self::Over(divisor) => Self::Over(change(divisor)),
        }
    }

    pub fn formula(&self) -> Option<&Formula> {
        if let Self::Times(formula) | Self::Over(formula) = self { Some(formula) } else { None }
    }
}

impl Slope {
    pub fn times(factor: Formula) -> Self {
        Self { factor: Factor::Times(factor), ..Self::default() }
    }

    pub fn over(divisor: Formula) -> Self {
        Self { factor: Factor::Over(divisor), ..Self::default() }
    }

    fn negated_if(self, is_negated: bool) -> Self {
        Self { is_negated, ..self }
    }

    fn negated(self) -> Self {
        self.negated_if(true)
    }

    /// A weight that is 0, or a share of 1.
    fn weighted(weight: Formula) -> Self {
        Self { gate: Some(weight.gt(0)), ..Self::times(weight) }
    }

    pub fn map(self, change: impl Fn(Formula) -> Formula) -> Self {
        let (factor, mask, gate) = (self.factor.map(&change), self.mask.map(&change), self.gate.map(&change));
        Self { factor, mask, gate, ..self }
    }
}

/// The slope in the input at `position`, over levels that broadcast to the operation's own.
pub(crate) fn elementwise(forward: &Forward, kind: Kind, position: usize) -> Slope {
    let x = |position: usize| forward.operand(position);
    match kind {
        Kind::Map(op) => of_map(forward, op, position),
        Kind::Factors { .. } => Slope::times(x(1 - position)),
        Kind::Square => Slope::times(x(0) * 2),
        Kind::Power(exponent) => {
            // The exponent comes in first, while the power still has the digits that it may lose by underflow.
            let (x, exponent) = (if x(0).dtype.is_complex() { x(0).wide() } else { x(0) }, i32::from(exponent));
            Slope::times(match exponent {
                3.. => &x * exponent * whole_power(&x, exponent - 2),
                ..0 => whole_power(&x, exponent) * exponent / &x,
                _ => whole_power(&x, exponent - 1) * exponent,
            })
        }
        Kind::Clamp => {
            let raised = x(0).maximum(x(1));
            Slope::weighted(match position {
                2 => share(&raised, &x(2)),
                _ => share(&x(position), &x(1 - position)) * share(&x(2), &raised),
            })
        }
        Kind::Arg => {
            let [im, re] = over_squared_length(&x(0).im(), &x(0).re());
            Slope::times(im.with_imaginary(re)).negated()
        }
        Kind::NormSqr => Slope::times(x(0).conj() * 2),
        Kind::Polar if position == 0 => Slope::times(x(1).cos().with_imaginary(x(1).sin())),
        Kind::Polar => Slope::times((-x(0) * x(1).sin()).with_imaginary(x(0) * x(1).cos())),
        Kind::QuantizeWith(format) => of_given_scales(forward, format, position),
        // Rounding has slope 1, and the scales that `quantize` chooses count as constants.
        _ => Slope::default(),
    }
}

/// The share of `own` in the greater of two. A tie is shared.
fn share(own: &Formula, other: &Formula) -> Formula {
    own.gt(other).select(1, own.eq(other).select(0.5, 0)).to(own.dtype)
}

/// `a` and `b` times a scale at which their squares stay in range, and that scale.
pub(crate) fn near_one(a: &Formula, b: &Formula) -> [Formula; 3] {
    let format = Format::of_dtype(a.dtype);
    let scale = a.abs().maximum(b.abs()).maximum(format.min_normal()).recip().frozen();
    [a * &scale, b * &scale, scale]
}

/// `a² + b²` of a pair that is near 1, or at the origin a number that they can be divided by.
pub(crate) fn squared_length(a: &Formula, b: &Formula) -> Formula {
    (a.square() + b.square()).maximum(Format::of_dtype(a.dtype).min_normal())
}

/// Each of `a` and `b` over `a² + b²`, or 0 at the origin.
fn over_squared_length(a: &Formula, b: &Formula) -> [Formula; 2] {
    let [a, b, scale] = near_one(a, b);
    let reciprocal = squared_length(&a, &b).recip();
    [a, b].map(|part| part * &reciprocal * &scale)
}

fn of_map(forward: &Forward, op: Elementwise, position: usize) -> Slope {
    use Elementwise::*;
    let is_first = position == 0;
    let (x, other) = (|| forward.operand(position), || forward.operand(usize::from(is_first)));
    let y = || {
        let operands = || (0..forward.node.inputs.len()).map(|position| forward.operand(position)).collect::<Vec<_>>();
        forward.unrounded().unwrap_or_else(|| Formula::map(op, &operands()))
    };
    let is_complex = forward.node.inputs[position].dtype.is_complex();
    match op {
        Add | Sub | Neg => Slope::default().negated_if(op == Neg || (op == Sub && !is_first)),
        MulAdd if position == 2 => Slope::default(),
        Mul | MulAdd => Slope::times(other()),
        Div if is_first => Slope::over(other()),
        Div => Slope::times(y() / x()).negated(),
        Rem if is_first => Slope::default(),
        Rem => Slope::times(other().div_floor(x())).negated(),
        Pow if is_first => {
            // The next lower power may overflow where a small exponent times it does not.
            let is_root = other().abs().lt(1) & x().ne(0) & x().is_finite();
            let slope = is_root.select(other() * y() / x(), other() * x().pow(other() - 1));
            Slope::times((other().eq(0) & (x().eq(0) | !x().is_finite())).select(0, slope))
        }
        Pow => Slope::times((y().eq(0) | other().eq(0)).select(0, y() * other().ln())),
        Select => {
            let condition = Formula::from(&forward.node.inputs[0]);
            Slope { mask: Some(if position == 1 { condition } else { !condition }), ..Slope::default() }
        }
        Maximum => Slope::weighted(share(&x(), &other())),
        Minimum => Slope::weighted(share(&other(), &x())),
        Relu => Slope { gate: Some(x().gt(0)), ..Slope::default() },
        Abs => Slope::times(x().sign().conj()),
        CopySign => Slope::times(x().sign() * y().sign()),
        Atan2 => {
            let quotients = over_squared_length(&forward.operand(0), &forward.operand(1));
            Slope::times(quotients[usize::from(is_first)].clone()).negated_if(!is_first)
        }
        Hypot => {
            let [own, other, _] = near_one(&x(), &other());
            Slope::times(&own / squared_length(&own, &other).sqrt())
        }
        Sqrt => Slope::over(y() * 2),
        Rsqrt => Slope::times(y() * 0.5 / x()).negated(),
        Exp => Slope::times(y()),
        Exp2 => Slope::times(y() * LN_2),
        Expm1 => Slope::times(x().exp()),
        Ln => Slope::over(x()),
        Log2 => Slope::over(x() * LN_2),
        Log10 => Slope::times((1.0 / LN_10) / x()),
        Ln1p => Slope::over(x() + 1),
        Sin => Slope::times(x().cos()),
        Cos => Slope::times(x().sin()).negated(),
        Tan => Slope::times(y().square() + 1),
        Asin | Acos => Slope::times(((1.0 - x()) * (x() + 1)).rsqrt()).negated_if(op == Acos),
        Atan if is_complex => Slope::over(x().square() + 1),
        Atan => Slope::times(x().hypot(1).recip().square()),
        Sinh => Slope::times(x().cosh()),
        Cosh => Slope::times(x().sinh()),
        // One less the result would cancel where the function levels off.
        Tanh => Slope::times((x() * 2).sigmoid() * (x() * -2).sigmoid() * 4),
        Sigmoid => Slope::times(y() * (-x()).sigmoid()),
        Asinh if is_complex => Slope::times((x().square() + 1).rsqrt()),
        Asinh => Slope::over(x().hypot(1)),
        Acosh => Slope::times((x() - 1).rsqrt() * (x() + 1).rsqrt()),
        Atanh => Slope::over((1.0 - x()) * (x() + 1)),
        Erf => Slope::times((-x().square()).exp() * FRAC_2_SQRT_PI),
        // These are flat, or are not a product with a slope and so have rules of their own.
        Sign | Floor | Ceil | Round | Trunc | DivFloor | IsNan | IsFinite | Lt | Le | Gt | Ge | Eq | Ne | Matches
        | Complex | Re | Im | Conj => Slope::default(),
    }
}

/// The codes count as the quotients that they round, until an integer format runs out of them.
fn of_given_scales(forward: &Forward, format: Scaled, position: usize) -> Slope {
    let [x, scale, zero_point, tensor_scale] = [0, 1, 2, 3].map(|position| forward.operand(position));
    let whole = &scale * &tensor_scale;
    let is_inside = match format.scheme {
        Scheme::Symmetric(_) | Scheme::Affine(_) => {
            let (code, (least, greatest)) = ((&x / &whole).round() + zero_point, format.codes());
            code.ge(least) & code.le(greatest)
        }
        _ => x.eq(&x),
    };
    match position {
        0 => Slope { gate: Some(is_inside), ..Slope::default() },
        2 => Slope { gate: Some(!is_inside), ..Slope::times(whole).negated() },
        _ => {
            Slope::times((forward.result() - is_inside.select(x, 0)) / if position == 1 { scale } else { tensor_scale })
        }
    }
}
