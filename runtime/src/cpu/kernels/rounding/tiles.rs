//! The stages that round a tile: an operation with its rounding, and bit flips.

use fearless_simd::prelude::*;

use super::directed::has_directed_arithmetic;
use super::recipe::{Recipe, Way};
use crate::cpu::kernels::lanes::streaming::bypass;
use crate::cpu::kernels::lanes::vector::{Lane, Real, fetch, has_many_registers, read, splat, store, with_real, write};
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
    // Each way has a loop of its own, which keeps its constants in registers.
    macro_rules! run {
        ($way:ident) => {
            with_real!(dtype, T => dispatch!(isa, simd => {
                let rows = (tile, inputs, output);
                // SAFETY: the caller's contract is passed on.
                unsafe {
                    if const { is_residual::<S>(Way::$way) || cfg!(unoptimised) } {
                        round_rows::<S, <T as Lane>::Vector<S>, 1>(simd, recipe, Way::$way, rows)
                    } else if const { has_many_registers::<S>() } {
                        round_rows::<S, <T as Lane>::Vector<S>, 4>(simd, recipe, Way::$way, rows)
                    } else {
                        round_rows::<S, <T as Lane>::Vector<S>, 2>(simd, recipe, Way::$way, rows)
                    }
                }
            }))
        };
    }
    match recipe.way {
        Way::Trusted => run!(Trusted),
        Way::ToOdd => run!(ToOdd),
        Way::Neighbours => run!(Neighbours),
        Way::Lossy => run!(Lossy),
        Way::Residual => run!(Residual),
    }
}

const fn is_residual<S: Simd>(way: Way) -> bool {
    matches!(way, Way::Residual) || (matches!(way, Way::ToOdd | Way::Neighbours) && !has_directed_arithmetic::<S>())
}

/// `N` vectors take each step together, which shares the cost of choosing it.
#[inline(always)]
unsafe fn round_rows<S: Simd, V: SimdFloat<S, Element: Real>, const N: usize>(
    simd: S,
    recipe: &Recipe,
    way: Way,
    (tile, inputs, output): (Tile, [Span; 4], Span),
) {
    let (rounder, ones) = (recipe.in_lanes::<S, V>(simd), [splat::<S, V>(simd, 1.0); N]);
    let (group, group_bytes, width) = (N * V::LEN, size_of::<[V; N]>() as isize, size_of::<V>());
    let is_read = [true, recipe.op.arity() > 1, recipe.op.arity() > 2, recipe.chop.rounding.is_random()];
    // An input with one value, and the end of a row, are read from here, so that the loop knows only whole groups.
    let (mut staged, mut last) = ([ones; 4], ones);
    for row in tile.rows() {
        let mut column = 0;
        while column < tile.len {
            let left = tile.len - column;
            let is_end = left < group;
            let mut cursors = [(0, 0); 4];
            // SAFETY: no more than is left of the row is touched.
            unsafe {
                for (k, input) in inputs.iter().enumerate() {
                    let is_staged = !is_read[k] || is_end || input.step == 0;
                    if is_staged && is_read[k] {
                        for (n, vector) in staged[k].iter_mut().enumerate() {
                            // Past the end of the row, the first vector stands in.
                            let place = if n * V::LEN < left { n * V::LEN } else { 0 };
                            *vector = fetch(simd, input.at(row, column + place), input.step, left - place);
                        }
                    }
                    cursors[k] =
                        if is_staged { (&raw mut staged[k] as isize, 0) } else { (input.at(row, column), group_bytes) };
                }
                let mut to = if is_end { &raw mut last as isize } else { output.at(row, column) };
                let (groups, bypasses) = ((left / group).max(1), !is_end && output.bypasses(to, width));
                for _ in 0..groups {
                    inputs[0].look_ahead(cursors[0].0, size_of::<[V; N]>());
                    let (a, b, c) = (group_at(cursors[0].0), group_at(cursors[1].0), group_at(cursors[2].0));
                    let results = rounder.apply_as(way, [a, b, c], group_at::<V, N>(cursors[3].0));
                    for (n, result) in results.into_iter().enumerate() {
                        let at = to + (n * width) as isize;
                        if bypasses { bypass(at, width, result) } else { store(at, V::LEN, result) }
                    }
                    for (at, step) in &mut cursors {
                        *at += *step;
                    }
                    to += group_bytes;
                }
                if is_end {
                    for n in 0..left.div_ceil(V::LEN) {
                        store(output.at(row, column + n * V::LEN), left - n * V::LEN, last[n]);
                    }
                }
                column += groups * group;
            }
        }
    }
}

#[inline(always)]
unsafe fn group_at<V, const N: usize>(at: isize) -> [V; N] {
    // SAFETY: the caller vouches for the vectors.
    unsafe { (at as *const [V; N]).read_unaligned() }
}

pub(crate) unsafe fn flip(chop: Chop, dtype: DType, tile: Tile, [values, draws, output]: [Span; 3]) {
    with_real!(dtype, T => for row in tile.rows() {
        for k in 0..tile.len {
            // SAFETY: the position is inside the tile.
            unsafe { write(output.at(row, k), T::of(chop.flip_bit(read::<T>(values.at(row, k)).get(), read(draws.at(row, k))))) };
        }
    });
}
