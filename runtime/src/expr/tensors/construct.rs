//! Constructors. Each is a method of the dtype to make, and a function of `Tensor` that takes the default.

use crate::dim::Dim;
use crate::dtype::DType;
use crate::error::{Result, Site, blaming, ensure};
use crate::expr::methods::{Math, Roundings, Sequences, Structure, complex, polar, stack};
use crate::expr::nodes::materialize;
use crate::expr::nodes::types::{cast, checked};
use crate::expr::operands::{Expr, IntoExpr, Value, plainly};
use crate::format::{Chop, Format, Rounding};
use crate::graph::{Check, Context, Draws, Inputs, Node, NodeData, Op, broadcast};
use crate::limits::{MAX_ELEMENTS, check_rank, element_count};
use crate::precision::next_key;
use crate::tensor::{IntoShape, Levels, Tensor, vec_with_capacity};

/// Evaluates a formula, which no chop rounds, as `dtype` over `shape`.
#[track_caller]
pub(super) fn make(dtype: DType, shape: &[usize], formula: impl FnOnce() -> Result<Expr>) -> Result<Tensor> {
    let site = Site::caller();
    let made = plainly(|| {
        check_rank(shape.len())?;
        element_count(shape)?;
        let mut values = formula()?.into_node()?;
        let fits =
            values.levels.dims.is_empty() && (values.levels.shape.is_empty() || values.levels.shape[..] == *shape);
        ensure!(fits, ShapeMismatch, "one value is needed here, not {}", values.levels);
        ensure!(dtype.is_complex() || !values.dtype.is_complex(), DType, "a complex value does not fit in {dtype}");
        if dtype.is_integer() && values.dtype.is_integer() && dtype != DType::I64 {
            values = checked(&values, Check::Fits(dtype), site);
        }
        materialize(broadcast(cast(&values, dtype, Context::here(site)), Levels::positional(shape), site)?, &[])
    });
    made.map(|tensor| tensor.unchopped()).map_err(|error| error.at(site))
}

/// Evaluates a formula of the index `0..len`.
#[track_caller]
pub(super) fn tabulate(dtype: DType, len: usize, formula: impl FnOnce(Expr) -> Expr) -> Result<Tensor> {
    let index = Dim::sized("index", len);
    make(dtype, &[len], || Ok(formula(index.expr()).expand(&index).order(&index)))
}

fn draws(dtype: DType, shape: &[usize]) -> Expr {
    let op = Op::Random(Draws { key: next_key(), stream: 0 });
    Node::from(NodeData::new(op, Inputs::new(), Levels::positional(shape), dtype)).into()
}

/// The default dtype, or its complex form for a complex value.
fn default_for(value: &Expr) -> DType {
    if value.dtype().is_ok_and(DType::is_complex) { DType::current().complex() } else { DType::current() }
}

/// Defines each constructor on `DType`, and on `Tensor` for the default dtype.
macro_rules! constructors {
    ($($(#[$doc:meta])* fn $name:ident($dtype:ident $(, $argument:ident: $type:ty)*) $body:block)*) => {
        impl $crate::dtype::DType {$(
            #[doc = concat!("As [`Tensor::", stringify!($name), "`], in this dtype.\n\n# Errors\nAs there.")]
            #[track_caller]
            pub fn $name(self $(, $argument: $type)*) -> Result<Tensor> {
                let $dtype = self;
                $body
            }
        )*}

        impl Tensor {$(
            $(#[$doc])*
            ///
            /// # Errors
            /// If the result is past the [limits](crate::limits), or an argument has no meaning.
            #[track_caller]
            pub fn $name($($argument: $type),*) -> Result<Tensor> {
                $crate::dtype::DType::current().$name($($argument),*)
            }
        )*}
    };
}

pub(super) use constructors;

constructors! {
    /// Zeros, in the default dtype.
    ///
    /// ```
    /// # use dimprec::prelude::*;
    /// assert_eq!(Tensor::zeros([2, 3])?.dtype(), DType::F32);
    /// assert_eq!(prec!(dtype = f64 => Tensor::zeros([2, 3]))?.dtype(), DType::F64);
    /// assert_eq!(DType::C128.zeros([2, 3])?.dtype(), DType::C128);
    /// # Ok::<(), Error>(())
    /// ```
    fn zeros(dtype, shape: impl IntoShape) { dtype.full(shape, 0) }
    /// Ones.
    fn ones(dtype, shape: impl IntoShape) { dtype.full(shape, 1) }
    /// A tensor that is about to be written. It holds zeros.
    fn empty(dtype, shape: impl IntoShape) { dtype.zeros(shape) }
    /// The identity matrix.
    fn eye(dtype, size: usize) { eye(dtype, size) }
    /// `count` evenly spaced values from `start` to `end`, both included.
    fn linspace(dtype, start: impl Into<f64>, end: impl Into<f64>, count: usize) {
        tabulate(dtype, count, |index| spaced(index, start.into(), end.into(), count))
    }
    /// 10 to the power of each value of [`linspace`](Self::linspace).
    fn logspace(dtype, start: impl Into<f64>, end: impl Into<f64>, count: usize) {
        tabulate(dtype, count, |index| Expr::from(10.0).pow(spaced(index, start.into(), end.into(), count)))
    }
    /// Uniform draws from `0..1`; for a complex dtype, in each part.
    fn rand(dtype, shape: impl IntoShape) { random(dtype, &shape.into_shape(), false) }
    /// Normal draws of mean 0 and variance 1; for a complex dtype, half of that in each part.
    fn randn(dtype, shape: impl IntoShape) { random(dtype, &shape.into_shape(), true) }
}

impl DType {
    /// As [`Tensor::full`], in this dtype.
    ///
    /// # Errors
    /// As there, or if the value does not fit.
    #[track_caller]
    pub fn full(self, shape: impl IntoShape, value: impl IntoExpr) -> Result<Tensor> {
        let value = value.into_expr();
        make(self, &shape.into_shape(), || Ok(value))
    }

    /// As [`Tensor::scalar`], in this dtype.
    ///
    /// # Errors
    /// If the value does not fit.
    #[track_caller]
    pub fn scalar(self, value: impl IntoExpr) -> Result<Tensor> {
        self.full([], value)
    }

    /// As [`Tensor::arange`], in this dtype.
    ///
    /// # Errors
    /// As there.
    #[track_caller]
    pub fn arange<T: IntoExpr>(self, start: T, end: T, step: T) -> Result<Tensor> {
        arange(Some(self), [start.into_expr(), end.into_expr(), step.into_expr()])
    }
}

impl Tensor {
    /// One value throughout, in the default dtype, or its complex form for a complex value.
    ///
    /// # Errors
    /// If the shape is past the [limits](crate::limits).
    #[track_caller]
    pub fn full(shape: impl IntoShape, value: impl IntoExpr) -> Result<Self> {
        let value = value.into_expr();
        default_for(&value).full(shape, value)
    }

    /// One value, with no axes.
    ///
    /// # Errors
    /// If `value` is more than one value.
    #[track_caller]
    pub fn scalar(value: impl IntoExpr) -> Result<Self> {
        Self::full([], value)
    }

    /// `start`, `start + step` and so on, short of `end`: `I64` from integers, and otherwise the default dtype.
    ///
    /// # Errors
    /// If the step is 0, an argument is not a finite number, or there are too many values.
    #[track_caller]
    pub fn arange<T: IntoExpr>(start: T, end: T, step: T) -> Result<Self> {
        arange(None, [start.into_expr(), end.into_expr(), step.into_expr()])
    }

    /// Uniform `I64` draws from `low..high`.
    ///
    /// # Errors
    /// If the range is empty, or the shape is past the [limits](crate::limits).
    #[track_caller]
    pub fn randint(low: i64, high: i64, shape: impl IntoShape) -> Result<Self> {
        randint(low, high, &shape.into_shape())
    }

    /// The `I64` values `0..len` in a random order.
    ///
    /// # Errors
    /// If `len` is past the [limits](crate::limits).
    #[track_caller]
    pub fn randperm(len: usize) -> Result<Self> {
        make(DType::I64, &[len], || Ok(draws(DType::I64, &[len]).argsort(0)))
    }

    /// The rows and the columns, as shape `[2, n]`, of the entries on or below the diagonal `offset`.
    ///
    /// # Errors
    /// If the matrix is past the [limits](crate::limits).
    #[track_caller]
    pub fn tril_indices(rows: usize, columns: usize, offset: i64) -> Result<Self> {
        blaming(|| triangle(rows, columns, |row| (0, row + i128::from(offset) + 1)))
    }

    /// As [`tril_indices`](Self::tril_indices), for the entries on or above the diagonal.
    ///
    /// # Errors
    /// As there.
    #[track_caller]
    pub fn triu_indices(rows: usize, columns: usize, offset: i64) -> Result<Self> {
        blaming(|| triangle(rows, columns, |row| (row + i128::from(offset), i128::MAX)))
    }
}

#[track_caller]
fn eye(dtype: DType, size: usize) -> Result<Tensor> {
    let (row, column) = (Dim::sized("row", size), Dim::sized("column", size));
    make(dtype, &[size, size], || Ok(row.expr().eq(&column).order((&row, &column))))
}

fn spaced(index: Expr, start: f64, end: f64, count: usize) -> Expr {
    let last = count.saturating_sub(1).max(1);
    // Halves keep the width of the whole range of floats finite.
    let unit = if (end - start).is_finite() { 1.0 } else { 2.0 };
    let width = end / unit - start / unit;
    let step = width / last as f64;
    // Each value is measured from the nearer end, so a range that is symmetric about 0 gives values that are.
    let from = |origin: f64, steps: Expr| {
        let distance = if step.is_normal() { steps * step } else { steps / last * width };
        (distance + origin / unit) * unit
    };
    let (lower, upper, twice) = (from(start, index.clone()), from(end, &index - last), &index * 2);
    let middle = (start / unit + width / 2.0) * unit;
    let inside = twice.lt(last).select(lower, twice.eq(last).select(middle, upper));
    index.eq(0).select(start, index.eq(last).select(end, inside))
}

#[track_caller]
fn arange(dtype: Option<DType>, bounds: [Expr; 3]) -> Result<Tensor> {
    let (len, is_integer) = blaming(|| {
        let nodes = bounds.iter().map(Expr::node).collect::<Result<Vec<_>>>()?;
        let numbers: Vec<f64> =
            nodes.iter().filter_map(|node| node.as_number()).filter(|number| number.is_finite()).collect();
        ensure!(
            numbers.len() == 3 && numbers[2] != 0.0,
            Invalid,
            "`arange` needs three finite Rust numbers, and a step that is not 0"
        );
        let len = match [0, 1, 2].map(|k| &nodes[k].op) {
            [&Op::Number(start), &Op::Number(end), &Op::Number(step)] if nodes[0].dtype.is_discrete() => {
                let [start, end, step] = [start, end, step].map(|bits| i128::from(bits as i64));
                ((end - start + step - step.signum()) / step) as f64
            }
            _ => ((numbers[1] - numbers[0]) / numbers[2]).ceil(),
        };
        Ok((len.clamp(0.0, 2.0 * MAX_ELEMENTS as f64) as usize, nodes[0].dtype.is_discrete()))
    })?;
    let dtype = dtype.unwrap_or(if is_integer { DType::I64 } else { DType::current() });
    tabulate(dtype, len, |index| index * &bounds[2] + &bounds[0])
}

#[track_caller]
fn random(dtype: DType, shape: &[usize], is_normal: bool) -> Result<Tensor> {
    make(dtype, shape, || {
        ensure!(
            !dtype.is_discrete(),
            DType,
            "`rand` and `randn` make floats or complex numbers, not {dtype}; use `randint`"
        );
        let uniform = || draws(dtype.real().working(), shape);
        // Box and Muller's method.
        let square_and_angle =
            || ((1 - uniform()).ln() * if dtype.is_complex() { -1 } else { -2 }, uniform() * std::f64::consts::TAU);
        Ok(match (is_normal, dtype.is_complex()) {
            (false, true) => complex(uniform(), uniform()),
            // Rounding to nearest could give 1.
            (false, false) => uniform().round_to(Chop::new(Format::of_dtype(dtype)).rounding(Rounding::TowardZero)),
            (true, is_complex) => match square_and_angle() {
                (square, angle) if is_complex => polar(square.sqrt(), angle),
                (square, angle) => square.sqrt() * angle.cos(),
            },
        })
    })
}

#[track_caller]
fn randint(low: i64, high: i64, shape: &[usize]) -> Result<Tensor> {
    make(DType::I64, shape, || {
        ensure!(low < high, Invalid, "`randint` needs low < high, not {low}..{high}");
        let (width, bits) = (high.abs_diff(low), || draws(DType::I64, shape));
        if width <= 1 << 32 {
            return Ok(bits() % width + low);
        }
        // A remainder would favour small values visibly. Each try of a draw below the next power of two
        // succeeds more than half of the time, so after 48 of them none has failed but once in 2^48.
        let candidate =
            || if width > 1 << 62 { bits() * 2 + bits() % 2 } else { bits() % width.next_power_of_two() + low };
        let keep = |fallback: Expr, _| {
            let candidate = candidate();
            (candidate.ge(low) & candidate.lt(high)).select(&candidate, fallback)
        };
        Ok((0..if width > 1 << 62 { 120 } else { 48 }).fold(low.into(), keep))
    })
}

/// The indices of the entries whose column is in the range that `columns_of` gives for their row.
fn triangle(rows: usize, columns: usize, columns_of: impl Fn(i128) -> (i128, i128)) -> Result<Tensor> {
    element_count(&[rows, columns])?;
    let range = |row: usize| {
        let (start, end) = columns_of(row as i128);
        start.clamp(0, columns as i128) as i64..end.clamp(0, columns as i128) as i64
    };
    // The rows that have entries are a run at one end, which a search finds without visiting the others.
    let is_upper = columns_of(0).1 == i128::MAX;
    let (mut low, mut high) = (0, rows);
    while low < high {
        let middle = low + (high - low) / 2;
        (low, high) = if range(middle).is_empty() == is_upper { (low, middle) } else { (middle + 1, high) };
    }
    let filled = if is_upper { 0..low } else { low..rows };
    drop(vec_with_capacity::<i64>(filled.len())?);
    let count = filled.clone().map(|row| range(row).count()).sum();
    let (mut first, mut second) = (vec_with_capacity(count)?, vec_with_capacity(count)?);
    for row in filled {
        first.extend(range(row).map(|_| row as i64));
        second.extend(range(row));
    }
    stack([Tensor::from(first), Tensor::from(second)], 0).eval()
}
