//! `formats.jsonl`, `packed.safetensors` and the files that people have, bit for bit.

use dimprec::prelude::*;
use dimprec_tests::{assert_error, on_each_instruction_set, values, vector};
use serde_json::Value;

use crate::precision::{assert_bits, assert_rounding, floats};
use crate::{each_case, integer, list, path, text};

fn check(case: &Value) {
    let name = text(&case["format"]);
    let format: Format = name.parse().unwrap();
    assert_eq!(format.to_string(), name);
    let (codes, want) = (Vec::from_iter(list(&case["codes"]).iter().map(integer)), floats(&case["values"]));
    assert_bits(Tensor::from(codes.clone()).decode(format), &want, name);
    let (codes, numbers): (Vec<i64>, Vec<f64>) = codes.into_iter().zip(want).filter(|pair| !pair.1.is_nan()).unzip();
    assert_eq!(vector(numbers).encode(format).eval().and_then(|codes| codes.to_vec()), Ok(codes), "{name}");
    for result in list(&case["results"]) {
        let chop = Chop::new(format).rounding(text(&result["mode"]).parse().unwrap());
        assert_rounding(chop.saturate(result["saturate"] == true), &case["x"], &result["want"]);
    }
}

#[test]
fn cases_formats() {
    each_case("formats.jsonl", check);
}

#[test]
fn cases_packed() -> Result<()> {
    let archive = Archive::open(path("packed.safetensors"))?;
    let weights = Vec::from_iter(archive.names().into_iter().filter_map(|name| name.strip_prefix("want.")));
    assert_eq!((weights.len(), &*archive.metadata()["format"]), (4, "pt"));
    on_each_instruction_set(|_| {
        for name in &weights {
            let (got, want) = (archive.dequantized(name).unwrap(), archive.get(&format!("want.{name}")).unwrap());
            assert_eq!((got.shape(), got.dtype()), (want.shape(), DType::F32));
            assert_bits(got, &values(want), name);
        }
    });
    Ok(())
}

#[test]
fn cases_files() -> Result<()> {
    assert_eq!(values(&Tensor::load_all(path("files/with_names.npz"))?["x"]), [0.5, -3.0, 10.0]);
    let archive = Archive::open(path("files/with_names.npz"))?;
    assert_error!(archive.get(archive.names().into_iter().find(|&name| name != "x").unwrap()), File, "strings");
    let both = Tensor::load_all(path("files/with_fp4.safetensors"))?;
    assert_eq!((values(&both["w"]), values(&both["bias"])), (vec![1.5, 3.0, -1.0, -0.5], vec![1.0, 2.0]));
    let halves = Tensor::load(path("files/bf16.npy"))?;
    assert_eq!((halves.dtype(), values(halves)), (DType::BF16, vec![0.5, -3.0, 10.0]));
    Ok(())
}
