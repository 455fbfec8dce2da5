//! Quantizing: cutting an axis into blocks, and the scales that go with them.

use super::math::Math;
use super::reduce::require_real;
use super::structure::{Structure, along};
use crate::dim::Dim;
use crate::dtype::DType;
use crate::error::{Result, Site, ensure};
use crate::expr::axes::Named;
use crate::expr::nodes::types::settled_type;
use crate::expr::operands::{Expr, IntoExpr};
use crate::format::{Scaled, Scheme};
use crate::formula::{Cut, Formula};
use crate::graph::{AxisList, Context, Inputs, Kind, Node, Operation, ScalePart, only, written};
use crate::tensor::{Levels, joined};

/// The scales of a quantized value. `value = (code - zero_point) × scale × tensor_scale`.
///
/// They lack the axes that were quantized. In a format with blocks, `scale` and `zero_point` have the blocks as
/// their leading positional axis, and with tiles their two leading ones.
#[derive(Clone, Debug)]
pub struct Scales {
    /// One for each block, or for all of the quantized axes.
    pub scale: Expr,
    /// The code of zero, which is 0 except in `affine`.
    pub zero_point: Expr,
    /// One for the whole operand, which is 1 except in `NVFP4`.
    pub tensor_scale: Expr,
}

impl Scales {
    /// These scales, with zero point 0 and tensor scale 1.
    pub fn new(scale: impl IntoExpr) -> Self {
        Self { scale: scale.into_expr(), zero_point: 0.into(), tensor_scale: 1.into() }
    }
}

fn result_type(values: &Node) -> DType {
    if values.dtype.is_discrete() { DType::current() } else { settled_type(values) }.working()
}

/// `values`, checked, as floats that carry no chop.
fn prepare(values: &Node, format: Scaled) -> Result<Node> {
    require_real(values, "quantize")?;
    format.check()?;
    let dtype = if values.dtype.is_discrete() { DType::F64 } else { values.dtype };
    Expr::from(values.clone()).to(dtype).unchopped().into_node()
}

/// The axes that one scale spans, and then the others that a tensor scale does.
fn spanned_axes(x: &Node, format: Scaled, dims: &[Dim]) -> Result<AxisList> {
    let mut axes = Named::of(dims).resolve(&x.levels)?;
    if format.has_tensor_scale() {
        let others: AxisList = (0..x.levels.rank()).filter(|axis| !axes.contains(axis)).collect();
        axes.extend(others);
    }
    Ok(axes)
}

/// Runs `job` on `values` and the dims that one scale spans, with the dims that count the blocks if there are any.
fn in_blocks(
    values: Node,
    format: Scaled,
    axes: &Named,
    site: Site,
    job: impl FnOnce(&Expr, &[Dim], &[Dim]) -> Result<Expr>,
) -> Result<Node> {
    let sides = format.sides();
    along(prepare(&values, format)?, axes, site, |x, dims| {
        if sides.is_empty() {
            return job(&x, dims, &[]);
        }
        let advice = match sides.len() {
            1 => "has blocks along one axis; for two, use `tile([rows, columns])`, or join them into one",
            _ => "has tiles over two axes; for one, use `block`",
        };
        ensure!(dims.len() == sides.len(), BadAxis, "{} axes are named, but `{format}` {advice}", dims.len());
        let x = Formula::from(x.into_node()?);
        x.levels.sizes()?;
        let cuts: Vec<Cut> = dims.iter().zip(sides).map(|(dim, len)| Cut::covering(dim, len)).collect();
        let (within, blocks): (Vec<Dim>, Vec<Dim>) =
            cuts.iter().map(|cut| (cut.within.clone(), cut.blocks.clone())).unzip();
        let split = cuts.iter().fold(x, |x, cut| cut.split(&x)).into_node().into();
        let result = Formula::from(job(&split, &within, &blocks)?.into_node()?);
        let merged =
            |result: Formula, cut: &Cut| if result.has(&cut.within) { cut.merged(&result, &[]) } else { result };
        Ok(cuts.iter().fold(result, merged).into_node().into())
    })
}

#[track_caller]
pub(super) fn quantize(values: Expr, format: Scaled, axes: &Named, given: Option<&Scales>) -> Expr {
    values.then(|values, site| {
        let (dtype, spanned) = (result_type(&values), axes.resolve(&values.levels)?);
        let other_axes = values.levels.without(&spanned).shape.len();
        let node = |kind: Kind, axes: AxisList, inputs: Inputs, levels: Levels| {
            let operation = Operation::new(kind, dtype, Context::here(site)).along(axes);
            Expr::from(Node::from(written(operation, inputs, levels, dtype)))
        };
        in_blocks(values, format, axes, site, |x, dims, blocks| {
            let x = x.node()?;
            let Some(given) = given else {
                let (axes, levels) = (spanned_axes(&x, format, dims)?, x.levels.clone());
                return Ok(node(Kind::Quantize { format, spanned: dims.len() }, axes, only(x), levels));
            };
            // The operand's other positional axes are bound to its last dims by now.
            let others: Vec<&Dim> =
                x.levels.dims.iter().filter(|dim| !dims.contains(dim) && !blocks.contains(dim)).collect();
            let axes: Vec<Dim> =
                blocks.iter().chain(others[others.len() - other_axes..].iter().copied()).cloned().collect();
            let bound = |part: &Expr| {
                if part.shape().is_ok_and(|shape| shape.is_empty()) { part.clone() } else { part.at(&axes) }
            };
            let mut inputs = only(x);
            for part in [bound(&given.scale), bound(&given.zero_point), given.tensor_scale.clone()] {
                inputs.push(part.unchopped().into_node()?);
                require_real(&inputs[inputs.len() - 1], "quantize")?;
            }
            let levels = joined(inputs.iter().map(|input| &input.levels))?;
            Ok(node(Kind::QuantizeWith(format), AxisList::new(), inputs, levels))
        })
    })
}

#[track_caller]
pub(super) fn scales(values: Expr, format: Scaled, axes: &Named) -> Scales {
    let [scale, zero_point, tensor_scale] = [ScalePart::Scale, ScalePart::ZeroPoint, ScalePart::TensorScale];
    let site = Site::caller();
    let built = |part| Expr::of(values.node().and_then(|values| scale_part(values, format, axes, part, site)));
    Scales { scale: built(scale), zero_point: built(zero_point), tensor_scale: built(tensor_scale) }
}

fn scale_part(values: Node, format: Scaled, axes: &Named, part: ScalePart, site: Site) -> Result<Node> {
    let (working, mut counter) = (result_type(&values), Vec::new());
    let scales = in_blocks(values, format, axes, site, |x, dims, blocks| {
        counter = blocks.to_vec();
        let (x, axes) = (x.node()?, spanned_axes(&x.node()?, format, dims)?);
        let (spanned, dtype) = match (part, format.scheme) {
            (ScalePart::TensorScale, Scheme::Nvfp4 { two_level: true }) => (axes.len(), DType::F64),
            (ScalePart::TensorScale, _) => return Ok(1.into()),
            (ScalePart::ZeroPoint, Scheme::Affine(_)) => (dims.len(), DType::F64),
            (ScalePart::ZeroPoint, _) => return Ok(0.into()),
            (ScalePart::Scale, _) => (dims.len(), format.scale_type(working)),
        };
        let levels = x.levels.without(&axes[..spanned]);
        let operation = Operation::new(Kind::Scales { format, spanned, part }, working, Context::here(site));
        Ok(Node::from(written(operation.along(axes), only(x), levels, dtype)).into())
    });
    let scales = scales.map_err(|error| error.at(site))?;
    counter.retain(|blocks| scales.levels.dims.contains(blocks));
    Expr::from(scales).order(counter).into_node()
}
