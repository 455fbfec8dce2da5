//! The accumulator machine: the running value stays in a block of registers from one instruction to the next.

use fearless_simd::prelude::*;

use super::opcode::{Instruction, Opcode};
use super::packing::{Halved, load_half, store_half};
use crate::cpu::kernels::functions::exponential;
use crate::cpu::kernels::lanes::streaming::bypass;
use crate::cpu::kernels::lanes::vector::{
    Real, has_fma, has_many_registers, has_masks, load, load_part, maximum, minimum, read, store, store_part, with_lane,
};
use crate::cpu::kernels::lanes::{Isa, Span, Tile, dispatch};
use crate::cpu::kernels::rounding::nearest::Nearest;
use crate::dtype::DType;

pub(crate) unsafe fn run(isa: Isa, dtype: DType, code: &[Instruction], spans: &[Span], tile: Tile) {
    let tile = tile.flattened(code.iter().flat_map(|instruction| instruction.slots).map(|slot| &spans[slot as usize]));
    // SAFETY: the caller's contract is passed on.
    with_lane!(dtype, T => dispatch!(isa, simd => unsafe { run_tile::<_, T>(simd, code, spans, tile) }));
}

#[inline(always)]
unsafe fn run_tile<S: Simd, T: Registers>(simd: S, code: &[Instruction], spans: &[Span], tile: Tile) {
    let lanes = T::Vector::<S>::LEN;
    let output = code.last().map_or_else(Span::default, |last| spans[last.slots[0] as usize]);
    for row in tile.rows() {
        let mut column = 0;
        macro_rules! block {
            ($vectors:literal, $count:expr) => {{
                let count: usize = $count;
                // SAFETY: no more than is left of the row is touched.
                unsafe { run_block::<S, T, $vectors>(simd, code, spans, row, column, count) };
                column += count.min($vectors * lanes);
            }};
        }
        // A stream is written in aligned vectors.
        if output.ahead != 0 {
            let (start, step) = (output.at(row, 0) as usize, output.step.unsigned_abs().max(1));
            let head = start.wrapping_neg() % (lanes * step).min(size_of::<T::Vector<S>>()) / step;
            if head > 0 {
                block!(1, head.min(tile.len));
            }
        }
        // With no optimiser, every temporary of an unrolled block has its own place, and they overflow a thread's stack.
        if const { !cfg!(unoptimised) } {
            if const { has_many_registers::<S>() } {
                while column + 16 * lanes <= tile.len {
                    block!(16, 16 * lanes);
                }
            } else if const { has_fma::<S>() } {
                while column + 12 * lanes <= tile.len {
                    block!(12, 12 * lanes);
                }
            }
            while column + 8 * lanes <= tile.len {
                block!(8, 8 * lanes);
            }
            while column + lanes < tile.len {
                block!(4, tile.len - column);
            }
        }
        while column < tile.len {
            block!(1, tile.len - column);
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

/// Runs the code on `count` elements, or on `R` vectors if that is fewer.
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
    let (width, lanes) = (size_of::<T::Vector<S>>(), T::Vector::<S>::LEN);
    let left = |k: usize| count.saturating_sub(k * lanes);
    // Hidden from the optimiser, which would otherwise prepare the masks of every instruction for each short block.
    let rare_count = || if R < 8 { std::hint::black_box(count) } else { count };
    for &Instruction { opcode, is_scalar, slots: [slot, other] } in code {
        // SAFETY: the caller vouches for the slots, and for this block of each.
        unsafe {
            let span = *spans.get_unchecked(slot as usize);
            let at = span.at(row, column);
            macro_rules! get {
                ($start:expr, $k:ident) => {{
                    let at = $start + ($k * width) as isize;
                    if const { R < 8 && has_masks::<S>() } {
                        load_part::<S, T::Vector<S>>(simd, at, left($k).min(lanes))
                    } else {
                        load::<S, T::Vector<S>>(simd, at, left($k))
                    }
                }};
            }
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
                    if is_scalar {
                        with_scalar!(read(at), |$a, $b| $result)
                    } else {
                        unroll!(k < R => {
                            let ($a, $b): (_, T::Vector<S>) = (registers[k], get!(at, k));
                            registers[k] = $result
                        })
                    }
                };
            }
            macro_rules! with_product {
                (|$a:ident, $product:ident| $result:expr) => {{
                    // The planner puts any scalar factor first.
                    let factor = spans.get_unchecked(other as usize).at(row, column);
                    if is_scalar {
                        let scalar = T::Vector::<S>::splat(simd, read(at));
                        unroll!(k < R => {
                            let ($a, $product) = (registers[k], scalar * get!(factor, k));
                            registers[k] = $result
                        })
                    } else {
                        unroll!(k < R => {
                            let first: T::Vector<S> = get!(at, k);
                            let ($a, $product) = (registers[k], first * get!(factor, k));
                            registers[k] = $result
                        })
                    }
                }};
            }
            macro_rules! each_part {
                ($k:ident, $left:ident => $body:expr) => {{
                    let count = rare_count();
                    unroll!($k < R => { let $left = count.saturating_sub($k * lanes); $body })
                }};
            }
            macro_rules! widen {
                ($convert:ident) => {
                    if is_scalar {
                        with_scalar!(T::$convert(simd, load_half::<S, T>(at, 1))[0], |_a, b| b)
                    } else {
                        each_part!(k, left => registers[k] = T::$convert(simd, load_half::<S, T>(at + (k * width / 2) as isize, left)))
                    }
                };
            }
            macro_rules! narrow {
                ($convert:ident) => {
                    each_part!(k, left => {
                        let (place, half) = (at + (k * width / 2) as isize, T::$convert::<S>(registers[k]));
                        if R >= 8 && span.bypasses(at, width / 2) { bypass(place, width / 2, half) } else { store_half::<S, T>(place, left, half) }
                    })
                };
            }
            macro_rules! part {
                ($part:literal, $unzip:ident) => {
                    if is_scalar {
                        with_scalar!(read::<[T; 2]>(at)[$part], |_a, b| b)
                    } else {
                        each_part!(k, left => {
                            let low: T::Vector<S> = load(simd, at + (2 * k * width) as isize, 2 * left);
                            let high: T::Vector<S> = load(simd, at + ((2 * k + 1) * width) as isize, (2 * left).saturating_sub(lanes));
                            registers[k] = low.$unzip(high)
                        })
                    }
                };
            }
            // For a function that takes several vectors through each of its steps together.
            macro_rules! together {
                ($most:literal, |$x:ident| $results:expr) => {
                    if const { R == 1 } {
                        together!(@in 1, |$x| $results)
                    } else if const { R < $most || !has_many_registers::<S>() } {
                        together!(@in 4, |$x| $results)
                    } else {
                        together!(@in $most, |$x| $results)
                    }
                };
                (@in $size:literal, |$x:ident| $results:expr) => {
                    unroll!(@each group, R.div_ceil($size), {
                        let mut $x = [registers[0]; $size];
                        for k in 0..$size {
                            $x[k] = registers[($size * group + k) % R];
                        }
                        for (k, result) in $results.into_iter().enumerate() {
                            registers[($size * group + k) % R] = result;
                        }
                    }, 0 1 2 3)
                };
            }
            match opcode {
                Opcode::AddProduct => with_product!(|a, product| a + product),
                Opcode::SubProduct => with_product!(|a, product| a - product),
                Opcode::MulProduct => with_product!(|a, product| a * product),
                Opcode::Prefetch => match span.step as usize {
                    step if step == size_of::<T>() => span.look_ahead(at, R * width),
                    step => span.look_ahead(at, R * lanes * step.min(16)),
                },
                Opcode::Load => binary!(|_a, b| b),
                Opcode::Store if const { R < 8 && has_masks::<S>() } => {
                    unroll!(k < R => store_part(at + (k * width) as isize, left(k).min(lanes), registers[k]))
                }
                Opcode::Store if R >= 8 && span.bypasses(at, width) => {
                    unroll!(k < R => bypass(at + (k * width) as isize, width, registers[k]))
                }
                Opcode::Store => unroll!(k < R => store(at + (k * width) as isize, left(k), registers[k])),
                Opcode::Spill => unroll!(k < R => store(at + (k * width) as isize, lanes, registers[k])),
                Opcode::Widen => widen!(widen),
                Opcode::Narrow => narrow!(narrow),
                Opcode::WidenBf16 if const { size_of::<T>() == 4 } => widen!(widen_bf16),
                Opcode::NarrowBf16 if const { size_of::<T>() == 4 } => narrow!(narrow_bf16),
                Opcode::LoadRe if T::IS_FLOAT => part!(0, unzip_low),
                Opcode::LoadIm if T::IS_FLOAT => part!(1, unzip_high),
                Opcode::Join if T::IS_FLOAT => {
                    let re = spans.get_unchecked(other as usize).at(row, column);
                    each_part!(k, left => {
                        let reals: T::Vector<S> = if is_scalar { SimdBase::splat(simd, read(re)) } else { load(simd, re + (k * width) as isize, left) };
                        let (low, high) = reals.interleave(registers[k]);
                        span.put(at + (2 * k * width) as isize, 2 * left, low);
                        span.put(at + ((2 * k + 1) * width) as isize, (2 * left).saturating_sub(lanes), high)
                    })
                }
                Opcode::Add => binary!(|a, b| a + b),
                Opcode::Sub => binary!(|a, b| a - b),
                Opcode::SubFrom => binary!(|a, b| b - a),
                Opcode::Mul => binary!(|a, b| a * b),
                Opcode::Div => match is_scalar.then(|| read::<T>(at).exact_reciprocal()).flatten() {
                    Some(reciprocal) => with_scalar!(reciprocal, |a, b| a * b),
                    None => binary!(|a, b| T::divide::<S>(a, b)),
                },
                Opcode::DivInto => binary!(|a, b| T::divide::<S>(b, a)),
                Opcode::Max => binary!(|a, b| maximum(a, b)),
                Opcode::Min => binary!(|a, b| minimum(a, b)),
                Opcode::MaxReversed => binary!(|a, b| maximum(b, a)),
                Opcode::MinReversed => binary!(|a, b| minimum(b, a)),
                Opcode::Neg => unary!(|a| -a),
                Opcode::Abs => unary!(|a| a.abs()),
                Opcode::Square => unary!(|a| a * a),
                Opcode::Sqrt => unary!(|a| T::sqrt::<S>(a)),
                Opcode::Exp => together!(8, |x| T::exponential::<S, false, _>(simd, x)),
                Opcode::Tanh => together!(8, |x| T::exponential::<S, true, _>(simd, x)),
                Opcode::RoundInRange => {
                    let constants = read(at);
                    together!(4, |x| T::round_in_range::<S, _>(x, constants));
                }
                Opcode::RoundFullRange => {
                    let constants = read(at);
                    unary!(|a| T::round_full_range::<S>(a, constants));
                }
                // No program for this lane type holds these.
                Opcode::WidenBf16 | Opcode::NarrowBf16 | Opcode::LoadRe | Opcode::LoadIm | Opcode::Join => {}
            }
        }
    }
}

/// The instructions that only floats have. No program for integers holds one.
trait Registers: Halved {
    const IS_FLOAT: bool = false;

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
    fn exponential<S: Simd, const TANH: bool, const N: usize>(_: S, x: [Self::Vector<S>; N]) -> [Self::Vector<S>; N] {
        x
    }

    #[inline(always)]
    fn round_in_range<S: Simd, const N: usize>(x: [Self::Vector<S>; N], _: [f64; 6]) -> [Self::Vector<S>; N] {
        x
    }

    #[inline(always)]
    fn round_full_range<S: Simd>(a: Self::Vector<S>, _: u64) -> Self::Vector<S> {
        a
    }
}

impl Registers for i64 {}

macro_rules! float_registers {
    ($($type:ty { $($own:tt)* })*) => {$(
        impl Registers for $type {
            const IS_FLOAT: bool = true;

            $($own)*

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
            fn round_in_range<S: Simd, const N: usize>(x: [Self::Vector<S>; N], constants: [f64; 6]) -> [Self::Vector<S>; N] {
                Nearest::in_range(x, constants)
            }

            #[inline(always)]
            fn round_full_range<S: Simd>( a: Self::Vector<S>, dropped: u64) -> Self::Vector<S> {
                Nearest::full_range(a, dropped as u32 % 64)
            }
        }
    )*};
}

float_registers! {
    f32 {
        #[inline(always)]
        fn exponential<S: Simd, const TANH: bool, const N: usize>(simd: S, x: [S::f32s; N]) -> [S::f32s; N] {
            if TANH { exponential::tanh(simd, x) } else { exponential::exp(simd, x) }
        }
    }
    f64 {}
}
