//! The stages that round a tile: an operation with its rounding, and bit flips.

use fearless_simd::prelude::*;

use super::recipe::Recipe;
use crate::cpu::kernels::lanes::vector::{Lane, Real, fetch, has_many_registers, load, read, splat, with_real, write};
use crate::cpu::kernels::lanes::{Isa, Span, Spans, Tile, dispatch};
use crate::dtype::DType;
use crate::format::Chop;

/// The spans are the operands, a draw and the output.
pub(crate) unsafe fn round(isa: Isa, recipe: &Recipe, dtype: DType, tile: Tile, spans: Spans) {
    let arity = recipe.op.arity();
    let operand = |position: usize| spans.get(position.min(arity - 1));
    // SAFETY: the caller's contract is passed on.
    unsafe {
        round_spans(isa, recipe, dtype, tile, [operand(0), operand(1), operand(2), spans.get(arity)], spans.last())
    }
}

/// `inputs` are three operands, those that the operation does not take being any valid span, and the draws.
pub(crate) unsafe fn round_spans(isa: Isa, recipe: &Recipe, dtype: DType, tile: Tile, inputs: [Span; 4], output: Span) {
    let tile = tile.flattened(inputs.iter().chain([&output]));
    with_real!(dtype, T => dispatch!(isa, simd => {
        // Several vectors take each step together, which shares the cost of choosing it.
        // SAFETY: the caller's contract is passed on.
        unsafe {
            if const { has_many_registers::<S>() && !cfg!(unoptimised) } {
                round_rows::<S, <T as Lane>::Vector<S>, 4>(simd, recipe, tile, inputs, output)
            } else {
                round_rows::<S, <T as Lane>::Vector<S>, 2>(simd, recipe, tile, inputs, output)
            }
        }
    }));
}

#[inline(always)]
unsafe fn round_rows<S: Simd, V: SimdFloat<S, Element: Real>, const N: usize>(
    simd: S,
    recipe: &Recipe,
    tile: Tile,
    [a, b, c, draws]: [Span; 4],
    output: Span,
) {
    let (rounder, width) = (recipe.in_lanes::<S, V>(simd), size_of::<V>() as isize);
    let (arity, is_random, ones) = (recipe.op.arity(), recipe.chop.rounding.is_random(), [splat::<S, V>(simd, 1.0); N]);
    for row in tile.rows() {
        for column in (0..tile.len).step_by(N * V::LEN) {
            let left = tile.len - column;
            macro_rules! read {
                ($span:ident) => {{
                    let (at, mut vectors) = ($span.at(row, column), ones);
                    if left >= N * V::LEN && $span.step != 0 {
                        $span.look_ahead(at, N * size_of::<V>());
                        for k in 0..N {
                            vectors[k] = load(simd, at + k as isize * width, V::LEN);
                        }
                    } else {
                        for k in 0..N {
                            // Past the end of the row, the first vector stands in.
                            let place = if k * V::LEN < left { k * V::LEN } else { 0 };
                            vectors[k] = fetch(simd, $span.at(row, column + place), $span.step, left - place);
                        }
                    }
                    vectors
                }};
            }
            // SAFETY: no more than is left of the row is touched.
            unsafe {
                let operands =
                    [read!(a), if arity > 1 { read!(b) } else { ones }, if arity > 2 { read!(c) } else { ones }];
                let results = rounder.apply(operands, if is_random { read!(draws) } else { ones });
                let at = output.at(row, column);
                if left >= N * V::LEN {
                    for k in 0..N {
                        output.put(at + k as isize * width, V::LEN, results[k]);
                    }
                } else {
                    for k in 0..N {
                        output.put(at + k as isize * width, left.saturating_sub(k * V::LEN), results[k]);
                    }
                }
            }
        }
    }
}

pub(crate) unsafe fn flip(chop: Chop, dtype: DType, tile: Tile, [values, draws, output]: [Span; 3]) {
    with_real!(dtype, T => for row in tile.rows() {
        for k in 0..tile.len {
            // SAFETY: the position is inside the tile.
            unsafe { write(output.at(row, k), T::of(chop.flip_bit(read::<T>(values.at(row, k)).get(), read(draws.at(row, k))))) };
        }
    });
}
