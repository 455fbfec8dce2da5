//! Where the model's files come from: a folder, or the Hugging Face hub.

use std::path::{Path, PathBuf};
use std::time::Duration;

use dimprec::Tensor;
use dimprec_examples::Outcome;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::Value;
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

use crate::model::Gpt2;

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

/// The file takes its place only once it is whole. Certificates are checked against the system's own store.
fn download(url: &str, path: &Path) -> Outcome {
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
    let agent = Agent::config_builder().tls_config(tls).timeout_connect(Some(Duration::from_secs(20))).build();
    let (body, folder) = (agent.new_agent().get(url).call()?.into_body(), path.parent().unwrap_or(path));
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}")?;
    let progress = ProgressBar::new(body.content_length().unwrap_or(0)).with_style(style).with_message(url.to_owned());
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    std::io::copy(&mut progress.wrap_read(body.into_reader()), &mut file)?;
    progress.finish_and_clear();
    Ok(file.persist(path).map(drop)?)
}

impl Source<'_> {
    /// A file from the hub is kept in the user's cache folder.
    fn file(&self, name: &str) -> Outcome<PathBuf> {
        let model = self.0;
        if Path::new(model).is_dir() {
            return Ok(Path::new(model).join(name));
        }
        let cache = dirs::cache_dir().ok_or("there is no cache folder to download into; pass `--model FOLDER`")?;
        let path = cache.join("dimprec-gpt2").join(model.replace(['/', '\\'], "--")).join(name);
        if !path.is_file() {
            let hub = std::env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".to_owned());
            download(&format!("{hub}/{model}/resolve/main/{name}"), &path).map_err(|cause| {
                format!(
                    "{model} is no folder, and its {name} cannot be downloaded ({cause}); put config.json, \
                     model.safetensors and tokenizer.json from huggingface.co/distilbert/distilgpt2 in a folder, and \
                     pass `--model FOLDER`"
                )
            })?;
        }
        Ok(path)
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
