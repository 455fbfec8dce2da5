//! Sums of products whose every partial sum is rounded, in index order.
//!
//! Rounding takes many times as long as a load, so a panel is one vector wide, and the totals may be in memory.

use std::mem::MaybeUninit;

use fearless_simd::prelude::*;

use super::inner::{InnerStep, Position, broadcast};
use super::matrices::{Matrices, Repeat};
use super::outer::{Panels, kernel};
use super::pack;
use super::stored::Native;
use crate::cpu::kernels::lanes::vector::{Lane, Real, each, group_size, splat, with_real};
use crate::cpu::kernels::lanes::{Isa, Span, Tile, dispatch};
use crate::cpu::kernels::memory::moves::{self, ONE_PLANE};
use crate::cpu::kernels::rounding::directed::has_directed_arithmetic;
use crate::cpu::kernels::rounding::nearest::Nearest;
use crate::cpu::kernels::rounding::random::draw_at;
use crate::cpu::kernels::rounding::recipe::{Recipe, Rounder, Way};
use crate::dtype::DType;
use crate::format::{Chop, ExactOp, Format};
use crate::plan::RoundedSum;

/// The rows of a block. Each total waits for its last rounding, so there are enough to work on meanwhile.
const ROWS: usize = 16;
/// The rows, and the depth, for which one panel is packed.
const STRIP_ROWS: usize = 8 * ROWS;
const DEPTH: usize = 256;
const MOST_LANES: usize = 16;

/// Room for `N` of the widest vectors.
#[repr(align(64))]
struct Vectors<const N: usize>(MaybeUninit<[[f32; MOST_LANES]; N]>);

/// The draws of one rounding: their key, and the position of each term's.
#[derive(Clone, Copy, Default)]
pub(crate) struct Draws {
    pub key: u64,
    pub first: isize,
    /// The positions from one row, one column and one term to the next.
    pub strides: [isize; 3],
}

impl Draws {
    pub fn shifted(self, positions: isize) -> Self {
        Self { first: self.first.wrapping_add(positions), ..self }
    }

    pub fn at(self, indices: [usize; 3]) -> Self {
        let offsets = self.strides.iter().zip(indices).map(|(stride, index)| stride.wrapping_mul(index as isize));
        Self { first: offsets.fold(self.first, isize::wrapping_add), ..self }
    }
}

/// One rounding, with the shortcuts that there are for a value that is exact already.
#[derive(Clone, Copy)]
struct Rounding<R> {
    /// A [`Recipe`] in the plan, and its [`Rounder`] in a kernel.
    general: R,
    op: ExactOp,
    is_random: bool,
    changes_nothing: bool,
    nearest: Option<[f64; 6]>,
}

impl Rounding<Recipe> {
    fn new(op: ExactOp, chop: Chop, lane: DType) -> Self {
        let (chop, is_exact) = (chop.without_flips(), op == ExactOp::Keep);
        let changes_nothing = is_exact && Chop::new(Format::of_dtype(lane)).rounding(chop.rounding) == chop;
        let nearest = match Nearest::new(chop, lane) {
            Some(Nearest::InRange(constants)) if is_exact => Some(constants),
            _ => None,
        };
        Self {
            general: Recipe::exact(op, chop, lane),
            op,
            is_random: chop.rounding.is_random(),
            changes_nothing,
            nearest,
        }
    }

    #[inline(always)]
    fn with<R>(&self, general: R) -> Rounding<R> {
        let Self { op, is_random, changes_nothing, nearest, .. } = *self;
        Rounding { general, op, is_random, changes_nothing, nearest }
    }
}

impl<V: Copy> Rounding<&Rounder<'_, V>> {
    /// `way` is the recipe's, as a constant.
    #[inline(always)]
    fn apply<S: Simd, const N: usize>(self, way: Way, operands: [[V; N]; 3], draws: [V; N]) -> [V; N]
    where
        V: SimdFloat<S, Element: Real>,
    {
        if way == Way::Trusted {
            if self.changes_nothing {
                return operands[0];
            } else if let Some(constants) = self.nearest {
                return Nearest::in_range(operands[0], constants);
            }
        }
        self.general.apply_as(way, [operands[0], operands[1], operands[2], draws])
    }
}

/// How each product, and each partial sum, is rounded.
pub(crate) struct Roundings {
    lane: DType,
    sums: Rounding<Recipe>,
    products: Option<Rounding<Recipe>>,
}

impl Roundings {
    pub fn new(RoundedSum { chop, exact, products }: RoundedSum, lane: DType) -> Self {
        let products = products.map(|chop| Rounding::new(ExactOp::Keep, chop, lane));
        debug_assert!(products.as_ref().is_none_or(|products| products.general.way == Way::Trusted));
        Self { lane, sums: Rounding::new(exact, chop, lane), products }
    }

    /// Both operands are of the lane type. `draws` are those of the sums, then those of the products.
    pub unsafe fn multiply(&self, isa: Isa, whole: Matrices, draws: [Draws; 2]) {
        let (mut panel, mut totals) =
            (Vectors::<DEPTH>(MaybeUninit::uninit()), Vectors::<STRIP_ROWS>(MaybeUninit::uninit()));
        let (size, lanes) = (self.lane.size(), isa.vector_bytes() / self.lane.size());
        let vectors = |start: isize| Span::new(start, isa.vector_bytes() as isize, size as isize);
        let (right, output) = (vectors(&raw mut panel as isize), vectors(&raw mut totals as isize));
        for row in (0..whole.rows).step_by(STRIP_ROWS) {
            for column in (0..whole.columns).step_by(lanes) {
                let strip = whole.rows_from(row, STRIP_ROWS).columns_from(column, lanes);
                // SAFETY: each part is inside the caller's matrices, and fits the panel and the totals.
                unsafe {
                    for k in (0..whole.depth).step_by(DEPTH) {
                        let part = strip.depth_from(k, DEPTH);
                        pack::copy(isa, self.lane, [part.depth, part.columns], part.right, right);
                        let first = Matrices { right, output, ..part };
                        let draws = draws.map(|draws| BlockDraws::new(draws.at([row, column, k]), lanes));
                        self.run(isa, &Panels { first, repeat: Repeat::ONCE, continues: k > 0 }, &draws);
                    }
                    moves::copy(isa, size, Tile::new(strip.rows, strip.columns), ONE_PLANE, [output, strip.output]);
                }
            }
        }
    }

    /// Each way has a kernel of its own. Without directed arithmetic, two of them are the residual's.
    unsafe fn run(&self, isa: Isa, panels: &Panels, draws: &[BlockDraws; 2]) {
        with_real!(self.lane, T => dispatch!(isa, simd => {
            const GROUP: usize = group_size::<S>();
            type V = <T as Lane>::Vector<S>;
            let for_sums = self.sums.general.in_lanes::<S, V>(simd);
            let for_products = self.products.as_ref().unwrap_or(&self.sums).general.in_lanes::<S, V>(simd);
            let (sums, products) = (self.sums.with(&for_sums), self.products.as_ref().map(|own| own.with(&for_products)));
            macro_rules! run {
                ($way:ident, $group:expr) => {{
                    let step = Step::<V, { Way::$way as usize }, { $group }> { sums, products, draws };
                    // SAFETY: the caller's contract is passed on.
                    unsafe { kernel::<S, V, Native, ROWS, 1>(simd, step, panels) }
                }};
            }
            let way = self.sums.general.way;
            if const { has_directed_arithmetic::<S>() } {
                match way {
                    Way::ToOdd => return run!(ToOdd, GROUP),
                    Way::Neighbours => return run!(Neighbours, GROUP),
                    _ => {}
                }
            }
            match way {
                Way::Trusted => run!(Trusted, GROUP),
                Way::Lossy => run!(Lossy, GROUP),
                Way::Irregular => run!(Irregular, 1),
                _ => run!(Residual, 1),
            }
        }))
    }
}

/// [`Draws`], with the offset of each position in a block worked out. Only the low 32 bits of a position count.
struct BlockDraws {
    draws: Draws,
    offsets: [u32; ROWS * MOST_LANES],
}

impl BlockDraws {
    fn new(draws: Draws, lanes: usize) -> Self {
        let (mut offsets, [row_stride, lane_stride, _]) =
            ([0; ROWS * MOST_LANES], draws.strides.map(|stride| stride as u32));
        for (row, offsets) in (0..ROWS as u32).zip(offsets.chunks_exact_mut(lanes)) {
            for (lane, offset) in (0u32..).zip(offsets) {
                *offset = row.wrapping_mul(row_stride).wrapping_add(lane.wrapping_mul(lane_stride));
            }
        }
        Self { draws, offsets }
    }

    /// Writes a vector of draws for each row of a block.
    #[inline(always)]
    fn fill<S: Simd, V: SimdFloat<S, Element: Real>>(&self, position: Position, vectors: &mut MaybeUninit<[V; ROWS]>) {
        let Draws { key, first, strides: [row_stride, _, term_stride] } = self.draws;
        let offset = row_stride
            .wrapping_mul(position.row as isize)
            .wrapping_add(term_stride.wrapping_mul(position.term as isize));
        let (first, lanes) = (first.wrapping_add(offset) as u32, vectors.as_mut_ptr().cast::<V::Element>());
        for k in 0..ROWS * V::LEN {
            // SAFETY: the vectors are this many lanes, end to end.
            unsafe { lanes.add(k).write(draw_at(first.wrapping_add(self.offsets[k]), key)) };
        }
    }
}

const WAYS: [Way; 6] = [Way::Trusted, Way::ToOdd, Way::Neighbours, Way::Lossy, Way::Irregular, Way::Residual];

/// The inner step for sums that are rounded by `WAYS[WAY]`, `GROUP` rows at a time.
#[derive(Clone, Copy)]
struct Step<'a, V, const WAY: usize, const GROUP: usize> {
    sums: Rounding<&'a Rounder<'a, V>>,
    products: Option<Rounding<&'a Rounder<'a, V>>>,
    draws: &'a [BlockDraws; 2],
}

impl<S: Simd, V: SimdFloat<S, Element: Real>, const WAY: usize, const GROUP: usize> InnerStep<S, V>
    for Step<'_, V, WAY, GROUP>
{
    #[inline(always)]
    fn is_ordered(self) -> bool {
        true
    }

    #[inline(always)]
    unsafe fn advance<const R: usize, const N: usize>(
        self,
        simd: S,
        totals: &mut [[V; N]; R],
        left: [isize; R],
        right: [V; N],
        position: Position,
    ) {
        const { assert!(R == ROWS && N == 1 && WAYS[WAY] as usize == WAY) };
        let (Self { sums, products, .. }, zeros) = (self, [splat::<S, V>(simd, 0.0); GROUP]);
        let is_random = [sums.is_random, products.is_some_and(|products| products.is_random)];
        let mut draws = [MaybeUninit::<[V; ROWS]>::uninit(); 2];
        for k in 0..draws.len() {
            if is_random[k] {
                self.draws[k].fill::<S, V>(position, &mut draws[k]);
            }
        }
        for first in (0..ROWS).step_by(GROUP) {
            let (mut a, b, mut old, mut own_draws) = (zeros, [right[0]; GROUP], zeros, [zeros; 2]);
            for k in 0..GROUP {
                // SAFETY: the caller vouches for the addresses.
                (a[k], old[k]) = (unsafe { broadcast(simd, left[first + k]) }, totals[first + k][0]);
            }
            for k in 0..draws.len() {
                if is_random[k] {
                    // SAFETY: these draws are filled above, and the group is inside them.
                    own_draws[k] = unsafe { draws[k].as_ptr().cast::<V>().add(first).cast::<[V; GROUP]>().read() };
                }
            }
            let mut operands = [a, b, old];
            if WAYS[WAY] == Way::Trusted || sums.op != ExactOp::MulAdd {
                let mut terms = each!(|a, b| a * b);
                if let Some(products) = products {
                    terms = products.apply(Way::Trusted, [terms; 3], own_draws[1]);
                }
                if WAYS[WAY] == Way::Trusted || sums.op == ExactOp::Keep {
                    terms = each!(|terms, old| terms + old);
                }
                operands = [terms, old, old];
            }
            let new = sums.apply(WAYS[WAY], operands, own_draws[0]);
            for k in 0..GROUP {
                totals[first + k][0] = new[k];
            }
        }
    }
}
