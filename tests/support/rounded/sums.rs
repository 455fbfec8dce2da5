//! The scalar evaluator's sums: in order under `accumulate`, and otherwise in an order that is the library's choice.

use dimprec::num_complex::Complex64;
use dimprec::prelude::*;

use super::exact::{Exact, digits_of};
use super::expected::{Expected, Operation, Parts, complex_terms};
use super::formats::{Grid, Rule, scaled};
use super::step::{Op, Total};
use crate::model::{Point, len};

/// The roundings that a term can meet besides those of the additions: its factors', and the division of a mean.
const OTHER_ROUNDINGS: usize = 4;

fn double() -> Grid {
    Grid::of(DType::F64)
}

impl Operation<'_> {
    /// The factors of each term of the sum at `point`, in the order of the manual.
    fn terms(&self, point: Point) -> Option<Vec<Vec<Complex64>>> {
        match self.op {
            Op::Total { kind: Total::Cumsum, dims, .. } => {
                (0..=point.get(&dims[0])).map(|index| self.operands(point.with(&dims[0], index))).collect()
            }
            Op::Total { dims, .. } => match &dims[..] {
                [slow, fast] => (0..len(slow) * len(fast))
                    .map(|flat| self.operands(point.with(slow, flat / len(fast)).with(fast, flat % len(fast))))
                    .collect(),
                _ => (0..len(&dims[0])).map(|index| self.operands(point.with(&dims[0], index))).collect(),
            },
            Op::Scatter { dim, ids, bins, .. } => (0..len(dim))
                .filter(|&index| ids[index] as usize == point.get(bins))
                .map(|index| self.operands(point.with(dim, index)))
                .collect(),
            _ => None,
        }
    }

    /// The most terms that one element has.
    pub fn most_terms(&self) -> usize {
        match self.op {
            Op::Total { dims, .. } => dims.iter().map(len).product(),
            Op::Scatter { dim, .. } | Op::Along(_, dim) => len(dim),
            _ => 1,
        }
    }

    /// What rounds the partial sums, if the manual fixes their order.
    fn accumulator(&self) -> Option<Rule> {
        let is_ordered = |products: Rule| {
            // In other modes the working type may be wider, to give a bound or bits to draw on.
            let is_nearest = products.mode == Rounding::NearestEven && self.rule().mode == Rounding::NearestEven;
            is_nearest && self.operands.len() > 1 && products.grid.fits(self.working())
        };
        let by_products = self.settings.products.is_some_and(is_ordered).then(|| Rule::nearest(self.working()));
        self.settings.accumulate.or(by_products)
    }

    /// `None` where the manual leaves the result open.
    pub fn total(&self, point: Point) -> Option<Parts> {
        let terms = self.terms(point)?;
        let start = if let Op::Scatter { start, .. } = self.op { *start } else { 0.0 };
        let is_mean = matches!(self.op, Op::Total { kind: Total::Mean, .. });
        let divisor = if is_mean { terms.len() } else { 1 };
        let mut addends = [vec![Exact::from(start)], vec![Exact::from(0.0)]];
        for factors in &terms {
            for (addends, more) in addends.iter_mut().zip(self.addends(factors)?) {
                addends.extend(more);
            }
        }
        let parts = addends.map(|addends| match self.accumulator() {
            Some(accumulator) => self.ordered_sum(accumulator, &addends, divisor),
            None => self.free_sum(&addends, divisor),
        });
        // A complex division spreads a NaN or an infinity to both parts.
        if is_mean && self.is_complex() && parts.iter().any(|part| !part.is_some_and(Expected::is_finite)) {
            return None;
        }
        Some(parts.map(|part| part.unwrap_or(Expected::Any)))
    }

    /// What one term adds to the real part, and to the imaginary part.
    fn addends(&self, factors: &[Complex64]) -> Option<[Vec<Exact>; 2]> {
        if let [only] = factors {
            return Some([vec![only.re.into()], vec![only.im.into()]]);
        }
        let (is_ordered, products) = (self.accumulator().is_some(), self.settings.products);
        // A contraction in another order can overflow or underflow where the written one does not.
        let most = self.working().max.powf(0.25);
        let is_tame = |x: f64| x == 0.0 || (1.0 / most..most).contains(&x.abs());
        if (!is_ordered || self.is_complex()) && !factors.iter().all(|z| is_tame(z.re) && is_tame(z.im)) {
            return None;
        }
        if products.is_some_and(|rule| rule.is_random() || factors.len() > 2) {
            return None;
        }
        let entering = |product: Exact| products.map_or(product.clone(), |rule| rule.round(&product).into());
        if !self.is_complex() {
            let mut product = Exact::from(factors[0].re);
            for factor in &factors[1..] {
                // Only two factors are sure to enter exactly.
                if is_ordered && !is_double(&product) {
                    return None;
                }
                product = product.mul(&factor.re.into());
            }
            return Some([vec![entering(product)], Vec::new()]);
        }
        let parts = complex_terms(factors[0], factors[1]).map(|pair| pair.map(entering));
        if !is_ordered {
            return Some(parts.map(Vec::from));
        }
        // A part is computed in `F64`, with or without an FMA.
        let part = |[a, b]: &[Exact; 2]| vec![Rule::nearest(double()).round(&a.add(b)).into()];
        parts.iter().flatten().all(is_double).then(|| parts.each_ref().map(part))
    }

    /// The first addend is where the accumulator starts.
    fn ordered_sum(&self, accumulator: Rule, addends: &[Exact], divisor: usize) -> Option<Expected> {
        if accumulator.is_random() {
            return None;
        }
        let mut total = addends[0].clone();
        for addend in &addends[1..] {
            total = accumulator.round(&accumulator.sum(&total, addend)).into();
        }
        if divisor > 1 {
            return self.within(&total, &total.abs(), OTHER_ROUNDINGS, divisor);
        }
        let starts_from_zero = matches!(self.op, Op::Total { kind: Total::Sum, .. }) && !self.is_complex();
        let expected = Expected::rounded(self.rule(), &total);
        Some(if starts_from_zero { expected } else { expected.unsigned() })
    }

    /// The sum of `addends` in any order, over `divisor`.
    pub fn free_sum(&self, addends: &[Exact], divisor: usize) -> Option<Expected> {
        let (mut total, mut size, mut lowest_bit) = (Exact::from(0.0), Exact::from(0.0), i32::MAX);
        for addend in addends {
            (total, size) = (total.add(addend), size.add(&addend.abs()));
            lowest_bit = addend.bit_range().map_or(lowest_bit, |(low, _)| low.min(lowest_bit));
        }
        let rule = self.rule();
        // No partial sum is larger than `size`, or has a bit below the lowest.
        let is_exact_in = |grid: Grid| match size.bit_range() {
            Some((_, highest_bit)) => {
                highest_bit - lowest_bit <= grid.fraction_bits
                    && lowest_bit >= grid.min_exponent
                    && scaled(1.0, highest_bit) <= grid.max
            }
            None => size.stand_in() == 0.0,
        };
        let quotient = total.div(&(divisor as f64).into());
        let is_tightest = rule.is_bound() && is_exact_in(double());
        if is_tightest || (is_exact_in(self.working()) && divisor == 1) {
            return Some(Expected::rounded(rule, &quotient).unsigned());
        }
        let roundings = if is_exact_in(self.working()) { 0 } else { addends.len() };
        let Expected::Between(low, high) = self.within(&total, &size, roundings + OTHER_ROUNDINGS, divisor)? else {
            return None;
        };
        Some(match rule.mode {
            Rounding::Up => Expected::Between(rule.round(&quotient), high),
            Rounding::Down => Expected::Between(low, rule.round(&quotient)),
            _ => Expected::Between(low, high),
        })
    }

    /// `total / divisor` after so many roundings in the working type, none of a value above `size`.
    fn within(&self, total: &Exact, size: &Exact, roundings: usize, divisor: usize) -> Option<Expected> {
        let (working, size) = (self.working(), Rule::nearest(double()).round(size));
        if size.is_nan() || size > working.max / 2.0 {
            return None;
        }
        let ulp = scaled(size / divisor as f64, -working.fraction_bits).max(working.smallest());
        let (middle, error) = (total.div(&(divisor as f64).into()), Exact::from(roundings as f64 * ulp));
        Some(Expected::rounded_from(self.rule(), &middle.add(&error.neg()), &middle.add(&error)))
    }

    /// Whether every partial sum of every element is exact in the working type, whatever the order and the draws.
    pub fn is_exact_everywhere(&self) -> bool {
        // One more bit for the start of a scatter, and one for the two products of a complex part.
        let mut bits = (self.most_terms() as f64).log2().ceil() as i32 + 2;
        for operand in &self.operands {
            // The range takes in 1, which keeps it clear of overflow and underflow.
            let (mut lowest_bit, mut highest_bit) = (0, 0);
            for z in &operand.table.values {
                for x in [z.re, z.im].into_iter().flat_map(|part| self.entering(operand, part)) {
                    if !x.is_finite() {
                        return false;
                    }
                    if x != 0.0 {
                        let (digits, exponent) = digits_of(x);
                        lowest_bit = lowest_bit.min(exponent);
                        highest_bit = highest_bit.max(exponent + digits.ilog2() as i32);
                    }
                }
            }
            bits += highest_bit - lowest_bit + 1;
        }
        bits <= self.working().fraction_bits && (self.operands.len() == 1 || self.settings.products.is_none())
    }
}

pub fn is_double(x: &Exact) -> bool {
    let nearest = Exact::from(Rule::nearest(double()).round(x));
    nearest.bit_range() == x.bit_range()
}
