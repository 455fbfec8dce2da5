//! Files: `.npy`, `.npz` and `.safetensors`.

mod archive;
mod checkpoint;
mod disk;
mod elements;
mod npy;
mod npz;
mod packed;
mod safetensors;
mod shards;

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

pub use archive::Archive;
pub use checkpoint::Checkpoint;
use disk::{Container, naming, open, replace};
pub use packed::Packing;

use crate::error::{Result, ensure};
use crate::tensor::Tensor;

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
            Container::refuse(path).and_then(|()| open(path)).and_then(|(mut file, len)| npy::read(&mut file, len))
        })
    }

    /// Writes a `.npy` file. NumPy has no `BF16`, so that is widened to `F32`. A failure leaves the old file whole.
    ///
    /// # Errors
    /// If the tensor still carries a dim, or the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        self.levels.require_ordered()?;
        replace(path, |temporary| {
            Container::refuse(path).and_then(|()| npy::write(self, &mut File::create(temporary)?))
        })
    }

    /// Reads every tensor of an [`Archive`]. It leaves out the entries that no dtype holds, such as strings.
    ///
    /// # Errors
    /// As [`load`](Self::load), if the file is damaged or has entries but no tensor.
    pub fn load_all(path: impl AsRef<Path>) -> Result<BTreeMap<String, Self>> {
        Archive::open(path)?.all()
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
        let mut named = BTreeMap::new();
        for (name, tensor) in tensors.iter().map(|(name, tensor)| (name.as_ref(), tensor.borrow())) {
            tensor.levels.require_ordered()?;
            ensure!(named.insert(name, tensor).is_none(), Invalid, "the name {name:?} is given twice");
        }
        save_named(path.as_ref(), &named)
    }
}

fn save_named(path: &Path, tensors: &BTreeMap<&str, &Tensor>) -> Result<()> {
    replace(path, |temporary| match Container::required(path)? {
        Container::Npz => npz::write(tensors, File::create(temporary)?),
        Container::Safetensors => {
            let mut checkpoint = Checkpoint::new();
            tensors.iter().try_for_each(|(name, tensor)| checkpoint.insert(name, tensor))?;
            checkpoint.write(temporary)
        }
        Container::Index => Err("shards are not written; save one .safetensors file".into()),
    })
}
