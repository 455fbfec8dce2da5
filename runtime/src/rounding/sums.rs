//! Sums, running sums and scatters: in the working type, under `accumulate` and `products`, or as bounds.

use super::bounds::{Enclosure, Grid, directed};
use super::exactness::{exactness, quickest_type};
use super::rules::sum_chops;
use super::step::Step;
use crate::dim::Dim;
use crate::dtype::DType;
use crate::format::{Chop, ExactOp, Format, Rounding};
use crate::formula::Formula;
use crate::graph::{AxisList, Combine, Draws, Elementwise, Fold, Inputs, Kind, Op, Origin, Role, Round, Update, only};
use crate::tensor::Levels;

/// What a sum adds up.
#[derive(Clone)]
pub(super) enum Summand {
    Value(Formula),
    /// A product that is not rounded as a result.
    Product(Box<[Summand; 2]>),
}

/// The axes that a sum runs along.
#[derive(Clone, Copy)]
pub(super) struct Along<'a> {
    /// Those of what it adds up. A product that is built again has the same ones, but perhaps in another order.
    pub levels: &'a Levels,
    pub axes: &'a [usize],
    /// Whether every partial sum is kept, and not just the last.
    pub is_scan: bool,
}

impl<'a> Along<'a> {
    pub fn of(step: &Step<'a>) -> Self {
        let is_scan = matches!(step.operation.kind, Kind::Scan(_));
        Self { levels: &step.node.inputs[0].levels, axes: &step.operation.axes, is_scan }
    }

    /// The dims that it runs along, if it has no positional axes.
    fn dims(&self) -> Vec<Dim> {
        self.axes.iter().map(|&axis| self.levels.dims[axis].clone()).collect()
    }

    pub fn count(&self) -> f64 {
        self.axes.iter().map(|&axis| self.levels.size(axis).unwrap_or_default() as f64).product()
    }

    pub fn folded(&self, values: &Formula, fold: Fold, draws: Draws) -> Formula {
        let own =
            |&axis: &usize| self.levels.dims.get(axis).and_then(|dim| values.levels.position(dim)).unwrap_or(axis);
        let axes: AxisList = self.axes.iter().map(own).collect();
        let levels = if self.is_scan { values.levels.clone() } else { values.levels.without(&axes) };
        let op = if self.is_scan { Op::Scan { fold, axis: axes[0], draws } } else { Op::Reduce { fold, axes, draws } };
        Formula::primitive(op, only(values.node()), levels, values.dtype)
    }

    /// In any order.
    pub fn combined(&self, combine: Combine, values: &Formula) -> Formula {
        self.folded(values, Fold::Free(combine), Draws::default())
    }
}

impl Summand {
    /// The operand at `position`, opened as far as its products are absorbed.
    pub fn of(step: &Step, position: usize) -> Self {
        let input = &step.node.inputs[position];
        match input.written().filter(|_| step.lowered.absorbed.contains(input)) {
            Some(operation) => {
                let product = step.lowered.step(input, operation);
                Self::Product(Box::new([0, 1].map(|position| Self::of(&product, position))))
            }
            None => Self::Value(step.operand(position)),
        }
    }

    pub fn square(value: Formula) -> Self {
        Self::Product(Box::new([Self::Value(value.clone()), Self::Value(value)]))
    }

    /// The same products of other values.
    pub fn map(&self, change: &impl Fn(&Formula) -> Formula) -> Self {
        match self {
            Self::Value(value) => Self::Value(change(value)),
            Self::Product(factors) => Self::Product(Box::new(factors.each_ref().map(|factor| factor.map(change)))),
        }
    }

    fn fold<T>(&self, value: &impl Fn(&Formula) -> T, times: &impl Fn(T, T) -> T) -> T {
        match self {
            Self::Value(own) => value(own),
            Self::Product(factors) => times(factors[0].fold(value, times), factors[1].fold(value, times)),
        }
    }

    /// The values, with every product taken in `dtype`.
    pub fn in_type(&self, dtype: DType) -> Formula {
        // A square stays the product of one node, which is how the planner knows a distance.
        if let Self::Product(factors) = self
            && let [Self::Value(a), Self::Value(b)] = &**factors
            && a.id() == b.id()
        {
            return a.to(dtype).square();
        }
        self.fold(&|value| value.to(dtype), &|a, b| a * b)
    }

    fn factors(&self) -> usize {
        self.fold(&|_| 1, &|a, b| a + b)
    }
}

/// Whether the sums of this operation are added in index order, with something in them rounded.
pub(super) fn is_emulated(step: &Step) -> bool {
    sum_chops(step.node, step.operation).iter().any(Option::is_some)
}

/// The sum of `summand`, not yet rounded as a result. With a `direction`, it is a bound of the exact one.
/// One with a `start` runs along dims alone.
pub(super) fn unbroken(
    step: &Step,
    summand: &Summand,
    along: Along,
    start: Option<&Formula>,
    direction: Option<Rounding>,
) -> Formula {
    let is_complex = summand.fold(&|value| value.dtype.is_complex(), &|a, b| a || b)
        || start.is_some_and(|start| start.dtype.is_complex());
    let working = if is_complex { step.computing_type().complex() } else { step.computing_type().real() };
    let free = |dtype: DType| along.combined(Combine::Sum, &summand.in_type(dtype));
    let [accumulate, products] = sum_chops(step.node, step.operation);
    let chop = match (accumulate, direction) {
        (Some(chop), _) => chop,
        (None, Some(direction)) => {
            if let Some(dtype) = exact_type(summand, along, working).filter(|_| products.is_none() && start.is_none()) {
                return free(dtype);
            }
            directed(direction)
        }
        (None, None) if products.is_some() => Chop::new(Format::of_dtype(working)),
        (None, None) => return start.map_or_else(|| free(working), |start| start.to(working) + free(working)),
    };
    let (mut addends, exact) = addends(step, summand, start, working, chop, products);
    if let Some(start) = start {
        if along.count() == 0.0 {
            return start.clone();
        }
        addends = started(step, &addends, exact, chop, (start, &along.dims()));
    }
    let total = along.folded(&addends, Fold::Rounded { chop, exact }, step.fresh_draws(chop));
    let total = total.to(total.dtype.promote(working));
    accumulate.map_or(total.clone(), |chop| as_accumulated(step, total, chop))
}

/// With no chop, the accumulator's own rounding still gets a node, which is where `audit` looks.
pub(super) fn as_accumulated(step: &Step, total: Formula, chop: Chop) -> Formula {
    if step.chop.is_some() {
        return total;
    }
    let (chop, role) = (chop.rounding(Rounding::NearestEven), Role::Result(step.operation.origin()));
    total.rounded(Round { chop, exact: ExactOp::Keep, draws: Draws::default(), role }, total.dtype)
}

/// `addends`, with the first replaced by the first partial sum from `start`. Adding that to 0 changes nothing.
fn started(step: &Step, addends: &Formula, exact: ExactOp, chop: Chop, (start, dims): (&Formula, &[Dim])) -> Formula {
    let start = start.to(addends.dtype);
    let is_first = dims.iter().map(|dim| Formula::index(dim).eq(0)).reduce(|a, b| a & b);
    let is_first = is_first.unwrap_or_else(|| Formula::number(1.0, DType::Bool));
    let rounded = |sum: Formula, exact: ExactOp| {
        sum.rounded(Round { chop, exact, draws: step.fresh_draws(chop), role: Role::Partial }, sum.dtype)
    };
    if exact != ExactOp::MulAdd {
        return is_first.select(rounded(addends.first_along(dims) + start, ExactOp::Add), addends);
    }
    let [a, b] = [0, 1].map(|position| Formula::from(&addends.inputs[position]));
    let first = rounded(a.first_along(dims).mul_add(b.first_along(dims), start), exact);
    is_first.select(first, a) * is_first.select(1, b)
}

/// The narrower type in which every partial sum is exact, whatever the order.
fn exact_type(summand: &Summand, along: Along, working: DType) -> Option<DType> {
    // Each part of a complex product is a sum of two real ones.
    let terms = if working.is_complex() { 2f64.powi(summand.factors() as i32 - 1) } else { 1.0 };
    let grid = summand.fold(&Grid::of, &Grid::times).summed(along.count() * terms);
    [working, working.wide()].into_iter().find(|&dtype| grid.fits(dtype))
}

/// What is added to each partial sum of `chop`, and how.
fn addends(
    step: &Step,
    summand: &Summand,
    start: Option<&Formula>,
    working: DType,
    chop: Chop,
    products: Option<Chop>,
) -> (Formula, ExactOp) {
    let factors = summand.factors();
    let working = products.into_iter().chain([chop]).fold(working, |dtype, chop| chop.format().held_by(dtype));
    let values = summand.fold(&|value| vec![value.clone()], &|a, b| [a, b].concat());
    let is_narrow = products.is_none_or(|products| products.format().fits(DType::F32)) && factors <= 2;
    let working = if is_narrow { quickest_type(working, chop, values.iter().chain(start)) } else { working };
    // Only two real factors fit in one fused multiply-add; other products are exact for longer in 64 bits.
    let is_long = factors > 1 && (working.is_complex() || (factors > 2 && products.is_none()));
    let dtype = if is_long { working.wide() } else { working };
    let added = |addends: Formula| {
        let exact = exactness(ExactOp::Add, chop, dtype, std::slice::from_ref(&addends));
        (addends, exact)
    };
    if let Some(products) = products {
        return added(summand.fold(&|value| value.to(dtype), &|a, b| rounded_product(step, products, a, b)));
    }
    if is_long && matches!(chop.rounding, Rounding::Up | Rounding::Down) {
        let enclosure = summand.fold(&Enclosure::exactly, &|a, b| a.times(&b));
        if !enclosure.is_exact() {
            return added(enclosure.end(chop.rounding));
        }
    }
    let addends = summand.in_type(dtype);
    // What a fused multiply-add loses takes longer to find than what a sum does. Draws and ties need that.
    let has_ties = chop.rounding.is_nearest() && chop.format() == Format::of_dtype(dtype);
    let is_quicker_apart =
        (chop.rounding == Rounding::Stochastic || has_ties) && summand.fold(&Grid::of, &Grid::times).fits(dtype);
    if factors > 1 && !dtype.is_complex() && !is_quicker_apart { (addends, ExactOp::MulAdd) } else { added(addends) }
}

/// `a × b`, with each real product in it rounded.
fn rounded_product(step: &Step, chop: Chop, a: Formula, b: Formula) -> Formula {
    let real = |a: Formula, b: Formula| {
        let operands = [a, b];
        let product = Formula::map(Elementwise::Mul, &operands);
        let exact = exactness(ExactOp::Mul, chop, product.dtype, &operands);
        let role = Role::Result(Origin { name: "products", ..step.operation.origin() });
        product.rounded(Round { chop, exact, draws: step.fresh_draws(chop), role }, product.dtype)
    };
    if !a.dtype.is_complex() {
        return real(a, b);
    }
    // Each is rounded with the sign that it is added with, so that `up` and `down` are still bounds.
    let negated = (-a.im()).known_as(a.marks.rounded.filter(|chop| chop.format().has_negative_zero()));
    (real(a.re(), b.re()) + real(negated, b.im())).with_imaginary(real(a.re(), b.im()) + real(a.im(), b.re()))
}

/// The updates meet in the working type, and each target is then rounded once.
pub(super) fn scatter(step: &Step, op: Elementwise) -> Formula {
    let is_sum = matches!(op, Elementwise::Add | Elementwise::Sub);
    let accumulate = sum_chops(step.node, step.operation)[0].or(step.direction().map(directed)).filter(|_| is_sum);
    let dtype = accumulate.map_or(step.computing_type(), |chop| chop.format().held_by(step.computing_type()));
    let [base, values] = [0, 1].map(|position| step.operand(position).to(dtype));
    let values = if op == Elementwise::Sub { -values } else { values };
    let scattered = |base: Formula, values: Formula, update: Update, draws: Draws| {
        let indices = (2..step.node.inputs.len()).map(|position| step.input(position).node());
        let inputs: Inputs = [base.node(), values.node()].into_iter().chain(indices).collect();
        Formula::primitive(Op::Scatter { update, draws }, inputs, base.levels.clone(), base.dtype)
    };
    let rounded = |base, values, chop: Chop| scattered(base, values, Update::RoundedAdd(chop), step.fresh_draws(chop));
    step.finish(match (op, accumulate) {
        (Elementwise::Mul, _) => scattered(base, values, Update::Mul, Draws::default()),
        (Elementwise::Div, _) => scattered(base, values, Update::Div, Draws::default()),
        (_, None) => scattered(base, values, Update::Add, Draws::default()),
        (_, Some(chop)) if dtype.is_complex() => {
            rounded(base.re(), values.re(), chop).with_imaginary(rounded(base.im(), values.im(), chop))
        }
        (_, Some(chop)) => rounded(base, values, chop),
    })
}
