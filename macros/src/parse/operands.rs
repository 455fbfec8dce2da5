//! Expressions: operators, operations of the language, and calls into Rust.

use proc_macro2::{Ident, Literal, Span, TokenTree};
use quote::{ToTokens, quote};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{BinOp, Expr, ExprCall, ExprIf, ExprMacro, ExprMethodCall, Lit, Stmt, Token, UnOp};

use super::{NO_LOOPS, Parser, assignment_operator};
use crate::ast::{Argument, Axes, CallArgument, Node, Rust};
use crate::operations::{self, Parameter};
use crate::settings::Settings;
use crate::tokens::{self, has_index, reveal};

type Arguments = Punctuated<Expr, Token![,]>;

pub fn unwrapped(mut expression: &Expr) -> &Expr {
    while let Expr::Paren(syn::ExprParen { expr, .. }) | Expr::Group(syn::ExprGroup { expr, .. }) = expression {
        expression = expr;
    }
    expression
}

pub fn name_of(expression: &Expr) -> Option<&Ident> {
    if let Expr::Path(path) = unwrapped(expression) { path.path.get_ident() } else { None }
}

/// The expression that `&expression` borrows, or else `expression`.
pub fn dereferenced(expression: &Expr) -> &Expr {
    match unwrapped(expression) {
        Expr::Reference(reference) if reference.mutability.is_none() => dereferenced(&reference.expr),
        other => other,
    }
}

pub fn is_place(expression: &Expr) -> bool {
    match unwrapped(expression) {
        Expr::Path(_) => true,
        Expr::Field(field) => is_place(&field.base),
        Expr::Index(index) => is_place(&index.expr),
        Expr::Unary(unary) => matches!(unary.op, UnOp::Deref(_)),
        _ => false,
    }
}

impl Rust {
    pub fn is_plain(&self) -> bool {
        self.dims.is_empty() && self.locals.is_empty()
    }
}

fn operation(name: &str, span: Span, receiver: Node, operands: impl IntoIterator<Item = Node>) -> Node {
    let arguments = operands.into_iter().map(Argument::Operand).collect();
    Node::Operation { receiver: Some(Box::new(receiver)), name: Ident::new(name, span), arguments }
}

impl Parser<'_> {
    pub(super) fn node(&mut self, expression: &Expr) -> Node {
        let expression = dereferenced(expression);
        if let Some(name) = name_of(expression).filter(|name| self.meaning(name).is_some()) {
            return self.dim(expression).map_or_else(|| Node::Local(name.clone()), Node::Dim);
        }
        if let Some((_, operator, _)) = assignment_operator(expression) {
            return self.invalid(operator.span(), "an assignment must be the end of a `dims!` body");
        }
        match expression {
            Expr::Lit(literal) => Node::Rust(self.rust_tokens(widened(&literal.lit))),
            Expr::Index(index) => Node::Index { base: Box::new(self.node(&index.expr)), index: self.index(index) },
            Expr::Unary(unary) if !is_place(expression) => operation(
                if matches!(unary.op, UnOp::Not(_)) { "not" } else { "neg" },
                unary.op.span(),
                self.node(&unary.expr),
                [],
            ),
            Expr::Binary(binary) => match (operator_name(binary.op), self.node(&binary.left), self.node(&binary.right))
            {
                (Ok(name), left, right) => operation(name, binary.op.span(), left, [right]),
                (Err(message), ..) => self.invalid(binary.op.span(), message),
            },
            Expr::ForLoop(own) => self.invalid(own.for_token.span, NO_LOOPS),
            Expr::While(own) => self.invalid(own.while_token.span, NO_LOOPS),
            Expr::If(choice) => self.choice(choice),
            Expr::MethodCall(call) => self.method_call(call),
            Expr::Call(call) => self.function_call(call),
            Expr::Macro(call) => self.macro_call(call, false),
            Expr::Tuple(tuple) => Node::Tuple(tuple.elems.iter().map(|member| self.node(member)).collect()),
            // An operation carries its own error, so it has no use for `?`.
            Expr::Try(attempt) => match self.node(&attempt.expr) {
                node @ Node::Operation { .. } => node,
                node => Node::Suffix(Box::new(node), attempt.question_token.to_token_stream()),
            },
            Expr::Field(field) if !is_place(expression) => {
                let member = &field.member;
                Node::Suffix(Box::new(self.node(&field.base)), quote!(.#member))
            }
            Expr::Cast(cast) if !self.rust(expression).is_plain() => {
                self.invalid(cast.as_token.span, "`as` is for Rust numbers; use `.to(DType::..)`")
            }
            Expr::Block(block) => Node::Rust(self.braced(block)),
            _ => Node::Rust(self.rust(expression)),
        }
    }

    /// `{ e }` is the Rust expression `e`.
    pub(super) fn braced(&self, block: &syn::ExprBlock) -> Rust {
        match &block.block.stmts[..] {
            [Stmt::Expr(inner, None)] => self.rust(inner),
            _ => self.rust_tokens(reveal(block)),
        }
    }

    fn choice(&mut self, choice: &ExprIf) -> Node {
        let condition = self.node(&choice.cond);
        let mut branch = |block: &syn::Block| {
            let statements = &block.stmts;
            Node::Block(self.block(reveal(quote!(#(#statements)*)), block.span(), false))
        };
        let yes = branch(&choice.then_branch);
        let no = match choice.else_branch.as_ref().map(|(_, other)| &**other) {
            Some(Expr::Block(block)) => branch(&block.block),
            Some(other) => self.node(other),
            None => self.invalid(choice.if_token.span, "`if` acts per element, so it needs an `else`"),
        };
        operation("select", choice.if_token.span, condition, [yes, no])
    }

    pub(super) fn macro_call(&mut self, call: &ExprMacro, whole: bool) -> Node {
        if call.mac.path.segments.last().is_none_or(|name| name.ident != "prec") {
            return Node::Rust(self.rust_tokens(call));
        }
        let tokens: Vec<TokenTree> = call.mac.tokens.clone().into_iter().collect();
        match Settings::parse(&tokens, self.errors) {
            Some((settings, body)) => Node::Prec(settings, self.body(body, whole)),
            None => Node::Invalid,
        }
    }

    fn method_call(&mut self, call: &ExprMethodCall) -> Node {
        let (name, receiver) = (&call.method, self.rust(&call.receiver));
        let parameters = operations::method(&name.to_string()).filter(|_| call.turbofish.is_none());
        // An axis is never a float, nor an entry of a tensor that a dim runs along.
        let is_value = |argument: &Expr| match dereferenced(argument) {
            Expr::Lit(literal) => {
                matches!(literal.lit, Lit::Float(_)) && has_index(receiver.tokens.clone()) && !receiver.dims.is_empty()
            }
            Expr::Index(_) => !self.rust(argument).dims.is_empty(),
            _ => false,
        };
        if (name == "max" || name == "min") && call.args.len() == 1 && is_value(&call.args[0]) {
            self.node(&call.receiver);
            return self
                .invalid(name.span(), &format!("`{name}` takes an axis; to compare with a value, use `{name}imum`"));
        }
        match parameters {
            Some(parameters) if fits(parameters, &call.args) || (name == "order" && call.args.is_empty()) => {
                let receiver = Some(Box::new(self.node(&call.receiver)));
                Node::Operation {
                    receiver,
                    name: name.clone(),
                    arguments: self.arguments(name, parameters, &call.args),
                }
            }
            Some(parameters) if !receiver.is_plain() => {
                self.node(&call.receiver);
                self.wrong_count(name, parameters)
            }
            _ => {
                let receiver = if receiver.is_plain() { Node::Rust(receiver) } else { self.node(&call.receiver) };
                let (turbofish, arguments) = (&call.turbofish, self.call_arguments(&call.args));
                Node::Call {
                    receiver: Some(Box::new(receiver)),
                    path: quote!(.#name #turbofish),
                    arguments,
                    span: call.paren_token.span.join(),
                }
            }
        }
    }

    fn function_call(&mut self, call: &ExprCall) -> Node {
        let known = name_of(&call.func).and_then(|name| Some((name, operations::function(&name.to_string())?)));
        match known {
            Some((name, parameters)) if fits(parameters, &call.args) => Node::Operation {
                receiver: None,
                name: name.clone(),
                arguments: self.arguments(name, parameters, &call.args),
            },
            Some((name, parameters)) => self.wrong_count(name, parameters),
            None => Node::Call {
                receiver: None,
                path: reveal(&call.func),
                arguments: self.call_arguments(&call.args),
                span: call.paren_token.span.join(),
            },
        }
    }

    fn wrong_count(&mut self, name: &Ident, parameters: &[Parameter]) -> Node {
        let describe = |parameter: &Parameter| match parameter {
            Parameter::Item => "item",
            Parameter::Parts => "(operands)",
            _ if parameter.is_axes() => "dims",
            _ => "value",
        };
        self.invalid(
            name.span(),
            &format!("write `{name}({})`", parameters.iter().map(describe).collect::<Vec<_>>().join(", ")),
        )
    }

    fn arguments(&mut self, name: &Ident, parameters: &[Parameter], given: &Arguments) -> Vec<Argument> {
        let mut arguments = Vec::new();
        for (position, &parameter) in parameters.iter().enumerate() {
            // The last parameter takes all that is left, as one tuple.
            let rest: Vec<&Expr> = given
                .iter()
                .skip(position)
                .take(if position + 1 == parameters.len() { usize::MAX } else { 1 })
                .collect();
            arguments.push(match (parameter, &rest[..]) {
                (Parameter::Operand, [one]) => Argument::Operand(self.node(one)),
                (Parameter::Rust, [one]) => Argument::Rust(self.rust(one)),
                (Parameter::Item, [one]) => Argument::Item(self.item(&tokens::list(reveal(one)))),
                (Parameter::Parts, [one]) => self.parts(one),
                (Parameter::Parts, many) => Argument::Parts(many.iter().map(|part| (self.node(part), None)).collect()),
                (_, [one]) if name != "order" || !matches!(unwrapped(one), Expr::Tuple(_)) => {
                    Argument::Axes(parameter, self.axes(one))
                }
                (_, many) => Argument::Axes(parameter, Axes::Group(many.iter().map(|axes| self.axes(axes)).collect())),
            });
        }
        arguments
    }

    fn parts(&mut self, parts: &Expr) -> Argument {
        let (Expr::Tuple(syn::ExprTuple { elems, .. }) | Expr::Array(syn::ExprArray { elems, .. })) =
            dereferenced(parts)
        else {
            let rust = self.rust(parts);
            return if matches!(dereferenced(parts), Expr::Index(_)) && !rust.is_plain() {
                Argument::Parts(vec![(self.node(parts), None)])
            } else {
                Argument::PartList(rust)
            };
        };
        let mut part = |part: &Expr| match unwrapped(part) {
            Expr::Tuple(pair) if pair.elems.len() == 2 => (self.node(&pair.elems[0]), Some(self.axes(&pair.elems[1]))),
            _ => (self.node(part), None),
        };
        Argument::Parts(elems.iter().map(&mut part).collect())
    }

    pub(super) fn axes(&self, axes: &Expr) -> Axes {
        match dereferenced(axes) {
            Expr::Tuple(syn::ExprTuple { elems, .. }) | Expr::Array(syn::ExprArray { elems, .. }) => {
                Axes::Group(elems.iter().map(|member| self.axes(member)).collect())
            }
            single => self.dim(single).map_or_else(|| Axes::Rust(self.rust(single)), Axes::Dim),
        }
    }

    fn call_arguments(&mut self, given: &Arguments) -> Vec<CallArgument> {
        let mut argument = |argument: &Expr| {
            let rust = self.rust(argument);
            match unwrapped(argument) {
                Expr::Block(block) => CallArgument::Rust(self.braced(block)),
                Expr::Closure(_) => CallArgument::Rust(rust),
                _ if rust.is_plain() && !has_index(rust.tokens.clone()) => CallArgument::Rust(rust),
                Expr::Reference(reference) if reference.mutability.is_some() || self.dim(&reference.expr).is_some() => {
                    CallArgument::Rust(rust)
                }
                Expr::Reference(reference) => CallArgument::Evaluated(self.node(&reference.expr)),
                other => self.dim(other).map_or_else(|| CallArgument::Expr(self.node(other)), CallArgument::Dim),
            }
        };
        given.iter().map(&mut argument).collect()
    }
}

fn fits(parameters: &[Parameter], given: &Arguments) -> bool {
    let is_open = parameters.last().is_some_and(|&last| last.is_axes() || last == Parameter::Parts);
    given.len() == parameters.len() || (is_open && given.len() > parameters.len())
}

/// A number with no suffix takes 64 bits, not Rust's default of `i32`.
fn widened(literal: &Lit) -> proc_macro2::TokenStream {
    let mut wide = match literal {
        Lit::Int(integer) if integer.suffix().is_empty() => integer.base10_parse().ok().map(Literal::i64_suffixed),
        _ => None,
    };
    wide.iter_mut().for_each(|wide| wide.set_span(Span::call_site().located_at(literal.span())));
    match (wide, literal) {
        (Some(wide), _) => wide.into_token_stream(),
        (None, Lit::Float(float)) if float.suffix().is_empty() => quote!(::core::convert::identity::<f64>(#float)),
        (None, _) => literal.to_token_stream(),
    }
}

fn operator_name(operator: BinOp) -> Result<&'static str, &'static str> {
    Ok(match operator {
        BinOp::Add(_) => "add",
        BinOp::Sub(_) => "sub",
        BinOp::Mul(_) => "mul",
        BinOp::Div(_) => "div",
        BinOp::Rem(_) => "rem",
        BinOp::And(_) | BinOp::BitAnd(_) => "bitand",
        BinOp::Or(_) | BinOp::BitOr(_) => "bitor",
        BinOp::Lt(_) => "lt",
        BinOp::Le(_) => "le",
        BinOp::Gt(_) => "gt",
        BinOp::Ge(_) => "ge",
        BinOp::Eq(_) => "eq",
        BinOp::Ne(_) => "ne",
        BinOp::BitXor(_) => return Err("`^` is not an operation; use `pow` for a power, or `!=` for exclusive or"),
        BinOp::Shl(_) | BinOp::Shr(_) => {
            return Err("a shift is not an operation; multiply or `div_floor`, or put plain Rust in `{ }`");
        }
        _ => return Err("the assignment operators are `=`, `+=`, `-=`, `*=` and `/=`"),
    })
}
