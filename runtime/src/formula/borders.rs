//! Affine reads with borders: as gathers, and which of them are better read from a padded copy.

use super::value::Formula;
use crate::dim::Dim;
use crate::dtype::DType;
use crate::error::Result;
use crate::graph::{
    Border, Borders, Elementwise, Node, NodeData, Op, bounds_of, gather, rewrite, volume_within, without_borders,
};
use crate::tensor::{AffineMap, Levels};

/// A padded copy is made in at most this many pieces.
const MOST_PIECES: usize = 256;
/// A gather takes about as long as copying this many elements, and a step of its own as long as the second number.
const GATHER_COST: [f64; 2] = [8.0, 1024.0];

/// The place that an index with a border reads, and for a pad whether it reads there at all.
pub(crate) fn place_within(index: Formula, border: Border, len: usize) -> (Formula, Option<Formula>) {
    let number = |value: usize| Formula::number(value as f64, DType::I64);
    let clamped = || index.clamp(number(0), number(len - 1));
    match border {
        Border::Fail => (index, None),
        Border::Wrap => (Formula::map(Elementwise::Rem, &[index, number(len)]), None),
        Border::Clamp => (clamped(), None),
        Border::Pad => (clamped(), Some(clamped().eq(&index))),
    }
}

/// The index that `map` reads along `axis`, where `names` are the dims of its target.
pub(crate) fn index_along(map: &AffineMap, axis: usize, names: &[Dim]) -> Formula {
    let number = |value: i64| Formula::number(value as f64, DType::I64);
    let links = map.links.iter().filter(|link| usize::from(link.source) == axis);
    links.fold(number(map.offsets[axis]), |sum, link| {
        sum + Formula::index(&names[usize::from(link.target)]) * number(link.step)
    })
}

/// Whether `node` has borders, and reads so little of its box, or wraps so often, that a gather is quicker.
pub(crate) fn is_better_gathered(node: &Node) -> Result<bool> {
    let Op::Bordered { map, borders, .. } = &node.op else { return Ok(false) };
    let (sizes, lens) = (node.levels.sizes()?, node.inputs[0].levels.sizes()?);
    if sizes.contains(&0) {
        return Ok(false);
    }
    let (bounds, mut pieces) = (bounds_of(map, &sizes), 1usize);
    for ((range, border), len) in bounds.iter().zip(borders).zip(lens) {
        pieces = pieces.saturating_mul(border.stretches(range.clone(), len).take(MOST_PIECES + 1).count());
    }
    let reads: f64 = sizes.iter().map(|&size| size as f64).product();
    Ok(pieces > MOST_PIECES || volume_within(&bounds) > reads * GATHER_COST[0] + GATHER_COST[1])
}

/// The values of `node` by a gather, if it has borders.
pub(crate) fn gathered(node: Node) -> Result<Node> {
    let Op::Bordered { map, borders, site } = &node.op else { return Ok(node) };
    let (source, lens) = (&node.inputs[0], node.inputs[0].levels.sizes()?);
    node.levels.sizes()?;
    let names: Vec<Dim> =
        node.levels.dims.iter().cloned().chain(node.levels.shape.iter().map(|&len| Dim::fresh(len))).collect();
    let (mut inside, mut levels) = (without_borders(map, borders), Levels::new(&names, &[]));
    let (mut indices, mut is_inside) = (Vec::new(), None::<Formula>);
    for (axis, &border) in borders.iter().enumerate().filter(|(_, border)| **border != Border::Fail) {
        inside.link(axis, levels.rank(), 1);
        levels.shape.push(lens[axis]);
        let (place, holds) = place_within(index_along(map, axis, &names), border, lens[axis]);
        indices.push(place.node());
        is_inside = is_inside.into_iter().chain(holds).reduce(|a, b| a & b);
    }
    let viewed = NodeData::moving(Op::View { map: inside, site: *site }, source, levels);
    let mut values = Formula::from(gather(viewed.into(), &indices)?);
    if let Some(is_inside) = is_inside {
        let chosen = is_inside.spread(&values.levels).select(&values, Formula::number(0.0, values.dtype));
        let as_source =
            |data: &mut NodeData| (data.marks, data.weak, data.is_inner) = (source.marks, source.weak, source.is_inner);
        values = chosen.into_node().with(as_source).into();
    }
    Ok(values.viewed(AffineMap::from_axes(0..names.len()), node.levels.clone()).into_node())
}

/// A graph with gathers in place of its reads with borders.
pub(crate) fn with_gathers(roots: &[Node]) -> Result<Vec<Node>> {
    rewrite(roots, |_, node| gathered(node))
}

/// One dim as an affine function of others, which may leave it.
#[derive(Clone)]
pub(crate) struct Substitution {
    pub dim: Dim,
    pub offset: i64,
    pub terms: Vec<(i64, Dim)>,
    pub border: Border,
}

impl Formula {
    /// These values, which have dims alone, with those of `substitutions` replaced.
    pub fn substituted(&self, substitutions: &[Substitution]) -> Self {
        if substitutions.is_empty() {
            return self.clone();
        }
        let values = self.expand(&substitutions.iter().map(|own| own.dim.clone()).collect::<Vec<_>>());
        let (mut levels, mut map) = (Levels::default(), AffineMap::origin(values.levels.rank()));
        let mut borders = Borders::from_elem(Border::Fail, values.levels.rank());
        for (axis, dim) in values.levels.dims.iter().enumerate() {
            let Some(own) = substitutions.iter().find(|own| own.dim == *dim) else {
                map.link(axis, levels.include(dim), 1);
                continue;
            };
            (map.offsets[axis], borders[axis]) = (own.offset, own.border);
            for (step, dim) in &own.terms {
                map.link(axis, levels.include(dim), *step);
            }
        }
        Node::from(NodeData::moving(Op::Bordered { map, borders, site: None }, &values, levels)).into()
    }
}
