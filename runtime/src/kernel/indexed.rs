//! Gathers and scatters. An index outside its axis has been reported already, and is clamped here.

use std::ops::{Add, Mul};

use num_complex::{Complex32, Complex64};

use super::moves::with_size;
use super::vector::{read, write};
use super::{Isa, Span, Spans, Tile, dispatch, exact, functions};
use crate::dtype::DType;
use crate::format::ExactOp;
use crate::graph::Update;

/// The axes that indices pick along, and the spans of the indices.
#[derive(Clone, Copy)]
struct Picks<'a> {
    axes: &'a [(isize, usize)],
    indices: Spans<'a>,
}

impl<'a> Picks<'a> {
    fn new(axes: &'a [(isize, usize)], spans: Spans<'a>, first: usize) -> Self {
        Self { axes, indices: Spans { slots: &spans.slots[first..], ..spans } }
    }

    /// Whether a row of the tile is one run of the indexed tensor.
    fn picks_rows(self, indexed: Span, size: usize) -> bool {
        indexed.step == size as isize && (0..self.axes.len()).all(|axis| self.indices.get(axis).step == 0)
    }

    /// The bytes that the indices add to an element's address.
    #[inline(always)]
    unsafe fn offset(self, row: usize, column: usize) -> isize {
        let offsets = self.axes.iter().enumerate().map(|(axis, &(stride, len))| {
            // SAFETY: the caller vouches for the position.
            let index: u64 = unsafe { read(self.indices.get(axis).at(row, column)) };
            index.min(len as u64 - 1) as isize * stride
        });
        offsets.sum()
    }

    /// Calls `visit` with each position of the tile, in order, and its offset.
    #[inline(always)]
    unsafe fn each(self, tile: Tile, mut visit: impl FnMut(usize, usize, isize)) {
        const CHUNK: usize = 128;
        let mut offsets = [0; CHUNK];
        for row in tile.rows() {
            for first in (0..tile.len).step_by(CHUNK) {
                let offsets = &mut offsets[..CHUNK.min(tile.len - first)];
                offsets.fill(0);
                for (axis, &(stride, len)) in self.axes.iter().enumerate() {
                    let span = self.indices.get(axis);
                    let indices = span.at(row, first) as *const u64;
                    let scaled = |index: u64| index.min(len as u64 - 1) as isize * stride;
                    // SAFETY: the caller vouches for the tile, where indices have a step of 0 or one element.
                    unsafe {
                        if span.step == 0 {
                            let shared = scaled(indices.read());
                            offsets.iter_mut().for_each(|offset| *offset += shared);
                        } else {
                            offsets
                                .iter_mut()
                                .enumerate()
                                .for_each(|(k, offset)| *offset += scaled(indices.add(k).read()));
                        }
                    }
                }
                offsets.iter().enumerate().for_each(|(k, &offset)| visit(row, first + k, offset));
            }
        }
    }
}

#[inline(always)]
fn prefetch(at: isize, bytes: usize) {
    #[cfg(target_arch = "x86_64")]
    for line in (0..bytes.min(1024) as isize).step_by(64) {
        // SAFETY: a prefetch reads nothing, so any address will do.
        unsafe { std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>((at + line) as _) };
    }
    let _ = (at, bytes);
}

pub(super) unsafe fn gather(isa: Isa, size: usize, axes: &[(isize, usize)], tile: Tile, spans: Spans) {
    const ROWS_AHEAD: usize = 8;
    let (source, output, picks) = (spans.get(0), spans.last(), Picks::new(axes, spans, 1));
    // SAFETY: the caller vouches for the tile, and for the picked axes from each of its elements.
    unsafe {
        if picks.picks_rows(source, size) {
            let (bytes, start) = (tile.len * size, |row| source.at(row, 0) + picks.offset(row, 0));
            for row in tile.first..tile.end + ROWS_AHEAD {
                if row < tile.end {
                    prefetch(start(row), bytes);
                }
                if let Some(row) = row.checked_sub(ROWS_AHEAD).filter(|&row| row >= tile.first) {
                    (output.at(row, 0) as *mut u8).copy_from(start(row) as *const u8, bytes);
                }
            }
        } else {
            with_size!(size, T => dispatch!(isa, _ => {
                picks.each(tile, #[inline(always)] |row, k, offset| write::<T>(output.at(row, k), read(source.at(row, k) + offset)));
            }));
        }
    }
}

pub(super) unsafe fn scatter(
    isa: Isa,
    update: Update,
    dtype: DType,
    axes: &[(isize, usize)],
    tile: Tile,
    spans: Spans,
) {
    let ([values, draws], target, picks) = (spans.first(), spans.last(), Picks::new(axes, spans, 2));
    let by_rows = picks.picks_rows(target, dtype.size());
    macro_rules! each {
        ($type:ty, $combine:expr) => {
            dispatch!(isa, _ => update_each::<$type>(picks, tile, values, target, by_rows && values.step != 0, $combine))
        };
    }
    let quotient = |a: Complex64, b: Complex64| {
        let [re, im] = functions::scaled_div([a.re, a.im, b.re, b.im]);
        Complex64::new(re, im)
    };
    // SAFETY: the caller vouches for the tile, and for the picked axes from each of its elements.
    unsafe {
        match (update, dtype) {
            (Update::Set, _) => with_size!(dtype.size(), T => each!(T, |_, new| new)),
            (Update::RoundedAdd(chop), _) => {
                let add = |row, k, offset: isize, len| {
                    let [total, value, draw] =
                        [target, values, draws].map(|span| Span { start: span.at(row, k), ..span });
                    let total = Span { start: total.start + offset, step: dtype.size() as isize, ..total };
                    exact::compute_spans(
                        isa,
                        ExactOp::Add,
                        chop,
                        dtype,
                        Tile::new(1, len),
                        [total, value, value, draw],
                        total,
                    );
                };
                if by_rows {
                    tile.rows().for_each(|row| add(row, 0, picks.offset(row, 0), tile.len));
                } else {
                    picks.each(tile, |row, k, offset| add(row, k, offset, 1));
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

#[inline(always)]
unsafe fn update_each<T>(
    picks: Picks,
    tile: Tile,
    values: Span,
    target: Span,
    by_rows: bool,
    combine: impl Fn(T, T) -> T,
) {
    // SAFETY: the caller vouches for the tile, and for the picked axes from each of its elements.
    unsafe {
        if !by_rows {
            return picks.each(
                tile,
                #[inline(always)]
                |row, k, offset| {
                    let at = target.at(row, k) + offset;
                    write(at, combine(read(at), read(values.at(row, k))));
                },
            );
        }
        for row in tile.rows() {
            let (totals, values) =
                ((target.at(row, 0) + picks.offset(row, 0)) as *mut T, values.at(row, 0) as *const T);
            for k in 0..tile.len {
                totals.add(k).write(combine(totals.add(k).read(), values.add(k).read()));
            }
        }
    }
}
