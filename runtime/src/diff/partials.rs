//! The derivative of each kind of node with respect to each of its inputs.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10};
use std::rc::Rc;

use super::edge::Vertex;
use super::position::{Position, Substitution};
use super::term::Term;
use crate::dim::Dim;
use crate::error::{Result, error};
use crate::expr::{Affine, Expr, Item, Math, Reductions, Sequences, Structure, Value};
use crate::graph::{Combine, Elementwise, Fold, Node, Op};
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
        Ok(Self { dims: (0..sizes.len()).map(dim).collect(), own_dims, dtype: node.dtype })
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

    /// `values`, which broadcast to this vertex, over its dims.
    fn bind(&self, values: Expr) -> Result<Expr> {
        let node = values.node()?;
        let items = self.matched(&node, 0).into_iter().skip(node.levels.dims.len());
        Ok(values.at(items.map(|position| position.as_dim().map_or(Item::of(0), Item::of)).collect::<Vec<_>>()))
    }
}

fn values_of(node: &Node) -> Expr {
    Expr::from(node.clone()).unchopped()
}

/// The derivative of `node`, which is `vertex`, with respect to input number `position`.
pub(super) fn partial(node: &Node, vertex: &Vertex, position: usize) -> Result<Term> {
    let (input, dims) = (&node.inputs[position], &vertex.dims);
    let landing = |primal: Vec<Position>| Term { primal, ..Term::default() };
    Ok(match &node.op {
        Op::Map(op) => {
            let term = elementwise(*op, node, position)?;
            let [value, mask, gate] =
                [term.value, term.mask, term.gate].map(|values| values.map(|values| vertex.bind(values)).transpose());
            Term {
                primal: vertex.matched(input, 0),
                value: value?,
                mask: mask?,
                gate: gate?,
                is_negated: term.is_negated,
                ..Term::default()
            }
        }
        Op::View { map, .. } => {
            let position = |(axis, &offset): (usize, &i64)| {
                let links = map.links.iter().filter(|link| usize::from(link.source) == axis);
                Position::Affine(Affine {
                    offset,
                    terms: links.map(|link| (link.step, dims[usize::from(link.target)].clone())).collect(),
                })
            };
            landing(map.offsets.iter().enumerate().map(position).collect())
        }
        Op::Reshape => landing(reshaped(input, vertex)),
        Op::Gather => {
            let indices =
                node.inputs[1..].iter().map(|index| vertex.bind(index.clone().into()).map(Position::Computed));
            landing(
                vertex
                    .matched(input, node.inputs.len() - 1)
                    .into_iter()
                    .map(Ok)
                    .chain(indices)
                    .collect::<Result<_>>()?,
            )
        }
        Op::Concat { axis } => part(node, dims, *axis, position)?,
        Op::Reduce { fold, axes, .. } => {
            let mut kept = dims.iter().cloned();
            let dim = |axis: usize| if axes.contains(&axis) { fresh(input, axis).map(Some) } else { Ok(kept.next()) };
            let all: Vec<Dim> =
                (0..input.levels.rank()).map(dim).collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
            let inner: Vec<Dim> = axes.iter().map(|&axis| all[axis].clone()).collect();
            let term = reduction(*fold, || over(input, &all), || vertex.bind(values_of(node)), &inner)?;
            Term { primal: all.iter().map(Position::dim).collect(), inner, ..term }
        }
        Op::Scan { fold, axis, .. } => scan(*fold, input, dims, *axis)?,
        _ => return Err(error!(Invalid, "this operation has no derivative")),
    })
}

/// The values of `node` with its levels bound to `dims`, in order.
fn over(node: &Node, dims: &[Dim]) -> Expr {
    values_of(node).order(&node.levels.dims[..]).at(dims)
}

/// Only the value, sign, mask and gate are set, over the node's own levels.
fn elementwise(op: Elementwise, node: &Node, position: usize) -> Result<Term> {
    use Elementwise::*;
    let operand = |position: usize| values_of(&node.inputs[position.min(node.inputs.len() - 1)]);
    let (x, other, y, is_first) =
        (&operand(position), &operand(usize::from(position == 0)), &values_of(node), position == 0);
    let (plus, minus) = (
        |value| Term { value: Some(value), ..Term::default() },
        |value| Term { value: Some(value), is_negated: true, ..Term::default() },
    );
    Ok(match op {
        Add | Sub | Neg => Term { is_negated: op == Neg || (op == Sub && !is_first), ..Term::default() },
        MulAdd if position == 2 => Term::default(),
        Mul | MulAdd => plus(other.clone()),
        Div if is_first => plus(other.recip()),
        Div => minus(y / x),
        Rem if is_first => Term::default(),
        Rem => minus(other.div_floor(x)),
        Pow if is_first => plus(other.eq(0).select(0, other * x.pow(other - 1))),
        Pow => plus(y.eq(0).select(0, y * other.ln())),
        Select => Term { mask: Some(if position == 1 { operand(0) } else { !operand(0) }), ..Term::default() },
        // A tie is shared.
        Maximum | Minimum => Term { gate: Some(x.eq(y)), ..plus(x.eq(other).select(0.5, 1.0).to(node.dtype)) },
        Relu => Term { gate: Some(x.gt(0)), ..Term::default() },
        Abs => plus(x.sign()),
        CopySign => plus(x.sign() * y.sign()),
        Atan2 => Term { is_negated: !is_first, ..plus(other / (x.square() + other.square())) },
        Hypot => plus(y.eq(0).select(0, x / y)),
        Sqrt => plus(0.5 / y),
        Rsqrt => minus(0.5 * y / x),
        Exp => plus(y.clone()),
        Exp2 => plus(y * LN_2),
        Expm1 => plus(x.exp()),
        Ln => plus(x.recip()),
        Log2 => plus((1.0 / LN_2) / x),
        Log10 => plus((1.0 / LN_10) / x),
        Ln1p => plus((x + 1).recip()),
        Sin => plus(x.cos()),
        Cos => minus(x.sin()),
        Tan => plus(y.square() + 1),
        Asin | Acos => Term { is_negated: op == Acos, ..plus(((1 - x) * (x + 1)).rsqrt()) },
        Atan => plus((x.square() + 1).recip()),
        Sinh => plus(x.cosh()),
        Cosh => plus(x.sinh()),
        Tanh => plus(1 - y.square()),
        Asinh => plus(x.hypot(1).recip()),
        Acosh => plus((x - 1).rsqrt() * (x + 1).rsqrt()),
        Atanh => plus(((1 - x) * (x + 1)).recip()),
        Erf => plus((-x.square()).exp() * FRAC_2_SQRT_PI),
        Sigmoid => plus(y * (1 - y)),
        Sign | Floor | Ceil | Round | Trunc | DivFloor | IsNan | IsFinite | Lt | Le | Gt | Ge | Eq | Ne | Matches
        | Complex | Re | Im | Conj => {
            return Err(error!(Invalid, "`{}` has no derivative", op.name()));
        }
    })
}

/// Whether the derivative of `node` with respect to this input is 0 wherever there is one.
pub(super) fn is_flat(node: &Node, position: usize) -> bool {
    use Elementwise::*;
    match node.op {
        Op::Map(Sign | Floor | Ceil | Round | Trunc | DivFloor) | Op::Alias { frozen: true } => true,
        Op::Map(CopySign) => position == 1,
        _ => node.dtype.is_discrete(),
    }
}

fn reduction(fold: Fold, x: impl Fn() -> Expr, y: impl Fn() -> Result<Expr>, inner: &[Dim]) -> Result<Term> {
    Ok(match fold {
        Fold::Free(Combine::Max | Combine::Min) => {
            let is_extreme = x().eq(y()?);
            Term {
                value: Some(is_extreme.to(y()?.dtype()?).sum(inner).recip()),
                mask: Some(is_extreme),
                ..Term::default()
            }
        }
        // The product of the others, which dividing by this one would not give at 0.
        Fold::Free(Combine::Prod) => {
            let (x, is_zero) = (x(), x().eq(0));
            let factors = is_zero.select(1, &x);
            Term {
                value: Some(is_zero.sum(inner).eq(&is_zero).select(factors.prod(inner) / factors, 0)),
                ..Term::default()
            }
        }
        _ => Term::default(),
    })
}

/// The dim that `term` lands on at `axis`, if it runs freely over it and nothing else uses it.
fn free_dim(term: &Term, axis: usize, len: usize) -> Option<&Dim> {
    let dim = term.primal[axis].as_dim().filter(|dim| term.inner.contains(dim) && dim.size() == Some(len))?;
    (term.primal.iter().filter(|position| position.dims().contains(dim)).count() == 1).then_some(dim)
}

fn scan(fold: Fold, input: &Node, dims: &[Dim], axis: usize) -> Result<Term> {
    let (end, earlier, len) = (&dims[axis], fresh(input, axis)?, input.levels.size(axis)?);
    let mut primal: Vec<Position> = dims.iter().map(Position::dim).collect();
    primal[axis] = Position::dim(&earlier);
    let term = Term { primal, inner: vec![earlier.clone()], mask: Some(earlier.expr().le(end)), ..Term::default() };
    if fold == Fold::Free(Combine::Prod) {
        return Ok(Term { value: Some(earlier.expr().eq(end).select(1, over(input, dims)).cumprod(end)), ..term });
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
