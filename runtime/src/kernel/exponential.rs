//! `exp` and `tanh` in `f32`. Softmax and activations spend their time here, and these beat the library's.
//!
//! Each is one long chain of dependent steps, so several vectors take each step together, which keeps the units busy.

use fearless_simd::prelude::*;

use super::vector::each;

/// Adding this leaves a small number's nearest integer in the low bits.
const SHIFTER: f32 = 12_582_912.0;
/// ln 2 in two parts; the first is short, so that its multiples are exact.
const LN_2: [f32; 2] = [0.693_359_4, -2.121_944_4e-4];
/// `(exp(r) - 1 - r) / r²` for `|r| ≤ ln 2 / 2`, highest power first: a Chebyshev fit, good to 7e-8.
const SERIES: [f32; 5] = [0.0013926191, 0.008363185, 0.041666556, 0.16666576, 0.5];

/// Splits `x` as `n ln 2 + r`. Gives `n + SHIFTER` and `exp(r) - 1`.
#[inline(always)]
fn reduce<S: Simd, const N: usize>(x: [S::f32s; N]) -> ([S::f32s; N], [S::f32s; N]) {
    let shifted = each!(|x| x.mul_add(std::f32::consts::LOG2_E, SHIFTER));
    let n = each!(|shifted| shifted - SHIFTER);
    let r = each!(|n, x| n.mul_add(-LN_2[0], x));
    let r = each!(|n, r| n.mul_add(-LN_2[1], r));
    let mut series = each!(|r| r.mul_add(SERIES[0], SERIES[1]));
    for &coefficient in &SERIES[2..] {
        series = each!(|series, r| series.mul_add(r, coefficient));
    }
    (shifted, each!(|series, r| series.mul_add(r * r, r)))
}

/// `2^n`, from `n + SHIFTER`, for `n` in the normal range.
#[inline(always)]
fn power_of_two<S: Simd>(shifted: S::f32s) -> S::f32s {
    S::f32s::from_bits((shifted.to_bits() << 23u32) + 1f32.to_bits())
}

#[inline(always)]
pub(super) fn exp<S: Simd, const N: usize>(simd: S, x: [S::f32s; N]) -> [S::f32s; N] {
    let mut is_ordinary = x[0].abs().simd_lt(86.0);
    for x in &x[1..] {
        is_ordinary &= x.abs().simd_lt(86.0);
    }
    if is_ordinary.all_true() {
        let (shifted, expm1) = reduce::<S, N>(x);
        return each!(|expm1, shifted| S::f32s::from_bits((expm1 + 1.0).to_bits() + (shifted.to_bits() << 23u32)));
    }
    // Scaling in two halves reaches the subnormals and infinity, and gives the same bits elsewhere.
    let zero = S::f32s::splat(simd, 0.0);
    let (shifted, expm1) =
        reduce::<S, N>(each!(|x| x.simd_lt(-104.0).select(zero, x.simd_gt(89.0).select(zero + 89.0, x))));
    let half = each!(|shifted| (shifted - SHIFTER).mul_add(0.5, SHIFTER));
    let scaled = each!(|expm1, half, shifted| (expm1 + 1.0)
        * power_of_two::<S>(half)
        * power_of_two::<S>(shifted - half + SHIFTER));
    each!(|x, scaled| x.simd_lt(-104.0).select(zero, scaled))
}

/// `e / (e + 2)` with `e = exp(2|x|) - 1`, which is accurate near 0 too.
#[inline(always)]
pub(super) fn tanh<S: Simd, const N: usize>(simd: S, x: [S::f32s; N]) -> [S::f32s; N] {
    let twice = each!(|x| (x + x).abs());
    let (shifted, expm1) = reduce::<S, N>(each!(|twice| twice.simd_gt(20.0).select(S::f32s::splat(simd, 20.0), twice)));
    let scale = each!(|shifted| power_of_two::<S>(shifted));
    let e = each!(|expm1, scale| expm1.mul_add(scale, scale - 1.0));
    each!(|e, x| (e / (e + 2.0)).copysign(x))
}
