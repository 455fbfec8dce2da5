//! Builds sums, and keeps whole those that are matrix products where that matters.

use super::arithmetic::Arithmetic;
use crate::error::{Result, ensure};
use crate::graph::{
    AxisList, Combine, Context, Elementwise, Identity, Inputs, Kind, Node, NodeData, Operation, Rule, is_same, view,
    written,
};
use crate::limits::MAX_FACTORS;
use crate::tensor::{AffineMap, Levels, joined};

const SUM: Kind = Kind::Reduce(Combine::Sum);

/// The inputs are the values, and any start.
pub(crate) fn sum(inputs: Inputs, axes: AxisList, context: Context) -> Result<Node> {
    let arithmetic = Arithmetic::new(Rule::Number, &inputs, context)?.summing();
    let (values, start) = (&inputs[0], inputs.get(1));
    let mut levels = values.levels.without(&axes);
    if let Some(start) = start {
        let shape = levels.shape.clone();
        levels.join(&start.levels.dims, &start.levels.shape)?;
        ensure!(
            levels.shape == shape,
            ShapeMismatch,
            "the start has the shape {:?}, but the sum {shape:?}",
            start.levels.shape
        );
        for dim in axes.iter().filter_map(|&axis| values.levels.dims.get(axis)) {
            ensure!(
                start.levels.position(dim).is_none(),
                BadAxis,
                "the start of a sum over `{dim}` cannot vary along it"
            );
        }
    }
    if context.settings.has_matrix_rules()
        && let Some(product) = MatrixProduct::of(values, &axes, context)
    {
        return product.node(&arithmetic, start, levels);
    }
    Ok(arithmetic.node(SUM, axes, inputs, levels))
}

struct MatrixProduct<'a> {
    /// The product as it was written, and the axes of it that are summed.
    whole: &'a Node,
    axes: &'a [usize],
    context: Context,
    /// The factors that have a summed axis, and those that have none.
    inside: Vec<Node>,
    scales: Vec<Node>,
}

impl<'a> MatrixProduct<'a> {
    fn of(whole: &'a Node, axes: &'a [usize], context: Context) -> Option<Self> {
        let has = |factor: &Node, axis: usize| own_axis(&factor.levels, &whole.levels, axis).is_some();
        let (inside, scales): (Vec<Node>, _) =
            factors(whole, context).into_iter().partition(|factor| axes.iter().any(|&axis| has(factor, axis)));
        let (right, left) = inside.split_last()?;
        let is_square = matches!(left, [left] if left.levels == right.levels && is_same(left, right));
        let is_shared = |&axis: &usize| has(right, axis) && left.iter().any(|factor| has(factor, axis));
        (axes.iter().all(is_shared) && !is_square).then_some(Self { whole, axes, context, inside, scales })
    }

    fn node(mut self, arithmetic: &Arithmetic, start: Option<&Node>, levels: Levels) -> Result<Node> {
        let right = self.inside.remove(self.inside.len() - 1);
        let left = self.product_of(&self.inside)?;
        let kind = Kind::factors(&left.levels, &right.levels);
        let pair: Node = self.joining(kind, Inputs::from_iter([left, right]))?.into();
        let axes =
            self.axes.iter().filter_map(|&axis| own_axis(&pair.levels, &self.whole.levels, axis)).collect::<AxisList>();
        if self.scales.is_empty() {
            return Ok(arithmetic.node(SUM, axes, [pair].into_iter().chain(start.cloned()).collect(), levels));
        }

        // It is still one operation, so only the last step is rounded.
        let kept = pair.levels.without(&axes);
        let mut factors = vec![as_inner(arithmetic.node(SUM, axes, Inputs::from_iter([pair]), kept))];
        for scale in &self.scales {
            factors.push(self.without_summed_axes(scale)?);
        }
        let last = start.cloned().unwrap_or_else(|| factors.remove(factors.len() - 1));
        let op = if start.is_some() { Elementwise::Add } else { Elementwise::Mul };
        let inputs = Inputs::from_iter([self.product_of(&factors)?, last]);
        // No later sum may absorb that rounding.
        Ok(arithmetic.node(Kind::Map(op), AxisList::new(), inputs, levels).alias(Identity::Label))
    }

    /// Not rounded as a result. There is at least one factor.
    fn product_of(&self, factors: &[Node]) -> Result<Node> {
        factors[1..].iter().try_fold(factors[0].clone(), |product, factor| {
            Ok(as_inner(
                self.joining(Kind::Map(Elementwise::Mul), Inputs::from_iter([product, factor.clone()]))?.into(),
            ))
        })
    }

    /// An operation in the type of the whole product.
    fn joining(&self, kind: Kind, inputs: Inputs) -> Result<NodeData> {
        let (levels, whole) = (joined(inputs.iter().map(|input| &input.levels))?, self.whole);
        let mut data = written(Operation::new(kind, whole.dtype.working(), self.context), inputs, levels, whole.dtype);
        (data.weak, data.marks.carried) = (whole.weak, whole.marks.carried);
        Ok(data)
    }

    /// A scale has size 1 along any positional axis that is summed.
    fn without_summed_axes(&self, scale: &Node) -> Result<Node> {
        if scale.levels.shape.is_empty() {
            return Ok(scale.clone());
        }
        let mut map = AffineMap::origin(scale.levels.rank());
        for link in scale.levels.matched_to(&self.whole.levels).links {
            let target = usize::from(link.target);
            map.link(link.source.into(), target - self.axes.iter().filter(|&&axis| axis < target).count(), 1);
        }
        view(scale.clone(), map, self.whole.levels.without(self.axes), self.context.site)
    }
}

fn as_inner(node: Node) -> Node {
    node.with(|data| (data.is_inner, data.dtype) = (true, data.dtype.working()))
}

/// The factors of `whole` from left to right, as far as a sum may absorb the products between them.
fn factors(whole: &Node, context: Context) -> Vec<Node> {
    let opens = |node: &Node| {
        let has_same_chop = node.written().is_some_and(|own| own.context.settings.chop() == context.settings.chop());
        let has_same_type = node.dtype == whole.dtype || !node.dtype.is_half();
        node.is_product() && has_same_chop && has_same_type && node.marks.carried == whole.marks.carried
    };
    let (mut factors, mut pending) = (Vec::new(), vec![whole]);
    while let Some(node) = pending.pop() {
        if opens(node) && factors.len() + pending.len() + 2 <= MAX_FACTORS {
            pending.extend(node.inputs.iter().rev());
        } else {
            factors.push(node.clone());
        }
    }
    factors
}

/// The axis of `own` that is `axis` of the levels that it broadcasts to, unless it is repeated along that.
fn own_axis(own: &Levels, whole: &Levels, axis: usize) -> Option<usize> {
    if let Some(dim) = whole.dims.get(axis) {
        return own.position(dim);
    }
    let position = (own.shape.len() + axis).checked_sub(whole.rank())?;
    (own.shape[position] == whole.shape[axis - whole.dims.len()]).then_some(own.dims.len() + position)
}
