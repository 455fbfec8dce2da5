//! What each program should give, one number at a time, by `Chop::apply`.

use dimprec::prelude::*;
use dimprec_tests::is_same;

use crate::programs::{Inputs, Program};

const SAMPLES: usize = 24;
/// The unit roundoff of the widest format whose products are exact in `f64`.
const EXACT_PRODUCTS: f64 = 1.0 / (1u64 << 26) as f64;

/// Operations that round their exact results once, in a format at least two bits narrower than `f64`.
#[derive(Clone, Copy)]
pub struct Scalar(pub Chop);

impl Scalar {
    /// Whether this arithmetic is the definition for `chop`.
    pub fn defines(chop: Chop) -> bool {
        let is_random = |mode| chop.rounding(mode) == chop;
        chop.format() != Format::FP64 && !is_random(Rounding::Stochastic) && !is_random(Rounding::StochasticEven)
    }

    /// Rounds `nearest + residual`, by way of its rounding to odd, which keeps all that the second rounding needs.
    fn round(self, nearest: f64, residual: f64) -> f64 {
        if residual == 0.0 || !residual.is_finite() || nearest.to_bits() & 1 == 1 {
            return self.0.apply(nearest);
        }
        self.0.apply(if residual > 0.0 { nearest.next_up() } else { nearest.next_down() })
    }

    fn add(self, a: f64, b: f64) -> f64 {
        let sum = a + b;
        let b_part = sum - a;
        self.round(sum, (a - (sum - b_part)) + (b - b_part))
    }

    fn mul(self, a: f64, b: f64) -> f64 {
        self.round(a * b, a.mul_add(b, -(a * b)))
    }

    fn div(self, a: f64, b: f64) -> f64 {
        self.round(a / b, (-a / b).mul_add(b, a) / b)
    }

    fn sqrt(self, a: f64) -> f64 {
        self.round(a.sqrt(), (-a.sqrt()).mul_add(a.sqrt(), a))
    }

    pub fn sum(self, terms: impl Iterator<Item = f64>) -> f64 {
        terms.fold(0.0, |total, term| self.add(total, term))
    }
}

/// The element at `[row, column]` of the result, where the manual fixes its bits.
fn expected(program: Program, inputs: &Inputs, chop: Chop, [row, column]: [usize; 2]) -> Option<f64> {
    let scalar = Scalar(chop);
    let x = |at: &[usize]| chop.apply(inputs.x.values[at]);
    let y = |at: &[usize]| chop.apply(inputs.y.values[at]);
    let shape = inputs.x.values.shape();
    match program {
        Program::Chain => {
            let (x, y) = (x(&[row]), y(&[row]));
            let numerator = scalar.add(scalar.mul(scalar.add(scalar.mul(x, y), 0.5), x), -y);
            Some(scalar.add(scalar.div(numerator, scalar.add(x, 1.5)), scalar.sqrt(scalar.add(y, 0.25))))
        }
        Program::Stencil => {
            let near = |down: usize, right: usize| x(&[row + down, column + right]);
            let around = scalar.sum([near(0, 1), near(2, 1), near(1, 0), near(1, 2)].into_iter());
            Some(scalar.add(around, -scalar.mul(4.0, near(1, 1))))
        }
        Program::RoundedSum => Some(scalar.sum((0..shape[1]).map(|k| x(&[row, k])))),
        Program::RoundedScatter => {
            let hits = inputs.y.values.iter().enumerate().filter(|(_, target)| **target as usize == row);
            let total = scalar.sum(hits.map(|(n, _)| x(&[n, column])));
            // The target keeps its dtype, which may be narrower than the format.
            Some(if inputs.x.tensor.dtype() == DType::F32 { f64::from(total as f32) } else { total })
        }
        Program::Product if chop.format().unit_roundoff() >= EXACT_PRODUCTS => {
            Some(scalar.sum((0..shape[1]).map(|k| x(&[row, k]) * y(&[k, column]))))
        }
        // A plain sum may be taken in any order.
        Program::Product | Program::Sum | Program::Scatter => None,
    }
}

/// Whether two results are equal. The sign of a zero total is left to the exact cases of the tests.
pub fn is_equal(got: f64, want: f64) -> bool {
    got == want || is_same(got, want)
}

/// Whether a sample of `result` is as defined, or `None` if there is no exact definition here.
pub fn agrees(program: Program, inputs: &Inputs, chop: Chop, result: &Tensor) -> Result<Option<bool>> {
    if !Scalar::defines(chop) {
        return Ok(None);
    }
    let (flat, columns) = (result.reshape([-1]).eval()?, result.shape().get(1).copied().unwrap_or(1));
    let mut random = fastrand::Rng::with_seed(0);
    for _ in 0..SAMPLES {
        let position = random.usize(..flat.len());
        let Some(want) = expected(program, inputs, chop, [position / columns, position % columns]) else {
            return Ok(None);
        };
        if !is_equal(flat.at(position).eval()?.item()?, want) {
            return Ok(Some(false));
        }
    }
    Ok(Some(true))
}
