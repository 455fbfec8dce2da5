//! The axes of a value, and how the axes of operands match.

use std::fmt;

use smallvec::SmallVec;

use super::layout::AffineMap;
use crate::dim::Dim;
use crate::error::{Result, ensure, error};
use crate::limits::check_rank;
use crate::sealed::Sealed;

pub(crate) type Dims = SmallVec<[Dim; 4]>;
pub(crate) type Shape = SmallVec<[usize; 4]>;

/// The dims of a value, then its positional axes. An axis number counts through both.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Levels {
    pub dims: Dims,
    pub shape: Shape,
}

// Every node clones these, and `SmallVec`'s own clone takes several times as long.
impl Clone for Levels {
    #[inline]
    fn clone(&self) -> Self {
        Self::new(&self.dims, &self.shape)
    }
}

impl Levels {
    #[inline]
    pub fn new(dims: &[Dim], shape: &[usize]) -> Self {
        let mut levels = Self::default();
        dims.iter().for_each(|dim| levels.dims.push(dim.clone()));
        shape.iter().for_each(|&size| levels.shape.push(size));
        levels
    }

    pub fn positional(shape: &[usize]) -> Self {
        Self::new(&[], shape)
    }

    #[inline]
    pub fn rank(&self) -> usize {
        self.dims.len() + self.shape.len()
    }

    #[inline]
    pub fn position(&self, dim: &Dim) -> Option<usize> {
        self.dims.iter().position(|own| own == dim)
    }

    /// The axis of `dim`, which is added if it is new.
    #[inline]
    pub fn include(&mut self, dim: &Dim) -> usize {
        self.position(dim).unwrap_or_else(|| {
            self.dims.push(dim.clone());
            self.dims.len() - 1
        })
    }

    pub fn size(&self, axis: usize) -> Result<usize> {
        self.dims.get(axis).map_or_else(|| Ok(self.shape[axis - self.dims.len()]), Dim::resolve)
    }

    pub fn sizes(&self) -> Result<Shape> {
        let mut sizes = Shape::new();
        for dim in &self.dims {
            sizes.push(dim.resolve()?);
        }
        self.shape.iter().for_each(|&size| sizes.push(size));
        Ok(sizes)
    }

    /// Adds an operand's axes: dims by identity, and positional axes as NumPy broadcasts them.
    #[inline]
    pub fn join(&mut self, dims: &[Dim], shape: &[usize]) -> Result<()> {
        for dim in dims {
            self.include(dim);
        }
        if shape.is_empty() {
            return Ok(());
        }
        let fits = |(&a, &b): (&usize, &usize)| a == b || a == 1 || b == 1;
        ensure!(
            self.shape.iter().rev().zip(shape.iter().rev()).all(fits),
            ShapeMismatch,
            "shapes {:?} and {shape:?} do not broadcast together; bind the axes to dims to say which match",
            self.shape
        );
        if let Some(missing @ 1..) = shape.len().checked_sub(self.shape.len()) {
            self.shape.insert_from_slice(0, &shape[..missing]);
        }
        for (own, &size) in self.shape.iter_mut().rev().zip(shape.iter().rev()) {
            *own = if *own == 1 { size } else { *own };
        }
        Ok(())
    }

    /// The map that reads these levels over `domain`, which they broadcast to.
    pub fn matched_to(&self, domain: &Self) -> AffineMap {
        let mut map = AffineMap::origin(self.rank());
        for (axis, dim) in self.dims.iter().enumerate() {
            if let Some(target) = domain.position(dim) {
                map.link(axis, target, 1);
            }
        }
        for (from_end, _) in self.shape.iter().rev().enumerate().filter(|(_, size)| **size != 1) {
            map.link(self.rank() - 1 - from_end, domain.rank() - 1 - from_end, 1);
        }
        map
    }

    /// The axes that are left without `removed`.
    pub fn without(&self, removed: &[usize]) -> Self {
        let mut levels = Self::default();
        for axis in (0..self.rank()).filter(|axis| !removed.contains(axis)) {
            match self.dims.get(axis) {
                Some(dim) => levels.dims.push(dim.clone()),
                None => levels.shape.push(self.shape[axis - self.dims.len()]),
            }
        }
        levels
    }

    /// The axis of `dim`, which must be here.
    pub fn axis_of(&self, dim: &Dim) -> Result<usize> {
        self.position(dim).ok_or_else(|| {
            error!(
                BadAxis,
                "the operand has no dim `{dim}`, only {self}; index it with `{dim}`, or use `expand({dim})`"
            )
        })
    }

    /// The axis of a positional number, which counts from the end if it is negative.
    pub fn axis_at(&self, position: i64) -> Result<usize> {
        let rank = self.shape.len();
        let found = from_either_end(position, rank);
        let found = found.ok_or_else(|| error!(BadAxis, "there is no axis {position} among {rank} positional axes"))?;
        Ok(self.dims.len() + found)
    }

    /// Refuses a value that is about to be read out with a dim on it.
    pub fn require_ordered(&self) -> Result<()> {
        self.dims.first().map_or(Ok(()), |dim| {
            Err(error!(ExtraDim, "the tensor still carries the dim `{dim}`; `order` it before reading it out"))
        })
    }
}

/// The levels of an elementwise operation on operands of these levels.
#[inline]
pub(crate) fn joined<'a>(mut operands: impl Iterator<Item = &'a Levels>) -> Result<Levels> {
    let mut levels = operands.next().cloned().unwrap_or_default();
    for operand in operands {
        levels.join(&operand.dims, &operand.shape)?;
        check_rank(levels.rank())?;
    }
    Ok(levels)
}

/// The place of `index` in `0..len`, counted from the end if it is negative.
pub(crate) fn from_either_end(index: i64, len: usize) -> Option<usize> {
    usize::try_from(if index < 0 { index + len as i64 } else { index }).ok().filter(|&at| at < len)
}

impl fmt::Display for Levels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "dims {:?} and shape {:?}", self.dims, self.shape)
    }
}

/// Sizes the dims of a pack so that they multiply to `len`. One size may be unknown.
pub(crate) fn bind_pack(dims: &[Dim], len: usize) -> Result<()> {
    let known = dims.iter().filter_map(Dim::size).fold(1usize, usize::saturating_mul);
    let mut unknown = dims.iter().filter(|dim| dim.size().is_none());
    let Some(inferred) = unknown.next() else {
        ensure!(known == len, PackMismatch, "the pack {dims:?} holds {known} entries, but its axis has {len}");
        return Ok(());
    };
    ensure!(
        unknown.next().is_none() && (known, len) != (0, 0),
        PackAmbiguous,
        "the pack {dims:?} can split an axis of size {len} in several ways; give `{inferred}` a size"
    );
    ensure!(
        known != 0 && len.is_multiple_of(known),
        PackIndivisible,
        "the known sizes of the pack {dims:?} multiply to {known}, which does not divide the axis of size {len}"
    );
    inferred.bind(len / known)
}

/// The sizes of positional axes: one `usize`, or an array, slice or `Vec` of them.
pub trait IntoShape: Sealed {
    /// The sizes, slowest axis first.
    fn into_shape(self) -> Vec<usize>;
}

impl IntoShape for usize {
    fn into_shape(self) -> Vec<usize> {
        vec![self]
    }
}

macro_rules! shapes {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        impl<$($generics)*> IntoShape for $type {
            fn into_shape(self) -> Vec<usize> {
                self.to_vec()
            }
        }
    )*};
}

shapes!([const N: usize] [usize; N], [const N: usize] &[usize; N], [] &[usize], [] Vec<usize>, [] &Vec<usize>);
