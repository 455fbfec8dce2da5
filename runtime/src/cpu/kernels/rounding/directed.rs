//! Arithmetic that rounds down or up by itself, which AVX-512 has.

use fearless_simd::prelude::*;

use super::operands::Operands;
use crate::format::ExactOp;

/// Whether [`directed`] may be called.
pub(crate) const fn has_directed_arithmetic<S: Simd>() -> bool {
    cfg!(target_arch = "x86_64") && size_of::<S::f32s>() == 64
}

/// The hardware's codes for its modes, with no exceptions raised.
pub(super) const DOWN: i32 = 9;
pub(super) const UP: i32 = 10;
pub(super) const TOWARD_ZERO: i32 = 11;

/// The result of `op`, rounded in the mode `MODE`.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(super) fn directed<const MODE: i32, S: Simd, V: SimdFloat<S>, const N: usize>(
    op: ExactOp,
    operands: impl Operands<V, N>,
) -> [V; N] {
    use std::arch::x86_64::*;
    use std::mem::transmute_copy;

    assert!(size_of::<V>() == 64, "only AVX-512 has directed arithmetic");
    let mut results = operands.get(0);
    macro_rules! by {
        ($single:ident $double:ident: $($position:literal)*) => {
            for k in 0..N {
                // SAFETY: a vector of this width proves the instructions, and each copy is of plain numbers.
                results[k] = unsafe {
                    if size_of::<V::Element>() == 4 {
                        transmute_copy(&$single::<MODE>($(transmute_copy(&operands.get($position)[k])),*))
                    } else {
                        transmute_copy(&$double::<MODE>($(transmute_copy(&operands.get($position)[k])),*))
                    }
                };
            }
        };
    }
    match op {
        ExactOp::Keep => {}
        ExactOp::Add => by!(_mm512_add_round_ps _mm512_add_round_pd: 0 1),
        ExactOp::Sub => by!(_mm512_sub_round_ps _mm512_sub_round_pd: 0 1),
        ExactOp::Mul => by!(_mm512_mul_round_ps _mm512_mul_round_pd: 0 1),
        ExactOp::Div => by!(_mm512_div_round_ps _mm512_div_round_pd: 0 1),
        ExactOp::Sqrt => by!(_mm512_sqrt_round_ps _mm512_sqrt_round_pd: 0),
        ExactOp::MulAdd => by!(_mm512_fmadd_round_ps _mm512_fmadd_round_pd: 0 1 2),
    }
    results
}

#[cfg(not(target_arch = "x86_64"))]
pub(super) fn directed<const MODE: i32, S: Simd, V: SimdFloat<S>, const N: usize>(
    _: ExactOp,
    _: impl Operands<V, N>,
) -> [V; N] {
    unreachable!("only AVX-512 has directed arithmetic")
}
