//! The planner's form of a graph: numbered values, whose edges hold what views there were.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use crate::dtype::DType;
use crate::error::Result;
use crate::format::{Chop, ExactOp, Format, UnitSum};
use crate::graph::{Check, Combine, Elementwise, Fold, Update};
use crate::limits::element_count;
use crate::site::Region;
use crate::tensor::{AffineMap, Shape, Strides, row_major};

/// What a row `a` and a column `b` give: `unary(binary(a, b))`, combined over the axis that they share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Pairing {
    pub binary: Binary,
    pub unary: Option<Unary>,
    pub combine: Combine,
    /// Whether each operand is conjugated first. Only a sum of products may be complex.
    pub conjugate: [bool; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Binary {
    Mul,
    Add,
    Sub,
    /// `b - a`.
    SubFrom,
    Min,
    Max,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Unary {
    Abs,
    Square,
}

/// How the terms of a sum over pairs are combined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Adding {
    /// In any order.
    Free,
    Rounded(RoundedSum),
    Unit(UnitSum),
}

/// How a sum of products that runs in index order is rounded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RoundedSum {
    /// For each partial sum, as in [`Fold::Rounded`].
    pub chop: Chop,
    pub exact: ExactOp,
    /// For each product, as the hardware gives it.
    pub products: Option<Chop>,
}

impl RoundedSum {
    /// Whether the sums, and the products, take draws.
    pub fn draws(self) -> [bool; 2] {
        [Some(self.chop), self.products].map(|chop| chop.is_some_and(|chop| chop.rounding.is_random()))
    }
}

impl Pairing {
    pub const PRODUCT: Self = Self { binary: Binary::Mul, unary: None, combine: Combine::Sum, conjugate: [false; 2] };

    /// Whether it is a sum of products.
    pub fn is_product(self) -> bool {
        self.binary == Binary::Mul && self.unary.is_none() && self.combine == Combine::Sum
    }

    /// The same results from operands that have changed places.
    pub fn swapped(self) -> Self {
        let binary = match self.binary {
            Binary::Sub => Binary::SubFrom,
            Binary::SubFrom => Binary::Sub,
            symmetric => symmetric,
        };
        Self { binary, conjugate: [self.conjugate[1], self.conjugate[0]], ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Buffer {
    Source(usize),
    Parameters,
    /// The memory that an assignment writes.
    Destination,
    /// One of the program's arrays.
    Array(usize),
    /// Memory for one value, wherever the back end likes.
    Temporary,
}

/// New memory whose layout is fixed: a result, or parts that are joined.
#[derive(Clone, Copy)]
pub(crate) struct Array {
    pub dtype: DType,
    pub len: usize,
}

/// A `key` is the number of a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    // These five are only in sketches; importing turns them into edges and `Memory`.
    Source(u32),
    Parameter(u32),
    View,
    Reshape,
    Concat {
        axis: usize,
    },

    /// One flat axis of a buffer. Its inputs are the values that are stored there.
    Memory,
    Literal(u64),
    Index,
    Random {
        key: u32,
        stream: u8,
    },
    /// What a rounding draws.
    Draw {
        key: u32,
    },
    /// Its domain ends with the axes that are picked along.
    Gather,
    Check(Check, u32),
    Map(Elementwise),
    Cast,
    Recode(Format),
    /// The operands of `exact`, then a draw if the mode is random.
    Round {
        chop: Chop,
        exact: ExactOp,
        key: u32,
    },
    Flip(Chop),
    Copy,
    /// A copy for a step that reads memory, dropped if the input lies well already. It wants its last
    /// `shared` axes to run together, and likewise the `free` ones before them.
    Pack {
        free: usize,
        shared: usize,
    },
    /// Its domain is its shape, then the reduced axes.
    Reduce {
        fold: Fold,
        key: u32,
    },
    Scan {
        fold: Fold,
        axis: usize,
        key: u32,
    },
    /// Its inputs are two packs, then the draws of the sums and of the products, if those are rounded at random.
    /// On a unit, a third pack is the start.
    Product(Pairing, Adding),
    Argsort {
        axis: usize,
        descending: bool,
        /// Whether it is the values at those indices.
        gives_values: bool,
    },
    Scatter {
        update: Update,
        key: u32,
    },
}

impl Op {
    /// Whether a kernel can compute any one element by itself.
    pub fn is_elementwise(self) -> bool {
        !self.is_whole() && self != Self::Memory
    }

    /// Whether it is a step of its own, with a result in memory.
    pub fn is_whole(self) -> bool {
        matches!(
            self,
            Self::Reduce { .. } | Self::Scan { .. } | Self::Product(..) | Self::Argsort { .. } | Self::Scatter { .. }
        )
    }
}

/// A value, read at affine functions of the reader's domain.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Edge {
    pub value: usize,
    pub map: AffineMap,
}

impl Edge {
    pub fn through(&self, outer: &AffineMap) -> Self {
        Self { value: self.value, map: self.map.through(outer) }
    }
}

pub(crate) type Edges = SmallVec<[Edge; 2]>;

#[derive(Clone)]
pub(crate) struct Value {
    pub op: Op,
    pub dtype: DType,
    pub shape: Shape,
    /// The axes that its edges are functions of.
    pub domain: Shape,
    pub inputs: Edges,
    /// Whether it is in memory, and not computed by each reader.
    pub stored: bool,
    pub home: Option<Home>,
    pub region: Region,
}

impl Value {
    /// The axes that its kernel loops over: the domain, less any that indices pick along.
    pub fn looped(&self) -> &[usize] {
        match self.op {
            Op::Gather => &self.shape,
            // The base, the values and the draws come before the indices.
            Op::Scatter { .. } => &self.domain[..self.domain.len() + 3 - self.inputs.len()],
            _ => &self.domain,
        }
    }
}

/// Where a stored value lies, in elements.
#[derive(Clone, Debug)]
pub(crate) struct Home {
    pub buffer: Buffer,
    pub offset: isize,
    pub strides: Strides,
    /// The layout is not the planner's to choose.
    pub fixed: bool,
}

impl Home {
    pub fn fixed(buffer: Buffer, offset: isize, strides: Strides) -> Self {
        Self { buffer, offset, strides, fixed: true }
    }
}

#[derive(Default)]
pub(crate) struct Program {
    /// Inputs come before their readers, but for packs that `steps` adds.
    pub values: Vec<Value>,
    /// The values that the roots are, or are stored by.
    pub roots: Vec<usize>,
    pub outputs: Vec<Buffer>,
    pub arrays: Vec<Array>,
    /// The map from a scatter's domain to its target, by value.
    pub scatter_targets: Vec<(usize, AffineMap)>,
    /// The elements of the largest source or root.
    pub largest: f64,
    /// That of the values that are being added.
    pub region: Region,
    /// Values by a hash of what they compute, while they are being added.
    pub(super) known: FxHashMap<u64, usize>,
}

/// A word whose first bytes are the number in the lane type of `dtype`.
pub(crate) fn word_of(bits: u64, dtype: DType) -> u64 {
    match dtype.working() {
        DType::F32 => u64::from((f64::from_bits(bits) as f32).to_bits()) * 0x1_0000_0001,
        _ => bits,
    }
}

/// A count of elements, which may be far past any integer for a value that is never stored.
pub(crate) fn volume(sizes: &[usize]) -> f64 {
    sizes.iter().map(|&size| size as f64).product()
}

/// The map that reads each axis at itself. Axes of size 1 are left out of every map.
pub(crate) fn identity(sizes: &[usize]) -> AffineMap {
    without_unit_axes(AffineMap::from_axes(0..sizes.len()), sizes)
}

pub(crate) fn without_unit_axes(mut map: AffineMap, sizes: &[usize]) -> AffineMap {
    map.links.retain(|link| sizes[usize::from(link.target)] != 1 && link.step != 0);
    map
}

/// The map from a strided layout onto flat memory.
pub(crate) fn flat_map(offset: isize, strides: &[isize], sizes: &[usize]) -> AffineMap {
    let mut map = AffineMap::origin(1);
    map.offsets[0] = offset as i64;
    strides.iter().enumerate().for_each(|(axis, &stride)| map.link(0, axis, stride as i64));
    without_unit_axes(map, sizes)
}

impl Program {
    /// Adds a value, and gives the edge that reads it as it is.
    pub fn add(&mut self, op: Op, dtype: DType, shape: &[usize], domain: &[usize], inputs: Edges) -> Edge {
        let (shape, domain) = (Shape::from_slice(shape), Shape::from_slice(domain));
        let map = identity(&shape);
        self.values.push(Value {
            op,
            dtype,
            shape,
            domain,
            inputs,
            stored: !op.is_elementwise(),
            home: None,
            region: self.region,
        });
        Edge { value: self.values.len() - 1, map }
    }

    /// As `add`, unless the same value is there already.
    pub fn add_once(&mut self, op: Op, dtype: DType, shape: &[usize], domain: &[usize], inputs: Edges) -> Edge {
        let hash = FxBuildHasher.hash_one((op, dtype, shape, domain, &inputs));
        let is_same = |own: &Value| {
            (own.op, own.dtype, &own.shape[..], &own.domain[..], &own.inputs) == (op, dtype, shape, domain, &inputs)
        };
        if let Some(&value) = self.known.get(&hash).filter(|&&id| is_same(&self.values[id])) {
            return Edge { value, map: identity(shape) };
        }
        self.known.insert(hash, self.values.len());
        self.add(op, dtype, shape, domain, inputs)
    }

    /// A small whole number.
    pub fn literal(&mut self, number: u8, dtype: DType) -> Edge {
        let bits = if dtype.is_discrete() { number.into() } else { f64::from(number).to_bits() };
        self.add_once(Op::Literal(word_of(bits, dtype.real())), dtype, &[], &[], Edges::new())
    }

    /// The edges to the operands of what `edge` reads if `opened`, and otherwise `edge` itself.
    pub fn operands_of(&self, edge: Edge, opened: bool) -> Edges {
        if opened {
            self.values[edge.value].inputs.iter().map(|input| input.through(&edge.map)).collect()
        } else {
            Edges::from_iter([edge])
        }
    }

    /// Adds flat memory that holds `parts`.
    pub fn add_memory(&mut self, dtype: DType, buffer: Buffer, offset: isize, parts: Edges) -> usize {
        let value = self.add(Op::Memory, dtype, &[], &[], parts).value;
        self.values[value].home = Some(Home::fixed(buffer, offset, Strides::from_slice(&[1])));
        value
    }

    pub fn add_array(&mut self, dtype: DType, shape: &[usize]) -> Result<Buffer> {
        self.arrays.push(Array { dtype, len: element_count(shape)? });
        Ok(Buffer::Array(self.arrays.len() - 1))
    }

    /// Has `edge`, over `shape`, stored at `home`: by the step that computes it if possible, else by a copy.
    pub fn store_at(&mut self, edge: Edge, dtype: DType, shape: &[usize], home: Home) -> Edge {
        let value = &mut self.values[edge.value];
        if value.op.is_whole() && value.home.is_none() && volume(&value.shape) == volume(shape) {
            let mut strides = Strides::from_elem(0, value.shape.len());
            let mut place =
                |axis: usize| edge.map.plain_source(axis).map(|source| strides[source] = home.strides[axis]);
            if (0..shape.len()).all(|axis| shape[axis] == 1 || place(axis).is_some()) {
                value.home = Some(Home { strides, ..home });
                return edge;
            }
        }
        let copy = self.add(Op::Copy, dtype, shape, shape, Edges::from_iter([edge]));
        (self.values[copy.value].home, self.values[copy.value].stored) = (Some(home), true);
        copy
    }

    /// The array that `edge` reads all of, in row-major order.
    pub fn whole_buffer(&self, edge: &Edge, shape: &[usize]) -> Option<Buffer> {
        let value = &self.values[edge.value];
        let buffer @ Buffer::Array(number) = value.home.as_ref()?.buffer else { return None };
        let is_all = self.arrays[number].len as f64 == volume(shape);
        (value.op == Op::Memory && is_all && edge.map == flat_map(0, &row_major(shape), shape)).then_some(buffer)
    }

    /// Whether a temporary of this many elements is out of proportion to the job's inputs and outputs.
    pub fn is_oversized(&self, elements: f64) -> bool {
        elements > (2.0 * self.largest).max(f64::from(1 << 20))
    }

    /// Whether it is so far out that computing it twice is better than keeping it.
    pub fn is_inflated(&self, elements: f64) -> bool {
        self.is_oversized(elements) && elements > 12.0 * self.largest
    }
}
