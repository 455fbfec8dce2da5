//! Any bytes, as each kind of file, give tensors that can be read or an error that names the file.

#![no_main]

use std::sync::LazyLock;

use dimprec::prelude::*;
use tempfile::TempDir;

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let name = match data {
        [b'P', b'K', ..] => "input.npz",
        [0x93, ..] => "input.npy",
        _ => "input.safetensors",
    };
    let path = FOLDER.path().join(name);
    std::fs::write(&path, data).unwrap();
    let loaded = match name {
        "input.npy" => Tensor::load(&path).map(|tensor| vec![tensor]),
        _ => Tensor::load_all(&path).map(|tensors| tensors.into_values().collect()),
    };
    match loaded {
        Ok(tensors) => tensors.iter().for_each(|tensor| {
            assert_eq!(tensor.to_vec::<Complex<f64>>().unwrap().len(), tensor.len());
            assert!(!tensor.to_string().is_empty());
        }),
        Err(error) => assert!(error.to_string().contains(name), "{error}"),
    }
});
