//! The operations of a formula that work along dims.

use super::value::Formula;
use crate::dim::Dim;
use crate::dtype::DType;
use crate::graph::{AxisList, Combine, Draws, Fold, Identity, Inputs, Node, NodeData, Op, only};
use crate::tensor::{AffineMap, Levels};

impl Formula {
    /// The index along `dim`.
    pub fn index(dim: &Dim) -> Self {
        Self::primitive(Op::Index, Inputs::new(), Levels::new(std::slice::from_ref(dim), &[]), DType::I64)
    }

    /// Its values through `map`, which stays inside them.
    pub fn viewed(&self, map: AffineMap, levels: Levels) -> Self {
        Node::from(NodeData::moving(Op::View { map, site: None }, self, levels)).into()
    }

    /// Over exactly `levels`, which its own broadcast to.
    pub fn spread(&self, levels: &Levels) -> Self {
        if self.levels == *levels {
            return self.clone();
        }
        self.viewed(self.levels.matched_to(levels), levels.clone())
    }

    /// Repeated along those of `dims` that it lacks.
    pub fn expand(&self, dims: &[Dim]) -> Self {
        let mut levels = self.levels.clone();
        for dim in dims {
            levels.include(dim);
        }
        self.spread(&levels)
    }

    pub fn has(&self, dim: &Dim) -> bool {
        self.levels.dims.contains(dim)
    }

    /// With the dim `old` read at `offset + step × new`.
    pub fn reindexed(&self, old: &Dim, new: &Dim, offset: usize, step: i64) -> Self {
        let Some(axis) = self.levels.position(old) else { return self.clone() };
        let (mut levels, mut map) = (self.levels.clone(), AffineMap::from_axes(0..self.levels.rank()));
        levels.dims[axis] = new.clone();
        (map.offsets[axis], map.links[axis].step) = (offset as i64, step);
        self.viewed(map, levels)
    }

    /// The values at index 0 of each of `dims`.
    pub fn first_along(&self, dims: &[Dim]) -> Self {
        let kept = self.levels.without(&self.axes(dims));
        self.viewed(self.levels.matched_to(&kept), kept)
    }

    pub fn flip(&self, dim: &Dim) -> Self {
        self.reindexed(dim, dim, dim.len().saturating_sub(1), -1)
    }

    /// Along `into`: `before` entries of `fill`, then the values along `own`, then `fill` to the end.
    pub fn padded(&self, own: &Dim, into: &Dim, before: usize, fill: f64) -> Self {
        let filling = |len: usize| (Self::number(fill, self.dtype), Dim::fresh(len));
        let parts = [filling(before), (self.clone(), own.clone()), filling(into.len() - before - own.len())];
        Self::joined(&parts, into).into_node().with(|data| data.is_inner = self.is_inner).into()
    }

    /// Parts of one type, each along a dim of its own, end to end along `into`. They have dims alone, or one shape.
    pub fn joined(parts: &[(Self, Dim)], into: &Dim) -> Self {
        let mut levels = Levels::default();
        // The part with the most axes knows their order best.
        let fullest = parts.iter().rev().max_by_key(|(values, _)| values.levels.rank());
        for (values, own) in fullest.into_iter().chain(parts) {
            if !values.has(own) {
                levels.include(into);
            }
            for dim in &values.levels.dims {
                levels.include(if dim == own { into } else { dim });
            }
            if values.levels.shape.len() > levels.shape.len() {
                levels.shape.clone_from(&values.levels.shape);
            }
        }
        let axis = levels.include(into);
        let spread = |(values, own): &(Self, Dim)| {
            let mut levels = levels.clone();
            levels.dims[axis] = own.clone();
            values.spread(&levels).node()
        };
        let inputs: Inputs = parts.iter().map(spread).collect();
        Self::primitive(Op::Concat { axis }, inputs, levels, parts[0].0.dtype)
    }

    /// The values `by` places later along `dim`, with `fill` before them.
    pub fn delayed(&self, dim: &Dim, by: usize, fill: f64) -> Self {
        let kept = Dim::fresh(dim.len() - by);
        self.reindexed(dim, &kept, 0, 1).padded(&kept, dim, by, fill)
    }

    /// The axes of those of `dims` that it has.
    pub fn axes(&self, dims: &[Dim]) -> AxisList {
        dims.iter().filter_map(|dim| self.levels.position(dim)).collect()
    }

    fn reduce_axes(&self, combine: Combine, axes: &[usize]) -> Self {
        let levels = self.levels.without(axes);
        Self::primitive(Op::reduce(combine, axes.into()), only(self.node()), levels, self.dtype)
    }

    pub fn reduce(&self, combine: Combine, dims: &[Dim]) -> Self {
        if dims.is_empty() {
            return self.clone();
        }
        let values = self.expand(dims);
        values.reduce_axes(combine, &values.axes(dims))
    }

    pub fn sum(&self, dims: &[Dim]) -> Self {
        self.reduce(Combine::Sum, dims)
    }

    /// The greatest value, or 0 if there are none.
    pub fn greatest(&self, dims: &[Dim]) -> Self {
        let is_empty = dims.iter().any(|dim| dim.len() == 0);
        self.reduce(if is_empty { Combine::Sum } else { Combine::Max }, dims)
    }

    /// Whether any of these truths holds along `dims`.
    pub fn any(&self, dims: &[Dim]) -> Self {
        let axes = self.axes(dims);
        if axes.is_empty() { self.clone() } else { self.to(DType::F32).reduce_axes(Combine::Sum, &axes).gt(0) }
    }

    pub fn scan(&self, combine: Combine, dim: &Dim) -> Self {
        let values = self.expand(std::slice::from_ref(dim));
        let axis = values.axes(std::slice::from_ref(dim))[0];
        let op = Op::Scan { fold: Fold::Free(combine), axis, draws: Draws::default() };
        Self::primitive(op, only(values.node()), values.levels.clone(), self.dtype)
    }

    /// The same values, with no derivative.
    pub fn frozen(&self) -> Self {
        self.alias(Identity::Frozen).into()
    }
}
