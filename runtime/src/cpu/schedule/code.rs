//! From terms to stages: runs of machine code between calls.

use smallvec::SmallVec;

use super::slots::Slots;
use super::terms::{Place, TermId, TermKind, Terms};
use crate::cpu::kernels::{Call, Function, Instruction, Opcode, Slot, Stage};
use crate::dtype::DType;

/// What code needs to know of an access.
pub(super) struct Layout {
    /// Whether stages can read or write it where it lies.
    pub is_direct: bool,
    /// Whether it has one value for a whole row.
    pub is_scalar: bool,
    /// Whether whole blocks of the machine may be written to it, past the end of a row.
    pub is_padded: bool,
    pub picked: SmallVec<[(isize, usize); 2]>,
}

pub(super) struct Code {
    pub stages: Vec<Stage>,
    /// The stages from here on depend on the totals.
    pub recurrence: usize,
}

struct Coder<'a> {
    terms: &'a Terms,
    layouts: &'a [Layout],
    /// The element size of each value in scratch.
    sizes: Vec<usize>,
    stages: Vec<Stage>,
    /// Per term: how many readers have yet to run, and where its values are.
    uses: Vec<u32>,
    places: Vec<Option<Slot>>,
    deferred: Vec<bool>,
    /// The term in the accumulator, while a machine stage is open.
    held: Option<TermId>,
}

pub(super) fn generate(terms: &Terms, roots: &[TermId], layouts: &[Layout], slots: &mut Slots) -> Code {
    let mut uses = vec![0u32; terms.list.len()];
    roots.iter().for_each(|&root| uses[root] += 1);
    for (id, term) in terms.list.iter().enumerate().rev() {
        if uses[id] > 0 {
            term.args.iter().for_each(|&arg| uses[arg] += 1);
        }
    }
    // Loads and conversions go first, so that they do not cut the machine's code in pieces; the recurrence goes last.
    let mut phases = vec![0u8; terms.list.len()];
    let is_total = |access: usize| matches!(terms.accesses[access].place, Place::Total(_));
    for (id, term) in terms.list.iter().enumerate() {
        let own = match term.kind {
            TermKind::Load(access) | TermKind::Store(access) if is_total(access) => 2,
            TermKind::Machine(_) | TermKind::Packed(_) | TermKind::Store(_) | TermKind::Sink(_) => 1,
            // There may be many, whose results would all need room at once.
            TermKind::Call(Function::Round(_) | Function::Draw) => 1,
            // It must follow the carry, which is a sink.
            TermKind::Call(Function::CumsumDown) => 1,
            _ => 0,
        };
        phases[id] = term.args.iter().fold(own, |phase, &arg| phase.max(phases[arg]));
    }
    let deferred = deferred_products(terms, &uses, layouts);
    let mut order: Vec<TermId> = (0..terms.list.len()).filter(|&id| uses[id] > 0 && !deferred[id]).collect();
    order.sort_by_key(|&id| phases[id]);

    let places = vec![None; terms.list.len()];
    let mut coder = Coder { terms, layouts, sizes: Vec::new(), stages: Vec::new(), uses, deferred, places, held: None };
    let mut recurrence = None;
    for (position, &id) in order.iter().enumerate() {
        if phases[id] == 2 && recurrence.is_none() {
            // Pure machine code takes its rows in order by itself, so it may go on from the stage before.
            let is_call = |&id: &TermId| matches!(terms.list[id].kind, TermKind::Call(_));
            if order[position..].iter().any(is_call) {
                coder.close_machine();
                recurrence = Some(coder.stages.len());
            }
        }
        coder.emit(id, order.get(position + 1).copied());
    }
    slots.assign(&mut coder.stages, &coder.sizes);
    Code { recurrence: recurrence.unwrap_or(coder.stages.len()), stages: coder.stages }
}

/// The products that their one reader takes by their factors, which spares the accumulator a trip through memory.
fn deferred_products(terms: &Terms, uses: &[u32], layouts: &[Layout]) -> Vec<bool> {
    let mut deferred = vec![false; uses.len()];
    let is_transient = |id: TermId| matches!(terms.list[id].kind, TermKind::Machine(_)) && uses[id] == 1;
    for (term, _) in terms.list.iter().zip(uses).filter(|(_, uses)| **uses > 0) {
        let TermKind::Machine(opcode @ (Opcode::Add | Opcode::Sub | Opcode::Mul)) = term.kind else { continue };
        let suits = |&position: &usize| {
            let (product, other) = (&terms.list[term.args[position]], &terms.list[term.args[1 - position]]);
            let is_product = matches!(product.kind, TermKind::Machine(Opcode::Mul | Opcode::Square))
                && uses[term.args[position]] == 1;
            let has_plain_factors = !product.args.iter().any(|&factor| is_transient(factor))
                && !product.args.iter().all(|&factor| is_scalar(terms, layouts, factor));
            is_product
                && has_plain_factors
                && matches!(other.kind, TermKind::Machine(_))
                && (position == 1 || opcode != Opcode::Sub)
        };
        if let Some(position) = [1, 0].into_iter().find(suits) {
            deferred[term.args[position]] = true;
        }
    }
    deferred
}

fn is_scalar(terms: &Terms, layouts: &[Layout], id: TermId) -> bool {
    terms.loaded(id).is_some_and(|access| layouts[access].is_direct && layouts[access].is_scalar)
}

impl Coder<'_> {
    fn emit(&mut self, id: TermId, next: Option<TermId>) {
        let term = &self.terms.list[id];
        match term.kind {
            TermKind::Address(access) => self.places[id] = Some(access as Slot),
            TermKind::Load(access) if self.layouts[access].is_direct || self.only_store(id, next).is_some() => {
                self.places[id] = Some(access as Slot);
            }
            TermKind::Load(access) => {
                self.close_machine();
                let slot = self.new_slot(term.dtype);
                self.push_move(term.dtype, access as Slot, slot);
                self.places[id] = Some(slot);
            }
            TermKind::Machine(opcode) if opcode.is_load() => {
                self.load(id, opcode, term.args[0]);
                self.consume(term.args[0]);
            }
            TermKind::Machine(opcode) => self.machine(id, opcode),
            TermKind::Packed(opcode) => self.pack(id, opcode, next),
            TermKind::Store(access) => self.store(term.args[0], access as Slot),
            TermKind::Call(function) | TermKind::Sink(function) => self.call(id, function, next),
        }
    }

    /// The access that `id` is stored to, if that comes next and is all that reads it.
    fn only_store(&self, id: TermId, next: Option<TermId>) -> Option<usize> {
        let next = &self.terms.list[next?];
        if let (TermKind::Store(access), 1) = (next.kind, self.uses[id]) {
            (next.args[0] == id).then_some(access)
        } else {
            None
        }
    }

    fn machine(&mut self, id: TermId, mut opcode: Opcode) {
        let term = &self.terms.list[id];
        if let Some(position) = term.args.iter().position(|&arg| self.deferred[arg]) {
            return self.with_product(id, opcode, term.args[1 - position], term.args[position]);
        }
        let (mut first, mut second) = (term.args[0], term.args.get(1).copied());
        if let Some((other, reversed)) =
            second.filter(|&other| self.held == Some(other) && other != first).zip(opcode.reversed())
        {
            (first, second, opcode) = (other, Some(first), reversed);
        }
        self.hold(first);
        if self.uses[first] > 1 {
            self.spill();
        }
        let slot = second.and_then(|second| self.places[second]);
        self.push_instruction(opcode, [slot; 2]);
        term.args.iter().for_each(|&arg| self.consume(arg));
        self.held = Some(id);
    }

    fn with_product(&mut self, id: TermId, opcode: Opcode, first: TermId, product: TermId) {
        self.hold(first);
        if self.uses[first] > 1 {
            self.spill();
        }
        let factors = &self.terms.list[product].args;
        let mut pair = [factors[0], factors[factors.len() - 1]];
        pair.sort_by_key(|&factor| !is_scalar(self.terms, self.layouts, factor));
        let opcode = match opcode {
            Opcode::Add => Opcode::AddProduct,
            Opcode::Sub => Opcode::SubProduct,
            _ => Opcode::MulProduct,
        };
        self.push_instruction(opcode, pair.map(|factor| self.places[factor]));
        factors.iter().chain([&first]).for_each(|&arg| self.consume(arg));
        self.held = Some(id);
    }

    fn pack(&mut self, id: TermId, opcode: Opcode, next: Option<TermId>) {
        let args = &self.terms.list[id].args;
        let last = args[args.len() - 1];
        self.hold(last);
        let other = (args.len() > 1).then(|| args[0]);
        if other == Some(last) {
            self.spill();
        }
        self.place_output(id, next);
        self.push_instruction(opcode, [self.places[id], self.places[other.unwrap_or(id)]]);
        args.iter().for_each(|&arg| self.consume(arg));
    }

    /// Has a term written straight to the access that it is stored to, if it can be, and otherwise to a slot.
    fn place_output(&mut self, id: TermId, next: Option<TermId>) {
        let direct = self.only_store(id, next).filter(|&access| self.layouts[access].is_direct);
        self.places[id] = Some(direct.map_or_else(|| self.new_slot(self.terms.dtype(id)), |access| access as Slot));
    }

    fn store(&mut self, value: TermId, target: Slot) {
        let dtype = self.terms.dtype(value);
        let is_total = matches!(self.terms.accesses[target as usize].place, Place::Total(_));
        if is_total && self.held.is_some() {
            self.hold(value);
        }
        if self.held == Some(value) && self.layouts[target as usize].is_direct {
            let opcode = if self.layouts[target as usize].is_padded { Opcode::Spill } else { Opcode::Store };
            self.push_instruction(opcode, [Some(target); 2]);
        } else if self.places[value] != Some(target) {
            self.close_machine();
            if let Some(place) = self.places[value] {
                self.push_move(dtype, place, target);
            }
        }
        self.consume(value);
    }

    fn call(&mut self, id: TermId, function: Function, next: Option<TermId>) {
        self.close_machine();
        let term = &self.terms.list[id];
        let mut slots: SmallVec<[Slot; 6]> = term.args.iter().filter_map(|&arg| self.places[arg]).collect();
        if matches!(function, Function::Check(..)) {
            self.places[id] = self.places[term.args[0]];
        } else if matches!(term.kind, TermKind::Call(_)) {
            self.place_output(id, next);
            slots.extend(self.places[id]);
        }
        // The indices come last, but for an address that the call writes through.
        let indices = term.args.iter().rev().nth(usize::from(matches!(term.kind, TermKind::Sink(_))));
        self.push_call(function, term.dtype, slots, indices.map_or(DType::I64, |&arg| self.terms.dtype(arg)));
        term.args.iter().for_each(|&arg| self.consume(arg));
    }

    /// Brings a term into the accumulator.
    fn hold(&mut self, id: TermId) {
        if self.held != Some(id) {
            self.load(id, Opcode::Load, id);
        }
    }

    /// Fills the accumulator with `id`, from the place of `source`.
    fn load(&mut self, id: TermId, opcode: Opcode, source: TermId) {
        let dtype = self.terms.dtype(id);
        if self.held.is_some_and(|held| self.terms.dtype(held) == dtype) {
            self.spill();
        } else {
            self.close_machine();
            self.stages.push(Stage::Machine { dtype, code: Vec::new() });
        }
        self.push_instruction(opcode, [self.places[source]; 2]);
        self.held = Some(id);
    }

    /// Saves the accumulator, if it is wanted later and is nowhere else.
    fn spill(&mut self) {
        if let Some(held) = self.held.filter(|&held| self.uses[held] > 0 && self.places[held].is_none()) {
            self.places[held] = Some(self.new_slot(self.terms.dtype(held)));
            self.push_instruction(Opcode::Store, [self.places[held]; 2]);
        }
    }

    fn close_machine(&mut self) {
        self.spill();
        self.held = None;
    }

    fn consume(&mut self, id: TermId) {
        self.uses[id] -= 1;
    }

    fn new_slot(&mut self, dtype: DType) -> Slot {
        self.sizes.push(dtype.size());
        (self.layouts.len() + self.sizes.len() - 1) as Slot
    }

    fn push_instruction(&mut self, opcode: Opcode, slots: [Option<Slot>; 2]) {
        if let Some(Stage::Machine { code, .. }) = self.stages.last_mut() {
            // An instruction with no operand names the stage's first, which then costs nothing more to check.
            let slots = slots.map(|slot| slot.unwrap_or_else(|| code[0].slots[0]));
            let read = self.layouts.get(slots[usize::from(opcode == Opcode::Join)] as usize);
            code.push(Instruction { opcode, is_scalar: read.is_some_and(|layout| layout.is_scalar), slots });
        }
    }

    fn push_move(&mut self, dtype: DType, from: Slot, to: Slot) {
        self.stages.push(Stage::Move { size: dtype.size(), slots: [from, to] });
    }

    fn push_call(&mut self, function: Function, dtype: DType, slots: SmallVec<[Slot; 6]>, index_type: DType) {
        let layouts = slots.iter().filter_map(|&slot| self.layouts.get(slot as usize));
        let picked = layouts.flat_map(|layout| layout.picked.iter().copied()).collect();
        self.stages.push(Stage::Call(Call { function, dtype, slots, picked, index_type }));
    }
}
