//! What users add to a program.

use dimprec::Ellipsis;
use dimprec::prelude::*;

use crate::program::{Body, Entry, Function, Program};

/// The size of the batch dim.
pub const BATCH: usize = 3;
/// How many times the work a grown program does.
pub const GROWTH: f64 = 10.0;
/// The share of entries that the mask keeps.
const KEPT: f64 = 0.8;

/// Those that change one operand change the first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Variation {
    Plain,
    Mask,
    Chop,
    Bf16,
    F64,
    I32,
    Transposed,
    Strided,
    Batch,
    Gradient,
    Grown,
    GrownGradient,
}

use Variation::*;

/// A program with its inputs, ready to run.
pub struct Case {
    pub inputs: Vec<Tensor>,
    body: Body,
    is_chopped: bool,
}

impl Case {
    pub fn run(&mut self) -> Result<Vec<Tensor>> {
        if self.is_chopped {
            prec!(chop = bf16 => self.body.run(&mut self.inputs))
        } else {
            self.body.run(&mut self.inputs)
        }
    }
}

impl Variation {
    pub const ALL: [Self; 12] =
        [Plain, Mask, Chop, Bf16, F64, I32, Transposed, Strided, Batch, Gradient, Grown, GrownGradient];

    pub fn name(self) -> String {
        format!("{self:?}")
    }

    /// What this is compared with, and how many times its work this does.
    pub fn baseline(self) -> (Self, f64) {
        match self {
            Batch => (Plain, BATCH as f64),
            Grown => (Plain, GROWTH),
            GrownGradient => (Gradient, GROWTH),
            _ => (Plain, 1.0),
        }
    }

    /// `None` if the variation means nothing for this program.
    pub fn case(self, entry: &Entry, size: usize) -> Result<Option<Case>> {
        let mut program = (entry.at_size)(size);
        if matches!(self, Grown | GrownGradient) {
            program = (entry.at_size)((size as f64 * GROWTH.powf(1.0 / f64::from(program.degree))).round() as usize);
        }
        let mut inputs = program.draw_inputs()?;
        let Program { mut body, takes_integers, .. } = program;
        let first = inputs[0].clone();
        match self {
            Plain | Chop | Grown => {}
            Mask => {
                body = match body {
                    Body::Expressions(function) => Body::Expressions(masked(function, first.shape())?),
                    Body::Gradient { loss, varied } => Body::Gradient { loss: masked(loss, first.shape())?, varied },
                    Body::Statements(_) => return Ok(None),
                }
            }
            Bf16 => convert(&mut inputs, DType::BF16)?,
            F64 => convert(&mut inputs, DType::F64)?,
            I32 if takes_integers => convert(&mut inputs, DType::I32)?,
            Transposed if first.shape().len() > 1 => {
                inputs[0] = first.transpose(-1, -2).eval()?.contiguous()?.transpose(-1, -2).eval()?;
            }
            I32 | Transposed => return Ok(None),
            Strided => inputs[0] = stack([&first; 2], -1).eval()?.contiguous()?.at((Ellipsis, 0)).eval()?,
            Batch => inputs[0] = stack([&first; BATCH], 0).eval()?.contiguous()?.at(Dim::new("batch")).eval()?,
            Gradient | GrownGradient => {
                let Body::Expressions(function) = body else { return Ok(None) };
                // Every program lists its floats before its indices.
                let varied = inputs.iter().take_while(|input| is_inexact(input.dtype())).count();
                let results = function(&Vec::from_iter(inputs.iter().map(Expr::from)));
                if !results.iter().any(|result| result.dtype().is_ok_and(is_inexact)) {
                    return Ok(None);
                }
                body = Body::Gradient { loss: sum_of_squares(function), varied };
            }
        }
        Ok(Some(Case { inputs, body, is_chopped: self == Chop }))
    }
}

fn is_inexact(dtype: DType) -> bool {
    matches!(dtype, DType::F32 | DType::F64 | DType::C64)
}

fn convert(inputs: &mut [Tensor], dtype: DType) -> Result<()> {
    for input in inputs.iter_mut().filter(|input| matches!(input.dtype(), DType::F32 | DType::F64)) {
        *input = input.to(dtype).eval()?;
    }
    Ok(())
}

/// `function`, with zeros at random places in its first input, which has this shape.
fn masked(function: Function, shape: &[usize]) -> Result<Function> {
    let draws = Tensor::rand(shape)?;
    let mask = dims!(draws < KEPT)?;
    Ok(Box::new(move |inputs| {
        let (first, mut inputs) = (&inputs[0], inputs.to_vec());
        inputs[0] = expr!(if mask { first } else { 0 });
        function(&inputs)
    }))
}

fn sum_of_squares(function: Function) -> Function {
    Box::new(move |inputs| {
        let floats = function(inputs).into_iter().filter(|result| result.dtype().is_ok_and(is_inexact));
        Vec::from_iter(floats.map(|result| result.norm_sqr().sum(..)).reduce(|total, term| total + term))
    })
}
