//! What the macros expand to. This is not public API.

#![allow(missing_docs)]

#[path = "expansion/numbers.rs"]
mod numbers;
#[path = "expansion/passing.rs"]
mod passing;

pub use dimprec_macros::{declare, dims, expr, prec};
pub use numbers::Given;
pub use passing::Passing;

use crate::convert::{Axes, Integer, IntoExpr, Outputs, Parts, Source};
use crate::error::{Site, blaming, error};
use crate::expr::{Assignment, for_tuples};
pub use crate::expr::{literal, range};
pub use crate::precision::{Change, Literal};
use crate::{Assign, Dim, DimList, Error, Expr, Frame, Item, Result};

/// The traits whose methods a body calls. A method call can take the user's span, and so blame their line.
pub mod methods {
    pub use std::ops::{Add as _, BitAnd as _, BitOr as _, Div as _, Mul as _, Neg as _, Not as _, Rem as _, Sub as _};

    pub use super::numbers::{GivenAxes as _, GivenNumber as _, NumberMethods as _};
    pub use super::{Functions as _, HoldsExprs as _, HoldsNoExpr as _};
    pub use crate::expr::{OtherNames as _, Target as _};
    pub use crate::{
        Derivatives as _, Math as _, Positional as _, Reductions as _, Roundings as _, Sequences as _, Structure as _,
    };
}

/// A dim of a header if it `infers` its size, and otherwise a long-lived one. A negative size is too large.
pub fn dim(name: &'static str, size: Option<i64>, infers: bool) -> Dim {
    Dim::make(name.into(), size.map(|size| usize::try_from(size).unwrap_or(usize::MAX)), infers)
}

pub fn integer(value: impl Integer) -> i64 {
    value.saturated()
}

pub fn axes<'a>(axes: &'a [&'a dyn Axes]) -> &'a [&'a dyn Axes] {
    axes
}

macro_rules! functions {
    ($($name:ident($frame:tt $(, $argument:ident: $type:ty)*) -> $result:ty = $body:expr;)*) => {
        /// The functions of the language, as methods of a body's frame.
        pub trait Functions {
            $(#[track_caller] fn $name(&self $(, $argument: $type)*) -> $result;)*
        }

        impl Functions for Frame<'_> {$(
            fn $name(&self $(, $argument: $type)*) -> $result {
                let $frame = self;
                $body
            }
        )*}
    };
}

functions! {
    local(_, value: &impl Source) -> Expr = value.into_expr();
    size(_, dims: impl Axes) -> Expr = crate::size(dims);
    complex(_, re: Expr, im: Expr) -> Expr = crate::complex(re, im);
    polar(_, r: Expr, theta: Expr) -> Expr = crate::polar(r, theta);
    cat(_, parts: impl Parts, into: impl Axes) -> Expr = crate::cat(parts, into);
    stack(_, parts: impl Parts, into: impl Axes) -> Expr = crate::stack(parts, into);
    einsum(_, spec: impl AsRef<str>, operands: impl Parts) -> Expr = crate::einsum(spec.as_ref(), operands);
    wrap(_, index: Expr) -> Item = crate::wrap(index);
    clamp(_, index: Expr) -> Item = crate::clamp(index);
    pad(_, index: Expr) -> Item = crate::pad(index);
    pack(_, dims: &[&dyn Axes]) -> Item = crate::expr::pack(dims);
    computed(frame, index: Expr) -> Item = Item::from_expr(index, frame);
    assignment(_, chain: Vec<Vec<Item>>, operator: Assign, value: Expr) -> Assignment = Assignment::new(chain, operator, value);
}

/// The value of a `let`. It has one value, so no sum may absorb its rounding.
pub fn named(expr: Expr) -> Expr {
    expr.named()
}

/// An `Expr`, or a tuple of them, that a `let` binds.
pub trait HoldsExprs: Sized {
    #[must_use]
    fn dimprec_named(self) -> Self;

    fn dimprec_naming(&self) -> NameEach {
        NameEach
    }
}

impl HoldsExprs for Expr {
    fn dimprec_named(self) -> Self {
        named(self)
    }
}

macro_rules! tuples_of_exprs {
    ($($name:ident $index:tt),+) => {
        impl<$($name: HoldsExprs),+> HoldsExprs for ($($name,)+) {
            fn dimprec_named(self) -> Self {
                ($(self.$index.dimprec_named(),)+)
            }
        }
    };
}

for_tuples!(tuples_of_exprs);

/// Anything else that a `let` binds. Its method takes one more reference, so Rust tries it second.
pub trait HoldsNoExpr {
    fn dimprec_naming(&self) -> NameNothing {
        NameNothing
    }
}

impl<T> HoldsNoExpr for &T {}

pub struct NameEach;

impl NameEach {
    pub fn apply<T: HoldsExprs>(self, value: T) -> T {
        value.dimprec_named()
    }
}

pub struct NameNothing;

impl NameNothing {
    pub fn apply<T>(self, value: T) -> T {
        value
    }
}

/// Ends a body: infers the size of each header dim that has none.
#[track_caller]
pub fn settle(dims: &[&Dim]) -> Result<()> {
    blaming(|| dims.iter().try_for_each(|dim| dim.settle()))
}

/// Ends a body whose results must not carry the header's dims out of it.
#[track_caller]
pub fn finish<T: Results>(results: T, dims: &[&Dim], lists: &[&DimList]) -> T {
    let site = Site::caller();
    results.map(&mut |result| finish_one(result, dims, lists, site))
}

fn finish_one(result: Expr, dims: &[&Dim], lists: &[&DimList], site: Site) -> Expr {
    Expr::of(result.into_node().and_then(|node| {
        dims.iter().try_for_each(|dim| dim.settle()).map_err(|error| error.at(site))?;
        let is_own =
            |dim: &&Dim| dims.contains(dim) || lists.iter().any(|list| list.dims().unwrap_or_default().contains(dim));
        match node.levels.dims.iter().find(is_own) {
            Some(dim) => {
                Err(error!(ExtraDim, "the result still carries `{dim}`; sum over `{dim}` or add it to `order`")
                    .at(site))
            }
            None => Ok(node),
        }
    }))
}

/// An `Expr`, or a tuple of them.
#[diagnostic::on_unimplemented(message = "the result of a body must be an expression, or a tuple of up to 12")]
pub trait Results: Outputs {
    #[must_use]
    fn map(self, each: &mut dyn FnMut(Expr) -> Expr) -> Self;

    fn failed(error: &Error) -> Self;
}

impl Results for Expr {
    fn map(self, each: &mut dyn FnMut(Expr) -> Expr) -> Self {
        each(self)
    }

    fn failed(error: &Error) -> Self {
        Self::of(Err(error.clone()))
    }
}

macro_rules! tuple_results {
    ($($name:ident $index:tt),+) => {
        impl<$($name: Results + Into<Expr>),+> Results for ($($name,)+) {
            fn map(self, each: &mut dyn FnMut(Expr) -> Expr) -> Self {
                ($(self.$index.map(each),)+)
            }

            fn failed(error: &Error) -> Self {
                ($($name::failed(error),)+)
            }
        }
    };
}

for_tuples!(tuple_results);
