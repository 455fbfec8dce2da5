//! Which operation loses the accuracy.

use std::fmt;
use std::panic::Location;

use super::measure::{count, relative_error, widened};
use super::table::{scientific, write_table};
use crate::error::{Result, blaming};
use crate::expr::{Expr, Math, evaluate_all, plainly};
use crate::format::Chop;
use crate::formula::Formula;
use crate::graph::{Combine, Elementwise, Fold, Node, NodeData, NodeMap, Op, Origin, Role, Round, Update, in_order};
use crate::rounding::{self, Caution};

/// A larger value is computed again by each operation that reads it, and never stored.
const MOST_STORED: f64 = 6e7;

/// Each rounded operation of an expression, in the order written. It prints as a table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Audit {
    /// One for each result that is rounded, and for each operand that rounding changes.
    pub rows: Vec<AuditRow>,
}

/// One operation of an [`Audit`]. An error is a length of a difference over the length of the right value, taken
/// over the entries that are finite. If none is, it is infinite.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AuditRow {
    /// Where it was written.
    pub location: &'static Location<'static>,
    /// The path of the region that it was written in, which is empty outside every region.
    pub region: &'static str,
    /// Its name, such as `+` or `softmax`.
    pub operation: &'static str,
    /// Whether this is in the derivative of that operation, and not in the operation itself.
    pub is_derivative: bool,
    /// Whether this is the rounding of one of its operands, and not of its result.
    pub is_operand: bool,
    /// What it rounds by.
    pub chop: Chop,
    /// The error that it adds: against the same operation in `f64` on the operands that it got.
    pub added: f64,
    /// The error that it would have even in `f64`, from its operands' errors. Cancellation makes this the larger.
    pub inherited: f64,
    /// The error against the whole expression in `f64`.
    pub total: f64,
    /// How far `total` is above that of the worst operand. Each counts up to 1, where no digit is left to lose.
    pub growth: f64,
    /// Finite results that are past the format's range. The codes of a scaled format saturate by design, and do not count.
    pub overflows: usize,
    /// Results that became 0.
    pub underflows: usize,
    /// Results that are NaN here, and not in `f64`.
    pub nans: usize,
}

impl Audit {
    /// The first operation that overflows.
    pub fn first_overflow(&self) -> Option<&AuditRow> {
        self.rows.iter().find(|row| row.overflows > 0)
    }

    /// The operation that is most at fault: the first to overflow, or else the one where the error grows most.
    pub fn worst(&self) -> Option<&AuditRow> {
        self.first_overflow().or_else(|| self.rows.iter().rev().max_by(|a, b| a.growth.total_cmp(&b.growth)))
    }
}

/// Three forms of one node.
#[derive(Clone)]
struct Forms {
    written: Node,
    /// In `f64`, from the rounded results before it.
    local: Node,
    /// In `f64` from the start.
    exact: Node,
    /// The worst total error of the rounded results that it reads.
    upstream: f64,
    /// The rounding that these are the codes of, until they meet their scale.
    codes: Option<Round>,
}

impl Expr {
    /// Runs this as written and in `f64`, and measures each rounded operation.
    ///
    /// ```
    /// # use dimprec::prelude::*;
    /// let x = tensor![10.0, 30.0];
    /// let audit = prec!(chop = e4m3 => expr!(x * x - 1)).audit()?;
    /// println!("{audit}");
    /// assert_eq!(audit.first_overflow().map(|row| row.operation), Some("*"));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`eval`](Self::eval).
    #[track_caller]
    pub fn audit(&self) -> Result<Audit> {
        blaming(|| plainly(|| audit(self.node()?)))
    }
}

fn audit(root: Node) -> Result<Audit> {
    let (rounded, _) = rounding::apply(&[root], Caution::Careful)?;
    let nodes = in_order(&rounded)?;
    let (mut readers, mut known, mut rows) = (NodeMap::<usize>::default(), NodeMap::<Forms>::default(), Vec::new());
    nodes.iter().flat_map(|node| &node.inputs).for_each(|input| *readers.entry(input.id()).or_default() += 1);
    for node in nodes {
        let inputs: Vec<Forms> = node.inputs.iter().map(|input| known[&input.id()].clone()).collect();
        for input in &node.inputs {
            // Dropping a value after its last reader keeps memory near that of an evaluation.
            if readers.get_mut(&input.id()).is_some_and(|left| (*left -= 1, *left == 0).1) {
                known.remove(&input.id());
            }
        }
        let mut forms = forms_of(node, &inputs);
        let round = match node.op {
            Op::Round(round @ Round { role: Role::Code { .. }, .. }) => forms.codes.replace(round).and(None),
            Op::Round(round) => Some(round),
            Op::Map(Elementwise::Mul) | Op::UnitSum(_) => forms.codes.take().filter(|_| node.is_map(Elementwise::Mul)),
            _ => None,
        };
        if let Some(round) = round
            && let Role::Operand(origin) | Role::Result(origin) | Role::Code { origin, .. } = round.role
        {
            let row = measure(round, origin, &mut forms)?;
            if !row.is_operand || row.added > 0.0 || row.overflows > 0 {
                rows.push(row);
            }
        }
        known.insert(node.id(), forms);
    }
    Ok(Audit { rows })
}

fn forms_of(node: &Node, inputs: &[Forms]) -> Forms {
    let over = |form: fn(&Forms) -> &Node| node.over(inputs.iter().map(|input| form(input).clone()).collect());
    let in_f64 = |form: fn(&Forms) -> &Node| match &node.op {
        Op::Leaf(_) | Op::Random(_) => Formula::from(node).wide().into_node(),
        Op::Round(round) if !matches!(round.role, Role::Internal) => {
            Formula::from(form(&inputs[0])).to(node.dtype.wide()).into_node()
        }
        Op::UnitSum(_) => {
            let [left, right, start] = [0, 1, 2].map(|position| Formula::from(form(&inputs[position])).wide());
            ((left * right).sum(&Vec::from_iter(node.summed_dim().cloned())) + start).spread(&node.levels).into_node()
        }
        _ => {
            let mut data = over(form);
            (data.dtype, data.marks) = (data.dtype.wide(), Default::default());
            match &mut data.op {
                Op::Reduce { fold: fold @ Fold::Rounded { .. }, .. }
                | Op::Scan { fold: fold @ Fold::Rounded { .. }, .. } => {
                    *fold = Fold::Free(Combine::Sum);
                }
                Op::Scatter { update: update @ Update::RoundedAdd(_), .. } => *update = Update::Add,
                _ => {}
            }
            data.into()
        }
    };
    Forms {
        written: over(|forms| &forms.written).into(),
        local: in_f64(|forms| &forms.local),
        exact: in_f64(|forms| &forms.exact),
        upstream: inputs.iter().map(|input| input.upstream).fold(0.0, f64::max),
        codes: inputs.first().and_then(|input| input.codes),
    }
}

/// Measures a rounded result, and leaves its forms ready for the operations that read it.
fn measure(round: Round, origin: Origin, forms: &mut Forms) -> Result<AuditRow> {
    let nodes = [&mut forms.written, &mut forms.local, &mut forms.exact];
    if nodes[0].levels.sizes()?.iter().map(|&size| size as f64).product::<f64>() <= MOST_STORED {
        let strong = |node: &&mut Node| Expr::from(Node::clone(node).relabel(|data| data.weak = None));
        let tensors = evaluate_all(nodes.iter().map(strong), &[])?;
        nodes.into_iter().zip(&tensors).for_each(|(node, tensor)| *node = NodeData::leaf(tensor).into());
    }
    let written = widened(&forms.written.clone().into())?;
    let [local, exact] = [&forms.local, &forms.exact].map(|node| Expr::from(node.clone()).unchopped());
    let (format, size) = (round.chop.format(), local.re().abs().maximum(local.im().abs()));
    // An accumulator can overflow on the way to a sum that fits.
    let limit =
        if let Role::Code { .. } = round.role { f64::INFINITY } else { format.max() * (1.0 + format.unit_roundoff()) };
    let overflowed = local.is_finite() & (size.gt(limit) | !written.is_finite());
    let errors =
        [relative_error(&written, &local)?, relative_error(&local, &exact)?, relative_error(&written, &exact)?];
    let counts =
        [count(&overflowed)?, count(&(written.eq(0) & local.ne(0)))?, count(&(written.is_nan() & !exact.is_nan()))?];
    let measured = evaluate_all(errors.into_iter().chain(counts), &[])?
        .iter()
        .map(|tensor| tensor.item())
        .collect::<Result<Vec<f64>>>()?;
    let growth = measured[2].min(1.0) - std::mem::replace(&mut forms.upstream, measured[2]).min(1.0);
    forms.local = written.into_node()?;
    Ok(AuditRow {
        location: origin.site.location,
        region: origin.site.region.path(),
        operation: origin.name,
        is_derivative: origin.is_derivative,
        is_operand: matches!(round.role, Role::Operand(_) | Role::Code { is_operand: true, .. }),
        chop: round.chop,
        added: measured[0],
        inherited: measured[1],
        total: measured[2],
        growth,
        overflows: measured[3] as usize,
        underflows: measured[4] as usize,
        nans: measured[5] as usize,
    })
}

impl AuditRow {
    fn name(&self) -> String {
        let operand = if self.is_operand { "operand of " } else { "" };
        format!("{operand}{}{}", if self.is_derivative { "derivative of " } else { "" }, self.operation)
    }
}

impl fmt::Display for Audit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |row: &AuditRow| {
            let [added, inherited, total] = [row.added, row.inherited, row.total].map(scientific);
            let [overflows, underflows, nans] =
                [row.overflows, row.underflows, row.nans].map(|count| count.to_string());
            [
                row.region.to_owned(),
                row.location.to_string(),
                row.name(),
                row.chop.to_string(),
                added,
                inherited,
                total,
                overflows,
                underflows,
                nans,
            ]
        };
        let headings = [
            "region",
            "line",
            "operation",
            "format",
            ">added",
            ">inherited",
            ">total",
            ">overflows",
            ">underflows",
            ">NaNs",
        ];
        write_table(f, headings, self.rows.iter().map(row))?;
        let verdict = if self.first_overflow().is_some() { "first overflow" } else { "the error grows most" };
        let Some(row) = self.worst() else { return Ok(()) };
        let region = if row.region.is_empty() { "" } else { ", in region " };
        writeln!(f, "{verdict}: {} at {}{region}{}", row.name(), row.location, row.region)
    }
}
