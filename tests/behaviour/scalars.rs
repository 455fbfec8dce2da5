//! `Real` and `Chop`'s arithmetic on plain floats, against tensors.

use dimprec::num_traits::Float;
use dimprec::prelude::*;
use dimprec_tests::{is_same, values, vector};
use fastrand::Rng;

type Operation = (&'static str, fn([Real; 3]) -> Real, fn(&[Tensor; 3]) -> Expr);

const OPERATIONS: [Operation; 15] = [
    ("+", |[a, b, _]| a + b, |[a, b, _]| a + b),
    ("-", |[a, b, _]| a - b, |[a, b, _]| a - b),
    ("*", |[a, b, _]| a * b, |[a, b, _]| a * b),
    ("/", |[a, b, _]| a / b, |[a, b, _]| a / b),
    ("constant", |[a, ..]| 0.1 * a, |[a, ..]| 0.1 * a),
    ("neg", |[a, ..]| -a, |[a, ..]| -a),
    ("sqrt", |[a, ..]| a.sqrt(), |[a, ..]| a.sqrt()),
    ("mul_add", |[a, b, c]| a.mul_add(b, c), |[a, b, c]| a.mul_add(b, c)),
    ("recip", |[a, ..]| a.recip(), |[a, ..]| a.recip()),
    ("floor", |[a, ..]| a.floor(), |[a, ..]| a.floor()),
    ("exp", |[a, ..]| a.exp(), |[a, ..]| a.exp()),
    ("cos", |[a, ..]| a.cos(), |[a, ..]| a.cos()),
    ("ln", |[a, ..]| a.ln(), |[a, ..]| a.ln()),
    ("hypot", |[a, b, _]| a.hypot(b), |[a, b, _]| a.hypot(b)),
    ("powi", |[a, ..]| a.powi(3), |[a, ..]| a.pow(3)),
];

fn operand(random: &mut Rng) -> f64 {
    let digits = if random.bool() { random.f64() } else { f64::from(random.u8(..17)) / 8.0 };
    let scale = [1.0, 1.0, -1.0, 1e-3, -2f64.powi(-14), 300.0, 1e-40, 1e30, f64::INFINITY][random.usize(..9)];
    digits * scale
}

#[test]
fn each_operation_rounds_as_a_tensor_does() -> Result<()> {
    let formats = [
        "fp16",
        "bf16",
        "e4m3 saturate",
        "fp32 no_subnormals",
        "float(11, 40)",
        "fixed(8, 8)",
        "binary8p3ue",
        "posit(16, 1)",
    ];
    let random = &mut Rng::with_seed(1);
    for (format, mode) in formats
        .iter()
        .flat_map(|format| ["nearest_even", "nearest_away", "up", "down", "odd"].map(|mode| (format, mode)))
    {
        let chop: Chop = format!("{format} {mode}").parse()?;
        let cases: Vec<[f64; 3]> = (0..150).map(|_| [(); 3].map(|()| operand(random))).collect();
        let tensors = [0, 1, 2].map(|position| vector(cases.iter().map(|case| case[position])));
        for (name, scalar, tensor) in OPERATIONS {
            for (case, want) in cases.iter().zip(values(prec!(chop = (chop) => tensor(&tensors)))) {
                let operands = case.map(Real::from);
                let got = prec!(chop = (chop) => scalar(operands)).get();
                assert!(is_same(got, want), "{name} of {case:?} in {chop} is {got:e}, not {want:e}");
            }
        }
    }
    Ok(())
}

#[test]
fn generic_code_obeys_the_scope() {
    let product = || Complex::new(Real::from(1.1), Real::from(2.3)) * Complex::new(Real::from(0.7), Real::from(-1.9));
    let plain = Complex::new(1.1, 2.3) * Complex::new(0.7, -1.9);
    assert_eq!((product().re.get(), product().im.get()), (plain.re, plain.im));
    // 1.125 x 0.6875 is 0.75 and 2.25 x 1.875 is 4, and their sum of 4.75 is a tie.
    assert_eq!(prec!(chop = e4m3 => product()).re.get(), 5.0);
    assert_eq!(prec!(chop = fp16 => [Real::epsilon(), Real::max_value()]).map(Real::get), [2f64.powi(-10), 65504.0]);
    assert_eq!(prec!(chop = bf16 => (0..1000).map(|_| Real::from(1)).sum::<Real>()).get(), 256.0);
    assert_eq!(prec!(chop = e4m3, constants = rounded => Real::from(3.0) * 1.07).get(), 3.5);
}

#[test]
fn stochastic_scalars_are_right_on_average_and_follow_the_seed() {
    let total = || (0..4000).fold(Real::from(1.0), |total, _| total + 1e-3).get();
    let run = |seed: u64| prec!(chop = bf16, round = stochastic, seed = seed => total());
    assert!(((0..20).map(run).sum::<f64>() / 20.0 - 5.0).abs() < 0.2);
    assert!(run(1) == run(1) && (2..9).any(|seed| run(seed) != run(1)));
}

#[test]
fn a_chop_rounds_the_exact_result_of_plain_floats() {
    let (up, half) = (Chop::new(Format::FP32).rounding(Rounding::Up), Chop::new(Format::FP16));
    assert_eq!(up.add(1.0f32, 1e-30), 1.0f32.next_up());
    assert_eq!((up.sub(1.0, 1e-30), up.mul(3.0, 0.5), up.div(1.0f32, 3.0)), (1.0, 1.5, 0.333_333_34));
    assert_eq!(up.sqrt(2.0f32), std::f32::consts::SQRT_2.next_up());
    // In `f64` the sum would be the tie itself.
    assert_eq!(half.mul_add(2049.0, 1.0, 1e-20), 2050.0);
}

#[test]
fn inverse_hyperbolic_functions_keep_their_digits_near_one() -> Result<()> {
    for steps in 1..200 {
        let gap = f64::from(steps) * 2f64.powi(-38);
        prec!(chop = float(11, 40) => {
            let (above, within) = (Tensor::from(vec![1.0 + gap]), Tensor::from(vec![gap - 1.0]));
            assert_eq!(Real::from(1.0 + gap).acosh().get(), above.acosh().eval()?.item::<f64>()?);
            assert_eq!(Real::from(gap - 1.0).atanh().get(), within.atanh().eval()?.item::<f64>()?);
        });
    }
    Ok(())
}
