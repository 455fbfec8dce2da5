//! Gathers and scatters. An index outside its axis has been reported already, and is clamped here.

use std::ops::{Add, Mul, Range};

use fearless_simd::prelude::*;
use num_complex::{Complex32, Complex64};

use super::moves::{Planes, with_size};
use crate::cpu::kernels::functions::complex;
use crate::cpu::kernels::lanes::vector::{Lane, has_fma, load, prefetch, read, store, with_lane};
use crate::cpu::kernels::lanes::{Isa, Span, Spans, Tile, dispatch};
use crate::cpu::kernels::reductions::rows::{identity, of_vectors};
use crate::cpu::kernels::rounding::recipe::Recipe;
use crate::cpu::kernels::rounding::{running, tiles};
use crate::dtype::DType;
use crate::format::ExactOp;
use crate::graph::{Combine, Update};

/// How many picked rows are on their way into cache at once.
const ROWS_AHEAD: usize = 16;

/// The stride in bytes and the length of each axis that indices pick along, and the type of those: `I32` or `I64`.
#[derive(Clone, Copy)]
pub(crate) struct PickedAxes<'a> {
    pub axes: &'a [(isize, usize)],
    pub index_type: DType,
}

/// Runs `$body` with `$I` naming the unsigned type as wide as an index.
macro_rules! with_index {
    ($picks:expr, $I:ident => $body:expr) => {
        if $picks.index_type == DType::I32 {
            type $I = u32;
            $body
        } else {
            type $I = u64;
            $body
        }
    };
}

/// The axes that indices pick along, and the spans of the indices.
#[derive(Clone, Copy)]
struct Picks<'a> {
    axes: &'a [(isize, usize)],
    index_type: DType,
    indices: Spans<'a>,
}

impl<'a> Picks<'a> {
    fn new(PickedAxes { axes, index_type }: PickedAxes<'a>, spans: Spans<'a>, first: usize) -> Self {
        Self { axes, index_type, indices: Spans { slots: &spans.slots[first..], ..spans } }
    }

    /// Whether a row of the tile is one run of the indexed tensor.
    fn picks_rows(self, indexed: Span, size: usize) -> bool {
        indexed.step == size as isize && (0..self.axes.len()).all(|axis| self.indices.get(axis).step == 0)
    }

    /// Calls `visit` with the first of each run of elements of one row, and the bytes that their indices add.
    #[inline(always)]
    unsafe fn each_run(
        self,
        span_of: impl Fn(usize) -> Span,
        positions: Range<usize>,
        mut visit: impl FnMut(usize, &[isize]),
    ) {
        const CHUNK: usize = 64;
        let mut offsets = [0; CHUNK];
        for first in positions.clone().step_by(CHUNK) {
            let offsets = &mut offsets[..CHUNK.min(positions.end - first)];
            for (axis, &(stride, len)) in self.axes.iter().enumerate() {
                let (span, keeps) = (span_of(axis), -isize::from(axis > 0));
                let add = |offset: &mut isize, index: u64| {
                    *offset = (*offset & keeps) + index.min(len as u64 - 1) as isize * stride
                };
                // SAFETY: the caller vouches for the positions.
                with_index!(self, I => unsafe {
                    let (start, offsets) = (span.at(0, first), offsets.iter_mut().enumerate());
                    if span.step == size_of::<I>() as isize {
                        offsets.for_each(|(k, offset)| add(offset, (start as *const I).add(k).read() as _));
                    } else {
                        offsets.for_each(|(k, offset)| add(offset, read::<I>(span.at(0, first + k)) as _));
                    }
                })
            }
            visit(first, offsets);
        }
    }

    /// Calls `visit` with the first of each run of rows, and the offset of each.
    #[inline(always)]
    unsafe fn each_row(self, tile: Tile, visit: impl FnMut(usize, &[isize])) {
        // SAFETY: the caller vouches for the tile.
        unsafe { self.each_run(|axis| self.indices.get(axis).transposed(), tile.rows(), visit) }
    }

    /// Calls `visit` with the row and the first column of each run of the tile, in order, and the offset of each element.
    #[inline(always)]
    unsafe fn each_in_rows(self, tile: Tile, mut visit: impl FnMut(usize, usize, &[isize])) {
        for row in tile.rows() {
            let along_row = |axis: usize| Span { start: self.indices.get(axis).at(row, 0), ..self.indices.get(axis) };
            // SAFETY: the caller vouches for the tile.
            unsafe {
                self.each_run(
                    along_row,
                    0..tile.len,
                    #[inline(always)]
                    |first, offsets| visit(row, first, offsets),
                )
            };
        }
    }

    /// Calls `visit` with the address of each picked element of `indexed`, in order, and that of its own in `other`.
    #[inline(always)]
    unsafe fn each<T, U>(self, tile: Tile, indexed: Span, other: Span, visit: impl Fn(*mut T, *mut U)) {
        let indices = self.indices.slots[..self.axes.len()].iter().map(|&slot| &self.indices.table[slot as usize]);
        let tile = tile.flattened(indices.chain([&indexed, &other]));
        // SAFETY: the caller vouches for the tile.
        unsafe {
            if let (&[(stride, len)], 0) = (self.axes, indexed.step)
                && stride == size_of::<T>() as isize
                && self.indices.get(0).step == self.index_type.size() as isize
            {
                for row in tile.rows() {
                    let (table, indices) = (indexed.at(row, 0) as *mut T, self.indices.get(0).at(row, 0));
                    let other = Span { start: other.at(row, 0), ..other };
                    with_index!(self, I => each_in_table(table, len, indices as *const I, tile.len, other, &visit));
                }
                return;
            }
            self.each_in_rows(
                tile,
                #[inline(always)]
                |row, first, offsets| {
                    for (k, offset) in (first..).zip(offsets) {
                        visit((indexed.at(row, k) + offset) as *mut T, other.at(row, k) as *mut U);
                    }
                },
            )
        }
    }
}

/// The commonest pick, by `count` dense indices into one dense table. It is out of line so that it stays scalar, which
/// is quicker than the gathers of the vector instructions.
#[inline(never)]
unsafe fn each_in_table<T, U, I: Into<u64>>(
    table: *mut T,
    len: usize,
    indices: *const I,
    count: usize,
    other: Span,
    visit: &impl Fn(*mut T, *mut U),
) {
    const UNROLLED: usize = 4;
    let one = |k: usize| {
        // SAFETY: the caller vouches for the indices, and for the table up to `len`.
        let picked = unsafe { table.add(indices.add(k).read().into().min(len as u64 - 1) as usize) };
        visit(picked, other.at(0, k) as *mut U)
    };
    for group in 0..count / UNROLLED {
        (0..UNROLLED).for_each(|k| one(group * UNROLLED + k));
    }
    (count / UNROLLED * UNROLLED..count).for_each(one);
}

pub(crate) unsafe fn gather(isa: Isa, size: usize, axes: PickedAxes, tile: Tile, spans: Spans) {
    let (source, output, picks) = (spans.get(0), spans.last(), Picks::new(axes, spans, 1));
    // SAFETY: the caller vouches for the tile, and for the picked axes from each of its elements.
    unsafe {
        if picks.picks_rows(source, size) {
            let bytes = tile.len * size;
            picks.each_row(tile, |first, offsets| {
                for (row, offset) in (first..).zip(offsets) {
                    if let Some(later) = offsets.get(row - first + ROWS_AHEAD) {
                        prefetch(source.at(row + ROWS_AHEAD, 0) + later, bytes.min(512));
                    }
                    (output.at(row, 0) as *mut u8).copy_from((source.at(row, 0) + offset) as *const u8, bytes);
                }
            });
        } else {
            with_size!(size, T => dispatch!(isa, _ => {
                picks.each(tile, source, output, #[inline(always)] |from: *mut T, to: *mut T| to.write(from.read()));
            }));
        }
    }
}

/// Combines the rows of a tile into one row of totals, which stay in registers meanwhile. The rows are picked by
/// indices, if there are any, and are dense. Unless the totals are `started`, it starts them itself.
pub(crate) unsafe fn reduce_columns(
    isa: Isa,
    (combine, started): (Combine, bool),
    dtype: DType,
    picked: PickedAxes,
    tile: Tile,
    [outer, inner]: Planes,
    spans: Spans,
) {
    let (source, totals, picks) = (spans.get(0), spans.last(), Picks::new(picked, spans, 1));
    let shift =
        |position: usize, plane: isize, cell: isize| plane * outer.stride(position) + cell * inner.stride(position);
    let mut following = [0; ROWS_AHEAD];
    macro_rules! combining {
        ($combine:expr) => {
            with_lane!(dtype, T => dispatch!(isa, simd => for plane in 0..outer.count as isize { for cell in 0..inner.count as isize {
                let indices = |axis: usize, cell: isize| {
                    let span = picks.indices.get(axis).transposed();
                    Span { start: span.start + shift(1 + axis, plane, cell), ..span }
                };
                // The first rows of the next cell are fetched during the last of this one.
                let is_followed = picks.axes.len() == 1 && cell + 1 < inner.count as isize;
                let following = &mut following[..if is_followed { tile.end.min(ROWS_AHEAD) } else { 0 }];
                if is_followed {
                    let (next, bytes) = (indices(0, cell + 1), picks.axes[0].0);
                    (0..).zip(&mut *following).for_each(|(row, offset)| *offset = with_index!(picks, I => read::<I>(next.at(0, row)) as isize).wrapping_mul(bytes));
                }
                picks.each_run(|axis| indices(axis, cell), tile.rows(), #[inline(always)] |first, offsets| {
                    let following = if first + offsets.len() == tile.end { &following[..] } else { &[] };
                    let source = Span { start: source.at(first, 0) + shift(0, plane, cell), ..source };
                    let totals = (totals.start + shift(spans.slots.len() - 1, plane, cell), first > 0 || started);
                    combine_rows::<S, T>(simd, $combine, source, [offsets, following], totals, tile.len);
                });
            }}))
        };
    }
    // SAFETY: the caller vouches for the tile in each plane, and for the picked axes from each of its rows.
    unsafe { if combine == Combine::Sum { combining!(Combine::Sum) } else { combining!(combine) } }
}

#[inline(always)]
unsafe fn combine_rows<S: Simd, T: Lane>(
    simd: S,
    combine: Combine,
    source: Span,
    [offsets, following]: [&[isize]; 2],
    (totals, is_started): (isize, bool),
    len: usize,
) {
    let (lanes, mut column, lead) = (T::Vector::<S>::LEN, 0, offsets.len().min(ROWS_AHEAD));
    macro_rules! vectors {
        ($count:literal, $count_left:expr) => {{
            let left = |k: usize| usize::saturating_sub($count_left, k * lanes);
            let at = |start: isize, k: usize| start + ((column + k * lanes) * size_of::<T>()) as isize;
            let mut held = [T::Vector::<S>::splat(simd, identity(combine)); $count];
            // SAFETY: the caller vouches for `len` elements of the totals and of each row.
            unsafe {
                for (row, offset) in offsets.iter().enumerate() {
                    let start = source.at(row, 0) + offset;
                    let later = offsets.get(row + lead).or_else(|| following.get(row + lead - offsets.len()));
                    if let Some(&later) = later.filter(|_| source.row == 0) {
                        prefetch(at(source.start, 0).wrapping_add(later), $count * size_of::<T::Vector<S>>());
                    }
                    source.look_ahead(at(start, 0), $count * size_of::<T::Vector<S>>());
                    for (k, total) in held.iter_mut().enumerate() {
                        *total = of_vectors(combine, *total, load(simd, at(start, k), left(k)));
                    }
                }
                // The earlier total comes last, so that it is rounded once and not for each row.
                for (k, mut total) in held.into_iter().enumerate() {
                    if is_started {
                        total = of_vectors(combine, load(simd, at(totals, k), left(k)), total);
                    }
                    store(at(totals, k), left(k), total);
                }
            }
            column += $count * lanes;
        }};
    }
    while const { has_fma::<S>() } && column + 8 * lanes <= len {
        vectors!(8, 8 * lanes);
    }
    // Several vectors at once hide the latency of each step, even if the last of them are short or empty.
    while column + lanes < len {
        vectors!(4, len - column);
    }
    while column < len {
        vectors!(1, len - column);
    }
}

pub(crate) unsafe fn scatter(isa: Isa, update: Update, dtype: DType, axes: PickedAxes, tile: Tile, spans: Spans) {
    let ([values, draws], target, picks) = (spans.first(), spans.last(), Picks::new(axes, spans, 2));
    let by_rows = picks.picks_rows(target, dtype.size());
    macro_rules! each {
        ($type:ty, $combine:expr) => {
            dispatch!(isa, _ => update_each::<$type, $type>(picks, tile, values, target, by_rows && values.step != 0, $combine))
        };
    }
    let quotient = |a: Complex64, b: Complex64| {
        let [re, im] = complex::scaled_div([a.re, a.im, b.re, b.im]);
        Complex64::new(re, im)
    };
    // SAFETY: the caller vouches for the tile, and for the picked axes from each of its elements.
    unsafe {
        match (update, dtype) {
            (Update::Set, _) => with_size!(dtype.size(), T => each!(T, |_, new| new)),
            (Update::RoundedAdd(chop), _) => {
                let recipe = &Recipe::exact(ExactOp::Add, chop, dtype);
                let from =
                    |row: usize, k: usize| [values, draws, target].map(|span| Span { start: span.at(row, k), ..span });
                if by_rows {
                    picks.each_row(tile, |first, offsets| {
                        for (row, offset) in (first..).zip(offsets) {
                            let [value, draw, total] = from(row, 0);
                            let total = Span { start: total.start + offset, ..total };
                            let spans = [value, total, total, draw, total];
                            tiles::round_spans(isa, recipe, dtype, &Tile::new(1, tile.len), &spans);
                        }
                    });
                } else {
                    picks.each_in_rows(tile, |row, first, offsets| {
                        running::add_at(isa, recipe, dtype, offsets, from(row, first))
                    });
                }
            }
            (Update::Add, DType::I64) => each!(i64, i64::wrapping_add),
            (Update::Add, DType::F32) => each!(f32, Add::add),
            (Update::Add, DType::F64) => each!(f64, Add::add),
            (Update::Add, DType::C64) => each!(Complex32, Add::add),
            (Update::Add, _) => each!(Complex64, Add::add),
            (Update::Mul, DType::I64) => each!(i64, i64::wrapping_mul),
            (Update::Mul, DType::F32) => each!(f32, Mul::mul),
            (Update::Mul, DType::F64) => each!(f64, Mul::mul),
            (Update::Mul, DType::C64) => each!(Complex32, Mul::mul),
            (Update::Mul, _) => each!(Complex64, Mul::mul),
            (Update::Div, DType::F32) => each!(f32, |a, b| a / b),
            (Update::Div, DType::F64) => each!(f64, |a, b| a / b),
            (Update::Div, DType::C64) => each!(Complex32, |a, b| {
                let wide = quotient(Complex64::new(a.re.into(), a.im.into()), Complex64::new(b.re.into(), b.im.into()));
                Complex32::new(wide.re as f32, wide.im as f32)
            }),
            (Update::Div, _) => each!(Complex64, quotient),
        }
    }
}

pub(crate) unsafe fn scatter_wide(isa: Isa, dtype: DType, axes: PickedAxes, tile: Tile, spans: Spans) {
    let (values, target, picks) = (spans.get(0), spans.last(), Picks::new(axes, spans, 2));
    let by_rows = picks.picks_rows(target, 2 * dtype.size()) && values.step != 0;
    let add_real = |sum: f64, x: f32| sum + f64::from(x);
    let add_complex = |sum: Complex64, z: Complex32| sum + Complex64::new(z.re.into(), z.im.into());
    // SAFETY: the caller vouches for the tile, and for the picked axes from each of its elements.
    unsafe {
        if dtype.is_complex() {
            dispatch!(isa, _ => update_each(picks, tile, values, target, by_rows, add_complex));
        } else {
            dispatch!(isa, _ => update_each(picks, tile, values, target, by_rows, add_real));
        }
    }
}

#[inline(always)]
unsafe fn update_each<T: Copy, U: Copy>(
    picks: Picks,
    tile: Tile,
    values: Span,
    target: Span,
    by_rows: bool,
    combine: impl Fn(T, U) -> T,
) {
    const CHUNK: usize = 16;
    // SAFETY: the caller vouches for the tile, and for the picked axes from each of its elements.
    unsafe {
        if !by_rows {
            return picks.each(
                tile,
                target,
                values,
                #[inline(always)]
                |total: *mut T, value: *mut U| total.write(combine(total.read(), value.read())),
            );
        }
        picks.each_row(
            tile,
            #[inline(always)]
            |first, offsets| {
                for (row, offset) in (first..).zip(offsets) {
                    let (totals, values) = ((target.at(row, 0) + offset) as *mut T, values.at(row, 0) as *const U);
                    prefetch(values as isize + 4096, size_of::<U>() * tile.len.min(256));
                    // Whole arrays become vectors with no test of whether the two overlap.
                    let whole = tile.len / CHUNK * CHUNK;
                    for k in (0..whole).step_by(CHUNK) {
                        let (mut old, new) =
                            (totals.add(k).cast::<[T; CHUNK]>().read(), values.add(k).cast::<[U; CHUNK]>().read());
                        (0..CHUNK).for_each(|k| old[k] = combine(old[k], new[k]));
                        totals.add(k).cast::<[T; CHUNK]>().write(old);
                    }
                    (whole..tile.len)
                        .for_each(|k| totals.add(k).write(combine(totals.add(k).read(), values.add(k).read())));
                }
            },
        );
    }
}
