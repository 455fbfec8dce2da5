//! The work of one kernel on one element, as a list of terms in which equal ones are merged.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::cpu::kernels::{Comparison, Function, Nearest, Opcode, Recipe};
use crate::dtype::DType;
use crate::format::{Chop, ExactOp, Format};
use crate::graph::Elementwise;
use crate::plan::word_of;
use crate::tensor::{AffineMap, Shape};

pub(super) type TermId = usize;

/// One term, or the real and imaginary parts. A term may have any type that holds the value.
pub(super) type PartTerms = SmallVec<[TermId; 2]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Place {
    Value(usize),
    /// This word of the kernel's literals.
    Literal(usize),
    /// This word of the parameters.
    Key(u32),
    /// No memory: the address is the number wanted.
    Counter,
    /// One of the running totals of a result: that of a part of a number, or half of that in a long running sum.
    Total(usize),
}

/// Memory, at an affine function of the kernel's domain.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Access {
    pub place: Place,
    pub map: AffineMap,
    /// For a complex value, which part; both if `None`.
    pub part: Option<usize>,
    /// The sizes of the axes that a gather or scatter picks along. In the map, they follow the domain's.
    pub picked: Shape,
    pub writes: bool,
}

impl Access {
    pub fn reading(place: Place, map: AffineMap) -> Self {
        Self { place, map, part: None, picked: Shape::new(), writes: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum TermKind {
    /// The values of an access, which are copied first if its step does not suit.
    Load(usize),
    /// An access, for a function that takes it as it lies.
    Address(usize),
    Machine(Opcode),
    /// A store of the machine, which leaves its last argument in memory in another form.
    Packed(Opcode),
    Call(Function),
    /// A call that writes through its last argument.
    Sink(Function),
    /// Writes its argument to an access.
    Store(usize),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Term {
    pub kind: TermKind,
    pub dtype: DType,
    pub args: SmallVec<[TermId; 4]>,
}

/// Terms come after their arguments.
#[derive(Default)]
pub(super) struct Terms {
    pub list: Vec<Term>,
    pub accesses: Vec<Access>,
    /// The constant words that the terms read.
    pub literals: Vec<u64>,
    /// The chop of each of the machine's roundings.
    nearest: FxHashMap<TermId, Chop>,
    known: FxHashMap<Term, TermId>,
    known_accesses: FxHashMap<Access, usize>,
}

/// Few enough entries that searching them beats hashing.
const FEW: usize = 16;

fn intern<T: Clone + Eq + std::hash::Hash>(list: &mut Vec<T>, index: &mut FxHashMap<T, usize>, item: T) -> usize {
    let known = list.iter().take(FEW).position(|known| *known == item).or_else(|| index.get(&item).copied());
    known.unwrap_or_else(|| {
        if list.len() >= FEW {
            index.insert(item.clone(), list.len());
        }
        list.push(item);
        list.len() - 1
    })
}

impl Terms {
    pub fn add(&mut self, kind: TermKind, dtype: DType, args: &[TermId]) -> TermId {
        intern(&mut self.list, &mut self.known, Term { kind, dtype, args: args.into() })
    }

    pub fn access(&mut self, access: Access) -> usize {
        intern(&mut self.accesses, &mut self.known_accesses, access)
    }

    pub fn reading(&mut self, place: Place, map: AffineMap) -> usize {
        self.access(Access::reading(place, map))
    }

    pub fn address(&mut self, place: Place, map: AffineMap, dtype: DType) -> TermId {
        let access = self.reading(place, map);
        self.add(TermKind::Address(access), dtype, &[])
    }

    pub fn dtype(&self, term: TermId) -> DType {
        self.list[term].dtype
    }

    /// Constant words in memory.
    pub fn words(&mut self, words: &[u64], dtype: DType) -> TermId {
        let recent = self.literals.len().saturating_sub(64);
        let found = self.literals[recent..].windows(words.len()).position(|known| known == words);
        let start = found.map_or(self.literals.len(), |at| recent + at);
        if found.is_none() {
            self.literals.extend(words);
        }
        let access = self.reading(Place::Literal(start), AffineMap::origin(1));
        self.add(TermKind::Load(access), dtype, &[])
    }

    pub fn number(&mut self, number: f64, lane: DType) -> TermId {
        self.words(&[word_of(if lane == DType::I64 { number as i64 as u64 } else { number.to_bits() }, lane)], lane)
    }

    /// The access that a term's values lie in, if they are only loaded and perhaps checked.
    pub fn loaded(&self, mut term: TermId) -> Option<usize> {
        while matches!(self.list[term].kind, TermKind::Call(Function::Check(..))) {
            term = self.list[term].args[0];
        }
        if let TermKind::Load(access) = self.list[term].kind { Some(access) } else { None }
    }

    pub fn is_number(&self, term: TermId, number: f64) -> bool {
        let Term { kind: TermKind::Load(access), dtype, .. } = self.list[term] else { return false };
        let Place::Literal(word) = self.accesses[access].place else { return false };
        self.literals[word] == if dtype == DType::I64 { number as u64 } else { word_of(number.to_bits(), dtype) }
    }

    pub fn machine(&mut self, opcode: Opcode, args: &[TermId]) -> TermId {
        match (opcode, args) {
            (Opcode::Mul, &[a, b]) if a == b => self.machine(Opcode::Square, &[a]),
            _ => self.add(TermKind::Machine(opcode), self.dtype(args[0]), args),
        }
    }

    /// A call whose output has the type of its first argument.
    pub fn call(&mut self, function: Function, args: &[TermId]) -> TermId {
        self.add(TermKind::Call(function), self.dtype(args[0]), args)
    }

    /// An elementwise function that is not plain arithmetic.
    pub fn math(&mut self, op: Elementwise, args: &[TermId]) -> TermId {
        match (op, self.dtype(args[0])) {
            (Elementwise::Exp, DType::F32) => self.machine(Opcode::Exp, args),
            (Elementwise::Tanh, DType::F32) => self.machine(Opcode::Tanh, args),
            _ => self.call(Function::Math(op), args),
        }
    }

    /// The real and imaginary parts of complex numbers.
    pub fn split(&mut self, whole: TermId) -> [TermId; 2] {
        [Opcode::LoadRe, Opcode::LoadIm]
            .map(|part| self.add(TermKind::Machine(part), self.dtype(whole).real(), &[whole]))
    }

    /// Whether the parts of a complex value need no arithmetic before they can be joined.
    pub fn lies_in_memory(&self, parts: &[TermId]) -> bool {
        parts.iter().all(|&part| {
            matches!(self.list[part].kind, TermKind::Load(_) | TermKind::Machine(Opcode::LoadRe | Opcode::LoadIm))
        })
    }

    /// The one term of a value's parts.
    pub fn join(&mut self, parts: &[TermId]) -> TermId {
        let &[re, im] = parts else { return parts[0] };
        match [&self.list[re], &self.list[im]].map(|part| (part.kind, &part.args[..])) {
            [(TermKind::Machine(Opcode::LoadRe), &[a]), (TermKind::Machine(Opcode::LoadIm), &[b])] if a == b => a,
            _ => self.add(TermKind::Packed(Opcode::Join), self.dtype(re).complex(), parts),
        }
    }

    /// Converts between real types, by way of lane types.
    pub fn convert(&mut self, term: TermId, to: DType) -> TermId {
        let Term { kind, dtype: from, ref args } = self.list[term];
        let is_lane = |dtype: DType| dtype == dtype.working();
        if from == to {
            return term;
        }
        if kind == TermKind::Call(Function::Count) && from == DType::I64 && is_lane(to) {
            return self.add(kind, to, &args.clone());
        }
        let via = match (from, to) {
            (DType::F16 | DType::BF16, _) => DType::F32,
            (_, DType::Bool) => from.working(),
            _ => to.working(),
        };
        if via != from && via != to {
            let halfway = self.convert(term, via);
            return self.convert(halfway, to);
        }
        let kind = match (from, to) {
            (DType::F16, _) | (DType::F32, DType::F64) | (DType::I32, DType::I64) => TermKind::Machine(Opcode::Widen),
            (DType::BF16, _) => TermKind::Machine(Opcode::WidenBf16),
            (_, DType::F16 | DType::I32) | (DType::F64, DType::F32) => TermKind::Packed(Opcode::Narrow),
            (_, DType::BF16) => TermKind::Packed(Opcode::NarrowBf16),
            _ => TermKind::Call(Function::Convert { from }),
        };
        let is_rounded_anyway = to.is_float() && matches!(kind, TermKind::Packed(_));
        let unrounded =
            self.nearest.get(&term).filter(|&&chop| is_rounded_anyway && chop == Chop::new(Format::of_dtype(to)));
        self.add(kind, to, &[unrounded.map_or(term, |_| self.list[term].args[0])])
    }

    /// Integers as indices of one type: `I32` if they all lie in that, and otherwise `I64`.
    pub fn indices(&mut self, integers: &[TermId]) -> PartTerms {
        let narrow = |&term: &TermId| match self.list[term] {
            Term { dtype: DType::I32, .. } => Some(term),
            Term { kind: TermKind::Machine(Opcode::Widen), dtype: DType::I64, ref args } => Some(args[0]),
            _ => None,
        };
        let narrow: Option<PartTerms> = integers.iter().map(narrow).collect();
        narrow.unwrap_or_else(|| integers.iter().map(|&term| self.convert(term, DType::I64)).collect())
    }

    /// 1 where the comparison holds, and 0 elsewhere; or the reverse if `negated`.
    pub fn compare(&mut self, comparison: Comparison, a: TermId, b: TermId, negated: bool) -> TermId {
        let [yes, no] = [!negated, negated].map(|holds| self.number(u8::from(holds).into(), self.dtype(a)));
        self.call(Function::Select(comparison), &[a, b, yes, no])
    }

    /// Chooses by a condition that is 0 or 1, in one stage with its comparison if their lanes agree.
    pub fn select(&mut self, condition: TermId, yes: TermId, no: TermId) -> TermId {
        let lane = self.dtype(yes);
        if let Term { kind: TermKind::Call(function @ Function::Select(_)), dtype, ref args } = self.list[condition]
            && let (true, &[a, b, first, second]) = (dtype == lane, &args[..])
        {
            if self.is_number(first, 1.0) && self.is_number(second, 0.0) {
                return self.call(function, &[a, b, yes, no]);
            } else if self.is_number(first, 0.0) && self.is_number(second, 1.0) {
                return self.call(function, &[a, b, no, yes]);
            }
        }
        let (condition, zero) = (self.convert(condition, lane), self.number(0.0, lane));
        self.call(Function::Select(Comparison::Equal), &[condition, zero, no, yes])
    }

    /// The exact result of `op`, rounded by `chop`.
    pub fn round(&mut self, op: ExactOp, chop: Chop, operands: &[TermId], draw: Option<TermId>) -> TermId {
        let (chop, lane) = (chop.without_flips(), self.dtype(operands[0]));
        if op == ExactOp::Keep && Chop::new(Format::of_dtype(lane)).rounding(chop.rounding) == chop {
            return operands[0];
        }
        if let Some(nearest) = Nearest::new(chop, lane).filter(|_| op == ExactOp::Keep) {
            let (opcode, words) = nearest.instruction();
            let constants = self.words(&words, lane);
            let rounded = self.machine(opcode, &[operands[0], constants]);
            self.nearest.insert(rounded, chop);
            return rounded;
        }
        let (recipe, mut args) = self
            .with_operation(op, chop, operands[0])
            .unwrap_or_else(|| (Recipe::exact(op, chop, lane), operands.into()));
        args.push(draw.unwrap_or_else(|| self.number(0.0, lane)));
        self.call(Function::Round(recipe), &args)
    }

    /// The recipe that also does the arithmetic of the term that it rounds, and that term's operands.
    fn with_operation(&self, op: ExactOp, chop: Chop, rounded: TermId) -> Option<(Recipe, SmallVec<[TermId; 4]>)> {
        let Term { kind: TermKind::Machine(opcode), dtype, ref args } = self.list[rounded] else { return None };
        let (own, args) = match opcode {
            _ if op != ExactOp::Keep => return None,
            Opcode::Add => (ExactOp::Add, args.clone()),
            Opcode::Sub => (ExactOp::Sub, args.clone()),
            Opcode::Mul => (ExactOp::Mul, args.clone()),
            Opcode::Square => (ExactOp::Mul, SmallVec::from_elem(args[0], 2)),
            Opcode::Div => (ExactOp::Div, args.clone()),
            Opcode::Sqrt => (ExactOp::Sqrt, args.clone()),
            _ => return None,
        };
        Some((Recipe::of_hardware(own, chop, dtype)?, args))
    }
}
