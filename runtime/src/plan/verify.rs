//! What every program must satisfy. A failure is a fault of the library, and never of its caller.

use super::extents::{Extent, Extents, extent_of, is_inside};
use super::values::{Buffer, Edge, Home, Op, Program, Value};
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::graph::Elementwise;

/// Checks the types and shapes of the values, and that each edge and each home lies inside what it names.
pub(crate) fn verify(program: &Program, extents: &Extents) -> Result<()> {
    let verifier = Verifier { program, extents };
    for (id, value) in program.values.iter().enumerate() {
        verifier.value(id, value).map_err(|flaw| error!(Invalid, "v{id}: {flaw}"))?;
    }
    let is_stored = |&root: &usize| program.values.get(root).is_some_and(|value| value.stored && value.home.is_some());
    ensure!(program.roots.iter().all(is_stored), Invalid, "a root is not stored");
    Ok(())
}

struct Verifier<'a> {
    program: &'a Program,
    extents: &'a Extents,
}

impl Verifier<'_> {
    fn value(&self, id: usize, value: &Value) -> Result<()> {
        ensure!(value.inputs.iter().all(|input| input.value < id), Invalid, "an input comes after it");
        // The inputs of memory are only stored there. They have homes, which are checked in their turn.
        if value.op == Op::Memory {
            let buffer = value.home.as_ref().map(|home| home.buffer);
            let lies_here =
                |part: &Edge| self.program.values[part.value].home.as_ref().map(|home| home.buffer) == buffer;
            ensure!(buffer.is_some() && value.inputs.iter().all(lies_here), Invalid, "a part of it lies elsewhere");
            return Ok(());
        }
        let has_domain = match value.op {
            Op::Reduce { .. } | Op::Product(..) | Op::Gather => value.domain.starts_with(&value.shape),
            Op::Scatter { .. } | Op::Argsort { .. } => true,
            _ => value.domain == value.shape,
        };
        ensure!(has_domain, Invalid, "its domain {:?} does not suit its shape {:?}", value.domain, value.shape);
        self.types(value)?;
        for (position, input) in value.inputs.iter().enumerate() {
            let is_base = position == 0 && matches!(value.op, Op::Scatter { .. });
            self.edge(input, if is_base { &value.shape } else { &value.domain })?;
        }
        if let Some(home) = value.home.as_ref().filter(|home| home.buffer != Buffer::Temporary) {
            ensure!(home.strides.len() == value.shape.len(), Invalid, "its home has {} axes", home.strides.len());
            self.inside(home, value.dtype, extent_of(&value.shape, &home.strides, value.dtype))?;
        }
        Ok(())
    }

    fn types(&self, value: &Value) -> Result<()> {
        let types: Vec<DType> =
            value.inputs.iter().map(|input| self.program.values[input.value].dtype.working()).collect();
        let are_all = |types: &[DType], wanted: DType| types.iter().all(|&dtype| dtype == wanted);
        let own = value.dtype.working();
        let agree = match value.op {
            Op::Source(_) | Op::Parameter(_) | Op::View | Op::Reshape | Op::Concat { .. } => false,
            Op::Map(Elementwise::Select) => types.len() == 3 && are_all(&types[1..], own),
            Op::Map(_) => !types.is_empty() && are_all(&types, types[0]),
            Op::Round { exact, .. } => types.len() >= exact.arity() && are_all(&types[..exact.arity()], types[0]),
            Op::Copy | Op::Pack { .. } => types == [own],
            Op::Product(..) => types.len() >= 2 && are_all(&types, own),
            Op::Reduce { .. } | Op::Scan { .. } => types.first() == Some(&own),
            Op::Gather => types.first() == Some(&own) && are_all(&types[1..], DType::I64),
            _ => true,
        };
        ensure!(agree, Invalid, "{:?} in {} cannot have inputs that work in {types:?}", value.op, value.dtype);
        Ok(())
    }

    fn edge(&self, Edge { value: id, map }: &Edge, domain: &[usize]) -> Result<()> {
        let input = &self.program.values[*id];
        let flat_home = input.home.as_ref().filter(|_| input.op == Op::Memory);
        let rank = if flat_home.is_some() { 1 } else { input.shape.len() };
        ensure!(map.joins(rank, domain.len()), Invalid, "its edge to v{id} has the wrong axes");
        if domain.contains(&0) {
            return Ok(());
        }
        if let Some(home) = flat_home {
            let ((low, high), size) = (map.range(0, domain), input.dtype.size() as i128);
            return self.inside(home, input.dtype, low * size..(high + 1) * size);
        }
        ensure!(map.first_outside(&input.shape, domain).is_none(), Invalid, "it reads outside v{id}");
        Ok(())
    }

    /// `touched` counts from the offset of `home`.
    fn inside(&self, home: &Home, dtype: DType, touched: Extent) -> Result<()> {
        let room = match home.buffer {
            Buffer::Source(slot) => self.extents.source(slot),
            Buffer::Parameters => self.extents.parameters.clone(),
            Buffer::Destination => self.extents.destination.clone(),
            Buffer::Array(number) => {
                0..self.program.arrays.get(number).map_or(0, |array| array.len * array.dtype.size()) as i128
            }
            Buffer::Temporary => 0..0,
        };
        let offset = home.offset as i128 * dtype.size() as i128;
        let touched = touched.start + offset..touched.end + offset;
        ensure!(
            is_inside(&touched, &room),
            Invalid,
            "it touches bytes {touched:?} of {:?}, which has {room:?}",
            home.buffer
        );
        Ok(())
    }
}
