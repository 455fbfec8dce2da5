//! Expressions, and the Rust values that are read as operands and as index items.

mod computed;
mod expression;
mod frame;
mod items;
mod outputs;
mod source;

pub use expression::Expr;
pub(crate) use expression::plainly;
pub use frame::Frame;
pub use items::{Ellipsis, Items, ToItem, clamp, pack, pad, range, wrap};
pub use outputs::Outputs;
pub(crate) use outputs::evaluate_all;
pub use source::{Datum, IntoExpr, Operand, Source, Value};
