//! Formats that are a list of values. Each distinct list is kept once, so that a `Format` need only hold its number.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{LazyLock, OnceLock, PoisonError, RwLock};

use rustc_hash::FxHashMap;

use super::exact::Exact;

/// The table of QLoRA (Dettmers and others, 2023), in the `f32` values that bitsandbytes has.
const NORMAL_FLOAT: [f32; 16] = [
    -1.0,
    -0.696_192_8,
    -0.525_073_05,
    -0.394_917_5,
    -0.284_441_38,
    -0.184_773_43,
    -0.091_050_036,
    0.0,
    0.079_580_3,
    0.160_930_2,
    0.246_112_3,
    0.337_915_24,
    0.440_709_83,
    0.562_617,
    0.722_956_84,
    1.0,
];

/// A value's bucket is this many leading bits of it as an `f32`.
const BUCKET_BITS: u32 = 16;

pub(crate) struct Codebook {
    /// In the order of their codes.
    pub values: Vec<f64>,
    /// The distinct values in ascending order, and the first code of each.
    pub sorted: Vec<f64>,
    pub codes: Vec<u8>,
    /// The magnitudes at both ends, other than 0.
    pub(super) smallest: f64,
    pub(super) largest: f64,
    pub(super) precision: i32,
    pub(super) lowest_bit: i32,
    buckets: OnceLock<Box<[u8]>>,
}

#[derive(Default)]
struct Known {
    all: Vec<&'static Codebook>,
    numbers: FxHashMap<Vec<u64>, i32>,
}

static KNOWN: LazyLock<RwLock<Known>> = LazyLock::new(|| {
    let mut known = Known::default();
    known.number_of(&Vec::from_iter((-127..=127).map(super::pow2)));
    // e8m0 has a NaN, so a user's list of the same values is another format.
    known.numbers.clear();
    known.number_of(&NORMAL_FLOAT.map(f64::from));
    RwLock::new(known)
});

impl Known {
    fn number_of(&mut self, values: &[f64]) -> i32 {
        *self.numbers.entry(values.iter().map(|value| value.to_bits()).collect()).or_insert_with(|| {
            self.all.push(Box::leak(Box::new(Codebook::new(values))));
            self.all.len() as i32 - 1
        })
    }
}

impl Codebook {
    pub(super) const POWERS_OF_TWO: i32 = 0;
    pub(super) const NORMAL_FLOAT: i32 = 1;

    /// The values have been checked.
    pub(super) fn number_of(values: &[f64]) -> i32 {
        KNOWN.write().unwrap_or_else(PoisonError::into_inner).number_of(values)
    }

    pub(super) fn numbered(number: i32) -> &'static Self {
        KNOWN.read().unwrap_or_else(PoisonError::into_inner).all[number as usize]
    }

    fn new(values: &[f64]) -> Self {
        let mut entries: Vec<(f64, u8)> = values.iter().map(|value| value + 0.0).zip(0..=u8::MAX).collect();
        entries.sort_by(|a, b| a.0.total_cmp(&b.0));
        entries.dedup_by_key(|entry| entry.0);
        let magnitudes = || values.iter().map(|value| value.abs()).filter(|&magnitude| magnitude > 0.0);
        let lowest_bit = |x: Exact| x.exponent + x.digits.trailing_zeros() as i32;
        let (sorted, codes) = entries.into_iter().unzip();
        Self {
            values: values.to_vec(),
            sorted,
            codes,
            smallest: magnitudes().fold(f64::INFINITY, f64::min),
            largest: magnitudes().fold(0.0, f64::max),
            precision: magnitudes().map(Exact::new).map(|x| x.magnitude() - lowest_bit(x) + 1).fold(1, i32::max),
            lowest_bit: magnitudes().map(Exact::new).map(lowest_bit).fold(i32::MAX, i32::min),
            buckets: OnceLock::new(),
        }
    }

    pub(super) fn bits(&self) -> u32 {
        self.values.len().next_power_of_two().ilog2()
    }

    pub(super) fn widest_gap(&self) -> f64 {
        self.sorted.windows(2).map(|pair| pair[1] - pair[0]).fold(0.0, f64::max)
    }

    pub(super) fn code_of(&self, value: f64) -> Option<u8> {
        let place = self.place_of(value);
        (self.sorted[place] == value).then(|| self.codes[place])
    }

    /// The place of the last sorted value that is at most `x`, or 0 if there is none.
    pub(super) fn place_of(&self, x: f64) -> usize {
        self.sorted.partition_point(|&value| value <= x).saturating_sub(1)
    }

    /// As `place_of`, for many values: a table brings each to within a step or so of its place.
    pub fn finder(&self) -> impl Fn(f64) -> usize + Copy {
        const DROPPED: u32 = 32 - BUCKET_BITS;
        let buckets = self.buckets.get_or_init(|| {
            let least =
                |first: u32| f32::from_bits(if first >> 31 == 0 { first } else { first | ((1 << DROPPED) - 1) });
            (0..1 << BUCKET_BITS)
                .map(|bucket| self.place_of(least(bucket << DROPPED).next_down().into()) as u8)
                .collect()
        });
        #[inline(always)]
        move |x: f64| {
            let is_passed = |place: usize| self.sorted.get(place + 1).is_some_and(|&next| next <= x);
            let mut place = usize::from(buckets[((x as f32).to_bits() >> DROPPED) as usize]);
            // Whether there is one step is a toss-up, so it takes no branch.
            place += usize::from(is_passed(place));
            while is_passed(place) {
                place += 1;
            }
            place
        }
    }
}

/// There is one of each list.
impl PartialEq for Codebook {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Codebook {}

impl Hash for Codebook {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::from_ref(self).hash(state);
    }
}

impl fmt::Debug for Codebook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} values", self.values.len())
    }
}
