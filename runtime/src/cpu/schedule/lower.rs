//! From values to the terms of one kernel. A complex number becomes two real terms.

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::terms::{Access, PartTerms, Place, Term, TermId, TermKind, Terms};
use crate::cpu::kernels::{Function, Opcode, Recipe, SCAN_BLOCK};
use crate::dtype::DType;
use crate::format::{Chop, ExactOp};
use crate::graph::{Check, Combine, Fold, Update};
use crate::plan::values::{Edge, Op, Program, Value, flat_map, identity};
use crate::tensor::{AffineMap, Shape, row_major};

/// The terms of a kernel, and those of them that write.
#[derive(Default)]
pub(super) struct Kernel {
    pub terms: Terms,
    /// What to run when lanes run along an axis of the result.
    pub across: Vec<TermId>,
    /// What to run when they run along a folded axis, if they may.
    pub along: Option<Vec<TermId>>,
    /// What to run in place of `across` if short rows run along a folded axis. For a reduction, the access that the sink
    /// reads must also be dense along the lanes, where its indices stay still.
    pub down: Option<Vec<TermId>>,
    /// What to run once the totals are complete.
    pub finish: Vec<TermId>,
    /// How totals combine, their type, and how many each element has.
    pub totals: Option<(Combine, DType, usize)>,
    /// Whether the folded axes must run in index order.
    pub ordered: bool,
    /// Whether it is a long running sum, each block of which must start a tile.
    pub carries: bool,
}

pub(super) struct Lowering<'a> {
    pub program: &'a Program,
    pub domain: &'a [usize],
    pub kernel: Kernel,
    lowered: FxHashMap<Edge, PartTerms>,
}

impl<'a> Lowering<'a> {
    pub fn new(program: &'a Program, domain: &'a [usize]) -> Self {
        Self { program, domain, kernel: Kernel::default(), lowered: FxHashMap::default() }
    }

    pub fn terms(&mut self) -> &mut Terms {
        &mut self.kernel.terms
    }

    /// Computes an elementwise value into its home.
    pub fn store_value(&mut self, id: usize) {
        let parts = self.compute(&self.program.values[id], &identity(self.domain));
        let store = self.store(id, &parts);
        self.kernel.across.push(store);
    }

    /// Copies the first input of a scatter into the scatter's home.
    pub fn store_base(&mut self, id: usize) {
        let parts = self.read(&self.program.values[id].inputs[0]);
        let store = self.store(id, &parts);
        self.kernel.across.push(store);
    }

    fn target(&mut self, id: usize, map: AffineMap, part: Option<usize>) -> usize {
        self.terms().access(Access { part, writes: true, ..Access::reading(Place::Value(id), map) })
    }

    fn store(&mut self, id: usize, parts: &[TermId]) -> TermId {
        let Value { dtype, ref shape, .. } = self.program.values[id];
        let target = self.target(id, identity(shape), None);
        let terms = self.terms();
        let parts: PartTerms = parts.iter().map(|&part| terms.convert(part, dtype.real())).collect();
        let whole = terms.join(&parts);
        terms.add(TermKind::Store(target), dtype, &[whole])
    }

    /// Runs a scan into its home.
    pub fn scan(&mut self, id: usize, fold: Fold, axis: usize) {
        let is_float_sum = fold == Fold::Free(Combine::Sum) && !self.program.values[id].dtype.is_discrete();
        if is_float_sum && self.domain[axis] > SCAN_BLOCK {
            self.long_cumsum(id, axis)
        } else {
            self.fold(id, fold, true)
        }
    }

    /// A running sum with two totals for each part of a number, so that its error does not grow with its length.
    fn long_cumsum(&mut self, id: usize, axis: usize) {
        let value = &self.program.values[id];
        let (lane, count) = (value.dtype.real(), if value.dtype.is_complex() { 2 } else { 1 });
        let terms = self.terms();
        let positions = terms.address(Place::Counter, AffineMap::from_axes([axis]), DType::I64);
        // The carries are the first terms, so that they run before the machine's code and do not cut it.
        let (mut totals, mut across) = (Vec::new(), Vec::new());
        for k in 0..count {
            let slots = [2 * k, 2 * k + 1].map(|total| terms.reading(Place::Total(total), AffineMap::default()));
            let [base, recent] = slots.map(|slot| terms.add(TermKind::Address(slot), lane, &[]));
            across.push(terms.add(TermKind::Sink(Function::Carry), lane, &[positions, base, recent]));
            totals.push(slots);
        }
        let parts = self.read_as(&value.inputs[0], lane);
        let (mut along, mut down) = (Vec::new(), across.clone());
        let (mut sums_across, mut sums_down) = (PartTerms::new(), PartTerms::new());
        for (k, slots) in totals.into_iter().enumerate() {
            let target = self.target(id, identity(&value.shape), (count == 2).then_some(k));
            let terms = self.terms();
            let [base, recent, output] =
                [slots[0], slots[1], target].map(|access| terms.add(TermKind::Address(access), lane, &[]));
            along.push(terms.add(
                TermKind::Sink(Function::CumsumAlong),
                lane,
                &[parts[k], positions, base, recent, output],
            ));
            sums_down.push(terms.call(Function::CumsumDown, &[parts[k], base, recent]));

            let [old_base, old_recent] = slots.map(|slot| terms.add(TermKind::Load(slot), lane, &[]));
            let new_recent = terms.machine(Opcode::Add, &[parts[k], old_recent]);
            across.push(terms.add(TermKind::Store(slots[1]), lane, &[new_recent]));
            sums_across.push(terms.machine(Opcode::Add, &[new_recent, old_base]));
        }
        across.push(self.store(id, &sums_across));
        down.push(self.store(id, &sums_down));
        (self.kernel.across, self.kernel.along, self.kernel.down) = (across, Some(along), Some(down));
        self.kernel.totals = Some((Combine::Sum, lane, 2 * count));
        (self.kernel.ordered, self.kernel.carries) = (true, true);
    }

    /// Runs a reduction or scan into its home, with one total for each part of a number.
    pub fn fold(&mut self, id: usize, fold: Fold, is_scan: bool) {
        let value = &self.program.values[id];
        let (lane, count) = (value.dtype.real(), if value.dtype.is_complex() { 2 } else { 1 });
        let inputs: Vec<PartTerms> = value.inputs.iter().map(|input| self.read_as(input, lane)).collect();
        let terms = self.terms();
        let slots: PartTerms = (0..count).map(|part| terms.reading(Place::Total(part), AffineMap::default())).collect();
        let totals: PartTerms = slots.iter().map(|&slot| terms.add(TermKind::Load(slot), lane, &[])).collect();
        let combine = if let Fold::Free(combine) = fold { combine } else { Combine::Sum };
        let is_partwise = count == 1 || combine == Combine::Sum;
        let next: PartTerms = match fold {
            Fold::Free(_) if !is_partwise => terms.complex_product(&totals, &inputs[0]),
            Fold::Free(_) => {
                (0..count).map(|k| terms.machine(opcode_of(combine), &[inputs[0][k], totals[k]])).collect()
            }
            Fold::Rounded { chop, exact } => {
                (0..count).map(|k| rounded_sum(terms, chop, exact, &inputs, k, totals[k])).collect()
            }
        };
        let mut across: Vec<TermId> =
            (0..count).map(|k| self.terms().add(TermKind::Store(slots[k]), lane, &[next[k]])).collect();
        let store = self.store(id, if is_scan { &next } else { &totals });
        (if is_scan { &mut across } else { &mut self.kernel.finish }).push(store);

        let is_free = is_partwise && matches!(fold, Fold::Free(_));
        let along = |k: usize| {
            let mut args: Vec<TermId> = inputs.iter().map(|input| input[k]).collect();
            if matches!(fold, Fold::Rounded { chop, .. } if !chop.rounding.is_random()) {
                args.push(self.terms().number(0.0, lane));
            }
            args.push(self.terms().add(TermKind::Address(slots[k]), lane, &[]));
            if is_scan {
                let target = self.target(id, identity(&value.shape), (count == 2).then_some(k));
                args.push(self.terms().add(TermKind::Address(target), lane, &[]));
            }
            let function = match fold {
                Fold::Rounded { chop, exact } => Function::RoundedRows(sum_recipe(chop, exact, lane)),
                Fold::Free(_) if is_scan => Function::ScanRows(combine),
                Fold::Free(_) => Function::ReduceRows(combine),
            };
            self.terms().add(TermKind::Sink(function), lane, &args)
        };
        let along = (0..count).map(along).collect();
        self.kernel.along = is_partwise.then_some(along);
        self.kernel.down = (is_free && !is_scan)
            .then(|| (0..count).map(|k| self.column_sink(inputs[0][k], combine, slots[k])).collect());
        (self.kernel.across, self.kernel.totals, self.kernel.ordered) =
            (across, Some((combine, lane, count)), is_scan || !is_free);
    }

    /// The sink that combines rows, straight from memory if `values` are a load or a gather.
    fn column_sink(&mut self, values: TermId, combine: Combine, totals: usize) -> TermId {
        let terms = self.terms();
        let Term { kind, dtype, mut args } = terms.list[values].clone();
        match kind {
            TermKind::Load(access) => args.push(terms.add(TermKind::Address(access), dtype, &[])),
            TermKind::Call(Function::Gather) => {}
            _ => args = smallvec![values],
        }
        args.push(terms.add(TermKind::Address(totals), dtype, &[]));
        terms.add(TermKind::Sink(Function::ReduceColumns(combine)), dtype, &args)
    }

    /// Applies a scatter's updates to its home.
    pub fn scatter(&mut self, id: usize, update: Update, target: AffineMap) {
        let value = &self.program.values[id];
        let parts = self.read_as(&value.inputs[1], value.dtype.real());
        let updates = self.terms().join(&parts);
        let mut args = vec![updates, self.read(&value.inputs[2])[0]];
        let indices: PartTerms = value.inputs[3..].iter().map(|index| self.read(index)[0]).collect();
        args.extend(self.terms().indices(&indices));
        let picked = Shape::from_slice(&value.domain[self.domain.len()..]);
        let target = self.terms().access(Access { picked, writes: true, ..Access::reading(Place::Value(id), target) });
        args.push(self.terms().add(TermKind::Address(target), value.dtype, &[]));
        let sink = self.terms().add(TermKind::Sink(Function::Scatter(update)), value.dtype, &args);
        (self.kernel.across, self.kernel.along, self.kernel.ordered) = (vec![sink], Some(vec![sink]), true);
    }

    pub fn read_as(&mut self, edge: &Edge, dtype: DType) -> PartTerms {
        self.read(edge).into_iter().map(|part| self.terms().convert(part, dtype)).collect()
    }

    /// The terms of `edge`, which is over the kernel's domain.
    pub fn read(&mut self, edge: &Edge) -> PartTerms {
        let value = &self.program.values[edge.value];
        if value.stored {
            let access = self.terms().reading(Place::Value(edge.value), edge.map.clone());
            let whole = self.terms().add(TermKind::Load(access), value.dtype, &[]);
            return self.parts_of(whole);
        }
        if let Some(parts) = self.lowered.get(edge) {
            return parts.clone();
        }
        let parts = self.compute(value, &edge.map);
        self.lowered.insert(edge.clone(), parts.clone());
        parts
    }

    fn parts_of(&mut self, whole: TermId) -> PartTerms {
        let terms = self.terms();
        if terms.dtype(whole).is_complex() { terms.split(whole).into() } else { smallvec![whole] }
    }

    fn compute(&mut self, value: &Value, map: &AffineMap) -> PartTerms {
        let lane = value.dtype.real().working();
        let input = |position: usize| value.inputs[position].through(map);
        match value.op {
            Op::Literal(word) => {
                let real = self.terms().words(&[word], lane);
                self.widened(smallvec![real], value.dtype)
            }
            Op::Index => {
                let counter = self.terms().address(Place::Counter, map.clone(), DType::I64);
                smallvec![self.terms().call(Function::Count, &[counter])]
            }
            Op::Random { key, stream } => self.random(Function::Random, value, map, key, stream),
            Op::Draw { key } => self.random(Function::Draw, value, map, key, 0),
            Op::Gather => self.gather(value, map),
            Op::Check(check, number) => {
                let mut checked = self.read_as(&input(0), lane);
                if matches!(check, Check::Index { .. }) {
                    checked = self.terms().indices(&checked);
                }
                smallvec![self.terms().call(Function::Check(check, number), &checked)]
            }
            Op::Map(op) => {
                let operands = value.inputs.iter().map(|input| self.read(&input.through(map))).collect();
                let last_type = self.program.values[value.inputs[value.inputs.len() - 1].value].dtype;
                self.kernel.terms.map(op, value.dtype, last_type, operands, self.domain)
            }
            Op::Cast => self.cast(&input(0), value.dtype),
            Op::Recode(format) => {
                let source = self.read_as(&input(0), if lane == DType::I64 { DType::F64 } else { DType::I64 });
                smallvec![self.terms().add(TermKind::Call(Function::Recode(format)), lane, &source)]
            }
            Op::Round { chop, exact, .. } => self.round(value, map, chop, exact),
            Op::Flip(chop) => {
                let (parts, draws) = (self.read_as(&input(0), lane), self.read(&input(1)));
                parts
                    .iter()
                    .zip(draws)
                    .map(|(&part, draw)| self.terms().call(Function::Flip(chop), &[part, draw]))
                    .collect()
            }
            _ => self.read(&input(0)),
        }
    }

    /// Adds a zero imaginary part if `dtype` needs one.
    fn widened(&mut self, mut parts: PartTerms, dtype: DType) -> PartTerms {
        if dtype.is_complex() && parts.len() == 1 {
            parts.push(self.terms().number(0.0, dtype.real()));
        }
        parts
    }

    fn cast(&mut self, edge: &Edge, to: DType) -> PartTerms {
        // What reaches `F16` or `BF16` by a cast is one of its values already.
        let parts = self.read_as(edge, if to.is_discrete() { to } else { to.real().working() });
        self.widened(parts, to)
    }

    fn random(&mut self, function: Function, value: &Value, map: &AffineMap, key: u32, stream: u8) -> PartTerms {
        let count = if value.dtype.is_complex() { 2 } else { 1 };
        let strides: Vec<isize> = row_major(&value.shape).iter().map(|stride| stride.wrapping_mul(count)).collect();
        let terms = self.terms();
        let key = terms.address(Place::Key(key), AffineMap::origin(1), DType::I64);
        let part = |part: isize| {
            let positions = flat_map(isize::from(stream) << 60 | part, &strides, &value.shape).through(map);
            let positions = terms.address(Place::Counter, positions, DType::I64);
            terms.add(TermKind::Call(function), value.dtype.real(), &[positions, key])
        };
        (0..count).map(part).collect()
    }

    fn gather(&mut self, value: &Value, map: &AffineMap) -> PartTerms {
        // The picked axes follow the kernel's own in the source's map.
        let (mut extended, rank) = (map.clone(), value.shape.len());
        for picked in 0..value.domain.len() - rank {
            extended.offsets.push(0);
            extended.link(rank + picked, self.domain.len() + picked, 1);
        }
        let source = value.inputs[0].through(&extended);
        let stored_type = self.program.values[source.value].dtype;
        let picked = Shape::from_slice(&value.domain[rank..]);
        let access = self.terms().access(Access { picked, ..Access::reading(Place::Value(source.value), source.map) });
        let mut args = vec![self.terms().add(TermKind::Address(access), stored_type, &[])];
        let indices: PartTerms = value.inputs[1..].iter().map(|index| self.read(&index.through(map))[0]).collect();
        args.extend(self.terms().indices(&indices));
        let whole = self.terms().call(Function::Gather, &args);
        self.parts_of(whole)
    }

    fn round(&mut self, value: &Value, map: &AffineMap, chop: Chop, exact: ExactOp) -> PartTerms {
        let operands = &value.inputs[..exact.arity()];
        let working = self.program.values[operands[0].value].dtype.real().working();
        let lane = if working == DType::I64 { DType::F64 } else { working };
        let mut operands: Vec<PartTerms> =
            operands.iter().map(|operand| self.read_as(&operand.through(map), working)).collect();
        let draws = value.inputs.get(exact.arity()).map(|draw| self.read_as(&draw.through(map), lane));
        let terms = self.terms();
        if working == DType::I64 {
            operands[0][0] = terms.add(TermKind::Call(Function::ConvertToOdd), lane, &operands[0]);
        }
        let part = |k: usize| {
            let draw = draws.as_ref().map(|draws| draws[k]);
            if let (ExactOp::Mul, [a, b], 2) = (exact, &operands[..], operands[0].len()) {
                let products =
                    [terms.machine(Opcode::Mul, &[a[0], b[k]]), terms.machine(Opcode::Mul, &[a[1], b[1 - k]])];
                return terms.round([ExactOp::Sub, ExactOp::Add][k], chop, &products, draw);
            }
            terms.round(exact, chop, &operands.iter().map(|operand| operand[k]).collect::<Vec<_>>(), draw)
        };
        (0..operands[0].len()).map(part).collect()
    }
}

fn opcode_of(combine: Combine) -> Opcode {
    match combine {
        Combine::Sum => Opcode::Add,
        Combine::Prod => Opcode::Mul,
        Combine::Max => Opcode::Max,
        Combine::Min => Opcode::Min,
    }
}

/// How one addend, or one product, enters a rounded total.
pub(super) fn sum_recipe(chop: Chop, exact: ExactOp, lane: DType) -> Recipe {
    let trusted = Recipe::of_hardware(ExactOp::Add, chop, lane).filter(|_| exact == ExactOp::Keep);
    trusted.unwrap_or_else(|| Recipe::exact(if exact == ExactOp::MulAdd { exact } else { ExactOp::Add }, chop, lane))
}

/// The next partial sum of part `k`. The inputs are one addend or two factors, then any draw.
fn rounded_sum(terms: &mut Terms, chop: Chop, exact: ExactOp, inputs: &[PartTerms], k: usize, total: TermId) -> TermId {
    let draw = inputs.last().filter(|_| chop.rounding.is_random()).map(|draw| draw[k]);
    match exact {
        ExactOp::MulAdd => terms.round(exact, chop, &[inputs[0][k], inputs[1][k], total], draw),
        ExactOp::Keep => {
            let sum = terms.machine(Opcode::Add, &[inputs[0][k], total]);
            terms.round(exact, chop, &[sum], draw)
        }
        _ => terms.round(exact, chop, &[inputs[0][k], total], draw),
    }
}
