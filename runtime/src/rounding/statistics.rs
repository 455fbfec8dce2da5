//! Reductions that are formulas of sums. Each is rounded once, and nothing in it overflows on the way.

use super::bounds::directed;
use super::masks;
use super::parts::total;
use super::step::{Caution, Step};
use super::sums::{Along, Summand, is_emulated};
use crate::dim::Dim;
use crate::format::{ExactOp, Format};
use crate::formula::Formula;
use crate::formula::statistics::{count, degrees_of_freedom, finite_shift, norm_sqr, scale, shift};
use crate::graph::{Check, Combine, Op, Statistic, only};

/// `quick`, but `careful` where that has overflowed.
fn in_range(step: &Step, quick: Formula, careful: impl FnOnce() -> Formula) -> Formula {
    // The partial sums of an emulated sum are the user's to see, overflow and all.
    let is_narrow = |format: Format| format.max() < Format::of_dtype(quick.dtype).max().powf(0.25);
    if is_emulated(step) || step.reading(0).chop.is_some_and(|chop| is_narrow(chop.format())) {
        return quick;
    }
    if step.lowered.caution == Caution::Careful {
        return quick.is_finite().select(&quick, careful());
    }
    quick.by_parts(|part| {
        let op = Op::Check { check: Check::Finite, site: step.operation.context.site, number: 0 };
        Formula::primitive(op, only(part.node()), part.levels.clone(), part.dtype)
    })
}

pub(super) fn mean(step: &Step) -> Formula {
    let (summand, along) = (Summand::of(step, 0), Along::of(step));
    let (sum, count) = (total(step, &summand, step.direction()), along.count());
    if let Some(direction) = step.direction() {
        let chop = directed(direction);
        return step.finish(sum.wide().by_parts(|part| (part / count).snapped(chop, ExactOp::Div)));
    }
    let quick = &sum / count;
    if count == 0.0 {
        return step.finish(quick);
    }
    step.finish(in_range(step, quick, || {
        let room = Formula::from(count.log2().ceil().exp2());
        let smaller = along.combined(Combine::Sum, &(summand.in_type(sum.dtype) / &room));
        &smaller / (count / room)
    }))
}

pub(super) fn statistic(step: &Step, statistic: Statistic) -> Formula {
    let (operand, is_spared) = masks::operand(step);
    let levels = &step.node.inputs[0].levels;
    let dims: Vec<Dim> = step.operation.axes.iter().map(|&axis| levels.dims[axis].clone()).collect();
    let (x, sums) = (&operand.to(step.computing_type()), Sums { step, dims: &dims });
    let freedom = || degrees_of_freedom(&dims, &step.input(1).to(x.dtype));
    match statistic {
        Statistic::Var => step.finish(in_range(step, sums.of_squared_deviations(x) / freedom(), || {
            let scale = scale(x, &dims);
            sums.of_squared_deviations(&(x / &scale)) / freedom() * &scale * &scale
        })),
        Statistic::Std => step.finish(sums.root(x, |x| sums.of_squared_deviations(x) / freedom())),
        Statistic::Norm => step.finish(sums.root(x, |x| sums.of_squares(x))),
        Statistic::LogSumExp => {
            let shift = finite_shift(x, &dims);
            let is_all_spared =
                is_spared.map(|is_spared| !(!is_spared).any(&dims) | x.greatest(&dims).eq(f64::INFINITY));
            masks::finish(step, sums.of((x - &shift).exp()).ln() + shift, is_all_spared)
        }
        Statistic::Softmax => {
            let weights = (x - shift(x, &dims)).exp();
            step.finish(&weights * sums.of(weights.clone()).recip())
        }
        Statistic::LogSoftmax => {
            let shifted = x - shift(x, &dims);
            let result = &shifted - sums.of(shifted.exp()).ln();
            // In a row of nothing but masks, the result is an ordinary one.
            let is_spared = is_spared.map(|is_spared| &is_spared & (!&is_spared).any(&dims));
            masks::finish(step, result, is_spared)
        }
    }
}

/// The sums inside one statistic, which obey `accumulate` and `products`.
struct Sums<'a> {
    step: &'a Step<'a>,
    dims: &'a [Dim],
}

impl Sums<'_> {
    fn of(&self, values: Formula) -> Formula {
        total(self.step, &Summand::Value(values), None)
    }

    fn of_squares(&self, x: &Formula) -> Formula {
        if x.dtype.is_complex() {
            return self.of(norm_sqr(x));
        }
        total(self.step, &Summand::square(x.clone()), None)
    }

    fn of_squared_deviations(&self, x: &Formula) -> Formula {
        self.of_squares(&(x - (self.of(x.clone()) / count(self.dims))))
    }

    /// The root of `square` of `x`, taken at a scale where the squares neither overflow nor underflow.
    fn root(&self, x: &Formula, square: impl Fn(&Formula) -> Formula) -> Formula {
        // The partial sums of an emulated sum must be those of the plain formula.
        if is_emulated(self.step) {
            return square(x).sqrt();
        }
        let scale = scale(x, self.dims);
        square(&(x / &scale)).sqrt() * scale
    }
}
