//! One arithmetic operation under the settings in force: its types, and what it rounds.

use super::Expr;
use super::cast::{cast, common_type};
use crate::dtype::DType;
use crate::error::{Result, Site, ensure};
use crate::format::{Chop, ExactOp, Format, Rounding};
use crate::graph::{Inputs, Node, NodeData, Op, Role, Round, Rule};
use crate::precision::{Settings, bits_at, next_key};
use crate::tensor::AffineMap;

pub(super) struct Operation {
    pub name: &'static str,
    pub site: Site,
    pub settings: Settings,
    /// The type of the result; that of its parts counts too if it turns out real.
    pub dtype: DType,
    pub working: DType,
    /// What rounds the result: a chop, or the narrowing to `F16` or `BF16`.
    pub chop: Option<Chop>,
    /// The scope's chop, which also rounds the operands.
    scope: Option<Chop>,
    carried: Option<Chop>,
    weak: Option<DType>,
    key: u64,
    /// Infinities pass unrounded, so that a mask works in a format that has none.
    pub keeps_infinity: bool,
}

/// Whether an operation on these has nothing to convert or round, as most have not, and so needs no `Operation`.
#[inline]
pub(super) fn is_plain(operands: &[Node]) -> bool {
    let dtype = operands[0].dtype;
    let is_bare = |operand: &Node| operand.dtype == dtype && operand.weak.is_none() && operand.marks.carried.is_none();
    matches!(dtype, DType::F32 | DType::F64) && operands.iter().all(is_bare) && Settings::current().is_plain()
}

/// The chop that `operands` carry, of which there may be only one.
#[inline]
pub(super) fn carried_chop(operands: &[Node], mut found: Option<Chop>) -> Result<Option<Chop>> {
    for chop in operands.iter().filter_map(|operand| operand.marks.carried) {
        let earlier = *found.get_or_insert(chop);
        ensure!(
            earlier == chop,
            ChopMismatch,
            "the chops `{earlier}` and `{chop}` meet in one operation; use `unchopped()` on one side"
        );
    }
    Ok(found)
}

/// `dtype`, or its double-precision form if `format` does not fit.
pub(crate) fn holding(dtype: DType, format: Format) -> DType {
    match dtype.working() {
        DType::F32 if !format.fits(DType::F32) => DType::F64,
        DType::C64 if !format.fits(DType::F32) => DType::C128,
        working => working,
    }
}

/// Rounds `source`, with the given key if the chop draws, or else the stream's next.
pub(super) fn round_node(
    source: Node,
    chop: Chop,
    exact: ExactOp,
    (role, name, site): (Role, &'static str, Site),
    key: Option<u64>,
) -> Node {
    let key = if chop.rounding.is_random() || chop.flips() { key.unwrap_or_else(next_key) } else { 0 };
    let mut data =
        NodeData::moving(Op::Round(Round { chop, exact, role, key, name, site }), &source, source.levels.clone());
    data.marks.rounded = Some(chop);
    data.into()
}

/// Whether rounding by `chop` would leave every value as it is.
pub(super) fn lies_on(node: &Node, chop: Chop) -> bool {
    let is_own_format = || Chop::new(Format::of_dtype(node.dtype)).rounding(chop.rounding) == chop.without_flips();
    node.marks.rounded.is_some_and(|earlier| chop.keeps_results_of(earlier))
        || node.as_number().is_some_and(|value| chop.round(value, 0.0) == value)
        || is_own_format()
}

/// `op`, unless the hardware's result, rounded again, is provably the exact one rounded once.
pub(super) fn exactness(op: ExactOp, chop: Chop, working: DType, operands: &[Node]) -> ExactOp {
    let (format, host) = (chop.format(), Format::of_dtype(working));
    let is_hardware = Chop::new(host) == chop.without_flips();
    let (digits, spare_range) = (format.precision(), host.range_bits() - format.range_bits());
    // The theorems are Figueroa's; with the host's own range, the subnormals need a third set of digits.
    let has_margin =
        2 * digits + 2 <= host.precision() && (spare_range > 0 || (3 * digits <= host.precision() && !chop.flushes()));
    let is_innocuous = match op {
        ExactOp::Mul if 2 * digits <= host.precision() && spare_range >= 2 => true,
        ExactOp::MulAdd => false,
        _ => chop.rounding.is_nearest() && has_margin,
    };
    let is_plain = is_innocuous
        && !format.is_fixed()
        && !working.is_complex()
        && operands.iter().all(|operand| lies_on(operand, chop.sparing_infinity()));
    if is_plain || (is_hardware && !working.is_complex()) { ExactOp::Keep } else { op }
}

/// Whether two operands are the same values in the same places, whatever their dims are called.
fn is_same(a: &Node, b: &Node) -> bool {
    fn origin(node: &Node) -> (&Node, Option<&AffineMap>) {
        match &node.op {
            Op::View { map, .. } => {
                (&node.inputs[0], Some(map).filter(|map| **map != AffineMap::from_axes(0..node.levels.rank())))
            }
            _ => (node, None),
        }
    }
    match (origin(a), origin(b)) {
        ((_, map_a), (_, map_b)) if map_a != map_b => false,
        ((a, _), (b, _)) => match (&a.op, &b.op) {
            (Op::Leaf(a), Op::Leaf(b)) => (a.address, &a.strides) == (b.address, &b.strides),
            (Op::Gather, Op::Gather) => is_same(&a.inputs[0], &b.inputs[0]) && a.levels == b.levels,
            _ => a.id() == b.id(),
        },
    }
}

impl Operation {
    #[inline]
    pub fn new(name: &'static str, rule: Rule, operands: &[Node], site: Site) -> Result<Self> {
        let settings = Settings::current();
        let (common, is_weak) = common_type(operands, &settings);
        let mut dtype = match rule {
            _ if !common.is_discrete() => common,
            Rule::Float if is_weak => DType::F64,
            Rule::Float => settings.dtype(),
            _ => DType::I64,
        };
        let is_rounded = !dtype.is_discrete() && !operands.iter().all(|operand| operand.constant);
        let scope = settings.chop().filter(|_| is_rounded);
        let mut chop = carried_chop(operands, scope)?;
        scope.into_iter().for_each(|_| crate::precision::count_chopped_operation());
        let carried = chop.filter(|_| operands.iter().any(|operand| operand.marks.carried.is_some()));
        let mut weak = is_weak.then(|| settings.dtype());
        if let Some(chop) = chop {
            (dtype, weak) = (holding(dtype, chop.format()), weak.map(|default| holding(default, chop.format())));
        } else if dtype != dtype.working() {
            chop = Some(settings.narrowing(dtype));
        }
        let key = if chop.is_some_and(|chop| chop.rounding.is_random() || chop.flips()) { next_key() } else { 0 };
        Ok(Self {
            name,
            site,
            settings,
            dtype,
            working: dtype.working(),
            chop,
            scope,
            carried,
            weak,
            key,
            keeps_infinity: false,
        })
    }

    /// Widens the result of a sum whose accumulator its type cannot hold.
    #[inline]
    pub fn summing(mut self) -> Self {
        if let Some(format) =
            self.settings.accumulate().or(self.settings.products()).map(Chop::format).filter(|_| self.chop.is_none())
        {
            (self.dtype, self.weak) = (holding(self.dtype, format), self.weak.map(|default| holding(default, format)));
            self.working = self.dtype;
        }
        self
    }

    /// Whether `op` needs more than the hardware's result, rounded again.
    pub fn exactness(&self, op: ExactOp, operands: &[Node]) -> ExactOp {
        match self.chop {
            // Storage in 16 bits promises the working type's result, to the nearest.
            Some(chop)
                if self.dtype != self.dtype.working()
                    && chop.rounding == Rounding::NearestEven
                    && op != ExactOp::MulAdd =>
            {
                ExactOp::Keep
            }
            Some(chop) if op != ExactOp::Keep => exactness(op, chop, self.working, operands),
            _ => ExactOp::Keep,
        }
    }

    /// The operands in the working type, rounded if the scope says so.
    #[inline]
    pub fn operands(&self, nodes: Inputs) -> Result<Inputs> {
        if self.scope.is_none() && nodes.iter().all(|node| node.dtype == self.working) {
            return Ok(nodes);
        }
        let mut prepared = Inputs::new();
        for (position, node) in nodes.iter().enumerate() {
            let twin = nodes[..position].iter().position(|earlier| earlier.id() == node.id());
            let operand = match twin {
                Some(twin) => prepared[twin].clone(),
                None => {
                    self.operand(node, nodes.iter().position(|earlier| is_same(earlier, node)).unwrap_or(position))?
                }
            };
            prepared.push(operand);
        }
        Ok(prepared)
    }

    /// Operands with the same `number` get the same draws.
    fn operand(&self, node: &Node, number: usize) -> Result<Node> {
        let value = if node.dtype == self.working { node.clone() } else { cast(node, self.working, self.site)? };
        let is_exempt = node.constant || node.dtype.is_discrete() || node.marks.carried.is_some();
        let chop = self.scope.map(|chop| self.adjusted(chop.for_operands()));
        Ok(match chop.filter(|&chop| !is_exempt && !lies_on(&value, chop)) {
            Some(chop) => self.rounded(value, chop, ExactOp::Keep, Role::Operand, 1 + number as u64),
            None => value,
        })
    }

    fn rounded(&self, value: Node, chop: Chop, exact: ExactOp, role: Role, stream: u64) -> Node {
        round_node(value, chop, exact, (role, self.name, self.site), Some(bits_at(self.key, stream)))
    }

    fn adjusted(&self, chop: Chop) -> Chop {
        if self.keeps_infinity { chop.sparing_infinity() } else { chop }
    }

    /// Rounds `result`, which is the exact result of `exact`, and gives it the operation's type and marks.
    #[inline]
    pub fn finish(&self, result: Node, exact: ExactOp) -> Node {
        let dtype = if result.dtype.is_complex() { self.dtype.complex() } else { self.dtype.real() };
        let is_needed = |chop: &Chop| chop.flips() || exact != ExactOp::Keep || !lies_on(&result, *chop);
        self.labelled(match self.chop.map(|chop| self.adjusted(chop)).filter(is_needed) {
            _ if result.dtype.is_discrete() => result,
            Some(chop) => self.rounded(result, chop, exact, Role::Result, 0).with(|data| data.dtype = dtype),
            None if result.dtype == dtype => result,
            None => exactly(&result, dtype),
        })
    }

    /// Gives the result the operation's weakness, and the chop that its operands carry.
    #[inline]
    pub fn labelled(&self, result: Node) -> Node {
        let carried = self.carried.filter(|_| !result.dtype.is_discrete());
        if (result.weak, result.marks.carried) == (self.weak, carried) {
            return result;
        }
        result.relabel(|data| (data.weak, data.marks.carried) = (self.weak, carried))
    }

    /// Builds a composition on prepared operands, with the chop off inside, and rounds its result once.
    pub fn compose(&self, operands: Inputs, body: impl FnOnce(&[Expr]) -> Result<Expr>) -> Result<Node> {
        let bare = |node: Node| match (node.weak, node.marks.carried) {
            (None, None) => Expr::from(node),
            _ => node.relabel(|data| (data.weak, data.marks.carried) = (None, None)).into(),
        };
        let operands: smallvec::SmallVec<[Expr; 3]> = operands.into_iter().map(bare).collect();
        let scope = self.settings.inside_composition().enter();
        let result = body(&operands)?.into_node()?;
        drop(scope);
        Ok(self.finish(result, ExactOp::Keep))
    }
}

/// `source` as `dtype`: to the nearest for `F32` and `C64`, and otherwise values that it holds already.
#[inline]
pub(super) fn exactly(source: &Node, dtype: DType) -> Node {
    if source.dtype == dtype {
        return source.clone();
    }
    Node::from(NodeData::moving(Op::Cast, source, source.levels.clone())).with(|data| data.dtype = dtype)
}
