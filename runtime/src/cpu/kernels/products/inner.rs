//! The inner step: what a block of totals does with one column of the left operand and one row of the right.

use fearless_simd::prelude::*;

use crate::cpu::kernels::lanes::vector::{Real, maximum, minimum, splat};
use crate::graph::Combine;
use crate::plan::{Binary, Pairing, Unary};

/// Where in a panel a step is taken: the first row of its block, and its index along the depth.
#[derive(Clone, Copy)]
pub(super) struct Position {
    pub row: usize,
    pub term: usize,
}

pub(super) trait InnerStep<S: Simd, V: SimdFloat<S, Element: Real>>: Copy {
    /// Whether later terms must go into the earlier total, so that no totals are merged.
    #[inline(always)]
    fn is_ordered(self) -> bool {
        false
    }

    /// The total of no terms.
    #[inline(always)]
    fn identity(self, simd: S) -> V {
        splat(simd, 0.0)
    }

    /// The total of two totals.
    #[inline(always)]
    fn merge(self, a: V, b: V) -> V {
        a + b
    }

    /// Takes one term into each total. `left` has the address of each row's element.
    unsafe fn advance<const R: usize, const N: usize>(
        self,
        simd: S,
        totals: &mut [[V; N]; R],
        left: [isize; R],
        right: [V; N],
        position: Position,
    );
}

#[inline(always)]
pub(super) unsafe fn broadcast<S: Simd, V: SimdBase<S>>(simd: S, at: isize) -> V {
    // SAFETY: the caller vouches for the element.
    V::splat(simd, unsafe { (at as *const V::Element).read_unaligned() })
}

/// A sum of products.
#[derive(Clone, Copy)]
pub(super) struct MulAdd;

impl<S: Simd, V: SimdFloat<S, Element: Real>> InnerStep<S, V> for MulAdd {
    #[inline(always)]
    unsafe fn advance<const R: usize, const N: usize>(
        self,
        simd: S,
        totals: &mut [[V; N]; R],
        left: [isize; R],
        right: [V; N],
        _: Position,
    ) {
        for row in 0..R {
            // SAFETY: the caller vouches for the addresses.
            let a: V = unsafe { broadcast(simd, left[row]) };
            for n in 0..N {
                totals[row][n] = a.mul_add(right[n], totals[row][n]);
            }
        }
    }
}

/// Any pairing is interpreted. Each choice is made once for a whole block, so one kernel serves them all.
impl<S: Simd, V: SimdFloat<S, Element: Real>> InnerStep<S, V> for Pairing {
    #[inline(always)]
    fn identity(self, simd: S) -> V {
        match self.combine {
            Combine::Sum => splat(simd, 0.0),
            Combine::Prod => splat(simd, 1.0),
            Combine::Max => splat(simd, f64::NEG_INFINITY),
            Combine::Min => splat(simd, f64::INFINITY),
        }
    }

    #[inline(always)]
    fn merge(self, a: V, b: V) -> V {
        match self.combine {
            Combine::Sum => a + b,
            Combine::Prod => a * b,
            Combine::Max => maximum(a, b),
            Combine::Min => minimum(a, b),
        }
    }

    #[inline(always)]
    unsafe fn advance<const R: usize, const N: usize>(
        self,
        simd: S,
        totals: &mut [[V; N]; R],
        left: [isize; R],
        right: [V; N],
        _: Position,
    ) {
        let mut terms = [right; R];
        macro_rules! join {
            (|$a:ident, $b:ident| $term:expr) => {
                for row in 0..R {
                    // SAFETY: the caller vouches for the addresses.
                    let $a: V = unsafe { broadcast(simd, left[row]) };
                    for n in 0..N {
                        let $b = right[n];
                        terms[row][n] = $term;
                    }
                }
            };
        }
        macro_rules! update {
            ($block:ident, |$old:ident, $term:pat_param| $new:expr) => {
                for row in 0..R {
                    for n in 0..N {
                        let ($old, $term) = ($block[row][n], terms[row][n]);
                        $block[row][n] = $new;
                    }
                }
            };
        }
        match self.binary {
            Binary::Mul => join!(|a, b| a * b),
            Binary::Add => join!(|a, b| a + b),
            Binary::Sub => join!(|a, b| a - b),
            Binary::SubFrom => join!(|a, b| b - a),
            Binary::Min => join!(|a, b| minimum(a, b)),
            Binary::Max => join!(|a, b| maximum(a, b)),
        }
        match self.unary {
            None => {}
            Some(Unary::Abs) => update!(terms, |term, _| term.abs()),
            Some(Unary::Square) if self.combine == Combine::Sum => {
                update!(totals, |total, term| term.mul_add(term, total));
                return;
            }
            Some(Unary::Square) => update!(terms, |term, _| term * term),
        }
        match self.combine {
            Combine::Sum => update!(totals, |total, term| total + term),
            Combine::Prod => update!(totals, |total, term| total * term),
            Combine::Max => update!(totals, |total, term| maximum(total, term)),
            Combine::Min => update!(totals, |total, term| minimum(total, term)),
        }
    }
}
