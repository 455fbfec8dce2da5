//! Where the model's files come from: a folder, or the Hugging Face hub.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use dimprec::{Archive, DType};
use dimprec_examples::Outcome;
use serde_json::Value;

use crate::config::Config;
use crate::hub::Hub;
use crate::model::Model;
use crate::weights;

/// A folder, or the name of a model on the hub.
pub struct Source<'a>(pub &'a str);

pub fn read_text(path: &Path) -> Outcome<String> {
    let text = std::fs::read_to_string(path)
        .map_err(|cause| format!("cannot read {} as UTF-8 text: {cause}", path.display()))?;
    // An editor's byte-order mark and its kind of line end are not part of what was written.
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

pub fn read_json(path: &Path) -> Outcome<Value> {
    Ok(serde_json::from_str(&read_text(path)?).map_err(|cause| format!("{} is not JSON: {cause}", path.display()))?)
}

impl Source<'_> {
    fn file(&self, name: &str) -> Outcome<PathBuf> {
        let model = self.0;
        if Path::new(model).is_dir() {
            return Ok(Path::new(model).join(name));
        }
        Hub::from_environment()?.file(model, name).map_err(|cause| {
            let advice =
                "or put config.json, model.safetensors and tokenizer.json in a folder, and pass `--model FOLDER`";
            format!("{model} is no folder, and its {name} cannot be had from the hub: {cause}; try again, {advice}")
                .into()
        })
    }

    pub fn model(&self, dtype: DType) -> Outcome<Model> {
        let config = Config::new(&read_json(&self.file("config.json")?)?)?;
        let whole = self.file("model.safetensors").and_then(|path| Ok(Archive::open(path)?));
        let archive = match whole {
            Ok(archive) => archive,
            Err(cause) => self.shards().ok_or(cause)??,
        };
        let weights = weights::load(&config, dtype, |name| archive.contains(name).then(|| archive.dequantized(name)))?;
        Ok(Model { config, weights })
    }

    /// The weights, if they have an index of shards.
    fn shards(&self) -> Option<Outcome<Archive>> {
        let path = self.file("model.safetensors.index.json").ok().filter(|path| path.exists())?;
        let fetch = || {
            let index = read_json(&path)?;
            let files = index["weight_map"].as_object().into_iter().flatten().filter_map(|entry| entry.1.as_str());
            for file in BTreeSet::from_iter(files) {
                if Path::new(file).file_name().is_none_or(|name| name != file) {
                    return Err(format!("the shard {file:?} does not lie beside its index").into());
                }
                self.file(file)?;
            }
            Ok(Archive::open(&path)?)
        };
        Some(fetch())
    }

    pub fn encode(&self, text: &str) -> Outcome<Vec<i64>> {
        let path = self.file("tokenizer.json")?;
        let tokenizer =
            tokenizers::from_file(&path).map_err(|cause| format!("cannot load {}: {cause}", path.display()))?;
        let encodings = tokenizer
            .encode(text, &tokenizers::EncodeOptions::default())
            .wait()
            .map_err(|cause| format!("cannot tokenize the text: {cause}"))?;
        Ok(encodings.iter().flat_map(|encoding| encoding.ids()).map(|&id| i64::from(id)).collect())
    }
}
