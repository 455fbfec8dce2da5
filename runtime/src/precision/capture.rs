//! Settings that are captured on one thread and applied on another.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::policy::{Constants, Policy};
use super::regions::Surroundings;
use super::stream::{self, Stream, bits_at, next_key};
use crate::dtype::DType;
use crate::format::Chop;

/// The settings of a scope, captured so that another thread can apply them.
///
/// For a parallel loop, [`par_map`](crate::par_map) does this by itself.
///
/// ```
/// # use dimprec::prelude::*;
/// let precision = prec!(chop = bf16, dtype = f64 => Precision::current());
/// let worker = std::thread::spawn(move || precision.scope(DType::current));
/// assert_eq!(worker.join().unwrap(), DType::F64);
/// ```
#[derive(Debug)]
pub struct Precision {
    settings: Policy,
    surroundings: Surroundings,
    key: u64,
    /// Shared by clones, so that no two calls of `scope` repeat their draws.
    calls: Arc<AtomicU64>,
    /// Whether this is a capture whose substream nothing can have drawn from.
    is_only_read: AtomicBool,
}

impl Precision {
    /// Captures the settings in force, and a substream of their random stream.
    ///
    /// The stream does not move, so reading the settings changes no result. Each capture has draws of its own.
    ///
    /// ```
    /// # use dimprec::prelude::*;
    /// let draw = || Tensor::rand(3)?.to_vec::<f32>();
    /// let (chop, after_reading) = prec!(seed = 1 => (Precision::current().chop(), draw()?));
    /// assert_eq!((chop, after_reading), (None, prec!(seed = 1 => draw()?)));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn current() -> Self {
        let mut capture = Self::with_key(Policy::current(), Surroundings::current(), stream::branch());
        *capture.is_only_read.get_mut() = true;
        capture
    }

    /// A capture for an operation of the library: it takes a place in the stream, as any that draws does.
    pub(crate) fn for_operation() -> Self {
        Self::with_key(Policy::current(), Surroundings::current(), next_key())
    }

    fn with_key(settings: Policy, surroundings: Surroundings, key: u64) -> Self {
        Self { settings, surroundings, key, calls: Arc::default(), is_only_read: false.into() }
    }

    /// The key of the substream, which from now on counts as used.
    fn key(&self) -> u64 {
        // Many threads may share this, and a store would pass its cache line among them.
        if self.is_only_read.load(Relaxed) {
            self.is_only_read.store(false, Relaxed);
        }
        self.key
    }

    /// Runs `job` under these settings. Each call gets new draws.
    pub fn scope<T>(&self, job: impl FnOnce() -> T) -> T {
        let call = self.calls.fetch_add(1, Relaxed);
        let stream = Stream::seeded(bits_at(self.key(), call));
        let _scope = self.settings.enter_with(Some(stream), Some(self.surroundings.clone()));
        job()
    }

    /// The same settings with substream `n`, whose draws do not depend on when it runs.
    #[must_use]
    pub fn fork(&self, n: u64) -> Self {
        Self::with_key(self.settings, self.surroundings.clone(), bits_at(bits_at(self.key(), u64::MAX), n))
    }

    /// The chop, unless it is off.
    pub fn chop(&self) -> Option<Chop> {
        self.settings.chop()
    }

    /// Whether the chop rounds Rust numbers.
    pub fn constants(&self) -> Constants {
        if self.settings.rounds_constants() { Constants::Rounded } else { Constants::Exact }
    }

    /// The default dtype.
    pub fn dtype(&self) -> DType {
        self.settings.dtype()
    }
}

impl Clone for Precision {
    fn clone(&self) -> Self {
        let surroundings = self.surroundings.clone();
        Self {
            settings: self.settings,
            surroundings,
            key: self.key(),
            calls: Arc::clone(&self.calls),
            is_only_read: false.into(),
        }
    }
}

impl Drop for Precision {
    /// A capture that was only read leaves its substream to the next, so that logging the settings changes nothing.
    fn drop(&mut self) {
        if *self.is_only_read.get_mut() {
            stream::give_back(self.key);
        }
    }
}
