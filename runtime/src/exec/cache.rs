//! Each thread's recent plans, by sketch.

use std::cell::Cell;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::graph::{FrameId, Node};
use crate::limits::MAX_CACHED_OPERATIONS;
use crate::plan::{Bindings, Plan, Sketch};

/// Two generations: when the young one is full it becomes the old one, so plans in use survive.
#[derive(Default)]
struct Cache {
    young: FxHashMap<Sketch, Arc<Plan>>,
    old: FxHashMap<Sketch, Arc<Plan>>,
    young_operations: usize,
    /// Reused from call to call, which spares small ones their allocations.
    sketch: Sketch,
    bindings: Bindings,
}

thread_local! {
    /// Taken while it is in use, since rayon may start another evaluation on a thread that waits.
    static CACHE: Cell<Option<Box<Cache>>> = const { Cell::new(None) };
}

#[inline]
pub(super) fn with_plan<T>(
    roots: &[Node],
    destination: Option<&[isize]>,
    frames: &[FrameId],
    job: impl FnOnce(&Arc<Plan>, &Bindings) -> Result<T>,
) -> Result<T> {
    let mut cache = CACHE.try_with(Cell::take).ok().flatten().unwrap_or_default();
    let Cache { sketch, bindings, .. } = &mut *cache;
    let result =
        sketch.describe(bindings, roots, destination, frames).and_then(|()| match cache.young.get(&cache.sketch) {
            Some(plan) => job(plan, &cache.bindings),
            None => job(&cache.miss()?, &cache.bindings),
        });
    if cache.sketch.len() > MAX_CACHED_OPERATIONS {
        (cache.sketch, cache.bindings) = Default::default();
    }
    // A thread that is ending has no cache to return it to.
    let _ = CACHE.try_with(|slot| slot.set(Some(cache)));
    result
}

impl Cache {
    #[cold]
    fn miss(&mut self) -> Result<Arc<Plan>> {
        let plan = match self.old.remove(&self.sketch) {
            Some(plan) => plan,
            None => Arc::new(Plan::new(&self.sketch)?),
        };
        let (operations, room) = (self.sketch.len(), MAX_CACHED_OPERATIONS / 2);
        if operations <= room {
            if self.young_operations + operations > room {
                (self.old, self.young_operations) = (std::mem::take(&mut self.young), 0);
            }
            self.young_operations += operations;
            self.young.insert(self.sketch.clone(), plan.clone());
        }
        Ok(plan)
    }
}
