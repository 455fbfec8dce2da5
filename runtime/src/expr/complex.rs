//! Complex functions, composed of real ones. Branch cuts and signed zeros are those of C99 and NumPy.

use std::f64::consts::{FRAC_PI_2, LN_2, LN_10};

use super::math::{composed, map};
use super::{Expr, IntoExpr, Math, elementwise};
use crate::dtype::DType;
use crate::error::{Result, error};
use crate::format::Format;
use crate::graph::{Elementwise, Rule};

const INFINITY: f64 = f64::INFINITY;

/// The complex number `re + im·i`.
///
/// ```
/// # use dimprec::prelude::*;
/// let z = complex(tensor![3.0], 4.0);
/// assert_eq!(z.abs().eval()?.item::<f32>()?, 5.0);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn complex(re: impl IntoExpr, im: impl IntoExpr) -> Expr {
    Expr::build([re.into_expr(), im.into_expr()], elementwise::from_parts)
}

/// The complex number of magnitude `r` at the angle `theta`.
#[track_caller]
pub fn polar(r: impl IntoExpr, theta: impl IntoExpr) -> Expr {
    composed("polar", Rule::Float, [r.into_expr(), theta.into_expr()], |x| {
        complex(&x[0] * x[1].cos(), &x[0] * x[1].sin())
    })
}

/// The parts of a complex number, and the format that they are computed in.
#[derive(Clone)]
struct Parts {
    x: Expr,
    y: Expr,
    format: Format,
}

/// `op` of complex operands.
pub(super) fn function(op: Elementwise, operands: &[Expr]) -> Result<Expr> {
    use Elementwise::*;
    let (whole, dtype) = (&operands[0], operands[0].dtype()?);
    let z = Parts::of(whole)?;
    // An error in an exponent grows with its size, and sums near 1 cancel, so these use the wider type.
    let wide = || Parts::of(&whole.to(DType::C128));
    let result = match op {
        Abs => return Ok(z.x.hypot(&z.y)),
        MulAdd => return Ok(whole * &operands[1] + &operands[2]),
        Sign => return Ok(whole.eq(0).select(0, whole / whole.abs())),
        Sigmoid => return Ok(z.x.lt(0).select(whole.exp() / (whole.exp() + 1), ((-whole).exp() + 1).recip())),
        Rsqrt => return Ok(whole.sqrt().recip()),
        Pow => return Ok(power(&whole.to(DType::C128), &operands[1]).to(dtype)),
        Round => z.with(z.x.round(), z.y.round()),
        Sqrt => z.sqrt(),
        Exp => z.exp(),
        Exp2 => wide()?.scaled(LN_2).exp(),
        Expm1 => z.expm1(),
        Ln => z.ln(),
        Log2 => z.ln().scaled(1.0 / LN_2),
        Log10 => z.ln().scaled(1.0 / LN_10),
        Ln1p => wide()?.ln_1p(),
        Sinh => z.sinh(),
        Cosh => z.cosh(),
        Tanh => z.tanh(),
        Sin => z.times_i().sinh().over_i(),
        Cos => z.times_i().cosh(),
        Tan => z.times_i().tanh().over_i(),
        Asin => z.asin(),
        Acos => z.acos(),
        Atan => z.times_i().atanh().over_i(),
        Asinh => z.times_i().asin().over_i(),
        Acosh => z.acosh(),
        Atanh => z.atanh(),
        _ => {
            return Err(error!(
                DType,
                "`{}` has no meaning for complex numbers; apply it to `re()`, `im()` or `abs()`",
                op.name()
            ));
        }
    };
    Ok(complex(result.x, result.y).to(dtype))
}

fn power(base: &Expr, exponent: &Expr) -> Expr {
    let of_zero = exponent.re().gt(0).select(0.0, complex(f64::NAN, f64::NAN));
    exponent.eq(0).select(1, base.eq(0).select(of_zero, (base.ln() * exponent).exp()))
}

fn copysign(magnitude: impl IntoExpr, sign: &Expr) -> Expr {
    map(Elementwise::CopySign, [magnitude.into_expr(), sign.clone()])
}

/// `factor * other`, but a signed zero where `factor` is 0, whatever `other` is.
fn unless_zero(factor: &Expr, other: Expr) -> Expr {
    factor * factor.eq(0).select(copysign(1.0, &other), &other)
}

impl Parts {
    fn of(z: &Expr) -> Result<Self> {
        Ok(Self { x: z.re(), y: z.im(), format: Format::of_dtype(z.dtype()?) })
    }

    fn with(&self, x: Expr, y: Expr) -> Self {
        Self { x, y, format: self.format }
    }

    fn scaled(&self, factor: impl IntoExpr) -> Self {
        let factor = factor.into_expr();
        self.with(&self.x * &factor, &self.y * &factor)
    }

    fn times_i(&self) -> Self {
        self.with(-&self.y, self.x.clone())
    }

    fn over_i(&self) -> Self {
        self.with(self.y.clone(), -&self.x)
    }

    fn choose(&self, condition: &Expr, otherwise: &Self) -> Self {
        self.with(condition.select(&self.x, &otherwise.x), condition.select(&self.y, &otherwise.y))
    }

    fn larger_part(&self) -> Expr {
        self.x.abs().maximum(self.y.abs())
    }

    /// Whether 1 is lost beside the square of this number.
    fn is_huge(&self) -> Expr {
        self.x.hypot(&self.y).gt(1.0 / self.format.unit_roundoff())
    }

    /// A power of four that brings a magnitude near either end of the range to where `hypot` keeps its digits.
    fn safe_scale(&self) -> Expr {
        let size = self.larger_part();
        let boost = size.lt(self.format.min_normal() * 4.0).select(2f64.powi(54), 1.0);
        size.gt(self.format.max() / 4.0).select(0.25, boost)
    }

    fn sqrt(&self) -> Self {
        let scale = self.safe_scale();
        let Self { x, y, .. } = self.scaled(&scale);
        let larger = ((x.abs() + x.hypot(&y)) * 0.5).sqrt() / scale.sqrt();
        let smaller = larger.eq(0).select(0, self.y.abs() / (&larger * 2));
        let is_left = x.lt(0);
        let root = self.with(is_left.select(&smaller, &larger), copysign(is_left.select(&larger, &smaller), &y));
        self.with(INFINITY.into(), self.y.clone()).choose(&self.y.abs().eq(INFINITY), &root)
    }

    /// `(a, b) × e^power`, which may fit though `e^power` does not.
    fn grown(&self, a: &Expr, b: &Expr, power: &Expr) -> Self {
        let is_large = power.gt(self.format.max().ln() - 1.0);
        let first = is_large.select(power * 0.5, power).exp();
        let second = is_large.select(&first, 1);
        self.with(
            unless_zero(&unless_zero(a, first.clone()), second.clone()),
            unless_zero(&unless_zero(b, first), second),
        )
    }

    fn exp(&self) -> Self {
        let angle = (self.x.eq(-INFINITY) & !self.y.is_finite()).select(copysign(0.0, &self.y), &self.y);
        let result = self.grown(&angle.cos(), &angle.sin(), &self.x);
        self.with((self.x.eq(INFINITY) & !self.y.is_finite()).select(INFINITY, result.x), result.y)
    }

    fn expm1(&self) -> Self {
        let (Self { x, y, .. }, plain) = (self, self.exp());
        let near_zero = x.expm1() * y.cos() - 2.0 * (y * 0.5).sin().square();
        self.with(x.abs().lt(1).select(near_zero, plain.x - 1), plain.y)
    }

    fn ln(&self) -> Self {
        let scale = self.safe_scale();
        let Self { x, y, .. } = self.scaled(&scale);
        let (size, larger, smaller) = (x.hypot(&y), self.larger_part(), self.x.abs().minimum(self.y.abs()));
        // Near the unit circle the logarithm is of `|z|² - 1`, summed so that it does not cancel.
        let (square, excess) = (smaller.square(), larger.square());
        let lost = smaller.mul_add(&smaller, -&square) + larger.mul_add(&larger, -&excess);
        let near_one = ((excess - 1 + square) + lost).ln_1p() * 0.5;
        let is_near_one = larger.gt(0.7) & larger.lt(1.5);
        self.with(is_near_one.select(near_one, size.ln() - scale.ln()), self.y.atan2(&self.x))
    }

    fn ln_1p(&self) -> Self {
        let Self { x, y, .. } = self;
        let far = self.with(x + 1, y.clone()).ln();
        self.with(self.larger_part().lt(0.5).select((x * (x + 2) + y.square()).ln_1p() * 0.5, far.x), far.y)
    }

    /// `(a × sinh x, b × cosh x)`.
    fn hyperbolic(&self, a: &Expr, b: &Expr) -> Self {
        let x = &self.x;
        let near = self.with(unless_zero(&x.sinh(), a.clone()), b * x.cosh());
        let near = self.with(a.eq(0).select(unless_zero(a, x.clone()), near.x), b.eq(0).select(b, near.y));
        self.grown(&(a * copysign(0.5, x)), &(b * 0.5), &x.abs()).choose(&x.abs().gt(40), &near)
    }

    fn sinh(&self) -> Self {
        self.hyperbolic(&self.y.cos(), &self.y.sin())
    }

    fn cosh(&self) -> Self {
        let swapped = self.hyperbolic(&self.y.sin(), &self.y.cos());
        self.with(swapped.y, swapped.x)
    }

    /// Kahan's form.
    fn tanh(&self) -> Self {
        let Self { x, y, .. } = self;
        let (t, s) = (y.tan(), x.sinh());
        let beta = t.square() + 1;
        let denominator = &beta * s.square() + 1;
        let near = self.with(beta * (s.square() + 1).sqrt() * s / &denominator, y.eq(0).select(y, t / denominator));
        let angle = (x.abs().eq(INFINITY) & !y.is_finite()).select(copysign(0.0, y), y);
        let far = self.with(copysign(1.0, x), 4.0 * angle.sin() * angle.cos() * (x.abs() * -2).exp());
        far.choose(&x.abs().gt(20), &near)
    }

    /// `sqrt(1 - z)` and `sqrt(1 + z)`, and the imaginary part of `asin z` that Kahan forms from them.
    fn arc(&self) -> (Self, Self, Expr) {
        let (a, b) = (self.with(1 - &self.x, -&self.y).sqrt(), self.with(&self.x + 1, self.y.clone()).sqrt());
        let height = self.is_huge().select(copysign(self.ln().x + LN_2, &self.y), (&a.x * &b.y - &a.y * &b.x).asinh());
        (a, b, height)
    }

    fn asin(&self) -> Self {
        let (a, b, height) = self.arc();
        let angle = self.x.atan2(self.is_huge().select(self.y.abs(), a.x * b.x - a.y * b.y));
        self.with(angle, height)
    }

    fn acos(&self) -> Self {
        let (a, b, height) = self.arc();
        self.with(self.is_huge().select(self.y.abs().atan2(&self.x), a.x.atan2(b.x) * 2), -height)
    }

    fn acosh(&self) -> Self {
        let acos = self.acos();
        self.with(acos.y.abs(), copysign(acos.x, &self.y))
    }

    fn atanh(&self) -> Self {
        let (x, y) = (self.x.abs(), &self.y);
        let distance = (1 - &x).hypot(y);
        // Beside the pole the square of the distance would underflow.
        let re = distance.lt(1e-9).select((LN_2 - distance.ln()) * 0.5, (4.0 * &x / distance.square()).ln_1p() * 0.25);
        let near = self.with(re, (y * 2).atan2((1 - &x) * (&x + 1) - y.square()) * 0.5);
        let size = (&x * 0.5).hypot(y * 0.5);
        let far = self.with(size.eq(INFINITY).select(0, &x * 0.25 / &size / &size), copysign(FRAC_PI_2, y));
        let result = far.choose(&self.is_huge(), &near);
        self.with(copysign(result.x, &self.x), result.y)
    }
}
