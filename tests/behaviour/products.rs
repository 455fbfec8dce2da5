//! Sums over pairs of strided operands, against a naive loop.
//!
//! The values are small whole numbers, so every order of summation gives the same bits.

use dimprec::Item;
use dimprec::num_complex::Complex64;
use dimprec::prelude::*;
use dimprec_tests::values;
use fastrand::Rng;

const PROGRAMS: u64 = 3000;
/// Either side of where a sum is unrolled, and of a vector's width.
const SIZES: [usize; 9] = [1, 2, 3, 4, 5, 8, 9, 17, 33];
/// Enough for products that go to the library.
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
    (0..PROGRAMS).for_each(check);
}

#[test]
fn a_conjugate_that_repeats_along_the_summed_axis() -> Result<()> {
    let (v, m) = (Tensor::from(vec![Complex::new(0f32, 1.0); 8]), DType::C64.ones([8, 8])?);
    let sums = dims!(|i, j, k| (v[i].expand(k).conj() * m[k, j]).sum(k).order(i, j))?;
    assert_eq!((values(sums.re()), values(sums.im())), (vec![0.0; 64], vec![-8.0; 64]));
    Ok(())
}
