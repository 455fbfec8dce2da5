//! The Rust values that can be operands.

use std::rc::Rc;
use std::sync::Arc;

use half::{bf16, f16};
use ndarray::{ArcArray, Array, ArrayBase, ArrayRef, ArrayView, ArrayView1, CowArray, Data, Dimension};
use num_complex::Complex;

use super::expression::Expr;
use super::frame::Frame;
use crate::dim::Dim;
use crate::dtype::{DType, Element, Float};
use crate::error::{Result, blaming, error};
use crate::expr::axes::for_integers;
use crate::expr::nodes::index::bound_in_order;
use crate::expr::nodes::item::Item;
use crate::expr::nodes::types::{complex_number, float_number, index_of, integer, number};
use crate::graph::{Node, NodeData};
use crate::limits::{check_rank, element_count};
use crate::sealed::Sealed;
use crate::tensor::{Levels, Strides, Tensor, vec_with_capacity};

/// A value that is an operand by reference.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an operand",
    label = "not a tensor, expr, dim, number or array",
    note = "operands are `Tensor`, `Expr`, `Dim`, numbers, `Complex`, `bool`, ndarray arrays, slices and `Vec`s"
)]
pub trait Source: Sealed {
    #[doc(hidden)]
    #[track_caller]
    fn borrow_in<'a>(&'a self, frame: &Frame<'a>) -> Expr;

    #[doc(hidden)]
    #[track_caller]
    fn index_in<'a>(&'a self, frame: &Frame<'a>, items: &[Item]) -> Expr {
        self.borrow_in(frame).indexed(items)
    }
}

/// A value that is an operand, and that a [`Frame`] may borrow for `'a`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an operand",
    label = "not a tensor, expr, dim, number or array",
    note = "operands are `Tensor`, `Expr`, `Dim`, numbers, `Complex`, `bool`, ndarray arrays, slices and `Vec`s"
)]
pub trait Operand<'a>: Sized + Sealed {
    #[doc(hidden)]
    #[track_caller]
    fn read_in(self, frame: &Frame<'a>) -> Expr;

    #[doc(hidden)]
    #[track_caller]
    fn read_indexed_in(self, frame: &Frame<'a>, items: &[Item]) -> Expr {
        self.read_in(frame).indexed(items)
    }
}

/// An operand of an operator or method. A borrowed array is copied.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an operand",
    label = "not a tensor, expr, dim, number or array"
)]
pub trait IntoExpr: Sealed {
    /// This as an expression.
    #[track_caller]
    fn into_expr(self) -> Expr;
}

impl<'a, T: Operand<'a>> IntoExpr for T {
    #[inline]
    fn into_expr(self) -> Expr {
        self.read_in(&Frame::copying())
    }
}

#[diagnostic::do_not_recommend]
impl<'a, T: Source + ?Sized> Operand<'a> for &'a T {
    #[inline]
    fn read_in(self, frame: &Frame<'a>) -> Expr {
        self.borrow_in(frame)
    }

    #[inline]
    fn read_indexed_in(self, frame: &Frame<'a>, items: &[Item]) -> Expr {
        self.index_in(frame, items)
    }
}

macro_rules! pointers {
    ($($type:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Source + ?Sized> Source for $type {
            #[inline]
            fn borrow_in<'a>(&'a self, frame: &Frame<'a>) -> Expr {
                T::borrow_in(self, frame)
            }

            #[inline]
            fn index_in<'a>(&'a self, frame: &Frame<'a>, items: &[Item]) -> Expr {
                T::index_in(self, frame, items)
            }
        }
    )*};
}

pointers!(&T, &mut T, Box<T>, Rc<T>, Arc<T>);

impl<T: Source> Source for Result<T> {
    fn borrow_in<'a>(&'a self, frame: &Frame<'a>) -> Expr {
        match self {
            Ok(source) => source.borrow_in(frame),
            Err(error) => Expr::of(Err(error.clone())),
        }
    }
}

impl<'a, T: Operand<'a>> Operand<'a> for Result<T> {
    fn read_in(self, frame: &Frame<'a>) -> Expr {
        match self {
            Ok(operand) => operand.read_in(frame),
            Err(error) => Expr::of(Err(error)),
        }
    }
}

impl Source for Expr {
    #[inline]
    fn borrow_in(&self, _: &Frame) -> Expr {
        self.clone()
    }
}

impl Operand<'_> for Expr {
    #[inline]
    fn read_in(self, _: &Frame) -> Expr {
        self
    }
}

impl From<&Expr> for Expr {
    fn from(expr: &Expr) -> Self {
        expr.clone()
    }
}

/// For a `Source` that borrows nothing.
macro_rules! by_value {
    ($type:ty) => {
        impl Operand<'_> for $type {
            #[inline]
            fn read_in(self, _: &Frame) -> Expr {
                self.borrow_in(&Frame::new())
            }
        }

        impl From<$type> for Expr {
            #[track_caller]
            fn from(value: $type) -> Self {
                value.into_expr()
            }
        }

        impl From<&$type> for Expr {
            #[track_caller]
            fn from(value: &$type) -> Self {
                value.into_expr()
            }
        }
    };
}

macro_rules! standalone {
    ($($($type:ty),+ => |$value:ident| $node:expr;)*) => {$($(
        impl Source for $type {
            fn borrow_in(&self, _: &Frame) -> Expr {
                let $value = self;
                Expr::of(blaming(|| $node))
            }
        }

        by_value!($type);
    )+)*};
}

impl Source for Tensor {
    fn borrow_in(&self, _: &Frame) -> Expr {
        Expr::of(blaming(|| check_rank(self.levels.rank())).map(|()| NodeData::leaf(self).into()))
    }

    fn index_in<'a>(&'a self, frame: &Frame<'a>, items: &[Item]) -> Expr {
        match bound_in_order(&self.levels, items) {
            Some(levels) => Node::from(NodeData::leaf_over(self, levels)).into(),
            None => frame.part_of_tensor(self.borrow_in(frame).indexed(items)),
        }
    }
}

by_value!(Tensor);

standalone! {
    Dim => |dim| Ok(index_of(dim));
    bool => |truth| Ok(number((*truth).into(), DType::Bool));
    u8, u16, u32, u64, usize, i8, i16, i32, i64, isize => |value| to_i64(*value).map(integer);
    f16, bf16, f32, f64 => |float| Ok(float_number(*float));
}

impl<T: Float> Source for Complex<T> {
    fn borrow_in(&self, _: &Frame) -> Expr {
        complex_number(float_number(self.re), float_number(self.im)).into()
    }
}

impl<T: Float> From<Complex<T>> for Expr {
    fn from(z: Complex<T>) -> Self {
        z.into_expr()
    }
}

fn to_i64<T: TryInto<i64> + std::fmt::Display + Copy>(integer: T) -> Result<i64> {
    integer.try_into().map_err(|_| error!(Arithmetic, "{integer} does not fit in I64"))
}

/// What an array, slice or `Vec` operand may hold: an [`Element`], or an integer that is copied to `i64`.
#[diagnostic::on_unimplemented(message = "an array of `{Self}` cannot be an operand")]
pub trait Datum: Sized + Sealed {
    #[doc(hidden)]
    fn read_array<'a, D: Dimension>(array: ArrayView<'a, Self, D>, frame: &Frame<'a>) -> Result<Expr>;
}

#[diagnostic::do_not_recommend]
impl<T: Element> Datum for T {
    fn read_array<'a, D: Dimension>(array: ArrayView<'a, T, D>, frame: &Frame<'a>) -> Result<Expr> {
        element_count(array.shape())?;
        frame
            .leaf(
                array.as_ptr() as isize,
                Levels::positional(array.shape()),
                Strides::from_slice(array.strides()),
                T::DTYPE,
            )
            .map(Expr::from)
    }
}

macro_rules! widened_data {
    ($($type:ty),*) => {$(
        impl Datum for $type {
            fn read_array<'a, D: Dimension>(array: ArrayView<'a, Self, D>, _: &Frame<'a>) -> Result<Expr> {
                let mut values = vec_with_capacity(array.len())?;
                array.iter().try_for_each(|&value| to_i64(value).map(|value| values.push(value)))?;
                Tensor::from_vec(values, array.shape()).map(Expr::from)
            }
        }
    )*};
}

widened_data!(u16, u32, u64, usize, isize);

impl<'a, T: Datum, D: Dimension> Operand<'a> for ArrayView<'a, T, D> {
    fn read_in(self, frame: &Frame<'a>) -> Expr {
        Expr::of(blaming(|| T::read_array(self, frame)?.into_node()))
    }

    fn read_indexed_in(self, frame: &Frame<'a>, items: &[Item]) -> Expr {
        frame.part_of_array(items, |frame| self.clone().read_in(frame))
    }
}

impl<T: Datum, D: Dimension> Source for ArrayRef<T, D> {
    fn borrow_in<'a>(&'a self, frame: &Frame<'a>) -> Expr {
        self.view().read_in(frame)
    }

    fn index_in<'a>(&'a self, frame: &Frame<'a>, items: &[Item]) -> Expr {
        self.view().read_indexed_in(frame, items)
    }
}

impl<S: Data<Elem: Datum>, D: Dimension> Source for ArrayBase<S, D> {
    fn borrow_in<'a>(&'a self, frame: &Frame<'a>) -> Expr {
        self.view().read_in(frame)
    }

    fn index_in<'a>(&'a self, frame: &Frame<'a>, items: &[Item]) -> Expr {
        self.view().read_indexed_in(frame, items)
    }
}

impl<T: Element, D: Dimension> Operand<'_> for Array<T, D> {
    fn read_in(self, _: &Frame) -> Expr {
        Tensor::from(self).into()
    }
}

/// Owned values that are dropped before evaluation, and so are copied.
macro_rules! copied {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        impl<$($generics)*> Operand<'_> for $type where Self: Source {
            fn read_in(self, _: &Frame) -> Expr {
                (&self).into_expr()
            }

            fn read_indexed_in(self, _: &Frame, items: &[Item]) -> Expr {
                self.index_in(&Frame::copying(), items)
            }
        }
    )*};
}

copied!([T] Complex<T>, [T, D] ArcArray<T, D>, [T, D] CowArray<'_, T, D>, [T] Vec<T>, [T, const N: usize] [T; N]);

/// What a slice or `Vec` operand may hold: numbers, which make an axis, or tensors, which an index picks from.
#[diagnostic::on_unimplemented(message = "a slice of `{Self}` cannot be an operand")]
pub trait Member: Sized {
    #[track_caller]
    fn index_slice<'a>(slice: &'a [Self], frame: &Frame<'a>, items: &[Item]) -> Expr;
}

macro_rules! data_members {
    ($($type:ty),*) => {$(
        impl Member for $type {
            fn index_slice<'a>(slice: &'a [Self], frame: &Frame<'a>, items: &[Item]) -> Expr {
                ArrayView1::from(slice).read_indexed_in(frame, items)
            }
        }
    )*};
}

for_integers!(data_members);
data_members!(bool, f16, bf16, f32, f64, Complex<f32>, Complex<f64>);

macro_rules! picked_members {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        impl<$($generics)*> Member for $type where Self: Source {
            fn index_slice<'a>(slice: &'a [Self], frame: &Frame<'a>, items: &[Item]) -> Expr {
                match blaming(|| Item::pick(items, slice.len(), frame)) {
                    Ok(position) => slice[position].index_in(frame, &items[1..]),
                    Err(error) => Expr::of(Err(error)),
                }
            }
        }
    )*};
}

picked_members!([] Tensor, [] Expr, [T: Source + ?Sized] &T, [T: Member] Vec<T>, [T: Member, const N: usize] [T; N], [S: Data<Elem: Datum>, D: Dimension] ArrayBase<S, D>);

macro_rules! slices {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        impl<T: Member, $($generics)*> Source for $type {
            fn borrow_in<'a>(&'a self, frame: &Frame<'a>) -> Expr {
                self.index_in(frame, &[])
            }

            fn index_in<'a>(&'a self, frame: &Frame<'a>, items: &[Item]) -> Expr {
                T::index_slice(self, frame, items)
            }
        }
    )*};
}

slices!([] [T], [] Vec<T>, [const N: usize] [T; N]);

/// A [`Tensor`], an [`Expr`] or a [`Dim`]: what the operations are methods of.
pub trait Value: Source {
    /// This as an expression. A dim gives its own index.
    #[inline]
    fn expr(&self) -> Expr {
        self.into_expr()
    }
}

impl Value for Tensor {}
impl Value for Expr {}
impl Value for Dim {}
