//! First-class dimensions: identity, and a size that is set once.

use std::borrow::Cow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};

use crate::error::{Result, ensure, error};
use crate::limits::{MAX_ELEMENTS, check_rank};

const UNSIZED: usize = usize::MAX;

/// A dimension with an identity, a name for messages, and a size that is set once.
///
/// ```
/// # use dimprec::prelude::*;
/// let i = Dim::new("i");
/// let bound = tensor![1.0, 2.0, 3.0].at(&i).eval()?;
/// assert_eq!(i.size(), Some(3));
/// assert_eq!(bound.dims(), [i]);
/// assert_ne!(Dim::new("i"), Dim::new("i"));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Dim(Arc<Identity>);

struct Identity {
    name: Cow<'static, str>,
    size: AtomicUsize,
    /// The affine indices that this dim must stay inside. Only header dims infer a size.
    fences: Option<Mutex<Vec<Fence>>>,
}

/// An affine index, and the length of the axis that it meets. Weak, since its dims hold it.
#[derive(Clone)]
struct Fence {
    offset: i64,
    terms: Vec<(i64, Weak<Identity>)>,
    len: usize,
}

impl Dim {
    /// Makes a dim that takes its size from the first axis it binds.
    pub fn new(name: impl AsRef<str>) -> Self {
        Self::make(name.as_ref().to_owned().into(), None, false)
    }

    /// Makes a dim of the given size.
    pub fn sized(name: impl AsRef<str>, size: usize) -> Self {
        Self::make(name.as_ref().to_owned().into(), Some(size), false)
    }

    pub(crate) fn make(name: Cow<'static, str>, size: Option<usize>, infers: bool) -> Self {
        let size = AtomicUsize::new(size.map_or(UNSIZED, |size| size.min(UNSIZED - 1)));
        Self(Arc::new(Identity { name, size, fences: infers.then(Mutex::default) }))
    }

    /// A dim that stands for an axis of this size.
    pub(crate) fn fresh(size: usize) -> Self {
        Self::make("axis".into(), Some(size), false)
    }

    /// The size of a dim that has been resolved.
    pub(crate) fn len(&self) -> usize {
        self.size().unwrap_or_default()
    }

    /// The name that messages use.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The size, once it is set.
    pub fn size(&self) -> Option<usize> {
        Some(self.0.size.load(Relaxed)).filter(|&size| size != UNSIZED)
    }

    /// Sets the size, or checks it against the one already set.
    pub(crate) fn bind(&self, len: usize) -> Result<()> {
        let set = || self.0.size.compare_exchange(UNSIZED, len, Relaxed, Relaxed).err();
        let size = self.size().or_else(set).unwrap_or(len);
        ensure!(
            size == len,
            SizeMismatch,
            "`{self}` has size {size}, but meets an axis of size {len}; use another dim there, or slice the axis"
        );
        Ok(())
    }

    /// The size, inferred now from the dim's affine indices if nothing has set it.
    #[inline]
    pub(crate) fn resolve(&self) -> Result<usize> {
        match self.size() {
            Some(size) if size <= MAX_ELEMENTS => Ok(size),
            _ => self.resolve_slowly(),
        }
    }

    #[cold]
    fn resolve_slowly(&self) -> Result<usize> {
        self.settle()?;
        let size = self.size().ok_or_else(|| {
            error!(UnboundDim, "`{self}` has no size; bind it to an axis, or declare it as `{self} = n`")
        })?;
        ensure!(size <= MAX_ELEMENTS, TooLarge, "the size of `{self}` is negative or above the limit of 2^44");
        Ok(size)
    }

    /// Gives an unsized header dim the largest size that its affine indices allow, if it has any.
    pub(crate) fn settle(&self) -> Result<()> {
        let (None, Some(fences)) = (self.size(), &self.0.fences) else { return Ok(()) };
        let fences = fences.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let sizes = fences.iter().map(|fence| fence.largest_size(self));
        sizes.collect::<Result<Vec<_>>>()?.into_iter().min().map_or(Ok(()), |size| self.bind(size))
    }

    /// Records that `offset + Σ terms` indexes an axis of length `len`.
    pub(crate) fn fence(terms: &[(i64, Dim)], offset: i64, len: usize) {
        for (_, dim) in terms {
            if let (None, Some(fences)) = (dim.size(), &dim.0.fences) {
                let terms = terms.iter().map(|(step, dim)| (*step, Arc::downgrade(&dim.0))).collect();
                fences.lock().unwrap_or_else(PoisonError::into_inner).push(Fence { offset, terms, len });
            }
        }
    }
}

impl Fence {
    fn largest_size(&self, dim: &Dim) -> Result<usize> {
        let (mut low, mut high, mut own_step) = (i128::from(self.offset), i128::from(self.offset), 0);
        for (step, other) in &self.terms {
            let (step, Some(other)) = (i128::from(*step), other.upgrade().map(Dim)) else { continue };
            if other == *dim {
                own_step = step;
                continue;
            }
            let size = other.size().ok_or_else(|| {
                error!(
                    UnboundDim,
                    "one index holds both `{dim}` and `{other}`, and neither has a size; give one a size"
                )
            })?;
            let reach = step * size.min(MAX_ELEMENTS).saturating_sub(1) as i128;
            *(if reach < 0 { &mut low } else { &mut high }) += reach;
        }
        let len = self.len as i128;
        if len == 0 && self.offset == 0 {
            return Ok(0);
        }
        ensure!(
            low >= 0 && high < len,
            OutOfBounds,
            "at `{dim}` = 0 an index reaches {}, outside 0..{len}; shift it, or use `wrap`, `clamp` or `pad`",
            if low < 0 { low } else { high }
        );
        let room = if own_step < 0 { low } else { len - 1 - high };
        Ok((room / own_step.abs().max(1) + 1) as usize)
    }
}

impl PartialEq for Dim {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Dim {}

impl Hash for Dim {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        self.size().map_or(Ok(()), |size| write!(f, "={size}"))
    }
}

/// A run of dims whose length is set once, by the axes that it meets.
///
/// ```
/// # use dimprec::prelude::*;
/// let x = Tensor::ones([2, 3, 4])?;
/// let sums = dims!(|..batch, k| x[batch, k].sum(k).order(batch))?;
/// assert_eq!(sums.shape(), [2, 3]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct DimList(Arc<(String, OnceLock<Vec<Dim>>)>);

impl DimList {
    /// Makes a list that takes the spare axes of the first tensor it indexes.
    pub fn new(name: impl AsRef<str>) -> Self {
        Self(Arc::new((name.as_ref().to_owned(), OnceLock::new())))
    }

    /// Makes a list of the given dims.
    pub fn of(name: impl AsRef<str>, dims: impl IntoIterator<Item = Dim>) -> Self {
        let dims: Vec<Dim> = dims.into_iter().collect();
        Self(Arc::new((name.as_ref().to_owned(), dims.into())))
    }

    /// The members, once the length is set.
    pub fn dims(&self) -> Option<&[Dim]> {
        self.0.1.get().map(Vec::as_slice)
    }

    /// The members; `len` fresh ones if there were none.
    pub(crate) fn bind(&self, len: usize) -> Result<&[Dim]> {
        check_rank(len)?;
        Ok(self.0.1.get_or_init(|| (0..len).map(|k| Dim::new(format!("{}{k}", self.0.0))).collect()))
    }

    pub(crate) fn resolve(&self) -> Result<&[Dim]> {
        self.dims().ok_or_else(|| {
            error!(UnboundDim, "the dim list `{}` has no length yet; index a tensor with it first", self.0.0)
        })
    }
}

crate::sealed::seal!((Dim), (DimList));
