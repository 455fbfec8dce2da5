//! Storing a large intermediate pays if blocks then keep it small. Where they do not, a plan is arranged again without.

use super::blocks::Block;
use super::placement::held_temporaries;
use crate::error::Result;
use crate::plan::values::Program;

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

/// The temporaries that are out of proportion even in their blocks, and the elements of the largest.
fn oversized((program, blocks): &Arrangement) -> (Vec<usize>, f64) {
    let mut held = held_temporaries(program, blocks);
    held.retain(|&(_, elements)| program.is_oversized(elements));
    (held.iter().map(|own| own.0).collect(), held.iter().map(|own| own.1).fold(0.0, f64::max))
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
