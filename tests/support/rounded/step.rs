//! The operations of a program, as the library builds them and as a message shows them.

use std::fmt;

use dimprec::prelude::*;
use dimprec::{Assign, Item};

use super::formats::Rule;
use super::scope::{Key, aside, within};
use crate::model::len;

/// The elementwise operations that give the exact result, rounded once.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Basic {
    Add,
    Sub,
    Mul,
    Div,
    Maximum,
    Minimum,
    MulAdd,
    Sqrt,
    Square,
    Neg,
    Abs,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Function {
    Exp,
    Ln,
    Sin,
    Tanh,
    Sigmoid,
    Cube,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Comparison {
    Less,
    AtLeast,
    Equal,
}

/// The operations that absorb a product.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Total {
    Sum,
    Mean,
    Cumsum,
}

/// Other operations along a dim.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Along {
    Max,
    Min,
    Softmax,
    LogSoftmax,
    LogSumExp,
    Var,
    Norm,
}

#[derive(Clone)]
pub enum Op {
    /// A tensor with positional axes, the dims that bind them, and the step of each axis in memory.
    Leaf {
        tensor: Tensor,
        dims: Vec<Dim>,
        steps: Vec<i64>,
    },
    Number(f64),
    Basic(Basic),
    Function(Function),
    /// Compares the first two operands, and picks the third or the fourth.
    Select(Comparison),
    Cast(DType),
    RoundTo(Rule),
    Chopped(Rule),
    Unchopped,
    Conj,
    Re,
    Expand(Dim),
    Flip(Dim),
    /// Every other entry of `dim`, from the second.
    Odds {
        dim: Dim,
        into: Dim,
    },
    Gather {
        dim: Dim,
        ids: Vec<i64>,
        into: Dim,
    },
    Cat {
        first: Dim,
        second: Dim,
        into: Dim,
    },
    /// The total of the product of the operands. A `let` names each of them first, if `names_operands`.
    Total {
        kind: Total,
        dims: Vec<Dim>,
        names_operands: bool,
    },
    /// `+=` into a tensor of `dtype` that is full of `start`.
    Scatter {
        dim: Dim,
        ids: Vec<i64>,
        bins: Dim,
        start: f64,
        dtype: DType,
    },
    Along(Along, Dim),
}

#[derive(Clone)]
pub struct Step {
    pub op: Op,
    /// The numbers of earlier steps.
    pub inputs: Vec<usize>,
    /// Scopes inside those of the whole program.
    pub keys: Vec<Key>,
}

impl Step {
    /// Writes this step over the values of all earlier ones, inside the scopes `outer`.
    pub fn build(&self, outer: &[Key], earlier: &[Expr]) -> Expr {
        let operands: Vec<Expr> = self.inputs.iter().map(|&input| earlier[input].clone()).collect();
        within(&[outer, &self.keys].concat(), &mut || self.op.build(&operands))
    }
}

impl Op {
    fn build(&self, x: &[Expr]) -> Expr {
        match self {
            Self::Leaf { tensor, dims, .. } => tensor.at(dims),
            Self::Number(number) => number.into_expr(),
            Self::Basic(op) => op.build(x),
            Self::Function(function) => function.build(&x[0]),
            Self::Select(Comparison::Less) => x[0].lt(&x[1]).select(&x[2], &x[3]),
            Self::Select(Comparison::AtLeast) => x[0].ge(&x[1]).select(&x[2], &x[3]),
            Self::Select(Comparison::Equal) => x[0].eq(&x[1]).select(&x[2], &x[3]),
            Self::Cast(dtype) => x[0].to(*dtype),
            Self::RoundTo(rule) => x[0].round_to(rule.chop()),
            Self::Chopped(rule) => x[0].chopped(rule.chop()),
            Self::Unchopped => x[0].unchopped(),
            Self::Conj => x[0].conj(),
            Self::Re => x[0].re(),
            Self::Expand(dim) => x[0].expand(dim),
            Self::Flip(dim) => x[0].flip(dim),
            Self::Odds { dim, into } => x[0].index(dim, 2 * into + 1),
            Self::Gather { dim, ids, into } => x[0].index(dim, Tensor::from(ids.clone()).at(into)),
            Self::Cat { first, second, into } => cat(((&x[0], first), (&x[1], second)), into),
            Self::Total { kind, dims, names_operands } => {
                let factors = x.iter().map(|factor| if *names_operands { named(factor) } else { factor.clone() });
                let product = factors.reduce(|product, factor| product * factor).unwrap();
                match kind {
                    Total::Sum => product.sum(dims),
                    Total::Mean => product.mean(dims),
                    Total::Cumsum => product.cumsum(dims),
                }
            }
            Self::Scatter { dim, ids, bins, start, dtype } => {
                scattered(&x[0], dim, ids, bins, *start, *dtype).into_expr()
            }
            Self::Along(kind, dim) => kind.build(&x[0], dim),
        }
    }

    /// Whether this computes, and so is rounded under a chop.
    pub fn is_arithmetic(&self) -> bool {
        matches!(self, Self::Basic(_) | Self::Function(_) | Self::Total { .. } | Self::Scatter { .. } | Self::Along(..))
    }
}

fn named(value: &Expr) -> Expr {
    expr!({
        let name = value;
        name
    })
}

fn scattered(values: &Expr, dim: &Dim, ids: &[i64], bins: &Dim, start: f64, dtype: DType) -> Result<Expr> {
    let others: Vec<Dim> = values.dims()?.into_iter().filter(|other| other != dim).collect();
    let dims = [std::slice::from_ref(bins), &others].concat();
    let mut target = aside(|| prec!(chop = off => dtype.full(dims.iter().map(len).collect::<Vec<_>>(), start)))?;
    let mut items = vec![Item::of(Tensor::from(ids.to_vec()).at(dim))];
    items.extend(others.iter().map(Item::of));
    target.assign(items, Assign::Add, values)?;
    Ok(target.at(&dims))
}

impl Basic {
    fn build(self, x: &[Expr]) -> Expr {
        match self {
            Self::Add => &x[0] + &x[1],
            Self::Sub => &x[0] - &x[1],
            Self::Mul => &x[0] * &x[1],
            Self::Div => &x[0] / &x[1],
            Self::Maximum => x[0].maximum(&x[1]),
            Self::Minimum => x[0].minimum(&x[1]),
            Self::MulAdd => x[0].mul_add(&x[1], &x[2]),
            Self::Sqrt => x[0].sqrt(),
            Self::Square => x[0].square(),
            Self::Neg => -&x[0],
            Self::Abs => x[0].abs(),
        }
    }
}

impl Function {
    fn build(self, x: &Expr) -> Expr {
        match self {
            Self::Exp => x.exp(),
            Self::Ln => x.ln(),
            Self::Sin => x.sin(),
            Self::Tanh => x.tanh(),
            Self::Sigmoid => x.sigmoid(),
            Self::Cube => x.pow(3),
        }
    }
}

impl Along {
    fn build(self, x: &Expr, dim: &Dim) -> Expr {
        match self {
            Self::Max => x.max(dim),
            Self::Min => x.min(dim),
            Self::Softmax => x.softmax(dim),
            Self::LogSoftmax => x.log_softmax(dim),
            Self::LogSumExp => x.logsumexp(dim),
            Self::Var => x.var(dim, 0),
            Self::Norm => x.norm(dim),
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let x: Vec<String> = self.inputs.iter().map(|input| format!("v{input}")).collect();
        let call = |name: &dyn fmt::Debug, arguments: String| {
            format!("{}.{}({arguments})", x[0], format!("{name:?}").to_lowercase())
        };
        let mut text = match &self.op {
            Op::Leaf { tensor, dims, steps } => format!("{} tensor{dims:?} with steps {steps:?}", tensor.dtype()),
            Op::Number(number) => format!("{number:?}"),
            Op::Basic(op) => call(op, x[1..].join(", ")),
            Op::Function(function) => call(function, String::new()),
            Op::Select(comparison) => {
                format!("if {} {{ {} }} else {{ {} }}", call(comparison, x[1].clone()), x[2], x[3])
            }
            Op::Cast(dtype) => format!("{}.to({dtype})", x[0]),
            Op::RoundTo(rule) => format!("{}.round_to({})", x[0], rule.chop()),
            Op::Chopped(rule) => format!("{}.chopped({})", x[0], rule.chop()),
            Op::Unchopped => format!("{}.unchopped()", x[0]),
            Op::Conj => format!("{}.conj()", x[0]),
            Op::Re => format!("{}.re()", x[0]),
            Op::Expand(dim) => format!("{}.expand({dim:?})", x[0]),
            Op::Flip(dim) => format!("{}.flip({dim:?})", x[0]),
            Op::Odds { dim, into } => format!("{}.index({dim:?}, 2 * {into:?} + 1)", x[0]),
            Op::Gather { dim, into, .. } => format!("{}.index({dim:?}, ids[{into:?}])", x[0]),
            Op::Cat { first, second, into } => {
                format!("cat((({}, {first:?}), ({}, {second:?})), {into:?})", x[0], x[1])
            }
            Op::Total { kind, dims, names_operands } => {
                let note = if *names_operands { ", with each factor named by `let`" } else { "" };
                format!("({}).{}({dims:?}){note}", x.join(" * "), format!("{kind:?}").to_lowercase())
            }
            Op::Scatter { dim, bins, start, dtype, .. } => {
                format!("{dtype}.full([{bins:?}, ..], {start})[ids[{dim:?}], ..] += {}", x[0])
            }
            Op::Along(kind, dim) => call(kind, format!("{dim:?}")),
        };
        for key in self.keys.iter().rev() {
            text = format!("prec!({key} => {text})");
        }
        f.write_str(&text)
    }
}
