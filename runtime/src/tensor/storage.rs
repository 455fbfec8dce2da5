//! Blocks of memory, and the bounded pool that spares large ones the cost of fresh pages.

use std::alloc::{Layout, alloc, dealloc};
use std::any::Any;
use std::ptr::NonNull;
use std::sync::{Mutex, PoisonError};

use crate::dtype::Element;
use crate::error::{Result, error};
use crate::limits::MAX_POOLED_BYTES;

/// Below this, the allocator is as quick as the pool.
const POOLED_FROM: usize = 32 << 10;
const MOST_POOLED_BLOCKS: usize = 64;
const HUGE_PAGE: usize = 2 << 20;
/// A view is small if its storage is at least this many times as large. Copying the whole for a larger one costs at most
/// that many times what reading it does.
const SMALL_PART: usize = 8;

/// Freed blocks, the oldest first.
static POOL: Mutex<Vec<Allocation>> = Mutex::new(Vec::new());

struct Allocation {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: an allocation is the only owner of its bytes, like a `Vec<u8>`.
unsafe impl Send for Allocation {}
// SAFETY: it gives out only an address; whoever writes through that keeps the writes apart.
unsafe impl Sync for Allocation {}

impl Allocation {
    fn new(bytes: usize) -> Option<Self> {
        let align = match bytes {
            0..1024 => 16,
            1024..HUGE_PAGE => 64,
            _ => HUGE_PAGE,
        };
        let layout = Layout::from_size_align(bytes.max(1), align).ok()?;
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc(layout) })?;
        #[cfg(target_os = "linux")]
        if align == HUGE_PAGE {
            // SAFETY: the range is ours, and the advice changes no contents.
            unsafe { libc::madvise(start.as_ptr().cast(), bytes, libc::MADV_HUGEPAGE) };
        }
        Some(Self { start, layout })
    }

    fn from_pool(bytes: usize) -> Option<Self> {
        let mut pool = POOL.lock().unwrap_or_else(PoisonError::into_inner);
        // The newest block is the likeliest to be in cache.
        let found = pool.iter().rposition(|block| block.layout.size() == bytes)?;
        Some(pool.remove(found))
    }

    fn into_pool(self) {
        let mut pool = POOL.lock().unwrap_or_else(PoisonError::into_inner);
        pool.push(self);
        let mut bytes: usize = pool.iter().map(|block| block.layout.size()).sum();
        while bytes > MAX_POOLED_BYTES || pool.len() > MOST_POOLED_BLOCKS {
            bytes -= pool.remove(0).layout.size();
        }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: `start` came from `alloc` with this layout.
        unsafe { dealloc(self.start.as_ptr(), self.layout) }
    }
}

/// Uninitialised memory that returns to the pool.
#[derive(Default)]
pub(crate) struct Block(Option<Allocation>);

impl Block {
    pub fn new(bytes: usize) -> Result<Self> {
        let allocation = if bytes < POOLED_FROM {
            Allocation::new(bytes)
        } else {
            // Sixteen sizes per power of two, so that near shapes share blocks.
            let bytes = bytes.next_multiple_of(1 << (bytes.ilog2() - 4));
            Allocation::from_pool(bytes).or_else(|| Allocation::new(bytes))
        };
        allocation.map(|allocation| Self(Some(allocation))).ok_or_else(|| out_of_memory(bytes))
    }

    pub fn address(&self) -> isize {
        self.0.as_ref().map_or(0, |allocation| allocation.start.as_ptr() as isize)
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let poolable = |allocation: &Allocation| (POOLED_FROM..=MAX_POOLED_BYTES).contains(&allocation.layout.size());
        if let Some(allocation) = self.0.take().filter(poolable) {
            allocation.into_pool();
        }
    }
}

fn out_of_memory(bytes: usize) -> crate::error::Error {
    error!(TooLarge, "cannot allocate {bytes} bytes")
}

/// An empty `Vec` with room for `len` values, or an error where `Vec::with_capacity` would abort.
pub(crate) fn vec_with_capacity<T>(len: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    values.try_reserve_exact(len).map_err(|_| out_of_memory(len.saturating_mul(size_of::<T>())))?;
    Ok(values)
}

/// The memory behind tensors.
pub(crate) enum Storage {
    Block(Block),
    /// A block of this many bytes that a write has had to copy, since something shared the one before. That is likely to
    /// happen again, so no small view shares it.
    Contested(Block, usize),
    /// A user's `Vec`, and the address of its first element.
    Vec(Box<dyn Any + Send + Sync>, isize),
}

impl Storage {
    pub fn from_vec<T: Element>(mut values: Vec<T>) -> Self {
        let address = values.as_mut_ptr() as isize;
        Self::Vec(Box::new(values), address)
    }

    pub fn address(&self) -> isize {
        match self {
            Self::Block(block) | Self::Contested(block, _) => block.address(),
            Self::Vec(_, address) => *address,
        }
    }

    /// Marks a block of `bytes` as contested.
    pub fn contest(&mut self, bytes: usize) {
        if let Self::Block(block) = self {
            *self = Self::Contested(std::mem::take(block), bytes);
        }
    }

    /// The most bytes of a view that is copied out of this, and does not share it; `None` if none is.
    #[inline]
    pub fn largest_copied_view(&self) -> Option<usize> {
        if let Self::Contested(_, bytes) = self { Some(bytes / SMALL_PART) } else { None }
    }
}

// Storage is only written through a unique owner, so a panic cannot expose a broken invariant.
impl std::panic::RefUnwindSafe for Storage {}
impl std::panic::UnwindSafe for Storage {}
