//! The nested arrays of `tensor!`.

use half::{bf16, f16};
use ndarray::ArrayD;
use num_complex::{Complex, Complex32, Complex64};

use crate::dtype::DType;
use crate::expr::axes::Integer;
use crate::format::{Chop, Format};
use crate::tensor::Tensor;

/// A number, or equal arrays of them to any depth.
#[diagnostic::on_unimplemented(message = "`tensor!` takes numbers, `bool`s or `Complex` numbers, not `{Self}`")]
pub trait Literal {
    type Wide: Wide;

    fn shape(shape: &mut Vec<usize>) {
        let _ = shape;
    }

    fn flatten(&self, values: &mut Vec<Self::Wide>);
}

/// The widest type of each kind of number.
pub trait Wide: Sized {
    fn tensor(values: ArrayD<Self>) -> Tensor;
}

/// The tensor of nested arrays.
pub fn literal<T: Literal>(nested: &T) -> Tensor {
    let (mut shape, mut values) = (Vec::new(), Vec::new());
    T::shape(&mut shape);
    nested.flatten(&mut values);
    T::Wide::tensor(ArrayD::from_shape_vec(shape, values).expect("an array's type gives its length"))
}

impl<T: Literal, const N: usize> Literal for [T; N] {
    type Wide = T::Wide;

    fn shape(shape: &mut Vec<usize>) {
        shape.push(N);
        T::shape(shape);
    }

    fn flatten(&self, values: &mut Vec<T::Wide>) {
        self.iter().for_each(|member| member.flatten(values));
    }
}

macro_rules! numbers {
    ($($wide:ty: $($type:ty),+ => |$value:ident| $widened:expr;)*) => {$($(
        impl Literal for $type {
            type Wide = $wide;

            fn flatten(&self, values: &mut Vec<$wide>) {
                let $value = *self;
                values.push($widened);
            }
        }
    )+)*};
}

numbers! {
    bool: bool => |truth| truth;
    i64: u8, u16, u32, usize, i8, i16, i32, i64, isize => |integer| integer.saturated();
    f64: f32 => |float| float.into();
    f64: f64 => |float| float;
    Complex64: Complex32 => |z| Complex::new(z.re.into(), z.im.into());
    Complex64: Complex64 => |z| z;
}

impl Wide for bool {
    fn tensor(values: ArrayD<Self>) -> Tensor {
        values.into()
    }
}

impl Wide for i64 {
    fn tensor(values: ArrayD<Self>) -> Tensor {
        values.into()
    }
}

impl Wide for f64 {
    fn tensor(values: ArrayD<Self>) -> Tensor {
        let dtype = DType::current();
        let nearest = |value: f64| Chop::new(Format::of_dtype(dtype)).round(value, 0.0) as f32;
        match dtype {
            DType::F16 => values.mapv(|value| f16::from_f32(nearest(value))).into(),
            DType::BF16 => values.mapv(|value| bf16::from_f32(nearest(value))).into(),
            DType::F32 => values.mapv(|value| value as f32).into(),
            _ => values.into(),
        }
    }
}

impl Wide for Complex64 {
    fn tensor(values: ArrayD<Self>) -> Tensor {
        match DType::current() {
            DType::F64 => values.into(),
            _ => values.mapv(|z| Complex32::new(z.re as f32, z.im as f32)).into(),
        }
    }
}
