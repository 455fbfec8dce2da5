//! An outline of a graph, which holds only sizes.

/// The elements of each vertex, and the source, target and nonzero entries of each edge. For scalars all are 1.
pub(super) struct Outline {
    pub sizes: Vec<f64>,
    pub edges: Vec<(usize, usize, f64)>,
}

impl Outline {
    pub fn is_scalar(&self) -> bool {
        self.sizes.iter().all(|&size| size == 1.0)
    }

    /// The entries of an edge from `source` to `target` that has just gained a product of `muls`.
    pub fn joined(&self, source: usize, target: usize, before: f64, muls: f64) -> f64 {
        muls.clamp(1.0, self.sizes[source] * self.sizes[target]).max(before)
    }
}
