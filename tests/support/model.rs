//! A naive evaluator: every value is a dense table over named dims, filled one entry at a time.

use dimprec::Dim;
use dimprec::num_complex::Complex64;

#[derive(Clone)]
pub struct Table {
    pub dims: Vec<Dim>,
    pub values: Vec<Complex64>,
}

/// An index for each of some dims. A later entry for a dim hides an earlier one.
#[derive(Clone, Copy)]
pub enum Point<'a> {
    Origin(&'a [Dim], &'a [usize]),
    With(&'a Point<'a>, &'a Dim, usize),
}

impl<'a> Point<'a> {
    pub fn get(&self, dim: &Dim) -> usize {
        match self {
            Self::Origin(dims, indices) => indices[dims.iter().position(|own| own == dim).unwrap()],
            Self::With(_, own, index) if *own == dim => *index,
            Self::With(rest, ..) => rest.get(dim),
        }
    }

    pub fn with(&'a self, dim: &'a Dim, index: usize) -> Self {
        Self::With(self, dim, index)
    }
}

pub fn len(dim: &Dim) -> usize {
    dim.size().unwrap()
}

pub fn union(a: &[Dim], b: &[Dim]) -> Vec<Dim> {
    a.iter().chain(b.iter().filter(|dim| !a.contains(dim))).cloned().collect()
}

impl Table {
    pub fn new(dims: Vec<Dim>, mut entry: impl FnMut(Point) -> Complex64) -> Self {
        let mut indices = vec![0; dims.len()];
        let next = |_| {
            let value = entry(Point::Origin(&dims, &indices));
            for (index, dim) in indices.iter_mut().zip(&dims).rev() {
                *index = (*index + 1) % len(dim);
                if *index > 0 {
                    break;
                }
            }
            value
        };
        let values = (0..dims.iter().map(len).product::<usize>()).map(next).collect();
        Self { dims, values }
    }

    pub fn at(&self, point: Point) -> Complex64 {
        self.values[self.dims.iter().fold(0, |flat, dim| flat * len(dim) + point.get(dim))]
    }

    /// The values along `dim` through `point`.
    pub fn line(&self, point: Point, dim: &Dim) -> Vec<Complex64> {
        (0..len(dim)).map(|index| self.at(point.with(dim, index))).collect()
    }

    pub fn without(&self, dim: &Dim) -> Vec<Dim> {
        self.dims.iter().filter(|own| *own != dim).cloned().collect()
    }

    /// Replaces each line along `dim` by `change` of it.
    pub fn map_lines(&self, dim: &Dim, change: impl Fn(&mut Vec<Complex64>)) -> Self {
        let mut line = Vec::new();
        Self::new(union(&self.without(dim), std::slice::from_ref(dim)), |point| {
            if point.get(dim) == 0 {
                line = self.line(point, dim);
                change(&mut line);
            }
            line[point.get(dim)]
        })
    }

    pub fn largest(&self) -> f64 {
        self.values.iter().map(|value| value.l1_norm()).fold(0.0, f64::max)
    }
}
