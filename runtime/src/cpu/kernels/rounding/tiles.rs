//! The stages that round a tile: an operation with its rounding, and bit flips.

use std::mem::MaybeUninit;

use fearless_simd::prelude::*;

use super::operands::Operands;
use super::recipe::{Recipe, Way};
use crate::cpu::kernels::lanes::streaming::bypass;
use crate::cpu::kernels::lanes::vector::{Lane, Real, fetch, group_size, read, splat, store, with_real, write};
use crate::cpu::kernels::lanes::{Isa, Span, Spans, Tile, dispatch};
use crate::dtype::DType;
use crate::format::Chop;

/// The spans are the operands, a draw and the output.
pub(crate) unsafe fn round(isa: Isa, recipe: &Recipe, dtype: DType, tile: Tile, spans: Spans) {
    let arity = recipe.op.arity();
    let operand = |position: usize| spans.get(position.min(arity - 1));
    let spans = [operand(0), operand(1), operand(2), spans.get(arity), spans.last()];
    // SAFETY: the caller's contract is passed on.
    unsafe { round_spans(isa, recipe, dtype, &tile.flattened(spans.iter()), &spans) }
}

/// The spans are three operands, those that the operation does not take being any at all, the draws and the output.
/// All come by reference, since a wide copy of what has just been written would wait for every earlier store.
pub(crate) unsafe fn round_spans(isa: Isa, recipe: &Recipe, dtype: DType, tile: &Tile, spans: &[Span; 5]) {
    // Each way has a loop of its own, which keeps its constants in registers.
    macro_rules! run {
        ($way:ident, $group:expr) => {
            with_real!(dtype, T => dispatch!(isa, simd => {
                if const { Way::$way.runs_on::<S>() } {
                    // SAFETY: the caller's contract is passed on.
                    unsafe { round_rows::<S, <T as Lane>::Vector<S>, { $group }>(simd, recipe, Way::$way, (tile, spans)) }
                }
            }))
        };
    }
    match recipe.way_on(isa) {
        Way::Trusted => run!(Trusted, group_size::<S>()),
        Way::ToOdd => run!(ToOdd, group_size::<S>()),
        Way::Neighbours => run!(Neighbours, group_size::<S>()),
        Way::Lossy => run!(Lossy, group_size::<S>()),
        Way::Irregular => run!(Irregular, group_size::<S>()),
        Way::Residual => run!(Residual, 1),
    }
}

/// Operands in memory. One that has the same vectors for a whole row has a mask of 0, and so stays where it is.
#[derive(Clone, Copy)]
struct Cursors {
    starts: [isize; 4],
    masks: [isize; 4],
    offset: isize,
}

impl<V, const N: usize> Operands<V, N> for Cursors {
    #[inline(always)]
    fn get(self, position: usize) -> [V; N] {
        // SAFETY: cursors are only made over whole groups of vectors.
        unsafe { ((self.starts[position] + (self.offset & self.masks[position])) as *const [V; N]).read_unaligned() }
    }
}

/// `N` vectors take each step together, which shares the cost of choosing it.
#[inline(always)]
unsafe fn round_rows<S: Simd, V: SimdFloat<S, Element: Real>, const N: usize>(
    simd: S,
    recipe: &Recipe,
    way: Way,
    (tile, [inputs @ .., output]): (&Tile, &[Span; 5]),
) {
    let (rounder, zeros) = (recipe.in_lanes::<S, V>(simd), [splat::<S, V>(simd, 0.0); N]);
    let (group, group_bytes, width) = (N * V::LEN, size_of::<[V; N]>(), size_of::<V>());
    let is_read = [true, recipe.op.arity() > 1, recipe.op.arity() > 2, recipe.chop.rounding.is_random()];
    // An input with one value, and the end of a row, are read from here, so that the loop knows only whole groups.
    let (mut staged, mut last) = ([MaybeUninit::<[V; N]>::uninit(); 4], zeros);
    for row in tile.rows() {
        let mut column = 0;
        while column < tile.len {
            let left = tile.len - column;
            let is_end = left < group;
            // SAFETY: no more than is left of the row is touched.
            unsafe {
                let (mut starts, mut masks) = ([0; 4], [0; 4]);
                for (k, input) in inputs.iter().enumerate() {
                    let (at, moves) = (input.at(row, column), input.step != 0);
                    let is_staged = is_read[k] && (is_end || !moves);
                    starts[k] = if is_staged { stage(simd, at, input.step, left, &mut staged[k]) } else { at };
                    (starts[k], masks[k]) =
                        if is_read[k] { (starts[k], -isize::from(moves)) } else { (starts[0], masks[0]) };
                }
                let to = if is_end { &raw mut last as isize } else { output.at(row, column) };
                let (groups, bypasses) = ((left / group).max(1), !is_end && output.bypasses(to, width));
                for number in 0..groups {
                    let offset = (number * group_bytes) as isize;
                    inputs[0].look_ahead(starts[0] + offset, group_bytes);
                    let results: [V; N] = rounder.apply_as(way, Cursors { starts, masks, offset });
                    for (n, result) in results.into_iter().enumerate() {
                        let at = to + offset + (n * width) as isize;
                        if bypasses { bypass(at, width, result) } else { store(at, V::LEN, result) }
                    }
                }
                if is_end {
                    for (n, &result) in last.iter().enumerate() {
                        store(output.at(row, column + n * V::LEN), left.saturating_sub(n * V::LEN), result);
                    }
                }
                column += groups * group;
            }
        }
    }
}

/// Fills `group` with up to `count` elements, or with one if their `step` is 0, and gives its address.
#[inline(always)]
unsafe fn stage<S: Simd, V: SimdBase<S>, const N: usize>(
    simd: S,
    at: isize,
    step: isize,
    count: usize,
    group: &mut MaybeUninit<[V; N]>,
) -> isize {
    let vectors = group.as_mut_ptr().cast::<V>();
    for n in 0..N {
        let first = n * V::LEN;
        // SAFETY: the caller vouches for `count` elements.
        unsafe { vectors.add(n).write(fetch(simd, at + first as isize * step, step, count.saturating_sub(first))) };
    }
    vectors as isize
}

pub(crate) unsafe fn flip(chop: Chop, dtype: DType, tile: Tile, [values, draws, output]: [Span; 3]) {
    with_real!(dtype, T => for row in tile.rows() {
        for k in 0..tile.len {
            // SAFETY: the position is inside the tile.
            unsafe { write(output.at(row, k), T::of(chop.flip_bit(read::<T>(values.at(row, k)).get(), read(draws.at(row, k))))) };
        }
    });
}
