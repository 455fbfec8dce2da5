//! `prec!`: its keys and values, and the scope that it expands to.

use proc_macro2::{Delimiter, Ident, Span, TokenStream, TokenTree};
use quote::quote;

use crate::errors::{Errors, suggestion};
use crate::threads;
use crate::tokens::{self, find_operator, is_punct, split, stream};

const KEYS: [&str; 10] =
    ["chop", "dtype", "round", "subnormals", "saturate", "accumulate", "products", "constants", "flip", "seed"];
const DTYPES: [&str; 4] = ["f16", "bf16", "f32", "f64"];
const CONSTANTS: [&str; 2] = ["exact", "rounded"];
const FORMATS: [&str; 15] = [
    "off", "fp64", "fp32", "tf32", "fp16", "bf16", "e5m2", "e4m3", "e5m2fnuz", "e4m3fnuz", "e3m2", "e2m3", "e2m1",
    "q43", "q52",
];
const MODES: [&str; 10] = [
    "nearest_even",
    "nearest_away",
    "nearest_zero",
    "up",
    "down",
    "toward_zero",
    "away",
    "odd",
    "stochastic",
    "stochastic_even",
];

/// Each key with its value, `chop` first so that the others win over its modes.
pub struct Settings(Vec<(Ident, Value)>);

enum Value {
    /// A path in the runtime.
    Runtime(TokenStream),
    Off,
    Rust(TokenStream),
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
                    settings.extend(
                        errors.take(value_of(key, &tokens::list(stream(value)))).map(|value| (key.clone(), value)),
                    );
                }
                _ => errors.on(stream(setting), "expected `key = value`"),
            }
        }
        threads::check(body, errors);
        settings.sort_by_key(|(key, _)| key != "chop");
        Some((Self(settings), body))
    }

    /// `body`, under these settings.
    pub fn around(&self, runtime: &TokenStream, body: &TokenStream) -> TokenStream {
        let scope = Ident::new("_scope", Span::mixed_site());
        let calls = self.0.iter().map(|(key, value)| match value {
            Value::Runtime(path) => quote!(.#key(#runtime::#path)),
            Value::Off => quote!(.#key(::core::option::Option::<#runtime::Format>::None)),
            Value::Rust(tokens) => quote!(.#key(#tokens)),
        });
        quote!(({
            let #scope = #runtime::__private::Change::current() #(#calls)* .enter();
            (#body)
        }))
    }
}

fn value_of(key: &Ident, value: &[TokenTree]) -> syn::Result<Value> {
    let fail = |message: String| Err(syn::Error::new_spanned(stream(value), message));
    let known = |kind: &str, names: &[&str]| {
        let name = stream(value).to_string();
        if names.contains(&&*name) {
            Ok(name)
        } else {
            Err(syn::Error::new_spanned(
                stream(value),
                format!("unknown {kind} `{name}`; {}", suggestion(&name, names)),
            ))
        }
    };
    let constant = |name: String| Ident::new(&name, Span::call_site());
    let capitalised = |word: &str| word[..1].to_uppercase() + &word[1..];
    let variant = |name: String| constant(name.split('_').map(capitalised).collect());
    match (&*key.to_string(), value) {
        (name, _) if !KEYS.contains(&name) => {
            Err(syn::Error::new(key.span(), format!("unknown key `{key}`; {}", suggestion(name, &KEYS))))
        }
        (_, [TokenTree::Group(rust)]) if rust.delimiter() == Delimiter::Parenthesis => Ok(Value::Rust(rust.stream())),
        ("seed", _) => Ok(Value::Rust(stream(value))),
        ("subnormals" | "saturate", _) => known("value", &["true", "false"]).map(|_| Value::Rust(stream(value))),
        ("dtype", _) => known("dtype", &DTYPES)
            .map(|name| constant(name.to_uppercase()))
            .map(|name| Value::Runtime(quote!(FloatType::#name))),
        ("round", _) => {
            let name = variant(known("rounding mode", &MODES)?);
            Ok(Value::Runtime(quote!(Rounding::#name)))
        }
        ("constants", _) => {
            let name = variant(known("value", &CONSTANTS)?);
            Ok(Value::Runtime(quote!(Constants::#name)))
        }
        ("flip", _) => match stream(value).to_string().replace('_', "").parse::<f64>() {
            Ok(probability) if (0.0..=1.0).contains(&probability) => {
                Ok(Value::Runtime(quote!(__private::probability(#probability))))
            }
            _ => fail("`flip` takes a number from 0 to 1, or a `Probability` in parentheses".to_owned()),
        },
        (_, [TokenTree::Ident(family), TokenTree::Group(bits)]) if family == "float" || family == "fixed" => {
            custom_format(family, bits)
        }
        _ => {
            let name = constant(known("format", &FORMATS)?.to_uppercase());
            Ok(if name == "OFF" { Value::Off } else { Value::Runtime(quote!(Format::#name)) })
        }
    }
}

/// Bit counts must be literals, so that a bad one is an error here and never at run time.
fn custom_format(family: &Ident, bits: &proc_macro2::Group) -> syn::Result<Value> {
    let tokens: Vec<TokenTree> = bits.stream().into_iter().collect();
    let count = |tokens: &[TokenTree]| {
        syn::parse2::<syn::LitInt>(stream(tokens))
            .ok()
            .and_then(|count| Some((count.base10_parse::<u32>().ok()?, count)))
    };
    let Some([(first, first_token), (second, second_token)]) = split(&tokens, ',')
        .into_iter()
        .map(count)
        .collect::<Option<Vec<_>>>()
        .and_then(|counts| <[_; 2]>::try_from(counts).ok())
    else {
        return Err(syn::Error::new(
            bits.span(),
            format!("`{family}` takes two literal bit counts; for others write `(Format::{family}(a, b)?)`"),
        ));
    };
    let rules = if family == "float" {
        [
            ((2..=11).contains(&first), "a float has 2 to 11 exponent bits"),
            ((1..=52).contains(&second), "a float has 1 to 52 significand bits, not counting the hidden one"),
        ]
    } else {
        [
            (first >= 1, "fixed point needs an integer bit for its sign"),
            ((2..=53).contains(&first.max(1).saturating_add(second)), "fixed point has 2 to 53 bits in all"),
        ]
    };
    let broken = rules.into_iter().zip([first_token, second_token]).filter(|((holds, _), _)| !holds);
    let error = broken.map(|((_, rule), token)| syn::Error::new(token.span(), rule)).reduce(|mut all, error| {
        all.combine(error);
        all
    });
    error.map_or_else(|| Ok(Value::Runtime(quote!(__private::#family(#first, #second)))), Err)
}
