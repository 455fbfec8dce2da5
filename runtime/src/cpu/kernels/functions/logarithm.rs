//! `ln` and `ln_1p`, and `pow` in `f32`. As in [`exponential`], several vectors take each step together.

use fearless_simd::prelude::*;

use super::exponential::{self, Series, polynomial};
use crate::cpu::kernels::lanes::vector::{Float, each, patch, splat};

/// What `pow` needs of the series for `f64`, to be good to 2e-11 in the logarithm and 2e-10 in the exponential.
const SHORT_ATANH: [f64; 4] = [0.23330581938241893, 0.2855081659971155, 0.40000121876972, 0.6666666655445165];
const SHORT_EXP: [f64; 6] = [
    0.00019890990824673654,
    0.0013933649996309251,
    0.0083333109254809,
    0.041666464925285904,
    0.16666666681623232,
    0.500000001346581,
];
/// The exponential of this is past the range of `f32`, either way.
const PAST_F32: f64 = 110.0;

/// Splits positive normal numbers as `2^n (1 + f)`, with `1 + f` between `1 / sqrt 2` and `sqrt 2`. Gives `n` and `f`.
#[inline(always)]
fn split<S: Simd, V: Float<S, Element: Series>, const N: usize>(simd: S, x: [V; N]) -> ([V; N], [V; N]) {
    let bits = |number: f64| splat::<S, V>(simd, number).to_bits();
    let (one, shift) = (bits(1.0), V::FRACTION_BITS);
    let mut exponents = [one; N];
    for k in 0..N {
        exponents[k] = (x[k].to_bits() + (one - bits(std::f64::consts::FRAC_1_SQRT_2))) >> shift;
    }
    let shifter = bits(V::SHIFTER);
    let mut n = x;
    for k in 0..N {
        n[k] = V::from_bits(shifter + exponents[k]) - V::from_bits(shifter + (one >> shift));
    }
    (n, each!(|x, exponents| V::from_bits(x.to_bits() + one - (exponents << shift)) - splat::<S, V>(simd, 1.0)))
}

/// `n ln 2 + ln(1 + f) + rest`, where `rest` is tiny. With `s = f / (2 + f)`, `ln(1 + f)` is `2 atanh s`, and `2 s` is
/// `f - f² / 2 + s f² / 2`. The small parts are added first.
#[inline(always)]
fn assemble<S: Simd, V: Float<S, Element: Series>, const N: usize>(
    simd: S,
    (n, f): ([V; N], [V; N]),
    rest: [V; N],
) -> [V; N] {
    let number = |value: f64| splat::<S, V>(simd, value);
    let [ln_2, ln_2_rest] = <V::Element>::LN_2;
    let s = each!(|f| f / (f + number(2.0)));
    let (square, half_square) = (each!(|s| s * s), each!(|f| f * number(0.5) * f));
    let series = polynomial(simd, square, <V::Element>::ATANH);
    let rest = each!(|n, rest| n.mul_add(number(ln_2_rest), rest));
    let small = each!(|s, series, square, half_square, rest| s.mul_add(series.mul_add(square, half_square), rest));
    each!(|n, f, half_square, small| n.mul_add(number(ln_2), f - (half_square - small)))
}

#[inline(always)]
fn is_positive_normal<S: Simd, V: Float<S>>(simd: S, x: V) -> V::Mask {
    x.simd_ge(splat::<S, V>(simd, V::MIN_NORMAL)) & x.simd_lt(splat::<S, V>(simd, f64::INFINITY))
}

#[inline(always)]
fn are_positive_normal<S: Simd, V: Float<S>, const N: usize>(simd: S, x: [V; N]) -> bool {
    let mut all = is_positive_normal(simd, x[0]);
    for &x in &x[1..] {
        all &= is_positive_normal(simd, x);
    }
    all.all_true()
}

/// `result`, or the logarithm of an `x` that is not positive and finite.
#[inline(always)]
fn or_special<S: Simd, V: Float<S>>(simd: S, x: V, result: V) -> V {
    let number = |value: f64| splat::<S, V>(simd, value);
    let at_most_zero = x.simd_eq(number(0.0)).select(number(f64::NEG_INFINITY), number(f64::NAN));
    x.simd_le(number(0.0)).select(at_most_zero, x.simd_lt(number(f64::INFINITY)).select(result, x))
}

#[inline(always)]
pub(super) fn ln<S: Simd, V: Float<S, Element: Series>, const N: usize>(simd: S, x: [V; N]) -> [V; N] {
    let number = |value: f64| splat::<S, V>(simd, value);
    if are_positive_normal(simd, x) {
        return assemble(simd, split(simd, x), [number(-0.0); N]);
    }
    let is_tiny = |x: V| x.simd_lt(number(V::MIN_NORMAL));
    let (n, f) = split(simd, each!(|x| is_tiny(x).select(x * number((1u64 << V::FRACTION_BITS) as f64), x)));
    let n = each!(|n, x| is_tiny(x).select(n - number(V::FRACTION_BITS.into()), n));
    let result = assemble(simd, (n, f), [number(-0.0); N]);
    each!(|x, result| or_special(simd, x, result))
}

/// The logarithm of the rounded sum, plus what the rounding lost over that sum.
#[inline(always)]
pub(super) fn ln_1p<S: Simd, V: Float<S, Element: Series>, const N: usize>(simd: S, x: [V; N]) -> [V; N] {
    let (zero, one) = (splat::<S, V>(simd, 0.0), splat::<S, V>(simd, 1.0));
    let sum = each!(|x| x + one);
    let (n, f) = split(simd, sum);
    // Near 0, the operand itself is the fraction, and nothing is lost.
    let f = each!(|f, n, x| n.simd_eq(zero).select(x, f));
    let rest = each!(|x, sum, n| n.simd_eq(zero).select(zero, (x.min(one) - (sum - x.max(one))) / sum));
    let result = assemble(simd, (n, f), rest);
    let result = each!(|result, x| result.copysign(x));
    if are_positive_normal(simd, sum) { result } else { each!(|sum, result| or_special(simd, sum, result)) }
}

/// `exp(y ln |x|)` in `f64`, which has the digits to spare. `scalar` takes the lanes with an infinity or a NaN.
#[inline(always)]
pub(super) fn pow<S: Simd>(simd: S, x: S::f32s, y: S::f32s, scalar: &dyn Fn([f32; 2]) -> f32) -> S::f32s {
    let (magnitudes, exponents): ([S::f64s; 2], [S::f64s; 2]) = (x.abs().widen().into(), y.widen().into());
    // 0 splits as a tiny normal number, and is put right below.
    let (n, f) = split(simd, magnitudes);
    let s = each!(|f| f / (f + 2.0));
    let square = each!(|s| s * s);
    let series = polynomial(simd, square, &SHORT_ATANH);
    let ln = each!(|s, series, square, n| s.mul_add(series.mul_add(square, 2.0), n * std::f64::consts::LN_2));
    let product = each!(|ln, exponents| (ln * exponents).max(-PAST_F32).min(PAST_F32));
    let [low, high] = exponential::ordinary_exp(simd, product, &SHORT_EXP);
    let power = low.narrow(high);

    let is_finite = x.is_finite() & y.is_finite();
    if (is_finite & x.simd_gt(0.0)).all_true() {
        return power;
    }
    let number = |value: f32| S::f32s::splat(simd, value);
    let of_zero = y.simd_gt(0.0).select(number(0.0), y.simd_lt(0.0).select(number(f32::INFINITY), number(1.0)));
    let power = x.simd_eq(0.0).select(of_zero, power);
    let (is_whole, half) = (y.floor().simd_eq(y), y * 0.5);
    let signed = (is_whole & half.floor().simd_ne(half)).select(power.copysign(x), power);
    patch(!is_finite, (x.simd_lt(0.0) & !is_whole).select(number(f32::NAN), signed), [x, y], scalar)
}
