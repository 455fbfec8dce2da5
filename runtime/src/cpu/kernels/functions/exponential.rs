//! `exp`, `tanh` and `erf` in `f32`. Softmax and activations spend their time here, and these beat the library's.
//!
//! Each is one long chain of dependent steps, so several vectors take each step together, which keeps the units busy.

use fearless_simd::prelude::*;

use crate::cpu::kernels::lanes::vector::each;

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
pub(crate) fn exp<S: Simd, const N: usize>(simd: S, x: [S::f32s; N]) -> [S::f32s; N] {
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
pub(crate) fn tanh<S: Simd, const N: usize>(simd: S, x: [S::f32s; N]) -> [S::f32s; N] {
    let twice = each!(|x| (x + x).abs());
    let (shifted, expm1) = reduce::<S, N>(each!(|twice| twice.simd_gt(20.0).select(S::f32s::splat(simd, 20.0), twice)));
    let scale = each!(|shifted| power_of_two::<S>(shifted));
    let e = each!(|expm1, scale| expm1.mul_add(scale, scale - 1.0));
    each!(|e, x| (e / (e + 2.0)).copysign(x))
}

/// `erf(x) / x - 1` in `x²` up to 1, and `ln(1 - erf(x))` in `x - 1` from there to 4. Both are minimax fits, with the
/// highest power first.
const ERF_NEAR: [f32; 7] =
    [7.853_810_5e-5, -8.01018e-4, 0.005_188_326_4, -0.026_853_811, 0.112_835_854, -0.376_126_26, 0.128_379_17];
const ERF_FAR: [f32; 7] =
    [1.855_757_3e-4, -0.001_826_170_6, 0.009_890_903, -0.041_500_695, -0.843_118_3, -2.638_966_8, -1.849_605_6];

#[inline(always)]
fn polynomial<S: Simd>(x: S::f32s, coefficients: [f32; 7]) -> S::f32s {
    let mut total = x.mul_add(coefficients[0], coefficients[1]);
    for &coefficient in &coefficients[2..] {
        total = total.mul_add(x, coefficient);
    }
    total
}

#[inline(always)]
pub(crate) fn erf<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    // From 4 up, the result rounds to 1.
    let size = x.abs().simd_gt(4.0).select(S::f32s::splat(simd, 4.0), x.abs());
    let near = polynomial::<S>(size * size, ERF_NEAR).mul_add(size, size);
    let [rest] = exp(simd, [polynomial::<S>(size - 1.0, ERF_FAR)]);
    size.simd_gt(1.0).select(-rest + 1.0, near).copysign(x)
}
