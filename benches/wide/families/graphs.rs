//! Sparse matrices and graph models.

use dimprec::prelude::*;

use crate::input::{indices, normal, sorted_indices, uniform, weights};
use crate::program::{Program, family, zeros_for};

family! {
    Open sparse_gather [5000, 250_000],
    Open sparse_scatter [4000, 200_000],
    HeldBack graph_convolution [300, 15_000],
    Open scatter_eight_rows [90, 5000],
    Open neighbour_gradient [150, 9000],
    HeldBack edge_softmax [700, 40_000],
    Open factorisation_gradient [700, 40_000],
    Open triangle_count [150, 700],
    HeldBack nearest_neighbours [140, 1300],
}

fn sparse_gather(rows: usize) -> Program {
    Program::new(
        [normal([rows, 9]), normal([rows]), indices([rows, 9], rows)],
        |[values, x, columns]| expr!(|i, k| (values[i, k] * x[columns[i, k]]).sum(k).order(i)),
    )
}

fn sparse_scatter(len: usize) -> Program {
    let entries = 7 * len;
    let inputs = [normal([entries]), normal([len]), sorted_indices(entries, len), indices([entries], len)];
    Program::statements(inputs, move |[values, x, rows, columns]| {
        let mut y = zeros_for(values, &[len])?;
        dims!(|e| y[rows[e]] += values[e] * x[columns[e]])?;
        Ok(y)
    })
}

fn graph_convolution(nodes: usize) -> Program {
    let edges = 6 * nodes;
    let ends = || indices([edges], nodes);
    let inputs = [normal([nodes, 40]), weights([40, 40], 40), uniform([edges], 0.0, 1.0), ends(), ends()];
    Program::statements(inputs, move |[x, w, strength, from, to]| {
        let mut gathered = zeros_for(x, &[nodes, 40])?;
        dims!(|e, f| gathered[to[e], f] += strength[e] * x[from[e], f])?;
        dims!(|n, f, o| (gathered[n, f] * w[f, o]).sum(f).relu().order(n, o))
    })
}

/// Its work does not depend on the size, and nor should its time.
fn scatter_eight_rows(rows: usize) -> Program {
    Program::statements([normal([rows, 3000]), normal([8, 3000]), indices([8], rows)], |[table, updates, ids]| {
        dims!(|n, f| table[ids[n], f] += updates[n, f])?;
        Ok(table.clone())
    })
    .also_on_integers()
}

fn neighbour_gradient(nodes: usize) -> Program {
    let inputs = [normal([nodes, 36]), weights([36, 28], 36), weights([36, 28], 36), indices([nodes, 7], nodes)];
    Program::gradient(3, inputs, |[x, own, other, neighbours]| {
        expr!(|n, k, f, o| {
            let around = x[neighbours[n, k], f].mean(k);
            ((x[n, f] * own[f, o]).sum(f) + (around * other[f, o]).sum(f)).relu().square().mean((n, o))
        })
    })
}

fn edge_softmax(nodes: usize) -> Program {
    let ends = || indices([6 * nodes], nodes);
    Program::statements([normal([nodes, 3]), normal([nodes, 3]), ends(), ends()], move |[source, target, from, to]| {
        let scores = dims!(|e, h| {
            let score = source[from[e], h] + target[to[e], h];
            if score > 0 { score } else { 0.2 * score }.exp().order(e, h)
        })?;
        let mut totals = zeros_for(source, &[nodes, 3])?;
        dims!(|e, h| totals[to[e], h] += scores[e, h])?;
        dims!(|e, h| (scores[e, h] / totals[to[e], h]).order(e, h))
    })
}

fn factorisation_gradient(ratings: usize) -> Program {
    let (users, items) = (ratings / 5, ratings / 9);
    let inputs = [
        normal([users, 40]),
        normal([items, 40]),
        normal([ratings]),
        indices([ratings], users),
        indices([ratings], items),
    ];
    Program::gradient(
        2,
        inputs,
        |[tastes, traits, rating, user, item]| expr!(|n, f| ((tastes[user[n], f] * traits[item[n], f]).sum(f) - rating[n]).square().mean(n)),
    )
}

fn triangle_count(nodes: usize) -> Program {
    Program::new(
        [uniform([nodes, nodes], 0.0, 1.0)],
        |[a]| expr!(|i, j, k| (a[i, j] * a[j, k] * a[k, i]).sum((j, k)).order(i)),
    )
    .of_degree(3)
}

fn nearest_neighbours(points: usize) -> Program {
    Program::new([normal([points, 3])], |[x]| {
        expr!(|i, j, c, rank = 6| {
            let (nearness, places) = (-(x[i, c] - x[j, c]).square().sum(c)).topk(j, rank);
            ((-nearness).order(i, rank), places.order(i, rank))
        })
    })
    .of_degree(2)
}
