//! Values that are gathered by the indices that sort them are sorted themselves, with no indices.

use super::values::{Edge, Edges, Op, Program, without_unit_axes};
use crate::dtype::DType;
use crate::tensor::AffineMap;

impl Program {
    /// The result of a gather with these inputs, if it is a sort. Its `domain` ends with the picked axis.
    pub(super) fn sorted_values(&mut self, inputs: &[Edge], dtype: DType, domain: &[usize]) -> Option<Edge> {
        let [source, indices] = inputs else { return None };
        let (argsort, picked) = (&self.values[indices.value], domain.len() - 1);
        let Op::Argsort { axis, descending: false, gives_values: false } = argsort.op else { return None };
        let pack = &self.values[argsort.inputs[0].value];

        let mut along_row = indices.map.clone();
        along_row.offsets[axis] = 0;
        along_row.links.retain(|link| usize::from(link.source) != axis);
        along_row.link(axis, picked, 1);
        let keys = pack.inputs[0].through(&without_unit_axes(along_row, domain));
        if argsort.shape != argsort.domain || keys.value != source.value || !reads_alike(&keys.map, &source.map) {
            return None;
        }

        let (working, shape, packed) = (pack.dtype, argsort.shape.clone(), argsort.inputs.clone());
        let op = Op::Argsort { axis, descending: false, gives_values: true };
        let mut sorted = self.add(op, working, &shape, &shape, packed);
        if working != dtype {
            sorted = self.add(Op::Cast, dtype, &shape, &shape, Edges::from_iter([sorted]));
        }
        Some(sorted.through(&indices.map))
    }
}

/// Whether two maps differ only in the order of their links.
fn reads_alike(a: &AffineMap, b: &AffineMap) -> bool {
    a.offsets == b.offsets && a.links.len() == b.links.len() && a.links.iter().all(|link| b.links.contains(link))
}
