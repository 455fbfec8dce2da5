//! The supertrait that keeps other crates from implementing the conversions, so that those can change.

use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};
use std::rc::Rc;
use std::sync::Arc;

use ndarray::{ArrayBase, ArrayRef, NewAxis, RawData};

pub trait Sealed {}

macro_rules! seal {
    ($($(for [$($generics:tt)*])? ($type:ty)),* $(,)?) => {
        $(impl$(<$($generics)*>)? $crate::sealed::Sealed for $type {})*
    };
}

pub(crate) use seal;

seal!(
    (bool),
    (u8),
    (u16),
    (u32),
    (u64),
    (usize),
    (i8),
    (i16),
    (i32),
    (i64),
    (isize),
    (f32),
    (f64),
    (half::f16),
    (half::bf16)
);
seal!((()), (RangeFull), (NewAxis), for[T] (num_complex::Complex<T>), for[T, E] (Result<T, E>));
seal!(for[T] (Range<T>), for[T] (RangeFrom<T>), for[T] (RangeTo<T>), for[T] (RangeInclusive<T>), for[T] (RangeToInclusive<T>));
seal!(for[T] ([T]), for[T] (Vec<T>), for[T, const N: usize] ([T; N]), for[T: ?Sized] (Rc<T>), for[T: ?Sized] (Arc<T>));
seal!(for[T, D] (ArrayRef<T, D>), for[S: RawData, D] (ArrayBase<S, D>));
// Another crate may implement a trait for these three around a type of its own.
seal!(for[T: Sealed + ?Sized] (&T), for[T: Sealed + ?Sized] (&mut T), for[T: Sealed + ?Sized] (Box<T>));

macro_rules! tuples {
    ($first:ident $($rest:ident)*) => {
        seal!(for[$first, $($rest),*] (($first, $($rest,)*)));
        tuples!($($rest)*);
    };
    () => {};
}

tuples!(A B C D E F G H I J K L M N O P);
