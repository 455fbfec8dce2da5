//! Recognising a computed index that is affine in its dims, and so a view.

use smallvec::SmallVec;

use crate::dim::Dim;
use crate::dtype::DType;
use crate::graph::{Elementwise, Node, Op};

/// The most nodes that are looked at. A longer index is still right, as a gather.
const MOST_NODES: usize = 256;

/// `offset + Σ step × dim`, with each dim once.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Affine {
    pub offset: i64,
    pub terms: SmallVec<[(i64, Dim); 2]>,
}

impl Affine {
    pub fn of(index: &Node) -> Option<Self> {
        Self::within(index, &mut { MOST_NODES })
    }

    pub fn dim(dim: &Dim) -> Self {
        Self { offset: 0, terms: [(1, dim.clone())].into_iter().collect() }
    }

    fn within(node: &Node, budget: &mut usize) -> Option<Self> {
        *budget = budget.checked_sub(1)?;
        let mut input = |position: usize| Self::within(&node.inputs[position], budget);
        match &node.op {
            _ if node.dtype != DType::I64 || !node.levels.shape.is_empty() => None,
            Op::Number(bits) => Some(Self { offset: *bits as i64, ..Self::default() }),
            Op::Size(dim) => Some(Self { offset: dim.size()?.try_into().ok()?, ..Self::default() }),
            Op::Index => Some(Self::dim(&node.levels.dims[0])),
            Op::Alias(_) => input(0),
            Op::Map(Elementwise::Neg) => Self::default().plus(input(0)?, -1),
            Op::Map(Elementwise::Add) => input(0)?.plus(input(1)?, 1),
            Op::Map(Elementwise::Sub) => input(0)?.plus(input(1)?, -1),
            Op::Map(Elementwise::Mul) => match (input(0)?, input(1)?) {
                (factor, other) | (other, factor) if factor.terms.is_empty() => {
                    Self::default().plus(other, factor.offset)
                }
                _ => None,
            },
            _ => None,
        }
    }

    /// `self + factor × other`, unless that overflows.
    pub fn plus(mut self, other: Self, factor: i64) -> Option<Self> {
        self.offset = self.offset.checked_add(other.offset.checked_mul(factor)?)?;
        for (step, dim) in other.terms {
            let step = step.checked_mul(factor)?;
            match self.terms.iter_mut().find(|term| term.1 == dim) {
                Some(term) => term.0 = term.0.checked_add(step)?,
                None => self.terms.push((step, dim)),
            }
        }
        Some(self)
    }
}
