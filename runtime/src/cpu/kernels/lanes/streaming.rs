//! Operands that are too large for the caches.
//!
//! A kernel loads, computes and stores in bursts, which leave the hardware's prefetcher idle for most of the time.
//! So later values are fetched while these are computed, and results are written without first being read.

use fearless_simd::prelude::*;

use super::tile::Span;
use super::vector::{prefetch, store};

impl Span {
    /// If this is a stream, starts to fetch as many bytes as these from further on.
    #[inline(always)]
    pub(crate) fn look_ahead(self, at: isize, bytes: usize) {
        if self.ahead != 0 {
            prefetch(at.wrapping_add(self.ahead), bytes);
        }
    }

    /// Whether whole vectors of `width` bytes, from `at` on, may be written with [`bypass`].
    #[inline(always)]
    pub(crate) fn bypasses(self, at: isize, width: usize) -> bool {
        cfg!(target_arch = "x86_64") && self.ahead != 0 && (at as usize).is_multiple_of(width)
    }

    /// As [`store`], but past the caches if this is a stream.
    #[inline(always)]
    pub(crate) unsafe fn put<S: Simd, V: SimdBase<S>>(self, at: isize, count: usize, vector: V) {
        // SAFETY: the caller vouches for `count` elements.
        unsafe {
            if self.bypasses(at, size_of::<V>()) && count >= V::LEN {
                bypass(at, size_of::<V>(), vector)
            } else {
                store(at, count, vector)
            }
        }
    }
}

/// Writes the first `width` bytes of `value` past the caches. `at` is aligned to that width, which is at most that of
/// this CPU's vectors. Nothing may read them before a [`fence`].
#[inline(always)]
pub(crate) unsafe fn bypass<T>(at: isize, width: usize, value: T) {
    // SAFETY: the caller vouches for the bytes and the width.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::x86_64::{_mm_stream_ps, _mm256_stream_ps, _mm512_stream_ps};
            use std::mem::transmute_copy;
            match width {
                64 => return _mm512_stream_ps(at as _, transmute_copy(&value)),
                32 => return _mm256_stream_ps(at as _, transmute_copy(&value)),
                16 => return _mm_stream_ps(at as _, transmute_copy(&value)),
                _ => {}
            }
        }
        (at as *mut u8).copy_from_nonoverlapping((&raw const value).cast(), width);
    }
}

/// Makes this thread's [`bypass`]es visible to what follows.
pub(crate) fn fence() {
    // SAFETY: every x86-64 CPU has the instruction.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_sfence()
    };
}
