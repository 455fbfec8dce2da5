//! NumPy's `.npy`.

use std::io::{BufWriter, Read, Write};

use npyz::{AutoSerialize, Endianness, NpyHeader, Order, TypeChar, TypeStr, WriterBuilder};

use super::disk::{Outcome, foreign};
use super::elements::{self, Encoding};
use crate::dtype::{DType, Element};
use crate::expr::{Math, plainly};
use crate::format::Format;
use crate::tensor::Tensor;

/// NumPy's own limit.
const LONGEST_HEADER: usize = 10_000;

/// Reads an array from a source of `len` bytes.
pub(super) fn read(source: &mut dyn Read, len: u64) -> Outcome<Tensor> {
    let mut header_bytes = read_header(source)?;
    let extended = extended_type(&mut header_bytes);
    let header = NpyHeader::from_reader(&header_bytes[..]).map_err(|cause| {
        format!("its header is not valid: {}", cause.to_string().lines().next().unwrap_or_default())
    })?;
    let npyz::DType::Plain(kind) = header.dtype() else { return foreign("it holds records, not numbers") };
    let encoding = extended.map_or_else(|| encoding_of(&kind), Ok)?;
    // Fortran order is the row-major order of the reversed axes.
    let is_fortran = header.order() == Order::Fortran;
    let mut shape: Vec<usize> = header.shape().iter().map(|&size| size as usize).collect();
    if is_fortran {
        shape.reverse();
    }
    let available = len.saturating_sub(header_bytes.len() as u64);
    let mut tensor = elements::read(source, available, &shape, encoding, kind.endianness() == Endianness::Big)?;
    if is_fortran {
        tensor.levels.shape.reverse();
        tensor.strides.reverse();
    }
    Ok(tensor)
}

fn encoding_of(kind: &TypeStr) -> Outcome<Encoding> {
    Ok(match (kind.type_char(), kind.size_field()) {
        (TypeChar::Bool, 1) => Encoding::Native(DType::Bool),
        (TypeChar::Uint, 1) => Encoding::Native(DType::U8),
        (TypeChar::Uint, 2) => Encoding::U16,
        (TypeChar::Uint, 4) => Encoding::U32,
        (TypeChar::Uint, 8) => Encoding::U64,
        (TypeChar::Int, 1) => Encoding::Native(DType::I8),
        (TypeChar::Int, 2) => Encoding::Native(DType::I16),
        (TypeChar::Int, 4) => Encoding::Native(DType::I32),
        (TypeChar::Int, 8) => Encoding::Native(DType::I64),
        (TypeChar::Float, 2) => Encoding::Native(DType::F16),
        (TypeChar::Float, 4) => Encoding::Native(DType::F32),
        (TypeChar::Float, 8) => Encoding::Native(DType::F64),
        (TypeChar::Complex, 8) => Encoding::Native(DType::C64),
        (TypeChar::Complex, 16) => Encoding::Native(DType::C128),
        (TypeChar::Object, _) => return foreign("it holds pickled Python objects, not numbers"),
        (TypeChar::ByteStr | TypeChar::UnicodeStr, _) => return foreign("it holds strings, not numbers"),
        (TypeChar::RawData, 1) => {
            let advice = "save it as uint8 and `decode` that, or as .safetensors";
            return foreign(format!(
                "its type {kind} is ambiguous: ml_dtypes saves e4m3 and most other formats of one byte alike; {advice}"
            ));
        }
        (TypeChar::RawData, _) => {
            return foreign(format!("it holds raw bytes ({kind}) and does not say of which type"));
        }
        _ => return foreign(format!("no dtype holds its type {kind} exactly; convert it to float64 or int64 first")),
    })
}

/// The types that only ml_dtypes writes. The header is changed to name integers of that size, which the parser knows.
fn extended_type(header: &mut [u8]) -> Option<Encoding> {
    let types = [(b"'<V2'", Encoding::Native(DType::BF16)), (b"'<f1'", Encoding::Coded(Format::E5M2))];
    types.into_iter().find_map(|(name, encoding)| {
        let at = header.windows(name.len()).position(|text| text == name)?;
        header[at + 2] = b'u';
        Some(encoding)
    })
}

/// The bytes up to the data. The parser trusts their length, their depth and their sizes, so those are checked first.
fn read_header(source: &mut dyn Read) -> Outcome<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(12).read_to_end(&mut bytes)?;
    let (start, len) = match bytes.strip_prefix(b"\x93NUMPY") {
        Some(&[1, _, a, b, _, _]) => (10, u16::from_le_bytes([a, b]).into()),
        Some(&[_, _, a, b, c, d]) => (12, u32::from_le_bytes([a, b, c, d]) as usize),
        Some(_) => return Err("it is cut short in its header".into()),
        None => return foreign("it does not start as a .npy file does"),
    };
    if !(2..=LONGEST_HEADER).contains(&len) {
        return foreign(format!("its header claims {len} bytes, which no array of numbers has"));
    }
    bytes.resize(start + len, 0);
    source.read_exact(&mut bytes[12..]).map_err(|cause| format!("it is cut short in its header: {cause}"))?;
    let text = String::from_utf8_lossy(&bytes[start..]);
    if text.matches(['(', '[', '{']).count() > 3 || text.contains("[(") {
        return foreign("it holds records, not numbers");
    }
    let sizes =
        text.rsplit("shape").next().and_then(|rest| rest.split(['(', '[', ')', ']']).nth(1)).unwrap_or_default();
    let sizes: Result<Vec<usize>, _> =
        sizes.split(',').map(str::trim).filter(|size| !size.is_empty()).map(str::parse).collect();
    crate::limits::element_count(&sizes.map_err(|cause| format!("its header's shape is not valid: {cause}"))?)?;
    Ok(bytes)
}

pub(super) fn write(tensor: &Tensor, sink: &mut dyn Write) -> Outcome<()> {
    fn write_as<T: Element + AutoSerialize>(tensor: &Tensor, sink: &mut dyn Write) -> Outcome<()> {
        let shape: Vec<u64> = tensor.shape().iter().map(|&size| size as u64).collect();
        let mut sink = BufWriter::with_capacity(1 << 16, sink);
        let mut writer = npyz::WriteOptions::<T>::new().default_dtype().shape(&shape).writer(&mut sink).begin_nd()?;
        writer.extend(tensor.view::<T>()?.iter().copied())?;
        writer.finish()?;
        Ok(sink.flush()?)
    }
    match tensor.dtype() {
        DType::Bool => write_as::<bool>(tensor, sink),
        DType::U8 => write_as::<u8>(tensor, sink),
        DType::I8 => write_as::<i8>(tensor, sink),
        DType::I16 => write_as::<i16>(tensor, sink),
        DType::I32 => write_as::<i32>(tensor, sink),
        DType::I64 => write_as::<i64>(tensor, sink),
        DType::F16 => write_as::<half::f16>(tensor, sink),
        DType::BF16 | DType::F32 => write_as::<f32>(&plainly(|| tensor.to(DType::F32).eval())?, sink),
        DType::F64 => write_as::<f64>(tensor, sink),
        DType::C64 => write_as::<num_complex::Complex32>(tensor, sink),
        DType::C128 => write_as::<num_complex::Complex64>(tensor, sink),
    }
}
