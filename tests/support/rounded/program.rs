//! A program that runs step by step as it grows, and then again as one expression.

use std::fmt;

use dimprec::Frame;
use dimprec::num_complex::Complex64;
use dimprec::prelude::*;
use fastrand::Rng;

use super::expected::{Operation, Parts};
use super::formats::{Grid, Rule};
use super::scope::{Key, Settings, aside, within};
use super::step::{Along, Op, Step};
use crate::is_same;
use crate::model::{Point, Table, len};

/// An entry at or below this can be a mask.
pub const MASK_FROM: f64 = -10_000.0;
/// The terms that the scalar evaluator works out for one step. It samples the elements of a larger one.
const MOST_TERMS: usize = 6000;
const FEWEST_SAMPLES: usize = 4;

pub type Outcome<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The result of a step that was evaluated alone.
pub struct Value {
    pub table: Table,
    pub dtype: DType,
    pub carried: Option<Rule>,
    pub is_number: bool,
    /// What rounded it, if a chop or a narrowing did.
    pub rounded_by: Option<Rule>,
    /// Whether its bits are the same in any order of summation, so that fusion must not change them.
    is_settled: bool,
    /// Whether the sign of a zero can depend on the order of a reduction, here or earlier.
    pub has_loose_zeros: bool,
    /// What the scalar evaluator said of some elements, by their place in the table.
    samples: Vec<(usize, Parts)>,
}

/// How much a check could pin down.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// The elements that the scalar evaluator worked out.
    pub elements: usize,
    /// Those of them for which it allowed one value alone.
    pub pinned: usize,
    /// The losses that were compared with and without their gradients.
    pub losses: usize,
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.elements += other.elements;
        self.pinned += other.pinned;
        self.losses += other.losses;
    }
}

pub struct Program {
    pub seed: u64,
    /// The scopes around every step.
    pub keys: Vec<Key>,
    /// The one chop that values may carry.
    pub carried: Rule,
    pub steps: Vec<Step>,
    pub values: Vec<Value>,
    /// Products that are also outputs, so that no sum absorbs them.
    pub shared: Vec<usize>,
    pub tally: Tally,
    evaluated: Vec<Expr>,
}

fn table_of(tensor: &Tensor, dims: &[Dim]) -> Result<Table> {
    let values = aside(|| tensor.expr().order(dims.to_vec()).eval()?.to_vec::<Complex64>())?;
    Ok(Table { dims: dims.to_vec(), values })
}

fn indices_of(dims: &[Dim], mut place: usize) -> Vec<usize> {
    let mut indices = vec![0; dims.len()];
    for (index, dim) in indices.iter_mut().zip(dims).rev() {
        (*index, place) = (place % len(dim), place / len(dim));
    }
    indices
}

fn is_in(grid: Grid, z: Complex64) -> bool {
    [z.re, z.im].iter().all(|&part| !part.is_finite() || grid.holds(part))
}

impl Program {
    pub fn new(seed: u64, keys: Vec<Key>, carried: Rule) -> Self {
        let (steps, values, shared, evaluated) = Default::default();
        Self { seed, keys, carried, steps, values, shared, tally: Tally::default(), evaluated }
    }

    pub fn settings(&self, inner: &[Key]) -> Settings {
        Settings::inside(self.keys.iter().chain(inner))
    }

    /// The chop that rounds `step`: the scope's, or the one that an operand carries.
    pub fn chop_of(&self, step: &Step) -> Option<Rule> {
        self.settings(&step.keys).chop.or(step.inputs.iter().find_map(|&input| self.values[input].carried))
    }

    /// Adds a Rust number, which its reader will see as `seen`.
    pub fn push_number(&mut self, number: f64, seen: f64) -> usize {
        self.steps.push(Step { op: Op::Number(number), inputs: Vec::new(), keys: Vec::new() });
        self.evaluated.push(number.into_expr());
        self.values.push(Value {
            table: Table { dims: Vec::new(), values: vec![seen.into()] },
            dtype: DType::F64,
            carried: None,
            is_number: true,
            rounded_by: None,
            is_settled: true,
            has_loose_zeros: false,
            samples: Vec::new(),
        });
        self.steps.len() - 1
    }

    /// Adds a step, evaluates it alone, and holds the result against the scalar evaluator.
    pub fn push(&mut self, step: Step) -> Outcome<usize> {
        let number = self.steps.len();
        self.steps.push(step);
        let step = &self.steps[number];
        let tensor = step.build(&self.keys, &self.evaluated).eval()?;
        let value = self.value_of(step, &tensor)?;
        self.tally.elements += value.samples.len();
        self.tally.pinned += value.samples.iter().filter(|(_, parts)| parts[0].is_one_value()).count();
        self.evaluated.push(tensor.expr());
        self.values.push(value);
        self.check_samples(number, &self.values[number].table, "evaluated alone")?;
        Ok(number)
    }

    fn value_of(&self, step: &Step, tensor: &Tensor) -> Outcome<Value> {
        let (table, dtype) = (table_of(tensor, tensor.dims())?, tensor.dtype());
        let operands = step.inputs.iter().map(|&input| &self.values[input]).collect();
        let settings = self.settings(&step.keys);
        let operation = Operation { op: &step.op, operands, settings, chop: self.chop_of(step), dtype };

        let (count, budget) = (table.values.len(), (MOST_TERMS / operation.most_terms()).max(FEWEST_SAMPLES));
        let places: Vec<usize> = match step.op {
            Op::Leaf { .. } => Vec::new(),
            _ if count <= budget => (0..count).collect(),
            // The last elements are those of the short tiles and the partial vectors.
            _ => {
                let mut random = Rng::with_seed(self.seed);
                (0..budget).map(|k| if k % 8 == 0 { count - 1 - k / 8 } else { random.usize(..count) }).collect()
            }
        };
        let sample = |place| (place, operation.expect(Point::Origin(&table.dims, &indices_of(&table.dims, place))));
        let samples: Vec<(usize, Parts)> = places.into_iter().map(sample).collect();

        let parts = if dtype.is_complex() { 2 } else { 1 };
        let is_pinned = samples.len() == count
            && samples.iter().all(|(_, expected)| expected[..parts].iter().all(|part| part.is_one_value()));
        let is_settled = match step.op {
            _ if is_pinned || settings.accumulate.is_some() => true,
            Op::Total { .. } | Op::Scatter { .. } => operation.is_exact_everywhere(),
            Op::Along(Along::Max | Along::Min, _) => true,
            // Two terms have one sum, unless they are squares, which an FMA can add in two ways.
            Op::Along(Along::Var | Along::Norm, _) => false,
            Op::Along(..) => operation.most_terms() <= 2,
            _ => true,
        };
        let is_rounded = operation.chop.is_some() || matches!(dtype, DType::F16 | DType::BF16);
        let rounded_by = (step.op.is_arithmetic() && is_rounded).then(|| operation.rule());
        if let Some(rule) = rounded_by
            && let Some(z) = table.values.iter().find(|&&z| !is_in(rule.grid, z))
        {
            return Err(format!("the last step gives {z:e}, which is not in {}", rule.grid.name).into());
        }
        let reduces = matches!(step.op, Op::Total { .. } | Op::Scatter { .. } | Op::Along(Along::Max | Along::Min, _));
        let has_loose_zeros = reduces || operation.operands.iter().any(|operand| operand.has_loose_zeros);
        let carried = tensor.chop().map(|_| self.carried);
        Ok(Value { table, dtype, carried, is_number: false, rounded_by, is_settled, has_loose_zeros, samples })
    }

    fn check_samples(&self, number: usize, table: &Table, how: &str) -> Outcome {
        let value = &self.values[number];
        for (place, [re, im]) in &value.samples {
            let got = table.values[*place];
            if !re.admits(got.re) || (value.dtype.is_complex() && !im.admits(got.im)) {
                let at = self.describe(number, *place);
                return Err(format!("{at}, {how}, is {got:?}; the manual says {re:?}, {im:?}").into());
            }
        }
        Ok(())
    }

    /// An element, with the elements of the operands that are at the same indices.
    fn describe(&self, number: usize, place: usize) -> String {
        let dims = &self.values[number].table.dims;
        let indices = indices_of(dims, place);
        let mut text = format!("v{number} at {indices:?} of {dims:?}");
        for &input in &self.steps[number].inputs {
            let table = &self.values[input].table;
            if table.dims.iter().all(|dim| dims.contains(dim)) {
                let z = table.at(Point::Origin(dims, &indices));
                text += &format!(", where v{input} is ({:?}, {:?})", z.re, z.im);
            }
        }
        text
    }

    /// Builds the steps on each other, and compares what nothing reads with the values from step by step.
    pub fn check_fused(&self) -> Outcome {
        let mut fused: Vec<Expr> = Vec::new();
        for (number, step) in self.steps.iter().enumerate() {
            fused.push(step.build(&self.keys, &fused));
            if !self.values[number].is_settled {
                // Another order may give other bits, which later steps must not inherit.
                self.check_outputs(&fused, &[number])?;
                fused[number] = self.evaluated[number].clone();
            }
        }
        let is_read = |number: &usize| self.steps.iter().any(|step| step.inputs.contains(number));
        let outputs = (0..fused.len()).filter(|number| !is_read(number) && !self.values[*number].is_number);
        self.check_outputs(&fused, &outputs.collect::<Vec<_>>())
    }

    fn check_outputs(&self, fused: &[Expr], outputs: &[usize]) -> Outcome {
        let shared = self.shared.iter().filter(|&&number| number < fused.len());
        let numbers: Vec<usize> = outputs.iter().chain(shared).copied().collect();
        let tensors = Frame::new().eval(numbers.iter().map(|&number| fused[number].clone()).collect::<Vec<_>>())?;
        for (number, tensor) in numbers.into_iter().zip(tensors) {
            let value = &self.values[number];
            if (tensor.dtype(), tensor.chop()) != (value.dtype, value.carried.map(Rule::chop)) {
                return Err(format!("fused, v{number} is {} and carries {:?}", tensor.dtype(), tensor.chop()).into());
            }
            let table = table_of(&tensor, &value.table.dims)?;
            let agree = |a: f64, b: f64| is_same(a, b) || (value.has_loose_zeros && a == b);
            for (place, (got, want)) in table.values.iter().zip(&value.table.values).enumerate() {
                if value.is_settled && !(agree(got.re, want.re) && agree(got.im, want.im)) {
                    let at = self.describe(number, place);
                    return Err(format!("{at} is {got:?} fused, and {want:?} step by step").into());
                }
            }
            if !value.is_settled {
                self.check_samples(number, &table, "fused")?;
            }
        }
        Ok(())
    }

    /// Takes the gradient of the last step, which is one real number, in every leaf.
    pub fn check_gradients(&mut self) -> Outcome {
        let mut leaves: Vec<&Tensor> = Vec::new();
        for step in &self.steps {
            if let Op::Leaf { tensor, .. } = &step.op {
                leaves.push(tensor);
            }
        }
        let loss = |inputs: &[Expr]| {
            let (mut inputs, mut values) = (inputs.iter(), Vec::new());
            prec!(seed = (self.seed) => for step in &self.steps {
                values.push(match &step.op {
                    Op::Leaf { dims, .. } => inputs.next().unwrap().at(dims),
                    _ => step.build(&[], &values),
                });
            });
            values.pop().unwrap()
        };
        let inputs: Vec<Expr> = leaves.iter().map(|leaf| leaf.expr()).collect();
        let alone: f64 = within(&self.keys, &mut || loss(&inputs)).eval()?.item()?;
        let (beside, gradients) = within(&self.keys, &mut || grad(loss, &leaves))?;
        let grid = self.carried.grid;
        for (number, gradient) in gradients.iter().enumerate() {
            // A gradient has the dtype of its input, which may be too narrow for the format.
            if grid.fits(Grid::of(gradient.dtype()))
                && let Some(z) = gradient.to_vec::<Complex64>()?.into_iter().find(|&z| !is_in(grid, z))
            {
                return Err(format!("the gradient in tensor {number} has {:e}, not in {}", z.re, grid.name).into());
            }
        }
        if self.values.iter().all(|value| value.is_settled) {
            let beside: f64 = beside.item()?;
            if beside != alone && !is_same(beside, alone) {
                return Err(format!("the loss is {beside:?} from `grad`, and {alone:?} alone").into());
            }
            self.tally.losses += 1;
        }
        Ok(())
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys: Vec<String> = self.keys.iter().map(Key::to_string).collect();
        writeln!(f, "seed {} on {}, under {}:", self.seed, dimprec::InstructionSet::current(), keys.join(", "))?;
        for (number, step) in self.steps.iter().enumerate() {
            write!(f, "    v{number} = {step}")?;
            if let Some(value) = self.values.get(number).filter(|_| !step.inputs.is_empty()) {
                write!(f, "    // {} {:?}", value.dtype, value.table.dims)?;
            }
            writeln!(f, "{}", if self.shared.contains(&number) { ", also an output" } else { "" })?;
        }
        Ok(())
    }
}
