//! The scalar evaluator: what the manual says of one element of one step, given the operands that the step got.

use dimprec::num_complex::Complex64;
use dimprec::prelude::*;

use super::exact::Exact;
use super::formats::{Grid, Rule, Top, scaled};
use super::program::Value;
use super::scope::Settings;
use super::step::{Along, Basic, Comparison, Function, Op};
use super::sums::is_double;
use crate::is_same;
use crate::model::{Point, len};

/// Twice the documented error of the functions in use, in units of the working type's last place.
const FUNCTION_ULPS: f64 = 5.0;

/// What is known of a real value, or of one part of a complex one.
#[derive(Clone, Copy, Debug)]
pub enum Expected {
    /// These bits, or any NaN for a NaN.
    Bits(f64),
    /// A value from the first to the second. The sign of a zero is free.
    Between(f64, f64),
    /// The manual leaves it open.
    Any,
}

pub type Parts = [Expected; 2];
pub const OPEN: Parts = [Expected::Any; 2];

impl Expected {
    /// `x`, with a zero of either sign.
    pub fn value(x: f64) -> Self {
        if x == 0.0 { Self::Between(x, x) } else { Self::Bits(x) }
    }

    /// What `rule` can make of `exact`.
    pub fn rounded(rule: Rule, exact: &Exact) -> Self {
        if rule.is_random() { Self::rounded_from(rule, exact, exact) } else { Self::Bits(rule.round(exact)) }
    }

    /// What `rule` can make of a value from `low` to `high`.
    pub fn rounded_from(rule: Rule, low: &Exact, high: &Exact) -> Self {
        let [down, up] = rule.extremes();
        let (low, high) = (down.round(low), up.round(high));
        if low.is_nan() || high.is_nan() { Self::Any } else { Self::Between(low, high) }
    }

    /// The same, with a zero of either sign.
    pub fn unsigned(self) -> Self {
        if let Self::Bits(x) = self { Self::value(x) } else { self }
    }

    pub fn admits(self, x: f64) -> bool {
        match self {
            Self::Bits(want) => is_same(x, want),
            Self::Between(low, high) => low <= x && x <= high,
            Self::Any => true,
        }
    }

    pub fn is_finite(self) -> bool {
        match self {
            Self::Bits(x) => x.is_finite(),
            Self::Between(low, high) => low.is_finite() && high.is_finite(),
            Self::Any => false,
        }
    }

    pub fn is_one_value(self) -> bool {
        match self {
            Self::Bits(_) => true,
            Self::Between(low, high) => low == high,
            Self::Any => false,
        }
    }
}

/// One step, with its operands and its arithmetic.
pub struct Operation<'a> {
    pub op: &'a Op,
    pub operands: Vec<&'a Value>,
    pub settings: Settings,
    /// The chop of the scope, or the one that an operand carries.
    pub chop: Option<Rule>,
    pub dtype: DType,
}

impl Operation<'_> {
    /// What rounds the result.
    pub fn rule(&self) -> Rule {
        self.chop.unwrap_or(self.settings.conversion(self.dtype))
    }

    pub fn working(&self) -> Grid {
        Grid::of(if matches!(self.dtype, DType::F64 | DType::C128) { DType::F64 } else { DType::F32 })
    }

    pub fn is_complex(&self) -> bool {
        self.operands.iter().any(|operand| operand.dtype.is_complex())
    }

    /// The least and the greatest value with which `x`, a part of an element of `operand`, can enter.
    pub fn entering(&self, operand: &Value, x: f64) -> [f64; 2] {
        match self.settings.chop {
            Some(rule) if x.is_infinite() && matches!(rule.grid.top, Top::Infinity | Top::InfinityWithOneZero) => {
                [x; 2]
            }
            Some(rule) if !operand.is_number && operand.carried.is_none() => rule.extremes().map(|rule| rule.apply(x)),
            _ => [x; 2],
        }
    }

    /// One operand as it enters, unless a draw decides that.
    fn operand(&self, operand: &Value, point: Point) -> Option<Complex64> {
        let z = operand.table.at(point);
        let [re, im] = [z.re, z.im].map(|part| self.entering(operand, part));
        (is_same(re[0], re[1]) && is_same(im[0], im[1])).then_some(Complex64::new(re[0], im[0]))
    }

    pub fn operands(&self, point: Point) -> Option<Vec<Complex64>> {
        self.operands.iter().map(|operand| self.operand(operand, point)).collect()
    }

    pub fn expect(&self, point: Point) -> Parts {
        let moved = |operand: usize, point: Point| {
            let z = self.operands[operand].table.at(point);
            [z.re, z.im].map(Expected::Bits)
        };
        let converted = |rule: Rule| {
            let z = self.operands[0].table.at(point);
            [z.re, z.im].map(|part| Expected::rounded(rule, &part.into()))
        };
        match self.op {
            Op::Leaf { .. } | Op::Number(_) => OPEN,
            Op::Basic(op) => self.operands(point).map_or(OPEN, |x| self.basic(*op, &x)),
            Op::Function(function) => self.operands(point).map_or(OPEN, |x| self.function(*function, x[0].re)),
            Op::Select(comparison) => {
                let [a, b] = [0, 1].map(|operand| self.operands[operand].table.at(point).re);
                let holds = match comparison {
                    Comparison::Less => a < b,
                    Comparison::AtLeast => a >= b,
                    Comparison::Equal => a == b,
                };
                self.joined(if holds { 2 } else { 3 }, point, &self.operands[2..])
            }
            Op::Cast(dtype) => converted(self.settings.conversion(*dtype)),
            Op::RoundTo(rule) | Op::Chopped(rule) => converted(*rule),
            Op::Unchopped | Op::Expand(_) | Op::Re => moved(0, point),
            Op::Conj => [moved(0, point)[0], Expected::value(-self.operands[0].table.at(point).im)],
            Op::Flip(dim) => moved(0, point.with(dim, len(dim) - 1 - point.get(dim))),
            Op::Odds { dim, into } => moved(0, point.with(dim, 2 * point.get(into) + 1)),
            Op::Gather { dim, ids, into } => moved(0, point.with(dim, ids[point.get(into)] as usize)),
            Op::Cat { first, second, into } => match point.get(into).checked_sub(len(first)) {
                None => self.joined(0, point.with(first, point.get(into)), &self.operands),
                Some(index) => self.joined(1, point.with(second, index), &self.operands),
            },
            Op::Total { .. } | Op::Scatter { .. } => self.total(point).unwrap_or(OPEN),
            Op::Along(kind, dim) => {
                let line = (0..len(dim)).map(|index| Some(self.operand(self.operands[0], point.with(dim, index))?.re));
                let Some(line) = line.collect::<Option<Vec<f64>>>() else { return OPEN };
                match kind {
                    Along::Max => [extreme(&line, f64::max), Expected::Any],
                    Along::Min => [extreme(&line, f64::min), Expected::Any],
                    Along::Softmax => [self.softmax(&line, point.get(dim)), Expected::Any],
                    _ => OPEN,
                }
            }
        }
    }

    /// An element that `if` or `cat` takes from one of `sources`. A chop that another of them carries rounds it.
    fn joined(&self, operand: usize, point: Point, sources: &[&Value]) -> Parts {
        let (operand, carried) = (self.operands[operand], sources.iter().find_map(|source| source.carried));
        let z = operand.table.at(point);
        [z.re, z.im].map(|part| match carried.filter(|_| operand.carried.is_none()) {
            Some(_) if part.is_infinite() || part <= super::program::MASK_FROM => Expected::Any,
            Some(rule) => Expected::rounded(rule, &part.into()),
            None => Expected::Bits(part),
        })
    }

    fn basic(&self, op: Basic, x: &[Complex64]) -> Parts {
        let (re, im): (Vec<f64>, Vec<f64>) = x.iter().map(|z| (z.re, z.im)).unzip();
        if !self.is_complex() {
            return [self.real_basic(op, &re), Expected::Any];
        }
        let is_mixed = self.operands.iter().any(|operand| !operand.dtype.is_complex());
        match op {
            // A real operand may or may not be given an imaginary part of +0.
            Basic::Add | Basic::Sub if is_mixed => [self.real_basic(op, &re), self.real_basic(op, &im).unsigned()],
            Basic::Add | Basic::Sub | Basic::Neg => [self.real_basic(op, &re), self.real_basic(op, &im)],
            Basic::Mul if self.settings.products.is_none() && x.iter().all(|z| z.is_finite()) => {
                complex_terms(x[0], x[1]).map(|terms| self.complex_part(&terms))
            }
            _ => OPEN,
        }
    }

    fn real_basic(&self, op: Basic, x: &[f64]) -> Expected {
        let (rule, operand) = (self.rule(), |number: usize| Exact::from(x[number]));
        let exact = match op {
            Basic::Add => rule.sum(&operand(0), &operand(1)),
            Basic::Sub => rule.sum(&operand(0), &operand(1).neg()),
            Basic::Mul => operand(0).mul(&operand(1)),
            Basic::Div => operand(0).div(&operand(1)),
            Basic::MulAdd => rule.sum(&operand(0).mul(&operand(1)), &operand(2)),
            Basic::Sqrt => operand(0).sqrt(),
            Basic::Square => operand(0).mul(&operand(0)),
            Basic::Neg => operand(0).neg(),
            Basic::Abs => operand(0).abs(),
            Basic::Maximum | Basic::Minimum if x[0].is_nan() || x[1].is_nan() => f64::NAN.into(),
            Basic::Maximum => return Expected::rounded(rule, &x[0].max(x[1]).into()).unsigned(),
            Basic::Minimum => return Expected::rounded(rule, &x[0].min(x[1]).into()).unsigned(),
        };
        if self.chop.is_none() && rule.mode == Rounding::NearestEven {
            // A result of 16 bits may be that of the working type, narrowed.
            let (once, twice) = (rule.round(&exact), rule.apply(Rule::nearest(self.working()).round(&exact)));
            if !is_same(once, twice) {
                return Expected::Between(once.min(twice), once.max(twice));
            }
        }
        Expected::rounded(rule, &exact)
    }

    /// A part of a complex product, which is rounded once under a chop if `F64` holds its two terms.
    fn complex_part(&self, terms: &[Exact; 2]) -> Expected {
        if self.chop.is_some() && terms.iter().all(is_double) {
            return Expected::rounded(self.rule(), &terms[0].add(&terms[1])).unsigned();
        }
        self.free_sum(terms, 1).unwrap_or(Expected::Any)
    }

    fn function(&self, function: Function, x: f64) -> Parts {
        if self.is_complex() {
            return OPEN;
        }
        let value = match function {
            Function::Exp => x.exp(),
            Function::Ln => x.ln(),
            Function::Sin => x.sin(),
            Function::Tanh => x.tanh(),
            Function::Sigmoid if x < 0.0 => x.exp() / (1.0 + x.exp()),
            Function::Sigmoid => 1.0 / (1.0 + (-x).exp()),
            Function::Cube => x * x * x,
        };
        [self.near(value, FUNCTION_ULPS), Expected::Any]
    }

    fn softmax(&self, line: &[f64], index: usize) -> Expected {
        if self.settings.accumulate.is_some() || !line.iter().all(|x| x.is_finite()) {
            return Expected::Any;
        }
        let largest = line.iter().copied().fold(f64::MIN, f64::max);
        let total: f64 = line.iter().map(|x| (x - largest).exp()).sum();
        // The error of a difference is one of an exponent, so it counts by the size of that difference.
        let ulps = 3.0 * FUNCTION_ULPS + 2.0 * line.len() as f64 + (largest - line[index]);
        self.near((line[index] - largest).exp() / total, ulps)
    }

    /// The rounding of what the working type computes within `ulps` of `value`.
    fn near(&self, value: f64, ulps: f64) -> Expected {
        let (rule, working) = (self.rule(), self.working());
        if value.is_nan() {
            return Expected::Bits(value);
        }
        let error = ulps * scaled(value.abs(), -working.fraction_bits).max(working.smallest());
        if value.abs() + error > working.max || error.is_nan() {
            return Expected::Any;
        }
        let (mut low, mut high) = (value - error, value + error);
        // A bound may be one step wider than the tightest.
        match rule.mode {
            Rounding::Up => high = rule.apply(high).next_up(),
            Rounding::Down => low = rule.apply(low).next_down(),
            _ => {}
        }
        Expected::rounded_from(rule, &low.into(), &high.into())
    }
}

/// The two real products that add up to each part of `a × b`.
pub fn complex_terms(a: Complex64, b: Complex64) -> [[Exact; 2]; 2] {
    let product = |x: f64, y: f64| Exact::from(x).mul(&y.into());
    [[product(a.re, b.re), product(-a.im, b.im)], [product(a.re, b.im), product(a.im, b.re)]]
}

fn extreme(line: &[f64], pick: fn(f64, f64) -> f64) -> Expected {
    let has_nan = line.iter().any(|x| x.is_nan());
    Expected::value(if has_nan { f64::NAN } else { line.iter().copied().reduce(pick).unwrap() })
}
