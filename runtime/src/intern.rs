//! Values that are kept once for the whole process, so that what names them is `Copy` and quick to compare.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::{Mutex, PoisonError};

use rustc_hash::{FxBuildHasher, FxHashSet};

/// The one copy of a value. It is equal to another if they are the same copy.
pub(crate) struct Interned<T: 'static>(&'static T);

/// The distinct values so far.
pub(crate) struct Pool<T: 'static>(Mutex<FxHashSet<&'static T>>);

impl<T: Eq + Hash> Pool<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(FxHashSet::with_hasher(FxBuildHasher)))
    }

    /// The copy of `value`, unless it is new and there are `limit` already.
    pub fn intern(&self, value: T, limit: usize) -> Option<Interned<T>> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !all.contains(&value) && all.len() < limit {
            let kept = Box::leak(Box::new(value));
            all.insert(kept);
            return Some(Interned(kept));
        }
        all.get(&value).map(|&kept| Interned(kept))
    }
}

impl<T> Interned<T> {
    /// A value that is in no pool, and so equals only itself.
    pub const fn of_static(value: &'static T) -> Self {
        Self(value)
    }

    pub fn get(self) -> &'static T {
        self.0
    }
}

impl<T> Deref for Interned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0
    }
}

impl<T> Clone for Interned<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Interned<T> {}

impl<T> PartialEq for Interned<T> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl<T> Eq for Interned<T> {}

impl<T> Hash for Interned<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::from_ref(self.0).hash(state);
    }
}

impl<T: fmt::Debug> fmt::Debug for Interned<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
