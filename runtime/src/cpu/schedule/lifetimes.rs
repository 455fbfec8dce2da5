//! When each buffer is allocated and freed. Small temporaries take turns in one arena, and cost no allocation.

use rustc_hash::FxHashMap;

use super::operand::Allocation;
use super::tasks::Plan;

/// Temporaries up to this size lie in the arena.
const ARENA_ENTRY: usize = 32 << 10;
const CACHE_LINE: usize = 64;
/// So that near sizes share their places, there are only `2^n` between two powers of two.
const LOG_SIZES_PER_OCTAVE: u32 = 2;

#[derive(Default)]
struct Arena {
    bytes: usize,
    /// By size, the offsets of the places that are free. The last is the likeliest to be in cache.
    free: FxHashMap<usize, Vec<usize>>,
}

fn place_size(bytes: usize) -> usize {
    let bytes = bytes.max(CACHE_LINE);
    bytes.next_multiple_of(CACHE_LINE.max(1 << (bytes.ilog2() - LOG_SIZES_PER_OCTAVE)))
}

impl Arena {
    fn take(&mut self, bytes: usize) -> usize {
        let size = place_size(bytes);
        self.free.get_mut(&size).and_then(Vec::pop).unwrap_or_else(|| {
            self.bytes += size;
            self.bytes - size
        })
    }

    fn give_back(&mut self, offset: usize, bytes: usize) {
        self.free.entry(place_size(bytes)).or_default().push(offset);
    }
}

/// Takes a plan whose buffers are all on the heap, and gives each its memory from the first group that uses it to
/// the last.
pub(super) fn assign(plan: &mut Plan) {
    let sizes = std::mem::take(&mut plan.heap);
    // An output outlives every group.
    let mut last_uses = vec![None; sizes.len()];
    for (number, group) in plan.groups.iter().enumerate() {
        for operand in group.tasks.iter().chain(group.short_tasks.iter().flatten()).flat_map(|task| &task.operands) {
            if let Allocation::Heap(buffer) = operand.buffer {
                last_uses[buffer] = Some(number);
            }
        }
    }
    let (mut places, mut arena) = (vec![None; sizes.len()], Arena::default());
    let mut add_to_heap = |buffer: usize| {
        plan.heap.push(sizes[buffer]);
        plan.heap.len() - 1
    };
    let mut output_numbers = FxHashMap::default();
    for output in &mut plan.outputs {
        last_uses[*output] = None;
        *output = *output_numbers.entry(*output).or_insert_with(|| add_to_heap(*output));
    }

    for (number, group) in plan.groups.iter_mut().enumerate() {
        let mut ended = Vec::new();
        let tasks = group.tasks.iter_mut().chain(group.short_tasks.iter_mut().flatten());
        for operand in tasks.flat_map(|task| &mut task.operands) {
            let Allocation::Heap(buffer) = operand.buffer else { continue };
            operand.buffer = *places[buffer].get_or_insert_with(|| {
                let output = output_numbers.get(&buffer).copied();
                if output.is_none() && sizes[buffer] <= ARENA_ENTRY {
                    return Allocation::Arena(arena.take(sizes[buffer]));
                }
                let own = output.unwrap_or_else(|| add_to_heap(buffer));
                group.allocated.push(own);
                Allocation::Heap(own)
            });
            if last_uses[buffer].take_if(|last| *last == number).is_some() {
                ended.push((operand.buffer, sizes[buffer]));
            }
        }
        // The tasks of a group take turns on each block, so none of its buffers ends before all have run.
        for (place, bytes) in ended {
            match place {
                Allocation::Arena(offset) => arena.give_back(offset, bytes),
                Allocation::Heap(own) => group.freed.push(own),
                _ => {}
            }
        }
    }
    plan.arena = arena.bytes;
}
