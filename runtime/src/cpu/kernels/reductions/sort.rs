//! Stable sorting of one row, on integer keys that order as the values do.

use crate::cpu::kernels::lanes::Span;
use crate::cpu::kernels::lanes::vector::{read, write};
use crate::dtype::DType;
use crate::error::Result;
use crate::tensor::vec_with_capacity;

/// Up to this length, comparing every pair beats branching.
const SHORT: usize = 16;

/// Room for the keys of one row, and for twice as many again while they are sorted.
pub(crate) struct Sorter {
    dtype: DType,
    keys: Vec<u64>,
    spare: Vec<u64>,
}

/// -0 equals 0, and every NaN is last. Low bits that the floats do not use stay 0.
fn float_key(x: f64) -> i64 {
    let magnitude = if x.is_nan() { 0x7ff8 << 48 } else { x.abs().to_bits() as i64 };
    if x < 0.0 { -magnitude } else { magnitude }
}

impl Sorter {
    pub fn new(dtype: DType, len: usize) -> Result<Self> {
        Ok(Self { dtype, keys: vec_with_capacity(len)?, spare: vec_with_capacity(2 * len)? })
    }

    /// Writes the indices of the first `kept` of `len` values. Ties stay in index order either way.
    pub unsafe fn sort(&mut self, values: Span, len: usize, output: Span, kept: usize, descending: bool) {
        let flipped = if descending { u64::MAX >> 1 } else { 1 << 63 };
        let (places, keys) = ((0..len).map(|k| values.at(0, k)), &mut self.keys);
        keys.clear();
        // SAFETY: the caller vouches for `len` values and `kept` outputs.
        unsafe {
            match self.dtype {
                DType::F32 => keys.extend(places.map(|at| float_key(read::<f32>(at).into()) as u64 ^ flipped)),
                DType::F64 => keys.extend(places.map(|at| float_key(read(at)) as u64 ^ flipped)),
                _ => keys.extend(places.map(|at| read::<u64>(at) ^ flipped)),
            }
            self.rank(kept, |rank, index| write(output.at(0, rank), index));
        }
    }

    /// Gives `put` each rank below `kept`, and the index of the key that has it.
    fn rank(&mut self, kept: usize, put: impl Fn(usize, u64)) {
        let (Self { keys, spare, .. }, put_all) = (self, |(rank, index)| put(rank, index));
        if keys.len() <= SHORT {
            let is_before =
                |other: usize, own: usize| u128::from(keys[other]) < u128::from(keys[own]) + u128::from(other < own);
            let ranks = (0..keys.len()).map(|own| (0..keys.len()).filter(|&other| is_before(other, own)).count());
            return ranks.zip(0..).filter(|&(rank, _)| rank < kept).for_each(put_all);
        }
        spare.clear();
        if 16 * kept <= keys.len() {
            return few_least(keys, spare, kept).iter().map(|pair| pair[1]).enumerate().for_each(put_all);
        }
        let (least, most, varying) =
            keys.iter().fold((u64::MAX, 0, 1 << 63), |(a, b, c), &key| (a.min(key), b.max(key), c | (key ^ keys[0])));
        let shift = varying.trailing_zeros();
        let (key_bits, index_bits) = (64 - ((most - least) >> shift).leading_zeros(), keys.len().ilog2() + 1);
        if key_bits + index_bits > 64 {
            spare.extend(keys.iter().zip(0..).flat_map(|(&key, index)| [key, index]));
            let sorted = leading(spare.as_chunks_mut().0, kept, joined);
            return sorted.iter().map(|pair| pair[1]).enumerate().for_each(put_all);
        }
        // The bits that differ fit above the index, in one word.
        keys.iter_mut().zip(0..).for_each(|(key, index)| *key = (*key - least) >> shift << index_bits | index);
        let passes = key_bits.div_ceil(index_bits.min(MOST_DIGIT_BITS));
        let sorted = if 2 * kept > keys.len() && 5 * passes < 2 * index_bits {
            by_digits(keys, spare, index_bits, key_bits, passes);
            &keys[..kept]
        } else {
            leading(keys, kept, |&key| key)
        };
        sorted.iter().map(|key| key & ((1 << index_bits) - 1)).enumerate().for_each(put_all);
    }
}

fn joined(&[key, index]: &[u64; 2]) -> u128 {
    u128::from(key) << 64 | u128::from(index)
}

/// The `kept` least keys, each with its index. Most keys fail one test against the worst that is still in the running.
fn few_least<'a>(keys: &[u64], pairs: &'a mut Vec<u64>, kept: usize) -> &'a [[u64; 2]] {
    let mut worst = u64::MAX;
    for (index, &key) in (0..).zip(keys) {
        if key <= worst {
            pairs.extend([key, index]);
            if pairs.len() >= 4 * kept + 32 {
                worst = pairs.as_chunks_mut().0.select_nth_unstable_by_key(kept, joined).1[0];
                pairs.truncate(2 * kept);
            }
        }
    }
    leading(pairs.as_chunks_mut().0, kept, joined)
}

fn leading<T, K: Ord>(items: &mut [T], kept: usize, key: impl Fn(&T) -> K) -> &[T] {
    if kept < items.len() {
        items.select_nth_unstable_by_key(kept, &key);
    }
    items[..kept].sort_unstable_by_key(key);
    &items[..kept]
}

/// More buckets than this many bits count would not stay in the L1 cache.
const MOST_DIGIT_BITS: u32 = 9;

/// A radix sort on the `bits` above the first `skipped`, lowest digit first.
fn by_digits(keys: &mut Vec<u64>, spare: &mut Vec<u64>, skipped: u32, bits: u32, passes: u32) {
    spare.resize(keys.len(), 0);
    for pass in 0..passes {
        let width = bits.div_ceil(passes);
        let digit = |key: u64| (key >> skipped >> (pass * width)) as usize & ((1 << width) - 1);
        let starts = &mut [0; 1 << MOST_DIGIT_BITS][..1 << width];
        keys.iter().for_each(|&key| starts[digit(key)] += 1);
        starts.iter_mut().fold(0, |before, start| before + std::mem::replace(start, before));
        for &key in keys.iter() {
            spare[starts[digit(key)]] = key;
            starts[digit(key)] += 1;
        }
        std::mem::swap(keys, spare);
    }
}
