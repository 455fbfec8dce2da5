//! The cheapest exact way to round the result of each operation, for each format, mode and lane type.

use fearless_simd::prelude::*;

use super::directed::{DOWN, TOWARD_ZERO, UP, directed, has_directed_arithmetic};
use super::grid::{Constants, Grid, odd};
use super::operands::{DRAWS, Operands, hardware};
use super::{irregular, residual};
use crate::cpu::kernels::lanes::vector::{Real, each, patch, splat};
use crate::cpu::kernels::lanes::{Isa, dispatch};
use crate::dtype::{DType, Element};
use crate::format::{Chop, ExactOp, Format, Irregular, Rounding};

/// An operation and the rounding of its result. It is chosen when the plan is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Recipe {
    pub op: ExactOp,
    pub chop: Chop,
    pub way: Way,
    /// Whether it matters if what the operation loses is too small for the lane type.
    minds_underflow: bool,
    constants: Constants,
    irregular: Option<Irregular>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Way {
    /// The hardware's result will do for the exact one.
    Trusted,
    /// The result rounded to odd will do, in a format that is at least two bits narrower than the lanes.
    ToOdd,
    /// The format is the lane's own, so the result is the one rounded down or the one rounded up.
    Neighbours,
    /// Stochastic rounding, which adds what the hardware lost to the draw.
    Lossy,
    /// The format is a posit or a codebook.
    Irregular,
    /// What the hardware lost decides. This always works, and stands in for the two ways that need AVX-512.
    Residual,
}

impl Way {
    pub const fn runs_on<S: Simd>(self) -> bool {
        has_directed_arithmetic::<S>() || !matches!(self, Self::ToOdd | Self::Neighbours)
    }
}

impl Recipe {
    pub fn way_on(&self, isa: Isa) -> Way {
        if dispatch!(isa, _ => self.way.runs_on::<S>()) { self.way } else { Way::Residual }
    }

    /// Rounds the exact result of `op`.
    pub fn exact(op: ExactOp, chop: Chop, lane: DType) -> Self {
        let (format, host) = (chop.format(), Format::of_dtype(lane));
        let way = match chop.rounding {
            _ if format.is_irregular() => Way::Irregular,
            _ if !chop.is_ordinary() => Way::Residual,
            _ if op == ExactOp::Keep => Way::Trusted,
            Rounding::Stochastic => Way::Lossy,
            _ if format.precision() + 2 <= host.precision() && format.fits(lane) => Way::ToOdd,
            _ if format == host => Way::Neighbours,
            _ => Way::Residual,
        };
        let reaches_bottom = format.min_subnormal() < host.min_normal() / host.unit_roundoff().powi(2);
        let minds_underflow = match op {
            ExactOp::Add | ExactOp::Sub => false,
            // The least of products can take a sum out of the normal range.
            ExactOp::MulAdd => reaches_bottom || chop.flushes(),
            _ => reaches_bottom,
        };
        Self { op, chop, way, minds_underflow, constants: Constants::of(chop, lane), irregular: format.irregular() }
    }

    /// Rounds the hardware's result of `op`, if it can do both at once.
    pub fn of_hardware(op: ExactOp, chop: Chop, lane: DType) -> Option<Self> {
        let recipe = Self::exact(ExactOp::Keep, chop, lane);
        (recipe.way == Way::Trusted).then_some(Self { op, ..recipe })
    }

    #[inline(always)]
    pub(crate) fn in_lanes<S: Simd, V: SimdFloat<S, Element: Real>>(&self, simd: S) -> Rounder<'_, V> {
        Rounder { recipe: self, op: self.op, grid: Grid::new(simd, self.chop, &self.constants) }
    }

    /// The definition, for the lanes that the vector forms cannot decide.
    fn scalar<T: Real>(&self, [a, b, c, draw]: [T; 4]) -> T {
        let operand = |position: usize, x: T| if position < self.op.arity() { x.get() } else { 0.0 };
        T::of(self.chop.compute(self.op, [a.get(), operand(1, b), operand(2, c)], draw.get()))
    }
}

/// A recipe with its constants in lanes.
pub(crate) struct Rounder<'a, V> {
    recipe: &'a Recipe,
    op: ExactOp,
    grid: Grid<V>,
}

impl<V: Copy> Rounder<'_, V> {
    /// The rounded results for `N` vectors. No lane depends on another, nor on the instruction set.
    #[inline(always)]
    pub fn apply<S: Simd, const N: usize>(&self, operands: impl Operands<V, N>) -> [V; N]
    where
        V: SimdFloat<S, Element: Real>,
    {
        self.apply_as(self.recipe.way, operands)
    }

    /// As `apply`, for a caller that has made the recipe's way a constant.
    #[inline(always)]
    pub fn apply_as<S: Simd, const N: usize>(&self, way: Way, operands: impl Operands<V, N>) -> [V; N]
    where
        V: SimdFloat<S, Element: Real>,
    {
        let is_directed = const { has_directed_arithmetic::<S>() };
        match way {
            Way::Trusted => self.grid.round(self.grid.chop.rounding, hardware(self.op, operands), operands),
            Way::ToOdd if is_directed => self.through_odd(operands),
            Way::Neighbours if is_directed => self.neighbour(operands),
            Way::Lossy => self.lossy(operands),
            Way::Irregular => self.irregular(operands),
            _ => {
                let (mut results, redo) = (operands.get(0), |lane: [V::Element; 4]| self.recipe.scalar(lane));
                for (k, result) in results.iter_mut().enumerate() {
                    *result = residual::round(&self.grid, self.op, one_of_each(operands, k), &redo);
                }
                results
            }
        }
    }

    #[inline(always)]
    fn through_odd<S: Simd, const N: usize>(&self, operands: impl Operands<V, N>) -> [V; N]
    where
        V: SimdFloat<S, Element: Real>,
    {
        let (op, mode) = (self.op, self.grid.chop.rounding);
        // Rounding twice in one direction is exact too, but hides that a result is just too small to be normal.
        let exact = match mode {
            Rounding::Down if !self.grid.flushes => directed::<DOWN, S, V, N>(op, operands),
            Rounding::Up if !self.grid.flushes => directed::<UP, S, V, N>(op, operands),
            _ => {
                let (down, up) = (directed::<DOWN, S, V, N>(op, operands), directed::<UP, S, V, N>(op, operands));
                // The second gives an exact zero its sign.
                if mode == Rounding::Down { each!(|up, down| odd(up, down)) } else { each!(|down, up| odd(down, up)) }
            }
        };
        let rounded = self.grid.round(mode, exact, operands);
        if mode != Rounding::StochasticEven {
            return rounded;
        }
        // Rounding to odd stops at the largest number, and a draw must not bring back what is far past that.
        let largest: V = splat(exact[0].token(), Format::of_dtype(V::Element::DTYPE).max());
        let mut doubtful = [V::Mask::splat(largest.token(), false); N];
        for k in 0..N {
            doubtful[k] = exact[k].abs().simd_eq(largest);
        }
        self.patched(rounded, doubtful, operands)
    }

    #[inline(always)]
    fn neighbour<S: Simd, const N: usize>(&self, operands: impl Operands<V, N>) -> [V; N]
    where
        V: SimdFloat<S, Element: Real>,
    {
        let (op, mode, simd) = (self.op, self.grid.chop.rounding, self.grid.step.token());
        let inner = directed::<TOWARD_ZERO, S, V, N>(op, operands);
        let mut doubtful = [V::Mask::splat(simd, false); N];
        let chosen = match mode {
            Rounding::TowardZero => inner,
            Rounding::NearestEven => hardware(op, operands),
            Rounding::Down => directed::<DOWN, S, V, N>(op, operands),
            Rounding::Up => directed::<UP, S, V, N>(op, operands),
            _ => {
                let (down, up) = (directed::<DOWN, S, V, N>(op, operands), directed::<UP, S, V, N>(op, operands));
                // The sign of `up` is right where the exact result is 0.
                let outer = each!(|down, up| up.is_sign_negative().select(down, up));
                match mode {
                    Rounding::Away => outer,
                    Rounding::Odd => each!(|down, up| odd(down, up)),
                    Rounding::NearestAway | Rounding::NearestZero => {
                        let in_tie = if mode == Rounding::NearestAway { outer } else { inner };
                        break_ties(op, operands, each!(|up, down| up - down), in_tie, &mut doubtful)
                    }
                    _ => {
                        let draws = operands.get(DRAWS);
                        each!(|inner, outer, draws| draws.simd_lt(splat::<S, V>(simd, 0.5)).select(outer, inner))
                    }
                }
            }
        };
        let rounded = self.grid.finish(chosen, chosen, inner);
        if !matches!(mode, Rounding::NearestAway | Rounding::NearestZero | Rounding::StochasticEven) {
            return rounded;
        }
        // The two neighbours do not show how far past the largest number a result is.
        for k in 0..N {
            doubtful[k] |= inner[k].abs().simd_eq(self.grid.limit[0]);
        }
        self.patched(rounded, doubtful, operands)
    }

    #[inline(always)]
    fn lossy<S: Simd, const N: usize>(&self, operands: impl Operands<V, N>) -> [V; N]
    where
        V: SimdFloat<S, Element: Real>,
    {
        let may_underflow = self.recipe.minds_underflow;
        let ([results, lost], tiny) = residual::losses(self.op, operands, may_underflow);
        // In a narrow format, most results are exact.
        let mut any_lost = lost[0].to_bits();
        for lost in &lost[1..] {
            any_lost |= lost.to_bits();
        }
        let rounded = if V::from_bits(any_lost).simd_eq(splat::<S, V>(lost[0].token(), 0.0)).all_true() {
            self.grid.round(Rounding::Stochastic, results, operands)
        } else {
            self.grid.round_lossy(results, lost, operands.get(DRAWS))
        };
        if may_underflow { self.patched(rounded, tiny, operands) } else { rounded }
    }

    #[inline(always)]
    fn irregular<S: Simd, const N: usize>(&self, operands: impl Operands<V, N>) -> [V; N]
    where
        V: SimdFloat<S, Element: Real>,
    {
        let Some(format) = self.recipe.irregular else { unreachable!("only such a format has this way") };
        let (rounded, doubtful) = irregular::round((format, self.grid.chop, self.op), operands);
        self.patched(rounded, doubtful, operands)
    }

    #[inline(always)]
    fn patched<S: Simd, const N: usize>(
        &self,
        mut rounded: [V; N],
        doubtful: [V::Mask; N],
        operands: impl Operands<V, N>,
    ) -> [V; N]
    where
        V: SimdFloat<S, Element: Real>,
    {
        let mut any = doubtful[0];
        for &mask in &doubtful[1..] {
            any |= mask;
        }
        if any.any_true() {
            // Hidden from the optimiser, which would otherwise keep every operand for this rare case.
            let operands = std::hint::black_box(operands);
            for k in 0..N {
                rounded[k] = patch(doubtful[k], rounded[k], one_of_each(operands, k), &|lane| self.recipe.scalar(lane));
            }
        }
        rounded
    }
}

#[inline(always)]
fn one_of_each<V: Copy, const N: usize>(operands: impl Operands<V, N>, k: usize) -> [V; 4] {
    [operands.get(0)[k], operands.get(1)[k], operands.get(2)[k], operands.get(DRAWS)[k]]
}

/// The nearest results, with `in_tie` for those that are halfway between neighbours `gaps` apart.
#[inline(always)]
fn break_ties<S: Simd, V: SimdFloat<S, Element: Real>, const N: usize>(
    op: ExactOp,
    operands: impl Operands<V, N>,
    gaps: [V; N],
    in_tie: [V; N],
    doubtful: &mut [V::Mask; N],
) -> [V; N] {
    let ([mut chosen, lost], tiny) = residual::losses(op, operands, true);
    // A quotient or a root that is a normal number is never a tie.
    let may_tie = V::Mask::splat(gaps[0].token(), !matches!(op, ExactOp::Div | ExactOp::Sqrt));
    for k in 0..N {
        let is_tie = (lost[k] + lost[k]).abs().simd_eq(gaps[k]) & may_tie;
        (chosen[k], doubtful[k]) = (is_tie.select(in_tie[k], chosen[k]), tiny[k]);
        // What a fused multiply-add loses is known exactly only if its product is exact.
        if op == ExactOp::MulAdd {
            let (a, b) = (operands.get(0)[k], operands.get(1)[k]);
            doubtful[k] |= is_tie & a.mul_add(b, -(a * b)).simd_ne(splat::<S, V>(a.token(), 0.0));
        }
    }
    chosen
}
