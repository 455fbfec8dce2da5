//! Hugging Face's `.safetensors`. A tensor's chop is the metadata entry `dimprec.chop.NAME`, as `Chop` prints it.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorView};

use super::elements::{self, Encoding};
use super::{Named, Outcome};
use crate::dtype::DType;
use crate::format::Format;
use crate::tensor::Tensor;

/// The format's own limit.
const LONGEST_HEADER: u64 = 100_000_000;

const NATIVE: [(Dtype, DType); 11] = [
    (Dtype::BOOL, DType::Bool),
    (Dtype::U8, DType::U8),
    (Dtype::I8, DType::I8),
    (Dtype::I16, DType::I16),
    (Dtype::I32, DType::I32),
    (Dtype::I64, DType::I64),
    (Dtype::F16, DType::F16),
    (Dtype::BF16, DType::BF16),
    (Dtype::F32, DType::F32),
    (Dtype::F64, DType::F64),
    (Dtype::C64, DType::C64),
];

fn chop_key(name: &str) -> String {
    format!("dimprec.chop.{name}")
}

fn encoding(dtype: Dtype) -> Outcome<Encoding> {
    Ok(match dtype {
        Dtype::U16 => Encoding::U16,
        Dtype::U32 => Encoding::U32,
        Dtype::U64 => Encoding::U64,
        Dtype::F8_E4M3 => Encoding::Fp8(Format::E4M3),
        Dtype::F8_E5M2 => Encoding::Fp8(Format::E5M2),
        Dtype::F8_E4M3FNUZ => Encoding::Fp8(Format::E4M3FNUZ),
        Dtype::F8_E5M2FNUZ => Encoding::Fp8(Format::E5M2FNUZ),
        Dtype::F8_E8M0 => Encoding::E8M0,
        _ => Encoding::Native(
            NATIVE
                .iter()
                .find(|pair| pair.0 == dtype)
                .ok_or_else(|| format!("the type {dtype}, which is packed in parts of bytes, is not supported"))?
                .1,
        ),
    })
}

pub(super) fn read(file: File, len: u64) -> Outcome<BTreeMap<String, Tensor>> {
    let (mut source, mut header_len) = (BufReader::new(file), [0; 8]);
    source.read_exact(&mut header_len).map_err(|_| "it is cut short in its header")?;
    let header_len = u64::from_le_bytes(header_len);
    if header_len > LONGEST_HEADER.min(len.saturating_sub(8)) {
        return Err(
            format!("it is cut short, or of another kind: its header claims {header_len} of its {len} bytes").into()
        );
    }
    let header: Metadata = serde_json::from_reader((&mut source).take(header_len))
        .map_err(|cause| format!("its header is not valid: {cause}"))?;
    let (available, needed) = (len - 8 - header_len, header.data_len());
    if needed as u64 > available {
        return Err(format!(
            "it is cut short: its tensors need {needed} bytes, but only {available} follow the header"
        )
        .into());
    }
    // The header's own check has shown that the tensors lie end to end in this order.
    let (infos, mut tensors) = (header.tensors(), BTreeMap::new());
    for name in header.offset_keys() {
        let mut read_one = || -> Outcome<Tensor> {
            let mut tensor =
                elements::read(&mut source, available, &infos[&name].shape, encoding(infos[&name].dtype)?, false)?;
            let chop = header.metadata().as_ref().and_then(|metadata| metadata.get(&chop_key(&name)));
            tensor.marks.carried = chop.filter(|_| !tensor.dtype.is_discrete()).map(|chop| chop.parse()).transpose()?;
            Ok(tensor)
        };
        let tensor = read_one().map_err(|cause| format!("in {name:?}, {cause}"))?;
        tensors.insert(name, tensor);
    }
    Ok(tensors)
}

pub(super) fn write(tensors: &Named, path: &Path) -> Outcome<()> {
    if cfg!(target_endian = "big") || tensors.contains_key("__metadata__") {
        return Err("the format is little-endian, and keeps the name \"__metadata__\" for itself".into());
    }
    let dense = tensors.values().map(|tensor| tensor.contiguous()).collect::<Result<Vec<_>, _>>()?;
    let mut views = Vec::new();
    for (name, tensor) in tensors.keys().zip(&dense) {
        let dtype = NATIVE
            .iter()
            .find(|pair| pair.1 == tensor.dtype)
            .ok_or_else(|| format!("the format has no {}, which {name:?} is; use .npz", tensor.dtype))?
            .0;
        let len = tensor.len() * tensor.dtype.size();
        let bytes = match len {
            0 => &[],
            // SAFETY: a contiguous tensor is that many initialised bytes from its address, and `dense` holds it.
            _ => unsafe { std::slice::from_raw_parts(tensor.address as *const u8, len) },
        };
        views.push((name, TensorView::new(dtype, tensor.shape().to_vec(), bytes)?));
    }
    let chops: HashMap<String, String> =
        tensors.iter().filter_map(|(name, tensor)| Some((chop_key(name), tensor.chop()?.to_string()))).collect();
    Ok(safetensors::serialize_to_file(views, Some(chops).filter(|chops| !chops.is_empty()), path)?)
}
