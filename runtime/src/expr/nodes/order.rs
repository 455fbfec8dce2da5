//! Turning dims into positional axes.

use crate::error::{Result, Site};
use crate::expr::axes::{Name, Named};
use crate::graph::{AxisList, Node, rearrange, relevelled, reshape};
use crate::tensor::{Dims, Levels, Shape};

pub(crate) fn order(source: Node, axes: &Named, site: Site) -> Result<Node> {
    // The commonest order names every dim as it stands, and so moves nothing.
    let own = &source.levels.dims;
    if own.len() == axes.0.len()
        && own.iter().zip(&axes.0).all(|(own, name)| matches!(name, Name::Dim(dim) if dim == own))
    {
        let levels = Levels { dims: Dims::new(), shape: source.levels.sizes()? };
        return Ok(if source.levels == levels { source } else { relevelled(source, levels) });
    }
    let (named, groups) = axes.resolve_groups(&source.levels)?;
    let dims = source.levels.dims.len();
    let others = |axes: std::ops::Range<usize>| axes.filter(|axis| !named.contains(axis));
    let all: AxisList =
        others(0..dims).chain(named.iter().copied()).chain(others(dims..source.levels.rank())).collect();
    let ordered = rearrange(source, others(0..dims).count(), all.into_iter().map(Some), site)?;
    if groups.iter().all(|&members| members == 1) {
        return Ok(ordered);
    }
    let mut sizes = ordered.levels.shape.iter().copied();
    let mut shape: Shape =
        groups.iter().map(|&members| sizes.by_ref().take(members).fold(1, usize::saturating_mul)).collect();
    shape.extend(sizes);
    reshape(ordered, shape)
}
