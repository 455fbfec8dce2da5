//! From the bytes of a file to a tensor, a chunk at a time, so that loading holds little more than its result.

use std::io::Read;

use half::f16;

use super::Outcome;
use crate::dtype::DType;
use crate::format::{Format, pow2};
use crate::limits::{check_rank, element_count};
use crate::tensor::{Block, Levels, Storage, Tensor, row_major};

const CHUNK_ELEMENTS: usize = 1 << 16;

/// How a file stores each element.
#[derive(Clone, Copy)]
pub(super) enum Encoding {
    Native(DType),
    U16,
    U32,
    U64,
    Fp8(Format),
    /// A power of two: an exponent with no sign and no significand.
    E8M0,
}

impl Encoding {
    /// The bytes of an element in the file, and the dtype that holds it exactly.
    fn size_and_dtype(self) -> (usize, DType) {
        match self {
            Self::Native(dtype) => (dtype.size(), dtype),
            Self::U16 => (2, DType::I32),
            Self::U32 => (4, DType::I64),
            Self::U64 => (8, DType::I64),
            Self::Fp8(_) => (1, DType::F16),
            Self::E8M0 => (1, DType::F32),
        }
    }

    /// Converts elements that are in this machine's byte order.
    fn decode(self, from: &[u8], to: &mut Vec<u8>) -> Outcome<()> {
        match self {
            Self::Native(DType::Bool) => to.extend(from.iter().map(|&byte| u8::from(byte != 0))),
            Self::U16 => to.extend(
                from.as_chunks().0.iter().flat_map(|&bytes| i32::from(u16::from_ne_bytes(bytes)).to_ne_bytes()),
            ),
            Self::U32 => to.extend(
                from.as_chunks().0.iter().flat_map(|&bytes| i64::from(u32::from_ne_bytes(bytes)).to_ne_bytes()),
            ),
            Self::U64 if from.as_chunks().0.iter().any(|&bytes| i64::from_ne_bytes(bytes) < 0) => {
                return Err("it holds a u64 of 2^63 or more, which does not fit in I64".into());
            }
            Self::Native(_) | Self::U64 => to.extend_from_slice(from),
            Self::Fp8(format) => {
                let values: [f16; 256] = std::array::from_fn(|code| f16::from_f32(format.decode(code as u64) as f32));
                to.extend(from.iter().flat_map(|&code| values[usize::from(code)].to_ne_bytes()));
            }
            Self::E8M0 => to.extend(from.iter().flat_map(|&code| {
                if code == 255 { f32::NAN } else { pow2(i32::from(code) - 127) as f32 }.to_ne_bytes()
            })),
        }
        Ok(())
    }
}

/// Reads a row-major tensor from a source that has `available` bytes left.
pub(super) fn read(
    source: &mut dyn Read,
    available: u64,
    shape: &[usize],
    encoding: Encoding,
    is_big_endian: bool,
) -> Outcome<Tensor> {
    check_rank(shape.len())?;
    let (count, (size, dtype)) = (element_count(shape)?, encoding.size_and_dtype());
    if (count * size) as u64 > available {
        return Err(format!(
            "it is cut short: the shape {shape:?} needs {} bytes, but only {available} follow the header",
            count * size
        )
        .into());
    }
    let block = Block::new(count * dtype.size())?;
    let (mut raw, mut decoded) = (vec![0; count.min(CHUNK_ELEMENTS) * size], Vec::new());
    for first in (0..count).step_by(CHUNK_ELEMENTS) {
        let raw = &mut raw[..CHUNK_ELEMENTS.min(count - first) * size];
        source.read_exact(raw)?;
        if is_big_endian != cfg!(target_endian = "big") {
            raw.chunks_exact_mut(if dtype.is_complex() { size / 2 } else { size }).for_each(<[u8]>::reverse);
        }
        decoded.clear();
        encoding.decode(raw, &mut decoded)?;
        // SAFETY: the block has room for every element, and these are valid ones of its dtype.
        unsafe {
            (block.address() as *mut u8)
                .add(first * dtype.size())
                .copy_from_nonoverlapping(decoded.as_ptr(), decoded.len())
        };
    }
    Ok(Tensor::new(Storage::Block(block), row_major(shape), Levels::positional(shape), dtype))
}
