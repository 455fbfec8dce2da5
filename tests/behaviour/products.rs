//! Sums over pairs of strided operands, against a naive loop.
//!
//! The values are small whole numbers, so every order of summation gives the same bits.

use dimprec::num_complex::Complex64;
use dimprec::prelude::*;
use dimprec::{Assign, Item};
use dimprec_tests::{is_same, on_each_instruction_set, values};
use fastrand::Rng;

const PROGRAMS: u64 = 3000;
/// Either side of where a sum is unrolled, and of a vector's width.
const SIZES: [usize; 9] = [1, 2, 3, 4, 5, 8, 9, 17, 33];
/// Enough for products of several panels.
const MOST_TERMS: usize = 40_000;

type Naive = dyn Fn(&[usize]) -> Complex64;

/// An operand, and its value at each point of the domain.
struct Operand {
    expr: Expr,
    at: Box<Naive>,
}

impl Operand {
    fn then(self, build: impl Fn(&Expr) -> Expr, naive: fn(Complex64) -> Complex64) -> Self {
        Self { expr: build(&self.expr), at: Box::new(move |point| naive((self.at)(point))) }
    }

    fn with(self, other: Self, build: fn(Expr, Expr) -> Expr, naive: fn(Complex64, Complex64) -> Complex64) -> Self {
        Self {
            expr: build(self.expr, other.expr),
            at: Box::new(move |point| naive((self.at)(point), (other.at)(point))),
        }
    }
}

struct Maker {
    random: Rng,
    dtype: DType,
    dims: Vec<Dim>,
    sizes: Vec<usize>,
}

impl Maker {
    fn one_in(&mut self, count: u32) -> bool {
        self.random.u32(..count) == 0
    }

    fn dims_of(&self, axes: &[usize]) -> Vec<Dim> {
        axes.iter().map(|&axis| self.dims[axis].clone()).collect()
    }

    /// A view of new values with these axes: in any order, stepped, flipped, or along a diagonal.
    fn view(&mut self, mut axes: Vec<usize>) -> Operand {
        if !axes.is_empty() && self.one_in(8) {
            axes.push(*axes.iter().min_by_key(|&&axis| self.sizes[axis]).unwrap());
        }
        self.random.shuffle(&mut axes);
        let steps: Vec<i64> = axes.iter().map(|_| self.random.choice([1, 1, 1, 1, -1, -1, 2, -2]).unwrap()).collect();
        let shape: Vec<usize> =
            axes.iter().zip(&steps).map(|(&axis, step)| self.sizes[axis] * step.unsigned_abs() as usize).collect();
        let is_complex = self.dtype.is_complex() && !self.one_in(6);
        let mut draw = || f64::from(self.random.i8(-2..=2));
        let stored: Vec<Complex64> = (0..shape.iter().product())
            .map(|_| Complex64::new(draw(), if is_complex { draw() } else { 0.0 }))
            .collect();
        let dtype = if is_complex || !self.dtype.is_complex() { self.dtype } else { DType::F32 };
        let tensor = Tensor::from_vec(stored.clone(), &shape[..]).unwrap().to(dtype).eval().unwrap();
        let slices: Vec<Item> = steps.iter().map(|&step| Item::stepped(.., step)).collect();
        let expr = tensor.at(slices).at(self.dims_of(&axes).iter().map(Item::of).collect::<Vec<_>>());
        let at = move |point: &[usize]| {
            let mut offset = 0;
            for ((&axis, &step), &len) in axes.iter().zip(&steps).zip(&shape) {
                let distance = point[axis] * step.unsigned_abs() as usize;
                offset = offset * len + if step > 0 { distance } else { len - 1 - distance };
            }
            stored[offset]
        };
        Operand { expr, at: Box::new(at) }
    }

    /// An operand with these axes, along some of which it only repeats.
    fn operand(&mut self, axes: &[usize]) -> Operand {
        let stored = axes.iter().copied().filter(|_| !self.one_in(5)).collect();
        let mut operand = self.view(stored);
        if self.one_in(3) {
            // The repeats are then strides of 0 in a tensor.
            operand.expr = operand.expr.expand(self.dims_of(axes)).eval().unwrap().expr();
        }
        for _ in 0..self.random.u32(..3) {
            if self.random.bool() {
                operand.expr = operand.expr.expand(self.dims_of(axes));
            }
            operand = match self.random.u32(..6) {
                0 => operand.then(|x| -x, |x| -x),
                1 => operand.with(self.view(Vec::new()), |a, b| a * b, |a, b| a * b),
                _ => operand.then(Expr::conj, |x| x.conj()),
            };
        }
        operand.expr = operand.expr.expand(self.dims_of(axes));
        operand
    }

    /// What is summed: a product of two or three factors, or a distance.
    fn term(&mut self, left: &[usize], right: &[usize]) -> Operand {
        let (a, b) = (self.operand(left), self.operand(right));
        let kind = self.random.u32(..8);
        if kind < 2 {
            let mut difference = a.with(b, |a, b| a - b, |a, b| a - b);
            if self.one_in(4) {
                difference.expr = difference.expr.expand(&self.dims);
            }
            return match kind {
                0 if !self.dtype.is_complex() => difference.then(Expr::abs, |x| x.re.abs().into()),
                _ => difference.then(Expr::square, |x| x * x),
            };
        }
        let product = a.with(b, |a, b| a * b, |a, b| a * b);
        match kind {
            2 => product.then(Expr::conj, |x| x.conj()),
            3 => {
                let axes: Vec<usize> = (0..self.dims.len()).filter(|_| self.random.bool()).collect();
                product.with(self.operand(&axes), |a, b| a * b, |a, b| a * b)
            }
            _ => product,
        }
    }
}

fn check(seed: u64) {
    let mut random = Rng::with_seed(seed);
    // Rows, columns and depth, then axes of any kind: a batch, a second of these, or one that no operand has.
    let (mut left, mut right, mut kept) = (vec![0, 2], vec![1, 2], vec![0, 1]);
    let rank = random.usize(3..=5);
    for axis in 3..rank {
        for axes in [&mut left, &mut right, &mut kept] {
            axes.extend((random.u32(..3) > 0).then_some(axis));
        }
    }
    random.shuffle(&mut kept);
    let smallest = if seed.is_multiple_of(10) { SIZES.len() - 2 } else { 0 };
    let mut sizes: Vec<usize> = Vec::new();
    for _ in 0..rank {
        let room = MOST_TERMS / sizes.iter().product::<usize>();
        sizes.push(SIZES[random.usize(smallest..SIZES.len())].min(room));
    }
    let dims: Vec<Dim> = sizes.iter().map(|&size| Dim::sized("axis", size)).collect();
    let dtype = random.choice([DType::F32, DType::F64, DType::C64, DType::C128]).unwrap();
    let mut maker = Maker { random, dtype, dims, sizes: sizes.clone() };
    let term = maker.term(&left, &right);

    let mut want = vec![Complex64::ZERO; kept.iter().map(|&axis| sizes[axis]).product()];
    let mut point = vec![0; rank];
    for mut number in 0..sizes.iter().product() {
        for (index, size) in point.iter_mut().zip(&sizes) {
            (*index, number) = (number % size, number / size);
        }
        want[kept.iter().fold(0, |offset, &axis| offset * sizes[axis] + point[axis])] += (term.at)(&point);
    }
    let summed: Vec<usize> = (0..rank).filter(|axis| !kept.contains(axis)).collect();
    let total = term.expr.expand(&maker.dims).sum(maker.dims_of(&summed)).order(maker.dims_of(&kept));
    let got = total.eval().and_then(|total| total.to_vec::<Complex64>()).unwrap();
    assert!(got == want, "seed {seed}: {dtype} of sizes {sizes:?}, {left:?} by {right:?} into {kept:?}");
}

#[test]
fn random_strided_products() {
    on_each_instruction_set(|_| (0..PROGRAMS).for_each(check));
}

#[test]
fn a_conjugate_that_repeats_along_the_summed_axis() -> Result<()> {
    let (v, m) = (Tensor::from(vec![Complex::new(0f32, 1.0); 8]), DType::C64.ones([8, 8])?);
    let sums = dims!(|i, j, k| (v[i].expand(k).conj() * m[k, j]).sum(k).order(i, j))?;
    assert_eq!((values(sums.re()), values(sums.im())), (vec![0.0; 64], vec![-8.0; 64]));
    Ok(())
}

/// A matrix as a view of a tensor, and its values in row-major order.
struct Matrix {
    expr: Expr,
    entries: Vec<Complex64>,
}

impl Matrix {
    /// Mostly dense along one axis or the other, and sometimes along neither.
    fn new(random: &mut Rng, dtype: DType, [rows, columns]: [usize; 2], entries: Vec<Complex64>) -> Self {
        let tensor = Tensor::from_vec(entries.clone(), [rows, columns]).unwrap().to(dtype);
        let copy = |view: Expr| {
            let view = view.eval().unwrap();
            let copied = Tensor::from_vec(view.to_vec::<Complex64>().unwrap(), view.shape()).unwrap();
            copied.to(dtype).eval().unwrap()
        };
        let expr = match random.u32(..8) {
            0..3 => copy(tensor).expr(),
            3..6 => copy(tensor.transpose(0, 1)).transpose(0, 1),
            6 => copy(tensor.flip(0)).flip(0),
            _ => copy(tensor.flip(1)).flip(1),
        };
        Self { expr, entries }
    }

    fn whole_numbers(random: &mut Rng, dtype: DType, shape: [usize; 2]) -> Self {
        let mut draw = || f64::from(random.i8(-3..=3));
        let entry = |_| Complex64::new(draw(), if dtype.is_complex() { draw() } else { 0.0 });
        let entries = (0..shape[0] * shape[1]).map(entry).collect();
        Self::new(random, dtype, shape, entries)
    }
}

/// `fold` of the pairs of each row of `a` and each column of `b`, in row-major order.
fn naive<T: Copy>(
    a: &Matrix,
    b: &Matrix,
    depth: usize,
    start: T,
    fold: impl Fn(T, Complex64, Complex64) -> T,
) -> Vec<T> {
    let columns = b.entries.len() / depth;
    let mut totals = vec![start; a.entries.len() / depth * columns];
    for (row, totals) in a.entries.chunks(depth).zip(totals.chunks_mut(columns)) {
        for (&x, others) in row.iter().zip(b.entries.chunks(columns)) {
            for (total, &y) in totals.iter_mut().zip(others) {
                *total = fold(*total, x, y);
            }
        }
    }
    totals
}

/// Rows, depth and columns, on either side of each block's size and of each choice of method.
const SHAPES: [[usize; 3]; 17] = [
    [1, 259, 333],
    [333, 259, 1],
    [1, 4200, 130],
    [2, 131, 2200],
    [5, 515, 70],
    [6, 4133, 9],
    [7, 128, 192],
    [12, 301, 129],
    [13, 1030, 67],
    [600, 140, 3],
    [150, 200, 11],
    [49, 516, 113],
    [50, 38, 1100],
    [101, 7, 50],
    [14, 1024, 290],
    [530, 66, 131],
    [33, 33, 40],
];

#[test]
fn products_of_every_shape_type_and_layout() -> Result<()> {
    use DType::*;
    let types = [[F32; 2], [F64; 2], [BF16; 2], [BF16; 2], [F16; 2], [F32, BF16], [F16, F32], [C64; 2], [C128; 2]];
    let mut random = Rng::with_seed(1);
    for [rows, depth, columns] in SHAPES {
        for [left, right] in types {
            let a = Matrix::whole_numbers(&mut random, left, [rows, depth]);
            let b = Matrix::whole_numbers(&mut random, right, [depth, columns]);
            let want = naive(&a, &b, depth, Complex64::ZERO, |total, x, y| total + x * y);
            let product = a.expr.matmul(&b.expr);
            let dtype = product.eval()?.dtype();
            let want = Tensor::from_vec(want, [rows, columns])?.to(dtype).eval()?.to_vec::<Complex64>()?;
            on_each_instruction_set(|set| {
                let mut spaced = dtype.zeros([rows, 2 * columns]).unwrap();
                spaced.assign((.., Item::stepped(.., 2)), Assign::Set, &product).unwrap();
                for got in [product.clone(), spaced.at((.., Item::stepped(.., 2)))] {
                    let got = got.eval().and_then(|got| got.to_vec::<Complex64>()).unwrap();
                    assert!(got == want, "{left} by {right}, {rows} x {depth} x {columns}, on {set}");
                }
            });
        }
    }
    Ok(())
}

type Binary = (fn(Expr, Expr) -> Expr, fn(f64, f64) -> f64);
type Unary = (fn(Expr) -> Expr, fn(f64) -> f64);
type Combine = (fn(Expr, &Dim) -> Expr, f64, fn(f64, f64) -> f64);

fn least(a: f64, b: f64) -> f64 {
    if a.is_nan() || a < b { a } else { b }
}

fn greatest(a: f64, b: f64) -> f64 {
    -least(-a, -b)
}

#[test]
fn every_inner_step_with_nans_and_infinities() {
    let binaries: [Binary; 5] = [
        (|a, b| a * b, |a, b| a * b),
        (|a, b| a + b, |a, b| a + b),
        (|a, b| a - b, |a, b| a - b),
        (|a, b| a.minimum(b), least),
        (|a, b| a.maximum(b), greatest),
    ];
    let unaries: [Unary; 3] = [(|x| x, |x| x), (|x| x.abs(), f64::abs), (|x| x.square(), |x| x * x)];
    let combines: [Combine; 3] = [
        (|x, k| x.sum(k), 0.0, |a, b| a + b),
        (|x, k| x.min(k), f64::INFINITY, least),
        (|x, k| x.max(k), f64::NEG_INFINITY, greatest),
    ];
    let mut random = Rng::with_seed(2);
    for number in 0..4 * 45 {
        let (binary, unary, combine) = (binaries[number % 5], unaries[number / 5 % 3], combines[number / 15 % 3]);
        let [rows, depth, columns] = [[7, 9, 5], [10, 37, 83], [70, 20, 9], [5, 530, 66]][number / 45];
        let stored = random.choice([DType::F32, DType::F64, DType::BF16]).unwrap();
        let dtype = if stored == DType::F64 { stored } else { DType::F32 };
        let [a, b] = [[rows, depth], [depth, columns]].map(|shape| {
            let mut entries = Matrix::whole_numbers(&mut random, stored, shape).entries;
            for special in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
                entries[random.usize(..shape[0] * shape[1])] = special.into();
            }
            Matrix::new(&mut random, stored, shape, entries)
        });
        let want = naive(&a, &b, depth, combine.1, |total, x, y| combine.2(total, unary.1(binary.1(x.re, y.re))));
        let [i, k, j] = [rows, depth, columns].map(|size| Dim::sized("axis", size));
        let total = combine.0(unary.0(binary.0(a.expr.to(dtype).at((&i, &k)), b.expr.to(dtype).at((&k, &j)))), &k);
        on_each_instruction_set(|set| {
            let transposed = total.order((&j, &i)).eval().unwrap().transpose(0, 1);
            for got in [values(total.order((&i, &j))), values(transposed)] {
                assert!(got.iter().zip(&want).all(|(&got, &want)| is_same(got, want)), "case {number} on {set}");
            }
        });
    }
}

#[test]
fn bf16_products_keep_subnormals() {
    let [rows, depth, columns] = [20, 64, 80];
    let mut random = Rng::with_seed(3);
    // Subnormal operands on each side, normal ones with subnormal products, and the least that are safe to flush.
    for exponents in [[-130, 100], [100, -130], [-65, -65], [-56, -56]].repeat(6) {
        let [a, b] = [([rows, depth], exponents[0]), ([depth, columns], exponents[1])].map(|(shape, exponent)| {
            let entry = |_| Complex64::from(f64::from(random.i8(-1..=1)) * 2f64.powi(exponent));
            let entries = (0..shape[0] * shape[1]).map(entry).collect();
            Matrix::new(&mut random, DType::BF16, shape, entries)
        });
        let want = naive(&a, &b, depth, 0.0, |total, x, y| total + x.re * y.re);
        on_each_instruction_set(|set| assert!(values(a.expr.matmul(&b.expr)) == want, "{exponents:?} on {set}"));
    }
}

#[test]
fn products_do_not_depend_on_the_threads() -> Result<()> {
    for dtype in [DType::F32, DType::BF16] {
        for [rows, depth, columns] in [[1, 700, 900], [900, 700, 1], [6, 700, 900], [200, 700, 300]] {
            let (a, b) = (dtype.randn([rows, depth])?, dtype.randn([depth, columns])?);
            let [alone, shared] = [1, 3].map(|threads| crate::on_threads(threads, || values(a.matmul(&b))));
            assert!(alone == shared, "{dtype}, {rows} x {depth} x {columns}");
        }
    }
    Ok(())
}

#[test]
fn a_deep_product_stays_accurate() -> Result<()> {
    const DEPTH: usize = 1_000_000;
    let (tenths, ones) = (Tensor::full([13, DEPTH], 0.1)?, Tensor::ones([DEPTH, 13])?);
    on_each_instruction_set(|set| {
        for rows in [6, 13] {
            let errors = values(tenths.at(..rows).matmul(&ones) / (0.1 * DEPTH as f64) - 1);
            assert!(errors.iter().all(|error| error.abs() < 2e-5), "{} on {set}", errors[0]);
        }
    });
    Ok(())
}

#[test]
fn large_operands_are_not_copied() -> Result<()> {
    let (w, a) = (DType::BF16.zeros([2048, 2048])?, Tensor::zeros([512, 512])?);
    for rows in [1, 6, 64] {
        let x = DType::BF16.zeros([rows, 2048])?;
        for plan in [x.matmul(&w).explain(), x.matmul(w.transpose(0, 1)).explain()] {
            assert!(plan.temporary_bytes <= rows * 2048 * 4 && plan.to_string().contains("matrix product"), "{plan}");
        }
    }
    let paths = expr!(|i, j, k| (a[i, k] + a[k, j]).min(k).order(i, j)).explain();
    assert!(paths.temporary_bytes == 0 && paths.to_string().contains("pairwise reduce"), "{paths}");
    Ok(())
}
