//! The programs that are timed, and their inputs.

use dimprec::ndarray::ArrayD;
use dimprec::prelude::*;
use dimprec_tests::uniform;

const CHAIN_LEN: usize = 2_000_000;
const GRID: [usize; 2] = [1416, 1416];
const ROWS: [usize; 2] = [2000, 1000];
const UPDATES: [usize; 2] = [32_000, 64];
const TARGETS: usize = 1024;
const FACTORS: [[usize; 2]; 2] = [[320, 448], [448, 288]];

#[derive(Clone, Copy, PartialEq)]
pub enum Program {
    Chain,
    Stencil,
    Sum,
    RoundedSum,
    Scatter,
    RoundedScatter,
    Product,
}

impl Program {
    pub const ALL: [Self; 7] =
        [Self::Chain, Self::Stencil, Self::Sum, Self::RoundedSum, Self::Scatter, Self::RoundedScatter, Self::Product];

    pub fn name(self) -> &'static str {
        match self {
            Self::Chain => "chain",
            Self::Stencil => "stencil",
            Self::Sum => "sum",
            Self::RoundedSum => "rounded_sum",
            Self::Scatter => "scatter",
            Self::RoundedScatter => "rounded_scatter",
            Self::Product => "product",
        }
    }

    pub fn run(self, inputs: &Inputs) -> Result<Tensor> {
        let (x, y) = (&inputs.x.tensor, &inputs.y.tensor);
        match self {
            Self::Chain => dims!(((x * y + 0.5) * x - y) / (x + 1.5) + (y + 0.25).sqrt()),
            Self::Stencil => dims!(|i, j| {
                (x[i + 0, j + 1] + x[i + 2, j + 1] + x[i + 1, j + 0] + x[i + 1, j + 2] - 4 * x[i + 1, j + 1]).order(i, j)
            }),
            Self::Sum | Self::RoundedSum => dims!(|i, k| x[i, k].sum(k).order(i)),
            Self::Scatter | Self::RoundedScatter => {
                let mut totals = x.dtype().zeros([TARGETS, UPDATES[1]])?;
                dims!(|n, f| totals[y[n], f] += x[n, f])?;
                Ok(totals)
            }
            Self::Product => dims!(|i, j, k| (x[i, k] * y[k, j]).sum(k).order(i, j)),
        }
    }

    pub fn run_rounded(self, inputs: &Inputs, chop: Chop) -> Result<Tensor> {
        match self {
            Self::RoundedSum | Self::RoundedScatter | Self::Product => {
                prec!(chop = (chop), accumulate = (chop.format()) => self.run(inputs))
            }
            _ => prec!(chop = (chop) => self.run(inputs)),
        }
    }
}

/// A tensor that the library knows nothing about, and the same values for the scalar definition.
pub struct Input {
    pub tensor: Tensor,
    pub values: ArrayD<f64>,
}

impl Input {
    pub fn new(dtype: DType, values: ArrayD<f64>) -> Result<Self> {
        let tensor = match dtype {
            DType::F32 => Tensor::from(values.mapv(|value| value as f32)),
            DType::I64 => Tensor::from(values.mapv(|value| value as i64)),
            _ => Tensor::from(values),
        };
        Ok(Self { values: tensor.to(DType::F64).eval()?.into_array()?, tensor })
    }
}

pub struct Inputs {
    pub x: Input,
    /// The second operand, or a scatter's indices. It is empty in a program of one operand.
    pub y: Input,
}

impl Inputs {
    /// Terms of sums have both signs, so that most totals stay inside the narrow formats.
    pub fn new(program: Program, dtype: DType) -> Result<Self> {
        let positive = |values: ArrayD<f64>| values.mapv(f64::abs);
        let (x, y, y_dtype) = match program {
            Program::Chain => (positive(uniform(CHAIN_LEN, 1)), positive(uniform(CHAIN_LEN, 2)), dtype),
            Program::Stencil => (positive(uniform(GRID, 1)), uniform(0, 2), dtype),
            Program::Sum | Program::RoundedSum => (uniform(ROWS, 1), uniform(0, 2), dtype),
            Program::Scatter | Program::RoundedScatter => {
                (uniform(UPDATES, 1), positive(uniform(UPDATES[0], 2)) * TARGETS as f64, DType::I64)
            }
            Program::Product => (uniform(FACTORS[0], 1), uniform(FACTORS[1], 2), dtype),
        };
        Ok(Self { x: Input::new(dtype, x)?, y: Input::new(y_dtype, y)? })
    }
}
