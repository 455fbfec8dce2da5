//! The terms of each elementwise operation.

use smallvec::smallvec;

use super::lower::{Lowering, Parts};
use super::terms::{Kind, TermId};
use crate::cpu::kernels::{Comparison, Function, Opcode};
use crate::dtype::DType;
use crate::format::pow2;
use crate::graph::Elementwise::{self, *};
use crate::plan::values::Value;
use crate::tensor::AffineMap;

impl Lowering<'_> {
    pub fn map(&mut self, op: Elementwise, value: &Value, map: &AffineMap) -> Parts {
        let mut operands: Vec<Parts> = value.inputs.iter().map(|input| self.read(&input.through(map))).collect();
        let condition = (op == Select).then(|| operands.remove(0)[0]);
        let last_input = &value.inputs[value.inputs.len() - 1];
        let lane = self.lane(op, value.dtype, self.program.values[last_input.value].dtype, &operands);
        let terms = self.terms();
        operands.iter_mut().flatten().for_each(|part| *part = terms.convert(*part, lane));
        match (op, &operands[..], condition) {
            (_, [yes, no], Some(condition)) => {
                yes.iter().zip(no).map(|(&yes, &no)| terms.select(condition, yes, no)).collect()
            }
            (Complex, [re, im], _) => smallvec![re[0], im[0]],
            (Re, [z], _) => smallvec![z[0]],
            (Im, [z], _) => smallvec![z[1]],
            (Conj, [z], _) => smallvec![z[0], terms.machine(Opcode::Neg, &z[1..])],
            (Add | Sub | Mul | Div, [a, b], _)
                if a.len() == 2 && (op == Div || [a, b].iter().all(|z| terms.lies_in_memory(z))) =>
            {
                let operands = [terms.join(a), terms.join(b)];
                let whole = terms.call(Function::Complex(op), &operands);
                terms.split(whole).into()
            }
            (Mul, [a, b], _) if a.len() == 2 => self.complex_product(a, b),
            _ => (0..operands[0].len())
                .map(|k| self.real(op, &operands.iter().map(|parts| parts[k]).collect::<Vec<_>>()))
                .collect(),
        }
    }

    /// The type that an operation runs in.
    fn lane(&self, op: Elementwise, result: DType, operand: DType, operands: &[Parts]) -> DType {
        let terms = &self.kernel.terms;
        let is_small_count = |parts: &Parts| {
            let term = &terms.list[parts[0]];
            let (Kind::Call(Function::Count), Some(Kind::Address(access))) =
                (term.kind, term.args.first().map(|&arg| terms.list[arg].kind))
            else {
                return false;
            };
            let (low, high) = terms.accesses[access].map.range(0, self.domain);
            low.abs().max(high.abs()) < 1 << 24
        };
        match result {
            // Truth values stay in the lanes that they came in, and masks of indices in the narrowest ones.
            DType::Bool if matches!(op, Select | Maximum | Minimum) || operand == DType::Bool => {
                if terms.dtype(operands[0][0]) == DType::F64 { DType::F64 } else { DType::F32 }
            }
            DType::Bool if operand == DType::I64 && operands.iter().all(is_small_count) => DType::F32,
            DType::Bool => operand.working(),
            _ => result.real().working(),
        }
    }

    pub fn complex_product(&mut self, a: &[TermId], b: &[TermId]) -> Parts {
        let terms = self.terms();
        let part = |k: usize| {
            let products = [terms.machine(Opcode::Mul, &[a[0], b[k]]), terms.machine(Opcode::Mul, &[a[1], b[1 - k]])];
            terms.machine([Opcode::Sub, Opcode::Add][k], &products)
        };
        (0..2).map(part).collect()
    }

    fn real(&mut self, op: Elementwise, args: &[TermId]) -> TermId {
        let terms = self.terms();
        let (x, y, lane) = (args[0], args[args.len() - 1], terms.dtype(args[0]));
        match op {
            Add => terms.machine(Opcode::Add, args),
            Sub => terms.machine(Opcode::Sub, args),
            Mul => terms.machine(Opcode::Mul, args),
            Div => terms.machine(Opcode::Div, args),
            Neg => terms.machine(Opcode::Neg, args),
            Abs => terms.machine(Opcode::Abs, args),
            Sqrt => terms.machine(Opcode::Sqrt, args),
            Maximum => terms.machine(Opcode::Max, args),
            Minimum => terms.machine(Opcode::Min, args),
            Lt => terms.compare(Comparison::Less, x, y, false),
            Gt => terms.compare(Comparison::Less, y, x, false),
            Le => terms.compare(Comparison::AtMost, x, y, false),
            Ge => terms.compare(Comparison::AtMost, y, x, false),
            Eq => terms.compare(Comparison::Equal, x, y, false),
            Matches => terms.compare(Comparison::Matches, x, y, false),
            Ne | IsNan => terms.compare(Comparison::Equal, x, y, true),
            IsFinite => {
                let (difference, zero) = (terms.machine(Opcode::Sub, &[x, x]), terms.number(0.0, lane));
                terms.compare(Comparison::Equal, difference, zero, false)
            }
            Relu => {
                let zero = terms.number(0.0, lane);
                terms.machine(Opcode::Max, &[x, zero])
            }
            Rsqrt => {
                let (one, root) = (terms.number(1.0, lane), terms.machine(Opcode::Sqrt, args));
                terms.machine(Opcode::Div, &[one, root])
            }
            Sign => {
                let [minus_one, zero, one] = [-1.0, 0.0, 1.0].map(|number| terms.number(number, lane));
                let unless_positive = terms.call(Function::Select(Comparison::Less), &[x, zero, minus_one, x]);
                terms.call(Function::Select(Comparison::Less), &[zero, x, one, unless_positive])
            }
            // The exponent is never positive, so tiny results keep their digits.
            Sigmoid => {
                let [one, huge] = [1.0, pow2(100)].map(|number| terms.number(number, lane));
                let magnitude = terms.machine(Opcode::Abs, args);
                let exponent = terms.machine(Opcode::Neg, &[magnitude]);
                let e = terms.math(Exp, &[exponent]);
                let denominator = terms.machine(Opcode::Add, &[e, one]);
                // This is `e` below 0 and 1 from there up, with no comparison that would end the machine's code.
                let steep = terms.machine(Opcode::Mul, &[x, huge]);
                let step = terms.machine(Opcode::Min, &[steep, one]);
                let numerator = terms.machine(Opcode::Max, &[step, e]);
                terms.machine(Opcode::Div, &[numerator, denominator])
            }
            Floor | Ceil | Round | Trunc if lane == DType::I64 => x,
            MulAdd if lane == DType::I64 => {
                let product = terms.machine(Opcode::Mul, &args[..2]);
                terms.machine(Opcode::Add, &[product, y])
            }
            _ => terms.math(op, args),
        }
    }
}
