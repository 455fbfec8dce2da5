//! `cat` and `stack`.

use crate::dim::Dim;
use crate::error::{Result, Site, blaming, ensure, error};
use crate::expr::axes::{Axes, Name, Named, for_tuples};
use crate::expr::nodes::elementwise::moving;
use crate::expr::nodes::order;
use crate::expr::operands::{Expr, IntoExpr, Source};
use crate::graph::{AxisList, Context, Inputs, Kind, Node, Operation, broadcast, rearrange, view};
use crate::sealed::Sealed;
use crate::tensor::{AffineMap, Levels, from_either_end};

type PartList = Vec<(Expr, Option<Named>)>;

/// An operand of `cat`, `stack` or `einsum`. For `cat` into a dim, a pair of an operand and its own dim.
#[diagnostic::on_unimplemented(message = "`{Self}` is not an operand, or a pair of an operand and a dim")]
pub trait Part: Sealed {
    #[doc(hidden)]
    #[track_caller]
    fn to_part(&self) -> (Expr, Option<Named>);
}

impl<T: Source> Part for T {
    fn to_part(&self) -> (Expr, Option<Named>) {
        (self.into_expr(), None)
    }
}

impl<T: Source, A: Axes> Part for (T, A) {
    fn to_part(&self) -> (Expr, Option<Named>) {
        ((&self.0).into_expr(), Some(Named::of(&(&self.1,))))
    }
}

/// A tuple, array, slice or `Vec` of [`Part`]s.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a tuple, array, slice or `Vec` of operands")]
pub trait Parts: Sealed {
    #[doc(hidden)]
    #[track_caller]
    fn to_parts(&self) -> PartList;
}

impl<T: Parts + ?Sized> Parts for &T {
    fn to_parts(&self) -> PartList {
        T::to_parts(self)
    }
}

macro_rules! sequences {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        impl<T: Part, $($generics)*> Parts for $type {
            fn to_parts(&self) -> PartList {
                self.iter().map(T::to_part).collect()
            }
        }
    )*};
}

sequences!([] [T], [] Vec<T>, [const N: usize] [T; N]);

macro_rules! tuple_parts {
    ($($name:ident $index:tt),+) => {
        impl<$($name: Part),+> Parts for ($($name,)+) {
            fn to_parts(&self) -> PartList {
                vec![$(self.$index.to_part()),+]
            }
        }
    };
}

for_tuples!(tuple_parts);

/// Joins operands end to end: along a positional axis, or each along its own dim into the dim `into`.
///
/// ```
/// # use dimprec::prelude::*;
/// let (x, y) = (tensor![1, 2], tensor![3]);
/// let joined = dims!(|a, b, k| cat(((x[a], a), (y[b], b)), k).order(k))?;
/// assert_eq!(joined.to_vec::<i64>()?, [1, 2, 3]);
/// assert_eq!(cat((&x, &y), 0).eval()?.to_vec::<i64>()?, [1, 2, 3]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn cat(parts: impl Parts, into: impl Axes) -> Expr {
    join(parts.to_parts(), &Named::of(&into), false)
}

/// Joins operands along a new axis: the dim `into`, or a positional one at that place.
#[track_caller]
pub fn stack(parts: impl Parts, into: impl Axes) -> Expr {
    join(parts.to_parts(), &Named::of(&into), true)
}

#[track_caller]
fn join(parts: PartList, into: &Named, is_new: bool) -> Expr {
    let site = Site::caller();
    Expr::of(blaming(|| {
        ensure!(!parts.is_empty(), Invalid, "there is nothing to join");
        let nodes = parts.iter().map(|part| part.0.node()).collect::<Result<Inputs>>()?;
        let names_own_axes = parts.iter().filter(|part| part.1.is_some()).count();
        let (inputs, axis, dim) = match &into.0[..] {
            [Name::Position(position)] if names_own_axes == 0 => by_position(nodes, *position, is_new, site)?,
            [Name::Dim(dim)] if names_own_axes == if is_new { 0 } else { parts.len() } => {
                by_dim(nodes, &parts, dim, site)?
            }
            _ => {
                return Err(error!(
                    BadAxis,
                    "write `cat(((x, a), (y, b)), dim)`, `stack((x, y), dim)`, or either with plain operands and an axis number"
                ));
            }
        };
        let mut levels = inputs[0].levels.clone();
        let len =
            inputs.iter().try_fold(0usize, |len, input| input.levels.size(axis).map(|own| len.saturating_add(own)))?;
        crate::limits::element_count(&[len])?;
        match dim {
            Some(dim) => levels.dims[axis] = dim.bind(len).map(|()| dim)?,
            None => levels.shape[axis - levels.dims.len()] = len,
        }
        let operation = Operation::new(Kind::Concat, inputs[0].dtype, Context::here(site));
        moving(operation.along(AxisList::from_slice(&[axis])), inputs, 0, levels)
    }))
}

/// The parts over the same levels but for one axis, that axis, and its dim if it is one.
type Aligned = (Inputs, usize, Option<Dim>);

fn by_position(nodes: Inputs, position: i64, is_new: bool, site: Site) -> Result<Aligned> {
    let mut common = Levels::default();
    for node in &nodes {
        common.join(&node.levels.dims, if is_new { &node.levels.shape } else { &[] })?;
    }
    let first = if is_new { common.shape.clone() } else { nodes[0].levels.shape.clone() };
    let rank = first.len() + usize::from(is_new);
    let at = from_either_end(position, rank)
        .ok_or_else(|| error!(BadAxis, "there is no axis {position} among {rank} positional axes"))?;
    let axis = common.dims.len() + at;
    let align = |node: Node| {
        if is_new {
            let axes = (0..axis).map(Some).chain([None]).chain((axis..common.rank()).map(Some));
            return rearrange(broadcast(node, common.clone(), site)?, common.dims.len(), axes, site);
        }
        let shape = node.levels.shape.clone();
        let agrees = shape.len() == rank && (0..rank).all(|other| other == at || shape[other] == first[other]);
        ensure!(agrees, ShapeMismatch, "shapes {first:?} and {shape:?} cannot be joined along axis {position}");
        broadcast(node, Levels { dims: common.dims.clone(), shape }, site)
    };
    Ok((nodes.into_iter().map(align).collect::<Result<_>>()?, axis, None))
}

fn by_dim(nodes: Inputs, parts: &PartList, into: &Dim, site: Site) -> Result<Aligned> {
    // The new dim takes the place of the first part's own, which keeps the parts' layout.
    let own_axes = parts[0].1.as_ref().map(|own| own.resolve(&nodes[0].levels)).transpose()?;
    let place = own_axes.and_then(|axes| axes.iter().copied().min()).unwrap_or(0);
    let mut common = Levels::default();
    let mut bound = Vec::new();
    for (node, (_, own)) in nodes.into_iter().zip(parts) {
        let ordered = order(node, own.as_ref().unwrap_or(&Named::of(&((),))), site)?;
        let mut levels = ordered.levels.clone();
        let own = Dim::sized("part", levels.shape.remove(0));
        common.join(&levels.dims, &levels.shape)?;
        levels.dims.push(own.clone());
        bound.push((view(ordered, AffineMap::from_axes(0..levels.rank()), levels, site)?, own));
    }
    ensure!(!common.dims.contains(into), BadAxis, "the parts already carry `{into}`; join them into a new dim");
    let axis = place.min(common.dims.len());
    let align = |(node, own): (Node, Dim)| {
        let mut levels = common.clone();
        levels.dims.insert(axis, own);
        broadcast(node, levels, site)
    };
    Ok((bound.into_iter().map(align).collect::<Result<_>>()?, axis, Some(into.clone())))
}
