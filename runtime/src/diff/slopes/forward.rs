//! What a derivative knows of the operation that it is taken of.

use std::cell::OnceCell;

use crate::formula::Formula;
use crate::graph::{AxisList, Combine, Context, Elementwise, Fold, Identity, Kind, Node, Op};
use crate::rounding::{self, Absorbed};

/// An operation whose derivative is being written.
pub(crate) struct Forward<'a> {
    pub node: &'a Node,
    /// The derivative's settings, with the line and the name of the operation.
    pub context: Context,
    absorbed: &'a Absorbed,
    operands: [OnceCell<Formula>; 4],
    starts: OnceCell<Vec<usize>>,
}

impl<'a> Forward<'a> {
    pub fn new(node: &'a Node, absorbed: &'a Absorbed, outer: Context) -> Self {
        let context = match node.written().map(|operation| operation.origin()) {
            Some(origin) => Context { site: origin.site, derivative_of: Some(origin.name), ..outer },
            None => Context { derivative_of: Some("index"), site: site_of(node).unwrap_or(outer.site), ..outer },
        };
        Self { node, context, absorbed, operands: Default::default(), starts: OnceCell::new() }
    }

    pub fn operand(&self, position: usize) -> Formula {
        let input = &self.node.inputs[position];
        let read = || {
            if input.dtype.is_discrete() && self.node.written().is_none() {
                return input.into();
            }
            if !self.absorbed.contains(input) {
                return rounding::operand_as_read(self.node, position, self.context).into();
            }
            // A second reader would keep the sum from absorbing the product, and so change the value.
            let product = Self::new(input, self.absorbed, self.context);
            product.operand(0) * product.operand(1)
        };
        self.operands[position].get_or_init(read).clone()
    }

    /// Where each input starts, if they are end to end along `axis`. Their dims have been sized.
    pub fn starts(&self, axis: usize) -> &[usize] {
        let lens = self.node.inputs.iter().map(|part| part.levels.size(axis).unwrap_or_default());
        self.starts.get_or_init(|| lens.scan(0, |end, len| Some(std::mem::replace(end, *end + len))).collect())
    }

    /// The operation's own result, if that is as it was before any rounding.
    pub fn unrounded(&self) -> Option<Formula> {
        let is_plain = rounding::is_plain(self.node) && self.context.settings.chop().is_none();
        (self.node.is_inner || is_plain).then(|| self.result())
    }

    /// The operation's own result, as an inner value.
    pub fn result(&self) -> Formula {
        let result = Formula::from(self.node.alias(Identity::Label).with(|data| data.is_inner = true));
        result.to(self.node.dtype.working())
    }
}

fn site_of(node: &Node) -> Option<crate::error::Site> {
    match &node.op {
        Op::View { site, .. } | Op::Bordered { site, .. } => *site,
        Op::Gather | Op::Reshape => node.inputs.iter().rev().find_map(|input| match input.op {
            Op::View { site, .. } => site,
            Op::Check { site, .. } => Some(site),
            _ => None,
        }),
        _ => None,
    }
}

/// What a node computes and along which axes, whether it was written or is a primitive. A move has no kind.
pub(crate) fn kind_of(node: &Node) -> Option<(Kind, AxisList)> {
    let combine = |fold: &Fold| if let Fold::Free(combine) = fold { *combine } else { Combine::Sum };
    Some(match &node.op {
        Op::Written(operation) => (operation.kind, operation.axes.clone()),
        Op::Map(op) => (Kind::Map(*op), AxisList::new()),
        Op::Alias(_) | Op::Cast | Op::Round(_) | Op::Check { .. } => (Kind::Convert, AxisList::new()),
        Op::Reduce { fold, axes, .. } => (Kind::Reduce(combine(fold)), axes.clone()),
        Op::Scan { fold, axis, .. } => (Kind::Scan(combine(fold)), AxisList::from_slice(&[*axis])),
        Op::Concat { axis } => (Kind::Concat, AxisList::from_slice(&[*axis])),
        // Only a derivative leaves a scatter in a graph, and it adds.
        Op::Scatter { .. } => (Kind::Scatter(Elementwise::Add), AxisList::new()),
        _ => return None,
    })
}

/// Whether the derivative of `node` with respect to this input is 0 wherever there is one.
pub(crate) fn is_flat(node: &Node, position: usize) -> bool {
    use Elementwise::*;
    let is_real = !node.inputs[position].dtype.is_complex();
    match kind_of(node).map(|(kind, _)| kind) {
        _ if node.dtype.is_discrete() || matches!(node.op, Op::Alias(Identity::Frozen)) => true,
        Some(Kind::Map(Floor | Ceil | Round | Trunc | DivFloor) | Kind::Scales { .. }) => true,
        Some(Kind::Map(Sign) | Kind::Arg) => is_real,
        Some(Kind::Map(CopySign)) => position == 1,
        _ => false,
    }
}
