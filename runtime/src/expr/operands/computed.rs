//! Items that are computed: indices, masks, and picks from a list of tensors.

use super::expression::Expr;
use super::frame::Frame;
use crate::dtype::DType;
use crate::error::{Result, blaming, ensure, error};
use crate::expr::nodes::evaluate;
use crate::expr::nodes::item::{Border, Item, ItemKind};
use crate::graph::{Node, NodeData};
use crate::tensor::{Shape, Tensor, from_either_end, vec_with_capacity};

impl Item {
    #[track_caller]
    pub(super) fn from_result(kind: impl FnOnce() -> Result<ItemKind>) -> Self {
        Self(blaming(kind).unwrap_or_else(ItemKind::Failed))
    }

    /// A mask is evaluated at once, since the shape of the result depends on it.
    #[track_caller]
    pub(super) fn computed(index: Expr, border: Border, frame: &Frame) -> Self {
        Self::from_result(|| {
            let index = index.into_node()?;
            if index.dtype == DType::Bool && border == Border::Fail {
                return mask(&evaluate(index, frame.ids())?);
            }
            ensure!(
                index.dtype.is_integer(),
                DType,
                "an index must be an integer, not {}; use `div_floor`, or `to(DType::I64)`, or braces for Rust's own division, as in `{{ n / k }}`",
                index.dtype
            );
            Ok(ItemKind::Computed(index, border))
        })
    }

    /// The member of a list of `len` tensors that the first of `items` picks.
    pub(crate) fn pick(items: &[Self], len: usize, frame: &Frame) -> Result<usize> {
        let index = match items.first().map(|item| &item.0) {
            Some(ItemKind::Pick(index)) => *index,
            Some(ItemKind::Computed(index, Border::Fail)) if index.levels.rank() == 0 => {
                evaluate(index.clone(), frame.ids())?.item()?
            }
            _ => {
                return Err(error!(
                    Invalid,
                    "a list of tensors needs one integer to pick from it; `stack` joins them along a dim"
                ));
            }
        };
        from_either_end(index, len).ok_or_else(|| error!(OutOfBounds, "the index {index} is outside a list of {len}"))
    }

    /// The item of a computed index or a mask, which may read what `frame` has borrowed.
    #[track_caller]
    pub(crate) fn from_expr(index: Expr, frame: &Frame) -> Self {
        Self::computed(index, Border::Fail, frame)
    }
}

fn mask(mask: &Tensor) -> Result<ItemKind> {
    ensure!(
        mask.dims().is_empty(),
        ExtraDim,
        "a mask cannot carry the dims {:?}, for each entry would keep its own count; use `if`",
        mask.dims()
    );
    let (shape, truths) = (Shape::from_slice(mask.shape()), mask.to_vec::<bool>()?);
    ensure!(!shape.is_empty(), ShapeMismatch, "a mask needs at least one axis");
    let count = truths.iter().filter(|&&truth| truth).count();
    let mut places = vec_with_capacity(count + 1)?;
    places.resize(count + 1, 0);
    // Every place is written, and only a true one is kept, so that no branch depends on the mask.
    (0i64..).zip(&truths).fold(0, |kept, (place, &truth)| {
        places[kept] = place;
        kept + usize::from(truth)
    });
    places.truncate(count);
    let leaf = |indices: Vec<i64>| Node::from(NodeData::leaf(&Tensor::from(indices)));
    let along = |(stride, &size): (isize, &usize)| {
        let mut indices = vec_with_capacity(count)?;
        indices.extend(places.iter().map(|place| place / stride as i64 % size as i64));
        Ok(leaf(indices))
    };
    let indices = match shape.len() {
        1 => [leaf(places)].into_iter().collect(),
        _ => crate::tensor::row_major(&shape).into_iter().zip(&shape).map(along).collect::<Result<_>>()?,
    };
    Ok(ItemKind::Mask(Box::new((shape, indices))))
}
