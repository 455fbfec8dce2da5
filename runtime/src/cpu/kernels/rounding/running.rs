//! Rounded additions that must be made one after another: along a row, or into the targets of a scatter.

use fearless_simd::prelude::*;

use super::recipe::{Recipe, Rounder};
use crate::cpu::kernels::lanes::vector::{Lane, Real, read, with_real, write};
use crate::cpu::kernels::lanes::{Isa, Span, Spans, Tile, dispatch};
use crate::dtype::DType;
use crate::format::{Chop, ExactOp, Rounding, pow2};

const FRACTION_BITS: i32 = f64::MANTISSA_DIGITS as i32 - 1;

/// The leading bits of the fraction of a step that every recipe has right.
const SURE_BITS: u32 = 20;

/// Rounding on the bits of an `f64`, whose chain of dependent steps is a third as long as that of the vector forms.
#[derive(Clone, Copy)]
struct Bitwise {
    dropped: u32,
    /// What is added to the bits of a positive value, and of a negative one, before the dropped ones are cleared.
    addends: [u64; 2],
    /// 1 if a tie goes to the even neighbour.
    tie_to_even: u64,
    mode: Rounding,
    /// Below this the step stops shrinking, so such a value is rounded with this added to it.
    base: f64,
    limit: f64,
    keeps_infinity: bool,
    /// A smaller sum is left to the general form, which knows about flushing and the sign of a zero.
    least: f64,
}

impl Bitwise {
    fn new(chop: Chop) -> Option<Self> {
        let format = chop.format();
        if !chop.wrap(false).is_ordinary() || !format.is_signed() {
            return None;
        }
        let (base, digits) = if format.is_fixed() {
            (pow2(format.range_bits()), format.precision())
        } else {
            (format.min_normal(), format.fraction_bits())
        };
        let dropped = u32::try_from(FRACTION_BITS - digits).ok().filter(|&dropped| dropped >= 2)?;
        let (all, half) = ((1 << dropped) - 1, 1 << (dropped - 1));
        let addends = match chop.rounding {
            Rounding::NearestEven | Rounding::NearestZero => [half - 1; 2],
            Rounding::NearestAway => [half; 2],
            Rounding::Up => [all, 0],
            Rounding::Down => [0, all],
            Rounding::TowardZero | Rounding::Odd | Rounding::StochasticEven => [0; 2],
            Rounding::Stochastic if dropped >= SURE_BITS + 2 => [0; 2],
            Rounding::Away => [all; 2],
            Rounding::Stochastic => return None,
        };
        let tie_to_even = (chop.rounding == Rounding::NearestEven).into();
        let least = if chop.flushes() { format.min_normal() } else { format.min_subnormal() };
        Some(Self {
            dropped,
            addends,
            tie_to_even,
            mode: chop.rounding,
            base,
            limit: format.max(),
            keeps_infinity: chop.infinity(false).is_infinite(),
            least,
        })
    }

    #[inline(always)]
    fn add(&self, total: f64, addend: f64, draw: f64) -> Option<f64> {
        let sum = sum_to_odd(total, addend);
        if !(self.least..=self.limit).contains(&sum.abs()) {
            // A total that has left the range stays out of it, and must not slow the rest of its row.
            let is_lost = total.is_nan() || (self.keeps_infinity && total.is_infinite() && addend.is_finite());
            return is_lost.then_some(total);
        }
        if sum.abs() >= self.base {
            return self.round(sum, draw);
        }
        let base = self.base.copysign(sum);
        Some(self.round(sum_to_odd(sum, base), draw)? - base)
    }

    #[inline(always)]
    fn round(&self, x: f64, draw: f64) -> Option<f64> {
        let (bits, all) = (x.to_bits(), (1u64 << self.dropped) - 1);
        let raised = match self.mode {
            Rounding::Odd => bits | ((bits & all) + all),
            Rounding::Up | Rounding::Down => bits + if x < 0.0 { self.addends[1] } else { self.addends[0] },
            Rounding::StochasticEven => bits + all * u64::from(draw < 0.5),
            Rounding::Stochastic => {
                let (draw, margin) = ((draw * (all + 1) as f64) as i64 as u64, all >> SURE_BITS);
                // The vector forms compare with a fraction that is rounded, so a near thing is left to them.
                if bits.wrapping_sub(draw).wrapping_add(margin) & all <= 2 * margin {
                    return None;
                }
                bits + (all - draw)
            }
            _ => bits + self.addends[0] + (bits >> self.dropped & self.tie_to_even),
        };
        Some(f64::from_bits(raised & !all))
    }
}

/// The sum, rounded to odd. It is nearly always exact, so the test costs the chain of additions nothing.
#[inline(always)]
fn sum_to_odd(a: f64, b: f64) -> f64 {
    #[cold]
    fn made_odd(sum: f64, lost: f64) -> f64 {
        match sum.to_bits() & 1 == 0 && lost.is_finite() {
            true if lost > 0.0 => sum.next_up(),
            true => sum.next_down(),
            false => sum,
        }
    }
    let sum = a + b;
    let from_b = sum - a;
    let lost = (a - (sum - from_b)) + (b - from_b);
    if lost == 0.0 { sum } else { made_odd(sum, lost) }
}

/// Adds to one rounded total at a time, with the bits that the vector forms give.
pub(crate) struct Adder<'a, V> {
    bitwise: Option<Bitwise>,
    rounder: Rounder<'a, V>,
    is_fused: bool,
}

impl<'a, V: Copy> Adder<'a, V> {
    /// The recipe adds, or is a fused multiply-add.
    #[inline(always)]
    pub fn new<S: Simd>(simd: S, recipe: &'a Recipe) -> Self
    where
        V: SimdFloat<S, Element: Real>,
    {
        let is_fused = recipe.op == ExactOp::MulAdd;
        // The product of two `f32`s is exact in an `f64`.
        let bitwise = Bitwise::new(recipe.chop).filter(|_| !is_fused || size_of::<V::Element>() == 4);
        Self { bitwise, rounder: recipe.in_lanes(simd), is_fused }
    }

    /// `total + value × factor`, where the factor is 1 unless the recipe is fused. The total is one of the lane type's.
    #[inline(always)]
    pub fn add<S: Simd>(&self, simd: S, total: f64, [value, factor, draw]: [V::Element; 3]) -> f64
    where
        V: SimdFloat<S, Element: Real>,
    {
        if let Some(bitwise) = &self.bitwise
            && let Some(sum) = bitwise.add(total, value.get() * factor.get(), draw.get())
        {
            return sum;
        }
        self.add_in_lanes(simd, total, [value, factor, draw])
    }

    #[inline(never)]
    fn add_in_lanes<S: Simd>(&self, simd: S, total: f64, [value, factor, draw]: [V::Element; 3]) -> f64
    where
        V: SimdFloat<S, Element: Real>,
    {
        let total = Real::of(total);
        let second = if self.is_fused { factor } else { total };
        simd.vectorize(
            #[inline(always)]
            || {
                let operands = [
                    [V::splat(simd, value)],
                    [V::splat(simd, second)],
                    [V::splat(simd, total)],
                    [V::splat(simd, draw)],
                ];
                self.rounder.apply(operands)[0][0].get()
            },
        )
    }
}

/// Adds each row into its total, in order. The spans are the values, any factors, the draws and the totals, and for a
/// running sum then its output.
pub(crate) unsafe fn add_rows(isa: Isa, recipe: &Recipe, dtype: DType, tile: Tile, spans: Spans) {
    let operands = recipe.op.arity() - 1;
    let (values, factors) = (spans.get(0), (operands == 2).then(|| spans.get(1)));
    let (draws, totals) = (spans.get(operands), spans.get(operands + 1));
    let output: Option<Span> = (spans.slots.len() > operands + 2).then(|| spans.last());
    with_real!(dtype, T => dispatch!(isa, simd => {
        let adder = Adder::<<T as Lane>::Vector<S>>::new(simd, recipe);
        for row in tile.rows() {
            // SAFETY: the row and its total are inside the tile.
            unsafe {
                let mut total = read::<T>(totals.at(row, 0)).get();
                for k in 0..tile.len {
                    let factor = if let Some(factors) = factors { read(factors.at(row, k)) } else { 1.0 };
                    total = adder.add(simd, total, [read(values.at(row, k)), factor, read(draws.at(row, k))]);
                    if let Some(output) = output {
                        write(output.at(row, k), T::of(total));
                    }
                }
                write(totals.at(row, 0), T::of(total));
            }
        }
    }));
}

/// Adds each of `values` to the total at its offset from its place in `targets`, in order. All three are one row.
pub(crate) unsafe fn add_at(
    isa: Isa,
    recipe: &Recipe,
    dtype: DType,
    offsets: &[isize],
    [values, draws, targets]: [Span; 3],
) {
    with_real!(dtype, T => dispatch!(isa, simd => {
        let adder = Adder::<<T as Lane>::Vector<S>>::new(simd, recipe);
        for (k, offset) in offsets.iter().enumerate() {
            // SAFETY: the caller vouches for each of these elements.
            unsafe {
                let (at, operands) = (targets.at(0, k) + offset, [read(values.at(0, k)), 1.0, read(draws.at(0, k))]);
                write(at, T::of(adder.add(simd, read::<T>(at).get(), operands)));
            }
        }
    }));
}
