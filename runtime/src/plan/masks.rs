//! Which values are one constant wherever an affine mask is false, and which reductions gain nothing from there.

use smallvec::SmallVec;

use super::values::{Adding, Edge, Op, Program, Value, volume};
use crate::dtype::DType;
use crate::format::{ExactOp, Rounding};
use crate::graph::{Combine, Elementwise, Fold};
use crate::tensor::AffineMap;

/// A smaller value takes less time than skipping a part of it would save.
const LEAST_MASKED: f64 = 131072.0;
/// The longest chain that is looked through for an index or a constant.
const MOST_DEPTH: usize = 8;

/// It holds where `offset + steps[0] * i + steps[1] * j >= 0`, for the indices along two axes.
pub(super) struct Mask {
    pub offset: i64,
    pub steps: [i64; 2],
    pub sizes: [usize; 2],
    /// Which of the two axes its reductions run along.
    pub reduced: Option<usize>,
    /// Whether something reads the entries that it rules out.
    pub is_read_whole: bool,
}

/// A value that is `outside` wherever the mask is false.
#[derive(Clone, Copy)]
struct Masked {
    mask: usize,
    /// Its own axis for each of the mask's.
    axes: [usize; 2],
    outside: f64,
}

/// A reduction whose result is the same without the entries that a mask rules out.
#[derive(Clone, Copy)]
pub(super) struct Narrowed {
    pub mask: usize,
    /// The axes of its domain that it keeps and reduces.
    pub axes: [usize; 2],
}

/// What an operand is where a mask is false.
#[derive(Clone, Copy, PartialEq)]
enum Outside {
    Known(f64),
    /// It lacks one of the mask's axes, so it is cheap to check that it is finite.
    Small,
    Unknown,
}

pub(super) struct Masks {
    pub masks: Vec<Mask>,
    /// By value.
    pub narrowed: Vec<Option<Narrowed>>,
    /// By value: the mask, and the position of an operand that is taken to be finite.
    pub guards: Vec<Option<(usize, usize)>>,
    masked: Vec<Option<Masked>>,
}

impl Masks {
    pub fn of(program: &Program) -> Self {
        let count = program.values.len();
        let mut found = Self {
            masks: Vec::new(),
            narrowed: vec![None; count],
            guards: vec![None; count],
            masked: vec![None; count],
        };
        let is_live = program.liveness();
        for (id, value) in program.values.iter().enumerate().filter(|&(id, _)| is_live[id]) {
            let read: SmallVec<[Masked; 2]> =
                value.inputs.iter().filter_map(|input| found.masked[input.value]).collect();
            if !read.is_empty() && found.follow(program, id).is_none() {
                read.iter().for_each(|masked| found.masks[masked.mask].is_read_whole = true);
            }
            if found.masked[id].is_none() {
                found.masked[id] = found.start(program, value);
            }
            if let Some(masked) = found.masked[id].filter(|_| value.home.is_some()) {
                found.masks[masked.mask].is_read_whole = true;
            }
        }
        found
    }

    /// `value` as the start of a mask, if it chooses a constant by an affine condition.
    fn start(&mut self, program: &Program, value: &Value) -> Option<Masked> {
        if value.op != Op::Map(Elementwise::Select) || volume(&value.shape) < LEAST_MASKED {
            return None;
        }
        let (holds, outside) = [(true, 2), (false, 1)]
            .into_iter()
            .find_map(|(holds, k)| Some((holds, program.constant(&value.inputs[k])?)))?;
        let bound = program.bound(&value.inputs[0], holds, MOST_DEPTH)?;
        let [first, second] = bound.links[..] else { return None };
        let axes = [first, second].map(|link| usize::from(link.target));
        let (steps, sizes) = ([first.step, second.step], axes.map(|axis| value.shape[axis]));
        self.masks.push(Mask { offset: bound.offsets[0], steps, sizes, reduced: None, is_read_whole: false });
        Some(Masked { mask: self.masks.len() - 1, axes, outside })
    }

    /// Notes what becomes of the masked operands of value `id`. `None` if it needs all of their entries.
    fn follow(&mut self, program: &Program, id: usize) -> Option<()> {
        let value = &program.values[id];
        let seen = |input: &Edge| {
            let masked = self.masked[input.value]?;
            let own = |k: usize| {
                let axis = (0..value.domain.len()).find(|&axis| input.map.plain_source(axis) == Some(masked.axes[k]));
                axis.filter(|&axis| value.domain[axis] == self.masks[masked.mask].sizes[k])
            };
            Some(Masked { axes: [own(0)?, own(1)?], ..masked })
        };
        let Masked { mask, axes, .. } = value.inputs.iter().find_map(seen)?;
        let mut operands = SmallVec::<[Outside; 4]>::new();
        for input in &value.inputs {
            let is_small = axes.iter().any(|&axis| input.map.target_axes() >> axis & 1 == 0);
            operands.push(match (self.masked[input.value], program.constant(input)) {
                (Some(_), _) => Outside::Known(seen(input).filter(|own| (own.mask, own.axes) == (mask, axes))?.outside),
                (None, Some(constant)) => Outside::Known(constant),
                _ if is_small && program.values[input.value].dtype.is_float() => Outside::Small,
                _ => Outside::Unknown,
            });
        }
        if value.op.is_elementwise() {
            self.masked[id] = Some(Masked { mask, axes, outside: mapped(value, &operands)? });
        } else {
            let reduced = axes.iter().position(|&axis| axis >= value.shape.len())?;
            let (kept, is_consistent) =
                (axes[1 - reduced], *self.masks[mask].reduced.get_or_insert(reduced) == reduced);
            (kept < value.shape.len() && is_consistent && is_neutral(value, &operands, axes[reduced])).then_some(())?;
            self.narrowed[id] = Some(Narrowed { mask, axes: [kept, axes[reduced]] });
        }
        self.guards[id] =
            operands.iter().take(2).position(|&own| own == Outside::Small).map(|position| (mask, position));
        Some(())
    }
}

/// The result of an elementwise value, if it is the same for all finite values of its small operands.
fn mapped(value: &Value, operands: &[Outside]) -> Option<f64> {
    use Elementwise::*;
    use Outside::{Known, Small};
    let truth = |holds: bool| f64::from(u8::from(holds));
    let apply = |op: Elementwise, operands: &[Outside]| match (op, operands) {
        (Add | Sub, &[Known(x), Small]) | (Add, &[Small, Known(x)]) if x.is_infinite() => Some(x),
        (Mul, &[Known(0.0), Small] | &[Small, Known(0.0)] | &[Known(0.0), Known(0.0)]) => Some(0.0),
        (Exp, &[Known(f64::NEG_INFINITY)]) => Some(0.0),
        (Select, &[Known(holds), Known(yes), Known(no)]) => Some(if holds == 0.0 { no } else { yes }),
        (Le, &[Known(a), Known(b)]) => Some(truth(a <= b)),
        (Eq, &[Known(a), Known(b)]) => Some(truth(a == b)),
        (Maximum, &[Known(a), Known(b)]) => Some(a.max(b)),
        _ => None,
    };
    let result = match (value.op, operands) {
        (Op::Map(op), _) => apply(op, operands)?,
        (Op::Cast, &[Known(x)]) if value.dtype.is_float() => x,
        (Op::Copy | Op::Pack { .. }, &[Known(x)]) => x,
        (Op::Round { chop, exact, .. }, _) => {
            let exact = match (exact, operands[0]) {
                (ExactOp::Keep, Known(x)) => x,
                (ExactOp::Mul, _) => apply(Mul, &operands[..2])?,
                _ => return None,
            };
            (exact == 0.0 || exact.is_infinite()).then(|| chop.round(exact, 0.0))?
        }
        _ => return None,
    };
    (!value.dtype.is_complex()).then_some(result)
}

/// Whether terms with these operands leave the result of `value` as it is, along the reduced `axis`.
fn is_neutral(value: &Value, operands: &[Outside], axis: usize) -> bool {
    use Outside::{Known, Small};
    match (value.op, operands) {
        (Op::Reduce { fold: Fold::Free(Combine::Sum), .. }, [Known(0.0)]) => true,
        (Op::Reduce { fold: Fold::Free(Combine::Max), .. }, [Known(f64::NEG_INFINITY)]) => true,
        (Op::Product(pairing, adding), [Known(0.0), Small, ..] | [Small, Known(0.0), ..]) => {
            let is_only_sum = volume(&value.domain[value.shape.len()..]) == value.domain[axis] as f64;
            let skips_zeros = match adding {
                Adding::Free => true,
                // Rounding down, adding -0 changes the sign of 0.
                Adding::Rounded(sum) => sum.chop.rounding != Rounding::Down,
                // Its blocks would shift.
                Adding::Unit(_) => false,
            };
            pairing.is_product() && is_only_sum && skips_zeros
        }
        _ => false,
    }
}

impl Program {
    /// Whether each value is needed for a root.
    fn liveness(&self) -> Vec<bool> {
        let mut is_live = vec![false; self.values.len()];
        self.roots.iter().for_each(|&root| is_live[root] = true);
        for (id, value) in self.values.iter().enumerate().rev() {
            if is_live[id] {
                value.inputs.iter().for_each(|input| is_live[input.value] = true);
            }
        }
        is_live
    }

    /// The float that `edge` reads, if that is a literal.
    fn constant(&self, edge: &Edge) -> Option<f64> {
        let mut value = &self.values[edge.value];
        let is_cast = value.op == Op::Cast && value.dtype.is_float();
        if is_cast {
            value = &self.values[value.inputs[0].value];
        }
        let number = match (value.op, value.dtype.working()) {
            (Op::Literal(word), DType::F32) => f32::from_bits(word as u32).into(),
            (Op::Literal(word), DType::F64) => f64::from_bits(word),
            _ => return None,
        };
        (!is_cast || number == 0.0 || number.is_infinite()).then_some(number)
    }

    /// An affine function that is at least 0 wherever the truth of `condition` is `holds`.
    fn bound(&self, condition: &Edge, holds: bool, depth: usize) -> Option<AffineMap> {
        use Elementwise::*;
        let (Op::Map(op), depth) = (self.values[condition.value].op, depth.checked_sub(1)?) else { return None };
        let operands = self.operands_of(condition.clone(), true);
        match (op, holds) {
            (Minimum, true) | (Maximum, false) => operands.iter().find_map(|own| self.bound(own, holds, depth)),
            (Lt | Le | Gt | Ge, _) => {
                let greater = usize::from(matches!(op, Lt | Le) == holds);
                let mut bound = self.combination([&operands[greater], &operands[1 - greater]], -1, depth)?;
                bound.offsets[0] -= i64::from(matches!(op, Lt | Gt) == holds);
                Some(bound)
            }
            _ => None,
        }
    }

    /// `a + factor * b`, if both are sums and differences of indices.
    fn combination(&self, operands: [&Edge; 2], factor: i64, depth: usize) -> Option<AffineMap> {
        let (mut both, mut weights) = (AffineMap::origin(2), AffineMap::origin(1));
        for (number, edge) in operands.into_iter().enumerate() {
            let value = &self.values[edge.value];
            let own = match value.op {
                Op::Index => edge.map.clone(),
                Op::Map(op @ (Elementwise::Add | Elementwise::Sub)) if value.dtype == DType::I64 => {
                    let (inner, sign) =
                        (self.operands_of(edge.clone(), true), if op == Elementwise::Add { 1 } else { -1 });
                    self.combination([&inner[0], &inner[1]], sign, depth.checked_sub(1)?)?
                }
                _ => return None,
            };
            both.offsets[number] = own.offsets[0];
            own.links.iter().for_each(|link| both.link(number, link.target.into(), link.step));
            weights.link(0, number, [1, factor][number]);
        }
        Some(weights.through(&both))
    }
}
