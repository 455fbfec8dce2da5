//! The arithmetic and the batch of one call.

use crate::dim::Dim;
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::expr::{Expr, Item, Math, Reductions, Roundings, Structure, Value, plainly};
use crate::format::{Chop, Format};
use crate::precision::{Change, Policy, Scope};
use crate::tensor::Tensor;

pub(super) struct Setting {
    pub name: &'static str,
    chop: Option<Chop>,
    /// The formats of partial sums and of their products, if the scope names either.
    sums: Option<(Option<Format>, Option<Format>)>,
    /// The type that it works in.
    pub dtype: DType,
    /// What the results get from the operands: a 16-bit dtype, and a chop.
    half: Option<DType>,
    carried: Option<Chop>,
    /// The operands' own dims, and those that stand for their leading positional axes.
    dims: Vec<Dim>,
    leading: Vec<Dim>,
}

impl Setting {
    pub fn of(name: &'static str, operands: &[&Tensor]) -> Result<Self> {
        let (policy, mut carried, mut batch) = (Policy::current(), None, crate::tensor::Levels::default());
        for operand in operands {
            let shape = operand.shape();
            ensure!(
                shape.len() >= 2,
                ShapeMismatch,
                "`{name}` needs a matrix in the last two positional axes, but the shape is {shape:?}"
            );
            batch.join(operand.dims(), &shape[..shape.len() - 2])?;
            carried = crate::graph::carried_chop(&[operand.expr().into_node()?], carried)?;
        }
        let floats = operands.iter().map(|operand| operand.dtype()).filter(|dtype| !dtype.is_discrete());
        let common = floats.reduce(DType::promote).unwrap_or(policy.dtype());
        let half = Some(common).filter(|dtype| dtype.is_half());
        let chop = policy.chop().or(carried).or(half.map(|half| policy.narrowing(half)));
        let sums = [policy.accumulate(), policy.products()].map(|chop| chop.map(Chop::format));
        let formats = chop.map(Chop::format).into_iter().chain(sums.into_iter().flatten());
        Ok(Self {
            name,
            chop,
            sums: (sums != [None; 2]).then_some((sums[0].or(chop.map(Chop::format)), sums[1])),
            dtype: formats.fold(common.working(), |dtype, format| format.held_by(dtype)),
            half: half.filter(|&half| chop.is_some_and(|chop| chop.format().fits(half))),
            carried: carried.filter(|_| carried == chop),
            dims: batch.dims.to_vec(),
            leading: batch.shape.iter().map(|&len| Dim::fresh(len)).collect(),
        })
    }

    /// Unless the scope says otherwise, each product and each partial sum is rounded as any other operation is.
    pub fn enter(&self) -> Scope {
        let format = self.chop.map(Chop::format);
        let (accumulate, products) = self.sums.unwrap_or((format, format));
        let outer = Policy::current().with_mixed(Default::default());
        Change::of(outer).chop(self.chop).accumulate(accumulate).products(products).enter()
    }

    pub fn format(&self) -> Format {
        self.chop.map_or(Format::of_dtype(self.dtype), Chop::format)
    }

    /// One value of the arithmetic, from a number or a partial sum.
    pub fn rounded(&self, values: Expr) -> Expr {
        self.chop.map_or(values.clone(), |chop| values.round_to(chop.for_operands()))
    }

    /// `total - a × b`, as one step of a sum.
    pub fn less_product(&self, total: Expr, a: Expr, b: Expr) -> Expr {
        let Some((accumulate, products)) = self.sums else { return total - a * b };
        let (_scope, term) =
            (Change::current().chop(None::<Chop>).accumulate(accumulate).products(products).enter(), Dim::fresh(1));
        (-a * b.expand(&term)).sum_from(total, &term)
    }

    pub fn matrix(&self, operand: &Tensor) -> Result<Tensor> {
        let own = &operand.shape()[..operand.shape().len() - 2];
        let axes = own.iter().zip(&self.leading[self.leading.len() - own.len()..]);
        let items: Vec<Item> =
            axes.map(|(&len, dim)| if len == dim.len() { Item::of(dim) } else { Item::of(0) }).collect();
        let values = operand.unchopped().at(items);
        let wide = if operand.dtype().is_complex() && !self.dtype.is_complex() { operand.dtype() } else { self.dtype };
        self.rounded(values.to(wide)).eval()
    }

    pub fn square(&self, matrix: Tensor) -> Result<Tensor> {
        let shape = matrix.shape();
        ensure!(
            shape[0] == shape[1],
            ShapeMismatch,
            "`{}` needs a square matrix, but this one is {shape:?}",
            self.name
        );
        Ok(matrix)
    }

    /// Zeros of this shape for each entry of the batch, to be written into.
    pub fn zeros(&self, shape: [usize; 2]) -> Result<Tensor> {
        self.dtype.zeros(shape)?.expand((&self.dims[..], &self.leading[..])).eval()?.copied()
    }

    pub fn result(&self, values: &Tensor) -> Result<Tensor> {
        let values = values.expand((&self.dims[..], &self.leading[..])).order(&self.leading[..]);
        if values.dtype()?.is_discrete() {
            return values.eval();
        }
        let mut result = self.half.map_or(values.clone(), |half| values.to(half)).eval()?.contiguous()?;
        result.marks.carried = self.carried;
        Ok(result)
    }

    /// Fails at the first step that some entry of the batch has `is_singular` at, or a value that is not finite in the
    /// row of that number in one of `parts`.
    pub fn require_sound(&self, parts: &[Expr], is_singular: Expr, singular: &str) -> Result<()> {
        let first = |holds: Expr| -> Result<Option<usize>> {
            Ok(holds.any(holds.dims()?).eval()?.to_vec::<bool>()?.iter().position(|&holds| holds))
        };
        let (name, format) = (self.name, self.format());
        let mut lost = None;
        for part in parts {
            lost = lost.into_iter().chain(first(plainly(|| !part.is_finite().all(1)))?).min();
        }
        if let Some(step) = first(is_singular)?.filter(|&step| lost.is_none_or(|lost| step <= lost)) {
            return Err(crate::error::error!(
                Arithmetic,
                "`{name}`: at step {step}, counting from 0, {singular} in {format}"
            ));
        }
        ensure!(
            lost.is_none(),
            Arithmetic,
            "`{name}`: step {}, counting from 0, gives a value that is not finite in {format}; check the input, or scale it",
            lost.unwrap_or_default()
        );
        Ok(())
    }
}
