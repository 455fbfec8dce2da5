//! Order statistics, counts, and the fitting of models.

use dimprec::prelude::*;

use crate::input::{normal, uniform, weights};
use crate::program::{Program, family, zeros_for};

family! {
    Open argmax_of_five [12_000, 700_000],
    Open long_sort [9000, 700_000],
    HeldBack rank_correlation [250, 11_000],
    Open histogram [25_000, 1_500_000],
    Open k_means_step [900, 60_000],
    HeldBack mixture_responsibilities [700, 45_000],
    Open correlation_matrix [600, 30_000],
    Open logistic_gradient [1700, 90_000],
    HeldBack kernel_density [250, 2300],
}

fn argmax_of_five(rows: usize) -> Program {
    Program::new([normal([rows, 5])], |[x]| expr!(|n, c| x[n, c].argmax(c).order(n)))
}

fn long_sort(len: usize) -> Program {
    Program::new([normal([len])], |[x]| x.sort(0))
}

fn rank_correlation(samples: usize) -> Program {
    Program::new([normal([9, samples])], |[x]| {
        let ranks = expr!(|v, n| (x[v, n].argsort(n).argsort(n) / size(n)).to(DType::F32).order(v, n));
        expr!(|a, b, n| (1 - 6 * (ranks[a, n] - ranks[b, n]).square().mean(n)).order(a, b))
    })
}

fn histogram(samples: usize) -> Program {
    Program::statements([normal([samples])], |[x]| {
        let mut counts = zeros_for(x, &[100])?.to(DType::I64).eval()?;
        dims!(|n| counts[clamp((x[n] * 16 + 50).floor().to(DType::I64))] += 1)?;
        Ok(counts)
    })
}

fn k_means_step(points: usize) -> Program {
    Program::new([normal([points, 14]), weights([11, 14], 4)], |[x, centres]| {
        expr!(|n, k, f| {
            let belongs = (x[n, f] - centres[k, f]).square().sum(f).argmin(k) == k;
            ((belongs * x[n, f]).sum(n) / belongs.sum(n).maximum(1)).order(k, f)
        })
    })
}

fn mixture_responsibilities(points: usize) -> Program {
    let inputs = [normal([points, 6]), normal([10, 6]), uniform([10, 6], 0.5, 2.0), uniform([10], 0.05, 0.15)];
    Program::new(inputs, |[x, mean, deviation, share]| {
        expr!(|n, k, f| {
            let z = (x[n, f] - mean[k, f]) / deviation[k, f];
            let joint = share[k].ln() - deviation[k, f].ln().sum(f) - 0.5 * z.square().sum(f);
            (joint.softmax(k).order(n, k), joint.logsumexp(k).mean(n))
        })
    })
}

fn correlation_matrix(samples: usize) -> Program {
    Program::new([normal([samples, 45])], |[x]| {
        let scores = expr!(|n, f| ((x[n, f] - x[n, f].mean(n)) / x[n, f].std(n, 0)).order(n, f));
        expr!(|n, a, b| (scores[n, a] * scores[n, b]).mean(n).order(a, b))
    })
}

fn logistic_gradient(samples: usize) -> Program {
    Program::gradient(1, [weights([37], 37), normal([samples, 37]), uniform([samples], 0.0, 1.0)], |[w, x, y]| {
        expr!(|n, f| {
            let z = (x[n, f] * w[f]).sum(f);
            (z.exp().ln_1p() - y[n] * z).mean(n) + 0.01 * w[f].square().sum(f)
        })
    })
}

fn kernel_density(points: usize) -> Program {
    Program::new(
        [normal([points, 2]), normal([points, 2])],
        |[at, samples]| expr!(|i, j, c| (-2 * (at[i, c] - samples[j, c]).square().sum(c)).exp().mean(j).order(i)),
    )
    .of_degree(2)
}
