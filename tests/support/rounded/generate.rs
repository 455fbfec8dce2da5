//! Draws the steps of a program.

use dimprec::prelude::*;
use fastrand::Rng;

use super::formats::{Grid, Rule};
use super::leaves::{Texture, leaf};
use super::program::{Outcome, Program, Value};
use super::scope::Key;
use super::step::{Along, Basic, Comparison, Function, Op, Step, Total};
use crate::model::{len, union};

const SMALL_SIZES: [usize; 13] = [1, 2, 2, 2, 3, 3, 4, 5, 7, 9, 16, 17, 33];
const LARGE_SIZES: [usize; 12] = [2, 3, 8, 17, 40, 64, 67, 130, 130, 301, 1031, 4099];
/// With room for more elements than this, a program takes the large sizes.
const LARGE_FROM: usize = 10_000;
/// How many times more terms a contraction may have than a value has elements.
const TERMS_PER_ELEMENT: usize = 16;
const NUMBERS: [f64; 8] = [0.1, -0.3, 1.0 / 3.0, 0.5, 1.0, 2.0, 1.0625, 17.0];

pub struct Generator<'a> {
    program: &'a mut Program,
    random: Rng,
    most_elements: usize,
    /// Whether the program is for `grad`: real, under one scope, and with no assignment or conversion.
    is_smooth: bool,
    dims: Vec<Dim>,
    dtype: DType,
    texture: Texture,
    /// The inner scopes of the step that is being drawn.
    keys: Vec<Key>,
}

/// The scopes around a whole program, and the chop that its values may carry, which is theirs if they have one.
pub fn outer_scopes(random: &mut Rng, is_smooth: bool) -> (Vec<Key>, Rule) {
    let rule = Rule::random(random);
    let mut keys = vec![Key::Round(rule.mode), Key::Subnormals(rule.subnormals), Key::Saturate(rule.saturate)];
    if is_smooth || random.usize(..4) > 0 {
        keys.push(Key::Chop(Some(rule.grid)));
    }
    if random.usize(..3) == 0 {
        keys.push(Key::Accumulate(Some(Grid::random(random))));
    }
    if random.usize(..6) == 0 {
        keys.push(Key::Products(Some(Grid::random(random))));
    }
    (keys, rule)
}

fn elements(dims: &[Dim]) -> usize {
    dims.iter().map(len).product()
}

impl<'a> Generator<'a> {
    pub fn new(program: &'a mut Program, mut random: Rng, most_elements: usize, is_smooth: bool) -> Self {
        let sizes: &[usize] = if most_elements > LARGE_FROM { &LARGE_SIZES } else { &SMALL_SIZES };
        let dims = ["i", "j", "k", "l"].map(|name| Dim::sized(name, sizes[random.usize(..sizes.len())])).to_vec();
        let (dtype, texture, keys) = (DType::F32, Texture::Fine, Vec::new());
        let mut generator = Self { program, random, most_elements, is_smooth, dims, dtype, texture, keys };
        (generator.dtype, generator.texture) = (generator.any_dtype(), generator.any_texture());
        generator
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    fn one_in(&mut self, count: usize) -> bool {
        self.random.usize(..count) == 0
    }

    fn any_dtype(&mut self) -> DType {
        use DType::*;
        self.pick(if self.is_smooth { &[F32, F64] } else { &[F32, F32, F32, F32, F64, F64, F16, BF16, C64, C128] })
    }

    fn any_texture(&mut self) -> Texture {
        let edges = Texture::Edges(self.program.carried.grid);
        self.pick(&[Texture::Coarse, Texture::Coarse, Texture::Fine, Texture::Fine, edges])
    }

    fn value(&self, number: usize) -> &Value {
        &self.program.values[number]
    }

    fn dims_of(&self, numbers: &[usize]) -> Vec<Dim> {
        numbers.iter().fold(Vec::new(), |dims, &number| union(&dims, &self.value(number).table.dims))
    }

    fn is_real(&self, numbers: &[usize]) -> bool {
        numbers.iter().all(|&number| !self.value(number).dtype.is_complex())
    }

    /// Adds a few leaves and steps. A smooth program ends in a sum over all its dims.
    pub fn run(&mut self) -> Outcome {
        let mut latest = self.leaf(&[])?;
        for _ in 0..self.random.usize(2..12) {
            let scopes = if self.is_smooth { 0 } else { self.pick(&[0, 0, 0, 0, 0, 1, 1, 2]) };
            self.keys = (0..scopes).map(|_| Key::random(&mut self.random)).collect();
            let operand = if self.one_in(6) { self.earlier() } else { latest };
            if let Some(step) = self.draw(operand)?.filter(|step| self.program.is_clear(step)) {
                latest = self.program.push(step)?;
            }
        }
        if self.is_smooth {
            while let Some(dim) = self.dims_of(&[latest]).pop() {
                let op = Op::Total { kind: Total::Sum, dims: vec![dim], names_operands: true };
                latest = self.program.push(self.step(op, &[latest]))?;
            }
            self.program.push(self.step(Op::Basic(Basic::Neg), &[latest]))?;
        }
        Ok(())
    }

    fn step(&self, op: Op, inputs: &[usize]) -> Step {
        Step { op, inputs: inputs.to_vec(), keys: self.keys.clone() }
    }

    /// A new tensor over the dims `needed`, and some others.
    fn leaf(&mut self, needed: &[Dim]) -> Outcome<usize> {
        let mut others = self.dims.clone();
        self.random.shuffle(&mut others);
        let mut dims = union(needed, &others);
        dims.truncate(self.pick(&[0, 1, 2, 2, 2, 2, 3, 3]).max(needed.len()));
        while elements(&dims) > self.most_elements {
            dims.pop();
        }
        self.random.shuffle(&mut dims);
        let dtype = if self.one_in(5) { self.any_dtype() } else { self.dtype };
        let texture = if self.one_in(8) { self.any_texture() } else { self.texture };
        let op = leaf(dtype, dims, texture, &mut self.random)?;
        self.program.push(Step { op, inputs: Vec::new(), keys: Vec::new() })
    }

    fn earlier(&mut self) -> usize {
        let tensors: Vec<usize> = (0..self.program.steps.len()).filter(|&step| !self.value(step).is_number).collect();
        self.pick(&tensors)
    }

    /// A value to use with `operand`: a shared one, or a new one over some of the same dims.
    fn partner(&mut self, operand: usize) -> Outcome<usize> {
        if self.random.bool() {
            return Ok(self.earlier());
        }
        let mut dims = self.dims_of(&[operand]);
        self.random.shuffle(&mut dims);
        dims.truncate(self.random.usize(1..=3));
        self.leaf(&dims)
    }

    /// As [`partner`](Self::partner), or else a Rust number.
    fn partner_or_number(&mut self, operand: usize) -> Outcome<usize> {
        if !self.one_in(4) {
            return self.partner(operand);
        }
        let (number, settings) = (self.pick(&NUMBERS), self.program.settings(&self.keys));
        let is_double = matches!(self.value(operand).dtype, DType::F64 | DType::C128);
        let seen = if is_double { number } else { f64::from(number as f32) };
        // Where a format widens the operation, the manual does not say which working type the number takes.
        let mut rules = [settings.chop, settings.accumulate, settings.products].into_iter().flatten();
        let widens = rules.any(|rule| !rule.grid.fits(Grid::of(DType::F32)));
        Ok(self.program.push_number(if widens { seen } else { number }, seen))
    }

    /// A step that reads `a`, unless the one drawn does not suit it.
    fn draw(&mut self, a: usize) -> Outcome<Option<Step>> {
        let step = match self.random.usize(..20) {
            0..=5 => self.basic(a)?,
            6 | 7 => {
                use Function::*;
                let function = self.pick(&[Exp, Ln, Sin, Tanh, Sigmoid, Cube]);
                Some(self.step(Op::Function(function), &[a]))
            }
            8 => {
                let inputs = [a, self.partner_or_number(a)?, self.partner(a)?, a];
                let comparison = self.pick(&[Comparison::Less, Comparison::AtLeast, Comparison::Equal]);
                self.is_real(&inputs[..2]).then(|| self.step(Op::Select(comparison), &inputs))
            }
            9 | 10 if !self.is_smooth => self.conversion(a),
            _ => return self.along_a_dim(a),
        };
        Ok(step.filter(|step| elements(&self.dims_of(&step.inputs)) <= self.most_elements))
    }

    fn basic(&mut self, a: usize) -> Outcome<Option<Step>> {
        use Basic::*;
        let op = self.pick(&[Add, Add, Sub, Sub, Mul, Mul, Mul, Div, Maximum, Minimum, MulAdd, Sqrt, Square, Neg, Abs]);
        let mut inputs = match op {
            Sqrt | Square | Neg | Abs => vec![a],
            MulAdd => vec![a, self.partner(a)?, self.partner(a)?],
            _ => vec![a, self.partner_or_number(a)?],
        };
        self.random.shuffle(&mut inputs);
        Ok((!matches!(op, Maximum | Minimum) || self.is_real(&inputs)).then(|| self.step(Op::Basic(op), &inputs)))
    }

    fn conversion(&mut self, a: usize) -> Option<Step> {
        let op = match self.random.usize(..6) {
            0 => Op::Cast(Some(self.any_dtype()).filter(|&dtype| dtype != self.value(a).dtype)?),
            1 => Op::RoundTo(Rule::random(&mut self.random)),
            2 | 3 if !self.is_real(&[a]) => self.pick(&[Op::Conj, Op::Conj, Op::Re]),
            _ if self.value(a).carried.is_some() => Op::Unchopped,
            _ => Op::Chopped(self.program.carried),
        };
        Some(self.step(op, &[a]))
    }

    fn ids(&mut self, count: usize, below: usize) -> Vec<i64> {
        (0..count).map(|_| self.random.i64(0..below as i64)).collect()
    }

    fn along_a_dim(&mut self, a: usize) -> Outcome<Option<Step>> {
        let (own, any) = (self.dims_of(&[a]), self.pick(&self.dims.clone()));
        if own.is_empty() || (self.one_in(10) && !own.contains(&any)) {
            let fits = elements(&own) * len(&any) <= self.most_elements;
            return Ok(fits.then(|| self.step(Op::Expand(any), &[a])));
        }
        let (dim, name) = (self.pick(&own), format!("n{}", self.program.steps.len()));
        let (others, mut inputs) = (self.value(a).table.without(&dim), vec![a]);
        let (op, result) = match self.random.usize(..15) {
            0 if len(&dim) > 1 => (Op::Flip(dim), own),
            1 if len(&dim) > 1 => (Op::Odds { into: Dim::sized(name, len(&dim) / 2), dim }, own),
            2 | 3 => {
                let (ids, result) = (self.ids(len(&any), len(&dim)), union(&others, std::slice::from_ref(&any)));
                (Op::Gather { dim, ids, into: any }, result)
            }
            4 => {
                inputs.push(self.partner(a)?);
                let Some(second) = self.dims_of(&inputs[1..]).pop() else { return Ok(None) };
                let into = Dim::sized(name, len(&dim) + len(&second));
                let mut result = union(&others, &self.value(inputs[1]).table.without(&second));
                result.push(into.clone());
                (Op::Cat { first: dim, second, into }, result)
            }
            5 if !self.is_smooth => (self.scatter(a, dim, name), own),
            6..=8 => {
                use Along::*;
                let kind = self.pick(&[Max, Min, Softmax, Softmax, Softmax, LogSoftmax, LogSumExp, Var, Norm]);
                if !matches!(kind, Var | Norm) && !self.is_real(&[a]) {
                    return Ok(None);
                }
                (Op::Along(kind, dim), own)
            }
            _ => return self.total(a, dim),
        };
        Ok((elements(&result) <= self.most_elements).then(|| self.step(op, &inputs)))
    }

    fn scatter(&mut self, a: usize, dim: Dim, name: String) -> Op {
        let bins = Dim::sized(name, self.random.usize(1..=len(&dim).min(6)));
        let (own, settings) = (self.value(a).dtype, self.program.settings(&self.keys));
        // A target that holds the formats takes the result with no further rounding.
        let mut rules = [settings.chop, settings.accumulate].into_iter().flatten();
        let dtype = match rules.all(|rule| rule.grid.fits(Grid::of(own))) {
            true if settings.chop.is_none() || !matches!(own, DType::F16 | DType::BF16) => own,
            _ if own.is_complex() => DType::C128,
            _ => DType::F64,
        };
        Op::Scatter { ids: self.ids(len(&dim), len(&bins)), dim, bins, start: self.pick(&[0.0, 1.0, -1.0]), dtype }
    }

    fn total(&mut self, a: usize, dim: Dim) -> Outcome<Option<Step>> {
        let mut factors = vec![a];
        match self.random.usize(..6) {
            0 | 1 => {}
            2 => factors.push(self.partner_or_number(a)?),
            3 => factors.extend([self.partner(a)?, self.partner(a)?]),
            // A matrix product, if the other dim is new.
            _ => {
                let other = self.pick(&self.dims.clone());
                factors.push(self.leaf(&union(std::slice::from_ref(&dim), &[other]))?);
            }
        }
        let (all, kind) =
            (self.dims_of(&factors), self.pick(&[Total::Sum, Total::Sum, Total::Sum, Total::Mean, Total::Cumsum]));
        let mut dims = vec![dim];
        if kind != Total::Cumsum && self.one_in(4) {
            dims = union(&dims, &[self.pick(&all)]);
        }
        let results = elements(&all) / if kind == Total::Cumsum { 1 } else { elements(&dims) };
        if results > self.most_elements || elements(&all) > TERMS_PER_ELEMENT * self.most_elements {
            return Ok(None);
        }
        // The step absorbs its own product. An earlier one that it reads is named, or else made an output.
        let step = self.step(Op::Total { kind, dims: dims.clone(), names_operands: false }, &factors);
        let exposed = self.program.exposed_products(&step);
        if !exposed.is_empty() && (self.is_smooth || self.random.bool()) {
            return Ok(Some(self.step(Op::Total { kind, dims, names_operands: true }, &factors)));
        }
        self.program.shared.extend(exposed);
        Ok(Some(step))
    }
}
