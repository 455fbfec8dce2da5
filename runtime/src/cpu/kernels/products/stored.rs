//! Reads vectors of an operand in the type that it is stored in.

use std::mem::transmute_copy;

use fearless_simd::prelude::*;
use half::f16;
use half::slice::HalfFloatSliceExt;

use crate::cpu::kernels::lanes::vector::{load, read};

pub(super) trait Stored {
    /// The bytes of an element that is read into a lane of `lane` bytes.
    fn size(lane: usize) -> usize;

    /// Reads `count` elements, at most a vector of them; the other lanes are 0.
    unsafe fn load<S: Simd, V: SimdBase<S>>(simd: S, at: isize, count: usize) -> V;
}

/// The type of the lanes themselves.
pub(super) struct Native;

/// A 16-bit float, which is read only into lanes of `f32`.
pub(super) struct Narrow<const IS_BF16: bool>;
pub(super) type F16 = Narrow<false>;
pub(super) type Bf16 = Narrow<true>;

impl Stored for Native {
    #[inline(always)]
    fn size(lane: usize) -> usize {
        lane
    }

    #[inline(always)]
    unsafe fn load<S: Simd, V: SimdBase<S>>(simd: S, at: isize, count: usize) -> V {
        // SAFETY: the caller's contract is passed on.
        unsafe { load(simd, at, count) }
    }
}

impl<const IS_BF16: bool> Stored for Narrow<IS_BF16> {
    #[inline(always)]
    fn size(_: usize) -> usize {
        size_of::<u16>()
    }

    #[inline(always)]
    unsafe fn load<S: Simd, V: SimdBase<S>>(simd: S, at: isize, count: usize) -> V {
        const { assert!(size_of::<V::Element>() == size_of::<f32>()) };
        // SAFETY: the caller vouches for `count` elements, and `padded` has as many as the widest vector.
        unsafe {
            if count >= V::LEN {
                return transmute_copy(&widen::<S, IS_BF16>(simd, at));
            }
            let mut padded = [0u16; 16];
            padded.as_mut_ptr().copy_from_nonoverlapping(at as *const u16, count);
            transmute_copy(&widen::<S, IS_BF16>(simd, padded.as_ptr() as isize))
        }
    }
}

#[inline(always)]
unsafe fn widen<S: Simd, const IS_BF16: bool>(simd: S, at: isize) -> S::f32s {
    // SAFETY: the caller vouches for a vector of elements, and its width shows which instructions `S` proves.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::x86_64::*;
            if const { size_of::<S::f32s>() == 64 } {
                let narrow = _mm256_loadu_si256(at as _);
                if IS_BF16 {
                    return transmute_copy(&_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(narrow)));
                }
                return transmute_copy(&_mm512_cvtph_ps(narrow));
            } else if const { size_of::<S::f32s>() == 32 } {
                let narrow = _mm_loadu_si128(at as _);
                if IS_BF16 {
                    return transmute_copy(&_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(narrow)));
                }
                return transmute_copy(&_mm256_cvtph_ps(narrow));
            }
        }
        if IS_BF16 {
            return S::f32s::from_fn(simd, |lane| f32::from_bits(u32::from(read::<u16>(at + 2 * lane as isize)) << 16));
        }
        let mut wide = S::f32s::splat(simd, 0.0);
        std::slice::from_raw_parts(at as *const f16, S::f32s::LEN).convert_to_f32_slice(wide.as_mut_slice());
        wide
    }
}

/// Runs `$body` with `$T` naming the lane type, and `$B` the [`Stored`] type, of a real float dtype.
macro_rules! with_stored {
    ($dtype:expr, $T:ident, $B:ident => $body:expr) => {
        $crate::cpu::kernels::products::stored::with_stored!(
            @each $dtype, $T, $B, $body, F16 f32 F16, BF16 f32 Bf16, F32 f32 Native, F64 f64 Native
        )
    };
    (@each $dtype:expr, $T:ident, $B:ident, $body:expr, $($name:ident $lane:ident $stored:ident),*) => {
        match $dtype {
            $($crate::dtype::DType::$name => {
                type $T = $lane;
                type $B = $crate::cpu::kernels::products::stored::$stored;
                $body
            })*
            other => unreachable!("a product has no lanes of {other}"),
        }
    };
}

pub(super) use with_stored;
