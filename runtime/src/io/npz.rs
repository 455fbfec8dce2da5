//! NumPy's `.npz`: a zip archive of `.npy` files.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::disk::{Outcome, open};
use super::npy;
use crate::tensor::Tensor;

/// Deflate cannot shrink data more than this.
const BEST_RATIO: u64 = 1032;

pub(super) struct Npz {
    zip: Mutex<ZipArchive<BufReader<File>>>,
    /// The number of each name's member.
    pub members: BTreeMap<String, usize>,
}

impl Npz {
    pub fn open(path: &Path) -> Outcome<Self> {
        let (file, len) = open(path)?;
        let mut zip = ZipArchive::new(BufReader::new(file))
            .map_err(|cause| format!("it is cut short, or not a zip archive: {cause}"))?;
        // Members may overlap, so they share one allowance.
        let (mut members, mut allowance) = (BTreeMap::new(), len.saturating_mul(BEST_RATIO));
        for number in 0..zip.len() {
            let name = zip.name_for_index(number).ok_or("a member has no name")??.into_owned();
            // One that cannot be found says so when it is asked for.
            let size = zip.by_index_raw(number).map_or(0, |member| member.size());
            allowance = allowance
                .checked_sub(size)
                .ok_or_else(|| format!("{name:?} claims {size} bytes, more than the file can hold"))?;
            if !name.ends_with('/') {
                members.insert(name.strip_suffix(".npy").unwrap_or(&name).to_owned(), number);
            }
        }
        Ok(Self { zip: Mutex::new(zip), members })
    }

    pub fn read(&self, number: usize) -> Outcome<Tensor> {
        let mut zip = self.zip.lock().unwrap_or_else(PoisonError::into_inner);
        let mut member = zip.by_index(number)?;
        let size = member.size();
        let tensor = npy::read(&mut member, size);
        // The checksum is tested at the end of the member, which a damaged header may not lead to.
        io::copy(&mut member, &mut io::sink())?;
        tensor
    }
}

/// A file that keeps its first error to itself, and then only counts what it is given. The zip writer prints an error
/// that it meets while it is dropped.
struct Sink {
    file: io::Result<File>,
    position: u64,
    len: u64,
}

impl Sink {
    fn attempt(&mut self, job: impl FnOnce(&mut File) -> io::Result<()>) {
        if let Ok(Err(error)) = self.file.as_mut().map(job) {
            self.file = Err(error);
        }
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.attempt(|file| file.write_all(bytes));
        self.position += bytes.len() as u64;
        self.len = self.len.max(self.position);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Sink {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::Current(offset) => self.position.saturating_add_signed(offset),
            SeekFrom::End(offset) => self.len.saturating_add_signed(offset),
        };
        self.attempt(|file| file.seek(to).map(drop));
        Ok(self.position)
    }
}

pub(super) fn write(tensors: &BTreeMap<&str, &Tensor>, file: File) -> Outcome<()> {
    let mut archive = ZipWriter::new(Sink { file: Ok(file), position: 0, len: 0 });
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    for (name, tensor) in tensors {
        // A member's name has a length of 16 bits.
        if name.len() + ".npy".len() > u16::MAX.into() {
            return Err(format!("a name of {} bytes is too long for it", name.len()).into());
        }
        archive.start_file(format!("{name}.npy"), options)?;
        npy::write(tensor, &mut archive)?;
    }
    archive.finish()?.file?;
    Ok(())
}
