//! The operands of one case.

use std::ops::{Add, Mul};

use dimprec::ndarray::{Array1, Array2, ArrayView2, LinalgScalar, s};
use dimprec::num_complex::Complex32;
use dimprec::prelude::*;
use dimprec::{Element, f16};
use fastrand::Rng;

pub trait Number: Element + Add<Output = Self> + Mul<Output = Self> + LinalgScalar {
    fn of(small: i32) -> Self;
    /// What it is ordered by.
    fn key(self) -> f64;
}

macro_rules! numbers {
    ($($type:ty: $of:expr, $key:expr;)*) => {$(
        impl Number for $type {
            fn of(small: i32) -> Self {
                $of(small)
            }

            fn key(self) -> f64 {
                $key(self)
            }
        }
    )*};
}

numbers! {
    f32: |small| small as f32, f64::from;
    f64: f64::from, f64::from;
    i32: i32::from, f64::from;
    f16: |small| f16::from_f32(small as f32), f16::to_f64;
    Complex32: |small| Complex::new(small as f32, 1.0), |z: Complex32| z.re.into();
}

/// A matrix `x` in some layout, and others that go with it. Each is there as an array and as a tensor.
pub struct Inputs<T> {
    x: Array2<T>,
    /// Dense, of the same shape.
    pub y: Array2<T>,
    /// As long as a row, and as a column.
    pub row: Array1<T>,
    pub column: Array1<T>,
    pub taps: Array1<T>,
    /// Random rows, and random columns.
    pub row_ids: Array1<i64>,
    pub column_ids: Array1<i64>,
    pub tensors: Tensors,
    pub description: String,
}

pub struct Tensors {
    pub x: Tensor,
    pub y: Tensor,
    pub row: Tensor,
    pub column: Tensor,
    pub taps: Tensor,
    pub row_ids: Tensor,
    pub column_ids: Tensor,
}

impl<T: Number> Inputs<T> {
    pub fn x(&self) -> ArrayView2<'_, T> {
        self.x.view()
    }

    pub fn random(random: &mut Rng, most_elements: usize) -> Self {
        // Mostly in the range that counts, and evenly spread on a logarithmic scale.
        let least: f64 = if random.u8(..8) == 0 { 10.0 } else { 1e4 };
        let elements = (least * (most_elements as f64 / least).powf(random.f64())) as usize;
        let side = if random.bool() {
            [2, 3, 5, 7, 13, 31][random.usize(..6)]
        } else {
            (elements as f64).powf(0.3 + 0.2 * random.f64()) as usize | 1
        };
        let (rows, columns) =
            if random.bool() { (side, elements.div_ceil(side)) } else { (elements.div_ceil(side), side) };
        let layout = ["dense", "dense", "dense", "transposed", "reversed", "strided"][random.usize(..6)];
        let mut matrix = |shape: (usize, usize)| Array2::from_shape_simple_fn(shape, || T::of(random.i32(-9..10)));
        let x = match layout {
            "transposed" => matrix((columns, rows)).reversed_axes(),
            "reversed" => matrix((rows, columns)).slice_move(s![..;-1, ..;-1]),
            "strided" => matrix((rows, 2 * columns)).slice_move(s![.., ..;2]),
            _ => matrix((rows, columns)),
        };
        let y = matrix((rows, columns));
        let [row, column, taps] = [columns, rows, columns.min(5)].map(|len| matrix((1, len)).row(0).to_owned());
        let [row_ids, column_ids] =
            [rows, columns].map(|len| Array1::from_shape_simple_fn(len, || random.i64(0..len as i64)));
        let tensors = Tensors {
            x: x.clone().into(),
            y: y.clone().into(),
            row: row.clone().into(),
            column: column.clone().into(),
            taps: taps.clone().into(),
            row_ids: row_ids.clone().into(),
            column_ids: column_ids.clone().into(),
        };
        Self {
            x,
            y,
            row,
            column,
            taps,
            row_ids,
            column_ids,
            tensors,
            description: format!("{rows} x {columns} {layout}"),
        }
    }
}
