//! The derivative of one vertex with respect to another, as a sum of terms.

use super::choices::Cost;
use super::position::Position;
use super::term::Term;
use crate::dim::Dim;
use crate::dtype::DType;
use crate::error::Result;
use crate::expr::Value;
use crate::sparse::{Linear, Listed, flat, volume};

/// Past this many terms an edge is made plain, unless that would store more than [`LARGE`]. Past the second, it always is.
const MOST_TERMS: [usize; 2] = [32, 1024];
const LARGE: f64 = 1e6;

#[derive(Clone, Default)]
pub(super) struct Derivative(pub Vec<Term>);

/// A value of the graph: a dim for each of its levels, and its type.
#[derive(Clone)]
pub(super) struct Vertex {
    pub dims: Vec<Dim>,
    /// How many of the dims are the value's own, and not stand-ins for positional axes.
    pub own_dims: usize,
    pub dtype: DType,
    /// Whether the value is inside an operation, so that no derivative from or to it is rounded.
    pub is_inner: bool,
}

impl Derivative {
    pub fn add(&mut self, term: Term, cost: &mut Cost) -> Result<()> {
        for own in &mut self.0 {
            if let Some(sum) = own.merged(&term)? {
                cost.adds = cost.adds.saturating_add(volume(
                    &sum.value.as_ref().map(|value| value.dims()).transpose()?.unwrap_or_default(),
                ));
                *own = sum;
                return Ok(());
            }
        }
        self.0.push(term);
        Ok(())
    }

    /// Roughly how many entries are not 0.
    pub fn entries(&self, target: &Vertex) -> f64 {
        self.0.iter().map(|term| volume(target.dims.iter().chain(&term.inner)) as f64).fold(0.0, f64::max)
    }

    /// Scatters the index maps, once that stores less than they hold. Until then they stay maps.
    pub fn tidy(&mut self, source: &Vertex, cost: &mut Cost) -> Result<()> {
        if self.0.iter().all(|term| term.mapped_axes(&source.dims).is_empty()) {
            return Ok(());
        }
        let (mut held, mut plain) = (0.0, 0f64);
        for term in &self.0 {
            let (varying, mapped) = (term.varying_dims(), term.mapped_axes(&source.dims));
            let is_kept = |dim: &&Dim| {
                !term.inner.contains(dim)
                    || (0..term.primal.len())
                        .any(|axis| !mapped.contains(&axis) && term.primal[axis].as_dim() == Some(dim))
            };
            held += volume(&varying) as f64;
            plain = plain.max(
                volume(varying.iter().filter(is_kept)) as f64
                    * mapped.iter().map(|&axis| volume([&source.dims[axis]]) as f64).product::<f64>(),
            );
        }
        let is_long = self.0.len() > MOST_TERMS[usize::from(plain > LARGE)];
        if held > plain || is_long { self.make_plain(source, cost) } else { Ok(()) }
    }

    fn make_plain(&mut self, source: &Vertex, cost: &mut Cost) -> Result<()> {
        std::mem::take(&mut self.0)
            .iter()
            .try_for_each(|term| self.add(term.without_maps(&source.dims, source.dtype)?, cost))
    }

    /// The edge as a list of entries, if it has index maps, and that stores less than scattering them would.
    pub fn as_list(&self, target: &Vertex, source: &Vertex) -> Option<Listed> {
        // The values' own dims are a batch, as long as each entry of it keeps to itself.
        let ((batch, out), primal) = (target.dims.split_at(target.own_dims), &source.dims[source.own_dims..]);
        let is_pair = |axis: usize| {
            let dim =
                self.0.first().and_then(|term| term.primal[axis].as_dim()).filter(|dim| target.dims.contains(dim));
            dim.is_some()
                && self
                    .0
                    .iter()
                    .all(|term| term.primal[axis].as_dim() == dim && !term.mapped_axes(&source.dims).contains(&axis))
        };
        let is_batch = |axis: usize| {
            is_pair(axis)
                && batch.contains(&source.dims[axis])
                && self.0[0].primal[axis].as_dim() == Some(&source.dims[axis])
        };
        let has_maps = self.0.iter().any(|term| !term.mapped_axes(&source.dims).is_empty());
        if !has_maps || !(0..source.own_dims).all(is_batch) {
            return None;
        }
        let domain = |term: &Term| [out, &term.inner].concat();
        let listed: f64 = self.0.iter().map(|term| volume(&domain(term)) as f64).sum();
        let parted = (0..source.dims.len()).filter(|&axis| !is_pair(axis)).map(|axis| &source.dims[axis]);
        let list = |term: &Term| {
            let rows = flat(out.iter().map(Value::expr), out);
            let columns = flat(term.primal[source.own_dims..].iter().map(Position::expr), primal);
            Listed::over(&domain(term), [rows, columns, term.resolved().unwrap_or_else(|| 1.0.into())])
        };
        (listed < volume(out) as f64 * volume(parted) as f64)
            .then(|| Listed::joined(&Vec::from_iter(self.0.iter().map(list))))
    }

    /// The edge as one sparse tensor.
    pub fn into_linear(mut self, target: &Vertex, source: &Vertex, cost: &mut Cost) -> Result<Option<Linear>> {
        self.make_plain(source, cost)?;
        let linear = |term: &Term| {
            let primal = term.primal.iter().filter_map(|position| position.as_dim().cloned()).collect();
            Linear { out: target.dims.clone(), primal, values: term.resolved() }
        };
        self.0
            .iter()
            .map(linear)
            .try_fold(None, |sum: Option<Linear>, term| sum.map_or(Ok(term.clone()), |sum| sum.add(&term)).map(Some))
    }
}
