//! From tokens to the syntax tree. This is where the language ends and Rust begins.

mod items;
mod operands;

use proc_macro2::{Delimiter, Ident, Span, TokenStream, TokenTree};
use quote::ToTokens;
use syn::parse::Parser as _;
use syn::spanned::Spanned;
use syn::{BinOp, Expr, Pat};

use crate::ast::{Assign, Binding, Block, Declaration, DimUse, Node, Rust, Statement};
use crate::errors::Errors;
use crate::tokens::{self, hide, is_punct, is_word, reveal, split, stream};

const NO_LOOPS: &str =
    "a body has no loops; put the loop around `dims!`, or declare a dim, which runs over all its entries at once";

pub struct Parser<'a> {
    errors: &'a mut Errors,
    /// The names in scope, innermost last: a header dim's number, or `None` for a `let`.
    names: Vec<(Ident, Option<usize>)>,
}

/// Splits off the header, at its closing `|`. Gives `None` if it is broken, since the body then means nothing.
pub fn header<'t>(tokens: &'t [TokenTree], errors: &mut Errors) -> Option<(Vec<Declaration>, &'t [TokenTree])> {
    let Some(opening) = tokens.first().filter(|token| is_punct(token, '|')) else { return Some((Vec::new(), tokens)) };
    let Some(len) = tokens[1..].iter().position(|token| is_punct(token, '|')) else {
        errors.on(opening, "this header has no closing `|`");
        return None;
    };
    Some((declarations(&tokens[1..=len], errors)?, &tokens[len + 2..]))
}

pub fn declarations(tokens: &[TokenTree], errors: &mut Errors) -> Option<Vec<Declaration>> {
    let mut declaration = |tokens: &[TokenTree]| {
        let tokens = tokens
            .iter()
            .enumerate()
            .flat_map(|(at, token)| if at == 0 { tokens::list(token.clone().into()) } else { vec![token.clone()] });
        match &tokens.collect::<Vec<_>>()[..] {
            [TokenTree::Ident(name)] => Some(Declaration { name: name.clone(), size: None, is_list: false }),
            [TokenTree::Ident(name), equals, size @ ..] if is_punct(equals, '=') && !size.is_empty() => {
                Some(Declaration { name: name.clone(), size: Some(stream(size)), is_list: false })
            }
            [a, b, TokenTree::Ident(name)] if is_punct(a, '.') && is_punct(b, '.') => {
                Some(Declaration { name: name.clone(), size: None, is_list: true })
            }
            other => {
                errors.on(stream(other), "expected a dim: `i`, `i = size` or `..list`");
                None
            }
        }
    };
    let all: Vec<_> = split(tokens, ',').into_iter().map(&mut declaration).collect();
    all.into_iter().collect()
}

impl<'a> Parser<'a> {
    pub fn new(header: &[Declaration], errors: &'a mut Errors) -> Self {
        // A name that is declared twice means its first dim, so that the second raises no more errors.
        let names = header.iter().enumerate().rev().map(|(dim, declaration)| (declaration.name.clone(), Some(dim)));
        Self { errors, names: names.collect() }
    }

    /// An expression, or a block in braces. It may end in an assignment if it is the `whole` macro's body.
    pub fn body(&mut self, tokens: &[TokenTree], whole: bool) -> Block {
        match &tokens::list(stream(tokens))[..] {
            [TokenTree::Group(group)] if group.delimiter() == Delimiter::Brace => {
                self.block(group.stream(), group.span(), whole)
            }
            tokens => self.block(stream(tokens), Span::call_site(), whole),
        }
    }

    /// Statements are split by hand, or `if c { a } else { b } * 2` would be two of them.
    fn block(&mut self, tokens: TokenStream, span: Span, whole: bool) -> Block {
        let (tokens, outer_names) = (tokens.into_iter().collect::<Vec<_>>(), self.names.len());
        let mut parts = split(&tokens, ';');
        parts.retain(|part| !part.is_empty());
        let tail = parts.pop_if(|part| !is_word(&part[0], "let"));
        let statements = parts.into_iter().filter_map(|part| self.statement(part)).collect();
        let tail = match tail {
            Some(tail) => self.parse(tail).map_or(Node::Invalid, |tail| self.tail(&tail, whole)),
            None => self.invalid(
                tokens.last().map_or(span, TokenTree::span),
                "expected an expression or an assignment to end the body",
            ),
        };
        self.names.truncate(outer_names);
        Block { statements, tail: Box::new(tail) }
    }

    fn parse(&mut self, tokens: &[TokenTree]) -> Option<Expr> {
        let parsed = syn::parse2(hide(tokens));
        match tokens.first().filter(|first| is_loop(first)) {
            Some(keyword) if parsed.is_err() => self.errors.take(Err(syn::Error::new(keyword.span(), NO_LOOPS))),
            _ => self.errors.take(parsed),
        }
    }

    fn invalid(&mut self, span: Span, message: &str) -> Node {
        self.errors.at(span, message);
        Node::Invalid
    }

    fn statement(&mut self, tokens: &[TokenTree]) -> Option<Statement> {
        if !is_word(&tokens[0], "let") {
            let statement = self.parse(tokens)?;
            let rust = self.rust(&statement);
            if rust.dims.is_empty() && assignment_operator(&statement).is_none() || matches!(statement, Expr::Macro(_))
            {
                return Some(Statement::Rust(rust));
            }
            if is_loop(&tokens[0]) {
                self.errors.at(tokens[0].span(), NO_LOOPS);
                return None;
            }
            self.errors
                .on(rust.tokens, "only `let`s may come before the end of a body; give each assignment its own `dims!`");
            return None;
        }
        let Some(equals) = tokens.iter().position(|token| is_punct(token, '=')) else {
            self.errors.on(stream(tokens), "expected `let name = expression`");
            return None;
        };
        let untyped = tokens[1..equals].split(|token| is_punct(token, ':')).next().unwrap_or_default();
        let pattern = self.errors.take(Pat::parse_single.parse2(stream(untyped)))?;
        let value = self.parse(&tokens[equals + 1..]).map_or(Node::Invalid, |value| self.node(&value));
        let names: Vec<Ident> =
            tokens::paths(stream(untyped)).into_iter().flatten().filter(|name| name != "mut").collect();
        self.names.extend(names.iter().map(|name| (name.clone(), None)));
        Some(Statement::Let {
            pattern: stream(&tokens[1..equals]),
            names,
            bindings: bindings(&pattern),
            is_single: matches!(pattern, Pat::Ident(_)),
            value,
        })
    }

    fn tail(&mut self, tail: &Expr, whole: bool) -> Node {
        let Some((target, operator, value)) = assignment_operator(tail).filter(|_| whole) else {
            return match tail {
                Expr::Macro(call) if whole => self.macro_call(call, true),
                _ => self.node(tail),
            };
        };
        let (mut root, mut lists) = (operands::unwrapped(target), Vec::new());
        while let Expr::Index(index) = root {
            lists.push(index);
            root = operands::unwrapped(&index.expr);
        }
        let (root, chain) = (self.rust(root), lists.into_iter().rev().map(|index| self.index(index)).collect());
        if root.is_place && (!root.locals.is_empty() || !root.dims.is_empty()) {
            return self.invalid(
                root.tokens.span(),
                "a dim or a `let` cannot be assigned to; the target must be a `mut` tensor, array or slice",
            );
        }
        Node::Assign(Assign { root, chain, operator, value: Box::new(self.node(value)) })
    }

    /// What a name means here: `Some(None)` is a `let`.
    fn meaning(&self, name: &Ident) -> Option<Option<usize>> {
        self.names.iter().rfind(|known| known.0 == *name).map(|known| known.1)
    }

    fn dim(&self, expression: &Expr) -> Option<DimUse> {
        let token = operands::name_of(expression)?;
        Some(DimUse { dim: self.meaning(token)??, token: token.clone() })
    }

    fn rust(&self, expression: &Expr) -> Rust {
        Rust { is_place: operands::is_place(expression), ..self.rust_tokens(reveal(expression)) }
    }

    fn rust_tokens(&self, tokens: impl ToTokens) -> Rust {
        let tokens = tokens.into_token_stream();
        let (mut dims, mut locals) = (Vec::new(), Vec::new());
        for path in tokens::paths(tokens.clone()) {
            match self.meaning(&path[0]) {
                Some(Some(dim)) => dims.push(dim),
                Some(None) => locals.push(path[0].clone()),
                None => {}
            }
        }
        Rust { tokens, is_place: false, dims, locals }
    }
}

fn is_loop(token: &TokenTree) -> bool {
    ["for", "while", "loop"].into_iter().any(|keyword| is_word(token, keyword))
}

fn bindings(pattern: &Pat) -> Vec<Binding> {
    match pattern {
        Pat::Ident(own) if own.by_ref.is_none() => {
            vec![Binding { name: own.ident.clone(), is_mutable: own.mutability.is_some() }]
        }
        Pat::Paren(inner) => bindings(&inner.pat),
        Pat::Tuple(syn::PatTuple { elems, .. })
        | Pat::TupleStruct(syn::PatTupleStruct { elems, .. })
        | Pat::Slice(syn::PatSlice { elems, .. }) => elems.iter().flat_map(bindings).collect(),
        Pat::Struct(record) => record.fields.iter().flat_map(|field| bindings(&field.pat)).collect(),
        _ => Vec::new(),
    }
}

/// The target, the runtime's name for the operator, and the value.
fn assignment_operator(expression: &Expr) -> Option<(&Expr, Ident, &Expr)> {
    let binary = match operands::unwrapped(expression) {
        Expr::Assign(assign) => return Some((&assign.left, Ident::new("Set", assign.eq_token.span), &assign.right)),
        Expr::Binary(binary) => binary,
        _ => return None,
    };
    let name = match binary.op {
        BinOp::AddAssign(_) => "Add",
        BinOp::SubAssign(_) => "Sub",
        BinOp::MulAssign(_) => "Mul",
        BinOp::DivAssign(_) => "Div",
        _ => return None,
    };
    Some((&binary.left, Ident::new(name, binary.op.span()), &binary.right))
}
