//! The grammar of a value: words, each perhaps with arguments, as in `absmax(e4m3) block(128) flip=0.5`.

use std::str::FromStr;

use crate::Result;

pub(crate) struct Word<'a> {
    /// In lower case.
    pub name: String,
    pub arguments: Vec<&'a str>,
}

/// The words of `text`, of which there is at least one.
pub(crate) fn words(text: &str) -> Result<Vec<Word<'_>>> {
    let (mut words, mut rest) = (Vec::new(), text.trim());
    while !rest.is_empty() {
        let (name, after) =
            rest.split_at(rest.find(|c: char| c.is_whitespace() || "(=".contains(c)).unwrap_or(rest.len()));
        let (after, mut arguments) = (after.trim_start(), Vec::new());
        rest = after;
        if let Some(inside) = after.strip_prefix('(') {
            let end = outside_brackets(inside, ')').ok_or_else(|| format!("`{name}(` has no closing `)`"))?;
            (arguments, rest) = (list(&inside[..end]), &inside[end + 1..]);
        } else if let Some(value) = after.strip_prefix('=').map(str::trim_start) {
            let end = value.find(char::is_whitespace).unwrap_or(value.len());
            (arguments, rest) = (vec![&value[..end]], &value[end..]);
        }
        if name.is_empty() {
            return Err(format!("`{}` is not a name; Rust in parentheses works only in `prec!`", text.trim()));
        }
        words.push(Word { name: name.to_lowercase(), arguments });
        rest = rest.trim_start();
    }
    if words.is_empty() { Err("a value is missing".to_owned()) } else { Ok(words) }
}

/// The parts between commas that are outside brackets and quotes. One comma may trail.
pub(crate) fn list(mut text: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    while let Some(comma) = outside_brackets(text, ',') {
        parts.push(text[..comma].trim());
        text = &text[comma + 1..];
    }
    parts.extend(Some(text.trim()).filter(|last| !last.is_empty()));
    parts
}

fn outside_brackets(text: &str, wanted: char) -> Option<usize> {
    let (mut depth, mut is_quoted) = (0usize, false);
    for (at, c) in text.char_indices() {
        match c {
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            _ if c == wanted && depth == 0 => return Some(at),
            '(' | '[' => depth += 1,
            ')' | ']' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    None
}

/// A number as Rust writes it. A macro's tokens may have a space after the sign.
pub(crate) fn number<T: FromStr>(text: &str) -> Option<T> {
    text.trim().replace("- ", "-").replace('_', "").parse().ok()
}

impl Word<'_> {
    /// Its `N` arguments, as numbers. `usage` is how the word is written.
    pub fn numbers<T: FromStr, const N: usize>(&self, usage: &str) -> Result<[T; N]> {
        let numbers: Option<Vec<T>> = self.arguments.iter().map(|text| number(text)).collect();
        numbers
            .and_then(|numbers| numbers.try_into().ok())
            .ok_or_else(|| format!("write `{usage}`, with literal numbers"))
    }

    /// Its position among `names`, which take no arguments.
    pub fn among(&self, names: &[&str]) -> Option<usize> {
        names.iter().position(|name| *name == self.name && self.arguments.is_empty())
    }
}

pub(crate) fn position(kind: &str, names: &[&str], text: &str) -> Result<usize> {
    names
        .iter()
        .position(|name| name.eq_ignore_ascii_case(text.trim()))
        .ok_or_else(|| unknown(kind, text.trim(), names))
}

pub(crate) fn unknown(kind: &str, name: &str, names: &[&str]) -> String {
    match nearest(name, names.iter().copied()) {
        Some(nearest) => format!("unknown {kind} `{name}`; did you mean `{nearest}`?"),
        None => format!("unknown {kind} `{name}`; expected one of {}", names.join(", ")),
    }
}

/// The one of `names` that `name` is most likely a slip for.
pub fn nearest<'a>(name: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let is_comparable = |known: &&str| name.len() <= 2 * known.len();
    let distances = names.filter(is_comparable).map(|known| (strsim::damerau_levenshtein(&name, known), known));
    let (distance, known) = distances.min_by_key(|entry| entry.0)?;
    (2 * distance <= name.len().max(known.len())).then_some(known)
}

/// `Err(message)` unless the rule holds.
pub(crate) fn require(holds: bool, message: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(message.to_owned()) }
}
