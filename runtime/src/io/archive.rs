//! A file of named tensors, which are read one at a time.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use super::disk::{Container, Foreign, Outcome, behind, naming, within};
use super::npz::Npz;
use super::packed;
use super::safetensors::Safetensors;
use super::shards::Shards;
use crate::error::Result;
use crate::tensor::Tensor;

/// An `.npz`, a `.safetensors` file or a sharded `.safetensors.index.json`, of which only what is asked for is read.
///
/// ```
/// # use dimprec::prelude::*;
/// # let folder = tempfile::tempdir().unwrap();
/// let path = folder.path().join("model.safetensors");
/// Tensor::save_all(&path, [("bias", tensor![1.0]), ("weight", tensor![2.0, 3.0])])?;
/// let archive = Archive::open(&path)?;
/// assert_eq!(archive.names(), ["bias", "weight"]);
/// assert_eq!(archive.get("weight")?.to_vec::<f32>()?, [2.0, 3.0]);
/// # Ok::<(), Error>(())
/// ```
pub struct Archive {
    path: PathBuf,
    source: Source,
}

enum Source {
    Npz(Npz),
    Safetensors(Safetensors),
    Shards(Shards),
}

impl Archive {
    /// Reads the list of entries. The extension says what kind of file it is.
    ///
    /// # Errors
    /// If the file cannot be opened, or that list is damaged.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let source = naming(path, "load", || match Container::required(path)? {
            Container::Npz => Npz::open(path).map(Source::Npz),
            Container::Safetensors => Safetensors::open(path).map(Source::Safetensors),
            Container::Index => Shards::open(path).map(Source::Shards),
        })?;
        Ok(Self { path: path.to_owned(), source })
    }

    /// The name of every entry, tensor or not, in sorted order.
    pub fn names(&self) -> Vec<&str> {
        match &self.source {
            Source::Npz(npz) => npz.members.keys().map(String::as_str).collect(),
            Source::Safetensors(file) => file.entries.keys().map(String::as_str).collect(),
            Source::Shards(shards) => shards.files.keys().map(String::as_str).collect(),
        }
    }

    /// Whether there is an entry of this name.
    pub fn contains(&self, name: &str) -> bool {
        match &self.source {
            Source::Npz(npz) => npz.members.contains_key(name),
            Source::Safetensors(file) => file.entries.contains_key(name),
            Source::Shards(shards) => shards.files.contains_key(name),
        }
    }

    /// The metadata of a `.safetensors` file or of an index. An `.npz` has none.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        match &self.source {
            Source::Npz(_) => const { &BTreeMap::new() },
            Source::Safetensors(file) => &file.metadata,
            Source::Shards(shards) => &shards.metadata,
        }
    }

    /// Reads one tensor. fp8 and fp4 become `F16`, and e8m0 `F32`.
    ///
    /// # Errors
    /// If there is no such entry, it is damaged, or it is not a tensor. The message then says what it is.
    pub fn get(&self, name: &str) -> Result<Tensor> {
        naming(&self.path, "load", || self.read(name))
    }

    /// The values of a weight in one of the [`Packing`](crate::Packing)s, as `F32`. One with no scales is read as it is.
    ///
    /// # Errors
    /// As [`get`](Self::get), or if its entries do not fit one of those layouts.
    pub fn dequantized(&self, name: &str) -> Result<Tensor> {
        let part = |suffix: &str| {
            Some(format!("{name}{suffix}")).filter(|name| self.contains(name)).map(|name| self.read(&name)).transpose()
        };
        naming(&self.path, "load", || within(name, packed::read(&part))?.map_or_else(|| self.read(name), Ok))
    }

    pub(super) fn all(&self) -> Result<BTreeMap<String, Tensor>> {
        naming(&self.path, "load", || {
            let (mut tensors, mut left_out) = (BTreeMap::new(), None);
            for name in self.names() {
                match self.read(name) {
                    Err(cause) if behind::<Foreign>(&*cause).is_some() => left_out = Some(cause),
                    outcome => drop(tensors.insert(name.to_owned(), outcome?)),
                }
            }
            left_out.filter(|_| tensors.is_empty()).map_or(Ok(tensors), Err)
        })
    }

    fn read(&self, name: &str) -> Outcome<Tensor> {
        let outcome = match &self.source {
            Source::Npz(npz) => npz.members.get(name).map(|&number| npz.read(number)),
            Source::Safetensors(file) => file.entries.get(name).map(|entry| file.read(name, entry)),
            Source::Shards(shards) => shards.files.get(name).map(|file| shards.read(name, file)),
        };
        let missing = || match dimprec_names::nearest(name, self.names().into_iter()) {
            Some(nearest) => format!("it has no entry {name:?}; did you mean {nearest:?}?"),
            None => format!("it has no entry {name:?}"),
        };
        within(name, outcome.ok_or_else(missing)?)
    }
}

impl fmt::Debug for Archive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Archive").field("path", &self.path).field("names", &self.names()).finish()
    }
}
