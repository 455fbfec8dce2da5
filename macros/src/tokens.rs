//! Token work that syn cannot do: splitting, and hiding what is not Rust from its parser.

use proc_macro2::{Delimiter, Group, Ident, Spacing, TokenStream, TokenTree};
use quote::{ToTokens, quote_spanned};

/// The macro name that hidden tokens are wrapped in.
const HIDDEN: &str = "__dimprec_hidden";

/// Splits off the runtime's `$crate`.
pub fn runtime_and_rest(input: TokenStream) -> (TokenStream, Vec<TokenTree>) {
    let mut tokens = input.into_iter();
    (tokens.next().into_token_stream(), list(tokens.collect()))
}

pub fn is_punct(token: &TokenTree, symbol: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == symbol)
}

pub fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(ident) if ident == word)
}

/// Where an operator such as `=>` first stands.
pub fn find_operator(tokens: &[TokenTree], operator: &str) -> Option<usize> {
    let is_joint = |token: &TokenTree| matches!(token, TokenTree::Punct(punct) if punct.spacing() == Spacing::Joint);
    tokens.windows(operator.len()).position(|run| {
        run.iter().zip(operator.chars()).all(|(token, symbol)| is_punct(token, symbol))
            && run[..run.len() - 1].iter().all(is_joint)
    })
}

/// Splits at a separator that is outside any turbofish. One may trail.
pub fn split(tokens: &[TokenTree], separator: char) -> Vec<&[TokenTree]> {
    let (mut parts, mut start, mut depth) = (Vec::new(), 0, 0usize);
    for (at, token) in tokens.iter().enumerate() {
        if is_punct(token, '<') && (depth > 0 || (at > 0 && is_punct(&tokens[at - 1], ':'))) {
            depth += 1;
        } else if is_punct(token, '>') {
            depth = depth.saturating_sub(1);
        } else if is_punct(token, separator) && depth == 0 {
            parts.push(&tokens[start..at]);
            start = at + 1;
        }
    }
    parts.extend((start < tokens.len()).then(|| &tokens[start..]));
    parts
}

pub fn stream(tokens: &[TokenTree]) -> TokenStream {
    tokens.iter().cloned().collect()
}

/// The tokens, out of the invisible group that `macro_rules!` puts around a fragment.
pub fn list(tokens: TokenStream) -> Vec<TokenTree> {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    match &tokens[..] {
        [TokenTree::Group(group)] if group.delimiter() == Delimiter::None => list(group.stream()),
        _ => tokens,
    }
}

fn regroup(group: &Group, tokens: TokenStream) -> TokenTree {
    let mut new = Group::new(group.delimiter(), tokens);
    new.set_span(group.span());
    new.into()
}

/// Whether a bracket after this token is an index, and not an array.
fn ends_operand(token: &TokenTree) -> bool {
    match token {
        TokenTree::Ident(word) => {
            !["in", "mut", "return", "break", "match", "if", "as", "let"].iter().any(|keyword| word == keyword)
        }
        TokenTree::Punct(punct) => punct.as_char() == '?',
        TokenTree::Group(_) | TokenTree::Literal(_) => true,
    }
}

/// Wraps each index list, and each branch of an `if`, in a macro call, which syn does not look into.
pub fn hide(tokens: &[TokenTree]) -> TokenStream {
    let hide_one = |(at, token): (usize, &TokenTree)| {
        let TokenTree::Group(group) = token else { return token.clone() };
        let (before, after) = (at.checked_sub(1).map(|at| &tokens[at]), tokens.get(at + 1));
        let is_macro = at >= 2
            && is_punct(&tokens[at - 1], '!')
            && matches!(tokens[at - 2], TokenTree::Ident(_))
            && ends_operand(&tokens[at - 2]);
        let is_hidden = match group.delimiter() {
            _ if is_macro => return token.clone(),
            Delimiter::Bracket => before.is_some_and(ends_operand),
            Delimiter::Brace => before.into_iter().chain(after).any(|token| is_word(token, "else")),
            _ => false,
        };
        let (name, inner) = (Ident::new(HIDDEN, group.span()), group.stream());
        regroup(
            group,
            if is_hidden {
                quote_spanned!(group.span()=> #name!(#inner))
            } else {
                hide(&inner.into_iter().collect::<Vec<_>>())
            },
        )
    };
    tokens.iter().enumerate().map(hide_one).collect()
}

/// The tokens as the user wrote them.
pub fn reveal(hidden: impl ToTokens) -> TokenStream {
    let (mut tokens, mut revealed) = (hidden.into_token_stream().into_iter(), TokenStream::new());
    while let Some(token) = tokens.next() {
        match &token {
            TokenTree::Group(group) => revealed.extend([regroup(group, reveal(group.stream()))]),
            _ if is_word(&token, HIDDEN) => {
                if let Some(TokenTree::Group(inner)) = tokens.nth(1) {
                    revealed.extend(inner.stream());
                }
            }
            _ => revealed.extend([token]),
        }
    }
    revealed
}

pub fn has_index(tokens: TokenStream) -> bool {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    tokens.iter().enumerate().any(|(at, token)| match token {
        TokenTree::Group(group) => {
            (group.delimiter() == Delimiter::Bracket && at > 0 && ends_operand(&tokens[at - 1]))
                || has_index(group.stream())
        }
        _ => false,
    })
}

/// Each variable that the tokens name, with the fields that follow it: `self.w.x` gives `[self, w, x]`.
pub fn paths(tokens: TokenStream) -> Vec<Vec<Ident>> {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    let is =
        |at: Option<usize>, symbol: char| at.and_then(|at| tokens.get(at)).is_some_and(|token| is_punct(token, symbol));
    let (mut found, mut open): (Vec<Vec<Ident>>, _) = (Vec::new(), false);
    for (at, token) in tokens.iter().enumerate() {
        let (before, two_before) = (at.checked_sub(1), at.checked_sub(2));
        match token {
            TokenTree::Ident(field) if is(before, '.') && !is(two_before, '.') => {
                let is_method = matches!(tokens.get(at + 1), Some(TokenTree::Group(group)) if group.delimiter() == Delimiter::Parenthesis);
                open &= !is_method && !is(Some(at + 1), ':');
                if let Some(path) = found.last_mut().filter(|_| open) {
                    path.push(field.clone());
                }
            }
            TokenTree::Ident(_) if is(before, ':') && is(two_before, ':') => open = false,
            TokenTree::Ident(name) => (open, _) = (true, found.push(vec![name.clone()])),
            TokenTree::Group(group) => (open, _) = (false, found.extend(paths(group.stream()))),
            _ => open &= is_punct(token, '.'),
        }
    }
    found
}

/// Whether these may hold a closure.
pub fn has_closure(tokens: &TokenStream) -> bool {
    tokens.clone().into_iter().any(|token| match &token {
        TokenTree::Group(group) => has_closure(&group.stream()),
        other => is_punct(other, '|'),
    })
}
