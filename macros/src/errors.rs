//! Collects every error of one macro call, so that one pass reports them all.

use std::fmt::Display;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};

#[derive(Default)]
pub struct Errors(Vec<syn::Error>);

impl Errors {
    pub fn on(&mut self, tokens: impl ToTokens, message: impl Display) {
        self.0.push(syn::Error::new_spanned(tokens, message));
    }

    pub fn at(&mut self, span: Span, message: impl Display) {
        self.0.push(syn::Error::new(span, message));
    }

    /// The value, or `None` with the error noted.
    pub fn take<T>(&mut self, result: syn::Result<T>) -> Option<T> {
        result.map_err(|error| self.0.extend(error)).ok()
    }

    /// The errors as an expression, if there are any. It ends in one, whose type raises no more of them.
    pub fn into_expression(self) -> Option<TokenStream> {
        let errors = self.0.iter().map(syn::Error::to_compile_error);
        (!self.0.is_empty()).then(|| quote!({ #(#errors)* }))
    }
}
