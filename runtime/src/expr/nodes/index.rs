//! Indexing: items meet positional axes and make one view, with borders or not, and a gather if any index is not affine.

use smallvec::SmallVec;

use super::affine::Affine;
use super::elementwise::{apply, logic, select};
use super::item::{Border, Item, ItemKind};
use super::types::{checked, integer, zero_like};
use crate::dim::Dim;
use crate::error::{Result, Site, ensure, error};
use crate::graph::{
    Borders, Check, Context, Elementwise, Inputs, Node, NodeData, Op, broadcast, gather, rearrange, view,
};
use crate::limits::{MAX_RANK, check_rank};
use crate::tensor::{AffineMap, Levels, bind_pack, from_either_end};

/// Marks a link's target as a positional axis, whose number is not known until all dims are.
const POSITIONAL: usize = 1 << 14;
/// An affine index with a border is a view up to this step and offset, with which it cannot overflow.
const MOST_BORDERED: [u64; 2] = [1 << 10, 1 << 44];

/// The levels after the commonest index, in which new dims bind the leading axes and nothing moves.
#[inline]
pub(crate) fn bound_in_order(source: &Levels, items: &[Item]) -> Option<Levels> {
    let (bound, rest) = source.shape.split_at_checked(items.len()).filter(|_| source.rank() <= MAX_RANK)?;
    let mut levels = Levels::new(&source.dims, rest);
    for (item, &len) in items.iter().zip(bound) {
        let ItemKind::Dim(dim) = &item.0 else { return None };
        if levels.dims.contains(dim) || dim.bind(len).is_err() {
            return None;
        }
        levels.dims.push(dim.clone());
    }
    Some(levels)
}

/// An axis of the source that a computed index picks along.
struct Pick {
    axis: usize,
    index: Node,
    border: Border,
    /// How many positional axes of the result come before it.
    position: usize,
}

struct Indexer<'a> {
    source: &'a Levels,
    /// The next axis of the source.
    axis: usize,
    levels: Levels,
    map: AffineMap,
    picks: Vec<Pick>,
    /// By axis of the source; empty if no affine index has a border.
    borders: Borders,
}

pub(crate) fn index(source: Node, items: &[Item], site: Site) -> Result<Node> {
    if items.is_empty() {
        return Ok(source);
    }
    if let Op::Leaf(_) = source.op
        && let Some(levels) = bound_in_order(&source.levels, items)
    {
        return Ok(source.with(|leaf| leaf.levels = levels));
    }
    let spare = spare_axes(&source.levels, items)?;
    let dims = source.levels.dims.len();
    let mut map = AffineMap::origin(source.levels.rank());
    (0..dims).for_each(|axis| map.link(axis, axis, 1));
    let levels = Levels { dims: source.levels.dims.clone(), ..Levels::default() };
    let mut indexer =
        Indexer { source: &source.levels, axis: dims, levels, map, picks: Vec::new(), borders: Borders::new() };
    for item in items {
        indexer.apply(&item.0, spare)?;
        check_rank(indexer.levels.rank())?;
    }
    (indexer.axis..source.levels.rank()).for_each(|_| indexer.keep(0, 1, indexer.len()));
    let indices = indexer.place_picks(site)?;
    let Indexer { levels, mut map, borders, .. } = indexer;
    for link in map.links.iter_mut().filter(|link| usize::from(link.target) >= POSITIONAL) {
        link.target -= (POSITIONAL - levels.dims.len()) as u16;
    }
    let viewed = if borders.is_empty() {
        view(source, map, levels, site)?
    } else {
        check_rank(levels.rank())?;
        NodeData::moving(Op::Bordered { map, borders, site: Some(site) }, &source, levels).into()
    };
    if indices.is_empty() { Ok(viewed) } else { gather_checked(viewed, &indices, site) }
}

fn is_moderate(Affine { offset, terms }: &Affine) -> bool {
    let [step_limit, offset_limit] = MOST_BORDERED;
    offset.unsigned_abs() <= offset_limit && terms.iter().all(|(step, _)| step.unsigned_abs() <= step_limit)
}

/// The positional axes that no item names.
fn spare_axes(levels: &Levels, items: &[Item]) -> Result<usize> {
    let (mut named, mut open) = (0, 0);
    for item in items {
        match &item.0 {
            ItemKind::NewAxis => {}
            ItemKind::Ellipsis => open += 1,
            ItemKind::List(list) => match list.dims() {
                Some(dims) => named += dims.len(),
                None => open += 1,
            },
            ItemKind::Mask(mask) => named += mask.0.len(),
            _ => named += 1,
        }
    }
    ensure!(open <= 1, MultipleEllipsis, "an index may have only one `...` or dim list of unknown length");
    let rank = levels.shape.len();
    rank.checked_sub(named).ok_or_else(|| {
        let hint = if levels.dims.is_empty() {
            ""
        } else {
            "; items meet positional axes only, so use `index` on a bound dim"
        };
        error!(TooManyIndices, "the index names {named} axes, but the operand has {rank}: {levels}{hint}")
    })
}

impl Indexer<'_> {
    fn len(&self) -> usize {
        self.source.shape[self.axis - self.source.dims.len()]
    }

    /// Makes the next axis a positional one of the result.
    fn keep(&mut self, start: i64, step: i64, count: usize) {
        self.map.offsets[self.axis] = start;
        self.map.link(self.axis, POSITIONAL + self.levels.shape.len(), step);
        self.levels.shape.push(count);
        self.axis += 1;
    }

    fn link(&mut self, dim: &Dim, step: i64) {
        let target = self.levels.include(dim);
        self.map.link(self.axis, target, step);
    }

    fn bind(&mut self, dim: &Dim) -> Result<()> {
        ensure!(self.axis < self.source.rank(), TooManyIndices, "there is no axis left for `{dim}`");
        dim.bind(self.len())?;
        self.link(dim, 1);
        self.axis += 1;
        Ok(())
    }

    fn bordered(&mut self, Affine { offset, terms }: &Affine, border: Border) {
        terms.iter().for_each(|(step, dim)| self.link(dim, *step));
        // Reads that wrap share a copy if they are near each other, which whole turns would hide.
        let (len, half) = (self.len() as i64, self.len() as i64 / 2);
        self.map.offsets[self.axis] =
            if border == Border::Wrap { (offset + half).rem_euclid(len) - half } else { *offset };
        self.borders.resize(self.source.rank(), Border::Fail);
        self.borders[self.axis] = border;
        self.axis += 1;
    }

    fn pick(&mut self, index: &Node, border: Border) {
        self.picks.push(Pick { axis: self.axis, index: index.clone(), border, position: self.levels.shape.len() });
        self.axis += 1;
    }

    fn apply(&mut self, item: &ItemKind, spare: usize) -> Result<()> {
        match item {
            ItemKind::Dim(dim) => self.bind(dim)?,
            ItemKind::List(list) => list.bind(spare)?.iter().try_for_each(|dim| self.bind(dim))?,
            ItemKind::Pack(dims) => {
                bind_pack(dims, self.len())?;
                let sizes = dims.iter().map(Dim::resolve).collect::<Result<SmallVec<[usize; 4]>>>()?;
                dims.iter().zip(crate::tensor::row_major(&sizes)).for_each(|(dim, step)| self.link(dim, step as i64));
                self.axis += 1;
            }
            ItemKind::Pick(index) => {
                let len = self.len();
                let found = from_either_end(*index, len)
                    .ok_or_else(|| error!(OutOfBounds, "the index {index} is outside an axis of size {len}"))?;
                self.map.offsets[self.axis] = found as i64;
                self.axis += 1;
            }
            ItemKind::Slice(slice) => {
                let (start, step, count) = slice.on(self.len())?;
                self.keep(start, step, count);
            }
            ItemKind::Ellipsis => (0..spare).for_each(|_| self.keep(0, 1, self.len())),
            ItemKind::NewAxis => self.levels.shape.push(1),
            ItemKind::Computed(index, border) => match Affine::of(index) {
                Some(Affine { offset, terms }) if *border == Border::Fail => {
                    Dim::fence(&terms, offset, self.len());
                    terms.iter().for_each(|(step, dim)| self.link(dim, *step));
                    self.map.offsets[self.axis] = offset;
                    self.axis += 1;
                }
                Some(affine) if self.len() > 0 && !affine.terms.is_empty() && is_moderate(&affine) => {
                    self.bordered(&affine, *border)
                }
                _ => self.pick(index, *border),
            },
            ItemKind::Mask(mask) => {
                let (shape, first) = (&mask.0[..], self.axis - self.source.dims.len());
                let met = &self.source.shape[first..first + shape.len()];
                ensure!(shape == met, ShapeMismatch, "a mask of shape {shape:?} meets axes of sizes {met:?}");
                mask.1.iter().for_each(|index| self.pick(index, Border::Fail));
            }
            ItemKind::Failed(error) => return Err(error.clone()),
        }
        Ok(())
    }

    /// Makes room for the indices' own positional axes where NumPy puts them, and moves the picked axes last.
    fn place_picks(&mut self, site: Site) -> Result<Vec<(Node, Border)>> {
        if self.picks.is_empty() {
            return Ok(Vec::new());
        }
        let mut block = Levels::default();
        self.picks.iter().try_for_each(|pick| block.join(&[], &pick.index.levels.shape))?;
        let positions = self.picks.iter().filter(|pick| !pick.index.levels.shape.is_empty()).map(|pick| pick.position);
        let start = positions.reduce(|a, b| if a == b { a } else { 0 }).unwrap_or(0);
        let (width, after) = (block.shape.len(), self.levels.shape.len() - start);
        self.levels.shape.insert_many(start, std::iter::repeat_n(1, width));
        self.map
            .links
            .iter_mut()
            .filter(|link| usize::from(link.target) >= POSITIONAL + start)
            .for_each(|link| link.target += width as u16);

        let picks = std::mem::take(&mut self.picks);
        let place = |Pick { axis, index, border, .. }| {
            self.axis = axis;
            self.keep(0, 1, self.len());
            let own = (0..index.levels.rank())
                .map(Some)
                .chain(std::iter::repeat_n(None, if index.levels.shape.is_empty() { 0 } else { after }));
            let dims = index.levels.dims.len();
            Ok((rearrange(index, dims, own, site)?, border))
        };
        picks.into_iter().map(place).collect()
    }
}

fn gather_checked(source: Node, indices: &[(Node, Border)], site: Site) -> Result<Node> {
    let (lens, context) = (&source.levels.shape[source.levels.shape.len() - indices.len()..], Context::here(site));
    let with = |op: Elementwise, index: &Node, number: usize| {
        apply(op, Inputs::from_iter([index.clone(), integer(number as i64)]), context)
    };
    let (mut safe, mut conditions) = (Vec::new(), Vec::new());
    for ((index, border), &len) in indices.iter().zip(lens) {
        let clamped = || with(Elementwise::Minimum, &with(Elementwise::Maximum, index, 0)?, len.saturating_sub(1));
        safe.push(match border {
            Border::Pad => {
                conditions.extend([with(Elementwise::Ge, index, 0)?, with(Elementwise::Lt, index, len)?]);
                clamped()?
            }
            Border::Wrap if len > 0 => with(Elementwise::Rem, index, len)?,
            Border::Clamp if len > 0 => clamped()?,
            _ => checked(index, Check::Index { len }, site),
        });
    }
    let zero = zero_like(&source, context);
    let gathered = if lens.contains(&0) {
        // There is nothing to read: each index either fails its check or is padded.
        let mut levels = source.levels.clone();
        levels.shape.iter_mut().rev().take(lens.len()).for_each(|len| *len = (*len).max(1));
        gather(view(zero.clone(), AffineMap::default(), levels, site)?, &safe)?
    } else {
        gather(source.clone(), &safe)?
    };
    let Some(mut is_inside) = conditions.pop() else { return Ok(gathered) };
    for condition in conditions {
        is_inside = logic(Elementwise::Minimum, &[is_inside, condition])?;
    }
    // The result takes the order of its first operand's dims, and should have that of the source.
    select(Inputs::from_iter([broadcast(is_inside, gathered.levels.clone(), site)?, gathered, zero]), context)
}
