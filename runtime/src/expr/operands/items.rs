//! The Rust values that stand for the items of an index.

use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use ndarray::{ArrayBase, ArrayRef, Data, Dimension, NewAxis};

use super::expression::Expr;
use super::frame::Frame;
use super::source::{Datum, IntoExpr, Member, Source};
use crate::dim::{Dim, DimList};
use crate::error::{Result, error};
use crate::expr::axes::{Axes, Integer, Named, for_integers, for_tuples};
use crate::expr::nodes::item::{Border, Item, ItemKind, Slice};
use crate::sealed::Sealed;
use crate::tensor::Tensor;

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
            ItemKind::Slice(slice) => Self(ItemKind::Slice(Slice { step: step.saturated(), ..slice })),
            _ => Self::from_result(|| Err(error!(Invalid, "only a range can have a step"))),
        }
    }
}

/// A computed index that wraps around its axis.
#[track_caller]
pub fn wrap(index: impl IntoExpr) -> Item {
    Item::computed(index.into_expr(), Border::Wrap, &Frame::new())
}

/// A computed index that sticks to the nearer end of its axis.
#[track_caller]
pub fn clamp(index: impl IntoExpr) -> Item {
    Item::computed(index.into_expr(), Border::Clamp, &Frame::new())
}

/// A computed index that reads zero outside its axis.
#[track_caller]
pub fn pad(index: impl IntoExpr) -> Item {
    Item::computed(index.into_expr(), Border::Pad, &Frame::new())
}

/// A Rust value that stands for an index item.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an index item",
    note = "an item is a dim, a tuple of dims, a dim list, an integer, a range, `NewAxis`, or integers or `bool`s in a tensor or array"
)]
pub trait ToItem: Sealed {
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
    Item::from_result(|| Named::of(dims).dims().map(ItemKind::Pack))
}

items! {
    [T: ToItem + ?Sized] &T => |item, frame| T::to_item_in(item, frame);
    [T: ToItem + ?Sized] &mut T => |item, frame| T::to_item_in(item, frame);
    [T: ToItem] Result<T> => |result, frame| match result {
        Ok(item) => item.to_item_in(frame),
        Err(error) => Item(ItemKind::Failed(error.clone())),
    };
    [] Item => |item, _| item.clone();
    [] Dim => |dim, _| Item(ItemKind::Dim(dim.clone()));
    [] DimList => |list, _| Item(ItemKind::List(list.clone()));
    [] Ellipsis => |_, _| Item(ItemKind::Ellipsis);
    [] NewAxis => |_, _| Item(ItemKind::NewAxis);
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
    [T: Member] [T] => |values, frame| operand(values, frame);
    [T: Member] Vec<T> => |values, frame| operand(values, frame);
    [T: Member, const N: usize] [T; N] => |values, frame| operand(values, frame);
}

/// A slice whose bounds may have different types, as in `start..-1`.
pub fn range(start: Option<i64>, end: Option<i64>, is_inclusive: bool, step: i64) -> Item {
    Item(ItemKind::Slice(Slice { start, end, is_inclusive, step }))
}

/// The items of one index: a single item, a tuple of them, or a slice, array or `Vec` of [`Item`]s or [`Dim`]s.
///
/// A pack by itself is a tuple of one: `((&h, &f),)`.
#[diagnostic::on_unimplemented(message = "`{Self}` is not an index", note = "write one item, or a tuple of items")]
pub trait Items: Sealed {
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
        items! { $([] $type => |index, _| Item(ItemKind::Pick(index.saturated()));)* }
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

crate::sealed::seal!((Item), (Ellipsis));
