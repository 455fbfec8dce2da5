//! Affine reads that may leave their source, and what they find there.

use std::ops::Range;

use smallvec::SmallVec;

use crate::tensor::AffineMap;

/// What an index does outside its axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Border {
    Fail,
    Wrap,
    Clamp,
    /// It reads 0.
    Pad,
}

/// One for each axis of a source.
pub(crate) type Borders = SmallVec<[Border; 8]>;

/// The least box of indices that holds a read: a range for each axis of its source.
pub(crate) type Bounds = SmallVec<[Range<i64>; 4]>;

/// The bounds of a read over `sizes`, none of which is 0.
pub(crate) fn bounds_of(map: &AffineMap, sizes: &[usize]) -> Bounds {
    let range = |axis: usize| {
        let (low, high) = map.range(axis, sizes);
        low as i64..high as i64 + 1
    };
    (0..map.offsets.len()).map(range).collect()
}

pub(crate) fn volume_within(bounds: &[Range<i64>]) -> f64 {
    bounds.iter().map(|range| (range.end - range.start) as f64).product()
}

/// A stretch of indices along which the place that is read is affine.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Stretch {
    pub indices: Range<i64>,
    /// The place of its first index, and the step to the next; `None` if it reads 0.
    pub place: Option<(i64, i64)>,
}

impl Border {
    /// Cuts `indices` at the edges of an axis of length `len`, which is not 0.
    pub fn stretches(self, indices: Range<i64>, len: usize) -> impl Iterator<Item = Stretch> {
        let (len, mut start) = (len as i64, indices.start);
        std::iter::from_fn(move || {
            let (end, place) = match self {
                _ if start >= indices.end => return None,
                Self::Wrap => (start - start.rem_euclid(len) + len, Some((start.rem_euclid(len), 1))),
                _ if (0..len).contains(&start) => (len, Some((start, 1))),
                _ => {
                    let (end, edge) = if start < 0 { (0, 0) } else { (indices.end, len - 1) };
                    (end, (self == Self::Clamp).then_some((edge, 0)))
                }
            };
            let stretch = Stretch { indices: start..end.min(indices.end), place };
            start = end;
            Some(stretch)
        })
    }
}

/// `map`, but at 0 on the axes that it may leave.
pub(crate) fn without_borders(map: &AffineMap, borders: &[Border]) -> AffineMap {
    let mut inside = map.clone();
    inside.links.retain(|link| borders[usize::from(link.source)] == Border::Fail);
    for (offset, &border) in inside.offsets.iter_mut().zip(borders) {
        if border != Border::Fail {
            *offset = 0;
        }
    }
    inside
}
