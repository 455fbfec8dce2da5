//! The terms of each elementwise operation.

use smallvec::smallvec;

use super::terms::{PartTerms, TermId, TermKind, Terms};
use crate::cpu::kernels::{Comparison, Function, Opcode};
use crate::dtype::DType;
use crate::format::pow2;
use crate::graph::Elementwise::{self, *};

impl Terms {
    /// `op` over `domain`, where `operand` is the type of the value that the last operand stands for.
    pub fn map(
        &mut self,
        op: Elementwise,
        result: DType,
        operand: DType,
        mut operands: Vec<PartTerms>,
        domain: &[usize],
    ) -> PartTerms {
        let condition = (op == Select).then(|| operands.remove(0)[0]);
        let lane = self.lane(op, result, operand, &operands, domain);
        operands.iter_mut().flatten().for_each(|part| *part = self.convert(*part, lane));
        match (op, &operands[..], condition) {
            (_, [yes, no], Some(condition)) => {
                yes.iter().zip(no).map(|(&yes, &no)| self.select(condition, yes, no)).collect()
            }
            (Complex, [re, im], _) => smallvec![re[0], im[0]],
            (Re, [z], _) => smallvec![z[0]],
            (Im, [z], _) => smallvec![z[1]],
            (Conj, [z], _) => smallvec![z[0], self.machine(Opcode::Neg, &z[1..])],
            (Add | Sub | Mul | Div, [a, b], _)
                if a.len() == 2 && (op == Div || [a, b].iter().all(|z| self.lies_in_memory(z))) =>
            {
                let operands = [self.join(a), self.join(b)];
                let whole = self.call(Function::Complex(op), &operands);
                self.split(whole).into()
            }
            (Mul, [a, b], _) if a.len() == 2 => self.complex_product(a, b),
            _ => (0..operands[0].len())
                .map(|k| self.real(op, &operands.iter().map(|parts| parts[k]).collect::<Vec<_>>()))
                .collect(),
        }
    }

    /// The type that an operation runs in.
    fn lane(&self, op: Elementwise, result: DType, operand: DType, operands: &[PartTerms], domain: &[usize]) -> DType {
        let is_small_count = |parts: &PartTerms| {
            let term = &self.list[parts[0]];
            let (TermKind::Call(Function::Count), Some(TermKind::Address(access))) =
                (term.kind, term.args.first().map(|&arg| self.list[arg].kind))
            else {
                return false;
            };
            let (low, high) = self.accesses[access].map.range(0, domain);
            low.abs().max(high.abs()) < 1 << 24
        };
        match result {
            // Truth values stay in the lanes that they came in, and masks of indices in the narrowest ones.
            DType::Bool if matches!(op, Select | Maximum | Minimum) || operand == DType::Bool => {
                if self.dtype(operands[0][0]) == DType::F64 { DType::F64 } else { DType::F32 }
            }
            DType::Bool if operand == DType::I64 && operands.iter().all(is_small_count) => DType::F32,
            DType::Bool => operand.working(),
            _ => result.real().working(),
        }
    }

    pub fn complex_product(&mut self, a: &[TermId], b: &[TermId]) -> PartTerms {
        let part = |k: usize| {
            let products = [self.machine(Opcode::Mul, &[a[0], b[k]]), self.machine(Opcode::Mul, &[a[1], b[1 - k]])];
            self.machine([Opcode::Sub, Opcode::Add][k], &products)
        };
        (0..2).map(part).collect()
    }

    fn real(&mut self, op: Elementwise, args: &[TermId]) -> TermId {
        let (x, y, lane) = (args[0], args[args.len() - 1], self.dtype(args[0]));
        match op {
            Add => self.machine(Opcode::Add, args),
            Sub => self.machine(Opcode::Sub, args),
            Mul => self.machine(Opcode::Mul, args),
            Div => self.machine(Opcode::Div, args),
            Neg => self.machine(Opcode::Neg, args),
            Abs => self.machine(Opcode::Abs, args),
            Sqrt => self.machine(Opcode::Sqrt, args),
            Maximum => self.machine(Opcode::Max, args),
            Minimum => self.machine(Opcode::Min, args),
            Lt => self.compare(Comparison::Less, x, y, false),
            Gt => self.compare(Comparison::Less, y, x, false),
            Le => self.compare(Comparison::AtMost, x, y, false),
            Ge => self.compare(Comparison::AtMost, y, x, false),
            Eq => self.compare(Comparison::Equal, x, y, false),
            Matches => self.compare(Comparison::Matches, x, y, false),
            Ne | IsNan => self.compare(Comparison::Equal, x, y, true),
            IsFinite => {
                let (difference, zero) = (self.machine(Opcode::Sub, &[x, x]), self.number(0.0, lane));
                self.compare(Comparison::Equal, difference, zero, false)
            }
            Relu => {
                let zero = self.number(0.0, lane);
                self.machine(Opcode::Max, &[x, zero])
            }
            Rsqrt => {
                let (one, root) = (self.number(1.0, lane), self.machine(Opcode::Sqrt, args));
                self.machine(Opcode::Div, &[one, root])
            }
            Sign => {
                let [minus_one, zero, one] = [-1.0, 0.0, 1.0].map(|number| self.number(number, lane));
                let unless_positive = self.call(Function::Select(Comparison::Less), &[x, zero, minus_one, x]);
                self.call(Function::Select(Comparison::Less), &[zero, x, one, unless_positive])
            }
            // The exponent is never positive, so tiny results keep their digits.
            Sigmoid => {
                let [one, huge] = [1.0, pow2(100)].map(|number| self.number(number, lane));
                let magnitude = self.machine(Opcode::Abs, args);
                let exponent = self.machine(Opcode::Neg, &[magnitude]);
                let e = self.math(Exp, &[exponent]);
                let denominator = self.machine(Opcode::Add, &[e, one]);
                // This is `e` below 0 and 1 from there up, with no comparison that would end the machine's code.
                let steep = self.machine(Opcode::Mul, &[x, huge]);
                let step = self.machine(Opcode::Min, &[steep, one]);
                let numerator = self.machine(Opcode::Max, &[step, e]);
                self.machine(Opcode::Div, &[numerator, denominator])
            }
            Floor | Ceil | Round | Trunc if lane == DType::I64 => x,
            MulAdd if lane == DType::I64 => {
                let product = self.machine(Opcode::Mul, &args[..2]);
                self.machine(Opcode::Add, &[product, y])
            }
            _ => self.math(op, args),
        }
    }
}
