//! Sums of products as a GPU's matrix unit adds them.
//!
//! The lanes are `f64`, where every product of two `f32`s, and the sum of a block, is exact. An exponent is held as its
//! power of two, so that adding two is a product. One step of the outer product takes a whole block of the unit.

use fearless_simd::prelude::*;

use super::inner::{InnerStep, Position, broadcast};
use super::matrices::{Matrices, Repeat};
use super::outer::{Panels, kernel};
use super::stored::Native;
use crate::cpu::kernels::lanes::vector::{Real, load, read, splat, write};
use crate::cpu::kernels::lanes::{Isa, Span, dispatch};
use crate::format::{Format, UnitSum, pow2};

/// The rows and the vectors of a block of totals, each of which needs a second register for its exponent.
const ROWS: usize = 3;
const VECTORS: usize = 2;
const MOST_COLUMNS: usize = VECTORS * 8;
/// The rows, and the most terms, that are packed at once.
const STRIP_ROWS: usize = 32 * ROWS;
const DEPTH: usize = dimprec_names::Unit::MOST_TERMS;

const LANE: isize = size_of::<f64>() as isize;
/// A packed element is a value and its exponent.
const PAIR: isize = 2 * LANE;
const PANEL_BYTES: isize = (DEPTH * MOST_COLUMNS) as isize * PAIR;
const TOTALS_BYTES: isize = (STRIP_ROWS * MOST_COLUMNS) as isize * LANE;

/// Stands for the exponent of what is not finite, which then passes through the arithmetic as it would anywhere.
const ABOVE_ALL: f64 = pow2(200);

/// The working memory for a product with no more rows than `whole`.
pub(crate) fn scratch_bytes(whole: &Matrices) -> usize {
    (PANEL_BYTES + TOTALS_BYTES) as usize + whole.rows.min(STRIP_ROWS) * DEPTH * PAIR as usize
}

/// The operands, the output and `start` are `F32`. `scratch` is the address of [`scratch_bytes`].
pub(crate) unsafe fn multiply(isa: Isa, sum: UnitSum, whole: Matrices, start: Span, scratch: isize) {
    // SAFETY: the caller's contract is passed on.
    dispatch!(isa, simd => unsafe { in_strips::<S>(simd, sum, whole, start, scratch) })
}

#[inline(always)]
unsafe fn in_strips<S: Simd>(simd: S, sum: UnitSum, whole: Matrices, start: Span, scratch: isize) {
    let (terms, width) = (usize::from(sum.terms), VECTORS * S::f64s::LEN);
    let (most_depth, [left_least, right_least]) = (DEPTH / terms * terms, sum.factors.map(Format::min_normal));
    let panel = Span::new(scratch, width as isize * PAIR, LANE);
    let totals = Span::new(scratch + PANEL_BYTES, width as isize * LANE, LANE);
    let strip = Span::new(scratch + PANEL_BYTES + TOTALS_BYTES, DEPTH as isize * PAIR, PAIR);
    let step = Step::new(sum, panel);
    for row in (0..whole.rows).step_by(STRIP_ROWS) {
        for first in (0..whole.depth).step_by(most_depth) {
            let part = whole.rows_from(row, STRIP_ROWS).depth_from(first, most_depth);
            let padded = part.depth.next_multiple_of(terms);
            // SAFETY: each part is inside the caller's matrices, and its copies fit the scratch.
            unsafe {
                pack(part.left, [part.rows, part.depth], left_least, (strip, [part.rows, padded], LANE));
                for column in (0..whole.columns).step_by(width) {
                    let Matrices { rows, columns, depth, right, output, .. } = part.columns_from(column, width);
                    pack(right, [depth, columns], right_least, (panel, [padded, width], width as isize * LANE));
                    let earlier = if first == 0 { Span { start: start.at(row, column), ..start } } else { output };
                    for i in 0..rows {
                        for j in 0..width {
                            write(
                                totals.at(i, j),
                                if j < columns { f64::from(read::<f32>(earlier.at(i, j))) } else { 0.0 },
                            );
                        }
                    }
                    let left = Span { step: terms as isize * PAIR, ..strip };
                    let blocks =
                        Matrices { rows, columns: width, depth: padded / terms, left, right: panel, output: totals };
                    let panels = Panels { first: blocks, repeat: Repeat::ONCE, continues: true };
                    kernel::<S, S::f64s, Native, ROWS, VECTORS>(simd, step, &panels);
                    for i in 0..rows {
                        for j in 0..columns {
                            write(output.at(i, j), read::<f64>(totals.at(i, j)) as f32);
                        }
                    }
                }
            }
        }
    }
}

/// Copies `rows` of `len` values into a span of the `padded` size, each with its exponent `apart` bytes after it.
#[inline(always)]
unsafe fn pack(from: Span, [rows, len]: [usize; 2], least: f64, (to, padded, apart): (Span, [usize; 2], isize)) {
    for row in 0..padded[0] {
        let filled = if row < rows { len } else { 0 };
        // SAFETY: the caller vouches for both spans.
        unsafe {
            for k in 0..filled {
                let value = f64::from(read::<f32>(from.at(row, k)));
                let binade = f64::from_bits(value.to_bits() & f64::INFINITY.to_bits());
                write(to.at(row, k), value);
                write(to.at(row, k) + apart, if value == 0.0 { 0.0 } else { binade.clamp(least, ABOVE_ALL) });
            }
            for k in filled..padded[1] {
                write(to.at(row, k), 0.0);
                write(to.at(row, k) + apart, 0.0);
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Step {
    terms: usize,
    panel: Span,
    floor: f64,
    /// The last place of a term, and that of a total, in the binade of 1.
    term_step: f64,
    total_step: f64,
    /// The least normal total, and the largest.
    least: f64,
    largest: f64,
    rounds_to_nearest: bool,
}

impl Step {
    fn new(UnitSum { total, terms, fraction_bits, floor, .. }: UnitSum, panel: Span) -> Self {
        let (rounds_to_nearest, fraction_bits) = (total == Format::FP16, i32::from(fraction_bits));
        let kept = if rounds_to_nearest { total.fraction_bits() } else { fraction_bits.min(total.fraction_bits()) };
        Self {
            terms: terms.into(),
            panel,
            floor: pow2(floor.into()),
            term_step: pow2(-fraction_bits),
            total_step: pow2(-kept),
            least: total.min_normal(),
            largest: total.max(),
            rounds_to_nearest,
        }
    }

    /// The exponent of a total.
    #[inline(always)]
    fn binade<S: Simd, V: SimdFloat<S, Element: Real>>(self, simd: S, x: V) -> V {
        let own = V::from_bits(x.to_bits() & splat::<S, V>(simd, f64::INFINITY).to_bits());
        own.max(splat::<S, V>(simd, self.least)).min(splat::<S, V>(simd, ABOVE_ALL))
    }

    /// The exact sum of a block, as the unit keeps it.
    #[inline(always)]
    fn finished<S: Simd, V: SimdFloat<S, Element: Real>>(self, simd: S, exact: V) -> V {
        let step = self.binade(simd, exact) * splat::<S, V>(simd, self.total_step);
        let steps = exact * reciprocal(step);
        let total = if self.rounds_to_nearest { steps.round_ties_even() } else { steps.trunc() } * step;
        let is_past = total.abs().simd_gt(splat::<S, V>(simd, self.largest));
        is_past.select(total * splat::<S, V>(simd, f64::INFINITY), total + splat::<S, V>(simd, 0.0))
    }
}

/// Of a power of two.
#[inline(always)]
fn reciprocal<S: Simd, V: SimdFloat<S, Element: Real>>(power: V) -> V {
    V::from_bits(splat::<S, V>(power.token(), pow2(f64::MAX_EXP - 1)).to_bits() - power.to_bits())
}

impl<S: Simd, V: SimdFloat<S, Element: Real>> InnerStep<S, V> for Step {
    #[inline(always)]
    fn is_ordered(self) -> bool {
        true
    }

    #[inline(always)]
    unsafe fn advance<const R: usize, const N: usize>(
        self,
        simd: S,
        totals: &mut [[V; N]; R],
        left: [isize; R],
        right: [V; N],
        position: Position,
    ) {
        let (zero, floor): (V, V) = (splat(simd, 0.0), splat(simd, self.floor));
        let (mut tops, mut scales, mut sums) = (*totals, *totals, *totals);
        macro_rules! each_total {
            (|$row:ident, $n:ident| $body:expr) => {
                for $row in 0..R {
                    for $n in 0..N {
                        $body;
                    }
                }
            };
        }
        // `$half` is 0 for the products of the values, and 1 for those of their exponents.
        macro_rules! each_product {
            ($half:literal, |$row:ident, $n:ident, $product:ident| $body:expr) => {
                for k in 0..self.terms {
                    let (mut b, at) = (right, self.panel.at(position.term * self.terms + k, $half * N * V::LEN));
                    for (n, b) in b.iter_mut().enumerate() {
                        // SAFETY: the panel holds this block.
                        *b = unsafe { load(simd, at + (n * size_of::<V>()) as isize, V::LEN) };
                    }
                    for $row in 0..R {
                        // SAFETY: the caller vouches for the block of each row.
                        let a: V = unsafe { broadcast(simd, left[$row] + k as isize * PAIR + $half * LANE) };
                        for $n in 0..N {
                            let $product = a * b[$n];
                            $body;
                        }
                    }
                }
            };
        }
        each_total!(|row, n| {
            let total = totals[row][n];
            tops[row][n] = total.simd_eq(zero).select(floor, self.binade(simd, total).max(floor))
        });
        each_product!(1, |row, n, exponent| tops[row][n] = tops[row][n].max(exponent));
        each_total!(|row, n| {
            scales[row][n] = reciprocal(tops[row][n] * splat::<S, V>(simd, self.term_step));
            sums[row][n] = (totals[row][n] * scales[row][n]).trunc()
        });
        each_product!(0, |row, n, product| sums[row][n] += (product * scales[row][n]).trunc());
        each_total!(|row, n| totals[row][n] = self.finished(simd, sums[row][n] * reciprocal(scales[row][n])));
    }
}
