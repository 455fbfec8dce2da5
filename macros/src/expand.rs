//! From the syntax tree to calls of the runtime.

use proc_macro2::{Delimiter, Group, Ident, Span, TokenStream};
use quote::{ToTokens, quote};
use syn::spanned::Spanned;

use crate::ast::{
    Argument, Assign, Axes, Binding, Block, CallArgument, Declaration, Index, Item, Node, Rust, Statement,
};
use crate::errors::Errors;
use crate::parse::{self, Parser};
use crate::{check, numbers, tokens};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// `dims!`.
    Evaluate,
    /// `expr!`.
    Build,
}

pub fn declaration(input: TokenStream) -> TokenStream {
    let ((runtime, tokens), mut errors) = (tokens::runtime_and_rest(input), Errors::default());
    let header = parse::declarations(&tokens, &mut errors).unwrap_or_default();
    check::check_declared_once(&header, &mut errors);
    errors.into_expression().map_or_else(|| declare(&runtime, &header, false), |errors| quote!(#errors;))
}

pub fn program(input: TokenStream, mode: Mode) -> TokenStream {
    let ((runtime, tokens), mut errors) = (tokens::runtime_and_rest(input), Errors::default());
    let Some((header, body_tokens)) = parse::header(&tokens, &mut errors) else {
        return errors.into_expression().unwrap_or_default();
    };
    let body = Parser::new(&header, &mut errors).body(body_tokens, true);
    let paths = tokens::paths(tokens::stream(body_tokens));
    check::check(&header, &paths.iter().map(|path| path[0].clone()).collect::<Vec<_>>(), &body, &mut errors);
    if let (Some(assign), Mode::Build) = (body.assignment(), mode) {
        errors.on(&assign.operator, "`expr!` computes nothing, so it cannot assign; use `dims!`");
    }
    errors.into_expression().unwrap_or_else(|| Expander::new(runtime, mode).program(&header, &body, &paths))
}

/// The sizes are all computed before any dim hides a Rust variable of its name.
fn declare(runtime: &TokenStream, header: &[Declaration], infers: bool) -> TokenStream {
    let value = |Declaration { name, size, is_list }: &Declaration| {
        let (text, size) = (name.to_string(), optional_integer(runtime, size.as_ref()));
        if *is_list {
            quote!(#runtime::DimList::new(#text))
        } else {
            quote!(#runtime::__private::dim(#text, #size, #infers))
        }
    };
    let (names, values) = (header.iter().map(|declaration| &declaration.name), header.iter().map(value));
    quote! {
        #[allow(non_snake_case, clippy::many_single_char_names)]
        let (#(#names,)*) = (#(#values,)*);
    }
}

fn optional_integer(runtime: &TokenStream, value: Option<&TokenStream>) -> TokenStream {
    value.map_or(
        quote!(::core::option::Option::None),
        |value| quote!(::core::option::Option::Some(#runtime::__private::integer(#value))),
    )
}

/// A name that the user's code can neither see nor hide.
fn own(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}

/// Parentheses that errors place at `span`, and that lints know for a macro's.
fn parenthesised(tokens: impl ToTokens, span: Span) -> Group {
    let mut group = Group::new(Delimiter::Parenthesis, tokens.into_token_stream());
    group.set_span(Span::call_site().located_at(span));
    group
}

/// `receiver.name(arguments)`, where `#[track_caller]` sees the user's token at `span`.
fn call(
    receiver: impl ToTokens,
    name: &str,
    span: Span,
    arguments: impl IntoIterator<Item = TokenStream>,
) -> TokenStream {
    let (receiver, name, arguments) = (parenthesised(receiver, span), Ident::new(name, span), arguments.into_iter());
    let mut arguments = Group::new(Delimiter::Parenthesis, quote!(#(#arguments),*));
    arguments.set_span(span);
    quote!(#receiver.#name #arguments)
}

fn borrowed(tokens: &TokenStream) -> TokenStream {
    let span = Span::call_site().located_at(tokens.span());
    let inner = parenthesised(tokens, span);
    quote::quote_spanned!(span=> &#inner)
}

/// Binds a variable again, with each `Expr` in it marked as named. Only its type tells whether it has any.
fn naming(Binding { name, is_mutable }: &Binding) -> TokenStream {
    let named = quote!((&#name).dimprec_naming().apply(#name));
    if *is_mutable {
        quote!(#[allow(unused_assignments)] { #name = #named; })
    } else {
        quote!(#[allow(non_snake_case, clippy::used_underscore_binding)] let #name = #named;)
    }
}

struct Expander {
    runtime: TokenStream,
    mode: Mode,
    frame: Ident,
    /// The label that a failed `&e` leaves the body by, once one needs it.
    exit: Option<syn::Lifetime>,
}

impl Expander {
    fn new(runtime: TokenStream, mode: Mode) -> Self {
        Self { runtime, mode, frame: own("frame"), exit: None }
    }

    fn program(mut self, header: &[Declaration], body: &Block, paths: &[Vec<Ident>]) -> TokenStream {
        let (runtime, frame, result) = (self.runtime.clone(), self.frame.clone(), own("result"));
        let named = |is_list: bool| {
            let names =
                header.iter().filter(|declaration| declaration.is_list == is_list).map(|declaration| &declaration.name);
            quote!(&[#(&#names),*])
        };
        let (all_dims, all_lists, value) = (named(false), named(true), self.block(body));
        let (dims, lists) = (own("dims"), own("dim_lists"));
        let finished = quote!(#runtime::__private::finish(#result, #dims, #lists));
        let ending = match (body.assignment(), self.mode) {
            (Some(assign), _) => self.run_assignment(assign, &result, &dims, paths),
            (None, Mode::Evaluate) => quote!(#frame.eval(#finished)),
            (None, Mode::Build) => finished,
        };
        let constructor = own(if self.mode == Mode::Evaluate { "new" } else { "copying" });
        let (declared, label) = ((!header.is_empty()).then(|| declare(&runtime, header, true)), self.exit.iter());
        quote!((#(#label:)* {
            use #runtime::__private::methods::*;
            #declared
            #[allow(clippy::used_underscore_binding)]
            let (#dims, #lists): (&[&#runtime::Dim], &[&#runtime::DimList]) = (#all_dims, #all_lists);
            let #frame = #runtime::Frame::#constructor();
            let #result = #value;
            #ending
        }))
    }

    /// If the body also reads the target, all of it is computed first, which ends the frame's borrow.
    fn run_assignment(&self, assign: &Assign, assignment: &Ident, dims: &Ident, paths: &[Vec<Ident>]) -> TokenStream {
        let (runtime, frame) = (&self.runtime, &self.frame);
        let target = tokens::paths(assign.root.tokens.clone()).into_iter().next().unwrap_or_default();
        let is_read = paths.iter().filter(|path| path.iter().zip(&target).all(|(a, b)| a == b)).count() > 1;
        let [prepared, frame] = if is_read {
            [quote!(#assignment.detached(&#frame)), quote!(&#runtime::Frame::new())]
        } else {
            [quote!(#assignment), quote!(&#frame)]
        };
        let (ready, error) = (own("ready"), own("error"));
        let run = call(&assign.root.tokens, "run_assignment", assign.operator.span(), [quote!(#ready), frame]);
        quote! {
            match #runtime::__private::settle(#dims) {
                ::core::result::Result::Ok(()) => { let #ready = #prepared; #run }
                #error => #error,
            }
        }
    }

    fn block(&mut self, block: &Block) -> TokenStream {
        let mut statement = |statement: &Statement| match statement {
            Statement::Let { pattern, bindings, is_single, value, .. } => {
                let value = if *is_single { self.operand(value) } else { self.value(value) };
                let namings = bindings.iter().map(naming);
                quote!(let #pattern = #value; #(#namings)*)
            }
            Statement::Rust(Rust { tokens, .. }) => quote!(#tokens;),
        };
        let statements: Vec<TokenStream> = block.statements.iter().map(&mut statement).collect();
        let tail = self.operand(&block.tail);
        quote!({ #(#statements)* #tail })
    }

    /// An `Expr`, or a tuple of them.
    fn operand(&mut self, node: &Node) -> TokenStream {
        match node {
            Node::Dim(_) | Node::Local(_) => self.source(node),
            Node::Rust(_) | Node::Call { .. } | Node::Suffix(..) => {
                let source = self.source(node);
                call(&self.frame, "operand", span_of(node), [source])
            }
            _ => self.value(node),
        }
    }

    /// What the frame is handed: a borrow of anything that has a name, so that nothing named is moved.
    fn source(&mut self, node: &Node) -> TokenStream {
        let value = self.value(node);
        match node {
            Node::Rust(rust) if rust.is_place && rust.locals.is_empty() => borrowed(&value),
            // What the body itself holds ends before the frame does.
            Node::Dim(_) | Node::Local(_) | Node::Rust(Rust { is_place: true, .. }) => {
                call(&self.frame, "local", span_of(node), [borrowed(&value)])
            }
            _ => value,
        }
    }

    /// The node as its own Rust type.
    fn value(&mut self, node: &Node) -> TokenStream {
        match node {
            Node::Dim(dim) => dim.token.to_token_stream(),
            Node::Local(name) => name.to_token_stream(),
            Node::Rust(rust) => rust.tokens.clone(),
            Node::Index { base, index } => {
                let (base, items) = (self.source(base), self.items(index));
                call(&self.frame, "index", index.span, [base, quote!(&#items)])
            }
            Node::Operation { receiver: Some(receiver), name, arguments } if numbers::may_be_number(receiver) => {
                self.number_method(receiver, name, arguments)
            }
            Node::Operation { receiver, name, arguments } => {
                let receiver =
                    receiver.as_ref().map_or(self.frame.to_token_stream(), |receiver| self.operand(receiver));
                call(
                    receiver,
                    &name.to_string(),
                    name.span(),
                    arguments.iter().map(|argument| self.argument(argument)).collect::<Vec<_>>(),
                )
            }
            Node::Call { receiver, path, arguments, span } => {
                let receiver = receiver.as_ref().map(|receiver| parenthesised(self.value(receiver), *span));
                let (runtime, passing, result) = (self.runtime.clone(), own("passing"), own("returned"));
                // A closure's parameters may need the type of another argument at once.
                let is_closure = |argument: &CallArgument| matches!(argument, CallArgument::Rust(rust) if tokens::has_closure(&rust.tokens));
                let is_checked = arguments.iter().any(|argument| matches!(argument, CallArgument::Expr(_)))
                    && !arguments.iter().any(is_closure);
                let arguments = arguments.iter().map(|argument| match (argument, self.call_argument(argument)) {
                    (CallArgument::Expr(node), value) if is_checked => call(&passing, "pass", span_of(node), [value]),
                    (_, value) => value,
                });
                let mut arguments = Group::new(Delimiter::Parenthesis, quote!(#(#arguments),*));
                arguments.set_span(*span);
                if !is_checked {
                    return quote!(#receiver #path #arguments);
                }
                quote!((match #runtime::__private::Passing::new() {
                    #passing => match #receiver #path #arguments { #result => { #passing.end(); #result } }
                }))
            }
            Node::Suffix(inner, suffix) => {
                let inner = self.value(inner);
                quote!((#inner) #suffix)
            }
            Node::Tuple(members) => {
                let members = members.iter().map(|member| self.operand(member));
                quote!((#(#members,)*))
            }
            Node::Block(block) => self.block(block),
            Node::Prec(settings, block) => settings.around(&self.runtime.clone(), &self.block(block)),
            Node::Assign(assign) => self.assignment(assign),
            Node::Invalid => TokenStream::new(),
        }
    }

    /// A method whose receiver may turn out to be a Rust number, for which some names have Rust's meaning.
    fn number_method(&mut self, receiver: &Node, name: &Ident, arguments: &[Argument]) -> TokenStream {
        let (value, method) = (self.operand(receiver), name.to_string());
        if let ("max" | "min", [Argument::Axes(_, Axes::Rust(argument))]) = (&*method, arguments) {
            let (runtime, span, argument) = (&self.runtime, argument.tokens.span(), borrowed(&argument.tokens));
            let bound = call(quote!(&#runtime::__private::Given(#argument)), "dimprec_bound", span, []);
            let is_entry = numbers::is_entry(receiver).to_token_stream();
            return call(value, &format!("dimprec_{method}"), name.span(), [bound, is_entry]);
        }
        let is_shared = matches!(&*method, "abs" | "clamp" | "pow");
        let method = if is_shared { format!("dimprec_{method}") } else { method };
        call(value, &method, name.span(), arguments.iter().map(|argument| self.argument(argument)).collect::<Vec<_>>())
    }

    fn assignment(&mut self, Assign { root, chain, operator, value }: &Assign) -> TokenStream {
        let (runtime, lists) = (self.runtime.clone(), own("lists"));
        let chain: Vec<TokenStream> = chain.iter().map(|index| self.items(index)).collect();
        let sizing = call(&root.tokens, "size_assigned_dims", root.tokens.span(), [quote!(&#lists)]);
        let arguments = [quote!(#lists), quote!(#runtime::Assign::#operator), self.operand(value)];
        let assignment = call(&self.frame, "assignment", operator.span(), arguments);
        quote!({
            let #lists = ::std::vec![#(::std::vec::Vec::from(#chain)),*];
            #sizing;
            #assignment
        })
    }

    fn argument(&mut self, argument: &Argument) -> TokenStream {
        match argument {
            Argument::Operand(node) => self.operand(node),
            Argument::Rust(Rust { tokens, .. }) => tokens.clone(),
            Argument::PartList(Rust { tokens, .. }) => borrowed(tokens),
            Argument::Item(item) => self.item(item),
            Argument::Axes(_, axes) => self.axes(axes),
            Argument::Parts(parts) => {
                let parts = parts.iter().map(|(part, own)| {
                    let part = self.operand(part);
                    own.as_ref().map(|own| self.axes(own)).map_or(part.clone(), |own| quote!((#part, #own)))
                });
                quote!([#(#parts),*])
            }
        }
    }

    fn axes(&self, axes: &Axes) -> TokenStream {
        match axes {
            Axes::Dim(dim) => borrowed(&dim.token.to_token_stream()),
            Axes::Rust(rust) => borrowed(&rust.tokens),
            Axes::Group(members) => self.group(members),
        }
    }

    fn group(&self, members: &[Axes]) -> TokenStream {
        let runtime = &self.runtime;
        let member = |member: &Axes| {
            if matches!(member, Axes::Group(_)) { borrowed(&self.axes(member)) } else { self.axes(member) }
        };
        let members = members.iter().map(member);
        quote!(#runtime::__private::axes(&[#(#members),*]))
    }

    fn call_argument(&mut self, argument: &CallArgument) -> TokenStream {
        match argument {
            CallArgument::Rust(rust) => rust.tokens.clone(),
            CallArgument::Dim(dim) => {
                let dim = &dim.token;
                quote!(::core::clone::Clone::clone(&#dim))
            }
            CallArgument::Expr(node) => self.operand(node),
            CallArgument::Evaluated(node) => {
                let (value, runtime, tensor, error) = (self.operand(node), &self.runtime, own("tensor"), own("error"));
                let exit = self.exit.get_or_insert_with(|| syn::Lifetime::new("'body", Span::mixed_site()));
                let failure = match self.mode {
                    Mode::Evaluate => quote!(::core::result::Result::Err(#error)),
                    Mode::Build => quote!(#runtime::__private::Results::failed(&#error)),
                };
                let evaluated = call(&self.frame, "eval", span_of(node), [value]);
                quote!(&match #evaluated {
                    ::core::result::Result::Ok(#tensor) => #tensor,
                    ::core::result::Result::Err(#error) => break #exit #failure,
                })
            }
        }
    }

    fn items(&mut self, index: &Index) -> TokenStream {
        let items = index.items.iter().map(|item| self.item(item));
        quote!([#(#items),*])
    }

    fn item(&mut self, item: &Item) -> TokenStream {
        let (runtime, frame) = (self.runtime.clone(), self.frame.clone());
        match item {
            Item::Dim(dim) => call(frame, "item", dim.token.span(), [borrowed(&dim.token.to_token_stream())]),
            Item::Rust(Rust { tokens, is_place: true, .. }) => call(frame, "item", tokens.span(), [borrowed(tokens)]),
            Item::Rust(Rust { tokens, .. }) => quote!(#runtime::Item::of(#tokens)),
            Item::Pack(members, span) => call(frame, "pack", *span, [self.group(members)]),
            Item::Ellipsis(_) => quote!(#runtime::Item::of(#runtime::Ellipsis)),
            Item::Stepped(Rust { tokens: range, .. }, Rust { tokens: step, .. }) => {
                quote!(#runtime::Item::stepped(&(#range), #step))
            }
            Item::Slice { start, end, is_inclusive, step } => {
                let [start, end] =
                    [start, end].map(|bound| optional_integer(&runtime, bound.as_ref().map(|bound| &bound.tokens)));
                let step = step
                    .as_ref()
                    .map_or(quote!(1), |Rust { tokens, .. }| quote!(#runtime::__private::integer(#tokens)));
                quote!(#runtime::__private::range(#start, #end, #is_inclusive, #step))
            }
            Item::Computed(Some(edge), node) => call(frame, &edge.to_string(), edge.span(), [self.operand(node)]),
            Item::Computed(None, node) => call(frame, "computed", span_of(node), [self.operand(node)]),
        }
    }
}

fn span_of(node: &Node) -> Span {
    match node {
        Node::Dim(dim) => dim.token.span(),
        Node::Local(name) | Node::Operation { name, .. } => name.span(),
        Node::Rust(rust) => rust.tokens.span(),
        Node::Index { index, .. } => index.span,
        Node::Call { span, .. } => *span,
        Node::Suffix(inner, _) => span_of(inner),
        _ => Span::call_site(),
    }
}
