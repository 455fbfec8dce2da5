//! LU, Cholesky and substitution: each step finishes a row, and takes its multiples from those that are left.

use super::Triangle;
use super::setting::Setting;
use super::windows::{Window, windows};
use crate::dim::Dim;
use crate::dtype::DType;
use crate::error::Result;
use crate::expr::{Assign, Expr, Math, Positional, Reductions, Sequences, Structure, Value, plainly};
use crate::tensor::Tensor;

pub(super) fn diagonal(matrix: &Tensor) -> Expr {
    let (len, along) = (matrix.shape()[0].min(matrix.shape()[1]), Dim::new("diagonal"));
    matrix.at((..len, ..len)).at((&along, &along)).order(&along)
}

pub(super) fn lu(setting: &Setting, a: &Tensor) -> Result<[Tensor; 3]> {
    let (rows, columns) = (a.shape()[0], a.shape()[1]);
    let count = rows.min(columns);
    // A multiplier stays with the row that it began in, so that no exchange need move it.
    let (mut multipliers, mut u) = (setting.zeros([count, rows])?, setting.zeros([count, columns])?);
    let mut order = (setting.zeros([1, rows])?.at(0).re().to(DType::I64) + DType::I64.arange(0, rows, 1)?).eval()?;
    let mut left = a.clone();
    for Window { corner, steps, rows: i, columns: j } in windows(count, [rows, columns], true) {
        let mut own_order = order.at(corner..).eval()?.copied()?;
        for t in steps.clone() {
            let column = setting.rounded(left.at((.., t))).eval()?;
            let pivot = plainly(|| i.ge(t).select(column.at(&i).abs(), -1).argmax(&i));
            let source = i.expr().eq(t).select(&pivot, i.expr().eq(&pivot).select(t, &i)).order(&i).eval()?;
            let row = setting.rounded(left.at(source.at(t))).eval()?;
            let below = i.gt(t).select(column.at(source.at(&i)) / row.at(t), i.expr().eq(t)).order(&i).eval()?;
            let after = j.ge(t).select(row.at(&j), 0).order(&j).eval()?;
            own_order = own_order.at(&source).eval()?;
            left = setting
                .less_product(left.at((source.at(&i), &j)), below.at(&i), after.at(&j))
                .order((&i, &j))
                .eval()?;
            multipliers.assign((corner + t, &own_order), Assign::Set, &below)?;
            u.assign((corner + t, corner..), Assign::Set, &after)?;
        }
        order.assign(corner.., Assign::Set, &own_order)?;
        left = left.at((steps.end.., steps.end..)).eval()?.copied()?;
    }
    setting.require_sound(
        &[multipliers.expr(), u.expr()],
        diagonal(&u).eq(0),
        "the pivot is 0, so the matrix is singular",
    )?;
    let l = multipliers.transpose(0, 1).at(&order).eval()?;
    Ok([order, l, u])
}

/// It works on the transpose, whose rows lie in order in memory.
pub(super) fn cholesky(setting: &Setting, a: &Tensor) -> Result<Tensor> {
    let size = a.shape()[0];
    let (mut columns, mut left) = (setting.zeros([size; 2])?, a.transpose(0, 1).eval()?.copied()?);
    for Window { corner, steps, rows: j, columns: i } in windows(size, [size; 2], true) {
        for t in steps.clone() {
            let column = setting.rounded(left.at(t)).eval()?;
            let square = column.at(t).re();
            // A root of 0 marks the step, where a NaN would look like an overflow.
            let root = square.le(0).select(0, square.sqrt()).eval()?;
            let column = i.gt(t).select(column.at(&i) / &root, i.expr().eq(t).select(&root, 0)).order(&i).eval()?;
            left =
                setting.less_product(left.at((&j, &i)), column.at(&i), column.at(&j).conj()).order((&j, &i)).eval()?;
            columns.assign((corner + t, corner..), Assign::Set, &column)?;
        }
        left = left.at((steps.end.., steps.end..)).eval()?.copied()?;
    }
    let indefinite = "the pivot is not positive, so the matrix is not positive definite";
    setting.require_sound(&[columns.expr()], diagonal(&columns).eq(0), indefinite)?;
    columns.transpose(0, 1).eval()
}

pub(super) fn substituted(setting: &Setting, a: &Tensor, b: &Tensor, triangle: Triangle) -> Result<Tensor> {
    if triangle == Triangle::Upper {
        let (a, b) = (a.flip(0).flip(1).eval()?, b.flip(0).eval()?);
        return substituted(setting, &a, &b, Triangle::Lower)?.flip(0).eval();
    }
    let shape = [b.shape()[0], b.shape()[1]];
    let (mut x, mut left) = (setting.zeros(shape)?, b.clone());
    for Window { corner, steps, rows: i, columns: j } in windows(shape[0], shape, false) {
        for t in steps.clone() {
            let (column, row) = (a.at((corner.., corner + t)), setting.rounded(left.at(t)));
            let row = if triangle == Triangle::Lower { row / column.at(t) } else { row }.eval()?;
            left = setting.less_product(left.at((&i, &j)), column.at(&i), row.at(&j)).order((&i, &j)).eval()?;
            x.assign(corner + t, Assign::Set, &row)?;
        }
        left = left.at(steps.end..).eval()?;
    }
    let is_singular = diagonal(a).eq(0) & (triangle == Triangle::Lower);
    setting.require_sound(&[x.expr()], is_singular, "the diagonal has a 0, so the matrix is singular")?;
    Ok(x)
}
