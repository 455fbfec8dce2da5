//! Settings for regions, chosen from outside the code that names them.

use std::collections::BTreeSet;
use std::fmt;
use std::io::Write;
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use dimprec_names::{Key, nearest};

use super::pattern::Pattern;
use super::settings::Settings;
use crate::error::{Error, Result, ensure, error, invalid};

/// The most names of regions that are kept, to suggest one for a pattern that matches none.
const MOST_NAMES: usize = 4096;

/// Settings for the regions of a program: the value of `recipe` in `prec!`. It prints as it parses.
///
/// Each line is `pattern: settings`, and a later line wins. In a pattern, `*` is one name or any part of one, and `**`
/// any number of names. `#` begins a comment.
///
/// ```
/// # use dimprec::prelude::*;
/// let (x, w) = (tensor![1.1], tensor![1.0]);
/// let layer = |name: &str| prec!(name = name => prec!(name = "mlp" => dims!((x * w).sum(0))))?.item::<f32>();
/// let recipe: Recipe = "
///     **/mlp:     factors = e2m1
///     first/mlp:  factors = e4m3   # it needs more bits
/// ".parse()?;
/// assert_eq!(prec!(recipe = (&recipe) => (layer("first")?, layer("second")?)), (1.125, 1.0));
/// recipe.check()?;
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Recipe(Arc<Lines>);

#[derive(Default)]
struct Lines {
    lines: Vec<Line>,
    /// Those of the regions that it has met.
    names: Mutex<BTreeSet<String>>,
}

struct Line {
    /// From 1, in the text that it was read from.
    number: usize,
    pattern: Pattern,
    settings: Settings,
    has_matched: AtomicBool,
    is_reported: AtomicBool,
}

impl Line {
    fn new(number: usize, pattern: Pattern, settings: Settings) -> Self {
        Self { number, pattern, settings, has_matched: false.into(), is_reported: false.into() }
    }

    fn parse(number: usize, text: &str) -> Result<Self> {
        let (pattern, rest) = Pattern::parse(text).map_err(invalid)?;
        let settings: Settings = rest.split('#').next().unwrap_or_default().parse()?;
        ensure!(settings != Settings::default(), Invalid, "the pattern has no settings after its colon");
        ensure!(!settings.sets(Key::Name), Invalid, "a recipe cannot rename a region; remove `name`");
        Ok(Self::new(number, pattern, settings))
    }
}

impl Recipe {
    /// The recipe that gives each of these paths its settings.
    pub(crate) fn of_paths<'a>(choices: impl Iterator<Item = (&'a str, &'a Settings)>) -> Self {
        let line = |((path, settings), number): ((_, &Settings), _)| {
            Line::new(number, Pattern::exactly(path), settings.clone())
        };
        Self(Arc::new(Lines { lines: choices.zip(1..).map(line).collect(), ..Lines::default() }))
    }

    /// The settings for a region that is being entered, in the order that they apply.
    pub(super) fn settings_for<'a>(&'a self, path: &'a [Vec<char>]) -> impl Iterator<Item = &'a Settings> {
        if self.unmatched().next().is_some() {
            let mut names = self.0.names.lock().unwrap_or_else(PoisonError::into_inner);
            let has_room = names.len() < MOST_NAMES;
            names.extend(path.last().filter(|_| has_room).map(String::from_iter));
        }
        self.0.lines.iter().filter(|line| line.pattern.matches(path)).map(|line| {
            line.has_matched.store(true, Relaxed);
            &line.settings
        })
    }

    /// Checks that each line has matched a region in some scope so far.
    ///
    /// A scope that ends with a line unmatched says so on standard error, once, unless this has reported it.
    ///
    /// # Errors
    /// Names each line that has not.
    pub fn check(&self) -> Result<()> {
        let complaints: Vec<String> = self.unmatched().map(|line| self.report(line)).collect();
        ensure!(complaints.is_empty(), Invalid, "{}", complaints.join("\n"));
        Ok(())
    }

    pub(super) fn warn_of_unmatched(&self) {
        for line in self.unmatched().filter(|line| !line.is_reported.load(Relaxed)) {
            // There is nowhere else to say it.
            let _ = writeln!(std::io::stderr(), "warning: {}", self.report(line));
        }
    }

    fn unmatched(&self) -> impl Iterator<Item = &Line> {
        self.0.lines.iter().filter(|line| !line.has_matched.load(Relaxed))
    }

    fn report(&self, line: &Line) -> String {
        line.is_reported.store(true, Relaxed);
        let names = self.0.names.lock().unwrap_or_else(PoisonError::into_inner);
        let hint = match line.pattern.plain_names().find(|name| !names.contains(name)) {
            _ if names.is_empty() => "none was entered under it; name one with `prec!(name = \"..\" => ..)`".to_owned(),
            Some(name) => match nearest(&name, names.iter().map(String::as_str)) {
                Some(nearest) => format!("none is named `{name}`; did you mean `{nearest}`?"),
                None => format!("none is named `{name}`"),
            },
            None => "a pattern matches a whole path, so it may need `**/` before it".to_owned(),
        };
        format!("line {} of the recipe, `{}`, matches no region: {hint}", line.number, line.pattern)
    }
}

impl FromStr for Recipe {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        // An editor's byte-order mark and its kind of line end are not part of what was written.
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let is_blank = |line: &str| line.trim_start().chars().next().is_none_or(|first| first == '#');
        let parse = |(line, number): (&str, usize)| {
            Line::parse(number, line).map_err(|cause| error!(Invalid, "line {number} of the recipe: {cause}"))
        };
        let lines = text.split(['\n', '\r']).zip(1..).filter(|(line, _)| !is_blank(line)).map(parse);
        Ok(Self(Arc::new(Lines { lines: lines.collect::<Result<_>>()?, ..Lines::default() })))
    }
}

/// Recipes are equal if their lines are.
impl PartialEq for Recipe {
    fn eq(&self, other: &Self) -> bool {
        let [own, other] =
            [self, other].map(|recipe| recipe.0.lines.iter().map(|line| (&line.pattern, &line.settings)));
        own.eq(other)
    }
}

impl fmt::Display for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.lines.iter().try_for_each(|line| writeln!(f, "{}: {}", line.pattern, line.settings))
    }
}

impl fmt::Debug for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
