//! Assignment. All that can fail happens before the first write.

use super::checks::without_passing_checks;
use super::compact::{Compact, compacted};
use crate::dim::Dim;
use crate::dtype::DType;
use crate::error::{Result, Site, ensure, error};
use crate::expr::methods::rounded;
use crate::expr::nodes::elementwise::{apply, select};
use crate::expr::nodes::index::index;
use crate::expr::nodes::item::{Border, Item, ItemKind};
use crate::expr::nodes::types::{cast, checked, index_of, number, settled_type};
use crate::expr::nodes::{Affine, Arithmetic, materialize};
use crate::expr::operands::{Expr, Frame};
use crate::format::Rounding;
use crate::graph::{
    AxisList, Check, Context, Draws, Elementwise, FrameId, Inputs, Kind, Node, NodeData, Op, Update, broadcast,
    carried_chop, gather, rewrite, view, visit,
};
use crate::precision::{Policy, Precision};
use crate::tensor::{AffineMap, Levels, is_one_to_one, joined};
use crate::{cpu, rounding};

/// An assignment operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Assign {
    /// `=`. With repeated targets the last value stays.
    Set,
    /// `+=`. With repeated targets every value is added.
    Add,
    /// `-=`.
    Sub,
    /// `*=`.
    Mul,
    /// `/=`.
    Div,
}

/// The index lists of a target, as in `out[i][j]`.
pub type Chain = Vec<Vec<Item>>;

/// An assignment that has yet to meet its target.
pub struct Assignment {
    pub(super) chain: Chain,
    operator: Assign,
    value: Expr,
    /// The settings where it was written, if they can matter.
    precision: Option<Precision>,
    pub(super) site: Site,
}

impl Assignment {
    #[track_caller]
    pub fn new(chain: Chain, operator: Assign, value: Expr) -> Self {
        let may_round = operator != Assign::Set || Policy::current().rounding() != Rounding::NearestEven;
        let precision = may_round.then(Precision::for_operation);
        Self { chain, operator, value, precision, site: Site::caller() }
    }

    /// Computes all that the assignment reads, so that it holds no borrow of its target, nor a share of it.
    #[must_use]
    pub fn detached(mut self, frame: &Frame) -> Self {
        let detach = |node: Node| if node.constant { Ok(node) } else { computed(node, frame.ids()) };
        // An outer product of a row and a column of the target needs only those two copied.
        let detach_leaves = |node: Node| {
            let copy = |_: &Node, node: Node| if matches!(node.op, Op::Leaf(_)) { detach(node) } else { Ok(node) };
            Ok(rewrite(&[node], copy)?.remove(0))
        };
        self.value = Expr::of(
            self.value
                .into_node()
                .and_then(|node| if outgrows_its_leaves(&node)? { detach_leaves(node) } else { detach(node) }),
        );
        for item in self.chain.iter_mut().flatten() {
            if let ItemKind::Computed(node, border) = &item.0
                && Affine::of(node).is_none()
            {
                item.0 = detach(node.clone()).map_or_else(ItemKind::Failed, |node| ItemKind::Computed(node, *border));
            }
        }
        self
    }

    /// Writes into `target`, a leaf of the frame `own`.
    ///
    /// # Safety
    /// The target's memory must be writable, meet no element twice, and be read by no other leaf.
    pub(super) unsafe fn write(self, target: Node, own: FrameId, frame: &Frame) -> Result<()> {
        let Self { chain, operator, value, precision, site } = self;
        let frames: smallvec::SmallVec<[FrameId; 2]> = frame.ids().iter().copied().chain([own]).collect();
        let failed = chain
            .iter()
            .flatten()
            .find_map(|item| if let ItemKind::Failed(error) = &item.0 { Some(error.clone()) } else { None });
        let value = failed.map_or_else(|| value.into_node(), Err)?;
        let writer = Writer { operator, site, frames: &frames };
        // SAFETY: the caller's contract is passed on.
        let job = || unsafe { writer.write(&target, &chain, value) };
        let result = match precision {
            Some(precision) => precision.scope(job),
            None => job(),
        };
        result.map_err(|error| if error.report().location().is_some() { error } else { error.at(site) })
    }
}

fn elements(levels: &Levels) -> Result<f64> {
    Ok(levels.sizes()?.iter().map(|&size| size as f64).product())
}

fn outgrows_its_leaves(root: &Node) -> Result<bool> {
    let mut room = elements(&root.levels)? / 4.0 - 1024.0;
    if room > 0.0 {
        visit(std::slice::from_ref(root), |node, _| {
            if matches!(node.op, Op::Leaf(_)) { elements(&node.levels).map(|own| room -= own) } else { Ok(()) }
        })?;
    }
    Ok(room > 0.0)
}

/// A leaf with the values of `node`, and all that is known of them.
fn computed(node: Node, frames: &[FrameId]) -> Result<Node> {
    let (weak, mut leaf) = (node.weak, NodeData::leaf(&materialize(node, frames)?));
    leaf.weak = weak;
    Ok(leaf.into())
}

pub(super) fn follow(source: Node, chain: &[Vec<Item>], site: Site) -> Result<Node> {
    chain.iter().try_fold(source, |node, items| index(node, items, site))
}

fn is_writable(place: &Node) -> Result<bool> {
    let Op::Leaf(leaf) = &place.op else { return Ok(false) };
    let sizes = place.levels.sizes()?;
    Ok(sizes.contains(&0) || is_one_to_one(&sizes, &leaf.strides))
}

/// `base`, with `values` at the `indices` of its trailing axes.
fn overwritten(base: &Node, values: Node, indices: &[Node]) -> Node {
    let inputs = [base.clone(), values].into_iter().chain(indices.iter().cloned()).collect();
    let op = Op::Scatter { update: Update::Set, draws: Draws::default() };
    NodeData::new(op, inputs, base.levels.clone(), base.dtype).into()
}

struct Writer<'a> {
    operator: Assign,
    site: Site,
    frames: &'a [FrameId],
}

impl Writer<'_> {
    unsafe fn write(&self, target: &Node, chain: &Chain, value: Node) -> Result<()> {
        let pads = chain.iter().flatten().any(|item| matches!(item.0, ItemKind::Computed(_, Border::Pad)));
        ensure!(!pads, Invalid, "`pad` has nothing to write to outside the axis; use `clamp` or `wrap`, or a slice");
        let place = follow(target.clone(), chain, self.site)?;
        require_fit(&value.levels, &place.levels)?;
        let (written, result) = if is_writable(&place)? {
            let new = match self.elementwise() {
                Some(op) => apply(op, Inputs::from_iter([place.clone(), value]), Context::here(self.site))?,
                None => value,
            };
            let new = broadcast(self.infallible(self.converted(new, target)?)?, place.levels.clone(), self.site)?;
            (place, new)
        } else {
            let (base, indices) = self.picks(target, chain, &place)?;
            let result = self.scattered(&base, &indices, value, target)?;
            (base, result)
        };
        let Op::Leaf(leaf) = &written.op else { return Err(error!(Invalid, "this target cannot be written")) };
        // SAFETY: the leaf is a one-to-one part of the caller's memory, and `result` reads it only where it writes.
        unsafe { cpu::evaluate_into(&result, leaf.address, &leaf.strides, self.frames) }
    }

    fn elementwise(&self) -> Option<Elementwise> {
        match self.operator {
            Assign::Set => None,
            Assign::Add => Some(Elementwise::Add),
            Assign::Sub => Some(Elementwise::Sub),
            Assign::Mul => Some(Elementwise::Mul),
            Assign::Div => Some(Elementwise::Div),
        }
    }

    fn infallible(&self, node: Node) -> Result<Node> {
        let node = if node.fallible { without_passing_checks(node, self.frames) } else { node };
        if node.fallible { computed(node, self.frames) } else { Ok(node) }
    }

    /// `value` as the target holds it: in its dtype, and rounded by any chop that it carries.
    fn converted(&self, mut value: Node, target: &Node) -> Result<Node> {
        let (from, to) = (settled_type(&value), target.dtype);
        let is_lossy = (from.is_complex() && !to.is_complex()) || (!from.is_discrete() && to.is_discrete());
        ensure!(
            !is_lossy,
            DType,
            "writing {from} into {to} would lose part of each value; convert it with `to(DType::{to})`"
        );
        if let Some(chop) = target.marks.carried {
            carried_chop(std::slice::from_ref(&value), Some(chop))?;
            if value.marks.carried.is_none() {
                let wide = cast(&value, from.promote(DType::F64), Context::here(self.site));
                value = rounded(wide, chop.without_flips(), self.site);
            }
        }
        let fits = |(low, high): (i64, i64)| low >= to.range().0 && high <= to.range().1;
        if to.is_discrete()
            && !fits(if let Op::Number(bits) = value.op { (bits as i64, bits as i64) } else { from.range() })
        {
            value = checked(&value, Check::Fits(to), self.site);
        }
        Ok(cast(&value, to, Context::here(self.site)))
    }

    /// The target as a writable leaf, and checked indices for its trailing axes that pick `place`.
    fn picks(&self, target: &Node, chain: &Chain, place: &Node) -> Result<(Node, Vec<Node>)> {
        if matches!(place.op, Op::Gather) && is_writable(&place.inputs[0])? {
            let indices = place.inputs[1..].iter().map(|index| self.infallible(index.clone()));
            return Ok((place.inputs[0].clone(), indices.collect::<Result<_>>()?));
        }
        // The same chain, applied to each axis's own index, says where any place lies.
        let levels = &target.levels;
        let along = |axis: usize| {
            let own = index_of(&Dim::fresh(levels.size(axis)?));
            let spread = view(own, AffineMap::from_axes([axis]), levels.clone(), self.site)?;
            self.infallible(follow(spread, chain, self.site)?)
        };
        Ok((target.clone(), (levels.dims.len()..levels.rank()).map(along).collect::<Result<_>>()?))
    }

    /// What is written over `base`: a scatter that updates it in place, or all of its new values.
    fn scattered(&self, base: &Node, indices: &[Node], value: Node, target: &Node) -> Result<Node> {
        let Some(op) = self.elementwise() else {
            return Ok(overwritten(base, self.infallible(self.converted(value, target)?)?, indices));
        };
        let value = self.infallible(value)?;
        let update = |base: &Node, indices: &[Node]| -> Result<Node> {
            let operands = [base.clone(), value.clone()];
            let arithmetic = Arithmetic::new(op.rule(), &operands, Context::here(self.site))?.summing();
            let inputs = operands.into_iter().chain(indices.iter().cloned()).collect();
            Ok(arithmetic.node(Kind::Scatter(op), AxisList::new(), inputs, base.levels.clone()))
        };
        let updated = update(base, indices)?;
        if !rounding::rounds_once_over(&updated) {
            return Ok(updated);
        }
        // Only the targets that are picked may change, and each is then rounded or checked once.
        let updates = elements(&updated.scatter_domain()?)?;
        if elements(&updated.levels)? > updates {
            let new = match compacted(base, indices, updates, self.frames, self.site)? {
                Some(Compact { base, index }) => gather(update(&base, std::slice::from_ref(&index))?, &[index])?,
                None => gather(updated, indices)?,
            };
            return Ok(overwritten(base, computed(self.converted(new, target)?, self.frames)?, indices));
        }
        let branches = [self.picked(base, indices)?, self.converted(updated, target)?, base.clone()];
        let new = select(Inputs::from_iter(branches), Context::here(self.site).plain())?;
        computed(broadcast(new, base.levels.clone(), self.site)?, self.frames)
    }

    /// Whether each element of `base` is picked, along only the axes that this varies on.
    fn picked(&self, base: &Node, indices: &[Node]) -> Result<Node> {
        let (varying, mut levels) = (joined(indices.iter().map(|index| &index.levels))?, base.levels.clone());
        levels.dims.retain(|dim| varying.dims.contains(dim));
        for (from_end, size) in levels.shape.iter_mut().rev().skip(indices.len()).enumerate() {
            if varying.shape.iter().rev().nth(from_end).is_none_or(|&own| own == 1) {
                *size = 1;
            }
        }
        let [no, yes] = [0, 1].map(|truth| cast(&number(truth, DType::Bool), DType::Bool, Context::here(self.site)));
        Ok(overwritten(&broadcast(no, levels, self.site)?, yes, indices))
    }
}

fn require_fit(value: &Levels, place: &Levels) -> Result<()> {
    if let Some(dim) = value.dims.iter().find(|dim| !place.dims.contains(dim)) {
        return Err(error!(
            ExtraDim,
            "the right side carries `{dim}`, which the left lacks; sum over `{dim}`, or index the left with it"
        ));
    }
    let (own, wanted) = (&value.shape, &place.shape);
    let fits = own.len() <= wanted.len()
        && own.iter().rev().zip(wanted.iter().rev()).all(|(&own, &wanted)| own == wanted || own == 1);
    ensure!(fits, ShapeMismatch, "a value of shape {own:?} does not broadcast to the target's {wanted:?}");
    Ok(())
}
