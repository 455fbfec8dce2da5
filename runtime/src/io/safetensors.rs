//! Hugging Face's `.safetensors`. A tensor's chop is the metadata entry `dimprec.chop.NAME`, as `Chop` prints it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use safetensors::Dtype;
use safetensors::tensor::TensorInfo;
use serde_json::Value;

use super::disk::{Outcome, foreign, open};
use super::elements::{self, Encoding};
use crate::dtype::DType;
use crate::format::Format;
use crate::limits::element_count;
use crate::tensor::Tensor;

pub(super) const METADATA: &str = "__metadata__";
pub(super) const CHOP_PREFIX: &str = "dimprec.chop.";

/// The format's own limit.
const LONGEST_HEADER: u64 = 100_000_000;

pub(super) const NATIVE: [(Dtype, DType); 11] = [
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

pub(super) const CODED: [(Dtype, Format); 6] = [
    (Dtype::F8_E4M3, Format::E4M3),
    (Dtype::F8_E5M2, Format::E5M2),
    (Dtype::F8_E4M3FNUZ, Format::E4M3FNUZ),
    (Dtype::F8_E5M2FNUZ, Format::E5M2FNUZ),
    (Dtype::F8_E8M0, Format::E8M0),
    (Dtype::F4, Format::E2M1),
];

fn encoding(dtype: Dtype) -> Option<Encoding> {
    let native = NATIVE.into_iter().map(|(own, dtype)| (own, Encoding::Native(dtype)));
    let coded = CODED.into_iter().map(|(own, format)| (own, Encoding::Coded(format)));
    let widened = [(Dtype::U16, Encoding::U16), (Dtype::U32, Encoding::U32), (Dtype::U64, Encoding::U64)];
    native.chain(coded).chain(widened).find(|pair| pair.0 == dtype).map(|pair| pair.1)
}

/// The entries of a JSON object, as text.
pub(super) fn texts(object: Option<&Value>) -> BTreeMap<String, String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    object.and_then(Value::as_object).into_iter().flatten().map(|(key, value)| (key.clone(), text(value))).collect()
}

pub(super) struct Safetensors {
    file: Mutex<File>,
    /// Where the data starts, and how much of it there is.
    start: u64,
    available: u64,
    /// Each is checked when it is read, so that a bad one costs no other.
    pub entries: BTreeMap<String, Value>,
    pub metadata: BTreeMap<String, String>,
}

impl Safetensors {
    pub fn open(path: &Path) -> Outcome<Self> {
        let ((mut file, len), mut header_len) = (open(path)?, [0; 8]);
        file.read_exact(&mut header_len).map_err(|_| "it is cut short in its header")?;
        let header_len = u64::from_le_bytes(header_len);
        if header_len > LONGEST_HEADER.min(len.saturating_sub(8)) {
            return Err(format!(
                "it is cut short, or of another kind: its header claims {header_len} of its {len} bytes"
            )
            .into());
        }
        let mut entries: BTreeMap<String, Value> =
            serde_json::from_reader(BufReader::new((&mut file).take(header_len)))
                .map_err(|cause| format!("its header is not valid: {cause}"))?;
        let metadata = texts(entries.remove(METADATA).as_ref());
        require_apart(&entries)?;
        Ok(Self { file: Mutex::new(file), start: 8 + header_len, available: len - 8 - header_len, entries, metadata })
    }

    pub fn read(&self, name: &str, entry: &Value) -> Outcome<Tensor> {
        let kind = entry["dtype"].as_str().ok_or("it has no type")?;
        let Some(encoding) = serde_json::from_value(kind.into()).ok().and_then(encoding) else {
            return foreign(format!("it has the type {kind}, which is not supported"));
        };
        let TensorInfo { shape, data_offsets: (begin, end), .. } =
            serde_json::from_value(entry.clone()).map_err(|cause| format!("its header is not valid: {cause}"))?;
        let needed = encoding.bytes(element_count(&shape)?);
        if end.checked_sub(begin) != Some(needed) {
            return Err(format!("its shape {shape:?} needs {needed} bytes, but it is given {begin}..{end}").into());
        } else if end as u64 > self.available {
            return Err(format!(
                "it is cut short: it ends at byte {end}, but only {} follow the header",
                self.available
            )
            .into());
        }
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(self.start + begin as u64))?;
        let mut tensor = elements::read(&mut *file, needed as u64, &shape, encoding, false)?;
        let chop = self.metadata.get(&format!("{CHOP_PREFIX}{name}")).filter(|_| !tensor.dtype.is_discrete());
        tensor.marks.carried = chop.map(|chop| chop.parse()).transpose()?;
        Ok(tensor)
    }
}

/// Entries that shared bytes could make a small file fill the memory.
fn require_apart(entries: &BTreeMap<String, Value>) -> Outcome<()> {
    let range = |entry: &Value| Some((entry["data_offsets"][0].as_u64()?, entry["data_offsets"][1].as_u64()?));
    let mut ranges: Vec<_> = entries.iter().filter_map(|(name, entry)| Some((range(entry)?, name))).collect();
    ranges.retain(|((begin, end), _)| begin < end);
    ranges.sort_unstable();
    match ranges.windows(2).find(|pair| pair[0].0.1 > pair[1].0.0) {
        Some(pair) => Err(format!("its header is not valid: {:?} and {:?} share bytes", pair[0].1, pair[1].1).into()),
        None => Ok(()),
    }
}
