//! An expression: a node, or the first error that was met while it was built.

use std::fmt;
use std::sync::Arc;

use crate::dim::Dim;
use crate::dtype::DType;
use crate::error::{Error, Result, Site, blaming};
use crate::expr::axes::{Name, Named};
use crate::expr::nodes::index::index;
use crate::expr::nodes::item::{Item, ItemKind};
use crate::expr::nodes::types::settled_type;
use crate::expr::nodes::{evaluate, order};
use crate::graph::{Identity, Inputs, Node};
use crate::precision::Policy;
use crate::tensor::Tensor;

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
    Ordering(Arc<(Node, Named, Site)>),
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
        Ok(settled_type(&self.node()?))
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
                order(pending.0.clone(), &pending.1, pending.2).map_err(|error| error.at(pending.2))
            }
        }
    }

    /// Builds an operation on `operands`. An error of theirs passes as it is, and one of `build` blames the caller.
    #[track_caller]
    #[inline]
    pub(crate) fn build<const N: usize>(operands: [Expr; N], build: impl FnOnce(Inputs, Site) -> Result<Node>) -> Self {
        let site = Site::caller();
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
        let site = Site::caller();
        Self::of(self.into_node().and_then(|node| build(node, site).map_err(|error| error.at(site))))
    }

    #[inline]
    pub(crate) fn of(node: Result<Node>) -> Self {
        Self(node.map_or_else(State::Failed, State::Built))
    }

    /// As the value of a `let`. A sum sees no product behind an alias, so it cannot absorb that one's rounding.
    #[inline]
    pub(crate) fn named(self) -> Self {
        match self.0 {
            State::Built(node) if node.is_product() => node.alias(Identity::Label).into(),
            state => Self(state),
        }
    }

    /// `self[items]`.
    #[track_caller]
    pub(crate) fn indexed(self, items: &[Item]) -> Self {
        match items.iter().find_map(|item| if let ItemKind::Failed(error) = &item.0 { Some(error) } else { None }) {
            Some(error) => Self::of(self.into_node().and_then(|_| Err(error.clone()))),
            None => self.then(|source, site| index(source, items, site)),
        }
    }

    /// `order`, which waits if a dim has no size yet.
    #[track_caller]
    pub(crate) fn ordered(self, axes: Named) -> Self {
        let is_unsized = |name: &Name| matches!(name, Name::Dim(dim) if dim.size().is_none());
        if !axes.0.iter().any(is_unsized) {
            return self.then(|node, site| order(node, &axes, site));
        }
        let site = Site::caller();
        Self(self.into_node().map_or_else(State::Failed, |node| State::Ordering((node, axes, site).into())))
    }
}

/// Runs `job` with no chop and no accumulation format, and rounding to nearest.
pub(crate) fn plainly<T>(job: impl FnOnce() -> T) -> T {
    let _scope = Policy::current().plain().enter();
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
            State::Built(node) => write!(f, "Expr({}, {})", settled_type(node), node.levels),
            State::Failed(error) => write!(f, "Expr(error: {error})"),
            State::Ordering(pending) => write!(f, "Expr(an order of {})", pending.0.levels),
        }
    }
}

crate::sealed::seal!((Expr));
