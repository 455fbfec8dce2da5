//! Rounded additions that must be made one after another: along a row, or into the targets of a scatter.

use fearless_simd::prelude::*;

use super::recipe::{Recipe, Rounder};
use crate::cpu::kernels::lanes::vector::{Lane, Real, read, with_real, write};
use crate::cpu::kernels::lanes::{Isa, Span, Spans, Tile, dispatch};
use crate::dtype::DType;
use crate::format::{Bitwise, ExactOp};

/// Adds to one rounded total at a time, with the bits that the vector forms give.
pub(crate) struct Adder<'a, V> {
    bitwise: Option<Bitwise>,
    rounder: Rounder<'a, V>,
    is_fused: bool,
}

impl<'a, V: Copy> Adder<'a, V> {
    /// The recipe adds, or is a fused multiply-add.
    #[inline(always)]
    pub fn new<S: Simd>(simd: S, recipe: &'a Recipe) -> Self
    where
        V: SimdFloat<S, Element: Real>,
    {
        let is_fused = recipe.op == ExactOp::MulAdd;
        // The product of two `f32`s is exact in an `f64`.
        let bitwise = Bitwise::new(recipe.chop).filter(|_| !is_fused || size_of::<V::Element>() == 4);
        Self { bitwise, rounder: recipe.in_lanes(simd), is_fused }
    }

    /// `total + value × factor`, where the factor is 1 unless the recipe is fused. The total is one of the lane type's.
    #[inline(always)]
    pub fn add<S: Simd>(&self, simd: S, total: f64, [value, factor, draw]: [V::Element; 3]) -> f64
    where
        V: SimdFloat<S, Element: Real>,
    {
        if let Some(bitwise) = &self.bitwise
            && let Some(sum) = bitwise.add(total, value.get() * factor.get(), draw.get())
        {
            return sum;
        }
        self.add_in_lanes(simd, total, [value, factor, draw])
    }

    #[inline(never)]
    fn add_in_lanes<S: Simd>(&self, simd: S, total: f64, [value, factor, draw]: [V::Element; 3]) -> f64
    where
        V: SimdFloat<S, Element: Real>,
    {
        let total = Real::of(total);
        let second = if self.is_fused { factor } else { total };
        simd.vectorize(
            #[inline(always)]
            || {
                let operands = [
                    [V::splat(simd, value)],
                    [V::splat(simd, second)],
                    [V::splat(simd, total)],
                    [V::splat(simd, draw)],
                ];
                self.rounder.apply(operands)[0][0].get()
            },
        )
    }
}

/// Adds each row into its total, in order. The spans are the values, any factors, the draws and the totals, and for a
/// running sum then its output.
pub(crate) unsafe fn add_rows(isa: Isa, recipe: &Recipe, dtype: DType, tile: Tile, spans: Spans) {
    let operands = recipe.op.arity() - 1;
    let (values, factors) = (spans.get(0), (operands == 2).then(|| spans.get(1)));
    let (draws, totals) = (spans.get(operands), spans.get(operands + 1));
    let output: Option<Span> = (spans.slots.len() > operands + 2).then(|| spans.last());
    with_real!(dtype, T => dispatch!(isa, simd => {
        let adder = Adder::<<T as Lane>::Vector<S>>::new(simd, recipe);
        for row in tile.rows() {
            // SAFETY: the row and its total are inside the tile.
            unsafe {
                let mut total = read::<T>(totals.at(row, 0)).get();
                for k in 0..tile.len {
                    let factor = if let Some(factors) = factors { read(factors.at(row, k)) } else { 1.0 };
                    total = adder.add(simd, total, [read(values.at(row, k)), factor, read(draws.at(row, k))]);
                    if let Some(output) = output {
                        write(output.at(row, k), T::of(total));
                    }
                }
                write(totals.at(row, 0), T::of(total));
            }
        }
    }));
}

/// Adds each of `values` to the total at its offset from its place in `targets`, in order. All three are one row.
pub(crate) unsafe fn add_at(
    isa: Isa,
    recipe: &Recipe,
    dtype: DType,
    offsets: &[isize],
    [values, draws, targets]: [Span; 3],
) {
    with_real!(dtype, T => dispatch!(isa, simd => {
        let adder = Adder::<<T as Lane>::Vector<S>>::new(simd, recipe);
        for (k, offset) in offsets.iter().enumerate() {
            // SAFETY: the caller vouches for each of these elements.
            unsafe {
                let (at, operands) = (targets.at(0, k) + offset, [read(values.at(0, k)), 1.0, read(draws.at(0, k))]);
                write(at, T::of(adder.add(simd, read::<T>(at).get(), operands)));
            }
        }
    }));
}
