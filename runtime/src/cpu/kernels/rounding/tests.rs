//! Every recipe, on each instruction set, against the scalar definition.

use super::recipe::Recipe;
use super::{running, tiles};
use crate::cpu::kernels::lanes::vector::Real;
use crate::cpu::kernels::lanes::{InstructionSet, Span, Spans, Tile};
use crate::format::{Chop, ExactOp, Format, Rounding};

use ExactOp::*;
use Rounding::*;

const FIXED_MODES: [Rounding; 9] =
    [NearestEven, NearestAway, NearestZero, Up, Down, TowardZero, Away, Odd, StochasticEven];
const LEN: usize = 779;

fn chops<T: Real>(mode: Rounding, random: &mut fastrand::Rng) -> Vec<Chop> {
    let named = ["fp64", "fp32", "tf32", "bf16", "fp16", "e4m3", "e5m2fnuz", "e2m1", "float(8, 22)", "float(7, 23)"];
    let others = ["float(8, 21)", "float(11, 50)", "float(11, 51)", "fixed(8, 8)", "fixed(5, 0)", "fixed(4, 20)"];
    let biased = ["float(4, 3, 11)", "float(5, 2, -40)", "float(4, 3, 127)", "float(8, 7, 120)", "float(8, 7, 130)"];
    let p3109 = ["binary8p4se", "binary8p3uf", "binary6p1ue", "binary8p1se", "binary16p8se", "binary4p4ue"];
    let irregular =
        ["posit(8, 2)", "posit(3, 0)", "posit(16, 1)", "posit(32, 2)", "posit(26, 0)", "posit(9, 4)", "e8m0"];
    let all = [&named[..], &others, &biased, &p3109, &irregular].concat();
    let codebooks =
        [vec![3.0, -1.0, 0.5, 0.5], vec![0.1, 0.3, 1e300], (-99..99).map(|k| f64::from(k) / 64.0).collect()];
    let codebooks = codebooks.map(|values| Format::codebook(values).unwrap());
    let formats = all.iter().map(|name| name.parse::<Format>().unwrap()).chain(codebooks).chain([Format::NF4]);
    let variants = |format: Format| {
        let plain = Chop::new(format).rounding(mode);
        let other = if mode == Stochastic && random.bool() { plain.random_bits(random.u32(1..9)) } else { plain };
        [plain, other.subnormals(random.bool()).saturate(random.bool()).wrap(random.bool())]
    };
    formats.filter(|format| format.fits(T::DTYPE)).flat_map(variants).collect()
}

/// Values with few bits, which tie, and with all of them, from the middle and from both ends of the range.
fn operands<T: Real>(format: Format, random: &mut fastrand::Rng) -> Vec<T> {
    let host = Format::of_dtype(T::DTYPE);
    let mut value = || {
        let scales = [1.0, 1.0, format.unit_roundoff(), format.min_normal(), format.min_subnormal(), format.max()];
        let scale = match random.u8(..12) {
            0 => [host.max(), host.min_normal(), host.min_subnormal(), f64::INFINITY, f64::NAN, 0.0][random.usize(..6)],
            1 => format.min_normal().sqrt(),
            _ => scales[random.usize(..scales.len())],
        };
        let digits = match random.u8(..4) {
            0 => random.f64() * 2.0,
            1 => 1.0 + f64::from(random.u8(..8)) * format.unit_roundoff(),
            _ => f64::from(random.u8(..9)) / 4.0,
        };
        T::of(digits * scale * if random.bool() { 1.0 } else { -1.0 })
    };
    let mut values: Vec<T> = (0..LEN).map(|_| value()).collect();
    // Whole vectors that are well inside the range take a path of their own.
    for value in &mut values[..LEN / 2] {
        if value.get().is_nan() || value.get().abs() > format.max().sqrt().min(1e9) / 2.0 {
            *value = T::of(0.75);
        }
    }
    values
}

fn span<T>(values: &mut [T]) -> Span {
    Span::new(values.as_mut_ptr() as isize, 0, size_of::<T>() as isize)
}

fn is_same(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())
}

/// Gives `check` the chop, the operation, the operands with the draw, and the result on each instruction set.
fn for_each_result<T: Real>(mode: Rounding, check: impl Fn(Chop, ExactOp, [f64; 4], &[f64])) {
    let mut random = fastrand::Rng::with_seed(1);
    for chop in chops::<T>(mode, &mut random) {
        for op in [Keep, Add, Sub, Mul, Div, Sqrt, MulAdd] {
            let mut inputs = [(); 4].map(|()| operands::<T>(chop.format(), &mut random));
            inputs[3].iter_mut().for_each(|draw| *draw = T::of(f64::from(random.u32(..1 << 24)) / f64::from(1 << 24)));
            let mut run = |set: InstructionSet| {
                let (mut output, recipe) = (vec![T::of(0.0); LEN], Recipe::exact(op, chop, T::DTYPE));
                let [a, b, c, draws] = inputs.each_mut().map(|input| span(input));
                let spans = [a, b, c, draws, span(&mut output)];
                // SAFETY: each span is of a vector of `LEN` elements.
                unsafe { tiles::round_spans(set.0, &recipe, T::DTYPE, &Tile::new(1, LEN), &spans) };
                output
            };
            let results: Vec<Vec<T>> = InstructionSet::available().into_iter().map(&mut run).collect();
            for k in 0..LEN {
                let operands =
                    [0, 1, 2, 3].map(|at| if at < op.arity() || at == 3 { inputs[at][k].get() } else { 0.0 });
                check(chop, op, operands, &results.iter().map(|result| result[k].get()).collect::<Vec<_>>());
            }
        }
    }
}

#[test]
fn recipes_give_the_bits_of_the_definition() {
    let check = |chop: Chop, op, [a, b, c, draw]: [f64; 4], results: &[f64]| {
        let want = chop.compute(op, [a, b, c], draw);
        assert!(
            results.iter().all(|&got| is_same(got, want)),
            "{op:?} of {a:e}, {b:e}, {c:e} in {chop}: {results:?}, not {want:e}"
        );
    };
    for mode in FIXED_MODES {
        for_each_result::<f32>(mode, check);
        for_each_result::<f64>(mode, check);
    }
}

#[test]
fn stochastic_recipes_give_one_neighbour_on_every_instruction_set() {
    let check = |chop: Chop, op, [a, b, c, draw]: [f64; 4], results: &[f64]| {
        // With few bits, the draw's own choice is exact.
        let is_exact =
            chop.draw_bits().is_some() && !chop.format().is_irregular() && !matches!(op, Div | Sqrt | MulAdd);
        let neighbours =
            if is_exact { [draw; 2] } else { [0.0, 1f64.next_down()] }.map(|draw| chop.compute(op, [a, b, c], draw));
        let is_right = |&got: &f64| is_same(got, results[0]) && neighbours.iter().any(|&want| is_same(got, want));
        assert!(
            results.iter().all(is_right),
            "{op:?} of {a:e}, {b:e}, {c:e} in {chop}: {results:?}, not {neighbours:?}"
        );
    };
    for_each_result::<f32>(Stochastic, check);
    for_each_result::<f64>(Stochastic, check);
}

fn check_running_sums<T: Real>(mode: Rounding) {
    let mut random = fastrand::Rng::with_seed(2);
    for (chop, op) in chops::<T>(mode, &mut random).into_iter().flat_map(|chop| [(chop, Add), (chop, MulAdd)]) {
        let [mut values, mut factors, starts] = [(); 3].map(|()| operands::<T>(chop.format(), &mut random));
        let starts: Vec<T> = starts.iter().map(|start| T::of(chop.round(start.get(), 0.5))).collect();
        let mut draws: Vec<T> = (0..LEN).map(|_| T::of(f64::from(random.u8(..64)) / 64.0)).collect();
        for set in InstructionSet::available() {
            let (mut totals, mut in_tiles, recipe) =
                (starts.clone(), starts.clone(), Recipe::exact(op, chop, T::DTYPE));
            let second = span(if op == Add { &mut totals } else { &mut factors });
            let spans = [span(&mut values), second, span(&mut totals), span(&mut draws), span(&mut in_tiles)];
            // SAFETY: each span is of a vector of `LEN` elements.
            unsafe { tiles::round_spans(set.0, &recipe, T::DTYPE, &Tile::new(1, LEN), &spans) };
            // Each row is one addition.
            let table = [&mut values, &mut factors, &mut draws, &mut totals].map(|own| span(own).transposed());
            let spans = Spans { table: &table, slots: if op == Add { &[0, 2, 3] } else { &[0, 1, 2, 3] } };
            // SAFETY: each span is of a vector of `LEN` elements.
            unsafe { running::add_rows(set.0, &recipe, T::DTYPE, Tile::new(LEN, 1), spans) };
            for k in 0..LEN {
                let [a, b, start] = [values[k], factors[k], starts[k]].map(Real::get);
                let operands = if op == Add { [a, start, 0.0] } else { [a, b, start] };
                let want =
                    if mode == Stochastic { in_tiles[k].get() } else { chop.compute(op, operands, draws[k].get()) };
                assert!(is_same(totals[k].get(), want), "{op:?} of {a:e}, {b:e} to {start:e} in {chop}: {}", totals[k]);
            }
        }
    }
}

#[test]
fn additions_one_at_a_time_give_the_bits_of_the_definition() {
    for mode in FIXED_MODES.into_iter().chain([Stochastic]) {
        check_running_sums::<f32>(mode);
        check_running_sums::<f64>(mode);
    }
}
