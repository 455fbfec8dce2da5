//! The machine's loads and stores of values that memory holds in half a lane.

use std::mem::transmute_copy;

use fearless_simd::prelude::*;
use half::f16;
use half::slice::HalfFloatSliceExt;

use crate::cpu::kernels::lanes::vector::Lane;
use crate::cpu::kernels::rounding::nearest::Nearest;

/// Half of the widest vector. On narrower instruction sets only its start is used.
type Half = [u8; 32];

/// Reads `count` elements of half a `T`, at most a vector of them.
#[inline(always)]
pub(super) unsafe fn load_half<S: Simd, T>(at: isize, count: usize) -> Half {
    let (whole, bytes) = (size_of::<S::f32s>() / 2, count * size_of::<T>() / 2);
    // SAFETY: the caller vouches for `count` elements, and the vector's width shows which instructions `S` proves.
    unsafe {
        let first = |bytes: usize| {
            let mut half = Half::default();
            (at as *const u8).copy_to_nonoverlapping(half.as_mut_ptr(), bytes);
            half
        };
        #[cfg(target_arch = "x86_64")]
        if whole == 32 && bytes < whole {
            return transmute_copy(&std::arch::x86_64::_mm256_maskz_loadu_epi8((1 << bytes) - 1, at as _));
        }
        if bytes < whole { first(bytes) } else { first(whole) }
    }
}

/// Writes `count` elements of half a `T`, at most a vector of them.
#[inline(always)]
pub(super) unsafe fn store_half<S: Simd, T>(at: isize, count: usize, half: Half) {
    let (whole, bytes) = (size_of::<S::f32s>() / 2, count * size_of::<T>() / 2);
    // SAFETY: as in `load_half`.
    unsafe {
        let first = |half: Half, bytes: usize| (at as *mut u8).copy_from_nonoverlapping(half.as_ptr(), bytes);
        #[cfg(target_arch = "x86_64")]
        if whole == 32 && bytes < whole {
            return std::arch::x86_64::_mm256_mask_storeu_epi8(at as _, (1 << bytes) - 1, transmute_copy(&half));
        }
        if bytes < whole { first(half, bytes) } else { first(half, whole) }
    }
}

/// `convert` of each of the `N` elements in `half` that a vector has room for.
#[inline(always)]
fn widened<S: Simd, V: SimdBase<S>, H: Copy, const N: usize>(simd: S, half: Half, convert: fn(H) -> V::Element) -> V {
    // SAFETY: each `H` here is a plain number, and `N` of them fill a `Half`.
    let elements: [H; N] = unsafe { transmute_copy(&half) };
    V::from_fn(simd, |lane| convert(elements[lane]))
}

#[inline(always)]
fn narrowed<S: Simd, V: SimdBase<S>, H: Copy + Default, const N: usize>(x: V, convert: fn(V::Element) -> H) -> Half {
    let mut elements = [H::default(); N];
    for lane in 0..V::LEN {
        elements[lane] = convert(x[lane]);
    }
    // SAFETY: as in `widened`.
    unsafe { transmute_copy(&elements) }
}

/// A lane type, and the type of half its width: `f16`, `f32` or `i32`. Floats narrow to the nearest.
pub(super) trait Halved: Lane {
    fn widen<S: Simd>(simd: S, half: Half) -> Self::Vector<S>;
    fn narrow<S: Simd>(x: Self::Vector<S>) -> Half;

    // Only programs for `f32` hold these two.
    #[inline(always)]
    fn widen_bf16<S: Simd>(simd: S, half: Half) -> Self::Vector<S> {
        Self::widen(simd, half)
    }

    #[inline(always)]
    fn narrow_bf16<S: Simd>(x: Self::Vector<S>) -> Half {
        Self::narrow::<S>(x)
    }
}

macro_rules! halved_by_cast {
    ($($lane:ty: $half:ty),*) => {$(
        impl Halved for $lane {
            #[inline(always)]
            fn widen<S: Simd>(simd: S, half: Half) -> Self::Vector<S> {
                widened::<S, _, $half, 8>(simd, half, Self::from)
            }

            #[inline(always)]
            fn narrow<S: Simd>(x: Self::Vector<S>) -> Half {
                narrowed::<S, _, $half, 8>(x, |x| x as $half)
            }
        }
    )*};
}

halved_by_cast!(f64: f32, i64: i32);

impl Halved for f32 {
    #[inline(always)]
    fn widen<S: Simd>(simd: S, half: Half) -> S::f32s {
        // SAFETY: the vector's width shows which instructions `S` proves, and each copy is of plain numbers.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            match size_of::<S::f32s>() {
                64 => return transmute_copy(&std::arch::x86_64::_mm512_cvtph_ps(transmute_copy(&half))),
                32 => return transmute_copy(&std::arch::x86_64::_mm256_cvtph_ps(transmute_copy(&half))),
                _ => {}
            }
            let mut x = S::f32s::splat(simd, 0.0);
            transmute_copy::<_, [f16; 16]>(&half)[..S::f32s::LEN].convert_to_f32_slice(x.as_mut_slice());
            x
        }
    }

    #[inline(always)]
    fn narrow<S: Simd>(x: S::f32s) -> Half {
        // SAFETY: as in `widen`.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            match size_of::<S::f32s>() {
                64 => return transmute_copy(&std::arch::x86_64::_mm512_cvtps_ph::<0>(transmute_copy(&x))),
                32 => return transmute_copy(&[std::arch::x86_64::_mm256_cvtps_ph::<0>(transmute_copy(&x)); 2]),
                _ => {}
            }
            let mut elements = [f16::ZERO; 16];
            elements[..S::f32s::LEN].convert_from_f32_slice(x.as_slice());
            transmute_copy(&elements)
        }
    }

    #[inline(always)]
    fn widen_bf16<S: Simd>(simd: S, half: Half) -> S::f32s {
        S::f32s::from_bits(widened::<S, <S::f32s as SimdFloat<S>>::Bits, u16, 16>(simd, half, u32::from) << 16u32)
    }

    #[inline(always)]
    fn narrow_bf16<S: Simd>(x: S::f32s) -> Half {
        let rounded = Nearest::full_range(x, 16);
        narrowed::<S, _, u16, 16>(rounded.to_bits() >> 16u32, |bits| bits as u16)
    }
}
