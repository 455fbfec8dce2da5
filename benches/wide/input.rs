//! The inputs of a program, described by shape and kind.

use dimprec::prelude::*;

#[derive(Clone, Copy)]
enum Values {
    Normal { deviation: f64 },
    Uniform { low: f64, high: f64 },
    Indices { bound: usize, is_sorted: bool },
}

#[derive(Clone)]
pub struct Input {
    shape: Vec<usize>,
    values: Values,
    dtype: DType,
}

pub fn normal<const N: usize>(shape: [usize; N]) -> Input {
    Input { shape: shape.to_vec(), values: Values::Normal { deviation: 1.0 }, dtype: DType::F32 }
}

/// Normal draws, scaled so that a sum over `fan_in` products keeps its size.
pub fn weights<const N: usize>(shape: [usize; N], fan_in: usize) -> Input {
    Input { values: Values::Normal { deviation: (fan_in as f64).sqrt().recip() }, ..normal(shape) }
}

pub fn uniform<const N: usize>(shape: [usize; N], low: f64, high: f64) -> Input {
    Input { values: Values::Uniform { low, high }, ..normal(shape) }
}

pub fn indices<const N: usize>(shape: [usize; N], bound: usize) -> Input {
    Input { shape: shape.to_vec(), values: Values::Indices { bound, is_sorted: false }, dtype: DType::I64 }
}

pub fn sorted_indices(len: usize, bound: usize) -> Input {
    Input { values: Values::Indices { bound, is_sorted: true }, ..indices([len], bound) }
}

impl Input {
    pub fn of(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    pub fn draw(&self) -> Result<Tensor> {
        let shape = &self.shape[..];
        let values = match self.values {
            Values::Normal { deviation } => self.dtype.randn(shape)? * deviation,
            Values::Uniform { low, high } => self.dtype.rand(shape)? * (high - low) + low,
            Values::Indices { bound, is_sorted } => {
                let drawn = Tensor::randint(0, bound as i64, shape)?;
                if is_sorted { drawn.sort(0) } else { drawn.expr() }
            }
        };
        values.eval()?.contiguous()
    }
}
