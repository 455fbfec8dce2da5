//! Tensors as text.

use std::fmt;

use half::{bf16, f16};
use num_complex::{Complex, Complex32, Complex64};

use super::Tensor;
use crate::dtype::{Element, with_element};

/// The magnitudes that NumPy prints with no exponent.
const POSITIONAL: std::ops::Range<f64> = 1e-4..1e8;

trait Print: Element {
    fn print(self, f: &mut fmt::Formatter<'_>, has_exponent: bool) -> fmt::Result;

    fn needs_exponent(self) -> bool {
        false
    }
}

impl Print for bool {
    fn print(self, f: &mut fmt::Formatter<'_>, _: bool) -> fmt::Result {
        // A precision would cut the word short.
        write!(f, "{self:width$}", width = f.width().unwrap_or(0))
    }
}

macro_rules! numbers {
    ($($type:ty, as $printed:ty $(, $parts:expr)?;)*) => {$(
        impl Print for $type {
            fn print(self, f: &mut fmt::Formatter<'_>, has_exponent: bool) -> fmt::Result {
                let number = <$printed>::from(self);
                if has_exponent { fmt::LowerExp::fmt(&number, f) } else { fmt::Display::fmt(&number, f) }
            }

            $(fn needs_exponent(self) -> bool {
                $parts(self).into_iter().map(f64::from).any(|part| part != 0.0 && !POSITIONAL.contains(&part.abs()))
            })?
        }
    )*};
}

fn whole<T>(x: T) -> [T; 1] {
    [x]
}

fn parts<T>(z: Complex<T>) -> [T; 2] {
    [z.re, z.im]
}

numbers! {
    u8, as u8; i8, as i8; i16, as i16; i32, as i32; i64, as i64;
    f16, as f32, whole; bf16, as f32, whole; f32, as f32, whole; f64, as f64, whole;
    Complex32, as Complex32, parts; Complex64, as Complex64, parts;
}

/// An element that has an exponent always, or where it needs one.
#[repr(transparent)]
struct Printed<T, const ALWAYS: bool>(T);

impl<T: Print, const ALWAYS: bool> fmt::Display for Printed<T, ALWAYS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.print(f, ALWAYS || self.0.needs_exponent())
    }
}

impl Tensor {
    fn print<const ALWAYS: bool>(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        with_element!(self.dtype, T => match self.view_all_levels::<T>() {
            // ndarray shortens only long axes, so many short ones would print without end.
            Ok(view) if view.shape().iter().map(|&size| size.clamp(1, 6)).product::<usize>() > 1 << 20 => {
                write!(f, "[..; {:?}]", view.shape())
            }
            // SAFETY: the wrapper has the layout of its element, and the view lives on.
            Ok(view) => fmt::Display::fmt(&unsafe { view.raw_view().cast::<Printed<T, ALWAYS>>().deref_into_view() }, f),
            Err(error) => write!(f, "{error}"),
        })?;
        if !self.dims().is_empty() {
            write!(f, ", dims={:?}", self.dims())?;
        }
        write!(f, ", dtype={}", self.dtype)?;
        self.chop().map_or(Ok(()), |chop| write!(f, ", chop={chop}"))
    }
}

/// The values, dims first; then the dims, the dtype and any chop. A very large or small float has an exponent.
///
/// ```
/// # use dimprec::prelude::*;
/// let x = Tensor::from(vec![1e-300, 0.5]);
/// assert_eq!(format!("{x}"), "[1e-300, 0.5], dtype=F64");
/// assert_eq!(format!("{x:.2}"), "[1.00e-300, 0.50], dtype=F64");
/// assert_eq!(format!("{x:e}"), "[1e-300, 5e-1], dtype=F64");
/// ```
impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.print::<false>(f)
    }
}

impl fmt::LowerExp for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.print::<true>(f)
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)?;
        write!(f, ", shape={:?}", self.shape())
    }
}
