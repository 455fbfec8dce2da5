//! Files of many entries: one that cannot be read costs no other, and packed weights come back as they were written.

use std::error::Error as _;
use std::{fs, io};

use dimprec::prelude::*;
use dimprec::{Checkpoint, Packing};
use dimprec_tests::{assert_close, assert_error, uniform, values};

use crate::file;

fn safetensors(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

#[test]
fn chops_that_the_first_version_saved_open_whole() -> Result<()> {
    let all = Tensor::load_all(file("version_0_1.safetensors"))?;
    assert_eq!(all.len(), 24);
    for (name, tensor) in all {
        assert_eq!(values(&tensor), [0.5, -3.0, 6.0], "{name}");
        assert_eq!(tensor.chop().map_or("plain".to_owned(), |chop| chop.to_string()), name);
    }
    Ok(())
}

#[test]
fn new_kinds_of_chop_are_saved() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let names = [
        "posit(16, 1) up",
        "binary8p4se saturate",
        "float(4, 3, 9) random_bits=3",
        "codebook(0.1, -3.0, 1e-300)",
        "e8m0",
    ];
    let chopped = names.map(|name| (name, tensor![0.5].chopped(name.parse::<Chop>().unwrap()).unwrap()));
    Tensor::save_all(folder.path().join("a.safetensors"), chopped)?;
    for (name, tensor) in Tensor::load_all(folder.path().join("a.safetensors"))? {
        assert_eq!(tensor.chop().unwrap().to_string(), name);
    }
    Ok(())
}

#[test]
fn each_packing_gives_back_the_quantized_weight() -> Result<()> {
    let (folder, weight) =
        (tempfile::tempdir().unwrap(), Tensor::from(uniform([2, 130, 160], 1)).to(DType::F32).eval()?);
    let packings = [
        (Packing::Mxfp4, weight.quantize(Scaled::MXFP4, 2)),
        (Packing::Nvfp4ModelOpt, weight.quantize(Scaled::NVFP4, 2)),
        (Packing::Nvfp4CompressedTensors, weight.quantize(Scaled::NVFP4, 2)),
        (Packing::Fp8Tiles, weight.quantize(Scaled::absmax(Format::E4M3).tile([128, 128]), (1, 2))),
    ];
    for (plain_bytes, types) in [(false, ["\"F4\"", "F8_E8M0"]), (true, ["U8", "F8_E4M3"])] {
        let (mut checkpoint, path) = (Checkpoint::new().plain_bytes(plain_bytes), folder.path().join("a.safetensors"));
        for (packing, _) in &packings {
            prec!(chop = e2m1 => checkpoint.insert_packed(&format!("{packing:?}"), &weight, *packing))?;
        }
        checkpoint.insert_encoded("fp8", &tensor![0.3, -500.0], Format::E5M2)?;
        checkpoint.insert_metadata("origin", "a \"test\"")?;
        checkpoint.save(&path)?;
        let (archive, text) = (Archive::open(&path)?, String::from_utf8_lossy(&fs::read(&path).unwrap()).into_owned());
        assert!(types.iter().all(|name| text.contains(name)));
        assert_eq!(
            (&*archive.metadata()["origin"], values(archive.dequantized("fp8")?)),
            ("a \"test\"", vec![0.3125, -512.0])
        );
        for (packing, want) in &packings {
            let got = prec!(chop = e2m1, dtype = f16 => archive.dequantized(&format!("{packing:?}")))?;
            assert_eq!(got.shape(), weight.shape());
            assert_close(got, values(want), 2e-7);
        }
    }
    let mut checkpoint = Checkpoint::new();
    assert_error!(
        checkpoint.insert_packed("w", &Tensor::ones([2, 40])?, Packing::Mxfp4),
        ShapeMismatch,
        "multiple of 32"
    );
    assert_error!(checkpoint.insert_packed("w", &tensor![[f32::NAN]], Packing::Fp8Tiles), Invalid, "finite");
    assert_error!(checkpoint.insert_encoded("w", &tensor![1.0], Format::FP16), Invalid, "no type");
    Ok(())
}

#[test]
fn scales_that_fit_no_layout_are_refused() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let (path, ones) = (folder.path().join("a.safetensors"), |shape: [usize; 2]| Tensor::ones(shape).unwrap());
    let entries = [("a", [4, 4]), ("a_scale_inv", [2, 2]), ("b", [4, 4]), ("b_scale", [4, 2]), ("c_scales", [1, 1])];
    Tensor::save_all(&path, entries.map(|(name, shape)| (name, ones(shape))))?;
    let archive = Archive::open(&path)?;
    assert_error!(archive.dequantized("a"), File, "needs [1, 1]");
    assert_error!(archive.dequantized("b"), File, "not in a supported layout");
    assert_error!(archive.dequantized("c"), File, "_blocks");
    assert_error!(archive.get("b_scal"), File, "did you mean \"b_scale\"");
    Ok(())
}

#[test]
fn an_index_leads_to_its_shards() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    Tensor::save_all(at("one.safetensors"), [("w", tensor![[2.0]])])?;
    Tensor::save_all(at("two.safetensors"), [("w_scale_inv", tensor![[3.0]])])?;
    let index = |more: &str| {
        let map = format!(r#""w": "one.safetensors", "w_scale_inv": "two.safetensors"{more}"#);
        fs::write(
            at("m.safetensors.index.json"),
            format!(r#"{{"metadata": {{"total_size": 8}}, "weight_map": {{{map}}}}}"#),
        )
        .unwrap();
        at("m.safetensors.index.json")
    };
    assert_eq!(Tensor::load_all(index(""))?.len(), 2);
    let archive = Archive::open(index(r#", "lost": "three.safetensors", "outside": "../one.safetensors""#))?;
    assert_eq!((values(archive.dequantized("w")?), &*archive.metadata()["total_size"]), (vec![6.0], "8"));
    assert_error!(archive.get("outside"), File, "folder of its index");
    let lost = archive.get("lost").unwrap_err();
    assert!(lost.to_string().contains("three.safetensors"));
    assert_eq!(
        lost.source().and_then(|source| source.downcast_ref()).map(io::Error::kind),
        Some(io::ErrorKind::NotFound)
    );
    Ok(())
}

#[test]
fn one_bad_entry_costs_no_other() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.safetensors");
    let entry = |name: &str, dtype: &str, [begin, end]: [usize; 2]| {
        format!(r#""{name}": {{"dtype": "{dtype}", "shape": [4], "data_offsets": [{begin}, {end}]}}"#)
    };
    let write = |last: String| {
        fs::write(&path, safetensors(&format!("{{{}, {last}}}", entry("good", "U8", [0, 4])), &[7; 8])).unwrap()
    };
    for dtype in ["F6_E2M3", "NOT_YET_INVENTED"] {
        write(entry("odd", dtype, [4, 7]));
        assert_eq!(Vec::from_iter(Tensor::load_all(&path)?.into_keys()), ["good"]);
        assert_error!(Archive::open(&path)?.get("odd"), File, dtype);
    }
    write(entry("cut", "F32", [4, 20]));
    assert_eq!(values(Archive::open(&path)?.get("good")?), [7.0; 4]);
    assert_error!(Tensor::load_all(&path), File, "cut short");
    write(entry("again", "U8", [2, 6]));
    assert_error!(Archive::open(&path), File, "share bytes");
    Ok(())
}

#[test]
fn no_flipped_bit_of_a_member_goes_unseen() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.npz");
    Tensor::save_all(&path, [("x", Tensor::ones([9, 9])?), ("y", tensor![2.0])])?;
    let whole = fs::read(&path).unwrap();
    let start = whole.windows(5).position(|bytes| bytes == b"NUMPY").unwrap() - 1;
    for bit in 8 * start..8 * (start + 140) {
        let mut damaged = whole.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        fs::write(&path, damaged).unwrap();
        assert_error!(Tensor::load_all(&path), File, "checksum");
    }
    assert_eq!(values(Archive::open(&path)?.get("y")?), [2.0]);
    Ok(())
}

#[test]
fn the_types_of_ml_dtypes_load_where_they_are_clear() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let load = |kind: &str| {
        let header = format!("{{'descr': '{kind}', 'fortran_order': False, 'shape': (3,), }}\n");
        let bytes =
            [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), &[0x38, 0xc2, 0x49]].concat();
        fs::write(folder.path().join("a.npy"), bytes).unwrap();
        Tensor::load(folder.path().join("a.npy"))
    };
    assert_eq!(values(load("<f1")?), [0.5, -3.0, 10.0]);
    assert_error!(load("<V1"), File, "ambiguous");
    Ok(())
}
