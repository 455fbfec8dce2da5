//! Loops of tiny steps, whose time is all overhead. They have one size, and stand outside the means.

use std::cell::OnceCell;

use dimprec::Compiled;
use dimprec::prelude::*;

use crate::input::{Input, normal, uniform, weights};
use crate::program::{Program, family};

family! {
    Loop lorenz_96 [500],
    Loop orbits [700],
    Loop echo_state [900],
    Loop gradient_descent [600],
    Loop trajectory_gradient [200],
    Loop compiled_gradient [200],
}

const TIME_STEP: f64 = 0.01;

/// Gives the first output of `run`. It compiles `function` on the first call, which is not timed.
fn compiled<const N: usize>(
    inputs: [Input; N],
    function: impl Fn(&[Expr]) -> Vec<Expr> + 'static,
    run: impl Fn(&Compiled, &[&Tensor]) -> Result<Vec<Tensor>> + 'static,
) -> Program {
    let kept = OnceCell::new();
    Program::statements(inputs, move |inputs| {
        let inputs = inputs.each_ref();
        let compiled = kept.get_or_init(|| compile(&function, &inputs)).as_ref().map_err(Error::clone)?;
        Ok(run(compiled, &inputs)?.remove(0))
    })
}

fn repeated<const N: usize>(passes: usize, inputs: [Input; N], step: fn(&[Expr]) -> Vec<Expr>) -> Program {
    compiled(inputs, step, move |step, inputs| step.repeat(passes, inputs))
}

fn lorenz_start() -> [Input; 1] {
    [normal([40]).of(DType::F64)]
}

/// One step of the classical Runge-Kutta method.
fn lorenz_step(x: &Expr) -> Expr {
    let slope = |x: &Expr| expr!(|i| ((x[wrap(i + 1)] - x[wrap(i - 2)]) * x[wrap(i - 1)] - x[i] + 8).order(i));
    let k1 = slope(x);
    let k2 = slope(&expr!(x + TIME_STEP / 2.0 * k1));
    let k3 = slope(&expr!(x + TIME_STEP / 2.0 * k2));
    let k4 = slope(&expr!(x + TIME_STEP * k3));
    expr!(x + TIME_STEP / 6.0 * (k1 + 2 * k2 + 2 * k3 + k4))
}

fn lorenz_96(steps: usize) -> Program {
    repeated(steps, lorenz_start(), |x| vec![lorenz_step(&x[0])])
}

fn orbits(steps: usize) -> Program {
    let inputs = [normal([5, 3]), weights([5, 3], 9), uniform([5], 0.1, 0.3)];
    repeated(steps, inputs.map(|input| input.of(DType::F64)), |inputs| {
        let (x, v, mass) = (&inputs[0], &inputs[1], &inputs[2]);
        let v = expr!(|i, j, c| {
            let d = x[j, c] - x[i, c];
            let r2 = (d * d).sum(c) + 0.1;
            (v[i, c] + TIME_STEP * (d * (mass[j] / (r2 * r2.sqrt()))).sum(j)).order(i, c)
        });
        vec![expr!(x + TIME_STEP * v), v]
    })
}

fn echo_state(steps: usize) -> Program {
    repeated(steps, [normal([24]), weights([24, 24], 48), normal([24])], |inputs| {
        let (h, w, bias) = (&inputs[0], &inputs[1], &inputs[2]);
        vec![expr!(|i, j| (0.99 * h[i] + 0.01 * ((w[i, j] * h[j]).sum(j) + bias[i]).tanh()).order(i))]
    })
}

fn gradient_descent(steps: usize) -> Program {
    repeated(steps, [normal([6]), normal([30, 6]), normal([30])], |inputs| {
        let (w, x, y) = (&inputs[0], &inputs[1], &inputs[2]);
        let loss = expr!(|n, f| ((x[n, f] * w[f]).sum(f) - y[n]).square().mean(n));
        vec![w - 0.002 * loss.gradient(w)]
    })
}

fn final_energy(start: &Expr, steps: usize) -> Expr {
    (0..steps).fold(start.clone(), |x, _| lorenz_step(&x)).square().sum(0)
}

fn trajectory_gradient(steps: usize) -> Program {
    Program::gradient(1, lorenz_start(), move |[start]| final_energy(start, steps))
}

fn compiled_gradient(steps: usize) -> Program {
    compiled(lorenz_start(), move |x| vec![final_energy(&x[0], steps).gradient(&x[0])], Compiled::call)
}
