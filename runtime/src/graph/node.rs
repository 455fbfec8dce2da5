//! The nodes, and what is known of the values of each.

use std::cell::Cell;
use std::ops::Deref;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use smallvec::SmallVec;

use super::borders::Borders;
use super::operation::{Kind, Operation};
use super::primitive::{AxisList, Check, Combine, Draws, Fold, Round, Update};
use super::table::Elementwise;
use crate::dim::Dim;
use crate::dtype::DType;
use crate::error::{Result, Site};
use crate::format::{Format, UnitSum};
use crate::limits::check_rank;
use crate::tensor::{AffineMap, Levels, Marks, Storage, Strides, Tensor, joined};

pub(crate) type Inputs = SmallVec<[Node; 3]>;

/// A shared, immutable operation.
#[derive(Clone)]
pub(crate) struct Node(Arc<NodeData>);

#[derive(Clone)]
pub(crate) struct NodeData {
    pub op: Op,
    pub inputs: Inputs,
    pub levels: Levels,
    pub dtype: DType,
    pub marks: Marks,
    /// Set on what is made only of Rust numbers and dims: the type it takes if it meets no tensor.
    pub weak: Option<DType>,
    /// Made only of Rust numbers and sizes.
    pub constant: bool,
    /// A value inside an operation, such as a slope. Nothing rounds it, and nothing rounds its gradient.
    pub is_inner: bool,
    /// A number whose value is a part of the plan, where any other is a parameter.
    pub is_literal: bool,
    /// Has a check below it, so running it can fail part of the way through.
    pub fallible: bool,
    /// Greater than its inputs', and rising in the order that one thread makes nodes.
    pub serial: u64,
}

#[derive(Clone)]
pub(crate) enum Op {
    /// An operation as it was written. Every other kind is a primitive, which rounds only what it says.
    Written(Operation),
    Leaf(Leaf),
    /// The bits of an `i64` if the dtype is discrete, and otherwise of an `f64`.
    Number(u64),
    /// The size of a dim that had none yet.
    Size(Dim),
    /// Stands for a leaf in a graph that is being planned.
    Source {
        slot: u32,
        /// In elements from the slot's address, for a leaf that may share its slot with others that overlap it.
        offset: Option<isize>,
        strides: Strides,
    },
    /// Stands for a number or a size in a graph that is being planned.
    Parameter(u32),
    /// The index along its only axis.
    Index,
    /// Uniform in `0..1`, or 63 random bits in `I64`.
    Random(Draws),
    /// The input, at affine functions of this node's indices.
    View {
        map: AffineMap,
        /// The line to blame if it reaches outside the input; `None` if it cannot.
        site: Option<Site>,
    },
    /// As a view, which may leave the input along the axes that have a border. Those are not empty.
    Bordered {
        map: AffineMap,
        borders: Borders,
        site: Option<Site>,
    },
    /// The input, with its positional axes regrouped in row-major order.
    Reshape,
    /// The input, under an identity that views do not dissolve.
    Alias(Identity),
    /// The first input, whose trailing axes are picked by one further input each.
    Gather,
    /// The input, which must pass the check. It gets its number when it is planned.
    Check {
        check: Check,
        site: Site,
        number: u32,
    },
    Map(Elementwise),
    Cast,
    /// From the values of a format in `F64` to their codes, or from codes to values. A value with no code gets -1.
    Recode(Format),
    Round(Round),
    Reduce {
        fold: Fold,
        axes: AxisList,
        draws: Draws,
    },
    /// The products of the first two inputs, added to the third by a matrix unit, along the one dim that this lacks.
    UnitSum(UnitSum),
    Scan {
        fold: Fold,
        axis: usize,
        draws: Draws,
    },
    /// The leading indices of the sorted input, as many as this node's axis holds.
    Argsort {
        axis: usize,
        descending: bool,
    },
    /// The inputs, whose levels are the same but for the length of `axis`, end to end.
    Concat {
        axis: usize,
    },
    /// The first input, updated by the second at the trailing indices that the others give.
    Scatter {
        update: Update,
        draws: Draws,
    },
}

/// What sets an alias apart from its input.
#[derive(Clone)]
pub(crate) enum Identity {
    /// A name, or other marks.
    Label,
    /// Derivatives can be taken with respect to it.
    Variable,
    /// It has no derivative.
    Frozen,
    /// Its gradient goes through a function.
    Hook(Hook),
}

#[derive(Clone)]
pub(crate) struct Hook(pub Arc<dyn Fn(Node) -> Result<Node> + Send + Sync>);

// A graph only ever calls the function, so a panic in it breaks nothing of the graph's.
impl RefUnwindSafe for Hook {}
impl UnwindSafe for Hook {}

impl Op {
    pub fn reduce(combine: Combine, axes: AxisList) -> Self {
        Self::Reduce { fold: Fold::Free(combine), axes, draws: Draws::default() }
    }

    /// The random key, if this draws.
    #[inline]
    pub fn key(&self) -> Option<u64> {
        let key = match self {
            Self::Written(operation) => operation.key,
            Self::Round(Round { draws, .. })
            | Self::Random(draws)
            | Self::Reduce { draws, .. }
            | Self::Scan { draws, .. }
            | Self::Scatter { draws, .. } => draws.key,
            _ => 0,
        };
        (key != 0).then_some(key)
    }

    pub fn set_key(&mut self, key: u64) {
        match self {
            Self::Written(operation) => operation.key = key,
            Self::Round(Round { draws, .. })
            | Self::Random(draws)
            | Self::Reduce { draws, .. }
            | Self::Scan { draws, .. }
            | Self::Scatter { draws, .. } => draws.key = key,
            _ => {}
        }
    }
}

/// Values in memory.
#[derive(Clone)]
pub(crate) struct Leaf {
    pub owner: Owner,
    pub address: isize,
    pub strides: Strides,
}

#[derive(Clone)]
pub(crate) enum Owner {
    Storage(Arc<Storage>),
    /// The frame that borrows the memory. Only an evaluation that is handed it may use the address.
    Frame(FrameId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FrameId(u64);

impl FrameId {
    pub fn fresh() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

thread_local! {
    static SERIAL: Cell<u64> = const { Cell::new(0) };
}

/// No node that this thread makes from now on has a lower serial.
pub(crate) fn next_serial() -> u64 {
    SERIAL.get() + 1
}

impl NodeData {
    /// A node with no marks, which is constant if it has inputs and all of them are.
    #[inline]
    pub fn new(op: Op, inputs: Inputs, levels: Levels, dtype: DType) -> Self {
        let (mut fallible, mut constant, mut serial) =
            (matches!(op, Op::Check { .. }), !inputs.is_empty(), SERIAL.get() + 1);
        for input in &inputs {
            (fallible, constant, serial) =
                (fallible | input.fallible, constant & input.constant, serial.max(input.serial + 1));
        }
        SERIAL.set(serial);
        let marks = Marks::default();
        Self {
            op,
            inputs,
            levels,
            dtype,
            marks,
            weak: None,
            constant,
            is_inner: false,
            is_literal: false,
            fallible,
            serial,
        }
    }

    /// A node that only moves the values of `input`, and so keeps all that is known of them.
    #[inline]
    pub fn moving(op: Op, input: &Node, levels: Levels) -> Self {
        let mut data = Self::new(op, only(input.clone()), levels, input.dtype);
        (data.marks, data.weak, data.is_inner) = (input.marks, input.weak, input.is_inner);
        data
    }

    /// A node over the matched levels of its inputs.
    #[inline]
    pub fn joining(op: Op, inputs: Inputs, dtype: DType) -> Result<Self> {
        let levels = joined(inputs.iter().map(|input| &input.levels))?;
        Ok(Self::new(op, inputs, levels, dtype))
    }

    pub fn leaf(tensor: &Tensor) -> Self {
        Self::leaf_over(tensor, tensor.levels.clone())
    }

    /// The tensor's values under other levels of the same sizes.
    #[inline]
    pub fn leaf_over(tensor: &Tensor, levels: Levels) -> Self {
        let leaf = Leaf {
            owner: Owner::Storage(tensor.storage.clone()),
            address: tensor.address,
            strides: Strides::from_slice(&tensor.strides),
        };
        let mut data = Self::new(Op::Leaf(leaf), Inputs::new(), levels, tensor.dtype);
        data.marks = tensor.marks;
        data
    }

    /// A leaf over memory that `frame` has borrowed.
    pub fn borrowed(frame: FrameId, address: isize, strides: Strides, levels: Levels, dtype: DType) -> Self {
        Self::new(Op::Leaf(Leaf { owner: Owner::Frame(frame), address, strides }), Inputs::new(), levels, dtype)
    }

    /// The tensor that this is, if it is a leaf that owns its memory.
    pub fn as_tensor(&self) -> Option<Tensor> {
        let Op::Leaf(Leaf { owner: Owner::Storage(storage), address, strides }) = &self.op else { return None };
        let (storage, strides, levels) = (storage.clone(), strides.clone(), self.levels.clone());
        Some(Tensor { storage, address: *address, strides, levels, dtype: self.dtype, marks: self.marks })
    }

    /// The value, if this is one real number.
    pub fn as_number(&self) -> Option<f64> {
        match self.op {
            Op::Number(bits) if self.dtype.is_discrete() => Some(bits as i64 as f64),
            Op::Number(bits) => Some(f64::from_bits(bits)),
            _ => None,
        }
    }

    #[inline]
    pub fn written(&self) -> Option<&Operation> {
        if let Op::Written(operation) = &self.op { Some(operation) } else { None }
    }

    /// This node over other inputs of the same levels, made now.
    pub fn over(&self, inputs: Inputs) -> Self {
        let mut data = Self::new(self.op.clone(), inputs, self.levels.clone(), self.dtype);
        (data.marks, data.weak, data.is_inner) = (self.marks, self.weak, self.is_inner);
        data.constant = self.constant;
        data
    }

    /// Whether this was written with `*`, and is more than a constant.
    #[inline]
    pub fn is_product(&self) -> bool {
        !self.constant && matches!(self.op, Op::Written(Operation { kind: Kind::Map(Elementwise::Mul), .. }))
    }

    /// Whether this is the pair of factors of a matrix product.
    pub fn is_factors(&self) -> bool {
        matches!(self.op, Op::Written(Operation { kind: Kind::Factors { .. }, .. }))
    }

    /// The dim that a [`Op::UnitSum`] runs along.
    pub fn summed_dim(&self) -> Option<&Dim> {
        self.inputs[0].levels.dims.iter().find(|dim| self.levels.position(dim).is_none())
    }

    #[inline]
    pub fn is_scatter(&self) -> bool {
        matches!(self.op, Op::Scatter { .. } | Op::Written(Operation { kind: Kind::Scatter(_), .. }))
    }

    pub fn is_map(&self, op: Elementwise) -> bool {
        matches!(self.op, Op::Map(own) if own == op)
    }

    /// The levels that a scatter loops over: its target's, less those that the indices pick, and theirs.
    pub fn scatter_domain(&self) -> Result<Levels> {
        gathered_levels(&self.inputs[0].levels, &self.inputs[2..])
    }
}

/// The inputs of a node that has one.
#[inline]
pub(crate) fn only(input: Node) -> Inputs {
    let mut inputs = Inputs::new();
    inputs.push(input);
    inputs
}

/// The levels of `source` with its trailing axes picked by `indices`.
pub(crate) fn gathered_levels(source: &Levels, indices: &[Node]) -> Result<Levels> {
    let mut levels = source.clone();
    levels.shape.truncate(levels.shape.len() - indices.len());
    for index in indices {
        levels.join(&index.levels.dims, &index.levels.shape)?;
    }
    check_rank(levels.rank() + indices.len())?;
    Ok(levels)
}

impl Node {
    /// The same for as long as the node lives, and for all its clones.
    pub fn id(&self) -> usize {
        Arc::as_ptr(&self.0) as usize
    }

    /// Changes the node in place if nothing else holds it, and otherwise a copy.
    #[inline]
    pub fn with(mut self, change: impl FnOnce(&mut NodeData)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    pub fn alias(&self, identity: Identity) -> Self {
        NodeData::moving(Op::Alias(identity), self, self.levels.clone()).into()
    }

    /// Changes what is known of the values, without making a second copy of the work behind them.
    #[inline]
    pub fn relabel(self, change: impl FnOnce(&mut NodeData)) -> Self {
        if self.inputs.is_empty() || !self.is_shared() {
            return self.with(change);
        }
        self.alias(Identity::Label).with(change)
    }

    pub(super) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

impl From<NodeData> for Node {
    #[inline]
    fn from(data: NodeData) -> Self {
        Self(Arc::new(data))
    }
}

impl Deref for Node {
    type Target = NodeData;

    fn deref(&self) -> &NodeData {
        &self.0
    }
}

// Unlinks the inputs in a loop, since a long chain would overflow the stack.
impl Drop for NodeData {
    fn drop(&mut self) {
        while let Some(mut input) = self.inputs.pop() {
            if !input.inputs.is_empty()
                && let Some(data) = Arc::get_mut(&mut input.0)
            {
                while let Some(earlier) = data.inputs.pop() {
                    self.inputs.push(earlier);
                }
            }
        }
    }
}
