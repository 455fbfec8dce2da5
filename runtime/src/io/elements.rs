//! From the bytes of a file to a tensor, a chunk at a time, so that loading holds little more than its result.

use std::io::Read;

use half::f16;

use super::disk::{Outcome, foreign};
use crate::dtype::DType;
use crate::format::Format;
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
    /// The codes of a format of 8 bits, or of 4 with the even element in the low half of each byte.
    Coded(Format),
}

impl Encoding {
    /// The bits of an element in the file, and the dtype that holds it exactly.
    fn bits_and_dtype(self) -> (usize, DType) {
        match self {
            Self::Native(dtype) => (8 * dtype.size(), dtype),
            Self::U16 => (16, DType::I32),
            Self::U32 => (32, DType::I64),
            Self::U64 => (64, DType::I64),
            Self::Coded(format) => {
                (format.bits() as usize, if format == Format::E8M0 { DType::F32 } else { DType::F16 })
            }
        }
    }

    /// The bytes of this many elements in the file.
    pub fn bytes(self, count: usize) -> usize {
        (count * self.bits_and_dtype().0).div_ceil(8)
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
                return foreign("it holds a u64 of 2^63 or more, which does not fit in I64");
            }
            Self::Native(_) | Self::U64 => to.extend_from_slice(from),
            Self::Coded(format) => {
                let values: [f32; 256] = std::array::from_fn(|code| format.decode(code as u64) as f32);
                let halves = values.map(|value| f16::from_f32(value).to_ne_bytes());
                let half = |code: u8| halves[usize::from(code)];
                match self.bits_and_dtype() {
                    (_, DType::F32) => to.extend(from.iter().flat_map(|&code| values[usize::from(code)].to_ne_bytes())),
                    (4, _) => to.extend(from.iter().flat_map(|&pair| [half(pair & 15), half(pair >> 4)]).flatten()),
                    _ => to.extend(from.iter().flat_map(|&code| half(code))),
                }
            }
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
    let (count, (_, dtype), size) = (element_count(shape)?, encoding.bits_and_dtype(), encoding.bytes(1));
    let needed = encoding.bytes(count);
    if needed as u64 > available {
        return Err(format!(
            "it is cut short: the shape {shape:?} needs {needed} bytes, but only {available} follow the header"
        )
        .into());
    }
    let block = Block::new(count * dtype.size())?;
    let (mut raw, mut decoded) = (vec![0; encoding.bytes(count.min(CHUNK_ELEMENTS))], Vec::new());
    for first in (0..count).step_by(CHUNK_ELEMENTS) {
        let len = CHUNK_ELEMENTS.min(count - first);
        let raw = &mut raw[..encoding.bytes(len)];
        source.read_exact(raw)?;
        if is_big_endian != cfg!(target_endian = "big") {
            raw.chunks_exact_mut(if dtype.is_complex() { size / 2 } else { size }).for_each(<[u8]>::reverse);
        }
        decoded.clear();
        encoding.decode(raw, &mut decoded)?;
        // An odd count of half bytes leaves one over.
        decoded.truncate(len * dtype.size());
        // SAFETY: the block has room for every element, and these are valid ones of its dtype.
        unsafe {
            (block.address() as *mut u8)
                .add(first * dtype.size())
                .copy_from_nonoverlapping(decoded.as_ptr(), decoded.len())
        };
    }
    Ok(Tensor::new(Storage::Block(block), row_major(shape), Levels::positional(shape), dtype))
}
