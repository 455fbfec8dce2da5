//! The conversions that the machine has no load or store for.

use crate::cpu::kernels::lanes::vector::map_scalars;
use crate::cpu::kernels::lanes::{Isa, Span, Tile, dispatch};
use crate::dtype::DType;
use crate::format::Format;

/// Converts as Rust's `as` does. An integer on its way to `Bool` must be 0 or 1.
pub(crate) unsafe fn convert(isa: Isa, from: DType, to: DType, tile: Tile, [input, output]: [Span; 2]) {
    use DType::*;
    macro_rules! each {
        (|$x:ident: $type:ty| $result:expr) => {
            dispatch!(isa, _ => map_scalars(tile, [input], output, #[inline(always)] |[$x]: [$type; 1]| $result))
        };
    }
    // Without AVX-512, vectors convert only the integers of 32 bits. Those are the most that are met.
    macro_rules! through_i32 {
        (|$x:ident: $type:ty| if $fits:expr => $narrow:expr, as $target:ty) => {{
            let is_narrow = isa.vector_bytes() < 64 && dispatch!(isa, _ => all(tile, input, #[inline(always)] |$x: $type| $fits));
            if is_narrow { each!(|$x: $type| $narrow as $target) } else { each!(|$x: $type| $x as $target) }
        }};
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
            (I64, F32) => through_i32!(|x: i64| if i32::try_from(x).is_ok() => x as i32, as f32),
            (I64, _) => through_i32!(|x: i64| if i32::try_from(x).is_ok() => x as i32, as f64),

            (F32, _) => through_i32!(|x: f32| if x.abs() < 2e9 => x.to_int_unchecked::<i32>(), as i64),
            _ => through_i32!(|x: f64| if x.abs() < 2e9 => x.to_int_unchecked::<i32>(), as i64),
        }
    }
}

/// Whether the rows of a tile are dense, and all their values pass a test.
#[inline(always)]
unsafe fn all<T: Copy>(tile: Tile, span: Span, passes: impl Fn(T) -> bool) -> bool {
    if span.step != size_of::<T>() as isize {
        return false;
    }
    let (tile, mut all_pass) = (tile.flattened([&span].into_iter()), true);
    for row in tile.rows() {
        for k in 0..tile.len {
            // SAFETY: the caller vouches for the tile.
            all_pass &= passes(unsafe { (span.at(row, 0) as *const T).add(k).read() });
        }
    }
    all_pass
}

pub(crate) unsafe fn to_odd(tile: Tile, [input, output]: [Span; 2]) {
    // Past 2^53, the bits that an `f64` may lose collapse into one that it keeps.
    let jam =
        |[x]: [i64; 1]| (if x.unsigned_abs() >> 53 == 0 || x & 0x7ff == 0 { x } else { x & !0x7ff | 0x800 }) as f64;
    // SAFETY: the caller's contract is passed on.
    unsafe { map_scalars(tile, [input], output, jam) }
}

pub(crate) unsafe fn recode(format: Format, to: DType, tile: Tile, [input, output]: [Span; 2]) {
    const TABLE: usize = 256;
    // SAFETY: the caller's contract is passed on.
    unsafe {
        if to == DType::I64 {
            map_scalars(tile, [input], output, |[value]| format.encode(value).map_or(-1, |code| code as i64));
        } else if format.last_code() < TABLE as u64 && tile.rows().len() * tile.len > TABLE {
            let values: [f64; TABLE] = std::array::from_fn(|code| format.decode(code as u64));
            map_scalars(tile, [input], output, |[code]: [u64; 1]| values[code as usize % TABLE]);
        } else {
            map_scalars(tile, [input], output, |[code]| format.decode(code));
        }
    }
}
