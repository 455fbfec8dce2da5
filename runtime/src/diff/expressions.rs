//! Derivatives as expressions.

use std::sync::Arc;

use super::reverse;
use crate::compile::Trace;
use crate::cpu::{Original, evaluate_derived};
use crate::dtype::DType;
use crate::error::{Result, Site, blaming, ensure};
use crate::expr::{Expr, IntoExpr, Value, evaluate_all, settle};
use crate::graph::{Context, Hook, Identity, Node, Op};
use crate::sealed::Sealed;
use crate::tensor::Tensor;

/// Derivatives that are expressions like any other: they fuse, can be audited, and can be differentiated again.
///
/// Their arithmetic runs under the scope around the call. The gradient of a real loss in a complex value `z` is
/// `dL/d(re z) + i dL/d(im z)`.
///
/// ```
/// # use dimprec::prelude::*;
/// let (w, v) = (tensor![1.0, 2.0].variable(), tensor![1.0, 0.0]);
/// let gradient = w.pow(3).sum(0).gradient(&w);
/// let hessian_times_v = (&gradient * v).sum(0).gradient(&w);
/// assert_eq!(gradient.eval()?.to_vec::<f32>()?, [3.0, 12.0]);
/// assert_eq!(hessian_times_v.eval()?.to_vec::<f32>()?, [6.0, 0.0]);
/// # Ok::<(), Error>(())
/// ```
pub trait Derivatives: Value {
    /// The same values, with an identity that derivatives can be taken with respect to. Its clones share it.
    #[track_caller]
    fn variable(&self) -> Expr {
        self.expr()
            .then(|node, _| Ok(differentiable(node)?.alias(Identity::Variable).with(|data| data.constant = false)))
    }

    /// The gradient of this real loss, with the levels of `variable`. It is 0 if the loss does not depend on that.
    ///
    /// A loss that carries a dim gives a gradient for each entry of it.
    #[track_caller]
    fn gradient(&self, variable: impl IntoExpr) -> Expr {
        let [gradient] = self.gradients([variable.into_expr()]);
        gradient
    }

    /// The gradients in several variables, from one backward pass. Evaluate them together to share its work.
    ///
    /// ```
    /// # use dimprec::prelude::*;
    /// let (w, b) = (tensor![3.0].variable(), tensor![1.0].variable());
    /// let [by_w, by_b] = (&w * 2 + &b).square().sum(0).gradients([&w, &b]);
    /// let (by_w, by_b) = dims!((by_w, by_b))?;
    /// assert_eq!((by_w.item::<f32>()?, by_b.item::<f32>()?), (28.0, 14.0));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    fn gradients<V: Variables>(&self, variables: V) -> V::Gradients {
        let site = Site::caller();
        variables.map_all(|variables| gradients(self.expr(), variables, site))
    }

    /// How these values change as `variable` moves along `direction`, which is forward mode.
    ///
    /// ```
    /// # use dimprec::prelude::*;
    /// let x = tensor![1.0, 2.0].variable();
    /// let change = x.square().cumsum(0).tangent(&x, tensor![1.0, 0.5]);
    /// assert_eq!(change.eval()?.to_vec::<f32>()?, [2.0, 4.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    fn tangent(&self, variable: impl IntoExpr, direction: impl IntoExpr) -> Expr {
        Expr::build([self.expr(), variable.into_expr(), direction.into_expr()], |nodes, site| {
            let output = differentiable(nodes[0].clone())?;
            reverse::tangent(&output, &as_variable(nodes[1].clone())?, &nodes[2], Context::here(site))
        })
    }

    /// The same values, whose gradient goes through `hook` on its way back. A tangent passes as it is.
    ///
    /// ```
    /// # use dimprec::prelude::*;
    /// let x = tensor![1.0].variable();
    /// let y = x.on_backward(|gradient: Expr| gradient.round_to(Format::E5M2));
    /// assert_eq!((y * 1.1).sum(0).gradient(&x).eval()?.item::<f32>()?, 1.0);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    fn on_backward<T: IntoExpr>(&self, hook: impl Fn(Expr) -> T + Send + Sync + 'static) -> Expr {
        let hook = Hook(Arc::new(move |gradient: Node| hook(gradient.into()).into_expr().into_node()));
        self.expr().then(|node, _| Ok(node.alias(Identity::Hook(hook))))
    }
}

impl<T: Value> Derivatives for T {}

/// An array of variables, which gives an array of gradients; or a slice or `Vec` of them, which gives a `Vec`.
#[diagnostic::on_unimplemented(message = "`{Self}` is not an array, slice or `Vec` of variables")]
pub trait Variables: Sealed {
    /// One `Expr` for each variable.
    type Gradients;

    #[doc(hidden)]
    fn map_all(self, all: impl FnOnce(Vec<Expr>) -> Vec<Expr>) -> Self::Gradients;
}

impl<T: IntoExpr, const N: usize> Variables for [T; N] {
    type Gradients = [Expr; N];

    fn map_all(self, all: impl FnOnce(Vec<Expr>) -> Vec<Expr>) -> [Expr; N] {
        let gradients = all(self.into_iter().map(T::into_expr).collect());
        std::array::from_fn(|number| gradients[number].clone())
    }
}

macro_rules! lists {
    ($($type:ty),*) => {$(
        impl<T: Clone + IntoExpr> Variables for $type {
            type Gradients = Vec<Expr>;

            fn map_all(self, all: impl FnOnce(Vec<Expr>) -> Vec<Expr>) -> Vec<Expr> {
                all(self.iter().cloned().map(T::into_expr).collect())
            }
        }
    )*};
}

lists!(&[T], &Vec<T>, Vec<T>);

fn as_variable(node: Node) -> Result<Node> {
    ensure!(
        matches!(node.op, Op::Alias(Identity::Variable)),
        Invalid,
        "a derivative is taken with respect to a variable; make one with `variable()`, and compute the loss from that"
    );
    Ok(node)
}

fn differentiable(node: Node) -> Result<Node> {
    let dtype = node.dtype;
    ensure!(!dtype.is_discrete(), DType, "{dtype} values have no derivative; convert them to a float with `to`");
    Ok(settle(node))
}

fn gradients(loss: Expr, variables: Vec<Expr>, site: Site) -> Vec<Expr> {
    let count = variables.len();
    let computed = loss.into_node().and_then(|loss| {
        let nodes = variables.into_iter().map(Expr::into_node).collect::<Result<Vec<_>>>()?;
        let checked = nodes.into_iter().map(as_variable).collect::<Result<Vec<_>>>();
        let gradients =
            checked.and_then(|nodes| reverse::gradients(&differentiable(loss)?, &nodes, Context::here(site)));
        gradients.map_err(|error| error.at(site))
    });
    match computed {
        Ok(gradients) => gradients.into_iter().map(Expr::from).collect(),
        Err(error) => vec![Expr::of(Err(error)); count],
    }
}

/// The value of a loss, and its gradient with respect to each input.
///
/// A loss that carries a dim gives a gradient for each entry of it. What `loss` captures is constant.
///
/// ```
/// # use dimprec::prelude::*;
/// let w = tensor![1.0, 2.0];
/// let (loss, gradients) = grad(|x: &[Expr]| expr!(|i| (x[0][i] * x[0][i]).sum(i)), &[&w])?;
/// assert_eq!(loss.item::<f32>()?, 5.0);
/// assert_eq!(gradients[0].to_vec::<f32>()?, [2.0, 4.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If the loss fails or has more than one value, or an input is of integers or `bool`s.
#[track_caller]
pub fn grad<T: IntoExpr>(loss: impl FnOnce(&[Expr]) -> T, inputs: &[&Tensor]) -> Result<(Tensor, Vec<Tensor>)> {
    let context = Context::here(Site::caller());
    blaming(|| {
        let trace = Trace::of_variables(|inputs| vec![loss(inputs).into_expr()], inputs)?;
        let (loss, variables) = (&trace.outputs[0], &trace.inputs);
        let with_loss = |others: Vec<Node>| -> Vec<Node> { [loss.clone()].into_iter().chain(others).collect() };
        let derive = || Ok(with_loss(reverse::gradients(loss, variables, context)?.into_iter().map(settle).collect()));
        // Only the gradients of one loss have the levels of their variables, and one that draws is never the same twice.
        let mut tensors = if loss.levels.dims.is_empty() && !context.settings.draws() {
            let first_serial = variables.first().map_or(u64::MAX, |variable| variable.serial);
            let roots = &with_loss(variables.clone());
            let forward = Original { roots, frame: trace.frame, borrowed: inputs, first_serial };
            evaluate_derived(&forward, (context.settings, DType::current(), context.site.identity()), derive)?
        } else {
            evaluate_all(derive()?.into_iter().map(Expr::from), &[trace.frame])?
        };
        Ok((tensors.remove(0), tensors))
    })
}
