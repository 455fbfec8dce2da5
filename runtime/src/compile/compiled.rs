//! `compile`, and what it gives.

use std::fmt;

use super::function::Function;
use super::trace::Trace;
use crate::error::{Result, blaming, ensure, error};
use crate::expr::Expr;
use crate::tensor::Tensor;

/// Builds and plans `function` once, for inputs with the dtypes and shapes of these.
///
/// It runs in the arithmetic in force here, and each tensor that it captures or makes is a constant. Its float and
/// complex inputs are variables, so it may take [derivatives](crate::Derivatives).
///
/// ```
/// # use dimprec::prelude::*;
/// let w = tensor![8.0, -4.0];
/// let descend = compile(|x: &[Expr]| vec![&x[0] - 0.25 * x[0].square().sum(0).gradient(&x[0])], &[&w])?;
/// assert_eq!(descend.repeat(3, &[&w])?[0].to_vec::<f32>()?, [1.0, -0.5]);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If an output holds an error, or reads an array that a `dims!` borrowed or an input of another function.
#[track_caller]
pub fn compile(function: impl FnOnce(&[Expr]) -> Vec<Expr>, inputs: &[&Tensor]) -> Result<Compiled> {
    blaming(|| {
        let trace = Trace::new(function, inputs)?;
        let function = Function::new(trace.inputs, trace.outputs);
        function.prepare(inputs)?;
        Ok(Compiled { function })
    })
}

/// A function that [`compile`] has planned, which runs without building its graph again.
///
/// Each pass takes new draws from the random stream of the thread that calls it.
///
/// ```
/// # use dimprec::prelude::*;
/// let (a, b) = (tensor![0], tensor![1]);
/// let fibonacci = compile(|x: &[Expr]| vec![x[1].clone(), &x[0] + &x[1]], &[&a, &b])?;
/// let tenth = std::thread::spawn(move || fibonacci.repeat(10, &[&a, &b])).join().unwrap()?;
/// assert_eq!(tenth[0].item::<i64>()?, 55);
/// # Ok::<(), Error>(())
/// ```
pub struct Compiled {
    function: Function,
}

impl Compiled {
    /// The outputs at `inputs`, which may have any layout. Any further dims that they carry give one result per entry.
    ///
    /// ```
    /// # use dimprec::prelude::*;
    /// let total = compile(|x: &[Expr]| vec![x[0].sum(0)], &[&Tensor::zeros(2)?])?;
    /// assert_eq!(total.call(&[&tensor![1.0, 2.0]])?[0].item::<f32>()?, 3.0);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// If the inputs differ from the traced ones in number, dtype, shape or chop, or lack one of their dims; or one
    /// that only the values show, such as an index out of bounds.
    #[track_caller]
    pub fn call(&self, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        blaming(|| self.function.prepare(inputs)?.run())
    }

    /// The outputs of the last of `passes` calls. Output `k` of each becomes input `k` of the next, and any further
    /// inputs stay. With no passes, it gives the inputs that the outputs would replace.
    ///
    /// ```
    /// # use dimprec::prelude::*;
    /// let (x, factor) = (tensor![1.0, 3.0], tensor![2.0]);
    /// let scale = compile(|x: &[Expr]| vec![&x[0] * &x[1]], &[&x, &factor])?;
    /// assert_eq!(scale.repeat(4, &[&x, &factor])?[0].to_vec::<f32>()?, [16.0, 48.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`call`](Self::call), on any pass. Also if an output differs from its input in dtype, shape or chop, or if
    /// there are no passes and more outputs than inputs.
    #[track_caller]
    pub fn repeat(&self, passes: usize, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
        blaming(|| {
            self.check_feedback()?;
            if passes > 0 {
                return self.function.repeat(passes, inputs);
            }
            self.function.prepare(inputs)?;
            let replaced = inputs.get(..self.function.outputs.len()).ok_or_else(|| {
                error!(Invalid, "output {} replaces no input, so it has no value after 0 passes", inputs.len())
            })?;
            Ok(replaced.iter().map(|&input| input.clone()).collect())
        })
    }

    /// Checks that each output can take the place of its input.
    fn check_feedback(&self) -> Result<()> {
        for (number, (output, input)) in self.function.outputs.iter().zip(&self.function.inputs).enumerate() {
            let (new, old) = (&output.levels, &input.levels);
            ensure!(
                new.shape == old.shape && old.dims.iter().all(|dim| new.dims.contains(dim)),
                ShapeMismatch,
                "output {number} has {new}, so it cannot become input {number}, which has {old}"
            );
            let (new, old) = (output.dtype, input.dtype);
            ensure!(
                new == old,
                DType,
                "output {number} is {new}, so it cannot become input {number}, which is {old}; convert one with `to`"
            );
            ensure!(
                output.marks.carried == input.marks.carried,
                ChopMismatch,
                "output {number} cannot become input {number}, for they do not carry the same chop; use `chopped` or \
                 `unchopped` on one"
            );
        }
        Ok(())
    }
}

impl fmt::Debug for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [inputs, outputs] = [&self.function.inputs, &self.function.outputs]
            .map(|nodes| nodes.iter().cloned().map(Expr::from).collect::<Vec<_>>());
        f.debug_struct("Compiled").field("inputs", &inputs).field("outputs", &outputs).finish()
    }
}
