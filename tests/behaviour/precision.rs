//! What a chop rounds, and when.

use dimprec::prelude::*;
use dimprec::{Probability, Scales};
use dimprec_tests::{assert_close, assert_error, is_same, on_each_instruction_set, uniform, values, vector};

use Rounding::*;

const MODES: [Rounding; 8] = [NearestEven, NearestAway, NearestZero, Up, Down, TowardZero, Away, Odd];

/// The values of an fp8 format from 0 up, and the next that it would have with one more exponent.
fn magnitudes(format: Format) -> Vec<f64> {
    let next = |&x: &f64| {
        (x <= format.max())
            .then(|| x + (2.0 * format.unit_roundoff() * x.log2().floor().exp2()).max(format.min_subnormal()))
    };
    std::iter::successors(Some(0.0), next).collect()
}

/// Rounds `numerator / denominator` by searching the list of values, with products that are exact in `f64`.
fn by_search(numerator: f64, denominator: f64, grid: &[f64], mode: Rounding, infinity: f64) -> f64 {
    let (negative, top, bottom, max) =
        ((numerator / denominator).is_sign_negative(), numerator.abs(), denominator.abs(), grid[grid.len() - 2]);
    let low = (grid.partition_point(|value| value * bottom <= top) - 1).min(grid.len() - 2);
    let past_middle = (2.0 * top).total_cmp(&((grid[low] + grid[low + 1]) * bottom));
    let goes_up = match mode {
        NearestEven => past_middle.is_gt() || (past_middle.is_eq() && low % 2 == 1),
        NearestAway => past_middle.is_ge(),
        NearestZero => past_middle.is_gt(),
        Up | Down => negative == (mode == Down),
        Odd => low % 2 == 0 && grid[low] < max,
        _ => mode == Away,
    };
    let magnitude = grid[low + usize::from(goes_up && grid[low] * bottom != top)];
    (if magnitude > max { infinity } else { magnitude }) * if negative { -1.0 } else { 1.0 }
}

#[test]
fn every_pair_of_fp8_values_gives_the_exact_result() {
    for (format, infinity) in [(Format::E4M3, f64::NAN), (Format::E5M2, f64::INFINITY)] {
        let grid = magnitudes(format);
        let all: Vec<f64> = grid[..grid.len() - 1].iter().chain([&infinity]).flat_map(|&x| [x, -x]).collect();
        for (mode, operator) in MODES.into_iter().flat_map(|mode| ['+', '-', '*', '/'].map(|operator| (mode, operator)))
        {
            let exact = |a: f64, b: f64| {
                let b = if operator == '-' { -b } else { b };
                let (numerator, denominator) = match operator {
                    '*' => (a * b, 1.0),
                    '/' => (a, b),
                    _ => (if mode == Down { -(-a - b) } else { a + b }, 1.0),
                };
                match numerator / denominator {
                    ratio if ratio.is_infinite() => infinity.copysign(ratio),
                    ratio if ratio.is_nan() || ratio == 0.0 => ratio,
                    _ => by_search(numerator, denominator, &grid, mode, infinity),
                }
            };
            let want: Vec<f64> = all.iter().flat_map(|&a| all.iter().map(move |&b| exact(a, b))).collect();
            on_each_instruction_set(|set| {
                let x = vector(all.clone()).to(DType::F32);
                let (a, b) = (x.at((.., NewAxis)), &x);
                let got = values(
                    prec!(chop = (format), round = (mode) => [&a + b, &a - b, &a * b, &a / b]["+-*/".find(operator).unwrap()].clone()),
                );
                let wrong = got.iter().zip(&want).position(|(&got, &want)| !is_same(got, want));
                wrong.into_iter().for_each(|at| {
                    panic!(
                        "{} {operator} {} is {} in {format} {mode} on {set}",
                        all[at / all.len()],
                        all[at % all.len()],
                        got[at]
                    )
                });
            });
        }
    }
}

#[test]
fn the_vector_kernels_agree_with_the_scalar_definition() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..150 {
        let format = if random.u8(..4) == 0 {
            Format::fixed(random.u32(1..20), random.u32(1..30))
        } else {
            Format::float(random.u32(2..=11), random.u32(1..=52))
        };
        let chop = Chop::new(format.unwrap())
            .rounding(MODES[random.usize(..11).saturating_sub(3)])
            .subnormals(random.u8(..4) > 0)
            .saturate(random.bool())
            .wrap(random.bool());
        let x: Vec<f64> = (0..500)
            .map(|k| if k % 2 == 0 { f32::from_bits(random.u32(..)).into() } else { f64::from(random.i16(..)) / 256.0 })
            .collect();
        on_each_instruction_set(|set| {
            for dtype in [DType::F32, DType::F64] {
                let got = values(vector(x.clone()).to(dtype).round_to(chop));
                x.iter().zip(got).for_each(|(&x, got)| {
                    assert!(is_same(got, chop.apply(x)), "{x:e} gives {got:e} in {chop} from {dtype} on {set}")
                });
            }
        });
    }
}

#[test]
fn the_harmonic_series_stalls_at_the_published_sums() {
    let stalled = |format: Format, terms: usize| {
        values(prec!(chop = (format), accumulate = (format) => dims!(|n = terms| (1 / (n + 1)).sum(n))))[0]
    };
    assert_eq!([stalled(Format::FP16, 2000), stalled(Format::BF16, 2000)], [7.085_937_5, 5.0625]);
    assert_eq!(format!("{:.18}", stalled(Format::FP32, 2_200_000)), "15.403682708740234375");
}

#[test]
fn a_sum_is_rounded_once_unless_it_accumulates() -> Result<()> {
    let (ones, x) = (Tensor::ones(100)?, tensor![1.125, 1.125]);
    assert_eq!(values(prec!(chop = e4m3 => ones.sum(0))), [96.0]);
    assert_eq!(values(prec!(accumulate = e4m3 => ones.sum(0))), [16.0]);
    assert_eq!(values(prec!(accumulate = e4m3 => ones.cumsum(0).at(14..18))), [15.0, 16.0, 16.0, 16.0]);
    assert_eq!(values(prec!(accumulate = e4m3 => prec!(chop = off => ones.sum(0)))), [100.0]);
    assert_eq!(values(prec!(accumulate = e4m3, chop = off => ones.mean(0))), [f64::from(0.16f32)]);
    // 1.125² is 1.265625, which e4m3 rounds to 1.25.
    assert_eq!(values(prec!(products = e4m3 => (&x * &x).sum(0))), [2.5]);
    assert_eq!(values(prec!(accumulate = fp16 => (&x * &x).sum(0))), [2.53125]);
    let three = tensor![1.125, 1.125, 0.125];
    assert_eq!(values(prec!(chop = e4m3 => (&three * &three * &three).sum(0))), [2.75]);
    assert_eq!(values(prec!(chop = fp16 => (&x * &x).round_to(Format::E4M3).sum(0))), [2.5]);
    assert_eq!(values(prec!(chop = fp16 => prec!(chop = e4m3 => &x * &x).sum(0))), [2.5]);
    Ok(())
}

#[test]
fn scatters_accumulate_too() -> Result<()> {
    let (ones, mut wide, mut narrow, mut once) =
        (Tensor::ones(100)?, Tensor::zeros([2, 40])?, Tensor::zeros(2)?, Tensor::zeros(2)?);
    prec!(accumulate = e4m3 => dims!(|n, f| wide[n.div_floor(90), f] += ones[n]))?;
    prec!(accumulate = e4m3 => dims!(|n| narrow[n.div_floor(90)] += ones[n]))?;
    prec!(chop = e4m3 => dims!(|n| once[n.div_floor(90)] += ones[n]))?;
    assert_eq!([values(wide.at((.., 39))), values(narrow), values(once)], [[16.0, 10.0], [16.0, 10.0], [88.0, 10.0]]);
    Ok(())
}

#[test]
fn accumulation_runs_in_index_order_with_exact_products() {
    let chop = Chop::new(Format::BF16);
    let (a, b) = (
        uniform([5, 6, 7], 1).mapv(|x| Chop::new(Format::FP16).apply(x)),
        uniform([7, 6, 70], 2).mapv(|x| Chop::new(Format::FP16).apply(x)),
    );
    let naive = |at: usize| {
        (0..42).fold(0.0, |total, n| chop.apply(total + a[[at / 70, n % 6, n / 6]] * b[[n / 6, n % 6, at % 70]]))
    };
    on_each_instruction_set(|_| {
        let got = prec!(accumulate = bf16 => dims!(|i, j, p, q| (a[i, p, q].to(DType::F32) * b[q, p, j].to(DType::F32)).sum((q, p)).order(i, j)));
        assert_close(got, (0..350).map(naive), 0.0);
    });
}

#[test]
fn what_is_never_rounded() {
    let (x, counts) = (tensor![1.0, 1.3], tensor![17]);
    prec!(chop = e4m3 => {
        // As a value of the format 1001 would be NaN, and 17 would be 16.
        assert_eq!(values(dims!(x[0] * 0.25 * (1000 / 1001) * 1001)), [256.0]);
        assert_eq!(values(dims!(counts + 2)), [19.0]);
        assert_eq!(values(dims!(x[0] * 2 + counts)), [20.0]);
        assert_eq!(values(dims!(if x > 1.28 { x } else { 17 }.flip(0))), [f64::from(1.3f32), 17.0]);
        assert_eq!(values(dims!(x.abs())), [1.0, 1.25]);
    });
    assert_eq!(prec!(chop = float(9, 5) => &x + 1).dtype(), Ok(DType::F64));
    assert_eq!(values(prec!(chop = fp16 => tensor![300.0] * tensor![300.0])), [f64::INFINITY]);
    assert_eq!(values(prec!(chop = fixed(4, 2) => &x * 7)), [7.0, 7.75]);
}

#[test]
fn a_mask_works_in_a_format_with_no_infinity() {
    let (q, v) = (uniform([6, 4], 3), uniform([6, 4], 4));
    let weights =
        || expr!(|s, t, f| if t <= s { (q[s, f] * q[t, f]).sum(f) } else { f64::NEG_INFINITY }.softmax(t).order(s, t));
    assert!(values(prec!(chop = e4m3 => weights().matmul(&v))).iter().all(|value| value.is_finite()));
    let coarse = values(prec!(chop = e2m1 => weights()));
    assert!(coarse[0] == 1.0 && (0..36).all(|at| at % 6 <= at / 6 || coarse[at] == 0.0), "{coarse:?}");
    let masked = tensor![1.0, f64::NEG_INFINITY];
    assert_eq!(
        prec!(chop = e4m3 => [masked.min(0), masked.logsumexp(0), masked.log_softmax(0).at(1)]).map(values),
        [[f64::NEG_INFINITY], [1.0], [f64::NEG_INFINITY]]
    );
}

#[test]
fn chopped_tensors_carry_their_chop() -> Result<()> {
    let (chop, plain) = (Chop::new(Format::E4M3), tensor![0.07, 0.06]);
    let mut x = tensor![1.01, 1.0].chopped(Format::E4M3)?;
    for result in [
        &x + &plain,
        x.at(..1),
        x.softmax(0),
        x.sort(0),
        cat((&x, &plain), 0),
        x.gt(0).select(&plain, &x),
        x.matmul(&x),
    ] {
        let result = result.eval()?;
        assert!(
            result.chop() == Some(chop) && values(&result).iter().all(|&value| chop.apply(value) == value),
            "{result}"
        );
    }
    // The plain operand enters as it is: rounded first, it would be 1.
    assert_eq!(values(tensor![1.06] - &x), [0.058_593_75; 2]);
    dims!(x[0] = 3.1)?;
    dims!(x += plain)?;
    assert_eq!((values(&x), x.chop()), (vec![3.0, 1.0], Some(chop)));
    let other = plain.chopped(Format::BF16)?;
    assert_error!((&x + &other).eval(), ChopMismatch, "e4m3", "bf16");
    assert_error!(prec!(chop = fp16 => x.exp().eval()), ChopMismatch, "e4m3", "fp16");
    assert_error!(x.copy_from(&other), ChopMismatch);
    assert_eq!(prec!(chop = fp16 => x.round_to(Format::E2M1).eval())?.chop(), None);
    assert_eq!(prec!(round = up => plain.chopped(Format::E2M1))?.chop(), Some(Chop::new(Format::E2M1).rounding(Up)));
    Ok(())
}

#[test]
fn a_write_forgets_that_a_tensor_was_rounded() -> Result<()> {
    let mut x = tensor![1.0, 1.0].round_to(Format::E4M3).eval()?;
    dims!(x[0] = 1.06)?;
    assert_eq!(values(prec!(chop = e4m3 => x.at(0) - x.at(1))), [0.0]);
    Ok(())
}

#[test]
fn flips_change_one_bit_of_some_results() -> Result<()> {
    let ones = Tensor::ones(40_000)?;
    let flipped = values(prec!(chop = e4m3, flip = 0.3, seed = 1 => &ones * 1));
    let share = |value: f64| flipped.iter().filter(|&&own| own == value).count() as f64 / 40_000.0;
    assert_close(vector([1.0, 1.125, 1.25, 1.5].map(share)), [0.7, 0.1, 0.1, 0.1], 0.01);
    assert_error!(Probability::new(1.5), Invalid);
    Ok(())
}

#[test]
fn scaled_formats_along_any_axes() -> Result<()> {
    let w = tensor![[1.0, -448.0], [0.3, 0.875]];
    assert_eq!(
        values(dims!(|o, k| w[o, k].quantize(Scaled::absmax(Format::E4M3), k).order(o, k))),
        [1.0, -448.0, 0.3125, 0.875]
    );
    assert_eq!(values(w.scales(Scaled::absmax(Format::E4M3), (0, 1)).scale), [1.0]);
    assert_eq!(
        values(w.quantize_with(Scaled::symmetric(3), 0, &Scales::new(tensor![0.5, 100.0]))),
        [1.0, -300.0, 0.5, 0.0]
    );
    let x = Tensor::from(uniform([70, 3], 5));
    let by_columns = (0..3).map(|column| x.at((.., column)).quantize(Scaled::MXFP4.block(16), 0)).collect::<Vec<_>>();
    assert_eq!(values(x.quantize(Scaled::MXFP4.block(16), 0)), values(stack(by_columns, 1)));
    assert_eq!(x.scales(Scaled::MXFP4, 0).scale.shape()?, [3, 3]);
    assert_error!(x.quantize(Scaled::affine(1), 0).eval(), Invalid);
    Ok(())
}

#[test]
fn formats_and_modes_parse_and_print() -> Result<()> {
    for name in ["fp64", "tf32", "e5m2fnuz", "e2m3", "q43", "float(6, 13)", "fixed(3, 5)"] {
        assert_eq!(name.parse::<Format>()?.to_string(), name);
    }
    let chop = Chop::new("float(6,13)".parse()?)
        .rounding(StochasticEven)
        .subnormals(false)
        .saturate(true)
        .flip(Probability::new(0.25)?);
    assert_eq!(chop.to_string().parse(), Ok(chop));
    assert_eq!(
        [Format::E4M3.min_normal(), Format::E4M3.min_subnormal(), Format::E4M3.unit_roundoff()],
        [1.0 / 64.0, 1.0 / 512.0, 1.0 / 16.0]
    );
    assert_error!("float(12, 3)".parse::<Format>(), Invalid, "2 to 11");
    assert_error!("nearest".parse::<Rounding>(), Invalid, "nearest_even");
    Ok(())
}

#[test]
fn a_stencil_rounds_its_operand_as_a_separate_step_would() -> Result<()> {
    let array = dimprec_tests::uniform([211, 190], 5);
    let tensor = Tensor::from(array.clone());
    let reversed = tensor.flip(0).eval()?;
    macro_rules! stencil {
        ($x:ident) => {
            dims!(|i, j| ($x[i + 0, j + 1] + $x[i + 2, j + 1] - $x[i + 1, j + 0] * $x[i + 1, j + 2]).order(i, j))
        };
    }
    for text in ["e4m3 up", "bf16", "fixed(4, 20) odd"] {
        let chop: Chop = text.parse()?;
        let by_steps = |x: &Tensor| {
            let rounded = x.round_to(chop).eval()?;
            prec!(chop = (chop) => stencil!(rounded))?.to_vec::<f64>()
        };
        assert_eq!(prec!(chop = (chop) => stencil!(array))?.to_vec::<f64>()?, by_steps(&tensor)?, "{chop}");
        assert_eq!(prec!(chop = (chop) => stencil!(tensor))?.to_vec::<f64>()?, by_steps(&tensor)?, "{chop}");
        assert_eq!(prec!(chop = (chop) => stencil!(reversed))?.to_vec::<f64>()?, by_steps(&reversed)?, "{chop}");
    }
    Ok(())
}
