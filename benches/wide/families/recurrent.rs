//! Recurrences, and steps of training.

use dimprec::prelude::*;

use crate::input::{normal, uniform, weights};
use crate::program::{Program, family};

family! {
    Open recurrence_gradient [5, 150],
    Open lstm_cell [30, 1500],
    HeldBack gru_sequence [3, 90],
    Open cumprod_gradient [150, 5000],
    Open stack_gradient [6, 150],
    HeldBack linear_attention [100, 5000],
    Open row_loop [24, 700],
    Open momentum_step [30, 3000],
    HeldBack adafactor_step [50, 2300],
}

fn recurrence_gradient(steps: usize) -> Program {
    Program::gradient(2, [normal([steps, 40, 72]), weights([72, 72], 72), normal([40, 72])], move |[xs, w, start]| {
        let mut h = start.clone();
        for t in 0..steps {
            let x = xs.at(t);
            h = expr!(|n, i, o| ((h[n, i] * w[i, o]).sum(i) + x[n, o]).tanh().order(n, o));
        }
        h.square().sum(..)
    })
}

fn lstm_cell(batch: usize) -> Program {
    let state = || normal([batch, 110]);
    let inputs =
        [normal([batch, 90]), state(), state(), weights([440, 90], 90), weights([440, 110], 110), normal([440])];
    Program::new(inputs, |[x, h, c, w, u, bias]| {
        expr!(|n, i, j, gate = 4, o| {
            let z = (x[n, i] * w[(gate, o), i]).sum(i) + (h[n, j] * u[(gate, o), j]).sum(j) + bias[(gate, o)];
            let cell = z.index(gate, 1).sigmoid() * c[n, o] + z.index(gate, 0).sigmoid() * z.index(gate, 2).tanh();
            ((z.index(gate, 3).sigmoid() * cell.tanh()).order(n, o), cell.order(n, o))
        })
    })
}

fn gru_sequence(steps: usize) -> Program {
    let inputs = [normal([steps, 48, 60]), normal([48, 100]), weights([300, 60], 60), weights([300, 100], 100)];
    Program::new(inputs, move |[xs, start, w, u]| {
        let mut h = start.clone();
        for t in 0..steps {
            h = expr!(|n, i, j, gate = 3, o| {
                let (a, b) = ((xs[t, n, i] * w[(gate, o), i]).sum(i), (h[n, j] * u[(gate, o), j]).sum(j));
                let (reset, update) = ((a + b).index(gate, 0).sigmoid(), (a + b).index(gate, 1).sigmoid());
                let new = (a.index(gate, 2) + reset * b.index(gate, 2)).tanh();
                ((1 - update) * new + update * h[n, o]).order(n, o)
            });
        }
        h
    })
}

fn cumprod_gradient(len: usize) -> Program {
    Program::gradient(
        1,
        [uniform([60, len], 0.98, 1.02), uniform([60, len], 0.0, 1.0)],
        |[discount, reward]| expr!(|n, t| (discount[n, t].cumprod(t) * reward[n, t]).sum((n, t))),
    )
}

fn stack_gradient(parts: usize) -> Program {
    Program::gradient(1, [normal([3000]), normal([parts, 3000])], move |[x, target]| {
        let features = Vec::from_iter((1..=parts).map(|k| (x * (k as f64 / 10.0)).sin()));
        (stack(features, 0) - target).square().mean(..)
    })
}

fn linear_attention(tokens: usize) -> Program {
    let features = || uniform([tokens, 20], 0.1, 1.0);
    Program::new([features(), features(), normal([tokens, 24])], |[q, k, v]| {
        expr!(|t, f, e| {
            let state = (k[t, f] * v[t, e]).cumsum(t);
            ((q[t, f] * state).sum(f) / (q[t, f] * k[t, f].cumsum(t)).sum(f)).order(t, e)
        })
    })
}

fn row_loop(rows: usize) -> Program {
    Program::statements([normal([rows, 5000])], move |[a]| {
        for k in 1..rows {
            let above = dims!(a[k - 1])?;
            dims!(a[k] = above * 0.5)?;
        }
        Ok(a.clone())
    })
}

fn momentum_step(batch: usize) -> Program {
    let (first, second) = (weights([100, 150], 100), weights([150, 10], 150));
    let inputs = [normal([batch, 100]), normal([batch, 10]), first.clone(), second.clone(), first, second];
    Program::new(inputs, |[x, y, w1, w2, speed1, speed2]| {
        let (w1, w2) = (w1.variable(), w2.variable());
        let loss = expr!(|n, i, h, o| {
            let hidden = (x[n, i] * w1[i, h]).sum(i).tanh();
            ((hidden * w2[h, o]).sum(h) - y[n, o]).square().mean((n, o))
        });
        let [g1, g2] = loss.gradients([&w1, &w2]);
        expr!({
            let (speed1, speed2) = (0.9 * speed1 + g1, 0.9 * speed2 + g2);
            (w1 - 0.1 * speed1, w2 - 0.1 * speed2, speed1, speed2)
        })
    })
}

fn adafactor_step(rows: usize) -> Program {
    let inputs = [normal([rows, 700]), normal([rows, 700]), uniform([rows], 0.5, 1.0), uniform([700], 0.5, 1.0)];
    Program::new(inputs, |[g, w, by_row, by_column]| {
        expr!(|i, j| {
            let row = 0.9 * by_row[i] + 0.1 * g[i, j].square().mean(j);
            let column = 0.9 * by_column[j] + 0.1 * g[i, j].square().mean(i);
            let update = g[i, j] * (row / row.mean(i)).rsqrt() * column.rsqrt();
            let clipped = update / update.square().mean((i, j)).sqrt().maximum(1);
            ((w[i, j] - 0.1 * clipped).order(i, j), row.order(i), column.order(j))
        })
    })
}
