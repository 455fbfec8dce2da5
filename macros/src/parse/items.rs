//! The items of an index, which are not all Rust expressions.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use quote::quote;
use syn::{Expr, ExprIndex};

use super::Parser;
use super::operands::{dereferenced, is_place, name_of, unwrapped};
use crate::ast::{Index, Item, Node};
use crate::tokens::{self, find_operator, has_index, is_punct, reveal, split, stream};

impl Parser<'_> {
    pub(super) fn index(&mut self, index: &ExprIndex) -> Index {
        let (mut list, span) = (tokens::list(reveal(&index.index)), index.bracket_token.span.join());
        // ndarray's spelling, `a[[i, j]]`.
        if let [TokenTree::Group(inner)] = &list[..]
            && inner.delimiter() == Delimiter::Bracket
        {
            list = inner.stream().into_iter().collect();
        }
        let mut item = |tokens: &[TokenTree]| match tokens {
            [] => Item::Computed(None, self.invalid(span, "expected an index item before each comma")),
            _ => self.item(tokens),
        };
        Index { items: split(&list, ',').into_iter().map(&mut item).collect(), span }
    }

    pub(super) fn item(&mut self, tokens: &[TokenTree]) -> Item {
        if tokens.len() == 3 && find_operator(tokens, "...").is_some() {
            return Item::Ellipsis(stream(tokens));
        }
        let (range, step) = match tokens.iter().position(|token| is_punct(token, ';')) {
            Some(at) if at == 0 || at + 1 == tokens.len() => {
                return Item::Computed(
                    None,
                    self.invalid(tokens[at].span(), "a stepped slice is `range;step`, as in `..;2`"),
                );
            }
            Some(at) => (&tokens[..at], Some(self.rust_tokens(stream(&tokens[at + 1..])))),
            None => (tokens, None),
        };
        if let Some(dots) = find_operator(range, "..") {
            let is_inclusive = find_operator(range, "..=") == Some(dots);
            let bound = |tokens: &[TokenTree]| (!tokens.is_empty()).then(|| self.rust_tokens(stream(tokens)));
            let (start, end) = (bound(&range[..dots]), bound(&range[dots + 2 + usize::from(is_inclusive)..]));
            if let (None, Some(list)) = (&start, end.as_ref().filter(|end| end.dims.len() == 1 && range.len() == 3)) {
                self.errors.on(
                    stream(range),
                    format!("a bound must be a Rust integer; to index with a dim or dim list, write `{}`", list.tokens),
                );
                return Item::Computed(None, Node::Invalid);
            }
            return Item::Slice { start, end, is_inclusive, step };
        }
        match (step, self.parse(range)) {
            (Some(step), _) => Item::Stepped(self.rust_tokens(stream(range)), step),
            (None, Some(expression)) => self.expression_item(&expression),
            (None, None) => Item::Computed(None, Node::Invalid),
        }
    }

    fn expression_item(&mut self, expression: &Expr) -> Item {
        let expression = dereferenced(expression);
        let rust = self.rust(expression);
        match expression {
            Expr::Tuple(pack) => {
                Item::Pack(pack.elems.iter().map(|member| self.axes(member)).collect(), pack.paren_token.span.join())
            }
            Expr::Call(call)
                if call.args.len() == 1
                    && name_of(&call.func).is_some_and(|name| name == "wrap" || name == "clamp" || name == "pad") =>
            {
                Item::Computed(name_of(&call.func).cloned(), self.node(&call.args[0]))
            }
            Expr::Block(block) => Item::Rust(self.braced(block)),
            Expr::Binary(binary) if is_comparison(binary.op) => Item::Computed(None, self.node(expression)),
            _ if rust.is_plain() && !has_index(rust.tokens.clone()) => {
                Item::Rust(if rust.is_place { rust } else { self.rust_tokens(without_moves(expression)) })
            }
            _ => self.dim(expression).map_or_else(|| Item::Computed(None, self.node(expression)), Item::Dim),
        }
    }
}

/// In an index a comparison can only be a mask, which Rust's own operators cannot make.
fn is_comparison(operator: syn::BinOp) -> bool {
    use syn::BinOp::*;
    matches!(operator, Lt(_) | Le(_) | Gt(_) | Ge(_) | Eq(_) | Ne(_) | And(_) | Or(_))
}

/// Rust arithmetic that clones the variables it names, since one may be a long-lived dim or a tensor.
fn without_moves(expression: &Expr) -> TokenStream {
    match unwrapped(expression) {
        Expr::Binary(binary) => {
            let (left, operator, right) = (without_moves(&binary.left), binary.op, without_moves(&binary.right));
            quote!((#left #operator #right))
        }
        Expr::Unary(unary) if !is_place(expression) => {
            let (operator, operand) = (unary.op, without_moves(&unary.expr));
            quote!((#operator #operand))
        }
        other => {
            let tokens = reveal(other);
            if is_place(other) { quote!(::core::clone::Clone::clone(&#tokens)) } else { quote!((#tokens)) }
        }
    }
}
