//! Stable sorting of one row, by packing each value's rank order above its index.

use super::Span;
use super::vector::{read, write};
use crate::dtype::DType;
use crate::error::Result;
use crate::tensor::vec_with_capacity;

/// Room for the keys of one row.
pub(crate) enum Sorter {
    Narrow(Vec<u64>),
    Wide(Vec<u128>, DType),
}

/// An integer that orders as the float does, with -0 equal to 0 and every NaN last.
fn float_key(x: f64) -> u64 {
    let bits = (x + 0.0).to_bits();
    match x {
        _ if x.is_nan() => u64::MAX,
        _ if x < 0.0 => !bits,
        _ => bits | 1 << 63,
    }
}

impl Sorter {
    pub fn new(dtype: DType, len: usize) -> Result<Self> {
        // An `f32` widened to `f64` leaves 29 low bits free.
        Ok(match dtype {
            DType::F32 if len <= 1 << 29 => Self::Narrow(vec_with_capacity(len)?),
            _ => Self::Wide(vec_with_capacity(len)?, dtype),
        })
    }

    /// Writes the indices of the first `kept` of `len` values. Ties stay in index order either way.
    pub unsafe fn sort(&mut self, values: Span, len: usize, output: Span, kept: usize, descending: bool) {
        const INDEX: u64 = (1 << 29) - 1;
        // SAFETY: the caller vouches for `len` values and `kept` outputs.
        unsafe {
            let key = |dtype: DType, k: usize| {
                let key = match dtype {
                    DType::F32 => float_key(read::<f32>(values.at(0, k)).into()),
                    DType::F64 => float_key(read(values.at(0, k))),
                    _ => read::<u64>(values.at(0, k)) ^ 1 << 63,
                };
                if descending { !key } else { key }
            };
            let put = |(k, index): (usize, u64)| write(output.at(0, k), index);
            match self {
                Self::Narrow(keys) => {
                    let sorted = leading(keys, (0..len).map(|k| key(DType::F32, k) & !INDEX | k as u64), kept);
                    sorted.iter().map(|key| key & INDEX).enumerate().for_each(put);
                }
                Self::Wide(keys, dtype) => {
                    let sorted = leading(keys, (0..len).map(|k| u128::from(key(*dtype, k)) << 64 | k as u128), kept);
                    sorted.iter().map(|&key| key as u64).enumerate().for_each(put);
                }
            }
        }
    }
}

fn leading<K: Ord>(room: &mut Vec<K>, keys: impl Iterator<Item = K>, kept: usize) -> &[K] {
    room.clear();
    room.extend(keys);
    if kept < room.len() {
        room.select_nth_unstable(kept);
    }
    room[..kept].sort_unstable();
    &room[..kept]
}
