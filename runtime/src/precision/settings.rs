//! Settings as text.

use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};

use dimprec_names::{Key, Setting};

use super::change::Change;
use super::policy::Policy;
use crate::error::{Error, Result, invalid};

/// What stands between `prec!(` and `=>`, read from text. It prints as it parses.
///
/// ```
/// # use dimprec::prelude::*;
/// let settings: Settings = "factors=e4m3, round = up".parse()?;
/// assert_eq!(settings.to_string(), "factors = e4m3, round = up");
/// let (a, b) = (tensor![1.01], tensor![2.0]);
/// assert_eq!(settings.scope(|| dims!((a * b).sum(0)))?.item::<f32>()?, 2.25);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Settings(Arc<Parsed>);

#[derive(Default)]
struct Parsed {
    text: String,
    /// In the order that they are applied.
    settings: Vec<(Key, Setting)>,
}

impl Settings {
    /// Runs `job` as the body of a `prec!` with these settings.
    pub fn scope<T>(&self, job: impl FnOnce() -> T) -> T {
        let _scope = Change::current().all_of(self).enter();
        job()
    }

    pub(super) fn in_order(&self) -> impl Iterator<Item = &Setting> {
        self.0.settings.iter().map(|entry| &entry.1)
    }

    pub(crate) fn sets(&self, key: Key) -> bool {
        self.0.settings.iter().any(|entry| entry.0 == key)
    }

    /// What these make of `outer`.
    pub(crate) fn over(&self, outer: Policy) -> Policy {
        Change::of(outer).all_of(self).settings
    }
}

impl FromStr for Settings {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (mut parts, mut settings) = (Vec::new(), Vec::new());
        for (key, value, setting) in dimprec_names::settings(text).map_err(invalid)? {
            let on_one_line =
                if key == Key::Name { value.to_owned() } else { Vec::from_iter(value.split_whitespace()).join(" ") };
            parts.push(format!("{} = {on_one_line}", key.name()));
            settings.push((key, setting));
        }
        settings.sort_by_key(|entry| entry.0);
        Ok(Self(Arc::new(Parsed { text: parts.join(", "), settings })))
    }
}

/// Settings are equal if they set the same keys to the same values.
impl PartialEq for Settings {
    fn eq(&self, other: &Self) -> bool {
        self.0.settings == other.0.settings
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.text)
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A setting that is written out in a `prec!`, which has checked it.
#[derive(Debug)]
pub struct Literal {
    key: &'static str,
    value: &'static str,
    parsed: OnceLock<Option<Setting>>,
}

impl Literal {
    /// It is read when it is first used.
    pub const fn new(key: &'static str, value: &'static str) -> Self {
        Self { key, value, parsed: OnceLock::new() }
    }

    pub(super) fn setting(&self) -> Option<&Setting> {
        self.parsed.get_or_init(|| Key::parse(self.key).and_then(|key| key.set_to(self.value)).ok()).as_ref()
    }
}
