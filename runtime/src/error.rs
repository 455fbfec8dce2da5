//! What can go wrong, in words that name the cause and the fix.

use std::panic::Location;
use std::sync::Arc;
use std::{fmt, io};

pub(crate) use crate::site::Site;

/// The result of a call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Match on the variant for the kind; print it for the details.
///
/// ```
/// # use dimprec::prelude::*;
/// let (a, b) = (tensor![1.0, 2.0], tensor![1.0, 2.0, 3.0]);
/// let error = dims!(|i| (a[i] * b[i]).sum(i)).unwrap_err();
/// assert!(matches!(error, Error::SizeMismatch(_)));
/// assert!(error.to_string().contains("`i` has size 2, but meets an axis of size 3"));
/// ```
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// A sized dim met an axis of another size.
    SizeMismatch(Report),
    /// The sizes in a pack cannot be inferred.
    PackAmbiguous(Report),
    /// The known sizes in a pack do not divide its axis.
    PackIndivisible(Report),
    /// The sizes in a pack do not multiply to its axis.
    PackMismatch(Report),
    /// An index has two items that each take the spare axes.
    MultipleEllipsis(Report),
    /// An index has more items than the tensor has positional axes.
    TooManyIndices(Report),
    /// An index lies outside its axis.
    OutOfBounds(Report),
    /// Positional axes do not fit together.
    ShapeMismatch(Report),
    /// A value carries a dim where none may be left: in an assignment, or when it is read out.
    ExtraDim(Report),
    /// A slice has step 0.
    ZeroStep(Report),
    /// The size of a dim, or the length of a dim list, is needed and not known.
    UnboundDim(Report),
    /// An axis is named twice, or the operand lacks it.
    BadAxis(Report),
    /// An operation has no meaning for a dtype.
    DType(Report),
    /// Integer arithmetic has no result, or the result does not fit.
    Arithmetic(Report),
    /// Two different chops met in one operation.
    ChopMismatch(Report),
    /// An argument is outside what the call accepts.
    Invalid(Report),
    /// The job is past one of the [`limits`](crate::limits), or past the memory at hand.
    TooLarge(Report),
    /// A file cannot be read or written. Any `io::Error` behind it is its [`source`](std::error::Error::source).
    File(Report),
}

impl Error {
    /// The message and source line.
    pub fn report(&self) -> &Report {
        self.parts().1
    }

    /// Blames `site`, replacing any line inside the library that was blamed on the way.
    pub(crate) fn at(&self, site: Site) -> Self {
        let (kind, report) = self.parts();
        kind(Report(Box::new(Details { site: Some(site), ..*report.0.clone() })))
    }

    pub(crate) fn with_advice(&self, advice: &str) -> Self {
        let (kind, report) = self.parts();
        kind(Report::new(format!("{}; {advice}", report.message()), report.0.site))
    }

    fn parts(&self) -> (fn(Report) -> Self, &Report) {
        macro_rules! any_of {
            ($($kind:ident)*) => { match self { $(Self::$kind(report) => (Self::$kind, report),)* } };
        }
        any_of!(SizeMismatch PackAmbiguous PackIndivisible PackMismatch MultipleEllipsis
            TooManyIndices OutOfBounds ShapeMismatch ExtraDim ZeroStep UnboundDim BadAxis DType
            Arithmetic ChopMismatch Invalid TooLarge File)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self.report(), f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.report().0.source.as_deref().map(|source| source as _)
    }
}

// `unwrap` and `main` print with `Debug`, and their readers want the message too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The details of an [`Error`].
#[derive(Clone, Debug)]
pub struct Report(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    message: String,
    site: Option<Site>,
    source: Option<Arc<io::Error>>,
}

// The details never change, so a panic cannot leave them half written.
impl std::panic::UnwindSafe for Report {}
impl std::panic::RefUnwindSafe for Report {}

/// The message says all that the source does.
impl PartialEq for Report {
    fn eq(&self, other: &Self) -> bool {
        (self.message(), self.0.site) == (other.message(), other.0.site)
    }
}

impl Eq for Report {}

impl Report {
    #[cold]
    pub(crate) fn new(message: String, site: Option<Site>) -> Self {
        Self(Box::new(Details { message, site, source: None }))
    }

    #[cfg(feature = "files")]
    pub(crate) fn caused_by(mut self, source: Option<io::Error>) -> Self {
        self.0.source = source.map(Arc::new);
        self
    }

    /// What went wrong, and how to fix it.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The line of the caller's code that is at fault, if there is one.
    pub fn location(&self) -> Option<&'static Location<'static>> {
        self.0.site.map(|site| site.location)
    }

    /// The path of the region that the line ran in, which is empty outside every region.
    pub fn region(&self) -> &str {
        self.0.site.map_or("", |site| site.region.path())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())?;
        self.0.site.map_or(Ok(()), |site| write!(f, " (at {site})"))
    }
}

/// Makes an error of the given kind from a format string.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::error::Error::$kind($crate::error::Report::new(format!($($message)+), None))
    };
}

/// Returns an error of the given kind unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::error!($($error)+));
        }
    };
}

pub(crate) use {ensure, error};

/// What the parser of names has refused.
pub(crate) fn invalid(message: String) -> Error {
    Error::Invalid(Report::new(message, None))
}

/// Runs `job`, and blames the caller's line for an error that names none yet.
#[track_caller]
#[inline]
pub(crate) fn blaming<T>(job: impl FnOnce() -> Result<T>) -> Result<T> {
    let site = Site::caller();
    job().map_err(|error| match error.report().location() {
        Some(_) => error,
        None => error.at(site),
    })
}
