//! A `grad` that meets the same forward graph again skips its backward pass. Nothing else may be taken for the same.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use dimprec::prelude::*;

/// Every case goes through this one call, so only the graphs tell them apart.
fn slope(loss: impl FnOnce(&Expr) -> Expr, at: &Tensor) -> Result<Vec<f32>> {
    grad(|x: &[Expr]| loss(&x[0]), &[at])?.1[0].to_vec()
}

#[test]
fn values_and_numbers_may_change() -> Result<()> {
    for _ in 0..2 {
        for (x, power, factor) in [(2.0f32, 4, 1.0f32), (3.0, 4, 1.0), (3.0, 5, 1.0), (3.0, 5, 0.5), (2.0, 1, 0.0)] {
            let found = slope(|x| (x.pow(power) * factor).sum(0), &tensor![x])?[0];
            assert!((found - factor * power as f32 * x.powi(power - 1)).abs() < 1e-3, "{x} {power} {factor}");
        }
    }
    Ok(())
}

#[test]
fn captured_tensors_may_move_and_alias() -> Result<()> {
    let (table, other) = (tensor![1.0, 2.0, 4.0, 8.0, 16.0], tensor![3.0, 5.0, 7.0, 9.0, 11.0]);
    let part = |tensor: &Tensor, first: usize| dims!(tensor[first..first + 2]);
    let parts = [part(&table, 0)?, part(&table, 1)?, part(&table, 3)?, part(&other, 0)?, part(&other, 1)?];
    for x in &parts {
        for (a, b) in parts.iter().flat_map(|a| parts.iter().map(move |b| (a, b))) {
            let found = slope(|x| ((x * a).flip(0) * b * x).sum(0), x)?;
            let [x, a, b] = [x, a, b].map(|tensor| tensor.to_vec::<f32>().unwrap());
            let both = a[0] * b[1] + a[1] * b[0];
            assert_eq!(found, [both * x[1], both * x[0]]);
        }
    }
    Ok(())
}

#[test]
fn aliases_hooks_and_scopes_count() -> Result<()> {
    let x = tensor![3.0];
    let calls = Arc::new(AtomicU32::new(0));
    for pass in 1..4 {
        assert_eq!(slope(|x| (x.variable() * x).sum(0), &x)?, [6.0]);
        assert_eq!(slope(|x| (x.frozen() * x).sum(0), &x)?, [3.0]);
        let calls = calls.clone();
        let hook = move |gradient: Expr| gradient * (calls.fetch_add(1, Relaxed) + 1);
        assert_eq!(slope(|x| (x.on_backward(hook) * x).sum(0), &x)?, [3.0 + 3.0 * pass as f32]);

        let factor = tensor![1.1];
        let loss = |x: &Expr| prec!(chop = off => (x * &factor).sum(0));
        assert_eq!(slope(loss, &x)?, [1.1]);
        assert_eq!(prec!(chop = e4m3 => slope(loss, &x))?, [1.125]);
    }
    Ok(())
}

#[test]
fn checks_run_on_every_call() -> Result<()> {
    let x = tensor![1.0, 2.0];
    for (index, expected) in [(1, Some([0.0, 4.0])), (2, None), (0, Some([2.0, 0.0]))] {
        let found = slope(|x| x.at(tensor![index]).square().sum(0), &x);
        assert_eq!(found.ok(), expected.map(Vec::from));
    }
    for size in [1.0, 3e38, 2.0] {
        let (loss, gradients) = grad(|x: &[Expr]| x[0].mean(0), &[&Tensor::full(4, size)?])?;
        assert_eq!((loss.item::<f32>()?, gradients[0].to_vec::<f32>()?), (size as f32, vec![0.25; 4]));
    }
    Ok(())
}

#[test]
fn a_long_recurrence_follows_a_naive_loop() -> Result<()> {
    const STEPS: usize = 1500;
    let loss = |x: &[Expr]| (0..STEPS).fold(x[0].clone(), |x, _| &x + 0.001 * x.flip(0).sin()).sum(0);
    for start in [[0.3f64, 1.0], [-2.0, 0.5]] {
        // The state, and how it changes with the first entry of the start.
        let (mut x, mut change) = (start, [1.0, 0.0]);
        for _ in 0..STEPS {
            change = [0, 1].map(|k| change[k] + 0.001 * x[1 - k].cos() * change[1 - k]);
            x = [0, 1].map(|k| x[k] + 0.001 * x[1 - k].sin());
        }
        let (total, gradients) = grad(loss, &[&Tensor::from(start.to_vec())])?;
        assert!((total.item::<f64>()? - x[0] - x[1]).abs() < 1e-10);
        assert!((gradients[0].to_vec::<f64>()?[0] - change[0] - change[1]).abs() < 1e-10);
    }
    Ok(())
}

#[test]
fn small_temporaries_take_turns() -> Result<()> {
    let x = Tensor::ones(100)?;
    let held = |steps: usize| (0..steps).fold(x.expr(), |x, _| x.cumsum(0).sin()).explain().temporary_bytes;
    assert_eq!(held(400), held(10));
    Ok(())
}
