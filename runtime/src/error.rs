//! What can go wrong, in words that name the cause and the fix.

use std::fmt;
use std::panic::Location;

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
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A sized dim met an axis of another size.
    #[error("{0}")]
    SizeMismatch(Report),
    /// The sizes in a pack cannot be inferred.
    #[error("{0}")]
    PackAmbiguous(Report),
    /// The known sizes in a pack do not divide its axis.
    #[error("{0}")]
    PackIndivisible(Report),
    /// The sizes in a pack do not multiply to its axis.
    #[error("{0}")]
    PackMismatch(Report),
    /// An index has two items that each take the spare axes.
    #[error("{0}")]
    MultipleEllipsis(Report),
    /// An index has more items than the tensor has positional axes.
    #[error("{0}")]
    TooManyIndices(Report),
    /// An index lies outside its axis.
    #[error("{0}")]
    OutOfBounds(Report),
    /// Positional axes do not fit together.
    #[error("{0}")]
    ShapeMismatch(Report),
    /// A value carries a dim where none may be left: in an assignment, or when it is read out.
    #[error("{0}")]
    ExtraDim(Report),
    /// A slice has step 0.
    #[error("{0}")]
    ZeroStep(Report),
    /// The size of a dim, or the length of a dim list, is needed and not known.
    #[error("{0}")]
    UnboundDim(Report),
    /// An axis is named twice, or the operand lacks it.
    #[error("{0}")]
    BadAxis(Report),
    /// An operation has no meaning for a dtype.
    #[error("{0}")]
    DType(Report),
    /// Integer arithmetic has no result, or the result does not fit.
    #[error("{0}")]
    Arithmetic(Report),
    /// Two different chops met in one operation.
    #[error("{0}")]
    ChopMismatch(Report),
    /// An argument is outside what the call accepts.
    #[error("{0}")]
    Invalid(Report),
    /// The job is past one of the [`limits`](crate::limits), or past the memory at hand.
    #[error("{0}")]
    TooLarge(Report),
    /// A file cannot be read or written.
    #[error("{0}")]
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
        kind(Report::new(report.message().to_owned(), Some(site)))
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

// `unwrap` and `main` print with `Debug`, and their readers want the message too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The details of an [`Error`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report(Box<(String, Option<Site>)>);

impl Report {
    #[cold]
    pub(crate) fn new(message: String, site: Option<Site>) -> Self {
        Self(Box::new((message, site)))
    }

    /// What went wrong, and how to fix it.
    pub fn message(&self) -> &str {
        &self.0.0
    }

    /// The line of the caller's code that is at fault, if there is one.
    pub fn location(&self) -> Option<&'static Location<'static>> {
        self.0.1.map(|site| site.location)
    }

    /// The path of the region that the line ran in, which is empty outside every region.
    pub fn region(&self) -> &str {
        self.0.1.map_or("", |site| site.region.path())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())?;
        self.0.1.map_or(Ok(()), |site| write!(f, " (at {site})"))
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
