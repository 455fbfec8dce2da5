//! All that a plan depends on: a graph of primitives with its nodes numbered, its views as affine maps, and its dims
//! forgotten.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::values::{Adding, Op, Pairing, word_of};
use crate::dtype::DType;
use crate::error::Result;
use crate::graph::{self, Borders, Draws, Node, visit};
use crate::limits::check_rank;
use crate::rounding::Regions;
use crate::site::Region;
use crate::tensor::{AffineMap, Levels, Shape, Strides};

pub(crate) struct Sketch {
    pub(crate) entries: Vec<Entry>,
    pub(crate) roots: Vec<usize>,
    /// The strides at which the one root is left; if `None`, the roots are left in new buffers.
    pub(crate) destination: Option<Strides>,
    /// The streams whose keys follow the graph's own parameters. A `key` here is the number of a parameter, from 1.
    pub streams: Vec<Draws>,
    stream_slots: FxHashMap<Draws, u32>,
    pub(super) parameters: usize,
}

pub(crate) struct Entry {
    pub op: Op,
    pub dtype: DType,
    pub shape: Shape,
    /// The axes that its inputs are read over.
    pub domain: Shape,
    pub inputs: SmallVec<[(usize, AffineMap); 2]>,
    /// Those of a source, in elements.
    pub offset: isize,
    pub strides: Strides,
    /// Those of a view that may leave its input.
    pub borders: Borders,
    pub region: Region,
}

impl Sketch {
    /// Describes a graph whose leaves are sources, and that has this many parameters.
    pub fn new(roots: &[Node], regions: &Regions, destination: Option<&[isize]>, parameters: usize) -> Result<Self> {
        let mut sketch = Self {
            entries: Vec::new(),
            roots: Vec::new(),
            destination: destination.map(Strides::from_slice),
            streams: Vec::new(),
            stream_slots: FxHashMap::default(),
            parameters,
        };
        let numbers = visit(roots, |node, inputs| {
            check_rank(node.levels.rank())?;
            let (op, (domain, maps)) = (sketch.op_of(node), reads_of(node)?);
            let (offset, strides) = match &node.op {
                graph::Op::Source { offset, strides, .. } => (offset.unwrap_or(0), strides.clone()),
                _ => (0, Strides::new()),
            };
            let inputs = inputs.iter().copied().zip(maps).collect();
            sketch.entries.push(Entry {
                op,
                dtype: node.dtype,
                shape: node.levels.sizes()?,
                domain,
                inputs,
                offset,
                region: regions.of(node),
                strides,
                borders: if let graph::Op::Bordered { borders, .. } = &node.op {
                    borders.clone()
                } else {
                    Borders::new()
                },
            });
            Ok(sketch.entries.len() - 1)
        })?;
        sketch.roots = numbers.into_vec();
        Ok(sketch)
    }

    /// The parameter that holds the key of a stream.
    fn key(&mut self, draws: Draws) -> u32 {
        if draws.key == 0 || draws.stream == 0 {
            return draws.key.saturating_sub(1) as u32;
        }
        *self.stream_slots.entry(draws).or_insert_with(|| {
            self.streams.push(draws);
            (self.parameters + self.streams.len() - 1) as u32
        })
    }

    fn op_of(&mut self, node: &Node) -> Op {
        use graph::Op as Graph;
        match node.op {
            Graph::Source { slot, .. } => Op::Source(slot),
            Graph::Parameter(slot) => Op::Parameter(slot),
            Graph::Number(bits) => Op::Literal(word_of(bits, node.dtype)),
            Graph::Index => Op::Index,
            Graph::Random(draws) => Op::Random { key: self.key(draws), stream: 0 },
            Graph::View { .. } | Graph::Bordered { .. } | Graph::Alias(_) => Op::View,
            Graph::Reshape => Op::Reshape,
            Graph::Gather => Op::Gather,
            Graph::Check { check, number, .. } => Op::Check(check, number),
            Graph::Map(op) => Op::Map(op),
            Graph::Recode(format) => Op::Recode(format),
            Graph::Cast => Op::Cast,
            Graph::Round(round) => {
                debug_assert!(round.draws.key != 0 || !round.chop.draws(), "a rounding that draws has a key");
                Op::Round { chop: round.chop, exact: round.exact, key: self.key(round.draws) }
            }
            Graph::Reduce { fold, draws, .. } => Op::Reduce { fold, key: self.key(draws) },
            Graph::UnitSum(sum) => Op::Product(Pairing::PRODUCT, Adding::Unit(sum)),
            Graph::Scan { fold, axis, draws } => Op::Scan { fold, axis, key: self.key(draws) },
            Graph::Argsort { axis, descending } => Op::Argsort { axis, descending, gives_values: false },
            Graph::Concat { axis } => Op::Concat { axis },
            Graph::Scatter { update, draws } => Op::Scatter { update, key: self.key(draws) },
            Graph::Written(_) | Graph::Leaf(_) | Graph::Size(_) => {
                unreachable!("a graph is bound and rounded before it is planned")
            }
        }
    }
}

/// The domain of a node, and the map from that to each input.
fn reads_of(node: &Node) -> Result<(Shape, SmallVec<[AffineMap; 2]>)> {
    use graph::Op as Graph;
    Ok(match &node.op {
        Graph::View { map, .. } | Graph::Bordered { map, .. } => (node.levels.sizes()?, smallvec![map.clone()]),
        Graph::Reduce { axes, .. } => {
            let sizes = node.inputs[0].levels.sizes()?;
            let kept = (0..sizes.len()).filter(|axis| !axes.contains(axis));
            let order: Shape = kept.chain(axes.iter().copied()).collect();
            let mut map = AffineMap::origin(sizes.len());
            for source in 0..sizes.len() {
                map.link(source, order.iter().take_while(|&&axis| axis != source).count(), 1);
            }
            (order.iter().map(|&axis| sizes[axis]).collect(), smallvec![map])
        }
        Graph::UnitSum(_) => {
            let mut whole = node.levels.clone();
            whole.dims.extend(node.summed_dim().cloned());
            (whole.sizes()?, node.inputs.iter().map(|input| input.levels.matched_to(&whole)).collect())
        }
        Graph::Gather => picking(node, &node.levels, node.inputs.len() - 1)?,
        Graph::Scatter { .. } => picking(node, &node.scatter_domain()?, node.inputs.len() - 2)?,
        Graph::Reshape | Graph::Argsort { .. } | Graph::Concat { .. } => {
            let sizes = node.inputs[0].levels.sizes()?;
            let maps = smallvec![AffineMap::from_axes(0..sizes.len()); node.inputs.len()];
            (sizes, maps)
        }
        _ => (node.levels.sizes()?, node.inputs.iter().map(|input| input.levels.matched_to(&node.levels)).collect()),
    })
}

/// As `reads_of`, where indices pick along the last `picked` axes of the first input. Those follow the `looped` ones.
fn picking(node: &Node, looped: &Levels, picked: usize) -> Result<(Shape, SmallVec<[AffineMap; 2]>)> {
    let (indexed, mut whole) = (&node.inputs[0].levels, looped.clone());
    whole.shape.extend_from_slice(&indexed.shape[indexed.shape.len() - picked..]);
    let others = node.inputs[1..].iter().map(|input| input.levels.matched_to(looped));
    Ok((whole.sizes()?, [indexed.matched_to(&whole)].into_iter().chain(others).collect()))
}
