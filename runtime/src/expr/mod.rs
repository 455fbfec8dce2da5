//! What users call: operators, methods, indexing, assignment and constructors. They build the graph as it is written.

// Each folder uses only those above it.
mod axes;

mod nodes;

mod operands;

mod methods;

mod tensors;

pub use axes::{Axes, Integer};
pub(crate) use axes::{dims_named, for_tuples};
pub use methods::{
    Math, OtherNames, Part, Parts, Positional, Reductions, Roundings, Scales, Sequences, Structure, cat, complex,
    einsum, polar, size, stack,
};
pub use nodes::item::Item;
pub(crate) use nodes::types::cast;
pub(crate) use nodes::{Affine, settle};
pub use operands::{
    Datum, Ellipsis, Expr, Frame, IntoExpr, Items, Operand, Outputs, Source, ToItem, Value, clamp, pack, pad, range,
    wrap,
};
pub(crate) use operands::{evaluate_all, plainly};
pub use tensors::{Assign, Assignment, Target, literal};
