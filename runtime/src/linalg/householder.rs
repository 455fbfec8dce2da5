//! QR by Householder's reflections, each of which is `I - tau v v'`.

use super::setting::Setting;
use super::windows::{Window, windows};
use crate::dim::Dim;
use crate::error::Result;
use crate::expr::{Assign, Expr, Math, Reductions, Structure, Value, plainly};
use crate::tensor::Tensor;

struct Reflection {
    v: Tensor,
    tau: Tensor,
}

/// The reflection that clears `column` below row `t`, and what it leaves in that row.
fn clearing(column: &Tensor, i: &Dim, t: usize) -> Result<(Reflection, Tensor)> {
    let (x, first) = (i.ge(t).select(column.at(i), 0), column.at(t));
    // Scaled by the largest, the squares neither overflow nor vanish.
    let largest = x.abs().max(i).eval()?;
    let y = (&x / &largest).eval()?;
    let length = &largest * (y.conj() * y.expr()).sum(i).re().sqrt();
    let is_clear = plainly(|| (i.le(t) | x.eq(0)).all(i) & first.im().eq(0)).eval()?;
    let beta = is_clear.select(first.re(), first.re().lt(0).select(&length, -&length)).eval()?;
    let tau = is_clear.select(0, (&beta - &first) / &beta).eval()?;
    let v = (i.gt(t) & !&is_clear).select(column.at(i) / (&first - &beta), i.expr().eq(t)).order(i).eval()?;
    Ok((Reflection { v, tau }, beta))
}

fn reflected(matrix: &Tensor, v: &Tensor, tau: Expr, [i, j]: [&Dim; 2]) -> Result<Tensor> {
    let weights = (tau * (v.at(i).conj() * matrix.at((i, j))).sum(i)).order(j).eval()?;
    (matrix.at((i, j)) - v.at(i) * weights.at(j)).order((i, j)).eval()
}

pub(super) fn qr(setting: &Setting, a: &Tensor) -> Result<[Tensor; 2]> {
    let (rows, columns) = (a.shape()[0], a.shape()[1]);
    let count = rows.min(columns);
    let (mut r, mut left, mut reflections) = (setting.zeros([count, columns])?, a.clone(), Vec::new());
    for Window { corner, steps, rows: i, columns: j } in windows(count, [rows, columns], true) {
        for t in steps.clone() {
            let (reflection, beta) = clearing(&left.at((.., t)).eval()?.copied()?, &i, t)?;
            left = reflected(&left, &reflection.v, reflection.tau.conj(), [&i, &j])?;
            let row = j.gt(t).select(left.at((t, &j)), j.expr().eq(t).select(&beta, 0));
            r.assign((corner + t, corner..), Assign::Set, row.order(&j))?;
            reflections.push(reflection);
        }
        left = left.at((steps.end.., steps.end..)).eval()?.copied()?;
    }
    setting.require_sound(&[r.expr()], Tensor::from(vec![false]).expr(), "")?;

    // From the last to the first, each reflection meets only what lies past its own row and column.
    let (mut q, along) = (setting.zeros([rows, count])?, Dim::fresh(count));
    q.assign((&along + 0, &along), Assign::Set, 1)?;
    for Window { corner, steps, rows: i, columns: j } in windows(count, [rows, count], true).into_iter().rev() {
        let mut part = setting.rounded(q.at((corner.., corner..))).eval()?.copied()?;
        for Reflection { v, tau } in reflections[corner..][steps].iter().rev() {
            part = reflected(&part, v, tau.expr(), [&i, &j])?;
        }
        q.assign((corner.., corner..), Assign::Set, &part)?;
    }
    Ok([q, r])
}
