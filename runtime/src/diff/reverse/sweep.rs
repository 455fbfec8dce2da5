//! One sweep from a value back to its variables, which gives gradients; and two, which give a tangent.

use super::arithmetic::Arithmetic;
use super::gradient::Gradient;
use super::pieces::{Piece, Pieces};
use super::rules::Rule;
use crate::diff::slopes::{Forward, is_flat};
use crate::dim::Dim;
use crate::error::{Result, ensure};
use crate::expr::{cast, settle};
use crate::formula::Formula;
use crate::formula::naming::{bound, placed};
use crate::graph::{Context, Hook, Identity, Node, NodeMap, Op, broadcast, in_order};
use crate::rounding::Absorbed;
use crate::tensor::Levels;

struct Sweep<'a> {
    context: Context,
    /// The dims along which there are several gradients, under names that nothing else has.
    batch: &'a [Dim],
    purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Gradient,
    /// Only a linear map, which a second sweep transposes. Hooks and masks are for gradients that really flow.
    LinearMap,
    Tangent,
}

/// The gradient of `loss` in each variable, for each entry of the dims of the loss.
pub(crate) fn gradients(loss: &Node, variables: &[Node], context: Context) -> Result<Vec<Node>> {
    let shape = &loss.levels.shape;
    ensure!(
        shape.iter().all(|&size| size == 1),
        ShapeMismatch,
        "a loss is one value, not the shape {shape:?}; sum it, or use `Jacobian`"
    );
    ensure!(
        !loss.dtype.is_complex(),
        DType,
        "a loss is real, not {}; take its `re()`, `abs()` or `norm_sqr()`",
        loss.dtype
    );
    let (axes, dims) = (names(&loss.levels)?, &loss.levels.dims);
    let sweep = Sweep { context, batch: &axes[..dims.len()], purpose: Purpose::Gradient };
    let dtype = Arithmetic::new(context, loss.dtype, false).dtype;
    let one = Formula::number(1.0, dtype).into_node().with(|one| one.is_inner = false);
    let found = sweep.run(loss, Gradient { values: one.into(), axes: axes.clone(), mask: None }, variables)?;
    let finish = |(variable, mut gradient): (&Node, Option<Gradient>)| {
        for (dim, entry) in dims.iter().zip(sweep.batch) {
            let tied = gradient.as_ref().and_then(|gradient| gradient.axes.iter().position(|axis| axis == entry));
            let own = variable.levels.position(dim);
            ensure!(
                gradient.is_none() || own.is_none() || own == tied || dim.len() == 1,
                BadAxis,
                "the function mixes the entries along `{dim}`, so they have no gradient each; `order` the input first"
            );
            if let Some(axis) = tied.filter(|_| tied != own) {
                gradient = gradient.map(|gradient| gradient.untied(axis, sweep.batch));
            }
        }
        Ok(sweep.over_levels_of(variable, gradient, dims))
    };
    variables.iter().zip(found).map(finish).collect()
}

/// How `output` changes as `variable` moves along `direction`. A backward pass is a linear map of the gradient that it
/// starts from, and the tangent is its transpose, so one set of rules serves both.
pub(crate) fn tangent(output: &Node, variable: &Node, direction: &Node, context: Context) -> Result<Node> {
    let start = Formula::number(0.0, Arithmetic::new(context, output.dtype, false).dtype).spread(&output.levels);
    let start = start.alias(Identity::Variable).with(|data| data.is_inner = false);
    let mut forth = Sweep { context, batch: &[], purpose: Purpose::LinearMap };
    let axes = names(&output.levels)?;
    let seed = Gradient { values: bound(&(&start).into(), &output.levels, &axes), axes, mask: None };
    let gradient = forth.run(output, seed, std::slice::from_ref(variable))?.swap_remove(0);
    let linear = forth.over_levels_of(variable, gradient, &[]);

    // Dims that only the direction has give one tangent for each of their entries.
    let extra: Vec<Dim> =
        direction.levels.dims.iter().filter(|dim| !variable.levels.dims.contains(dim)).cloned().collect();
    let (batch, axes) = (names(&Levels::new(&extra, &[]))?, names(&variable.levels)?);
    let direction = fitted(direction, variable, &extra, context)?;
    let all: Vec<Dim> = batch.iter().chain(&axes).cloned().collect();
    let values = bound(&(&direction).into(), &direction.levels, &all);
    (forth.batch, forth.purpose) = (&batch, Purpose::Tangent);
    let tangent =
        forth.run(&linear, Gradient { values, axes, mask: None }, std::slice::from_ref(&start))?.swap_remove(0);
    Ok(forth.over_levels_of(&start, tangent, &extra))
}

/// A new dim for each axis.
fn names(levels: &Levels) -> Result<Vec<Dim>> {
    Ok(levels.sizes()?.into_iter().map(Dim::fresh).collect())
}

/// `values` as a gradient of `value`: in its type, and over the `leading` dims and then its levels.
fn fitted(values: &Node, value: &Node, leading: &[Dim], context: Context) -> Result<Node> {
    let levels =
        Levels { dims: leading.iter().chain(&value.levels.dims).cloned().collect(), shape: value.levels.shape.clone() };
    let mut joined = levels.clone();
    joined.join(&values.levels.dims, &values.levels.shape)?;
    ensure!(joined == levels, ShapeMismatch, "{} do not broadcast to the value's {}", values.levels, value.levels);
    ensure!(
        value.dtype.is_complex() || !values.dtype.is_complex(),
        DType,
        "a complex change has no meaning for a {} value",
        value.dtype
    );
    let typed = cast(values, Arithmetic::new(context, value.dtype, false).dtype, context);
    broadcast(typed.relabel(|data| (data.marks.carried, data.constant) = (None, false)), levels, context.site)
}

impl Sweep<'_> {
    /// Takes `seed` from `root` back to each of `variables` that it reaches.
    fn run(&self, root: &Node, seed: Gradient, variables: &[Node]) -> Result<Vec<Option<Gradient>>> {
        let roots = std::slice::from_ref(root);
        let nodes = in_order(roots)?;
        let absorbed = Absorbed::among(&nodes, roots);
        let mut found: NodeMap<Option<Gradient>> = variables.iter().map(|variable| (variable.id(), None)).collect();
        // Each value that depends on a variable, with what has flowed back to it so far.
        let mut active = NodeMap::<Vec<Piece>>::default();
        for node in &nodes {
            let is_active =
                |(position, input): (usize, &Node)| active.contains_key(&input.id()) && !is_flat(node, position);
            let depends = found.contains_key(&node.id()) || node.inputs.iter().enumerate().any(is_active);
            // Nothing flows through a value with no elements.
            if !node.levels.sizes()?.contains(&0) && depends {
                active.insert(node.id(), Vec::new());
            }
        }
        if let Some(slot) = active.get_mut(&root.id()) {
            slot.push(seed.into());
        }
        // The sum of the gradients of a value is blamed on its first reader.
        let mut contexts = NodeMap::<Context>::default();
        for node in nodes.into_iter().rev() {
            let Some(pieces) = active.remove(&node.id()) else { continue };
            let context = contexts.remove(&node.id()).unwrap_or(self.context);
            let (sizes, arithmetic) = (&node.levels.sizes()?, Arithmetic::new(context, node.dtype, node.is_inner));
            let Some(mut gradient) = (Pieces { sizes, arithmetic, batch: self.batch }).total(pieces, 0) else {
                continue;
            };
            match &node.op {
                Op::Alias(Identity::Hook(hook)) if self.purpose == Purpose::Gradient => {
                    gradient = self.hooked(node, gradient, hook)?
                }
                _ if self.purpose == Purpose::LinearMap => gradient.mask = None,
                _ => {}
            }
            if let Some(slot) = found.get_mut(&node.id()) {
                *slot = Some(gradient.clone());
            }
            let forward = Forward::new(node, &absorbed, self.context);
            for (position, input) in node.inputs.iter().enumerate().filter(|&(position, _)| !is_flat(node, position)) {
                let Some(slot) = active.get_mut(&input.id()) else { continue };
                let arithmetic = self.arithmetic(&forward, position);
                slot.push(Rule { forward: &forward, position, arithmetic, batch: self.batch }.apply(gradient.clone())?);
                if slot.len() > 1 {
                    contexts.insert(input.id(), forward.context);
                }
            }
        }
        Ok(variables.iter().map(|variable| found[&variable.id()].clone()).collect())
    }

    /// That of the gradient of an input. A matrix product has its own settings for those of its factors.
    fn arithmetic(&self, forward: &Forward, position: usize) -> Arithmetic {
        let (input, mut context) = (&forward.node.inputs[position], forward.context);
        let factors = forward.node.written().filter(|_| forward.node.is_factors());
        if let Some(own) = factors.map(|operation| &operation.context.settings) {
            context.settings = match self.purpose {
                Purpose::Gradient => context.settings.for_backward_product(own, 1 - position),
                _ => context.settings.for_tangent_product(own, 1 - position),
            };
        }
        Arithmetic { is_factor: factors.is_some(), ..Arithmetic::new(context, input.dtype, input.is_inner) }
    }

    /// The function sees the gradient over the value's own levels.
    fn hooked(&self, node: &Node, gradient: Gradient, hook: &Hook) -> Result<Gradient> {
        let loose: Vec<Dim> = self.batch.iter().filter(|dim| !gradient.axes.contains(dim)).cloned().collect();
        let all: Vec<Dim> = loose.iter().chain(&gradient.axes).cloned().collect();
        let levels =
            Levels { dims: loose.iter().chain(&node.levels.dims).cloned().collect(), shape: node.levels.shape.clone() };
        let incoming = placed(&gradient.values, levels.clone(), |dim| all.iter().position(|own| own == dim));
        let outgoing = fitted(&settle(hook.0(incoming.into_node())?), node, &loose, self.context)?;
        Ok(Gradient { values: bound(&outgoing.into(), &levels, &all), mask: None, ..gradient })
    }

    /// A gradient as a node over the levels of `value`, and over `dims` in place of the batch.
    fn over_levels_of(&self, value: &Node, gradient: Option<Gradient>, dims: &[Dim]) -> Node {
        let arithmetic =
            Arithmetic::new(Context { derivative_of: Some("variable"), ..self.context }, value.dtype, false);
        let mut levels = value.levels.clone();
        let places: Vec<usize> = dims.iter().map(|dim| levels.include(dim)).collect();
        let Some(Gradient { mut values, axes, .. }) = gradient else {
            return Formula::number(0.0, arithmetic.dtype)
                .spread(&levels)
                .into_node()
                .with(|zero| zero.is_inner = false);
        };
        // A gradient that has only been moved has met no rounding yet.
        if self.context.settings.chop().is_some() && values.written().is_none() {
            values = arithmetic.result(&values);
        }
        let (own_dims, added) = (value.levels.dims.len(), levels.dims.len() - value.levels.dims.len());
        let place = |dim: &Dim| match axes.iter().position(|axis| axis == dim) {
            Some(axis) => Some(if axis < own_dims { axis } else { axis + added }),
            None => self.batch.iter().position(|entry| entry == dim).map(|entry| places[entry]),
        };
        placed(&values, levels, place).into_node()
    }
}
