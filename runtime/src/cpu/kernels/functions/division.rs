//! Floored division and its remainder, which has the divisor's sign, as in Python.

use fearless_simd::prelude::*;

use crate::cpu::kernels::lanes::vector::{Float, Real, patch, splat};

/// Of floats. Where the quotient is small enough to be exact, one FMA gives the remainder.
#[inline(always)]
pub(super) fn of_floats<S: Simd, V: Float<S>>(a: V, b: V, gives_remainder: bool) -> V {
    let number = |value: f64| splat::<S, V>(a.token(), value);
    let guess = (a / b).floor();
    // The division may have rounded up to a whole number.
    let left = (-guess).mul_add_precise(b, a) * number(1.0).copysign(b);
    let quotient = left.simd_lt(number(0.0)).select(guess - number(1.0), guess);
    let result = if gives_remainder { (-quotient).mul_add_precise(b, a).copysign(b) } else { quotient };
    let is_exact = guess.abs().simd_lt(number((1u64 << V::FRACTION_BITS) as f64)) & b.is_finite();
    // The zeros that fill a short vector need no second look, and other zeros are right as they are.
    let is_exact = is_exact | (a.simd_eq(number(0.0)) & b.simd_eq(number(0.0)));
    patch(!is_exact, result, [a, b], &move |[a, b]| Real::of(of_scalars(a.get(), b.get(), gives_remainder)))
}

fn of_scalars(a: f64, b: f64, gives_remainder: bool) -> f64 {
    let truncated = a % b;
    let overshot = truncated != 0.0 && (truncated < 0.0) != (b < 0.0);
    if gives_remainder {
        return if overshot { truncated + b } else { truncated.copysign(b) };
    }
    let quotient = if b == 0.0 { a / b } else { ((a - truncated) / b).round() - f64::from(u8::from(overshot)) };
    if quotient == 0.0 { 0f64.copysign(a / b) } else { quotient }
}

/// Of integers. Small ones divide as `f64`s, in which every step is then exact or floors as the exact one does.
#[inline(always)]
pub(super) fn of_integers<S: Simd>(simd: S, a: S::i64s, b: S::i64s, gives_remainder: bool) -> S::i64s {
    const SMALL: i64 = 1 << 50;
    let is_small = |x: S::i64s| x.simd_lt(SMALL) & x.simd_gt(-SMALL);
    if !(is_small(a) & is_small(b)).all_true() {
        return S::i64s::from_fn(simd, |lane| of_large(a[lane], b[lane], gives_remainder));
    }
    let shifter = splat::<S, S::f64s>(simd, <S::f64s as Float<S>>::SHIFTER);
    let [a, b] = [a, b].map(
        #[inline(always)]
        |x| (x + shifter.bitcast::<S::i64s>()).bitcast::<S::f64s>() - shifter,
    );
    let quotient = (a / b).floor();
    let result = if gives_remainder { a - quotient * b } else { quotient };
    (result + shifter).bitcast::<S::i64s>() - shifter.bitcast::<S::i64s>()
}

/// A zero divisor has been reported already, so it may give anything.
#[inline(always)]
fn of_large(a: i64, b: i64, gives_remainder: bool) -> i64 {
    let divisor = if b == 0 { 1 } else { b };
    let (quotient, remainder) = (a.wrapping_div(divisor), a.wrapping_rem(divisor));
    let overshot = remainder != 0 && (remainder < 0) != (divisor < 0);
    match gives_remainder {
        true => remainder + if overshot { divisor } else { 0 },
        false => quotient - i64::from(overshot),
    }
}
