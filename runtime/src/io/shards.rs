//! A checkpoint in several `.safetensors` files, and the JSON index that says which has each tensor.

use std::collections::BTreeMap;
use std::io::BufReader;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use serde_json::Value;

use super::disk::{Outcome, open, within};
use super::safetensors::{Safetensors, texts};
use crate::tensor::Tensor;

pub(super) struct Shards {
    folder: PathBuf,
    /// The file of each name.
    pub files: BTreeMap<String, String>,
    pub metadata: BTreeMap<String, String>,
    /// A shard is opened when it is first read from, so the others need not be there.
    opened: Mutex<BTreeMap<String, Arc<Safetensors>>>,
}

impl Shards {
    pub fn open(path: &Path) -> Outcome<Self> {
        let index: Value = serde_json::from_reader(BufReader::new(open(path)?.0))
            .map_err(|cause| format!("it is not JSON in UTF-8: {cause}"))?;
        let map = index
            .get("weight_map")
            .filter(|map| map.is_object())
            .ok_or("it is no index of shards, for it has no \"weight_map\"")?;
        let folder = std::path::absolute(path)?.parent().map(Path::to_owned).unwrap_or_default();
        Ok(Self { folder, files: texts(Some(map)), metadata: texts(index.get("metadata")), opened: Mutex::default() })
    }

    pub fn read(&self, name: &str, file: &str) -> Outcome<Tensor> {
        let shard = within(file, self.shard(file))?;
        shard.read(name, shard.entries.get(name).ok_or_else(|| format!("the index names {file:?}, which lacks it"))?)
    }

    fn shard(&self, file: &str) -> Outcome<Arc<Safetensors>> {
        if !Path::new(file).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err("a shard must lie in the folder of its index".into());
        }
        let mut opened = self.opened.lock().unwrap_or_else(PoisonError::into_inner);
        if !opened.contains_key(file) {
            opened.insert(file.to_owned(), Arc::new(Safetensors::open(&self.folder.join(file))?));
        }
        Ok(opened[file].clone())
    }
}
