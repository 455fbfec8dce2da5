//! Jacobians and a gradient, each checked against finite differences in `f64`.

use dimprec::prelude::*;
use dimprec_tests::tasks;

use crate::{Workload, compare, table};

table!(roe_jacobian, roe_jacobian_large, robot_jacobian, robot_jacobian_large, mlp_gradient);

const ROE_POINT: [f64; 6] = [0.9, 1.8, 1.1, 1.2, 3.3, 2.9];
const ROBOT_POINT: [f64; 6] = [0.3, -0.5, 0.9, 0.7, -1.1, 0.4];

fn roe_jacobian() -> Result<Workload> {
    jacobians(tasks::roe_flux, ROE_POINT, 512)
}

fn roe_jacobian_large() -> Result<Workload> {
    jacobians(tasks::roe_flux, ROE_POINT, 65536)
}

fn robot_jacobian() -> Result<Workload> {
    jacobians(tasks::robot_arm, ROBOT_POINT, 512)
}

fn robot_jacobian_large() -> Result<Workload> {
    jacobians(tasks::robot_arm, ROBOT_POINT, 65536)
}

/// How `function` changes as `inputs[varied]` moves along `direction`.
fn slope(function: impl Fn(&[Expr]) -> Expr, inputs: &[Tensor], varied: usize, direction: &Expr) -> Expr {
    let at = |step: f64| {
        let mut moved: Vec<Expr> = inputs.iter().map(|input| input.to(DType::F64)).collect();
        moved[varied] = &moved[varied] + direction * step;
        function(&moved)
    };
    (at(1e-8) - at(-1e-8)) / 2e-8
}

fn jacobians(function: fn(&[Expr]) -> Vec<Expr>, point: [f64; 6], batch: usize) -> Result<Workload> {
    let n = Dim::new("n");
    let inputs =
        point.iter().map(|value| dims!(value * (1 + 0.01 * Tensor::randn(batch)[n]))).collect::<Result<Vec<_>>>()?;
    let jacobian = Jacobian::trace(function, &inputs.iter().collect::<Vec<_>>(), Elimination::Search)?;
    let outputs = function(&inputs.iter().map(Expr::from).collect::<Vec<_>>()).len();
    let want = |block: usize| {
        slope(|x| function(x).swap_remove(block / 6), &inputs, block % 6, &1.into()).order(&n).eval()?.to_vec::<f64>()
    };
    let want = (0..6 * outputs).map(want).collect::<Result<Vec<_>>>()?;
    let run = move || {
        let blocks = jacobian.eval(&inputs.iter().collect::<Vec<_>>())?;
        Ok((0..6 * outputs).filter_map(|block| blocks.get(block / 6, block % 6).values().cloned()).collect())
    };
    let check = move |results: &[Tensor]| {
        results.iter().zip(&want).try_for_each(|(block, want)| {
            let ordered =
                block.order(&n).eval().and_then(|block| block.contiguous()).map_err(|error| error.to_string())?;
            compare(&ordered, 5e-3, |at| want[at[0]].into())
        })
    };
    Ok(Workload { run: Box::new(run), check: Box::new(check) })
}

fn mlp_gradient() -> Result<Workload> {
    let (x, labels) = (Tensor::randn([256, 784])?, Tensor::randint(0, 10, 256)?);
    let targets = dims!(|n, class = 10| (labels[n] == class).to(DType::F32).order(n, class))?;
    let weights = [
        dims!(Tensor::randn([784, 512]) / 28)?,
        Tensor::randn(512)?,
        dims!(Tensor::randn([512, 10]) / 23)?,
        Tensor::randn(10)?,
    ];
    let loss = move |w: &[Expr]| {
        expr!(|n, i, h, o| {
            let hidden = ((x[n, i] * w[0][i, h]).sum(i) + w[1][h]).relu();
            let logits = (hidden * w[2][h, o]).sum(h) + w[3][o];
            -(targets[n, o] * logits.log_softmax(o)).sum(o).mean(n)
        })
    };
    let directions = weights.iter().map(|weights| DType::F64.randn(weights.shape())).collect::<Result<Vec<_>>>()?;
    let want = (0..4)
        .map(|varied| slope(&loss, &weights, varied, &directions[varied].expr()).eval()?.item())
        .collect::<Result<Vec<f64>>>()?;
    let check = move |gradients: &[Tensor]| {
        gradients.iter().zip(&directions).zip(&want).try_for_each(|((gradient, direction), want)| {
            compare(&(gradient * direction).sum(..).eval().map_err(|error| error.to_string())?, 1e-3, |_| want.into())
        })
    };
    Ok(Workload { run: Box::new(move || Ok(grad(&loss, &weights.each_ref())?.1)), check: Box::new(check) })
}
