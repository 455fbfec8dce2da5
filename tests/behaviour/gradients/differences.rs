//! First and second derivatives of every operation against central differences, in `F64` and `C128`.

use dimprec::num_complex::Complex64;
use dimprec::prelude::*;
use dimprec_tests::{assert_close, assert_error, uniform, values, vector};

use super::operations::*;
use super::{Case, Failures, slope, unit};

const SHAPE: [usize; 2] = [3, 4];
const REAL_OR_COMPLEX: [&[Case]; 6] =
    [ARITHMETIC, FUNCTIONS, REDUCTIONS_AND_SCANS, STRUCTURE, GATHERS_AND_WINDOWS, CONTRACTIONS];

/// Seeded values whose parts are from -1 to 1.
fn random(dtype: DType, shape: &[usize], seed: u64) -> Tensor {
    let [re, im] = [seed, seed + 100].map(|seed| Tensor::from(uniform(shape, seed)));
    if dtype.is_complex() { complex(re, im).eval().unwrap() } else { re }
}

fn operands(dtype: DType) -> [Tensor; 2] {
    let x = [0.31, -0.72, 0.58, -0.23, -0.44, 0.87, 0.19, 0.66, 0.79, -0.36, -0.61, 0.47];
    let y = [0.53, 0.27, 0.83, 0.41, 0.69, 0.34, 0.76, 0.21, 0.63, 0.92, 0.38, 0.56];
    [(x, 1), (y, 2)].map(|(re, seed)| {
        let re = vector(re).reshape(SHAPE);
        let whole = if dtype.is_complex() { complex(re, random(DType::F64, &SHAPE, seed) / 2) } else { re };
        whole.eval().unwrap()
    })
}

/// The real inner product, under which `dL/dre + i dL/dim` is the gradient.
fn dot(a: impl dimprec::convert::IntoExpr, b: &Expr) -> Expr {
    (a.into_expr().conj() * b).re().sum(..)
}

/// A function at a point.
struct Trial {
    case: &'static Case,
    point: [Tensor; 2],
}

/// Each operation that takes operands of this type.
fn trials(dtype: DType) -> Vec<Trial> {
    let [x, y] = operands(dtype);
    let real_only = if dtype.is_complex() { &[] } else { REAL_ONLY };
    let cases = REAL_OR_COMPLEX.into_iter().flatten().chain(real_only);
    let mut trials: Vec<Trial> = cases.map(|case| Trial { case, point: [x.clone(), y.clone()] }).collect();
    // Rows and columns with no zero, one and two, and then a row with three.
    for kept in [tensor![[1, 1, 1, 1], [1, 0, 1, 1], [0, 0, 1, 1]], tensor![[0, 1, 0, 0], [1, 1, 1, 0], [1, 1, 1, 1]]] {
        trials.extend(AT_ZEROS.iter().map(|case| Trial { case, point: [(&x * &kept).eval().unwrap(), y.clone()] }));
    }
    trials
}

impl Trial {
    fn name(&self, what: &str, operand: usize) -> String {
        format!("{what} of `{}` in {}", self.case.name, ["x", "y"][operand])
    }

    fn value(&self, [x, y]: &[Expr; 2]) -> Expr {
        (self.case.function)(x, y)
    }

    /// It weighs each result differently, and is curved even where the operation is linear.
    fn loss(&self, operands: &[Expr; 2]) -> Expr {
        let value = self.value(operands);
        let weights = random(value.dtype().unwrap(), &value.shape().unwrap(), 3);
        dot(weights, &value) + dot(&value, &value) / 2
    }

    fn variables(&self) -> [Expr; 2] {
        self.point.each_ref().map(|operand| operand.variable())
    }

    fn direction(&self, operand: usize) -> Expr {
        random(self.point[operand].dtype(), &SHAPE, 4 + operand as u64).expr()
    }

    /// The point, with one operand moved.
    fn moved(&self, operand: usize, shift: Expr) -> [Expr; 2] {
        let mut moved = self.point.each_ref().map(Expr::from);
        moved[operand] = (&moved[operand] + shift).eval().unwrap().expr();
        moved
    }

    fn gradient_by_differences(&self, operand: usize) -> Expr {
        let own = &self.point[operand];
        let along = |part: Expr| {
            let entry = |at: usize| slope(|shift| self.loss(&self.moved(operand, unit(own, at) * &part * shift)));
            stack((0..own.len()).map(entry).collect::<Vec<_>>(), 0).reshape(SHAPE)
        };
        let re = along(1.0.into_expr());
        if own.dtype().is_complex() { complex(re, along(Complex64::I.into_expr())) } else { re }
    }

    /// How the gradient in `operand` changes as both operands move in their directions.
    fn hessian_product_by_differences(&self, operand: usize) -> Tensor {
        slope(|shift| {
            let moved = [0, 1].map(|k| (&self.point[k] + self.direction(k) * shift).eval().unwrap().variable());
            self.loss(&moved).gradient(&moved[operand])
        })
    }
}

/// Calls `check` on each operation, real and complex.
fn for_each_trial(check: impl Fn(&Trial, &mut Failures)) {
    let mut failures = Failures::default();
    for dtype in [DType::F64, DType::C128] {
        let earlier = failures.0.len();
        trials(dtype).iter().for_each(|trial| check(trial, &mut failures));
        failures.0[earlier..].iter_mut().for_each(|failure| *failure = format!("{dtype}: {failure}"));
    }
    failures.assert_none();
}

#[test]
fn gradients() {
    for_each_trial(|trial, failures| {
        let variables = trial.variables();
        for (k, got) in trial.loss(&variables).gradients(variables.each_ref()).into_iter().enumerate() {
            failures.compare(&trial.name("the gradient", k), got, trial.gradient_by_differences(k));
        }
    });
}

#[test]
fn tangents() {
    for_each_trial(|trial, failures| {
        let variables = trial.variables();
        for (k, variable) in variables.iter().enumerate() {
            let want = slope(|shift| trial.value(&trial.moved(k, trial.direction(k) * shift)));
            let got = trial.value(&variables).tangent(variable, trial.direction(k));
            failures.compare(&trial.name("the tangent", k), got, want);
        }
    });
}

#[test]
fn second_derivatives() {
    for_each_trial(|trial, failures| {
        let (variables, [u, v]) = (trial.variables(), [0, 1].map(|k| trial.direction(k)));
        let ([x, y], loss) = (&variables, trial.loss(&variables));
        let gradients = loss.gradients([x, y]);
        let backward_twice = (dot(&u, &gradients[0]) + dot(&v, &gradients[1])).gradients([x, y]);
        let forward_first = (loss.tangent(x, &u) + loss.tangent(y, &v)).gradients([x, y]);
        for k in 0..2 {
            let want = trial.hessian_product_by_differences(k);
            let backward_first = gradients[k].tangent(x, &u) + gradients[k].tangent(y, &v);
            failures.compare(&trial.name("the gradient of the gradient", k), &backward_twice[k], &want);
            failures.compare(&trial.name("the tangent of the gradient", k), backward_first, &want);
            failures.compare(&trial.name("the gradient of the tangent", k), &forward_first[k], &want);
        }
    });
}

#[test]
fn grad_and_jacobians() {
    let mut failures = Failures::default();
    for trial in trials(DType::F64) {
        let (inputs, loss) = (trial.point.each_ref(), |x: &[Expr]| trial.loss(&[x[0].clone(), x[1].clone()]));
        let want = [0, 1].map(|k| trial.gradient_by_differences(k).eval().unwrap());
        for (k, want) in want.iter().enumerate() {
            failures.compare(&trial.name("`grad`", k), grad(loss, &inputs).map(|(_, all)| all[k].clone()), want);
        }
        for order in [Elimination::Forward, Elimination::Reverse] {
            let blocks = Jacobian::trace(|x| vec![loss(x)], &inputs, order.clone()).and_then(|own| own.eval(&inputs));
            if ["C128", "complex(", "polar("].iter().any(|word| trial.name("", 0).contains(word)) {
                assert_error!(blocks, DType, "complex", "`gradient`");
                continue;
            }
            for (k, want) in want.iter().enumerate() {
                let got = blocks.as_ref().map_err(Error::clone).and_then(|blocks| blocks.get(0, k).dense());
                failures.compare(&trial.name(&format!("the {order:?} Jacobian"), k), got, want);
            }
        }
    }
    failures.assert_none();
}

/// Differences cannot show this: the values are steps, and the derivative is that of the ramp beneath them.
#[test]
fn roundings_pass_derivatives_straight_through() {
    let roundings: &[Case] = cases! { |x, y|
        x.round_to(Format::E4M3);
        x.round_to(Chop::new(Format::E2M1).rounding(Rounding::Up));
        x.to(DType::F32).to(DType::F64);
        x.quantize(Scaled::MXFP4, 1);
        x.quantize(Scaled::MXINT8.block(3), 1);
        x.quantize(Scaled::NVFP4, 0);
        x.quantize(Scaled::absmax(Format::E4M3), (0, 1));
        x.quantize(Scaled::symmetric(4), 1);
        x.quantize(Scaled::affine(4), 0);
        x.quantize_with(Scaled::symmetric(8), 1, &dimprec::Scales::new(0.01));
    };
    let (mut failures, [point, weights]) = (Failures::default(), operands(DType::F64));
    let (x, v) = (point.variable(), random(DType::F64, &SHAPE, 4).expr());
    for Case { name, function } in roundings {
        let rounded = function(&x, &x);
        let gradient = (rounded.square() * &weights / 2).sum(..).gradient(&x);
        failures.compare(&format!("the gradient of `{name}`"), &gradient, &rounded * &weights);
        failures.compare(&format!("the tangent of `{name}`"), rounded.tangent(&x, &v), &v);
        failures.compare(&format!("the second derivative of `{name}`"), dot(&v, &gradient).gradient(&x), &v * &weights);
    }
    failures.assert_none();
}

#[test]
fn third_derivatives() {
    let points = [-1.5, 0.0, 0.25, 2.0];
    let (x, ones) = (vector(points).variable(), vector([1.0; 4]).expr());
    let (value, want) = (x.sin() * x.exp(), points.map(|x| 2.0 * x.exp() * (x.cos() - x.sin())));
    assert_close((0..3).fold(value.clone(), |e, _| e.sum(0).gradient(&x)), want, 1e-12);
    assert_close((0..3).fold(value, |e, _| e.tangent(&x, &ones)), want, 1e-12);

    // Through operations that mix the entries.
    let v = vector([0.3, -0.7, 0.2, 0.9]).expr();
    let second = |x: &Expr| dot(&v, &(x.logsumexp(0) * x.norm(0) + x.softmax(0).prod(0)).gradient(x)).gradient(x);
    let want = values(slope(|shift| second(&(vector(points) + &v * shift).eval().unwrap().variable())));
    assert_close(dot(&v, &second(&x)).gradient(&x), want.clone(), 1e-6);
    assert_close(second(&x).tangent(&x, &v), want, 1e-6);
}

#[test]
fn the_jacobian_of_a_gradient_is_the_hessian() -> Result<()> {
    let gradient = |inputs: &[Expr]| {
        let x = inputs[0].variable();
        vec![(x.logsumexp(0) + x.prod(0)).gradient(&x)]
    };
    let point = vector([0.5, -1.0, 2.0]);
    let column = |at: usize| slope(|shift| gradient(&[&point + unit(&point, at) * shift]).remove(0));
    let want = values(stack([0, 1, 2].map(column), 1));
    // The trace must not keep the values that it saw.
    let traced = vector([1.0; 3]);
    for order in [Elimination::Forward, Elimination::Reverse, Elimination::Markowitz] {
        let hessian = Jacobian::trace(gradient, &[&traced], order)?.eval(&[&point])?;
        assert_close(hessian.get(0, 0).dense(), want.clone(), 1e-6);
    }
    assert_close(&grad(|x| gradient(x)[0].at(0), &[&point])?.1[0], want[..3].to_vec(), 1e-6);
    Ok(())
}
