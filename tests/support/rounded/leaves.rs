//! Random tensors, in random layouts.

use dimprec::num_complex::Complex64;
use dimprec::prelude::*;
use dimprec::{Assign, Item};
use fastrand::Rng;

use super::formats::{Grid, Rule, scaled};
use super::scope::aside;
use super::step::Op;
use crate::model::len;

/// What the values of a tensor are like.
#[derive(Clone, Copy)]
pub enum Texture {
    /// Five bits, so that long sums are exact in the working type, and ties are common.
    Coarse,
    /// All the bits of the dtype, near 1.
    Fine,
    /// The values of a format, the ties between them and the neighbours of those, over all its range and past it.
    Edges(Grid),
}

impl Texture {
    fn draw(self, random: &mut Rng) -> f64 {
        let sign = if random.bool() { 1.0 } else { -1.0 };
        sign * match self {
            Self::Coarse => f64::from(random.u32(0..32)) / 16.0,
            Self::Fine => scaled(1.0 + random.f64(), random.i32(-3..=1)),
            Self::Edges(grid) => edge(grid, random),
        }
    }
}

fn edge(grid: Grid, random: &mut Rng) -> f64 {
    let (bottom, top) = (grid.smallest().log2() as i32, grid.max.log2() as i32);
    let exponent = match random.usize(..16) {
        0 => return [0.0, 0.0, f64::INFINITY, f64::NAN, grid.max, grid.smallest()][random.usize(..6)],
        1 | 2 => bottom + random.i32(-2..=2),
        3 => grid.min_exponent - random.i32(0..=1),
        4 => top - random.i32(0..=1),
        5..=8 => random.i32(bottom..=top),
        _ => random.i32(-2..=2),
    };
    let halves = 2 << grid.fraction_bits;
    let tie = scaled(1.0 + random.u64(..halves) as f64 / halves as f64, exponent);
    let nudge = [0.0, 0.0, f64::EPSILON, f64::from(f32::EPSILON)][random.usize(..4)];
    tie * if random.bool() { 1.0 + nudge } else { 1.0 - nudge }
}

/// A tensor over `dims`, with each axis perhaps reversed or strided.
pub fn leaf(dtype: DType, dims: Vec<Dim>, texture: Texture, random: &mut Rng) -> Result<Op> {
    let (shape, storable): (Vec<usize>, _) = (dims.iter().map(len).collect(), Rule::nearest(Grid::of(dtype)));
    let mut draw = |is_drawn: bool| if is_drawn { storable.apply(texture.draw(random)) } else { 0.0 };
    let values: Vec<Complex64> =
        (0..shape.iter().product()).map(|_: usize| Complex64::new(draw(true), draw(dtype.is_complex()))).collect();
    let steps: Vec<i64> = dims.iter().map(|_| [1, 1, 1, 1, 1, -1, 2, 3][random.usize(..8)]).collect();
    let slices: Vec<Item> = steps.iter().map(|step| Item::stepped(.., step)).collect();
    let room: Vec<usize> = shape.iter().zip(&steps).map(|(size, step)| size * step.unsigned_abs() as usize).collect();
    let tensor = aside(|| {
        let mut storage = dtype.zeros(room)?;
        storage.assign(&slices, Assign::Set, Tensor::from_vec(values, shape)?.to(dtype))?;
        storage.at(&slices).eval()
    })?;
    Ok(Op::Leaf { tensor, dims, steps })
}
