//! Values that come from an element's position: its index, and its random draw.

use crate::cpu::kernels::lanes::vector::{Real, read};
use crate::cpu::kernels::lanes::{Isa, Span, Tile, dispatch};
use crate::dtype::DType;
use crate::format::pow2;
use crate::precision::bits_at;

const SHORT: usize = 16;

/// Writes `value` of each position. `positions` is a span only in form: its addresses are the numbers.
#[inline(always)]
unsafe fn by_position<T>(tile: Tile, positions: Span, output: Span, value: impl Fn(i64) -> T) {
    let tile = tile.flattened([positions, output].iter());
    if tile.len < SHORT && tile.rows().len() >= 4 * SHORT && output.row == output.step * tile.len as isize {
        // Short rows fill no vector, so several go together, by a pattern of positions that repeats.
        let mut pattern = [0; SHORT * SHORT];
        for (row, offsets) in pattern.chunks_exact_mut(tile.len).take(SHORT).enumerate() {
            (0..).zip(offsets).for_each(|(k, offset)| *offset = Span { start: 0, ..positions }.at(row, k));
        }
        for row in tile.rows().step_by(SHORT) {
            let (first, start) = (positions.at(row, 0), output.at(row, 0) as *mut T);
            for (k, offset) in pattern[..SHORT.min(tile.end - row) * tile.len].iter().enumerate() {
                // SAFETY: the rows lie end to end, so the element is inside the tile.
                unsafe { start.add(k).write(value(first.wrapping_add(*offset) as i64)) };
            }
        }
        return;
    }
    for row in tile.rows() {
        let (mut position, start) = (positions.at(row, 0) as i64, output.at(row, 0) as *mut T);
        for k in 0..tile.len {
            // SAFETY: the element is inside the tile.
            unsafe { start.add(k).write(value(position)) };
            position = position.wrapping_add(positions.step as i64);
        }
    }
}

pub(crate) unsafe fn count(isa: Isa, dtype: DType, tile: Tile, [positions, output]: [Span; 2]) {
    // SAFETY: the caller's contract is passed on.
    unsafe {
        match dtype {
            DType::F32 => dispatch!(isa, _ => by_position(tile, positions, output, |at| at as f32)),
            DType::F64 => dispatch!(isa, _ => by_position(tile, positions, output, |at| at as f64)),
            _ => dispatch!(isa, _ => by_position(tile, positions, output, |at| at)),
        }
    }
}

/// Floats are uniform in `0..1`; an `F32` draw is the leading bits of the `F64` one.
pub(crate) unsafe fn uniform(isa: Isa, dtype: DType, tile: Tile, [positions, key, output]: [Span; 3]) {
    // SAFETY: the caller's contract is passed on.
    unsafe {
        let key: u64 = read(key.start);
        let bits = move |at: i64, count: u32| (bits_at(key, at as u64) >> (64 - count)) as i64;
        macro_rules! each {
            ($value:expr) => {
                dispatch!(isa, _ => by_position(tile, positions, output, $value))
            };
        }
        match dtype {
            DType::F32 => each!(|at| bits(at, 24) as i32 as f32 * (f32::EPSILON / 2.0)),
            DType::F64 => each!(|at| bits(at, 53) as f64 * (f64::EPSILON / 2.0)),
            _ => each!(|at| bits(at, 63)),
        }
    }
}

/// The draws of a rounding, of 24 bits in `F32` and 31 in `F64`. There is one for each addition of a rounded product,
/// so they stay in 32-bit lanes, and repeat after 2^32 positions.
pub(crate) unsafe fn draw(isa: Isa, dtype: DType, tile: Tile, [positions, key, output]: [Span; 3]) {
    // SAFETY: the caller's contract is passed on.
    unsafe {
        let key: u64 = read(key.start);
        if dtype == DType::F32 {
            dispatch!(isa, _ => by_position(tile, positions, output, |at| draw_at::<f32>(at as u32, key)));
        } else {
            dispatch!(isa, _ => by_position(tile, positions, output, |at| draw_at::<f64>(at as u32, key)));
        }
    }
}

#[inline(always)]
pub(crate) fn draw_at<T: Real>(position: u32, key: u64) -> T {
    let count = (T::FRACTION_BITS + 1).min(31);
    T::of(f64::from((mixed(position, key) >> (32 - count)) as i32)).times(T::of(pow2(-count)))
}

/// A Weyl sequence through two rounds of multiplying and shifting, with half of the key before each. Its high bits are
/// the good ones. The multipliers are from Wellons's search for hashes of low bias.
#[inline(always)]
fn mixed(position: u32, key: u64) -> u32 {
    let x = position.wrapping_mul(0x9e37_79b9).wrapping_add(key as u32);
    let x = (x ^ (x >> 16)).wrapping_mul(0x21f0_aaad);
    (x ^ (x >> 15) ^ (key >> 32) as u32).wrapping_mul(0x735a_2d97)
}
