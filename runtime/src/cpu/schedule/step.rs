//! The work that stores one value, before its loops are chosen.

use super::lower::Kernel;
use super::terms::Access;
use crate::plan::order::AxisSet;
use crate::tensor::Shape;

pub(super) struct Step {
    /// The value that it stores; the first, if there are several.
    pub value: usize,
    pub domain: Shape,
    /// The axes whose entries meet in one result, and so cannot be split between threads or blocks.
    pub folded: AxisSet,
    /// For a product or a sort it has only accesses: the inputs, the output, then the positions and key of any draws.
    pub kernel: Kernel,
    pub is_kernel: bool,
}

impl Step {
    pub fn accesses(&self) -> &[Access] {
        &self.kernel.terms.accesses
    }
}
