//! The operations that a derivative adds. They are written like any other, so the rules of rounding apply to them.

use crate::dim::Dim;
use crate::dtype::DType;
use crate::formula::Formula;
use crate::graph::{AxisList, Combine, Context, Elementwise, Identity, Inputs, Kind, Node, Operation, only, written};
use crate::precision::Policy;
use crate::tensor::Levels;

/// Writes operations whose results are parts of the gradient of one value.
#[derive(Clone, Copy)]
pub(crate) struct Arithmetic {
    pub context: Context,
    /// The type of that gradient.
    pub dtype: DType,
    /// Whether the value is inside an operation, so that its gradient is not rounded.
    pub is_inner: bool,
    /// Whether that value is a factor of a matrix product, so that its gradient is one too.
    pub is_factor: bool,
}

/// The type of the gradient of a value of `dtype`: the same, unless the chop needs more than `F32` has.
pub(crate) fn gradient_type(dtype: DType, settings: &Policy) -> DType {
    settings.chop().filter(|_| !dtype.is_half()).map_or(dtype, |chop| chop.format().held_by(dtype))
}

/// A gradient as the operand of a formula.
pub(super) fn entered(values: &Formula) -> Formula {
    Formula::from(values.alias(Identity::Label).with(|data| data.is_inner = true)).to(values.dtype.working())
}

/// `values` where `condition` holds, and exactly 0 elsewhere.
pub(super) fn only_where(condition: &Formula, values: &Formula) -> Formula {
    as_moved(condition.select(values, 0), values)
}

/// A formula that only moves `source`, and so is no more inside an operation than that is.
pub(super) fn as_moved(moved: Formula, source: &Formula) -> Formula {
    if moved.is_inner == source.is_inner {
        return moved;
    }
    moved.into_node().relabel(|data| data.is_inner = source.is_inner).into()
}

impl Arithmetic {
    pub fn new(context: Context, value_type: DType, is_inner: bool) -> Self {
        Self { context, dtype: gradient_type(value_type, &context.settings), is_inner, is_factor: false }
    }

    fn write(&self, kind: Kind, axes: AxisList, inputs: Inputs, levels: Levels) -> Formula {
        let floats = inputs.iter().map(|input| input.dtype).filter(|dtype| !dtype.is_discrete());
        let mut working = floats.fold(self.dtype, DType::promote).working();
        let mut dtype = if self.is_inner { working } else { self.dtype };
        if let Some(chop) = self.context.settings.chop() {
            (working, dtype) = (chop.format().held_by(working), chop.format().held_by(dtype));
        }
        let mut data = written(Operation::new(kind, working, self.context).along(axes), inputs, levels, dtype);
        (data.is_inner, data.constant) = (self.is_inner, false);
        Node::from(data).into()
    }

    pub fn map(&self, op: Elementwise, operands: &[&Formula]) -> Formula {
        self.elementwise(Kind::Map(op), operands)
    }

    /// The sum over `dims` of a gradient times the other factor of a matrix product.
    pub fn matrix_product(&self, gradient: &Formula, other: &Formula, dims: &[Dim]) -> Formula {
        let dims = if dims.is_empty() { &[Dim::fresh(1)] } else { dims };
        let [gradient, other] = [gradient, other].map(|factor| factor.expand(dims));
        let is_complex = gradient.dtype.is_complex() || other.dtype.is_complex();
        let own = Self { dtype: if is_complex { self.dtype.complex() } else { self.dtype }, ..*self };
        let pair = Self { is_inner: false, ..own };
        own.sum(pair.elementwise(Kind::factors(&gradient.levels, &other.levels), &[&gradient, &other]), dims)
    }

    fn elementwise(&self, kind: Kind, operands: &[&Formula]) -> Formula {
        let mut levels = Levels::default();
        for dim in operands.iter().flat_map(|operand| &operand.levels.dims) {
            levels.include(dim);
        }
        self.write(kind, AxisList::new(), operands.iter().map(|operand| operand.node()).collect(), levels)
    }

    pub fn sum(&self, values: Formula, dims: &[Dim]) -> Formula {
        if dims.is_empty() {
            return values;
        }
        let values = values.expand(dims);
        let axes = values.axes(dims);
        let levels = values.levels.without(&axes);
        self.write(Kind::Reduce(Combine::Sum), axes, only(values.node()), levels)
    }

    pub fn cumsum(&self, values: &Formula, dim: &Dim) -> Formula {
        let values = values.expand(std::slice::from_ref(dim));
        let axes = values.axes(std::slice::from_ref(dim));
        self.write(Kind::Scan(Combine::Sum), axes, only(values.node()), values.levels.clone())
    }

    /// Zeros over `levels`, with `values` added at the `indices` of its positional axes.
    pub fn scatter(&self, levels: Levels, values: &Formula, indices: &[Formula]) -> Formula {
        let zeros = Formula::number(0.0, values.dtype.working()).spread(&levels);
        let inputs = [&zeros, values].into_iter().chain(indices).map(Formula::node).collect();
        self.write(Kind::Scatter(Elementwise::Add), AxisList::new(), inputs, levels)
    }

    /// `values` as a result: rounded, whatever is known of them.
    pub fn result(&self, values: &Formula) -> Formula {
        self.narrowed(self.write(Kind::Result, AxisList::new(), only(values.node()), values.levels.clone()))
    }

    /// `values` as a part of the gradient: rounded if they come from inside an operation, and in its type.
    pub fn finish(&self, values: Formula) -> Formula {
        let values = if self.dtype.is_complex() { values } else { as_moved(values.re(), &values) };
        match self.is_inner {
            true if values.dtype.is_complex() == self.dtype.is_complex() => values,
            true => entered(&values).to(self.dtype.working()),
            false if values.is_inner => self.result(&values),
            // A gradient has one value, so no later sum may absorb its rounding.
            false if values.is_product() => self.narrowed(values.alias(Identity::Label).into()),
            false => self.narrowed(values),
        }
    }

    fn narrowed(&self, values: Formula) -> Formula {
        if values.dtype == self.dtype || self.is_inner {
            return values;
        }
        let operation = Operation::new(Kind::Convert, values.dtype, self.context);
        Node::from(written(operation, only(values.node()), values.levels.clone(), self.dtype)).into()
    }
}
