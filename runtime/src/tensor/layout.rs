//! Strides, and the affine maps that make views by changing them.

use std::fmt;

use smallvec::{SmallVec, smallvec};

pub(crate) type Strides = SmallVec<[isize; 4]>;

/// The strides, in elements, of a dense block whose last axis is fastest.
#[inline]
pub(crate) fn row_major(sizes: &[usize]) -> Strides {
    let mut strides = Strides::new();
    sizes.iter().for_each(|_| strides.push(0));
    let mut stride = 1isize;
    for (slot, &size) in strides.iter_mut().zip(sizes).rev() {
        *slot = stride;
        stride = stride.wrapping_mul(size.max(1) as isize);
    }
    strides
}

/// Strides over `shape` under which `order` lists the axes from slowest to fastest.
pub(crate) fn strides_in_order(shape: &[usize], order: &[usize]) -> Strides {
    let mut strides = Strides::from_elem(0, shape.len());
    let sizes: SmallVec<[usize; 4]> = order.iter().map(|&axis| shape[axis]).collect();
    order.iter().zip(row_major(&sizes)).for_each(|(&axis, stride)| strides[axis] = stride);
    strides
}

pub(crate) fn is_row_major(sizes: &[usize], strides: &[isize]) -> bool {
    sizes.contains(&0) || row_major(sizes).iter().zip(strides).zip(sizes).all(|((a, b), &size)| size == 1 || a == b)
}

/// The least and greatest offset that a layout with no empty axis reaches.
pub(crate) fn reach(sizes: &[usize], strides: &[isize]) -> (i128, i128) {
    let ends = sizes.iter().zip(strides).map(|(&size, &stride)| size.saturating_sub(1) as i128 * stride as i128);
    ends.fold((0, 0), |(low, high), end| (low + end.min(0), high + end.max(0)))
}

/// Whether each stride steps over all that the smaller ones reach, so that no element is met twice.
pub(crate) fn is_one_to_one(sizes: &[usize], strides: &[isize]) -> bool {
    let axes = strides.iter().map(|stride| stride.unsigned_abs()).zip(sizes.iter().copied());
    let mut axes: SmallVec<[_; 4]> = axes.filter(|&(_, size)| size > 1).collect();
    axes.sort_unstable();
    let reached =
        axes.iter().try_fold(0, |reached, &(stride, size)| (stride > reached).then(|| reached + stride * (size - 1)));
    reached.is_some()
}

/// Strides that read the same elements, in the same row-major order, as `new_sizes`; if there are any.
pub(crate) fn reshaped(sizes: &[usize], strides: &[isize], new_sizes: &[usize]) -> Option<Strides> {
    let mut new_strides: Strides = smallvec![0; new_sizes.len()];
    if sizes.contains(&0) {
        return Some(new_strides);
    }
    let mut old = sizes.iter().zip(strides).rev().filter(|&(&size, _)| size > 1);
    // A run of `left` old elements, `stride` apart, that new axes have yet to take.
    let (mut left, mut stride) = (1, 1);
    for (slot, &size) in new_strides.iter_mut().zip(new_sizes).rev() {
        while left % size != 0 {
            let (&next_size, &next_stride) = old.next()?;
            if left == 1 {
                stride = next_stride;
            } else if next_stride != stride * left as isize {
                return None;
            }
            left *= next_size;
        }
        *slot = stride;
        (left, stride) = (left / size, stride * size as isize);
    }
    Some(new_strides)
}

/// One summand of an affine map: `source axis += step × target axis`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Link {
    pub source: u16,
    pub target: u16,
    pub step: i64,
}

/// Each index of a source as an affine function of the indices of a target.
///
/// Arithmetic wraps: only the parts that a bounds check has passed are ever multiplied by a nonzero index.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct AffineMap {
    /// One per source axis.
    pub offsets: SmallVec<[i64; 4]>,
    pub links: SmallVec<[Link; 4]>,
}

impl AffineMap {
    /// The map that reads index 0 of each of `rank` axes.
    pub fn origin(rank: usize) -> Self {
        Self { offsets: smallvec![0; rank], links: SmallVec::new() }
    }

    /// The map that reads source axis `k` at the `k`th of these target axes.
    pub fn from_axes(targets: impl IntoIterator<Item = usize>) -> Self {
        let mut map = Self::default();
        for (source, target) in targets.into_iter().enumerate() {
            map.offsets.push(0);
            map.link(source, target, 1);
        }
        map
    }

    pub fn link(&mut self, source: usize, target: usize, step: i64) {
        self.links.push(Link { source: source as u16, target: target as u16, step });
    }

    /// The offset and strides over `rank` target axes of a source with these strides.
    pub fn restride(&self, strides: &[isize], rank: usize) -> (isize, Strides) {
        let mut new_strides: Strides = smallvec![0; rank];
        for link in &self.links {
            let stride = &mut new_strides[usize::from(link.target)];
            *stride = stride.wrapping_add(strides[usize::from(link.source)].wrapping_mul(link.step as isize));
        }
        let offsets = self.offsets.iter().zip(strides).map(|(&offset, stride)| stride.wrapping_mul(offset as isize));
        (offsets.fold(0, isize::wrapping_add), new_strides)
    }

    /// This map's source in terms of the target of `outer`, whose source is this map's target.
    pub fn through(&self, outer: &Self) -> Self {
        let mut map = Self { offsets: self.offsets.clone(), links: SmallVec::new() };
        for link in &self.links {
            let offset = &mut map.offsets[usize::from(link.source)];
            *offset = offset.wrapping_add(link.step.wrapping_mul(outer.offsets[usize::from(link.target)]));
            for next in outer.links.iter().filter(|next| next.source == link.target) {
                let step = link.step.wrapping_mul(next.step);
                match map.links.iter_mut().find(|own| (own.source, own.target) == (link.source, next.target)) {
                    Some(own) => own.step = own.step.wrapping_add(step),
                    None => map.links.push(Link { source: link.source, target: next.target, step }),
                }
            }
        }
        map.links.retain(|link| link.step != 0);
        map
    }

    /// The least and greatest index read on a source axis, over a target with no empty axis.
    pub fn range(&self, source: usize, target_sizes: &[usize]) -> (i128, i128) {
        let links = self.links.iter().filter(|link| usize::from(link.source) == source);
        let ends =
            links.map(|link| i128::from(link.step) * (target_sizes[usize::from(link.target)].max(1) - 1) as i128);
        let start = i128::from(self.offsets[source]);
        ends.fold((start, start), |(low, high), end| (low + end.min(0), high + end.max(0)))
    }

    /// Whether it is a map between a source and a target of these ranks.
    pub fn joins(&self, source_rank: usize, target_rank: usize) -> bool {
        let fits = |link: &Link| usize::from(link.source) < source_rank && usize::from(link.target) < target_rank;
        self.offsets.len() == source_rank && self.links.iter().all(fits)
    }

    /// A source axis that is read outside its size, and the index that is read there.
    pub fn first_outside(&self, source_sizes: &[usize], target_sizes: &[usize]) -> Option<(usize, i128)> {
        source_sizes.iter().enumerate().find_map(|(axis, &len)| {
            let mut links = self.links.iter().filter(|link| usize::from(link.source) == axis);
            let is_read = links.all(|link| target_sizes[usize::from(link.target)] > 0);
            let (low, high) = self.range(axis, target_sizes);
            (is_read && (low < 0 || high >= len as i128)).then_some((axis, if low < 0 { low } else { high }))
        })
    }

    /// The source axis that is read at exactly `target`, if that is all that `target` moves.
    pub fn plain_source(&self, target: usize) -> Option<usize> {
        let link = self.links.iter().find(|link| usize::from(link.target) == target)?;
        let sharing = self.links.iter().filter(|other| other.source == link.source || other.target == link.target);
        let source = usize::from(link.source);
        (link.step == 1 && self.offsets[source] == 0 && sharing.count() == 1).then_some(source)
    }

    /// A bit for each target axis that moves the source.
    pub fn target_axes(&self) -> u128 {
        self.links.iter().fold(0, |axes, link| axes | 1u128.unbounded_shl(link.target.into()))
    }
}

/// As an index: `[2*i1 + 3, i0]`, where `i0` runs along the target's first axis.
impl fmt::Display for AffineMap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[")?;
        for (source, &offset) in self.offsets.iter().enumerate() {
            let mut separator = if source == 0 { "" } else { ", " };
            for link in self.links.iter().filter(|link| usize::from(link.source) == source) {
                match link.step {
                    1 => write!(f, "{separator}i{}", link.target)?,
                    step => write!(f, "{separator}{step}*i{}", link.target)?,
                }
                separator = " + ";
            }
            if offset != 0 || separator != " + " {
                write!(f, "{separator}{offset}")?;
            }
        }
        f.write_str("]")
    }
}
