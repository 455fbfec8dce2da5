//! Matrix products under `factors`, `gradients` and `unit`.

use super::exactness::lies_on;
use super::parts::{Names, along_names, in_parts};
use super::scaled::{Quantizing, Scales};
use super::step::Step;
use super::sums::{Summand, as_accumulated};
use crate::dim::Dim;
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::format::{Chop, ExactOp, Format, Quantizer, Scaled, Unit, UnitSum};
use crate::formula::naming::regrouped;
use crate::formula::{Cut, Formula};
use crate::graph::{Kind, Op, Role, Round};
use crate::tensor::Levels;

/// One factor, over dims alone.
struct Factor<'a> {
    /// That of the pair, which has the draws.
    step: &'a Step<'a>,
    values: Formula,
    quantizer: Option<Quantizer>,
    /// The dims that it was not written with.
    batch: Vec<Dim>,
}

/// A factor as a unit takes it.
struct Codes {
    format: Format,
    codes: Formula,
    /// The scale of each code, and how many in a row share one.
    scales: Option<(Formula, usize)>,
}

/// The sum of a [`Kind::Factors`], not yet rounded as a result.
pub(super) fn product(step: &Step) -> Result<Formula> {
    let (node, names) = (&step.node.inputs[0], Names::of(step));
    let Some((operation, Kind::Factors { ranks })) = node.written().map(|operation| (operation, operation.kind)) else {
        unreachable!("a matrix product is a sum of its factors")
    };
    let (pair, settings) = (step.lowered.step(node, operation), operation.context.settings);
    let [left, right] = [0, 1].map(|side| {
        let levels = &node.inputs[side].levels;
        let batch = levels.dims[..levels.rank().saturating_sub(ranks[side].into())].to_vec();
        let values = names.term(&pair.operand(side)).expand(&names.summed);
        Factor { step: &pair, values, quantizer: settings.factor(side), batch }
    });
    let start = step.start().map(|start| names.start(&start));
    let total = match settings.mixed().unit {
        Some(unit) => on_unit(step, unit, [left, right], &names, start)?,
        None => {
            let factors = [left.rounded(&names)?, right.rounded(&names)?].map(Summand::Value);
            along_names(step, &Summand::Product(Box::new(factors)), &names, start, step.direction())
        }
    };
    Ok(names.result(&total))
}

impl Factor<'_> {
    fn rounded(&self, names: &Names) -> Result<Formula> {
        Ok(match self.quantizer {
            Some(Quantizer::Chop(chop)) => self.rounded_by(chop),
            Some(Quantizer::Scaled(format)) => {
                let depth = names.depth();
                let quantized =
                    self.quantized(format, names, &depth, |quantizing, x, scales| [quantizing.values(x, scales)])?;
                regrouped(&quantized[0], &[depth], &names.summed).to(self.values.dtype)
            }
            _ => self.values.clone(),
        })
    }

    fn rounded_by(&self, chop: Chop) -> Formula {
        if lies_on(&self.values, chop) && !chop.flips() {
            return self.values.clone();
        }
        let (draws, role) = (self.step.fresh_draws(chop), Role::Operand(self.step.operation.origin()));
        let dtype = chop.format().held_by(self.values.dtype);
        self.values.to(dtype).rounded(Round { chop, exact: ExactOp::Keep, draws, role }, dtype)
    }

    /// What `parts` makes of the values and their scales, along `depth`. The blocks lie along that.
    fn quantized<const N: usize>(
        &self,
        format: Scaled,
        names: &Names,
        depth: &Dim,
        parts: impl FnOnce(&Quantizing, &Formula, &Scales) -> [Formula; N],
    ) -> Result<[Formula; N]> {
        format.check()?;
        ensure!(
            !self.values.dtype.is_complex(),
            DType,
            "`{format}` has no meaning for a complex factor; use a plain format"
        );
        let quantizing = Quantizing::of_factor(self.step, format);
        let values = quantizing.entered(&names.flattened(&self.values, depth));
        // The rounded copy keeps the order of the axes, which is most often that of their memory.
        let faster: Vec<Dim> = values.levels.dims.iter().skip_while(|dim| *dim != depth).skip(1).cloned().collect();
        let cut = Cut::covering(depth, format.block.unwrap_or(depth.len()));
        let own = |dim: &&Dim| !self.batch.contains(dim);
        // The rows of a tile lie along the factor's last axis that is not summed.
        let last = self.values.levels.dims.iter().filter(own).rfind(|dim| !names.summed.contains(dim));
        let rows = last.zip(format.rows).map(|(dim, len)| Cut::covering(dim, len));
        let x = rows.iter().fold(cut.split(&values), |x, rows| rows.split(&x));
        let spanned: Vec<Dim> = rows.iter().chain([&cut]).map(|cut| cut.within.clone()).collect();
        let others: Vec<Dim> = x.levels.dims.iter().filter(own).filter(|dim| !spanned.contains(dim)).cloned().collect();
        let scales = quantizing.calibrate(&x, &spanned, &others);
        let whole = |part: Formula| cut.merged(&rows.iter().fold(part, |part, rows| rows.merged(&part, &[])), &faster);
        Ok(parts(&quantizing, &x, &scales).map(whole))
    }

    fn codes(&self, unit: Unit, names: &Names, depth: &Dim) -> Result<Codes> {
        let chop = match self.quantizer {
            Some(Quantizer::Scaled(format)) => {
                let both = |own: &Quantizing, x: &Formula, scales: &_| [own.codes(x, scales), own.scale(scales)];
                let [codes, scales] = self.quantized(format, names, depth, both)?;
                let scales = Some((scales, format.block.unwrap_or(0)));
                return Ok(Codes { format: format.elements(), codes: codes.to(DType::F32), scales });
            }
            Some(Quantizer::Chop(chop)) => chop,
            _ => self.step.chop.map(Chop::for_operands).ok_or_else(|| {
                let key =
                    if self.step.operation.origin().is_derivative { "`factors` and `gradients`" } else { "`factors`" };
                unit.refusal(&format!(
                    "not {}; choose the format with {key}, `chop` or a 16-bit dtype",
                    self.values.dtype
                ))
            })?,
        };
        let codes = names.flattened(&self.rounded_by(chop).to(DType::F32), depth);
        Ok(Codes { format: chop.format(), codes, scales: None })
    }
}

fn on_unit(step: &Step, unit: Unit, factors: [Factor; 2], names: &Names, start: Option<Formula>) -> Result<Formula> {
    let (settings, depth) = (step.operation.context.settings, names.depth());
    if step.operation.working.is_complex() {
        return Err(unit.refusal("and no complex numbers"));
    } else if settings.products().is_some() {
        return Err(unit.refusal("and its products are exact; turn `products` off"));
    }
    let factors = [factors[0].codes(unit, names, &depth)?, factors[1].codes(unit, names, &depth)?];
    let sum = unit.sum_of([factors[0].format, factors[1].format], settings.accumulate().map(Chop::format))?;
    let scales = || factors.iter().filter_map(|factor| factor.scales.as_ref());

    // A part lies inside one block of each factor. A length of 0 sets no bound.
    let lens = scales().map(|scales| scales.1).chain(settings.promote());
    let Some(len) = lens.reduce(greatest_common_divisor) else {
        let [left, right] = factors.map(|factor| factor.codes);
        return Ok(added(step, sum, [left, right], &depth, start));
    };
    let part = |cut: &Cut| {
        let total = added(step, sum, factors.each_ref().map(|factor| cut.split(&factor.codes)), &cut.within, None);
        let own = scales().map(|scales| cut.split(&scales.0).first_along(std::slice::from_ref(&cut.within)));
        own.reduce(|a, b| a * b).map_or(total.clone(), |scale| (total.wide() * scale).to(DType::F32))
    };
    Ok(in_parts(step, Cut::exactly(&depth, if len == 0 { depth.len().max(1) } else { len }), start, part))
}

/// The unit's own sum along `dim`.
fn added(step: &Step, sum: UnitSum, [left, right]: [Formula; 2], dim: &Dim, start: Option<Formula>) -> Formula {
    let (total, start) = (Chop::new(sum.total), start.unwrap_or_else(|| Formula::number(0.0, DType::F32)));
    let round = Round { chop: total, exact: ExactOp::Keep, draws: Default::default(), role: Role::Partial };
    let start = if lies_on(&start, total) { start } else { start.rounded(round, DType::F32) }.to(DType::F32);
    if dim.len() == 0 {
        return start;
    }
    let mut levels = Levels::default();
    for own in [&left, &right, &start].into_iter().flat_map(|input| &input.levels.dims).filter(|own| *own != dim) {
        levels.include(own);
    }
    let inputs = [left, right, start].iter().map(Formula::node).collect();
    as_accumulated(step, Formula::primitive(Op::UnitSum(sum), inputs, levels, DType::F32), total)
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}
