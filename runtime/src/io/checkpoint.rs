//! A `.safetensors` file that is put together an entry at a time.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::TensorView;

use super::disk::{Container, Outcome, replace};
use super::packed::{self, Packing};
use super::safetensors::{CHOP_PREFIX, CODED, METADATA, NATIVE};
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::expr::{Ellipsis, Expr, Item, Math, Roundings, Structure, Value, plainly};
use crate::format::{Chop, Format};
use crate::precision::ToChop;
use crate::tensor::Tensor;

/// Tensors, packed weights and metadata, to be saved as one `.safetensors` file.
///
/// ```
/// # use dimprec::{Checkpoint, Packing, prelude::*};
/// # let folder = tempfile::tempdir().unwrap();
/// let (path, weight) = (folder.path().join("model.safetensors"), Tensor::randn([8, 64])?);
/// let mut checkpoint = Checkpoint::new();
/// checkpoint.insert_packed("weight", &weight, Packing::Mxfp4)?;
/// checkpoint.insert_metadata("format", "pt")?;
/// checkpoint.save(&path)?;
///
/// let archive = Archive::open(&path)?;
/// assert_eq!(archive.names(), ["weight_blocks", "weight_scales"]);
/// assert_eq!(archive.dequantized("weight")?.to_vec::<f32>()?, weight.quantize(Scaled::MXFP4, 1).eval()?.to_vec::<f32>()?);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Checkpoint {
    entries: BTreeMap<String, Entry>,
    metadata: HashMap<String, String>,
    has_plain_bytes: bool,
}

#[derive(Clone, Debug)]
struct Entry {
    dtype: Dtype,
    shape: Vec<usize>,
    /// Its elements, or the bytes of their codes.
    data: Tensor,
}

impl Entry {
    fn native(name: &str, tensor: &Tensor) -> Result<Self> {
        tensor.levels.require_ordered()?;
        let dtype = NATIVE.iter().find(|pair| pair.1 == tensor.dtype);
        let dtype =
            dtype.ok_or_else(|| error!(DType, "safetensors has no {}, which {name:?} is; use .npz", tensor.dtype))?.0;
        Ok(Self { dtype, shape: tensor.shape().to_vec(), data: tensor.clone() })
    }

    fn coded(values: &Expr, chop: Chop) -> Result<Self> {
        let (format, shape) = (chop.format(), values.shape()?.to_vec());
        let Some(&(dtype, _)) = CODED.iter().find(|pair| pair.1 == format) else {
            return Err(error!(
                Invalid,
                "safetensors has no type for {format}; insert its codes from `encode`, or a chopped tensor"
            ));
        };
        let mut codes = values.encode(chop).to(DType::U8).eval()?;
        codes.levels.require_ordered()?;
        if format.bits() == 4 {
            let is_even = shape.last().is_some_and(|last| last % 2 == 0);
            ensure!(
                is_even,
                ShapeMismatch,
                "two {format} codes share a byte, so the last axis of {shape:?} must be even"
            );
            let [low, high] = [0, 1].map(|first| codes.at((Ellipsis, Item::stepped(first.., 2))));
            codes = plainly(|| (low + high * 16).to(DType::U8).eval())?;
        }
        Ok(Self { dtype, shape, data: codes })
    }
}

impl Checkpoint {
    /// With no entries.
    pub fn new() -> Self {
        Self::default()
    }

    /// With `true`, fp4 and e8m0 are written as `U8`, which the loaders of gpt-oss, modelopt and compressed-tensors
    /// expect. Otherwise they have safetensors' own types `F4` and `F8_E8M0`. The bytes are the same.
    #[must_use]
    pub fn plain_bytes(self, has_plain_bytes: bool) -> Self {
        Self { has_plain_bytes, ..self }
    }

    /// Adds a tensor as it is, with any chop that it carries.
    ///
    /// # Errors
    /// If the name is taken, or the tensor carries a dim or is `C128`. Nothing is added then.
    pub fn insert(&mut self, name: &str, tensor: &Tensor) -> Result<()> {
        self.add(vec![(name.to_owned(), Entry::native(name, tensor)?)])?;
        self.metadata.extend(tensor.chop().map(|chop| (format!("{CHOP_PREFIX}{name}"), chop.to_string())));
        Ok(())
    }

    /// Rounds a tensor, and adds its codes. The format is one of the four fp8 ones, e2m1 or e8m0.
    ///
    /// # Errors
    /// As [`insert`](Self::insert), or for another format, or for e2m1 with a NaN or an odd last axis.
    pub fn insert_encoded(&mut self, name: &str, tensor: &Tensor, chop: impl ToChop) -> Result<()> {
        self.add(vec![(name.to_owned(), Entry::coded(&tensor.expr(), chop.to_chop())?)])
    }

    /// Quantizes a weight, and adds its codes and its scales. Its elements round by the scope's `round`.
    ///
    /// # Errors
    /// As [`insert`](Self::insert), or if it is not finite, or its last axis is not a whole number of fp4 blocks.
    pub fn insert_packed(&mut self, name: &str, weight: &Tensor, packing: Packing) -> Result<()> {
        weight.levels.require_ordered()?;
        ensure!(!weight.dtype.is_complex(), DType, "{name:?} is complex, so it cannot be packed");
        let entry = |(suffix, values, format): (&str, Expr, Option<Format>)| {
            let entry = match format {
                Some(format) => Entry::coded(&values, Chop::new(format).saturate(true))?,
                None => Entry::native(name, &values.to(DType::F32).eval()?)?,
            };
            Ok((format!("{name}{suffix}"), entry))
        };
        self.add(packed::entries(weight, packing)?.into_iter().map(entry).collect::<Result<_>>()?)
    }

    /// Sets an entry of the file's metadata.
    ///
    /// # Errors
    /// If the key begins with `dimprec.chop.`, which is kept for chops.
    pub fn insert_metadata(&mut self, key: &str, value: &str) -> Result<()> {
        ensure!(!key.starts_with(CHOP_PREFIX), Invalid, "the key {key:?} is kept for a chop; insert a chopped tensor");
        self.metadata.insert(key.to_owned(), value.to_owned());
        Ok(())
    }

    /// Writes the file. A failure leaves the old one whole.
    ///
    /// # Errors
    /// If the name does not end in `.safetensors`, or the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        replace(path.as_ref(), |temporary| match Container::of(path.as_ref()) {
            Some(Container::Safetensors) => self.write(temporary),
            _ => Err("the name must end in .safetensors".into()),
        })
    }

    fn add(&mut self, entries: Vec<(String, Entry)>) -> Result<()> {
        for (name, _) in &entries {
            ensure!(name != METADATA, Invalid, "safetensors keeps the name {METADATA:?} for itself");
            ensure!(!self.entries.contains_key(name), Invalid, "the name {name:?} is given twice");
        }
        self.entries.extend(entries);
        Ok(())
    }

    pub(super) fn write(&self, path: &Path) -> Outcome<()> {
        if cfg!(target_endian = "big") {
            return Err("the format is little-endian".into());
        }
        let dense = self.entries.values().map(|entry| entry.data.contiguous()).collect::<Result<Vec<_>>>()?;
        let mut views = Vec::new();
        for ((name, entry), data) in self.entries.iter().zip(&dense) {
            let bytes = match data.len() * data.dtype.size() {
                0 => &[],
                // SAFETY: a contiguous tensor is that many initialised bytes from its address, and `dense` holds it.
                len => unsafe { std::slice::from_raw_parts(data.address as *const u8, len) },
            };
            let view = match entry.dtype {
                Dtype::F4 | Dtype::F8_E8M0 if self.has_plain_bytes => {
                    TensorView::new(Dtype::U8, data.shape().to_vec(), bytes)
                }
                dtype => TensorView::new(dtype, entry.shape.clone(), bytes),
            };
            views.push((name, view?));
        }
        Ok(safetensors::serialize_to_file(views, Some(self.metadata.clone()).filter(|all| !all.is_empty()), path)?)
    }
}
