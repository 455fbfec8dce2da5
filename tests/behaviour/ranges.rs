//! Nothing overflows or underflows on the way to a value or a derivative that fits, and no length is too long.

use dimprec::prelude::*;
use dimprec_tests::{values, vector};

use crate::rules::{Named, gradient};

const TYPES: [(DType, Format); 2] = [(DType::F32, Format::FP32), (DType::F64, Format::FP64)];
/// Integers below 8, so that they are exact at every scale. No inexact scale puts one of them near a tie.
const ROWS: [[f64; 4]; 2] = [[-5.0, 7.0, 3.0, 4.0], [7.0, 7.0, 4.0, 3.0]];
/// The error allowed, in units of roundoff of the largest result.
const ROUNDOFFS: f64 = 64.0;
/// The further error allowed among the subnormal numbers, in steps.
const STEPS: f64 = 4.0;

/// The exponents of the smallest value of `format`, and of its largest.
fn exponents(format: Format) -> (i32, i32) {
    (libm::ilogb(format.min_subnormal()), libm::ilogb(format.max()))
}

/// The powers of two that take a row, its square, its cube or their reciprocals near an end of the range.
fn scales(format: Format) -> Vec<i32> {
    let (bottom, top) = exponents(format);
    let ends = [bottom, libm::ilogb(format.min_normal()), top, -bottom];
    let mut scales = Vec::new();
    for power in 1..=4 {
        for end in ends {
            scales
                .extend((-5..=2).map(|offset| end / power + offset).filter(|scale| (bottom..=top - 2).contains(scale)));
        }
    }
    scales
}

fn scaled(row: &[f64], exponent: i32) -> Vec<f64> {
    row.iter().map(|&x| libm::scalbn(x, exponent)).collect()
}

/// Asserts that `got` is `want`, unless that is past the range.
#[track_caller]
fn assert_near(got: &[f64], want: &[f64], format: Format, case: &str) {
    let largest = want.iter().fold(0.0, |largest: f64, x| largest.max(x.abs()));
    let tolerance = ROUNDOFFS * format.unit_roundoff() * largest + STEPS * format.min_subnormal();
    let is_near = got.len() == want.len() && got.iter().zip(want).all(|(got, want)| (got - want).abs() <= tolerance);
    assert!(is_near || largest > format.max(), "{case} is {got:?}, not {want:?}");
}

/// Calls `check` with each row, and the same as a tensor at each scale.
fn for_each_scale(check: impl Fn(&Tensor, &Tensor, i32, Format, &str)) {
    for (dtype, format) in TYPES {
        for row in ROWS {
            for scale in scales(format) {
                let x = vector(scaled(&row, scale)).to(dtype).eval().unwrap();
                check(&vector(row), &x, scale, format, &format!("{row:?} × 2^{scale} in {dtype}"));
            }
        }
    }
}

/// `apply(2^k x)` must be `2^(degree k) apply(x)`.
fn assert_values_scale(name: &str, degree: i32, apply: impl Fn(&Expr) -> Expr) {
    for_each_scale(|row, x, scale, format, case| {
        let want = scaled(&values(apply(&row.expr())), degree * scale);
        assert_near(&values(apply(&x.expr())), &want, format, &format!("{name} of {case}"));
    });
}

/// The gradient of such a function has one degree less.
fn assert_gradients_scale(name: &str, degree: i32, apply: impl Fn(&Expr) -> Expr) {
    for_each_scale(|row, x, scale, format, case| {
        let loss = |x: &Expr| apply(x).sum(..);
        let want = scaled(&gradient(row, loss), (degree - 1) * scale);
        assert_near(&gradient(x, loss), &want, format, &format!("the gradient of {name} of {case}"));
    });
}

/// Each with its degree.
const STATISTICS: [(Named, i32); 7] = [
    (("mean", |x| x.mean(0)), 1),
    (("var", |x| x.var(0, 0)), 2),
    (("sample var", |x| x.var(0, 1)), 2),
    (("std", |x| x.std(0, 0)), 1),
    (("sample std", |x| x.std(0, 1)), 1),
    (("norm", |x| x.norm(0)), 1),
    (("hypot", |x| x.at(0).hypot(x.at(1))), 1),
];

const COMPLEX: [(Named, i32); 11] = [
    (("mean", |x| both_parts(pairs(x).mean(0))), 1),
    (("var", |x| pairs(x).var(0, 0)), 2),
    (("std", |x| pairs(x).std(0, 0)), 1),
    (("norm", |x| pairs(x).norm(0)), 1),
    (("abs", |x| pairs(x).at(0).abs()), 1),
    (("sign", |x| both_parts(pairs(x).at(0).sign())), 0),
    (("pow(2)", |x| both_parts(pairs(x).at(0).pow(2))), 2),
    (("pow(3)", |x| both_parts(pairs(x).at(0).pow(3))), 3),
    (("pow(-1)", |x| both_parts(pairs(x).at(0).pow(-1))), -1),
    (("pow(-2)", |x| both_parts(pairs(x).at(0).pow(-2))), -2),
    (("pow(-3)", |x| both_parts(pairs(x).at(0).pow(-3))), -3),
];

/// A row of four as two complex numbers.
fn pairs(x: &Expr) -> Expr {
    complex(x.at(..2), x.at(2..))
}

fn both_parts(z: Expr) -> Expr {
    stack((z.re(), z.im()), 0)
}

#[test]
fn statistics_at_both_ends() {
    assert_near(&values(tensor![-3e19, 3e19].std(0, 0)), &[3e19], Format::FP32, "std");
    for ((name, apply), degree) in STATISTICS {
        assert_values_scale(name, degree, apply);
    }
}

#[test]
fn gradients_of_statistics_at_both_ends() {
    for ((name, apply), degree) in STATISTICS {
        assert_gradients_scale(name, degree, apply);
    }
}

#[test]
fn statistics_of_long_rows_at_both_ends() -> Result<()> {
    const LEN: usize = 4096;
    for (dtype, format) in TYPES {
        for size in [format.max() / 128.0, format.min_normal() / 1024.0] {
            let (equal, signs) = (dtype.full(LEN, size)?, vector([size, -size].repeat(LEN / 2)).to(dtype));
            let got = [equal.mean(0), signs.std(0, 0), equal.norm(0) / 64].map(values).concat();
            assert_near(&got, &[size; 3], format, &format!("mean, std and norm of {dtype}"));
        }
    }
    Ok(())
}

#[test]
fn complex_operations_at_both_ends() {
    for ((name, apply), degree) in COMPLEX {
        assert_values_scale(name, degree, apply);
    }
}

#[test]
fn gradients_of_complex_operations_at_both_ends() {
    for ((name, apply), degree) in COMPLEX {
        assert_gradients_scale(name, degree, apply);
    }
}

#[test]
fn high_complex_powers() {
    // In each case the power of the opposite sign is past the range.
    let cases = [(TYPES[0], [10.0, 3.0], -40), (TYPES[0], [2.0, 1.5], -99), (TYPES[1], [4e7, 4e7], -40)];
    for ((dtype, format), [re, im], power) in cases {
        let want = Complex::new(re, im).inv().powi(-power);
        let got = values(both_parts(complex(vector([re]).to(dtype), im).pow(power)));
        assert_near(&got, &[want.re, want.im], format, &format!("({re} + {im}i)^{power} of {dtype}"));
    }
}

/// The schemes whose scale is a number of the working type, and so has no range of its own.
fn free_schemes() -> Vec<Scaled> {
    let absmax = [Format::BF16, Format::FP16, Format::FP32, Format::E4M3, Format::E2M1].map(Scaled::absmax);
    absmax
        .into_iter()
        .chain([Scaled::symmetric(4), Scaled::symmetric(32), Scaled::affine(8), Scaled::affine(8).block(3)])
        .collect()
}

/// The others. Each scale is within its range for rows from 2^-110 to the top of `F32`.
const BLOCK_SCHEMES: [Scaled; 7] = [
    Scaled::MXFP8_E4M3,
    Scaled::MXFP8_E5M2,
    Scaled::MXFP6_E3M2,
    Scaled::MXFP6_E2M3,
    Scaled::MXFP4,
    Scaled::MXINT8,
    Scaled::NVFP4,
];

#[test]
fn quantize_with_a_free_scale_at_both_ends() {
    let got = values(tensor![7e-7].quantize(Scaled::absmax(Format::BF16), 0));
    assert_near(&got, &[7e-7], Format::FP32, "absmax");
    for scheme in free_schemes() {
        assert_values_scale(&scheme.to_string(), 1, |x| x.quantize(scheme, 0));
        for (dtype, format) in TYPES {
            for end in [format.max(), format.min_subnormal()] {
                let got = values(vector([end]).to(dtype).quantize(scheme, 0));
                assert!(got[0] > 0.0, "{scheme} of {end:e} is {got:?}");
                assert_near(&got, &[end], format, &format!("{scheme} of {end:e}"));
            }
        }
    }
}

#[test]
fn quantize_with_a_block_scale_at_both_ends() {
    let held = -110..=exponents(Format::FP32).1 - 2;
    for_each_scale(|row, x, scale, format, case| {
        for scheme in BLOCK_SCHEMES {
            let (got, case) = (values(x.quantize(scheme, 0)), format!("{scheme} of {case}"));
            if held.contains(&scale) {
                assert_near(&got, &scaled(&values(row.quantize(scheme, 0)), scale), format, &case);
            } else if scale < 0 {
                // The scale stops at its least value, so the codes shrink.
                assert!(got.iter().all(|y| y.abs() <= libm::scalbn(16.0, scale)), "{case} is {got:?}");
            }
        }
        let got = values(x.quantize(Scaled::NVFP4_ONE_LEVEL, 0));
        assert!(got.iter().all(|y| y.is_finite()), "one level of {case} is {got:?}");
    });
}

#[test]
fn gradients_of_quantize_at_both_ends() {
    for scheme in free_schemes().into_iter().chain(BLOCK_SCHEMES).chain([Scaled::NVFP4_ONE_LEVEL]) {
        for_each_scale(|_, x, _, _, case| {
            assert_eq!(gradient(x, |x| x.quantize(scheme, 0).sum(0)), [1.0; 4], "{scheme} of {case}");
        });
    }
}

#[test]
fn a_chain_of_300_000_gathers_gives_an_answer() {
    const LINKS: usize = 300_000;
    let (start, rotation) = (tensor![0, 1, 2, 3, 4, 5, 6], tensor![1, 2, 3, 4, 5, 6, 0]);
    let want: Vec<f64> = (0..7).map(|k| ((k + LINKS) % 7 + 1) as f64).collect();
    let (mut gathered, mut as_index) = (start.to(DType::F32), start.expr());
    for _ in 0..LINKS {
        gathered = gathered.at(&rotation);
        as_index = rotation.at(&as_index);
    }
    assert_eq!(values(&gathered + 1), want);
    assert_eq!(values(as_index + 1), want);
    // Operands are compared to see whether they share their draws.
    let differences = prec!(chop = e4m3, round = stochastic => gathered.at(&rotation) - gathered.at(&rotation));
    assert_eq!(values(differences), [0.0; 7]);
}

#[test]
fn linspace_is_symmetric_about_an_exact_middle() -> Result<()> {
    for dtype in [DType::F16, DType::F32, DType::F64] {
        for count in [2, 3, 7, 50, 99, 1001] {
            for end in [1.0, 0.3, -7.0] {
                let x = values(dtype.linspace(-end, end, count)?);
                let mirrored: Vec<f64> = x.iter().rev().map(|x| -x).collect();
                assert_eq!(x, mirrored, "{count} values of {dtype} up to {end}");
            }
        }
    }
    assert_eq!(values(Tensor::linspace(-1, 1, 99)?)[49], 0.0);
    assert_eq!(values(DType::F64.linspace(0, 1, 99)?)[49], 0.5);
    assert_eq!(values(DType::F64.logspace(-1, 1, 99)?)[49], 1.0);
    Ok(())
}

#[test]
fn linspace_is_monotonic_between_exact_ends() -> Result<()> {
    let ends = [
        (0.1, 0.7),
        (-1e-3, 1e9),
        (0.1, 0.1),
        (1.0, 1.0 + 5.0 * f64::EPSILON),
        (f64::MIN, f64::MAX),
        (f64::MAX / 2.0, f64::MAX),
        (0.0, 7.0 * Format::FP64.min_subnormal()),
    ];
    for (low, high) in ends {
        for count in [2, 3, 10, 99, 1000] {
            let (rising, mut falling) =
                (values(DType::F64.linspace(low, high, count)?), values(DType::F64.linspace(high, low, count)?));
            falling.reverse();
            for x in [rising, falling] {
                assert!(
                    x[0] == low && x[count - 1] == high && x.is_sorted(),
                    "{count} from {low:e} to {high:e}: {x:?}"
                );
            }
        }
    }
    Ok(())
}
