//! Complex functions, composed of real ones. Branch cuts and signed zeros are those of C99 and NumPy.

use std::f64::consts::{FRAC_PI_2, LN_2, LN_10};

use super::value::Formula;
use crate::format::Format;
use crate::graph::Elementwise;

const INFINITY: f64 = f64::INFINITY;

/// The parts of a complex number, and the format that they are computed in.
#[derive(Clone)]
struct Cartesian {
    x: Formula,
    y: Formula,
    format: Format,
}

/// Whether `op` of complex operands is a formula here, and not a primitive.
pub(crate) fn is_function(op: Elementwise) -> bool {
    use Elementwise::*;
    !matches!(op, Add | Sub | Mul | Div | Neg | Select | Re | Im | Conj)
}

/// Whether `op` has a meaning for complex operands.
pub(crate) fn is_defined(op: Elementwise) -> bool {
    use Elementwise::*;
    !matches!(op, DivFloor | Rem | Maximum | Minimum | Atan2 | Hypot | Erf | Relu | Floor | Ceil | Trunc | CopySign)
}

/// `op` of complex operands, for which it is defined.
pub(crate) fn function(op: Elementwise, operands: &[Formula]) -> Formula {
    use Elementwise::*;
    let whole = &operands[0];
    let z = Cartesian::of(whole);
    // An error in an exponent grows with its size, and sums near 1 cancel, so these use the wider type.
    let wide = || Cartesian::of(&whole.wide());
    let result = match op {
        Abs => return z.x.hypot(&z.y),
        MulAdd => return whole * &operands[1] + &operands[2],
        Sigmoid => return z.sigmoid(),
        Rsqrt => return z.sqrt().whole().recip(),
        Pow => return power(&whole.wide(), &operands[1]).to(whole.dtype),
        Sign => z.sign(),
        Round => z.with(z.x.round(), z.y.round()),
        Sqrt => z.sqrt(),
        Exp => z.exp(),
        Exp2 => wide().scaled(LN_2).exp(),
        Expm1 => z.expm1(),
        Ln => z.ln(),
        Log2 => z.ln().scaled(1.0 / LN_2),
        Log10 => z.ln().scaled(1.0 / LN_10),
        Ln1p => wide().ln_1p(),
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
        _ => return Formula::map(op, operands),
    };
    result.whole().to(whole.dtype)
}

fn power(base: &Formula, exponent: &Formula) -> Formula {
    let of_zero = exponent.re().gt(0).select(0.0, Formula::from(f64::NAN).with_imaginary(f64::NAN));
    let ordinary = Cartesian::of(&(Cartesian::of(base).ln().whole() * exponent)).exp().whole();
    exponent.eq(0).select(1, base.eq(0).select(of_zero, ordinary))
}

fn copysign(magnitude: impl Into<Formula>, sign: &Formula) -> Formula {
    magnitude.into().copysign(sign)
}

/// `factor * other`, but a signed zero where `factor` is 0, whatever `other` is.
fn unless_zero(factor: &Formula, other: Formula) -> Formula {
    factor * factor.eq(0).select(copysign(1.0, &other), &other)
}

impl Cartesian {
    fn of(z: &Formula) -> Self {
        Self { x: z.re(), y: z.im(), format: Format::of_dtype(z.dtype) }
    }

    fn whole(&self) -> Formula {
        self.x.with_imaginary(&self.y)
    }

    fn sign(&self) -> Self {
        let Self { x, y, .. } = self.scaled(self.safe_scale());
        let size = x.hypot(&y);
        let size = size.eq(0).select(1, &size);
        self.with(x / &size, y / &size)
    }

    fn sigmoid(&self) -> Formula {
        let is_left = self.x.lt(0);
        let small = self.choose(&is_left, &self.scaled(-1)).exp().whole();
        is_left.select(&small, 1) / (&small + 1)
    }

    fn with(&self, x: Formula, y: Formula) -> Self {
        Self { x, y, format: self.format }
    }

    fn scaled(&self, factor: impl Into<Formula>) -> Self {
        let factor = factor.into();
        self.with(&self.x * &factor, &self.y * &factor)
    }

    fn times_i(&self) -> Self {
        self.with(-&self.y, self.x.clone())
    }

    fn over_i(&self) -> Self {
        self.with(self.y.clone(), -&self.x)
    }

    fn choose(&self, condition: &Formula, otherwise: &Self) -> Self {
        self.with(condition.select(&self.x, &otherwise.x), condition.select(&self.y, &otherwise.y))
    }

    fn larger_part(&self) -> Formula {
        self.x.abs().maximum(self.y.abs())
    }

    /// Whether 1 is lost beside the square of this number.
    fn is_huge(&self) -> Formula {
        self.x.hypot(&self.y).gt(1.0 / self.format.unit_roundoff())
    }

    /// A power of four that brings a magnitude near either end of the range to where `hypot` keeps its digits.
    fn safe_scale(&self) -> Formula {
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
    fn grown(&self, a: &Formula, b: &Formula, power: &Formula) -> Self {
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
    fn hyperbolic(&self, a: &Formula, b: &Formula) -> Self {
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
    fn arc(&self) -> (Self, Self, Formula) {
        let (a, b) = (self.with(1.0 - &self.x, -&self.y).sqrt(), self.with(&self.x + 1, self.y.clone()).sqrt());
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
        let distance = (1.0 - &x).hypot(y);
        // Beside the pole the square of the distance would underflow.
        let re = distance.lt(1e-9).select((LN_2 - distance.ln()) * 0.5, (4.0 * &x / distance.square()).ln_1p() * 0.25);
        let near = self.with(re, (y * 2).atan2((1.0 - &x) * (&x + 1) - y.square()) * 0.5);
        let size = (&x * 0.5).hypot(y * 0.5);
        let far = self.with(size.eq(INFINITY).select(0, &x * 0.25 / &size / &size), copysign(FRAC_PI_2, y));
        let result = far.choose(&self.is_huge(), &near);
        self.with(copysign(result.x, &self.x), result.y)
    }
}
