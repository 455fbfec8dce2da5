//! The conversions that the machine has no load or store for.

use crate::cpu::kernels::lanes::vector::map_scalars;
use crate::cpu::kernels::lanes::{Isa, Span, Tile, dispatch};
use crate::dtype::DType;

/// Converts as Rust's `as` does. An integer on its way to `Bool` must be 0 or 1.
pub(crate) unsafe fn convert(isa: Isa, from: DType, to: DType, tile: Tile, [input, output]: [Span; 2]) {
    use DType::*;
    macro_rules! each {
        (|$x:ident: $type:ty| $result:expr) => {
            dispatch!(isa, _ => map_scalars(tile, [input], output, #[inline(always)] |[$x]: [$type; 1]| $result))
        };
    }
    macro_rules! to_lane {
        ($type:ty) => {
            match to {
                F32 => each!(|x: $type| x as f32),
                F64 => each!(|x: $type| x as f64),
                _ => each!(|x: $type| x as i64),
            }
        };
    }
    // SAFETY: the caller's contract is passed on.
    unsafe {
        match (from, to) {
            (F32, Bool) => each!(|x: f32| x != 0.0),
            (F64, Bool) => each!(|x: f64| x != 0.0),
            (_, Bool | U8 | I8) => each!(|x: i64| x as u8),
            (_, I16) => each!(|x: i64| x as i16),

            (Bool | U8, _) => to_lane!(u8),
            (I8, _) => to_lane!(i8),
            (I16, _) => to_lane!(i16),
            (I32, F32) => each!(|x: i32| x as f32),
            (I32, _) => each!(|x: i32| f64::from(x)),
            (I64, F32) => each!(|x: i64| x as f32),
            (I64, _) => each!(|x: i64| x as f64),

            (F32, _) => each!(|x: f32| x as i64),

            _ => each!(|x: f64| x as i64),
        }
    }
}

pub(crate) unsafe fn to_odd(tile: Tile, [input, output]: [Span; 2]) {
    // Past 2^53, the bits that an `f64` may lose collapse into one that it keeps.
    let jam =
        |[x]: [i64; 1]| (if x.unsigned_abs() >> 53 == 0 || x & 0x7ff == 0 { x } else { x & !0x7ff | 0x800 }) as f64;
    // SAFETY: the caller's contract is passed on.
    unsafe { map_scalars(tile, [input], output, jam) }
}
