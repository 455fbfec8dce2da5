//! From a sketch to values: views fold into edges, and short reductions unroll.

use rustc_hash::FxHashMap;

use super::layout::{order_in_memory, order_of, wanted_strides};
use super::padding::Padding;
use super::sketch::{Entry, Sketch};
use super::values::{Buffer, Edge, Edges, Home, Op, Program, flat_map, identity, volume, without_unit_axes};
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::format::{Chop, ExactOp};
use crate::graph::{Combine, Fold, Update};
use crate::tensor::{AffineMap, Shape, Strides, reshaped, row_major, strides_in_order};

/// A node of the sketch, and the edge that reads it.
struct Imported {
    edge: Edge,
    shape: Shape,
}

pub(crate) fn import(sketch: &Sketch) -> Result<Program> {
    let mut program = Program { values: Vec::with_capacity(sketch.entries.len() + 2), ..Program::default() };
    let mut nodes: Vec<Imported> = Vec::with_capacity(sketch.entries.len());
    let mut sources = FxHashMap::default();
    let (mut padding, wanted) = (Padding::of(sketch), wanted_strides(sketch));
    for (number, entry) in sketch.entries.iter().enumerate() {
        let &Entry { op, dtype, ref shape, ref domain, ref inputs, offset, ref strides, .. } = entry;
        program.region = entry.region;
        let inputs: Vec<(&Imported, AffineMap)> =
            inputs.iter().map(|(input, map)| (&nodes[*input], map.clone())).collect();
        let edge = if let Op::Source(slot) = op {
            let distinct = shape.iter().zip(strides).filter(|(_, stride)| **stride != 0).map(|(&size, _)| size as f64);
            program.largest = program.largest.max(distinct.product());
            let add = || program.add_memory(dtype, Buffer::Source(slot as usize), 0, Edges::new());
            Edge { value: *sources.entry((slot, dtype)).or_insert_with(add), map: flat_map(offset, strides, shape) }
        } else if shape.contains(&0) {
            program.literal(0, dtype)
        } else if let Some((source, _)) = inputs.first()
            && let Some(padded) = padding.read(&mut program, (number, entry), (&source.edge, &source.shape))?
        {
            padded
        } else if let Op::Concat { axis } = op {
            program.concatenated(axis, dtype, shape, &inputs, wanted[number].as_deref())?
        } else {
            program.import(op, dtype, shape, domain, &inputs)?
        };
        nodes.push(Imported { edge, shape: shape.clone() });
    }

    for &root in &sketch.roots {
        let (Imported { edge, shape }, dtype) = (&nodes[root], sketch.entries[root].dtype);
        (program.largest, program.region) = (program.largest.max(volume(shape)), sketch.entries[root].region);
        let is_free = |buffer: &Buffer| sketch.destination.is_none() && !program.outputs.contains(buffer);
        let own = program.whole_buffer(edge, shape).filter(is_free);
        let home = match (own, &sketch.destination) {
            (Some(buffer), _) => Home::fixed(buffer, 0, Strides::new()),
            (None, Some(strides)) => Home::fixed(Buffer::Destination, 0, strides.clone()),
            (None, None) => Home::fixed(program.add_array(dtype, shape)?, 0, row_major(shape)),
        };
        program.outputs.push(home.buffer);
        if !shape.contains(&0) {
            let root =
                if own.is_some() { edge.value } else { program.store_at(edge.clone(), dtype, shape, home).value };
            program.roots.push(root);
        }
    }
    Ok(program)
}

impl Program {
    fn import(
        &mut self,
        op: Op,
        dtype: DType,
        shape: &Shape,
        domain: &Shape,
        inputs: &[(&Imported, AffineMap)],
    ) -> Result<Edge> {
        let fold = |(input, map): &(&Imported, AffineMap)| input.edge.through(&without_unit_axes(map.clone(), domain));
        let mut edges: Edges = inputs.iter().map(fold).collect();
        Ok(match op {
            Op::Parameter(slot) => {
                let lane = dtype.working();
                let offset = (slot as usize * 8 / lane.size()) as isize;
                Edge { value: self.add_memory(lane, Buffer::Parameters, offset, edges), map: AffineMap::origin(1) }
            }
            Op::View => edges.remove(0),
            Op::Reshape => {
                if let Some(view) = self.reshaped_in_place(&edges[0], domain, shape) {
                    return Ok(view);
                }
                let buffer = self.add_array(dtype, shape)?;
                let part = self.store_at(edges.remove(0), dtype, domain, Home::fixed(buffer, 0, row_major(domain)));
                Edge {
                    value: self.add_memory(dtype, buffer, 0, Edges::from_iter([part])),
                    map: flat_map(0, &row_major(shape), shape),
                }
            }
            Op::Round { chop, exact, key } => {
                let mut operands = self.operands_of(edges.remove(0), exact != ExactOp::Keep);
                let working = self.values[operands[0].value].dtype.working();
                let draw_type = if working.is_discrete() { DType::F64 } else { working };
                operands.extend(self.draw(chop, key, draw_type, domain));
                let rounded = self.add_once(op, dtype, shape, domain, operands);
                if !chop.flips() {
                    return Ok(rounded);
                }
                let draw_type = if dtype.is_complex() { DType::C128 } else { DType::F64 };
                let draw = self.add(Op::Random { key, stream: 1 }, draw_type, shape, domain, Edges::new());
                self.add(Op::Flip(chop), dtype, shape, domain, Edges::from_buf([rounded, draw]))
            }
            Op::Reduce { fold, .. } if domain.contains(&0) => {
                let combine = if let Fold::Free(combine) = fold { combine } else { Combine::Sum };
                ensure!(
                    matches!(combine, Combine::Sum | Combine::Prod),
                    Invalid,
                    "there is no greatest or least of no values: a reduced axis has size 0"
                );
                self.literal((combine == Combine::Prod).into(), dtype)
            }
            Op::Reduce { fold: Fold::Free(combine), .. } => {
                let edge = edges.remove(0);
                let contracted = self.contract(&edge, combine, dtype, domain, shape.len());
                contracted.unwrap_or_else(|| self.reduce(edge, combine, dtype, domain, shape.len()))
            }
            Op::Reduce { fold: Fold::Rounded { chop, exact }, key }
            | Op::Scan { fold: Fold::Rounded { chop, exact }, key, .. } => {
                let (addends, draw) = (edges.remove(0), self.draw(chop, key, dtype, domain));
                if matches!(op, Op::Reduce { .. })
                    && let Some(product) =
                        self.rounded_product(&addends, (chop, exact, draw.clone()), dtype, domain, shape.len())
                {
                    return Ok(product);
                }
                let mut operands = self.operands_of(addends, exact == ExactOp::MulAdd);
                operands.extend(draw);
                self.add(op, dtype, shape, domain, operands)
            }
            Op::Product(..) => self.unit_product(op, &edges, domain),
            Op::Argsort { .. } => {
                let keys = self.values[edges[0].value].dtype.working();
                let packed = self.add(Op::Pack { free: 0, shared: 0 }, keys, domain, domain, edges);
                self.add(op, dtype, shape, domain, Edges::from_iter([packed]))
            }
            Op::Gather => {
                self.sorted_values(&edges, dtype, domain).unwrap_or_else(|| self.add(op, dtype, shape, domain, edges))
            }
            Op::Scatter { .. } if domain.contains(&0) => inputs[0].0.edge.clone(),
            Op::Scatter { update, key } => {
                edges[0] = inputs[0].0.edge.through(&identity(shape));
                let looped = &domain[..domain.len() + 2 - edges.len()];
                let draw =
                    if let Update::RoundedAdd(chop) = update { self.draw(chop, key, dtype, looped) } else { None };
                edges.insert(2, draw.unwrap_or_else(|| self.literal(0, dtype.real())));
                let scatter = self.add(op, dtype, shape, domain, edges);
                self.scatter_targets.push((scatter.value, without_unit_axes(inputs[0].1.clone(), domain)));
                scatter
            }
            _ => self.add_once(op, dtype, shape, domain, edges),
        })
    }

    /// `edge` regrouped from `old` to `new`, if it reads memory that lies so already.
    fn reshaped_in_place(&self, edge: &Edge, old: &[usize], new: &[usize]) -> Option<Edge> {
        if self.values[edge.value].op != Op::Memory {
            return None;
        }
        let (offset, strides) = edge.map.restride(&[1], old.len());
        Some(Edge { value: edge.value, map: flat_map(offset, &reshaped(old, &strides, new)?, new) })
    }

    /// The inputs end to end, in the order of the `wanted` strides, or else of the longest input.
    fn concatenated(
        &mut self,
        axis: usize,
        dtype: DType,
        shape: &Shape,
        inputs: &[(&Imported, AffineMap)],
        wanted: Option<&[isize]>,
    ) -> Result<Edge> {
        let inputs = || inputs.iter().map(|(input, _)| *input).filter(|input| input.shape[axis] > 0);
        let edge_of = |input: &Imported| input.edge.through(&identity(&input.shape));
        let longest = inputs().rev().max_by_key(|input| input.shape[axis]).map(edge_of);
        let own_order = longest.map(|edge| order_in_memory(self, &edge, shape.len())).unwrap_or_default();
        let (buffer, strides) =
            (self.add_array(dtype, shape)?, strides_in_order(shape, &wanted.map_or(own_order, order_of)));
        let (mut parts, mut offset) = (Edges::new(), 0);
        for input in inputs() {
            parts.push(self.store_at(
                edge_of(input),
                dtype,
                &input.shape,
                Home::fixed(buffer, offset, strides.clone()),
            ));
            offset += strides[axis] * input.shape[axis] as isize;
        }
        Ok(Edge { value: self.add_memory(dtype, buffer, 0, parts), map: flat_map(0, &strides, shape) })
    }

    fn draw(&mut self, chop: Chop, key: u32, dtype: DType, shape: &[usize]) -> Option<Edge> {
        chop.rounding.is_random().then(|| self.add(Op::Draw { key }, dtype, shape, shape, Edges::new()))
    }
}
