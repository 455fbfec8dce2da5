//! Files that NumPy and safetensors wrote, files of our own, and broken ones.

use std::fs;

use DType::*;
use dimprec::prelude::*;
use dimprec_tests::{assert_close, assert_error, values};

use crate::file;

const COUNTS: [f64; 6] = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0];

#[test]
fn every_type_and_byte_order() -> Result<()> {
    let (numpy, torch) = (Tensor::load_all(file("types.npz"))?, Tensor::load_all(file("types.safetensors"))?);
    assert_eq!((numpy.len(), torch.len()), (26, 13));
    for (name, tensor) in numpy.iter().chain(&torch) {
        assert_eq!((tensor.shape(), values(tensor.re())), (&[2, 3][..], COUNTS.to_vec()), "{name}");
        assert!(!tensor.dtype().is_complex() || values(-tensor.im()) == COUNTS, "{name}");
    }
    assert_eq!(
        [&numpy["big_f2"], &numpy["little_u2"], &torch["bfloat16"], &torch["uint32"]].map(Tensor::dtype),
        [F16, I32, BF16, I64]
    );
    let limits = Tensor::load_all(file("limits.npz"))?.values().map(Tensor::item).collect::<Result<Vec<i64>>>()?;
    assert_eq!(limits, [65535, u32::MAX.into(), i64::MAX]);
    Ok(())
}

#[test]
fn every_form_of_npy() -> Result<()> {
    let load = |name: &str| Tensor::load(file(&format!("{name}.npy"))).unwrap();
    ["plain", "big_endian", "version_2"].iter().for_each(|name| assert_eq!(values(load(name)), COUNTS));
    assert_eq!((load("fortran").shape(), values(load("fortran"))), (&[2, 3, 4][..], (0..24).map(f64::from).collect()));
    assert_eq!((load("scalar").shape(), load("scalar").item(), load("empty").shape()), (&[][..], Ok(2.5), &[0, 3][..]));
    assert_eq!(load("bool").to_vec::<bool>()?, [false, true, false, true, false, true]);
    let compressed = Tensor::load_all(file("compressed.npz"))?;
    assert_eq!((values(&compressed["counts"]), compressed["zeros"].shape()), (COUNTS.to_vec(), &[100_000][..]));
    Ok(())
}

#[test]
fn every_code_of_fp8_widens_exactly() -> Result<()> {
    let tensors = Tensor::load_all(file("corners.safetensors"))?;
    for name in ["e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu"] {
        assert_close(&tensors[&format!("float8_{name}")], values(&tensors[&format!("float8_{name}_widened")]), 0.0);
    }
    assert_eq!(
        (values(&tensors["bool"]), values(&tensors["scalar"]), tensors["empty"].shape()),
        (vec![1.0, 0.0], vec![2.5], &[0, 3][..])
    );
    Ok(())
}

/// Set `DIMPREC_KEEP_FILES` to a folder to keep these, for `make_files.py` to read with NumPy and safetensors.
#[test]
fn what_is_saved_loads_again() -> Result<()> {
    let temporary = tempfile::tempdir().unwrap();
    let folder = std::env::var_os("DIMPREC_KEEP_FILES").map_or(temporary.path().to_owned(), Into::into);
    let transposed = |dtype: DType| {
        Tensor::from_vec(COUNTS.to_vec(), [2, 3])
            .and_then(|counts| counts.to(dtype).eval()?.transpose(0, 1).eval())
            .unwrap()
    };
    let all = DType::ALL.map(|dtype| (dtype.to_string(), transposed(dtype)));
    Tensor::save_all(folder.join("all.npz"), all.clone())?;
    Tensor::save_all(folder.join("all.safetensors"), all[..11].to_vec())?;
    let (npz, safetensors) =
        (Tensor::load_all(folder.join("all.npz"))?, Tensor::load_all(folder.join("all.safetensors"))?);
    for (name, tensor) in &all {
        let path = folder.join(format!("{name}.npy"));
        let (single, in_numpy) = (
            tensor.save(&path).and_then(|()| Tensor::load(&path))?,
            if tensor.dtype() == BF16 { F32 } else { tensor.dtype() },
        );
        for (loaded, dtype) in [(&single, in_numpy), (&npz[name], in_numpy)]
            .into_iter()
            .chain(safetensors.get(name).zip(Some(tensor.dtype())))
        {
            assert_eq!(
                (loaded.dtype(), loaded.shape(), values(loaded.re())),
                (dtype, tensor.shape(), values(tensor.re()))
            );
        }
    }
    Ok(())
}

#[test]
fn safetensors_keep_a_chop() -> Result<()> {
    let (folder, chop) =
        (tempfile::tempdir().unwrap(), Chop::new(Format::float(5, 4)?).rounding(Rounding::Up).saturate(true));
    let path = folder.path().join("w.safetensors");
    Tensor::save_all(&path, [("w", &tensor![1.01].chopped(chop)?)])?;
    let loaded = &Tensor::load_all(&path)?["w"];
    assert_eq!((loaded.chop(), values(loaded + 0.001)), (Some(chop), vec![1.125]));
    Ok(())
}

#[test]
fn a_bad_file_gets_an_error_that_names_it_and_the_cause() {
    for (name, cause) in [
        ("objects", "objects"),
        ("strings", "strings"),
        ("records", "records"),
        ("dates", "M8"),
        ("huge_u64", "2^63"),
        ("missing", ""),
    ] {
        assert_error!(Tensor::load(file(&format!("{name}.npy"))), File, &format!("{name}.npy"), cause);
    }
    assert_error!(Tensor::load(file("types.npz")), File, "load_all");
    let folder = tempfile::tempdir().unwrap();
    let load = |name: &str, bytes: &[u8]| {
        let path = folder.path().join(name);
        fs::write(&path, bytes).unwrap();
        if name.ends_with("npy") { Tensor::load(path).map(drop) } else { Tensor::load_all(path).map(drop) }
    };
    for name in ["plain.npy", "compressed.npz", "types.safetensors"] {
        let whole = fs::read(file(name)).unwrap();
        for len in [0, 7, 11, 60, whole.len() / 2, whole.len() - 1] {
            assert_error!(load(name, &whole[..len]), File, name);
        }
    }
    let header = |text: &str| [b"\x93NUMPY\x01\x00", &(text.len() as u16).to_le_bytes()[..], text.as_bytes()].concat();
    let claiming = |shape: &str| {
        load("claim.npy", &header(&format!("{{'descr': '<f8', 'fortran_order': False, 'shape': ({shape}), }}\n")))
    };
    assert_error!(claiming("1000000, 1000000"), File, "cut short", "8000000000000 bytes");
    assert_error!(claiming("4294967296, 4294967296"), File, "limit");
    assert_error!(load("deep.npy", &header(&"(".repeat(9000))), File);
}

#[test]
fn a_failed_save_leaves_the_old_file_whole() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("w.safetensors");
    Tensor::save_all(&path, [("w", tensor![1.0])])?;
    assert_error!(Tensor::save_all(&path, [("w", tensor![2.0]), ("z", C128.ones(1)?)]), File, "C128");
    assert_error!(Tensor::save_all(&path, [("w", tensor![2.0]), ("w", tensor![3.0])]), Invalid, "twice");
    assert_eq!((values(&Tensor::load_all(&path)?["w"]), fs::read_dir(&folder).unwrap().count()), (vec![1.0], 1));
    assert_error!(tensor![1.0].save(folder.path().join("no/such/folder.npy")), File, "folder.npy");
    Ok(())
}
