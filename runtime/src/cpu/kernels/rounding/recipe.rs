//! The cheapest exact way to round the result of each operation, for each format, mode and lane type.

use fearless_simd::prelude::*;

use super::directed::{has_directed_arithmetic, neighbours};
use super::grid::{Constants, Grid, last_bit};
use super::residual;
use crate::cpu::kernels::lanes::vector::{Real, each, patch, splat};
use crate::dtype::{DType, Element};
use crate::format::{Chop, ExactOp, Format, Rounding};

/// An operation and the rounding of its result. It is chosen when the plan is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Recipe {
    pub op: ExactOp,
    pub chop: Chop,
    pub way: Way,
    /// Whether the format reaches down to where the lane type cannot hold what an operation loses.
    reaches_bottom: bool,
    constants: Constants,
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
    /// What the hardware lost decides. This always works, and stands in for the two ways that need AVX-512.
    Residual,
}

impl Recipe {
    /// Rounds the exact result of `op`.
    pub fn exact(op: ExactOp, chop: Chop, lane: DType) -> Self {
        let (format, host) = (chop.format(), Format::of_dtype(lane));
        let way = match chop.rounding {
            _ if chop.wraps() => Way::Residual,
            _ if op == ExactOp::Keep => Way::Trusted,
            Rounding::Stochastic => Way::Lossy,
            _ if format.precision() + 2 <= host.precision() && format.fits(lane) => Way::ToOdd,
            _ if format == host => Way::Neighbours,
            _ => Way::Residual,
        };
        let reaches_bottom = format.min_subnormal() < host.min_normal() / host.unit_roundoff().powi(2);
        Self { op, chop, way, reaches_bottom, constants: Constants::of(chop) }
    }

    /// Rounds the hardware's result of `op`, if it can do both at once.
    pub fn of_hardware(op: ExactOp, chop: Chop, lane: DType) -> Option<Self> {
        let recipe = Self::exact(ExactOp::Keep, chop, lane);
        (recipe.way == Way::Trusted).then_some(Self { op, ..recipe })
    }

    #[inline(always)]
    pub(crate) fn in_lanes<S: Simd, V: SimdFloat<S, Element: Real>>(&self, simd: S) -> Rounder<'_, V> {
        Rounder { recipe: self, grid: Grid::new(simd, self.chop, &self.constants) }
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
    grid: Grid<V>,
}

impl<V: Copy> Rounder<'_, V> {
    /// The rounded results for `N` vectors. Operands that the operation does not take, and draws that the mode does
    /// not, may be anything finite. No lane depends on another, nor on the instruction set.
    #[inline(always)]
    pub fn apply<S: Simd, const N: usize>(&self, operands: [[V; N]; 3], draws: [V; N]) -> [V; N]
    where
        V: SimdFloat<S, Element: Real>,
    {
        self.apply_as(self.recipe.way, operands, draws)
    }

    /// As `apply`, for a caller that has made the recipe's way a constant.
    #[inline(always)]
    pub fn apply_as<S: Simd, const N: usize>(&self, way: Way, operands: [[V; N]; 3], draws: [V; N]) -> [V; N]
    where
        V: SimdFloat<S, Element: Real>,
    {
        let op = self.recipe.op;
        let is_directed = const { has_directed_arithmetic::<S>() };
        let exact = match way {
            Way::Trusted => hardware(op, operands),
            Way::ToOdd if is_directed => self.to_odd(operands),
            Way::Neighbours if is_directed => return self.neighbour(operands, draws),
            Way::Lossy => return self.lossy(operands, draws),
            _ => {
                let (mut results, redo) = (draws, |lane: [V::Element; 4]| self.recipe.scalar(lane));
                let [a, b, c] = operands;
                for k in 0..N {
                    results[k] = residual::round(&self.grid, op, [a[k], b[k], c[k], draws[k]], &redo);
                }
                return results;
            }
        };
        let rounded = self.grid.round(exact, draws);
        if way != Way::ToOdd || self.recipe.chop.rounding != Rounding::StochasticEven {
            return rounded;
        }
        // Rounding to odd stops at the largest number, and a draw must not bring back what is far past that.
        let largest: V = splat(draws[0].token(), Format::of_dtype(V::Element::DTYPE).max());
        let mut doubtful = [V::Mask::splat(largest.token(), false); N];
        for k in 0..N {
            doubtful[k] = exact[k].abs().simd_eq(largest);
        }
        self.patched(rounded, doubtful, operands, draws)
    }

    #[inline(always)]
    fn to_odd<S: Simd, const N: usize>(&self, operands: [[V; N]; 3]) -> [V; N]
    where
        V: SimdFloat<S, Element: Real>,
    {
        let [down, up] = neighbours(self.recipe.op, operands);
        // Rounding twice in one direction is exact too, and gives a zero the sign that this one asks for.
        if self.recipe.chop.rounding == Rounding::Down { down } else { each!(|down, up| odd(down, up)) }
    }

    #[inline(always)]
    fn neighbour<S: Simd, const N: usize>(&self, operands: [[V; N]; 3], draws: [V; N]) -> [V; N]
    where
        V: SimdFloat<S, Element: Real>,
    {
        let (op, simd) = (self.recipe.op, draws[0].token());
        let [down, up] = neighbours(op, operands);
        // Each tests the one whose sign is right where the exact result is 0.
        let inner = each!(|down, up| down.is_sign_negative().select(up, down));
        let outer = each!(|down, up| up.is_sign_negative().select(down, up));
        let (mode, mut doubtful) = (self.recipe.chop.rounding, [V::Mask::splat(simd, false); N]);
        let chosen = match mode {
            Rounding::Up => up,
            Rounding::Down => down,
            Rounding::TowardZero => inner,
            Rounding::Away => outer,
            Rounding::Odd => each!(|down, up| odd(down, up)),
            Rounding::Stochastic | Rounding::StochasticEven => {
                each!(|inner, outer, draws| draws.simd_lt(splat::<S, V>(simd, 0.5)).select(outer, inner))
            }
            Rounding::NearestEven => hardware(op, operands),
            Rounding::NearestAway | Rounding::NearestZero => {
                let ([nearest, lost], tiny) = residual::losses(op, operands, true);
                let in_tie = if mode == Rounding::NearestAway { outer } else { inner };
                // A quotient or a root that is a normal number is never a tie.
                let may_tie = V::Mask::splat(simd, !matches!(op, ExactOp::Div | ExactOp::Sqrt));
                let ([a, b, _], mut chosen) = (operands, nearest);
                for k in 0..N {
                    let is_tie = (lost[k] + lost[k]).abs().simd_eq(up[k] - down[k]) & may_tie;
                    (chosen[k], doubtful[k]) = (is_tie.select(in_tie[k], nearest[k]), tiny[k]);
                    // What a fused multiply-add loses is known exactly only if its product is exact.
                    if op == ExactOp::MulAdd {
                        doubtful[k] |= is_tie & a[k].mul_add(b[k], -(a[k] * b[k])).simd_ne(lost[k] - lost[k]);
                    }
                }
                chosen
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
        self.patched(rounded, doubtful, operands, draws)
    }

    #[inline(always)]
    fn lossy<S: Simd, const N: usize>(&self, operands: [[V; N]; 3], draws: [V; N]) -> [V; N]
    where
        V: SimdFloat<S, Element: Real>,
    {
        let op = self.recipe.op;
        let may_underflow = self.recipe.reaches_bottom && !matches!(op, ExactOp::Add | ExactOp::Sub);
        let ([results, lost], tiny) = residual::losses(op, operands, may_underflow);
        let rounded = self.grid.round_lossy(results, lost, draws);
        if may_underflow { self.patched(rounded, tiny, operands, draws) } else { rounded }
    }

    #[inline(always)]
    fn patched<S: Simd, const N: usize>(
        &self,
        mut rounded: [V; N],
        doubtful: [V::Mask; N],
        [a, b, c]: [[V; N]; 3],
        draws: [V; N],
    ) -> [V; N]
    where
        V: SimdFloat<S, Element: Real>,
    {
        for k in 0..N {
            rounded[k] = patch(doubtful[k], rounded[k], [a[k], b[k], c[k], draws[k]], &|lane| self.recipe.scalar(lane));
        }
        rounded
    }
}

/// The neighbour whose last bit is 1, unless they are the same.
#[inline(always)]
fn odd<S: Simd, V: SimdFloat<S, Element: Real>>(down: V, up: V) -> V {
    let (last, zero) = (last_bit::<S, V>(down.token()), splat::<S, V>(down.token(), 0.0).to_bits());
    let is_even = (down.to_bits() & last).simd_eq(zero);
    is_even.select(up, down)
}

#[inline(always)]
fn hardware<S: Simd, V: SimdFloat<S>, const N: usize>(op: ExactOp, [a, b, c]: [[V; N]; 3]) -> [V; N] {
    match op {
        ExactOp::Keep => a,
        ExactOp::Add => each!(|a, b| a + b),
        ExactOp::Sub => each!(|a, b| a - b),
        ExactOp::Mul => each!(|a, b| a * b),
        ExactOp::Div => each!(|a, b| a / b),
        ExactOp::Sqrt => each!(|a| a.sqrt()),
        ExactOp::MulAdd => each!(|a, b, c| a.mul_add_precise(b, c)),
    }
}
