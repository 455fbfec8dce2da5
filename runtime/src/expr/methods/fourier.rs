//! The Fourier transform, written as an expression, so that it is rounded and differentiated as any other is.

use super::join::{cat, stack};
use super::structure::along;
use super::twiddles::{root, roots, tabulated};
use super::{Math, Positional, Reductions, Roundings, Structure};
use crate::dim::Dim;
use crate::dtype::DType;
use crate::error::Result;
use crate::expr::axes::Named;
use crate::expr::nodes::types::settled_type;
use crate::expr::operands::{Expr, Value, plainly};
use crate::format::Chop;
use crate::precision::Policy;

/// A length with a larger prime factor is transformed as a convolution.
const LARGEST_PRIME: usize = 61;
/// With nothing rounded, factors are joined up to this, and each stage is a matrix product.
const LARGEST_RADIX: usize = 16;

#[derive(Clone, Copy)]
struct Transform {
    is_inverse: bool,
    dtype: DType,
    /// What rounds the constants.
    chop: Option<Chop>,
}

#[track_caller]
pub(super) fn transform(values: Expr, axes: &Named, is_inverse: bool) -> Expr {
    values.then(|values, site| {
        // Its sums are not the user's matrix products.
        let policy = Policy::current().with_mixed(Default::default());
        let (_scope, chop) = (policy.enter(), policy.chop().or(values.marks.carried));
        let dtype = if values.dtype.is_discrete() { policy.dtype() } else { settled_type(&values) }.complex();
        let own = Transform { is_inverse, dtype: chop.map_or(dtype, |chop| chop.format().held_by(dtype)), chop };
        along(values, axes, site, |values, dims| {
            dims.iter()
                .try_fold(values.to(own.dtype), |values, dim| Ok(own.of(values.order(dim), dim.resolve()?)?.at(dim)))
        })
    })
}

/// The radix of each stage, unless `len` has a prime factor that is too large.
fn radices(mut len: usize, joins: bool) -> Option<Vec<usize>> {
    let mut radices = Vec::new();
    for prime in 2..=LARGEST_PRIME {
        while len.is_multiple_of(prime) {
            len /= prime;
            match radices.last_mut() {
                Some(last) if joins && *last * prime <= LARGEST_RADIX => *last *= prime,
                _ => radices.push(prime),
            }
        }
    }
    (len == 1).then_some(radices)
}

impl Transform {
    /// A table in `C128` as an operand: rounded once.
    fn constant(self, table: Expr) -> Expr {
        let table = if self.is_inverse { table.conj() } else { table };
        self.chop.map_or(table.clone(), |chop| table.round_to(chop.without_flips())).to(self.dtype)
    }

    /// Of values that have one positional axis.
    fn of(self, values: Expr, len: usize) -> Result<Expr> {
        if len < 2 {
            return Ok(values);
        }
        let is_plain = self.chop.is_none() && Policy::current().is_plain();
        match radices(len, is_plain) {
            Some(radices) => self.in_stages(values, len, &radices),
            None => self.as_convolution(values, len),
        }
    }

    /// Stockham's form. Entry `[k, r]` of the state is frequency `k` of the run of every so many values from `r`.
    fn in_stages(self, values: Expr, len: usize, radices: &[usize]) -> Result<Expr> {
        let (table, mut k, mut runs) = (roots(len)?, Dim::fresh(1), Dim::fresh(len));
        let mut state = values.at(&runs).expand(&k);
        for &radix in radices {
            let (j, s, fewer) = (Dim::fresh(radix), Dim::fresh(radix), Dim::fresh(runs.len() / radix));
            let parts = state.split(&runs, (&j, &fewer));
            // Scaling each stage keeps the inverse from overflowing on the way to a result that fits.
            let parts = if self.is_inverse { parts / radix } else { parts };
            let turned = |part: Expr, turns: Expr| match k.len() {
                1 => part,
                _ => part * self.constant(table.at(turns * fewer.len())),
            };
            let joined = if radix == 2 {
                let (even, odd) = (parts.index(&j, 0), turned(parts.index(&j, 1), k.expr()));
                stack((&even + &odd, even - odd), &s)
            } else {
                let matrix = self.constant(table.at(&j * &s % radix * (len / radix)));
                (turned(parts, &j * &k).named() * matrix).sum(&j)
            };
            // The longer of the two axes lies last, where it fills the vectors.
            let longer = Dim::fresh(radix * k.len());
            state = if fewer.len() >= longer.len() {
                joined.order(((&s, &k), &fewer)).reshape([len]).at(((&longer, &fewer),))
            } else {
                joined.order((&fewer, (&s, &k))).reshape([len]).at(((&fewer, &longer),))
            };
            (k, runs) = (longer, fewer);
        }
        Ok(state.index(&runs, 0).order(&k))
    }

    /// Bluestein's form: between two chirps, the transform is a convolution, which any longer transform can do.
    fn as_convolution(self, values: Expr, len: usize) -> Result<Expr> {
        let (long, chirp) = ((2 * len - 1).next_power_of_two(), |k: usize| root((k as u128).pow(2), 2 * len));
        let filter =
            tabulated(long, |k| Some(k.min(long - k)).filter(|&k| k < len).map_or(0.0.into(), |k| chirp(k).conj()))?;
        let exact = Self { is_inverse: false, dtype: DType::C128, chop: None };
        let spectrum = self.constant(plainly(|| exact.of(filter.expr(), long)?.eval())?.expr());
        let chirps = self.constant(tabulated(len, chirp)?.expr());

        let values = if self.is_inverse { values / len } else { values };
        let padded = cat((values * &chirps, self.dtype.zeros(long - len)?), 0);
        let [forward, back] = [false, true].map(|is_inverse| Self { is_inverse, ..self });
        Ok(back.of(forward.of(padded, long)? * spectrum, long)?.at(..len) * chirps)
    }
}
