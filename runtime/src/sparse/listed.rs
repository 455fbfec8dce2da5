//! A linear map as a list of entries, for the patterns that dims alone cannot describe.

use super::algebra::Linear;
use crate::dim::Dim;
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::expr::{Assign, Expr, Item, Math, Structure, Value, cat};
use crate::tensor::{Tensor, vec_with_capacity};

/// Each has one positional axis, along the entries. Rows and columns count through their axes in row-major order, and
/// entries in one place add up.
#[derive(Clone)]
pub(crate) struct Listed {
    pub rows: Expr,
    pub columns: Expr,
    pub values: Expr,
}

/// The number of the place that has these indices along axes of the sizes of `dims`.
pub(crate) fn flat(indices: impl IntoIterator<Item = Expr>, dims: &[Dim]) -> Expr {
    indices.into_iter().zip(dims).fold(Expr::from(0), |place, (index, dim)| place * dim.len() + index).to(DType::I64)
}

fn indices(values: Vec<usize>) -> Tensor {
    Tensor::from(Vec::from_iter(values.into_iter().map(|value| value as i64)))
}

fn places(places: &Expr) -> Result<Vec<i64>> {
    let places = places.eval()?;
    ensure!(
        places.dims().is_empty(),
        ExtraDim,
        "the places of the entries vary along {:?}; evaluate one at a time",
        places.dims()
    );
    places.to_vec()
}

impl Listed {
    /// An entry for each index of `domain`.
    pub fn over(domain: &[Dim], [rows, columns, values]: [Expr; 3]) -> Self {
        let along = |part: Expr| part.expand(domain).order((domain,));
        Self { rows: along(rows), columns: along(columns), values: along(values) }
    }

    pub fn of(Linear { out, primal, values }: Linear) -> Self {
        let domain: Vec<Dim> = out.iter().chain(primal.iter().filter(|dim| !out.contains(dim))).cloned().collect();
        let [rows, columns] = [out, primal].map(|dims| flat(dims.iter().map(Value::expr), &dims));
        Self::over(&domain, [rows, columns, values.unwrap_or_else(|| 1.0.into())])
    }

    pub fn joined(lists: &[Self]) -> Self {
        let part = |of: fn(&Self) -> &Expr| cat(Vec::from_iter(lists.iter().map(of).cloned()), 0);
        Self { rows: part(|list| &list.rows), columns: part(|list| &list.columns), values: part(|list| &list.values) }
    }

    pub fn len(&self) -> Result<usize> {
        Ok(self.rows.shape()?[0])
    }

    /// Zeros of this shape, with each value added at its `place`.
    fn added_up(&self, shape: &[usize], place: Vec<Expr>) -> Result<Tensor> {
        let values = self.values.eval()?;
        let dims =
            place.iter().try_fold(values.dims().to_vec(), |dims, part| part.dims().map(|own| [dims, own].concat()))?;
        let zeros = dims.iter().fold(values.dtype().zeros(shape)?.expr(), |zeros, dim| zeros.expand(dim));
        let mut sums = zeros.eval()?.copied()?;
        sums.assign(Vec::from_iter(place.into_iter().map(Item::of)), Assign::Add, &values)?;
        Ok(sums)
    }

    pub fn dense(&self, shape: [usize; 2]) -> Result<Tensor> {
        self.added_up(&shape, vec![self.rows.clone(), self.columns.clone()])
    }

    /// With one entry for each place, in row-major order.
    pub fn merged(&self) -> Result<Self> {
        let (rows, columns) = (places(&self.rows)?, places(&self.columns)?);
        let mut order = Vec::from_iter(0..rows.len());
        order.sort_by_key(|&entry| (rows[entry], columns[entry]));
        let (mut firsts, mut numbers) = (Vec::new(), vec![0; rows.len()]);
        for same in order.chunk_by(|&a, &b| (rows[a], columns[a]) == (rows[b], columns[b])) {
            same.iter().for_each(|&entry| numbers[entry] = firsts.len());
            firsts.push(same[0]);
        }
        let values = self.added_up(&[firsts.len()], vec![indices(numbers).expr()])?.expr();
        let firsts = indices(firsts);
        Ok(Self { rows: self.rows.at(&firsts), columns: self.columns.at(&firsts), values })
    }

    /// An entry for each pair that meets in the map that applies `other`, then `self`.
    pub fn products(&self, other: &Self) -> Result<Self> {
        let (columns, rows) = (places(&self.columns)?, places(&other.rows)?);
        let mut by_row = Vec::from_iter(0..rows.len());
        by_row.sort_by_key(|&entry| rows[entry]);
        let start = |row: i64| by_row.partition_point(|&entry| rows[entry] < row);
        let partners = || columns.iter().map(|&column| &by_row[start(column)..start(column + 1)]);
        let count = partners().map(<[usize]>::len).sum();
        let (mut left, mut right) = (vec_with_capacity(count)?, vec_with_capacity(count)?);
        for (entry, partners) in partners().enumerate() {
            left.extend(std::iter::repeat_n(entry, partners.len()));
            right.extend(partners);
        }
        let (left, right) = (indices(left), indices(right));
        Ok(Self {
            rows: self.rows.at(&left),
            columns: other.columns.at(&right),
            values: self.values.at(&left) * other.values.at(&right),
        })
    }

    /// `factor` at each entry. It may carry the dims of both sides.
    pub fn sampled(&self, mut factor: Expr, sides: [&[Dim]; 2]) -> Result<Expr> {
        let entry = Dim::fresh(self.len()?);
        for (dims, places) in sides.into_iter().zip([&self.rows, &self.columns]) {
            let mut place = places.at(&entry);
            for dim in dims.iter().rev() {
                if factor.dims()?.contains(dim) {
                    factor = factor.index(dim, &place % dim.len());
                }
                place = place.div_floor(dim.len());
            }
        }
        Ok(factor.expand(&entry).order(&entry))
    }

    pub fn eval(&self) -> Result<(Tensor, Tensor, Tensor)> {
        Ok((self.rows.eval()?, self.columns.eval()?, self.values.eval()?))
    }
}
