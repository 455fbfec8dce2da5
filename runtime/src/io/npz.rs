//! NumPy's `.npz`: a zip archive of `.npy` files.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Read};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::{Named, Outcome, npy};
use crate::tensor::Tensor;

/// Deflate cannot shrink data more than this.
const BEST_RATIO: u64 = 1032;

pub(super) fn read(file: File, len: u64) -> Outcome<BTreeMap<String, Tensor>> {
    let mut archive = ZipArchive::new(BufReader::new(file))
        .map_err(|cause| format!("it is cut short, or not a zip archive: {cause}"))?;
    // Entries may overlap, so they share one allowance.
    let (mut tensors, mut allowance) = (BTreeMap::new(), len.saturating_mul(BEST_RATIO));
    for number in 0..archive.len() {
        let mut entry = archive.by_index(number)?;
        let (name, size) = (entry.name()?.to_string(), entry.size());
        if entry.is_dir() {
            continue;
        }
        allowance = allowance
            .checked_sub(size)
            .ok_or_else(|| format!("{name:?} claims {size} bytes, more than the file can hold"))?;
        // The checksum is tested at the end of the entry.
        let tensor = npy::read(&mut entry, size).and_then(|tensor| Ok(entry.read(&mut [0]).map(|_| tensor)?));
        tensors.insert(
            name.strip_suffix(".npy").unwrap_or(&name).to_owned(),
            tensor.map_err(|cause| format!("in {name:?}, {cause}"))?,
        );
    }
    Ok(tensors)
}

pub(super) fn write(tensors: &Named, file: File) -> Outcome<()> {
    let mut archive = ZipWriter::new(file);
    for (name, tensor) in tensors {
        archive.start_file(
            format!("{name}.npy"),
            SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true),
        )?;
        npy::write(tensor, &mut archive)?;
    }
    archive.finish()?;
    Ok(())
}
