//! A sum of a product becomes pairwise steps, and those that are matrix products say so.

use super::order::{AxisSet, cheapest, first_axes, members, volume_of};
use super::reduction::UNROLLED;
use super::values::{Adding, Binary, Edge, Edges, Op, Pairing, Program, RoundedSum, Unary, volume, without_unit_axes};
use crate::dtype::DType;
use crate::format::{Chop, ExactOp};
use crate::graph::{Combine, Elementwise};
use crate::limits::MAX_FACTORS;
use crate::tensor::{AffineMap, Shape};

/// The fewest rows and columns for which pairs that are not multiplied and summed gain from a block of totals.
const LEAST_PAIRED: f64 = 4.0;
/// The same for a sum that is rounded.
const LEAST_ROUNDED: f64 = 12.0;
/// The least side, and the fewest elements, of a matrix for its product with a vector to be a step of its own.
const LEAST_STREAMED_SIDE: usize = 128;
const LEAST_STREAMED: f64 = 65536.0;
/// A longer sum is left to a reduction, whose error grows more slowly.
const MOST_STREAMED_DEPTH: usize = 1 << 15;

/// Builds values over parts of one domain, and edges to them over the whole of it.
struct Contraction<'a> {
    program: &'a mut Program,
    dtype: DType,
    domain: &'a [usize],
}

impl Program {
    /// `edge` combined over the axes past the first `kept`, if there is a better way than as it is written.
    pub fn contract(
        &mut self,
        edge: &Edge,
        combine: Combine,
        dtype: DType,
        domain: &[usize],
        kept: usize,
    ) -> Option<Edge> {
        let kept = first_axes(kept);
        let mut contraction = Contraction { program: self, dtype, domain };
        let (total, read) = match combine {
            Combine::Sum => contraction.pairs(edge, combine, kept).or_else(|| contraction.products(edge, kept))?,
            // Repeats change no greatest or least value.
            Combine::Max | Combine::Min => return contraction.pairs(edge, combine, kept).map(|(total, _)| total),
            Combine::Prod => return None,
        };
        // An axis that no operand has still counts its entries.
        let unused = first_axes(domain.len()) & !kept & !read;
        Some(contraction.sum(total, kept, unused))
    }

    /// The rounded sum of `addends` over the axes past the first `kept`, if it is a matrix product.
    pub fn rounded_product(
        &mut self,
        addends: &Edge,
        (chop, exact, draw): (Chop, ExactOp, Option<Edge>),
        dtype: DType,
        domain: &[usize],
        kept: usize,
    ) -> Option<Edge> {
        let (mut product, mut rounded, mut draws) =
            (addends.clone(), RoundedSum { chop, exact, products: None }, Edges::from_iter(draw));
        let summed =
            (kept..domain.len()).filter(|&axis| domain[axis] > 1).fold(0, |set: AxisSet, axis| set | 1 << axis);
        if let Op::Round { chop, exact: ExactOp::Keep, .. } = self.values[addends.value].op {
            // The positions of these draws follow the product's axes, which may not run together as the sum's do.
            let has_one_stride = summed.count_ones() == 1 || !chop.rounding.is_random();
            if !chop.is_ordinary()
                || !has_one_stride
                || exact == ExactOp::MulAdd
                || self.values[addends.value].dtype != dtype
            {
                return None;
            }
            let mut operands = self.operands_of(product, true);
            (product, rounded.products) = (operands.remove(0), Some(chop));
            draws.extend(operands);
        }
        let factors = self.open(&product, Elementwise::Mul)?;
        let [a, b] = [0, 1].map(|k| factors[k].map.target_axes());
        let [rows, columns, depth] = [a & !b, b & !a, summed].map(|axes| volume_of(axes, domain));
        // Each result has draws of its own, so none may be a repeat of another.
        let has_every_axis = (0..domain.len()).all(|axis| domain[axis] == 1 || (a | b) >> axis & 1 == 1);
        let has_lanes = matches!(dtype, DType::F32 | DType::F64) && self.values[product.value].dtype == dtype;
        let is_large = rows.min(columns) >= LEAST_ROUNDED && depth > UNROLLED;
        let mut contraction = Contraction { program: self, dtype, domain };
        if !has_every_axis || !has_lanes || !is_large || summed & !(a & b) != 0 {
            return None;
        }
        let operands = [0, 1].map(|k| (factors[k].clone(), dtype));
        let order: Vec<usize> = members(summed).collect();
        Some(contraction.add_product(Op::Product(Pairing::PRODUCT, Adding::Rounded(rounded)), operands, &order, draws))
    }

    /// The sum on a unit over the last axis of `domain`. The inputs are the two factors and the start.
    pub fn unit_product(&mut self, op: Op, inputs: &[Edge], domain: &[usize]) -> Edge {
        let (mut contraction, summed) = (Contraction { program: self, dtype: DType::F32, domain }, domain.len() - 1);
        let [left, right, start] = [0, 1, 2].map(|k| inputs[k].map.target_axes());
        let start_axes: Vec<usize> = members(start).collect();
        let start_pack =
            contraction.add(Op::Pack { free: 0, shared: 0 }, DType::F32, &start_axes, start_axes.len(), &inputs[2..]);
        // Each factor takes the summed axis, and the left one any that only the start has.
        let axes = [left | start & !right, right].map(|axes| axes | 1 << summed);
        let operands = [0, 1].map(|k| (inputs[k].clone(), DType::F32));
        contraction.add_product_over(op, operands, axes, &[summed], Edges::from_iter([start_pack]))
    }

    /// The operands of what `edge` reads, if that is `op`. They may have fewer axes than it has.
    fn open(&self, edge: &Edge, op: Elementwise) -> Option<Edges> {
        (self.values[edge.value].op == Op::Map(op)).then(|| self.operands_of(edge.clone(), true))
    }
}

impl Contraction<'_> {
    fn factors(&self, edge: &Edge) -> Vec<Edge> {
        let (mut factors, mut pending) = (Vec::new(), vec![edge.clone()]);
        while let Some(edge) = pending.pop() {
            let has_room = factors.len() + pending.len() + 2 <= MAX_FACTORS;
            match self.program.open(&edge, Elementwise::Mul).filter(|_| has_room) {
                Some(operands) => pending.extend(operands.into_iter().rev()),
                None => factors.push(edge),
            }
        }
        factors
    }

    /// `edge` as a function of two operands.
    fn pairing(&self, edge: &Edge, combine: Combine) -> Option<(Pairing, Edges)> {
        let squared = self.program.open(edge, Elementwise::Mul).filter(|both| both[0] == both[1]);
        let (unary, inner) = match (self.program.open(edge, Elementwise::Abs), squared) {
            (Some(mut inner), _) => (Some(Unary::Abs), inner.remove(0)),
            (None, Some(mut both)) => (Some(Unary::Square), both.remove(0)),
            (None, None) => (None, edge.clone()),
        };
        let value = &self.program.values[inner.value];
        let binary = match value.op {
            // A sum of products has a cheapest order, even if they are squared.
            Op::Map(Elementwise::Mul) if combine != Combine::Sum || unary == Some(Unary::Abs) => Binary::Mul,
            Op::Map(Elementwise::Add) => Binary::Add,
            Op::Map(Elementwise::Sub) => Binary::Sub,
            Op::Map(Elementwise::Minimum) => Binary::Min,
            Op::Map(Elementwise::Maximum) => Binary::Max,
            _ => return None,
        };
        let has_lanes = matches!(self.dtype, DType::F32 | DType::F64) && value.dtype == self.dtype;
        let pairing = Pairing { binary, unary, combine, conjugate: [false; 2] };
        has_lanes.then(|| (pairing, self.program.operands_of(inner, true)))
    }

    /// A matrix of totals over pairs, such as distances or shortest paths, and the axes that its operands have.
    fn pairs(&mut self, edge: &Edge, combine: Combine, kept: AxisSet) -> Option<(Edge, AxisSet)> {
        let (pairing, operands) = self.pairing(edge, combine)?;
        let [a, b] = [0, 1].map(|k| operands[k].map.target_axes());
        let [rows, columns, depth] = [a & !b, b & !a, a & b & !kept].map(|axes| volume_of(axes, self.domain));
        let is_wide = rows.min(columns) >= LEAST_PAIRED;
        let suits = (a ^ b) & !kept == 0 && depth > UNROLLED && is_wide;
        suits.then(|| (self.matrix_product(pairing, [operands[0].clone(), operands[1].clone()], kept), a | b))
    }

    /// Whether these are a large matrix in memory and a vector, whose product a reduction would be slow at: it
    /// would keep its totals in memory, or widen the matrix in a pass of its own.
    fn streams(&self, matrix: &Edge, vector: &Edge, needed: AxisSet) -> bool {
        let (all, shared) = (matrix.map.target_axes(), vector.map.target_axes());
        let (free, summed) = (all & !shared, shared & !needed);
        if shared & !all != 0 || free & !needed != 0 || free.count_ones() != 1 || summed.count_ones() != 1 {
            return false;
        }
        let (free, summed) = (free.trailing_zeros() as usize, summed.trailing_zeros() as usize);
        let (len, depth) = (self.domain[free], self.domain[summed]);
        let is_large = len.min(depth) >= LEAST_STREAMED_SIDE && volume(&[len, depth]) >= LEAST_STREAMED;
        let (matrix, stored) = self.as_stored(matrix);
        let value = &self.program.values[matrix.value];
        let is_in_memory = value.op == Op::Memory && value.dtype == stored && stored.is_float();
        if !is_large || !is_in_memory || depth > MOST_STREAMED_DEPTH {
            return false;
        }
        let strides = matrix.map.restride(&[1], self.domain.len()).1;
        strides[free] == 1 || (strides[summed] == 1 && stored.is_half())
    }

    /// An operand, and the type to keep it in. A product widens 16-bit floats itself.
    fn as_stored(&self, operand: &Edge) -> (Edge, DType) {
        let mut inner = operand.clone();
        if self.program.values[operand.value].op == Op::Cast && !self.program.values[operand.value].dtype.is_half() {
            inner = self.program.operands_of(inner, true).remove(0);
        }
        let dtype = self.program.values[inner.value].dtype;
        let is_widened = self.dtype == DType::F32 && dtype.is_half();
        if is_widened && inner.map.target_axes() == operand.map.target_axes() {
            return (inner, dtype);
        }
        (operand.clone(), self.dtype)
    }

    /// The sum of a product in its cheapest order, and the axes that its factors have.
    fn products(&mut self, edge: &Edge, kept: AxisSet) -> Option<(Edge, AxisSet)> {
        let mut factors = self.factors(edge);
        let mut axes: Vec<AxisSet> = factors.iter().map(|factor| factor.map.target_axes()).collect();
        let all = axes.iter().fold(0, |all, axes| all | axes);
        if let [a, b] = &factors[..]
            && (self.streams(a, b, kept) || self.streams(b, a, kept))
        {
            return Some((self.matrix_product(Pairing::PRODUCT, [a.clone(), b.clone()], kept), all));
        }
        // If one factor has every axis, one pass over it is the least that any order takes.
        if axes.contains(&all) || volume(self.domain) < 64.0 {
            return None;
        }
        for (a, b) in cheapest(&axes, kept, self.domain) {
            let (own_a, own_b) = (std::mem::take(&mut axes[a]), std::mem::take(&mut axes[b]));
            let needed = axes.iter().fold(kept, |needed, axes| needed | axes);
            let left = self.sum(factors[a].clone(), needed | own_b, own_a & !(needed | own_b));
            let right = self.sum(factors[b].clone(), needed | own_a, own_b & !(needed | own_a));
            factors.push(self.pair([left, right], needed));
            axes.push((own_a | own_b) & needed);
        }
        factors.pop().map(|total| (total, all))
    }

    /// The product of two factors, summed over the axes that both have and that are not `needed`.
    fn pair(&mut self, mut factors: [Edge; 2], needed: AxisSet) -> Edge {
        let [a, b] = [0, 1].map(|k| factors[k].map.target_axes());
        let summed = (a | b) & !needed;
        let [rows, columns, depth] = [a & !b, b & !a, summed].map(|axes| volume_of(axes, self.domain));
        let (narrow, wide) = (rows.min(columns), rows.max(columns));
        let is_a_few_passes = depth <= UNROLLED && narrow <= UNROLLED && wide > UNROLLED;
        let is_a_few_sums = rows * columns < 32.0 && depth > 256.0;
        let is_tiny_complex = self.dtype.is_complex() && rows * columns * depth < 512.0;
        let is_matrix_product = !self.dtype.is_discrete() && narrow > 1.0 && depth > 1.0 && (a ^ b) & summed == 0;
        if is_matrix_product && !is_a_few_passes && !is_a_few_sums && !is_tiny_complex {
            let conjugate = factors.each_mut().map(|factor| self.take_conjugate(factor));
            return self.matrix_product(Pairing { conjugate, ..Pairing::PRODUCT }, factors, needed);
        }
        let axes: Vec<usize> = members(a | b).collect();
        let product = self.add(Op::Map(Elementwise::Mul), self.dtype, &axes, axes.len(), &factors);
        self.sum(product, needed, summed)
    }

    /// Replaces a conjugate by its operand, and says whether it did. An operand that only repeats along some of the
    /// axes stays inside, for it would turn the product into one of another shape than was chosen.
    fn take_conjugate(&self, factor: &mut Edge) -> bool {
        match self.program.open(factor, Elementwise::Conj) {
            Some(mut inner) if inner[0].map.target_axes() == factor.map.target_axes() => {
                *factor = inner.remove(0);
                true
            }
            _ => false,
        }
    }

    fn matrix_product(&mut self, pairing: Pairing, operands: [Edge; 2], needed: AxisSet) -> Edge {
        let [a, b] = [0, 1].map(|k| operands[k].map.target_axes());
        debug_assert_eq!((a ^ b) & !needed, 0, "both operands of a matrix product have each summed axis");
        let operands = operands.each_ref().map(|operand| self.as_stored(operand));
        let mut summed: Vec<usize> = members(a & b & !needed).collect();
        // The order of the largest operand in memory spares that one a copy.
        let in_memory = operands
            .iter()
            .map(|operand| &operand.0)
            .filter(|operand| self.program.values[operand.value].op == Op::Memory);
        let size = |operand: &&Edge| volume_of(operand.map.target_axes(), self.domain) as u64;
        if let Some(leader) = in_memory.max_by_key(size) {
            let strides = leader.map.restride(&[1], self.domain.len()).1;
            summed.sort_by_key(|&axis| std::cmp::Reverse(strides[axis].unsigned_abs()));
        }
        self.add_product(Op::Product(pairing, Adding::Free), operands, &summed, Edges::new())
    }

    /// Packs each operand in its type, and adds their product over `summed`, which lists the slowest axis first.
    fn add_product(&mut self, op: Op, operands: [(Edge, DType); 2], summed: &[usize], draws: Edges) -> Edge {
        let axes = [0, 1].map(|k| operands[k].0.map.target_axes());
        self.add_product_over(op, operands, axes, summed, draws)
    }

    /// As `add_product`, where the packs have these axes.
    fn add_product_over(
        &mut self,
        op: Op,
        operands: [(Edge, DType); 2],
        [a, b]: [AxisSet; 2],
        summed: &[usize],
        others: Edges,
    ) -> Edge {
        let batch = summed.iter().fold(a & b, |batch, axis| batch & !(1 << axis));
        let mut inputs = Edges::new();
        for ((operand, stored), free) in operands.into_iter().zip([a & !b, b & !a]) {
            let axes: Vec<usize> = members(batch).chain(members(free)).chain(summed.iter().copied()).collect();
            let op = Op::Pack { free: free.count_ones() as usize, shared: summed.len() };
            inputs.push(self.add(op, stored, &axes, axes.len(), &[operand]));
        }
        inputs.extend(others);
        let axes: Vec<usize> = members(batch).chain(members(a ^ b)).chain(summed.iter().copied()).collect();
        self.add(op, self.dtype, &axes, axes.len() - summed.len(), &inputs)
    }

    /// The sum of `edge` over `summed`, keeping those of its own axes that are `needed`.
    fn sum(&mut self, edge: Edge, needed: AxisSet, summed: AxisSet) -> Edge {
        let summed = members(summed).filter(|&axis| self.domain[axis] > 1);
        let mut axes: Vec<usize> = members(edge.map.target_axes() & needed).collect();
        let kept = axes.len();
        axes.extend(summed);
        let (sizes, embedding) = self.part(&axes);
        let total = self.program.reduce(edge.through(&embedding), Combine::Sum, self.dtype, &sizes, kept);
        total.through(&AffineMap::from_axes(axes[..kept].iter().copied()))
    }

    /// Adds a value whose domain is `axes`, of which it keeps the first `kept`.
    fn add(&mut self, op: Op, dtype: DType, axes: &[usize], kept: usize, inputs: &[Edge]) -> Edge {
        let (sizes, embedding) = self.part(axes);
        let inputs = inputs.iter().map(|input| input.through(&embedding)).collect();
        let value = self.program.add(op, dtype, &sizes[..kept], &sizes, inputs);
        value.through(&AffineMap::from_axes(axes[..kept].iter().copied()))
    }

    /// The sizes of some axes, and the map from them into the whole domain.
    fn part(&self, axes: &[usize]) -> (Shape, AffineMap) {
        let sizes: Shape = axes.iter().map(|&axis| self.domain[axis]).collect();
        let mut embedding = AffineMap::origin(self.domain.len());
        axes.iter().enumerate().for_each(|(own, &axis)| embedding.link(axis, own, 1));
        let embedding = without_unit_axes(embedding, &sizes);
        (sizes, embedding)
    }
}
