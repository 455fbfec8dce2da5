//! Rust integers of any type.

use crate::sealed::Sealed;

/// A Rust integer of any type, as an axis, a bound or a size.
#[diagnostic::on_unimplemented(message = "`{Self}` is not an integer")]
pub trait Integer: Copy + Sealed {
    /// The value, or the nearest that fits, which is just as far outside any axis.
    fn saturated(self) -> i64;
}

impl<T: Integer> Integer for &T {
    fn saturated(self) -> i64 {
        T::saturated(*self)
    }
}

/// Calls `$callback` with every Rust integer type up to 64 bits.
macro_rules! for_integers {
    ($callback:ident) => {
        $callback!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);
    };
}

pub(crate) use for_integers;

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Integer for $type {
            #[inline]
            fn saturated(self) -> i64 {
                (self as i128).min(i64::MAX.into()) as i64
            }
        }
    )*};
}

for_integers!(integers);
