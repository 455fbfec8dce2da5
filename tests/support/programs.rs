//! Random programs, each built as an `Expr` and as a naive table. All values are small integers, so any order of
//! summation must give exactly the same result.

use dimprec::num_complex::Complex64;
use dimprec::prelude::*;
use dimprec::{Assign, Item, clamp, pad, wrap};
use fastrand::Rng;

use crate::model::{Point, Table, len, union};

/// `f32` holds every integer up to here.
const EXACT: f64 = 1.6e7;

#[derive(Clone)]
struct Pair {
    expr: Expr,
    table: Table,
    dtype: DType,
}

struct Generator {
    random: Rng,
    dims: Vec<Dim>,
    most_elements: usize,
    /// What was built, for the message if it fails.
    steps: Vec<String>,
}

/// Builds the program of `seed`, whose values have at most `most_elements`, and panics unless both forms agree.
pub fn check_random_program(seed: u64, most_elements: usize) {
    let mut random = Rng::with_seed(seed);
    let sizes: &[usize] = if most_elements > 10_000 {
        &[1, 2, 3, 5, 8, 17, 40, 64, 67, 130, 301, 1031, 4099]
    } else {
        &[0, 1, 1, 2, 2, 3, 3, 4, 5, 7, 9, 17, 33]
    };
    let dims = (0..4).map(|k| Dim::sized(format!("d{k}"), sizes[random.usize(..sizes.len())])).collect();
    let mut generator = Generator { random, dims, most_elements, steps: Vec::new() };
    let mut pool = vec![generator.leaf(), generator.leaf()];
    for _ in 0..generator.random.usize(1..10) {
        let recent = pool[pool.len() - 1 - generator.random.usize(..2)].clone();
        let other =
            if generator.random.bool() { generator.leaf() } else { pool[generator.random.usize(..pool.len())].clone() };
        pool.extend(generator.step(recent, other));
    }
    let results = &pool[pool.len() - generator.random.usize(1..=2)..];
    let orders: Vec<Vec<Dim>> = results.iter().map(|result| generator.shuffled(result.table.dims.clone())).collect();
    let ordered = results.iter().zip(&orders).map(|(result, dims)| {
        if seed.is_multiple_of(3) { result.expr.order((dims,)) } else { result.expr.order(dims) }
    });
    let context = format!("seed {seed}:\n{}\nordered as {orders:?}", generator.steps.join("\n"));
    let tensors =
        dimprec::Frame::new().eval(ordered.collect::<Vec<_>>()).unwrap_or_else(|error| panic!("{error}\n{context}"));
    for ((result, dims), tensor) in results.iter().zip(orders).zip(tensors) {
        let (got, want) =
            (tensor.to_vec::<Complex64>().unwrap(), Table::new(dims, |point| result.table.at(point)).values);
        assert_eq!(got.len(), want.len(), "{context}");
        for (at, (got, want)) in got.iter().zip(&want).enumerate() {
            assert_eq!(got, want, "value {at}\n{context}");
        }
    }
}

/// Where `index` lands under `wrap`, `clamp`, `pad`, or as its magnitude's remainder.
fn at_edge(edge: usize, index: i64, size: usize) -> Option<usize> {
    let len = size as i64;
    let place = [index.rem_euclid(len), index.clamp(0, len - 1), index, index.abs() % len][edge];
    (0..len).contains(&place).then_some(place as usize)
}

fn real(value: impl Into<f64>) -> Complex64 {
    value.into().into()
}

impl Generator {
    fn shuffled(&mut self, mut dims: Vec<Dim>) -> Vec<Dim> {
        self.random.shuffle(&mut dims);
        dims
    }

    fn fits(&self, dims: &[Dim]) -> bool {
        dims.iter().map(|dim| len(dim).max(1)).product::<usize>() <= self.most_elements
    }

    fn leaf(&mut self) -> Pair {
        use DType::*;
        let dtype = [F32, F32, F32, F32, F64, F64, I64, I32, I8, F16, BF16, C64, C128][self.random.usize(..13)];
        self.leaf_of(dtype, -3..4)
    }

    /// A tensor in a random layout: permuted, and with each axis perhaps reversed or strided.
    fn leaf_of(&mut self, dtype: DType, range: std::ops::Range<i32>) -> Pair {
        let mut dims = self.shuffled(self.dims.clone());
        dims.truncate(self.random.usize(0..=3).max(self.random.usize(0..=3)));
        while !self.fits(&dims) {
            dims.pop();
        }
        let mut draw = |is_drawn: bool| f64::from(if is_drawn { self.random.i32(range.clone()) } else { 0 });
        let table = Table::new(dims.clone(), |_| Complex64::new(draw(true), draw(dtype.is_complex())));
        let steps: Vec<i64> = dims.iter().map(|_| [1, 1, 1, 1, 1, -1, 2, 3][self.random.usize(..8)]).collect();
        let mut storage = dtype
            .zeros(
                dims.iter().zip(&steps).map(|(dim, step)| len(dim) * step.unsigned_abs() as usize).collect::<Vec<_>>(),
            )
            .unwrap();
        let slices: Vec<Item> = steps.iter().map(|step| Item::stepped(.., step)).collect();
        let dense = Tensor::from_vec(table.values.clone(), dims.iter().map(len).collect::<Vec<_>>()).unwrap();
        storage.assign(&slices, Assign::Set, dense.to(dtype)).unwrap();
        self.steps.push(format!("leaf {dtype} {dims:?} steps {steps:?}"));
        Pair { expr: storage.at(&slices).at(&dims), table, dtype }
    }

    /// One more operation, unless the one drawn does not suit these operands.
    fn step(&mut self, a: Pair, b: Pair) -> Option<Pair> {
        let kind = self.random.usize(..24);
        let dim = self.shuffled(a.table.dims.clone()).pop();
        let (expr, table) = match kind {
            0..=6 => self.elementwise(kind, &a, &b),
            7..=9 => self.contraction(kind, &a, &b),
            10..=14 => self.fold(kind, &a, &dim.clone()?),
            15..=21 => self.movement(kind, &a, &b, &dim.clone()?),
            _ => self.assignment(&a, &dim.clone()?),
        }?;
        let dtype = expr.dtype().unwrap_or_else(|error| panic!("{error}\n{}\nin step {kind}", self.steps.join("\n")));
        let limit = if matches!(dtype, DType::F16 | DType::BF16) { 256.0 } else { 1000.0 };
        (table.largest() <= limit).then(|| {
            self.steps.push(format!(
                "step {kind} along {dim:?} of {:?} and {:?}: {dtype} {:?}",
                a.table.dims, b.table.dims, table.dims
            ));
            Pair { expr, table, dtype }
        })
    }

    fn elementwise(&mut self, kind: usize, a: &Pair, b: &Pair) -> Option<(Expr, Table)> {
        let dims = Some(union(&a.table.dims, &b.table.dims)).filter(|dims| self.fits(dims))?;
        let (x, y, is_real) = (&a.expr, &b.expr, !a.dtype.is_complex() && !b.dtype.is_complex());
        let (expr, entry): (_, fn(Complex64, Complex64) -> Complex64) = match kind {
            0 => (x + y, |x, y| x + y),
            1 => (x - y, |x, y| x - y),
            2 | 3 => (x * y.conj(), |x, y| x * y.conj()),
            4 if is_real => (x.maximum(y).abs(), |x, y| real(x.re.max(y.re).abs())),
            5 => ((x.re().lt(y.re()) & x.ne(1)).select(x, y), |x, y| if x.re < y.re && x != real(1) { x } else { y }),
            _ => ((2 - x).to(DType::C128).re() % 3 + y, |x, y| real((2.0 - x.re).rem_euclid(3.0)) + y),
        };
        Some((expr, Table::new(dims, |point| entry(a.table.at(point), b.table.at(point)))))
    }

    fn contraction(&mut self, kind: usize, a: &Pair, b: &Pair) -> Option<(Expr, Table)> {
        let c = self.leaf();
        let operands = if kind == 8 { vec![a, b, &c] } else { vec![a, b] };
        let dims = operands.iter().fold(Vec::new(), |dims, operand| union(&dims, &operand.table.dims));
        let shared =
            dims.iter().filter(|dim| operands.iter().filter(|operand| operand.table.dims.contains(dim)).count() > 1);
        let mut summed =
            if self.random.bool() { self.shuffled(shared.cloned().collect()) } else { self.shuffled(dims.clone()) };
        summed.truncate(self.random.usize(1..=2));
        let bound: f64 = operands
            .iter()
            .map(|operand| operand.table.largest() + 1.0)
            .chain(summed.iter().map(|dim| len(dim) as f64))
            .product();
        if bound > EXACT || dims.iter().map(|dim| len(dim).max(1)).product::<usize>() > 8 * self.most_elements {
            return None;
        }
        let is_distance = kind == 9 && !a.dtype.is_complex() && !b.dtype.is_complex();
        let wide = |operand: &&Pair| {
            if matches!(operand.dtype, DType::F16 | DType::BF16) {
                operand.expr.to(DType::F32)
            } else {
                operand.expr.clone()
            }
        };
        let expr = operands.iter().map(wide).reduce(|x, y| if is_distance { (x - y).abs() } else { x * y })?;
        let entry = |point: Point| {
            operands
                .iter()
                .map(|operand| operand.table.at(point))
                .reduce(|x, y| if is_distance { real((x - y).re.abs()) } else { x * y })
        };
        let total =
            |table: Table, dim: &Dim| Table::new(table.without(dim), |point| table.line(point, dim).iter().sum());
        Some((expr.sum(&summed), summed.iter().fold(Table::new(dims, |point| entry(point).unwrap()), total)))
    }

    fn fold(&mut self, kind: usize, a: &Pair, dim: &Dim) -> Option<(Expr, Table)> {
        let (x, table, is_ordered) = (&a.expr, &a.table, !a.dtype.is_complex() && len(dim) > 0);
        let reduced = |entry: fn(Vec<Complex64>) -> Complex64| {
            Table::new(table.without(dim), |point| entry(table.line(point, dim)))
        };
        Some(match kind {
            10 if is_ordered => {
                (x.max(dim), reduced(|line| real(line.iter().map(|value| value.re).fold(f64::MIN, f64::max))))
            }
            11 if is_ordered => (
                x.argmin(dim),
                reduced(|line| real((0..line.len()).min_by_key(|&at| line[at].re as i64).unwrap() as f64)),
            ),
            12 if is_ordered => (x.sort(dim), table.map_lines(dim, |line| line.sort_by_key(|value| value.re as i64))),
            13 => (
                x.cumsum(dim),
                table.map_lines(dim, |line| (1..line.len()).for_each(|at| line[at] = line[at] + line[at - 1])),
            ),
            _ if self.random.bool() => (prec!(accumulate = fp32 => x.sum(dim)), reduced(|line| line.iter().sum())),
            _ => (x.sum(dim), reduced(|line| line.iter().sum())),
        })
    }

    fn movement(&mut self, kind: usize, a: &Pair, b: &Pair, dim: &Dim) -> Option<(Expr, Table)> {
        let (x, table, size) = (&a.expr, &a.table, len(dim));
        let replaced = |new: &[Dim], index: &dyn Fn(Point) -> Option<usize>| {
            Table::new(union(&table.without(dim), new), |point| {
                index(point).map_or(real(0), |index| table.at(point.with(dim, index)))
            })
        };
        Some(match kind {
            15 => (x.flip(dim), table.map_lines(dim, |line| line.reverse())),
            16 if size > 0 => {
                let shift = self.random.i64(-9..9);
                (
                    x.roll(dim, shift),
                    table.map_lines(dim, |line| line.rotate_right(shift.rem_euclid(size as i64) as usize)),
                )
            }
            17 if size > 0 && self.random.bool() => {
                let (new, edge) = ([Dim::sized("window", size / 3 + 2), Dim::sized("tap", 3)], self.random.usize(..3));
                let expr = x.index(dim, [wrap, clamp, pad][edge](3 * &new[0] + &new[1] - 2));
                let index =
                    |point: Point| at_edge(edge, (3 * point.get(&new[0]) + point.get(&new[1])) as i64 - 2, size);
                self.fits(&union(&table.without(dim), &new)).then(|| (expr, replaced(&new, &index)))?
            }
            17 if size >= 3 => {
                let new = [Dim::sized("window", (size - 1) / 2), Dim::sized("tap", 3)];
                let expr = x.index(dim, 2 * &new[0] + &new[1]);
                (expr, replaced(&new, &|point| Some(2 * point.get(&new[0]) + point.get(&new[1]))))
            }
            18 if size > 0 => {
                let (ids, edge) = (self.leaf_of(DType::I32, -2..size as i32 + 2), self.random.usize(..4));
                let item = [wrap, clamp, pad, |ids: Expr| Item::of(ids)][edge](if edge == 3 {
                    ids.expr.abs() % size
                } else {
                    ids.expr.clone()
                });
                let index = |point: Point| at_edge(edge, ids.table.at(point).re as i64, size);
                self.fits(&union(&table.without(dim), &ids.table.dims))
                    .then(|| (x.index(dim, item), replaced(&ids.table.dims, &index)))?
            }
            19 if table.dims.len() > 1 => {
                let (other, joint) = (&table.without(dim)[0], Dim::new("joint"));
                let expr = x.index((dim, other), &joint);
                let rest: Vec<Dim> =
                    table.without(dim).into_iter().filter(|own| own != other).chain([joint.clone()]).collect();
                let entry = |point: Point| {
                    table
                        .at(point.with(dim, point.get(&joint) / len(other)).with(other, point.get(&joint) % len(other)))
                };
                (expr, Table::new(rest, entry))
            }
            20 => {
                let own = b.table.dims.last()?;
                let joint = Dim::sized("joint", size + len(own));
                let others = Some(union(&table.without(dim), &b.table.without(own)))
                    .filter(|others| self.fits(&union(others, std::slice::from_ref(&joint))))?;
                let expr = cat(((x, dim), (&b.expr, own)), &joint);
                let entry = |point: Point| match point.get(&joint) {
                    index if index < size => table.at(point.with(dim, index)),
                    index => b.table.at(point.with(own, index - size)),
                };
                (expr, Table::new(union(&others, std::slice::from_ref(&joint)), entry))
            }
            _ => {
                let other = self.shuffled(self.dims.clone()).pop()?;
                let dims = Some(union(&table.dims, std::slice::from_ref(&other))).filter(|dims| self.fits(dims))?;
                match self.random.bool() {
                    true => (x.expand(&other), Table::new(dims, |point| table.at(point))),
                    false => {
                        (x + &other % 5, Table::new(dims, |point| table.at(point) + (point.get(&other) % 5) as f64))
                    }
                }
            }
        })
    }

    /// Scatters `a` along `dim` into a few bins.
    fn assignment(&mut self, a: &Pair, dim: &Dim) -> Option<(Expr, Table)> {
        let (bins, adds) = (Dim::sized("bin", self.random.usize(1..6)), self.random.bool());
        let (ids, rest): (Vec<i64>, _) = (
            (0..len(dim)).map(|_| self.random.i64(0..len(&bins) as i64)).collect(),
            self.shuffled(a.table.without(dim)),
        );
        let dims = union(std::slice::from_ref(&bins), &rest);
        let entry = |point: Point| {
            let line =
                a.table.line(point, dim).into_iter().zip(&ids).filter(|(_, id)| **id as usize == point.get(&bins));
            line.fold(real(1), |old, (value, _)| if adds { old + value } else { value })
        };
        let table = Some(Table::new(dims.clone(), entry)).filter(|table| table.largest() < 127.0)?;
        let mut target = a.dtype.ones(dims.iter().map(len).collect::<Vec<_>>()).unwrap();
        let items: Vec<Item> =
            [Item::of(Tensor::from(ids.clone()).at(dim))].into_iter().chain(rest.iter().map(Item::of)).collect();
        target.assign(items, if adds { Assign::Add } else { Assign::Set }, &a.expr).unwrap();
        Some((target.at(&dims), table))
    }
}
