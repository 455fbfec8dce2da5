//! A formula, and its elementwise operations.

use std::ops::{Add, BitAnd, BitOr, Deref, Div, Mul, Neg, Not, Sub};

use crate::dtype::DType;
use crate::format::{Chop, ExactOp, Format};
use crate::graph::{Draws, Elementwise, Inputs, Node, NodeData, Op, Role, Round, Rule, only, with_operations};
use crate::tensor::Levels;

/// A node to compute with. Its dims have sizes, and its positional axes broadcast with those that it meets.
#[derive(Clone)]
pub(crate) struct Formula {
    node: Node,
    /// Made of Rust numbers alone, so that it takes the type of what it meets.
    is_loose: bool,
}

macro_rules! methods {
    (methods { $($op:ident $method:ident($($operand:ident),*) $rule:ident $doc:literal;)* } operators $operators:tt) => {$(
        #[allow(dead_code, clippy::cloned_ref_to_slice_refs, reason = "the table makes one for every operation")]
        pub fn $method(&self $(, $operand: impl Into<Self>)*) -> Self {
            Self::map(Elementwise::$op, &[self.clone() $(, $operand.into())*])
        }
    )*};
}

impl Formula {
    with_operations!(methods);

    /// A primitive that is inside some operation.
    pub fn primitive(op: Op, inputs: Inputs, levels: Levels, dtype: DType) -> Self {
        let mut data = NodeData::new(op, inputs, levels, dtype);
        data.is_inner = true;
        Node::from(data).into()
    }

    pub fn number(value: f64, dtype: DType) -> Self {
        if dtype.is_complex() {
            return Self::number(value, dtype.real()).with_imaginary(0);
        }
        let bits = if dtype.is_discrete() { value as i64 as u64 } else { value.to_bits() };
        Self::primitive(Op::Number(bits), Inputs::new(), Levels::default(), dtype)
    }

    pub fn node(&self) -> Node {
        self.node.clone()
    }

    pub fn into_node(self) -> Node {
        self.node
    }

    fn joining(op: Elementwise, inputs: Inputs, dtype: DType) -> Self {
        let mut levels = inputs[0].levels.clone();
        for input in &inputs[1..] {
            levels.join(&input.levels.dims, &input.levels.shape).expect("the operands of a formula broadcast");
        }
        Self::primitive(Op::Map(op), inputs, levels, dtype)
    }

    /// The operands in the type that holds them all, and whether they are all loose.
    fn unified(operands: &[Self]) -> (Inputs, bool) {
        let firm = operands.iter().filter(|operand| !operand.is_loose).map(|operand| operand.dtype);
        let dtype = firm.reduce(DType::promote);
        (operands.iter().map(|operand| operand.to(dtype.unwrap_or(DType::F64)).node).collect(), dtype.is_none())
    }

    pub fn map(op: Elementwise, operands: &[Self]) -> Self {
        use Elementwise::*;
        // A real factor has no imaginary zero to turn an infinity into a NaN, or to change the sign of a zero.
        match (op, operands) {
            (Mul | Div, [z, real]) | (Mul, [real, z]) if z.dtype.is_complex() && !real.dtype.is_complex() => {
                return z.by_parts(|part| Self::map(op, &[part, real.clone()]));
            }
            _ => {}
        }
        let (inputs, is_loose) = Self::unified(operands);
        let dtype = inputs[0].dtype;
        if op.rule() != Rule::Test {
            let dtype = match op {
                Complex => dtype.complex(),
                Abs => dtype.real(),
                _ => dtype,
            };
            return Self { is_loose, ..Self::joining(op, inputs, dtype) };
        }
        if !dtype.is_complex() {
            return Self::joining(op, inputs, DType::Bool);
        }
        let [re, im] = [Self::re, Self::im].map(|part| {
            let parts: Vec<Self> = inputs.iter().map(|z| part(&z.into())).collect();
            Self::map(op, &parts)
        });
        if matches!(op, Eq | IsFinite) { re & im } else { re | im }
    }

    /// `if self { yes } else { no }`.
    pub fn select(&self, yes: impl Into<Self>, no: impl Into<Self>) -> Self {
        let (mut inputs, is_loose) = Self::unified(&[yes.into(), no.into()]);
        let dtype = inputs[0].dtype;
        inputs.insert(0, self.node());
        Self { is_loose, ..Self::joining(Elementwise::Select, inputs, dtype) }
    }

    pub fn pow(&self, exponent: impl Into<Self>) -> Self {
        Self::map(Elementwise::Pow, &[self.clone(), exponent.into()])
    }

    pub fn copysign(&self, sign: &Self) -> Self {
        Self::map(Elementwise::CopySign, &[self.clone(), sign.clone()])
    }

    pub fn square(&self) -> Self {
        self * self
    }

    pub fn recip(&self) -> Self {
        1.0 / self
    }

    pub fn clamp(&self, low: impl Into<Self>, high: impl Into<Self>) -> Self {
        self.maximum(low).minimum(high)
    }

    /// `self + im·i`.
    pub fn with_imaginary(&self, im: impl Into<Self>) -> Self {
        Self { is_loose: false, ..Self::map(Elementwise::Complex, &[self.clone(), im.into()]) }
    }

    fn part(&self, op: Elementwise) -> Self {
        Self::joining(op, only(self.node()), self.dtype.real()).known_as(self.marks.rounded)
    }

    pub fn re(&self) -> Self {
        if self.dtype.is_complex() { self.part(Elementwise::Re) } else { self.clone() }
    }

    pub fn im(&self) -> Self {
        if self.dtype.is_complex() { self.part(Elementwise::Im) } else { Self::number(0.0, self.dtype) }
    }

    pub fn conj(&self) -> Self {
        if self.dtype.is_complex() { Self::map(Elementwise::Conj, std::slice::from_ref(self)) } else { self.clone() }
    }

    /// `each` of a real value, or of both parts of a complex one.
    pub fn by_parts(&self, each: impl Fn(Self) -> Self) -> Self {
        if self.dtype.is_complex() { each(self.re()).with_imaginary(each(self.im())) } else { each(self.clone()) }
    }

    /// To the nearest for `F32` and `C64`, and otherwise values that `dtype` holds already. Complex stays complex.
    pub fn to(&self, dtype: DType) -> Self {
        let from = self.dtype;
        if let (true, Some(value)) = (self.is_loose, self.as_number()) {
            return Self::number(value, dtype);
        }
        if from == dtype {
            return self.node().into();
        }
        let survives = |chop: &Chop| !dtype.is_discrete() && chop.format().fits(dtype);
        let own_format = (from.is_half() || from.real() == DType::F32).then(|| Chop::new(Format::of_dtype(from)));
        let rounded = self.marks.rounded.or(own_format).filter(survives);
        Self::primitive(Op::Cast, only(self.node()), self.levels.clone(), dtype).known_as(rounded)
    }

    /// In the double-precision form of its type.
    pub fn wide(&self) -> Self {
        self.to(self.dtype.wide())
    }

    /// The same values, known to be results of this chop.
    pub fn known_as(self, rounded: Option<Chop>) -> Self {
        if self.marks.rounded == rounded {
            return self;
        }
        self.node.relabel(|data| data.marks.rounded = rounded).into()
    }

    /// Rounded, and then of `dtype`, which holds the format.
    pub fn rounded(&self, round: Round, dtype: DType) -> Self {
        Self::primitive(Op::Round(round), only(self.node()), self.levels.clone(), dtype).known_as(Some(round.chop))
    }

    /// Rounded as a step of a formula, by a chop that draws nothing. Unless `exact` is `Keep`, this is that operation.
    pub fn snapped(&self, chop: Chop, exact: ExactOp) -> Self {
        self.rounded(Round { chop, exact, draws: Draws::default(), role: Role::Internal }, self.dtype)
    }
}

impl Deref for Formula {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.node
    }
}

impl From<Node> for Formula {
    fn from(node: Node) -> Self {
        Self { node, is_loose: false }
    }
}

impl From<&Node> for Formula {
    fn from(node: &Node) -> Self {
        node.clone().into()
    }
}

impl From<&Self> for Formula {
    fn from(formula: &Self) -> Self {
        formula.clone()
    }
}

impl From<f64> for Formula {
    fn from(value: f64) -> Self {
        Self { is_loose: true, ..Self::number(value, DType::F64) }
    }
}

impl From<i32> for Formula {
    fn from(value: i32) -> Self {
        f64::from(value).into()
    }
}

macro_rules! operators {
    ($type:ty) => {
        operators!($type: Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, BitAnd bitand Minimum, BitOr bitor Maximum);

        impl Neg for $type {
            type Output = Formula;

            fn neg(self) -> Formula {
                Formula::map(Elementwise::Neg, &[self.into()])
            }
        }

        impl Not for $type {
            type Output = Formula;

            fn not(self) -> Formula {
                Formula::map(Elementwise::Eq, &[0.into(), self.into()])
            }
        }
    };
    ($type:ty: $($trait:ident $method:ident $op:ident),*) => {$(
        impl<R: Into<Formula>> $trait<R> for $type {
            type Output = Formula;

            fn $method(self, other: R) -> Formula {
                Formula::map(Elementwise::$op, &[self.into(), other.into()])
            }
        }

        impl $trait<$type> for f64 {
            type Output = Formula;

            fn $method(self, other: $type) -> Formula {
                Formula::map(Elementwise::$op, &[self.into(), other.into()])
            }
        }
    )*};
}

operators!(Formula);
operators!(&Formula);
