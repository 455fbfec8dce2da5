//! `exp` and `tanh`, and `erf` in `f32`. Softmax and activations spend their time here, and these beat the library's.
//!
//! Each is one long chain of dependent steps, so several vectors take each step together, which keeps the units busy.

use fearless_simd::prelude::*;

use crate::cpu::kernels::lanes::vector::{Float, each, splat};

/// The constants of a type's exponential and logarithm. Series are Chebyshev fits, with the highest power first.
pub(crate) trait Series {
    /// ln 2 in two parts; the first is short, so that its multiples are exact.
    const LN_2: [f64; 2];
    /// `(exp(r) - 1 - r) / r²` for `|r| ≤ ln 2 / 2`.
    const EXP: &[f64];
    /// `(2 atanh(s) / s - 2) / s²` in `s²`, for `|s| ≤ 3 - 2 sqrt 2`.
    const ATANH: &[f64];
    /// The exponential is normal within the first of these, 0 below the second, and infinite at the third.
    const EXP_LIMITS: [f64; 3];
    /// From here on, `tanh` rounds to 1.
    const TANH_LIMIT: f64;
}

impl Series for f32 {
    const LN_2: [f64; 2] = [0.693_359_375, -2.121_944_4e-4];
    const EXP: &[f64] = &[0.0013926191, 0.008363185, 0.041666556, 0.16666576, 0.5];
    const ATANH: &[f64] = &[0.295_800_53, 0.399_887_78, 0.666_666_85];
    const EXP_LIMITS: [f64; 3] = [86.0, -104.0, 89.0];
    const TANH_LIMIT: f64 = 10.0;
}

impl Series for f64 {
    const LN_2: [f64; 2] = [0.6931471803691238, 1.9082149292705877e-10];
    const EXP: &[f64] = &[
        2.0914686968086876e-9,
        2.5105217004720745e-8,
        2.75572736431103e-7,
        2.7557255400206422e-6,
        2.4801587325547743e-5,
        0.00019841269874820627,
        0.0013888888888883748,
        0.008333333333326136,
        0.04166666666666667,
        0.1666666666666667,
        0.5,
    ];
    const ATANH: &[f64] = &[
        0.14616585424888623,
        0.15331710618210773,
        0.18182889455674947,
        0.22222211130259878,
        0.2857142862600327,
        0.39999999999899444,
        0.666666666666667,
    ];
    const EXP_LIMITS: [f64; 3] = [707.0, -746.0, 710.0];
    const TANH_LIMIT: f64 = 20.0;
}

#[inline(always)]
pub(super) fn polynomial<S: Simd, V: Float<S>, const N: usize>(simd: S, x: [V; N], coefficients: &[f64]) -> [V; N] {
    let mut total = [splat::<S, V>(simd, coefficients[0]); N];
    for &coefficient in &coefficients[1..] {
        total = each!(|total, x| total.mul_add(x, splat::<S, V>(simd, coefficient)));
    }
    total
}

/// Splits `x` as `n ln 2 + r`. Gives `n + SHIFTER` and `exp(r) - 1`.
#[inline(always)]
fn reduce<S: Simd, V: Float<S, Element: Series>, const N: usize>(
    simd: S,
    x: [V; N],
    series: &[f64],
) -> ([V; N], [V; N]) {
    let (shifter, [ln_2, ln_2_rest]) = (splat::<S, V>(simd, V::SHIFTER), <V::Element>::LN_2);
    let shifted = each!(|x| x.mul_add(splat::<S, V>(simd, std::f64::consts::LOG2_E), shifter));
    let n = each!(|shifted| shifted - shifter);
    let r = each!(|n, x| n.mul_add(splat::<S, V>(simd, -ln_2), x));
    let r = each!(|n, r| n.mul_add(splat::<S, V>(simd, -ln_2_rest), r));
    let series = polynomial(simd, r, series);
    (shifted, each!(|series, r| series.mul_add(r * r, r)))
}

/// `x 2^n`, from `n + SHIFTER`, where both `x` and that are normal.
#[inline(always)]
fn scaled<S: Simd, V: Float<S>>(x: V, shifted: V) -> V {
    V::from_bits(x.to_bits() + (shifted.to_bits() << V::FRACTION_BITS))
}

/// For operands whose exponentials are normal.
#[inline(always)]
pub(super) fn ordinary_exp<S: Simd, V: Float<S, Element: Series>, const N: usize>(
    simd: S,
    x: [V; N],
    series: &[f64],
) -> [V; N] {
    let (shifted, expm1) = reduce(simd, x, series);
    each!(|expm1, shifted| scaled(expm1 + splat::<S, V>(simd, 1.0), shifted))
}

#[inline(always)]
pub(crate) fn exp<S: Simd, V: Float<S, Element: Series>, const N: usize>(simd: S, x: [V; N]) -> [V; N] {
    let [ordinary, lowest, highest] = <V::Element>::EXP_LIMITS;
    let (ordinary, lowest, highest): (V, V, V) = (splat(simd, ordinary), splat(simd, lowest), splat(simd, highest));
    let mut is_ordinary = x[0].abs().simd_lt(ordinary);
    for x in &x[1..] {
        is_ordinary &= x.abs().simd_lt(ordinary);
    }
    if is_ordinary.all_true() {
        return ordinary_exp(simd, x, <V::Element>::EXP);
    }
    // Scaling in two halves reaches the subnormals and infinity, and gives the same bits elsewhere.
    let (zero, one, shifter): (V, V, V) = (splat(simd, 0.0), splat(simd, 1.0), splat(simd, V::SHIFTER));
    let inside = each!(|x| x.simd_lt(lowest).select(zero, x.simd_gt(highest).select(highest, x)));
    let (shifted, expm1) = reduce(simd, inside, <V::Element>::EXP);
    let half = each!(|shifted| (shifted - shifter).mul_add(splat::<S, V>(simd, 0.5), shifter));
    let result =
        each!(|expm1, half, shifted| (expm1 + one) * scaled(one, half) * scaled(one, shifted - half + shifter));
    each!(|x, result| x.simd_lt(lowest).select(zero, result))
}

/// `e / (e + 2)` with `e = exp(2|x|) - 1`, which is accurate near 0 too.
#[inline(always)]
pub(crate) fn tanh<S: Simd, V: Float<S, Element: Series>, const N: usize>(simd: S, x: [V; N]) -> [V; N] {
    let (one, two, limit): (V, V, V) =
        (splat(simd, 1.0), splat(simd, 2.0), splat(simd, 2.0 * <V::Element>::TANH_LIMIT));
    let twice = each!(|x| (x + x).abs());
    let (shifted, expm1) = reduce(simd, each!(|twice| twice.simd_gt(limit).select(limit, twice)), <V::Element>::EXP);
    let scale = each!(|shifted| scaled(one, shifted));
    let e = each!(|expm1, scale| expm1.mul_add(scale, scale - one));
    each!(|e, x| (e / (e + two)).copysign(x))
}

/// `erf(x) / x - 1` in `x²` up to 1, and `ln(1 - erf(x))` in `x - 1` from there to 4. Both are minimax fits, with the
/// highest power first.
const ERF_NEAR: [f64; 7] =
    [7.853_810_5e-5, -8.01018e-4, 0.005_188_326_4, -0.026_853_811, 0.112_835_854, -0.376_126_26, 0.128_379_17];
const ERF_FAR: [f64; 7] =
    [1.855_757_3e-4, -0.001_826_170_6, 0.009_890_903, -0.041_500_695, -0.843_118_3, -2.638_966_8, -1.849_605_6];

#[inline(always)]
pub(super) fn erf<S: Simd, const N: usize>(simd: S, x: [S::f32s; N]) -> [S::f32s; N] {
    // From 4 up, the result rounds to 1.
    let size = each!(|x| x.abs().simd_gt(4.0).select(S::f32s::splat(simd, 4.0), x.abs()));
    let near = polynomial(simd, each!(|size| size * size), &ERF_NEAR);
    let rest = exp(simd, polynomial(simd, each!(|size| size - 1.0), &ERF_FAR));
    each!(|x, size, near, rest| size.simd_gt(1.0).select(-rest + 1.0, near.mul_add(size, size)).copysign(x))
}
