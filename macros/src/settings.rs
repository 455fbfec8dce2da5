//! `prec!`: its settings, and the scope that it expands to.

use dimprec_names::Key;
use proc_macro2::{Delimiter, Ident, Span, TokenStream, TokenTree};
use quote::quote;

use crate::errors::Errors;
use crate::threads;
use crate::tokens::{self, find_operator, is_punct, split, stream};

/// In the order that they are applied.
pub struct Settings(Vec<(Key, Value)>);

enum Value {
    /// Text that has been checked, which the runtime reads once.
    Literal(String),
    /// The key as it is written, and its value.
    Rust(Ident, TokenStream),
    /// One side of `factors = [left, right]`.
    Factor(usize, TokenStream),
}

pub fn expand(input: TokenStream) -> TokenStream {
    let ((runtime, tokens), mut errors) = (tokens::runtime_and_rest(input), Errors::default());
    let expanded =
        Settings::parse(&tokens, &mut errors).map(|(settings, body)| settings.around(&runtime, &stream(body)));
    errors.into_expression().or(expanded).unwrap_or_default()
}

impl Settings {
    /// The settings, and the body after `=>`.
    pub fn parse<'t>(tokens: &'t [TokenTree], errors: &mut Errors) -> Option<(Self, &'t [TokenTree])> {
        let Some(arrow) = find_operator(tokens, "=>").filter(|arrow| arrow + 2 < tokens.len()) else {
            errors.at(Span::call_site(), "expected `prec!(key = value, ... => body)`");
            return None;
        };
        let (mut settings, mut keys, body) = (Vec::new(), Vec::new(), &tokens[arrow + 2..]);
        for setting in split(&tokens[..arrow], ',') {
            match setting {
                [TokenTree::Ident(key), equals, value @ ..] if is_punct(equals, '=') && !value.is_empty() => {
                    if keys.contains(&key) {
                        errors.on(key, format!("`{key}` is given twice; remove one"));
                    }
                    keys.push(key);
                    settings.extend(errors.take(values_of(key, &tokens::list(stream(value)))).into_iter().flatten());
                }
                _ => errors.on(stream(setting), "expected `key = value`"),
            }
        }
        threads::check(body, errors);
        settings.sort_by_key(|setting| setting.0);
        Some((Self(settings), body))
    }

    /// `body`, under these settings.
    pub fn around(&self, runtime: &TokenStream, body: &TokenStream) -> TokenStream {
        let scope = Ident::new("_scope", Span::mixed_site());
        let calls = self.0.iter().map(|(key, value)| match (key.name(), value) {
            (key, Value::Literal(text)) => quote!(.literal({
                static LITERAL: #runtime::__private::Literal = #runtime::__private::Literal::new(#key, #text);
                &LITERAL
            })),
            (name, Value::Rust(key, tokens)) => {
                let method = Ident::new(name, key.span());
                if name == "name" { quote!(.#method(&(#tokens))) } else { quote!(.#method(#tokens)) }
            }
            (_, Value::Factor(side, tokens)) => quote!(.factor(#side, #tokens)),
        });
        quote!(({
            let #scope = #runtime::__private::Change::current() #(#calls)* .enter();
            (#body)
        }))
    }
}

fn in_parentheses(value: &[TokenTree]) -> Option<TokenStream> {
    match value {
        [TokenTree::Group(rust)] if rust.delimiter() == Delimiter::Parenthesis => Some(rust.stream()),
        _ => None,
    }
}

fn values_of(name: &Ident, value: &[TokenTree]) -> syn::Result<Vec<(Key, Value)>> {
    let key = Key::parse(&name.to_string()).map_err(|message| syn::Error::new(name.span(), message))?;
    if let Some(rust) = in_parentheses(value).or_else(|| key.takes_rust().then(|| stream(value))) {
        return Ok(vec![(key, Value::Rust(name.clone(), rust))]);
    }
    let (mut text, mut factors) = (stream(value).to_string(), Vec::new());
    if let (Key::Factors, [TokenTree::Group(pair)]) = (key, value) {
        let (tokens, mut sides) = (tokens::list(pair.stream()), Vec::new());
        for (side, own) in split(&tokens, ',').into_iter().enumerate() {
            let rust = in_parentheses(own);
            sides.push(if rust.is_some() { "off".to_owned() } else { stream(own).to_string() });
            factors.extend(rust.map(|rust| (key, Value::Factor(side, rust))));
        }
        text = format!("[{}]", sides.join(", "));
    }
    let advised = |message: String| match value {
        [TokenTree::Ident(word)] if !message.contains("did you mean") => {
            format!("{message}; for a Rust variable, write `({word})`")
        }
        [TokenTree::Ident(word)] => format!("{message} For a Rust variable, write `({word})`"),
        _ => message,
    };
    key.set_to(&text).map_err(|message| syn::Error::new_spanned(stream(value), advised(message)))?;
    Ok([(key, Value::Literal(text))].into_iter().chain(factors).collect())
}
