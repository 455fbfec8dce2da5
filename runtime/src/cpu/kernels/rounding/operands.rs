//! What a rounded operation reads.

use fearless_simd::prelude::*;

use crate::format::ExactOp;

/// The position of the draws, after the three that an operation may take.
pub(crate) const DRAWS: usize = 3;

/// `N` vectors of each operand. They are fetched where they are used, since there are no registers to hold them all.
/// Operands that the operation does not take, and draws that the mode does not, may be anything.
pub(crate) trait Operands<V, const N: usize>: Copy {
    fn get(self, position: usize) -> [V; N];
}

impl<V: Copy, const N: usize> Operands<V, N> for [[V; N]; 4] {
    #[inline(always)]
    fn get(self, position: usize) -> [V; N] {
        self[position]
    }
}

/// The result of `op`, to the nearest.
#[inline(always)]
pub(super) fn hardware<S: Simd, V: SimdFloat<S>, const N: usize>(op: ExactOp, operands: impl Operands<V, N>) -> [V; N] {
    let mut results = operands.get(0);
    macro_rules! with_second {
        (|$a:ident, $b:ident, $k:pat_param| $result:expr) => {
            for k in 0..N {
                let ($a, $b, $k) = (results[k], operands.get(1)[k], k);
                results[k] = $result;
            }
        };
    }
    match op {
        ExactOp::Keep => {}
        ExactOp::Add => with_second!(|a, b, _| a + b),
        ExactOp::Sub => with_second!(|a, b, _| a - b),
        ExactOp::Mul => with_second!(|a, b, _| a * b),
        ExactOp::Div => with_second!(|a, b, _| a / b),
        ExactOp::Sqrt => with_second!(|a, _b, _| a.sqrt()),
        ExactOp::MulAdd => with_second!(|a, b, k| a.mul_add_precise(b, operands.get(2)[k])),
    }
    results
}
