//! Recent plans, by the fingerprint of their graph. Each thread keeps its small ones, and all share the large ones.

use std::cell::Cell;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use super::bindings::Bindings;
use super::fingerprint::Fingerprint;
use super::request::Request;
use crate::cpu::kernels::Stage;
use crate::cpu::schedule::{Plan, Scheduled, Work};
use crate::error::Result;
use crate::limits::{MAX_CACHED_OPERATIONS, MAX_SHARED_PLAN_BYTES};

/// The operations in one generation of a thread's cache.
const GENERATION: usize = MAX_CACHED_OPERATIONS / 2;
/// A graph with more operations would crowd out a thread's other plans, and takes far longer to build than a lock does.
const SHARED_FROM: usize = GENERATION / 4;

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

struct LargePlan {
    fingerprint: Fingerprint,
    scheduled: Arc<Scheduled>,
    bytes: usize,
}

thread_local! {
    /// Taken while it is in use, so that an evaluation can never find it borrowed.
    static CACHE: Cell<Option<Box<Cache>>> = const { Cell::new(None) };
}

/// The one that was used last is last.
fn large_plans() -> MutexGuard<'static, Vec<LargePlan>> {
    static PLANS: Mutex<Vec<LargePlan>> = Mutex::new(Vec::new());
    PLANS.lock().unwrap_or_else(PoisonError::into_inner)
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
        if self.fingerprint.operations >= SHARED_FROM {
            return job(&large_plan(&self.fingerprint, request)?, &mut self.bindings);
        }
        match self.young.get(&self.fingerprint) {
            Some(scheduled) => job(scheduled, &mut self.bindings),
            None => job(&self.miss(request)?, &mut self.bindings),
        }
    }

    #[cold]
    fn miss(&mut self, request: &Request) -> Result<Arc<Scheduled>> {
        let scheduled = match self.old.remove(&self.fingerprint) {
            Some(scheduled) => scheduled,
            None => Arc::new(request.schedule()?),
        };
        if self.young_operations + self.fingerprint.operations > GENERATION {
            (self.old, self.young_operations) = (std::mem::take(&mut self.young), 0);
        }
        self.young_operations += self.fingerprint.operations;
        self.young.insert(self.fingerprint.clone(), scheduled.clone());
        Ok(scheduled)
    }
}

#[cold]
fn large_plan(fingerprint: &Fingerprint, request: &Request) -> Result<Arc<Scheduled>> {
    let position = |plans: &[LargePlan]| plans.iter().rposition(|plan| plan.fingerprint == *fingerprint);
    let mut plans = large_plans();
    if let Some(found) = position(&plans) {
        plans[found..].rotate_left(1);
        return Ok(plans[plans.len() - 1].scheduled.clone());
    }
    drop(plans);

    let scheduled = Arc::new(request.schedule()?);
    let bytes = fingerprint.bytes() + bytes_of(&scheduled.plan);
    let mut plans = large_plans();
    // Another thread may have made it meanwhile.
    if bytes <= MAX_SHARED_PLAN_BYTES && position(&plans).is_none() {
        let mut held: usize = plans.iter().map(|plan| plan.bytes).sum();
        while held + bytes > MAX_SHARED_PLAN_BYTES {
            held -= plans.remove(0).bytes;
        }
        plans.push(LargePlan { fingerprint: fingerprint.clone(), scheduled: scheduled.clone(), bytes });
    }
    Ok(scheduled)
}

/// Roughly the memory that a plan takes: its lists, and half as much again for their spare room.
fn bytes_of(plan: &Plan) -> usize {
    let mut bytes = size_of_val(&plan.groups[..]) + size_of_val(&plan.literals[..]);
    for task in plan.groups.iter().flat_map(|group| group.tasks.iter().chain(group.short_tasks.iter().flatten())) {
        bytes += size_of_val(task) + size_of_val(&task.operands[..]);
        let Work::Nest(nest) = &task.work else { continue };
        bytes += size_of_val(&nest.spans[..]) + size_of_val(&nest.cells[..]) + size_of_val(&nest.turns[..]);
        for stage in nest.stages.iter().chain(&nest.finish) {
            bytes += size_of_val(stage);
            if let Stage::Machine { code, .. } = stage {
                bytes += size_of_val(&code[..]);
            }
        }
    }
    bytes + bytes / 2
}
