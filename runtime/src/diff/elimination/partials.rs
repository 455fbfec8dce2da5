//! The derivative of each kind of node with respect to each of its inputs.

use std::rc::Rc;

use super::edge::Vertex;
use super::position::{Position, Substitution};
use super::term::Term;
use crate::diff::slopes::{self, Factor, Forward, Slope, kind_of, probabilities};
use crate::dim::Dim;
use crate::error::Result;
use crate::expr::{Affine, Expr, Math, Sequences, Structure, Value};
use crate::formula::Formula;
use crate::formula::naming::bound;
use crate::graph::{Combine, Kind, Node, Op, Statistic};
use crate::tensor::row_major;

fn fresh(node: &Node, axis: usize) -> Result<Dim> {
    let name = node.levels.dims.get(axis).map_or("axis", Dim::name);
    Ok(Dim::sized(name, node.levels.size(axis)?))
}

impl Vertex {
    pub fn of(node: &Node) -> Result<Self> {
        let (own_dims, sizes) = (node.levels.dims.len(), node.levels.sizes()?);
        let dim = |axis: usize| {
            node.levels.dims.get(axis).cloned().unwrap_or_else(|| Dim::make("axis".into(), Some(sizes[axis]), false))
        };
        Ok(Self { dims: (0..sizes.len()).map(dim).collect(), own_dims, dtype: node.dtype, is_inner: node.is_inner })
    }

    /// Where an operand is read for this vertex's element, but for its last `picked` axes.
    fn matched(&self, operand: &Node, picked: usize) -> Vec<Position> {
        let shape = &operand.levels.shape[..operand.levels.shape.len() - picked];
        let positional = shape.iter().zip(&self.dims[self.dims.len() - shape.len()..]);
        let positional = positional.map(|(&size, dim)| {
            if dim.size() == Some(size) { Position::dim(dim) } else { Position::Affine(Affine::default()) }
        });
        operand.levels.dims.iter().map(Position::dim).chain(positional).collect()
    }
}

impl From<Slope> for Term {
    fn from(Slope { factor, is_negated, mask, gate }: Slope) -> Self {
        let value = match factor {
            Factor::One => None,
            Factor::Times(factor) => Some(factor),
            Factor::Over(divisor) => Some(divisor.recip()),
        };
        let [value, mask, gate] = [value, mask, gate].map(|part| part.map(expr));
        Self { value, is_negated, mask, gate, ..Self::default() }
    }
}

fn expr(formula: Formula) -> Expr {
    Expr::from(formula.into_node()).unchopped()
}

fn landing(primal: Vec<Position>) -> Term {
    Term { primal, ..Term::default() }
}

fn along(dims: &[Dim]) -> Vec<Position> {
    dims.iter().map(Position::dim).collect()
}

/// The derivative of an operation, which is `vertex`, with respect to input number `position`.
pub(super) fn partial(forward: &Forward, vertex: &Vertex, position: usize) -> Result<Term> {
    let (node, dims) = (forward.node, &vertex.dims);
    let Some((kind, axes)) = kind_of(node) else { return Ok(moved(node, vertex)) };
    let primal = || vertex.matched(&node.inputs[position], 0);
    match kind {
        Kind::Concat => part(node, dims, axes[0], position),
        Kind::Scan(combine) => scan(forward, combine, dims, axes[0]),
        Kind::Scatter(_) if position == 1 => scattered(node, dims),
        Kind::Reduce(_) | Kind::Mean | Kind::Statistic(_) => {
            let (all, inner) = reduced(node, dims, &axes)?;
            let slope = slopes::reduction(forward, kind, position, [dims, &all, &inner]);
            Ok(if position > 0 {
                Term { primal: primal(), ..slope.into() }
            } else {
                Term { primal: along(&all), inner, ..slope.into() }
            })
        }
        _ => {
            let slope = slopes::elementwise(forward, kind, position).map(|part| bound(&part, &node.levels, dims));
            Ok(Term { primal: primal(), ..slope.into() })
        }
    }
}

/// A softmax is a function of each entry and of its row's `logsumexp`, which as a vertex keeps every edge sparse.
pub(super) struct Softmax {
    pub row: Vertex,
    pub to_row: Term,
    pub from_row: Term,
    pub direct: Term,
    pub identity: Term,
}

impl Softmax {
    pub fn of(forward: &Forward, vertex: &Vertex) -> Result<Option<Self>> {
        let node = forward.node;
        let Some((Kind::Statistic(statistic @ (Statistic::Softmax | Statistic::LogSoftmax)), axes)) = kind_of(node)
        else {
            return Ok(None);
        };
        let kept = node.levels.without(&axes).dims.to_vec();
        let (all, inner) = reduced(node, &kept, &axes)?;
        let own: Vec<Dim> = axes.iter().map(|&axis| vertex.dims[axis].clone()).collect();
        let p = probabilities(&forward.operand(0), &own);
        let value = (statistic == Statistic::Softmax).then(|| expr(p.clone()));
        Ok(Some(Self {
            to_row: Term { inner, value: Some(expr(bound(&p, &node.levels, &all))), ..landing(along(&all)) },
            from_row: Term { value: value.clone(), is_negated: true, ..landing(along(&kept)) },
            direct: Term { value, ..landing(along(&vertex.dims)) },
            identity: landing(along(&vertex.dims)),
            row: Vertex { own_dims: kept.len(), dims: kept, dtype: node.dtype.working(), is_inner: true },
        }))
    }
}

/// A dim for each axis of a reduction's operand, which are `kept` but for new ones at `axes`; and those new ones.
fn reduced(node: &Node, kept: &[Dim], axes: &[usize]) -> Result<(Vec<Dim>, Vec<Dim>)> {
    let (input, mut all) = (&node.inputs[0], Vec::new());
    // The start of a sum may bring dims of its own.
    let is_operands = |dim: &&Dim| node.levels.position(dim).is_none() || input.levels.position(dim).is_some();
    let mut kept = kept.iter().filter(is_operands).cloned();
    for axis in 0..input.levels.rank() {
        all.extend(if axes.contains(&axis) { Some(fresh(input, axis)?) } else { kept.next() });
    }
    let inner = axes.iter().map(|&axis| all[axis].clone()).collect();
    Ok((all, inner))
}

/// The index map of a view, a reshape or a gather.
fn moved(node: &Node, vertex: &Vertex) -> Term {
    let (input, dims) = (&node.inputs[0], &vertex.dims);
    landing(match &node.op {
        Op::View { map, .. } => {
            let position = |(axis, &offset): (usize, &i64)| {
                let links = map.links.iter().filter(|link| usize::from(link.source) == axis);
                let terms = links.map(|link| (link.step, dims[usize::from(link.target)].clone())).collect();
                Position::Affine(Affine { offset, terms })
            };
            map.offsets.iter().enumerate().map(position).collect()
        }
        Op::Reshape => reshaped(input, vertex),
        _ => {
            let pick = |index: &Node| Position::Computed(expr(bound(&index.into(), &node.levels, dims)));
            vertex.matched(input, node.inputs.len() - 1).into_iter().chain(node.inputs[1..].iter().map(pick)).collect()
        }
    })
}

/// Each value of a scatter that a gradient made counts where its indices are the result's own.
fn scattered(node: &Node, dims: &[Dim]) -> Result<Term> {
    let (domain, kept) = (node.scatter_domain()?, node.levels.dims.len());
    let inner: Vec<Dim> = domain.dims[kept..].iter().map(|dim| Dim::fresh(dim.len())).collect();
    let names: Vec<Dim> = dims[..kept].iter().chain(&inner).cloned().collect();
    let lands = |(index, dim): (&Node, &Dim)| bound(&index.into(), &domain, &names).eq(Formula::index(dim));
    let mask = node.inputs[2..].iter().zip(&dims[kept..]).map(lands).reduce(|a, b| a & b).map(expr);
    let name = |dim: &Dim| domain.position(dim).map(|axis| Position::dim(&names[axis]));
    Ok(Term { inner, mask, ..landing(node.inputs[1].levels.dims.iter().filter_map(name).collect()) })
}

/// The dim that `term` lands on at `axis`, if it runs freely over it and nothing else uses it.
fn free_dim(term: &Term, axis: usize, len: usize) -> Option<&Dim> {
    let dim = term.primal[axis].as_dim().filter(|dim| term.inner.contains(dim) && dim.size() == Some(len))?;
    (term.primal.iter().filter(|position| position.dims().contains(dim)).count() == 1).then_some(dim)
}

fn scan(forward: &Forward, combine: Combine, dims: &[Dim], axis: usize) -> Result<Term> {
    let input = &forward.node.inputs[0];
    let (end, earlier, len) = (&dims[axis], fresh(input, axis)?, input.levels.size(axis)?);
    let mut primal: Vec<Position> = dims.iter().map(Position::dim).collect();
    primal[axis] = Position::dim(&earlier);
    let term = Term { primal, inner: vec![earlier.clone()], mask: Some(earlier.expr().le(end)), ..Term::default() };
    if combine == Combine::Prod {
        let is_own = Formula::index(&earlier).eq(Formula::index(end));
        let others = is_own.select(1, bound(&forward.operand(0), &input.levels, dims)).scan(combine, end);
        return Ok(Term { value: Some(expr(others)), ..term });
    }
    // Seen from its result, a running sum is one in the other direction.
    let shortcut = move |later: &Term| {
        let dim = free_dim(later, axis, len)?;
        let backward = |values: Expr| values.expand(dim).flip(dim).cumsum(dim).flip(dim);
        let (value, mask) = (
            backward(later.masked().unwrap_or_else(|| 1.0.into())),
            later.mask.clone().map(|mask| backward(mask).gt(0)),
        );
        Some(Term { value: Some(value), mask, gate: None, shortcut: None, ..later.clone() })
    };
    Ok(Term { shortcut: Some(Rc::new(shortcut)), ..term })
}

fn part(node: &Node, dims: &[Dim], axis: usize, position: usize) -> Result<Term> {
    let start = node.inputs[..position].iter().map(|input| input.levels.size(axis)).sum::<Result<usize>>()?;
    let (len, whole, shifted) =
        (node.inputs[position].levels.size(axis)?, node.levels.size(axis)?, &dims[axis] - start);
    let mut primal: Vec<Position> = dims.iter().map(Position::dim).collect();
    primal[axis] = Position::Computed(shifted.clamp(0, len.saturating_sub(1)));
    // Seen from its result, a part is a slice.
    let shortcut = move |later: &Term| {
        let (dim, own) = (free_dim(later, axis, whole)?, Dim::sized("part", len));
        let slice = Position::Affine(Affine { offset: start as i64, ..Affine::dim(&own) });
        let mut term = later.substituted(&Substitution(vec![(dim, &slice)])).ok()?;
        term.primal[axis] = Position::dim(&own);
        term.inner.iter_mut().filter(|inner| *inner == dim).for_each(|inner| *inner = own.clone());
        Some(term)
    };
    Ok(Term {
        primal,
        mask: Some(shifted.ge(0) & shifted.lt(len)),
        shortcut: Some(Rc::new(shortcut)),
        ..Term::default()
    })
}

/// Where each element of a reshaped value came from. Runs of axes that hold the same elements are matched apart.
fn reshaped(input: &Node, vertex: &Vertex) -> Vec<Position> {
    let (own, mut new) = vertex.dims.split_at(vertex.own_dims);
    let (mut positions, mut old): (Vec<Position>, _) =
        (own.iter().map(Position::dim).collect(), &input.levels.shape[..]);
    let len = |dims: &[Dim]| dims.iter().filter_map(Dim::size).product::<usize>();
    while !old.is_empty() {
        let (mut olds, mut news) = (1, 0);
        while old[..olds].iter().product::<usize>() != len(&new[..news]) {
            let takes_old =
                olds < old.len() && (news == new.len() || old[..olds].iter().product::<usize>() < len(&new[..news]));
            *(if takes_old { &mut olds } else { &mut news }) += 1;
        }
        let strides = row_major(&new[..news].iter().filter_map(Dim::size).collect::<Vec<_>>());
        let flat = Position::Affine(Affine {
            offset: 0,
            terms: strides.iter().zip(new).map(|(&stride, dim)| (stride as i64, dim.clone())).collect(),
        });
        let digit = |(stride, size): (&isize, &usize)| {
            if olds == 1 { flat.clone() } else { Position::Computed(flat.expr().div_floor(stride) % size) }
        };
        positions.extend(row_major(&old[..olds]).iter().zip(old).map(digit));
        (old, new) = (&old[olds..], &new[news..]);
    }
    positions
}
