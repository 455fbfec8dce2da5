//! The items of an index, and the Rust values that stand for them.

use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use ndarray::{ArrayBase, ArrayRef, Data, Dimension, NewAxis};

use super::Expr;
use super::axes::{Axes, Named};
use super::frame::{Frame, evaluate, for_tuples};
use super::operand::{Datum, Integer, IntoExpr, Source, for_integers};
use crate::dim::{Dim, DimList};
use crate::dtype::DType;
use crate::error::{Error, Result, blaming, ensure, error};
use crate::graph::{Node, NodeData};
use crate::tensor::{Shape, Tensor, from_either_end, vec_with_capacity};

/// One item of an index. Dims, packs, integers, ranges and tensors become one by [`Item::of`].
///
/// ```
/// # use dimprec::{Item, prelude::*};
/// let x = tensor![[1, 2, 3], [4, 5, 6]];
/// let items = vec![Item::of(-1), Item::stepped(.., -1)];
/// assert_eq!(x.at(items).eval()?.to_vec::<i64>()?, [6, 5, 4]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Item(pub(super) Kind);

#[derive(Clone)]
pub(super) enum Kind {
    Dim(Dim),
    Pack(Vec<Dim>),
    List(DimList),
    Pick(i64),
    Slice(Slice),
    Ellipsis,
    NewAxis,
    Computed(Node, Edge),
    /// The shape of a mask, and the indices of its true entries along each axis.
    Mask(Box<(Shape, Vec<Node>)>),
    Failed(Error),
}

/// What a computed index does outside its axis.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Edge {
    Fail,
    Wrap,
    Clamp,
    Pad,
}

#[derive(Clone, Copy)]
pub(super) struct Slice {
    start: Option<i64>,
    end: Option<i64>,
    is_inclusive: bool,
    step: i64,
}

impl Slice {
    /// The first index, the step and the count on an axis of length `len`, by NumPy's rules.
    pub fn on(self, len: usize) -> Result<(i64, i64, usize)> {
        ensure!(self.step != 0, ZeroStep, "a slice cannot have step 0");
        let (len, step) = (len as i128, i128::from(self.step));
        let (first, last) = if step > 0 { (0, len) } else { (len - 1, -1) };
        let place = |bound: i64, past: i128| {
            (i128::from(bound) + if bound < 0 { len } else { 0 } + past).clamp(first.min(last), first.max(last))
        };
        let start = self.start.map_or(first, |start| place(start, 0));
        let end = self.end.map_or(last, |end| place(end, if self.is_inclusive { step.signum() } else { 0 }));
        let count = ((end - start + step - step.signum()) / step).max(0) as usize;
        Ok(if count == 0 { (0, 1, 0) } else { (start as i64, self.step, count) })
    }
}

/// The item `...`, which stands for all the spare axes.
#[derive(Clone, Copy, Debug)]
pub struct Ellipsis;

impl Item {
    /// The item that `value` stands for. A borrowed array is copied.
    #[track_caller]
    #[inline]
    pub fn of(value: impl ToItem) -> Self {
        value.to_item_in(&Frame::copying())
    }

    /// The slice `range;step`. With a negative step the start is the higher bound, as in NumPy.
    #[track_caller]
    pub fn stepped(range: impl ToItem, step: impl Integer) -> Self {
        match Self::of(range).0 {
            Kind::Slice(slice) => Self(Kind::Slice(Slice { step: step.saturated(), ..slice })),
            _ => Self::from_result(|| Err(error!(Invalid, "only a range can have a step"))),
        }
    }

    #[track_caller]
    fn from_result(kind: impl FnOnce() -> Result<Kind>) -> Self {
        Self(blaming(kind).unwrap_or_else(Kind::Failed))
    }

    /// A mask is evaluated at once, since the shape of the result depends on it.
    #[track_caller]
    fn computed(index: Expr, edge: Edge, frame: &Frame) -> Self {
        Self::from_result(|| {
            let index = index.into_node()?;
            if index.dtype == DType::Bool && edge == Edge::Fail {
                return mask(&evaluate(index, frame.ids())?);
            }
            ensure!(
                index.dtype.is_integer(),
                DType,
                "an index must be an integer, not {}; use `div_floor`, or `to(DType::I64)`",
                index.dtype
            );
            Ok(Kind::Computed(index, edge))
        })
    }

    /// The member of a list of `len` tensors that the first of `items` picks.
    pub(super) fn pick(items: &[Self], len: usize, frame: &Frame) -> Result<usize> {
        let index = match items.first().map(|item| &item.0) {
            Some(Kind::Pick(index)) => *index,
            Some(Kind::Computed(index, Edge::Fail)) if index.levels.rank() == 0 => {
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
        Self::computed(index, Edge::Fail, frame)
    }
}

fn mask(mask: &Tensor) -> Result<Kind> {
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
    Ok(Kind::Mask(Box::new((shape, indices))))
}

/// A computed index that wraps around its axis.
#[track_caller]
pub fn wrap(index: impl IntoExpr) -> Item {
    Item::computed(index.into_expr(), Edge::Wrap, &Frame::new())
}

/// A computed index that sticks to the nearer end of its axis.
#[track_caller]
pub fn clamp(index: impl IntoExpr) -> Item {
    Item::computed(index.into_expr(), Edge::Clamp, &Frame::new())
}

/// A computed index that reads zero outside its axis.
#[track_caller]
pub fn pad(index: impl IntoExpr) -> Item {
    Item::computed(index.into_expr(), Edge::Pad, &Frame::new())
}

/// A Rust value that stands for an index item.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an index item",
    note = "an item is a dim, a tuple of dims, a dim list, an integer, a range, `NewAxis`, or integers or `bool`s in a tensor or array"
)]
pub trait ToItem {
    #[doc(hidden)]
    #[track_caller]
    fn to_item_in<'a>(&'a self, frame: &Frame<'a>) -> Item;
}

macro_rules! items {
    ($([$($generics:tt)*] $type:ty => |$value:pat_param, $frame:pat_param| $item:expr;)*) => {$(
        impl<$($generics)*> ToItem for $type {
            #[inline]
            fn to_item_in<'a>(&'a self, $frame: &Frame<'a>) -> Item {
                let $value = self;
                $item
            }
        }
    )*};
}

fn slice(start: Option<i64>, end: Option<i64>, is_inclusive: bool) -> Item {
    range(start, end, is_inclusive, 1)
}

#[track_caller]
fn operand<'a>(source: &'a (impl Source + ?Sized), frame: &Frame<'a>) -> Item {
    Item::from_expr(source.borrow_in(frame), frame)
}

/// The pack of `dims`.
#[track_caller]
pub fn pack(dims: &(impl Axes + ?Sized)) -> Item {
    Item::from_result(|| Named::of(dims).dims().map(Kind::Pack))
}

items! {
    [T: ToItem + ?Sized] &T => |item, frame| T::to_item_in(item, frame);
    [T: ToItem + ?Sized] &mut T => |item, frame| T::to_item_in(item, frame);
    [T: ToItem] Result<T> => |result, frame| match result {
        Ok(item) => item.to_item_in(frame),
        Err(error) => Item(Kind::Failed(error.clone())),
    };
    [] Item => |item, _| item.clone();
    [] Dim => |dim, _| Item(Kind::Dim(dim.clone()));
    [] DimList => |list, _| Item(Kind::List(list.clone()));
    [] Ellipsis => |_, _| Item(Kind::Ellipsis);
    [] NewAxis => |_, _| Item(Kind::NewAxis);
    [] RangeFull => |_, _| slice(None, None, false);
    [T: Integer] Range<T> => |range, _| slice(Some(range.start.saturated()), Some(range.end.saturated()), false);
    [T: Integer] RangeFrom<T> => |range, _| slice(Some(range.start.saturated()), None, false);
    [T: Integer] RangeTo<T> => |range, _| slice(None, Some(range.end.saturated()), false);
    [T: Integer] RangeInclusive<T> => |range, _| slice(Some(range.start().saturated()), Some(range.end().saturated()), true);
    [T: Integer] RangeToInclusive<T> => |range, _| slice(None, Some(range.end.saturated()), true);
    [] Tensor => |tensor, frame| operand(tensor, frame);
    [] Expr => |expr, frame| operand(expr, frame);
    [T: Datum, D: Dimension] ArrayRef<T, D> => |array, frame| operand(array, frame);
    [S: Data<Elem: Datum>, D: Dimension] ArrayBase<S, D> => |array, frame| operand(array, frame);
    [T: super::operand::Member] [T] => |values, frame| operand(values, frame);
    [T: super::operand::Member] Vec<T> => |values, frame| operand(values, frame);
    [T: super::operand::Member, const N: usize] [T; N] => |values, frame| operand(values, frame);
}

/// A slice whose bounds may have different types, as in `start..-1`.
pub fn range(start: Option<i64>, end: Option<i64>, is_inclusive: bool, step: i64) -> Item {
    Item(Kind::Slice(Slice { start, end, is_inclusive, step }))
}

/// The items of one index: a single item, a tuple of them, or a slice, array or `Vec` of [`Item`]s or [`Dim`]s.
///
/// A pack by itself is a tuple of one: `((&h, &f),)`.
#[diagnostic::on_unimplemented(message = "`{Self}` is not an index", note = "write one item, or a tuple of items")]
pub trait Items {
    #[doc(hidden)]
    #[track_caller]
    fn to_items(&self) -> ItemList;
}

type ItemList = smallvec::SmallVec<[Item; 4]>;

impl<I: Items + ?Sized> Items for &I {
    fn to_items(&self) -> ItemList {
        I::to_items(self)
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $type:ty),* => |$value:ident| $items:expr) => {$(
        impl<$($generics)*> Items for $type {
            #[inline]
            fn to_items(&self) -> ItemList {
                let $value = self;
                $items.into_iter().collect()
            }
        }
    )*};
}

lists!([] [Item], [] Vec<Item>, [const N: usize] [Item; N] => |items| items.iter().cloned());
lists!([] [Dim], [] Vec<Dim>, [const N: usize] [Dim; N] => |dims| dims.iter().map(Item::of));
lists!([] () => |_none| None);
lists!(
    [] Item, [] Dim, [] DimList, [] Ellipsis, [] NewAxis, [] Tensor, [] Expr, [] RangeFull, [I: Integer] Range<I>,
    [I: Integer] RangeFrom<I>, [I: Integer] RangeTo<I>, [I: Integer] RangeInclusive<I>, [I: Integer] RangeToInclusive<I>
    => |item| [Item::of(item)]
);

macro_rules! picks {
    ($($type:ty),*) => {
        items! { $([] $type => |index, _| Item(Kind::Pick(index.saturated()));)* }
        lists!($([] $type),* => |index| [Item::of(index)]);
    };
}

for_integers!(picks);

macro_rules! tuples {
    ($($name:ident $index:tt),+) => {
        items! { [$($name: Axes),+] ($($name,)+) => |dims, _| pack(dims); }
        lists!([$($name: ToItem),+] ($($name,)+) => |items| [$(Item::of(&items.$index)),+]);
    };
}

for_tuples!(tuples);
