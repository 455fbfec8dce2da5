//! `exp` and `tanh` in `f32`. Softmax and activations spend their time here, and these beat the library's.

use fearless_simd::prelude::*;

/// Adding this leaves a small number's nearest integer in the low bits.
const SHIFTER: f32 = 12_582_912.0;
/// ln 2 in two parts; the first is short, so that its multiples are exact.
const LN_2: [f32; 2] = [0.693_359_4, -2.121_944_4e-4];

/// Splits `x` as `n ln 2 + r`. Gives `n + SHIFTER` and `exp(r) - 1`.
#[inline(always)]
fn reduce<S: Simd>(simd: S, x: S::f32s) -> (S::f32s, S::f32s) {
    let shifted = x.mul_add(std::f32::consts::LOG2_E, SHIFTER);
    let n = shifted - SHIFTER;
    let r = n.mul_add(-LN_2[1], n.mul_add(-LN_2[0], x));
    let mut series = S::f32s::splat(simd, 1.0 / 5040.0);
    for factorial in [720.0, 120.0, 24.0, 6.0, 2.0] {
        series = series.mul_add(r, 1.0 / factorial);
    }
    (shifted, series.mul_add(r * r, r))
}

/// `2^n`, from `n + SHIFTER`, for `n` in the normal range.
#[inline(always)]
fn power_of_two<S: Simd>(shifted: S::f32s) -> S::f32s {
    S::f32s::from_bits((shifted.to_bits() << 23u32) + 1f32.to_bits())
}

#[inline(always)]
pub(super) fn exp<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    if x.abs().simd_lt(86.0).all_true() {
        let (shifted, expm1) = reduce(simd, x);
        return (expm1 + 1.0) * power_of_two::<S>(shifted);
    }
    // Scaling in two halves reaches the subnormals and infinity, and gives the same bits elsewhere.
    let vanishes = x.simd_lt(-104.0);
    let zero = S::f32s::splat(simd, 0.0);
    let (shifted, expm1) = reduce(simd, vanishes.select(zero, x.simd_gt(89.0).select(zero + 89.0, x)));
    let half = (shifted - SHIFTER).mul_add(0.5, SHIFTER);
    let other_half = shifted - half + SHIFTER;
    vanishes.select(zero, (expm1 + 1.0) * power_of_two::<S>(half) * power_of_two::<S>(other_half))
}

/// `e / (e + 2)` with `e = exp(2|x|) - 1`, which is accurate near 0 too.
#[inline(always)]
pub(super) fn tanh<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let twice = (x + x).abs();
    let (shifted, expm1) = reduce(simd, twice.simd_gt(20.0).select(S::f32s::splat(simd, 20.0), twice));
    let scale = power_of_two::<S>(shifted);
    let e = expm1.mul_add(scale, scale - 1.0);
    (e / (e + 2.0)).copysign(x)
}
