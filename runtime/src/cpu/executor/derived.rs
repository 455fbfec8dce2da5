//! Evaluating a graph that is derived from another, without deriving it again while that one stays the same.

use std::cell::RefCell;
use std::hash::Hash;
use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;

use super::bindings::Bindings;
use super::cache::with_plan;
use super::evaluate::{evaluate, tensor_of};
use super::fingerprint::Fingerprint;
use super::request::Request;
use super::run::{Outcome, run};
use crate::cpu::schedule::Scheduled;
use crate::dtype::DType;
use crate::error::Result;
use crate::graph::{FrameId, Identity, Leaf, Node, Op, Owner};
use crate::rounding::Caution;
use crate::tensor::{Marks, Storage, Tensor};

/// How many derivations one thread remembers.
const MOST_REMEMBERED: usize = 8;

/// A graph from which another is derived.
pub(crate) struct Original<'a> {
    pub roots: &'a [Node],
    /// The frame of its borrowed leaves, and the tensors that those lie in.
    pub frame: FrameId,
    pub borrowed: &'a [&'a Tensor],
    /// No node with a lower serial depends on what the derivation follows, so the order of those does not matter.
    pub first_serial: u64,
}

/// What is needed to run a derived graph.
struct Derivation {
    /// That of the original, with its numbers and all else that a derivation may read.
    fingerprint: Fingerprint,
    /// The plan cache owns it, and so bounds its memory.
    scheduled: Weak<Scheduled>,
    bindings: Bindings,
    /// For each source, the number of an address of the original.
    sources: Vec<usize>,
    outputs: Vec<(DType, Marks)>,
}

thread_local! {
    /// The one that was used last is last.
    static REMEMBERED: RefCell<Vec<Derivation>> = const { RefCell::new(Vec::new()) };
}

/// The values of what `derive` gives: for each root of `original`, a node over its levels. Those must depend on nothing
/// but that graph and `settings`, and may read memory only where it does.
pub(crate) fn evaluate_derived(
    original: &Original,
    settings: impl Hash,
    derive: impl FnOnce() -> Result<Vec<Node>>,
) -> Result<Vec<Tensor>> {
    let (mut outputs, frames) = (Vec::with_capacity(original.roots.len()), [original.frame]);
    // Any error of the original's is met again below, in its proper order.
    let described = original.describe(settings).ok().flatten();
    if let Some((fingerprint, addresses)) = &described
        && let Some(mut derivation) = recall(fingerprint)
    {
        // SAFETY: the same fingerprint means that the leaves have the same layouts, and `original` keeps them alive.
        let outcome = unsafe { derivation.run(original, addresses, &mut outputs) };
        remember(derivation);
        if outcome? == Some(Outcome::Done) {
            return Ok(outputs);
        }
    }

    let roots = derive()?;
    if let Some((fingerprint, addresses)) = described {
        let request = Request { roots: &roots, destination: None, frames: &frames, caution: Caution::Quick };
        let (scheduled, bindings) = with_plan(&request, |plan, bindings| Ok((plan.clone(), bindings.clone())))?;
        let numbers: FxHashMap<isize, usize> = addresses.iter().copied().zip(0..).collect();
        let sources: Option<Vec<usize>> = bindings.sources.iter().map(|source| numbers.get(source).copied()).collect();
        if let Some(sources) = sources.filter(|_| bindings.keys.is_empty()) {
            let (scheduled, types) = (Arc::downgrade(&scheduled), roots.iter().map(|root| (root.dtype, root.marks)));
            let mut derivation = Derivation { fingerprint, scheduled, bindings, sources, outputs: types.collect() };
            // SAFETY: as above.
            let outcome = unsafe { derivation.run(original, &addresses, &mut outputs) };
            remember(derivation);
            if outcome? == Some(Outcome::Done) {
                return Ok(outputs);
            }
        }
    }
    evaluate(&roots, &frames, |tensor| outputs.push(tensor))?;
    Ok(outputs)
}

fn recall(fingerprint: &Fingerprint) -> Option<Derivation> {
    let take = |all: &RefCell<Vec<Derivation>>| {
        let mut all = all.borrow_mut();
        let found = all.iter().rposition(|derivation| derivation.fingerprint == *fingerprint)?;
        Some(all.remove(found))
    };
    REMEMBERED.try_with(take).ok().flatten()
}

fn remember(derivation: Derivation) {
    // A thread that is ending has no list to keep it in.
    let _ = REMEMBERED.try_with(|all| {
        let mut all = all.borrow_mut();
        // The same plan under other numbers is unlikely to be wanted again, and would repeat a large fingerprint.
        all.retain(|other| !other.scheduled.ptr_eq(&derivation.scheduled));
        all.push(derivation);
        all.retain(|derivation| derivation.scheduled.strong_count() > 0);
        if all.len() > MOST_REMEMBERED {
            all.remove(0);
        }
    });
}

impl Derivation {
    /// `None` if the plan has left the cache.
    ///
    /// # Safety
    /// `original` and `addresses` must be those of a graph with this fingerprint.
    unsafe fn run(
        &mut self,
        original: &Original,
        addresses: &[isize],
        outputs: &mut Vec<Tensor>,
    ) -> Result<Option<Outcome>> {
        let Some(scheduled) = self.scheduled.upgrade() else { return Ok(None) };
        for (source, &number) in self.bindings.sources.iter_mut().zip(&self.sources) {
            *source = addresses[number];
        }
        let take = |block| {
            let number = outputs.len();
            let (dtype, Marks { carried, .. }) = self.outputs[number];
            let marks = Marks { carried, rounded: scheduled.rounded[number] };
            tensor_of(block, &original.roots[number].levels, dtype, marks).map(|tensor| outputs.push(tensor))
        };
        // SAFETY: the caller's contract is passed on.
        unsafe { run(&scheduled.plan, &self.bindings, 0, take) }.map(Some)
    }
}

impl Original<'_> {
    /// A fingerprint that leaves out nothing but where the tensors lie, and the addresses that are read in them.
    /// `None` if the graph draws or has a hook, for then no two derivations need be the same.
    fn describe(&self, settings: impl Hash) -> Result<Option<(Fingerprint, Vec<isize>)>> {
        let (mut fingerprint, mut places, mut is_repeatable) = (Fingerprint::default(), Places::default(), true);
        let request = Request { roots: self.roots, destination: None, frames: &[self.frame], caution: Caution::Quick };
        let numbers: FxHashMap<isize, usize> = self.borrowed.iter().map(|tensor| tensor.address).zip(0..).collect();
        let borrowed: Vec<_> = self.borrowed.iter().map(|tensor| places.add(&tensor.storage, tensor.address)).collect();
        fingerprint.take_with(&request, &mut Bindings::default(), |node, words| {
            is_repeatable &= node.op.key().is_none() && !matches!(node.op, Op::Alias(Identity::Hook(_)));
            (node.weak, node.serial.saturating_sub(self.first_serial)).hash(words);
            match &node.op {
                Op::Leaf(Leaf { owner: Owner::Storage(storage), address, .. }) => {
                    Some(places.add(storage, *address)).hash(words)
                }
                Op::Leaf(leaf) => {
                    let tensor = numbers.get(&leaf.address);
                    is_repeatable &= tensor.is_some();
                    (None::<()>, tensor).hash(words);
                }
                Op::Number(bits) => bits.hash(words),
                Op::Size(dim) => dim.size().hash(words),
                Op::Alias(identity) => std::mem::discriminant(identity).hash(words),
                Op::Check { site, .. } => site.identity().hash(words),
                _ => {}
            }
        })?;
        (borrowed, settings).hash(&mut fingerprint);
        Ok(is_repeatable.then_some((fingerprint, places.addresses)))
    }
}

/// The addresses that a graph reads.
#[derive(Default)]
struct Places {
    addresses: Vec<isize>,
    /// By storage, the number of the first address in it.
    firsts: FxHashMap<*const Storage, usize>,
}

impl Places {
    /// Gives the place of `address` in terms that do not depend on where its storage lies.
    fn add(&mut self, storage: &Arc<Storage>, address: isize) -> (usize, isize) {
        self.addresses.push(address);
        let first = *self.firsts.entry(Arc::as_ptr(storage)).or_insert(self.addresses.len() - 1);
        (first, address.wrapping_sub(self.addresses[first]))
    }
}
