//! Between storage types and lane types.

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::vector::map_scalars;
use super::{Isa, Span, Tile, dispatch};
use crate::dtype::DType;

/// Converts as Rust's `as` does. A value on its way to `Bool`, `F16` or `BF16` must be one of that type already.
pub(super) unsafe fn convert(isa: Isa, from: DType, to: DType, tile: Tile, [input, output]: [Span; 2]) {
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
            (F16, _) if input.step == 0 => each!(|x: f16| x.to_f32()),
            (_, F16) if input.step == 0 => each!(|x: f32| f16::from_f32(x)),
            (F16, _) => map_rows(tile, input, output, <[f16]>::convert_to_f32_slice),
            (_, F16) => map_rows(tile, input, output, |from, to: &mut [f16]| to.convert_from_f32_slice(from)),
            (BF16, _) => each!(|x: bf16| f32::from_bits(u32::from(x.to_bits()) << 16)),
            // The quiet bit keeps a NaN whose payload is all in the low half.
            (_, BF16) => each!(|x: f32| (x.to_bits() >> 16) as u16 | u16::from(x.is_nan()) << 6),
            (F32, Bool) => each!(|x: f32| x != 0.0),
            (F64, Bool) => each!(|x: f64| x != 0.0),
            (_, Bool | U8 | I8) => each!(|x: i64| x as u8),
            (_, I16) => each!(|x: i64| x as i16),
            (_, I32) => each!(|x: i64| x as i32),
            (Bool | U8, _) => to_lane!(u8),
            (I8, _) => to_lane!(i8),
            (I16, _) => to_lane!(i16),
            (I32, _) => to_lane!(i32),
            (I64, F32) => each!(|x: i64| x as f32),
            (I64, _) => each!(|x: i64| x as f64),
            (F32, F64) => each!(|x: f32| f64::from(x)),
            (F32, _) => each!(|x: f32| x as i64),
            (_, F32) => each!(|x: f64| x as f32),
            _ => each!(|x: f64| x as i64),
        }
    }
}

/// For `half`'s slice conversions, which use the CPU's own instructions.
unsafe fn map_rows<T, U: Copy + Default>(tile: Tile, input: Span, output: Span, convert: impl Fn(&[T], &mut [U])) {
    const CHUNK: usize = 256;
    let tile = tile.flattened([input, output].iter());
    // The output may be uninitialised, which a slice must not be.
    let mut converted = [U::default(); CHUNK];
    for row in tile.rows() {
        for column in (0..tile.len).step_by(CHUNK) {
            let len = CHUNK.min(tile.len - column);
            // SAFETY: both runs are inside the tile.
            unsafe {
                convert(std::slice::from_raw_parts(input.at(row, column) as *const T, len), &mut converted[..len]);
                (output.at(row, column) as *mut U).copy_from_nonoverlapping(converted.as_ptr(), len);
            }
        }
    }
}

pub(super) unsafe fn to_odd(tile: Tile, [input, output]: [Span; 2]) {
    // Past 2^53, the bits that an `f64` may lose collapse into one that it keeps.
    let jam =
        |[x]: [i64; 1]| (if x.unsigned_abs() >> 53 == 0 || x & 0x7ff == 0 { x } else { x & !0x7ff | 0x800 }) as f64;
    // SAFETY: the caller's contract is passed on.
    unsafe { map_scalars(tile, [input], output, jam) }
}
