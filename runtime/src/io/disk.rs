//! Opening and replacing files, and the errors that name them.

use std::error::Error as AnyError;
use std::fs::{self, File};
use std::io;
use std::path::Path;

use crate::error::{Error, Report, Result};

/// Any cause of failure, before it is given the name of its file.
pub(super) type Outcome<T> = std::result::Result<T, Box<dyn AnyError>>;

/// What a sound entry holds, where no tensor can hold that.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Foreign(pub String);

pub(super) fn foreign<T>(what: impl Into<String>) -> Outcome<T> {
    Err(Foreign(what.into()).into())
}

/// A cause, and where in the file it was met.
#[derive(Debug, thiserror::Error)]
#[error("in {place:?}, {source}")]
pub(super) struct Within {
    place: String,
    source: Box<dyn AnyError>,
}

pub(super) fn within<T>(place: &str, outcome: Outcome<T>) -> Outcome<T> {
    outcome.map_err(|source| Within { place: place.to_owned(), source }.into())
}

/// The first `T` among a cause and its sources.
pub(super) fn behind<'a, T: AnyError + 'static>(cause: &'a (dyn AnyError + 'static)) -> Option<&'a T> {
    std::iter::successors(Some(cause), |cause| (*cause).source()).find_map(|cause| cause.downcast_ref())
}

pub(super) fn naming<T>(path: &Path, verb: &str, job: impl FnOnce() -> Outcome<T>) -> Result<T> {
    job().map_err(|cause| {
        let owned = |error: &io::Error| match error.raw_os_error() {
            Some(code) => io::Error::from_raw_os_error(code),
            None => io::Error::new(error.kind(), error.to_string()),
        };
        let report = Report::new(format!("cannot {verb} {}: {cause}", path.display()), None);
        Error::File(report.caused_by(behind(&*cause).map(owned)))
    })
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Container {
    Npz,
    Safetensors,
    /// The list of a checkpoint's shards.
    Index,
}

impl Container {
    /// By the name's extension.
    pub fn of(path: &Path) -> Option<Self> {
        match &*path.extension()?.to_string_lossy().to_lowercase() {
            "npz" => Some(Self::Npz),
            "safetensors" => Some(Self::Safetensors),
            "json" => Some(Self::Index),
            _ => None,
        }
    }

    pub fn required(path: &Path) -> Outcome<Self> {
        let advice =
            "the name must end in .npz, .safetensors or .safetensors.index.json; a .npy file takes `load` and `save`";
        Ok(Self::of(path).ok_or(advice)?)
    }

    pub fn refuse(path: &Path) -> Outcome<()> {
        Self::of(path)
            .map_or(Ok(()), |_| Err("this kind of file holds named tensors; use `load_all` and `save_all`".into()))
    }
}

/// The file and its length.
pub(super) fn open(path: &Path) -> Outcome<(File, u64)> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err("it is not a regular file".into());
    }
    Ok((File::open(path)?, metadata.len()))
}

/// Has `write` fill a new file, which takes the place of the old one only once it is whole.
pub(super) fn replace(path: &Path, write: impl FnOnce(&Path) -> Outcome<()>) -> Result<()> {
    naming(path, "save", || {
        // A link keeps pointing at the file, and the file keeps its permissions.
        let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        #[cfg_attr(not(unix), expect(unused_mut))]
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        let temporary = builder.tempfile_in(target.parent().ok_or("it is not a file")?)?.into_temp_path();
        let old = fs::metadata(&target).ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return Err("it is not a regular file".into());
        }
        let permissions = old.map_or_else(|| fs::metadata(&temporary), Ok)?.permissions();
        fs::set_permissions(&temporary, permissions.clone())?;
        write(&temporary)?;
        fs::set_permissions(&temporary, permissions)?;
        File::options().write(true).open(&temporary)?.sync_all()?;
        Ok(temporary.persist(target)?)
    })
}
