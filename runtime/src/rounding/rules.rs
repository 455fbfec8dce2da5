//! Which chop rounds each operand and each result of an operation as it was written.

use crate::dtype::DType;
use crate::format::Chop;
use crate::graph::{
    Combine, Context, Elementwise, Kind, Node, NodeData, Op, Operation, Reading, Rule, Spared, Statistic, only, written,
};

/// The streams of an operation's key: one for its result, then one for each operand.
pub(super) const RESULT_STREAM: u32 = 1;
pub(super) const FIRST_OPERAND_STREAM: u32 = 2;

/// What only moves, compares or converts values is no arithmetic, and a scope does not round it.
fn is_arithmetic(kind: Kind) -> bool {
    match kind {
        Kind::Map(Elementwise::Select | Elementwise::Complex) => false,
        Kind::Map(op) => op.rule() != Rule::Test,
        Kind::Concat | Kind::Convert | Kind::RoundTo(_) | Kind::Operand(_) => false,
        Kind::Quantize { .. } | Kind::QuantizeWith(_) | Kind::Scales { .. } => false,
        _ => true,
    }
}

/// Integers, and arithmetic on constants alone, are never rounded.
fn scope_chop(node: &Node, operation: &Operation) -> Option<Chop> {
    operation.context.settings.chop().filter(|_| !operation.working.is_discrete() && !node.constant)
}

fn carried_chop(node: &Node) -> Option<Chop> {
    node.inputs.iter().find_map(|input| input.marks.carried)
}

/// The chop in whose format an operation works: the scope's, an operand's, or that of its 16-bit dtype.
fn ruling_chop(node: &Node, operation: &Operation) -> Option<Chop> {
    let narrowing = || node.dtype.is_half().then(|| operation.context.settings.narrowing(node.dtype));
    scope_chop(node, operation).or_else(|| carried_chop(node)).or_else(narrowing)
}

/// The chop that rounds the result of an arithmetic operation.
pub(super) fn result_chop(node: &Node, operation: &Operation) -> Option<Chop> {
    ruling_chop(node, operation).filter(|_| is_arithmetic(operation.kind) && !node.is_inner)
}

/// The chops of the partial sums and of the products in a sum.
pub(super) fn sum_chops(node: &Node, operation: &Operation) -> [Option<Chop>; 2] {
    // A matrix product is inside an operation if a scale has been taken out of it, and is still the user's sum.
    let is_users = !node.is_inner || node.inputs[0].is_factors();
    let (settings, applies) = (operation.context.settings, is_users && !operation.working.is_discrete());
    [settings.accumulate(), settings.products()].map(|chop| chop.filter(|_| applies))
}

fn spared(kind: Kind) -> Spared {
    match kind {
        Kind::Statistic(Statistic::Softmax | Statistic::LogSoftmax | Statistic::LogSumExp) => Spared::Masks,
        Kind::Reduce(Combine::Max) => Spared::Masks,
        Kind::Reduce(Combine::Min) => Spared::Infinities,
        _ => Spared::Nothing,
    }
}

/// The branches of an `if` meet each other, and not its condition.
fn meets_tensor(node: &Node, kind: Kind) -> bool {
    let first = usize::from(kind == Kind::Map(Elementwise::Select));
    node.inputs[first..].iter().any(|input| !input.constant)
}

/// How an operation reads its operand at `position`.
pub(super) fn reading(node: &Node, operation: &Operation, position: usize) -> Reading {
    let (input, kind) = (&node.inputs[position], operation.kind);
    let chop = match kind {
        Kind::Operand(reading) => return reading,
        Kind::Convert | Kind::RoundTo(_) | Kind::Quantize { .. } | Kind::QuantizeWith(_) | Kind::Scales { .. } => None,
        // `ddof` is a count.
        Kind::Statistic(_) if position > 0 => None,
        _ if input.is_inner || input.marks.carried.is_some() || operation.working.is_discrete() => None,
        _ if input.constant && operation.context.settings.rounds_constants() && meets_tensor(node, kind) => {
            ruling_chop(node, operation).map(Chop::for_operands)
        }
        // What is moved in among the values of a chopped tensor must be one of them, or the result could not carry it.
        Kind::Map(Elementwise::Select | Elementwise::Complex) | Kind::Concat => {
            carried_chop(node).map(|chop| chop.without_flips().sparing_infinity())
        }
        _ if input.constant || input.dtype.is_discrete() || !is_arithmetic(kind) => None,
        _ => scope_chop(node, operation).map(Chop::for_operands),
    };
    let twin = operation.twins.get(position).map_or(position, |&twin| twin.into());
    Reading { chop, spared: spared(kind), stream: FIRST_OPERAND_STREAM + twin as u32 }
}

/// Whether `node` is computed in its own type with nothing rounded, so that its value is its working one.
pub(crate) fn is_plain(node: &Node) -> bool {
    node.written().is_none_or(|operation| {
        let is_exempt = !is_arithmetic(operation.kind) || operation.context.settings.is_plain();
        is_exempt && ruling_chop(node, operation).is_none() && node.dtype.real() == operation.working.real()
    })
}

/// Whether a scatter must gather its updates in the working type, to round each target once after them.
pub(crate) fn rounds_once_over(scatter: &Node) -> bool {
    !is_plain(scatter) || scatter.dtype != scatter.inputs[0].dtype
}

/// The operand at `position` as `node` read it, with the same draws, for a derivative that is written in `context`.
/// A derivative rounds its operands as any operation does, which shows only if its chop is another.
pub(crate) fn operand_as_read(node: &Node, position: usize, context: Context) -> Node {
    let input = &node.inputs[position];
    let (mut read, mut earlier) = (input.clone(), None);
    if let Some(operation) = node.written() {
        let reading = reading(node, operation, position);
        let own = Operation { kind: Kind::Operand(reading), axes: Default::default(), ..operation.clone() };
        let context =
            Context { derivative_of: own.context.derivative_of.or(Some(operation.kind.name())), ..own.context };
        let own = Operation { context: if reading.chop.is_some() { context } else { own.context }, ..own };
        read = NodeData::new(Op::Written(own), only(read), input.levels.clone(), operation.working.working()).into();
        earlier = reading.chop;
    }
    let is_exempt = input.is_inner || input.constant || input.dtype.is_discrete() || input.marks.carried.is_some();
    let rounds_operands = node.written().is_some_and(|operation| is_arithmetic(operation.kind));
    let chop = context.settings.chop().map(Chop::for_operands);
    if let Some(chop) = chop.filter(|&chop| rounds_operands && !is_exempt && Some(chop) != earlier) {
        let spared = node.written().map_or(Spared::Nothing, |operation| spared(operation.kind));
        let kind = Kind::Operand(Reading { chop: Some(chop), spared, stream: FIRST_OPERAND_STREAM });
        let dtype: DType = chop.format().held_by(read.dtype);
        read = written(Operation::new(kind, dtype, context), only(read), input.levels.clone(), dtype).into();
    }
    if read.is_inner { read } else { read.relabel(|data| data.is_inner = true) }
}
