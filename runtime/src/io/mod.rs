//! Files: `.npy`, `.npz` and `.safetensors`.

mod elements;
mod npy;
mod npz;
mod safetensors;

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;

use crate::error::{Result, ensure, error};
use crate::tensor::Tensor;

/// Any cause of failure, before it is given the name of its file.
type Outcome<T> = std::result::Result<T, Box<dyn std::error::Error>>;

type Named<'a> = BTreeMap<&'a str, &'a Tensor>;

fn naming<T>(path: &Path, verb: &str, job: impl FnOnce() -> Outcome<T>) -> Result<T> {
    job().map_err(|cause| error!(File, "cannot {verb} {}: {cause}", path.display()))
}

/// The file and its length.
fn open(path: &Path) -> Outcome<(File, u64)> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err("it is not a regular file".into());
    }
    Ok((File::open(path)?, metadata.len()))
}

/// Has `write` fill a new file, which takes the place of the old one only once it is whole.
fn replace(path: &Path, write: impl FnOnce(&Path) -> Outcome<()>) -> Result<()> {
    naming(path, "save", || {
        // A link keeps pointing at the file, and the file keeps its permissions.
        let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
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

enum Archive {
    Npz,
    Safetensors,
}

impl Archive {
    fn of(path: &Path) -> Option<Self> {
        match &*path.extension()?.to_string_lossy().to_lowercase() {
            "npz" => Some(Self::Npz),
            "safetensors" => Some(Self::Safetensors),
            _ => None,
        }
    }

    fn required(path: &Path) -> Outcome<Self> {
        Ok(Self::of(path).ok_or("the name must end in .npz or .safetensors; a .npy file takes `load` and `save`")?)
    }

    fn refuse(path: &Path) -> Outcome<()> {
        Self::of(path)
            .map_or(Ok(()), |_| Err("this kind of file holds named tensors; use `load_all` and `save_all`".into()))
    }
}

impl Tensor {
    /// Reads a `.npy` file. `u16`, `u32` and `u64` become `I32`, `I64` and `I64`.
    ///
    /// ```
    /// # use dimprec::prelude::*;
    /// # let folder = tempfile::tempdir().unwrap();
    /// let path = folder.path().join("a.npy");
    /// tensor![[1, 2], [3, 4]].save(&path)?;
    /// assert_eq!(Tensor::load(&path)?.shape(), [2, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the file cannot be read, is cut short, or does not hold numbers. The message names the file and the cause.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        naming(path, "load", || {
            Archive::refuse(path).and_then(|()| open(path)).and_then(|(mut file, len)| npy::read(&mut file, len))
        })
    }

    /// Writes a `.npy` file. NumPy has no `BF16`, so that is widened to `F32`. A failure leaves the old file whole.
    ///
    /// # Errors
    /// If the tensor still carries a dim, or the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        self.levels.require_ordered()?;
        replace(path, |temporary| Archive::refuse(path).and_then(|()| npy::write(self, &mut File::create(temporary)?)))
    }

    /// Reads a `.npz` or `.safetensors` file, by its extension. fp8 becomes `F16`, and e8m0 `F32`.
    ///
    /// # Errors
    /// As [`load`](Self::load).
    pub fn load_all(path: impl AsRef<Path>) -> Result<BTreeMap<String, Self>> {
        let path = path.as_ref();
        naming(path, "load", || match (Archive::required(path)?, open(path)?) {
            (Archive::Npz, (file, len)) => npz::read(file, len),
            (Archive::Safetensors, (file, len)) => safetensors::read(file, len),
        })
    }

    /// Writes named tensors as `.npz` or `.safetensors`, by the extension. Only the latter keeps a chop and `BF16`.
    ///
    /// # Errors
    /// As [`save`](Self::save), or if a name is given twice, or for `C128` in `.safetensors`, which lacks it.
    pub fn save_all(
        path: impl AsRef<Path>,
        tensors: impl IntoIterator<Item = (impl AsRef<str>, impl Borrow<Self>)>,
    ) -> Result<()> {
        let tensors: Vec<_> = tensors.into_iter().collect();
        let mut named = Named::new();
        for (name, tensor) in tensors.iter().map(|(name, tensor)| (name.as_ref(), tensor.borrow())) {
            tensor.levels.require_ordered()?;
            ensure!(named.insert(name, tensor).is_none(), Invalid, "the name {name:?} is given twice");
        }
        save_named(path.as_ref(), &named)
    }
}

fn save_named(path: &Path, tensors: &Named) -> Result<()> {
    replace(path, |temporary| match Archive::required(path)? {
        Archive::Npz => npz::write(tensors, File::create(temporary)?),
        Archive::Safetensors => safetensors::write(tensors, temporary),
    })
}
