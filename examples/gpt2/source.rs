//! Where the model's files come from: a folder, or the Hugging Face hub.

use std::path::{Path, PathBuf};

use dimprec::Tensor;
use dimprec_examples::Outcome;
use serde_json::Value;

use crate::model::Gpt2;

/// A folder, or the name of a model on the hub.
pub struct Source<'a>(pub &'a str);

pub fn read_text(path: &Path) -> Outcome<String> {
    let text = std::fs::read_to_string(path)
        .map_err(|cause| format!("cannot read {} as UTF-8 text: {cause}", path.display()))?;
    // An editor's byte-order mark and Windows line ends are not part of what was written.
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

pub fn read_json(path: &Path) -> Outcome<Value> {
    Ok(serde_json::from_str(&read_text(path)?).map_err(|cause| format!("{} is not JSON: {cause}", path.display()))?)
}

impl Source<'_> {
    /// The hub's client keeps what it downloads, and shows a progress bar meanwhile.
    fn file(&self, name: &str) -> Outcome<PathBuf> {
        if Path::new(self.0).is_dir() {
            return Ok(Path::new(self.0).join(name));
        }
        let download = hf_hub::api::sync::ApiBuilder::from_env()
            .with_progress(true)
            .build()
            .and_then(|hub| hub.model(self.0.to_owned()).get(name));
        let advice = "put config.json, model.safetensors and tokenizer.json from huggingface.co/distilbert/distilgpt2 in a folder, and pass `--model FOLDER`";
        Ok(download.map_err(|cause| {
            format!("{} is no folder, and its {name} cannot be downloaded ({cause}); {advice}", self.0)
        })?)
    }

    pub fn model(&self) -> Outcome<Gpt2> {
        let config = read_json(&self.file("config.json")?)?;
        let count = |key: &str| {
            config[key]
                .as_u64()
                .map(|count| count as usize)
                .ok_or(format!("config.json has no {key}, so this is not GPT-2"))
        };
        let (layers, heads) = (count("n_layer")?, count("n_head")?);
        Ok(Gpt2::new(Tensor::load_all(self.file("model.safetensors")?)?, layers, heads)?)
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
