//! Checks on values. A kernel cannot stop halfway, so it notes a fault and goes on safely.

use std::cell::Cell;
use std::sync::{Mutex, PoisonError};

use fearless_simd::prelude::*;

use crate::cpu::kernels::lanes::vector::{Lane, map_vectors, read, splat, with_real};
use crate::cpu::kernels::lanes::{Isa, Span, Tile, dispatch};
use crate::dtype::DType;
use crate::graph::Check;

/// The least failing check and value of an evaluation, which is the same for any thread count.
#[derive(Default)]
pub(crate) struct Faults(Mutex<Option<(u32, i64)>>);

impl Faults {
    fn report(&self, number: u32, value: i64) {
        let mut least = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        *least = Some(least.map_or((number, value), |earlier| earlier.min((number, value))));
    }

    /// The number of the check that failed, and a value that failed it.
    pub fn take(&mut self) -> Option<(u32, i64)> {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner).take()
    }
}

pub(crate) unsafe fn check_finite(isa: Isa, dtype: DType, number: u32, faults: &Faults, tile: Tile, input: Span) {
    let is_finite = with_real!(dtype, T => dispatch!(isa, simd => {
        // Anything times 0 is 0, unless it is not finite.
        let zero: <T as Lane>::Vector<S> = splat(simd, 0.0);
        let total = Cell::new(zero);
        // SAFETY: the caller's contract is passed on.
        unsafe {
            map_vectors(simd, tile, [input], [], #[inline(always)] |[x]: [<T as Lane>::Vector<S>; 1]| {
                total.set(total.get() + x * zero);
                []
            });
        }
        total.get().simd_eq(zero).all_true()
    }));
    if !is_finite {
        faults.report(number, 0);
    }
}

/// The input is `I64`, or `I32` if it holds indices.
pub(crate) unsafe fn check(
    isa: Isa,
    check: Check,
    dtype: DType,
    number: u32,
    faults: &Faults,
    tile: Tile,
    input: Span,
) {
    // What passes is a range, which for divisors wraps around from 1 to -1.
    let (first, last) = match check {
        Check::Index { len: 0 } => (0, 0),
        Check::Index { len } => (0, len as i64 - 1),
        Check::Fits(dtype) => dtype.range(),
        Check::Code(format) | Check::Encoded(format) => (0, format.last_code() as i64),
        Check::Divisor => (1, -1),
        Check::Exponent | Check::Finite => (0, i64::MAX),
    };
    let none_pass = check == Check::Index { len: 0 };
    let fails = move |x: i64| none_pass | (x.wrapping_sub(first) as u64 > last.wrapping_sub(first) as u64);
    let is_any_outside = || {
        // SAFETY: the caller's contract is passed on.
        dispatch!(isa, simd => unsafe {
            match dtype {
                DType::I32 => i64::from(furthest::<S, <S as Simd>::u32s>(simd, 0, tile, input)) > last.min(i32::MAX.into()),
                _ => furthest::<S, <S as Simd>::u64s>(simd, first as u64, tile, input) > last.wrapping_sub(first) as u64,
            }
        })
    };
    if none_pass || is_any_outside() {
        let places = tile.rows().flat_map(|row| (0..tile.len).map(move |k| input.at(row, k)));
        // SAFETY: the positions are inside the tile.
        let values = places.map(|at| unsafe { if dtype == DType::I32 { read::<i32>(at).into() } else { read(at) } });
        if let Some(least) = values.filter(|&x| fails(x)).min() {
            faults.report(number, least);
        }
    }
}

/// The greatest distance of a value up from `first`. The zeros that fill a short vector may raise a false alarm.
#[inline(always)]
unsafe fn furthest<S: Simd, V: SimdInt<S>>(simd: S, first: V::Element, tile: Tile, input: Span) -> V::Element {
    let furthest = Cell::new(V::splat(simd, Default::default()));
    // SAFETY: the caller's contract is passed on.
    unsafe {
        map_vectors(
            simd,
            tile,
            [input],
            [],
            #[inline(always)]
            |[x]: [V; 1]| {
                furthest.set(furthest.get().max(x - first));
                []
            },
        );
    }
    furthest.get().reduce_max()
}
