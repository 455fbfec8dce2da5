//! The type of an arithmetic operation under the settings in force, and its node.

use super::types::{cast, common_type};
use crate::dtype::DType;
use crate::error::Result;
use crate::format::Chop;
use crate::graph::{
    AxisList, Context, Elementwise, Inputs, Kind, Node, NodeData, Operation, Rule, carried_chop, written,
};
use crate::precision::count_chopped_operation;
use crate::tensor::{Levels, joined};

pub(crate) struct Arithmetic {
    context: Context,
    /// The type of the result.
    pub dtype: DType,
    pub working: DType,
    /// The chop whose format the result must hold: the scope's or an operand's.
    chop: Option<Chop>,
    carried: Option<Chop>,
    weak: Option<DType>,
}

impl Arithmetic {
    #[inline]
    pub fn new(rule: Rule, operands: &[Node], context: Context) -> Result<Self> {
        let settings = &context.settings;
        let (common, is_weak) = common_type(operands, settings);
        let mut dtype = match rule {
            _ if !common.is_discrete() => common,
            Rule::Float if is_weak => DType::F64,
            Rule::Float => settings.dtype(),
            _ => DType::I64,
        };
        let is_constant = operands.iter().all(|operand| operand.constant);
        let scope = settings.chop().filter(|_| !dtype.is_discrete() && !is_constant);
        let chop = carried_chop(operands, scope)?;
        if scope.is_some() {
            count_chopped_operation();
        }
        let carried = chop.filter(|_| operands.iter().any(|operand| operand.marks.carried.is_some()));
        let mut weak = is_weak.then(|| settings.dtype());
        if let Some(format) = chop.map(Chop::format) {
            (dtype, weak) = (format.held_by(dtype), weak.map(|default| format.held_by(default)));
        }
        Ok(Self { context, dtype, working: dtype.working(), chop, carried, weak })
    }

    /// Widens the result of a sum whose accumulator its type cannot hold.
    #[inline]
    pub fn summing(mut self) -> Self {
        let settings = &self.context.settings;
        let format = settings.accumulate().or(settings.products()).map(Chop::format);
        if let Some(format) = format.filter(|_| self.chop.is_none() && !self.dtype.is_half()) {
            (self.dtype, self.weak) = (format.held_by(self.dtype), self.weak.map(|default| format.held_by(default)));
            self.working = self.dtype;
        }
        self
    }

    /// For an operation whose result is real whatever its operands are.
    pub fn real(self) -> Self {
        Self { dtype: self.dtype.real(), ..self }
    }

    #[inline]
    pub fn elementwise(&self, kind: Kind, mut operands: Inputs) -> Result<Node> {
        let narrowing = || self.dtype.is_half().then(|| self.context.settings.narrowing(self.dtype));
        for operand in operands.iter_mut().filter(|operand| operand.constant) {
            *operand = meeting(operand, self.working, self.chop.or_else(narrowing), self.context);
        }
        let levels = joined(operands.iter().map(|operand| &operand.levels))?;
        Ok(self.node(kind, AxisList::new(), operands, levels))
    }

    #[inline]
    pub fn node(&self, kind: Kind, axes: AxisList, inputs: Inputs, levels: Levels) -> Node {
        let operation = Operation::new(kind, self.working, self.context).along(axes);
        let mut data: NodeData = written(operation, inputs, levels, self.dtype);
        (data.weak, data.marks.carried) = (self.weak, self.carried);
        data.into()
    }
}

/// A Rust number in the type of what it meets. A plan never sees its value, so it is told here whether that is one of
/// the values of `chop`. A number that may yet be rounded keeps all of its digits.
pub(super) fn meeting(constant: &Node, working: DType, chop: Option<Chop>, context: Context) -> Node {
    let dtype = if context.settings.rounds_constants() && chop.is_some() { working.wide() } else { working };
    let Some(value) = constant.as_number() else {
        return if constant.is_map(Elementwise::Complex) { cast(constant, dtype, context) } else { constant.clone() };
    };
    let is_in_format = |chop: &Chop| !dtype.is_discrete() && chop.round(value, 0.0) == value;
    let number = cast(constant, dtype.real(), context);
    match chop.filter(is_in_format) {
        Some(chop) => number.relabel(|data| data.marks.rounded = Some(chop)),
        None => number,
    }
}
