//! Which regions a program enters, and how much work it writes in each.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use crate::dim::Dim;
use crate::site::Region;

#[derive(Debug, Default)]
pub(crate) struct Survey(Mutex<FxHashMap<Region, Entry>>);

#[derive(Debug, Default)]
struct Entry {
    /// Counts the regions in the order that they were first entered.
    number: usize,
    has_inner_regions: bool,
    flops: f64,
    /// The operations over dims that had no size yet: those dims, and the count of their positional entries.
    pending: Vec<(Vec<Dim>, f64)>,
}

fn volume(dims: &[Dim]) -> Option<f64> {
    dims.iter().map(|dim| dim.size().map(|size| size as f64)).product()
}

impl Survey {
    fn entries(&self) -> MutexGuard<'_, FxHashMap<Region, Entry>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn enter(&self, outer: Region, region: Region) {
        let mut entries = self.entries();
        let number = entries.len();
        entries.entry(region).or_insert_with(|| Entry { number, ..Entry::default() });
        if let Some(outer) = entries.get_mut(&outer) {
            outer.has_inner_regions = true;
        }
    }

    pub(super) fn count(&self, region: Region, dims: &[Dim], shape: &[usize]) {
        let positional: f64 = shape.iter().map(|&size| size as f64).product();
        if let Some(entry) = self.entries().get_mut(&region) {
            match volume(dims) {
                Some(volume) => entry.flops += volume * positional,
                None => entry.pending.push((dims.to_vec(), positional)),
            }
        }
    }

    /// The regions that have no others inside them, with their flops.
    pub fn innermost(&self) -> Vec<(Region, f64)> {
        let entries = self.entries();
        let mut found: Vec<_> = entries.iter().filter(|(_, entry)| !entry.has_inner_regions).collect();
        found.sort_by_key(|(_, entry)| entry.number);
        let late =
            |entry: &Entry| entry.pending.iter().map(|(dims, count)| volume(dims).unwrap_or(0.0) * count).sum::<f64>();
        found.into_iter().map(|(&region, entry)| (region, entry.flops + late(entry))).collect()
    }
}
