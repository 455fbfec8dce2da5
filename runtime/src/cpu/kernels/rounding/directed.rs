//! Arithmetic that rounds down or up by itself, which AVX-512 has.

use fearless_simd::prelude::*;

use crate::format::ExactOp;

/// Whether [`neighbours`] may be called.
pub(crate) const fn has_directed_arithmetic<S: Simd>() -> bool {
    cfg!(target_arch = "x86_64") && size_of::<S::f32s>() == 64
}

/// The result of `op` rounded down, and rounded up.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(super) fn neighbours<S: Simd, V: SimdFloat<S>, const N: usize>(op: ExactOp, [a, b, c]: [[V; N]; 3]) -> [[V; N]; 2] {
    use std::arch::x86_64::*;
    use std::mem::transmute_copy;

    const DOWN: i32 = _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC;
    const UP: i32 = _MM_FROUND_TO_POS_INF | _MM_FROUND_NO_EXC;
    assert!(size_of::<V>() == 64, "only AVX-512 has directed arithmetic");
    let (mut down, mut up) = (a, a);
    macro_rules! both {
        ($single:ident $double:ident: $($operand:ident)*) => {
            for k in 0..N {
                // SAFETY: a vector of this width proves the instructions, and each copy is of plain numbers.
                (down[k], up[k]) = unsafe {
                    if size_of::<V::Element>() == 4 {
                        (transmute_copy(&$single::<DOWN>($(transmute_copy(&$operand[k])),*)), transmute_copy(&$single::<UP>($(transmute_copy(&$operand[k])),*)))
                    } else {
                        (transmute_copy(&$double::<DOWN>($(transmute_copy(&$operand[k])),*)), transmute_copy(&$double::<UP>($(transmute_copy(&$operand[k])),*)))
                    }
                };
            }
        };
    }
    match op {
        ExactOp::Keep => {}
        ExactOp::Add => both!(_mm512_add_round_ps _mm512_add_round_pd: a b),
        ExactOp::Sub => both!(_mm512_sub_round_ps _mm512_sub_round_pd: a b),
        ExactOp::Mul => both!(_mm512_mul_round_ps _mm512_mul_round_pd: a b),
        ExactOp::Div => both!(_mm512_div_round_ps _mm512_div_round_pd: a b),
        ExactOp::Sqrt => both!(_mm512_sqrt_round_ps _mm512_sqrt_round_pd: a),
        ExactOp::MulAdd => both!(_mm512_fmadd_round_ps _mm512_fmadd_round_pd: a b c),
    }
    [down, up]
}

#[cfg(not(target_arch = "x86_64"))]
pub(super) fn neighbours<S: Simd, V: SimdFloat<S>, const N: usize>(_: ExactOp, _: [[V; N]; 3]) -> [[V; N]; 2] {
    unreachable!("only AVX-512 has directed arithmetic")
}
