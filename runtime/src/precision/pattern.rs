//! Patterns for the paths of regions.

use std::fmt::{self, Write};

/// Characters that mean something in a recipe, and stand for themselves only after a backslash.
const SPECIAL: &str = "*:#\\";

/// `None` stands for any run of items.
type Glob<T> = Vec<Option<T>>;

/// Names between slashes. `*` is any part of one name, and `**` any number of names.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Pattern(Glob<Glob<char>>);

impl Pattern {
    /// The pattern that matches `path` alone.
    pub fn exactly(path: &str) -> Self {
        Self(path.split('/').map(|name| Some(name.chars().map(Some).collect())).collect())
    }

    /// The pattern that begins `line`, and what follows its colon.
    pub fn parse(line: &str) -> Result<(Self, &str), String> {
        let (mut names, mut name, mut rest) = (Vec::new(), Glob::new(), line.trim_start().chars());
        // Spaces count only between other characters.
        let mut spaces = Vec::new();
        loop {
            let symbol = match rest.next() {
                None | Some('#') => return Err("expected `pattern: key = value`".to_owned()),
                Some(end @ (':' | '/')) => {
                    if name.is_empty() {
                        return Err("the pattern has an empty name; write `*` for any name".to_owned());
                    }
                    names.push(Some(std::mem::take(&mut name)).filter(|name| *name != [None, None]));
                    spaces.clear();
                    if end == ':' {
                        return Ok((Self(names), rest.as_str()));
                    }
                    continue;
                }
                Some(space) if space.is_whitespace() => {
                    spaces.extend((!name.is_empty()).then_some(Some(space)));
                    continue;
                }
                Some('*') => None,
                Some('\\') => Some(match rest.next() {
                    Some('n') => '\n',
                    Some('r') => '\r',
                    escaped => escaped.unwrap_or('\\'),
                }),
                plain => plain,
            };
            name.append(&mut spaces);
            name.push(symbol);
        }
    }

    pub fn matches(&self, path: &[Vec<char>]) -> bool {
        matches(&self.0, path, |name, own| matches(name, own, char::eq))
    }

    /// Its names that have no `*`.
    pub fn plain_names(&self) -> impl Iterator<Item = String> {
        self.0.iter().flatten().filter_map(|name| name.iter().copied().collect())
    }
}

/// After a mismatch only the latest wildcard takes more, so the time is at most the product of the lengths.
fn matches<P, T>(glob: &[Option<P>], items: &[T], is_match: impl Fn(&P, &T) -> bool) -> bool {
    let (mut part, mut item, mut retry) = (0, 0, None);
    while item < items.len() {
        match (glob.get(part), retry) {
            (Some(None), _) => (part, retry) = (part + 1, Some((part + 1, item + 1))),
            (Some(Some(own)), _) if is_match(own, &items[item]) => (part, item) = (part + 1, item + 1),
            (_, Some((after, next))) => (part, item, retry) = (after, next, Some((after, next + 1))),
            (_, None) => return false,
        }
    }
    glob[part..].iter().all(Option::is_none)
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, name) in self.0.iter().enumerate() {
            f.write_str(if position > 0 { "/" } else { "" })?;
            for symbol in name.as_deref().unwrap_or(&[None, None]) {
                match *symbol {
                    None => f.write_char('*')?,
                    Some('\n') => f.write_str("\\n")?,
                    Some('\r') => f.write_str("\\r")?,
                    Some(c) if SPECIAL.contains(c) || c.is_whitespace() || c == '\u{feff}' => write!(f, "\\{c}")?,
                    Some(c) => f.write_char(c)?,
                }
            }
        }
        Ok(())
    }
}
