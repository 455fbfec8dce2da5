//! Under a chop, the derivative of one operation is one operation: if it fits the format, it is rounded just once.

use dimprec::prelude::*;
use dimprec_tests::{uniform, values, vector};

use super::{Case, Failures, Loss, Way, in_each_way};

const FORMATS: [&str; 13] =
    ["fp64", "fp32", "tf32", "bf16", "fp16", "e5m2", "q43", "e4m3", "e5m2fnuz", "e4m3fnuz", "e3m2", "e2m3", "e2m1"];
/// The error allowed to arithmetic in the working type, in units of its roundoff.
const WORKING_ERROR: f64 = 64.0;
const WIDE_ROW: usize = 4096;

const UNARY: &[Case] = cases! { |x, y|
    -x; x.abs(); x.relu(); x.square(); x.recip(); x.sqrt(); x.rsqrt(); x.pow(3); x.pow(-0.5); x.clamp(-1, 2);
    x.exp(); x.exp2(); x.expm1(); x.ln(); x.log2(); x.log10(); x.ln_1p(); x.erf(); x.sigmoid();
    x.sin(); x.cos(); x.tan(); x.asin(); x.acos(); x.atan();
    x.sinh(); x.cosh(); x.tanh(); x.asinh(); x.acosh(); x.atanh();
};

const BINARY: &[Case] = cases! { |x, y|
    x + y; y - x; x * y; x / y; y / x; x % y; x.mul_add(y, y); y.mul_add(y, x); x.pow(y); y.pow(x);
    x.maximum(y); x.minimum(y); x.atan2(y); y.atan2(x); x.hypot(y);
};

const OF_ROWS: &[Case] = cases! { |x, y|
    x.sum(0); x.mean(0); x.max(0); x.min(0); x.var(0, 0); x.var(0, 1); x.std(0, 0); x.std(0, 1); x.norm(0);
    x.logsumexp(0); x.softmax(0).at(0); x.log_softmax(0).at(0); x.cumsum(0).at(-1);
};

/// A format, and the type that its operations work in.
#[derive(Clone, Copy)]
struct Arithmetic {
    format: Format,
    dtype: DType,
}

fn arithmetics() -> Vec<Arithmetic> {
    let mut all = Vec::new();
    for format in FORMATS.map(|name| name.parse::<Format>().unwrap()) {
        all.push(Arithmetic { format, dtype: DType::F64 });
        // Functions in `F32` are themselves a few steps of fp32 from the truth.
        if format.unit_roundoff() > Format::FP32.unit_roundoff() {
            all.push(Arithmetic { format, dtype: DType::F32 });
        }
    }
    all
}

impl Arithmetic {
    /// Operands in the working type, and the same rounded to the format, in `F64`.
    fn operands(self, numbers: impl IntoIterator<Item = f64>) -> (Tensor, Tensor) {
        let given = vector(numbers).to(self.dtype).eval().unwrap();
        let rounded = given.to(DType::F64).round_to(self.format).eval().unwrap();
        (given, rounded)
    }

    /// Zero, both ends of the range and ordinary numbers, some of them off the format's grid.
    fn points(self) -> Vec<f64> {
        let (format, max) = (self.format, self.format.max());
        let ends =
            [format.min_subnormal(), format.min_normal(), format.min_normal().sqrt(), max.sqrt(), max / 2.0, max];
        let magnitudes = [0.3, 0.5, 0.9, 1.0, 1.3, 2.0, 5.0, 10.0, 40.0].into_iter().filter(|&x| x < max).chain(ends);
        magnitudes.flat_map(|x| [x, -x]).chain([0.0]).collect()
    }

    /// Whether `got` is right, if the exact derivative `want` fits. The working type's error is relative to `scale`.
    fn accepts(self, got: f64, want: f64, scale: f64) -> bool {
        if !want.is_finite() || want.abs() > self.format.max() {
            return true;
        }
        let working = if self.dtype == DType::F32 { Format::FP32 } else { Format::FP64 };
        let binade = f64::from_bits(want.to_bits() & f64::INFINITY.to_bits()).max(self.format.min_normal());
        let step = 2.0 * self.format.unit_roundoff() * binade;
        let is_in_format = got.is_finite() && Chop::new(self.format).apply(got) == got;
        is_in_format && (got - want).abs() <= step + WORKING_ERROR * working.unit_roundoff() * scale
    }

    fn name(self, case: &Case) -> String {
        format!("`{}` under {} in {}", case.name, self.format, self.dtype)
    }
}

/// The derivative in `x` of each entry of an elementwise function.
fn diagonal(way: Way, case: &Case, x: &Tensor, y: &Tensor) -> Vec<f64> {
    if way != Way::Tangent {
        return way.gradient(&|x| (case.function)(x, &y.expr()).sum(0), x);
    }
    let (variable, ones) = (x.variable(), x.dtype().ones(x.shape()).unwrap());
    values((case.function)(&variable, &y.expr()).tangent(&variable, ones.expr()))
}

fn elementwise(way: Way) {
    let mut failures = Failures::default();
    for arithmetic in arithmetics() {
        let (points, format) = (arithmetic.points(), arithmetic.format);
        for (cases, seconds) in [(UNARY, &[1.0][..]), (BINARY, &points[..])] {
            let (x, exact_x) = arithmetic.operands(seconds.iter().flat_map(|_| points.clone()));
            let (y, exact_y) = arithmetic.operands(seconds.iter().flat_map(|&y| vec![y; points.len()]));
            for case in cases {
                let value = values((case.function)(&exact_x.expr(), &exact_y.expr()));
                let want = diagonal(Way::Grad, case, &exact_x, &exact_y);
                let got = prec!(chop = (format) => diagonal(way, case, &x, &y));
                // Outside its domain a function has no derivative.
                let is_right = |at: usize| value[at].is_nan() || arithmetic.accepts(got[at], want[at], want[at].abs());
                if let Some(at) = (0..want.len()).find(|&at| !is_right(at)) {
                    let (name, x, y, got, want) =
                        (arithmetic.name(case), values(&x)[at], values(&y)[at], got[at], want[at]);
                    failures.0.push(format!("{name}, at x = {x:e} and y = {y:e}: {got:e}, not {want:e}"));
                }
            }
        }
    }
    failures.assert_none();
}

in_each_way!(elementwise);

fn rows_of(format: Format, len: usize) -> [(&'static str, Vec<f64>); 8] {
    let (max, least, noise) = (format.max(), format.min_subnormal(), uniform(len, 1));
    let row = |entry: &dyn Fn(usize) -> f64| (0..len).map(entry).collect();
    [
        ("zeros", vec![0.0; len]),
        ("ties", vec![1.5; len]),
        ("noise", row(&|at| 3.0 * noise[at])),
        ("one that stands out", row(&|at| if at == 1 { 6.0 } else { -1.0 })),
        ("the largest", vec![max; len]),
        ("the largest of both signs", row(&|at| if at % 2 == 0 { max } else { -max })),
        ("large noise", row(&|at| max * noise[at])),
        ("the smallest", row(&|at| least * (at % 3) as f64)),
    ]
}

fn rows(way: Way) {
    let mut failures = Failures::default();
    for (arithmetic, len) in arithmetics().into_iter().flat_map(|own| [(own, 4), (own, WIDE_ROW)]) {
        let format = arithmetic.format;
        let positions = if way == Way::Tangent { vec![0, 1, len - 1] } else { Vec::from_iter(0..len) };
        for (row, numbers) in rows_of(format, len) {
            let (x, exact_x) = arithmetic.operands(numbers);
            for case in OF_ROWS {
                let loss = |x: &Expr| (case.function)(x, x);
                let want = Way::Grad.gradient(&loss, &exact_x);
                let got = prec!(chop = (format) => way.entries(&loss, &x, &positions));
                // An entry may be the small difference of numbers as large as the others.
                let scale = want.iter().fold(0.0, |scale, entry| entry.abs().max(scale));
                let mut entries = positions.iter().zip(got).map(|(&at, got)| (at, got, want[at]));
                if let Some((at, got, want)) = entries.find(|&(_, got, want)| !arithmetic.accepts(got, want, scale)) {
                    failures
                        .0
                        .push(format!("{}, entry {at} of {len} ({row}): {got:e}, not {want:e}", arithmetic.name(case)));
                }
            }
        }
    }
    failures.assert_none();
}

in_each_way!(rows);

/// The tables above take the `F64` derivative as the truth, so these pin it where its usual formulas fail.
fn the_ends_of_f64(way: Way) {
    let cases: [(Loss, [f64; 2], [f64; 2]); 8] = [
        (&|x| x.norm(0), [3e300, -4e300], [0.6, -0.8]),
        (&|x| x.norm(0), [3e-300, -4e-300], [0.6, -0.8]),
        (&|x| x.std(0, 0), [-1e300, 1e300], [-0.5, 0.5]),
        (&|x| x.std(0, 0), [-1e-300, 1e-300], [-0.5, 0.5]),
        (&|x| x.logsumexp(0), [1e300, 1e300], [0.5, 0.5]),
        (&|x| x.at(0).hypot(x.at(1)), [3e300, 4e300], [0.6, 0.8]),
        (&|x| x.at(0).atan2(x.at(1)), [1e200, 1e200], [5e-201, -5e-201]),
        (&|x| x.at(0) / x.at(1), [1e200, 1e200], [1e-200, -1e-200]),
    ];
    for (number, (loss, at, want)) in cases.into_iter().enumerate() {
        let got = way.gradient(loss, &vector(at));
        assert!(got.iter().zip(want).all(|(got, want)| (got / want - 1.0).abs() < 1e-12), "case {number}: {got:?}");
    }
}

in_each_way!(the_ends_of_f64);

fn nothing_inside_an_operation_overflows(way: Way) {
    let zeros = Tensor::zeros(512).unwrap();
    let cross_entropy = prec!(chop = e4m3 => way.entries(&|x| -x.log_softmax(0).at(0), &zeros, &[0, 1, 511]));
    assert_eq!(cross_entropy, [-1.0, 1.0 / 512.0, 1.0 / 512.0]);
    let gelu = |x: &Expr| (x * 0.5 * ((x * std::f64::consts::FRAC_1_SQRT_2).erf() + 1)).sum(0);
    assert_eq!(prec!(chop = e4m3 => way.gradient(&gelu, &tensor![40.0])), [1.0]);
}

in_each_way!(nothing_inside_an_operation_overflows);

#[test]
fn the_sums_that_a_gradient_adds_obey_accumulate() -> Result<()> {
    let (ids, ones) = (DType::I64.zeros(5000)?, Tensor::ones(5000)?);
    let losses: [Loss; 4] = [
        &|x| expr!(|t| (x[ids[t]] * ones[t]).sum(t)),
        &|x| expr!(|t| (x[0] * ones[t]).sum(t)),
        &|x| expr!(|t| (x[clamp(t)] * ones[t]).sum(t)),
        &|x| ones.reshape([-1, 1]).matmul(x).sum(0),
    ];
    for (number, loss) in losses.into_iter().enumerate() {
        for way in [Way::Grad, Way::Gradient] {
            assert_eq!(way.gradient(loss, &tensor![1.0]), [5000.0], "loss {number} by {way:?}");
            assert_eq!(
                prec!(accumulate = fp16 => way.gradient(loss, &tensor![1.0])),
                [2048.0],
                "loss {number} by {way:?}"
            );
            assert_eq!(prec!(chop = bf16 => way.gradient(loss, &tensor![1.0])), [4992.0], "loss {number} by {way:?}");
        }
    }
    Ok(())
}

#[test]
fn the_gradient_of_a_half_precision_value_has_its_type() -> Result<()> {
    let through = |dtype: DType| move |x: &Expr| (x.to(dtype).to(DType::F32) * 2f64.powi(-30)).sum(0);
    for way in [Way::Grad, Way::Gradient] {
        assert_eq!(way.gradient(&through(DType::F16), &tensor![1.0]), [0.0]);
        assert_eq!(way.gradient(&through(DType::BF16), &tensor![1.0]), [2f64.powi(-30)]);
    }
    for dtype in [DType::F16, DType::BF16] {
        let x = dtype.ones(2)?.variable();
        assert_eq!(x.to(DType::F64).exp().sum(0).gradient(&x).dtype()?, dtype);
    }
    Ok(())
}

#[test]
fn a_gradient_runs_under_the_scope_around_its_call() {
    let x = vector([3.0]).variable();
    let (plain, chopped) = (x.ln().sum(0), prec!(chop = e4m3 => x.ln().sum(0)));
    let rounded = prec!(chop = e4m3 => plain.gradient(&x));
    assert_eq!(values(rounded), [Chop::new(Format::E4M3).apply(1.0 / 3.0)]);
    let unrounded = chopped.gradient(&x);
    assert_eq!(prec!(chop = e4m3 => values(unrounded)), [1.0 / 3.0]);
}
