//! Eigenvalues and singular values by Jacobi's rotations, of as many pairs of rows at once as there are.
//!
//! Each rotation sets its pair's entries to 0, so the rest shrinks however coarse the format is. And the vectors are
//! products of rotations alone, so they are orthogonal whatever the rank.

use super::elimination::diagonal;
use super::householder::qr;
use super::setting::Setting;
use crate::dim::Dim;
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::expr::{Assign, Expr, Math, Positional, Reductions, Sequences, Structure, Value, pad, plainly};
use crate::tensor::Tensor;

const MOST_SWEEPS: usize = 60;

/// The pairs that meet in one round of a tournament.
struct Round {
    first: Tensor,
    second: Tensor,
    /// For each row: the other of its pair, the number of that pair, and whether it is the first. A row that sits out
    /// is its own partner, in a pair past the last.
    partner: Tensor,
    pair: Tensor,
    is_first: Tensor,
}

impl Round {
    fn new(size: usize, number: usize) -> Self {
        // One seat stays put, and the others go round it.
        let circle = size.next_multiple_of(2) - 1;
        let seated = |k: usize| [(number + k) % circle, if k == 0 { circle } else { (number + circle - k) % circle }];
        let pairs: Vec<[usize; 2]> = (0..circle.div_ceil(2)).map(seated).filter(|pair| pair[1] < size).collect();
        let (mut partner, mut pair) = (Vec::from_iter(0..size as i64), vec![pairs.len() as i64; size]);
        for (number, &[a, b]) in (0..).zip(&pairs) {
            (partner[a], partner[b], pair[a], pair[b]) = (b as i64, a as i64, number, number);
        }
        let side = |pick: fn(usize, usize) -> usize| {
            Tensor::from(Vec::from_iter(pairs.iter().map(|&[a, b]| pick(a, b) as i64)))
        };
        let is_first = Tensor::from(Vec::from_iter((0..).zip(&partner).map(|(row, &other)| row < other)));
        Self { first: side(usize::min), second: side(usize::max), partner: partner.into(), pair: pair.into(), is_first }
    }

    /// The four entries of each pair's block, by rows.
    fn blocks(&self, matrix: &Tensor) -> Result<[Tensor; 4]> {
        let (p, q) = (&self.first, &self.second);
        super::all([(p, p), (p, q), (q, p), (q, q)].map(|place| matrix.at(place).eval()))
    }

    /// What mixes the rows of each pair by a block of these entries.
    fn mixer(&self, [a, b, c, d]: [Expr; 4]) -> Result<Mixer<'_>> {
        let i = Dim::fresh(self.partner.len());
        let of_row = |first: Expr, second: Expr| {
            let [first, second] =
                [first, second].map(|values| values.eval().map(|values| values.at(pad(self.pair.at(&i)))));
            Ok::<_, crate::Error>(self.is_first.at(&i).select(first?, second?))
        };
        let own = self.partner.at(&i).eq(&i).select(1, of_row(a, d)?);
        Ok(Mixer { partner: &self.partner, own: own.order(&i).eval()?, other: of_row(b, c)?.order(&i).eval()? })
    }
}

struct Mixer<'a> {
    partner: &'a Tensor,
    own: Tensor,
    other: Tensor,
}

impl Mixer<'_> {
    fn rows(&self, matrix: &Tensor) -> Result<Tensor> {
        let i = Dim::fresh(self.partner.len());
        (self.own.at(&i) * matrix.at(&i) + self.other.at(&i) * matrix.at(self.partner.at(&i))).order(&i).eval()
    }
}

fn adjoint(matrix: &Tensor) -> Result<Tensor> {
    matrix.transpose(0, 1).conj().eval()?.contiguous()
}

/// The phase of each value, which is 1 for 0.
fn phase(values: &Expr) -> Expr {
    values.eq(0).select(1, values.sign())
}

/// Says which entries are too small beside their diagonal to be worth a rotation.
struct Tolerance {
    roundoff: f64,
    floor: Tensor,
}

impl Tolerance {
    fn new(setting: &Setting, matrix: &Tensor) -> Result<Self> {
        let (format, largest) = (setting.format(), plainly(|| matrix.abs().to(DType::F64).max(..)));
        let roundoff = format.unit_roundoff();
        Ok(Self {
            roundoff,
            floor: plainly(|| (largest * roundoff * roundoff).maximum(format.min_subnormal())).eval()?,
        })
    }

    fn passes(&self, entry: Expr, [a, d]: [Expr; 2]) -> Expr {
        let size = |values: Expr| values.abs().to(DType::F64);
        plainly(|| size(entry).le((size(a).maximum(size(d)) * self.roundoff).maximum(&self.floor)))
    }

    fn passes_block(&self, [a, b, c, d]: &[Tensor; 4]) -> Expr {
        self.passes(b.expr(), [a.expr(), d.expr()]) & self.passes(c.expr(), [a.expr(), d.expr()])
    }
}

/// Makes each pair's block Hermitian, by the adjoint of its polar factor.
fn balancing<'a>(round: &'a Round, matrix: &Tensor, tolerance: &Tolerance) -> Result<Mixer<'a>> {
    let block = round.blocks(matrix)?;
    let largest = block.iter().map(Math::abs).reduce(|a, b| a.maximum(b)).unwrap_or_else(|| 1.into());
    let [a, b, c, d] = block.each_ref().map(|entry| entry / &largest);
    let turn = phase(&(&a * &d - &b * &c));
    let (top, bottom) = ((&a + &turn * d.conj()).eval()?, (&c - &turn * b.conj()).eval()?);
    let length = top.abs().hypot(bottom.abs());
    let (top, bottom, is_done) = (&top / &length, &bottom / &length, tolerance.passes_block(&block).eval()?);
    let entries = [(top.conj(), 1), (bottom.conj(), 0), (-(turn.conj() * &bottom), 0), (turn.conj() * &top, 1)];
    round.mixer(entries.map(|(entry, identity)| is_done.select(identity, entry)))
}

/// Makes each pair's Hermitian block diagonal, and gives what has mixed the rows.
fn rotate<'a>(round: &'a Round, matrix: &mut Tensor, tolerance: &Tolerance) -> Result<Mixer<'a>> {
    let block = round.blocks(matrix)?;
    let [a, b, _, d] = &block;
    let (size, half_gap) = (b.abs(), d.re() * 0.5 - a.re() * 0.5);
    let tangent = &size / (half_gap.abs() + half_gap.hypot(&size));
    let is_done = tolerance.passes_block(&block) | b.eq(0);
    let tangent = is_done.select(0, half_gap.lt(0).select(-&tangent, &tangent)).eval()?;
    let cosine = tangent.hypot(1).recip();
    let sine = &tangent * &cosine * phase(&b.expr());
    let mixer = round.mixer([cosine.clone(), -&sine, sine.conj(), cosine])?;

    *matrix = adjoint(&mixer.rows(&adjoint(&mixer.rows(matrix)?)?)?)?;
    let (p, q, shift) = (&round.first, &round.second, &tangent * size);
    for (place, value) in [((p, p), a - &shift), ((q, q), d + &shift), ((p, q), 0.into()), ((q, p), 0.into())] {
        matrix.assign(place, Assign::Set, value)?;
    }
    Ok(mixer)
}

/// Runs `step` on each round of each sweep, until `matrix` is diagonal.
fn sweep(
    setting: &Setting,
    matrix: &mut Tensor,
    mut step: impl FnMut(&Round, &mut Tensor, &Tolerance) -> Result<()>,
) -> Result<()> {
    let (size, name, format) = (matrix.shape()[0], setting.name, setting.format());
    if matrix.is_empty() {
        return Ok(());
    }
    let (tolerance, i, j) = (Tolerance::new(setting, matrix)?, Dim::fresh(size), Dim::fresh(size));
    let everywhere = |holds: Expr| holds.all(holds.dims()?).eval()?.item::<bool>();
    for number in 0..=MOST_SWEEPS {
        let entries = matrix.at((&i, &j));
        let advice = "check the input, or scale it";
        ensure!(
            everywhere(entries.is_finite())?,
            Arithmetic,
            "`{name}`: after {number} sweeps a value is not finite in {format}; {advice}"
        );
        if everywhere(i.expr().eq(&j) | tolerance.passes(entries, [&i, &j].map(|dim| diagonal(matrix).at(dim))))? {
            return Ok(());
        }
        for number in 0..size.next_multiple_of(2) - 1 {
            step(&Round::new(size, number), matrix, &tolerance)?;
        }
    }
    Err(error!(
        Arithmetic,
        "`{name}` has not converged in {format} after {MOST_SWEEPS} sweeps; use a finer format, or round to nearest"
    ))
}

pub(super) fn eigh(setting: &Setting, a: &Tensor) -> Result<[Tensor; 2]> {
    let (size, i, j) = (a.shape()[0], Dim::new("row"), Dim::new("column"));
    let (lower, upper) = (a.at((&i, &j)), a.at((&j, &i)).conj());
    let mut matrix = i.gt(&j).select(&lower, i.expr().eq(&j).select(lower.re(), upper)).order((&i, &j)).eval()?;
    let mut rows = setting.dtype.eye(size)?;
    sweep(setting, &mut matrix, |round, matrix, tolerance| {
        rows = rotate(round, matrix, tolerance)?.rows(&rows)?;
        Ok(())
    })?;
    let values = diagonal(&matrix).re();
    let order = values.argsort(0).eval()?;
    Ok([values.at(&order).eval()?, adjoint(&rows.at(&order).eval()?)?])
}

pub(super) fn svd(setting: &Setting, a: &Tensor) -> Result<[Tensor; 3]> {
    let (rows, size) = (a.shape()[0], a.shape()[1]);
    if rows < size {
        let [v, values, uh] = svd(setting, &adjoint(a)?)?;
        return Ok([adjoint(&uh)?, values, adjoint(&v)?]);
    }
    let mut vh = setting.dtype.eye(size)?;
    let [q, mut matrix] = if rows > size { qr(setting, a)? } else { [vh.clone(), a.clone()] };
    let mut uh = adjoint(&q)?;
    sweep(setting, &mut matrix, |round, matrix, tolerance| {
        let balance = balancing(round, matrix, tolerance)?;
        *matrix = balance.rows(matrix)?;
        let rotation = rotate(round, matrix, tolerance)?;
        (uh, vh) = (rotation.rows(&balance.rows(&uh)?)?, rotation.rows(&vh)?);
        Ok(())
    })?;
    let (entries, k) = (diagonal(&matrix), Dim::fresh(size));
    let order = plainly(|| (-entries.abs()).argsort(0)).eval()?;
    let vh = (phase(&entries).at(&k) * vh.at(&k)).order(&k);
    Ok([adjoint(&uh.at(&order).eval()?)?, entries.abs().at(&order).eval()?, vh.at(&order).eval()?])
}
