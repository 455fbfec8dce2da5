//! Arithmetic on complex numbers as they lie in memory, with their parts side by side.

use fearless_simd::prelude::*;

use crate::cpu::kernels::lanes::vector::{Lane, Real, load, patch, read, splat, with_real};
use crate::cpu::kernels::lanes::{Isa, Span, Tile, dispatch};
use crate::dtype::DType;
use crate::graph::Elementwise;

/// `op` is one of `+ - * /`.
pub(crate) unsafe fn compute(isa: Isa, op: Elementwise, dtype: DType, tile: Tile, spans: [Span; 3]) {
    macro_rules! each {
        (|$parts:pat_param| $result:expr) => {
            with_real!(dtype, T => dispatch!(isa, simd => {
                // SAFETY: the caller's contract is passed on.
                unsafe { map_parts(simd, tile, spans, #[inline(always)] |$parts: [<T as Lane>::Vector<S>; 4]| $result) }
            }))
        };
    }
    match op {
        Elementwise::Add => each!(|[a, b, c, d]| [a + c, b + d]),
        Elementwise::Sub => each!(|[a, b, c, d]| [a - c, b - d]),
        Elementwise::Mul => each!(|[a, b, c, d]| [a * c - b * d, a * d + b * c]),
        _ => each!(|parts| divide(parts)),
    }
}

/// Maps the parts of two numbers to those of one. Each span's step is one number, or 0 for an input.
#[inline(always)]
unsafe fn map_parts<S: Simd, V: SimdFloat<S>>(
    simd: S,
    tile: Tile,
    spans: [Span; 3],
    function: impl Fn([V; 4]) -> [V; 2],
) {
    let (tile, width) = (tile.flattened(spans.iter()), size_of::<V>() as isize);
    for row in tile.rows() {
        let (mut places, mut left) = ([spans[0].at(row, 0), spans[1].at(row, 0), spans[2].at(row, 0)], tile.len);
        macro_rules! numbers {
            ($count:expr) => {{
                let (mut parts, counts) =
                    ([V::splat(simd, Default::default()); 4], [2 * $count, usize::saturating_sub(2 * $count, V::LEN)]);
                // SAFETY: the numbers are inside the tile, which the caller vouches for.
                unsafe {
                    for k in 0..2 {
                        (parts[2 * k], parts[2 * k + 1]) = if spans[k].step == 0 {
                            let [re, im] = read(places[k]);
                            (V::splat(simd, re), V::splat(simd, im))
                        } else {
                            spans[k].look_ahead(places[k], 2 * size_of::<V>());
                            load::<S, V>(simd, places[k], counts[0]).deinterleave(load::<S, V>(
                                simd,
                                places[k] + width,
                                counts[1],
                            ))
                        };
                    }
                    let [re, im] = function(parts);
                    let (low, high) = re.interleave(im);
                    spans[2].put(places[2], counts[0], low);
                    spans[2].put(places[2] + width, counts[1], high);
                }
            }};
        }
        while left >= V::LEN {
            numbers!(V::LEN);
            for k in 0..3 {
                places[k] += spans[k].step * V::LEN as isize;
            }
            left -= V::LEN;
        }
        if left > 0 {
            numbers!(left);
        }
    }
}

/// `(a + bi) / (c + di)` by the plain formula, and with scaling in the lanes where that leaves the range.
#[inline(always)]
fn divide<S: Simd, V: SimdFloat<S, Element: Real>>(parts @ [a, b, c, d]: [V; 4]) -> [V; 2] {
    let simd = a.token();
    let bound = crate::format::pow2(-V::Element::MIN_EXPONENT / 3);
    let (low, high, zero): (V, V, V) = (splat(simd, 1.0 / bound), splat(simd, bound), splat(simd, 0.0));
    let (top, bottom, norm) = (a.abs() + b.abs(), c.abs() + d.abs(), c * c + d * d);
    let is_safe = (top + bottom).simd_lt(high) & bottom.simd_gt(low) & (top.simd_gt(low) | top.simd_eq(zero));
    let part = |k: usize| move |parts: [V::Element; 4]| Real::of(scaled_div(parts.map(Real::get))[k]);
    // Lanes past the end of a row hold 0 / 0, which needs no scaling either.
    let is_doubtful = !is_safe & !(top + bottom).simd_eq(zero);
    let [re, im] = [(a * c + b * d) / norm, (b * c - a * d) / norm];
    if is_doubtful.any_true() {
        [patch(is_doubtful, re, parts, &part(0)), patch(is_doubtful, im, parts, &part(1))]
    } else {
        [re, im]
    }
}

/// Smith's division, whose infinities and NaNs are NumPy's, on operands scaled to near 1.
pub(crate) fn scaled_div([a, b, c, d]: [f64; 4]) -> [f64; 2] {
    if c == 0.0 && d == 0.0 {
        return [a / c.abs(), b / c.abs()];
    }
    let exponent = |x: f64, y: f64| {
        Some(x.abs().max(y.abs())).filter(|size| size.is_finite()).map_or(0, |size| libm::frexp(size).1)
    };
    let (top, bottom) = (exponent(a, b), exponent(c, d));
    let [a, b, c, d] = [(a, top), (b, top), (c, bottom), (d, bottom)].map(|(x, shift)| libm::scalbn(x, -shift));
    let parts = if c.abs() >= d.abs() {
        let ratio = d / c;
        [a + b * ratio, b - a * ratio].map(|part| part / (c + d * ratio))
    } else {
        let ratio = c / d;
        [a * ratio + b, b * ratio - a].map(|part| part / (d + c * ratio))
    };
    parts.map(|part| libm::scalbn(part, top - bottom))
}
