//! The procedural macros behind `dimprec`. Use them through that crate.
//!
//! Each one parses, checks and expands to calls of the runtime. Its first token is the runtime's `$crate`.

mod ast;
mod check;
mod errors;
mod expand;
mod numbers;
mod operations;
mod parse;
mod settings;
mod threads;
mod tokens;

use proc_macro::TokenStream;

/// Behind `dims!`.
#[proc_macro]
pub fn dims(input: TokenStream) -> TokenStream {
    expand::program(input.into(), expand::Mode::Evaluate).into()
}

/// Behind `expr!`.
#[proc_macro]
pub fn expr(input: TokenStream) -> TokenStream {
    expand::program(input.into(), expand::Mode::Build).into()
}

/// Behind `dims!(let ..)`.
#[proc_macro]
pub fn declare(input: TokenStream) -> TokenStream {
    expand::declaration(input.into()).into()
}

/// Behind `prec!`.
#[proc_macro]
pub fn prec(input: TokenStream) -> TokenStream {
    settings::expand(input.into()).into()
}
