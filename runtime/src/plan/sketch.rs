//! All that a plan depends on, as flat words: structure, sizes, layout and precision, but no values.

use smallvec::SmallVec;

use super::values::Op;
use crate::dtype::DType;
use crate::error::{Result, Site, ensure, error};
use crate::graph::{self, Check, FrameId, Node, Owner, visit};
use crate::tensor::{AffineMap, Levels, Shape};

/// A graph with its nodes numbered, its views as affine maps, and its dims forgotten.
///
/// Each node's words are its shape, its domain if that differs, and an edge per input.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Sketch {
    pub(super) nodes: Vec<(Op, DType)>,
    words: Vec<i64>,
}

/// What differs between two runs of one plan.
#[derive(Clone, Debug, Default)]
pub(crate) struct Bindings {
    /// The address of each distinct leaf.
    pub sources: Vec<isize>,
    /// Numbers, in their own dtype, and random keys.
    pub parameters: Vec<u64>,
    /// Which parameters are random keys.
    pub keys: Vec<usize>,
    pub checks: Vec<(Check, Site)>,
}

const SAME_DOMAIN: i64 = -1;
const NO_AXIS: i64 = -1;

impl Sketch {
    /// Describes `roots`, which are left in new buffers, or the one root at these `destination` strides.
    /// Borrowed leaves must belong to one of `frames`.
    pub fn describe(
        &mut self,
        bindings: &mut Bindings,
        roots: &[Node],
        destination: Option<&[isize]>,
        frames: &[FrameId],
    ) -> Result<()> {
        self.nodes.clear();
        self.words.clear();
        bindings.sources.clear();
        bindings.parameters.clear();
        bindings.keys.clear();
        bindings.checks.clear();
        let numbers = visit(roots, |node, inputs| {
            let op = self.describe_node(node, inputs, bindings, frames)?;
            self.nodes.push((op, node.dtype));
            Ok(self.nodes.len() - 1)
        })?;
        self.put_list(numbers.iter().map(|&number| number as i64));
        self.words.push(destination.is_some().into());
        self.put_list(destination.unwrap_or_default().iter().map(|&stride| stride as i64));
        Ok(())
    }

    /// How many operations there are.
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    #[inline]
    fn describe_node(
        &mut self,
        node: &Node,
        inputs: &[usize],
        bindings: &mut Bindings,
        frames: &[FrameId],
    ) -> Result<Op> {
        use graph::Op as Graph;
        let levels = &node.levels;
        self.put_domain(levels, &[])?;
        if let Some(op) = leaf_op(node, bindings, frames)? {
            self.put(&[SAME_DOMAIN, 0]);
            if let Graph::Leaf(leaf) = &node.op {
                self.put_list(leaf.strides.iter().map(|&stride| stride as i64));
            }
            return Ok(op);
        }
        let first = &node.inputs[0].levels;
        let count = inputs.len() as i64;
        let op = match &node.op {
            Graph::View { map, site } => {
                site.map_or(Ok(()), |site| check_bounds(map, levels, first).map_err(|error| error.at(site)))?;
                self.put(&[SAME_DOMAIN, 1]);
                self.put_map(inputs[0], map);
                return Ok(Op::View);
            }
            Graph::Reduce { fold, axes, key } => {
                let mut order = SmallVec::<[usize; 8]>::new();
                (0..first.rank())
                    .filter(|axis| !axes.contains(axis))
                    .chain(axes.iter().copied())
                    .for_each(|axis| order.push(axis));
                self.words.push(order.len() as i64);
                for &axis in &order {
                    self.words.push(first.size(axis)? as i64);
                }
                self.words.push(1);
                self.put_axes(inputs[0], (0..order.len()).map(|axis| order.iter().position(|&own| own == axis)));
                return Ok(Op::Reduce { fold: *fold, key: bindings.key(*key) });
            }
            Graph::Gather => {
                let picked = inputs.len() - 1;
                self.put_domain(levels, &first.shape[first.shape.len() - picked..])?;
                self.words.push(count);
                self.put_matched(inputs[0], first, levels, picked);
                node.inputs
                    .iter()
                    .zip(inputs)
                    .skip(1)
                    .for_each(|(index, &number)| self.put_matched(number, &index.levels, levels, 0));
                return Ok(Op::Gather);
            }
            Graph::Scatter { update, key } => {
                let (domain, picked) = (node.scatter_domain()?, inputs.len() - 2);
                self.put_domain(&domain, &first.shape[first.shape.len() - picked..])?;
                self.words.push(count);
                self.put_matched(inputs[0], first, &domain, picked);
                node.inputs
                    .iter()
                    .zip(inputs)
                    .skip(1)
                    .for_each(|(input, &number)| self.put_matched(number, &input.levels, &domain, 0));
                return Ok(Op::Scatter { update: *update, key: bindings.key(*key) });
            }
            Graph::Reshape | Graph::Argsort { .. } | Graph::Concat { .. } => {
                let op = match node.op {
                    Graph::Argsort { axis, descending } => Op::Argsort { axis, descending },
                    Graph::Concat { axis } => Op::Concat { axis },
                    _ => Op::Reshape,
                };
                self.put_domain(first, &[])?;
                self.words.push(count);
                inputs.iter().for_each(|&number| self.put_axes(number, (0..first.rank()).map(Some)));
                return Ok(op);
            }
            Graph::Check { check, site } => {
                bindings.checks.push((*check, site));
                Op::Check(*check, bindings.checks.len() as u32 - 1)
            }
            Graph::Round(round) => Op::Round { chop: round.chop, exact: round.exact, key: bindings.key(round.key) },
            Graph::Scan { fold, axis, key } => Op::Scan { fold: *fold, axis: *axis, key: bindings.key(*key) },
            Graph::Map(op) => Op::Map(*op),
            Graph::Cast => Op::Cast,
            _ => Op::View,
        };
        self.put(&[SAME_DOMAIN, count]);
        node.inputs.iter().zip(inputs).for_each(|(input, &number)| self.put_matched(number, &input.levels, levels, 0));
        Ok(op)
    }

    #[inline]
    fn put_list(&mut self, words: impl ExactSizeIterator<Item = i64>) {
        self.words.push(words.len() as i64);
        words.for_each(|word| self.words.push(word));
    }

    #[inline]
    fn put<const N: usize>(&mut self, words: &[i64; N]) {
        self.words.extend_from_slice(words);
    }

    #[inline]
    fn put_domain(&mut self, levels: &Levels, more: &[usize]) -> Result<()> {
        self.words.push((levels.rank() + more.len()) as i64);
        for dim in &levels.dims {
            self.words.push(dim.resolve()? as i64);
        }
        levels.shape.iter().chain(more).for_each(|&size| self.words.push(size as i64));
        Ok(())
    }

    /// An edge that reads each axis of an input at one axis of the domain, or at 0.
    #[inline]
    fn put_axes(&mut self, input: usize, axes: impl ExactSizeIterator<Item = Option<usize>>) {
        self.words.push(input as i64);
        self.put_list(axes.map(|axis| axis.map_or(NO_AXIS, |axis| axis as i64)));
    }

    /// An edge that matches levels. The last `picked` axes of the input follow the domain's own.
    #[inline]
    fn put_matched(&mut self, input: usize, own: &Levels, domain: &Levels, picked: usize) {
        let first_positional = domain.rank() + picked - own.shape.len();
        let axis = |axis: usize| match axis.checked_sub(own.dims.len()) {
            None => domain.position(&own.dims[axis]),
            Some(position) => (own.shape[position] != 1).then_some(first_positional + position),
        };
        self.put_axes(input, (0..own.rank()).map(axis));
    }

    /// An edge with a general map, which a negative input number announces.
    fn put_map(&mut self, input: usize, map: &AffineMap) {
        self.words.push(!(input as i64));
        self.put_list(map.offsets.iter().copied());
        self.words.push(3 * map.links.len() as i64);
        map.links.iter().for_each(|link| self.put(&[link.source.into(), link.target.into(), link.step]));
    }

    pub(super) fn reader(&self) -> Reader<'_> {
        Reader(&self.words)
    }
}

/// The operation of a node with no inputs.
#[inline]
fn leaf_op(node: &Node, bindings: &mut Bindings, frames: &[FrameId]) -> Result<Option<Op>> {
    Ok(Some(match &node.op {
        graph::Op::Leaf(leaf) => {
            if let Owner::Frame(frame) = leaf.owner {
                ensure!(
                    frames.contains(&frame),
                    Invalid,
                    "this cannot be evaluated here: it reads an array that another `dims!` borrowed (make that a tensor \
                     with `Tensor::from`), or an input that is being differentiated (use `expr!`, and `if` for a mask)"
                );
            }
            Op::Source(bindings.source(leaf.address))
        }
        graph::Op::Number(bits) => Op::Parameter(bindings.parameter(word_of(*bits, node.dtype))),
        graph::Op::Size(dim) => Op::Parameter(bindings.parameter(dim.resolve()? as u64)),
        graph::Op::Index => Op::Index,
        graph::Op::Random { key } => Op::Random { key: bindings.key(*key), stream: 0 },
        _ => return Ok(None),
    }))
}

/// A word whose first bytes are the number in the lane type of `dtype`.
pub(super) fn word_of(bits: u64, dtype: DType) -> u64 {
    match dtype.working() {
        DType::F32 => u64::from((f64::from_bits(bits) as f32).to_bits()) * 0x1_0000_0001,
        _ => bits,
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

impl Bindings {
    /// Mentions of one tensor are near each other, and sharing their slot lets a kernel load it once.
    fn source(&mut self, address: isize) -> u32 {
        let recent = self.sources.len().saturating_sub(16)..self.sources.len();
        let slot = recent.clone().find(|&slot| self.sources[slot] == address).unwrap_or_else(|| {
            self.sources.push(address);
            recent.end
        });
        slot as u32
    }

    fn parameter(&mut self, word: u64) -> u32 {
        self.parameters.push(word);
        self.parameters.len() as u32 - 1
    }

    fn key(&mut self, key: u64) -> u32 {
        if key != 0 {
            self.keys.push(self.parameters.len());
        }
        self.parameter(key)
    }
}

/// Reads the words back, in the order that they were put.
pub(super) struct Reader<'a>(&'a [i64]);

impl<'a> Reader<'a> {
    pub fn word(&mut self) -> i64 {
        let word = self.0[0];
        self.0 = &self.0[1..];
        word
    }

    pub fn list(&mut self) -> &'a [i64] {
        let len = self.word() as usize;
        let list;
        (list, self.0) = self.0.split_at(len);
        list
    }

    pub fn sizes(&mut self) -> Shape {
        self.list().iter().map(|&size| size as usize).collect()
    }

    pub fn domain(&mut self, shape: &Shape) -> Shape {
        if self.0[0] != SAME_DOMAIN {
            return self.sizes();
        }
        self.word();
        shape.clone()
    }

    /// An input's number, and its map.
    pub fn edge(&mut self) -> (usize, AffineMap) {
        let (input, list) = (self.word(), self.list());
        let mut map = AffineMap::origin(list.len());
        if input >= 0 {
            let linked = list.iter().enumerate().filter(|(_, axis)| **axis != NO_AXIS);
            linked.for_each(|(source, &target)| map.link(source, target as usize, 1));
            return (input as usize, map);
        }
        map.offsets.copy_from_slice(list);
        self.list().chunks(3).for_each(|link| map.link(link[0] as usize, link[1] as usize, link[2]));
        (!input as usize, map)
    }
}
