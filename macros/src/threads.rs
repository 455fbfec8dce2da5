//! A scope belongs to its thread. These are the ways out of it that the body of a `prec!` shows.

use proc_macro2::{Delimiter, Ident, TokenTree};

use crate::errors::Errors;
use crate::tokens::{is_punct, is_word};

/// How the methods of rayon and ndarray begin that run a user's code on other threads.
const PARALLEL_METHODS: &str = "into_par_iter par_iter par_bridge par_chunk par_rchunks par_windows par_array_windows \
    par_split par_drain par_sort_by par_sort_unstable_by par_chars par_char_indices par_bytes par_lines par_match \
    par_for_each par_map_assign_into par_map_collect par_map_inplace par_mapv_inplace par_fold";
/// The functions of rayon that do.
const PARALLEL_FUNCTIONS: &str = "join join_context scope scope_fifo in_place_scope in_place_scope_fifo spawn \
    spawn_fifo broadcast spawn_broadcast yield_now yield_local";

pub fn check(body: &[TokenTree], errors: &mut Errors) {
    check_no_await(body, errors);
    let mut uses = Uses::default();
    uses.scan(body);
    if uses.has_capture {
        return;
    }
    for call in uses.rayon_calls {
        let message = format!(
            "`{call}` runs code on threads that this `prec!` does not reach; use `par_map(items, |item| ..)`, \
             or capture `Precision::current()` and run each task in its `fork(n).scope(|| ..)`"
        );
        errors.on(call, message);
    }
}

#[derive(Default)]
struct Uses {
    rayon_calls: Vec<Ident>,
    /// Whether the body makes or applies a `Precision`.
    has_capture: bool,
}

/// How a called name is reached.
#[derive(PartialEq, Eq)]
enum Callee {
    Method,
    /// The last segment of a path, with the segment before it.
    In(String),
    Bare,
}

impl Uses {
    fn scan(&mut self, tokens: &[TokenTree]) {
        for (at, token) in tokens.iter().enumerate() {
            match (token, tokens.get(at + 1)) {
                (TokenTree::Group(group), _) => self.scan(&group.stream().into_iter().collect::<Vec<_>>()),
                (TokenTree::Ident(name), Some(TokenTree::Group(group)))
                    if group.delimiter() == Delimiter::Parenthesis =>
                {
                    self.call(callee(&tokens[..at]), name, &group.stream().into_iter().collect::<Vec<_>>());
                }
                (TokenTree::Ident(name), Some(next)) if name == "par_azip" && is_punct(next, '!') => {
                    self.rayon_calls.push(name.clone());
                }
                _ => {}
            }
        }
    }

    fn call(&mut self, callee: Callee, token: &Ident, arguments: &[TokenTree]) {
        let (name, closure) = (token.to_string(), closure_takes_parameters(arguments));
        let is_function = PARALLEL_FUNCTIONS.split(' ').any(|known| known == name);
        let is_rayon = match &callee {
            // Common names are rayon's only if they are given the closure that it takes.
            Callee::Method if name == "install" || name == "join" => closure == Some(false),
            Callee::Method if is_function && (name.contains("scope") || name.contains("broadcast")) => {
                closure == Some(true)
            }
            Callee::Method => PARALLEL_METHODS.split(' ').any(|start| name.starts_with(start)),
            Callee::In(parent) => is_function && (parent == "rayon" || parent == "rayon_core"),
            Callee::Bare => is_function && name.starts_with("join") && closure.is_some(),
        };
        if is_rayon {
            self.rayon_calls.push(token.clone());
        }
        self.has_capture |= match &callee {
            // A pool's `scope` passes its closure a parameter, and a `Precision`'s does not.
            Callee::Method => name == "fork" || (name == "scope" && closure != Some(true)),
            Callee::In(parent) => parent == "Precision",
            Callee::Bare => false,
        };
    }
}

fn callee(before: &[TokenTree]) -> Callee {
    match before {
        [.., parent, first, second] if is_punct(first, ':') && is_punct(second, ':') => Callee::In(parent.to_string()),
        [.., dot] if is_punct(dot, '.') => Callee::Method,
        _ => Callee::Bare,
    }
}

/// `None` if the first argument is not written as a closure.
fn closure_takes_parameters(arguments: &[TokenTree]) -> Option<bool> {
    match arguments {
        [first, rest @ ..] if is_word(first, "move") => closure_takes_parameters(rest),
        [first, second, ..] if is_punct(first, '|') => Some(!is_punct(second, '|')),
        _ => None,
    }
}

/// A task that waits may go on in another thread, leaving the settings to other tasks.
fn check_no_await(tokens: &[TokenTree], errors: &mut Errors) {
    // An `async` block or closure does not run here.
    let mut is_deferred = false;
    for (at, token) in tokens.iter().enumerate() {
        match token {
            TokenTree::Group(group) if is_deferred => is_deferred = group.delimiter() != Delimiter::Brace,
            TokenTree::Group(group) => check_no_await(&group.stream().into_iter().collect::<Vec<_>>(), errors),
            _ if is_word(token, "await") && at > 0 && is_punct(&tokens[at - 1], '.') && !is_deferred => {
                errors.on(
                    token,
                    "`prec!` cannot hold across `.await`; await first, or use `Precision::current()` and its `scope`",
                );
            }
            _ => is_deferred = is_word(token, "async") || (is_deferred && !is_punct(token, ';')),
        }
    }
}
