//! Every limit of the library. A job past the rank or the elements gets [`Error::TooLarge`](crate::Error::TooLarge) at
//! once. Past the others, it only runs more slowly.

use crate::error::{Result, error};

/// The most dims and positional axes, together, that one value may have.
pub const MAX_RANK: usize = 128;

/// The most elements that one tensor may have, and the most that one fused loop may visit.
pub const MAX_ELEMENTS: usize = 1 << 44;

/// The most factors that one contraction reorders. Further ones are multiplied as written.
pub const MAX_FACTORS: usize = 64;

/// The most bytes of freed buffers that are kept for reuse, over all threads.
pub const MAX_POOLED_BYTES: usize = 256 << 20;

/// The most operations of small graphs whose plans one thread keeps for reuse.
pub const MAX_CACHED_OPERATIONS: usize = 1 << 15;

/// The most bytes of plans for large graphs that are kept for reuse, over all threads.
pub const MAX_SHARED_PLAN_BYTES: usize = 256 << 20;

/// The most bytes of tables for Fourier transforms that are kept for reuse, over all threads.
pub const MAX_KEPT_TWIDDLE_BYTES: usize = 64 << 20;

/// The most distinct paths of regions that reports tell apart. Recipes still apply to further ones.
pub const MAX_REGIONS: usize = crate::site::MAX_REGIONS;

/// The product of `sizes`. Zeros do not excuse the others, whose product the strides must hold.
pub(crate) fn element_count(sizes: &[usize]) -> Result<usize> {
    let count = sizes.iter().fold(1usize, |count, &size| count.saturating_mul(size.max(1)));
    if count > MAX_ELEMENTS {
        return Err(error!(TooLarge, "sizes {sizes:?} span more than the limit of 2^44 elements"));
    }
    Ok(if sizes.contains(&0) { 0 } else { count })
}

pub(crate) fn check_rank(rank: usize) -> Result<()> {
    match rank {
        0..=MAX_RANK => Ok(()),
        _ => Err(error!(TooLarge, "{rank} axes are more than the limit of {MAX_RANK}")),
    }
}
