//! Where something is written: its line in the user's source, and the region that it is in.

use std::cell::Cell;
use std::fmt;
use std::panic::Location;
use std::sync::LazyLock;

use crate::intern::{Interned, Pool};

/// The most distinct paths that reports tell apart.
pub(crate) const MAX_REGIONS: usize = 1 << 16;

/// The path of a region, as reports name it. The default is outside every region.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Region(Option<Interned<String>>);

thread_local! {
    static REGION: Cell<Region> = const { Cell::new(Region(None)) };
}

impl Region {
    pub fn new(path: &str) -> Self {
        static PATHS: Pool<String> = Pool::new();
        static OTHERS: LazyLock<String> = LazyLock::new(|| "(other regions)".to_owned());
        Self(Some(PATHS.intern(path.to_owned(), MAX_REGIONS).unwrap_or_else(|| Interned::of_static(&OTHERS))))
    }

    /// Makes this the region of what this thread writes.
    pub fn install(self) {
        REGION.set(self);
    }

    pub fn is_named(self) -> bool {
        self.0.is_some()
    }

    /// Empty outside every region.
    pub fn path(self) -> &'static str {
        self.0.map_or("", |path| path.get())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Site {
    pub location: &'static Location<'static>,
    pub region: Region,
}

impl Site {
    #[track_caller]
    #[inline]
    pub fn caller() -> Self {
        Self { location: Location::caller(), region: REGION.get() }
    }

    /// Tells sites apart without reading their text.
    pub fn identity(self) -> (*const Location<'static>, Region) {
        (self.location, self.region)
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.location)?;
        if self.region.is_named() {
            write!(f, ", in region {}", self.region.path())?;
        }
        Ok(())
    }
}
