//! The layouts in which checkpoints keep a quantized weight: its codes and its scales, under names of their own.

use super::disk::Outcome;
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::expr::{Ellipsis, Expr, Math, Positional, Reductions, Roundings, Structure, Value, plainly};
use crate::format::{Format, Scaled};
use crate::tensor::Tensor;

const MX_BLOCK: usize = 32;
const NV_BLOCK: usize = 16;
const TILE: usize = 128;

/// How a checkpoint holds a quantized weight `W`. Blocks lie along the last axis, and tiles over the last two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Packing {
    /// MXFP4 as in gpt-oss: `W_blocks` and `W_scales`.
    Mxfp4,
    /// NVFP4 as in NVIDIA's modelopt: `W`, `W_scale` and `W_scale_2`.
    Nvfp4ModelOpt,
    /// NVFP4 as in compressed-tensors: `W_packed`, `W_scale` and `W_global_scale`, which divides.
    Nvfp4CompressedTensors,
    /// e4m3 as in DeepSeek: `W`, and `W_scale_inv` with an entry for each tile of 128 x 128.
    Fp8Tiles,
}

/// The weight whose entries `part` gives by the end of their names, or `None` if it has no scales.
pub(super) fn read(part: &dyn Fn(&str) -> Outcome<Option<Tensor>>) -> Outcome<Option<Tensor>> {
    let required = |suffix: &str| -> Outcome<Tensor> {
        Ok(part(suffix)?.ok_or_else(|| format!("its entry that ends in {suffix:?} is missing"))?)
    };
    if part("_zero_point")?.is_some() {
        return Err("it has a zero point, which no supported layout has".into());
    }
    plainly(|| {
        let weight = if let Some(scales) = part("_scales")? {
            let (codes, scales) = (fp4_values(&required("_blocks")?)?, values(&scales, Format::E8M0));
            let shape = codes.shape()?;
            let [leading @ .., blocks, MX_BLOCK] = &shape[..] else {
                return Err(format!("its codes have the shape {shape:?}, and not blocks of {MX_BLOCK}").into());
            };
            in_blocks(codes.reshape([leading, &[blocks * MX_BLOCK]].concat()), scales, MX_BLOCK)?
        } else if let Some(scales) = part("_scale_inv")? {
            in_tiles(values(&required("")?, Format::E4M3), scales.to(DType::F32))?
        } else if let Some(scales) = part("_scale")? {
            // The two scales meet first, in `F32`, as they do in torchao.
            let nvfp4 = |codes: Tensor, whole: Expr| {
                in_blocks(fp4_values(&codes)?, values(&scales, Format::E4M3) * whole, NV_BLOCK)
            };
            match (part("_scale_2")?, part("_global_scale")?) {
                (Some(whole), _) => nvfp4(required("")?, only_value(&whole)?)?,
                (_, Some(divisor)) => nvfp4(required("_packed")?, only_value(&divisor)?.recip())?,
                _ => by_rows(part("")?, &scales)?,
            }
        } else {
            return Ok(None);
        };
        Ok(Some(weight.eval()?))
    })
}

/// An entry as `F32`. If it is plain bytes, those are codes of `format`.
fn values(entry: &Tensor, format: Format) -> Expr {
    if entry.dtype().is_discrete() { entry.decode(format) } else { entry.expr() }.to(DType::F32)
}

/// As `values`, where a byte holds two codes.
fn fp4_values(entry: &Tensor) -> Outcome<Expr> {
    let mut shape = entry.shape().to_vec();
    match (entry.dtype(), shape.last_mut()) {
        (DType::U8, Some(last)) => *last *= 2,
        (dtype, Some(_)) if dtype.is_float() => return Ok(entry.to(DType::F32)),
        (dtype, _) => return Err(format!("its codes are {dtype} {shape:?}, and not rows of bytes or of fp4").into()),
    }
    let pairs = (0..256).flat_map(|byte| [byte & 15, byte >> 4]).map(|code| Format::E2M1.decode(code) as f32);
    Ok(Tensor::from_vec(pairs.collect(), [256, 2])?.at(entry).reshape(shape))
}

fn only_value(entry: &Tensor) -> Outcome<Expr> {
    match entry.len() {
        1 => Ok(entry.reshape([1]).at(0).to(DType::F32)),
        _ => Err(format!("its scale for the whole has the shape {:?}, and not one value", entry.shape()).into()),
    }
}

/// Refuses `scales` unless they have one entry for each tile of these `sides` in the last axes of `shape`.
fn require_one_each(shape: &[usize], scales: &Expr, sides: &[usize]) -> Outcome<()> {
    let (mut wanted, own) = (shape.to_vec(), scales.shape()?);
    wanted.iter_mut().rev().zip(sides).for_each(|(len, side)| *len = len.div_ceil(*side));
    if shape.len() < sides.len() || own[..] != wanted {
        return Err(format!(
            "its scales have the shape {own:?}, but {shape:?} in blocks of {sides:?} needs {wanted:?}"
        )
        .into());
    }
    Ok(())
}

/// For each of `len` places, the number of its block.
fn block_numbers(len: usize, side: usize) -> Tensor {
    Tensor::from(Vec::from_iter((0..len).map(|place| (place / side) as i64)))
}

fn in_blocks(codes: Expr, scales: Expr, len: usize) -> Outcome<Expr> {
    let shape = codes.shape()?.to_vec();
    require_one_each(&shape, &scales, &[len])?;
    Ok(codes * scales.at((Ellipsis, block_numbers(shape[shape.len() - 1], len))))
}

fn in_tiles(codes: Expr, scales: Expr) -> Outcome<Expr> {
    let shape = codes.shape()?.to_vec();
    require_one_each(&shape, &scales, &[TILE; 2])?;
    Ok(codes * over_tiles(&scales, &shape)?)
}

/// Each scale, repeated over its tile of a weight of this shape.
fn over_tiles(scales: &Expr, shape: &[usize]) -> Result<Expr> {
    let [rows, columns] = [2, 1].map(|back| block_numbers(shape[shape.len() - back], TILE));
    Ok(scales.at((Ellipsis, columns)).eval()?.at((Ellipsis, rows, ..)))
}

/// Floats with one scale for each row, or one for all.
fn by_rows(codes: Option<Tensor>, scales: &Tensor) -> Outcome<Expr> {
    let codes = codes.filter(|codes| codes.dtype().is_float() && scales.dtype().is_float());
    match (codes.as_ref().map(|codes| (codes, codes.shape())), scales.shape()) {
        (Some((codes, _)), _) if scales.len() == 1 => Ok(codes.to(DType::F32) * only_value(scales)?),
        (Some((codes, [rows, _])), [own, 1]) if rows == own => Ok(codes.to(DType::F32) * scales.to(DType::F32)),
        _ => Err("it has scales, but not in a supported layout; read its entries with `get`".into()),
    }
}

/// The entries of `weight`: the end of each name, its values, and the format that they are stored in if it is not `F32`.
pub(super) fn entries(weight: &Tensor, packing: Packing) -> Result<Vec<(&'static str, Expr, Option<Format>)>> {
    let (shape, weight) = (weight.shape().to_vec(), weight.unchopped().to(DType::F32));
    ensure!(weight.is_finite().all(..).eval()?.item()?, Invalid, "a weight must be finite in F32 to be packed");
    if packing == Packing::Fp8Tiles {
        ensure!(shape.len() >= 2, ShapeMismatch, "tiles need two axes, but the shape is {shape:?}");
        let (format, axes) = (Scaled::absmax(Format::E4M3).tile([TILE; 2]), (-2, -1));
        let scales = to_back(weight.scales(format, axes).scale, 2)?.eval()?.expr();
        let codes = weight.quantize(format, axes);
        let codes = plainly(|| Ok::<_, crate::Error>(codes / over_tiles(&scales, &shape)?))?;
        return Ok(vec![("", codes, Some(Format::E4M3)), ("_scale_inv", scales, None)]);
    }
    let (format, len) = if packing == Packing::Mxfp4 { (Scaled::MXFP4, MX_BLOCK) } else { (Scaled::NVFP4, NV_BLOCK) };
    let is_whole = shape.last().is_some_and(|last| last % len == 0);
    ensure!(
        is_whole,
        ShapeMismatch,
        "the last axis must be a multiple of {len} to be packed, but the shape is {shape:?}"
    );
    let (chosen, quantized) = (weight.to(DType::F64).scales(format, -1), weight.to(DType::F64).quantize(format, -1));
    let (scales, whole) = (to_back(chosen.scale, 1)?.eval()?.expr(), chosen.tensor_scale.to(DType::F32));
    plainly(|| {
        let blocks = quantized.reshape([&scales.shape()?[..], &[len]].concat());
        let blocks = blocks / (&scales * &whole).at((Ellipsis, crate::NewAxis));
        let (codes, fp4, fp8) = (blocks.reshape(shape), Some(Format::E2M1), Some(Format::E4M3));
        Ok(match packing {
            Packing::Mxfp4 => vec![("_blocks", blocks, fp4), ("_scales", scales, Some(Format::E8M0))],
            Packing::Nvfp4ModelOpt => vec![("", codes, fp4), ("_scale", scales, fp8), ("_scale_2", whole, None)],
            _ => {
                let divisor = whole.recip().reshape([1]);
                ensure!(
                    divisor.is_finite().eval()?.item()?,
                    Invalid,
                    "the weight is too small for F32 to hold its global scale"
                );
                vec![("_packed", codes, fp4), ("_scale", scales, fp8), ("_global_scale", divisor, None)]
            }
        })
    })
}

/// With its first `count` axes moved to the end.
fn to_back(values: Expr, count: usize) -> Result<Expr> {
    Ok(values.permute(Vec::from_iter((count..values.shape()?.len()).chain(0..count))))
}
