//! The parts of a transformer, and of its training.

use dimprec::prelude::*;

use crate::input::{indices, normal, uniform, weights};
use crate::program::{Program, family};

family! {
    Open causal_attention [70, 1100],
    Open attention_gradient [50, 700],
    HeldBack grouped_query_decoding [300, 14_000],
    Open chopped_attention [60, 650],
    Open residual_rms_norm [100, 3000],
    HeldBack swiglu [20, 900],
    Open rotary_embedding [150, 9000],
    Open cross_entropy_gradient [24, 1300],
    HeldBack layer_norm_gradient [50, 2100],
    Open adamw [45_000, 1_900_000],
    Open top_k [7, 500],
    HeldBack expert_routing [190, 12_000],
}

fn causal_attention(tokens: usize) -> Program {
    Program::new([(); 3].map(|()| normal([tokens, 6 * 48])), |[q, k, v]| {
        expr!(|s, t, h = 6, f| {
            let scores = (q[s, (h, f)] * k[t, (h, f)]).sum(f) / size(f).sqrt();
            let weights = if t <= s { scores } else { f64::NEG_INFINITY }.softmax(t);
            (weights * v[t, (h, f)]).sum(t).order(s, (h, f))
        })
    })
    .of_degree(2)
}

fn attention([q, k, v]: &[Expr; 3]) -> Expr {
    expr!(|h, s, t, f| (((q[h, s, f] * k[h, t, f]).sum(f) / size(f).sqrt()).softmax(t) * v[h, t, f]).sum(t).order(h, s, f))
}

fn attention_gradient(tokens: usize) -> Program {
    Program::gradient(3, [(); 3].map(|()| normal([3, tokens, 40])), |qkv| attention(qkv).square().sum(..)).of_degree(2)
}

fn grouped_query_decoding(cached: usize) -> Program {
    Program::new([normal([3, cached, 72]), normal([3, cached, 72]), normal([12, 72])], |[k, v, q]| {
        expr!(|g, r, t, f| {
            let scores = (k[g, t, f] * q[(g, r), f]).sum(f) / size(f).sqrt();
            (scores.softmax(t) * v[g, t, f]).sum(t).order((g, r), f)
        })
    })
}

fn chopped_attention(tokens: usize) -> Program {
    Program::new([(); 3].map(|()| normal([5, tokens, 56])), |qkv| prec!(chop = fp16 => attention(qkv))).of_degree(2)
}

fn residual_rms_norm(tokens: usize) -> Program {
    Program::new([normal([tokens, 600]), normal([tokens, 600]), normal([600])], |[x, residual, gain]| {
        expr!(|t, f| {
            let y = x[t, f] + residual[t, f];
            (y.order(t, f), (y * (y.square().mean(f) + 1e-6).rsqrt() * gain[f]).order(t, f))
        })
    })
}

fn swiglu(tokens: usize) -> Program {
    let inputs = [normal([tokens, 200]), weights([530, 200], 200), weights([530, 200], 200), weights([200, 530], 530)];
    Program::new(inputs, |[x, gate, up, down]| {
        expr!(|t, i, h, o| {
            let g = (x[t, i] * gate[h, i]).sum(i);
            (g * g.sigmoid() * (x[t, i] * up[h, i]).sum(i) * down[o, h]).sum(h).order(t, o)
        })
    })
}

fn rotary_embedding(tokens: usize) -> Program {
    let table = || uniform([tokens, 24], -1.0, 1.0);
    Program::new([normal([tokens, 6, 48]), table(), table()], |[x, cos, sin]| {
        expr!(|t, h, f, pair = 2| {
            let pairs = x[t, h, (f, pair)];
            let (a, b) = (pairs.index(pair, 0), pairs.index(pair, 1));
            stack((a * cos[t, f] - b * sin[t, f], a * sin[t, f] + b * cos[t, f]), pair).order(t, h, (f, pair))
        })
    })
}

fn cross_entropy_gradient(tokens: usize) -> Program {
    Program::gradient(
        1,
        [normal([tokens, 1500]), indices([tokens], 1500)],
        |[logits, labels]| expr!(|t, c| -logits[t, c].log_softmax(c).index(c, labels[t]).mean(t)),
    )
}

fn layer_norm_gradient(tokens: usize) -> Program {
    let inputs = [normal([tokens, 520]), normal([520]), normal([520]), normal([tokens, 520])];
    Program::gradient(3, inputs, |[x, gain, bias, target]| {
        expr!(|t, f| {
            let y = (x[t, f] - x[t, f].mean(f)) / (x[t, f].var(f, 0) + 1e-5).sqrt() * gain[f] + bias[f];
            (y - target[t, f]).square().mean((t, f))
        })
    })
}

fn adamw(len: usize) -> Program {
    Program::new([normal([len]), normal([len]), normal([len]), uniform([len], 0.1, 1.0)], |[w, g, m, v]| {
        expr!({
            let (m, v) = (0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g);
            (w * 0.999 - 0.01 * (m / 0.65) / ((v / 0.01).sqrt() + 1e-8), m, v)
        })
    })
}

fn top_k(rows: usize) -> Program {
    Program::new([normal([rows, 5000])], |[logits]| {
        expr!(|row, token, rank = 40| {
            let (values, places) = logits[row, token].topk(token, rank);
            (values.order(row, rank), places.order(row, rank))
        })
    })
}

fn expert_routing(tokens: usize) -> Program {
    Program::new([normal([tokens, 200]), weights([200, 12], 200)], |[x, router]| {
        expr!(|t, f, e, rank = 2| {
            let (best, experts) = (x[t, f] * router[f, e]).sum(f).softmax(e).topk(e, rank);
            ((best / best.sum(rank)).order(t, rank), experts.order(t, rank))
        })
    })
}
