//! Vectors of the three lane types, and the loop that maps a function over tiles.

use std::ops::Neg;

use fearless_simd::prelude::*;

use super::tile::{Span, Tile};
use crate::dtype::Element;
use crate::format::pow2;

/// A type that arithmetic runs in.
pub(crate) trait Lane: SimdElement + Element {
    type Vector<S: Simd>: SimdBase<S, Element = Self> + Neg<Output = Self::Vector<S>>;
    const LOWEST: Self;
    const HIGHEST: Self;

    fn of_count(count: usize) -> Self;
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

/// `f32` or `f64`.
pub(crate) trait Real: Lane + SimdFloatElement {
    const FRACTION_BITS: i32;
    const MIN_EXPONENT: i32;

    fn of(value: f64) -> Self;
    fn get(self) -> f64;
}

/// A vector of `f32` or `f64`.
pub(crate) trait Float<S: Simd>: SimdFloat<S, Element: Real> {
    const FRACTION_BITS: u32 = <Self::Element as Real>::FRACTION_BITS as u32;
    const MIN_NORMAL: f64 = pow2(<Self::Element as Real>::MIN_EXPONENT);
    /// Adding this leaves a small number's nearest integer in the low bits.
    const SHIFTER: f64 = 1.5 * pow2(<Self::Element as Real>::FRACTION_BITS);
}

impl<S: Simd, V: SimdFloat<S, Element: Real>> Float<S> for V {}

macro_rules! real {
    ($type:ident, $vector:ident) => {
        impl Lane for $type {
            type Vector<S: Simd> = S::$vector;
            const LOWEST: Self = Self::NEG_INFINITY;
            const HIGHEST: Self = Self::INFINITY;

            #[inline(always)]
            fn of_count(count: usize) -> Self {
                count as Self
            }

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self + other
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                self * other
            }
        }

        impl Real for $type {
            const FRACTION_BITS: i32 = $type::MANTISSA_DIGITS as i32 - 1;
            const MIN_EXPONENT: i32 = $type::MIN_EXP - 1;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn get(self) -> f64 {
                self.into()
            }
        }
    };
}

real!(f32, f32s);
real!(f64, f64s);

impl Lane for i64 {
    type Vector<S: Simd> = S::i64s;
    const LOWEST: Self = Self::MIN;
    const HIGHEST: Self = Self::MAX;

    #[inline(always)]
    fn of_count(count: usize) -> Self {
        count as Self
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        self.wrapping_add(other)
    }

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        self.wrapping_mul(other)
    }
}

/// Runs `$body` with `$T` naming the lane type of a dtype.
macro_rules! with_lane {
    ($dtype:expr, $T:ident => $body:expr) => {
        match $dtype {
            $crate::dtype::DType::I64 => {
                type $T = i64;
                $body
            }
            real => $crate::cpu::kernels::lanes::vector::with_real!(real, $T => $body),
        }
    };
}

/// Runs `$body` with `$T` naming `f32` or `f64`, the type of a dtype or of its parts.
macro_rules! with_real {
    ($dtype:expr, $T:ident => $body:expr) => {
        if $dtype.real() == $crate::dtype::DType::F32 {
            type $T = f32;
            $body
        } else {
            type $T = f64;
            $body
        }
    };
}

/// `$result` for each of the vectors, which the named arrays stand for.
macro_rules! each {
    (|$first:ident $(, $other:ident)*| $result:expr) => {{
        let mut results = $first;
        for k in 0..results.len() {
            let ($first, $($other,)*) = ($first[k], $($other[k],)*);
            results[k] = $result;
        }
        results
    }};
}

pub(crate) use {each, with_lane, with_real};

/// Whether there are 32 vector registers, and not 16.
pub(crate) const fn has_many_registers<S: Simd>() -> bool {
    size_of::<S::f32s>() == 64 || cfg!(target_arch = "aarch64")
}

/// Whether part of a vector is as quick to load and store as the whole.
pub(crate) const fn has_masks<S: Simd>() -> bool {
    size_of::<S::f32s>() == 64
}

/// How many vectors take each step of a long formula together. With no optimiser they would overflow the stack, and
/// with no FMA, which every recent CPU has, they would add much to the build for little.
pub(crate) const fn group_size<S: Simd>() -> usize {
    match (cfg!(unoptimised) || !has_fma::<S>(), has_many_registers::<S>()) {
        (true, _) => 1,
        (false, true) => 4,
        (false, false) => 2,
    }
}

pub(crate) const fn has_fma<S: Simd>() -> bool {
    size_of::<S::f32s>() > 16 || cfg!(target_arch = "aarch64")
}

#[inline(always)]
pub(crate) fn splat<S: Simd, V: SimdFloat<S, Element: Real>>(simd: S, value: f64) -> V {
    V::splat(simd, Real::of(value))
}

/// The mask of the first `count` lanes, which are at most all.
#[inline(always)]
pub(crate) fn first_lanes<S: Simd, V: SimdBase<S>>(simd: S, count: usize) -> V::Mask {
    V::Mask::from_bitmask(simd, (1 << count) - 1)
}

/// The greater of two; NaN if either is.
#[inline(always)]
pub(crate) fn maximum<S: Simd, V: SimdBase<S>>(a: V, b: V) -> V {
    // The instruction gives its second operand if either is NaN.
    a.simd_eq(a).select(if cfg!(target_arch = "x86_64") { a.max(b) } else { a.simd_gt(b).select(a, b) }, a)
}

/// The lesser of two; NaN if either is.
#[inline(always)]
pub(crate) fn minimum<S: Simd, V: SimdBase<S>>(a: V, b: V) -> V {
    a.simd_eq(a).select(if cfg!(target_arch = "x86_64") { a.min(b) } else { a.simd_lt(b).select(a, b) }, a)
}

/// Recomputes the lanes of `mask` one by one. The others are untouched, so no lane depends on its neighbours.
#[inline(always)]
pub(crate) fn patch<S: Simd, V: SimdBase<S>, const N: usize>(
    mask: V::Mask,
    result: V,
    operands: [V; N],
    redo: &dyn Fn([V::Element; N]) -> V::Element,
) -> V {
    #[cold]
    #[inline(never)]
    fn each<S: Simd, V: SimdBase<S>, const N: usize>(
        lanes: u64,
        result: &mut V,
        operands: &[V; N],
        redo: &dyn Fn([V::Element; N]) -> V::Element,
    ) {
        for lane in (0..V::LEN).filter(|lane| lanes >> lane & 1 == 1) {
            result[lane] = redo(operands.map(|operand| operand[lane]));
        }
    }
    if mask.any_true() {
        let (mut result, operands) = (result, operands);
        each(mask.to_bitmask(), &mut result, &operands, redo);
        return result;
    }
    result
}

/// Reads `count` elements, at most a vector of them; the other lanes are 0.
#[inline(always)]
pub(crate) unsafe fn load<S: Simd, V: SimdBase<S>>(simd: S, at: isize, count: usize) -> V {
    // SAFETY: the caller vouches for `count` elements.
    unsafe {
        if count >= V::LEN {
            V::load_array(simd, (at as *const V::Array).read_unaligned())
        } else {
            load_part(simd, at, count)
        }
    }
}

/// As `load`, with no branch on a `count` of up to a vector.
#[inline(always)]
pub(crate) unsafe fn load_part<S: Simd, V: SimdBase<S>>(simd: S, at: isize, count: usize) -> V {
    // SAFETY: the caller vouches for `count` elements. Masked lanes are not touched, and the vector's width
    // shows which instructions `S` proves.
    unsafe {
        let bytes = count * size_of::<V::Element>();
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::x86_64::{_mm256_maskload_ps, _mm512_maskz_loadu_ps};
            use std::mem::transmute_copy;
            match size_of::<V>() {
                64 => return transmute_copy(&_mm512_maskz_loadu_ps(avx512_mask(bytes), at as _)),
                32 => return transmute_copy(&_mm256_maskload_ps(at as _, avx2_mask(bytes))),
                _ => {}
            }
        }
        let mut vector = V::splat(simd, Default::default());
        (at as *const u8).copy_to_nonoverlapping(vector.as_mut_slice().as_mut_ptr().cast(), bytes);
        vector
    }
}

/// As `load`, for a `count` of up to a vector, and with no branch on it where a mask costs nothing.
#[inline(always)]
pub(crate) unsafe fn load_masked<S: Simd, V: SimdBase<S>>(simd: S, at: isize, count: usize) -> V {
    // SAFETY: the caller's contract is passed on.
    unsafe { if const { has_masks::<S>() } { load_part(simd, at, count) } else { load(simd, at, count) } }
}

/// Writes the first `count` lanes, or all if there are fewer.
#[inline(always)]
pub(crate) unsafe fn store<S: Simd, V: SimdBase<S>>(at: isize, count: usize, vector: V) {
    // SAFETY: as in `load`.
    unsafe {
        if count >= V::LEN {
            (at as *mut V::Array).write_unaligned(vector.to_array())
        } else if const { has_masks::<S>() } || count > 0 {
            store_part(at, count, vector)
        }
    }
}

/// As `store`, for a `count` of up to a vector, and with no branch on it where a mask costs nothing.
#[inline(always)]
pub(crate) unsafe fn store_part<S: Simd, V: SimdBase<S>>(at: isize, count: usize, vector: V) {
    // SAFETY: as in `load_part`.
    unsafe {
        let bytes = count * size_of::<V::Element>();
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::x86_64::_mm512_mask_storeu_ps;
            use std::mem::transmute_copy;
            match size_of::<V>() {
                64 => return _mm512_mask_storeu_ps(at as _, avx512_mask(bytes), transmute_copy(&vector)),
                32 => return store_in_pieces(at, bytes, transmute_copy(&vector)),
                _ => {}
            }
        }
        let lanes = vector.to_array();
        (at as *mut u8).copy_from_nonoverlapping(lanes.as_ref().as_ptr().cast(), bytes);
    }
}

/// Writes the first `bytes` of a vector. AVX2's masked store is microcode on AMD's CPUs, and several times slower.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn store_in_pieces(at: isize, bytes: usize, vector: std::arch::x86_64::__m256) {
    use std::arch::x86_64::*;
    // SAFETY: the caller vouches for the bytes and for AVX2.
    unsafe {
        let (mut at, mut rest) = (at as *mut f32, _mm256_castps256_ps128(vector));
        if bytes >= 32 {
            return _mm256_storeu_ps(at, vector);
        }
        if bytes & 16 != 0 {
            _mm_storeu_ps(at, rest);
            (at, rest) = (at.add(4), _mm256_extractf128_ps::<1>(vector));
        }
        if bytes & 8 != 0 {
            at.cast::<f64>().write_unaligned(_mm_cvtsd_f64(_mm_castps_pd(rest)));
            (at, rest) = (at.add(2), _mm_movehl_ps(rest, rest));
        }
        if bytes & 4 != 0 {
            at.write_unaligned(_mm_cvtss_f32(rest));
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn avx512_mask(bytes: usize) -> u16 {
    ((1u32 << (bytes / 4)) - 1) as u16
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn avx2_mask(bytes: usize) -> std::arch::x86_64::__m256i {
    const WINDOW: [i32; 16] = [-1, -1, -1, -1, -1, -1, -1, -1, 0, 0, 0, 0, 0, 0, 0, 0];
    // SAFETY: the eight integers lie inside the window.
    unsafe { WINDOW.as_ptr().add(8 - (bytes / 4).min(8)).cast::<std::arch::x86_64::__m256i>().read_unaligned() }
}

/// Starts to bring these bytes into cache.
#[inline(always)]
pub(crate) fn prefetch(at: isize, bytes: usize) {
    #[cfg(target_arch = "x86_64")]
    for line in 0..bytes.div_ceil(64) as isize {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};

        // SAFETY: a prefetch reads nothing, so any address will do.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(at.wrapping_add(64 * line) as _) };
    }
    let _ = (at, bytes);
}

/// Reads `count` elements of a span from `at`, or its one value if its step is 0.
#[inline(always)]
pub(crate) unsafe fn fetch<S: Simd, V: SimdBase<S>>(simd: S, at: isize, step: isize, count: usize) -> V {
    // SAFETY: the caller vouches for the elements.
    unsafe { if step == 0 { V::splat(simd, read(at)) } else { load(simd, at, count) } }
}

#[inline(always)]
pub(crate) unsafe fn read<T>(at: isize) -> T {
    // SAFETY: the caller vouches for the element.
    unsafe { (at as *const T).read() }
}

#[inline(always)]
pub(crate) unsafe fn write<T>(at: isize, value: T) {
    // SAFETY: the caller vouches for the element.
    unsafe { (at as *mut T).write(value) }
}

/// Maps `function` over a tile, a vector at a time. Each span's step is one element, or 0 for an input.
#[inline(always)]
pub(crate) unsafe fn map_vectors<S: Simd, V: SimdBase<S>, const N: usize, const M: usize>(
    simd: S,
    tile: Tile,
    inputs: [Span; N],
    outputs: [Span; M],
    function: impl Fn([V; N]) -> [V; M],
) {
    let (tile, zero) = (tile.flattened(inputs.iter().chain(&outputs)), V::splat(simd, Default::default()));
    let (mut repeated, width) = ([zero; N], size_of::<V>() as isize);
    for row in tile.rows() {
        // An input with one value is read from a vector of it, so that the loop need not tell the two kinds apart.
        let mut cursors = [(0, 0); N];
        for k in 0..N {
            cursors[k] = (inputs[k].at(row, 0), width);
            if inputs[k].step == 0 {
                // SAFETY: the position is inside the tile, which the caller vouches for.
                repeated[k] = V::splat(simd, unsafe { read(cursors[k].0) });
                cursors[k] = (&raw const repeated[k] as isize, 0);
            }
        }
        let (mut count, mut offset) = (tile.len, 0);
        while count > 0 {
            let mut operands = [zero; N];
            // SAFETY: as above, for each of the `count` positions that are left.
            unsafe {
                if count >= V::LEN {
                    for k in 0..N {
                        inputs[k].look_ahead(cursors[k].0, 1);
                        operands[k] = load(simd, cursors[k].0, V::LEN);
                    }
                } else {
                    for k in 0..N {
                        operands[k] = load(simd, cursors[k].0, count);
                    }
                }
                let results = function(operands);
                for k in 0..M {
                    outputs[k].put(outputs[k].at(row, 0) + offset, count, results[k]);
                }
            }
            for (at, step) in &mut cursors {
                *at += *step;
            }
            (count, offset) = (count.saturating_sub(V::LEN), offset + width);
        }
    }
}

/// As [`map_vectors`] with one input, for a function that takes `N` vectors through each of its steps together.
#[inline(always)]
pub(crate) unsafe fn map_groups<S: Simd, V: SimdBase<S>, const N: usize>(
    simd: S,
    tile: Tile,
    [input, output]: [Span; 2],
    function: impl Fn([V; N]) -> [V; N],
) {
    let tile = tile.flattened([&input, &output].into_iter());
    for row in tile.rows() {
        for column in (0..tile.len).step_by(N * V::LEN) {
            let (from, to, count) = (input.at(row, column), output.at(row, column), tile.len - column);
            let left = |k: usize| count.saturating_sub(k * V::LEN);
            // SAFETY: no more than is left of the row is touched.
            unsafe {
                // Spare lanes repeat a value, so that they do not look unusual to the function.
                let mut x = [V::splat(simd, read(from)); N];
                if input.step != 0 && count >= N * V::LEN {
                    input.look_ahead(from, N * size_of::<V>());
                    for (k, x) in x.iter_mut().enumerate() {
                        *x = load(simd, from + (k * size_of::<V>()) as isize, V::LEN);
                    }
                } else if input.step != 0 {
                    for (k, x) in x.iter_mut().enumerate() {
                        let own: V = load(simd, from + (k * size_of::<V>()) as isize, left(k));
                        *x = first_lanes::<S, V>(simd, left(k).min(V::LEN)).select(own, *x);
                    }
                }
                for (k, result) in function(x).into_iter().enumerate() {
                    output.put(to + (k * size_of::<V>()) as isize, left(k), result);
                }
            }
        }
    }
}

/// Maps `function` over a tile, an element at a time, for any steps.
#[inline(always)]
pub(crate) unsafe fn map_scalars<T, U, const N: usize>(
    tile: Tile,
    inputs: [Span; N],
    output: Span,
    function: impl Fn([T; N]) -> U,
) {
    let tile = tile.flattened(inputs.iter().chain([&output]));
    let (from, to) = (size_of::<T>() as isize, size_of::<U>() as isize);
    let is_dense = output.step == to && inputs.iter().all(|input| input.step == from);
    for row in tile.rows() {
        let (starts, start) = (inputs.map(|input| input.at(row, 0)), output.at(row, 0));
        // SAFETY: the positions are inside the tile, which the caller vouches for.
        unsafe {
            if is_dense {
                // Steps that the compiler knows let it vectorise.
                for k in 0..tile.len {
                    (start as *mut U).add(k).write(function(starts.map(|at| (at as *const T).add(k).read())));
                }
            } else {
                for k in 0..tile.len {
                    write(output.at(row, k), function(inputs.map(|input| read(input.at(row, k)))));
                }
            }
        }
    }
}
