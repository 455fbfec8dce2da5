//! A program as data: its inputs, and a function of them.

use dimprec::prelude::*;

use crate::input::Input;

pub type Function = Box<dyn Fn(&[Expr]) -> Vec<Expr>>;
pub type Statements = Box<dyn Fn(&mut [Tensor]) -> Result<Vec<Tensor>>>;

pub enum Body {
    /// Expressions, evaluated together.
    Expressions(Function),
    /// A loss and its gradients in the first `varied` inputs.
    Gradient { loss: Function, varied: usize },
    /// Statements, which may write to the inputs.
    Statements(Statements),
}

pub struct Program {
    pub inputs: Vec<Input>,
    pub body: Body,
    /// The work grows as this power of the size.
    pub degree: u8,
    /// Whether the program also means something on integers.
    pub takes_integers: bool,
}

/// What `expr!` gives.
pub trait Results {
    fn into_vec(self) -> Vec<Expr>;
}

impl Results for Expr {
    fn into_vec(self) -> Vec<Expr> {
        vec![self]
    }
}

impl Results for (Expr, Expr) {
    fn into_vec(self) -> Vec<Expr> {
        vec![self.0, self.1]
    }
}

impl Results for (Expr, Expr, Expr) {
    fn into_vec(self) -> Vec<Expr> {
        vec![self.0, self.1, self.2]
    }
}

impl Results for (Expr, Expr, Expr, Expr) {
    fn into_vec(self) -> Vec<Expr> {
        vec![self.0, self.1, self.2, self.3]
    }
}

/// Zeros to add `values` into: they have its dtype, and any batch dim that it carries.
pub fn zeros_for(values: &Tensor, shape: &[usize]) -> Result<Tensor> {
    let zeros = values.dtype().zeros(shape)?;
    if values.dims().is_empty() { Ok(zeros) } else { zeros.expand(values.dims()).eval() }
}

const ONE_FOR_EACH: &str = "a body gets one value for each input";

fn boxed<const N: usize, R: Results>(body: impl Fn(&[Expr; N]) -> R + 'static) -> Function {
    Box::new(move |inputs| body(inputs.try_into().expect(ONE_FOR_EACH)).into_vec())
}

impl Program {
    fn of(inputs: &[Input], body: Body) -> Self {
        Self { inputs: inputs.to_vec(), body, degree: 1, takes_integers: false }
    }

    pub fn new<const N: usize, R: Results>(inputs: [Input; N], body: impl Fn(&[Expr; N]) -> R + 'static) -> Self {
        Self::of(&inputs, Body::Expressions(boxed(body)))
    }

    pub fn gradient<const N: usize>(
        varied: usize,
        inputs: [Input; N],
        loss: impl Fn(&[Expr; N]) -> Expr + 'static,
    ) -> Self {
        Self::of(&inputs, Body::Gradient { loss: boxed(loss), varied })
    }

    pub fn statements<const N: usize>(
        inputs: [Input; N],
        body: impl Fn(&mut [Tensor; N]) -> Result<Tensor> + 'static,
    ) -> Self {
        let body = move |inputs: &mut [Tensor]| Ok(vec![body(inputs.try_into().expect(ONE_FOR_EACH))?]);
        Self::of(&inputs, Body::Statements(Box::new(body)))
    }

    pub fn of_degree(self, degree: u8) -> Self {
        Self { degree, ..self }
    }

    pub fn also_on_integers(self) -> Self {
        Self { takes_integers: true, ..self }
    }

    pub fn draw_inputs(&self) -> Result<Vec<Tensor>> {
        prec!(seed = 0 => self.inputs.iter().map(Input::draw).collect())
    }
}

impl Body {
    pub fn run(&self, inputs: &mut [Tensor]) -> Result<Vec<Tensor>> {
        match self {
            Self::Expressions(body) => dimprec::Frame::new().eval(body(&Vec::from_iter(inputs.iter().map(Expr::from)))),
            Self::Gradient { loss, varied } => {
                let (varied, fixed) = inputs.split_at(*varied);
                let of_varied = |varied: &[Expr]| {
                    loss(&Vec::from_iter(varied.iter().cloned().chain(fixed.iter().map(Expr::from)))).remove(0)
                };
                let (value, mut results) = grad(of_varied, &Vec::from_iter(varied))?;
                results.insert(0, value);
                Ok(results)
            }
            Self::Statements(body) => body(inputs),
        }
    }
}

/// A program by name, with its small size and any large one.
#[derive(Clone, Copy)]
pub struct Entry {
    pub name: &'static str,
    pub at_size: fn(usize) -> Program,
    pub sizes: &'static [usize],
    pub group: Group,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Group {
    Open,
    /// Nobody tunes to these, so they show how a program that is new to the library fares.
    HeldBack,
    /// Loops of tiny steps.
    Loop,
}

impl Group {
    pub fn name(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::HeldBack => "held-back",
            Self::Loop => "loop",
        }
    }
}

/// Lists a family's programs, each with its group and its sizes.
macro_rules! family {
    ($($group:ident $name:ident $sizes:expr,)*) => {
        pub const PROGRAMS: &[$crate::program::Entry] = &[$($crate::program::Entry {
            name: stringify!($name),
            at_size: $name,
            sizes: &$sizes,
            group: $crate::program::Group::$group,
        }),*];
    };
}

pub(crate) use family;
