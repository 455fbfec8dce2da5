//! A dim that is cut in blocks.

use super::naming::regrouped;
use super::value::Formula;
use crate::dim::Dim;
use crate::tensor::{AffineMap, Levels};

/// Entry `within` of block `blocks` is entry `start + blocks × len + within` of `whole`.
pub(crate) struct Cut {
    pub whole: Dim,
    pub blocks: Dim,
    pub within: Dim,
    start: usize,
}

impl Cut {
    /// All of `whole`, in blocks of `len`. The last may reach past its end.
    pub fn covering(whole: &Dim, len: usize) -> Self {
        let len = len.min(whole.len()).max(1);
        Self::new(whole, 0, whole.len().div_ceil(len), len)
    }

    /// The full blocks of `len`, and then the short one, as far as there are any.
    pub fn exactly(whole: &Dim, len: usize) -> impl Iterator<Item = Self> {
        let (full, rest) = (whole.len() / len, whole.len() % len);
        let cuts = [Self::new(whole, 0, full, len), Self::new(whole, full * len, 1, rest)];
        cuts.into_iter().filter(|cut| cut.len() > 0)
    }

    fn new(whole: &Dim, start: usize, count: usize, len: usize) -> Self {
        Self { whole: whole.clone(), blocks: Dim::fresh(count), within: Dim::fresh(len), start }
    }

    fn len(&self) -> usize {
        self.blocks.len() * self.within.len()
    }

    /// `values` over the two dims in place of `whole`, with zeros past its end.
    pub fn split(&self, values: &Formula) -> Formula {
        let Some(axis) = values.levels.position(&self.whole) else { return values.clone() };
        let mut values = values.clone();
        if self.start + self.len() > self.whole.len() {
            values = values.padded(&self.whole, &Dim::fresh(self.start + self.len()), 0, 0.0);
        }
        let mut levels: Levels = values.levels.clone();
        levels.dims[axis] = self.within.clone();
        levels.dims.insert(axis, self.blocks.clone());
        let mut map = AffineMap::origin(values.levels.rank());
        for source in 0..values.levels.rank() {
            if source == axis {
                map.link(axis, axis, self.within.len() as i64);
            }
            map.link(source, source + usize::from(source >= axis), 1);
        }
        map.offsets[axis] = self.start as i64;
        values.viewed(map, levels)
    }

    /// Undoes a [`split`](Self::split) that covers `whole`. The dims of `faster` come after it in memory.
    pub fn merged(&self, values: &Formula, faster: &[Dim]) -> Formula {
        let padded = Dim::fresh(self.len());
        let (old, new) =
            ([&[self.blocks.clone(), self.within.clone()], faster], [std::slice::from_ref(&padded), faster]);
        regrouped(values, &old.concat(), &new.concat()).reindexed(&padded, &self.whole, 0, 1)
    }
}
