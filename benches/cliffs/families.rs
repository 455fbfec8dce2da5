//! The kinds of expression, each written five ways. Results are in row-major order.

use dimprec::ndarray::{Array1, Array2, ArrayD, Axis, Zip, s};
use dimprec::prelude::*;

use crate::inputs::{Inputs, Number, Tensors};

type Ours<T> = fn(&Inputs<T>) -> Result<Tensor>;

pub struct Family<T> {
    pub name: &'static str,
    pub needs_order: bool,
    pub ours: [Ours<T>; 3],
    pub plain: fn(&Inputs<T>) -> Vec<T>,
    pub ndarray: fn(&Inputs<T>) -> ArrayD<T>,
}

/// The first bracket names the operands, which are tensors or arrays as each form needs. `x` is `m` by `n`.
macro_rules! families {
    ([$x:ident, $m:ident, $n:ident, $i:ident, $j:ident] $(
        $name:literal $needs_order:literal [$($operand:ident),*] ($($dims:tt)*), $methods:expr, $plain:expr, $ndarray:expr;
    )*) => {
        vec![$(Family {
            name: $name,
            needs_order: $needs_order,
            ours: [
                |inputs| {
                    let Tensors { $x, $($operand,)* .. } = &inputs.tensors;
                    dims!($($dims)*)
                },
                |inputs| {
                    let (Tensors { $x, $($operand,)* .. }, $i, $j) = (&inputs.tensors, &Dim::new("i"), &Dim::new("j"));
                    $methods.eval()
                },
                |inputs| {
                    let ($x, Inputs { $($operand,)* .. }) = (inputs.x(), inputs);
                    dims!($($dims)*)
                },
            ],
            plain: |inputs| {
                let ($x, ($m, $n), Inputs { $($operand,)* .. }) = (inputs.x(), inputs.x().dim(), inputs);
                $plain
            },
            ndarray: |inputs| {
                let ($x, Inputs { $($operand,)* .. }) = (inputs.x(), inputs);
                $ndarray.into_dyn()
            },
        }),*]
    };
}

fn table<T: Number>(rows: usize, columns: usize, entry: impl Fn(usize, usize) -> T) -> Vec<T> {
    let mut values = Vec::with_capacity(rows * columns);
    (0..rows).for_each(|i| values.extend((0..columns).map(|j| entry(i, j))));
    values
}

fn sum<T: Number>(len: usize, term: impl Fn(usize) -> T) -> T {
    (0..len).fold(T::default(), |total, k| total + term(k))
}

/// Adds each entry into the total that `place` names, visiting rows in order.
fn totals<T: Number>(
    len: usize,
    rows: usize,
    columns: usize,
    place: impl Fn(usize, usize) -> usize,
    entry: impl Fn(usize, usize) -> T,
) -> Vec<T> {
    let mut totals = vec![T::default(); len];
    for i in 0..rows {
        for j in 0..columns {
            totals[place(i, j)] = totals[place(i, j)] + entry(i, j);
        }
    }
    totals
}

fn first_greatest<T: Number>(values: impl Iterator<Item = T>) -> T {
    let best = values.zip(0..).reduce(|best, next| if next.0.key() > best.0.key() { next } else { best });
    T::of(best.map_or(0, |best| best.1))
}

fn sorted<T: Number>(mut values: Vec<T>, len: usize) -> Vec<T> {
    values.chunks_mut(len).for_each(|row| row.sort_by(|a, b| a.key().total_cmp(&b.key())));
    values
}

/// Adds to each entry the one `gap` before it, within runs of `len`.
fn running<T: Number>(mut values: Vec<T>, len: usize, gap: usize) -> Vec<T> {
    values.chunks_mut(len).for_each(|run| (gap..len).for_each(|k| run[k] = run[k] + run[k - gap]));
    values
}

fn accumulated<T: Number>(mut array: Array2<T>, axis: usize) -> Array2<T> {
    array.accumulate_axis_inplace(Axis(axis), |&earlier, own| *own = *own + earlier);
    array
}

fn indices(ids: &Array1<i64>) -> Vec<usize> {
    ids.iter().map(|&id| id as usize).collect()
}

pub fn all<T: Number>() -> Vec<Family<T>> {
    families! { [x, m, n, i, j]
        "multiply-add" false [y, row] (|i, j| (x[i, j] * y[i, j] + row[j]).order(i, j)),
            (x.at((i, j)) * y.at((i, j)) + row.at(j)).order((i, j)),
            table(m, n, |i, j| x[[i, j]] * y[[i, j]] + row[j]),
            Zip::from(&x).and(y).and_broadcast(row).map_collect(|&x, &y, &row| x * y + row);
        "scale rows" false [column] (|i, j| (x[i, j] * column[i]).order(i, j)),
            (x.at((i, j)) * column.at(i)).order((i, j)),
            table(m, n, |i, j| x[[i, j]] * column[i]),
            &x * &column.view().insert_axis(Axis(1));
        "transposed sum" false [y] (|i, j| (x[i, j] + y[i, j]).order(j, i)),
            (x.at((i, j)) + y.at((i, j))).order((j, i)),
            table(n, m, |j, i| x[[i, j]] + y[[i, j]]),
            (&x + y).reversed_axes().as_standard_layout().into_owned();
        "row sums" false [] (|i, j| x[i, j].sum(j).order(i)),
            x.at((i, j)).sum(j).order(i),
            table(1, m, |_, i| sum(n, |j| x[[i, j]])),
            x.sum_axis(Axis(1));
        "column sums" false [] (|i, j| x[i, j].sum(i).order(j)),
            x.at((i, j)).sum(i).order(j),
            totals(n, m, n, |_, j| j, |i, j| x[[i, j]]),
            x.sum_axis(Axis(0));
        "middle sums" false [] (|i, j, k = 2| x[..x.shape()[0] / 2 * 2, i][(k, j)].sum(j).order(k, i)),
            halves(x, i, j),
            totals(2 * n, m / 2 * 2, n, |i, j| usize::from(i >= m / 2) * n + j, |i, j| x[[i, j]]),
            dimprec::ndarray::stack![Axis(0), x.slice(s![..x.nrows() / 2, ..]).sum_axis(Axis(0)), x.slice(s![x.nrows() / 2..x.nrows() / 2 * 2, ..]).sum_axis(Axis(0))];
        "dot product" false [y] (|i, j| (x[i, j] * y[i, j]).sum((i, j))),
            (x.at((i, j)) * y.at((i, j))).sum((i, j)),
            vec![sum(m, |i| sum(n, |j| x[[i, j]] * y[[i, j]]))],
            Array1::from_elem(1, Zip::from(&x).and(y).fold(T::default(), |total, &x, &y| total + x * y));
        "matrix by vector" false [row] (|i, j| (x[i, j] * row[j]).sum(j).order(i)),
            (x.at((i, j)) * row.at(j)).sum(j).order(i),
            table(1, m, |_, i| sum(n, |j| x[[i, j]] * row[j])),
            x.dot(row);
        "vector by matrix" false [column] (|i, j| (column[i] * x[i, j]).sum(i).order(j)),
            (column.at(i) * x.at((i, j))).sum(i).order(j),
            totals(n, m, n, |_, j| j, |i, j| column[i] * x[[i, j]]),
            column.dot(&x);
        "scan rows" false [] (|i, j| x[i, j].cumsum(j).order(i, j)),
            x.at((i, j)).cumsum(j).order((i, j)),
            running(table(m, n, |i, j| x[[i, j]]), n, 1),
            accumulated(x.to_owned(), 1);
        "scan columns" false [] (|i, j| x[i, j].cumsum(i).order(i, j)),
            x.at((i, j)).cumsum(i).order((i, j)),
            running(table(m, n, |i, j| x[[i, j]]), m * n, n),
            accumulated(x.to_owned(), 0);
        "sort rows" true [] (|i, j| x[i, j].sort(j).order(i, j)),
            x.at((i, j)).sort(j).order((i, j)),
            sorted(table(m, n, |i, j| x[[i, j]]), n),
            Array1::from(sorted(x.iter().copied().collect(), x.ncols()));
        "argmax of rows" true [] (|i, j| x[i, j].argmax(j).order(i)),
            x.at((i, j)).argmax(j).order(i),
            table(1, m, |_, i| first_greatest((0..n).map(|j| x[[i, j]]))),
            x.map_axis(Axis(1), |row| first_greatest(row.iter().copied()));
        "argmax of columns" true [] (|i, j| x[i, j].argmax(i).order(j)),
            x.at((i, j)).argmax(i).order(j),
            table(1, n, |_, j| first_greatest((0..m).map(|i| x[[i, j]]))),
            x.map_axis(Axis(0), |column| first_greatest(column.iter().copied()));
        "gather rows" false [row_ids] (|i, j| x[row_ids[i], j].order(i, j)),
            x.at((row_ids.at(i), j)).order((i, j)),
            table(m, n, |i, j| x[[row_ids[i] as usize, j]]),
            x.select(Axis(0), &indices(row_ids));
        "gather columns" false [column_ids] (|i, j| x[i, column_ids[j]].order(i, j)),
            x.at((i, column_ids.at(j))).order((i, j)),
            table(m, n, |i, j| x[[i, column_ids[j] as usize]]),
            x.select(Axis(1), &indices(column_ids));
        "convolve rows" false [taps] (|i, j, k| (x[i, j + k] * taps[k]).sum(k).order(i, j)),
            convolved(x, taps, i, j),
            table(m, n + 1 - taps.len(), |i, j| sum(taps.len(), |k| x[[i, j + k]] * taps[k])),
            Zip::from(x.windows((1, taps.len()))).map_collect(|window| window.row(0).dot(taps));
    }
}

fn convolved(x: &Tensor, taps: &Tensor, i: &Dim, k: &Dim) -> Expr {
    let j = Dim::sized("j", x.shape()[1] + 1 - taps.len());
    (taps.at(k) * x.at((i, &j + k))).sum(k).order((i, &j))
}

fn halves(x: &Tensor, i: &Dim, j: &Dim) -> Expr {
    let k = Dim::sized("k", 2);
    x.at((..x.shape()[0] / 2 * 2, i)).at(((&k, j),)).sum(j).order((&k, i))
}
