//! The accumulator machine: the running value stays in a block of registers from one instruction to the next.

use fearless_simd::prelude::*;

use super::nearest::Nearest;
use super::vector::{Lane, Real, has_many_registers, load, maximum, minimum, prefetch, read, splat, store, with_lane};
use super::{Isa, Slot, Span, Tile, dispatch};
use crate::dtype::DType;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Opcode {
    Load,
    Store,
    Add,
    Sub,
    /// The operand minus the accumulator.
    SubFrom,
    Mul,
    Div,
    /// The operand over the accumulator.
    DivInto,
    Max,
    Min,
    /// These three take the product of two operands, which is rounded before it is used.
    AddProduct,
    SubProduct,
    MulProduct,
    /// Starts to fetch the operand's block that is `other` bytes on.
    Prefetch,
    Neg,
    Abs,
    Square,
    Sqrt,
    /// The operand is the constants of [`Nearest::InRange`].
    RoundInRange,
    /// The operand is the constants of [`Nearest::FullRange`].
    RoundFullRange,
}

impl Opcode {
    /// The same operation with the accumulator as its right operand.
    pub fn reversed(self) -> Self {
        match self {
            Self::Sub => Self::SubFrom,
            Self::Div => Self::DivInto,
            symmetric => symmetric,
        }
    }
}

/// An operation, and the slot of its other operand; any slot if it has none.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Instruction {
    pub opcode: Opcode,
    pub slot: Slot,
    /// The slot of a product's second factor, and otherwise `slot` again; but see [`Opcode::Prefetch`].
    pub other: Slot,
}

pub(super) unsafe fn run(isa: Isa, dtype: DType, code: &[Instruction], spans: &[Span], tile: Tile) {
    let operands = code.iter().filter(|instruction| instruction.opcode != Opcode::Prefetch);
    let tile = tile.flattened(
        operands.flat_map(|instruction| [instruction.slot, instruction.other]).map(|slot| &spans[slot as usize]),
    );
    // SAFETY: the caller's contract is passed on.
    with_lane!(dtype, T => dispatch!(isa, simd => unsafe { run_tile::<_, T>(simd, code, spans, tile) }));
}

#[inline(always)]
unsafe fn run_tile<S: Simd, T: Registers>(simd: S, code: &[Instruction], spans: &[Span], tile: Tile) {
    let lanes = T::Vector::<S>::LEN;
    for row in tile.rows() {
        let mut column = 0;
        macro_rules! blocks {
            ($vectors:literal) => {
                while column + $vectors * lanes <= tile.len {
                    // SAFETY: the block is inside the tile.
                    unsafe { run_block::<S, T, $vectors>(simd, code, spans, row, column, lanes) };
                    column += $vectors * lanes;
                }
            };
        }
        if const { has_many_registers::<S>() } {
            blocks!(16);
            blocks!(4);
        } else {
            blocks!(8);
        }
        while column < tile.len {
            // SAFETY: only what is left of the row is touched.
            unsafe { run_block::<S, T, 1>(simd, code, spans, row, column, tile.len - column) };
            column += lanes;
        }
    }
}

/// Repeats `$body` for `$k` in `0..$count`, unrolled so that each array element can live in a register.
macro_rules! unroll {
    ($k:ident < $count:expr => $body:expr) => {
        unroll!(@each $k, $count, $body, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
    };
    (@each $k:ident, $count:expr, $body:expr, $($index:literal)*) => {{$(
        if const { $index < $count } {
            let $k: usize = $index % $count;
            $body;
        }
    )*}};
}

/// Runs the code on `R` vectors, each of `count` lanes or a whole one.
#[inline(always)]
unsafe fn run_block<S: Simd, T: Registers, const R: usize>(
    simd: S,
    code: &[Instruction],
    spans: &[Span],
    row: usize,
    column: usize,
    count: usize,
) {
    let mut registers = [T::Vector::<S>::splat(simd, T::default()); R];
    let width = size_of::<T::Vector<S>>();
    for &Instruction { opcode, slot, other } in code {
        // SAFETY: the caller vouches for the slots, and for this block of each.
        unsafe {
            let span = *spans.get_unchecked(slot as usize);
            let at = span.at(row, column);
            macro_rules! unary {
                (|$a:ident| $result:expr) => {
                    unroll!(k < R => { let $a = registers[k]; registers[k] = $result })
                };
            }
            macro_rules! with_scalar {
                ($scalar:expr, |$a:ident, $b:ident| $result:expr) => {{
                    let $b = T::Vector::<S>::splat(simd, $scalar);
                    unary!(|$a| $result)
                }};
            }
            macro_rules! binary {
                (|$a:ident, $b:ident| $result:expr) => {
                    if span.step == 0 {
                        with_scalar!(read(at), |$a, $b| $result)
                    } else {
                        unroll!(k < R => {
                            let ($a, $b): (_, T::Vector<S>) = (registers[k], load(simd, at + (k * width) as isize, count));
                            registers[k] = $result
                        })
                    }
                };
            }
            macro_rules! with_product {
                (|$a:ident, $product:ident| $result:expr) => {{
                    // The planner puts any scalar factor first.
                    let factor = spans.get_unchecked(other as usize).at(row, column);
                    let vector = |start: isize, k: usize| start + (k * width) as isize;
                    if span.step == 0 {
                        let scalar = T::Vector::<S>::splat(simd, read(at));
                        unroll!(k < R => {
                            let ($a, $product) = (registers[k], scalar * load::<S, T::Vector<S>>(simd, vector(factor, k), count));
                            registers[k] = $result
                        })
                    } else {
                        unroll!(k < R => {
                            let first: T::Vector<S> = load(simd, vector(at, k), count);
                            let ($a, $product) = (registers[k], first * load::<S, T::Vector<S>>(simd, vector(factor, k), count));
                            registers[k] = $result
                        })
                    }
                }};
            }
            match opcode {
                Opcode::AddProduct => with_product!(|a, product| a + product),
                Opcode::SubProduct => with_product!(|a, product| a - product),
                Opcode::MulProduct => with_product!(|a, product| a * product),
                Opcode::Prefetch if R > 1 => {
                    let ahead = at.wrapping_add(other as isize);
                    match span.step as usize * T::Vector::<S>::LEN {
                        bytes if bytes == width => prefetch(ahead, R * width),
                        bytes => prefetch(ahead, R * bytes),
                    }
                }
                Opcode::Prefetch => {}
                Opcode::Load => binary!(|_a, b| b),
                Opcode::Store => unroll!(k < R => store(at + (k * width) as isize, count, registers[k])),
                Opcode::Add => binary!(|a, b| a + b),
                Opcode::Sub => binary!(|a, b| a - b),
                Opcode::SubFrom => binary!(|a, b| b - a),
                Opcode::Mul => binary!(|a, b| a * b),
                Opcode::Div => match (span.step == 0).then(|| read::<T>(at).exact_reciprocal()).flatten() {
                    Some(reciprocal) => with_scalar!(reciprocal, |a, b| a * b),
                    None => binary!(|a, b| T::divide::<S>(a, b)),
                },
                Opcode::DivInto => binary!(|a, b| T::divide::<S>(b, a)),
                Opcode::Max => binary!(|a, b| maximum(a, b)),
                Opcode::Min => binary!(|a, b| minimum(a, b)),
                Opcode::Neg => unary!(|a| -a),
                Opcode::Abs => unary!(|a| a.abs()),
                Opcode::Square => unary!(|a| a * a),
                Opcode::Sqrt => unary!(|a| T::sqrt::<S>(a)),
                Opcode::RoundInRange => {
                    let constants = read(at);
                    unary!(|a| T::round_in_range(simd, a, constants));
                }
                Opcode::RoundFullRange => {
                    let constants = read(at);
                    unary!(|a| T::round_full_range(simd, a, constants));
                }
            }
        }
    }
}

/// The instructions that only floats have. No program for integers holds one.
trait Registers: Lane {
    #[inline(always)]
    fn exact_reciprocal(self) -> Option<Self> {
        None
    }

    #[inline(always)]
    fn divide<S: Simd>(a: Self::Vector<S>, _: Self::Vector<S>) -> Self::Vector<S> {
        a
    }

    #[inline(always)]
    fn sqrt<S: Simd>(a: Self::Vector<S>) -> Self::Vector<S> {
        a
    }

    #[inline(always)]
    fn round_in_range<S: Simd>(_: S, a: Self::Vector<S>, _: [f64; 5]) -> Self::Vector<S> {
        a
    }

    #[inline(always)]
    fn round_full_range<S: Simd>(_: S, a: Self::Vector<S>, _: u64) -> Self::Vector<S> {
        a
    }
}

impl Registers for i64 {}

macro_rules! float_registers {
    ($($type:ty),*) => {$(
        impl Registers for $type {
            #[inline(always)]
            fn exact_reciprocal(self) -> Option<Self> {
                let is_power_of_two = self.is_normal() && self.to_bits().trailing_zeros() >= Self::FRACTION_BITS as u32;
                is_power_of_two.then(|| 1.0 / self)
            }

            #[inline(always)]
            fn divide<S: Simd>(a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S> {
                a / b
            }

            #[inline(always)]
            fn sqrt<S: Simd>(a: Self::Vector<S>) -> Self::Vector<S> {
                a.sqrt()
            }

            #[inline(always)]
            fn round_in_range<S: Simd>(simd: S, a: Self::Vector<S>, [b, c, d, e, f]: [f64; 5]) -> Self::Vector<S> {
                Nearest::in_range(a, [splat(simd, b), splat(simd, c), splat(simd, d), splat(simd, e), splat(simd, f)])
            }

            #[inline(always)]
            fn round_full_range<S: Simd>(simd: S, a: Self::Vector<S>, dropped: u64) -> Self::Vector<S> {
                Nearest::full_range(a, SimdBase::splat(simd, dropped as _))
            }
        }
    )*};
}

float_registers!(f32, f64);
