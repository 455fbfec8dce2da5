//! What users call: operators, methods, indexing, assignment and constructors.

mod affine;
mod assign;
mod axes;
mod cast;
mod complex;
mod construct;
mod einsum;
mod elementwise;
mod frame;
mod index;
mod item;
mod join;
mod literal;
mod math;
mod operand;
mod operation;
mod operators;
mod positional;
mod readout;
mod reduce;
mod rounding;
mod scaled;
mod sequence;
mod structure;
mod sums;
mod target;
mod windows;

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

pub use assign::{Assign, Assignment};
pub use axes::Axes;
pub(crate) use axes::dims_named;
pub(crate) use cast::cast;
pub use complex::{complex, polar};
pub use einsum::einsum;
pub use frame::{Frame, Outputs};
pub(crate) use frame::{evaluate, for_tuples, settle};
pub use item::{Ellipsis, Item, Items, ToItem, clamp, pack, pad, range, wrap};
pub use join::{Part, Parts, cat, stack};
pub use literal::literal;
pub use math::Math;
pub use operand::{Datum, Integer, IntoExpr, Operand, Source};
pub use positional::Positional;
pub use reduce::Reductions;
pub use rounding::{Float, Roundings};
pub use scaled::{Scaled, Scales};
pub use sequence::Sequences;
pub use structure::{Structure, size};
pub(crate) use structure::{broadcast, rename};
pub use target::Target;
pub(crate) use {affine::Affine, assign::scatter, frame::evaluate_all, operation::holding};

use crate::dim::Dim;
use crate::dtype::DType;
use crate::error::{Error, Result, Site, blaming};
use crate::graph::{Inputs, Node, NodeData, Op};
use crate::precision::Settings;
use crate::tensor::{Levels, Tensor};

/// Values that are not computed yet. Operators and methods build one, and [`eval`](Self::eval) runs it.
///
/// It carries the first error met while it was built, so a chain of calls needs one `?`.
///
/// ```
/// # use dimprec::prelude::*;
/// let (a, x) = (tensor![[1.0, 2.0], [3.0, 4.0]], tensor![1.0, 1.0]);
/// let (i, j) = (Dim::new("i"), Dim::new("j"));
/// let y = (a.at((&i, &j)) * x.at(&j)).sum(&j).order(&i);
/// assert_eq!(y.eval()?.to_vec::<f32>()?, [3.0, 7.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
#[must_use = "an `Expr` does nothing until it is evaluated"]
pub struct Expr(State);

#[derive(Clone)]
enum State {
    Built(Node),
    Failed(Error),
    /// An `order` of a dim whose size the rest of its body may still decide.
    Ordering(Arc<(Node, axes::Named, Site)>),
}

impl Expr {
    /// Computes the values.
    ///
    /// # Errors
    /// The first error met while this was built, or one that only the values show, such as an index out of bounds.
    #[track_caller]
    pub fn eval(&self) -> Result<Tensor> {
        blaming(|| evaluate(self.node()?, &[]))
    }

    /// The dtype that evaluating this would give.
    ///
    /// # Errors
    /// The first error met while this was built.
    pub fn dtype(&self) -> Result<DType> {
        Ok(cast::settled_type(&self.node()?))
    }

    /// The first-class dims that this carries.
    ///
    /// # Errors
    /// The first error met while this was built.
    pub fn dims(&self) -> Result<Vec<Dim>> {
        Ok(self.node()?.levels.dims.to_vec())
    }

    /// The sizes of the positional axes.
    ///
    /// # Errors
    /// The first error met while this was built.
    pub fn shape(&self) -> Result<Vec<usize>> {
        Ok(self.node()?.levels.shape.to_vec())
    }

    #[inline]
    pub(crate) fn node(&self) -> Result<Node> {
        self.clone().into_node()
    }

    #[inline]
    pub(crate) fn into_node(self) -> Result<Node> {
        match self.0 {
            State::Built(node) => Ok(node),
            State::Failed(error) => Err(error),
            State::Ordering(pending) => {
                structure::order(pending.0.clone(), &pending.1, pending.2).map_err(|error| error.at(pending.2))
            }
        }
    }

    /// Builds an operation on `operands`. An error of theirs passes as it is, and one of `build` blames the caller.
    #[track_caller]
    #[inline]
    pub(crate) fn build<const N: usize>(operands: [Expr; N], build: impl FnOnce(Inputs, Site) -> Result<Node>) -> Self {
        let site = Location::caller();
        let mut nodes = Inputs::new();
        for operand in operands {
            match operand.into_node() {
                Ok(node) => nodes.push(node),
                Err(error) => return Self(State::Failed(error)),
            }
        }
        Self::of(build(nodes, site).map_err(|error| error.at(site)))
    }

    /// As `build`, for one operand.
    #[track_caller]
    #[inline]
    pub(crate) fn then(self, build: impl FnOnce(Node, Site) -> Result<Node>) -> Self {
        let site = Location::caller();
        Self::of(self.into_node().and_then(|node| build(node, site).map_err(|error| error.at(site))))
    }

    #[inline]
    pub(crate) fn of(node: Result<Node>) -> Self {
        Self(node.map_or_else(State::Failed, State::Built))
    }

    /// A weak node with no inputs.
    pub(crate) fn weak_leaf(op: Op, levels: Levels, dtype: DType) -> Node {
        let mut data = NodeData::new(op, Inputs::new(), levels, dtype);
        (data.weak, data.constant) = (Some(DType::current()), data.levels.rank() == 0);
        data.into()
    }
}

/// Runs `job` with no chop and no accumulation format, and rounding to nearest.
pub(crate) fn plainly<T>(job: impl FnOnce() -> T) -> T {
    let _scope = Settings::current().plain().enter();
    job()
}

impl From<Node> for Expr {
    #[inline]
    fn from(node: Node) -> Self {
        Self(State::Built(node))
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            State::Built(node) => write!(f, "Expr({}, {})", cast::settled_type(node), node.levels),
            State::Failed(error) => write!(f, "Expr(error: {error})"),
            State::Ordering(pending) => write!(f, "Expr(an order of {})", pending.0.levels),
        }
    }
}

/// A [`Tensor`], an [`Expr`] or a [`Dim`]: what the operations are methods of.
pub trait Value: Source {
    /// This as an expression. A dim gives its own index.
    #[inline]
    fn expr(&self) -> Expr {
        self.into_expr()
    }
}

impl Value for Tensor {}
impl Value for Expr {}
impl Value for Dim {}
