//! Hands an `Expr` to a Rust function, with a message of our own if its parameter has another type.
//!
//! `When` is unknown until after the call, so the parameter's type is settled first. If the function is generic and
//! leaves it open, the one implementation then makes it `Expr`.

use std::marker::PhantomData;

use crate::expr::Expr;

#[diagnostic::on_unimplemented(
    message = "this argument is passed as an `Expr`, but the function takes `{Parameter}`",
    label = "an `Expr`",
    note = "have the function take `Expr`, which is cheap to clone; or `&Tensor`, and write `&` before the argument",
    note = "a whole tensor `a` is passed as an `Expr` by `a[...]`, and plain Rust by `{{ }}`"
)]
pub trait Passes<Parameter> {
    fn pass(expr: Expr) -> Parameter;
}

impl Passes<Expr> for () {
    #[inline]
    fn pass(expr: Expr) -> Expr {
        expr
    }
}

pub struct Passing<When>(PhantomData<When>);

impl<When> Passing<When> {
    #[expect(clippy::new_without_default, reason = "only the macros make one")]
    pub fn new() -> Self {
        Self(PhantomData)
    }

    #[inline]
    pub fn pass<Parameter>(&self, expr: Expr) -> Parameter
    where
        When: Passes<Parameter>,
    {
        When::pass(expr)
    }
}

impl Passing<()> {
    pub fn end(self) {}
}
