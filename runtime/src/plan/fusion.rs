//! Which values are stored. All the others are computed inside the kernels that read them.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::values::{Op, Program, Value, identity, volume};
use crate::graph::Elementwise;
use crate::tensor::AffineMap;

/// The longest chain that one kernel fuses, which also bounds the recursion that lowers it.
const MAX_DEPTH: usize = 160;
/// The most distinct places at which a value is recomputed.
const MAX_READINGS: usize = 24;
/// The most parts of one array that one kernel writes.
const MAX_PARTS: usize = 12;
/// What one more step costs, in operations on one element.
const STEP_COST: f64 = 2000.0;
/// What storing and loading an element costs: in cache, and in main memory.
const STORING_COST: [f64; 2] = [3.0, 24.0];
/// From this many elements, a value that is kept whole lies in main memory.
const LARGE: f64 = 262144.0;

/// One place where a value is wanted: in a kernel, at a function of its loops.
#[derive(Clone)]
struct Reading {
    kernel: usize,
    map: AffineMap,
    /// The elements that the kernel visits.
    visits: f64,
    depth: usize,
}

type Readings = SmallVec<[Reading; 1]>;

/// Marks the stored values, and lists the live ones in order. Results that share a kernel are listed together.
/// Those in `unstored` are stored only if they must be.
pub(crate) fn choose_stored(program: &mut Program, unstored: &[usize]) -> Vec<SmallVec<[usize; 1]>> {
    let (costs, is_pattern) = (fused_costs(&program.values), patterns(&program.values));
    let mut readings = vec![Readings::new(); program.values.len()];
    let mut is_live = vec![false; program.values.len()];
    program.roots.iter().for_each(|&root| is_live[root] = true);
    let mut kernels: Vec<SmallVec<[usize; 1]>> = Vec::new();
    let (families, mut open_kernels) = (families(program), FxHashMap::default());

    for id in (0..program.values.len()).rev() {
        if !is_live[id] {
            continue;
        }
        let mut own = std::mem::take(&mut readings[id]);
        let value = &program.values[id];
        let stored = value.stored
            || matches!(value.op, Op::Pack { .. })
            || pays_to_store(value, if unstored.contains(&id) || is_pattern[id] { 0.0 } else { costs[id] }, &own);
        if stored && value.op != Op::Memory {
            // Results of one shape, and parts of one array, share a kernel and so their common work.
            let family =
                (value.op == Op::Copy).then_some(families[id]).flatten().map(|family| (family, value.shape.clone()));
            let has_room = |&kernel: &usize| kernels[kernel].len() < MAX_PARTS || families[id] == Some(Family::Results);
            let kernel = family.as_ref().and_then(|family| open_kernels.get(family).copied()).filter(has_room);
            let kernel = kernel.unwrap_or_else(|| {
                open_kernels.extend(family.map(|family| (family, kernels.len())));
                kernels.push(SmallVec::new());
                kernels.len() - 1
            });
            kernels[kernel].push(id);
            own = Readings::from_buf([Reading {
                kernel,
                map: identity(&value.domain),
                visits: volume(value.looped()),
                depth: 0,
            }]);
        }
        program.values[id].stored = stored;
        for position in 0..program.values[id].inputs.len() {
            let (op, input) = (program.values[id].op, program.values[id].inputs[position].value);
            is_live[input] = true;
            program.values[input].stored |= op == Op::Gather && position == 0;
            if !program.values[input].stored {
                let edge = &program.values[id].inputs[position];
                own.iter().for_each(|reading| add(&mut readings[input], reading, edge.map.through(&reading.map)));
            }
        }
    }
    kernels.reverse();
    kernels
}

/// Copies that are all wanted at the same time, and not before.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Family {
    Results,
    PartsOf(usize),
}

fn families(program: &Program) -> Vec<Option<Family>> {
    let (mut families, mut readers) = (vec![None; program.values.len()], vec![0; program.values.len()]);
    program.roots.iter().for_each(|&root| families[root] = Some(Family::Results));
    for (id, memory) in program.values.iter().enumerate().filter(|(_, value)| value.op == Op::Memory) {
        for part in &memory.inputs {
            readers[part.value] += 1;
            families[part.value] = (readers[part.value] == 1).then_some(Family::PartsOf(id));
        }
    }
    families
}

fn add(readings: &mut Readings, reader: &Reading, map: AffineMap) {
    let is_full = readings.len() > MAX_READINGS;
    match readings.iter_mut().find(|known| known.kernel == reader.kernel && known.map == map) {
        Some(known) => known.depth = known.depth.max(reader.depth + 1),
        None if is_full => {}
        None => readings.push(Reading { map, depth: reader.depth + 1, ..*reader }),
    }
}

fn pays_to_store(value: &Value, cost: f64, readings: &[Reading]) -> bool {
    if readings.len() > MAX_READINGS || readings.iter().any(|reading| reading.depth > MAX_DEPTH) {
        return true;
    }
    let (size, visits) = (volume(&value.shape), readings.iter().map(|reading| reading.visits).sum::<f64>());
    // What is read at shifted places cannot be made and used a block at a time.
    let is_shifted = readings.iter().any(|reading| reading.map.offsets != readings[0].map.offsets);
    let storing = STORING_COST[usize::from(is_shifted && size >= LARGE)] * size + STEP_COST;
    (visits - size) * cost > storing
}

/// Which values are indices, or sums and comparisons of them. Such a mask is as quick to make as to load, and keeping
/// it would take memory for every pair of indices.
fn patterns(values: &[Value]) -> Vec<bool> {
    use Elementwise::*;
    let mut is_pattern: Vec<bool> = Vec::with_capacity(values.len());
    for value in values {
        let is_cheap = matches!(value.op, Op::Index | Op::Map(Add | Sub | Lt | Le | Gt | Ge | Eq | Ne));
        is_pattern.push(is_cheap && value.inputs.iter().all(|input| is_pattern[input.value]));
    }
    is_pattern
}

/// Roughly the vector operations that computing each value from memory takes.
fn fused_costs(values: &[Value]) -> Vec<f64> {
    let mut costs: Vec<f64> = Vec::with_capacity(values.len());
    for value in values {
        let size = volume(&value.shape);
        let mut inputs: SmallVec<[usize; 4]> = value.inputs.iter().map(|input| input.value).collect();
        inputs.dedup();
        // A much smaller input will be stored itself, if it costs anything.
        let inherited =
            inputs.iter().filter(|&&input| 4.0 * volume(&values[input].shape) > size).map(|&input| costs[input]);
        costs.push(if value.stored { 0.0 } else { (own_cost(value) + inherited.sum::<f64>()).min(1e6) });
    }
    costs
}

fn own_cost(value: &Value) -> f64 {
    use Elementwise::*;
    let per_part = match value.op {
        Op::Literal(_) | Op::Map(Complex | Re | Im) => 0.0,
        Op::Index | Op::Cast | Op::Map(Add | Sub | Mul | Neg | Abs | Conj | Relu | Maximum | Minimum) => 1.0,
        Op::Map(Select | Lt | Le | Gt | Ge | Eq | Ne | Matches | IsNan | IsFinite | Div | MulAdd) => 2.0,
        Op::Round { .. } | Op::Check(..) | Op::Map(Sqrt) => 6.0,
        _ => 12.0,
    };
    if value.dtype.is_complex() { 3.0 * per_part } else { per_part }
}
