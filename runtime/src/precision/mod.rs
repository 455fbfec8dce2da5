//! The thread-local stack of settings: default dtype, chop, and random stream.

mod change;
mod shield;
mod stream;

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering::Relaxed};

pub use change::{Change, ToChop};
pub(crate) use stream::{bits_at, next_key};

use crate::dtype::{DType, FloatType};
use crate::error::{Result, error};
use crate::format::{Chop, Format, Rounding};
use stream::Stream;

/// What `prec!` sets, other than the seed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Settings {
    dtype: Option<FloatType>,
    format: Option<Format>,
    /// The rounding modes; its format is not used.
    modes: Chop,
    accumulate: Option<Format>,
    products: Option<Format>,
    constants: Constants,
}

/// Whether a chop rounds Rust numbers: the value of `constants` in `prec!`.
///
/// ```
/// # use dimprec::{Constants, prelude::*};
/// let constants = Constants::Rounded;
/// assert_eq!(prec!(constants = (constants) => Precision::current().constants()), constants);
/// assert_eq!(Precision::current().constants(), Constants::Exact);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Constants {
    /// A Rust number enters an operation as it is, as in PyTorch.
    #[default]
    Exact,
    /// A Rust number is rounded where it meets a tensor, as in NumPy.
    Rounded,
}

thread_local! {
    /// The top of the stack. Each `Scope` holds the entry below it.
    static SETTINGS: Cell<Settings> = const { Cell::new(Settings::DEFAULT) };
    static CHOPPED_OPERATIONS: Cell<u64> = const { Cell::new(0) };
}

pub(crate) fn count_chopped_operation() {
    CHOPPED_OPERATIONS.set(CHOPPED_OPERATIONS.get() + 1);
}

/// How many operations this thread has built under a scope's chop.
pub(crate) fn chopped_operations() -> u64 {
    CHOPPED_OPERATIONS.get()
}

static DEFAULT_DTYPE: AtomicU8 = AtomicU8::new(FloatType::F32 as u8);

impl Settings {
    pub const DEFAULT: Self = Self {
        dtype: None,
        format: None,
        modes: Chop::new(Format::FP64),
        accumulate: None,
        products: None,
        constants: Constants::Exact,
    };

    pub fn current() -> Self {
        SETTINGS.get()
    }

    pub fn dtype(&self) -> DType {
        self.dtype.unwrap_or_else(|| FloatType::ALL[usize::from(DEFAULT_DTYPE.load(Relaxed))]).into()
    }

    /// `format`, with the modes in force.
    pub fn chop_to(&self, format: Format) -> Chop {
        self.modes.with_format(format)
    }

    pub fn chop(&self) -> Option<Chop> {
        self.format.map(|format| self.chop_to(format))
    }

    pub fn accumulate(&self) -> Option<Chop> {
        self.accumulate.map(|format| self.chop_to(format).without_flips())
    }

    pub fn products(&self) -> Option<Chop> {
        self.products.map(|format| self.chop_to(format).without_flips())
    }

    /// Whether a Rust number is rounded where it meets a tensor.
    pub fn rounds_constants(&self) -> bool {
        self.constants == Constants::Rounded
    }

    pub fn rounding(&self) -> Rounding {
        self.modes.rounding
    }

    /// Whether an operation may take random draws.
    pub fn draws(&self) -> bool {
        self.modes.draws()
    }

    /// How values narrow to `F16` or `BF16`.
    pub fn narrowing(&self, dtype: DType) -> Chop {
        Chop::new(Format::of_dtype(dtype)).rounding(self.modes.rounding)
    }

    /// Whether `F32` and `F64` arithmetic is the hardware's.
    pub fn is_plain(&self) -> bool {
        self.format.is_none() && self.accumulate.is_none() && self.products.is_none()
    }

    /// Plain arithmetic, with the same default dtype.
    pub fn plain(self) -> Self {
        Self { dtype: self.dtype, ..Self::DEFAULT }
    }

    /// Puts these settings in force until the scope is dropped. The stream goes on.
    ///
    /// This is for the library's own code, which never waits in rayon and so needs no [`shield`].
    pub fn enter(self) -> Scope {
        Scope { settings: SETTINGS.replace(self), stream: None, shield: None, thread: PhantomData }
    }

    /// As `enter`, around a user's code, and with another stream if one is given.
    fn enter_with(self, stream: Option<Stream>) -> Scope {
        let mut scope = self.enter();
        scope.stream = stream.map(Stream::install);
        scope.shield = Some(shield::set(true));
        scope
    }
}

/// Restores the outer settings when it is dropped.
#[derive(Debug)]
#[must_use]
pub struct Scope {
    settings: Settings,
    stream: Option<Stream>,
    /// Whether the shield was up.
    shield: Option<bool>,
    thread: PhantomData<*const ()>,
}

impl Drop for Scope {
    fn drop(&mut self) {
        SETTINGS.set(self.settings);
        if let Some(stream) = self.stream {
            stream.install();
        }
        if let Some(was_up) = self.shield {
            shield::set(was_up);
        }
    }
}

/// Hides this thread's scopes from any task that rayon runs on it during a wait.
pub(crate) fn suspend() -> Scope {
    let mut scope = Settings::DEFAULT.enter();
    scope.stream = Some(Stream::Unseeded.install());
    scope.shield = Some(shield::set(false));
    scope
}

/// Chooses the default dtype of the whole process. `prec!(dtype = ..)` overrides it.
///
/// # Errors
/// If `dtype` is not a real float type.
pub fn set_default_dtype(dtype: DType) -> Result<()> {
    let float = FloatType::ALL.into_iter().find(|&float| DType::from(float) == dtype);
    let float = float.ok_or_else(|| error!(DType, "the default dtype must be F16, BF16, F32 or F64, not {dtype}"))?;
    DEFAULT_DTYPE.store(float as u8, Relaxed);
    Ok(())
}

impl DType {
    /// The default dtype here and now.
    pub fn current() -> Self {
        Settings::current().dtype()
    }
}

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
    settings: Settings,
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
        Self { settings: Settings::current(), key: stream::branch(), calls: Arc::default(), is_only_read: true.into() }
    }

    /// A capture for an operation of the library: it takes a place in the stream, as any that draws does.
    pub(crate) fn for_operation() -> Self {
        Self::with_key(Settings::current(), next_key())
    }

    fn with_key(settings: Settings, key: u64) -> Self {
        Self { settings, key, calls: Arc::default(), is_only_read: false.into() }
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
        let _scope = self.settings.enter_with(Some(Stream::seeded(bits_at(self.key(), call))));
        job()
    }

    /// The same settings with substream `n`, whose draws do not depend on when it runs.
    #[must_use]
    pub fn fork(&self, n: u64) -> Self {
        Self::with_key(self.settings, bits_at(bits_at(self.key(), u64::MAX), n))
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
        Self { settings: self.settings, key: self.key(), calls: Arc::clone(&self.calls), is_only_read: false.into() }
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
