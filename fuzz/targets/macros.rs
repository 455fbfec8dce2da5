//! Any tokens, as the body of each macro, give code or errors and never a panic.

#![no_main]

// A library of procedural macros cannot be linked, so its modules are compiled here.
#[path = "../../macros/src"]
mod sources {
    pub mod ast;
    pub mod check;
    pub mod errors;
    pub mod expand;
    pub mod numbers;
    pub mod operations;
    pub mod parse;
    pub mod settings;
    pub mod threads;
    pub mod tokens;
}

use proc_macro2::TokenStream;
use sources::{ast, check, errors, expand, numbers, operations, parse, settings, threads, tokens};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(body) = text.parse::<TokenStream>() else { return };
    let input = quote::quote!(dimprec #body);
    assert!(!expand::program(input.clone(), expand::Mode::Evaluate).is_empty());
    assert!(!expand::program(input.clone(), expand::Mode::Build).is_empty());
    assert!(!expand::declaration(input.clone()).is_empty());
    assert!(!settings::expand(input).is_empty());
});
