//! Dynamic programming and fixed points, with steps that are not tiny.

use dimprec::prelude::*;

use crate::input::{indices, normal, uniform};
use crate::program::{Program, family};

family! {
    Open viterbi [7, 300],
    Open floyd_warshall [30, 330],
    HeldBack hidden_markov_forward [3, 70],
    Open knapsack [5, 170],
    Open value_iteration [900, 50_000],
    HeldBack sinkhorn [70, 600],
}

fn viterbi(steps: usize) -> Program {
    Program::new([normal([steps, 36, 45]), normal([45, 45]), normal([36, 45])], move |[emission, transition, start]| {
        let mut best = start.clone();
        for t in 0..steps {
            best = expr!(|n, a, b| ((best[n, a] + transition[a, b]).max(a) + emission[t, n, b]).order(n, b));
        }
        best
    })
}

fn floyd_warshall(nodes: usize) -> Program {
    Program::statements([uniform([nodes, nodes], 0.1, 9.0)], move |[lengths]| {
        let mut d = lengths.clone();
        for k in 0..nodes {
            d = dims!(|i, j| d[i, j].minimum(d[i, k] + d[k, j]).order(i, j))?;
        }
        Ok(d)
    })
    .of_degree(3)
}

fn hidden_markov_forward(steps: usize) -> Program {
    Program::new([normal([steps, 30, 38]), normal([38, 38]), normal([30, 38])], move |[emission, transition, start]| {
        let mut belief = start.clone();
        for t in 0..steps {
            belief = expr!(|n, a, b| ((belief[n, a] + transition[a, b]).logsumexp(a) + emission[t, n, b]).order(n, b));
        }
        belief
    })
}

fn knapsack(items: usize) -> Program {
    Program::statements([uniform([items], 1.0, 9.0), indices([items], 3000)], move |[worth, weight]| {
        let mut best = worth.dtype().zeros(30_000)?;
        for k in 0..items {
            best = dims!(|c| {
                let with_item = best[clamp(c - weight[k])] + worth[k];
                if c >= weight[k] { best[c].maximum(with_item) } else { best[c] }.order(c)
            })?;
        }
        Ok(best)
    })
}

fn value_iteration(states: usize) -> Program {
    let inputs =
        [uniform([states, 6, 3], 0.0, 0.6), normal([states, 6]), normal([states]), indices([states, 6, 3], states)];
    Program::new(inputs, |[chance, reward, value, next]| {
        expr!(|s, a, k| {
            let quality = reward[s, a] + 0.95 * (chance[s, a, k] * value[next[s, a, k]]).sum(k);
            (quality.max(a).order(s), quality.argmax(a).order(s))
        })
    })
}

fn sinkhorn(points: usize) -> Program {
    Program::new([uniform([points, points], 0.0, 5.0), normal([points])], |[cost, start]| {
        let mut g = start.clone();
        for _ in 0..5 {
            g = expr!(|i, j| {
                let f = -(g[j] - cost[i, j]).logsumexp(j);
                (-(f - cost[i, j]).logsumexp(i)).order(j)
            });
        }
        g
    })
    .of_degree(2)
}
