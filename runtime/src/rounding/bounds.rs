//! `up` and `down` are bounds. Whatever is computed on the way to them errs to the same side, in `F64`.

use crate::dtype::DType;
use crate::format::{Chop, ExactOp, Format, Rounding, pow2};
use crate::formula::Formula;
use crate::graph::Elementwise;

/// More than the relative error of any real function in `F64`.
const REAL_MARGIN: f64 = pow2(-50);
/// The same for a part of a complex one, which is a longer formula.
const COMPLEX_MARGIN: f64 = pow2(-44);
/// More than the error of a result that underflows.
const TINY: f64 = f64::from_bits(4);

/// Where values may lie: multiples of `2^lowest`, below `2^highest`, with at most `digits` significant bits.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    digits: i32,
    lowest: i32,
    highest: i32,
}

impl Grid {
    pub fn of(value: &Formula) -> Self {
        Self::of_format(value.marks.rounded.map_or(Format::of_dtype(value.dtype), Chop::format))
    }

    fn of_format(format: Format) -> Self {
        let highest = if format.is_fixed() { format.range_bits() } else { format.max_exponent() + 1 };
        Self { digits: format.precision(), lowest: format.lowest_bit(), highest }
    }

    pub fn times(self, other: Self) -> Self {
        let (lowest, highest) = (self.lowest + other.lowest, self.highest + other.highest);
        Self { digits: self.digits + other.digits, lowest, highest }
    }

    fn plus(self, other: Self) -> Self {
        Self { lowest: self.lowest.min(other.lowest), highest: self.highest.max(other.highest), ..self }.summed(2.0)
    }

    /// That of every partial sum of `count` values.
    pub fn summed(self, count: f64) -> Self {
        let highest = self.highest + count.max(1.0).log2().ceil() as i32;
        Self { digits: highest - self.lowest, highest, ..self }
    }

    pub fn fits(self, dtype: DType) -> bool {
        let host = Self::of_format(Format::of_dtype(dtype));
        self.digits <= host.digits && self.lowest >= host.lowest && self.highest <= host.highest
    }
}

/// `F64` arithmetic that errs in one direction.
pub(super) fn directed(direction: Rounding) -> Chop {
    Chop::new(Format::FP64).rounding(direction)
}

/// A real value that lies between two formulas.
#[derive(Clone)]
pub(super) struct Interval {
    low: Formula,
    high: Formula,
    /// Known only while both ends are the value itself.
    grid: Option<Grid>,
}

impl Interval {
    pub fn exactly(value: &Formula) -> Self {
        Self::point(value.wide(), Grid::of(value))
    }

    fn point(value: Formula, grid: Grid) -> Self {
        Self { low: value.clone(), high: value, grid: Some(grid) }
    }

    fn between(end: impl Fn(Rounding) -> Formula) -> Self {
        Self { low: end(Rounding::Down), high: end(Rounding::Up), grid: None }
    }

    pub fn end(&self, direction: Rounding) -> Formula {
        if direction == Rounding::Up { self.high.clone() } else { self.low.clone() }
    }

    fn ends(&self) -> Vec<&Formula> {
        if self.grid.is_some() { vec![&self.low] } else { vec![&self.low, &self.high] }
    }

    /// The extremes of an operation that has them at the corners.
    fn at_corners(&self, other: &Self, op: Elementwise, exact: ExactOp) -> Self {
        Self::between(|direction| {
            let corner = |a: &Formula, b: &Formula| {
                Formula::map(op, &[a.clone(), b.clone()]).snapped(directed(direction), exact)
            };
            let corners = self.ends().into_iter().flat_map(|a| other.ends().into_iter().map(move |b| corner(a, b)));
            let outer = |a: Formula, b: Formula| if direction == Rounding::Up { a.maximum(b) } else { a.minimum(b) };
            corners.reduce(outer).unwrap_or_else(|| self.end(direction))
        })
    }

    fn times(&self, other: &Self) -> Self {
        match self.grid.zip(other.grid).map(|(a, b)| a.times(b)).filter(|grid| grid.fits(DType::F64)) {
            Some(grid) => Self::point(&self.low * &other.low, grid),
            None => self.at_corners(other, Elementwise::Mul, ExactOp::Mul),
        }
    }

    fn plus(&self, other: &Self) -> Self {
        match self.grid.zip(other.grid).map(|(a, b)| a.plus(b)).filter(|grid| grid.fits(DType::F64)) {
            Some(grid) => Self::point(&self.low + &other.low, grid),
            None => Self::between(|end| (self.end(end) + other.end(end)).snapped(directed(end), ExactOp::Add)),
        }
    }

    fn negated(&self) -> Self {
        Self { low: -&self.high, high: -&self.low, grid: self.grid }
    }
}

/// A real or complex value, with an interval for each part.
#[derive(Clone)]
pub(super) struct Enclosure {
    re: Interval,
    im: Option<Interval>,
}

impl Enclosure {
    pub fn exactly(value: &Formula) -> Self {
        Self {
            re: Interval::exactly(&value.re()),
            im: value.dtype.is_complex().then(|| Interval::exactly(&value.im())),
        }
    }

    pub fn end(&self, direction: Rounding) -> Formula {
        let re = self.re.end(direction);
        self.im.as_ref().map_or(re.clone(), |im| re.with_imaginary(im.end(direction)))
    }

    /// Whether both ends are the value itself.
    pub fn is_exact(&self) -> bool {
        self.re.grid.is_some() && self.im.as_ref().is_none_or(|im| im.grid.is_some())
    }

    pub fn plus(&self, other: &Self) -> Self {
        let im = [&self.im, &other.im].into_iter().flatten().cloned().reduce(|a, b| a.plus(&b));
        Self { re: self.re.plus(&other.re), im }
    }

    pub fn times(&self, other: &Self) -> Self {
        let scaled = Self { re: self.re.times(&other.re), im: other.im.as_ref().map(|im| self.re.times(im)) };
        let Some(own) = &self.im else { return scaled };
        let im = own.times(&other.re);
        Self {
            re: other.im.as_ref().map_or(scaled.re.clone(), |other| scaled.re.plus(&own.times(other).negated())),
            im: Some(scaled.im.map_or(im.clone(), |scaled| scaled.plus(&im))),
        }
    }

    fn conj(&self) -> Self {
        Self { re: self.re.clone(), im: self.im.as_ref().map(Interval::negated) }
    }

    pub fn norm_sqr(&self) -> Self {
        Self { re: self.times(&self.conj()).re, im: None }
    }
}

/// A bound of the quotient of two complex values.
pub(super) fn quotient(a: &Formula, b: &Formula, direction: Rounding) -> Formula {
    let plain = complex_function(&(a.wide() / b.wide()), &[a.clone(), b.clone()], direction);
    // Where the products stay in range, their ends give the tightest bound of a quotient that is exact.
    if !Grid::of(a).fits(DType::F32) || !Grid::of(b).fits(DType::F32) {
        return plain;
    }
    let divisor = Enclosure::exactly(b);
    let (top, bottom) = (Enclosure::exactly(a).times(&divisor.conj()), divisor.norm_sqr().re);
    let part = |top: &Interval| top.at_corners(&bottom, Elementwise::Div, ExactOp::Div);
    let tight = Enclosure { re: part(&top.re), im: top.im.as_ref().map(part) }.end(direction);
    tight.is_finite().select(&tight, plain)
}

/// `value`, moved past its error.
fn widened(value: &Formula, margin: f64, direction: Rounding) -> Formula {
    // An overflow stands for a finite result.
    let finite = value.clamp(f64::MIN, f64::MAX);
    let error = finite.abs() * margin + TINY;
    if direction == Rounding::Up { finite + error } else { finite - error }
}

/// A bound of a complex `result` of these operands.
pub(super) fn complex_function(result: &Formula, operands: &[Formula], direction: Rounding) -> Formula {
    let all = |holds: &dyn Fn(&Formula) -> Formula| operands.iter().map(holds).reduce(|a, b| a & b);
    let is_ordinary = all(&Formula::is_finite).unwrap_or_else(|| result.is_finite());
    let is_on_an_axis = all(&|z| z.re().eq(0) | z.im().eq(0)).unwrap_or_else(|| result.is_finite());
    let is_nonzero = result.ne(0);
    result.by_parts(|part| {
        // On an axis, a part that is 0 beside one that is not has not underflowed.
        let is_exact = !&is_ordinary | (part.eq(0) & &is_on_an_axis & &is_nonzero);
        is_exact.select(&part, widened(&part, COMPLEX_MARGIN, direction))
    })
}

/// A bound of `op` of real operands. It is the result itself at the points where that is known to be exact.
pub(super) fn function(op: Elementwise, operands: &[Formula], direction: Rounding) -> Formula {
    use Elementwise::*;
    let operands: Vec<Formula> = operands.iter().map(Formula::wide).collect();
    let (x, other, result) = (&operands[0], &operands[operands.len() - 1], Formula::map(op, &operands));
    let is_infinite = || !x.is_finite() | !other.is_finite();
    let is_exact = match op {
        // The remainder is exact unless it is the sum of the two.
        Rem => {
            let is_sum = x.abs().lt(other.abs()) & (x.sign() * other.sign()).lt(0);
            return is_sum.select((x + other).snapped(directed(direction), ExactOp::Add), result);
        }
        DivFloor => result.abs().lt(pow2(52)) | is_infinite() | other.eq(0),
        Ln | Log2 | Log10 | Rsqrt | Acosh => x.eq(0) | x.eq(1) | is_infinite(),
        Acos => x.eq(1),
        Atan => x.eq(0),
        Atan2 => result.eq(0) & (x.eq(0) | is_infinite()),
        Atanh => x.eq(0) | x.abs().eq(1),
        Ln1p => x.eq(0) | x.eq(-1) | is_infinite(),
        Exp2 => (x.eq(x.floor()) & x.abs().lt(1023)) | is_infinite(),
        Hypot => x.eq(0) | other.eq(0) | is_infinite(),
        Pow => x.eq(0) | x.abs().eq(1) | other.eq(0) | other.eq(1) | is_infinite(),
        _ => x.eq(0) | is_infinite(),
    };
    let bound = widened(&result, REAL_MARGIN, direction);
    let bound = match op {
        Sin | Cos | Tanh | Erf => bound.clamp(-1, 1),
        Sigmoid => bound.clamp(0, 1),
        Exp | Exp2 | Hypot | Rsqrt | Acos | Acosh => bound.maximum(0),
        Expm1 => bound.maximum(-1),
        Cosh => bound.maximum(1),
        _ => bound,
    };
    is_exact.select(result, bound)
}
