//! The key of the plan cache: all of a graph as written but its bindings. It is only compared, and never read back.

use std::hash::{Hash, Hasher};

use super::bindings::{Bindings, Slot};
use super::request::Request;
use crate::error::{Result, error};
use crate::graph::{Node, Op, visit, without_borders};
use crate::precision::Policy;
use crate::tensor::{AffineMap, Levels};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Fingerprint {
    words: Vec<u64>,
    pub operations: usize,
}

/// Keeps each field that is hashed as a word of its own, so that no two values give the same words.
impl Hasher for Fingerprint {
    fn finish(&self) -> u64 {
        self.words.len() as u64
    }

    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        for chunk in bytes.chunks(8) {
            let mut word = [0; 8];
            word[..chunk.len()].copy_from_slice(chunk);
            self.words.push(u64::from_ne_bytes(word));
        }
    }
}

impl Fingerprint {
    /// Starts afresh with `request`, and leaves its bindings in `bindings`.
    pub fn take(&mut self, request: &Request, bindings: &mut Bindings) -> Result<()> {
        self.take_with(request, bindings, |_, _| {})
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.words[..])
    }

    /// As `take`, where `more` hashes what else is to tell one node from another.
    #[inline]
    pub fn take_with(
        &mut self,
        request: &Request,
        bindings: &mut Bindings,
        mut more: impl FnMut(&Node, &mut Self),
    ) -> Result<()> {
        self.words.clear();
        self.operations = 0;
        bindings.clear();
        let mut settings = Policy::DEFAULT;
        let roots = visit(request.roots, |node, inputs| {
            let slot = bindings.bind(node, request.frames)?;
            self.put_node(node, slot, inputs)?;
            self.put_op(node, &mut settings)?;
            more(node, self);
            self.operations += 1;
            Ok(self.operations)
        })?;
        self.put_list(&roots);
        (request.destination, request.caution).hash(self);
        Ok(())
    }

    #[inline]
    fn put_node(&mut self, node: &Node, slot: Option<Slot>, inputs: &[usize]) -> Result<()> {
        let (levels, marks) = (&node.levels, &node.marks);
        let (offset, slot) = (slot.and_then(|slot| slot.offset), slot.map(|slot| slot.number));
        let flags = [
            node.constant,
            node.is_inner,
            slot.is_some(),
            offset.is_some(),
            marks.carried.is_some(),
            marks.rounded.is_some(),
        ];
        let flags = flags.into_iter().fold(node.dtype as u64, |word, flag| word << 1 | u64::from(flag));
        let ranks = (levels.dims.len() as u64) << 10 | levels.shape.len() as u64;
        self.words.extend([flags | ranks << 10 | u64::from(slot.unwrap_or(0)) << 32, inputs.len() as u64]);
        self.words.extend(offset.map(|offset| offset as u64));
        for chop in [&marks.carried, &marks.rounded].into_iter().flatten() {
            chop.hash(self);
        }
        for dim in &levels.dims {
            self.words.push(dim.resolve()? as u64);
        }
        self.words.extend(levels.shape.iter().map(|&size| size as u64));
        for (input, &number) in node.inputs.iter().zip(inputs) {
            self.words.push(number as u64);
            self.put_places(&input.levels, levels);
        }
        Ok(())
    }

    #[inline]
    fn put_list(&mut self, list: &[usize]) {
        self.words.push(list.len() as u64);
        list.iter().for_each(|&entry| self.words.push(entry as u64));
    }

    /// Where each dim of `own` is among those of `other`.
    #[inline]
    fn put_places(&mut self, own: &Levels, other: &Levels) {
        self.words.extend(own.dims.iter().map(|dim| other.position(dim).map_or(u64::MAX, |axis| axis as u64)));
    }

    /// `latest` are the settings of the operation before, which most share.
    #[inline]
    fn put_op(&mut self, node: &Node, latest: &mut Policy) -> Result<()> {
        std::mem::discriminant(&node.op).hash(self);
        match &node.op {
            Op::Written(operation) => {
                let (settings, [_, second, third]) = (&operation.context.settings, operation.twins);
                let is_new = latest != settings;
                u32::from_ne_bytes([operation.working as u8, second, third, is_new.into()]).hash(self);
                operation.kind.hash(self);
                self.put_list(&operation.axes);
                if is_new {
                    *latest = *settings;
                    settings.hash(self);
                }
            }
            Op::Leaf(leaf) => self.words.extend(leaf.strides.iter().map(|&stride| stride as u64)),
            Op::View { map, site } => {
                if let Some(site) = site {
                    check_bounds(map, &node.levels, &node.inputs[0].levels).map_err(|error| error.at(*site))?;
                }
                map.hash(self);
            }
            Op::Bordered { map, borders, site } => {
                if let Some(site) = site {
                    let inside = without_borders(map, borders);
                    check_bounds(&inside, &node.levels, &node.inputs[0].levels).map_err(|error| error.at(*site))?;
                }
                (map, borders).hash(self);
            }
            Op::Random(draws) => draws.stream.hash(self),
            Op::Check { check, .. } => check.hash(self),
            Op::Map(op) => op.hash(self),
            Op::Round(round) => (round.chop, round.exact, round.draws.stream).hash(self),
            Op::Reduce { fold, axes, draws } => (fold, axes, draws.stream).hash(self),
            Op::Recode(format) => format.hash(self),
            Op::UnitSum(sum) => sum.hash(self),
            Op::Scan { fold, axis, draws } => (fold, axis, draws.stream).hash(self),
            Op::Argsort { axis, descending } => (axis, descending).hash(self),
            Op::Concat { axis } => axis.hash(self),
            Op::Scatter { update, draws } => (update, draws.stream).hash(self),
            Op::Number(bits) if node.is_literal => bits.hash(self),
            Op::Number(_) | Op::Size(_) | Op::Source { .. } | Op::Parameter(_) => {}
            Op::Index | Op::Reshape | Op::Alias(_) | Op::Gather | Op::Cast => {}
        }
        // The values and the indices of a scatter also meet along dims that its result lacks.
        if node.is_scatter() {
            let domain = node.scatter_domain()?;
            node.inputs.iter().for_each(|input| self.put_places(&input.levels, &domain));
        }
        Ok(())
    }
}

/// A view whose dims had no size when it was made is first checked here.
fn check_bounds(map: &AffineMap, levels: &Levels, source: &Levels) -> Result<()> {
    let source_sizes = source.sizes()?;
    let Some((axis, index)) = map.first_outside(&source_sizes, &levels.sizes()?) else { return Ok(()) };
    let links = map.links.iter().filter(|link| usize::from(link.source) == axis);
    let dims: Vec<_> = links.filter_map(|link| levels.dims.get(usize::from(link.target))).collect();
    let hint = match dims[..] {
        [dim] if dim.size() == Some(source_sizes[axis]) => {
            format!("; a bare `{dim}` sizes it to the whole axis, so write `{dim} + 0` there to have its size inferred")
        }
        _ => String::new(),
    };
    let len = source_sizes[axis];
    Err(error!(
        OutOfBounds,
        "an index over {dims:?} reaches {index}, outside 0..{len}; use `wrap`, `clamp` or `pad`{hint}"
    ))
}
