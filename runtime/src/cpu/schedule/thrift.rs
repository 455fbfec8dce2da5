//! Storing a large intermediate pays if blocks then keep it small. Where they do not, a plan is arranged again without.

use super::blocks::Block;
use super::placement::whole_temporaries;
use crate::error::Result;
use crate::plan::values::{Program, volume};

/// What a value that is not stored reads may be stored in its place, so it can take several tries to be rid of all.
const TRIES: usize = 4;

/// What a plan does without, to save memory.
#[derive(Default)]
pub(super) struct Thrift {
    pub recomputes: bool,
    /// Elementwise values that are computed by each reader, whatever that costs.
    pub unstored: Vec<usize>,
}

type Arrangement = (Program, Vec<Block>);

/// The temporaries that are whole and out of proportion, and the elements of the largest.
fn oversized((program, blocks): &Arrangement) -> (Vec<usize>, f64) {
    let size = |&id: &usize| volume(&program.values[id].shape);
    let ids: Vec<usize> =
        whole_temporaries(program, blocks).into_iter().filter(|id| program.is_oversized(size(id))).collect();
    let largest = ids.iter().map(size).fold(0.0, f64::max);
    (ids, largest)
}

pub(super) fn within_memory(arrange: impl Fn(&Thrift) -> Result<Arrangement>) -> Result<Arrangement> {
    let mut thrift = Thrift::default();
    let mut best = arrange(&thrift)?;
    let (mut ids, mut largest) = oversized(&best);
    if best.0.is_inflated(largest)
        && let Ok(recomputed) = arrange(&Thrift { recomputes: true, unstored: Vec::new() })
        && let (own_ids, own) = oversized(&recomputed)
        && own < largest
    {
        (best, ids, largest, thrift.recomputes) = (recomputed, own_ids, own, true);
    }
    for _ in 0..TRIES {
        ids.retain(|id| !thrift.unstored.contains(id));
        if ids.is_empty() {
            break;
        }
        thrift.unstored.append(&mut ids);
        let Ok(thriftier) = arrange(&thrift) else { break };
        let own;
        (ids, own) = oversized(&thriftier);
        if own < largest {
            (best, largest) = (thriftier, own);
        }
    }
    Ok(best)
}
