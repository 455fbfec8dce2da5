//! Each thread's recent plans, by the fingerprint of their graph.

use std::cell::Cell;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::bindings::Bindings;
use super::fingerprint::Fingerprint;
use super::request::Request;
use crate::cpu::schedule::Scheduled;
use crate::error::Result;
use crate::limits::MAX_CACHED_OPERATIONS;

/// Two generations: when the young one is full it becomes the old one, so plans in use survive.
#[derive(Default)]
struct Cache {
    young: FxHashMap<Fingerprint, Arc<Scheduled>>,
    old: FxHashMap<Fingerprint, Arc<Scheduled>>,
    young_operations: usize,
    /// Reused from call to call, which spares small ones their allocations.
    fingerprint: Fingerprint,
    bindings: Bindings,
}

thread_local! {
    /// Taken while it is in use, so that an evaluation can never find it borrowed.
    static CACHE: Cell<Option<Box<Cache>>> = const { Cell::new(None) };
}

#[inline]
pub(super) fn with_plan<T>(
    request: &Request,
    job: impl FnOnce(&Arc<Scheduled>, &mut Bindings) -> Result<T>,
) -> Result<T> {
    let mut cache = CACHE.try_with(Cell::take).ok().flatten().unwrap_or_default();
    let result = cache.run(request, job);
    if cache.fingerprint.operations > MAX_CACHED_OPERATIONS {
        (cache.fingerprint, cache.bindings) = Default::default();
    }
    // A thread that is ending has no cache to return it to.
    let _ = CACHE.try_with(|slot| slot.set(Some(cache)));
    result
}

impl Cache {
    #[inline]
    fn run<T>(
        &mut self,
        request: &Request,
        job: impl FnOnce(&Arc<Scheduled>, &mut Bindings) -> Result<T>,
    ) -> Result<T> {
        self.fingerprint.take(request, &mut self.bindings)?;
        match self.young.get(&self.fingerprint) {
            Some(scheduled) => job(scheduled, &mut self.bindings),
            None => job(&self.miss(request)?, &mut self.bindings),
        }
    }

    #[cold]
    fn miss(&mut self, request: &Request) -> Result<Arc<Scheduled>> {
        let scheduled = match self.old.remove(&self.fingerprint) {
            Some(scheduled) => scheduled,
            None => Arc::new(request.compile()?.0),
        };
        let (operations, room) = (self.fingerprint.operations, MAX_CACHED_OPERATIONS / 2);
        if operations <= room {
            if self.young_operations + operations > room {
                (self.old, self.young_operations) = (std::mem::take(&mut self.young), 0);
            }
            self.young_operations += operations;
            self.young.insert(self.fingerprint.clone(), scheduled.clone());
        }
        Ok(scheduled)
    }
}
