//! From the number of an entry in a batch to its place.

use smallvec::SmallVec;

/// The index along each of `sizes` of the entry `number`, in row-major order.
pub(super) fn unravel(mut number: usize, sizes: impl DoubleEndedIterator<Item = usize>) -> SmallVec<[usize; 4]> {
    let mut indices: SmallVec<[usize; 4]> = sizes.rev().map(|size| (number % size, number /= size).0).collect();
    indices.reverse();
    indices
}

/// The offsets of entry `number` of a batch.
pub(super) fn offsets<const N: usize>(number: usize, batch: &[(usize, [isize; N])]) -> [isize; N] {
    let indices = unravel(number, batch.iter().map(|axis| axis.0));
    std::array::from_fn(|k| batch.iter().zip(&indices).map(|(axis, &index)| axis.1[k] * index as isize).sum())
}
