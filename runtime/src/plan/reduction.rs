//! Reductions in any order, of which the short ones unroll.

use super::values::{Edge, Edges, Op, Program, identity, volume};
use crate::dtype::DType;
use crate::graph::{Combine, Elementwise, Fold};
use crate::tensor::row_major;

/// A reduction over no more entries than this becomes elementwise work.
pub(super) const UNROLLED: f64 = 4.0;

impl Program {
    /// Combines `edge` over the axes of `domain` past the first `kept`.
    pub fn reduce(&mut self, edge: Edge, combine: Combine, dtype: DType, domain: &[usize], kept: usize) -> Edge {
        let (shape, reduced) = domain.split_at(kept);
        if volume(reduced) > UNROLLED {
            let op = Op::Reduce { fold: Fold::Free(combine), key: 0 };
            return self.add_once(op, dtype, shape, domain, Edges::from_iter([edge]));
        }
        let op = Op::Map(match combine {
            Combine::Sum => Elementwise::Add,
            Combine::Prod => Elementwise::Mul,
            Combine::Max => Elementwise::Maximum,
            Combine::Min => Elementwise::Minimum,
        });
        let entry = |number: usize| {
            let mut map = identity(shape);
            let position =
                row_major(reduced).into_iter().zip(reduced).map(|(stride, size)| number / stride as usize % size);
            map.offsets.extend(position.map(|index| index as i64));
            edge.through(&map)
        };
        (1..volume(reduced) as usize).fold(entry(0), |total, number| {
            self.add_once(op, dtype, shape, shape, Edges::from_buf([total, entry(number)]))
        })
    }
}
